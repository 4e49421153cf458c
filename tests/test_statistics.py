import math
import statistics
import tracemalloc
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, valid_tuple_axes
from numpy.testing import assert_allclose, assert_array_equal

import fp8ufuncs as f8
from reference import ALL_SPECS, widen
from support import LENGTHS, assert_values, cast, each_fp8, quietly

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64, np.longdouble, ">f4"]
REDUCTIONS = [f8.sum, f8.mean, f8.var, f8.std, f8.argmax, f8.argmin, f8.absmax]


@pytest.fixture
def spec(any_spec):
    return any_spec


def finite_codes(spec, rng, shape):
    return rng.choice(spec.all_bytes[np.isfinite(spec.values)], shape)


def test_sum_of_each_code(spec, target):
    for count in (1, 64, 1100):
        rows = np.repeat(spec.all_bytes[:, None], count, axis=1)
        assert_array_equal(f8.sum(rows, 1), spec.values * count, strict=True)
        omitted = np.where(np.isnan(spec.values), 0, spec.values * count)
        assert_array_equal(f8.sum(rows, 1, nan_policy="omit"), omitted)


def test_sums_are_exact(spec, target, rng):
    for count in LENGTHS:
        q = finite_codes(spec, rng, 2 * count)
        for view in (q[1 : count + 1], q[::-2]):
            total = f8.sum(view)
            assert type(total) is np.float64 and total == math.fsum(spec.decode(view))


def test_sums_survive_cancellation():
    q = np.array([57344] * 10**6 + [2**-16] + [-57344] * 10**6, f8.fp8_e5m2)
    assert f8.sum(q) == 2**-16
    # The least value decides a tie.
    q = np.array([2.0**127, 2.0**74, 2.0**-127], f8.fp8_e8m0fnu)
    assert f8.sum(q) == f8.sum(np.stack([q, q]), 1)[0] == 2.0**127 + 2.0**75


@pytest.mark.parametrize("threads", [1, 3])
def test_long_sums_overflow_no_lane(spec, target, threads):
    f8.runtime.set_num_threads(threads)
    count = 2**20 if target == "scalar" else 2**24 + 5
    q = np.full(count, spec.largest, spec.dtype)
    q[7] = np.nan if spec.has_nan else spec.largest
    assert f8.mean(q, nan_policy="omit") == spec.largest
    assert f8.var(q, nan_policy="omit") == 0


def test_a_sum_that_int64_cannot_hold():
    q = np.broadcast_to(np.full(2**16, 57344, f8.fp8_e5m2fnuz), (2**15, 2**16))
    assert f8.sum(q) == 57344 * 2**31


def test_too_many_values_are_refused():
    with pytest.raises(ValueError, match="too many"):
        f8.sum(np.broadcast_to(f8.fp8_e5m2(1), 2**60))


def test_variance_is_exact(spec, rng):
    for count in (2, 100, 20_000):
        q = finite_codes(spec, rng, (2, count))
        expected = [float(statistics.variance(map(Fraction, row))) for row in spec.decode(q)]
        assert_allclose(f8.var(q, 1, ddof=1), expected, 5e-16)
        assert_allclose(f8.std(q[0], ddof=1), math.sqrt(expected[0]), 5e-16)


@given(st.data(), st.sampled_from(list(ALL_SPECS.values())), st.booleans(), st.booleans())
def test_axes_and_nan_as_in_numpy(data, spec, keepdims, omit):
    shape = data.draw(array_shapes(min_dims=0, max_dims=3, max_side=9))
    axis = data.draw(st.none() | valid_tuple_axes(len(shape)))
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    q = np.asarray(rng.uniform(0.3, min(spec.largest, 9), shape[::-1])).astype(spec.dtype).T
    keywords = {"axis": axis, "keepdims": keepdims}
    policy = "omit" if omit else "propagate"
    if q.size > 1 and spec.has_nan:
        q.flat[rng.integers(q.size)] = np.nan
    values = spec.decode(q)
    used = ~np.isnan(values) | (not omit)
    with np.errstate(invalid="ignore"):
        count = np.sum(used, axis, keepdims=True)
        total = np.sum(values, axis, keepdims=True, where=used)
        spread = np.sum((values - total / count) ** 2, axis, keepdims=True, where=used)
        expected = {f8.sum: total, f8.mean: total / count, f8.var: spread / count}
        expected[f8.absmax] = (np.fmax if omit else np.maximum).reduce(values, axis, keepdims=True)
        for function, wanted in expected.items():
            result = function(q, **keywords, nan_policy=policy)
            assert np.shape(result) == np.shape(np.sum(values, **keywords))
            assert_allclose(widen(result).ravel(), np.ravel(wanted), 1e-13, 1e-13)


ROW_LAYOUTS = {
    "plain": lambda rows: (rows, 1),
    "gaps": lambda rows: (np.tile(rows, 2)[:, 1 : rows.shape[1] + 1][:, np.newaxis], (1, 2)),
    "transposed": lambda rows: (rows.T, 0),
    "columns": lambda rows: (np.ascontiguousarray(rows.T), 0),
}
ROW_LENGTHS = [2, 3, 4, 8, 15, 16, 31, 32, 33, 64, 65, 128, 130, 600, 1024]


@pytest.mark.parametrize("layout", ROW_LAYOUTS.values(), ids=ROW_LAYOUTS)
@pytest.mark.parametrize("dtype", [*FLOATS[:4], *(spec.dtype for spec in ALL_SPECS.values())])
def test_absmax_of_many_rows(target, rng, dtype, layout):
    for shape in (*((131, length) for length in ROW_LENGTHS), (3, 4099), (4500, 3)):
        x = np.frombuffer(rng.bytes(math.prod(shape) * np.dtype(dtype).itemsize), dtype)
        x = x.reshape(shape).copy()
        x[1] = cast(np.array(np.nan), dtype)
        sizes = np.abs(widen(x))
        sizes[np.isnan(sizes)] = np.nan  # fmax would not pass over a signalling one
        for policy, larger in {"propagate": np.maximum, "omit": np.fmax}.items():
            found = f8.absmax(*layout(x), nan_policy=policy)
            assert found.dtype == dtype
            assert_array_equal(widen(found), quietly(larger.reduce, sizes, 1))


@pytest.mark.parametrize("layout", ROW_LAYOUTS.values(), ids=ROW_LAYOUTS)
def test_sums_and_places_in_many_rows(spec, target, rng, layout):
    for length in ROW_LENGTHS:
        q = rng.choice(spec.all_bytes[np.isfinite(spec.values) & (spec.values < 1e5)], (9, length))
        q = q if spec.signed else np.maximum(q, spec.dtype(2**-20))
        for policy in ("propagate", "omit"):
            values = spec.decode(q)
            expected = np.nansum(values, 1)
            assert_array_equal(f8.sum(*layout(q), nan_policy=policy), expected, strict=True)
            assert_array_equal(f8.argmax(q, 1, nan_policy=policy), np.nanargmax(values, 1))
            q[4, -1] = quietly(spec.dtype, np.nan)


def test_infinities():
    rows = np.array([[np.inf, 1], [-np.inf, 1], [np.inf, -np.inf], [np.inf, np.nan]], f8.fp8_e5m2)
    for q in (rows, np.tile(rows, 50)):
        assert_array_equal(f8.sum(q, 1), [np.inf, -np.inf, np.nan, np.nan])
        assert_array_equal(f8.mean(q, 1, nan_policy="omit"), [np.inf, -np.inf, np.nan, np.inf])
        assert np.isnan(f8.var(q, 1, nan_policy="omit")).all()


def test_empty_arrays(spec):
    q = np.empty((0, 3), spec.dtype)
    assert f8.sum(q) == 0 and f8.sum(q, 0).tolist() == [0] * 3 and f8.var(q, 1).shape == (0,)
    assert f8.argmax(q, 1).shape == (0,) and not f8.code_counts(q).any()
    for function in (f8.mean, f8.var):
        with pytest.warns(RuntimeWarning):
            assert np.isnan(function(q))
    for function in (f8.argmax, f8.absmax):
        with pytest.raises(ValueError):
            function(q)


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("keepdims", [False, True])
def test_argmax_and_argmin(spec, target, rng, axis, keepdims):
    q = rng.permutation(np.tile(spec.all_bytes, 60)).reshape(30, 4, 128)[::-1]
    values = spec.decode(q)
    for ours, plain, skipping in [(f8.argmax, np.argmax, np.fmax), (f8.argmin, np.argmin, np.fmin)]:
        keywords = {"axis": axis, "keepdims": keepdims}
        assert_array_equal(ours(q, **keywords), plain(values, **keywords), strict=True)
        expected = np.argmax(values == skipping.reduce(values, axis, keepdims=True), **keywords)
        assert_array_equal(ours(q, **keywords, nan_policy="omit"), expected, strict=True)


def test_argmax_takes_only_one_axis():
    with pytest.raises(ValueError, match=r"axis must be one integer or None, not \(0, 1\)"):
        f8.argmax(np.ones((2, 2), f8.fp8_e5m2), (0, 1))


@each_fp8
def test_argmax_of_nans_alone(spec):
    with pytest.raises(ValueError, match=r'all NaN.*use nan_policy="propagate"'):
        f8.argmax(np.array([[1, 2], [np.nan] * 2], spec.dtype), 1, nan_policy="omit")


@pytest.mark.parametrize(("policy", "larger"), [("propagate", np.maximum), ("omit", np.fmax)])
def test_absmax_of_every_pair(spec, target, policy, larger):
    pairs = np.array(np.meshgrid(spec.all_bytes, spec.all_bytes)).reshape(2, -1)
    expected = larger(*np.abs(spec.decode(pairs)))
    assert_values(f8.absmax(pairs, 0, nan_policy=policy), expected)
    assert_values(f8.absmax(np.tile(pairs.T[::7], 35), 1, nan_policy=policy), expected[::7])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("policy", "larger"), [("propagate", np.maximum), ("omit", np.fmax)])
def test_absmax_of_wide_floats(target, rng, dtype, policy, larger):
    for count in LENGTHS:
        x = rng.standard_normal((6, count)).astype(dtype)
        x[range(4), rng.integers(count, size=4)] = [np.nan, -np.nan, -np.inf, -100]
        x[4] = -0.0
        for axis in (0, 1, None):
            result = f8.absmax(x, axis, nan_policy=policy)
            assert result.dtype == x.dtype.newbyteorder("=")
            assert_values(result, larger.reduce(np.abs(widen(x)), axis))


def test_code_counts(spec, target, rng):
    for count in LENGTHS:
        q = rng.choice(spec.all_bytes, (count, 3))
        for view in (q, q[:, 1], q[:, :2].T):
            expected = np.bincount(spec.code_in(view).ravel(), minlength=256)
            assert_array_equal(f8.code_counts(view), expected, strict=True)
    assert f8.code_counts(spec.dtype(1)).sum() == 1


@pytest.mark.parametrize("keywords", [{}, {"bins": 7, "range": (-1, 3)}, {"bins": [-2, 0, 0.5, 9]}])
def test_histogram(spec, rng, keywords):
    q = finite_codes(spec, rng, 300)
    if keywords and spec.has_nan:
        q[0] = np.nan
    for ours, expected in zip(
        f8.histogram(q, **keywords), np.histogram(spec.decode(q), **keywords), strict=True
    ):
        assert_array_equal(ours, expected, strict=True)


def test_histogram_refuses_what_it_cannot_do():
    with pytest.raises(ValueError, match="not finite"):
        f8.histogram(np.array([1, np.nan], f8.fp8_e4m3fn))
    with pytest.raises(TypeError, match="rule"):
        f8.histogram(np.ones(3, f8.fp8_e4m3fn), "auto")


@pytest.mark.parametrize("function", REDUCTIONS)
def test_keywords_and_errors(spec, function):
    q = np.array([[1, 2, 4], [2, 0.5, 1]], spec.dtype)
    expected = function(q, 1, nan_policy="raise")
    assert_array_equal(function(q.view(spec.ml_dtype), 1), expected, strict=True)
    out = np.empty(2)
    assert function(q, 1, out=out) is out
    assert_values(out, expected)
    with pytest.raises(ValueError, match="shape"):
        function(q, 1, out=np.empty((2, 2)))
    with pytest.raises(np.exceptions.AxisError):
        function(q, 2)
    with pytest.raises(ValueError, match="propagate, omit, raise"):
        function(q, nan_policy="skip")
    with pytest.raises(TypeError, match="int64"):
        function(np.arange(3, dtype=np.int64))
    with pytest.raises(TypeError, match="mask"):
        function(np.ma.array(q, mask=q > 2))
    if spec.has_nan:
        q[1, 1] = np.nan
        with pytest.raises(ValueError, match=r'contains NaN.*use "omit"'):
            function(q, 1, nan_policy="raise")


@pytest.mark.parametrize("function", [*REDUCTIONS, f8.code_counts, f8.histogram])
def test_no_copy_is_made(function):
    q = np.ones((1024, 1024), f8.fp8_e5m2)
    function(q[0])
    tracemalloc.start()
    quietly(function, q)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < q.nbytes / 8
