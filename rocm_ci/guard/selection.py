"""Which of a target's cases run here: rules, filters, partitions and shards."""

from __future__ import annotations

import functools
import re
import zlib
from collections.abc import Iterable, Sequence

from .config import Config, Rule

_BACKEND_SUFFIXES = ("", "_cpu", "_gpu")


@functools.cache
def _glob(pattern: str) -> re.Pattern[str]:
    """Only `*` and `?` are special: brackets are common in case names."""
    pieces = [re.escape(piece).replace(r"\?", ".") for piece in pattern.split("*")]
    return re.compile(".*".join(pieces), re.DOTALL)


def case_matches(pattern: str, name: str) -> bool:
    """By whole name or whole class name; never by prefix."""
    if "*" in pattern or "?" in pattern:
        return bool(_glob(pattern).fullmatch(name))
    return not pattern or pattern == name or pattern == name.partition(".")[0]


def plain_label(label: str) -> str:
    """`//a:b` for the `@//a:b` and `@@//a:b` that some versions of Bazel write."""
    return re.sub(r"^@+//", "//", label)


def aliases(target: str, file: str = "") -> list[str]:
    """The names a rule may use for a target: its label or path, and those of its counterpart."""
    if target.startswith(("//", "@")):
        return [target, file] if file else [target]
    folder, _, stem = target.removesuffix(".py").rpartition("/")
    return [target, file or target, *(f"//{folder}:{stem}{end}" for end in _BACKEND_SUFFIXES)]


def applies(rule: Rule, names: Sequence[str]) -> bool:
    """Whether the rule's target is one of these aliases, or the end of one that is a path."""
    patterns = (_glob(rule.target), _glob(f"*/{rule.target}"))
    return not rule.target or any(p.fullmatch(name) for p in patterns for name in names)


class Matcher:
    """The rules that apply to one target. Exact ones cost nothing however many they are."""

    def __init__(self, rules: Iterable[Rule | None], names: Sequence[str]) -> None:
        self._exact: dict[str, list[int]] = {}
        self._globs: list[tuple[int, str]] = []
        for index, rule in enumerate(rules):
            if not (rule and applies(rule, names)):
                continue
            if rule.case and "*" not in rule.case and "?" not in rule.case:
                self._exact.setdefault(rule.case, []).append(index)
            else:
                self._globs.append((index, rule.case))

    def __bool__(self) -> bool:
        return bool(self._exact or self._globs)

    def matches(self, name: str) -> list[int]:
        """The positions of the matching rules, the most exact first."""
        if not self:
            return []
        by_class = self._exact.get(name.partition(".")[0], []) if "." in name else []
        globs = [index for index, pattern in self._globs if case_matches(pattern, name)]
        return [*self._exact.get(name, ()), *by_class, *globs]

    def used(self, names: Iterable[str]) -> list[int]:
        return sorted({index for name in names for index in self.matches(name)}) if self else []


def part(names: Sequence[str], index: int, count: int) -> list[str]:
    """One of `count` runs of neighbours, which share more compilations than dealt cases do."""
    return list(names[len(names) * index // count : len(names) * (index + 1) // count])


def selected(config: Config, target: str) -> Matcher:
    """The driver has resolved the targets of these rules, so they match exactly."""
    own = [Rule("", r.case) if r.target in ("", target) else None for r in config.select]
    return Matcher(own, [target])


def choose(config: Config, target: str, file: str, listed: Sequence[str]) -> list[str]:
    """The cases that this run wants of a target, over all of its shards."""
    if config.replay and target in config.only:
        present = set(listed)
        return [name for name in dict.fromkeys(config.only[target]) if name in present]
    named, deselected = selected(config, target), Matcher(config.deselect, aliases(target, file))
    filters = [_glob(text if "*" in text else f"*{text}*") for text in config.filters]

    def wanted(name: str) -> bool:
        passes = not filters or any(pattern.fullmatch(name) for pattern in filters)
        return passes and not deselected.matches(name)

    if target in config.only:
        # A case that the target no longer has stays in, and ends as not-run.
        only = set(config.only[target])
        ordered = dict.fromkeys([*listed, *config.only[target]])
        return [name for name in ordered if name in only and wanted(name)]
    chosen = [name for name in listed if (not named or named.matches(name)) and wanted(name)]
    index, count = config.partition
    # Each target starts at another job, so that small targets do not all fall to one.
    return part(chosen, (index + zlib.crc32(target.rpartition("/")[2].encode())) % count, count)
