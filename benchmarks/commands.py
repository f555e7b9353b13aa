"""Times the commands that have no peer. Run it in the canary, after `rocm_ci build`."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import interleave, print_table, timed

ROCM_CI = Path(sys.executable).with_name("rocm_ci")
SCALE = Path(__file__).with_name("scale.py")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as name:
        small, large = Path(name, "small"), Path(name, "large")
        demo = ["//tests/canary:crash_demo_test", "--case-timeout=5"]
        assert timed([ROCM_CI, "test", *demo, "--out", small]).code == 3
        assert timed([sys.executable, SCALE, "--shards=10000", "--keep", large]).code == 0
        files = ["--junit", Path(name, "out.xml"), "--html", Path(name, "out.html")]
        commands = {
            ("doctor", "This machine"): ["doctor"],
            ("audit", "The canary's wheel"): ["audit", "dist"],
            ("explain", "One process's log"): ["explain", min(small.glob("logs/*.1.log"))],
            ("repro", "One abort, under Bazel"): ["repro", small, "CrashDemoTest.testAbort"],
            ("report --junit --html", "60 cases"): ["report", small, *files],
            ("report --junit --html", "350,000 cases"): ["report", large / "run", *files],
            ("history", "The canary's runs"): ["history"],
            ("history", "A run of 350,000 cases"): [
                *("history", "--database", large / ".rocm_ci/history.sqlite"),
            ],
        }
        contenders = {repr(key): partial(timed, [ROCM_CI, *argv]) for key, argv in commands.items()}
        runs = interleave(contenders, rounds).values()
    assert all(run.code in (0, 3) for run in runs), [run.output for run in runs if run.code]
    rows = [
        [f"`{command}`", given, f"{run.seconds:.2f} s", f"{run.peak_mb:.0f} MB"]
        for (command, given), run in zip(commands, runs, strict=True)
    ]
    print_table(["Command", "Input", "Time", "Peak memory"], rows)


if __name__ == "__main__":
    main()
