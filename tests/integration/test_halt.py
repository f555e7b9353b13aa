"""`--halt-for-connection`."""

import signal

import pytest

from tests.support.suites import Project

CRASHES = """
class T(Case):
    def test_a(self): os.abort()
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, "direct")


def test_only_a_failed_run_halts_and_not_for_long(project):
    passes = project.suite("class T(Case):\n    def test_a(self): pass")
    assert "Halted" not in project.command("--halt-for-connection", passes, expect=0).stderr
    env = {"ROCM_CI_HALT_FOR_CONNECTION": "yes"}
    outcome = project.test("--halt-minutes", 0.005, project.suite(CRASHES), env=env, expect=3)
    assert outcome.json["crashes"][0]["repro"] in outcome.result.stderr.partition("Halted")[2]


@pytest.mark.parametrize("release", ["remove", "signal"])
def test_a_halt_ends_on_request_with_the_runs_exit_code(project, release):
    with project.started("--halt-for-connection", project.suite(CRASHES)) as driver:
        assert any("The job goes on" in line for line in driver.stdout)
        (marker,) = (project.root / ".rocm_ci").glob("halt.*")
        assert (project.root / ".rocm_ci/runs/latest/junit.xml").is_file()
        marker.unlink() if release == "remove" else driver.send_signal(signal.SIGTERM)
        assert driver.wait() == 3
    assert not marker.exists()
