"""Reads what faulthandler and the shell print when a process dies."""

import re

from rocm_ci.diagnose.lines import without_prefix

THREAD = "(most recent call first)"
HANG = "hang"

_SIGNALS = {
    "Aborted": "SIGABRT",
    "Segmentation fault": "SIGSEGV",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
    "Killed": "SIGKILL",
}
#: One of these is in every line that `ending_named` knows.
ENDINGS = (*_SIGNALS, "*** SIG", "Timeout (", "-- Test timed out at")

_DEATH = re.compile(
    rf"(?:^|Fatal Python error: |Signal: |\d )({'|'.join(_SIGNALS)})(?:$| +\(|  )"
    r"|\*\*\* (SIG[A-Z]+) "
)
_TIMEOUT = re.compile(r"Timeout \([\d:.]+\)!$|^-- Test timed out at")
_FRAME = re.compile(r'File "(?:[^"]*/)?([^"/]*)", line \S+ in (.*)')
_HEADING = re.compile(rf"(?:[Tt]hread 0x\w+(?: \[.*\])?|Stack) {re.escape(THREAD)}")
_WHEN = re.compile(r" at time=\d+(?: on cpu \d+)?")
_NOTE = re.compile(r"  (?:Garbage-collecting|<no Python frame>|\.\.\.)$")


def ending_named(line: str) -> str:
    """The name of the signal of which the line says a process died, or `HANG`, or nothing."""
    if death := _DEATH.search(line):
        return death[2] or _SIGNALS[death[1]]
    return HANG if _TIMEOUT.search(line) else ""


def without_time(death: str) -> str:
    """Abseil's handler adds the time and the core, which say nothing of the cause."""
    return _WHEN.sub("", death).strip()


def is_python_heading(line: str) -> bool:
    """Native stacks, such as those of Python 3.14 and PyTorch, have headings that end alike."""
    return bool(_HEADING.search(line))


def thread_stack(text: str) -> str:
    """The heading and the frames of the thread with which the text begins."""
    heading, *rest = text.splitlines() or [""]
    stack = [without_prefix(heading)]
    for line in rest:
        if not (frame := _FRAME.search(line) or _NOTE.search(line)):
            break
        stack.append("  " + frame[0].strip())
    return "\n".join(stack)


def innermost_frame(stack: str) -> str:
    """The file's base name and the function."""
    frame = _FRAME.search(stack)
    return f"{frame[1]}:{frame[2]}" if frame else ""
