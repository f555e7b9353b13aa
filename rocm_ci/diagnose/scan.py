"""One pass over a log that keeps the most telling line and the stack of the crash."""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ahocorasick_rs import BytesAhoCorasick

from rocm_ci.diagnose import lines, stacks
from rocm_ci.diagnose.signatures import WEIGHTS, Signature
from rocm_ci.diagnose.windows import MARGIN, REACH, Window, windows

#: An error within this many lines above a process's death is taken for the reason.
NEARBY_LINES = 12

_ERROR, _FATAL, _CAUSE = WEIGHTS["error"], WEIGHTS["fatal"], WEIGHTS["cause"]
_ALWAYS = _CAUSE + 1


@dataclass(frozen=True)
class Finding:
    signature: Signature
    weight: int
    #: The line as printed, and the part of it that the signature was matched against.
    line: str
    message: str
    window: Window
    span: tuple[int, int]

    @property
    def before(self) -> str:
        return self.window.text(self.span[0] - MARGIN, self.span[0])

    @property
    def after(self) -> str:
        return self.window.text(self.span[1], self.span[1] + MARGIN)


class Index:
    """Finds the texts of all signatures at once, so that other lines are never looked at."""

    def __init__(self, signatures: tuple[Signature, ...]) -> None:
        self.signatures = signatures
        owners: dict[str, list[int]] = {text: [] for text in (stacks.THREAD, *stacks.DEATHS)}
        marks = len(owners)
        for number, signature in enumerate(signatures):
            for text in signature.text:
                owners.setdefault(text, []).append(number)
        self._owners = list(owners.values())
        self._weights = [_ALWAYS] * marks + [
            max(WEIGHTS[signatures[number].rank] for number in numbers)
            for numbers in self._owners[marks:]
        ]
        self._search = BytesAhoCorasick([text.encode() for text in owners]).find_matches_as_indexes

    def hits(self, window: Window, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The position of each text that starts in the range, and the most it can weigh."""
        view = memoryview(window.data)[start : end + REACH]
        for text, offset, _ in self._search(view, overlapping=True):
            if start + offset < end:
                yield start + offset, self._weights[text]

    def matching(self, line: str) -> list[Signature]:
        """The signatures that match the line, the most specific first."""
        found = self._search(line.encode(), overlapping=True)
        numbers = sorted({number for text, _, _ in found for number in self._owners[text]})
        return [self.signatures[n] for n in numbers if self.signatures[n].matches(line)]


index_of = functools.lru_cache(maxsize=4)(Index)


class Scan:
    def __init__(self, index: Index, chunks: Iterable[bytes], *, hang: bool) -> None:
        self.best: Finding | None = None
        #: The first line which says that a process died, and the signal it names.
        self.death = ""
        self.signal = ""
        self._index = index
        self._hang = hang
        self._thread = b""
        self._found_crashing_thread = False
        for window in windows(chunks):
            self._read(window)

    @property
    def stack(self) -> str:
        """The crashing thread's, or else the main thread's, which faulthandler prints last."""
        return stacks.thread_stack(self._thread.decode(errors="replace"))

    def _read(self, window: Window) -> None:
        judged = 0
        for position, weight in self._index.hits(window, window.start, window.end):
            if weight == _ALWAYS:
                self._note_ending(window, position)
            if position < judged or (self.best and weight <= self.best.weight):
                continue
            span = window.line_at(position)
            # In a line that was cut, a text near the cut gets a look of its own.
            judged = min(span[1], position + REACH // 2)
            finding = self._judge(window, span)
            if finding and (not self.best or finding.weight > self.best.weight):
                self.best = finding
                if finding.weight == _FATAL:
                    self._prefer_error_above(window, span[0])

    def _note_ending(self, window: Window, position: int) -> None:
        low, high = window.line_at(position)
        if window.data.startswith(stacks.THREAD.encode(), position):
            if not self._found_crashing_thread:
                self._thread = window.data[low : low + MARGIN]
                current = b"Current thread" in window.data[low:high]
                self._found_crashing_thread = current and not self._hang
        elif not self.death:
            line = self._line(window, low, high)
            if signal := stacks.signal_named(line):
                self.death, self.signal = line.strip(), signal
                if not self.best or self.best.weight < _FATAL:
                    self._prefer_error_above(window, low)

    def _prefer_error_above(self, window: Window, end: int) -> None:
        start = end
        for _ in range(NEARBY_LINES):
            start = window.line_at(max(start - 1, 0))[0]
        for position, _ in self._index.hits(window, start, end):
            finding = self._judge(window, window.line_at(position))
            if finding and finding.weight == _ERROR:
                self.best = replace(finding, weight=_FATAL)
                return

    @staticmethod
    def _line(window: Window, low: int, high: int) -> str:
        """The line, or nothing if it is quoted code."""
        line = lines.without_prefix(window.text(low, high))
        previous = window.text(*window.line_at(low - 1)) if low and "  " in line else ""
        return "" if lines.is_source(line, previous) else line

    def _judge(self, window: Window, span: tuple[int, int]) -> Finding | None:
        line = self._line(window, *span)
        level = lines.level(line)
        if level == "info":
            return None
        message = lines.without_test_names(line)

        def matching() -> list[Signature]:
            return [
                signature
                for signature in self._index.matching(message)
                if (level == "error" or signature.in_warnings)
                and not _is_withdrawn(signature, window, span[1])
            ]

        if not (found := matching()):
            return None
        pattern = next((signature.more for signature in found if signature.more), "")
        if pattern and (more := re.search(pattern, window.text(span[1], span[1] + MARGIN))):
            rest = " " + " ".join((more[more.lastindex or 0] or "")[:REACH].split())
            line, message = line + rest, message + rest
            found = matching() or found
        weight = max(WEIGHTS[signature.rank] for signature in found)
        return Finding(found[0], weight, line.strip(), message, window, span)


def _is_withdrawn(signature: Signature, window: Window, start: int) -> bool:
    text = signature.withdrawn_by.encode()
    return bool(text) and window.data.find(text, start, start + MARGIN) >= 0
