"""`@` with scaled codes. It picks a kernel for the factors, or else decodes them tile by tile."""

import math
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import Descriptor, required_format
from .._dtypes.casts import plan_cast
from .._native.loops import Loop, report
from .._ufuncs.product_loop import LIFT
from . import block_kernels
from .blocks import Shape
from .decoding import SHORT_LENGTHS, FlatScaled, both_levels, decoding_of
from .flat import FLOAT32, FLOAT64, FlatArray, gives_views, in_runs
from .named import TWO_LEVEL
from .packed import BYTE, FlatPacked
from .parts import Parts
from .tiled_products import Factor, as_floats, by_tiles
from .tiling import Piece, tiling_of

_LONGEST_DECODED = 1 << 20  # a factor with at most this many items may be made float32 as a whole
_SHORTEST_COLUMN = 64  # shorter columns are not worth a call of the kernel that works by columns
# Codes lie between 2^-17 and 2^16, so their products with factors in this range are normal floats.
_LEAST_FACTOR, _LARGEST_FACTOR = 2.0**-109, 2.0**110
# The kernel for 4-bit codes (nibbles) multiplies by the scales last, so it needs a narrower range.
_LARGEST_FOR_NIBBLES = 2.0**80


def product(left: Factor, right: Factor) -> Any:
    """Multiplies as `np.matmul` does. At least one factor is quantized."""
    shape = _result_shape(left.shape, right.shape)
    plain = right if isinstance(left, Parts) else left
    dtype = FLOAT32 if isinstance(plain, Parts) else np.promote_types(plain.dtype, FLOAT32)
    sizes = math.prod(left.shape), math.prod(right.shape)
    if not all(sizes):
        return np.zeros(shape, dtype)[()]
    if isinstance(plain, Parts) and min(sizes) <= _LONGEST_DECODED:
        if sizes[1] <= sizes[0] and _is_one_line(right.shape, -2):
            right = as_floats(right, dtype)
        elif _is_one_line(left.shape, -1):
            left = as_floats(left, dtype)
    result = _by_kernels(left, right) if dtype == FLOAT32 else None
    if result is None:
        result = by_tiles(_as_matrices(left, (1, -1)), _as_matrices(right, (-1, 1)), dtype)
    return result.reshape(shape)[()]


def _result_shape(left: Shape, right: Shape) -> Shape:
    problem = "the rows of the first must be as long as the columns of the second"
    if left and right and left[-1] == right[-2:][0]:
        if len(right) <= 2:
            return left[:-1] + right[1:]
        with suppress(ValueError):
            return (*np.broadcast_shapes(left[:-2], right[:-2]), *left[-2:-1], right[-1])
        problem = "the axes before their last two must broadcast together"
    raise ValueError(f"cannot multiply the shapes {left} and {right}: {problem}")


def _is_one_line(shape: Shape, summed_axis: int) -> bool:
    """Whether a factor is a vector, apart from any axes of the size 1."""
    return len(shape) == 1 or math.prod(shape) == shape[summed_axis]


def _as_matrices(factor: Factor, shape_of_a_vector: Shape) -> Factor:
    if len(factor.shape) > 1:
        return factor
    shape = tuple(factor.shape[0] if size < 0 else size for size in shape_of_a_vector)
    return factor.reshaped(shape) if isinstance(factor, Parts) else factor.reshape(shape)


def _by_kernels(left: Factor, right: Factor) -> NDArray[Any] | None:
    """The product with a plain vector or matrix in float32, or None if the factors do not suit.

    The result has its items in C order, but the caller must give it its shape.
    """
    if isinstance(right, Parts):
        if isinstance(left, Parts) or not _is_one_line(left.shape, -1):
            return None
        vector = left.reshape(-1)
        left, right = right.swapped() if len(right.shape) > 1 else right, vector
    elif _is_one_line(right.shape, -2):
        right = right.reshape(-1)
    elif right.ndim > 2 or (right.dtype != FLOAT32 and right.size > _LONGEST_DECODED):
        return None
    assert isinstance(left, Parts)
    return _in_float32(left, right.astype(FLOAT32, copy=not right.flags.aligned))


def _in_float32(parts: Parts, right: NDArray[Any]) -> NDArray[Any]:
    """Multiplies by a float32 factor, in the fastest way that stays within float32's range."""
    left, (least, largest) = parts.flat(), _range_of(right)
    is_usual = largest < _LARGEST_FOR_NIBBLES and not 0 < least < 1 / _LARGEST_FOR_NIBBLES
    if right.ndim == 1 and is_usual and (stream := _rows_of_nibbles(left)) is not None:
        return _by_nibbles(left, stream, parts.scales.ravel(), np.ascontiguousarray(right))
    least_scale, largest_scale = _range_of_scales(parts.scales, left.tensor_scale)
    # Subnormals are slow, so tiny factors are lifted by a power of two, if the sums have room.
    reach = len(right) * max(largest, 1) * max(largest_scale, 1)
    may_lift = reach * LIFT <= _LARGEST_FACTOR
    if may_lift and 0 < least < _LEAST_FACTOR:
        return _times(_in_float32(parts, _times(right, LIFT)), 1 / LIFT)
    # With one scale for a row, sums of unscaled codes will do, if they stay in float32's range.
    stays_in_range = largest * len(right) <= _LARGEST_FACTOR and not 0 < least < _LEAST_FACTOR
    is_by_rows = left.block[-1] >= len(right) and largest_scale < math.inf
    if isinstance(parts.codes, np.ndarray) and is_by_rows and stays_in_range:
        return _with_a_scale_for_each_row(parts, parts.codes, right)
    if may_lift and 0 < least_scale < _LEAST_FACTOR:
        lifted = _times(both_levels(parts.scales, left.tensor_scale), LIFT)
        return _times(_in_float32(Parts(parts.codes, lifted, left.block, None), right), 1 / LIFT)
    if right.ndim == 1 and not parts.lies_by_columns:
        return _by_kernel(left, np.ascontiguousarray(right), by_columns=False)
    if right.ndim == 1 and len(left.shape) == 2 and left.shape[0] >= _SHORTEST_COLUMN:
        return _by_kernel(parts.swapped().flat(), np.ascontiguousarray(right), by_columns=True)
    return by_tiles(_as_matrices(parts, (1, -1)), _as_matrices(right, (-1, 1)), FLOAT32)


def _rows_of_nibbles(left: FlatScaled) -> NDArray[np.uint8] | None:
    """The packed codes if they suit the kernel for four bits, or else None.

    That kernel needs whole blocks of 16 or 32 along the rows, and scales of one byte.
    """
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
    """The least magnitude that is not zero, and the largest."""
    flat = values.ravel("K")
    return block_kernels.extreme_magnitude(flat, least=True), block_kernels.extreme_magnitude(flat)


def _range_of_scales(scales: NDArray[Any], tensor_scale: float | None) -> tuple[float, float]:
    """`_range_of` the scales times any tensor scale, without making all those products at once."""
    if tensor_scale is None:
        return _range_of(scales)
    runs = (both_levels(run, tensor_scale) for run in in_runs(FlatArray(scales.ravel("K"))))
    return _range_of(np.array([_range_of(run) for run in runs], FLOAT32))


def _times(values: NDArray[Any], power_of_two: float) -> NDArray[Any]:
    with np.errstate(under="ignore"):
        return (values.astype(FLOAT64) * power_of_two).astype(FLOAT32)


def _with_a_scale_for_each_row(
    left: Parts, codes: NDArray[Any], right: NDArray[Any]
) -> NDArray[Any]:
    scales = both_levels(left.scales, left.tensor_scale)
    for axis, (size, length) in enumerate(zip(left.shape, left.block, strict=True)):
        if 1 < length < size:
            scales = scales.take(np.arange(size) // length, axis)
    result: NDArray[Any] = (codes @ right).reshape(*codes.shape[:-1], -1)
    result *= scales
    return result


def _by_kernel(matrix: FlatScaled, vector: NDArray[Any], *, by_columns: bool) -> NDArray[Any]:
    """`matrix @ vector`, or with `by_columns`, `vector @ matrix`."""
    decoding, width = decoding_of(matrix.codes.dtype), matrix.shape[-1]

    def multiply(piece: Piece) -> tuple[slice, NDArray[Any], int]:
        (row, column), length = divmod(piece.items.start, width), piece.shape[-1]
        rows = slice(row, row + math.prod(piece.shape[:-1]))
        columns = slice(column, column + length)
        summed, kept = (rows, columns) if by_columns else (columns, rows)
        return kept, *block_kernels.dot(decoding, *matrix.coded(piece), vector[summed], by_columns)

    views = gives_views(matrix.codes, matrix.codes.dtype)
    tiling = tiling_of(
        matrix.shape, matrix.block, merges=False, views=views, has_threads=not by_columns
    )
    result, statuses = np.zeros(tiling.size // len(vector), FLOAT32), 0
    for place, sums, status in tiling.map(multiply):
        result[place] += sums
        statuses |= status
    if statuses:
        report(statuses)
    return result
