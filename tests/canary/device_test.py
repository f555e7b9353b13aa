"""The backend under test against the native operations on the host."""

import jax
import jax.numpy as jnp
import rocm_canary
from absl.testing import parameterized
from host_case import HostCase, main
from jax._src import test_util as jtu

SHAPES = [(1,), (1025,), (8, 33), (2, 3, 64)]


class DeviceTest(HostCase):
    def onDevice(self, function, *operands):
        device = jax.devices()[0]
        result = jax.jit(function)(*jax.device_put(operands, device))
        self.assertEqual(result.devices(), {device})
        return result

    @parameterized.product(shape=SHAPES)
    def testSoftmax(self, shape):
        x = self.floats(*shape)
        self.assertClose(self.onDevice(jax.nn.softmax, x), rocm_canary.softmax(x))

    @parameterized.product(shape=SHAPES)
    def testCumsum(self, shape):
        x = self.rng().randint(-1000, 1000, shape, "int32")
        on_device = self.onDevice(lambda x: jnp.cumsum(x, axis=-1, dtype=x.dtype), x)
        self.assertArraysEqual(on_device, rocm_canary.cumsum(x))

    @parameterized.product(size=[8, 96])
    def testMatmul(self, size):
        x = self.rng().randint(-9, 9, (size, size)).astype("float32")
        sums = self.onDevice(lambda x: x @ jnp.triu(jnp.ones_like(x)), x)
        self.assertArraysEqual(sums, rocm_canary.cumsum(x))

    @parameterized.product(shape=SHAPES)
    def testHipKernel(self, shape):
        if not jtu.test_device_matches(["rocm"]):
            self.skipTest("needs an AMD GPU")
        if not rocm_canary.has_hip_kernel:
            self.skipTest("the wheel was built without a HIP toolchain")
        x, y = self.floats(2, *shape)
        self.assertClose(self.onDevice(lambda x, y: rocm_canary.axpy(3, x, y), x, y), 3 * x + y)


if __name__ == "__main__":
    main()
