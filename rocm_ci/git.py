"""The one way the driver runs git."""

import re
import shutil
from pathlib import Path

from rocm_ci import console, process
from rocm_ci.errors import Error, UsageError

# Inherited from a git hook, these would point our commands at the user's checkout.
_LOCATION = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def run(*arguments: str | Path, cwd: Path | None = None, error: type[Error] = UsageError) -> str:
    argv = ["env", *(f"--unset={name}" for name in _LOCATION), "git", *arguments]
    done = process.run(argv, cwd=cwd, env={"GIT_TERMINAL_PROMPT": "0"})
    if done.code:
        raise error(
            f"{console.command_line(['git', *arguments])} failed: {done.stderr.strip()}",
            "Check the repository and the revision.",
        )
    return done.stdout.strip()


def _ask(root: Path, *arguments: str) -> str:
    """Empty outside a git checkout."""
    try:
        return run("--no-optional-locks", *arguments, cwd=root) if shutil.which("git") else ""
    except UsageError:
        return ""


def head(root: Path) -> tuple[str, str]:
    """The commit that is checked out and its date; both empty outside git."""
    shown = _ask(root, "log", "-1", "--no-show-signature", "--format=%H %as")
    commit, _, date = shown.partition(" ")
    return commit, date.replace("-", "")


def status(root: Path) -> tuple[str, str, bool]:
    """The commit, the branch, and whether a tracked file is changed."""
    shown = _ask(root, "status", "--porcelain=v2", "--branch", "-uno")
    branch = dict(re.findall(r"^# branch\.(oid|head) ([^(\s]\S*)", shown, re.MULTILINE))
    dirty = any(not line.startswith("#") for line in shown.splitlines())
    return branch.get("oid", ""), branch.get("head", ""), dirty
