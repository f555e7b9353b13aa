"""Sixty cases, of which one aborts, one segfaults and one hangs, all in native code."""

import numpy as np
import rocm_canary
from absl.testing import parameterized
from host_case import HostCase, main


class CrashDemoTest(HostCase):
    @parameterized.parameters(range(19))
    def testAxpy(self, seed):
        x, y = np.random.default_rng(seed).random((2, 8), np.float32)
        self.assertClose(rocm_canary.axpy(2, x, y), 2 * x + y)

    def testAbort(self):
        rocm_canary.library.RocmCanaryDoubleFree()

    @parameterized.parameters(range(19))
    def testCumsum(self, seed):
        x = np.random.default_rng(seed).random(8, np.float32)
        self.assertClose(rocm_canary.cumsum(x), np.cumsum(x))

    def testHang(self):
        rocm_canary.library.RocmCanaryWaitForever()

    def testSegfault(self):
        rocm_canary.library.RocmCanaryReadUnmapped()

    @parameterized.parameters(range(19))
    def testSoftmax(self, seed):
        x = np.random.default_rng(seed).random(8, np.float32)
        self.assertClose(rocm_canary.softmax(x), np.exp(x) / np.exp(x).sum())


if __name__ == "__main__":
    main()
