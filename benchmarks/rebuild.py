"""Times `rocm_ci build` with nothing changed, beside the Bazel command that it runs."""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import interleave, print_table, timed

ROCM_CI = [sys.executable, "-m", "rocm_ci"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as root:
        subprocess.run(["git", "clone", "-q", Path(__file__).parents[1], root], check=True)
        pair = ["sh", "-c", f"{shlex.join(ROCM_CI)} build && {shlex.join(ROCM_CI)} test"]
        first = timed(pair, cwd=root)
        plan = subprocess.check_output([*ROCM_CI, "build", "--dry-run", "--json"], cwd=root)
        bazel = shlex.split(json.loads(plan)["commands"][-1].partition(" && ")[2])
        try:
            contenders = {
                "`bazel build`, nothing changed": lambda: timed(bazel, cwd=root),
                "`rocm_ci build`, nothing changed": lambda: timed([*ROCM_CI, "build"], cwd=root),
                "`rocm_ci build && rocm_ci test`, nothing changed": lambda: timed(pair, cwd=root),
            }
            timings = interleave(contenders, rounds)
        finally:
            timed([*bazel[: bazel.index("build")], "clean", "--expunge"], cwd=root)
    timings["`rocm_ci build && rocm_ci test`, fresh clone, one run"] = first
    rows = [(name, f"{timing.seconds:.2f}", timing.code) for name, timing in timings.items()]
    print_table(["Command", "Seconds", "Exit code"], rows)


if __name__ == "__main__":
    main()
