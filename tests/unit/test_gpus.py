import os

import pytest

from rocm_ci.errors import InfrastructureError
from rocm_ci.rocm.gpus import Gpu, present_targets, visible_gpus
from tests.support.gpus import GIB, VISIBILITY_VARIABLES, gpu_uuid, mock_gpus


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_CI_SYSROOT", str(tmp_path))
    for name in VISIBILITY_VARIABLES:
        monkeypatch.delenv(name, raising=False)


def selectors(backend="rocm"):
    return [gpu.selector for gpu in visible_gpus(backend)]


def test_a_machine_without_gpus():
    assert visible_gpus("rocm") == []
    with pytest.raises(InfrastructureError, match="no AMD GPU"):
        present_targets()


def test_targets_and_memory_come_from_the_topology(tmp_path):
    mock_gpus(tmp_path, ["gfx90a", "gfx1201"], memory=64 * GIB)
    assert "gfx_target_version 90010" in next(tmp_path.rglob("1/properties")).read_text()
    assert visible_gpus("rocm") == [Gpu("0", "gfx90a", 64 * GIB), Gpu("1", "gfx1201", 64 * GIB)]


def test_nodes_are_in_numeric_order(tmp_path):
    mock_gpus(tmp_path, ["gfx942"] * 10 + ["gfx950"])
    assert visible_gpus("rocm")[-1].name == "gfx950"
    assert present_targets() == ["gfx942", "gfx950"]


def test_a_container_counts_only_the_gpus_it_was_given(tmp_path):
    mock_gpus(tmp_path, ["gfx908", "gfx90a", "gfx942"], withheld=[0])
    next(tmp_path.rglob("nodes/2/properties")).unlink()
    assert [(gpu.selector, gpu.name) for gpu in visible_gpus("rocm")] == [("0", "gfx942")]
    (tmp_path / "dev/kfd").unlink()
    assert visible_gpus("rocm") == []


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"ROCR": "3, 1"}, "31"),
        ({"ROCR": ""}, ""),
        ({"ROCR": "1,9,2"}, "1"),
        ({"ROCR": "1,1,2"}, "1"),
        ({"ROCR": f"{gpu_uuid(2)},0"}, "20"),
        ({"ROCR": "GPU-a3"}, "3"),
        ({"ROCR": "GPU-a"}, ""),
        ({"HIP": "1,1,2"}, "12"),
        ({"HIP": "-1"}, ""),
        ({"HIP": ""}, "0123"),
        ({"ROCR": "3", "HIP": "3"}, ""),
        ({"ROCR": "2,3", "HIP": "1"}, "3"),
        ({"ROCR": "2,3", "CUDA": "0"}, "2"),
        ({"HIP": "1", "CUDA": "2"}, "1"),
    ],
)
def test_visibility(tmp_path, monkeypatch, variables, expected):
    mock_gpus(tmp_path, ["gfx942"] * 4)
    for name, value in variables.items():
        monkeypatch.setenv(f"{name}_VISIBLE_DEVICES", value)
    assert selectors() == list(expected)


def test_nvidia_gpus_are_selected_by_uuid(tmp_path, monkeypatch):
    program = tmp_path / "nvidia-smi"
    program.write_text(
        "#!/bin/sh\necho 'GPU-aa-1, 81559, NVIDIA H100'; echo 'GPU-bb-2, [N/A], GB10'"
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert visible_gpus("cuda")[0] == Gpu("GPU-aa-1", "NVIDIA H100", 81559 << 20)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert selectors("cuda") == ["GPU-bb-2"]
    program.write_text("#!/bin/sh\necho 'Driver/library version mismatch'; exit 18")
    with pytest.raises(InfrastructureError, match="version mismatch"):
        visible_gpus("cuda")
