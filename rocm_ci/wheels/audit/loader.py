"""Works out which libraries glibc's loader would not find, once a wheel is installed.

LD_LIBRARY_PATH, ld.so.conf and libraries that happen to be loaded already are left out: a wheel
that depends on them loads on one machine and fails on the next.
"""

import os
import posixpath
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_ci.rocm.installs import Install
from rocm_ci.wheels import runpath
from rocm_ci.wheels.audit import names
from rocm_ci.wheels.audit.contents import Library

#: The site-packages folder of an environment that is not on this machine.
ANY_SITE = "/environment/lib/python3/site-packages"
_ORIGIN = re.compile(r"\$(ORIGIN\b|\{ORIGIN\})")


@dataclass(frozen=True)
class Machine:
    """A place to install the wheel in."""

    site: str
    #: Whether the loader finds ROCm's library of this name when it searches these folders.
    finds: Callable[[str, Sequence[str]], bool]


def with_layout(layout: runpath.Layout) -> Machine:
    def finds(soname: str, folders: Sequence[str]) -> bool:
        if names.is_sysdep(soname):
            homes = [layout.sysdeps] if layout.has_sysdeps else []
        else:
            homes = list(layout.math) if layout.math and names.is_math(soname) else [layout.runtime]
        return any(layout_folder(home) in folders for home in homes)

    return Machine(ANY_SITE, finds)


def with_install(install: Install) -> Machine:
    defaults = install.library_folders if install.in_default_folders else ()

    def finds(soname: str, folders: Sequence[str]) -> bool:
        # The first file of that name wins, and it may belong to another ROCm.
        first = first_file(soname, [*folders, *defaults])
        own = first_file(soname, install.library_folders)
        return bool(first and own and first.samefile(own))

    return Machine(str(install.site or ANY_SITE), finds)


def first_file(soname: str, folders: Sequence[str | Path]) -> Path | None:
    files = (Path(folder, soname) for folder in folders)
    return next((file for file in files if os.path.isfile(file)), None)


def layout_folder(folder: str) -> str:
    return posixpath.normpath(folder.replace(runpath.SITE, ANY_SITE))


def location(library: Library, site: str = ANY_SITE) -> str:
    return posixpath.normpath(f"{site}/{library.place}")


def expand(entry: str, library: Library, site: str = ANY_SITE) -> str:
    """The folder that an entry of the library's search path stands for."""
    origin = posixpath.dirname(location(library, site))
    return posixpath.normpath(_ORIGIN.sub(lambda _: origin, entry))


def own_folders(library: Library, site: str = ANY_SITE) -> list[str]:
    folders = (expand(entry, library, site) for entry in library.linkage.search_path)
    return [folder for folder in folders if folder.startswith("/")]


def unreachable(libraries: Sequence[Library], machine: Machine) -> dict[str, list[str]]:
    """For each member, the libraries of ROCm or of the wheel that it needs and would not get."""
    needed = {soname for library in libraries for soname in library.linkage.needed}
    files = {location(library, machine.site): library for library in libraries}
    bundled = {posixpath.basename(file) for file in files}
    missing: dict[str, list[str]] = {}
    seen: set[str] = set()
    # A library that another one needs is judged as that one loads it, with what it inherits.
    for root in sorted(libraries, key=lambda library: posixpath.basename(library.place) in needed):
        if root.member in seen:
            continue
        for library, soname, folders in _load(root, files, machine.site, seen):
            theirs = names.is_rocm(soname)
            if not machine.finds(soname, folders) if theirs else soname in bundled:
                lacks = missing.setdefault(library.member, [])
                lacks += [] if soname in lacks else [soname]
    return missing


def _load(
    root: Library, files: dict[str, Library], site: str, seen: set[str]
) -> Iterator[tuple[Library, str, list[str]]]:
    """Loads breadth first. Yields each need that the wheel does not meet, with its folders."""
    loaded = {posixpath.basename(root.place)}
    queue: deque[tuple[Library, list[str]]] = deque([(root, [])])
    while queue:
        library, inherited = queue.popleft()
        seen.add(library.member)
        folders = own_folders(library, site)
        if not library.linkage.has_runpath:
            folders = inherited = folders + inherited
        for soname in library.linkage.needed:
            if soname in loaded:
                continue
            loaded.add(soname)
            paths = (f"{folder}/{soname}" for folder in folders)
            if found := next((files[path] for path in paths if path in files), None):
                queue.append((found, inherited))
            else:
                yield library, soname, folders
