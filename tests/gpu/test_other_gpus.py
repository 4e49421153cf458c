"""gfx12, PTX, and gfx950 without scales. test_gfx940.py covers the mechanism that they share."""

import pickle

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
from fp8ufuncs import gfx12, gfx950, ptx
from fp8ufuncs._gpu import families
from reference import CODES, NARROW_SPECS, SPECS, bits, widen
from support import LENGTHS, assert_values, boundaries

pytestmark = pytest.mark.usefixtures("target")

GFX12 = [("fp8", SPECS["e4m3fn"], 0xFF), ("bf8", SPECS["e5m2"], 0xFE)]
PTX = [("e4m3", SPECS["e4m3fn"]), ("e5m2", SPECS["e5m2"])]
PTX += [(suffix.removesuffix("fn"), spec) for suffix, spec in NARROW_SPECS.items()]
each_family = pytest.mark.parametrize("family", [gfx12, gfx950], ids=["gfx12", "gfx950"])


def public_names(module):
    return [name for name in dir(module) if not name.startswith("_")]


def test_they_are_ufuncs_that_pickle():
    for module, family in [(gfx12, families.GFX12), (gfx950, families.GFX950), (ptx, families.PTX)]:
        assert public_names(module) == sorted(family)
        for ufunc in (getattr(module, name) for name in public_names(module)):
            assert isinstance(ufunc, np.ufunc) and pickle.loads(pickle.dumps(ufunc)) is ufunc


def test_gfx942_is_gfx940():
    from fp8ufuncs.gfx942 import cvt_f32_fp8

    assert f8.gfx942 is f8.gfx940 and cvt_f32_fp8 is f8.gfx940.cvt_f32_fp8


@each_family
@pytest.mark.parametrize(("kind", "spec", "nan"), GFX12)
@pytest.mark.parametrize("mode", ["", "_sat"])
def test_amd_encodes(rng, family, kind, spec, nan, mode):
    x = boundaries(spec, np.float32)
    seeds = rng.integers(2**32, size=x.shape, dtype=np.uint32)

    def expected(codes):
        codes = np.where(np.isinf(x) & (family is gfx12), spec.round(x), codes)
        return np.where(np.isnan(x), nan, codes).astype(np.uint32)

    nearest = expected(spec.round(x, bool(mode)))
    result = getattr(family, f"cvt_pk_{kind}_f32{mode}")(x, x[::-1], 0x12345678, 1)
    assert_array_equal(result, nearest[::-1] << 24 | nearest << 16 | 0x5678)
    result = getattr(family, f"cvt_sr_{kind}_f32{mode}")(x, seeds, 0x12345678, 1)
    assert_array_equal(
        result, expected(spec.round_stochastically(x, seeds, bool(mode))) << 8 | 0x12340078
    )


@each_family
@pytest.mark.parametrize(("kind", "spec", "nan"), GFX12)
def test_amd_decodes(family, kind, spec, nan):
    words = CODES.astype(np.uint32) << 16 | CODES[::-1].astype(np.uint32) << 24 | 0xFFFF
    assert_values(getattr(family, f"cvt_f32_{kind}")(words, 2), spec.values)
    assert_values(getattr(family, f"cvt_pk_f32_{kind}")(words, 1), [spec.values, spec.values[::-1]])


def field_width(spec):
    return 4 if spec.bits == 4 else 8


def assert_packs_a_high(rng, ufunc, x, codes, width):
    codes = codes.astype(f"u{width // 4}")
    assert_array_equal(ufunc(x, x[::-1]), codes << width | codes[::-1], strict=True)
    for length in LENGTHS:
        a, b = rng.integers(len(x), size=(2, length))
        assert_array_equal(ufunc(x[a], x[b]), codes[a] << width | codes[b], strict=True)


@pytest.mark.parametrize(("kind", "spec"), PTX)
def test_ptx_packs_a_high_and_saturates(rng, kind, spec):
    x = boundaries(spec, np.float32)
    codes = np.where(np.isnan(x), spec.sign_bit - 1, spec.round(x, saturate=True))
    assert_packs_a_high(rng, getattr(ptx, f"cvt_{kind}x2_f32"), x, codes, field_width(spec))


def test_ptx_rounds_magnitudes_to_powers_of_two(rng):
    x, powers = boundaries(SPECS["e8m0fnu"], np.float32), 2.0 ** np.arange(-127, 128)
    down = np.searchsorted(powers, np.abs(widen(x)), "right") - 1
    up = np.searchsorted(powers, np.abs(widen(x)), "left")
    for ufunc, places in [(ptx.cvt_rz_ue8m0x2_f32, down), (ptx.cvt_rp_ue8m0x2_f32, up)]:
        assert_packs_a_high(rng, ufunc, x, np.where(np.isnan(x), 0xFF, places.clip(0, 0xFE)), 8)


@pytest.mark.parametrize(
    ("name", "spec", "dtype"),
    [
        *((f"cvt_f16x2_{kind}x2", spec, np.float16) for kind, spec in PTX),
        ("cvt_bf16x2_ue8m0x2", SPECS["e8m0fnu"], bfloat16),
    ],
)
def test_ptx_unpacks_every_pair(name, spec, dtype):
    ufunc, width = getattr(ptx, name), field_width(spec)
    values, count = spec.values[: 2**width], 4**width
    halves = np.where(np.isnan(values), 0x7FFF, bits(values.astype(dtype))).astype("u4")
    expected = (halves[:, None] << 16 | halves).ravel()
    pairs = np.arange(count, dtype=f"u{width // 4}")
    assert_array_equal(ufunc(pairs), expected, strict=True)
    assert_array_equal(ufunc(pairs.view(f"i{width // 4}")[::-7]), expected[::-7])
    assert ufunc(0xB840 % count) == expected[0xB840 % count]
    with pytest.raises(ValueError, match=f"from 0 to {count - 1}, not {count}"):
        ufunc(count)
    with pytest.raises(TypeError, match=f"uint{2 * width}, int{2 * width} or a Python int"):
        ufunc(pairs.astype(f"u{width // 2}"))
