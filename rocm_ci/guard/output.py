"""Keeps the head and tail of any amount of output."""

from __future__ import annotations

_HEAD = 16 << 10
_TAIL = 48 << 10
#: Past the first size a log takes only the output of cases that went wrong; past the second, none.
_LOG_SIZES = (16 << 20, 64 << 20)


class HeadAndTail:
    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        if (excess := len(self._kept) - _HEAD - _TAIL) > 0:
            del self._kept[_HEAD : _HEAD + excess]
            self._dropped += excess

    def take(self) -> bytes:
        """Returns what is kept, and starts afresh."""
        kept = bytes(self._kept)
        if self._dropped:
            # Cut at line ends where there are any, so that no half of a secret escapes masking.
            head, tail = kept[:_HEAD], kept[_HEAD:]
            head = head.rpartition(b"\n")[0] or head
            if 0 <= (cut := tail.find(b"\n")) < _TAIL // 2:
                tail = tail[cut + 1 :]
            dropped = self._dropped + len(kept) - len(head) - len(tail)
            kept = b"%b\n[... %d bytes left out ...]\n%b" % (head, dropped, tail)
        self._kept.clear()
        self._dropped = 0
        return kept


class Log:
    """A process's log, written a case at a time."""

    def __init__(self, path: str) -> None:
        self._file = open(path, "wb")  # noqa: SIM115
        self._size = 0
        self._current = HeadAndTail()
        self.add = self._current.add

    def cut(self, important: bool = False) -> bytes:
        """Ends a stretch of output and returns it."""
        stretch = self._current.take()
        limit = _LOG_SIZES[important]
        if self._size < limit:
            self._size += self._file.write(stretch)
            if self._size >= limit:
                self._file.write(
                    b"\n[... this log is long; from here on, output is left out ...]\n"
                )
        return stretch

    def close(self) -> None:
        self.cut(important=True)
        self._file.close()
