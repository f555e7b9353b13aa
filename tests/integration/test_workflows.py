"""The example workflows: linted, and their steps played through the action on a small project."""

import json
import os
import re
import shutil
import subprocess
import sys

import yaml

from rocm_ci.bazel.conda import provision
from tests.support.benchmarks import engine_wheel, toy_project
from tests.support.cli import REPO
from tests.support.minio import serving

WORKFLOWS = REPO / "docs/workflows"
_ACTION = yaml.safe_load((REPO / "action.yml").read_text())
_SUITE = """
import os, unittest, engine
class T(unittest.TestCase):
    def testPasses(self): engine.step(0)
    def testAborts(self): os.abort()
"""


def test_actionlint_finds_nothing(tmp_path):
    """In a repository laid out as on a runner, so that it checks the use of the action too."""
    shutil.copytree(WORKFLOWS, tmp_path / ".github/workflows")
    (action := tmp_path / ".tools/rocm_ci").mkdir(parents=True)
    shutil.copy(REPO / "action.yml", action)
    (tmp_path / ".git").mkdir()
    actionlint = provision("actionlint", ["actionlint=1.7"]) / "bin/actionlint"
    done = subprocess.run([actionlint], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


class Runner:
    """Plays a job's commands on the CPU, each job in a fresh checkout. The build is left out."""

    def __init__(self, root, env, bucket):
        self.root, self.env, self.values = root, env, {"vars.S3_BUCKET": bucket}
        self.outputs = root / "outputs"

    def checkout(self, name):
        (folder := self.root / name).mkdir()
        toy_project(folder, **{"gemma3-4b": {"extends": "toy", "steps": 6}})
        (folder / "a_test.py").write_text(_SUITE)
        test = {"runner": "direct", "backend": "cpu", "files": ["a_test.py"], "requirements": []}
        with (folder / "rocm_ci.yaml").open("a") as settings:
            yaml.safe_dump({"profiles": {"jax_ci_pytest": {"test": test}}}, settings)
        return folder

    def fill(self, text):
        return re.sub(r"\$\{\{ (.*?) }}", lambda match: self.values[match[1]], text)

    def play(self, file, name, folder, without=None):
        """The exit code of each command. `without` is the condition of the steps to leave out."""
        workflow = yaml.safe_load((WORKFLOWS / file).read_text())
        job = workflow["jobs"][name]
        own = {k: self.fill(v) for k, v in (workflow.get("env", {}) | job.get("env", {})).items()}
        path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        env = {**os.environ, **self.env, **own, "PATH": path, "GITHUB_OUTPUT": str(self.outputs)}
        codes = []
        for step in job["steps"]:
            line = step.get("with", {}).get("run", "").replace("--backend rocm", "--backend cpu")
            script = _ACTION["runs"]["steps"][1]["run"] if line else step.get("run")
            if not script or line.startswith("rocm_ci build") or step.get("if", "") == without:
                continue
            argv = ["bash", "-eo", "pipefail", "-c", script]
            env["ROCM_CI_ACTION_RUN"] = line
            codes.append(subprocess.run(argv, cwd=folder, env=env).returncode)
            if codes[-1] and name == "benchmark":
                break
        return codes

    def publish(self, name, **engine):
        engine_wheel((folder := self.checkout(name)) / "dist", **engine)
        assert self.play("nightly.yml", "build", folder) == [0]
        self.values["needs.build.outputs.wheels"] = self.outputs.read_text().split("=")[-1].strip()


def test_the_nightly_jobs_pass_wheels_and_runs_on_to_the_report_and_the_benchmark(tmp_path):
    with serving(tmp_path) as minio:
        runner = Runner(tmp_path, minio.env, minio.new_bucket())
        runner.publish("build")
        runner.values |= {"matrix.python": "3.12", "matrix.gpu": "gfx942"}
        (report := tmp_path / "report").mkdir()
        codes = []
        for partition in "12":
            runner.values["matrix.partition"] = partition
            codes.append(runner.play("nightly.yml", "test", folder := runner.checkout(partition)))
            shutil.copytree(folder / "run", report / f"runs/run-{partition}")
        assert sorted(codes) == [[0, 0, 0], [0, 3, 0]]
        assert runner.play("nightly.yml", "report", report) == [3]
        assert (report / "merged/junit.xml").read_text().count("<testcase ") == 2

        first = runner.checkout("first")
        assert runner.play("benchmark.yml", "benchmark", first, "${{ !inputs.rebase }}") == [0] * 3
        runner.publish("next build", seconds=2)
        later = runner.checkout("later")
        assert runner.play("benchmark.yml", "benchmark", later, "${{ inputs.rebase }}") == [0, 1]
        result = json.loads((later / "result/result.json").read_text())
        assert [problem["code"] for problem in result["problems"]] == ["regression"]
