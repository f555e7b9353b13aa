"""The native operations under JAX's transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import rocm_canary
from absl.testing import parameterized
from host_case import HostCase, main

OPS = {
    "axpy": lambda x: rocm_canary.axpy(0.5, x, -x),
    "cumsum": rocm_canary.cumsum,
    "rms_norm": rocm_canary.rms_norm,
    "softmax": rocm_canary.softmax,
}


def rms_norm_in_jax(x, epsilon):
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + epsilon)


class TransformsTest(HostCase):
    @parameterized.product(op=list(OPS), axis=[0, 1, 2])
    def testVmapMatchesALoop(self, op, axis):
        x = self.floats(2, 3, 4)
        expected = np.stack([OPS[op](part) for part in np.moveaxis(x, axis, 0)])
        self.assertClose(jax.vmap(OPS[op], in_axes=axis)(x), expected)

    @parameterized.product(op=list(OPS))
    def testJitHonoursATranspose(self, op):
        x = self.floats(3, 5)
        self.assertClose(jax.jit(lambda x: OPS[op](x.T))(x), OPS[op](x.T.copy()))

    @parameterized.product(op=list(OPS))
    def testInsideALoop(self, op):
        x = self.floats(6)
        looped = jax.lax.fori_loop(0, 2, lambda _, x: OPS[op](x), x)
        self.assertClose(looped, OPS[op](OPS[op](x)))

    @parameterized.product(op=list(OPS))
    def testLowersToACustomCall(self, op):
        self.assertIn("custom_call @RocmCanary", jax.jit(OPS[op]).lower(self.floats(4)).as_text())


class GradientTest(HostCase):
    @parameterized.product(shape=[(7,), (3, 5), (2, 3, 4)], epsilon=[1e-5, 0.5])
    def testMatchesAutodiff(self, shape, epsilon):
        x, weights = self.floats(2, *shape)

        def gradient(norm):
            return jax.jit(jax.grad(lambda x: jnp.sum(norm(x, epsilon) * weights)))(x)

        self.assertClose(gradient(rocm_canary.rms_norm), gradient(rms_norm_in_jax))

    def testJacobian(self):
        x = self.floats(5)
        expected = jax.jit(jax.jacfwd(rms_norm_in_jax))(x, 1e-5)
        self.assertClose(jax.jacrev(rocm_canary.rms_norm)(x), expected)


if __name__ == "__main__":
    main()
