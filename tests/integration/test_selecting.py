"""Choosing cases, known issues, retries, and bad input, under both runners."""

import pytest

from tests.support.cli import rocm_ci

PLAIN = """
class A(Case):
    def test_x(self): pass
    def test_x2(self): pass
class AB(Case):
    def test_x(self): pass
    def test_y(self): pass
"""


def test_names_are_exact_and_never_prefixes(project):
    target = project.suite(PLAIN)
    file = project.file.relative_to(project.root)
    label = f"//{file.parent}:a_test"

    def ran(*args):
        return sorted(project.test(*args, expect=0).verdicts)

    assert ran(f"{file}::A::test_x") == ["A.test_x"]
    assert ran(f"{label}::A") == ["A.test_x", "A.test_x2"]
    assert ran(target, "AB.test_y") == ["AB.test_y"]
    assert ran(target, "--deselect", f"{file}::A::test_x", "-k", "_x") == ["A.test_x2", "AB.test_x"]


def test_a_deselect_that_matches_nothing_is_named(project):
    target = project.suite(PLAIN)
    rules = [f"{target}::A::test_x", f"{target}::AB::test", "other_test.py::A::test_z"]
    outcome = project.test(target, *(f"--deselect={rule}" for rule in rules), expect=0)
    assert outcome.problems["deselect-unused"]["message"].endswith(f"no case: {target}::AB.test")


def test_a_target_with_its_own_backend_gets_no_jax_platforms(project):
    body = """
    import jax
    class T(Case):
        def test_a(self): note(f"{jax.default_backend()} {bool(jax.config.jax_platforms)}")
    """
    target = project.suite(body)
    project.test(target, expect=0)
    label = f"//{project.file.parent.name}:a_test*"
    project.test(target, env={"ROCM_CI_OWN_BACKEND": label}, expect=0)
    assert project.notes[1::2] == ["cpu True", "cpu False"]


def test_partitions_hold_every_case_once(project):
    target = project.suite(PLAIN)
    shares = [project.test(target, "--partition", f"{n}/3", expect=0).verdicts for n in (1, 2, 3)]
    names = sorted(name for share in shares for name in share)
    assert names == sorted(project.notes) == ["A.test_x", "A.test_x2", "AB.test_x", "AB.test_y"]


def test_selecting_nothing_is_a_usage_error(project):
    target = project.suite(PLAIN)
    assert "no test case was selected" in project.command(target, "-k", "zzz", expect=2).text
    assert "Did you mean AB.test_y" in project.command(f"{target}::AB.test_yy", expect=2).text
    assert "a_tset" in project.command(target.replace("a_test", "a_tset"), expect=2).text
    assert project.notes == []


def test_a_file_without_main_runs_or_is_red(project):
    outcome = project.test(project.suite(PLAIN, main=""))
    if project.runner == "direct":
        assert (outcome.code, outcome.json["counts"]["passed"]) == (0, 4)
    else:
        assert (outcome.code, outcome.verdicts) == (1, {"<import>": "not-run"})


KNOWN = """
issues:
  - {case: T.test_skip*, expect: skip, reason: too slow}
  - {case: [a_test.py::T::test_fails, T.test_mended], expect: failure, reason: wrong sum}
  - {case: T.test_crashes, expect: crash, reason: bad kernel, backend: cpu}
  - {case: T.test_elsewhere, expect: skip, reason: only there, gfx: gfx94*}
  - {case: T.test_gone, expect: skip, reason: stale}
"""


def test_known_issues(project):
    target = project.suite("""
    class T(Case):
        def test_crashes(self): os.abort()
        def test_elsewhere(self): pass
        def test_fails(self): self.fail()
        def test_mended(self): pass
        def test_skipped(self): os.abort()
    """)
    (project.root / "known.yaml").write_text(KNOWN)
    outcome = project.test(target, "--known-issues", "known.yaml", expect=0)
    verdicts = ["expected", "passed", "expected", "passed", "skipped"]
    assert list(outcome.verdicts.values()) == verdicts
    assert outcome.cases["T.test_crashes"].known == "bad kernel"
    assert outcome.cases["T.test_skipped"].message == "too slow"
    assert outcome.problems["known-unused"]["message"].endswith(": T.test_gone")
    assert outcome.problems["known-passes"]["message"].endswith("T.test_mended")


def test_an_expected_failure_does_not_excuse_a_crash(project):
    target = project.suite("class T(Case):\n    def test_fails(self): os.abort()")
    (project.root / "known.yaml").write_text(KNOWN)
    outcome = project.test(target, "--known-issues", "known.yaml", expect=3)
    assert outcome.verdicts == {"T.test_fails": "crashed"}


@pytest.mark.parametrize(
    ("fault", "verdict", "code"), [("self.fail()", "passed", 0), ("os.abort()", "crashed", 3)]
)
def test_retries_rerun_only_the_failed_and_never_hide_a_crash(project, fault, verdict, code):
    target = project.suite(f"""
    class T(Case):
        def test_a(self): first_time("a") and {fault}
        def test_b(self): pass
    """)
    outcome = project.test(target, "--retries", 3, expect=code)
    assert outcome.verdicts == {"T.test_a": verdict, "T.test_b": "passed"}
    assert outcome.json["counts"]["flaky"] == 1
    assert project.notes == ["T.test_a", "T.test_b", "T.test_a"]


def test_a_case_that_keeps_failing_uses_up_its_retries(project):
    target = project.suite("class T(Case):\n    def test_a(self): self.fail()")
    assert project.test(target, "--retries", 2, expect=1).json["counts"]["flaky"] == 0
    assert len(project.notes) == 3


def test_secrets_reach_neither_the_terminal_nor_the_run_folder(project):
    target = project.suite("""
    class T(Case):
        def test_a(self): print(os.environ); self.fail(os.environ["HUB_TOKEN"])
        def test_b(self): print(os.environ); os.abort()
    """)
    bazel = ["--", "--test_env=API_KEY", "--remote_header=x-key=s3cr3t-header"]
    outcome = project.test(
        target,
        *("--env", "HUB_TOKEN=s3cr3t-flag"),
        *(bazel if project.runner == "bazel" else []),
        env={"API_KEY": "s3cr3t-variable"},
        expect=3,
    )
    assert "API_KEY" in outcome.cases["T.test_b"].output
    assert "s3cr3t" not in outcome.result.text
    files = [path for path in (project.root / ".rocm_ci").rglob("*") if path.is_file()]
    assert [path for path in files if b"s3cr3t" in path.read_bytes()] == []


def test_out_keeps_the_run_that_was_there(project):
    target = project.suite(PLAIN)
    first = project.test(target, "--out", "my out", expect=0)
    second = project.test(target, "--out", "my out", "-k", "test_y", expect=0)
    assert second.folder == project.root / "my out"
    assert (project.root / ".rocm_ci/runs/latest").resolve() == second.folder
    kept = rocm_ci("report", first.json["id"], "--json", cwd=project.root, expect=0)
    assert kept.json["counts"]["passed"] == 4


def test_a_dry_run_prints_the_command_and_writes_nothing(project, tmp_path):
    target = project.suite(PLAIN)
    before = sorted((project.root / ".rocm_ci").rglob("*"))
    env = {"ROCM_CI_CACHE_DIR": str(tmp_path / "cache")}
    assert "a_test" in project.command(target, "--dry-run", env=env, expect=0).stdout
    assert sorted((project.root / ".rocm_ci").rglob("*")) == before
    assert list(tmp_path.iterdir()) == project.notes == []


def test_no_workspace_and_a_mistyped_key(tmp_path):
    assert "--workspace" in rocm_ci("test", cwd=tmp_path, expect=2).stderr
    (tmp_path / "rocm_ci.yaml").write_text("test:\n  case_timout: 5\n")
    said = rocm_ci("test", "--runner", "direct", "a_test.py", cwd=tmp_path, expect=2).stderr
    assert "unknown key test.case_timout" in said
    assert "Did you mean case_timeout" in said
