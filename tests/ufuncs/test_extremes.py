import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
from reference import ALL_SPECS, CODES, bits
from support import LENGTHS, assert_codes, assert_values, each_fp8

EXTREMES = [np.maximum, np.minimum, np.fmax, np.fmin]


def with_ordered_zeros(function, *values, **keywords):
    """NumPy's floats do not order the zeros, so tiny numbers stand in for them."""
    nudged = [np.where(each == 0, np.copysign(1e-300, each), each) for each in values]
    result = function(*nudged, **keywords)
    return np.where(np.abs(result) == 1e-300, np.copysign(0, result), result)


def without_nan(spec, rng, shape):
    return rng.choice(CODES[~np.isnan(spec.values)], shape).view(spec.dtype)


@pytest.mark.parametrize("ufunc", EXTREMES)
def test_every_pair(target, spec, ufunc):
    a, b = spec.all_bytes[:, None], spec.all_bytes
    expected = with_ordered_zeros(ufunc, spec.decode(a), spec.decode(b))
    result = ufunc(a, b)
    assert result.dtype == spec.dtype
    assert_values(spec.decode(result), expected)
    assert_codes(ufunc(b, a), result)

    pairs = np.stack(np.broadcast_arrays(a, b), axis=-1)
    assert_codes(ufunc.reduce(pairs, axis=-1), result)
    assert_codes(ufunc.reduce(pairs.repeat(13, axis=-1), axis=-1), result)


@each_fp8
def test_one_nan_at_any_position(target, spec, rng):
    nans = CODES[np.isnan(spec.values)]
    for length in LENGTHS:
        clean = without_nan(spec, rng, length)
        for position in {*range(min(length, 70)), length // 2, length - 1}:
            q = clean.copy()
            bits(q)[position] = nans[position % len(nans)]
            assert np.isnan(spec.decode(q.max())) and np.isnan(spec.decode(q.min()))
            assert q.argmax() == q.argmin() == position
            assert np.isnan(spec.decode(np.fmax.reduce(q))) == (length == 1)


@given(
    codes=arrays(np.uint8, array_shapes(max_dims=3, max_side=40), elements=st.integers(0, 255)),
    suffix=st.sampled_from(list(ALL_SPECS)),
    ufunc=st.sampled_from(EXTREMES),
    data=st.data(),
)
def test_reductions_on_any_axes(target, codes, suffix, ufunc, data):
    spec = ALL_SPECS[suffix]
    q = codes.view(spec.dtype)[:: data.draw(st.sampled_from([1, -1, 2]))]
    axis = tuple(data.draw(st.sets(st.integers(0, q.ndim - 1))))
    expected = with_ordered_zeros(ufunc.reduce, spec.decode(q), axis=axis)
    assert_values(spec.decode(ufunc.reduce(q, axis=axis)), expected)


@pytest.mark.parametrize("ufunc", EXTREMES)
def test_other_ufunc_methods(target, spec, rng, ufunc):
    q = without_nan(spec, rng, (70, 130))
    values = spec.decode(q)
    for method, keywords in [
        (ufunc.reduce, {"axis": None}),
        (ufunc.reduce, {"axis": 0, "keepdims": True}),
        (ufunc.reduce, {"axis": 1, "where": bits(q) % 5 > 0, "initial": 1}),
        (ufunc.accumulate, {"axis": 0}),
        (ufunc.accumulate, {"axis": 1}),
        (ufunc.reduceat, {"indices": [0, 3, 60], "axis": 1}),
    ]:
        result = method(q, **keywords)
        assert result.dtype == spec.dtype
        assert_values(spec.decode(result), with_ordered_zeros(method, values, **keywords))


def test_in_place_with_overlap(target, spec, rng):
    for result, other in [(np.s_[:-1], np.s_[1:]), (np.s_[1:], np.s_[:-1])]:
        for swap in (1, -1):
            q = without_nan(spec, rng, 300)
            expected = np.maximum(q[result], q[other])
            np.maximum(*(q[result], q[other])[::swap], out=q[result])
            assert_codes(q[result], expected)


@pytest.mark.parametrize("function", [np.argmax, np.argmin])
def test_the_first_of_equal_winners(target, spec, rng, function):
    sparse = np.ones(20000, spec.dtype)
    sparse[[5000, 9000, 19999]] = 4
    sparse[[4096, 12288]] = 0.25
    zeros_and_nans = [CODES[spec.values == 0], CODES[np.isnan(spec.values)]]
    ties = [np.tile(each[::step], 40) for each in zeros_and_nans for step in (1, -1) if each.size]
    for q in (sparse, without_nan(spec, rng, (9, 200)), *(each.view(spec.dtype) for each in ties)):
        for axis in (None, 0, -1):
            assert_array_equal(function(q, axis), function(spec.decode(q), axis))


def test_threaded_reduction_finds_a_lone_winner():
    f8.runtime.set_num_threads(3)
    for position in (0, 6_500_000, -1):
        q = np.zeros(13_000_001, f8.fp8_e5m2)
        q[position] = 3
        assert q.max() == 3
        q[position] = np.nan
        assert np.isnan(q.min())


def test_empty_reductions_raise(spec):
    for function in (np.max, np.min, np.argmax, np.argmin):
        with pytest.raises(ValueError):
            function(np.empty(0, spec.dtype))


@pytest.mark.parametrize("predicate", [np.isnan, np.isinf, np.isfinite, np.signbit])
def test_predicates(target, spec, predicate):
    assert_array_equal(predicate(spec.all_bytes), predicate(spec.values), strict=True)
