"""gfx12 and PTX. test_gfx940.py covers the mechanism that they share."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fp8ufuncs import gfx12, ptx
from fp8ufuncs._gpu import families
from reference import CODES, SPECS, bits
from support import LENGTHS, assert_values, boundaries

pytestmark = pytest.mark.usefixtures("target")

GFX12 = [("fp8", SPECS["e4m3fn"], 0xFF), ("bf8", SPECS["e5m2"], 0xFE)]
PTX = [("e4m3", SPECS["e4m3fn"]), ("e5m2", SPECS["e5m2"])]


def public_names(module):
    return [name for name in dir(module) if not name.startswith("_")]


def test_they_are_ufuncs_that_pickle():
    for module, family in [(gfx12, families.GFX12), (ptx, families.PTX)]:
        assert public_names(module) == sorted(family)
        for ufunc in (getattr(module, name) for name in public_names(module)):
            assert isinstance(ufunc, np.ufunc) and pickle.loads(pickle.dumps(ufunc)) is ufunc


@pytest.mark.parametrize(("kind", "spec", "nan"), GFX12)
@pytest.mark.parametrize("mode", ["", "_sat"])
def test_gfx12_encodes(rng, kind, spec, nan, mode):
    x = boundaries(spec, np.float32)
    seeds = rng.integers(2**32, size=x.shape, dtype=np.uint32)

    def expected(codes):
        codes = np.where(np.isinf(x), spec.round(x), codes)
        return np.where(np.isnan(x), nan, codes).astype(np.uint32)

    nearest = expected(spec.round(x, bool(mode)))
    result = getattr(gfx12, f"cvt_pk_{kind}_f32{mode}")(x, x[::-1], 0x12345678, 1)
    assert_array_equal(result, nearest[::-1] << 24 | nearest << 16 | 0x5678)
    result = getattr(gfx12, f"cvt_sr_{kind}_f32{mode}")(x, seeds, 0x12345678, 1)
    assert_array_equal(
        result, expected(spec.round_stochastically(x, seeds, bool(mode))) << 8 | 0x12340078
    )


@pytest.mark.parametrize(("kind", "spec", "nan"), GFX12)
def test_gfx12_decodes(kind, spec, nan):
    words = CODES.astype(np.uint32) << 16 | CODES[::-1].astype(np.uint32) << 24 | 0xFFFF
    assert_values(getattr(gfx12, f"cvt_f32_{kind}")(words, 2), spec.values)
    assert_values(getattr(gfx12, f"cvt_pk_f32_{kind}")(words, 1), [spec.values, spec.values[::-1]])


@pytest.mark.parametrize(("kind", "spec"), PTX)
def test_ptx_packs_a_high_and_saturates(rng, kind, spec):
    x = boundaries(spec, np.float32)
    codes = np.where(np.isnan(x), 0x7F, spec.round(x, saturate=True)).astype(np.uint16)
    for length in LENGTHS:
        a, b = rng.integers(len(x), size=(2, length))
        result = getattr(ptx, f"cvt_{kind}x2_f32")(x[a], x[b])
        assert_array_equal(result, codes[a] << 8 | codes[b], strict=True)


@pytest.mark.parametrize(("kind", "spec"), PTX)
def test_ptx_unpacks_every_pair(kind, spec):
    halves = np.where(np.isnan(spec.values), 0x7FFF, bits(spec.values.astype("f2"))).astype("u4")
    expected, pairs = (halves[:, None] << 16 | halves).ravel(), np.arange(2**16, dtype=np.uint16)
    ufunc = getattr(ptx, f"cvt_f16x2_{kind}x2")
    assert_array_equal(ufunc(pairs), expected, strict=True)
    assert_array_equal(ufunc(pairs.view(np.int16)[::-7]), expected[::-7])
    assert ufunc(0xB840) == expected[0xB840]
    with pytest.raises(ValueError, match="from 0 to 65535, not 65536"):
        ufunc(2**16)
    with pytest.raises(TypeError, match="uint16, int16 or a Python int"):
        ufunc(pairs.astype(np.uint32))
