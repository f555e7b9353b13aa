"""What `rocm_ci compare` adds to its launches, against a shell that starts the same launches."""

import argparse
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import interleave, print_table, timed

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.benchmarks import engine_wheel, toy_project

ROCM_CI = Path(sys.executable).with_name("rocm_ci")
#: By the pairs that they lead to. The stated step times make the verdict the same on any machine.
CANDIDATES = {3: "1.2", 10: "2.0 if '/2-' in os.environ['BENCH_METRICS_FILE'] else 0.9"}


def measure(folder: Path, pairs: int, rounds: int) -> list[str]:
    engine_wheel(folder / "base")
    engine_wheel(folder / "candidate", seconds=CANDIDATES[pairs])
    argv = [ROCM_CI, "compare", "base", "candidate", "--backend=cpu", "--out=out"]
    first = timed(argv, cwd=folder)  # It makes the environments.
    assert first.code in (0, 1), first.output
    assert json.loads((folder / "out/comparison.json").read_text())["estimate"]["pairs"] == pairs
    loop = 'for script in out/launches/*/rerun.sh; do sh "$script" || exit; done'
    contenders = {"compare": argv, "shell": ["sh", "-c", loop]}
    runs = interleave({k: partial(timed, v, cwd=folder) for k, v in contenders.items()}, rounds)
    ours, bare = runs["compare"], runs["shell"]
    assert (ours.code, bare.code) == (first.code, 0), ours.output + bare.output
    seconds = (ours.seconds, bare.seconds, ours.seconds - bare.seconds)
    return [str(2 * pairs), *(f"{each:.2f} s" for each in seconds), f"{ours.peak_mb:.0f} MB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as name:
        rows = [measure(toy_project(Path(name)), pairs, rounds) for pairs in CANDIDATES]
    print_table(["Launches", "`compare`", "The launches alone", "Added", "Peak memory"], rows)


if __name__ == "__main__":
    main()
