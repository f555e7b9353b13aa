"""The recorded variables that a replay gets. A record may come from anywhere."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from rocm_ci.guard.environment import relevant
from rocm_ci.redact import MASK
from rocm_ci.repro.subject import Subject

#: A cached compilation would skip the compiler, which may be what crashes.
_COMPILE_CACHE = re.compile(r"JAX_(COMPILATION_CACHE|PERSISTENT_CACHE)_")
_LOADS_CODE = re.compile(
    r"^(LD_|BASH|PYTHON(?!WARNINGS$|HASHSEED$)|_ROCM_CI)|PATH|PRELOAD|PLUGIN|_LIB$|_LIBS$"
    r"|^(ENV|HOME|SHELL|SHELLOPTS|PS4|CC|CXX)$"
)
#: Variables that are lists of options, and the pattern of one option.
_OPTION_LISTS = {
    re.compile(r"XLA_FLAGS"): (re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+"""), " "),
    re.compile(r"\w+SAN_OPTIONS"): (re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s:,])+"""), ":"),
}


@dataclass(frozen=True)
class Variables:
    applied: dict[str, str]
    #: Recorded values that name paths, load code or were masked, and are not applied as they are.
    withheld: dict[str, str]
    #: Variables of this shell that the recorded process did not have, and the replay does not get.
    dropped: list[str]


def _safe_part(name: str, value: str) -> str | None:
    if not re.fullmatch(r"[A-Za-z_]\w*", name) or MASK in value or "\0" in value:
        return None
    if _LOADS_CODE.search(name):
        return None
    if "/" not in value or not relevant({name: value}):
        return value
    for names, (option, separator) in _OPTION_LISTS.items():
        if names.fullmatch(name):
            return separator.join(o for o in option.findall(value) if "/" not in o)
    return None


def for_replay(subject: Subject, own: Mapping[str, str], given: Mapping[str, str]) -> Variables:
    """`own` is what this machine needs for the wheels, and `given` what the user asks for."""
    chosen = subject.run.header.settings.get("env")
    recorded = {
        **({k: str(v) for k, v in chosen.items()} if isinstance(chosen, dict) else {}),
        **relevant(subject.launch.env),
    }
    applied, withheld = {}, {}
    for name, value in recorded.items():
        if _COMPILE_CACHE.match(name) or name in own or name in given:
            continue
        safe = value if os.environ.get(name) == value else _safe_part(name, value)
        if safe is not None:
            applied[name] = safe
        if safe != value:
            withheld[name] = value
    applied |= {**own, **given}
    dropped = [
        name
        for name, value in relevant(os.environ).items()
        if name not in applied and (_COMPILE_CACHE.match(name) or _safe_part(name, value) == value)
    ]
    return Variables(applied, withheld, dropped)
