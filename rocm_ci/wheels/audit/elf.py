"""What the dynamic loader reads in a 64-bit little-endian ELF file.

Sections are found by type. pyelftools finds them by name, and the names lie in the middle of a
large library, which would have to be decompressed a second time to reach them.
"""

import os
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

#: Returns `size` bytes from `offset`.
Read = Callable[[int, int], bytes]

_HEADER = struct.Struct("<32xQQ8xH2xH2x")
_SEGMENT = struct.Struct("<I4xQ16xQ16x")
_SECTION = struct.Struct("<4xI16xQQII16x")
_SYMBOL = struct.Struct("<IBxH16x")
_VERSION_FILE = struct.Struct("<2xH4xII")
_VERSION = struct.Struct("<8xII")
_ET_EXEC, _ET_DYN, _EM_AMDGPU = 2, 3, 224
_PT_DYNAMIC = 2
_SHT_DYNAMIC, _SHT_DYNSYM, _SHT_VERNEED = 6, 11, 0x6FFFFFFE
_DT_NEEDED, _DT_RPATH, _DT_RUNPATH = 1, 15, 29
_STB_GLOBAL = 1
_MAX_TABLE = 256 << 20
_MAX_STRING = 1 << 17


class MalformedError(Exception):
    pass


@dataclass(frozen=True)
class Linkage:
    """Its strings are decoded as file names are, so any bytes survive a repair."""

    needed: tuple[str, ...] = ()
    #: The entries of RUNPATH or, if there is none, of RPATH.
    search_path: tuple[str, ...] = ()
    #: RUNPATH serves the library's own dependencies. RPATH also serves theirs.
    has_runpath: bool = False
    #: The symbol versions it needs, such as GLIBC_2.28.
    versions: tuple[str, ...] = ()
    #: The undefined symbols that are not weak.
    imports: tuple[str, ...] = ()


class _Section(NamedTuple):
    type: int
    offset: int
    size: int
    link: int
    info: int


def is_host_binary(head: bytes) -> bool:
    if len(head) < _HEADER.size or not head.startswith(b"\x7fELF\x02\x01"):
        return False
    kind, machine = struct.unpack_from("<HH", head, 16)
    return kind in (_ET_EXEC, _ET_DYN) and machine != _EM_AMDGPU


def dynamic_span(head: bytes) -> range:
    """Where the dynamic section lies, if the start of the file tells."""
    offset, _, count, _ = _HEADER.unpack_from(head)
    table = head[offset : offset + count * _SEGMENT.size]
    if len(table) == count * _SEGMENT.size:
        for kind, start, size in _SEGMENT.iter_unpack(table):
            if kind == _PT_DYNAMIC:
                return range(start, start + min(size, 1 << 20))
    return range(0)


def read_linkage(read: Read) -> Linkage:
    try:
        return _read_linkage(read)
    except (struct.error, IndexError, ValueError):
        raise MalformedError("its tables are damaged or cut short") from None


def _read_linkage(read: Read) -> Linkage:
    def content(offset: int, size: int) -> bytes:
        if size > _MAX_TABLE or len(data := read(offset, size)) < size:
            raise ValueError
        return data

    _, offset, _, count = _HEADER.unpack(read(0, _HEADER.size))
    if not count:
        raise MalformedError("it has no section headers")
    sections = [_Section(*s) for s in _SECTION.iter_unpack(content(offset, count * _SECTION.size))]
    by_type = {section.type: section for section in sections}
    if _SHT_DYNAMIC not in by_type:
        return Linkage()

    def table(kind: int) -> bytes:
        return content(by_type[kind].offset, by_type[kind].size) if kind in by_type else b""

    names = sections[by_type[_SHT_DYNAMIC].link]
    strings = content(names.offset, names.size)

    def string(start: int) -> str:
        end = strings.index(0, start, start + _MAX_STRING)
        return os.fsdecode(strings[start:end])

    tags: dict[int, list[int]] = {}
    for tag, value in struct.iter_unpack("<qQ", table(_SHT_DYNAMIC)):
        if not tag:
            break
        tags.setdefault(tag, []).append(value)
    path = tags.get(_DT_RUNPATH) or tags.get(_DT_RPATH)
    search_path = string(path[-1]) if path else ""
    return Linkage(
        needed=tuple(map(string, tags.get(_DT_NEEDED, ()))),
        search_path=tuple(search_path.split(":")) if search_path else (),
        has_runpath=_DT_RUNPATH in tags,
        versions=tuple(map(string, _version_names(table(_SHT_VERNEED)))),
        imports=tuple(
            string(name)
            for name, info, section in _SYMBOL.iter_unpack(table(_SHT_DYNSYM))
            if not section and info >> 4 == _STB_GLOBAL
        ),
    )


def _version_names(table: bytes) -> list[int]:
    """Walks the list of needed files, each with its list of versions."""
    names: list[int] = []
    offset = 0
    while table:
        count, first, following = _VERSION_FILE.unpack_from(table, offset)
        if len(names) + count > len(table) // _VERSION.size:
            raise ValueError
        at = offset + first
        for _ in range(count):
            name, step = _VERSION.unpack_from(table, at)
            names.append(name)
            at += step
        if not following:
            break
        offset += following
    return names
