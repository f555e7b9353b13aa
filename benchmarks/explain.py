"""`rocm_ci explain` against `grep` with the same texts, on large logs with a crash at the end.

grep only lists the lines that hold a signature's text. It neither filters nor ranks them.
"""

import argparse
import json
import random
import re
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from timing import interleave, print_table, timed

from rocm_ci.diagnose.signatures import built_in

CRASH = "Memory access fault by GPU node-2 (Agent handle: 0x1) on address 0x2. Reason: Unknown.\n"


def ordinary_output(seed: int = 0) -> Iterator[str]:
    """Passing cases, with the harmless lines that a GPU run prints among them."""
    numbers = random.Random(seed)
    while True:
        case = f"LaxTest.test{numbers.choice(['Dot', 'Conv', 'Scatter'])}{numbers.randrange(999)}"
        yield f"[ RUN      ] {case} (shape=({numbers.randrange(64)}, 3), dtype=float32)\n"
        for _ in range(numbers.randrange(4)):
            yield (
                f"I0102 03:04:05.{numbers.randrange(10**6):06} 4242 gpu_compiler.cc:310] Compiled "
                f"module jit_fn at {numbers.getrandbits(48):#x} in {numbers.random():.3f} s\n"
            )
        if numbers.random() < 0.01:
            yield "I0102 03:04:05.6 4242 executor.cc:9] failed to allocate: hipErrorOutOfMemory\n"
        yield f"[       OK ] {case}\n"


def write_log(path: Path, megabytes: int, newline: str) -> None:
    with path.open("w") as file:
        size = 0
        for line in ordinary_output():
            size += file.write(line[:-1] + newline)
            if size >= megabytes * 10**6:
                break
        file.write("\n" + CRASH)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    texts = [text for signature in built_in() for text in signature.text]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        log, patterns = Path(folder, "test.log"), Path(folder, "patterns")
        escaped = (re.sub(r"[][\\.*+?(){}|^$]", r"\\\g<0>", text) for text in texts)
        patterns.write_text("".join(f"{text}\n" for text in escaped))
        commands = {
            "rocm_ci explain": [sys.executable, "-m", "rocm_ci", "explain", "--json", log],
            "grep -E -c": ["grep", "-E", "-c", "-f", patterns, log],
        }
        contenders = {
            name: partial(timed, argv, cwd=folder, env={"LC_ALL": "C"})
            for name, argv in commands.items()
        }
        for shape, newline in {"lines": "\n", "one line": " "}.items():
            write_log(log, arguments.megabytes, newline)
            for name, run in interleave(contenders, arguments.rounds).items():
                if run.code:
                    sys.exit(f"{name} failed:\n{run.output}")
                found = json.loads(run.output)
                answer = found["kind"] if isinstance(found, dict) else f"{found:,} lines"
                size = f"{arguments.megabytes} MB, {shape}"
                rows.append([size, name, f"{run.seconds:.2f}", f"{run.peak_mb:.0f}", answer])
    print_table(["Log", "Tool", "Seconds", "Peak MB", "Answer"], rows)


if __name__ == "__main__":
    main()
