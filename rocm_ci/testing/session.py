"""Carries out a planned run, and keeps its record from the first entry to the last."""

import contextlib
import errno
import os
import shutil
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from rocm_ci import __version__, console, files
from rocm_ci.diagnose.classify import Classifier
from rocm_ci.errors import Error, InfrastructureError, UsageError
from rocm_ci.guard import environment
from rocm_ci.guard.config import Config
from rocm_ci.redact import redact
from rocm_ci.results import folder as folders
from rocm_ci.results import provenance
from rocm_ci.results.record import FORMAT, End, Header, Problem, Resumed, Wheel
from rocm_ci.results.run import Run
from rocm_ci.testing.bazel_runner import BazelRunner
from rocm_ci.testing.collect import Collector
from rocm_ci.testing.direct import DirectRunner
from rocm_ci.testing.hardware import Hardware
from rocm_ci.testing.progress import Progress
from rocm_ci.workspace import Workspace

Runner = BazelRunner | DirectRunner

_RUN_FILES = (folders.RECORD, folders.JUNIT, folders.MANIFEST, folders.HTML, folders.LOGS)


def make_header(
    workspace: Workspace,
    machine: Hardware,
    runner: Runner,
    wheels: Sequence[Wheel],
    selection: Sequence[str],
    bazel_args: Sequence[str],
    profiles: Sequence[str],
) -> Header:
    direct = isinstance(runner, DirectRunner)
    settings = workspace.settings.test
    settings = msgspec.structs.replace(
        settings,
        backend=machine.backend,
        env=provenance.without_secrets(settings.env),
        backends={},
        bazel_args=(),
        test_args=tuple(map(redact, settings.test_args)),
        requirements=tuple(map(redact, settings.requirements)),
    )
    return Header(
        format=FORMAT,
        id=folders.new_id(),
        created=time.time(),
        tool_version=__version__,
        runner=settings.runner,
        backend=machine.backend,
        command=[_text(argument) for argument in ["rocm_ci", *sys.argv[1:]]],
        workspace=_text(str(workspace.root)),
        source=provenance.source(workspace.root),
        machine=provenance.machine(machine.rocm, [gpu.name for gpu in machine.gpus]),
        wheels=list(wheels),
        python=runner.python if direct else "",
        env=_variables(runner.config, inherits=direct),
        bazel_args=[_text(argument) for argument in bazel_args],
        compile_cache=runner.config.env["JAX_COMPILATION_CACHE_DIR"]
        if settings.compile_cache
        else "",
        ci=provenance.ci_variables(),
        settings=msgspec.to_builtins(settings),
        selection=list(selection),
        profiles=list(profiles),
    )


def _text(argument: str) -> str:
    return redact(os.fsencode(argument).decode(errors="replace"))


def _variables(config: Config, *, inherits: bool) -> dict[str, str]:
    env = environment.for_test(config, os.environ if inherits else {}, [])
    return provenance.without_secrets(environment.relevant(env))


def new_folder(workspace: Workspace, header: Header, out: Path | None) -> Path:
    """The run's folder. A run that was in `out` is kept."""
    runs = folders.runs_dir(workspace.make_state())
    folder = out.absolute() if out else runs / header.id
    if folders.is_run(folder):
        with folders.recording(folder) as earlier:
            kept = runs / Path(earlier.run.header.id).name
            kept = kept if not kept.exists() else kept.with_name(f"{kept.name}.{header.id}")
            kept.mkdir(parents=True)
            # The record goes last, so that the folder is still a run's if a move fails.
            for name in reversed(_RUN_FILES):
                if (folder / name).exists():
                    shutil.move(folder / name, kept)
        console.say(f"The run that was in {out} is now in {kept}.")
    elif taken := [name for name in _RUN_FILES[:-1] if (folder / name).exists()]:
        raise UsageError(f"{folder / taken[0]} is there and is not a run's", "Name another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextlib.contextmanager
def _recording(folder: Path, header: Header | None, state: Path) -> Iterator[folders.Recorder]:
    """A new run becomes `latest` once it has a header. On a full disk, it says how to go on."""
    begun = not header
    try:
        with folders.recording(folder, header) as recorder:
            begun = True
            if header:
                folders.point_latest(state, folder)
            yield recorder
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        if not begun:
            (folder / folders.RECORD).unlink(missing_ok=True)
            raise
        place = error.filename or f"{folder} or {files.cache_dir()}"
        resume = console.command_line(["rocm_ci", "test", "--resume", folder])
        raise InfrastructureError(
            f"cannot write to {place}: {error.strerror}",
            f"Free some space, then finish the run with `{resume}`.",
        ) from None


def execute(
    runner: Runner, folder: Path, header: Header | None, classifier: Classifier, state: Path
) -> Run:
    """Without a header, goes on with the folder's run. An interrupt ends the run in good order."""
    progress = Progress()
    with _recording(folder, header, state) as recorder:
        if not header:
            recorder.add(Resumed(time.time()))
        collector = Collector(recorder, runner.config, classifier, progress)
        interrupted = False
        try:
            with _deferred_interrupt(collector) as received:
                runner.run(collector)
            interrupted = bool(received)
        except KeyboardInterrupt:
            interrupted = True
        except Error as error:
            collector.problem(Problem("error", error.message, error.exit_code, error.remedy))
        finally:
            progress.clear()
        run = recorder.run
        if not (interrupted or collector.stop):
            for problem in collector.rules.problems(run, resumed=not header):
                collector.problem(problem)
        recorder.add(End(time.time(), interrupted))
        return run


@contextlib.contextmanager
def _deferred_interrupt(collector: Collector) -> Iterator[list[int]]:
    """The first interrupt asks the runner to stop, so that no entry is cut in half."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if received or not collector.running:
            raise KeyboardInterrupt
        received.append(number)
        collector.stop = True

    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    watched = [n for n in numbers if signal.getsignal(n) is signal.default_int_handler]
    for number in watched:
        signal.signal(number, note)
    try:
        yield received
    finally:
        for number in watched:
            signal.signal(number, signal.default_int_handler)
