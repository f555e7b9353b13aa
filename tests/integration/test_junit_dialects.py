"""What real absltest and pytest write, read back."""

import os
import subprocess
import sys

import pytest

from tests.support.results import counts, read_cases, summarise, verdicts

ABSLTEST = """
import unittest
from absl.testing import absltest, parameterized

class Broken(absltest.TestCase):
    @classmethod
    def setUpClass(cls): raise RuntimeError("no device")
    def test_never(self): pass

class T(parameterized.TestCase):
    def test_pass(self): pass
    def test_fail(self): self.assertEqual(1, 2)
    def test_skip(self): self.skipTest("not on CPU")
    @unittest.skip("decorated")
    def test_decorated(self): pass
    def test_both(self):
        self.addCleanup(lambda: 1 / 0)
        self.fail("first")
    def test_subtests(self):
        for i in range(3):
            with self.subTest(i=i): self.assertEqual(i, 0)
    def test_good_subtests(self):
        for name in "ab":
            with self.subTest(name): pass
    @parameterized.parameters({"x": 1}, {"x": object()})
    def test_numbered(self, x):
        with self.subTest(y=2): self.assertEqual(x, 1)
    @parameterized.named_parameters(("shape (2, 3)",), ("shape (3, 4)",))
    def test_named(self): pass

absltest.main()
"""
ABORTS = """
import atexit, os, sys
from absl.testing import absltest

def abort():
    print("F0102 10:00:00.000000 1 gemm.cc:12] Check failed: rows > 0", file=sys.stderr, flush=True)
    os.abort()

class T(absltest.TestCase):
    def test_a(self): pass
    def test_b(self): self.skipTest("why - not")
    def test_c(self):
        with self.subTest(i=1): self.fail()
    def test_d(self): {}
    def test_e(self): pass

absltest.main()
"""
PYTEST = """
import os, pytest

@pytest.fixture
def bad_teardown():
    yield
    raise RuntimeError("teardown")

def test_pass(): pass
def test_both(bad_teardown): assert False
def test_teardown(bad_teardown): pass
def test_skip(): pytest.skip("not here")
@pytest.mark.xfail(reason="known")
def test_xfail(): assert False
def test_abort(): os.abort()
class TestA:
    @pytest.mark.parametrize("x", [1.5])
    def test_same(self, x): pass
class TestB:
    def test_same(self): assert False
"""


def run_absltest(folder, source):
    (folder / "ops_test.py").write_text(source)
    env = {**os.environ, "XML_OUTPUT_FILE": str(folder / "ops.xml")}
    with (folder / "ops.log").open("w") as log:
        subprocess.run([sys.executable, "ops_test.py"], cwd=folder, env=env, stderr=log)
    return folder / "ops.xml"


def test_absltest(tmp_path):
    report = run_absltest(tmp_path, ABSLTEST)
    assert verdicts(report) == {
        "Broken.<setUpClass>": "failed",
        "T.test_pass": "passed",
        "T.test_fail": "failed",
        "T.test_skip": "skipped",
        "T.test_decorated": "skipped",
        "T.test_both": "failed",
        "T.test_subtests": "failed",
        "T.test_good_subtests": "passed",
        "T.test_numbered0": "passed",
        "T.test_numbered1": "failed",
        "T.test_named_shape (2, 3)": "passed",
        "T.test_named_shape (3, 4)": "passed",
    }
    cases = {case.name: case for case in read_cases(report)}
    assert cases["T.test_fail"].message == "AssertionError: 1 != 2"
    assert all(part in cases["T.test_subtests"].details for part in ("(i=1)", "(i=2)"))
    assert all(part in cases["T.test_both"].details for part in ("first", "ZeroDivisionError"))
    summarise(report, junit=tmp_path / "merged.xml")
    assert verdicts(tmp_path / "merged.xml") == verdicts(report)


def test_an_abort_leaves_an_empty_file_and_the_log_tells_the_rest(tmp_path):
    report = run_absltest(tmp_path, ABORTS.format("abort()"))
    assert report.read_bytes() == b""
    assert verdicts(report) == {
        "T.test_a": "passed",
        "T.test_b": "skipped",
        "T.test_c": "failed",
        "T.test_d": "crashed",
    }
    crash = read_cases(report)[-1]
    assert (crash.signal, crash.cause.kind) == ("SIGABRT", "xla-fatal")
    assert "in test_d" in crash.cause.stack


@pytest.mark.parametrize(
    ("statement", "name"), [("atexit.register(abort)", "<exit>"), ("os._exit(0)", "T.test_d")]
)
def test_quieter_deaths(tmp_path, statement, name):
    assert verdicts(run_absltest(tmp_path, ABORTS.format(statement)))[name] == "crashed"


def test_pytest(tmp_path):
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite/test_ops.py").write_text(PYTEST)
    (tmp_path / "suite/test_broken.py").write_text("import absent_module")
    options = ["-p", "xdist", "-n1", "--continue-on-collection-errors", "--junitxml=out.xml"]
    env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run([sys.executable, "-m", "pytest", *options], cwd=tmp_path, env=env)
    report = tmp_path / "out.xml"
    assert verdicts(report) == {
        "<import>": "failed",
        "test_pass": "passed",
        "test_both": "failed",
        "test_teardown": "failed",
        "test_skip": "skipped",
        "test_xfail": "expected",
        "test_abort": "crashed",
        "TestA.test_same[1.5]": "passed",
        "TestB.test_same": "failed",
    }
    assert {c.target for c in read_cases(report)} == {"suite/test_ops.py", "suite/test_broken.py"}
    merged = tmp_path / "merged.xml"
    assert counts(summarise(report, junit=merged)) == counts(summarise(merged))


@pytest.mark.parametrize("suite", ["pytest", "renamed"])
def test_an_interrupted_pytest_session_is_not_green(tmp_path, suite):
    (tmp_path / "test_it.py").write_text(
        "def test_a(): pass\ndef test_b(): raise KeyboardInterrupt\ndef test_c(): assert 0\n"
    )
    options = ["--junitxml=out.xml", f"--override-ini=junit_suite_name={suite}"]
    subprocess.run([sys.executable, "-m", "pytest", *options], cwd=tmp_path, capture_output=True)
    assert verdicts(tmp_path / "out.xml") == {"test_a": "passed", "<interrupted>": "not-run"}
    assert summarise(tmp_path / "out.xml").exit_code == 1
