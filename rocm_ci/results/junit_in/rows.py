"""What one `<testcase>` says, in the terms that all dialects share."""

import re

from msgspec.structs import replace

from rocm_ci.guard import junit
from rocm_ci.redact import redact
from rocm_ci.results.junit_in.parser import Part, Row
from rocm_ci.results.record import Verdict
from rocm_ci.results.suite import JUnitCase, severity

_MESSAGE_LIMIT = 400
_LONGEST_CASE_SECONDS = 1e9
_BY_TYPE = {
    **{kind: Verdict(verdict) for verdict, kind in junit.ERROR_TYPES.items()},
    # These two are nextest's.
    "test abort": Verdict.CRASHED,
    "test timeout": Verdict.TIMEOUT,
}
_BY_STATUS = {
    **dict.fromkeys(["notrun", "suppressed", "skipped", "disabled", "ignored"], Verdict.SKIPPED),
    **dict.fromkeys(["fail", "failed", "failure", "error", "errored"], Verdict.FAILED),
}
# Looking a member up on its enum is slow enough to matter once per row.
_PASSED = Verdict.PASSED
_RERUNS = ("rerunFailure", "rerunError", "flakyFailure", "flakyError")
_XDIST_CRASH = re.compile(r"worker '\w+' crashed while running")
_PYTHON_CLASS = re.compile(r"<class '(?:[\w.]*\.)?(\w+)'>")


def seconds_in(text: str) -> float:
    """A time that makes no sense is no reason to lose a verdict, and counts as none."""
    if "," in text:
        text = text.replace(",", "" if "." in text else ".")
    try:
        seconds = float(text)
    except ValueError:
        return 0.0
    return seconds if 0 < seconds < _LONGEST_CASE_SECONDS else 0.0


def read_row(row: Row, target: str, owner: str) -> JUnitCase:
    """`owner` is what goes before the method in the case's name, with its dot."""
    attributes, parts = row
    get = attributes.get
    method = get("name", "")
    case = JUnitCase(target, owner + method, _PASSED, seconds_in(get("time", "0")))
    case.classname, case.method = get("classname", ""), method
    if get("status", "run") != "run" or get("result", "completed") != "completed":
        for status in (get("result", ""), get("status", "")):
            case.verdict = _BY_STATUS.get(status.lower(), case.verdict)
    return _with_parts(case, parts) if parts else case


def _with_parts(plain: JUnitCase, parts: list[Part]) -> JUnitCase:
    outcomes = [_outcome(plain, p) for p in parts if p.tag in ("skipped", "failure", "error")]
    case = worst_of(outcomes) if outcomes else plain
    attempts = [_outcome(plain, part) for part in parts if part.tag in _RERUNS]
    crash = next((attempt for attempt in attempts if attempt.verdict.is_crash), None)
    if crash and case.verdict == Verdict.PASSED:
        # As in a run of our own, a pass does not mend a crash.
        case, attempts = crash, [case, *(attempt for attempt in attempts if attempt is not crash)]
    case.others = tuple(attempts)
    case.output = output_in(parts)
    return case


def output_in(parts: list[Part]) -> str:
    return "\n".join(p.text for p in parts if p.tag.startswith("system-") and p.text.strip())


def _outcome(plain: JUnitCase, part: Part) -> JUnitCase:
    kind, message = part.attributes.get("type", ""), redact(part.attributes.get("message", ""))
    if part.tag == "skipped":
        verdict = Verdict.EXPECTED if kind in (junit.EXPECTED, "pytest.xfail") else Verdict.SKIPPED
    elif _XDIST_CRASH.search(message):
        verdict = Verdict.CRASHED
    else:
        verdict = _BY_TYPE.get(kind, Verdict.FAILED)
    details = part.text.strip("\n").rstrip()
    if exception := _PYTHON_CLASS.fullmatch(kind):
        message = f"{exception[1]}: {message}"
    line = " ".join((message or details.lstrip().partition("\n")[0])[:_MESSAGE_LIMIT].split())
    if not details and line != message:
        details = message
    error = verdict == Verdict.FAILED and part.tag.lower().endswith("error")
    return replace(plain, verdict=verdict, message=line, details=details, error=error)


def worst_of(outcomes: list[JUnitCase]) -> JUnitCase:
    """One case for several outcomes of it: the worst, with the tracebacks of all that are bad."""
    worst = max(outcomes, key=severity)
    if len(outcomes) > 1 and worst.verdict.is_bad:
        bad = (outcome for outcome in outcomes if outcome.verdict.is_bad)
        worst.details = "\n\n".join(filter(None, (each.details or each.message for each in bad)))
    return worst
