"""The value of every cast. native/test_strides.py covers how the arrays lie in memory."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from ml_dtypes import bfloat16
from numpy.exceptions import ComplexWarning
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
from reference import ALL_SPECS, CODES, bits
from support import LENGTHS, assert_codes, assert_values, boundaries, cast, recorded_flags

pytestmark = pytest.mark.usefixtures("target")

INTEGERS = [np.dtype(character) for character in "bBhHiIlLqQ"]
VECTOR_FLOATS = [np.float16, bfloat16, np.float32, np.float64]


def flags_of_cast(x, dtype):
    with recorded_flags() as flags:
        x.astype(dtype)
    return flags


def assert_encodes(spec, x):
    q = cast(x, spec.dtype)
    assert_codes(q, spec.round(x))
    assert_codes(q, cast(x, spec.ml_dtype))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_every_16_bit_float(spec, dtype):
    assert_encodes(spec, np.arange(65536, dtype=np.uint16).view(dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_boundaries(spec, dtype):
    assert_encodes(spec, boundaries(spec, dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_single_bit_breaks_a_tie(spec, dtype):
    ties = bits(spec.midpoints.astype(dtype))[:, None]
    last_bits = 1 << np.arange(np.finfo(dtype).nmant, dtype=ties.dtype)
    assert_encodes(spec, np.concatenate([ties + last_bits, ties - last_bits]).view(dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_with_any_single_payload_bit(spec, dtype):
    infinities = bits(np.array([[np.inf], [-np.inf]], dtype))
    x = (infinities | 1 << np.arange(np.finfo(dtype).nmant, dtype=infinities.dtype)).view(dtype)
    assert_encodes(spec, x)


def test_float64_of_every_exponent(spec, rng):
    fractions = rng.integers(2**52, size=(8, 1), dtype=np.uint64)
    assert_encodes(spec, (np.arange(4096, dtype=np.uint64) << 52 | fractions).view(np.float64))


def test_long_double_is_rounded_once(spec):
    x = boundaries(spec, np.longdouble)
    assert_codes(cast(x, spec.dtype), spec.round(x))


@given(x=arrays(st.sampled_from([np.float32, np.float64]), st.integers(0, 150)))
def test_any_floats(x):
    for spec in ALL_SPECS.values():
        assert_codes(cast(x, spec.dtype), spec.round(x))


@pytest.mark.parametrize("dtype", VECTOR_FLOATS)
def test_one_special_anywhere_changes_only_itself_and_is_reported(spec, dtype):
    large = 65504 if dtype is np.float16 else 3.3e38
    for special in (np.nan, np.inf, -np.inf, large, -large, -0.0):
        for length in (5, 64, 131):
            for position in (0, length // 2, length - 1):
                x = np.ones(length, dtype)
                x[position] = special
                with recorded_flags() as flags:
                    q = x.astype(spec.dtype)
                assert_codes(q, spec.round(x))
                overflow, invalid = spec.flags(x)
                assert ("overflow" in flags, "invalid" in flags) == (overflow.any(), invalid.any())


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.longdouble])
def test_flags_of_each_boundary(spec, dtype):
    x = boundaries(spec, dtype)
    overflow, invalid = spec.flags(x)
    assert flags_of_cast(x[~overflow & ~invalid], spec.dtype) == set()
    for name, values in (("overflow", x[overflow]), ("invalid", x[invalid])):
        for value in values:
            assert flags_of_cast(np.full(5, value), spec.dtype) == {name}


def test_signalling_float16_nan_raises_a_flag_only_if_it_is_lost(spec):
    flags = flags_of_cast(np.full(70, 0x7C01, np.uint16).view(np.float16), spec.dtype)
    assert flags == (set() if spec.has_nan else {"invalid"})


def test_overflow_warns_and_raises_as_for_float16():
    x = np.array([1, 248], np.float32)
    with pytest.warns(RuntimeWarning, match="overflow encountered in cast"):
        x.astype(f8.fp8_e4m3fnuz)
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        x.astype(f8.fp8_e4m3fnuz)


@pytest.mark.parametrize("dtype", INTEGERS, ids=lambda dtype: dtype.char)
def test_from_integers(spec, dtype):
    info = np.iinfo(dtype)
    near = {int(tie) + step for tie in spec.midpoints for step in (-1, 0, 1)} | {*range(300)}
    candidates = {*near, *(-each for each in near), info.min, info.max}
    exact = np.array([each for each in sorted(candidates) if info.min <= each <= info.max], object)
    assert_codes(cast(exact.astype(dtype), spec.dtype), spec.round(exact))


def test_from_bool_of_any_byte(spec):
    assert_codes(cast(CODES.view(bool), spec.dtype), spec.round((CODES != 0) * 1.0))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128, np.clongdouble])
def test_from_complex_warns_and_takes_the_real_part(spec, dtype):
    real = boundaries(spec, np.finfo(dtype).dtype)
    x = np.full(real.shape, 3j, dtype)
    x.real = real
    for _ in range(2):
        with pytest.warns(ComplexWarning):
            assert_codes(cast(x, spec.dtype), spec.round(real))


@pytest.mark.parametrize("dtype", VECTOR_FLOATS)
def test_every_code_to_floats(spec, dtype):
    result = cast(spec.all_bytes, dtype)
    assert_values(result, cast(spec.values, dtype))
    assert_codes(result, cast(spec.code_in(CODES).view(spec.ml_dtype), dtype))
    lossy = dtype is np.float16 and not spec.signed
    assert flags_of_cast(spec.all_bytes, dtype) == ({"overflow"} if lossy else set())


@pytest.mark.parametrize("dtype", [bool, np.longdouble, np.complex64, complex, np.clongdouble])
def test_every_code_to_other_numbers(spec, dtype):
    assert_array_equal(spec.all_bytes.astype(dtype), spec.values.astype(dtype), strict=True)


@pytest.mark.parametrize("dtype", INTEGERS, ids=lambda dtype: dtype.char)
def test_to_integers_truncates_and_reports_what_does_not_fit(spec, dtype):
    info, values, q = np.iinfo(dtype), spec.values, spec.all_bytes
    fits = np.array([np.isfinite(each) and info.min <= int(each) <= info.max for each in values])
    assert_array_equal(q[fits].astype(dtype), np.trunc(values[fits]).astype(dtype), strict=True)
    for value, code in zip(values[~fits], q[~fits], strict=True):
        with recorded_flags() as flags:
            result = np.full(5, code).astype(dtype)
        assert flags == {"invalid"}
        assert result[0] == (0 if np.isnan(value) else info.max if value > 0 else info.min)


@pytest.mark.parametrize("source", ALL_SPECS.values(), ids=ALL_SPECS)
def test_between_formats_ours_and_ml_dtypes(spec, source):
    expected = spec.code_in(CODES) if source is spec else spec.round(source.values)
    for x, dtype in [
        (source.all_bytes, spec.dtype),
        (source.all_bytes, spec.ml_dtype),
        (CODES.view(source.ml_dtype), spec.dtype),
    ]:
        assert_codes(cast(x, dtype), CODES if x.dtype == dtype else expected)
    overflow, invalid = spec.flags(source.values)
    assert flags_of_cast(source.all_bytes[~overflow & ~invalid], spec.dtype) == set()
    for name, codes in (("overflow", CODES[overflow]), ("invalid", CODES[invalid])):
        assert all(flags_of_cast(source.all_bytes[[code]], spec.dtype) == {name} for code in codes)


def test_objects(spec):
    objects = spec.all_bytes.astype(object)
    assert {type(each) for each in objects} == {float}
    assert_codes(objects.astype(spec.dtype), spec.round(spec.values))


@pytest.mark.parametrize("length", LENGTHS)
def test_decoding_any_length(spec, rng, length):
    q = rng.integers(256, size=length, dtype=np.uint8).view(spec.dtype)
    for dtype in (bfloat16, np.float32, np.float64):
        assert_values(q.astype(dtype), spec.decode(q))


def test_a_cast_is_safe_exactly_when_it_keeps_every_value(spec):
    others = [dtype for other in ALL_SPECS.values() for dtype in (other.dtype, other.ml_dtype)]
    for dtype in [bool, *INTEGERS, *VECTOR_FLOATS, np.longdouble, *others]:
        back = cast(cast(spec.all_bytes, dtype), np.float64)
        keeps_signs = np.array_equal(np.signbit(back), np.signbit(spec.values))
        keeps_values = keeps_signs and np.array_equal(back, spec.values, equal_nan=True)
        assert np.can_cast(spec.dtype, dtype) == keeps_values
        if dtype in others[::2]:
            assert np.can_cast(spec.ml_dtype, dtype) == keeps_values
    assert np.can_cast(bool, spec.dtype) == spec.signed
    for dtype in [*INTEGERS, *VECTOR_FLOATS]:
        assert not np.can_cast(dtype, spec.dtype)
        assert np.can_cast(dtype, spec.dtype, "same_kind")
    assert not np.can_cast(spec.dtype, np.int64, "same_kind")
    assert not np.can_cast(np.complex64, spec.dtype, "same_kind")


def test_same_value_casting_never_rounds_silently():
    with pytest.raises((TypeError, ValueError)):
        np.array([0.1]).astype(f8.fp8_e4m3fn, casting="same_value")
    with pytest.raises((TypeError, ValueError)):
        np.array([0.5], f8.fp8_e4m3fn).astype(int, casting="same_value")
