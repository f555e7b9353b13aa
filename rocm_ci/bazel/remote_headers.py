"""Gives Bazel the headers for a remote service by way of a credential helper.

Bazel copies its options, its rc files and its environment into its log and its build events. The
helper is none of these: it is a script in this process's memory, and ends with it.
"""

import functools
import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence

from rocm_ci import redact
from rocm_ci.errors import UsageError

_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")


def variables(headers: Mapping[str, str]) -> set[str]:
    return {match[1] or match[2] for text in headers.values() for match in _VARIABLE.finditer(text)}


def _value(variable: str) -> str:
    # A secret that was pasted or read from a file often ends in a line break.
    return os.environ.get(variable, "").strip()


def _expanded(text: str) -> str:
    return _VARIABLE.sub(lambda match: _value(match[1] or match[2]), text)


def check(headers: Mapping[str, str]) -> None:
    if unset := sorted(name for name in variables(headers) if not _value(name)):
        raise UsageError(
            f"remote.headers needs {', '.join(unset)}, which is unset or empty",
            "Export it. GitHub gives no secrets to a pull request from a fork.",
        )
    for name, text in headers.items():
        if not (re.fullmatch(r"[\w.-]+", name, re.A) and re.fullmatch("[ -~]*", _expanded(text))):
            raise UsageError(
                f"the header {name} has a character that gRPC does not allow",
                "A name is letters, digits and -_. and a value is one line of ASCII.",
            )


def options(headers: Mapping[str, str], hosts: Sequence[str]) -> list[str]:
    """The headers go to these hosts alone, and not to those that repositories are fetched from."""
    if not headers:
        return []
    if not (hosts and all(re.fullmatch(r"[\w.-]+", host) for host in hosts)):
        raise UsageError(
            "remote.headers needs a host name or an IPv4 address to send them to",
            "Name the service in remote.executor.",
        )
    for variable in variables(headers):
        redact.register(_value(variable))
    for name in filter(redact.is_secret_name, headers):
        redact.register(_expanded(headers[name]))
    answer = {"headers": {name.lower(): [_expanded(text)] for name, text in headers.items()}}
    helper = _helper(json.dumps(answer))
    return [
        *(f"--credential_helper={host}={helper}" for host in dict.fromkeys(hosts)),
        # Bazel's server would go on sending an earlier command's values for half an hour.
        "--credential_helper_cache_duration=1s",
    ]


@functools.cache
def _helper(answer: str) -> str:
    # Some builds of Python lack os.memfd_create.
    import ctypes

    close_on_exec = 1
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"headers", close_on_exec)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    os.write(descriptor, f"#!/bin/sh\nread -r _\nprintf %s {shlex.quote(answer)}\n".encode())
    return f"/proc/{os.getpid()}/fd/{descriptor}"
