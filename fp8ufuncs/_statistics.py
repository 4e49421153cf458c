"""Exact statistics of fp8 arrays, with no decoded copy."""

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
# What the values that are not finite add to a sum: by any NaN, any +Inf and any -Inf.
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
    """The exact sum, rounded once to float64."""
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
    """The exact sum over the number of values, as float64."""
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
    """The variance as float64, from exact sums. The divisor is the number of values less `ddof`."""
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
    """The square root of `var`."""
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
    """The index of the first maximum. By default that is the first NaN, if there is one."""
    return _deliver(_find_extreme(q, axis, keepdims, nan_policy, lowest_wins=False), out)


def argmin(
    q: ArrayLike,
    axis: int | None = None,
    *,
    keepdims: bool = False,
    nan_policy: NanPolicy = "propagate",
    out: _Out = None,
) -> Any:
    """The index of the first minimum. By default that is the first NaN, if there is one."""
    return _deliver(_find_extreme(q, axis, keepdims, nan_policy, lowest_wins=True), out)


def absmax(
    x: ArrayLike,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    nan_policy: NanPolicy = "propagate",
    out: _Out = None,
) -> Any:
    """The largest magnitude in an array of any float dtype, in that dtype."""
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
        raise TypeError(f"expected an array of floats, not {array.dtype}")
    if nan_policy == "raise":
        _refuse_nan(np.isnan(largest))
    return _deliver(largest, out)


def code_counts(q: ArrayLike) -> NDArray[np.int64]:
    """How often each code occurs. There are 256 counts, even if the format has fewer codes."""
    array = as_array(q)
    return _counter(required_format(array.dtype).code_mask).totals(array, ())


@cache
def _counter(code_mask: int) -> Tally:
    return Tally([byte & code_mask for byte in range(256)], [1] * 256, 256)


def histogram(
    q: ArrayLike, bins: SupportsIndex | ArrayLike = 10, range: tuple[float, float] | None = None
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The counts and the edges that `np.histogram` gives for the values as float64."""
    array = as_array(q)
    counts = code_counts(array)
    values = required_format(array.dtype).values[counts > 0]
    if isinstance(bins, str):
        raise TypeError(f"bins must be a number or the edges, not a rule such as {bins!r}")
    return np.histogram(values, bins, range, weights=counts[counts > 0])


class _Reduction:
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
        sums = exact_sums(self.array, self.format, self.kept_shape, self.count, power)
        if self.nan_policy == "raise":
            _refuse_nan(sums.nans)
        return sums

    def used(self, sums: ExactSums) -> Any:
        return self.count - sums.nans if self.omits_nan else self.count

    def nonfinite_part(self, sums: ExactSums) -> Any:
        has_nan = not self.omits_nan and sums.nans > 0
        return _NONFINITE_SUMS[4 * has_nan + 2 * (sums.plus_infs > 0) + (sums.minus_infs > 0)]

    def total(self, sums: ExactSums) -> Any:
        return np.float64(sums.finite) * 2.0**self.format.unit_exponent + self.nonfinite_part(sums)

    def variance(self, ddof: float) -> Any:
        sums, squares = self.sums(1), self.sums(2).finite
        count, total = self.used(sums), sums.finite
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
    array, omits = as_array(q), _omits_nan(nan_policy)
    ranking = _ranking(required_format(array.dtype), nan_wins=not omits, lowest_wins=lowest_wins)
    lines = array.reshape(-1) if axis is None else np.moveaxis(array, axis, -1)
    if not lines.shape[-1]:
        raise ValueError("an empty sequence has no maximum or minimum")
    rows = np.ascontiguousarray(lines).reshape(-1, lines.shape[-1])
    indexes = ranking.first_winners(rows)
    if nan_policy != "propagate":
        chose_nan = np.isnan(rows[np.arange(len(rows)), indexes])
        if omits and chose_nan.any():
            raise ValueError("a sequence that is all NaN has no maximum or minimum")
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
        raise ValueError('the input contains NaN, and nan_policy is "raise"')


def _deliver(result: Any, out: _Out) -> Any:
    if out is None:
        return result
    check_out(out, result.shape)
    np.copyto(out, result)
    return out
