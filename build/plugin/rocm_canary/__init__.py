"""A few native operations for JAX. They run on the host; `axpy` also has a HIP kernel."""

import ctypes
import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np

library = ctypes.CDLL(str(Path(__file__).with_name("librocm_canary.so")))
has_hip_kernel = hasattr(library, "RocmCanaryAxpyHip")


def _register(name: str, handler: str, platform: str) -> None:
    capsule = jax.ffi.pycapsule(library[f"RocmCanary{handler}"])  # type: ignore[no-untyped-call]
    jax.ffi.register_ffi_target(f"RocmCanary{name}", capsule, platform=platform)


for _name in ("Axpy", "RmsNorm", "RmsNormBackward", "Softmax", "Cumsum"):
    _register(_name, _name, "cpu")
if has_hip_kernel:
    _register("Axpy", "AxpyHip", "ROCM")


def _call(name: str, *operands: jax.Array, **attributes: Any) -> jax.Array:
    call = jax.ffi.ffi_call(f"RocmCanary{name}", operands[0], vmap_method="broadcast_all")
    return call(*operands, **attributes)


def axpy(alpha: float, x: jax.Array, y: jax.Array) -> jax.Array:
    """alpha * x + y."""
    return _call("Axpy", x, y, alpha=np.float32(alpha))


def softmax(x: jax.Array) -> jax.Array:
    return _call("Softmax", x)


def cumsum(x: jax.Array, reverse: bool = False) -> jax.Array:
    return _call("Cumsum", x, reverse=reverse)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def rms_norm(x: jax.Array, epsilon: float = 1e-5) -> jax.Array:
    return _call("RmsNorm", x, epsilon=np.float32(epsilon))


def _rms_norm_forward(x: jax.Array, epsilon: float) -> tuple[jax.Array, jax.Array]:
    return rms_norm(x, epsilon), x


def _rms_norm_backward(epsilon: float, x: jax.Array, cotangent: jax.Array) -> tuple[jax.Array]:
    return (_call("RmsNormBackward", x, cotangent, epsilon=np.float32(epsilon)),)


rms_norm.defvjp(_rms_norm_forward, _rms_norm_backward)
