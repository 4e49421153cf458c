"""Exact sums of a format's values and of their squares, as integers in units of its least value."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.formats import Format
from .._base.known_dtypes import format_of
from .._native.parameters import Summation
from .rows import as_rows
from .tally import Tally

# The totals start with counts of NaN, +Inf and -Inf, as those of the kernel `sum_exactly` do.
_SPECIALS = 3
_INT64_BITS = 63
_QUICK_COUNT_BITS = 20


class ExactSums(NamedTuple):
    """The counts of NaN, +Inf and -Inf, and the sum of the finite values.

    Each is a Python int if all axes were reduced. Otherwise it is an array, which holds Python ints
    where int64 might overflow.
    """

    nans: Any
    plus_infs: Any
    minus_infs: Any
    finite: Any


def exact_sums(
    q: NDArray[Any], fmt: Format, shape: tuple[int, ...], count: int, power: int
) -> ExactSums:
    """Sums the values of `q`, each raised to `power`.

    `shape` is that of `q` with 1 for each reduced axis, and `count` values go into each sum.
    """
    tally, limb_bits = _plan(fmt, power, count.bit_length())
    totals: Any
    if math.prod(shape) == 1:
        totals = tally.grand_totals(q)
    elif (rows := as_rows(q, [axis for axis, size in enumerate(shape) if size == 1])) is not None:
        totals = tally.row_totals(rows).reshape(-1, *shape)
    else:
        totals = tally.totals(q, shape)
    nans, plus_infs, minus_infs, *limbs = totals
    finite = limbs.pop()
    for limb in reversed(limbs):
        finite = (as_python_ints(finite) << limb_bits) + limb
    return ExactSums(nans, plus_infs, minus_infs, finite)


def quick_sum(q: Any) -> np.float64 | None:
    """Sums a small, finite fp8 array in half the time of `exact_sums`. Any other gives None."""
    if type(q) is np.ndarray and q.size < 2**_QUICK_COUNT_BITS and (fmt := format_of(q.dtype)):
        tally, unit = _quick_plan(fmt)
        return tally.finite_sum(q, unit)
    return None


def quick_row_sums(q: Any, axis: object) -> NDArray[np.float64] | None:
    """Does what `quick_sum` does, but along the last axis of a C-order array."""
    if type(q) is np.ndarray and type(axis) is int and q.ndim > 1 and axis in (-1, q.ndim - 1):
        is_small = 0 < q.size < 2**_QUICK_COUNT_BITS
        if is_small and q.flags.c_contiguous and (fmt := format_of(q.dtype)):
            tally, unit = _quick_plan(fmt)
            return tally.finite_row_sums(q, unit)
    return None


@cache
def _quick_plan(fmt: Format) -> tuple[Tally, float]:
    return _plan(fmt, 1, _QUICK_COUNT_BITS)[0], 2.0**fmt.unit_exponent


def as_python_ints(integers: Any) -> Any:
    return integers.astype(object, copy=False) if isinstance(integers, np.ndarray) else integers


@cache
def _plan(fmt: Format, power: int, count_bits: int) -> tuple[Tally, int]:
    """Returns the Tally for a sum, and the number of bits between one limb and the next.

    A sum that is too wide for an int64 is kept in several, called limbs. Each value is added whole
    to the limb that holds its lowest bit, and each limb has room for all that may be added to it.
    """
    room = _INT64_BITS - count_bits
    fits_one_limb = (fmt.units(fmt.largest_code) ** power).bit_length() <= room
    limb_bits = room - power * (fmt.mantissa_bits + 1)
    if limb_bits < 3:
        raise ValueError(
            f"too many values for an exact sum: 2^{count_bits - 1} or more, so split the array"
        )
    total_of, weights = [], []
    for value in fmt.values.tolist():
        if math.isfinite(value):
            units = int(math.ldexp(value, -fmt.unit_exponent)) ** power
            lowest_bit = (units & -units).bit_length() - 1
            limb = 0 if fits_one_limb or not units else lowest_bit // limb_bits
            total_of.append(_SPECIALS + limb)
            weights.append(units >> limb * limb_bits)
        else:
            total_of.append(0 if math.isnan(value) else 1 if value > 0 else 2)
            weights.append(1)
    summation = Summation(fmt) if power == 1 and fits_one_limb else None
    return Tally(total_of, weights, max(total_of) + 1, summation), limb_bits
