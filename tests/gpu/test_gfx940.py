import pickle

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
from fp8ufuncs import gfx940
from reference import CODES, SPECS, bits
from support import LENGTHS, assert_codes, assert_values, boundaries

pytestmark = pytest.mark.usefixtures("target")

FORMATS = {"fp8": SPECS["e4m3fnuz"], "bf8": SPECS["e5m2fnuz"]}
NAMES = [name for name in dir(gfx940) if name.startswith("cvt_")]
each_format = pytest.mark.parametrize("kind", FORMATS)
each_mode = pytest.mark.parametrize("mode", ["", "_sat"])


def random_words(rng, shape):
    return rng.integers(2**32, size=shape, dtype=np.uint32)


def byte(words, index):
    return (words >> 8 * np.asarray(index, np.uint32) & 0xFF).astype(np.uint8)


def with_byte(words, index, codes):
    shift = 8 * np.asarray(index, np.uint32)
    return words & ~(np.uint32(0xFF) << shift) | codes.astype(np.uint32) << shift


def selectors(rng, choices, shape):
    return [*range(choices), np.int8(1), rng.integers(choices, size=shape)]


def arguments_for(name, length=5):
    """Returns a ufunc's arguments but for its selector, and how many choices the selector has."""
    x, words = np.linspace(-9, 9, length, dtype="f4"), np.arange(length, dtype="u4") * 0x12345679
    if "_sr_" in name:
        return [x, words, words[::-1]], 4
    if name.startswith(("cvt_pk_fp8", "cvt_pk_bf8")):
        return [x, x[::-1], words], 2
    return [words], 2 if "_pk_" in name else 4


def test_there_are_twelve_true_ufuncs_that_pickle():
    assert len(NAMES) == 12
    for name in NAMES:
        ufunc = getattr(gfx940, name)
        assert isinstance(ufunc, np.ufunc) and ufunc.__name__ == name
        assert pickle.loads(pickle.dumps(ufunc)) is ufunc


@each_format
def test_decoding_every_code_in_every_byte(rng, kind):
    spec = FORMATS[kind]
    words = f8.pack(rng.permuted(np.tile(CODES, (4, 1)), axis=1).T.view(spec.dtype))[:, 0]
    for selector in selectors(rng, 4, 256):
        result = getattr(gfx940, f"cvt_f32_{kind}")(words, selector)
        assert result.dtype == np.float32
        assert_values(result, spec.values[byte(words, selector)])
    for selector in selectors(rng, 2, 256):
        low, high = getattr(gfx940, f"cvt_pk_f32_{kind}")(words, selector)
        assert_values(low, spec.values[byte(words, 2 * selector)])
        assert_values(high, spec.values[byte(words, 2 * selector + 1)])
    assert bits(getattr(gfx940, f"cvt_f32_{kind}")(0x80, 0)) == 0xFFC00000


@each_format
@each_mode
def test_packing_every_boundary(rng, kind, mode):
    spec = FORMATS[kind]
    a = boundaries(spec, np.float32)
    b, old = rng.permutation(a), random_words(rng, a.shape)
    for selector in selectors(rng, 2, a.shape):
        expected = with_byte(old, 2 * selector, spec.round(a, bool(mode)))
        expected = with_byte(expected, 2 * selector + 1, spec.round(b, bool(mode)))
        result = getattr(gfx940, f"cvt_pk_{kind}_f32{mode}")(a, b, old, selector)
        assert_array_equal(result, expected, strict=True)


@each_format
@each_mode
def test_stochastic_rounding(rng, kind, mode):
    spec = FORMATS[kind]
    spread = rng.standard_normal(5000) * 2.0 ** rng.integers(-45, 20, 5000)
    x = np.concatenate([boundaries(spec, np.float32), spread.astype(np.float32)])
    old = random_words(rng, x.shape)
    for seed in (0, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, random_words(rng, x.shape)):
        codes = spec.round_stochastically(x, seed, bool(mode))
        for selector in selectors(rng, 4, x.shape):
            result = getattr(gfx940, f"cvt_sr_{kind}_f32{mode}")(x, seed, old, selector)
            assert_array_equal(result, with_byte(old, selector, codes), strict=True)


@pytest.mark.parametrize(
    ("x", "seed", "code"),
    [(0x3F880000, 0x80000000, 0x41), (0x3FF80000, 0x80000000, 0x48), (0x39800000, 0xFFFFFFFF, 1)],
)
def test_the_documented_probes(x, seed, code):
    assert gfx940.cvt_sr_fp8_f32(np.uint32(x).view(np.float32), seed, 0, 0) == code


@pytest.mark.parametrize("name", NAMES)
def test_lengths_and_broadcasting_match_single_calls(rng, name):
    ufunc = getattr(gfx940, name)
    arguments, choices = arguments_for(name, 40)
    singles = [[ufunc(*each, s) for each in zip(*arguments, strict=True)] for s in range(choices)]
    singles = np.array(singles)
    for length in LENGTHS:
        index, chosen = rng.integers(40, size=length), rng.integers(choices, size=length)
        result = ufunc(*(each[index] for each in arguments), chosen)
        assert_codes(np.transpose(result), singles[chosen, index])
    every = ufunc(*arguments, np.arange(choices)[:, None])
    assert_codes(np.moveaxis(every, 0, -1) if ufunc.nout == 2 else every, singles)


def test_filling_words_in_place(rng):
    x = rng.standard_normal((5000, 4), np.float32)
    words = np.zeros(5000, np.uint32)
    gfx940.cvt_pk_fp8_f32(x[:, 0], x[:, 1], words, 0, out=words)
    gfx940.cvt_pk_fp8_f32(x[:, 2], x[:, 3], words, True, out=words)
    assert_codes(f8.unpack(words, f8.fp8_e4m3fnuz), FORMATS["fp8"].round(x).ravel())


@pytest.mark.parametrize("name", NAMES)
def test_selectors_out_of_range(name):
    arguments, choices = arguments_for(name)
    message = f"_sel must be from 0 to {choices - 1}, not "
    for bad in (
        choices,
        -1,
        256,
        2**32,
        2**62,
        np.uint8(choices),
        np.uint64(2**63),
        np.int64(2**32),
    ):
        with pytest.raises(ValueError, match=message):
            getattr(gfx940, name)(*arguments, bad)
    with pytest.raises(ValueError, match=f"{message}7"):
        getattr(gfx940, name)(*arguments, [0, 1, 0, 7, 1])
    for bad in (1.0, np.ones(5), np.float32(1), "1"):
        with pytest.raises(TypeError, match="must be an integer"):
            getattr(gfx940, name)(*arguments, bad)


def test_word_types():
    expected = gfx940.cvt_sr_fp8_f32(1.1, 0xF0000000, 0xFFEEDDCC, 1)
    seed, old = np.uint32(0xF0000000), np.uint32(0xFFEEDDCC)
    for dtype in ("u4", "i4", ">u4", ">i4"):
        words = np.array([seed, old]).view("i4" if "i" in dtype else "u4").astype(dtype)
        assert gfx940.cvt_sr_fp8_f32(1.1, words[:1], words[1:], 1) == expected
    assert gfx940.cvt_f32_fp8(np.uint8(0x40), 0) == 1
    for bad in (1.0, *(np.ones(2, dtype) for dtype in ("f4", "f8", "i8", "u8", "i2", "?", "O"))):
        with pytest.raises(TypeError, match="`src` must be uint32, int32 or a Python int"):
            gfx940.cvt_f32_fp8(bad, 0)
        with pytest.raises(TypeError, match="`old` must be"):
            gfx940.cvt_pk_fp8_f32(1, 2, bad, 0)
    with pytest.raises(TypeError, match=r"not int64: convert .* np\.array\(words, np\.uint32\)"):
        gfx940.cvt_f32_fp8([0x40], 0)
    for bad in (2**32, -1):
        with pytest.raises(OverflowError):
            gfx940.cvt_f32_fp8(bad, 0)


def test_float_operands_are_float32_registers():
    for dtype in (np.float16, bfloat16, f8.fp8_e5m2, np.int8, ">f4"):
        assert gfx940.cvt_pk_fp8_f32(np.ones(1, dtype), 2, 0, 0) == 0x4840
    assert gfx940.cvt_pk_fp8_f32(1.0625 + 2**-40, 0, 0, 0) == 0x40  # a tie, once it is a float32
    for bad in (np.ones(2), np.float64(1), np.ones(2, np.int32), 1j):
        with pytest.raises(TypeError, match="`a` must be float32"):
            gfx940.cvt_pk_fp8_f32(bad, 0, 0, 0)
