"""Keeps secrets out of uploads, whoever wrote the file."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from rocm_ci.redact import redact

_BLOCK = 1 << 20
#: Longer than any secret, so that none hides in the seam between two blocks.
_OVERLAP = 1 << 15
_UNREADABLE = (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)


def _masked(file: IO[bytes]) -> Iterator[tuple[str, bool]]:
    """The file's text with secrets masked, block by block, and whether the block had any."""
    rest = ""
    with io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="") as reader:
        while block := reader.read(_BLOCK) + reader.readline(_BLOCK):
            text = redact(rest + block)
            yield text[:-_OVERLAP], text != rest + block
            rest = text[-_OVERLAP:]
    yield rest, False


def holds_secret(file: IO[bytes]) -> bool:
    return any(found for _, found in _masked(file))


def write_masked(source: Path, target: Path) -> None:
    with source.open("rb") as file, target.open("wb") as copy:
        copy.writelines(text.encode("utf-8", "surrogateescape") for text, _ in _masked(file))


def archive_problem(path: Path) -> str:
    """Why a gzip or zip file, in which nothing can be masked, must stay behind; if it must."""
    try:
        if path.suffix in (".gz", ".tgz"):
            with gzip.open(path) as file:
                found = holds_secret(file)  # type: ignore[arg-type]
        elif path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                found = any(holds_secret(archive.open(member)) for member in archive.infolist())
        else:
            return ""
    except _UNREADABLE:
        return "an archive that cannot be searched for secrets"
    return "an archive that holds a secret" if found else ""
