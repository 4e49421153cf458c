"""Reductions as work on many rows at once. NumPy would call a loop for each row, however short."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import Descriptor, format_of, narrow_format
from .extremes import larger_magnitude
from .tally import row_peaks

_LONG_ROW = 2048  # with this many items in a row, the cost of calling a loop hardly shows
_FEWEST_FOR_THREADS = 1 << 20


def as_rows(array: NDArray[Any], axes: Sequence[int]) -> NDArray[Any] | None:
    """A view with a contiguous row for each result of reducing `axes`, if there is such a view."""
    length = math.prod([array.shape[axis] for axis in axes])
    if not 1 < length < array.size or not array.dtype.isnative:
        return None
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    reduced = sorted(axes, key=array.strides.__getitem__, reverse=True)
    try:
        rows = array.transpose(kept + reduced).reshape(-1, length, copy=False)
    except ValueError:
        return None
    between_rows, between_items = rows.strides
    return rows if between_items == rows.itemsize <= between_rows // length else None


def largest_magnitudes(array: NDArray[Any], axes: Sequence[int], nan_wins: bool) -> Any:
    """The largest magnitudes along `axes`, in C order. The caller must fix the shape and signs."""
    larger = larger_magnitude(nan_wins)
    if array.size < _LONG_ROW // 8:
        return larger.reduce(array, tuple(axes))
    rows = as_rows(array, axes)
    if rows is not None and rows.shape[1] < _FEWEST_FOR_THREADS:
        peaks = row_peaks(rows, *_ranks(array.dtype, nan_wins))
        return larger(peaks, peaks, out=peaks)  # which gives every NaN the usual bits
    columns = as_rows(array, [axis for axis in range(array.ndim) if axis not in axes])
    if columns is not None and array.flags.c_contiguous and array.size >= 4 * _LONG_ROW:
        joined = max(_LONG_ROW // columns.shape[1], 1)
        whole = len(columns) // joined * joined
        partial = larger.reduce(columns[:whole].reshape(-1, joined, columns.shape[1]))
        return larger.reduce(np.concatenate([partial, columns[whole:]]))
    return larger.reduce(array, tuple(axes))


@cache
def _ranks(dtype: Descriptor, nan_wins: bool) -> tuple[int, int, int]:
    """Returns the `offset`, `pivot` and `ignored` that f8_blocks, in parameters.h, explains."""
    if fmt := narrow_format(dtype):
        return 0, 0xFF, 0x100 - fmt.sign_bit
    if fmt := format_of(dtype):
        pivot = 0x80 - fmt.signed_zero if fmt.signed else 0xFF
        last_number = fmt.largest_code + fmt.has_inf
    else:
        pivot, last_number = 0, np.array(np.inf, dtype).view(f"u{dtype.itemsize}").item()
    return 0 if nan_wins else 256**dtype.itemsize - 1 - last_number, pivot, 0
