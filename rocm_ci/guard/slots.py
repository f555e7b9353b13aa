"""Slots: the places where a test process may run, shared between guards through file locks.

A lock dies with its holder, so no crash can leak a slot. Guards that wait pass through one
turnstile. Whoever holds it is next, which keeps a test that needs every GPU from starving.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from .config import Pool


@dataclass
class Slot:
    name: str
    gpus: list[str] = field(default_factory=list)
    locks: list[int] = field(default_factory=list)

    def release(self) -> None:
        while self.locks:
            os.close(self.locks.pop())


class Slots:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._turnstile = f"turnstile.{zlib.crc32(' '.join(pool.gpus).encode())}"
        if pool.locks:
            os.makedirs(pool.locks, exist_ok=True)

    def _lock(self, name: str, mode: int = fcntl.LOCK_EX) -> int | None:
        descriptor = os.open(os.path.join(self._pool.locks, name), os.O_RDONLY | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return descriptor

    def _free_slot(self) -> Slot | None:
        gpus = self._pool.gpus
        for number in range(self._pool.jobs):
            own = [gpus[number % len(gpus)]] if gpus else []
            name = f"gpu{own[0][-8:]}.{number // len(gpus)}" if gpus else f"cpu.{number}"
            locks = [self._lock(name), *(self._lock(f"gpu{gpu}", fcntl.LOCK_SH) for gpu in own)]
            slot = Slot(name, own, [lock for lock in locks if lock is not None])
            if None not in locks:
                return slot
            slot.release()
        return None

    def spare(self) -> Slot | None:
        """A slot that is free and that no other guard is waiting for."""
        if not self._pool.locks or (turn := self._lock(self._turnstile)) is None:
            return None
        try:
            return self._free_slot()
        finally:
            os.close(turn)

    def wait(self, every_gpu: bool, give_up: Callable[[], bool]) -> Slot | None:
        """One slot, or every GPU alone. None if `give_up` says so first."""
        if not self._pool.locks:
            return Slot("", self._pool.gpus)

        def pause() -> None:
            if give_up():
                raise InterruptedError
            time.sleep(0.02)

        def hold(names: Sequence[str], slot: Slot) -> None:
            for name in names:
                while (lock := self._lock(name)) is None:
                    pause()
                slot.locks.append(lock)

        turn, everything = Slot(""), Slot("all-gpus", self._pool.gpus)
        with contextlib.suppress(InterruptedError), contextlib.ExitStack() as stack:
            stack.callback(turn.release)
            hold([self._turnstile], turn)
            if every_gpu:
                hold([f"gpu{gpu}" for gpu in sorted(self._pool.gpus)], everything)
                return everything
            while (slot := self._free_slot()) is None:
                pause()
            return slot
        everything.release()
        return None
