"""All that `bazel test` needs to use the last build's configuration and the right wheels."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from rocm_ci.bazel.client import Bazel
from rocm_ci.errors import UsageError
from rocm_ci.results.record import Wheel
from rocm_ci.wheels import choice, runtime
from rocm_ci.wheels import common_options as common
from rocm_ci.wheels.last_build import Configuration, LastBuild, build_lock, read_last_build
from rocm_ci.wheels.staging import stage
from rocm_ci.wheels.wheelset import wheel_files
from rocm_ci.workspace import Workspace


@dataclass(frozen=True)
class Setup:
    bazel: Bazel
    options: list[str]
    #: Those that the test process must be found to have loaded.
    wheels: list[Wheel]
    #: For the test process alone, not for what wraps it.
    env: dict[str, str]


def prepare(workspace: Workspace, backend: str, *, wheels_dir: Path | None, dry_run: bool) -> Setup:
    """`wheels_dir` replaces the last build's wheels. A dry run installs and unpacks nothing."""
    workspace.require_bazel()
    settings, how = workspace.settings, workspace.settings.build.tree
    with contextlib.nullcontext() if dry_run else build_lock(workspace):
        last = read_last_build(workspace)
        wheels, version = chosen_wheels(workspace, backend, last, wheels_dir, dry_run)
        staged = stage(wheels, how.repository_files, dry_run=dry_run) if wheels else None
        env = runtime.variables(workspace, backend, wheels, last, dry_run=dry_run)

    built = _configuration(workspace, last, version)
    bazelrcs = common.rocm_bazelrcs(workspace) if backend == "rocm" else []
    if built and (backend == "rocm" or not built.rocm):
        bazelrcs, options = list(dict.fromkeys([*bazelrcs, *built.bazelrcs])), [*built.options]
    else:
        options = [] if settings.build.python_packages else _hermetic_python(version)
    if built and built.python and not settings.test.python:
        python = built.python
    else:
        python = common.host_python(workspace, version, backend, dry_run=dry_run)
    options += common.host_python_options(python)

    if staged:
        options += [f"--override_repository={name}={staged}" for name in how.repositories]

    named = settings.bazel or (last.bazel if last and os.path.exists(last.bazel) else "")
    bazel = common.workspace_bazel(workspace, named, dry_run=dry_run)
    options += common.common_options(workspace)
    return Setup(common.with_bazelrcs(bazel, bazelrcs), options, wheels, env)


def chosen_wheels(
    workspace: Workspace, backend: str, last: LastBuild | None, named: Path | None, dry_run: bool
) -> tuple[list[Wheel], str]:
    """The wheels to test, and the Python version to test them on."""
    settings = workspace.settings.build
    artifacts = common.words(common.for_backend(settings.tree.tested, backend))
    folder = named or Path(last.folder if last else settings.out or workspace.root / "dist")
    if named and not named.is_dir():
        raise UsageError(f"{named} is not a folder", "Give --wheels a folder of .whl files.")
    ours = None if named else last
    if artifacts and ours and settings.out:
        _require_one_folder(folder, Path(settings.out))
    if artifacts and ours and not ours.finished:
        raise UsageError(
            f"the last build did not finish, so the wheels in {folder} may hold older code",
            "Run `rocm_ci build` again, or test the wheels of a folder as they are with --wheels.",
        )
    built = ours.wheels if ours else []
    offered = [choice.candidates(folder, artifact, built, dry_run) for artifact in artifacts]

    available = {choice.python_of(wheel) for wheels in offered for wheel in wheels} - {""}
    preferred = [
        *(configuration.python_version for configuration in (last.configurations if last else ())),
        *common.python_versions(workspace),
        common.RUNNING_VERSION,
        *sorted(available),
    ]
    fitting = (version for version in preferred if version in available or not available)
    version = common.named_version(workspace) or next(fitting)
    return choice.choose(offered, version), version


def _require_one_folder(built: Path, configured: Path) -> None:
    if configured.resolve() != built.resolve() and wheel_files(configured):
        raise UsageError(
            f"the last build's wheels went to {built}, but the settings name {configured}, "
            "which holds others",
            "Name the folder to test with --wheels.",
        )


def _configuration(
    workspace: Workspace, last: LastBuild | None, version: str
) -> Configuration | None:
    for built in last.configurations if last and last.finished else ():
        intact = all((workspace.root / name).is_file() for name in built.bazelrcs)
        if built.python_version == version and intact:
            return built
    return None


def _hermetic_python(version: str) -> list[str]:
    options = [f"--repo_env=HERMETIC_PYTHON_VERSION={version}"]
    if version.endswith("-ft"):
        options.append("--@rules_python//python/config_settings:py_freethreaded=yes")
    return options
