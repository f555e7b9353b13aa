"""Keeps the head and tail of a text that is too long to keep whole."""

#: Characters kept of one traceback, output or log in a JUnit file.
LIMIT = 1_000_000


def clip(text: str, limit: int = LIMIT) -> str:
    if len(text) <= limit:
        return text
    head = limit // 4
    return f"{text[:head]}\n[...]\n{text[head - limit :]}"


class Clipped:
    """Gathers a text piece by piece, in bounded memory."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._size = 0

    def add(self, piece: str) -> None:
        self._pieces.append(piece)
        self._size += len(piece)
        if self._size > 2 * LIMIT:
            self._pieces, self._size = [str(self)], LIMIT

    def __str__(self) -> str:
        return clip("".join(self._pieces))
