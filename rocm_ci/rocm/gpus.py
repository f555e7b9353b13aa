"""The GPUs that a process started from here would see. Needs no ROCm install."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_ci.errors import InfrastructureError
from rocm_ci.rocm.sysroot import system_path

KFD = "/dev/kfd"
_NODES = "/sys/class/kfd/kfd/topology/nodes"
_DEVICE_HEAPS = (1, 2)  # The frame buffer, with and without CPU access.


@dataclass(frozen=True)
class Gpu:
    #: The value of ROCR_VISIBLE_DEVICES (for cuda, CUDA_VISIBLE_DEVICES) that picks exactly this
    #: GPU. With ROCm, also unset HIP_VISIBLE_DEVICES and CUDA_VISIBLE_DEVICES, which index what
    #: ROCR_VISIBLE_DEVICES leaves.
    selector: str
    #: The gfx target, or for cuda the model.
    name: str
    #: In bytes.
    memory: int


@dataclass(frozen=True)
class Node:
    """An AMD GPU that the kernel driver lists, whether or not we may use it."""

    name: str
    memory: int
    #: `GPU-<hex>`, or empty for a GPU that has none.
    uuid: str
    render_device: Path

    @property
    def usable(self) -> bool:
        return can_open(self.render_device)


def can_open(device: Path) -> bool:
    """Opens the device, since a container's device rules do not show in its permission bits."""
    try:
        os.close(os.open(device, os.O_RDWR | os.O_CLOEXEC))
    except OSError:
        return False
    return True


def visible_gpus(backend: str) -> list[Gpu]:
    """The GPUs of `rocm` or `cuda`, in the runtime's order. Other backends have none."""
    if backend == "cuda":
        return _nvidia_gpus()
    if backend != "rocm" or not can_open(system_path(KFD)):
        return []
    nodes = [node for node in amd_nodes() if node.usable]
    gpus = [(node.uuid, Gpu(str(n), node.name, node.memory)) for n, node in enumerate(nodes)]
    if (wanted := os.environ.get("ROCR_VISIBLE_DEVICES")) is not None:
        gpus = _select(gpus, wanted, stop_at_repeat=True)
    # Unlike ROCr, HIP takes an empty value for an unset one.
    if wanted := os.environ.get("HIP_VISIBLE_DEVICES") or os.environ.get("CUDA_VISIBLE_DEVICES"):
        gpus = _select(gpus, wanted, stop_at_repeat=False)
    return [gpu for _, gpu in gpus]


def present_targets() -> list[str]:
    """The gfx targets of the visible AMD GPUs, of which there must be one."""
    if targets := sorted({gpu.name for gpu in visible_gpus("rocm")}):
        return targets
    raise InfrastructureError(
        "no AMD GPU is visible, so `auto` stands for no gfx target",
        "Name the targets, as in gfx942,gfx950. `rocm_ci doctor` says why no GPU is visible.",
    )


def amd_nodes() -> list[Node]:
    """The GPUs in the KFD topology. A container cannot read those that it was not given."""
    folders = sorted(system_path(_NODES).glob("[0-9]*"), key=lambda folder: int(folder.name))
    nodes = []
    for folder in folders:
        node = _properties(folder)
        if not node.get("simd_count"):
            continue
        banks = map(_properties, folder.glob("mem_banks/*"))
        memory = sum(
            b.get("size_in_bytes", 0) for b in banks if b.get("heap_type") in _DEVICE_HEAPS
        )
        version = node.get("gfx_target_version", 0)
        name = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
        uuid = f"GPU-{node['unique_id']:016x}" if node.get("unique_id") else ""
        device = system_path(f"/dev/dri/renderD{node.get('drm_render_minor', 0)}")
        nodes.append(Node(name if version else "unknown", memory, uuid, device))
    return nodes


def _properties(folder: Path) -> dict[str, int]:
    try:
        lines = (folder / "properties").read_text().splitlines()
    except OSError:
        return {}
    pairs = (line.partition(" ") for line in lines)
    return {name: int(value) for name, _, value in pairs if value.strip().isdecimal()}


def _select(
    gpus: Sequence[tuple[str, Gpu]], wanted: str, *, stop_at_repeat: bool
) -> list[tuple[str, Gpu]]:
    """Applies a list of indices and UUID prefixes. The runtimes stop at the first bad one."""
    chosen: list[int] = []
    for word in wanted.upper().split(","):
        word = word.strip()
        if word.startswith("GPU-") and word != "GPU-":
            matches = [n for n, (uuid, _) in enumerate(gpus) if uuid.upper().startswith(word)]
        else:
            matches = [n for n in range(len(gpus)) if str(n) == word]
        if len(matches) != 1 or (stop_at_repeat and matches[0] in chosen):
            break
        if matches[0] not in chosen:
            chosen += matches
    return [gpus[n] for n in chosen]


def _nvidia_gpus() -> list[Gpu]:
    if not (program := shutil.which("nvidia-smi")):
        return []
    from rocm_ci import process

    query = ["--query-gpu=uuid,memory.total,name", "--format=csv,noheader,nounits"]
    done = process.run([program, *query], timeout=60)
    if "No devices were found" in done.stdout:
        return []
    if done.code:
        raise InfrastructureError(
            f"nvidia-smi failed: {(done.stdout + done.stderr).strip()}",
            "Check that the NVIDIA driver is loaded and matches its libraries.",
        )
    rows = [line.split(", ", 2) for line in done.stdout.splitlines() if line.startswith("GPU-")]
    # A UUID selects the same GPU whatever CUDA_DEVICE_ORDER says.
    gpus = [
        (uuid, Gpu(uuid, name, int(mib) << 20 if mib.isdecimal() else 0))
        for uuid, mib, name in rows
    ]
    if (wanted := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        gpus = _select(gpus, wanted, stop_at_repeat=True)
    return [gpu for _, gpu in gpus]
