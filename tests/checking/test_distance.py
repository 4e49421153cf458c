import sys

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
from reference import widen
from reference_convert import WIDE
from support import boundaries

E4M3 = f8.fp8_e4m3fn


def steps(values, first, second):
    """The distance in ulp, found by counting along the sorted values of a format."""
    line = np.unique(values[~np.isnan(values)])
    apart = np.abs(np.searchsorted(line, first) - np.searchsorted(line, second))
    nans = np.isnan(first).astype(int) + np.isnan(second)
    return np.choose(nans, [apart, np.inf, 0])


def test_every_pair_of_bytes(any_spec):
    q, values = any_spec.all_bytes, any_spec.values
    expected = steps(values, values[:, None], values)
    assert_array_equal(f8.ulp_distance(q[:, None], q), expected, strict=True)
    twin = any_spec.codes.view(any_spec.ml_dtype)
    assert_array_equal(f8.ulp_distance(twin[:, None], values), expected[: twin.size])


@pytest.mark.parametrize("source", [np.float16, np.float32, np.float64])
def test_a_wider_expected_is_rounded_once(any_spec, source):
    x = boundaries(any_spec, source)
    nearest = np.where(np.isnan(x), np.nan, any_spec.values[any_spec.round(x)])
    q = any_spec.all_codes[::5, None]
    expected = steps(any_spec.values, any_spec.decode(q), nearest)
    with np.errstate(all="raise"):
        assert_array_equal(f8.ulp_distance(q, x), expected)


@pytest.mark.parametrize("dtype", WIDE[:2], ids=str)
def test_every_value_of_sixteen_bits(dtype, rng):
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    y = rng.permutation(x)
    assert_array_equal(f8.ulp_distance(x, y), steps(widen(x), widen(x), widen(y)))
    half_step = float(ml_dtypes.finfo(dtype).eps) / 2
    assert f8.ulp_distance(dtype.type(1), 1 + half_step + np.array([0, 2**-50])).tolist() == [0, 1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(value=st.floats(-(2.0**100), 2.0**100, width=32), count=st.integers(0, 9))
def test_steps_of_wide_floats(dtype, value, count):
    moved = start = dtype(value)
    for _ in range(count):
        moved = np.nextafter(moved, dtype(-np.inf))
    assert f8.ulp_distance(start, moved) == f8.ulp_distance(moved, start) == count


def test_the_ends_of_float64():
    x = np.array([np.inf, np.inf, np.inf, -0.0, np.nan], ">f8")
    y = [np.inf, np.finfo(float).max, -np.inf, 0, np.inf]
    assert f8.ulp_distance(x, y).tolist() == [0, 1, 2 * 2047 * 2.0**52, 0, np.inf]


def test_scalars_integers_and_no_values():
    assert type(found := f8.ulp_distance(E4M3(1), 2)) is np.float64 and found == 8
    assert f8.ulp_distance(np.float32(2**60), 2**60 + 2**36 + 1) == 1
    assert f8.ulp_distance(np.empty((0, 3), E4M3), 1.0).shape == (0, 3)
    f8.testing.assert_close(np.empty(0, E4M3), [])


@pytest.mark.peers
def test_tensors():
    import torch

    x = torch.tensor([1.0, 2.0], requires_grad=True)
    for dtype, expected in ((torch.float8_e4m3fn, 8), (torch.bfloat16, 128)):
        assert f8.ulp_distance(x.to(dtype), 2 * x).tolist() == [expected] * 2
    assert f8.diagnose(x, x.to(torch.float8_e5m2))[0].dtype == f8.fp8_e5m2
    assert f8.edge_cases(torch.float8_e5m2, torch.bfloat16).dtype == ml_dtypes.bfloat16


def test_refusals():
    with pytest.raises(TypeError, match=r"not uint8: .* \.view"):
        f8.ulp_distance(np.uint8([1]), 1.0)
    with pytest.raises(TypeError, match="complex"):
        f8.ulp_distance(np.ones(1), 1j)
    with pytest.raises(ValueError, match=r"\(2,\).*\(3,\)"):
        f8.ulp_distance(np.ones(2), np.ones(3))
    for max_ulp in (-1, np.nan, None, "1"):
        with pytest.raises(ValueError, match="max_ulp must be 0 or more"):
            f8.testing.assert_close(1.0, 1.0, max_ulp=max_ulp)


def failure(*arguments, **keywords):
    with pytest.raises(AssertionError) as caught:
        f8.testing.assert_close(*arguments, **keywords)
    return str(caught.value).splitlines()


def test_the_message_has_the_worst_items_first():
    actual = np.array([[1, 2, np.nan], [4, 5, 448]], E4M3)
    expected = np.float32([[1.1, 2, 3], [6, 5, 1000]])
    assert failure(actual, expected) == [
        "4 of 6 values are more than 0 ulp from expected in fp8_e4m3fn. The worst:",
        "  [0, 2]: inf ulp, actual 7F (nan), expected 44 (3.0)",
        "  [1, 2]: inf ulp, actual 7E (448.0), expected 7F (nan), rounded from 1000.0",
        "  [1, 0]: 4 ulp, actual 48 (4.0), expected 4C (6.0)",
        "  [0, 0]: 1 ulp, actual 38 (1.0), expected 39 (1.125), rounded from 1.1",
    ]
    assert failure(np.float32(1), 1.0000001)[1:] == [
        "  []: 1 ulp, actual 3F800000 (1.0), expected 3F800001 (1.0000001), rounded from 1.0000001"
    ]
    assert failure(np.zeros(1, f8.fp4_e2m1fn), np.nan)[1].endswith("00 (0.0), expected nan")
    lines = failure(np.zeros(5000, E4M3), np.arange(5000) % 9)
    assert lines[0].startswith("4,444 of 5,000 values") and len(lines) == 9


def test_max_ulp_is_the_most_that_passes():
    f8.testing.assert_close(np.array([1, 1.25], E4M3), 1, max_ulp=2)
    assert failure(np.array([1, 1.25], E4M3), 1, max_ulp=1)[0].startswith("1 of 2 values is")


def test_actual_is_never_broadcast():
    f8.testing.assert_close(np.ones((2, 3)), np.ones(3))
    for shape in ((3,), (3, 1), (0,)):
        assert f"actual has the shape {shape}" in failure(np.ones(shape), np.ones((3, 3)))[0]


def test_testing_is_also_a_module():
    assert sys.modules["fp8ufuncs.testing"] is f8.testing
