"""One launch of a test program: follows its probes' events and answers their requests."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import stat
import time
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from . import environment, wire
from .child import Child, is_alive, proc
from .ledger import Ledger, Result
from .output import Log
from .slots import Slot

_SEVERITY = ("skipped", "passed", "expected", "not-run", "failed")


class Director(Protocol):
    ledger: Ledger

    def on_plan(self, launch: Launch, plan: list[list[str]]) -> None: ...
    def next_batch(self, launch: Launch) -> list[str] | None: ...
    def on_result(self, result: Result) -> None: ...
    def on_fixture(self, result: Result, phase: Sequence[str]) -> None: ...


class Member:
    """A process that runs cases: the test program, or each worker of a multiprocess test."""

    def __init__(self, pid: int, scratch: str, names: list[str]) -> None:
        self.pid = pid
        self.names = names
        self.position = {name: index for index, name in enumerate(names)}
        #: The cases in progress, with their start times; several only under threads.
        self.running: dict[str, float] = {}
        self.finished: dict[str, Result] = {}
        #: The fixture in progress, with its class and module.
        self.phase: Sequence[str] = ("", "", "")
        self.batches_taken = 0
        self.waiting = self.done = False
        #: Whether Python's exit handlers ran, and the exit status if its parent has told it.
        self.left = False
        self.status = 0
        self.replies = os.open(os.path.join(scratch, f"reply.{pid}"), os.O_RDWR)
        self._stderr = -1
        with contextlib.suppress(OSError):
            if stat.S_ISREG(os.stat(f"/proc/{pid}/fd/2").st_mode):
                self._stderr = os.open(f"/proc/{pid}/fd/2", os.O_RDONLY)

    def diverted_stderr(self) -> bytes:
        """The end of what a worker printed to a file of its own."""
        if self._stderr < 0:
            return b""
        return os.pread(self._stderr, 16 << 10, max(0, os.fstat(self._stderr).st_size - (16 << 10)))

    def close(self) -> None:
        os.close(self.replies)
        if self._stderr >= 0:
            os.close(self._stderr)


class Launch:
    def __init__(
        self,
        director: Director,
        name: str,
        reason: str,
        slot: Slot,
        argv: Sequence[str],
        env: Mapping[str, str],
        options: Mapping[str, Any],
        scratch: str,
        log: str,
    ) -> None:
        self.name, self.reason, self.slot = name, reason, slot
        self._director, self._scratch = director, scratch
        self._splitter = wire.Splitter()
        self.started, self._clock_start = time.time(), time.monotonic()
        self.last_event = self.last_batch = self.last_weighed = self._clock_start
        self.members: dict[int, Member] = {}
        self.batches: list[list[str]] = []
        self.order: dict[str, None] = {}
        #: The outermost Python process, and what it said if it reached a normal exit.
        self.main = 0
        self.farewell: Sequence[str] = ()
        self.file = ""
        self.args: list[str] = []
        self.verdicts: set[str] = set()
        #: The member that ended itself because the device was of no more use.
        self.poisoned: Member | None = None
        self.worker_lost_at = 0.0
        self.env = environment.relevant(env)
        self.own_xml = os.path.join(scratch, "test.xml")
        #: GoogleTest and its like make this file when they start, and remove it when they end.
        self.premature = os.path.join(scratch, "premature")
        self.log = Log(log)
        os.makedirs(temporary := os.path.join(scratch, "tmp"))
        with open(os.path.join(scratch, "probe.json"), "w", encoding="utf-8") as file:
            json.dump(options, file)
        own = {
            wire.PROBE_VARIABLE: scratch,
            "TEST_TMPDIR": temporary,
            "XML_OUTPUT_FILE": self.own_xml,
            "TEST_PREMATURE_EXIT_FILE": self.premature,
        }
        self.child = Child(argv, {**env, **own}, scratch)

    def fileno(self) -> int:
        return self.child.fileno()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._clock_start

    @property
    def multiprocess(self) -> bool:
        return any(pid != self.main for pid in self.members)

    def wall_time(self, monotonic: float) -> float:
        return round(self.started + monotonic - self._clock_start, 3)

    def lost_member(self) -> Member | None:
        """A member that died before it had run all it was given."""
        lost = [m for m in self.members.values() if not m.done and not is_alive(m.pid)]
        return lost[0] if lost else None

    def outgrew(self, memory_limit: int) -> bool:
        """Whether a member is too large, or near the limit on mappings that compiled code fills."""
        most_maps = int(proc("sys/vm/max_map_count") or 65530) * 0.7
        for pid in self.members:
            resident = re.search(rb"RssAnon:\s*(\d+)", proc(f"{pid}/status"))
            if memory_limit and resident and int(resident[1]) << 10 > memory_limit:
                return True
            if proc(f"{pid}/maps").count(b"\n") > most_maps:
                return True
        return False

    def feed(self, chunk: bytes) -> None:
        for item in self._splitter.feed(chunk):
            if isinstance(item, bytes):
                self.log.add(item)
            else:
                pid, (kind, *arguments) = item
                if kind not in ("hello", "exit", "reaped"):
                    self.last_event = time.monotonic()
                getattr(self, f"_on_{kind}")(pid, *arguments)

    def drain(self) -> None:
        """Reads what the pipe holds, though a leftover process may be filling it still."""
        for _ in range(16):
            if not (chunk := self.child.read()):
                break
            self.feed(chunk)

    def answer(self) -> None:
        """Replies to members that asked for cases. All get the same batches in the same order."""
        for member in self.members.values():
            if not member.waiting:
                continue
            if member.batches_taken == len(self.batches):
                if (batch := self._director.next_batch(self)) is None:
                    continue
                self.batches.append(batch)
                self.last_batch = time.monotonic()
            names = self.batches[member.batches_taken]
            positions = [member.position[name] for name in names if name in member.position]
            member.batches_taken += 1
            member.waiting = False
            os.write(member.replies, f"{positions}\n".encode())

    def _on_hello(self, pid: int) -> None:
        self.main = self.main or pid

    def _on_exit(self, pid: int, *farewell: str) -> None:
        if pid == self.main:
            self.farewell = farewell
        if pid in self.members:
            self.members[pid].left = True

    def _on_reaped(self, _: int, pid: int, status: int) -> None:
        if pid in self.members:
            self.members[pid].status = status

    def _on_plan(self, pid: int, plan: list[list[str]], file: str, args: list[str]) -> None:
        self.members[pid] = Member(pid, self._scratch, [name for name, _, _ in plan])
        self.log.cut()
        if len(self.members) == 1:
            self.file, self.args = file, args if pid == self.main else []
            self._director.on_plan(self, plan)

    def _on_loaded(self, pid: int, python: str, backend: str, packages: dict[str, str]) -> None:
        self._director.ledger.emit_once("loaded", python=python, backend=backend, packages=packages)

    def _on_problem(self, pid: int, code: str, message: str) -> None:
        self._director.ledger.emit_once("problem", code=code, message=message)

    def _on_next(self, pid: int) -> None:
        self.members[pid].waiting = True

    def _on_done(self, pid: int) -> None:
        self.members[pid].done = True

    def _on_phase(self, pid: int, *phase: str) -> None:
        self.members[pid].phase = phase

    def _on_start(self, pid: int, index: int) -> None:
        member = self.members[pid]
        member.running[member.names[index]] = self.last_event
        self.order[member.names[index]] = None

    def _on_end(self, pid: int, index: int, seconds: float, outcome: dict[str, Any]) -> None:
        member = self.members[pid]
        name = member.names[index]
        result = self._result(member, name, outcome)
        result.seconds, result.started = seconds, self.wall_time(member.running.pop(name))
        if pid == self.main:
            self._director.on_result(result)
        else:
            member.finished[name] = result

    def _on_fixture(self, pid: int, outcome: dict[str, Any]) -> None:
        member = self.members[pid]
        result = self._result(member, fixture_name(member.phase), outcome)
        result.outside = result.error = True
        self._director.on_fixture(result, member.phase)

    def _result(self, member: Member, name: str, outcome: dict[str, Any]) -> Result:
        result = Result(name, launch=self.name, **outcome)
        failed = result.verdict == "failed"
        self.verdicts.add(result.verdict)
        output = self.log.cut(important=failed)
        if failed or result.fault:
            result.output = output.decode(errors="replace")
        if result.fault:
            self.poisoned = self.poisoned or member
        return result

    def agreed_results(self) -> list[Result]:
        """For a multiprocess test, the worst result of each case that every worker finished."""
        workers = [member.finished for member in self.members.values()]
        return [
            max(votes, key=lambda result: _SEVERITY.index(result.verdict))
            for name in self.order
            if (votes := [finished[name] for finished in workers if name in finished])
            and (len(votes) == len(workers) or any(vote.verdict == "failed" for vote in votes))
        ]

    def close(self) -> None:
        self.child.close()
        self.log.close()
        for member in self.members.values():
            member.close()
        shutil.rmtree(self._scratch, ignore_errors=True)


def fixture_name(phase: Sequence[str]) -> str:
    fixture, class_name, _ = phase
    return f"{class_name}.<{fixture}>" if class_name else f"<{fixture}>"
