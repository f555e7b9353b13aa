"""The Bazel runner: `bazel test` with the guard injected, read through the build events."""

import contextlib
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from rocm_ci import console, process
from rocm_ci.bazel import client, events
from rocm_ci.bazel.client import Bazel
from rocm_ci.bazel.failure import first_error
from rocm_ci.errors import ExitCode
from rocm_ci.guard.config import OUTPUTS, STREAMS, Config, Pool
from rocm_ci.guard.ledger import EVENTS
from rocm_ci.guard.selection import plain_label
from rocm_ci.redact import redact
from rocm_ci.results.folder import LOGS
from rocm_ci.results.record import Case, Problem, Selected, Verdict
from rocm_ci.results.run import WHOLE_TARGET
from rocm_ci.testing import injection
from rocm_ci.testing import spool as spools
from rocm_ci.testing.collect import Collector

_OUTPUTS = "test.outputs"
_TESTS_FAILED, _NO_TESTS = 3, 4
#: Bazel kills a test 15 s after asking it to end.
_STOP_SECONDS = 25
_MOST_ERROR_BYTES = 1 << 20
_UNKNOWN_TARGET = re.compile(r"no such (target|package)|no targets found|invalid (target|package)")
_ACTIVITY = re.compile(r"(?:\(\d\d:\d\d:\d\d\) )?(Loading|Analyzing|Computing|Starting|\[[\d,]+ /)")


@dataclass(frozen=True)
class BazelRunner:
    bazel: Bazel
    options: Sequence[str]
    patterns: Sequence[str]
    config: Config
    pool: Pool
    #: Where the guard's package is written, and the interpreter that it tries first.
    package: Path
    python: str
    #: Held for the run, also when the guards are remote and cannot reach it.
    spool: Path

    def commands(self, *options: str) -> list[list[str]]:
        return [self.bazel.argv("test", *self.options, *options, "--", *self.patterns)]

    def run(self, collector: Collector) -> None:
        log_path = collector.recorder.folder / LOGS / "bazel.log"
        with (
            spools.open_spool(self.spool, self.pool),
            events.follow_events() as reader,
            log_path.open("a", encoding="utf-8") as log,
        ):
            collector.running = True
            if self.config.compile_cache:
                os.makedirs(self.config.env["JAX_COMPILATION_CACHE_DIR"], exist_ok=True)
            injection.write(self.package, self.config, self.python)
            console.say(f"$ {console.command_line(self.commands()[0])}", "dim")
            watcher = _Watcher(self, collector, reader, log)
            with process.start(
                self.commands(*reader.options)[0],
                cwd=self.bazel.root,
                env=self.bazel.env,
                stop_signal=signal.SIGINT,
            ) as bazel:
                try:
                    watcher.follow(bazel, until=lambda: collector.stop)
                finally:
                    if stopped := bazel.poll() is None:
                        bazel.send_signal(signal.SIGINT)
                        deadline = time.monotonic() + _STOP_SECONDS
                        watcher.follow(bazel, until=lambda: time.monotonic() > deadline)
            watcher.conclude(None if stopped else bazel.returncode)


class _Watcher:
    def __init__(
        self, runner: BazelRunner, collector: Collector, reader: events.EventReader, log: TextIO
    ) -> None:
        self._runner, self._collector, self._reader, self._log = runner, collector, reader, log
        self._partial = b""
        #: Bazel's output from its first error on, and its last lines.
        self._errors = ""
        self._tail = ""
        self._unbuilt: list[str] = []
        self._lost: list[str] = []
        self._red = False

    def follow(self, bazel: subprocess.Popen[bytes], until: Callable[[], bool]) -> None:
        assert bazel.stdout
        next_poll = 0.0
        while not until():
            if select.select([bazel.stdout], [], [], 0.1)[0]:
                if not (chunk := os.read(bazel.stdout.fileno(), 1 << 16)):
                    bazel.wait()
                    break
                self._printed(chunk)
            if time.monotonic() > next_poll:
                self._poll()
                next_poll = time.monotonic() + 0.1
        self._printed(b"\n")
        self._poll()

    def _printed(self, chunk: bytes) -> None:
        whole, _, self._partial = (self._partial + chunk).rpartition(b"\n")
        for line in redact(whole.decode(errors="replace")).splitlines():
            self._log.write(line + "\n")
            self._tail = (self._tail + line + "\n")[-4000:]
            if (self._errors or re.search(r"^(\(.{8}\) )?(ERROR|FATAL): ", line)) and len(
                self._errors
            ) < _MOST_ERROR_BYTES:
                self._errors += line + "\n"
            if _ACTIVITY.match(line):
                self._collector.progress.activity = line.strip()
            elif "Another command" in line or "Streaming build results to" in line:
                self._collector.progress.line(line)
        self._log.flush()

    def _poll(self) -> None:
        for event in self._reader.poll():
            self._on_event(event)
        for folder in spools.streams(self._runner.spool):
            self._collector.read(folder)
        self._collector.progress.tick()

    def _on_event(self, event: events.Event) -> None:
        collector = self._collector
        match event:
            case events.TargetConfigured() if event.test_size:
                label = plain_label(event.label)
                collector.recorder.add(Selected([label]))
                if self._runner.pool.announces:
                    spools.announce(self._runner.spool, label, "multiaccelerator" in event.tags)
            case events.TargetCompleted(success=False) | events.Aborted(reason="ANALYSIS_FAILURE"):
                self._unbuilt.append(plain_label(event.label))
            case events.Aborted(event="pattern") if _UNKNOWN_TARGET.search(event.description):
                remedy = "Check the label; `bazel query 'tests(//PACKAGE:all)'` lists a package's."
                collector.problem(
                    Problem("unknown-target", event.description, ExitCode.USAGE, remedy)
                )
                collector.stop = True
            case events.Aborted(event="targetCompleted", reason="SKIPPED"):
                why = event.description or "Bazel skipped it as incompatible with the platform"
                label = plain_label(event.label)
                collector.recorder.add(
                    Case(label, WHOLE_TARGET, Verdict.SKIPPED, message=why, outside=True)
                )
            case events.TestResult():
                self._on_result(event)

    def _on_result(self, result: events.TestResult) -> None:
        """Bazel's own status may be worse than the guard's word only where the guard was lost."""
        # Bazel names either the folder of undeclared outputs or each file in it.
        folder, file = (
            result.files.get(_OUTPUTS),
            result.files.get(f"{_OUTPUTS}/{OUTPUTS}/{EVENTS}"),
        )
        found = folder / OUTPUTS if folder else file and file.parent
        cached = result.cached_locally or result.cached_remotely
        stream = self._collector.read(found, cached=cached) if found else None
        self._red |= result.status != "PASSED"
        if stream:
            spools.discard(self._runner.spool / STREAMS / stream.id)
            if not stream.interrupted and (stream.code or result.status == "PASSED"):
                return
        said = result.status_details
        with contextlib.suppress(KeyError, OSError), result.files["test.log"].open("rb") as log:
            log.seek(max(0, os.fstat(log.fileno()).st_size - 1500))
            said += log.read().decode(errors="replace")
        self._lost.append(f"{plain_label(result.label)} ({result.status})\n{said}".strip())

    def conclude(self, status: int | None) -> None:
        """Records what Bazel's exit code says beyond the verdicts. None: it was told to stop."""
        if status is None:
            return
        collector = self._collector
        log = f"The whole output is in {self._log.name}."
        if self._lost:
            tests = console.plural(len(self._lost), "test")
            message = f"the guard was cut off in {tests}: {self._lost[0]}"
            remedy = "Check the machine's disk and memory, then finish the run with --resume."
            collector.problem(Problem("guard", message, ExitCode.INFRASTRUCTURE, remedy))
        if collector.stop or status in (0, _NO_TESTS) or (status == _TESTS_FAILED and self._red):
            return
        code, error = client.exit_code(status), first_error(self._errors or self._tail)
        if code == ExitCode.BUILD:
            what = ", ".join(list(dict.fromkeys(self._unbuilt))[:5]) or "the tests"
            collector.problem(Problem("build", f"{what} failed to build:\n{error}", code, log))
        else:
            remedy = log if code == ExitCode.USAGE else f"{log} Finish the run with --resume."
            collector.problem(
                Problem("bazel", f"Bazel exited with {status}:\n{error}", code, remedy)
            )
