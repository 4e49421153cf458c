"""A tensor on its way to a file: its description first, then its data a chunk at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.known_dtypes import Descriptor, as_array
from .._scaled.array import QuantizedArray, items_of
from .._scaled.blocks import Shape
from .._scaled.decoding import ScaledItems
from .._scaled.items import ArrayItems, Items
from .._scaled.tiling import Piece, tiling_of
from .stored import Scaling


class Chunk(NamedTuple):
    """The next items in C order, and their scales, which an earlier chunk may have had too."""

    data: NDArray[Any]
    scales: NDArray[Any] | None = None
    first_scale: int = 0


@dataclass(frozen=True)
class Entry:
    dtype: Descriptor
    shape: Shape
    chunks: Iterable[Chunk]
    scaling: Scaling | None = None


def chunks_of(items: Items) -> Iterator[Chunk]:
    if isinstance(items, ScaledItems):
        scaled = items

        def read(piece: Piece) -> Chunk:
            scales = scaled.scales.read(piece.scales)
            return Chunk(scaled.codes.read(piece.items), scales, piece.scales.start)

        return map(read, items.tiling)
    tiling = tiling_of(items.shape, (1,) * len(items.shape))
    return (Chunk(items.read(piece.items)) for piece in tiling)


def entry_of(tensor: ArrayLike | QuantizedArray) -> Entry:
    if isinstance(tensor, QuantizedArray):
        scaling = Scaling(tensor.block, tensor.scales.dtype)
        return Entry(tensor.codes.dtype, tensor.shape, chunks_of(items_of(tensor)), scaling)
    items = ArrayItems(as_array(tensor))
    return Entry(items.dtype, items.shape, chunks_of(items))


def little_endian(array: NDArray[Any]) -> memoryview:
    if not np.little_endian:
        array = array.byteswap()
    return array.view(np.uint8).data
