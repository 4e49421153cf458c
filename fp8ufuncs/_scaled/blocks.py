"""The shapes of blocks and of their scales."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from numpy.lib.array_utils import normalize_axis_tuple

Shape: TypeAlias = tuple[int, ...]


class Blocking(NamedTuple):
    """Which items share a scale, in an array of any shape. By default they all do.

    A block has the given `sizes` along the trailing axes. Without those, it spans every axis but
    the `kept_axes`, or with `spans_last_axis` only the last one. If it `adapts`, it also suits an
    array with too few axes: surplus sizes are dropped, and a vector gets one scale.
    """

    kept_axes: int | Sequence[int] = ()
    sizes: int | Sequence[int] | None = None
    spans_last_axis: bool = False
    adapts: bool = False

    def trailing_sizes(self, shape: Shape) -> Any:
        if self.sizes is None:
            block = block_keeping(shape, () if self.adapts and len(shape) < 2 else self.kept_axes)
            return block[-1:] if self.spans_last_axis else block
        if self.adapts and isinstance(self.sizes, tuple):
            return self.sizes[max(len(self.sizes) - len(shape), 0) :]
        return self.sizes


# For the shape (2, 3, 4), these give the blocks (2, 3, 4), (1, 3, 4) and (1, 1, 4).
BY_TENSOR, BY_ROW = Blocking(), Blocking(kept_axes=0, adapts=True)
BY_CHANNEL = Blocking(spans_last_axis=True)


def block_keeping(shape: Shape, axis: int | Sequence[int] = ()) -> Shape:
    """The block that has the size 1 along the given axes, and spans all the others."""
    kept = normalize_axis_tuple(axis, len(shape), "axis")
    return tuple(1 if index in kept else max(size, 1) for index, size in enumerate(shape))


def full_block(shape: Shape, block: int | Sequence[int]) -> Shape:
    """Checks a block's sizes along the trailing axes, and gives it the size 1 along the others."""
    try:
        sizes = tuple(map(operator.index, block if hasattr(block, "__len__") else [block]))  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(f"block must be whole numbers, such as (128, 128), not {block!r}") from None
    if len(sizes) > len(shape):
        raise ValueError(
            f"the block {sizes} has more axes than the shape {shape}: "
            "give at most one size for each axis"
        )
    if min(sizes, default=1) < 1:
        raise ValueError(f"a block's sizes must be at least 1, not {sizes}")
    return (1,) * (len(shape) - len(sizes)) + sizes


def scales_shape(shape: Shape, block: Shape) -> Shape:
    return tuple([-(-size // length) for size, length in zip(shape, block, strict=True)])


def check_scales_shape(found: Shape, shape: Shape, block: Shape) -> None:
    if found != (expected := scales_shape(shape, block)):
        raise ValueError(
            f"scales must have the shape {expected} for blocks of {block} in {shape}, not {found}"
        )
