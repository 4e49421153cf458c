import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as stn
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
from reference import ALL_SPECS, CODES, bits, widen
from reference_convert import (
    ALL_TYPES,
    DETERMINISTIC,
    INTEGERS,
    OURS,
    OVERFLOWS,
    ROUNDINGS,
    WIDE,
    Neighbours,
    limits_of,
)
from support import (
    LENGTHS,
    assert_codes,
    assert_values,
    boundaries,
    cast,
    each_fp8,
    quietly,
    recorded_flags,
)


def landmarks(dtype, rng):
    """Values of `dtype` and the ties between them, as longdouble. Our formats give them all."""
    if dtype in OURS:
        return np.concatenate([OURS[dtype].magnitudes, OURS[dtype].midpoints]).astype(np.longdouble)
    if dtype.kind in "iu":
        top = np.longdouble(np.iinfo(dtype).max)
        return np.array([0, 1, 2, top - 1, top, top + 1, top + 2]).repeat(2) + [0, 0.5] * 7
    limits = limits_of(dtype)
    ends = [limits.minexp, limits.minexp + 1, limits.maxexp - 1]
    exponents = [*ends, -1, 0, 7, 24, 30, 31, 53, 54, 62, 63, *rng.integers(-140, 140, 5)]
    halves = 2 ** (limits.nmant + 1)
    counts = np.array(
        [0, 1, 2, 3, halves, halves + 1, halves + 3, 2 * halves - 2, 2 * halves - 1], "g"
    )
    return np.ldexp(counts[:, None], np.array(exponents) - limits.nmant - 1).ravel()


def hard_cases(source, dtype, rng):
    if source.itemsize == 1:
        return CODES.view(source)
    points = landmarks(dtype, rng)
    unsigned = np.dtype(f"u{source.itemsize}")
    if source.kind in "iu":
        limits = np.iinfo(source)
        points = [*map(int, points[points <= limits.max]), limits.max]
        near = {sign * (each + step) for each in points for step in (-1, 0, 1) for sign in (1, -1)}
        x = np.array(sorted(each for each in near if limits.min <= each <= limits.max), source)
    else:
        points = cast(cast(np.append(points, [0, np.inf, np.nan]), float), source)
        x = np.unique(bits(points)[:, None] + np.array([-1, 0, 1]).astype(unsigned))
        x = np.concatenate([x, x ^ 1 << 8 * source.itemsize - 1]).view(source)
    return np.concatenate([x, np.frombuffer(rng.bytes(100 * source.itemsize), source)])


def assert_result(result, expected):
    (assert_array_equal if result.dtype.kind in "iu" else assert_values)(result, expected)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
@pytest.mark.parametrize("source", ALL_TYPES, ids=str)
def test_every_pair_in_every_mode_on_every_target(rng, source, dtype):
    x = hard_cases(source, dtype, rng)
    if source == dtype:
        assert f8.convert(x, dtype, rounding="stochastic", overflow="saturate") is x
        return
    neighbours = Neighbours(x, dtype)
    for rounding in ROUNDINGS:
        for overflow in OVERFLOWS:
            expected, refused = neighbours.result(rounding, overflow, 7)
            results = []
            for target in f8.runtime.available_targets():
                f8.runtime.set_target(target)
                results.append(
                    quietly(f8.convert, x, dtype, rounding=rounding, overflow=overflow, rng=7)
                )
                assert_codes(results[-1], results[0])
            assert results[0].dtype == dtype
            assert_result(results[0], expected)
        # Each refused value in turn is the first, once those before it are made harmless.
        calm, keywords = x.copy(), {"rounding": rounding, "overflow": "raise", "rng": 7}
        for index in np.flatnonzero(refused)[:: max(refused.sum() // 8, 1)]:
            calm[:index][refused[:index]] = 1
            with pytest.raises(OverflowError, match=f"at index {index} "):
                f8.convert(calm, dtype, **keywords)
        calm[refused] = 1
        expected = neighbours.result(rounding, "nonfinite", 7)[0]
        assert_result(f8.convert(calm, dtype, **keywords)[~refused], expected[~refused])


@pytest.mark.parametrize(
    ("source", "dtype"),
    [(a, b) for a in WIDE for b in WIDE + INTEGERS if a != b and b.itemsize < 8],
    ids=str,
)
def test_hard_cases_from_the_least_to_the_largest(rng, source, dtype):
    """Kernels leave a quicker loop at the first large value, so the small values come first."""
    cases = hard_cases(source, dtype, rng)
    cases = cases[np.argsort(np.abs(widen(cases)))]
    for distinct in (cases, cases[~np.signbit(widen(cases))]):
        x, neighbours = np.repeat(distinct, 5), Neighbours(distinct, dtype)
        for rounding in DETERMINISTIC:
            expected = np.repeat(neighbours.result(rounding, "nonfinite")[0], 5)
            for target in f8.runtime.available_targets():
                f8.runtime.set_target(target)
                assert_result(quietly(f8.convert, x, dtype, rounding=rounding), expected)


@pytest.mark.parametrize(
    ("value", "dtype"), [(2.0**128, "bfloat16"), (2.0**128, "f4"), (2.0**32, "u4"), (65536, "f2")]
)
def test_truncation_hides_no_overflow(target, value, dtype):
    for source in ("f8", "f4")[: 1 + (value < 1e38)]:
        x = np.append(np.ones(99), value).astype(source)
        with pytest.raises(OverflowError, match="at index 99 "):
            f8.convert(x, dtype, rounding="toward_zero", overflow="raise")


@pytest.mark.parametrize("source", WIDE, ids=str)
def test_the_default_is_astype(target, spec, source):
    x = cast(boundaries(spec, np.float64), source)
    assert_codes(quietly(f8.convert, x, spec.dtype), cast(x, spec.dtype))
    assert_codes(quietly(f8.convert, spec.all_bytes, source), cast(spec.all_bytes, source))


def test_integers_round_toward_zero_by_default():
    assert f8.convert([-1.9, 1.9, 300, np.nan], np.int8).tolist() == [-1, 1, 127, 0]


@given(stn.arrays("f8", 70))
def test_narrowing_float64_agrees_with_the_cpu(x):
    for dtype in ("f2", "f4"):
        assert_values(quietly(f8.convert, x, dtype), cast(x, dtype))


@given(
    stn.arrays("f4", 70, elements=st.floats(-1, 1, width=32)),
    st.sampled_from([spec for spec in ALL_SPECS.values() if spec.signed]),
)
def test_directed_roundings_enclose_the_value_and_the_other_results(shares, spec):
    x = shares * min(spec.largest, 15)
    results = {each: spec.decode(f8.convert(x, spec.dtype, rounding=each)) for each in ROUNDINGS}
    for value in (x, *results.values()):
        assert ((results["toward_negative"] <= value) & (value <= results["toward_positive"])).all()


@pytest.mark.parametrize("rounding", ROUNDINGS)
@each_fp8
def test_flags(target, spec, rounding):
    for source in ("f4", "f8"):
        for value in (1, np.nan, np.inf, -np.inf, 3.4e38, -3.4e38, 0):
            x = np.full(70, value, source)
            for overflow in OVERFLOWS:
                with recorded_flags() as flags:
                    q = f8.convert(x, spec.dtype, rounding=rounding, overflow=overflow, rng=0)
                spoiled = spec.decode(q)[~np.isfinite(spec.decode(q))]
                if overflow != "nonfinite" or not len(spoiled) or np.isnan(value):
                    assert not flags
                elif np.isfinite(value) and (spec.signed or value > 0):
                    assert flags == {"overflow"}
                else:
                    assert flags == ({"invalid"} if np.isnan(spoiled[0]) else set())


@pytest.mark.parametrize("rounding", ["toward_positive", "stochastic"])
@pytest.mark.parametrize(
    ("source", "dtype"),
    [
        ("f4", "fp8_e4m3fn"),
        ("f8", "f2"),
        ("fp8_e5m2", "i4"),
        ("i2", "fp8_e5m2"),
        ("f2", "fp4_e2m1fn"),
    ],
)
def test_layouts_change_nothing(target, rng, source, dtype, rounding):
    def convert(x, dtype=dtype, out=None):
        return f8.convert(x, dtype, rounding=rounding, overflow="saturate", rng=3, out=out)

    x = rng.uniform(-99, 99, (131, 3, 67)).astype(source)
    expected = convert(x)
    for length in LENGTHS:
        assert_codes(convert(x.ravel()[:length]), expected.ravel()[:length])
    unaligned = np.frombuffer(b"." + x.tobytes(), source, offset=1).reshape(x.shape)
    swapped = x.astype(x.dtype.newbyteorder())
    for same in (
        np.asfortranarray(x),
        x.repeat(2, 2)[..., ::2],
        x[::-1].copy()[::-1],
        unaligned,
        swapped,
    ):
        assert_codes(convert(same), expected)
    for out in (np.empty(x.shape, dtype, "F"), np.empty((131, 3, 134), dtype)[..., ::-2]):
        assert convert(x, out=out) is out
        assert_codes(out.copy(), expected)
    assert_values(convert(x, np.dtype(dtype).newbyteorder()), expected)


@pytest.mark.parametrize("step", [1, -1])
def test_out_may_share_memory_with_an_input_of_another_width(target, rng, step):
    memory = rng.standard_normal(9000, np.float32)
    x = memory.astype(f8.fp8_e5m2)
    memory.view(x.dtype)[:9000] = x
    assert_values(f8.convert(memory.view(x.dtype)[:9000][::step], "f4", out=memory), x[::step])


def test_equal_types_keep_every_bit():
    x = np.array([0x7F800001, 0xFFC12345, 0x7F800000], np.uint32).view(np.float32)
    assert_codes(f8.convert(x, "f4", overflow="saturate", out=np.empty(3, "f4")), x)
    assert_codes(f8.convert(x.byteswap().view(">f4"), "f4"), x)
    for spec in ALL_SPECS.values():
        result = f8.convert(CODES.view(spec.ml_dtype), spec.dtype, overflow="raise")
        assert result.dtype == spec.dtype
        assert_codes(result, spec.code_in(CODES))


@pytest.mark.parametrize("dtype", WIDE[:3], ids=str)
def test_a_converted_nan_is_quiet_and_keeps_its_sign(dtype):
    x = np.array([0x7FF0000000000001, 0xFFFFFFFFFFFFFFFF], np.uint64).view(float)
    assert_codes(f8.convert(x, dtype), np.array([np.nan, -np.nan], dtype))


def test_other_inputs():
    assert repr(f8.convert(1.1, f8.fp8_e5m2, rounding="toward_positive")) == "fp8_e5m2(1.25)"
    assert f8.convert([True, False], "f2").tolist() == [1, 0]
    assert f8.convert(np.empty((0, 3))[:, ::2], "f2", rounding="stochastic").shape == (0, 2)
    assert f8.convert(np.array(2.5), "i1").shape == ()
    theirs = ALL_SPECS["e5m2"].ml_dtype
    assert f8.convert(np.ones(2, theirs), ALL_SPECS["e4m3"].ml_dtype).tolist() == [1, 1]


def test_raise_names_the_first_offender_and_leaves_out_alone():
    x, out = np.asfortranarray([[1, 2, 500], [np.inf, 5, 6]]), np.zeros((2, 3), f8.fp8_e4m3fn)
    with pytest.raises(
        OverflowError, match=re.escape("500.0 at index (0, 2) does not fit fp8_e4m3fn")
    ):
        f8.convert(x, out.dtype, overflow="raise", out=out)
    assert not out.any()
    assert f8.convert(x.clip(0, 6), out.dtype, overflow="raise", out=out) is out
    assert out.max() == 6


def test_bad_arguments():
    x = np.ones(3, np.float32)
    for dtype in ("f2", "f4"):
        with pytest.raises(ValueError, match=", ".join(DETERMINISTIC)):
            f8.convert(x, dtype, rounding="up")
        with pytest.raises(ValueError, match="nonfinite, saturate, saturate_finite, raise"):
            f8.convert(x, dtype, overflow=None)
        for out in (
            np.ones(4, dtype),
            np.ones((1, 3), dtype),
            np.broadcast_to(np.ones(1, dtype), 3),
        ):
            with pytest.raises(ValueError, match="out"):
                f8.convert(x, dtype, out=out)
        for out in (np.ones(3), [0, 0, 0]):
            with pytest.raises(TypeError, match="out must"):
                f8.convert(x, dtype, out=out)
        with pytest.raises(ValueError, match="read-only: pass an array that can be written to"):
            f8.convert(x, dtype, out=np.broadcast_to(np.ones(1, dtype), 3))
    for bad in ("c8", "U1", "S1", "O", "m8[s]", "V2", "T"):
        with pytest.raises(TypeError, match="cannot convert from"):
            f8.convert(np.zeros(1, bad), bad)
        with pytest.raises(TypeError, match="cannot convert to"):
            f8.convert(x, bad)
