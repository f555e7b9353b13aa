"""The native operations against NumPy."""

import jax
import numpy as np
import rocm_canary
from absl.testing import parameterized
from host_case import HostCase, main

SHAPES = [(1,), (257,), (3, 5), (2, 3, 4), (0, 4)]


class AxpyTest(HostCase):
    @parameterized.product(shape=[(), *SHAPES], alpha=[0.0, -2.5])
    def testMatchesNumpy(self, shape, alpha):
        x, y = self.floats(2, *shape)
        self.assertClose(rocm_canary.axpy(alpha, x, y), alpha * x + y)

    def testKeepsNanAndInfinity(self):
        x = np.float32([np.nan, np.inf, -np.inf])
        self.assertArraysEqual(rocm_canary.axpy(2, x, np.ones_like(x)), x)

    def testRefusesUnequalSizes(self):
        with self.assertRaisesRegex(jax.errors.JaxRuntimeError, "differ in size"):
            rocm_canary.axpy(1, self.floats(3), self.floats(4)).block_until_ready()


class RmsNormTest(HostCase):
    @parameterized.product(shape=SHAPES, epsilon=[1e-5, 0.5])
    def testMatchesNumpy(self, shape, epsilon):
        x = self.floats(*shape)
        expected = x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + epsilon)
        self.assertClose(rocm_canary.rms_norm(x, epsilon), expected)

    def testSquaresDoNotOverflow(self):
        self.assertClose(rocm_canary.rms_norm(np.float32([1e30, -1e30])), np.float32([1, -1]))

    def testRefusesAScalar(self):
        with self.assertRaisesRegex(jax.errors.JaxRuntimeError, "at least one axis"):
            rocm_canary.rms_norm(np.float32(1)).block_until_ready()


class SoftmaxTest(HostCase):
    @parameterized.product(shape=SHAPES, shift=[0, 1000])
    def testMatchesNumpy(self, shape, shift):
        x = self.floats(*shape) + np.float32(shift)
        weights = np.exp(x.astype(np.float64) - shift)
        self.assertClose(rocm_canary.softmax(x), weights / weights.sum(axis=-1, keepdims=True))

    def testMaskedEntriesGetNoWeight(self):
        x = np.float32([0, -np.inf, 0])
        self.assertArraysEqual(rocm_canary.softmax(x), np.float32([0.5, 0, 0.5]))


class CumsumTest(HostCase):
    @parameterized.product(
        shape=[(257,), (2, 3, 4)],
        dtype=["float32", "int32", "uint32", "int8", "uint8"],
        reverse=[False, True],
    )
    def testMatchesNumpy(self, shape, dtype, reverse):
        x = self.rng().randint(0, 100, shape).astype(dtype)
        order = np.s_[..., :: -1 if reverse else 1]
        expected = np.cumsum(x[order], axis=-1, dtype=dtype)[order]
        self.assertArraysEqual(rocm_canary.cumsum(x, reverse), expected)

    def testRefusesAnUnsupportedDtype(self):
        with self.assertRaisesRegex(jax.errors.JaxRuntimeError, "does not support"):
            rocm_canary.cumsum(np.ones(3, np.float16)).block_until_ready()


if __name__ == "__main__":
    main()
