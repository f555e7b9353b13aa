"""One of these cases writes past a heap block. Only a sanitizer notices."""

import numpy as np
import rocm_canary
from host_case import HostCase, main


class HeapOverflowTest(HostCase):
    def testCumsum(self):
        x = self.floats(8)
        self.assertClose(rocm_canary.cumsum(x), np.cumsum(x))

    def testOverflow(self):
        self.assertEqual(rocm_canary.library.RocmCanaryOverflowHeap(), 1)

    def testSoftmax(self):
        self.assertClose(np.sum(rocm_canary.softmax(self.floats(8))), 1)


if __name__ == "__main__":
    main()
