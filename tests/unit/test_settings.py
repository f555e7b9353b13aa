"""Where settings come from, and in which order."""

import pytest

from rocm_ci.config.settings import resolve
from rocm_ci.errors import UsageError

FILE = """
test: {jobs: 1, known-issues: known.yaml, env: {A: 1.10}, python: 3.10}
profiles:
  nightly:
    test: {jobs: 2, x64: yes, env: {B: b}}
"""


def test_flag_then_environment_then_profile_then_file_then_preset(tmp_path):
    (tmp_path / "rocm_ci.yaml").write_text(FILE)

    def settings(**given):
        return resolve(tmp_path, preset="jax", **{"environ": {}, **given}).test

    plain = settings()
    assert (plain.backend, plain.jobs, plain.python) == ("rocm", 1, "3.10")
    assert plain.known_issues == str(tmp_path / "known.yaml")
    nightly = {"profiles": ("nightly",)}
    assert (settings(**nightly).jobs, settings(**nightly).env) == (2, {"A": "1.10", "B": "b"})
    environ = {"ROCM_CI_TEST_JOBS": "3", "JAXCI_ENABLE_X64": "0"}
    assert (settings(**nightly, environ=environ).jobs, settings(**nightly).x64) == (3, True)
    assert settings(**nightly, environ=environ).x64 is False
    assert settings(**nightly, environ=environ, flags={"test": {"jobs": 4}}).jobs == 4


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "rocm_ci.yaml").write_text(FILE, encoding, newline="\r\n")
    assert resolve(tmp_path, environ={}).test.jobs == 1


@pytest.mark.parametrize(
    ("content", "given", "said"),
    [
        ("tset: {}", {}, "Did you mean test"),
        ("test: {jobs: many}", {}, "test.jobs"),
        ("test: {jobs: 1}\ntest: {jobs: 2}", {}, "line 2"),
        ("test:\n\tjobs: 1", {}, "tabs"),
        ("- a", {}, "rocm_ci.yaml"),
        (FILE, {"profiles": ("nighty",)}, "Did you mean nightly"),
        ("", {"environ": {"ROCM_CI_RETRIES": "-1"}}, "ROCM_CI_RETRIES"),
    ],
)
def test_a_mistake_is_named(tmp_path, content, given, said):
    (tmp_path / "rocm_ci.yaml").write_text(content)
    with pytest.raises(UsageError) as caught:
        resolve(tmp_path, **{"environ": {}, **given})
    assert said in caught.value.message + caught.value.remedy
