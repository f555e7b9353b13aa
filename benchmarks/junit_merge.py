"""Summarises and merges many JUnit files: `rocm_ci report` beside junitparser.

Peak MB is that of the largest process. rocm_ci forks up to three readers, none larger than it.
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path

from timing import interleave, print_table, timed

PEER = """
import sys
from pathlib import Path
from junitparser import JUnitXml

merged = JUnitXml()
for path in sorted(Path(sys.argv[1]).glob("*.xml")):
    for suite in JUnitXml.fromfile(str(path)):
        merged.add_testsuite(suite)
merged.write(sys.argv[2])
"""
TRACEBACK = '  File "tests/lax_test.py", line 120, in testOp\n    self.assertAllClose(a, b)\n' * 6


def write_files(folder: Path, files: int, cases: int) -> None:
    """In absltest's dialect, with JAX's mix: 10% skips, 1% failures, half with parameters."""
    chance = random.Random(0)
    for number in range(files):
        rows = []
        for index in range(cases):
            draw = chance.random()
            state = 'notrun" result="suppressed' if draw < 0.1 else 'run" result="completed'
            suffix = "&#x20;(shape=(3,&#x20;4),&#x20;dtype=float32)" * (index % 2)
            failure = (
                f'<failure message="mismatch of {draw}" type="&lt;class \'AssertionError\'&gt;">'
                f"<![CDATA[{TRACEBACK}]]></failure>"
            )
            rows.append(
                f'  <testcase name="testOp{index}{suffix}" status="{state}" time="{draw:.3f}"'
                f' classname="__main__.Op{number}Test" timestamp="2027-01-01T10:00:00.{index:06}">'
                f"\n{failure if draw > 0.99 else ''}  </testcase>\n"
            )
        (folder / f"shard_{number}.xml").write_text(
            f'<?xml version="1.0"?>\n<testsuites name="">\n<testsuite name="Op{number}Test"'
            f' tests="{cases}">\n{"".join(rows)}</testsuite>\n</testsuites>\n'
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--cases", type=int, default=200, help="per file")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=int, default=10, help="also time this many times the files")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        small, large, merged = (Path(scratch, name) for name in ("small", "large", "merged.xml"))
        for folder, files in ((small, args.files), (large, args.files * args.scale)):
            folder.mkdir()
            write_files(folder, files, args.cases)

        def ours(folder: Path):
            command = [sys.executable, "-m", "rocm_ci", "report", folder, "--junit", merged]
            result = timed([*command, "--json"], cwd=scratch)
            counts = json.loads(result.output[result.output.index("{\n") :])["counts"]
            assert counts["total"] == len(list(folder.iterdir())) * args.cases, counts
            return result

        def peer():
            result = timed([sys.executable, "-c", PEER, small, merged])
            assert result.code == 0, result.output
            return result

        times = interleave({"junitparser": peer, "rocm_ci": lambda: ours(small)}, args.rounds)
        rows = [(name, args.files, result) for name, result in times.items()]
        rows.append(("rocm_ci", args.files * args.scale, ours(large)))
    print_table(
        ["Merged by", "Files", "Cases", "Seconds", "CPU seconds", "Peak MB"],
        [
            [
                name,
                f"{n:,}",
                f"{n * args.cases:,}",
                f"{t.seconds:.2f}",
                f"{t.cpu_seconds:.2f}",
                f"{t.peak_mb:.0f}",
            ]
            for name, n, t in rows
        ],
    )


if __name__ == "__main__":
    main()
