"""What is to be reproduced: a crash or failure of a run, and the cases that ran before it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from rocm_ci import console
from rocm_ci.errors import UsageError, did_you_mean
from rocm_ci.guard import selection
from rocm_ci.guard.ledger import PROGRAM
from rocm_ci.repro.beliefs import Cases
from rocm_ci.results.record import Case, Launch, Verdict
from rocm_ci.results.run import Run
from rocm_ci.testing import names

_FRAME = re.compile(r'^  File "(?:[^"\n]*/)?([^"/\n]*)", line \d+, in (.*)\n(?: {4}(.*))?', re.M)


def went_wrong(case: Case) -> bool:
    """Whether it crashed or failed, also as a known issue said it would."""
    expected = case.verdict == Verdict.EXPECTED and bool(case.known)
    return case.verdict.is_crash or case.verdict == Verdict.FAILED or expected


def is_crash(case: Case) -> bool:
    return case.fault in ("crash", "hang", "oom")


def full_name(case: Case) -> str:
    return f"{case.target}::{case.name}"


@dataclass(frozen=True)
class Subject:
    run: Run
    case: Case
    launch: Launch
    #: The cases that its process had run before, which a trial may leave out.
    earlier: Cases
    #: What every trial ends with: the case itself, or for a fixture a case that sets it off.
    tail: Cases
    #: Serialised kernels change how a GPU fault is reported, so that only its kind can be compared.
    serialized: bool = False

    def matches(self, found: Case) -> bool:
        """Whether `found` is this very crash or failure. For a case that had passed, any is."""
        return self._same_place(found) and self.same_cause(found)

    def same_cause(self, found: Case) -> bool:
        return not went_wrong(self.case) or self._identity(found) == self._identity(self.case)

    def _same_place(self, found: Case) -> bool:
        if self.case.name.startswith("<threads") or not went_wrong(self.case):
            return found.name in self.tail or found.outside or not self.tail
        # What strikes between cases lands elsewhere once other cases are left out.
        return found.name == self.case.name or (found.outside and self.case.outside)

    def _identity(self, case: Case) -> object:
        if cause := case.cause:
            if case.fault == "hang" and cause.kind == "unknown":
                # Its fingerprint is of the frame that it was stopped in, which varies in a loop.
                return case.fault
            by_kind = self.serialized and cause.kind.startswith("gpu-")
            return cause.kind if by_kind else cause.fingerprint
        # Values vary from run to run, and line numbers from one commit to the next.
        frames = _FRAME.findall(case.details)
        own = [frame for frame in frames if frame[0] == PurePath(self.launch.file).name]
        return case.message.partition(":")[0], (own or frames)[-1:]

    @property
    def seconds(self) -> dict[str, float]:
        return {case.name: case.seconds for case in self.run.cases(self.case.target)}


def candidates(run: Run) -> list[Case]:
    """The run's crashes, hangs and device faults; where it has none, its failures."""
    wrong = [case for case in map(_worst_attempt, run.cases()) if went_wrong(case)]
    if not wrong:
        raise UsageError(
            f"the run in {run.folder} has no crash and no failure",
            "To stress a case that passed, name it and add --repeat N or --for DURATION.",
        )
    return [case for case in wrong if case.fault] or wrong


def _worst_attempt(case: Case) -> Case:
    """A case that passed on a retry is reproduced as it first went wrong."""
    return next(filter(went_wrong, (case, *case.others)), case)


def find_case(run: Run, text: str) -> Case:
    cases = list(map(_worst_attempt, run.cases()))
    found = [case for case in cases if text in (case.name, full_name(case))]
    found = found or _named_loosely(run, cases, text)
    if not found:
        near = did_you_mean(names.parse(text).case or text, {case.name for case in cases})
        raise UsageError(
            f"the run has no case {text}", near or "Leave out the case to list the run's crashes."
        )
    found = [c for c in found if c.fault] or list(filter(went_wrong, found)) or found
    if len(found) > 1:
        raise UsageError(
            f"{text} names {console.plural(len(found), 'case')} of the run",
            "Name one, such as:\n" + "\n".join(f"  {full_name(case)}" for case in found[:10]),
        )
    return found[0]


def _named_loosely(run: Run, cases: Sequence[Case], text: str) -> list[Case]:
    """By node id, by the other runner's name for the target, by class or by method alone."""
    rule = names.parse(text)
    files = {launch.target: launch.file for launch in run.launches.values() if launch.file}
    targets = {
        target
        for target in run.targets
        if selection.applies(rule, selection.aliases(target, files.get(target, "")))
    }
    return [
        case
        for case in cases
        if case.target in targets
        and (selection.case_matches(rule.case, case.name) or case.name.endswith(f".{rule.case}"))
    ]


def subject_of(run: Run, case: Case) -> Subject:
    if case.verdict in (Verdict.NOT_RUN, Verdict.SKIPPED):
        raise UsageError(
            f"{full_name(case)} did not run: {case.message}",
            "Leave out the case to list the run's crashes.",
        )
    launch = run.launches.get(case.launch) or _unrecorded_launch(run, case)
    order = tuple(launch.order)
    if not case.outside:
        earlier = order[: order.index(case.name)] if case.name in order else order
        return Subject(run, case, launch, earlier, (case.name,))
    if "<setUp" in case.name:
        return Subject(run, case, launch, order, _first_blocked(run, case))
    if "<tearDown" in case.name or case.name.startswith("<after"):
        return Subject(run, case, launch, order[:-1], order[-1:])
    return Subject(run, case, launch, order, (PROGRAM,) if case.name == PROGRAM else ())


def _unrecorded_launch(run: Run, case: Case) -> Launch:
    """A run that was killed has the verdicts of its last processes, but not their entries."""
    ran = [c for c in run.cases(case.target) if c.launch == case.launch and not c.outside]
    order = [each.name for each in sorted(ran, key=lambda each: each.started)]
    return Launch(case.launch, case.target, case.started, 0, order, env=run.header.env)


def _first_blocked(run: Run, fixture: Case) -> Cases:
    scope = fixture.name.partition("<")[0]
    held = [c for c in run.cases(fixture.target) if c.name.startswith(scope) and not c.outside]
    return tuple(case.name for case in sorted(held, key=lambda case: bool(case.launch))[:1])


def check_known(subject: Subject, cases: Cases) -> None:
    known = {case.name for case in subject.run.cases(subject.case.target) if not case.outside}
    for name in cases:
        if name not in known:
            raise UsageError(
                f"{subject.case.target} has no case {name} in this run",
                did_you_mean(name, known) or "A case is named Class.method.",
            )
    if len({*cases, *subject.tail}) < len(cases) + len(subject.tail):
        raise UsageError("a case is named twice", "A process runs each case once; name it once.")
