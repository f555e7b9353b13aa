"""Times commands side by side."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    #: The largest resident size of the process or any one child that it waited for.
    peak_mb: float
    code: int
    output: str


def timed(argv: Sequence[object], *, cwd: object = None, env: Mapping[str, str] = {}) -> Timing:
    """Runs a command. Its peak memory is never below the caller's, so keep the caller small."""
    environment = {**os.environ, **env}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        started = time.perf_counter()
        child = subprocess.Popen(
            list(map(str, argv)), cwd=cwd, env=environment, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        cpu = usage.ru_utime + usage.ru_stime
        return Timing(seconds, cpu, usage.ru_maxrss / 1024, child.returncode, log.read())


def interleave(contenders: Mapping[str, Callable[[], Timing]], rounds: int) -> dict[str, Timing]:
    """Runs each contender once per round, reversing the order each time. Returns median runs."""
    runs: dict[str, list[Timing]] = {name: [] for name in contenders}
    for number in range(rounds):
        for name in list(contenders)[:: -1 if number % 2 else 1]:
            runs[name].append(contenders[name]())
    medians = {name: statistics.median_low(t.seconds for t in runs[name]) for name in runs}
    return {name: next(t for t in runs[name] if t.seconds == medians[name]) for name in runs}


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
