"""Boxes of an array: a range on each axis."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._scaled.blocks import Shape

Box: TypeAlias = tuple[slice, ...]

USUAL_BOX, LARGEST_BOX = 1 << 22, 1 << 24  # items


def extent(box: Box) -> Shape:
    return tuple(each.stop - each.start for each in box)


def all_boxes(shape: Shape, step: Shape) -> Iterator[Box]:
    ranges = [
        [slice(start, min(start + length, size)) for start in range(0, size, length)]
        for size, length in zip(shape, step, strict=True)
    ]
    return itertools.product(*ranges)


def scales_box(box: Box, block: Shape) -> Box:
    return tuple(
        slice(each.start // length, -(-each.stop // length))
        for each, length in zip(box, block, strict=True)
    )


def box_shape(shape: Shape, chunks: Shape | None, block: Shape | None = None) -> Shape:
    """A unit of work: about a whole number of chunks, in which no block is cut.

    The exception is a block that spans an axis, if the box would be too large otherwise.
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


def runs_of(shape: Shape, box: Box) -> list[slice]:
    """The consecutive items of a box in a C-order array."""
    sizes = extent(box)
    axis = max((i for i, size in enumerate(shape) if sizes[i] < size), default=0)
    starts = np.zeros(1, np.int64)
    for i, each in enumerate(box[: axis + 1]):
        indexes = each.start + np.arange(sizes[i] if i < axis else 1)
        starts = np.add.outer(starts, indexes * math.prod(shape[i + 1 :])).ravel()
    length = math.prod(sizes[axis:])
    return [slice(start, start + length) for start in starts.tolist()]


def read_runs(read: Callable[[slice], NDArray[Any]], shape: Shape, box: Box) -> NDArray[Any]:
    runs = list(map(read, runs_of(shape, box)))
    return (runs[0] if len(runs) == 1 else np.concatenate(runs)).reshape(extent(box))
