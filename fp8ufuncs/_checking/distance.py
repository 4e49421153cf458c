"""How many steps of a format lie between two values."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.known_dtypes import as_array, format_of
from .values import bits_of, counted, is_float, number, rounded, widened, with_code

_MOST_SHOWN = 8


def ulp_distance(actual: ArrayLike, expected: ArrayLike) -> Any:
    """Count the steps from each value to the expected one, in the format of ``actual``.

    A step from one value of a format to the next is called an ulp, or unit in the last place. Inf
    is one step beyond the largest finite value. Two NaNs are 0 apart, and so are -0 and +0. A NaN
    is infinitely far from any number.

    Parameters
    ----------
    actual : array_like
        The values to judge, as fp8, fp6, fp4, float16, bfloat16, float32 or float64.
    expected : array_like
        The right values, which broadcast with ``actual``. They are first rounded to its format, as
        ``convert`` does by default. So a value that is too large may become Inf or NaN.

    Returns
    -------
    numpy.ndarray or numpy.float64
        The number of steps for each item, as float64.

    Raises
    ------
    TypeError
        If ``actual`` has another dtype, or ``expected`` does not hold real numbers.
    ValueError
        If the two shapes do not broadcast.

    See Also
    --------
    fp8ufuncs.testing.assert_close : Assert a limit on the distance.

    Examples
    --------
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> actual = np.array([1, 1.25, np.nan], f8.fp8_e4m3fn)
    >>> f8.ulp_distance(actual, [1.01, 1, 1]).tolist()
    [0.0, 2.0, inf]
    """
    found, wanted = _floats(actual), as_array(expected)
    np.broadcast_shapes(found.shape, wanted.shape)  # its error names both shapes
    nearest = rounded(wanted, found.dtype)
    first, second = _ranks(found), _ranks(nearest)
    # A difference of two ranks of float64 values needs all 64 bits.
    higher, lower = bits_of(np.maximum(first, second)), bits_of(np.minimum(first, second))
    steps = np.subtract(higher, lower).astype(np.float64)
    # In a format with no NaN, rounding has turned an expected NaN into a zero.
    is_nan, wants_nan = _is_nan(found), _is_nan(wanted) | _is_nan(nearest)
    return np.where(is_nan | wants_nan, np.where(is_nan & wants_nan, 0, np.inf), steps)[()]


def assert_close(actual: ArrayLike, expected: ArrayLike, *, max_ulp: float = 0) -> None:
    """Assert that each value is within ``max_ulp`` steps of the expected one.

    An ulp is a step from one value of the format of ``actual`` to the next, as ``ulp_distance``
    counts them. Two NaNs count as equal, and so do -0 and +0.

    Parameters
    ----------
    actual : array_like
        The values to judge, as fp8, fp6, fp4, float16, bfloat16, float32 or float64.
    expected : array_like
        The right values, which must broadcast to the shape of ``actual``. They are first rounded to
        its format, as ``convert`` does by default.
    max_ulp : float, default 0
        The most steps that are allowed.

    Returns
    -------
    None

    Raises
    ------
    AssertionError
        If a value is too far off, or ``expected`` has a shape that does not fit. The message shows
        the worst items, with their indices, their bits in hex and their values.
    TypeError
        If ``actual`` has another dtype, or ``expected`` does not hold real numbers.
    ValueError
        If ``max_ulp`` is not a number that is 0 or more.

    Examples
    --------
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> actual = np.array([1, 1.25], f8.fp8_e4m3fn)
    >>> f8.testing.assert_close(actual, [1, 1.125], max_ulp=1)
    >>> f8.testing.assert_close(actual, [1, 1.125])
    Traceback (most recent call last):
    AssertionError: 1 of 2 values is more than 0 ulp from expected in fp8_e4m3fn. The worst:
      [1]: 1 ulp, actual 3A (1.25), expected 39 (1.125)
    """
    __tracebackhide__ = True  # pytest then points at the caller
    if not (isinstance(max_ulp, Real) and float(max_ulp) >= 0):
        raise ValueError(f"max_ulp must be 0 or more, not {max_ulp!r}")
    found, wanted = _floats(actual), as_array(expected)
    try:
        wanted = np.broadcast_to(wanted, found.shape)
    except ValueError:
        raise AssertionError(
            f"actual has the shape {found.shape}, but expected has the shape {wanted.shape}"
        ) from None
    distances = np.ravel(ulp_distance(found, wanted))
    wrong = np.flatnonzero(distances > max_ulp)
    if not wrong.size:
        return
    lines = [
        f"{wrong.size:,} of {counted(found.size, 'value')} {'is' if wrong.size == 1 else 'are'} "
        f"more than {max_ulp} ulp from expected in {found.dtype}. The worst:"
    ]
    for flat in wrong[np.argsort(-distances[wrong], kind="stable")[:_MOST_SHOWN]]:
        index = tuple(map(int, np.unravel_index(flat, found.shape)))
        item: Any = (*index, ...)  # which gives an array, and not a scalar
        lines.append(
            f"  {list(index)}: {distances[flat]:.0f} ulp, actual {_shown(found[item])}, "
            f"expected {_expected(wanted[item], found)}"
        )
    raise AssertionError("\n".join(lines))


def _floats(actual: ArrayLike) -> NDArray[Any]:
    array = as_array(actual)
    if not is_float(array.dtype):
        raise TypeError(
            f"actual must be fp8, fp6, fp4, float16, bfloat16, float32 or float64, not "
            f"{array.dtype}: if it holds codes, give them their format with .view or f8.unpack"
        )
    return array.astype(array.dtype.type, copy=False)


def _is_nan(x: NDArray[Any]) -> NDArray[np.bool_]:
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return np.asarray(np.isnan(x))


def _ranks(x: NDArray[Any]) -> NDArray[np.int64]:
    """Each value's place in the order of its format, counted from zero."""
    fmt = format_of(x.dtype)
    bits = bits_of(x) & fmt.code_mask if fmt else bits_of(x)
    sign_bit = fmt.sign_bit if fmt else 1 << 8 * x.itemsize - 1
    magnitudes = (bits & sign_bit - 1 if sign_bit else bits).astype(np.int64)
    return np.where(bits & sign_bit, -magnitudes, magnitudes)


def _shown(item: NDArray[Any]) -> str:
    return with_code(widened(item), int(bits_of(item)), item.dtype)


def _expected(item: NDArray[Any], actual: NDArray[Any]) -> str:
    nearest = rounded(item, actual.dtype)
    if _is_nan(item):
        return "nan"
    if widened(nearest) == widened(item):
        return _shown(nearest)
    return f"{_shown(nearest)}, rounded from {number(widened(item), item.dtype)}"
