"""A disk that fills up, or is read-only, under the workspace, the run folder or the cache."""

import subprocess

import pytest

from rocm_ci.results import folder as folders
from tests.support.suites import Outcome, Project, wait_until

FILLING = """
class T(Case):
    def test_a(self): pass
    def test_b(self):
        if first_time("b"):
            time.sleep(0.5)
            subprocess.run(["cp", "/dev/zero", {filler!r}])
for n in range(300):
    setattr(T, f"test_c{{n}}", lambda self: print("x" * 200))
"""
PASSING = "class T(Case):\n    def test_a(self): pass\n"


@pytest.fixture
def disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user cannot mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, "direct")


def fill(disk):
    subprocess.run(["cp", "/dev/zero", disk / "filler"], capture_output=True)


@pytest.mark.parametrize("place", ["out", "cache", "workspace"])
def test_a_run_that_fills_the_disk_can_be_resumed(project, disk, tmp_path, place):
    target = project.suite(FILLING.format(filler=str(disk / "filler")))
    out = ["--out", disk / "run"] if place == "out" else []
    env = {"ROCM_CI_CACHE_DIR": str(disk / "cache")} if place == "cache" else {}
    if place == "workspace":
        (tmp_path / ".rocm_ci").symlink_to(disk)
    stopped = project.command(target, "--jobs", 1, *out, env=env, expect=5)
    assert "No space left" in stopped.text
    assert "--resume" in stopped.text
    assert "Traceback" not in stopped.text
    wait_until(lambda: not project.processes())

    (disk / "filler").unlink()
    outcome = Outcome(project.command("--resume", "latest", "--json", env=env, expect=0))
    assert outcome.json["counts"]["passed"] == 302


def test_a_run_that_cannot_begin_leaves_nothing_in_the_way(project, disk, tmp_path):
    target = project.suite(PASSING)
    earlier = project.test(target, expect=0)
    fill(disk)
    assert str(disk) in project.command(target, "--out", disk / "run", expect=5).text
    assert folders.locate("latest", tmp_path / ".rocm_ci") == earlier.folder
    (disk / "filler").unlink()
    project.test(target, "--out", disk / "run", expect=0)


def test_the_state_folder_still_hides_from_git_after_a_full_disk(disk):
    project = Project(disk, "direct")
    target = project.suite(PASSING)
    fill(disk)
    project.command(target, expect=5)
    (disk / "filler").unlink()
    project.test(target, expect=0)
    assert (disk / ".rocm_ci/.gitignore").read_text() == "*\n"


def test_a_read_only_cache_is_named(project, disk):
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    env = {"ROCM_CI_CACHE_DIR": str(disk)}
    refused = project.command(project.suite(PASSING), env=env, expect=5)
    assert str(disk) in refused.text
    assert "ROCM_CI_CACHE_DIR" in refused.text
