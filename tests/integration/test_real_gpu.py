"""A real device fault on a real GPU. CUDA stands in for ROCm."""

import shutil
import subprocess

import pytest

from rocm_ci.rocm.gpus import visible_gpus
from tests.support.suites import Project

pytestmark = pytest.mark.skipif(
    not (shutil.which("nvcc") and visible_gpus("cuda")), reason="it needs an NVIDIA GPU and nvcc"
)

KERNEL = """
#include "xla/ffi/api/ffi.h"
namespace ffi = xla::ffi;
__global__ void WildWrite(float* out) { out[1LL << 40] = 1; }
ffi::Error Launch(cudaStream_t stream, ffi::ResultBuffer<ffi::F32> out) {
  WildWrite<<<1, 1, 0, stream>>>(out->typed_data());
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Wild, Launch,
    ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>().Ret<ffi::Buffer<ffi::F32>>());
"""
SUITE = """
import jax, jax.numpy as jnp
jax.ffi.register_ffi_target("wild", jax.ffi.pycapsule(ctypes.CDLL(%r).Wild), platform="CUDA")
wild = jax.ffi.ffi_call("wild", jax.ShapeDtypeStruct((4,), "float32"), has_side_effect=True)
class T(Case):
    def works(self): self.assertEqual(float(jnp.arange(4.0).sum()), 6)
    def test_a(self): self.works()
    def test_b_waits_for_its_fault(self): print(wild())
    def test_c(self): self.works()
    def test_d_never_looks(self): T.result = wild()
    def test_e(self): self.works()
"""


def test_a_device_fault_is_pinned_on_its_case_and_later_cases_pass(tmp_path):
    import jax

    (tmp_path / "wild.cu").write_text(KERNEL)
    flags = ["-w", "-std=c++17", "-shared", "-Xcompiler=-fPIC", f"-I{jax.ffi.include_dir()}"]
    subprocess.run(["nvcc", *flags, "wild.cu", "-o", "wild.so"], cwd=tmp_path, check=True)
    project = Project(tmp_path, "direct")
    target = project.suite(SUITE % str(tmp_path / "wild.so"))
    outcome = project.test(target, "--backend", "cuda", "--jobs", 1)
    print(outcome.result.stderr)

    bad = {name: case for name, case in outcome.cases.items() if case.verdict != "passed"}
    assert list(bad) == ["T.test_b_waits_for_its_fault", "T.test_d_never_looks"]
    assert {case.cause.kind for case in bad.values()} == {"gpu-memory-fault"}
    assert project.notes == list(outcome.cases)
    assert "cuda" in {loaded.backend for loaded in outcome.run.loaded}
