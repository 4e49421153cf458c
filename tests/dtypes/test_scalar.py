import copy
import math
import operator
import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
from support import assert_codes, assert_values, boundaries, quietly

COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def test_every_code_converts_prints_and_formats_exactly(spec):
    for scalar, value in zip(spec.all_bytes, spec.values.tolist(), strict=True):
        assert type(scalar) is spec.dtype
        assert_values([float(scalar), scalar.item()], [value, value])
        assert bool(scalar) is bool(value)
        assert str(scalar) == f"{scalar}" == str(value)
        assert repr(scalar) == f"{spec.name}({value})"
        assert f"{scalar:+10.3f} {scalar:e}" == f"{value:+10.3f} {value:e}"
        if math.isfinite(value):
            assert int(scalar) == int(value)


def test_hash_agrees_with_equality(spec):
    for scalar, value in zip(spec.all_bytes, spec.values.tolist(), strict=True):
        if math.isnan(value):
            assert scalar in {scalar}
        else:
            assert {value: "found"}[scalar] == "found"


@pytest.mark.parametrize("compare", COMPARISONS)
def test_comparisons_are_exact(spec, compare):
    others = [0, 0.1, 1, 1000, 2**127 + 1, 10**400, -math.inf, math.nan, f8.fp8_e5m2(1.5)]
    for scalar, value in zip(spec.all_bytes, spec.values.tolist(), strict=True):
        for other in others:
            exact = other if isinstance(other, int) else float(other)
            assert compare(scalar, other) is np.bool_(compare(value, exact))
            assert compare(other, scalar) == compare(exact, value)
    array = np.array([0.5, 2, 2.001])
    assert_array_equal(compare(spec.dtype(2), array), compare(2, array))


def test_comparing_with_other_objects():
    assert f8.fp8_e5m2(0.5) == Fraction(1, 2)
    assert f8.fp8_e5m2(1) not in [None, "1"]
    with pytest.raises(TypeError):
        operator.lt(f8.fp8_e5m2(1), None)


def test_pickle_and_copy_keep_the_bits(spec):
    for scalar in spec.all_bytes:
        for twin in (pickle.loads(pickle.dumps(scalar)), copy.deepcopy(scalar), spec.dtype(scalar)):
            assert type(twin) is spec.dtype
            assert twin.tobytes() == scalar.tobytes()


def test_python_floats_round_as_arrays_do(spec):
    x = boundaries(spec, np.float64)
    assert_codes(quietly(np.array, x.tolist(), spec.dtype), spec.round(x))


@pytest.mark.parametrize(
    "above_the_tie",
    [
        1.0625 + 2**-40,
        Fraction(17, 16) + Fraction(1, 10**30),
        Decimal("1.06250000000000000000001"),
        "1.06250000000000000000001",
        b" 1.06250000000000000000001 ",
        np.nextafter(np.longdouble(1.0625), 2),
    ],
    ids=type,
)
def test_exact_numbers_are_rounded_once(above_the_tie):
    assert f8.fp8_e4m3fn(above_the_tie) == 1.125
    assert np.array([above_the_tie], object).astype(f8.fp8_e4m3fn)[0] == 1.125


@pytest.mark.parametrize("integer", [int, np.int64])
def test_large_integers_are_rounded_once(integer):
    tie = 3 * 2**60
    values = [integer(tie - 1), integer(tie)]
    assert np.array(values, f8.fp8_e8m0fnu).tolist() == [2**61, 2**62]
    assert np.array(values, object).astype(f8.fp8_e8m0fnu).tolist() == [2**61, 2**62]


def test_constructor_follows_float16():
    assert f8.fp8_e4m3fn() == 0
    assert f8.fp8_e4m3fn(True) == f8.fp8_e4m3fn(np.array(1)) == f8.fp8_e4m3fn(f8.fp8_e5m2(1)) == 1
    assert math.isnan(f8.fp8_e4m3fn(None))
    assert f8.fp8_e4m3fn([1, 2]).dtype == f8.fp8_e4m3fn


@pytest.mark.parametrize(
    ("value", "message"),
    [(1000, "overflow"), (-1e300, "overflow"), ("1e999", "overflow"), (math.inf, "invalid")],
)
def test_constructor_warns(value, message):
    with pytest.warns(RuntimeWarning, match=f"{message}.* in cast"):
        assert math.isnan(f8.fp8_e4m3fn(value))


@pytest.mark.parametrize(
    ("value", "error"),
    [
        ("one", ValueError),
        ([1, 2], ValueError),
        (1j, TypeError),
        (object(), TypeError),
        (10**400, OverflowError),
        (1000, FloatingPointError),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_refused_value_leaves_the_item_alone(value, error):
    q = np.ones(1, f8.fp8_e4m3fn)
    with np.errstate(over="raise"), pytest.raises(error):
        q[0] = value
    assert q[0] == 1


def test_methods_of_a_float(spec):
    for x in spec.all_bytes[np.isfinite(spec.values)]:
        value = float(x)
        assert x.is_integer() is value.is_integer()
        assert x.as_integer_ratio() == value.as_integer_ratio()
        for function in (round, int, math.trunc, math.floor, math.ceil):
            assert type(function(x)) is int and function(x) == function(value)
        if value > 0.1:
            assert type(round(x, 1)) is spec.dtype and round(x, 1) == spec.dtype(round(value, 1))
    if spec.has_nan:
        with pytest.raises(ValueError, match="NaN"):
            spec.dtype("nan").as_integer_ratio()
