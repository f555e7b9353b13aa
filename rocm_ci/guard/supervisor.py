"""The guard's loop: starts a target's processes in free slots, watches them and restarts them."""

from __future__ import annotations

import os
import select
import signal
import time
from collections.abc import Sequence

from . import environment, postmortem
from .casebook import Casebook
from .config import Config, Pool
from .launch import Launch
from .slots import Slot, Slots

_TICK = 0.1
#: How long the other workers of a multiprocess test get to catch up with one that died.
_CATCH_UP = 1.0


class Supervisor:
    def __init__(
        self,
        config: Config,
        pool: Pool,
        book: Casebook,
        argv: Sequence[str],
        folder: str,
        scratch: str,
        shard: int,
        time_limit: float,
    ) -> None:
        self._config, self._pool, self._book, self._argv = config, pool, book, argv
        self._folder, self._scratch, self._shard = folder, scratch, shard
        self._deadline = time.monotonic() + time_limit
        self._late = f"the time limit of {time_limit:g} s for the whole test ran out"
        self._slots = Slots(pool)
        self._launches: list[Launch] = []
        self._count = 0
        self._startup_seconds = 0.0
        #: Why no further process may be started.
        self._stuck = ""
        self.interrupted = False

    def run(self) -> None:
        self._wake, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._interrupt)
        book = self._book
        while True:
            if slot := self._slots.wait(book.round.every_gpu, self._must_stop):
                self._start(slot, book.round.reason)
                self._watch()
            if self._must_stop():
                book.abandon("the run was interrupted" if self.interrupted else self._late)
            elif self._stuck:
                book.abandon(self._stuck)
            if not book.next_round():
                return

    def _interrupt(self, *_: object) -> None:
        self.interrupted = True

    def _must_stop(self) -> bool:
        return self.interrupted or time.monotonic() > self._deadline

    def _start(self, slot: Slot, reason: str) -> None:
        self._count += 1
        name = f"{os.path.basename(self._folder)}.{self._count}"
        config = self._config
        options = {
            "backend": config.backend if config.checks_backend else "",
            "wheels": config.wheels,
            "sticky": config.sticky,
            "fixtures_only": self._book.ledger.fixtures_only,
            "compile_cache": config.compile_cache,
            "bytecode_cache": self._pool.bytecode_cache,
        }
        env = environment.for_test(config, os.environ, slot.gpus)
        scratch = os.path.join(self._scratch, str(self._count))
        log = os.path.join(self._folder, f"{name}.log")
        launch = Launch(self._book, name, reason, slot, self._argv, env, options, scratch, log)
        self._launches.append(launch)

    def _watch(self) -> None:
        next_tick = 0.0
        while self._launches:
            sources: list[int | Launch] = [self._wake, *self._launches]
            for source in select.select(sources, [], [], _TICK)[0]:
                if isinstance(source, Launch):
                    source.feed(source.child.read())
                    source.answer()
                else:
                    os.read(self._wake, 4096)
                    next_tick = 0
            if time.monotonic() >= next_tick:
                for launch in list(self._launches):
                    self._check(launch)
                self._recruit()
                next_tick = time.monotonic() + _TICK
            self._book.ledger.flush()

    def _check(self, launch: Launch) -> None:
        if launch.members and not self._startup_seconds:
            self._startup_seconds = launch.seconds
        now = time.monotonic()
        if launch.multiprocess and not launch.worker_lost_at and launch.lost_member():
            launch.worker_lost_at = now
        broken = launch.worker_lost_at and now > launch.worker_lost_at + _CATCH_UP
        if launch.child.poll() is not None or broken:
            self._finish(launch)
        elif self.interrupted:
            self._finish(launch, cut_off=True)
        elif not launch.worker_lost_at and (stall := self._stall(launch, now)):
            self._finish(launch, stall)

    def _stall(self, launch: Launch, now: float) -> str:
        if now > self._deadline:
            return f"still running when {self._late}"
        members = launch.members.values()
        limit = self._config.case_timeout
        if all(member.done for member in members) or (not launch.order and launch.multiprocess):
            limit = max(limit, self._config.startup_timeout)
        since = min((t for m in members for t in m.running.values()), default=launch.last_event)
        return f"still running after {limit:g} s" if now - since > limit else ""

    def _finish(self, launch: Launch, stall: str = "", cut_off: bool = False) -> None:
        book, ledger = self._book, self._book.ledger
        if cut_off:
            launch.child.kill()
            launch.drain()
        finding = None if cut_off else postmortem.examine(launch, stall)
        progressed = book.close(launch, finding, cut_off)
        self._launches.remove(launch)
        launch.close()
        ledger.emit(
            "launch",
            id=launch.name,
            started=launch.started,
            seconds=round(launch.seconds, 3),
            order=list(launch.order),
            shard=self._shard,
            slot=launch.slot.name,
            reason=launch.reason,
            status=launch.child.poll(),
            cut_off=cut_off,
            file=launch.file,
            args=launch.args,
            env=launch.env,
        )
        if finding and launch.reason == "helper" and not progressed:
            book.divisible = False
        elif finding and (self._config.replay or not progressed):
            self._stuck = f"blocked by {finding.result.name}: {finding.result.message}"
        elif launch.poisoned and self._config.replay:
            self._stuck = "an earlier case left the device unusable"
        if 0 < self._config.max_crashes <= ledger.streak and book.schedule.free:
            place = f", the last on GPU {','.join(launch.slot.gpus)}" if launch.slot.gpus else ""
            self._stuck = f"stopped after {ledger.streak} crashes or device faults in a row{place}"
            ledger.emit_once("problem", code="breaker", message=self._stuck)
        stood_down = launch.reason == "helper" and not book.divisible and self._launches
        if book.schedule.free and not (self._stuck or self._must_stop() or stood_down):
            self._start(launch.slot, "restart" if finding or launch.poisoned else "recycle")
        else:
            launch.slot.release()

    def _recruit(self) -> None:
        """Takes idle slots while each process would still have more work than its start costs."""
        book = self._book
        if self._stuck or self._must_stop() or not book.divisible or book.round.serial:
            return
        while self._launches and not book.round.every_gpu:
            share = book.seconds_left(self._launches) / len(self._launches)
            starting = sum(not launch.members for launch in self._launches)
            if share < 2 * self._startup_seconds + 0.5 or book.schedule.free <= starting:
                return
            if not (slot := self._slots.spare()):
                return
            self._start(slot, "helper")
