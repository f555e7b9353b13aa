"""Ends a launch, and works out what to blame for how it ended."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from .child import signal_name
from .launch import Launch, Member, fixture_name
from .ledger import PROGRAM, Result

_FATAL = re.compile(r"^Fatal Python error: (Aborted|Segm|Bus|Illegal|Floating)", re.MULTILINE)
_SIGNALS = {
    "Aborted": "SIGABRT",
    "Segm": "SIGSEGV",
    "Bus": "SIGBUS",
    "Illegal": "SIGILL",
    "Floating": "SIGFPE",
}


@dataclass
class Finding:
    result: Result
    #: The fixture that was in progress.
    phase: Sequence[str] = ("", "", "")
    #: The cases that were running side by side, when the result cannot be pinned on one.
    suspects: Sequence[str] = ()


def examine(launch: Launch, stall: str) -> Finding | None:
    """Kills what is left of the launch. `stall` says what limit it overran, if it did."""
    launch.drain()
    victim = launch.lost_member()
    if stall:
        launch.log.add(f"\nrocm_ci: {stall}. Stacks:\n".encode())
        for chunk in launch.child.dump_stacks():
            launch.feed(chunk)
    busiest = sorted(launch.members.values(), key=lambda m: min(m.running.values(), default=1e99))
    status = launch.child.kill()
    launch.drain()
    if launch.poisoned:
        return None
    if not victim or victim.done:
        victim = next((member for member in busiest if not member.done), None)
    # A worker that died on its way out. If the test is content with that, it ended it on purpose.
    worker = victim or next((m for m in busiest if status and not stall and _died(m)), None)
    if not stall and not worker and launch.members and _ended_well(launch, status):
        return None

    output = (worker.diverted_stderr() if worker else b"") + launch.log.cut(important=True)
    result = Result("<exit>", "crashed", output=output.decode(errors="replace"), outside=True)
    result.launch, result.started = launch.name, launch.wall_time(launch.last_event)
    _describe(
        result, launch, status, stall, worker if worker and worker.pid != launch.main else None
    )
    if victim:
        finding = _locate(result, launch, victim)
    else:
        finding = Finding(result if launch.members else _without_cases(result, launch, status))
    result.seconds = round(max(0, launch.started + launch.seconds - result.started), 3)
    return finding


def _died(worker: Member) -> bool:
    return bool(worker.status) and not (worker.left and worker.status in (1, 5))


def _ended_well(launch: Launch, status: int) -> bool:
    """Whether the exit code only restates the verdicts. Python's is 5 when no case really ran."""
    if not status or signal_name(status) or not launch.farewell:
        return status == 0
    return "failed" in launch.verdicts or (
        status in (1, 5) and launch.verdicts <= {"skipped", "not-run"}
    )


def _describe(
    result: Result, launch: Launch, status: int, stall: str, worker: Member | None
) -> None:
    result.fault = "crash"
    if stall:
        result.verdict, result.fault, result.message = "timeout", "hang", stall
    elif worker:
        # Until its parent has its status, only its last words name the signal.
        fatal = _FATAL.search(result.output)
        result.signal = signal_name(worker.status) or (_SIGNALS[fatal[1]] if fatal else "")
        result.message = f"a worker process died{result.signal and ' by '}{result.signal}"
    elif name := signal_name(status):
        result.signal, result.message = name, f"the process was killed by {name}"
        if launch.child.oom_killed:
            result.fault = "oom"
            result.message += " from the kernel's OOM killer"
    else:
        result.message = f"the process exited with code {status}"


def _locate(result: Result, launch: Launch, victim: Member) -> Finding:
    running = list(victim.running)
    if len(running) > 1:
        result.name = f"<threads with {running[0]}>"
        result.details = "None of the cases that were running crashed alone:\n" + "\n".join(running)
        return Finding(result, suspects=running)
    if running:
        result.name, result.outside = running[0], False
        result.started = launch.wall_time(victim.running[running[0]])
    elif victim.phase[0]:
        result.name = fixture_name(victim.phase)
        return Finding(result, victim.phase)
    else:
        result.name = f"<after {list(launch.order)[-1]}>" if launch.order else "<import>"
    return Finding(result)


def _without_cases(result: Result, launch: Launch, status: int) -> Result:
    """The program never listed cases: it died at import, or it is no unittest program."""
    file, verdict, message = launch.farewell or ("", "", "")
    python = bool(launch.main)
    result.name = "<import>" if python else PROGRAM
    # absltest empties its XML file when it starts, and fills it when it ends.
    cut_short = os.path.exists(launch.own_xml) and not os.path.getsize(launch.own_xml)
    cut_short |= os.path.exists(launch.premature)
    if result.fault != "crash" or result.signal or (python and not file) or cut_short:
        return result
    result.fault = ""
    if verdict:
        result.verdict, result.message = verdict, message
    elif status:
        said = " ".join(result.output.strip().splitlines()[-2:])[-300:]
        result.message = message or f"{result.message}: {said}".removesuffix(": ")
        result.verdict, result.error = "failed", True
    elif python and _uses_unittest(file):
        result.verdict, result.message = "not-run", "it exited with code 0 before running any case"
    else:
        result.name, result.verdict, result.message, result.output = PROGRAM, "passed", "", ""
    return result


def _uses_unittest(file: str) -> bool:
    try:
        with open(file, "rb") as source:
            return bool(re.search(rb"\b(unittest|absltest|pytest|TestCase)\b", source.read()))
    except OSError:
        return False
