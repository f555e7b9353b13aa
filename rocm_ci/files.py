"""The user's cache, atomic writes, hashes and locks."""

import contextlib
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from rocm_ci.errors import UsageError


def cache_dir(*parts: str) -> Path:
    """A folder in the user's cache. It is not created."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rocm_ci"
    return Path(os.environ.get("ROCM_CI_CACHE_DIR") or base).absolute().joinpath(*parts)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_replaceable(path: Path) -> None:
    """For a file that the user names: `atomic_write` would put it in place of `/dev/stdout`."""
    if path.is_symlink() or (path.exists() and not path.is_file()):
        raise UsageError(
            f"{path} is a link, a folder, a pipe or a device, and the output would take its place",
            "Name a plain file. --json prints the results.",
        )


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Opens a file that replaces `path` only once it is written whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or path  # A failed write does not say where.
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_if_changed(path: Path, content: bytes) -> None:
    """Writes atomically, and leaves an equal file and its modification time alone."""
    if not (path.is_file() and path.read_bytes() == content):
        with atomic_write(path) as file:
            file.write(content)


def prune(cache: Path, marker: str, *, keep: int, idle_seconds: float) -> None:
    """Removes the folders whose `marker` file has been idle that long, but for the newest few."""
    with contextlib.suppress(FileNotFoundError):  # Another process is pruning.
        by_use = sorted((path.stat().st_mtime, path) for path in cache.glob(f"*/{marker}"))
        for used, path in by_use[:-keep]:
            if used < time.time() - idle_seconds:
                path.unlink()
                shutil.rmtree(path.parent, ignore_errors=True)


@contextlib.contextmanager
def locked(path: Path, on_wait: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Holds a lock between processes, waiting for it if need be. It dies with its holder."""
    import fcntl

    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
