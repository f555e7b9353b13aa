"""What tells runs of the same tests apart: Python, ROCm, GPU and the like."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rocm_ci.errors import ExitCode
from rocm_ci.results.record import Problem
from rocm_ci.results.run import Run


def axes(run: Run) -> list[str]:
    """The run's place on each axis of a CI matrix; empty where unknown."""
    header = run.header
    python = next((".".join(loaded.python.split(".")[:2]) for loaded in run.loaded), "")
    x64 = header.env.get("JAX_ENABLE_X64", "").lower() in ("1", "true")
    gpus = Counter(header.machine.gpus)
    return [
        header.backend,
        python and f"py{python}",
        header.machine.rocm and f"ROCm {header.machine.rocm}",
        "+".join(name if n == 1 else f"{n}x {name}" for name, n in sorted(gpus.items())),
        "x64" if x64 else "",
    ]


def configuration(run: Run) -> str:
    return " ".join(filter(None, axes(run)))


def _partition(run: Run) -> tuple[int, int]:
    match = re.fullmatch(
        r"([1-9]\d{0,4})/([1-9]\d{0,4})", str(run.header.settings.get("partition"))
    )
    return (int(match[1]), int(match[2])) if match else (1, 1)


def missing_partitions(runs: Sequence[Run]) -> Iterator[Problem]:
    """The cases of a job that left no run are in no record, so only its number can tell.

    The partitions of one job may have run on unlike machines, so configurations are only counted.
    """
    ran: dict[tuple[int, int], set[str]] = defaultdict(set)
    for run in runs:
        ran[_partition(run)].add(configuration(run))
    for count in sorted({count for _, count in ran}):
        parts = [ran[number, count] for number in range(1, count + 1)]
        fullest = max(parts, key=len)
        for number, part in enumerate(parts, 1):
            if len(part) < len(fullest):
                where = " or ".join(sorted(fullest - part))
                yield Problem(
                    "missing-partition",
                    f"there is no run of partition {number}/{count} on {where}",
                    ExitCode.FAILED,
                    "Look at that job, and add its run folder.",
                )


def job_labels(runs: Sequence[Run], *, alone: bool) -> list[str]:
    """A distinct label for each run, from the axes on which they differ.

    A single run needs none if it is `alone`, with no other results beside it.
    """
    if alone and len(runs) == 1:
        return [""]
    places = [[*axes(run), "part {}/{}".format(*_partition(run))] for run in runs]
    varies = [len(set(axis)) > 1 for axis in zip(*places, strict=True)]
    labels = [
        " ".join(value for value, shown in zip(place, varies, strict=True) if shown and value)
        for place in places
    ]
    uses = Counter(labels)
    return [
        label if label and uses[label] == 1 else f"{label} {run.header.id}".strip()
        for label, run in zip(labels, runs, strict=True)
    ]
