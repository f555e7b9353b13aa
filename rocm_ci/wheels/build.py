"""Carries out a build plan: configures, builds, delivers the wheels and audits them."""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

import msgspec

from rocm_ci import console, process
from rocm_ci.bazel.client import exit_code
from rocm_ci.bazel.failure import first_error
from rocm_ci.bazel.invoke import invoke, outputs
from rocm_ci.errors import BuildError, ExitCode, InfrastructureError, UsageError
from rocm_ci.results.record import Wheel
from rocm_ci.wheels import dist, last_build
from rocm_ci.wheels.audit import audit
from rocm_ci.wheels.audit.report import Report
from rocm_ci.wheels.configure import CONFIGURE_RC, Plan, Step
from rocm_ci.wheels.last_build import LastBuild
from rocm_ci.wheels.tree import BUILD_PY, artifact_of
from rocm_ci.wheels.wheelset import wheel_files
from rocm_ci.workspace import Workspace

_ERRORS = {ExitCode.USAGE: UsageError, ExitCode.INFRASTRUCTURE: InfrastructureError}
_SHOWN_WIDTH = 160


def command_lines(plan: Plan) -> Iterator[str]:
    """The plan as lines for a shell."""
    for step in plan.steps:
        folder = console.command_line([step.folder])
        yield f"mkdir -p {folder} && cd {folder} && {console.command_line(step.configure)}"
        for command in step.commands:
            env = (
                ["env", *(f"{k}={v}" for k, v in step.bazel.env.items())] if step.bazel.env else []
            )
            line = console.command_line([*env, *step.bazel.argv(*command)])
            yield f"cd {console.command_line([step.bazel.root])} && {line}"


def build(workspace: Workspace, plan: Plan) -> tuple[list[Wheel], Report]:
    settings = workspace.settings
    plan.out.mkdir(parents=True, exist_ok=True)
    with last_build.build_lock(workspace):
        earlier: list[Wheel] = []
        with contextlib.suppress(UsageError):  # This build replaces a damaged record.
            earlier = record.wheels if (record := last_build.read_last_build(workspace)) else []
        record = LastBuild(
            format=last_build.FORMAT,
            finished=False,
            folder=str(plan.out),
            wheels=earlier,
            configurations=[step.configuration for step in plan.steps],
            bazel=plan.steps[0].bazel.executable if settings.bazel else "",
            clang=plan.clang,
            rocm_path=str(plan.rocm.root) if plan.rocm else settings.build.rocm_path,
        )
        last_build.write_last_build(workspace, record)
        wheels = _make(workspace, plan, {wheel.sha256 for wheel in earlier})
        # Only the workspace's own dist/ is ours to tidy.
        own = plan.out.resolve() == (workspace.root / "dist").resolve()
        dist.clear_others(plan.out, wheels, settings.build.tree.companions if own else None)
        record = msgspec.structs.replace(record, finished=True, wheels=wheels)
        last_build.write_last_build(workspace, record)
        return wheels, audit([Path(wheel.path) for wheel in wheels], gfx_targets=plan.gfx_targets)


def _make(workspace: Workspace, plan: Plan, ours: set[str]) -> list[Wheel]:
    wheels: dict[str, Wheel] = {}
    with (workspace.state / "build.log").open("w+") as log:
        for step in plan.steps:
            _configure(step, log)
            made = _run_bazel(step, log)
            names = {dist.artifact_named(path) for path in made}
            if missing := [name for name in plan.artifacts if artifact_of(name) not in names]:
                raise BuildError(
                    f"Bazel succeeded, but left no wheel of {', '.join(missing)} on this machine",
                    f"Check the options after `--`. The whole log is {log.name}",
                )
            # A wheel that fits every Python is taken from the first version's build.
            for path in made:
                if path.name not in wheels:
                    wheels[path.name] = dist.deliver(path, plan.out, ours)
            shutil.rmtree(step.made, ignore_errors=True)
    return list(wheels.values())


def _configure(step: Step, log: TextIO) -> None:
    shutil.rmtree(step.made, ignore_errors=True)
    step.folder.mkdir(parents=True, exist_ok=True)
    # Given a Bazel that does not answer, build.py would go on to find or download another.
    answer = process.run([step.bazel.executable, "--version"], cwd=step.folder)
    if answer.code or "bazel" not in answer.stdout:
        raise UsageError(
            f"{step.bazel.executable} does not work as Bazel. {first_error(answer.stderr)}",
            "Name a working Bazel or bazelisk with --bazel.",
        )
    _announce(step.configure, log)
    done = process.run(step.configure, cwd=step.folder, env={"PYTHONDONTWRITEBYTECODE": "1"})
    output = console.inert(done.stderr + done.stdout)
    log.write(output)
    if done.code or not (step.folder / CONFIGURE_RC).is_file():
        reason = "\n".join(output.strip().splitlines()[-5:])
        raise BuildError(
            f"{BUILD_PY} could not configure the build:\n{reason}", f"The whole log is {log.name}"
        )


def _run_bazel(step: Step, log: TextIO) -> list[Path]:
    made: list[Path] = []
    for command in step.commands:
        _announce(step.bazel.argv(*command), log)
        start = log.tell()
        code, events = invoke(step.bazel, command, log)
        if exit_code(code) == ExitCode.INTERRUPTED:
            raise KeyboardInterrupt
        if code:
            log.seek(start)
            # Under `bazel run` the code may be the program's, and then means nothing more.
            kind = exit_code(code) if command[0] == "build" else ExitCode.BUILD
            raise _ERRORS.get(kind, BuildError)(
                f"the build failed\n{first_error(log.read())}", f"The whole log is {log.name}"
            )
        made += [path for path in outputs(events) if path.suffix == ".whl" and path.is_file()]
    return [*made, *wheel_files(step.made)]


def _announce(argv: Sequence[str], log: TextIO) -> None:
    """The log gets the exact command, and the console one without the RUNPATH's full length."""
    print(f"$ {console.command_line(argv)}", file=log, flush=True)
    lines = [console.inert(argument) for argument in argv]
    short = [f"{a[: _SHOWN_WIDTH // 2]}..." if len(a) > _SHOWN_WIDTH else a for a in lines]
    console.say(f"$ {console.command_line(short)}", "dim")
