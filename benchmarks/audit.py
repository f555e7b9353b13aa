"""`rocm_ci audit` against `auditwheel show`, and `--fix` against unpack, patchelf and pack."""

import argparse
import json
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from timing import Timing, interleave, print_table, timed

ROCM_CI = [sys.executable, "-m", "rocm_ci"]
BY_HAND = """
"$1/wheel" unpack "$2" -d unpacked
cd unpacked/*
{patches}
"$1/wheel" pack . -d ../..
"""


def checked(timing: Timing, *codes: int) -> Timing:
    if timing.code not in codes:
        sys.exit(timing.output)
    return timing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path, help="for example jax-rocm7-pjrt 0.10.2 from PyPI")
    parser.add_argument(
        "--peer", type=Path, required=True, help="a venv with auditwheel, wheel and patchelf"
    )
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    wheel, peer = args.wheel.resolve(), args.peer.absolute() / "bin"
    sizes = {}

    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary, "work")
        fix = [*ROCM_CI, "audit", wheel, "--fix", "--out", work]
        plan = json.loads(checked(timed([*fix, "--dry-run", "--json"]), 0).output)
        patches = ['"$1"/' + shlex.join(argv) for argv in plan["repairs"][0]["commands"]]
        by_hand = ["sh", "-ec", BY_HAND.format(patches="\n".join(patches)), "sh", peer, wheel]

        def writing(name: str, argv: list[object]) -> Timing:
            work.mkdir()
            timing = checked(timed(argv, cwd=work), 0)
            sizes[name] = next(work.glob("*.whl")).stat().st_size
            shutil.rmtree(work)
            return timing

        audits = {
            "auditwheel show": lambda: checked(timed([peer / "auditwheel", "show", wheel]), 0),
            "rocm_ci audit": lambda: checked(timed([*ROCM_CI, "audit", wheel]), 0, 1),
        }
        fixes = {
            name: lambda name=name, argv=argv: writing(name, argv)
            for name, argv in {
                "unpack, patchelf, pack": by_hand,
                "rocm_ci audit --fix": fix,
            }.items()
        }
        rows = []
        for contenders in (audits, fixes):
            results = interleave(contenders, args.rounds)
            peer_seconds = next(iter(results.values())).seconds
            for name, result in results.items():
                growth = f"{sizes[name] / wheel.stat().st_size - 1:+.2%}" if name in sizes else ""
                times = (f"{result.seconds:.2f}", f"{result.cpu_seconds:.2f}")
                speed = f"{peer_seconds / result.seconds:.1f}x"
                rows.append([name, *times, f"{result.peak_mb:.0f}", speed, growth])
    print_table(["Command", "Wall s", "CPU s", "Peak MB", "Speed", "Wheel size"], rows)


if __name__ == "__main__":
    main()
