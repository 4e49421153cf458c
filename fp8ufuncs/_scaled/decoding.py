"""From codes and scales back to values."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import Descriptor, required_format
from .._native.loops import report
from .._native.parameters import Decoding
from . import block_kernels
from .blocks import Shape, block_keeping
from .flat import FLOAT32, FlatArray, FlatData
from .tiling import Piece, tiling_of


@cache
def decoding_of(dtype: Descriptor) -> Decoding:
    return Decoding(required_format(dtype))


class Coded(NamedTuple):
    """The codes of one piece, and their scales as float32."""

    piece: Piece
    codes: NDArray[Any]
    scales: NDArray[np.float32]

    def restore(self, values: NDArray[Any]) -> int:
        """Writes the values, and returns the status."""
        return block_kernels.dequantize(decoding_of(self.codes.dtype), *self, values)

    def restored(self, dtype: Descriptor = FLOAT32) -> NDArray[Any]:
        """With no warning of overflow."""
        values = np.empty(self.codes.size, dtype)
        self.restore(values)
        return values


class FlatScaled:
    """The values that some codes and scales stand for."""

    dtype = FLOAT32

    def __init__(self, codes: FlatData, scales: FlatData, block: Shape) -> None:
        self.codes, self.scales, self.block, self.shape = codes, scales, block, codes.shape
        self.tiling = tiling_of(codes.shape, block)

    @classmethod
    def unscaled(cls, codes: FlatData) -> "FlatScaled":
        ones = np.ones([min(size, 1) for size in codes.shape], FLOAT32)
        return cls(codes, FlatArray(ones), block_keeping(codes.shape))

    def coded(self, piece: Piece) -> Coded:
        scales = self.scales.read(piece.scales).astype(FLOAT32, copy=False)
        return Coded(piece, self.codes.read(piece.items), scales)

    def read(self, items: slice, dtype: Descriptor = FLOAT32) -> NDArray[Any]:
        values = np.empty(items.stop - items.start, dtype)
        for piece in self.tiling.covering(items):
            start, stop = piece.items.start - items.start, piece.items.stop - items.start
            if status := self.coded(piece).restore(values[start:stop]):
                report(status)
        return values

    def write_to(self, out: FlatArray) -> None:
        def write(piece: Piece) -> int:
            room = out.room_for(piece.items)
            status = self.coded(piece).restore(room)
            out.write(piece.items, room)
            return status

        if status := max(self.tiling.map(write), default=0):
            report(status)
