import numpy as np
import pytest

import fp8ufuncs as f8
from fp8ufuncs._base.modes import Mode
from fp8ufuncs._dtypes.converter import Converter
from fp8ufuncs._native.parameters import AnyConversion
from reference import bits
from reference_convert import DETERMINISTIC
from support import cast, quietly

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


@pytest.mark.parametrize("rounding", DETERMINISTIC)
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "int8"])
def test_every_float32_to_a_shorter_type(dtype, rounding):
    """The general kernel, which other tests check, gives the results at the ends of each run."""
    dtype, low = np.dtype(dtype), np.arange(4096, dtype=np.uint32)
    general = AnyConversion(np.dtype("f4"), dtype, Mode(rounding))
    slow = Converter(
        np.dtype("f4"), dtype, Mode(rounding), "convert", general, read_as=np.dtype("f4")
    )
    for first in range(0, 2**20, 256):
        x = (np.arange(first, first + 256, dtype=np.uint32)[:, None] << 12 | low).view(np.float32)
        start, second, last = bits(slow.convert(x[:, [0, 1, -1]])[0]).T
        assert np.array_equal(second, last)
        for target in f8.runtime.available_targets()[1:]:
            f8.runtime.set_target(target)
            found = bits(quietly(f8.convert, x, dtype, rounding=rounding))
            assert np.array_equal(found[:, 0], start), (target, hex(first))
            assert (found[:, 1:] == second[:, None]).all(), (target, hex(first))
