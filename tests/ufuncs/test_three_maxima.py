import functools
import pickle

import numpy as np
import pytest
from ml_dtypes import bfloat16

import fp8ufuncs as f8
from reference import CODES, bits, widen
from reference_convert import OURS, WIDE, limits_of
from support import LENGTHS, assert_codes, assert_values

NAMES = ["fmaximum", "fminimum", "fmaxnum", "fminnum", "fmaxnum_ieee", "fminnum_ieee"]
each_name = pytest.mark.parametrize("name", NAMES)
each_type = pytest.mark.parametrize("dtype", [*OURS, *WIDE], ids=str)


def samples(dtype):
    if dtype in OURS:
        return CODES.view(dtype)
    edges = bits(np.array([0, 1, 7, np.inf, np.nan], dtype))
    near = np.concatenate([edges, edges + 1, edges - 1])
    return np.concatenate([near, near ^ 1 << 8 * dtype.itemsize - 1]).view(dtype)


def signalling(x):
    if x.dtype in OURS and not OURS[x.dtype].inf:
        return np.zeros(x.shape, bool)
    return np.isnan(widen(x)) & (bits(x) >> limits_of(x.dtype).nmant - 1 & 1 == 0)


def expected(name, a, b):
    x, y = widen(a), widen(b)
    less = (x < y) | (x == y) & np.signbit(x)
    winner = np.where(less == ("max" in name), y, x)
    winner = np.where(np.isnan(x), y, np.where(np.isnan(y), x, winner))
    if name.endswith("imum"):
        return np.where(np.isnan(x) | np.isnan(y), np.nan, winner)
    return np.where(name.endswith("ieee") & (signalling(a) | signalling(b)), np.nan, winner)


@each_name
@each_type
def test_every_pair(target, name, dtype):
    x = samples(dtype)
    a, b = x.repeat(len(x)), np.tile(x, len(x))
    result = getattr(f8, name)(a, b)
    assert result.dtype == dtype and not signalling(result).any()
    assert_values(result, expected(name, a, b))
    short_runs = getattr(f8, name).reduce(np.stack([a, b], axis=1), axis=1)
    assert_codes(short_runs, result)


@each_name
@each_type
def test_reductions_go_from_the_left(target, rng, name, dtype):
    ufunc, x = getattr(f8, name), samples(dtype)
    numbers, nans = x[~np.isnan(widen(x))], x[np.isnan(widen(x))]
    for length in LENGTHS[1:-2]:
        rows = rng.choice(numbers, (30, length))
        places = [0, 1, -1, -2, length // 2, length // 3] * 4
        rows[np.arange(24), places] = rng.choice(nans if nans.size else numbers, 24)
        expected = functools.reduce(ufunc, rows.T)
        assert_values(ufunc.reduce(rows, axis=1), expected)
        assert_values(ufunc.reduce(rows.T.copy(), axis=0), expected)
        assert_values(ufunc.reduce(rows[:, ::-1].copy()[:, ::-1], axis=1), expected)
        assert_values(ufunc.accumulate(rows, axis=1)[:, -1], expected)


def test_a_signalling_nan_forgets_what_came_before():
    x = np.array([9, 0, 1], np.float32)
    bits(x)[1] = 0x7F800001
    assert (f8.fmaxnum_ieee.reduce(x), f8.fmaxnum.reduce(x)) == (1, 9)
    assert np.isnan(f8.fmaximum.reduce(x))
    assert f8.fmaxnum.reduce(x[None], axis=None) == 9
    with pytest.raises(ValueError, match="not reorderable"):
        f8.fmaxnum_ieee.reduce(x[None], axis=None)


@each_name
def test_result_types(name):
    ufunc, q = getattr(f8, name), np.ones(2, f8.fp8_e4m3fn)
    for other, dtype in [
        (q.view("float8_e4m3fn"), q.dtype),
        (2, q.dtype),
        (2.5, q.dtype),
        (q.astype(f8.fp8_e5m2), "f4"),
        (q.astype(bfloat16), bfloat16),
        (np.float64(1), "f8"),
    ]:
        assert ufunc(q, other).dtype == ufunc(other, q).dtype == dtype
    for dtype in WIDE:
        assert ufunc(q.astype(dtype), 0.5).dtype == dtype
    assert ufunc(1, 2.0).dtype == ufunc.reduce([1, 2]).dtype == np.float64
    assert ufunc(q, q, dtype="f4").dtype == ufunc.reduce(q, out=np.empty((), "f4")).dtype == "f4"
    with pytest.raises(TypeError):
        ufunc(q, 1j)
    assert pickle.loads(pickle.dumps(ufunc)) is ufunc


@pytest.mark.parametrize("name", NAMES[1::2])
def test_a_python_number_is_not_rounded_to_nan_first(name):
    q = np.array([448, np.nan], f8.fp8_e4m3fn)
    assert getattr(f8, name)(q[:1], 1000) == 448


def test_other_methods():
    x = np.array([1, 5, 2, 3], np.float32)
    assert f8.fmaxnum.reduceat(x, [0, 2]).tolist() == [5, 3]
    assert f8.fminimum.reduce(x, where=x > 1, initial=np.inf) == 2
    f8.fmaximum.at(x, [0, 0], np.float32([7, 4]))
    assert x[0] == 7
    with pytest.raises(ValueError, match="no identity"):
        f8.fmaximum.reduce(x[:0])
