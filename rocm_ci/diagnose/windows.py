"""Reads a log of any size as overlapping pieces of bounded size."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

CHUNK = 1 << 20
#: How much can be seen on each side of a message.
MARGIN = 32 << 10
#: How much of a line counts on each side of a signature's text.
REACH = 1500

_ESCAPE = re.compile(rb"\x1b\[[0-9;?]{0,40}[A-Za-z]")


@dataclass(frozen=True)
class Window:
    """`data[start:end]` is this window's share of the log, and the rest is context."""

    data: bytes
    start: int
    end: int

    def line_at(self, position: int) -> tuple[int, int]:
        low = max(position - REACH, 0)
        high = min(position + REACH, len(self.data))
        for ending in (b"\n", b"\r"):
            low = max(low, self.data.rfind(ending, low, position) + 1)
            if (found := self.data.find(ending, position, high)) >= 0:
                high = found
        return low, high

    def text(self, low: int, high: int) -> str:
        return self.data[max(low, 0) : high].decode(errors="replace")


def windows(chunks: Iterable[bytes]) -> Iterator[Window]:
    """Windows whose shares make up the log, less colour, NUL bytes and the CR of CRLF."""
    data, start = b"", 0
    for chunk in chunks:
        # Cleaning the joined text mends an escape or a CRLF that a chunk's end has split.
        data = data[:start] + _clean(data[start:] + chunk)
        if (end := len(data) - MARGIN) > start + MARGIN:
            yield Window(data, start, end)
            data, start = data[end - MARGIN :], MARGIN
    yield Window(data, start, len(data))


def _clean(data: bytes) -> bytes:
    if b"\0" in data:
        data = data.translate(None, b"\0")
    if b"\x1b" in data:
        data = _ESCAPE.sub(b"", data)
    if b"\xa0" in data:
        # Text copied from a web page has no-break spaces.
        data = data.replace("\xa0".encode(), b" ")
    return data.replace(b"\r\n", b"\n") if b"\r" in data else data
