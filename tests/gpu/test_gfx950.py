"""gfx950's conversions with a scale. test_other_gpus.py has those without."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
from fp8ufuncs import gfx950
from reference import ALL_SPECS, CODES, bits, widen
from support import LENGTHS, assert_codes, assert_values, boundaries, recorded_flags

pytestmark = pytest.mark.usefixtures("target")

SUFFIXES = {"fp8": "e4m3fn", "bf8": "e5m2", "fp6": "e2m3fn", "bf6": "e3m2fn", "fp4": "e2m1fn"}
SPECS = {kind: ALL_SPECS[suffix] for kind, suffix in SUFFIXES.items()}
NAN_CODES = {"fp8": 0xFF, "bf8": 0xFE}
FIELDS = np.arange(256, dtype=np.uint32)
each_six = pytest.mark.parametrize("kind", ["fp6", "bf6"])


def instruction(name):
    return getattr(gfx950, f"cvt_scalef32_{name}")


def random_words(rng, shape):
    return rng.integers(2**32, size=shape, dtype=np.uint32)


def scales_with(rng, fields):
    """Scales with these exponent fields, and random signs and fractions, which must not matter."""
    return (random_words(rng, fields.shape) & 0x807FFFFF | fields << 23).view(np.float32)


def factor(scale):
    field = bits(scale) >> 23 & 0xFF
    return np.where(field == 255, np.nan, 2.0 ** (field.astype(int) - 127))


def products(spec, codes, scale):
    with np.errstate(over="ignore"):
        return np.float32(spec.values[codes] * factor(scale))


def encoded(kind, x, scale, seed=None, saturate=False):
    """The codes for the exact quotients, which float64 holds."""
    spec, quotient = SPECS[kind], np.copysign(widen(x) / factor(scale), widen(x))
    if not spec.has_nan:
        quotient = np.where(np.isnan(quotient), np.copysign(np.inf, quotient), quotient)
    if seed is None:
        codes = spec.round(quotient, saturate)
    else:
        codes = spec.round_stochastically(quotient, seed, saturate)
    return np.where(np.isnan(quotient), NAN_CODES.get(kind, 0), codes).astype(np.uint32)


def inputs(rng, spec):
    """For every scale, this gives some boundaries, the extremes of float32, and random bits.

    A vector of finite values takes a shorter way, so all of these come again without the others.
    """
    edges, powers = widen(boundaries(spec, np.float32)), 2.0 ** (FIELDS.astype(int) - 127)
    with np.errstate(over="ignore"):
        near = np.float32(rng.choice(edges, (256, 56)) * powers[:, None])
    ends = np.uint32([0, 1, 0x400000, 0x7FFFFF, 0x800000, 0x7F7FFFFF, 0x7F800000, 0x7F800001])
    ends = np.tile(np.concatenate([ends, ends | 1 << 31]), (256, 1))
    x = np.hstack([bits(near), ends, random_words(rng, (256, 24))]).view(np.float32)
    x = np.vstack([x, np.where(np.isfinite(x), x, np.float32(1))])
    return x, scales_with(rng, np.tile(FIELDS[:, None], (2, x.shape[1])))


def replaced(old, field, width, selector):
    shift = (width * selector).astype(np.uint32)
    return old & ~(np.uint32(2**width - 1) << shift) | field << shift


@pytest.mark.parametrize(("kind", "width"), [("fp8", 8), ("bf8", 8), ("fp4", 4)])
def test_decoding_every_byte_under_every_scale(rng, kind, width):
    spec, shape = SPECS[kind], (256, 256)
    scale, selector = scales_with(rng, FIELDS)[:, None], rng.integers(16 // width, size=shape)
    low, high = CODES & 2**width - 1, CODES[::-1] >> 8 - width
    src = replaced(random_words(rng, shape), low | np.uint32(high) << width, 2 * width, selector)
    with recorded_flags() as flags:
        results = instruction(f"pk_f32_{kind}")(src, scale, selector)
    assert not flags and results[0].dtype == np.float32
    assert_values(results, [products(spec, low, scale), products(spec, high, scale)])
    for place, expected in enumerate(results if width == 8 else ()):
        assert_codes(instruction(f"f32_{kind}")(src, scale, 2 * selector + place), expected)


@pytest.mark.parametrize("kind", NAN_CODES)
@pytest.mark.parametrize("mode", ["", "_sat"])
def test_encoding_to_eight_bits(rng, kind, mode):
    a, scale = inputs(rng, SPECS[kind])
    b, (old, seed) = a[:, ::-1], random_words(rng, (2, *a.shape))
    half, byte = rng.integers(2, size=a.shape), rng.integers(4, size=a.shape)
    with recorded_flags() as flags:
        nearest = instruction(f"pk_{kind}_f32{mode}")(a, b, scale, old, half)
        stochastic = instruction(f"sr_{kind}_f32{mode}")(a, seed, scale, old, byte)
    assert not flags
    low, high = (encoded(kind, x, scale, saturate=bool(mode)) for x in (a, b))
    assert_array_equal(nearest, replaced(old, low | high << 8, 16, half), strict=True)
    codes = encoded(kind, a, scale, seed, bool(mode))
    assert_array_equal(stochastic, replaced(old, codes, 8, byte), strict=True)


def test_encoding_to_four_bits(rng):
    a, scale = inputs(rng, SPECS["fp4"])
    b, (old, seed) = a[:, ::-1], random_words(rng, (2, *a.shape))
    byte = rng.integers(4, size=a.shape)
    pair = encoded("fp4", a, scale) | encoded("fp4", b, scale) << 4
    result = instruction("pk_fp4_f32")(a, b, scale, old, byte)
    assert_array_equal(result, replaced(old, pair, 8, byte), strict=True)
    next_seed = seed << 1 ^ np.where(seed >> 31, np.uint32(197), np.uint32(0))
    pair = encoded("fp4", a, scale, seed) | encoded("fp4", b, scale, next_seed) << 4
    result = instruction("sr_pk_fp4_f32")(a, b, seed, scale, old, byte)
    assert_array_equal(result, replaced(old, pair, 8, byte), strict=True)


def stream_of(codes):
    """Six words for each row of 32 codes."""
    each_bit = np.unpackbits(np.uint8(codes)[..., None], axis=-1, count=6, bitorder="little")
    rows = each_bit.reshape(*codes.shape[:-1], 192)
    return np.packbits(rows, axis=-1, bitorder="little").view("<u4")


@each_six
def test_encoding_to_six_bits(rng, kind):
    x, scale = (each.reshape(-1, 32) for each in inputs(rng, SPECS[kind]))
    expected, ufunc = stream_of(encoded(kind, x, scale)), instruction(f"2xpk16_{kind}_f32")
    assert ufunc.signature == "(16),(16),()->(6)"
    assert_array_equal(ufunc(x[:, 0::2], x[:, 1::2], scale[:, 0]), expected, strict=True)
    for length in LENGTHS:
        rows = rng.integers(len(x), size=length)
        a, b = (np.ascontiguousarray(x[rows, first::2]) for first in (0, 1))
        assert_array_equal(ufunc(a, b, scale[rows, 0]), expected[rows])


@each_six
def test_decoding_six_bits(rng, kind):
    codes = rng.permuted(np.tile(CODES[:64], (256, 1)), axis=1).reshape(-1, 32)
    src, scale = stream_of(codes), scales_with(rng, np.repeat(FIELDS, 2))
    expected, ufunc = products(SPECS[kind], codes, scale[:, None]), instruction(f"pk32_f32_{kind}")
    assert ufunc.signature == "(6),()->(32)"
    assert_values(ufunc(src, scale), expected)
    for length in LENGTHS:
        rows = rng.integers(len(src), size=length)
        assert_values(ufunc(src[rows].view(np.int32), scale[rows]), expected[rows])


@each_six
def test_rows_in_any_layout(rng, kind):
    pack, unpack = instruction(f"2xpk16_{kind}_f32"), instruction(f"pk32_f32_{kind}")
    q = rng.choice(SPECS[kind].all_codes, (3, 70, 32))
    x, words = 4 * q.astype(np.float32), f8.pack(q)
    a, b = x[..., 0::2], x[..., 1::2]
    assert_codes(pack(a[0, 0], b[0, 0], 4), words[0, 0])
    assert_codes(
        pack(a[0, 0].astype(np.float16), b[0, 0].astype(">f4"), [np.float32(4)] * 9)[8], words[0, 0]
    )
    assert_codes(pack(a[::-1, ::3], b[::-1, ::3], 4.0), words[::-1, ::3])
    assert_codes(pack(a.T, b.T, 4.0, axes=[0, 0, (), 0]), words.T)
    assert_codes(pack(a, b, 4.0, out=np.zeros((3, 70, 12), np.uint32)[..., ::-2]), words)
    assert_codes(unpack(np.asfortranarray(words), 4.0, out=np.empty_like(x, order="F")), x)
    assert unpack(words[:0], 1.0).shape == (0, 70, 32)

    shared = np.zeros((210, 32), np.float32)
    shared.view(np.uint32)[:, :6] = words.reshape(-1, 6)
    assert_codes(unpack(shared.view(np.uint32)[::-1, :6], 4.0, out=shared), x.reshape(-1, 32)[::-1])
    with pytest.raises(ValueError, match="size 15 is different from 16"):
        pack(a[..., 1:], b[..., 1:], 1.0)
    with pytest.raises(TypeError, match="`scale` must be float32"):
        unpack(words, np.ones(1))


@given(st.floats(width=32), st.integers(0, 2**32 - 1), st.sampled_from(sorted(NAN_CODES)))
def test_a_scale_of_one_changes_nothing(x, seed, kind):
    for mode in ("", "_sat"):
        plain = getattr(gfx950, f"cvt_sr_{kind}_f32{mode}")(x, seed, 7, 2)
        assert instruction(f"sr_{kind}_f32{mode}")(x, seed, 1.0, 7, 2) == plain


def test_filling_words_in_place_as_mxfp4_does(rng):
    x = rng.standard_normal((200, 32), np.float32)
    qa, words = f8.quantize(x, "mxfp4"), np.zeros((200, 4), np.uint32)
    for byte in range(4):
        a, b = x[:, 2 * byte :: 8], x[:, 2 * byte + 1 :: 8]
        gfx950.cvt_scalef32_pk_fp4_f32(a, b, qa.scales, words, byte, out=words)
    assert_codes(words.view(np.uint8), qa.packed)


def test_selectors_are_checked():
    with pytest.raises(ValueError, match="byte_sel must be from 0 to 3, not 4"):
        gfx950.cvt_scalef32_sr_pk_fp4_f32(1, 2, 3, 4, 5, 4)
    with pytest.raises(ValueError, match="word_sel must be from 0 to 1, not 2"):
        gfx950.cvt_scalef32_pk_f32_fp8(1, 1.0, 2)
