"""fp4 and fp6 have no NaN or Inf, and nothing may lose one in silence."""

import io
import pickle
from decimal import Decimal

import numpy as np
import pytest
from ml_dtypes import bfloat16

import fp8ufuncs as f8
from reference import SPECS, widen
from reference_convert import DETERMINISTIC, ROUNDINGS
from support import assert_codes, assert_values, boundaries, cast, each_narrow, recorded_flags

pytestmark = each_narrow

FLOATS = [np.float16, bfloat16, np.float32, np.float64, f8.fp8_e5m2]
# What each mode reports for a finite value that is too large, for Inf and for NaN.
REPORTS = {
    "nonfinite": ({"overflow"}, {"invalid"}, {"invalid"}),
    "saturate": (set(), set(), {"invalid"}),
    "saturate_finite": (set(), {"invalid"}, {"invalid"}),
}
ROUTES = {
    "scalar": lambda x, dtype: dtype(x),
    "NumPy scalar": lambda x, dtype: dtype(np.float32(x)),
    "Decimal": lambda x, dtype: dtype(Decimal(text_of(x))),
    "list": lambda x, dtype: np.array([x], dtype),
    "objects": lambda x, dtype: np.array([x], object).astype(dtype),
    "longdouble": lambda x, dtype: np.longdouble([x]).astype(dtype),
    "swapped": lambda x, dtype: np.array([x], np.dtype("f4").newbyteorder()).astype(dtype),
    "str": lambda x, dtype: np.array([text_of(x)]).astype(dtype),
    "bytes": lambda x, dtype: np.array([text_of(x)], bytes).astype(dtype),
    "StringDType": lambda x, dtype: np.array([text_of(x)], "T").astype(dtype),
    "loadtxt": lambda x, dtype: np.loadtxt(io.StringIO(text_of(x)), dtype),
    "fromiter": lambda x, dtype: np.fromiter([x], dtype),
    "full": lambda x, dtype: np.full(1, x, dtype),
    "where": lambda x, dtype: np.where(False, np.ones(1, dtype), x),
    "pad": lambda x, dtype: np.pad(np.ones(1, dtype), 1, constant_values=x)[0],
    "filled": lambda x, dtype: np.ma.array(np.ones(1, dtype), mask=True).filled(x),
    "out": lambda x, dtype: np.positive(np.float32([x]), out=np.ones(1, dtype)),
    "convert": lambda x, dtype: f8.convert(x, dtype),
}
CHANGES = {
    "item": lambda q, x: q.__setitem__(0, x),
    "slice": lambda q, x: q.__setitem__(slice(None), x),
    "mask": lambda q, x: q.__setitem__(q > 0, x),
    "indexes": lambda q, x: q.__setitem__([0], np.float32([x])),
    "flat": lambda q, x: q.flat.__setitem__(0, x),
    "fill": lambda q, x: q.fill(x),
    "put": lambda q, x: q.put(0, x),
    "copyto": np.copyto,
    "putmask": lambda q, x: np.putmask(q, q > 0, x),
}


def text_of(x):
    return "-" * int(np.signbit(x)) + str(abs(x))


def specials(spec):
    """Each input, what it becomes, and its place in REPORTS."""
    for sign in (1, -1):
        yield sign * 1024.0, sign * spec.largest, 0
        yield sign * np.inf, sign * spec.largest, 1
        yield float(np.copysign(np.nan, sign)), sign * -0.0, 2


@pytest.mark.parametrize("route", ROUTES)
def test_every_way_in(spec, route):
    for value, expected, kind in specials(spec):
        with recorded_flags() as flags:
            result = np.ravel(ROUTES[route](value, spec.dtype))
        assert (result.dtype, flags) == (spec.dtype, REPORTS["nonfinite"][kind])
        assert_values(result, [expected])


@pytest.mark.parametrize("change", CHANGES)
def test_every_way_to_assign(spec, change):
    for value, expected, kind in specials(spec):
        q = np.ones(1, spec.dtype)
        with recorded_flags() as flags:
            CHANGES[change](q, value)
        assert flags == REPORTS["nonfinite"][kind]
        assert_values(q, [expected])


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_overflow_changes_only_the_report(target, spec, rounding):
    for value, expected, kind in specials(spec):
        # As in any format, a rounding that points toward zero does not overflow.
        stops = kind == 0 and rounding in ("toward_zero", DETERMINISTIC[3 + (value > 0)])
        for source, (length, position) in zip(
            FLOATS * 3, [(1, 0)] * 5 + [(200, 70)] * 5 + [(69, 68)] * 5, strict=True
        ):
            x = np.ones(length, source)
            x[position] = value
            options = {"rounding": rounding, "rng": 0}
            for overflow, reports in REPORTS.items():
                with recorded_flags() as flags:
                    q = f8.convert(x, spec.dtype, overflow=overflow, **options)
                assert flags == (set() if stops else reports[kind]), (x.dtype, value, overflow)
                assert_values(q, np.where(x == 1, 1.0, expected))
            with pytest.raises(OverflowError, match=f"at index {position} does not fit"):
                f8.convert(x, spec.dtype, overflow="raise", **options)


@pytest.mark.parametrize("source", [np.float32, np.float64])
def test_convert_reports_overflow_from_the_last_tie(target, spec, source):
    x = boundaries(spec, source)
    overflow, invalid = spec.flags(x)
    with recorded_flags() as flags:
        f8.convert(x[~overflow & ~invalid], spec.dtype)
        f8.convert(x[~overflow & ~invalid], spec.dtype, overflow="raise")
    assert not flags
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert f8.convert(source(spec.midpoints[-1]), spec.dtype) == spec.largest


@pytest.mark.parametrize("source", [np.int8, np.uint8, np.int16, np.int32, np.uint64])
@pytest.mark.parametrize("rounding", ["nearest_even", "stochastic"])
def test_integers_that_are_too_large(spec, source, rounding):
    for overflow, reports in REPORTS.items():
        with recorded_flags() as flags:
            q = f8.convert(source([1, 100]), spec.dtype, rounding=rounding, overflow=overflow)
        assert (q.tolist(), flags) == ([1, spec.largest], reports[0])


@pytest.mark.parametrize("source", SPECS.values(), ids=SPECS)
def test_every_nan_of_fp8(target, spec, source):
    for code in source.all_codes[np.isnan(source.values)]:
        for rounding in ROUNDINGS:
            with recorded_flags() as flags:
                q = f8.convert(code, spec.dtype, rounding=rounding, overflow="saturate")
            assert flags == {"invalid"}
            assert_codes(q, spec.round(widen(code)))
            assert_codes(q, cast(np.array(code), spec.dtype))


def test_the_fill_value_of_masked_arrays_is_the_largest(spec):
    masked = np.ma.array(np.ones(2, spec.dtype), mask=[False, True])
    assert "--" in repr(masked)  # printing it sets NumPy's default fill value
    assert pickle.loads(pickle.dumps(masked[:])).filled().tolist() == [1, spec.largest]


@pytest.mark.parametrize(
    "function", [np.nanmax, np.nanmin, np.nansum, np.nanmean, np.nanmedian, np.median, np.unique]
)
def test_functions_that_look_for_nan_find_none(spec, function):
    q = spec.all_bytes[3:]
    assert_values(np.float32(function(q)) + 0, np.float32(function(spec.decode(q))) + 0)


def test_no_code_equals_or_is_near_nan(spec):
    for function in (np.equal, np.isclose, np.isin):
        assert not function(spec.all_bytes, np.nan).any()
    assert np.searchsorted(np.sort(spec.all_bytes), np.nan) == 256
