"""A tensor on its way to a file: its description first, then its data a chunk at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.known_dtypes import Descriptor, as_array
from .._scaled.array import QuantizedArray, flat_scaled
from .._scaled.blocks import Shape
from .._scaled.decoding import FlatScaled
from .._scaled.flat import FlatArray, FlatData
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

    def name_in_file(self, name: str) -> str:
        return self.scaling.names_in_file(name)[0] if self.scaling else name


def chunks_of(flat: FlatData) -> Iterator[Chunk]:
    if isinstance(flat, FlatScaled):

        def read(piece: Piece) -> Chunk:
            scales = flat.scales.read(piece.scales)
            return Chunk(flat.codes.read(piece.items), scales, piece.scales.start)

        return map(read, flat.tiling)
    tiling = tiling_of(flat.shape, (1,) * len(flat.shape))
    return (Chunk(flat.read(piece.items)) for piece in tiling)


def entry_of(tensor: ArrayLike | QuantizedArray) -> Entry:
    if isinstance(tensor, QuantizedArray):
        scaling = Scaling(tensor.block, tensor.scales.dtype)
        return Entry(tensor.codes.dtype, tensor.shape, chunks_of(flat_scaled(tensor)), scaling)
    flat = FlatArray(as_array(tensor))
    return Entry(flat.dtype, flat.shape, chunks_of(flat))


def little_endian(array: NDArray[Any]) -> memoryview:
    if not np.little_endian:
        array = array.byteswap()
    return array.view(np.uint8).data
