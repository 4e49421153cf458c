import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy._core import umath

import fp8ufuncs as f8
from reference import ALL_SPECS, bits, widen
from reference_ufuncs import BINARY, UNARY, as_tuple, expected_results
from support import LENGTHS, assert_codes, assert_values, each_fp8, quietly, recorded_flags

ARITHMETIC = [np.add, np.subtract, np.multiply, np.divide]
NUMBERS = [0, -0.0, 1, -3, 0.1, 1000, 2**-20, 1e30, np.inf, -np.inf, np.nan]
each_unary = pytest.mark.parametrize("ufunc", UNARY, ids=lambda ufunc: ufunc.__name__)
each_binary = pytest.mark.parametrize("ufunc", BINARY, ids=lambda ufunc: ufunc.__name__)


def all_pairs(spec):
    return np.repeat(spec.all_bytes, 256), np.tile(spec.all_bytes, 256)


def each_code_or_pair(spec, ufunc):
    """Every combination of codes for the ufunc's inputs, with none of the spare bits set."""
    return np.array(np.meshgrid(*[spec.all_codes] * ufunc.nin)).reshape(ufunc.nin, -1)


def on_each_target():
    for name in f8.runtime.available_targets():
        f8.runtime.set_target(name)
        yield name


def check(spec, ufunc, *inputs):
    wide = [
        spec.decode(each) if getattr(each, "dtype", None) == spec.dtype else each for each in inputs
    ]
    if ufunc is not np.ldexp:
        wide = [np.asarray(each, float) for each in wide]
    expected = expected_results(spec, ufunc, *wide)
    first = None
    for _ in on_each_target():
        results = as_tuple(quietly(ufunc, *inputs))
        first = first or results
        for result, wanted, on_first_target in zip(results, expected, first, strict=True):
            assert result.dtype == wanted.dtype
            assert_codes(result, on_first_target)
        if results is first:
            for result, wanted in zip(results, expected, strict=True):
                assert_values(result, wanted)
                assert result.dtype != spec.dtype or bits(result).max() < 2**spec.bits


def flags_of(ufunc, *inputs):
    with recorded_flags() as flags:
        ufunc(*inputs)
    return flags


@each_unary
def test_every_code(spec, ufunc):
    check(spec, ufunc, spec.all_bytes)


@each_binary
def test_every_pair(spec, ufunc):
    check(spec, ufunc, *all_pairs(spec))


@each_binary
def test_python_numbers_keep_their_precision(spec, ufunc):
    # Short runs are computed, and long ones get a table.
    for number, codes in itertools.product(NUMBERS, [spec.all_bytes, np.tile(spec.all_bytes, 3)]):
        check(spec, ufunc, codes, number)
        check(spec, ufunc, number, codes)


def test_ldexp(spec):
    check(spec, np.ldexp, spec.all_bytes[:, None], np.arange(-300, 300, 3))
    for exponent in (3, -2, True, np.int8(-1), np.uint32(2), 2**40):
        check(spec, np.ldexp, np.tile(spec.all_bytes, 3), exponent)
    for exponent in (1.0, spec.dtype(1), np.uint64(1)):
        with pytest.raises(TypeError):
            np.ldexp(spec.all_bytes, exponent)


def test_clip(spec, rng):
    q, low, high = rng.integers(256, size=(3, 3000), dtype=np.uint8).view(spec.dtype)
    for bounds in itertools.product([low, low[0], -1000, 0.3, np.nan], [high, 1000, 1.1, -0.0]):
        check(spec, umath.clip, q, *bounds)
    finite = q[np.isfinite(q)]
    assert_codes(finite.clip(-1e60, 1e60), spec.code_in(finite))
    assert_values(quietly(np.clip, q, None, 1), quietly(np.minimum, q, 1))


@pytest.mark.parametrize("ufunc", UNARY + BINARY, ids=lambda ufunc: ufunc.__name__)
def test_agrees_with_ml_dtypes(spec, ufunc):
    inputs = each_code_or_pair(spec, ufunc)
    values = np.array([spec.decode(each) for each in inputs])
    ours = as_tuple(quietly(ufunc, *inputs))
    theirs = as_tuple(quietly(ufunc, *[each.view(spec.ml_dtype) for each in inputs]))
    through_float32 = expected_results(spec, ufunc, *values.astype(np.float32))
    for our, their, narrow in zip(ours, theirs, through_float32, strict=True):
        # ml_dtypes rounds to float32 first, and has no fp8 loop for `degrees` and `radians`.
        comparable = (bits(our) == bits(narrow)) | np.isnan(widen(our))
        assert comparable.mean() > 0.9 or not spec.signed
        if ufunc is np.spacing:
            comparable &= values[0] != 0  # theirs is negative for -0, unlike float64's
            comparable &= (np.abs(values[0]) != spec.largest) | spec.has_nan  # theirs is 0
        if ufunc is np.frexp:
            comparable &= np.isfinite(values[0])  # C leaves the exponent unspecified
        if their.dtype == np.float32:
            their = quietly(their.astype, spec.ml_dtype)
        np.testing.assert_array_equal(widen(our)[comparable], widen(their)[comparable])


@pytest.mark.parametrize("ufunc", UNARY + BINARY, ids=lambda ufunc: ufunc.__name__)
def test_warnings_are_those_of_float16(ufunc):
    values = [0, 1, -1, 0.5, -2, 256, -49152, np.inf, -np.inf, np.nan]
    for inputs in itertools.product(values, repeat=ufunc.nin):
        expected = flags_of(ufunc, *[np.array([each], np.float16) for each in inputs])
        if np.isnan(inputs).any():
            expected = set()  # a few of float16's loops warn of a NaN that was there before
        for count in (1, 100):
            found = flags_of(ufunc, *[np.full(count, each, f8.fp8_e5m2) for each in inputs])
            assert found == expected, inputs


@pytest.mark.parametrize("ufunc", UNARY + BINARY, ids=lambda ufunc: ufunc.__name__)
@each_fp8
def test_warns_exactly_when_a_finite_number_is_lost(spec, ufunc, rng):
    inputs = each_code_or_pair(spec, ufunc)
    inputs = inputs[:, np.isfinite(spec.decode(inputs)).all(axis=0)]
    lost = ~np.isfinite([widen(each) for each in as_tuple(quietly(ufunc, *inputs))]).all(axis=0)
    for _ in on_each_target():
        assert not flags_of(ufunc, *inputs[:, ~lost])
        for index in rng.permutation(np.flatnonzero(lost))[:8]:
            alone = flags_of(ufunc, *inputs[:, [index]])
            assert alone and flags_of(ufunc, *inputs[:, [index] * 70]) == alone


@pytest.mark.parametrize("ufunc", ARITHMETIC)
@each_fp8
def test_infinities_and_nans_warn_alike_in_vectors(spec, target, ufunc):
    specials = spec.all_bytes[~np.isfinite(spec.values)]
    others = spec.all_bytes[[0, 0x6F, 0xEF]]
    for a, b in itertools.product(np.concatenate([specials, others]), repeat=2):
        assert flags_of(ufunc, np.full(70, a), np.full(70, b)) == flags_of(ufunc, a, b), (a, b)


@pytest.mark.parametrize("ufunc", [*ARITHMETIC, np.power, np.less])
def test_every_path_gives_the_same_bits(spec, target, ufunc):
    a, b = all_pairs(spec)
    expected = quietly(ufunc, a, b).reshape(256, 256)
    assert_codes(quietly(ufunc, spec.all_bytes[:, None], spec.all_bytes), expected)
    short_runs = [
        quietly(ufunc, *pair) for pair in zip(np.split(a, 4096), np.split(b, 4096), strict=True)
    ]
    assert_codes(np.concatenate(short_runs), expected.ravel())
    for code in (0x00, 0x3B, 0x7E, 0x80, 0xFF):
        assert_codes(quietly(ufunc, spec.all_bytes[code], b), np.tile(expected[code], 256))
        assert_codes(quietly(ufunc, b, spec.all_bytes[code]), np.tile(expected[:, code], 256))


def test_threads_report_their_warnings():
    f8.runtime.set_num_threads(3)
    ones, divisors = np.ones((2, 2**23), f8.fp8_e4m3fn)
    assert not flags_of(np.divide, ones, divisors)
    divisors[0] = 0
    assert flags_of(np.divide, ones, divisors) == {"divide"}


def test_a_later_row_clears_no_warning():
    rows = np.ones((3, 20000), f8.fp8_e4m3fn)[:, :9000]
    rows[0, 0] = 448
    assert flags_of(np.nextafter, rows, 1000) == flags_of(np.multiply, rows, 2) == {"overflow"}
    assert flags_of(np.power, rows, 2) == {"overflow"}


@given(
    st.data(),
    st.sampled_from([*ARITHMETIC, np.hypot, np.greater]),
    st.sampled_from(list(ALL_SPECS.values())),
)
def test_layouts_and_overlap(data, ufunc, spec):
    count = data.draw(st.sampled_from(LENGTHS))
    memory = np.random.default_rng(count).integers(256, size=4 * count + 4, dtype=np.uint8)

    def operand(dtype):
        start, step = data.draw(st.integers(0, 3)), data.draw(st.sampled_from([1, 1, -1, 3]))
        return memory[start:][::step][:count].view(dtype)

    a, b = operand(spec.dtype), data.draw(st.sampled_from([operand(spec.dtype), 0.3]))
    expected = quietly(ufunc, a.copy(), b.copy() if np.ndim(b) else b)
    assert_codes(quietly(ufunc, a, b, out=operand(expected.dtype)), expected)


@pytest.mark.parametrize("count", [5, 3000])
@pytest.mark.parametrize("replaced", [0, 1])
def test_two_results_in_place(spec, count, replaced):
    q = np.resize(spec.all_bytes[40:], count)
    for ufunc, others in [(np.modf, []), (np.divmod, [3])]:
        expected, out = quietly(ufunc, q, *others), (q.copy(), q.copy())
        quietly(ufunc, out[replaced], *others, out=out)
        assert_codes(out, expected)


def test_where_and_out(spec, rng):
    a, b = rng.uniform(0.5, 3, (2, 500)).astype(spec.dtype)
    mask, out = rng.random(500) < 0.7, a.copy()
    np.add(a, b, out=out, where=mask)
    assert_codes(out, np.where(mask, a + b, a))
    assert_values(np.add(a, b, out=np.empty(500)), a + b)
    assert_values(np.add(a, b, dtype=np.float32), spec.decode(a) + spec.decode(b))


@pytest.mark.parametrize("ufunc", [np.subtract, np.divide, np.fmod, np.logaddexp])
def test_reductions_round_at_each_step(spec, rng, ufunc):
    q = rng.uniform(0.5, 1.5, 100).astype(spec.dtype)
    steps = quietly(lambda: np.array(list(itertools.accumulate(q, ufunc))))
    assert steps.dtype == spec.dtype
    assert_values(quietly(ufunc.accumulate, q), steps)
    assert_values(quietly(ufunc.reduce, q), steps[-1])
    assert_values(quietly(ufunc.reduce, np.stack([q] * 30, axis=1)), np.full(30, steps[-1]))
    assert_values(quietly(ufunc.reduceat, q, [0, 60])[0], steps[59])


def test_identities_and_reordering():
    assert np.hypot.reduce(np.array([-3], f8.fp8_e4m3fn)) == 3
    assert np.hypot.reduce(np.array([[3], [4]], f8.fp8_e4m3fn), axis=None) == 5
    assert np.logaddexp.reduce(np.array([], f8.fp8_e5m2)) == -np.inf
    with pytest.raises(ValueError, match="no identity"):
        np.logaddexp.reduce(np.array([], f8.fp8_e4m3fn))
    with pytest.raises(ValueError, match="not reorderable"):
        np.subtract.reduce(np.ones((2, 2), f8.fp8_e4m3fn), axis=None)


def test_at(spec):
    q = np.ones(4, spec.dtype)
    np.multiply.at(q, [0, 0, 2], spec.dtype(2))
    np.add.at(q, [1], 1)
    np.reciprocal.at(q, [2])
    assert q.tolist() == [4, 2, 0.5, 1]


def test_operators_and_scalars(spec):
    two, q = spec.dtype(2), np.array([0.5, 1, 2], spec.dtype)
    results = [two * two, two + 2, 8 / two, two**2, abs(two * 2), np.sqrt(two * two) * two]
    assert all(type(each) is spec.dtype and each == 4 for each in results)
    q *= 2
    q /= two
    assert (q**0.5).dtype == spec.dtype and q.tolist() == [0.5, 1, 2]


@pytest.mark.parametrize("copies", [1, 5])  # short runs are computed, and long ones get a table
def test_sign_operations_change_only_the_sign_bit(target, spec, copies):
    if not spec.signed:
        pytest.skip("it has no sign bit")
    q = np.tile(spec.all_bytes, copies)
    magnitudes = bits(q) & spec.sign_bit - 1
    # Without -0, the sign bit is all that tells zero from NaN, and both stay as they are.
    has_sign = np.signbit(spec.dtype(-0.0)) | (magnitudes != 0)
    cases = [(-q, ~np.signbit(q)), (+q, np.signbit(q)), (np.conj(q), np.signbit(q))]
    cases += [(abs(q), False), (np.fabs(q), False), (np.copysign(q, -2), True)]
    cases += [(np.copysign(q, np.full_like(q, sign)), sign < 0) for sign in (1, -1)]
    cases += [(np.array([-each for each in q]), ~np.signbit(q))]
    for found, is_negative in cases:
        expected = np.where(has_sign, magnitudes | np.uint8(spec.sign_bit) * is_negative, bits(q))
        assert_codes(found, expected.astype(np.uint8))


def test_a_negated_signalling_nan_still_signals():
    q = np.uint8([0x7D]).view(f8.fp8_e5m2)
    assert np.isnan(f8.fmaxnum_ieee(-q, np.ones_like(q)))
