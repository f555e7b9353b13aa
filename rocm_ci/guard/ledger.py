"""A target's verdicts, and the stream of events that takes them to the driver."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .config import Config
from .selection import Matcher, aliases, selected

EVENTS = "events.jsonl"
CASES = "cases.json"
#: The one case of a test program that does not use unittest.
PROGRAM = "<main>"
CRASHES = ("crashed", "timeout")
_EXPECTED = {"failure": ("failed",), "crash": CRASHES}
_encode = json.JSONEncoder(separators=(",", ":")).encode


@dataclass
class Result:
    """The fields are those of the run record's `Case`."""

    name: str
    verdict: str
    seconds: float = 0.0
    started: float = 0.0
    message: str = ""
    details: str = ""
    output: str = ""
    error: bool = False
    outside: bool = False
    signal: str = ""
    fault: str = ""
    launch: str = ""
    known: str = ""
    attempt: int = 0
    cause = None
    others = ()


class Ledger:
    def __init__(self, config: Config, target: str, folder: str, shard: int, shards: int) -> None:
        self._config = config
        self._folder = folder
        self._events = open(os.path.join(folder, EVENTS), "w", encoding="ascii")  # noqa: SIM115
        self._said: set[str] = set()
        self._clean = True
        self.target = target
        self.known = Matcher(config.known, aliases(target))
        self.fixtures_only = config.fixtures_only.get(target, [])
        #: The verdict that stands for each case, and the attempt that each last had.
        self.results: dict[str, Result] = {}
        self.attempts: dict[str, int] = {}
        #: Crashes and device faults since a case last ran to its end.
        self.streak = 0
        self.emit("guard", id=os.path.basename(folder), shard=shard, shards=shards)
        self.flush()

    def emit(self, kind: str, **fields: Any) -> None:
        self._events.write(_encode({"type": kind, "target": self.target, **fields}) + "\n")

    def emit_once(self, kind: str, **fields: Any) -> None:
        if (key := _encode([kind, fields])) not in self._said:
            self._said.add(key)
            self._clean &= kind != "problem"
            self.emit(kind, **fields)

    def flush(self) -> None:
        self._events.flush()

    def listed(self, file: str, listed: Sequence[str], chosen: Sequence[str]) -> None:
        """States the cases that the target owes over all its shards, and the rules that matched."""
        names = aliases(self.target, file)
        self.known = Matcher(self._config.known, names)
        named = selected(self._config, self.target)
        cases = _encode({"chosen": chosen, "listed": listed if named else []})
        with open(os.path.join(self._folder, CASES), "w", encoding="ascii") as written:
            written.write(cases)
        digest = hashlib.sha256(cases.encode()).hexdigest()
        self.emit(
            "listed",
            digest=digest,
            known=self.known.used(listed),
            select=named.used(listed),
            deselect=Matcher(self._config.deselect, names).used(listed),
        )

    def known_skip(self, name: str) -> str:
        """The reason why a known issue skips this case, if one does."""
        rules = (self._config.known[index] for index in self.known.matches(name)[:1])
        return next((rule.reason for rule in rules if rule.expect == "skip"), "")

    def record(self, result: Result) -> None:
        if result.name in self.fixtures_only and not result.fault:
            self.attempts[result.name] = self._config.retries
            return
        earlier = self.results.get(result.name)
        # Each process of a target may meet the same broken fixture; only a first crash is news.
        if (
            result.outside
            and earlier
            and (earlier.verdict in CRASHES or result.verdict not in CRASHES)
        ):
            self.streak += bool(result.fault)
            return
        # A crash, even an expected one, must keep Bazel from caching the result.
        self._clean &= result.verdict not in CRASHES
        for index in self.known.matches(result.name)[:1]:
            rule = self._config.known[index]
            if result.verdict in _EXPECTED.get(rule.expect, ()):
                result.verdict, result.known = "expected", rule.reason
            elif result.verdict == "passed" or rule.expect == "skip" == result.verdict[:4]:
                result.known = rule.reason
        if not result.fault and result.verdict in ("passed", "failed"):
            self.streak = 0
        elif result.fault and result.verdict != "expected" and not result.attempt:
            self.streak += 1
        self.emit("case", **{key: value for key, value in vars(result).items() if value})
        result.output = result.output[-4000:]
        self.attempts[result.name] = result.attempt
        if not (earlier and (earlier.verdict in CRASHES or result.verdict == "not-run")):
            self.results[result.name] = result
        elif result.verdict == "passed":
            self.attempts[result.name] = self._config.retries

    def settle(self, names: Iterable[str], verdict: str, message: str, attempt: int = 0) -> None:
        """Gives a verdict to those of these cases that have none, without running them."""
        for name in names:
            if not self.has(name, attempt):
                self.record(Result(name, verdict, message=message, attempt=attempt))

    def has(self, name: str, attempt: int) -> bool:
        return self.attempts.get(name, -1) >= attempt

    def to_retry(self, attempt: int) -> list[str]:
        return [
            name
            for name, result in self.results.items()
            if result.verdict in ("failed", *CRASHES)
            and not (result.outside or self.has(name, attempt))
        ]

    def bad(self) -> list[Result]:
        return [r for r in self.results.values() if r.verdict in ("failed", "not-run", *CRASHES)]

    def close(self, interrupted: bool) -> int:
        """Ends the stream. Returns the guard's exit code, by which Bazel decides what to cache."""
        code = int(interrupted or not self._clean or bool(self.bad()))
        self.emit("done", code=code, interrupted=interrupted)
        self._events.close()
        return code
