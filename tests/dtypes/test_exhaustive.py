import numpy as np
import pytest

import fp8ufuncs as f8
from reference import bits
from support import cast

pytestmark = pytest.mark.exhaustive


def test_every_float32(spec):
    low = np.arange(65536, dtype=np.uint32)
    for first in range(0, 65536, 256):
        x = (np.arange(first, first + 256, dtype=np.uint32)[:, None] << 16 | low).view(np.float32)
        # Rounding is monotonic, so if the reference agrees at both ends of a run, it agrees within.
        start, second, last = spec.round(x[:, [0, 1, -1]]).T
        assert np.array_equal(second, last)
        expected = np.repeat(second[:, None], 65536, axis=1)
        expected[:, 0] = start

        assert np.array_equal(bits(cast(x, spec.ml_dtype)), expected), hex(first)
        for target in f8.runtime.available_targets():
            f8.runtime.set_target(target)
            assert np.array_equal(bits(cast(x, spec.dtype)), expected), (target, hex(first))
