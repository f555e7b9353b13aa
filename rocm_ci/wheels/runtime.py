"""The variables with which a test process can load the wheels: for ROCm, and for ASan."""

import os
from collections.abc import Sequence
from pathlib import Path

from rocm_ci.results.record import Wheel
from rocm_ci.rocm.installs import find_install
from rocm_ci.wheels import sanitizer
from rocm_ci.wheels.last_build import LastBuild
from rocm_ci.workspace import Workspace

_DEFAULT_ROCM = Path("/opt/rocm")


def variables(
    workspace: Workspace,
    backend: str,
    wheels: Sequence[Wheel],
    last: LastBuild | None,
    *,
    dry_run: bool,
) -> dict[str, str]:
    settings = workspace.settings.build
    env: dict[str, str] = {}
    if backend == "rocm":
        # The build may have run on another machine.
        built_with = last.rocm_path if last and os.path.exists(last.rocm_path) else ""
        env |= _library_path(settings.rocm_path or built_with)
    if runtime := sanitizer.runtime_for(wheels, dry_run=dry_run):
        clang = settings.clang or (last.clang if last else "")
        env |= sanitizer.run_environment(workspace, runtime, clang, dry_run=dry_run)
    return env


def _library_path(named: str) -> dict[str, str]:
    """The wheels are not in the user's site-packages, so their RUNPATH reaches only /opt/rocm."""
    install = find_install(Path(named) if named else None)
    if (
        not install
        or install.in_default_folders
        or install.root.resolve() == _DEFAULT_ROCM.resolve()
    ):
        return {}
    folders = [*map(str, install.library_folders), os.environ.get("LD_LIBRARY_PATH", "")]
    return {"LD_LIBRARY_PATH": ":".join(filter(None, folders))}
