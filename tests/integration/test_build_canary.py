"""`rocm_ci build` on the canary, with real Bazel, compilers and JAX."""

import hashlib
import re
import shutil
import signal
import subprocess
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rocm_ci.bazel.conda import provision
from tests.support.canary import THIS_PYTHON, canary_workspace, copy_canary
from tests.support.cli import COMMAND, rocm_ci
from tests.support.small_jax import write_rocm, write_wheel
from tests.support.suites import Outcome

HIP = ["hip-runtime-amd 6.3.3.*", "clangxx 19.*", "clang-tools 19.*", "llvm-tools 19.*", "lld"]
PACKAGE = "build/plugin/rocm_canary/__init__.py"
PROBE = """\
import rocm_canary
from absl.testing import absltest

class Probe(absltest.TestCase):
    def testIsTheNewCode(self):
        self.assertEqual(getattr(rocm_canary, "MARK", ""), "new")

absltest.main()
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    with canary_workspace(tmp_path_factory.mktemp("build") / "a canary") as root:
        yield root


@pytest.fixture(autouse=True)
def this_python(monkeypatch):
    for name, value in THIS_PYTHON.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def edit(root):
    """Appends to a file for the length of one test."""
    originals = {}

    def append(name, text):
        path = root / name
        path.write_text(originals.setdefault(path, path.read_text()) + text)

    yield append
    for path, text in originals.items():
        path.write_text(text)


def build(root, *args):
    [wheel] = rocm_ci("build", "--json", *args, cwd=root, expect=0).json["wheels"]
    return wheel


def run_tests(root, *args, expect):
    return rocm_ci("test", "--backend", "cpu", *args, cwd=root, expect=expect)


def library(wheel, tmp_path):
    with zipfile.ZipFile(wheel["path"]) as archive:
        return Path(archive.extract("rocm_canary/librocm_canary.so", tmp_path))


def test_a_test_before_any_build_says_to_build(tmp_path):
    assert "rocm_ci build" in run_tests(copy_canary(tmp_path), expect=2).stderr


def test_two_builds_at_once_give_one_recorded_wheel(root):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(build, [root, root])
    assert first == second
    [path] = (root / "dist").iterdir()
    assert hashlib.sha256(path.read_bytes()).hexdigest() == first["sha256"]


def test_runpath_reaches_sysdeps_and_no_bazel_folder(root, tmp_path):
    dynamic = subprocess.check_output(["readelf", "-d", library(build(root), tmp_path)], text=True)
    runpath = re.search(r"\(RUNPATH\).*\[(.*)\]", dynamic)[1]
    assert "$ORIGIN/../_rocm_sdk_core/lib/rocm_sysdeps/lib" in runpath.split(":")
    assert not re.search("bazel|_solib|execroot", runpath)


def test_the_suites_pass_and_neither_command_drops_the_others_analysis(root):
    build(root)
    document = run_tests(root, "--json", expect=0).json
    assert document["counts"]["total"] >= 100
    build(root)
    logs = [root / ".rocm_ci/build.log", Path(root, document["folder"], "logs/bazel.log")]
    assert not any("discarding analysis cache" in log.read_text() for log in logs)


@pytest.mark.parametrize("shards", ["auto", "build"])
def test_an_abort_a_segfault_and_a_hang_among_sixty_cases(root, shards):
    build(root)
    flags = ["--case-timeout", 8, "--shards", shards, "--json"]
    outcome = Outcome(run_tests(root, "//tests/canary:crash_demo_test", *flags, expect=3))
    assert outcome.json["counts"]["passed"] == 57
    crashes = outcome.json["crashes"]
    assert sorted(crash["signal"] for crash in crashes) == ["", "SIGABRT", "SIGSEGV"]
    assert all(crash["repro"] in outcome.result.stderr for crash in crashes)


def test_a_rebuild_under_the_same_name_is_what_gets_tested(root, edit, tmp_path):
    (root / "probe").mkdir()
    (root / "probe/probe_test.py").write_text(PROBE)
    (root / "probe/BUILD").write_text(
        'load("//build:testing.bzl", "canary_test")\ncanary_test(name = "probe_test")\n'
    )
    edit(PACKAGE, 'MARK = "new"\n')
    passing = build(root)
    shutil.copy(passing["path"], tmp_path)
    run_tests(root, "//probe:probe_test", expect=0)

    edit(PACKAGE, 'MARK = "newer"\n')
    assert build(root)["filename"] == passing["filename"]
    write_wheel(root / "dist", "rocm_canary-9.0-py3-none-any.whl", 'MARK = "new"')
    assert "newer" in run_tests(root, "//probe:probe_test", expect=1).text
    run_tests(root, "//probe:probe_test", "--wheels", tmp_path, expect=0)


def test_foreign_wheels_are_moved_aside_not_lost(root):
    ours = build(root)
    names = ["other-1.0-py3-none-any.whl", ours["filename"]]
    foreign = {name: write_wheel(root / "dist", name, "mine = 1").read_bytes() for name in names}
    assert build(root) == ours
    assert [path.name for path in root.glob("dist/*.whl")] == [ours["filename"]]
    for name, content in foreign.items():
        assert content in [path.read_bytes() for path in root.glob(f"dist/.replaced/*/{name}")]


def test_a_failed_build_shows_its_first_error_and_bars_the_old_wheel(root, edit):
    build(root)
    noise = "".join(f"#warning noise {number}\n" for number in range(100))
    edit("build/plugin/faults.cc", f"{noise}int broken() {{ return not_declared; }}\n")
    failed = rocm_ci("build", cwd=root, expect=4)
    assert re.search(r"faults\.cc:\d+:\d+: error: .*not_declared", failed.stderr)
    assert len(failed.stderr.splitlines()) < 40
    assert "did not finish" in run_tests(root, expect=2).stderr


def test_a_bad_bazel_option_is_a_usage_error_and_leaks_no_secret(root):
    secret = "--remote_header=authorization=Bearer s3cr3t-t0ken"
    failed = rocm_ci("build", "--", secret, "--no_such_option", cwd=root, expect=2)
    assert "--no_such_option" in failed.stderr.partition("error:")[2]
    stored = [path.read_bytes() for path in (root / ".rocm_ci").rglob("*") if path.is_file()]
    assert not any(b"s3cr3t" in text for text in [failed.text.encode(), *stored])


def test_ctrl_c_exits_130_and_the_next_build_works(root, edit):
    rule = (
        'genrule(name = "slow", outs = ["slow.txt"], cmd = "touch \'%s\'; sleep 300", local = 1)\n'
    )
    edit("BUILD.bazel", rule % (root / "started"))
    with subprocess.Popen([*COMMAND, "build", "--", "//:slow"], cwd=root) as driver:
        while not (root / "started").exists():
            assert driver.poll() is None
            time.sleep(0.05)
        driver.send_signal(signal.SIGINT)
        assert driver.wait() == 130
    build(root, "--", "--keep_going")


def test_an_audit_error_fails_the_build_unless_the_audit_is_not_strict(root):
    leaking = ("build", "--json", "--", "--linkopt=-Wl,-rpath,/tmp/leak")
    for env, code in [({}, 1), ({"ROCM_CI_BUILD_STRICT_AUDIT": "no"}, 0)]:
        findings = rocm_ci(*leaking, cwd=root, env=env, expect=code).json["findings"]
        assert [finding["code"] for finding in findings] == ["build-path-leak"]


def test_a_gfx_target_that_no_compiler_serves_fails_the_build(root, tmp_path):
    flags = ["--rocm-path", write_rocm(tmp_path), "--gfx-targets", "gfx942"]
    assert "no GPU code for gfx942" in rocm_ci("build", *flags, cwd=root, expect=1).stdout


def test_a_release_version(root):
    wheel = build(root, "--versioning", "release", "--version-suffix", "+rocm7.2")
    assert wheel["version"] == "0.1.0+rocm7.2"


def test_asan_pins_a_heap_overflow_on_its_case(root, tmp_path):
    build(root, "--sanitizer", "asan")
    [crash] = run_tests(root, "//tests/canary:heap_overflow_test", "--json", expect=3).json[
        "crashes"
    ]
    assert crash["name"] == "HeapOverflowTest.testOverflow"
    assert "heap-buffer-overflow" in str(crash)
    # With no interpreter named, the direct runner too tests the wheel just built.
    direct = ["--runner", "direct", "--python=", "tests/canary/heap_overflow_test.py", "--json"]
    assert run_tests(root, *direct, expect=3).json["crashes"][0]["kind"] == "sanitizer"


def test_the_library_holds_code_for_the_chosen_gpus(root, tmp_path):
    wheel = build(root, "--rocm-path", provision("hip", HIP), "--gfx-targets", "gfx90a,gfx942")
    targets = set(re.findall(rb"amdhsa--(gfx\w+?)(?=\0|\W)", library(wheel, tmp_path).read_bytes()))
    assert targets == {b"gfx90a", b"gfx942"}
    assert rocm_ci("audit", "dist", "--gfx-targets", "gfx942", cwd=root).code == 0
