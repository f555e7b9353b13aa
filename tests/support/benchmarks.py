"""A cheap benchmark command, whose speed and fate are those of the wheel under test."""

import yaml

from tests.support.toy_wheels import toy_wheel

# It reports the step time that the wheel states, so that verdicts do not depend on the machine.
_SCRIPT = """
import json, os, sys
import engine

with open(os.environ["BENCH_METRICS_FILE"], "a", buffering=1) as metrics:
    for step in range(int(sys.argv[1])):
        seconds, loss = engine.step(step)
        line = {"step": step, "seconds": seconds, "loss": loss, "tokens_per_second": 64 / seconds}
        print(json.dumps(line), file=metrics)
"""


def engine_wheel(folder, seconds=1.0, before="pass", loss="8 - step"):
    """`before` is a statement that runs ahead of each step."""
    code = f"import os, sys, time\ndef step(step):\n    {before}\n    return {seconds}, {loss}\n"
    toy_wheel(folder, "engine", "1.0", {"engine.py": code})
    return folder


def toy_project(folder, **workloads):
    """A folder whose default workload is `toy`: six steps of `engine`, two of them warm-up."""
    (folder / "train.py").write_text(_SCRIPT)
    toy = {"command": "python train.py {steps}", "steps": 6, "warmup": 2}
    settings = {"bench": {"model": "toy", "workloads": {"toy": toy, **workloads}}}
    (folder / "rocm_ci.yaml").write_text(yaml.safe_dump(settings))
    return folder
