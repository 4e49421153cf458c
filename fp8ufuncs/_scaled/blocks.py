"""The shapes of blocks and of their scales."""

import operator
from collections.abc import Sequence
from typing import TypeAlias

from numpy.lib.array_utils import normalize_axis_tuple

Shape: TypeAlias = tuple[int, ...]


def block_keeping(shape: Shape, axis: int | Sequence[int] = ()) -> Shape:
    """Spans every axis but those given."""
    kept = normalize_axis_tuple(axis, len(shape), "axis")
    return tuple(1 if index in kept else max(size, 1) for index, size in enumerate(shape))


def full_block(shape: Shape, block: int | Sequence[int]) -> Shape:
    """From the sizes along the trailing axes."""
    try:
        sizes = tuple(map(operator.index, block if hasattr(block, "__len__") else [block]))  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(f"block must be whole numbers, such as (128, 128), not {block!r}") from None
    if len(sizes) > len(shape):
        raise ValueError(f"the block {sizes} has more axes than the shape {shape}")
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
