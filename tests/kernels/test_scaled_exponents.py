"""Kernels divide by a power of two by moving a format's exponents, which must not wrap around."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import fp8ufuncs as f8
from reference import ALL_SPECS, widen
from support import assert_codes

SIGNED = {suffix: spec for suffix, spec in ALL_SPECS.items() if spec.signed}


@pytest.mark.parametrize("spec", SIGNED.values(), ids=SIGNED)
@pytest.mark.parametrize("dtype", [bfloat16, np.float32])
def test_zeros_beside_a_tiny_or_a_huge_peak(target, spec, dtype):
    shares = np.tile([1, 0, -0.0, -0.3, 2.0**-9, 2.0**-60, 2.0**-250, 0], 16)
    # One at a time, as one tiny scale would send its neighbours another way too.
    for exponent in (*range(-126, -80, 3), *range(97, 128)):
        x = (shares * 2.0**exponent).astype(dtype)
        for block in (32, 64):
            qa = f8.quantize(x, spec.dtype, block=block, scale_dtype=f8.fp8_e8m0fnu)
            quotients = widen(x) / widen(qa.scales).repeat(block)
            assert_codes(qa.codes, spec.round(quotients, saturate=True))
