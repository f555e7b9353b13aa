"""The known-issues file: skips, expected failures and expected crashes, each with its reason."""

import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from rocm_ci import yamlfile
from rocm_ci.errors import UsageError
from rocm_ci.guard.config import Rule
from rocm_ci.testing import names
from rocm_ci.testing.hardware import Hardware

FORMAT = 1


class Issue(msgspec.Struct, frozen=True, kw_only=True):
    #: Cases, node ids or targets, each exact or a glob.
    case: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    expect: Literal["skip", "failure", "crash"]
    reason: Annotated[str, msgspec.Meta(pattern=r"\S")]
    #: Conditions. An empty one always holds.
    backend: tuple[Literal["rocm", "cuda", "cpu"], ...] = ()
    gfx: tuple[str, ...] = ()
    rocm: str = ""


class IssueFile(msgspec.Struct, frozen=True):
    format: Annotated[int, msgspec.Meta(le=FORMAT)] = FORMAT
    issues: tuple[Issue, ...] = ()


def load(path: Path, hardware: Hardware) -> list[Rule]:
    """The rules whose conditions hold on this hardware."""
    content = yamlfile.read(path) or {}
    content = {"issues": content} if isinstance(content, list) else content
    rules = []
    for issue in yamlfile.convert(content, IssueFile, str(path)).issues:
        if not all(map(str.strip, issue.case)):
            raise UsageError(f"{path}: an issue has an empty case", 'Write "*" to mean all cases.')
        if _rocm_fits(issue.rocm, hardware.rocm, path) and _holds(issue, hardware):
            reason = " ".join(issue.reason.split())
            named = map(names.parse, issue.case)
            rules += [Rule(rule.target, rule.case, issue.expect, reason) for rule in named]
    return rules


def _holds(issue: Issue, hardware: Hardware) -> bool:
    wanted = [word.lower() for text in issue.gfx for word in re.split(r"[,\s]+", text)]
    return (not issue.backend or hardware.backend in issue.backend) and (
        not wanted or any(fnmatchcase(gpu.name, p) for gpu in hardware.gpus for p in wanted)
    )


def _rocm_fits(condition: str, version: str, path: Path) -> bool:
    """A bare version such as `7.1` stands for all of its patches."""
    if not condition:
        return True
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        bare = condition[0].isdigit()
        specifier = SpecifierSet(f"=={condition.rstrip('.*x')}.*" if bare else condition)
    except InvalidSpecifier:
        raise UsageError(
            f"{path}: rocm cannot be {condition!r}",
            'Write a version, or a range like ">=7.0,<7.2".',
        ) from None
    release = re.match(r"\d+(\.\d+)*", version)
    return bool(release and release[0] in specifier)
