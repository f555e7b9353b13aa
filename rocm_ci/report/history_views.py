"""The history's answers, for the terminal."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rocm_ci.console import plural
from rocm_ci.report.summary import COUNT_NAMES, first_line
from rocm_ci.report.terminal import Line, capped, one_line
from rocm_ci.results.history import Benchmark
from rocm_ci.results.trends import Crash, Flaky, PastRun, Slower

_COMMIT = 10


def _date(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.gmtime(seconds))


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[Line]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        yield f"  {'  '.join(cells)}".rstrip(), "dim" if row is header else ""


def _case(each: Flaky | Slower) -> str:
    return one_line(f"{each.target}::{each.name}")


def _commit(run: PastRun) -> str:
    return run.commit[:_COMMIT] + "+edits" * run.dirty


def flaky(cases: Sequence[Flaky]) -> Iterator[Line]:
    rows = [(f"{c.failed}/{c.runs}", c.evidence, c.configuration, _case(c)) for c in cases]
    return _table(("failed", "evidence", "on", "case"), rows)


def slower(cases: Sequence[Slower]) -> Iterator[Line]:
    rows = [
        (f"{c.usual_seconds:.1f} s", f"{c.seconds:.1f} s", c.configuration, _case(c)) for c in cases
    ]
    return _table(("usual", "latest", "on", "case"), rows)


def crashes(found: Sequence[Crash]) -> Iterator[Line]:
    for crash in found:
        yield f"  {crash.fingerprint} {crash.kind}, in {plural(crash.runs, 'run')}", "red"
        yield f"    {first_line(crash.line)}", ""
        good, bad = crash.last_good, crash.first_bad
        yield f"    last good  {_origin(good, bad) if good else 'none on record'}", ""
        yield f"    first bad  {_origin(bad, good)}", ""
        yield f"    last seen  {_origin(crash.last_seen, crash.last_seen)}", ""
        yield from ((f"  {text}", style) for text, style in capped([*map(one_line, crash.cases)]))


def _origin(run: PastRun, other: PastRun | None) -> str:
    """The run, its commit, and those of its wheels that `other` did not have."""
    wheels = [
        f"wheel {name} ({digest[:_COMMIT]})"
        for name, digest in run.wheels.items()
        if not other or other.wheels.get(name) != digest
    ]
    return ", ".join(filter(None, [run.id, run.commit and f"commit {_commit(run)}", *wheels]))


def runs(found: Sequence[PastRun]) -> Iterator[Line]:
    def result(run: PastRun) -> str:
        counts = ((run.counts[key], name) for key, name in COUNT_NAMES.items())
        return ", ".join(f"{count:,} {name}" for count, name in counts if count)

    rows = [(r.id, _commit(r), r.configuration, str(r.exit_code), result(r)) for r in found]
    return _table(("run", "commit", "on", "exit", "cases"), rows)


def benchmarks(found: Sequence[dict[str, Any]]) -> Iterator[Line]:
    rows = [
        (
            _date(each.time),
            each.workload,
            each.key[:_COMMIT],
            each.commit[:_COMMIT],
            each.wheel_hash[:_COMMIT],
            " ".join(f"{name}={value:.5g}" for name, value in each.metrics.items()),
        )
        for each in (Benchmark(**fields) for fields in found)
    ]
    return _table(("UTC", "workload", "key", "commit", "wheels", "metrics"), rows)


VIEWS: dict[str, Callable[[Sequence[Any]], Iterator[Line]]] = {
    view.__name__: view for view in (flaky, crashes, slower, runs, benchmarks)
}
