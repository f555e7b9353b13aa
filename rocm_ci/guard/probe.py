"""The probe: inside the test's interpreter, it reports to the guard and takes its orders."""

from __future__ import annotations

import atexit
import faulthandler
import fcntl
import json
import os
import sys
import threading
from os import getpid, write  # Bound now, as tests may mock them.

from . import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_loads = json.loads


def text(value: str, limit: int = 64 << 10) -> str:
    """Valid Unicode of bounded length."""
    if len(value) > limit:
        value = f"{value[: limit // 2]} [... left out ...] {value[-limit // 2 :]}"
    return value.encode(errors="backslashreplace").decode()


def headline(error: BaseException) -> str:
    import traceback

    lines = "".join(traceback.format_exception_only(type(error), error)).strip().splitlines()
    chosen = lines[-1:] if isinstance(error, SyntaxError) else lines[:3]
    return text(" ".join(filter(None, map(str.strip, chosen))), 500)


def _open_high(path: str, flags: int) -> int:
    """A descriptor out of the way of tests that close or replace the low ones."""
    low = os.open(path, flags)
    high = fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, min(os.sysconf("SC_OPEN_MAX"), 1024) - 64)
    os.close(low)
    return high


class Probe:
    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        with open(os.path.join(scratch, "probe.json"), encoding="utf-8") as file:
            self.options: dict[str, Any] = json.load(file)
        self.pipe = _open_high(os.path.join(scratch, "out"), os.O_WRONLY)
        self._pid = getpid()
        self._lock = threading.RLock()
        self.claimed = False

    @property
    def forked(self) -> bool:
        return getpid() != self._pid

    def send(self, *event: object) -> None:
        if not self.forked:
            with self._lock:
                for frame in wire.frames(self._pid, event):
                    write(self.pipe, frame)

    def claim(self) -> None:
        """Makes this the process that runs the cases; those that the cases start are not."""
        self.claimed = True
        os.environ.pop(wire.PROBE_VARIABLE, None)
        path = os.path.join(self._scratch, f"reply.{self._pid}")
        os.mkfifo(path, 0o600)
        self._replies = open(_open_high(path, os.O_RDWR), "rb")  # noqa: SIM115

    def next_batch(self) -> list[int]:
        """Positions in the plan of the cases to run now; empty at the end."""
        if self.forked:
            return []
        self.send("next")
        batch: list[int] = _loads(self._replies.readline())
        return batch

    def report_exit(self) -> None:
        import unittest

        error = getattr(sys, "last_value", None)
        if isinstance(error, unittest.SkipTest):
            self.send("exit", text(sys.argv[0]), "skipped", text(str(error), 500))
        else:
            self.send("exit", text(sys.argv[0]), "", headline(error) if error else "")


def _report_children(probe: Probe) -> None:
    """Only its parent learns how a worker of a multiprocess test ended."""
    import subprocess

    popen: Any = subprocess.Popen
    handle = popen._handle_exitstatus

    def handle_and_report(self: Any, *args: Any, **options: Any) -> None:
        handle(self, *args, **options)
        if self.returncode and not probe.claimed:
            probe.send("reaped", self.pid, self.returncode)

    popen._handle_exitstatus = handle_and_report


def install() -> None:
    scratch = os.environ.get(wire.PROBE_VARIABLE)
    probe = Probe(scratch) if scratch else None
    stacks = probe.pipe if probe else 2
    faulthandler.enable(stacks)
    faulthandler.register(wire.STACKS_SIGNAL, stacks)
    if not probe:
        return
    if probe.options["bytecode_cache"]:
        from . import bytecode

        bytecode.install(probe.options["bytecode_cache"])
    from . import probe_unittest

    # The guard shards and writes the XML. A test that is not Python keeps these variables.
    for name in ("TEST_TOTAL_SHARDS", "TEST_SHARD_INDEX", "XML_OUTPUT_FILE"):
        os.environ.pop(name, None)
    probe_unittest.install(probe)
    _report_children(probe)
    atexit.register(probe.report_exit)
    probe.send("hello")
