"""What the canary's suites share."""

import jax
import numpy as np
from absl.testing import absltest
from jax._src import test_util as jtu

jax.config.parse_flags_with_absl()


class HostCase(jtu.JaxTestCase):
    """Runs on the CPU device whatever the backend, because the handlers are host code."""

    def setUp(self):
        super().setUp()
        self.enter_context(jax.default_device(jax.devices("cpu")[0]))

    def floats(self, *shape):
        return jtu.rand_default(self.rng())(shape, np.float32)

    def assertClose(self, actual, expected):
        self.assertEqual(actual.shape, np.shape(expected))
        self.assertAllClose(actual, expected, atol=2e-5, rtol=2e-5, check_dtypes=False)


def main():
    absltest.main(testLoader=jtu.JaxTestLoader())
