import json

import pytest

from rocm_ci.results import folder
from rocm_ci.results.manifest import gpus_in_label, manifest
from tests.support.stored_runs import make_run

CI = {
    "GITHUB_REPOSITORY": "ROCm/jax",
    "GITHUB_RUN_ID": "77",
    "GITHUB_WORKFLOW": "CI - Wheel Tests (Nightly/Release)",
    "ROCM_CI_IMAGE": "rocm/jax:latest@sha256:00ff",
}


def test_manifest_follows_from_the_record(tmp_path):
    written = json.loads((make_run(tmp_path, ci=CI) / folder.MANIFEST).read_text())
    expected = {
        "format": 1,
        "exit_code": 3,
        "run_started_at": "2027-01-15T12:00:00Z",
        "run_completed_at": "2027-01-15T12:01:00Z",
        "github_run_url": "https://github.com/ROCm/jax/actions/runs/77",
        "is_nightly": "nightly",
        "python_version": "3.12",
        "rocm_version": "7.2.0",
        "gpu_count": 1,
        "base_image_name": "rocm/jax:latest",
        "base_image_digest": "sha256:00ff",
        "jax_commit": "0123abc",
        "jax_packages_raw": "jax==0.10.2.dev20270115+0123abc|jaxlib==0.10.2",
        "wheels_sha_raw": "ab" * 32 + "  jaxlib-0.10.2-py3-none-any.whl",
    }
    assert {name: written[name] for name in expected} == expected
    assert written["counts"]["crashed"] == 1


def test_a_killed_run_has_no_end(tmp_path):
    fields = manifest(folder.read(make_run(tmp_path, finished=False)))
    assert (fields["run_completed_at"], fields["exit_code"]) == (None, 130)


def test_given_variables_win_over_recorded_ones(tmp_path):
    fields = manifest(folder.read(make_run(tmp_path, ci=CI)), {"IS_NIGHTLY": "continuous"})
    assert (fields["is_nightly"], fields["github_run_id"]) == ("continuous", "77")


@pytest.mark.parametrize(
    ("label", "count"),
    [("linux-x86-64-8gpu-amd", 8), ("amd-do-linux.jax.gpu.gfx90a.4", 4), ("ubuntu-24.04", None)],
)
def test_gpu_count_in_runner_label(label, count):
    assert gpus_in_label(label) == count
