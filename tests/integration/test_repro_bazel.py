"""A crash of the canary's native code, recorded under Bazel and replayed in another checkout."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tarfile

import pytest

from tests.support.canary import THIS_PYTHON, canary_workspace
from tests.support.cli import rocm_ci

TARGET = "//tests/canary:crash_demo_test"
CASE = f"{TARGET}::CrashDemoTest.testSegfault"


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """It has CI's run folder in `run` and its wheels in `wheels`. CI's own checkout is gone."""
    base = tmp_path_factory.mktemp("repro")
    with canary_workspace(base / "ci") as ci:
        rocm_ci("build", cwd=ci, env=THIS_PYTHON, expect=0)
        cases = ["-k", "testSegfault", "-k", "testAxpy0", "--backend=cpu", "-j1"]
        passed = ["--", "--test_env=JAX_ENABLE_X64=1", "--verbose_failures"]
        rocm_ci("test", TARGET, *cases, "--out=run", *passed, cwd=ci, env=THIS_PYTHON, expect=3)
    with canary_workspace(base / "mine") as mine:
        shutil.copytree(ci / "run", mine / "run")
        shutil.copytree(ci / "dist", mine / "wheels")
        shutil.rmtree(ci)
        yield mine


def repro(checkout, *args, expect):
    return rocm_ci("repro", "run", *args, cwd=checkout, env=THIS_PYTHON, expect=expect)


def test_missing_wheels_are_named(checkout):
    error = repro(checkout, expect=2).stderr
    assert "rocm_canary-" in error and "--wheels" in error


def test_it_reproduces_and_so_does_its_bundle_without_rocm_ci(checkout, tmp_path):
    bundle = tmp_path / "bug.tar.gz"
    options = ["--wheels=wheels", "--repeat=1", "--bundle", bundle, "--json"]
    result = repro(checkout, CASE, *options, expect=3)
    assert result.json["cases"] == ["CrashDemoTest.testSegfault"]
    assert "JAX_ENABLE_X64=1" in result.stderr
    assert result.json["differences"] == [
        "Bazel options: not applied; if you trust them, add -- --verbose_failures"
    ]

    with tarfile.open(bundle) as archive:
        archive.extractall(tmp_path, filter="data")
    # The bare interpreter, with links to every package but this project.
    (site := tmp_path / "site").mkdir()
    for entry in os.scandir(sysconfig.get_path("purelib")):
        if "rocm_ci" not in entry.name:
            (site / entry.name).symlink_to(entry.path)
    bare, env = os.path.realpath(sys.executable), {"PYTHONPATH": str(site)}
    assert subprocess.run([bare, "-c", "import rocm_ci"], env=env, cwd=tmp_path).returncode == 1
    argv = [bare, "bug/reproduce.py"]
    done = subprocess.run(argv, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 128 + signal.SIGSEGV, done.stderr
    assert "in testSegfault" in done.stderr


@pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")
def test_gdb_in_batch_shows_the_native_function_on_top(checkout):
    found = repro(checkout, "--wheels=wheels", "--gdb", "--json", expect=3).json
    assert "RocmCanaryReadUnmapped" in found["backtrace"][0]
    assert (checkout / found["files"]["backtrace"]).read_text().count("\nThread ") > 1
