"""What is left to do of an earlier run, for `--resume` and `--last-failed`."""

import math
from collections.abc import Callable
from typing import Any

from rocm_ci.errors import UsageError
from rocm_ci.guard.junit import split_name
from rocm_ci.redact import MASK
from rocm_ci.results.record import Case, Header, Verdict
from rocm_ci.results.run import Run
from rocm_ci.testing.planning import Choice

#: The settings that say what a run tested. The others are read afresh for `--last-failed`.
_SUBJECT = (
    "runner",
    "backend",
    "python",
    "wheels",
    "filter",
    "deselect",
    "x64",
    "env",
    "test_args",
)


def settings_of(run: Run, *, resume: bool) -> dict[str, Any]:
    return {k: v for k, v in run.header.settings.items() if resume or k in _SUBJECT}


def bazel_args_of(run: Run) -> list[str]:
    """Those that held a secret were not recorded, and have to be given again."""
    arguments = run.header.bazel_args
    return [
        argument
        for argument, following in zip(arguments, [*arguments[1:], ""], strict=False)
        if MASK not in argument and not (MASK in following and not following.startswith("-"))
    ]


def _narrow(run: Run, wanted: Callable[[Case], bool]) -> tuple[dict[str, list[str]], list[str]]:
    """The wanted cases per target, and the targets that have to run whole."""
    only: dict[str, list[str]] = {}
    whole: dict[str, None] = {}
    for case in filter(wanted, run.cases()):
        if not case.outside:
            only.setdefault(case.target, []).append(case.name)
        elif "<setUp" not in case.name:  # Its blocked cases run it again.
            whole[case.target] = None
    return {t: cases for t, cases in only.items() if t not in whole}, list(whole)


def _owed_a_teardown(run: Run) -> dict[str, list[str]]:
    """Per target, the last case of each process that was cut off before the fixtures after it.

    Another process makes up for that if it runs, or is yet to run, a later case of the class.
    """

    def scope(target: str, name: str) -> tuple[str, str]:
        return target, split_name(name)[0]

    ended = {name: launch for name, launch in run.launches.items() if not launch.cut_off}
    torn_down: dict[tuple[str, str], float] = {}
    for launch in sorted(ended.values(), key=lambda launch: launch.started + launch.seconds):
        for name in launch.order:
            torn_down[scope(launch.target, name)] = launch.started + launch.seconds
    last: dict[str, Case] = {}
    for case in run.cases():
        if case.verdict == Verdict.NOT_RUN:
            torn_down[scope(case.target, case.name)] = math.inf
        for attempt in (case, *case.others):
            if attempt.launch and attempt.launch not in ended and not attempt.outside:
                before = last.get(attempt.launch, attempt)
                last[attempt.launch] = max(attempt, before, key=lambda each: each.started)
    owed: dict[str, list[str]] = {}
    for case in last.values():
        if not case.fault and torn_down.get(scope(case.target, case.name), 0) < case.started:
            owed.setdefault(case.target, []).append(case.name)
    return owed


def unfinished(run: Run) -> Choice:
    owed = _owed_a_teardown(run)
    only, whole = _narrow(
        run, lambda case: case.verdict == Verdict.NOT_RUN or case.name in owed.get(case.target, ())
    )
    open_targets = {*only, *whole}
    finished = [target for target in run.targets if target not in open_targets]
    return Choice(run.header.selection, only, finished, from_root=True, fixtures_only=owed)


def failed(run: Run) -> Choice:
    only, whole = _narrow(run, lambda case: case.verdict.is_bad)
    if not (only or whole):
        raise UsageError(
            f"nothing failed in the last run, {run.header.id}", "Leave out --last-failed."
        )
    return Choice([*only, *whole], only, from_root=True)


def check_same_subject(run: Run, now: Header) -> None:
    """One record must not mix the verdicts of different code."""

    def subject(header: Header) -> object:
        hashes = sorted(wheel.sha256 for wheel in header.wheels)
        return header.runner, header.backend, hashes or header.python

    then = run.header
    if subject(then) != subject(now):
        names = ", ".join(f"{wheel.filename} ({wheel.sha256[:12]})" for wheel in then.wheels)
        raise UsageError(
            f"the run tested {names or then.python} on {then.backend} with the {then.runner} "
            "runner, and that is not what would be tested now",
            "Name the same --wheels or --python, or start a new run with --last-failed.",
        )
