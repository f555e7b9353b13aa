"""The README's crash demo and the manual's cheap examples, run as they are written."""

import re
import shlex

import pytest

from tests.support.canary import THIS_PYTHON, canary_workspace
from tests.support.cli import REPO, rocm_ci


def run_example(page, line, root, expect):
    written = rf"(^|\$ |&& ){re.escape(line)}( +#| &&|$)"
    assert re.search(written, (REPO / page).read_text(), re.MULTILINE), f"{page} lacks {line}"
    return rocm_ci(*shlex.split(line)[1:], cwd=root, env=THIS_PYTHON, expect=expect)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    with canary_workspace(tmp_path_factory.mktemp("examples") / "a canary") as root:
        run_example("README.md", "rocm_ci build", root, 0)
        yield root


@pytest.fixture(scope="module")
def demo(root):
    line = "rocm_ci test //tests/canary:crash_demo_test --case-timeout 10"
    return run_example("README.md", line, root, 3)


def test_the_crash_demo_prints_a_command_that_reproduces_its_crash(root, demo):
    assert "57 passed" in demo.stdout
    [line] = re.findall(r"rocm_ci repro .*testAbort.*", demo.stdout)
    replay = rocm_ci(*shlex.split(line)[1:], "--alone", cwd=root, env=THIS_PYTHON, expect=3)
    assert "heap-corruption" in replay.text


@pytest.mark.parametrize(
    ("page", "line", "code", "printed"),
    [
        ("reports", "rocm_ci report", 3, "testSegfault"),
        ("reports", "rocm_ci history", 0, "heap-corruption"),
        ("auditing", "rocm_ci audit dist", 0, "0 errors"),
        ("building", "rocm_ci build --dry-run -- --jobs=32", 0, "--jobs=32"),
    ],
)
def test_an_example_after_the_demo(root, demo, page, line, code, printed):
    assert printed in run_example(f"docs/{page}.md", line, root, code).text
