"""Tables that say, for each format, in which modes an input may be converted to a given code."""

import enum
import itertools
from functools import cache
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from .._base.formats import Format
from .._base.known_dtypes import DTYPES
from .._base.modes import ROUNDINGS, Overflow, Rounding
from .edges import turning_points
from .keys import BINADE, SIGN, Keys, divided, is_scalable, keys_of
from .values import bits_of, rounded


class Flush(enum.IntEnum):
    """What becomes of a subnormal result."""

    KEPT = 0
    SIGNED_ZERO = 1
    POSITIVE_ZERO = 2


OVERFLOWS = tuple(each for each in get_args(Overflow) if each != "raise")
# A mode is an index into an array of this shape, once that is flattened.
MODE_SHAPE = len(ROUNDINGS), len(OVERFLOWS), len(Flush)
_MODES = list(itertools.product(ROUNDINGS, OVERFLOWS, Flush))
# In float32, a quotient up to the first of these is zero, and one from the second on is Inf.
_VANISHES, _OVERFLOWS = 2.0**-150, 2.0**128


class Rules:
    """Judges pairs of an input and a code for one format, in all the modes at once.

    All the inputs between two turning points convert alike, so they form one *class*. Each turning
    point is a class too. The *verdict* on a class and a code is the set of modes that convert that
    class to that code. There are few different verdicts, so counting them in a dump gives its
    mismatches in every mode.
    """

    def __init__(self, fmt: Format) -> None:
        points = np.union1d(turning_points(fmt), [0, _VANISHES, _OVERFLOWS, np.inf])
        between = np.append(points[:-1] + np.minimum(np.diff(points), _OVERFLOWS) / 2, np.nan)
        magnitudes = np.stack([points, between], 1).ravel()
        firsts = (keys_of(points)[:, None] + np.arange(2)).ravel()
        firsts = np.concatenate([firsts, firsts + SIGN])
        lengths = np.diff(firsts, append=2 * SIGN)
        self._classes = np.repeat(np.arange(firsts.size, dtype=np.uint16), lengths)

        masks = _masks(fmt, np.append(magnitudes, -magnitudes))
        distinct = np.union1d(masks[masks != 0], np.zeros(1, masks.dtype))
        self._verdicts = np.zeros(masks.shape, np.uint16)  # verdict 0 means that no mode fits
        self._verdicts[masks != 0] = np.searchsorted(distinct, masks[masks != 0])
        bits = np.arange(len(_MODES), dtype=np.uint64)
        self._fails: NDArray[np.bool_] = distinct[:, None] >> bits & 1 == 0

        # For each sign and code, the least and the greatest key that gives it in any mode.
        is_possible = ((masks != 0) & is_scalable(firsts)[:, None]).reshape(2, -1, 256)
        ends = np.array([firsts, firsts + lengths - 1], np.int32).reshape(2, 2, -1, 1)
        self._least = np.where(is_possible, ends[0], 4 * SIGN).min(1)
        self._greatest = np.where(is_possible, ends[1], -2 * SIGN).max(1)

    def _verdicts_of(self, keys: Keys, codes: NDArray[Any]) -> NDArray[np.uint16]:
        cells: NDArray[np.int32] = self._classes.take(keys).astype(np.int32) << 8 | codes
        return self._verdicts.take(cells)

    def allows(self, keys: Keys, codes: NDArray[Any], mode: int) -> NDArray[np.bool_]:
        """Whether the mode may convert each key to the code that is paired with it."""
        return ~self._fails[:, mode].take(self._verdicts_of(keys, codes))

    def allowed_codes(self, keys: Keys, mode: int) -> NDArray[np.bool_]:
        """For each key and each of the 256 bytes, whether the mode may convert the key to it."""
        classes, places = np.unique(self._classes.take(keys), return_inverse=True)
        return (~self._fails[:, mode].take(self._verdicts[classes]))[places]

    def mismatches(
        self, keys: Keys, codes: NDArray[Any], counts: NDArray[Any], exponents: NDArray[Any]
    ) -> NDArray[np.int64]:
        """Counts the mismatches for each scale's exponent (in rows) and each mode (in columns).

        `counts` says how often each pair of a key and a code occurs.
        """
        shape = exponents.size, len(self._fails)
        verdicts = self._verdicts_of(divided(keys, exponents[:, None]), codes)
        cells = verdicts + np.arange(shape[0])[:, None] * shape[1]
        weights = np.broadcast_to(counts, cells.shape)
        totals = np.bincount(cells.ravel(), weights.ravel(), shape[0] * shape[1]).reshape(shape)
        return np.asarray(totals @ self._fails, np.int64)

    def exponent_ranges(self, keys: Keys, codes: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """For each key and code, the start and stop of the scale exponents that explain them."""
        cells = (keys // SIGN << 8 | codes).astype(np.intp)
        start = -((self._greatest.take(cells) - keys) // BINADE)
        stop = (keys - self._least.take(cells)) // BINADE + 1
        # Zero, Inf and NaN give a code at every scale, or at none.
        fixed = np.nonzero(np.broadcast_to(~is_scalable(keys), cells.shape))
        pairs = (each[fixed] for each in np.broadcast_arrays(keys, codes))
        start[fixed], stop[fixed] = -SIGN, np.where(self._verdicts_of(*pairs), SIGN, -SIGN)
        return start, stop


rules_of = cache(Rules)


def _masks(fmt: Format, x: NDArray[np.float64]) -> NDArray[np.uint64]:
    """For each input and code, a bit for each mode that may convert that input to that code."""
    masks, rows = np.zeros((x.size, 256), np.uint64), np.arange(x.size)
    # A kernel may divide by its scale in float32, or in a wider type.
    sizes = np.abs(x)
    in_float32 = np.select([sizes <= _VANISHES, sizes >= _OVERFLOWS], [0, np.inf], sizes)
    readings = [x, np.copysign(in_float32, x)]
    if not fmt.signed:  # PTX and ONNX take the magnitude, and give the least value for zero
        readings.append(np.maximum(sizes, _VANISHES))
    inputs = np.stack(readings)
    for mode, (rounding, overflow, flush) in enumerate(_MODES):
        codes = _flushed(fmt, flush)[possible_codes(fmt, inputs, rounding, overflow)]
        masks[rows, codes] |= np.uint64(1 << mode)

    # Hardware and libraries differ in what they write for a NaN.
    if fmt.has_nan:
        is_nan = np.isnan(fmt.values)
        masks[:, is_nan] = np.bitwise_or.reduce(masks[:, is_nan], axis=1, keepdims=True)
    else:
        extremes = [0, fmt.sign_bit, fmt.largest_code, fmt.sign_bit | fmt.largest_code]
        masks[np.ix_(np.isnan(x), np.array(extremes))] = (1 << len(_MODES)) - 1
    return masks


def possible_codes(
    fmt: Format, x: NDArray[np.float64], rounding: Rounding, overflow: Overflow
) -> NDArray[np.uint8]:
    """The codes that `convert` may give, along a new first axis: two if stochastic, or else one."""

    def codes(rounding: Rounding) -> NDArray[np.uint8]:
        return bits_of(rounded(x, DTYPES[fmt], rounding, overflow))

    if rounding != "stochastic":
        return codes(rounding)[None]
    # Directed rounding stops at the largest value, even where that is no neighbour.
    neighbours = [codes("toward_negative"), codes("toward_positive")]
    return np.where(np.abs(x) < turning_points(fmt)[-1], neighbours, codes("nearest_even"))


@cache
def _flushed(fmt: Format, flush: Flush) -> NDArray[np.uint8]:
    """A table of what each code becomes when subnormal results are treated as `flush` says."""
    codes = np.arange(256, dtype=np.uint8)
    if flush is not Flush.KEPT:
        is_small = np.abs(fmt.values) < 2.0**fmt.least_exponent
        codes[is_small] &= fmt.sign_bit * (flush is Flush.SIGNED_ZERO and fmt.signed_zero)
    return codes
