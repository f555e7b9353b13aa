"""What rocm_ci adds: the guard's cost per case, a fully cached run, and `--help`.

Run it in a workspace where `rocm_ci build` has run.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import interleave, print_table, timed

ROCM_CI = Path(sys.executable).with_name("rocm_ci")
TRIVIAL = """
from absl.testing import absltest
class T(absltest.TestCase): pass
for n in range(%d):
    setattr(T, f"test_{n}", lambda self: None)
if __name__ == "__main__":
    absltest.main()
"""


def guard_cost(cases: int, rounds: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a_test.py").write_text(TRIVIAL % cases)
        ours = [ROCM_CI, "test", "--runner=direct", "--backend=cpu", "--python", sys.executable]
        runs = interleave(
            {
                "ours": lambda: timed([*ours, "a_test.py"], cwd=folder),
                "plain": lambda: timed([sys.executable, "a_test.py"], cwd=folder),
            },
            rounds,
        )
    assert f"{cases:,} passed" in runs["ours"].output, runs["ours"].output
    mine, plain = runs["ours"].seconds, runs["plain"].seconds
    more = f"{(mine - plain) / cases * 1000:.3f} ms a case"
    return [
        f"{cases:,} trivial cases; the file run plainly",
        f"{mine:.2f} s",
        f"{plain:.2f} s",
        more,
    ]


def cached(flags: list[str], rounds: int) -> list[str]:
    ours = [ROCM_CI, "test", *flags]
    subprocess.run(ours, check=True, capture_output=True)
    [bare] = json.loads(subprocess.check_output([*ours, "--dry-run", "--json"]))["commands"]
    runs = interleave(
        {"ours": lambda: timed(ours), "bare": lambda: timed(shlex.split(bare))}, rounds
    )
    assert "Executed 0 out of" in runs["bare"].output or not runs["bare"].code, runs["bare"].output
    mine, peer = runs["ours"].seconds, runs["bare"].seconds
    title = "Fully cached `rocm_ci test`; the bare `bazel test` that it runs"
    return [title, f"{mine:.2f} s", f"{peer:.2f} s", f"{mine - peer:.2f} s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=7)
    args, test_flags = parser.parse_known_args()
    help_run = interleave({"help": lambda: timed([ROCM_CI, "--help"])}, args.rounds)["help"]
    rows = [
        guard_cost(args.cases, args.rounds),
        cached(test_flags, args.rounds),
        ["`rocm_ci --help`", f"{help_run.seconds:.3f} s", "", ""],
    ]
    print_table(["Work; peer", "rocm_ci", "Peer", "Added"], rows)


if __name__ == "__main__":
    main()
