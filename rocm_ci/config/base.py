"""What the sections of the settings have in common."""

import msgspec


class Section(msgspec.Struct, frozen=True, kw_only=True):
    """Every field has a default. Relative paths in a file are relative to that file's folder."""


def also(*variables: str) -> msgspec.Meta:
    """Marks a field that these `JAXCI_*` variables set too: `Annotated[str, also("JAXCI_X")]`."""
    return msgspec.Meta(extra={"variables": variables})


#: Marks a text or list field that holds paths: `Annotated[str, PATH]`. They resolve to absolute.
PATH = msgspec.Meta(extra={"path": True})
