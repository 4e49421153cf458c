"""Scaled codes times a vector or a matrix, with no more than a slab decoded at a time."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import Descriptor, required_format
from .._dtypes.casts import plan_cast
from .._native.loops import Loop, report
from .._ufuncs.product_loop import LIFT
from . import block_kernels
from .decoding import SHORT_LENGTHS, FlatScaled, both_levels, decoding_of
from .flat import FLOAT32, FLOAT64, FlatArray, gives_views, in_runs
from .named import TWO_LEVEL
from .packed import BYTE, FlatPacked
from .tiling import Piece, tiling_of

_SLAB = 1 << 16  # items for each column of the other factor, as BLAS packs that anew for each slab
_LARGEST_SLAB = 1 << 21
# Codes lie between 2^-17 and 2^16, so their products with these are normal in float32.
_LEAST_FACTOR, _LARGEST_FACTOR = 2.0**-109, 2.0**110
_LARGEST_FOR_NIBBLES = 2.0**80  # their kernel multiplies by the scales last


def product(left: FlatScaled, codes: NDArray[Any] | None, right: NDArray[Any]) -> Any:
    """`codes` are those of `left`, unless they are packed."""
    if not left.shape or right.ndim not in (1, 2) or left.shape[-1] != len(right):
        raise ValueError(
            f"cannot multiply the shapes {left.shape} and {right.shape}: "
            "the second must be a vector or a matrix, as long as the first is wide"
        )
    right = right.astype(np.result_type(right.dtype, FLOAT32), copy=False)
    shape = left.shape[:-1] + right.shape[1:]
    if not left.tiling.size or not right.size:
        result = np.zeros(shape, right.dtype)
    elif right.dtype == FLOAT32:
        result = _in_float32(left, codes, np.require(right, requirements="A"))
    else:
        result = _by_slabs(left, right)
    return result.reshape(shape)[()]


def _in_float32(left: FlatScaled, codes: NDArray[Any] | None, right: NDArray[Any]) -> NDArray[Any]:
    least, largest = _range_of(right)
    scales = left.scales.read(slice(0, left.tiling.scale_count))
    is_usual = largest < _LARGEST_FOR_NIBBLES and not 0 < least < 1 / _LARGEST_FOR_NIBBLES
    if right.ndim == 1 and is_usual and (stream := _rows_of_nibbles(left)) is not None:
        return _by_nibbles(left, stream, scales, np.ascontiguousarray(right))
    least_scale, largest_scale = _range_of_scales(scales, left.tensor_scale)
    # Subnormals are slow, so tiny factors are lifted by a power of two, if the sums have room.
    reach = len(right) * max(largest, 1) * max(largest_scale, 1)
    may_lift = reach * LIFT <= _LARGEST_FACTOR
    if may_lift and 0 < least < _LEAST_FACTOR:
        return _times(_in_float32(left, codes, _times(right, LIFT)), 1 / LIFT)
    # With one scale for a row, sums of unscaled codes will do, if they stay in float32's range.
    stays_in_range = largest * len(right) <= _LARGEST_FACTOR and not 0 < least < _LEAST_FACTOR
    is_by_rows = left.block[-1] >= len(right) and largest_scale < math.inf
    if codes is not None and is_by_rows and stays_in_range:
        return _with_a_scale_for_each_row(left, codes, right, scales)
    if may_lift and 0 < least_scale < _LEAST_FACTOR:
        lifted = _times(both_levels(scales, left.tensor_scale), LIFT).reshape(left.scales.shape)
        result = _in_float32(FlatScaled(left.codes, FlatArray(lifted), left.block), codes, right)
        return _times(result, 1 / LIFT)
    if right.ndim == 1:
        return _by_kernel(left, np.ascontiguousarray(right))
    return _by_slabs(left, right)


def _rows_of_nibbles(left: FlatScaled) -> NDArray[np.uint8] | None:
    """The packed codes, if they have four bits and are in short blocks with scales of one byte."""
    codes, (*others, length) = left.codes, left.block
    if not (isinstance(codes, FlatPacked) and required_format(codes.dtype).bits == 4):
        return None
    # The kernel multiplies by the tensor scale last, so no product before that may leave float32.
    if left.tensor_scale and not (
        left.scales.dtype == TWO_LEVEL and _LEAST_FACTOR < left.tensor_scale < _LARGEST_FACTOR
    ):
        return None
    is_short = length in SHORT_LENGTHS and max(others, default=1) == 1
    is_direct = left.scales.dtype.itemsize == 1 and gives_views(codes.stream, BYTE)
    if is_short and is_direct and left.shape[-1] % length == 0:
        return codes.bytes_for(slice(0, left.tiling.size))
    return None


@cache
def _nibble_plan(dtype: Descriptor, scale_dtype: Descriptor) -> tuple[list[float], Loop]:
    return required_format(dtype).values[:16].tolist(), plan_cast(scale_dtype, FLOAT32)


def _by_nibbles(
    left: FlatScaled, stream: NDArray[np.uint8], scales: NDArray[Any], vector: NDArray[Any]
) -> NDArray[Any]:
    plan, tensor_scale = _nibble_plan(left.codes.dtype, scales.dtype), left.tensor_scale or 1
    result, status = block_kernels.dot_nibbles(
        *plan, left.block[-1], stream, scales, tensor_scale, vector
    )
    report(status)
    return result


def _range_of(values: NDArray[Any]) -> tuple[float, float]:
    flat = values.ravel("K")
    return block_kernels.extreme_magnitude(flat, least=True), block_kernels.extreme_magnitude(flat)


def _range_of_scales(scales: NDArray[Any], tensor_scale: float | None) -> tuple[float, float]:
    """Of both levels, whose products are made only a few at a time."""
    if tensor_scale is None:
        return _range_of(scales)
    runs = (both_levels(run, tensor_scale) for run in in_runs(FlatArray(scales)))
    return _range_of(np.array([_range_of(run) for run in runs], FLOAT32))


def _times(values: NDArray[Any], power_of_two: float) -> NDArray[Any]:
    with np.errstate(under="ignore"):
        return (values.astype(FLOAT64) * power_of_two).astype(FLOAT32)


def _with_a_scale_for_each_row(
    left: FlatScaled, codes: NDArray[Any], right: NDArray[Any], scales: NDArray[Any]
) -> NDArray[Any]:
    scales = both_levels(scales, left.tensor_scale).reshape(left.scales.shape)
    for axis, (size, length) in enumerate(zip(left.shape, left.block, strict=True)):
        if 1 < length < size:
            scales = scales.take(np.arange(size) // length, axis)
    result: NDArray[Any] = (codes @ right).reshape(*codes.shape[:-1], -1)
    result *= scales
    return result


def _by_kernel(left: FlatScaled, vector: NDArray[Any]) -> NDArray[Any]:
    def multiply(piece: Piece) -> tuple[int, NDArray[Any], int]:
        row, column = divmod(piece.items.start, len(vector))
        part = vector[column : column + piece.shape[-1]]
        return row, *block_kernels.dot(decoding_of(left.codes.dtype), *left.coded(piece), part)

    views = gives_views(left.codes, left.codes.dtype)
    tiling = tiling_of(left.shape, left.block, merges=False, views=views, has_threads=True)
    result, statuses = np.zeros(math.prod(left.shape[:-1]), FLOAT32), 0
    for row, sums, status in tiling.map(multiply):
        result[row : row + len(sums)] += sums
        statuses |= status
    if statuses:
        report(statuses)
    return result


def _by_slabs(left: FlatScaled, right: NDArray[Any]) -> NDArray[Any]:
    rows, width = math.prod(left.shape[:-1]), len(right)
    step = max(min(_SLAB * (right.size // width), _LARGEST_SLAB) // width, 1)
    result = np.empty((rows, *right.shape[1:]), right.dtype)
    for first in range(0, rows, step):
        items = slice(first * width, min(first + step, rows) * width)
        slab = left.read(items, FLOAT64 if np.can_cast(FLOAT64, right.dtype) else FLOAT32)
        np.matmul(slab.reshape(-1, width), right, out=result[first : first + step])
    return result
