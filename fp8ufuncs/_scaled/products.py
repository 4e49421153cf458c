"""Scaled codes times a vector or a matrix, with no more than a slab decoded at a time."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native.loops import report
from . import block_kernels
from .decoding import FlatScaled, decoding_of
from .flat import FLOAT32, FLOAT64
from .tiling import Piece, tiling_of

_SLAB = 1 << 16  # items for each column of the other factor, as BLAS packs that anew for each slab
_LARGEST_SLAB = 1 << 21
# Codes lie between 2^-17 and 2^16, so their products with these are normal in float32.
_LEAST_FACTOR, _LARGEST_FACTOR = 2.0**-109, 2.0**110


def product(left: FlatScaled, codes: NDArray[Any], right: NDArray[Any]) -> Any:
    if not codes.ndim or right.ndim not in (1, 2) or codes.shape[-1] != len(right):
        raise ValueError(
            f"cannot multiply the shapes {codes.shape} and {right.shape}: "
            "the second must be a vector or a matrix, as long as the first is wide"
        )
    right = right.astype(np.result_type(right.dtype, FLOAT32), copy=False)
    shape = codes.shape[:-1] + right.shape[1:]
    if not codes.size or not right.size:
        result = np.zeros(shape, right.dtype)
    elif right.dtype == FLOAT32 and _can_scale_after_summing(left, right):
        result = _with_a_scale_for_each_row(left, codes, right)
    elif right.dtype == FLOAT32 and right.ndim == 1:
        result = _by_kernel(left, np.require(right, requirements=["C", "A"]))
    else:
        result = _by_slabs(left, right)
    return result.reshape(shape)[()]


def _scales_of(left: FlatScaled) -> NDArray[Any]:
    scales = left.scales.read(slice(0, left.tiling.scale_count)).astype(FLOAT32, copy=False)
    return scales.reshape(left.scales.shape)


def _can_scale_after_summing(left: FlatScaled, right: NDArray[Any]) -> bool:
    """Each row must have one scale, and sums of unscaled codes must stay in float32's range."""
    if left.block[-1] < len(right):
        return False
    sizes = np.abs(right)
    return bool(
        sizes.max() <= _LARGEST_FACTOR / len(right)
        and (sizes.min() >= _LEAST_FACTOR or not sizes[sizes < _LEAST_FACTOR].any())
        and np.isfinite(_scales_of(left)).all()
    )


def _with_a_scale_for_each_row(
    left: FlatScaled, codes: NDArray[Any], right: NDArray[Any]
) -> NDArray[Any]:
    scales = _scales_of(left)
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

    result, statuses = np.zeros(math.prod(left.shape[:-1]), FLOAT32), 0
    for row, sums, status in tiling_of(left.shape, left.block, merges=False).map(multiply):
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
