"""`rocm_ci repro --minimize` against detect-test-pollution, on a real JAX test file.

A copy of the file gets one more case, which fails once a certain one of the file's own cases has
run. Both tools have to name that case. Each round picks another. The run that found the failure is
not timed: it is CI's, and both tools start from its result.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import interleave, print_table, timed
from uv import find_uv_bin

PEER = "detect-test-pollution"
VICTIM = "ZzPollutedTest.testStateIsClean"
ENV = {"JAX_PLATFORMS": "cpu", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
ROCM_CI = [sys.executable, "-m", "rocm_ci"]
INJECTED = """
_leaked = []

def _set_up(self, set_up={cls}.setUp):
  set_up(self)
  if self._testMethodName == {method!r}:
    _leaked.append(self)

{cls}.setUp = _set_up

class ZzPollutedTest(absltest.TestCase):
  def testStateIsClean(self):
    self.assertEmpty(_leaked)

"""


def list_cases(file: Path) -> list[str]:
    done = timed([sys.executable, "-m", "pytest", "-q", "--co", file], cwd=file.parent, env=ENV)
    return [".".join(match) for match in re.findall(r"^\S+::(\w+)::(\w+)$", done.output, re.M)]


def record(file: Path, out: Path) -> None:
    test = ["test", "--runner=direct", "--backend=cpu", "--jobs=1", f"--python={sys.executable}"]
    done = timed([*ROCM_CI, *test, file, "--out", out], cwd=file.parent, env=ENV)
    assert done.code == 1, done.output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a file of JAX's tests, such as dtypes_test.py")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--jobs", type=int, help="rocm_ci's slots [default: the machine's]")
    parser.add_argument("--generated-cases", default="3", help="JAX_NUM_GENERATED_CASES")
    options = parser.parse_args()
    ENV["JAX_NUM_GENERATED_CASES"] = options.generated_cases
    source, numbers, rows = options.file.read_text(), random.Random(0), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        install = ["pip", "install", "--quiet", "--no-deps", f"--python={sys.executable}"]
        subprocess.run([find_uv_bin(), *install, f"--target={folder / 'peer'}", PEER], check=True)
        file = folder / options.file.name
        file.write_text(source)
        cases = list_cases(file)
        for number, culprit in enumerate(numbers.sample(cases, options.rounds)):
            cls, method = culprit.split(".")
            at = source.rindex("\nif __name__")
            file.write_text(source[:at] + INJECTED.format(cls=cls, method=method) + source[at:])
            record(file, run := folder / f"run{number}")
            ours = [*ROCM_CI, "repro", run, VICTIM, "--minimize", "--json"]
            ours += [f"--jobs={options.jobs}"] if options.jobs else []
            node = f"{file.name}::{VICTIM.replace('.', '::')}"
            peer = [sys.executable, folder / "peer/bin" / PEER, "--failing-test", node]
            peer_env = {**ENV, "PYTHONPATH": str(folder / "peer")}
            contenders = {
                "rocm_ci": partial(timed, ours, cwd=folder, env=ENV),
                PEER: partial(timed, [*peer, "--tests", file.name], cwd=folder, env=peer_env),
            }
            times = interleave(dict(list(contenders.items())[:: -1 if number % 2 else 1]), 1)
            mine, theirs = times["rocm_ci"], times[PEER]
            found = json.loads(mine.output[mine.output.index("\n{\n") :])
            assert found["cases"] == [culprit, VICTIM], mine.output
            assert f"polluting test is: {file.name}::{cls}::{method}\n" in theirs.output, (
                theirs.output
            )
            # Besides its steps: discovery, the case alone, all cases, and the last check.
            their_launches = len(re.findall("^running step", theirs.output, re.MULTILINE)) + 4
            rows.append(
                [
                    f"{cases.index(culprit) + 1} of {len(cases)}",
                    f"{mine.seconds:.1f} s, {found['launches']} launches",
                    f"{theirs.seconds:.1f} s, {their_launches} launches",
                    f"{theirs.seconds / mine.seconds:.1f}x",
                    f"{mine.cpu_seconds:.1f} s, {theirs.cpu_seconds:.1f} s",
                ]
            )
    print_table(["Culprit", "rocm_ci", PEER, "Speed-up", "CPU time of each"], rows)


if __name__ == "__main__":
    main()
