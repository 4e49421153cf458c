"""In fp4 and fp6 a lost result looks like any other number, so only its warning tells."""

import numpy as np
import pytest

import fp8ufuncs as f8
from reference_ufuncs import BINARY, UNARY, as_tuple, wide_results
from support import assert_values, each_narrow, quietly, recorded_flags

pytestmark = each_narrow

# One item is computed alone, 100 fill vectors, and 9000 get a table if an operand is constant.
COUNTS = [1, 100, 9000]


def outcome(function, *inputs):
    with recorded_flags() as flags:
        return function(*inputs), flags


def expected_flags(spec, ufunc, values):
    """The name of the warning for each case, or "". The inputs are finite, so Inf is a pole."""
    results = as_tuple(quietly(wide_results, spec, ufunc, *values))
    flags = np.full(values.shape[1], "", "U20")
    for name, test in [
        ("divide", np.isinf),
        ("invalid", np.isnan),
        ("overflow", lambda result: spec.flags(result)[0]),
    ]:
        found = np.any([test(each) for each in results if each.dtype.kind == "f"], axis=0)
        flags[found & np.ones(len(flags), bool)] += f"{name} "
    return flags


@pytest.mark.parametrize("ufunc", UNARY + BINARY, ids=lambda ufunc: ufunc.__name__)
def test_warns_exactly_when_a_result_is_lost(spec, ufunc, rng):
    inputs = np.array(np.meshgrid(*[spec.all_codes] * ufunc.nin)).reshape(ufunc.nin, -1)
    expected = expected_flags(spec, ufunc, spec.decode(inputs))
    for target in f8.runtime.available_targets():
        f8.runtime.set_target(target)
        assert not outcome(ufunc, *inputs[:, expected == ""])[1]
        for names in sorted({*expected} - {""}):
            cases = np.flatnonzero(expected == names)
            assert outcome(ufunc, *inputs[:, cases])[1] == {*names.split()}
            for index in rng.permutation(cases)[:20]:
                for count in COUNTS[:2]:
                    assert outcome(ufunc, *inputs[:, [index] * count])[1] == {*names.split()}


@pytest.mark.parametrize("count", COUNTS)
def test_nan_is_minus_zero_and_a_pole_is_the_largest(target, spec, count):
    zero, one = np.zeros(count, spec.dtype), np.ones(count, spec.dtype)
    for ufunc, inputs, value, flag in [
        (np.divide, (zero, zero), -0.0, "invalid"),
        (np.divide, (-zero, zero), -0.0, "invalid"),
        (np.divide, (zero, zero[0]), -0.0, "invalid"),
        (np.divide, (zero, 0), -0.0, "invalid"),
        (np.multiply, (zero, np.inf), -0.0, "invalid"),
        (np.sqrt, (-one,), -0.0, "invalid"),
        (np.add, (one, np.inf), spec.largest, "invalid"),
        (np.subtract, (one, np.inf), -spec.largest, "invalid"),
        (np.multiply, (one, -100), -spec.largest, "overflow"),
        (np.divide, (one, zero), spec.largest, "divide"),
        (np.divide, (one, -zero[0]), -spec.largest, "divide"),
        (np.divide, (-1, zero), -spec.largest, "divide"),
        (np.log, (zero,), -spec.largest, "divide"),
    ]:
        result, flags = outcome(ufunc, *inputs)
        assert (result.dtype, flags) == (spec.dtype, {flag}), ufunc
        assert_values(result, np.full(count, value, float))


@pytest.mark.parametrize("number", [np.nan, -np.nan, np.inf, -np.inf])
def test_a_python_operand_that_is_not_finite(spec, number):
    twins = {f8.fmaximum: np.maximum, f8.fminimum: np.minimum, f8.fmaxnum: np.fmax}
    twins |= {f8.fminnum: np.fmin, f8.fmaxnum_ieee: np.fmax, f8.fminnum_ieee: np.fmin}
    for ufunc in (*BINARY, *twins):
        for count, order in [(1, 1), (1, -1), (600, 1), (600, -1)]:
            wide = [np.full(count, 2.0), np.float64(number)][::order]
            exact = as_tuple(quietly(wide_results, spec, twins.get(ufunc, ufunc), *wide))
            results, flags = outcome(ufunc, *[np.full(count, 2, spec.dtype), number][::order])
            assert ("invalid" in flags) == (not np.isfinite(exact).all()), (ufunc, order)
            for result, wanted in zip(as_tuple(results), exact, strict=True):
                assert not result[np.isnan(wanted)].any()


def test_reducing_methods_warn(spec):
    large = np.full(70, spec.largest, spec.dtype)
    for function, inputs, flag in [
        (np.hypot.reduce, [large], "overflow"),
        (np.subtract.accumulate, [large], "overflow"),
        (np.divide.reduce, [np.zeros(70, spec.dtype)], "invalid"),
        (np.add.at, [large.copy(), [0], np.nan], "invalid"),
        (np.inner, [large, large], "overflow"),
    ]:
        assert outcome(function, *inputs)[1] == {flag}, function


def test_sums_and_products_neither_saturate_nor_lose_a_nan(spec):
    q = np.full(100, spec.largest, spec.dtype)
    assert (q.sum(), f8.sum(q), q @ q) == (100 * spec.largest,) * 2 + (100 * spec.largest**2,)
    assert np.isnan(q @ np.full(100, np.nan, np.float32)) and np.isnan(q.sum(initial=np.nan))
