"""The command lines in the example workflows and in the pages on CI and remote execution."""

import os
import re
import shlex
from string import Template

import click
import pytest
import yaml

from rocm_ci.cli import cli
from rocm_ci.config.settings import resolve
from tests.support.cli import REPO

DOCS = REPO / "docs"
WORKFLOWS = sorted((DOCS / "workflows").glob("*.yml"))
VARIABLES = {"PARTITION": "1/2", "PYTHON": "3.12", "BUCKET": "s3://ci"}


def steps(path):
    return [
        step for job in yaml.safe_load(path.read_text())["jobs"].values() for step in job["steps"]
    ]


def lines_of(path):
    if path.suffix == ".md":
        return re.findall(r"(?:^|`)(rocm_ci \w+ [^`\n]*)", path.read_text(), re.MULTILINE)
    scripts = [step.get("run") or step.get("with", {}).get("run", "") for step in steps(path)]
    return [line for text in scripts for line in text.splitlines() if line.startswith("rocm_ci ")]


@pytest.fixture(scope="module")
def documented_profile(tmp_path_factory):
    file = tmp_path_factory.mktemp("docs") / "rocm_ci.yaml"
    file.write_text(re.search(r"```yaml\n(.*?)```", (DOCS / "remote.md").read_text(), re.DOTALL)[1])
    return file


@pytest.mark.parametrize(
    "path", [*WORKFLOWS, DOCS / "ci.md", DOCS / "remote.md"], ids=os.path.basename
)
def test_every_line_parses_and_names_profiles_that_exist(path, documented_profile):
    lines = lines_of(path)
    assert lines
    for line in lines:
        text = Template(line.partition(" > ")[0]).safe_substitute(VARIABLES)
        _, name, *arguments = shlex.split(text, comments=True)
        command = cli.get_command(click.Context(cli), name)
        profiles = command.make_context(name, arguments).params["profiles"]
        resolve(documented_profile.parent, preset="jax", profiles=profiles, environ={})


@pytest.mark.parametrize("path", WORKFLOWS, ids=os.path.basename)
def test_workflows_keep_the_folder_that_their_command_writes(path):
    inputs = yaml.safe_load((REPO / "action.yml").read_text())["inputs"]
    used = [step["with"] for step in steps(path) if step.get("uses") == "./.tools/rocm_ci"]
    assert all(given.keys() <= inputs.keys() for given in used)
    kept = [given for given in used if "artifact" in given]
    assert kept
    for given in kept:
        folder = given.get("path", inputs["path"]["default"])
        assert re.search(rf"--(out|html) {folder}\b", given["run"])
