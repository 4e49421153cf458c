"""Matrix products by BLAS, for which each factor is decoded a tile at a time."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import Descriptor
from .blocks import Shape
from .flat import FLOAT32, FLOAT64, FlatArray
from .packed import storage
from .parts import Parts
from .slicing import sliced

Factor: TypeAlias = Parts | NDArray[Any]
_Box: TypeAlias = tuple[slice, ...]

# These sizes count items. BLAS repacks the other factor for each tile, so the wider that factor is,
# the larger a tile should be. Beside a thin factor, a tile is small enough to stay in the cache.
_LARGEST_TILE, _SMALLEST_TILE, _TILE_FOR_EACH_LINE = 1 << 21, 1 << 19, 1 << 14
_DEPTH = 4096  # the usual length of a tile along the axis that is summed


def _decoded_dtype(dtype: Descriptor) -> Descriptor:
    return FLOAT64 if np.can_cast(FLOAT64, dtype) else FLOAT32


def as_floats(factor: Factor, dtype: Descriptor) -> NDArray[Any]:
    """Decodes the whole of a small factor, for a product of the type `dtype`."""
    if not isinstance(factor, Parts):
        return factor.astype(dtype, copy=False)
    items = slice(0, math.prod(factor.shape))
    return factor.flat().read(items, _decoded_dtype(dtype)).reshape(factor.shape)


class _Tiles:
    """Decodes boxes of one factor as floats. It keeps the last box, which is often wanted again."""

    def __init__(self, factor: Factor, dtype: Descriptor) -> None:
        self._factor, self._dtype = factor, dtype
        self._last: tuple[_Box, NDArray[Any]] = (), np.empty(0)
        self.is_ready = isinstance(factor, np.ndarray) and factor.dtype == dtype
        self.block = factor.block if isinstance(factor, Parts) else (1,) * factor.ndim
        self.lies_by_columns = isinstance(factor, Parts) and factor.lies_by_columns
        if isinstance(factor, Parts):
            self._factor = factor.swapped() if self.lies_by_columns else factor
            self._room = np.empty(0, _decoded_dtype(dtype))

    def __getitem__(self, box: _Box) -> NDArray[Any]:
        """Decodes a box. The factor is broadcast along stack axes that it lacks or has as 1."""
        shape = self._factor.shape
        stack = zip(box[len(box) - len(shape) : -2], shape, strict=False)
        matrix = box[:-3:-1] if self.lies_by_columns else box[-2:]
        box = (*(each if size > 1 else slice(None) for each, size in stack), *matrix)
        if box != self._last[0]:
            del self._last  # frees the old tile before the new one is made
            self._last = box, self._decoded(box)
        return self._last[1].mT if self.lies_by_columns else self._last[1]

    def _decoded(self, box: _Box) -> NDArray[Any]:
        if not isinstance(self._factor, Parts):
            return as_floats(self._factor[box], self._dtype)
        part = sliced(self._factor, box)
        if (size := math.prod(part.shape)) > self._room.size:
            self._room = np.empty(size, self._room.dtype)
        values = self._room[:size].reshape(part.shape)
        part.flat().write_to(FlatArray(values))
        return values


def by_tiles(left: Factor, right: Factor, dtype: Descriptor) -> NDArray[Any]:
    """Multiplies matrices, or stacks of them that broadcast. Neither factor may be empty."""
    if max(math.prod(left.shape), math.prod(right.shape)) <= _SMALLEST_TILE // 8:
        return np.ascontiguousarray(as_floats(left, dtype) @ as_floats(right, dtype))
    stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    result = np.empty((*stack, left.shape[-2], right.shape[-1]), dtype)
    if len(right.shape) == 2 and stack:
        left = _as_one_matrix(left)  # which is quicker than a stack of short ones
        stack = left.shape[:-2]
    out = result.reshape(*stack, left.shape[-2], -1)
    a, b, depth = _Tiles(left, dtype), _Tiles(right, dtype), left.shape[-1]
    steps = _steps(a, b, out.shape[-2], out.shape[-1], depth)
    rows = _cuts(out.shape[-2], steps[0], [a.block[-2]])
    columns = _cuts(out.shape[-1], steps[1], [b.block[-1]])
    layers = _cuts(depth, steps[2], [a.block[-1], b.block[-2]])
    largest = max(steps[0] * steps[1], max(steps[:2]) * steps[2])
    groups = _groups(stack, _LARGEST_TILE // largest, left, right)
    for layer, column, group, row in itertools.product(layers, columns, groups, rows):
        boxes, place = ((*group, row, layer), (*group, layer, column)), out[*group, row, column]
        if layer.start:
            place += a[boxes[0]] @ b[boxes[1]]
        else:
            np.matmul(a[boxes[0]], b[boxes[1]], out=place)
    return result


def _as_one_matrix(stack: Factor) -> Factor:
    """Joins a stack into one tall matrix, if its blocks allow that and no copy is needed."""
    shape = (math.prod(stack.shape[:-1]), stack.shape[-1])
    with suppress(ValueError):
        if not isinstance(stack, Parts):
            return stack.reshape(shape, copy=False)
        if storage(stack.codes).flags.c_contiguous and not stack.lies_by_columns:
            return stack.reshaped(shape)
    return stack


def _steps(a: _Tiles, b: _Tiles, rows: int, columns: int, depth: int) -> tuple[int, int, int]:
    """The most rows, columns and depth in the product of two tiles."""
    rooms = [
        min(max(_TILE_FOR_EACH_LINE * lines, _SMALLEST_TILE), _LARGEST_TILE)
        for lines in (columns, rows)
    ]
    deepest = _DEPTH
    if min(rooms) < _LARGEST_TILE:  # decoding takes the time, and is quickest for whole runs
        runs_along_sums = not a.lies_by_columns if rows > columns else b.lies_by_columns
        width = min(rows, columns) if runs_along_sums else max(rows, columns)
        deepest = max(min(rooms) // width, min(rows, columns))
    step = min(depth, deepest)
    height, width = (
        size if tiles.is_ready else min(size, max(room // step, 1))
        for tiles, size, room in ((a, rows, rooms[0]), (b, columns, rooms[1]))
    )
    if step < depth and height * width > _LARGEST_TILE:  # each partial sum takes memory too
        if height > width:
            height = max(_LARGEST_TILE // width, 1)
        else:
            width = max(_LARGEST_TILE // height, 1)
    return height, width, step


def _cuts(size: int, step: int, lengths: list[int]) -> Iterator[slice]:
    """Cuts an axis into slices of at most `step` items that suit blocks of each of these lengths.

    Each slice starts where a block starts, or lies within one block.
    """
    start = 0
    while start < size:
        stop = min(start + step, size, *(start + -start % each for each in lengths if start % each))
        for length in (32, *lengths):  # multiples of 32 suit packed codes and BLAS
            if start < stop - stop % length and stop < size:
                stop -= stop % length
        yield slice(start, stop)
        start = stop


def _groups(stack: Shape, count: int, *factors: Factor) -> Iterator[_Box]:
    """Cuts the stack into boxes of at most `count` matrices, but always of at least one."""
    blocks = [each.block[:-2] for each in factors if isinstance(each, Parts)]
    cuts = []
    for axis in range(-1, -len(stack) - 1, -1):
        lengths = [block[axis] for block in blocks if len(block) >= -axis]
        cuts.append(_cuts(stack[axis], max(count, 1), lengths))
        count //= stack[axis]
    return itertools.product(*reversed(cuts))
