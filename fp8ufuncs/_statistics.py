"""Exact statistics of fp8, fp6 and fp4 arrays, which need no copy in a wider type."""

from __future__ import annotations

import math
from functools import cache
from typing import Any, Literal, SupportsIndex, TypeAlias, get_args

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, NDArray

from ._base.known_dtypes import WIDE_FLOATS, as_array, check_out, format_of, required_format
from ._base.modes import check_choice
from ._native.parameters import Ranking
from ._ufuncs.exact_sums import ExactSums, as_python_ints, exact_sums, quick_row_sums, quick_sum
from ._ufuncs.extremes import larger_magnitude
from ._ufuncs.rows import largest_magnitudes
from ._ufuncs.tally import Tally

NanPolicy: TypeAlias = Literal["propagate", "omit", "raise"]
_Axes: TypeAlias = int | tuple[int, ...] | None
_Out: TypeAlias = NDArray[Any] | None

_POLICIES = get_args(NanPolicy)
# What NaN and Inf add to a sum. The index has three bits, which say whether the values include a
# NaN (4), a +Inf (2) and a -Inf (1).
_NONFINITE_SUMS = np.array([0, -np.inf, np.inf, *[np.nan] * 5])
_ranking = cache(Ranking)


def sum(
    q: ArrayLike,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    nan_policy: NanPolicy = "propagate",
    out: _Out = None,
) -> Any:
    """Add up an fp8, fp6 or fp4 array exactly, and round the sum once to float64.

    ``q.sum()`` adds in float32, so it can lose small values beside large ones. This loses none.

    Parameters
    ----------
    q : array_like
        An array of an fp8, fp6 or fp4 dtype, from this package or from ml_dtypes.
    axis : int or tuple of ints, optional
        The axes to reduce. By default, all of them are reduced.
    keepdims : bool, default False
        Whether each reduced axis stays in the result, with the size 1.
    nan_policy : {"propagate", "omit", "raise"}, default "propagate"
        Whether a NaN in the input makes the result NaN, is left out, or is an error.
    out : numpy.ndarray, optional
        An array with the shape of the result, into which the result is written.

    Returns
    -------
    numpy.float64 or numpy.ndarray
        The sum, or an array of sums. The sum of no values is 0.

    Raises
    ------
    TypeError
        If ``q`` is not fp8, fp6 or fp4, or the result cannot be cast to the dtype of ``out``.
    ValueError
        If an axis does not exist, ``out`` has the wrong shape, or ``nan_policy="raise"`` meets a
        NaN.

    Examples
    --------
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> q = np.array([57344, 2**-16, -57344], f8.fp8_e5m2)
    >>> print(f8.sum(q))
    1.52587890625e-05
    >>> rows = np.array([[1, 2], [3, np.nan]], f8.fp8_e4m3fn)
    >>> f8.sum(rows, axis=1, nan_policy="omit").tolist()
    [3.0, 3.0]
    """
    if out is None and not keepdims and nan_policy in _POLICIES:
        total = quick_sum(q) if axis is None else quick_row_sums(q, axis)
        if total is not None:
            return total
    reduction = _Reduction(q, axis, nan_policy)
    return reduction.deliver(reduction.total(reduction.sums(1)), keepdims, out)


def mean(
    q: ArrayLike,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    nan_policy: NanPolicy = "propagate",
    out: _Out = None,
) -> Any:
    """Compute the mean of an fp8, fp6 or fp4 array as float64, from its exact sum.

    Parameters
    ----------
    q : array_like
        An array of an fp8, fp6 or fp4 dtype, from this package or from ml_dtypes.
    axis : int or tuple of ints, optional
        The axes to reduce. By default, all of them are reduced.
    keepdims : bool, default False
        Whether each reduced axis stays in the result, with the size 1.
    nan_policy : {"propagate", "omit", "raise"}, default "propagate"
        Whether a NaN in the input makes the result NaN, is left out, or is an error.
    out : numpy.ndarray, optional
        An array with the shape of the result, into which the result is written.

    Returns
    -------
    numpy.float64 or numpy.ndarray
        The mean, or an array of means. The mean of no values is NaN, with a RuntimeWarning.

    Raises
    ------
    TypeError
        If ``q`` is not fp8, fp6 or fp4, or the result cannot be cast to the dtype of ``out``.
    ValueError
        If an axis does not exist, ``out`` has the wrong shape, or ``nan_policy="raise"`` meets a
        NaN.

    Examples
    --------
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> q = np.array([[1, 2], [4, np.nan]], f8.fp8_e4m3fn)
    >>> f8.mean(q, axis=1).tolist()
    [1.5, nan]
    >>> f8.mean(q, axis=1, nan_policy="omit").tolist()
    [1.5, 4.0]
    """
    reduction = _Reduction(q, axis, nan_policy)
    sums = reduction.sums(1)
    return reduction.deliver(reduction.total(sums) / reduction.used(sums), keepdims, out)


def var(
    q: ArrayLike,
    axis: _Axes = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    nan_policy: NanPolicy = "propagate",
    out: _Out = None,
) -> Any:
    """Compute the variance of an fp8, fp6 or fp4 array as float64, from exact sums.

    Parameters
    ----------
    q : array_like
        An array of an fp8, fp6 or fp4 dtype, from this package or from ml_dtypes.
    axis : int or tuple of ints, optional
        The axes to reduce. By default, all of them are reduced.
    ddof : float, default 0
        The divisor is the number of values minus ``ddof``. Use 1 for the variance of a sample.
    keepdims : bool, default False
        Whether each reduced axis stays in the result, with the size 1.
    nan_policy : {"propagate", "omit", "raise"}, default "propagate"
        Whether a NaN in the input makes the result NaN, is left out, or is an error.
    out : numpy.ndarray, optional
        An array with the shape of the result, into which the result is written.

    Returns
    -------
    numpy.float64 or numpy.ndarray
        The variance, or an array of variances. It is NaN for values that include Inf. If there are
        no more values than ``ddof``, it is NaN or Inf, with a RuntimeWarning.

    Raises
    ------
    TypeError
        If ``q`` is not fp8, fp6 or fp4, or the result cannot be cast to the dtype of ``out``.
    ValueError
        If an axis does not exist, ``out`` has the wrong shape, or ``nan_policy="raise"`` meets a
        NaN.

    Examples
    --------
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> q = np.array([1, 2, 3, 6], f8.fp8_e4m3fn)
    >>> print(f8.var(q), f8.var(q, ddof=1))
    3.5 4.666666666666667
    """
    reduction = _Reduction(q, axis, nan_policy)
    return reduction.deliver(reduction.variance(ddof), keepdims, out)


def std(
    q: ArrayLike,
    axis: _Axes = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    nan_policy: NanPolicy = "propagate",
    out: _Out = None,
) -> Any:
    """Compute the standard deviation of an fp8, fp6 or fp4 array: the square root of ``var``.

    Parameters
    ----------
    q : array_like
        An array of an fp8, fp6 or fp4 dtype, from this package or from ml_dtypes.
    axis : int or tuple of ints, optional
        The axes to reduce. By default, all of them are reduced.
    ddof : float, default 0
        The divisor of the variance is the number of values minus ``ddof``. Use 1 for a sample.
    keepdims : bool, default False
        Whether each reduced axis stays in the result, with the size 1.
    nan_policy : {"propagate", "omit", "raise"}, default "propagate"
        Whether a NaN in the input makes the result NaN, is left out, or is an error.
    out : numpy.ndarray, optional
        An array with the shape of the result, into which the result is written.

    Returns
    -------
    numpy.float64 or numpy.ndarray
        The standard deviation, or an array of them. It is NaN or Inf where ``var`` is.

    Raises
    ------
    TypeError
        If ``q`` is not fp8, fp6 or fp4, or the result cannot be cast to the dtype of ``out``.
    ValueError
        If an axis does not exist, ``out`` has the wrong shape, or ``nan_policy="raise"`` meets a
        NaN.

    Examples
    --------
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> q = np.array([[1, 5], [3, 3]], f8.fp8_e4m3fn)
    >>> f8.std(q, axis=1).tolist()
    [2.0, 0.0]
    """
    reduction = _Reduction(q, axis, nan_policy)
    return reduction.deliver(np.sqrt(reduction.variance(ddof)), keepdims, out)


def argmax(
    q: ArrayLike,
    axis: int | None = None,
    *,
    keepdims: bool = False,
    nan_policy: NanPolicy = "propagate",
    out: _Out = None,
) -> Any:
    """Find the index of the largest value in an fp8, fp6 or fp4 array.

    Parameters
    ----------
    q : array_like
        An array of an fp8, fp6 or fp4 dtype, from this package or from ml_dtypes.
    axis : int, optional
        The axis along which to search. By default, the index is into the flattened array.
    keepdims : bool, default False
        Whether each searched axis stays in the result, with the size 1.
    nan_policy : {"propagate", "omit", "raise"}, default "propagate"
        Whether a NaN in the input is the value that is found, is left out, or is an error.
    out : numpy.ndarray, optional
        An array with the shape of the result, into which the result is written.

    Returns
    -------
    numpy.intp or numpy.ndarray
        The index, or an array of indices. If several values tie, it is that of the first.

    Raises
    ------
    TypeError
        If ``q`` is not fp8, fp6 or fp4, or the result cannot be cast to the dtype of ``out``.
    ValueError
        If the axis does not exist or is empty, ``out`` has the wrong shape, ``nan_policy="omit"``
        leaves no value, or ``nan_policy="raise"`` meets a NaN.

    Examples
    --------
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> q = np.array([1, np.nan, 8, 8], f8.fp8_e4m3fn)
    >>> print(f8.argmax(q), f8.argmax(q, nan_policy="omit"))
    1 2
    """
    return _deliver(_find_extreme(q, axis, keepdims, nan_policy, lowest_wins=False), out)


def argmin(
    q: ArrayLike,
    axis: int | None = None,
    *,
    keepdims: bool = False,
    nan_policy: NanPolicy = "propagate",
    out: _Out = None,
) -> Any:
    """Find the index of the smallest value in an fp8, fp6 or fp4 array.

    Parameters
    ----------
    q : array_like
        An array of an fp8, fp6 or fp4 dtype, from this package or from ml_dtypes.
    axis : int, optional
        The axis along which to search. By default, the index is into the flattened array.
    keepdims : bool, default False
        Whether each searched axis stays in the result, with the size 1.
    nan_policy : {"propagate", "omit", "raise"}, default "propagate"
        Whether a NaN in the input is the value that is found, is left out, or is an error.
    out : numpy.ndarray, optional
        An array with the shape of the result, into which the result is written.

    Returns
    -------
    numpy.intp or numpy.ndarray
        The index, or an array of indices. If several values tie, it is that of the first.

    Raises
    ------
    TypeError
        If ``q`` is not fp8, fp6 or fp4, or the result cannot be cast to the dtype of ``out``.
    ValueError
        If the axis does not exist or is empty, ``out`` has the wrong shape, ``nan_policy="omit"``
        leaves no value, or ``nan_policy="raise"`` meets a NaN.

    Examples
    --------
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> q = np.array([[3, -1, 2], [np.nan, 5, 4]], f8.fp8_e4m3fn)
    >>> f8.argmin(q, axis=1, nan_policy="omit").tolist()
    [1, 2]
    """
    return _deliver(_find_extreme(q, axis, keepdims, nan_policy, lowest_wins=True), out)


def absmax(
    x: ArrayLike,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    nan_policy: NanPolicy = "propagate",
    out: _Out = None,
) -> Any:
    """Find the largest absolute value in an array of any float dtype.

    Parameters
    ----------
    x : array_like
        An array of fp8, fp6, fp4, bfloat16 or any of NumPy's real float types.
    axis : int or tuple of ints, optional
        The axes to reduce. By default, all of them are reduced.
    keepdims : bool, default False
        Whether each reduced axis stays in the result, with the size 1.
    nan_policy : {"propagate", "omit", "raise"}, default "propagate"
        Whether a NaN in the input makes the result NaN, is left out, or is an error.
    out : numpy.ndarray, optional
        An array with the shape of the result, into which the result is written.

    Returns
    -------
    scalar or numpy.ndarray
        The largest absolute value, or an array of them, in the dtype of ``x``. It is NaN where
        ``nan_policy="omit"`` leaves no value.

    Raises
    ------
    TypeError
        If ``x`` does not hold floats, or the result cannot be cast to the dtype of ``out``.
    ValueError
        If an axis does not exist or is empty, ``out`` has the wrong shape, or
        ``nan_policy="raise"`` meets a NaN.

    Examples
    --------
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> x = np.array([[1, -7], [2, 0.5]], np.float32)
    >>> f8.absmax(x, axis=1).tolist()
    [7.0, 2.0]
    """
    array, omits = as_array(x), _omits_nan(nan_policy)
    if format_of(array.dtype) or array.dtype.newbyteorder("=") in WIDE_FLOATS:
        if axis is None or not array.ndim:
            largest = larger_magnitude(not omits).reduce(array, axis, keepdims=keepdims)
        else:
            axes = normalize_axis_tuple(axis, array.ndim)
            shape = _reduced_shape(array.shape, axes, keepdims)
            largest = largest_magnitudes(array, axes, not omits).reshape(shape)
        largest = np.abs(largest)
    elif array.dtype.kind == "f":  # longdouble, which has no kernel
        ufunc: Any = np.fmax if omits else np.maximum
        largest = ufunc.reduce(np.abs(array), axis, keepdims=keepdims)
    else:
        raise TypeError(
            f"expected an array of floats, not {array.dtype}: use .astype(np.float64) first"
        )
    if nan_policy == "raise":
        _refuse_nan(np.isnan(largest))
    return _deliver(largest, out)


def code_counts(q: ArrayLike) -> NDArray[np.int64]:
    """Count how often each code occurs in an fp8, fp6 or fp4 array.

    A code is the bits of one value, read as an unsigned integer.

    Parameters
    ----------
    q : array_like
        An array of an fp8, fp6 or fp4 dtype, from this package or from ml_dtypes.

    Returns
    -------
    numpy.ndarray
        256 counts as int64, indexed by code. fp6 uses only the first 64, and fp4 the first 16.

    Raises
    ------
    TypeError
        If ``q`` is not fp8, fp6 or fp4.

    Examples
    --------
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> counts = f8.code_counts(np.array([1, 1, 448], f8.fp8_e4m3fn))
    >>> {hex(code): int(counts[code]) for code in np.flatnonzero(counts)}
    {'0x38': 2, '0x7e': 1}
    """
    array = as_array(q)
    return _counter(required_format(array.dtype).code_mask).totals(array, ())


@cache
def _counter(code_mask: int) -> Tally:
    return Tally([byte & code_mask for byte in range(256)], [1] * 256, 256)


def histogram(
    q: ArrayLike, bins: SupportsIndex | ArrayLike = 10, range: tuple[float, float] | None = None
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Compute the histogram of an fp8, fp6 or fp4 array.

    The result is what ``np.histogram`` gives for the values as float64, but no such copy is made.

    Parameters
    ----------
    q : array_like
        An array of an fp8, fp6 or fp4 dtype, from this package or from ml_dtypes.
    bins : int or array_like, default 10
        The number of equally wide bins, or the edges of the bins in increasing order.
    range : (float, float), optional
        The lowest and the highest edge, if ``bins`` is a number. By default, they are the smallest
        and the largest value. Values outside the edges are not counted, and nor is NaN.

    Returns
    -------
    counts : numpy.ndarray
        The number of values in each bin, as int64.
    edges : numpy.ndarray
        The edges of the bins. There is one more edge than there are bins.

    Raises
    ------
    TypeError
        If ``q`` is not fp8, fp6 or fp4, or ``bins`` is the name of a rule, such as ``"auto"``.
    ValueError
        If ``bins`` or ``range`` is not valid, or the edges must be found from values that include
        NaN or Inf.

    Examples
    --------
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> counts, edges = f8.histogram(np.array([0, 1, 1, 4], f8.fp8_e4m3fn), bins=2)
    >>> counts.tolist(), edges.tolist()
    ([3, 1], [0.0, 2.0, 4.0])
    """
    array = as_array(q)
    counts = code_counts(array)
    values = required_format(array.dtype).values[counts > 0]
    if isinstance(bins, str):
        raise TypeError(f"bins must be a number or the edges, not a rule such as {bins!r}")
    return np.histogram(values, bins, range, weights=counts[counts > 0])


class _Reduction:
    """The steps that `sum`, `mean`, `var` and `std` share, for one array and its axes."""

    def __init__(self, q: ArrayLike, axis: _Axes, nan_policy: NanPolicy) -> None:
        self.array = array = as_array(q)
        self.format = required_format(array.dtype)
        self.nan_policy, self.omits_nan = nan_policy, _omits_nan(nan_policy)
        if axis is None:
            self.shape: tuple[int, ...] = ()
            self.kept_shape, self.count = (1,) * array.ndim, array.size
            return
        axes = normalize_axis_tuple(axis, array.ndim)
        self.shape = _reduced_shape(array.shape, axes, keepdims=False)
        self.kept_shape = _reduced_shape(array.shape, axes, keepdims=True)
        self.count = math.prod(array.shape[i] for i in axes)

    def sums(self, power: int) -> ExactSums:
        """The exact sums of the finite values to this power, with counts of NaN and Inf."""
        sums = exact_sums(self.array, self.format, self.kept_shape, self.count, power)
        if self.nan_policy == "raise":
            _refuse_nan(sums.nans)
        return sums

    def used(self, sums: ExactSums) -> Any:
        """The number of values that go into each result."""
        return self.count - sums.nans if self.omits_nan else self.count

    def nonfinite_part(self, sums: ExactSums) -> Any:
        has_nan = not self.omits_nan and sums.nans > 0
        return _NONFINITE_SUMS[4 * has_nan + 2 * (sums.plus_infs > 0) + (sums.minus_infs > 0)]

    def total(self, sums: ExactSums) -> Any:
        return np.float64(sums.finite) * 2.0**self.format.unit_exponent + self.nonfinite_part(sums)

    def variance(self, ddof: float) -> Any:
        sums, squares = self.sums(1), self.sums(2).finite
        count, total = self.used(sums), sums.finite
        # Where the products below could overflow int64, Python's integers take over.
        if (self.count * self.format.units(self.format.largest_code)) ** 2 >= 2**63:
            total, squares = as_python_ints(total), as_python_ints(squares)
        spread: Any = np.float64(count * squares - total * total) * 4.0**self.format.unit_exponent
        spread = np.where(self.nonfinite_part(sums) == 0, spread, np.nan)
        return spread / (count * np.maximum(np.float64(count) - ddof, 0))

    def deliver(self, result: Any, keepdims: bool, out: _Out) -> Any:
        shape = self.kept_shape if keepdims else self.shape
        return _deliver(result if result.shape == shape else result.reshape(shape), out)


def _reduced_shape(
    shape: tuple[int, ...], axes: tuple[int, ...], keepdims: bool
) -> tuple[int, ...]:
    return tuple([1 if i in axes else n for i, n in enumerate(shape) if keepdims or i not in axes])


def _find_extreme(
    q: ArrayLike, axis: int | None, keepdims: bool, nan_policy: NanPolicy, lowest_wins: bool
) -> Any:
    if isinstance(axis, tuple | list) and len(axis) != 1:
        raise ValueError(f"axis must be one integer or None, not {axis}")
    array, omits = as_array(q), _omits_nan(nan_policy)
    ranking = _ranking(required_format(array.dtype), nan_wins=not omits, lowest_wins=lowest_wins)
    lines = array.reshape(-1) if axis is None else np.moveaxis(array, axis, -1)
    if not lines.shape[-1]:
        raise ValueError(
            f"an empty sequence has no maximum or minimum: the array has the shape {array.shape}, "
            "and needs at least one item along the axis that is searched"
        )
    rows = np.ascontiguousarray(lines).reshape(-1, lines.shape[-1])
    indexes = ranking.first_winners(rows)
    if nan_policy != "propagate":
        chose_nan = np.isnan(rows[np.arange(len(rows)), indexes])
        if omits and chose_nan.any():
            raise ValueError(
                "a sequence that is all NaN has no maximum or minimum: "
                'use nan_policy="propagate" to get the index of its first NaN'
            )
        _refuse_nan(chose_nan)
    result = indexes.reshape(lines.shape[:-1])
    if keepdims:
        result = np.expand_dims(result, tuple(range(array.ndim)) if axis is None else axis)
    return result[()]


def _omits_nan(nan_policy: NanPolicy) -> bool:
    check_choice("nan_policy", nan_policy, _POLICIES)
    return nan_policy == "omit"


def _refuse_nan(found: Any) -> None:
    if np.any(found):
        raise ValueError(
            'the input contains NaN, and nan_policy is "raise": use "omit" to leave NaN out'
        )


def _deliver(result: Any, out: _Out) -> Any:
    if out is None:
        return result
    check_out(out, result.shape)
    np.copyto(out, result)
    return out
