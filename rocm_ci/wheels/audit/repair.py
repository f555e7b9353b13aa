"""`audit --fix`: writes mended copies of wheels."""

import os
import shutil
import sysconfig
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from rocm_ci import files, process
from rocm_ci.errors import Error, InfrastructureError, UsageError
from rocm_ci.rocm.installs import Install
from rocm_ci.wheels.audit import make_report, plan, require_gfx_targets, splice
from rocm_ci.wheels.audit.archive import Archive, open_archive
from rocm_ci.wheels.audit.contents import Contents, Library, read_contents
from rocm_ci.wheels.audit.report import Finding, Report, legible
from rocm_ci.wheels.audit.rewrite import rewrite


@dataclass(frozen=True)
class Repair:
    source: Path
    #: None for a wheel that is too damaged to be mended.
    output: Path | None
    #: The findings that the output no longer has.
    mended: Sequence[Finding] = ()
    #: The commands for its members, as they would run in the unpacked wheel.
    commands: Sequence[Sequence[str]] = ()


def repair(
    paths: Sequence[Path],
    out: Path,
    *,
    install: Install | None = None,
    gfx_targets: Sequence[str] = (),
    dry_run: bool = False,
) -> tuple[list[Repair], Report]:
    """Writes each wheel into `out`, changed or not. The report is about what was written."""
    require_gfx_targets(gfx_targets)
    real = Path(os.path.realpath(out))  # `new/../dist` is no folder until `new` is made.
    for path in paths:
        if real.is_dir() and any(real.samefile(p.parent) for p in (path, path.resolve())):
            raise UsageError(
                f"--out {out} holds the input {path.name}",
                "Name another folder: --fix leaves its input untouched.",
            )
        with open_archive(path):  # Refuse a bad wheel before writing any.
            pass
    repairs, results = [], {}
    for path in paths:
        with open_archive(path) as archive, tempfile.TemporaryDirectory(prefix="rocm_ci") as folder:
            wheel = read_contents(archive, path.name, copy_to=None if dry_run else Path(folder))
            # A new RECORD would vouch for content that nobody has checked.
            if wheel.record_problems:
                repairs.append(Repair(path, None))
                results[path] = wheel
                continue
            goal = plan.mended(wheel, install)
            output = out / goal.filename
            if output in results:
                raise UsageError(f"two wheels would become {output}", "Mend them one at a time.")
            changed = [new for new in goal.libraries if new not in wheel.libraries]
            results[output] = goal if dry_run else _write(archive, wheel, goal, changed, output)
        before, after = (make_report({path: w}, install, ()) for w in (wheel, results[output]))
        left = {(finding.code, finding.file) for finding in after.findings}
        mended = [found for found in before.findings if (found.code, found.file) not in left]
        commands = [
            ["patchelf", *map(legible, _patchelf_options(new)), new.member] for new in changed
        ]
        repairs.append(Repair(path, output, mended, commands))
    return repairs, make_report(results, install, gfx_targets)


def _write(
    archive: Archive, wheel: Contents, goal: Contents, changed: list[Library], output: Path
) -> Contents:
    """The output appears only after it has been read back and found to be as planned."""
    with files.atomic_write(output) as file, ThreadPoolExecutor(2) as helper:
        if goal == wheel:
            with archive.path.open("rb") as source:
                shutil.copyfileobj(source, file)
            return wheel
        patched = {}
        for library in changed:
            assert library.copy
            spans = helper.submit(splice.find_spans, archive, archive.members[library.member])
            _patch(library, library.copy)
            patched[library.member] = (library.copy, spans)
        rewrite(archive, wheel.dist_info, patched, plan.needed_glibc(wheel), file, helper)
        file.flush()
        for library in wheel.libraries:  # Freeing a large file takes a while.
            helper.submit(os.unlink, str(library.copy))
        with open_archive(Path(file.name)) as written:
            result = read_contents(written, output.name)
        if result.record_problems or _essence(result) != _essence(goal):
            raise Error(
                f"the mended copy of {archive.path} is not as planned, and was not kept",
                "Set the RUNPATH at link time with `rocm_ci build`, or try a newer patchelf.",
            )
        return result


def _essence(wheel: Contents) -> object:
    return wheel.platforms, [(lib.member, lib.linkage, lib.gfx_targets) for lib in wheel.libraries]


def _patchelf_options(library: Library) -> list[str]:
    linkage = library.linkage
    if not linkage.search_path:
        return ["--remove-rpath"]
    keep_rpath = [] if linkage.has_runpath else ["--force-rpath"]
    return [*keep_rpath, "--set-rpath", ":".join(linkage.search_path)]


def _patch(library: Library, file: Path) -> None:
    program = shutil.which("patchelf", path=sysconfig.get_path("scripts")) or "patchelf"
    done = process.run([program, *_patchelf_options(library), file])
    if done.code:
        raise InfrastructureError(
            f"patchelf failed on {library.member}: {done.stderr.strip() or f'exit {done.code}'}",
            "It needs memory, and space in TMPDIR, for the whole library.",
        )
