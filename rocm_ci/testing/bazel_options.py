"""The options of `bazel test`: tags, shards, slots and the guard's injection."""

from collections.abc import Sequence
from pathlib import Path

from rocm_ci.errors import UsageError
from rocm_ci.guard.config import Pool
from rocm_ci.testing import injection

#: A whole target is one action, and the guard has a limit of its own for each case.
_LOCAL_TIMEOUT = 7 * 24 * 3600


def tag_filters(defaults: Sequence[str], given: Sequence[str], named: bool) -> list[str]:
    """Exclusions add up. The default inclusions give way to the user's, and to named targets."""
    own = [tag.strip() for text in given for tag in text.split(",") if tag.strip()]
    replaced = named or any(not tag.startswith("-") for tag in own)
    return [tag for tag in defaults if tag.startswith("-") or not replaced] + own


def sharding(shards: str) -> str:
    """With `auto`, each guard spreads its target over the slots as they fall free."""
    strategy = {"auto": "disabled", "1": "disabled", "build": "explicit"}.get(shards)
    return f"--test_sharding_strategy={strategy or f'forced={shards}'}"


def local_options(pool: Pool, cores: int, writable: Sequence[str]) -> list[str]:
    # One more than there are slots: it waits its turn, with its sandbox made.
    return [
        f"--local_test_jobs={pool.jobs + 1}",
        f"--jobs={max(cores, pool.jobs) + 1}",
        f"--test_timeout={_LOCAL_TIMEOUT}",
        *(f"--sandbox_writable_path={path}" for path in writable),
        # The sandbox has a /tmp of its own.
        *(f"--sandbox_add_mount_pair={p}" for p in writable if Path(p).is_relative_to("/tmp")),
    ]


def assemble(
    base: Sequence[str], user: Sequence[str], ours: Sequence[str], package: Path
) -> list[str]:
    """Ours come last, to win over each `--config`, but yield to a flag that the user typed."""
    typed = {_name(argument) for argument in user}
    ours = [
        "--build_tests_only",
        "--keep_going",
        "--flaky_test_attempts=1",
        "--test_output=summary",
        "--test_summary=none",
        *ours,
    ]
    return [
        *base,
        *user,
        *(o for o in ours if _name(o) not in typed or o.startswith(("--sandbox_", "--test_arg"))),
        "--nozip_undeclared_test_outputs",
        *injection.options(package),
        f"--run_under={injection.LABEL} {_wrapper(user)}".strip(),
    ]


def _name(argument: str) -> str:
    return argument.partition("=")[0].replace("--no", "--", 1)


def _wrapper(user: Sequence[str]) -> str:
    """The user's own `--run_under`, which the guard then runs."""
    wrapper = ""
    for argument, following in zip(user, [*user[1:], ""], strict=False):
        if _name(argument) == "--run_under":
            wrapper = argument.partition("=")[2] or following
    if wrapper.startswith(("//", "@")):
        raise UsageError(
            f"--run_under={wrapper} would replace the guard",
            "Leave it out, or name a command rather than a label. The guard assigns the GPUs.",
        )
    return wrapper
