"""One supervised process: its output, its end, its stacks and everything it spawned."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence

from .wire import STACKS_SIGNAL

HOOK = os.path.join(os.path.dirname(os.path.abspath(__file__)), "hook")

_FAMILY = "_ROCM_CI_FAMILY"
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl


def proc(path: str) -> bytes:
    """A file below /proc; empty once its process is gone."""
    try:
        with open(f"/proc/{path}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def is_alive(pid: int) -> bool:
    return proc(f"{pid}/stat").rpartition(b") ")[2][:1] not in (b"", b"Z", b"X")


def _pids() -> Iterator[int]:
    return (int(name) for name in os.listdir("/proc") if name.isdigit())


def _signal(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def _oom_kills() -> int:
    count = re.search(rb"^oom_kill (\d+)", proc("vmstat"), re.MULTILINE)
    return int(count[1]) if count else 0


def signal_name(status: int) -> str:
    """The signal behind an exit status, also as a shell passes it on; else empty."""
    try:
        return signal.Signals(-status if status < 0 else status - 128).name
    except ValueError:
        return f"SIG{-status}" if status < 0 else ""


class Child:
    """Starts `argv` with stdout and stderr on one pipe. Use it as a context manager.

    `scratch` is an empty folder of its own. Python processes below it print their stacks when
    they crash, and on `dump_stacks`.
    """

    def __init__(
        self, argv: Sequence[str], env: Mapping[str, str], scratch: str, cwd: str | None = None
    ) -> None:
        self.pipe = os.path.join(scratch, "out")
        os.mkfifo(self.pipe, 0o600)
        self._reader = os.open(self.pipe, os.O_RDONLY | os.O_NONBLOCK)
        # Held open, so the pipe never reads as ended; the end is the process's exit.
        self._writer = os.open(self.pipe, os.O_WRONLY)
        self._mark = os.urandom(8).hex()
        self._oom_kills = _oom_kills()
        path = os.pathsep.join(filter(None, [HOOK, env.get("PYTHONPATH")]))
        try:
            self._process = subprocess.Popen(
                argv,
                env={**env, "PYTHONPATH": path, "PYTHONUNBUFFERED": "1", _FAMILY: self._mark},
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=self._writer,
                stderr=self._writer,
                start_new_session=True,
                preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL)),
            )
        except OSError:
            self._close_pipe()
            raise
        self.pid = self._process.pid

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def fileno(self) -> int:
        return self._reader

    def read(self, timeout: float = 0) -> bytes:
        """What has been printed since the last read, waiting up to `timeout` for some."""
        if timeout:
            select.select([self._reader], [], [], timeout)
        try:
            return os.read(self._reader, 1 << 17)
        except BlockingIOError:
            return b""

    def poll(self) -> int | None:
        """None while it runs; then its exit code, or minus the signal that ended it."""
        return self._process.poll()

    @property
    def oom_killed(self) -> bool:
        """Whether it died by SIGKILL, and the kernel's OOM killer struck while it ran."""
        return signal_name(self.poll() or 0) == "SIGKILL" and _oom_kills() > self._oom_kills

    def _family(self) -> list[int]:
        return [pid for pid in _pids() if self._mark.encode() in proc(f"{pid}/environ")]

    def dump_stacks(self) -> Iterator[bytes]:
        """Has each Python process print its stacks, even with the GIL held. Yields the output."""
        for pid in sorted(self._family(), reverse=True):
            caught = re.search(rb"SigCgt:\s*(\w+)", proc(f"{pid}/status"))
            if caught and int(caught[1], 16) >> (STACKS_SIGNAL - 1) & 1:
                _signal(pid, STACKS_SIGNAL)
                _signal(pid, signal.SIGCONT)
                patience, deadline = 2.0, time.monotonic() + 2
                while time.monotonic() < deadline and (chunk := self.read(patience)):
                    yield chunk
                    patience = 0.2

    def kill(self) -> int:
        """Ends it and all that it spawned, also in other sessions. Returns its status."""
        _signal(-self.pid, signal.SIGKILL)
        status = self._process.wait()
        deadline = time.monotonic() + 5
        while time.monotonic() < deadline and (family := self._family()):
            for pid in family:
                _signal(pid, signal.SIGKILL)
            time.sleep(0.005)
        return status

    def close(self) -> None:
        self.kill()
        self._close_pipe()

    def _close_pipe(self) -> None:
        os.close(self._reader)
        os.close(self._writer)
        os.unlink(self.pipe)


@contextlib.contextmanager
def adopting_orphans() -> Iterator[None]:
    """Ends, on leaving, each descendant that is still there, even one that hid its origin."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    try:
        yield
    finally:
        deadline = time.monotonic() + 5
        me = str(os.getpid()).encode()
        with contextlib.suppress(ChildProcessError):
            while time.monotonic() < deadline:
                if os.waitpid(-1, os.WNOHANG)[0]:
                    continue
                for pid in _pids():
                    if proc(f"{pid}/stat").rpartition(b") ")[2].split()[1:2] == [me]:
                        _signal(pid, signal.SIGKILL)
                time.sleep(0.005)
