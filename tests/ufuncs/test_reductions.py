"""NumPy's own sums, means and NaN-skipping functions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fp8ufuncs as f8
from support import assert_values, each_fp8


@pytest.fixture
def q(spec, rng):
    return rng.uniform(0.5, 1.7, (5, 6, 7)).astype(spec.dtype)


def test_many_ones(spec):
    ones = np.ones(100_000, spec.dtype)
    assert (ones[:100].sum(), ones.sum(), ones.mean(), ones.std()) == (100, 100_000, 1, 0)
    assert ones.cumsum()[-1] == np.add.reduceat(ones, [0])[0] == 100_000


@pytest.mark.parametrize("function", [np.sum, np.prod, np.mean, np.var, np.std])
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2)])
def test_results_are_float32(spec, q, function, axis):
    result = function(q, axis=axis)
    assert result.dtype == np.float32
    assert_allclose(result, function(spec.decode(q), axis=axis), 1e-5)


@pytest.mark.parametrize("ufunc", [np.add, np.multiply])
def test_accumulate_and_reduceat(q, ufunc):
    wide = q.astype(np.float32)
    np.testing.assert_array_equal(ufunc.accumulate(q, 1), ufunc.accumulate(wide, 1), strict=True)
    np.testing.assert_array_equal(
        ufunc.reduceat(q, [0, 3]), ufunc.reduceat(wide, [0, 3]), strict=True
    )


def test_keywords(spec, q):
    values = spec.decode(q)
    assert q.sum(dtype=np.float64) == values.sum()
    assert q.sum(where=q > 1, initial=1000) == values[values > 1].sum() + 1000
    assert_values(q.sum(axis=(0, 1), out=np.empty(7, np.float32)), values.sum(axis=(0, 1)))
    assert (q[:0].sum(), q[:0].prod()) == (0, 1)


@pytest.mark.parametrize("function", [np.sum, np.prod, np.mean])
def test_summing_in_fp8_is_refused(spec, q, function):
    for array in (q, q.astype(np.float32)):
        with pytest.raises(TypeError, match="float32"):
            function(array, dtype=spec.dtype)
    with pytest.raises(TypeError, match="float32"):
        function(q, axis=(0, 1), out=np.empty(7, spec.dtype))


@pytest.mark.parametrize(
    "function", [np.nansum, np.nanmean, np.nanprod, np.nanmax, np.nanmin, np.nanmedian]
)
@pytest.mark.parametrize("axis", [None, 0, 2])
@each_fp8
def test_functions_that_skip_nan(spec, q, function, axis):
    if not spec.signed and function in (np.nansum, np.nanmean):
        pytest.skip("NumPy replaces NaN with zero, which this format lacks")
    q[0, 1, 2] = q[3, 3, 3] = np.nan
    # NumPy's nanmedian casts Inf to the array's dtype.
    with np.errstate(invalid="ignore" if function is np.nanmedian else "raise"):
        result = function(q, axis=axis)
    assert_allclose(result.astype(float), function(spec.decode(q), axis=axis), 1e-5)


def test_median(spec, q):
    assert_values(np.median(q, axis=1), np.median(spec.decode(q), axis=1))
    assert np.median(np.full(2, 4, spec.dtype)) == 4
    if spec.has_nan:
        q[0, 0, 0] = np.nan
        assert np.isnan(np.median(q))


def test_nan_to_num():
    q = np.array([np.nan, np.inf, -np.inf, 1], f8.fp8_e5m2)
    assert np.nan_to_num(q).tolist() == [0, 57344, -57344, 1]
    assert np.nan_to_num(np.array([np.nan, 2], f8.fp8_e4m3fnuz)).tolist() == [0, 2]
