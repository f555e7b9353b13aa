"""Installs programs from conda-forge into the user's cache, with no conda on the machine."""

import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path

from rocm_ci import console, files
from rocm_ci.errors import InfrastructureError

CHANNEL = "conda-forge"
_COMPLETE = ".rocm_ci-complete"


class UnavailableError(InfrastructureError):
    """The channel answered, but has nothing that satisfies the specs."""


def prefix_for(name: str, specs: Sequence[str]) -> Path:
    """Where `provision` puts these packages."""
    digest = hashlib.sha256("\n".join(sorted(specs)).encode()).hexdigest()[:12]
    return files.cache_dir("conda", f"{name}-{digest}")


def is_provisioned(name: str, specs: Sequence[str]) -> bool:
    return (prefix_for(name, specs) / _COMPLETE).exists()


def provision(name: str, specs: Sequence[str]) -> Path:
    """The prefix that holds these packages, installed on first use. Programs are in its `bin`."""
    prefix = prefix_for(name, specs)
    if is_provisioned(name, specs):
        return prefix
    with files.locked(prefix.with_name(f"{prefix.name}.lock")):
        if not is_provisioned(name, specs):
            # Packages embed their prefix, so it cannot be renamed into place. The marker is
            # written last instead, and a prefix without one is started again.
            shutil.rmtree(prefix, ignore_errors=True)
            console.say(f"Installing {', '.join(specs)} from {CHANNEL} into {prefix}")
            _install(specs, prefix)
            (prefix / _COMPLETE).touch()
    return prefix


def _install(specs: Sequence[str], prefix: Path) -> None:
    import asyncio

    import rattler
    from rattler import exceptions

    async def solve_and_install() -> None:
        records = await rattler.solve(
            [CHANNEL],
            specs,
            gateway=rattler.Gateway(cache_dir=files.cache_dir("conda", "repodata")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        console.say(f"{console.plural(len(records), 'package')}, {megabytes:.0f} MB", "dim")
        await rattler.install(
            records,
            prefix,
            cache_dir=files.cache_dir("conda", "packages"),
            show_progress=console.is_interactive(),
        )

    try:
        asyncio.run(solve_and_install())
    except exceptions.SolverError as error:
        raise UnavailableError(
            f"{CHANNEL} cannot supply {', '.join(specs)}: {str(error).strip()}",
            "Install it yourself.",
        ) from None
    except (exceptions.GatewayError, exceptions.InstallerError, exceptions.IoError) as error:
        raise InfrastructureError(
            f"cannot install {', '.join(specs)} from {CHANNEL}: {error}",
            f"Check the network and the free space in {files.cache_dir()}, or install it yourself.",
        ) from None
