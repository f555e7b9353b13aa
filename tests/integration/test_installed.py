"""The package as a user gets it: a built wheel, its help and its shell completion."""

import os
import subprocess
import sys
import zipfile

import pytest

from rocm_ci import __version__
from rocm_ci.cli import COMMANDS
from tests.support.cli import REPO, rocm_ci


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=REPO, check=True, capture_output=True)
    [path] = folder.glob("*.whl")
    return zipfile.ZipFile(path)


def test_the_wheel_holds_every_file_of_the_package_and_no_other(wheel):
    present = {
        str(path.relative_to(REPO))
        for path in (REPO / "rocm_ci").rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == present


def test_the_wheel_catches_a_crash_away_from_the_checkout(wheel, tmp_path):
    site, work = tmp_path / "my site", tmp_path / "my work"
    wheel.extractall(site)
    work.mkdir()
    (work / "a_test.py").write_text(
        "import os, unittest\n"
        "class T(unittest.TestCase):\n"
        "    def test_a(self): os.write(2, b'double free or corruption (out)\\n'); os.abort()\n"
        "    def test_b(self): pass\n"
    )
    env = {"PYTHONPATH": str(site)}
    where = [sys.executable, "-c", "import rocm_ci; print(rocm_ci.__file__)"]
    assert subprocess.check_output(where, cwd=work, env=env, text=True).startswith(str(site))

    flags = ["--runner", "direct", "--backend", "cpu", "--python", sys.executable, "--out", "run"]
    result = rocm_ci("test", *flags, "--json", "a_test.py", cwd=work, env=env, expect=3)
    assert result.json["counts"]["passed"] == 1
    assert "heap-corruption" in (work / "run/report.html").read_text()
    assert "tiny" in rocm_ci("bench", "--list", cwd=work, env=env, expect=0).stdout


def test_version(tmp_path):
    assert __version__ in rocm_ci("--version", cwd=tmp_path, expect=0).stdout


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_every_help_has_an_example(command, tmp_path):
    text = rocm_ci(*command.split(), "--help", cwd=tmp_path, expect=0).stdout
    assert f"rocm_ci {command}" in text.partition("Example")[2]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("rep", ["report", "repro"]), ("test --res", ["--resume"]), ("test --runner d", ["direct"])],
)
def test_bash_completes(typed, offered):
    words = ["rocm_ci", *typed.split()]
    script = f"""
        eval "$(_ROCM_CI_COMPLETE=bash_source rocm_ci)"
        COMP_WORDS=({" ".join(words)}) COMP_CWORD={len(words) - 1}
        _rocm_ci_completion rocm_ci
        echo "${{COMPREPLY[@]}}"
    """
    env = {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    completed = subprocess.check_output(["bash", "-c", script], env=env, text=True)
    assert sorted(completed.split()) == offered
