"""What is known about why a process died."""

import msgspec


class Cause(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    #: One of the documented crash kinds.
    kind: str
    #: Equal for crashes with the same cause, across runs and machines.
    fingerprint: str
    #: The line of the log that tells the cause.
    line: str = ""
    kernel: str = ""
    #: What to try next.
    advice: str = ""
    #: The Python stack at the crash, as the interpreter printed it.
    stack: str = ""
