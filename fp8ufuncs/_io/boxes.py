"""Boxes of an array: a range on each axis."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import Descriptor
from .._scaled.blocks import Shape
from .._scaled.packed import byte_count

Box: TypeAlias = tuple[slice, ...]

USUAL_BOX, LARGEST_BOX = 1 << 22, 1 << 24  # items
_SHORT_ROW = 4096  # items; reading so many takes about as long as reading one


def extent(box: Box) -> Shape:
    return tuple(each.stop - each.start for each in box)


def whole_box(shape: Shape) -> Box:
    return tuple(slice(0, size) for size in shape)


def all_boxes(shape: Shape, step: Shape) -> Iterator[Box]:
    return _cut(whole_box(shape), step)


def _cut(box: Box, step: Shape) -> Iterator[Box]:
    """Cuts a box into parts at each multiple of `step`, along every axis."""
    ranges = [
        [
            slice(max(start, each.start), min(start + length, each.stop))
            for start in range(each.start - each.start % length, each.stop, length)
        ]
        for each, length in zip(box, step, strict=True)
    ]
    return itertools.product(*ranges)


def assembled(
    read: Callable[[Box], NDArray[Any]],
    box: Box,
    step: Shape,
    dtype: Descriptor,
    order: Literal["C", "F"] = "C",
) -> NDArray[Any]:
    """Reads a box in parts, none of which crosses a multiple of `step`."""
    parts = list(_cut(box, step))
    if len(parts) == 1:
        return np.asarray(read(box), dtype)
    out = np.empty(extent(box), dtype, order)
    for part in parts:
        pairs = zip(part, box, strict=True)
        out[tuple(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)] = read(part)
    return out


def grown(unit: Shape, shape: Shape, most_items: int) -> Shape:
    """The largest shape of whole `unit`s that has at most `most_items`, or else one unit.

    It grows along the last axes first, and stops on each axis once it covers `shape`.
    """
    box = list(unit)
    for axis in reversed(range(len(shape))):
        box[axis] *= max(min(-(-shape[axis] // unit[axis]), most_items // math.prod(box)), 1)
    return tuple(box)


def scales_box(box: Box, block: Shape) -> Box:
    """The box of the scales whose blocks overlap `box`."""
    return tuple(
        slice(each.start // length, -(-each.stop // length))
        for each, length in zip(box, block, strict=True)
    )


def packed_box(box: Box, dtype: Descriptor) -> Box:
    """The box of bytes that holds a box of packed codes, whose rows must start at a whole byte."""
    last = box[-1] if box else slice(0, 1)
    return (*box[:-1], slice(byte_count(dtype, last.start), byte_count(dtype, last.stop)))


def box_shape(shape: Shape, chunks: Shape | None, block: Shape | None = None) -> Shape:
    """The shape of the boxes to work on: about a whole number of chunks, with no block cut.

    A block that spans a whole axis is cut after all if the box would be too large otherwise.
    """
    ones = (1,) * len(shape)
    axes = list(zip((max(size, 1) for size in shape), chunks or ones, block or ones, strict=True))
    box = [min(size, chunk + -chunk % length) for size, chunk, length in axes]
    if math.prod(box) > LARGEST_BOX:
        box = [
            min(size, chunk) if length >= size else n
            for n, (size, chunk, length) in zip(box, axes, strict=True)
        ]
    for axis in reversed(range(len(shape))):
        box[axis] = min(axes[axis][0], box[axis] * max(USUAL_BOX // math.prod(box), 1))
    return tuple(box)


def _last_cut_axis(shape: Shape, box: Box) -> int:
    return max((i for i, size in enumerate(extent(box)) if size < shape[i]), default=0)


def runs_of(shape: Shape, box: Box) -> list[slice]:
    """The ranges of consecutive items that make up a box of an array in C order."""
    sizes = extent(box)
    axis = _last_cut_axis(shape, box)
    starts = np.zeros(1, np.int64)
    for i, each in enumerate(box[: axis + 1]):
        indexes = each.start + np.arange(sizes[i] if i < axis else 1)
        starts = np.add.outer(starts, indexes * math.prod(shape[i + 1 :])).ravel()
    length = math.prod(sizes[axis:])
    return [slice(start, start + length) for start in starts.tolist()]


def read_runs(
    read: Callable[[slice], NDArray[Any]], shape: Shape, box: Box, dtype: Descriptor
) -> NDArray[Any]:
    """Reads a box through `read`, which takes a range of items in C order."""
    axis = _last_cut_axis(shape, box)
    if axis and (row := math.prod(shape[axis:])) <= _SHORT_ROW:

        def from_whole_rows(part: Box) -> NDArray[Any]:
            rows = read_runs(read, shape, (*part[:axis], *whole_box(shape[axis:])), dtype)
            return rows[(*[slice(None)] * axis, *part[axis:])]

        step = (*grown((1,) * axis, shape[:axis], USUAL_BOX // row), *shape[axis:])
        return assembled(from_whole_rows, box, step, dtype)
    runs = list(map(read, runs_of(shape, box)))
    return (runs[0] if len(runs) == 1 else np.concatenate(runs)).reshape(extent(box))
