"""Reads what faulthandler and the shell print when a process dies."""

import re

from rocm_ci.diagnose.lines import without_prefix

THREAD = "(most recent call first)"
DEATHS = ("Fatal Python error: ", "(core dumped)", "Segmentation fault", "*** SIG")

_SIGNALS = {
    "Aborted": "SIGABRT",
    "Segmentation fault": "SIGSEGV",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
}
_DEATH = re.compile(rf"(?:^|: |\d )({'|'.join(_SIGNALS)})(?:$| +\(|  )|\*\*\* (SIG[A-Z]+) ")
_FRAME = re.compile(r'File "(?:.*[/\\])?(.*)", line \S+ in (.*)')
_NOTE = re.compile(r"  (?:Garbage-collecting|<no Python frame>|\.\.\.)$")


def signal_named(line: str) -> str:
    death = _DEATH.search(line)
    return (death[2] or _SIGNALS[death[1]]) if death else ""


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
