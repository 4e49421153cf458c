"""From codes and scales back to values."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import Descriptor, required_format
from .._native.engine import DefaultModes
from .._native.loops import report
from .._native.parameters import Decoding
from . import block_kernels
from .blocks import Shape, block_keeping
from .flat import FLOAT32, FlatArray, FlatData, swapped, swapped_shape
from .packed import FlatPacked
from .tiling import Piece, tiling_of

SHORT_LENGTHS = (16, 32)  # for blocks of these lengths, kernels read packed codes directly


@cache
def decoding_of(dtype: Descriptor) -> Decoding:
    return Decoding(required_format(dtype))


def both_levels(
    scales: NDArray[Any], tensor_scale: float | NDArray[Any] | None
) -> NDArray[np.float32]:
    """The scales times any tensor scale, as float32, which is how the kernels take them."""
    wide = scales.astype(FLOAT32, copy=False)
    if tensor_scale is None:
        return wide
    with np.errstate(all="ignore"), DefaultModes():
        return np.multiply(wide, np.float32(tensor_scale), out=None if wide is scales else wide)


class Coded(NamedTuple):
    """One piece's codes, each in its own byte, and their scales as `both_levels` gives them."""

    piece: Piece
    codes: NDArray[Any]
    scales: NDArray[np.float32]

    def restore(self, values: NDArray[Any]) -> int:
        """Writes the values, and returns the kernel's status, which says whether any overflowed."""
        return block_kernels.dequantize(decoding_of(self.codes.dtype), *self, values)

    def restored(self, dtype: Descriptor = FLOAT32) -> NDArray[Any]:
        """The values in a new array. An overflow gives no warning."""
        values = np.empty(self.codes.size, dtype)
        self.restore(values)
        return values


class FlatScaled:
    """A `FlatData` whose items are codes times their scales. It dequantizes what is read."""

    dtype = FLOAT32

    def __init__(
        self, codes: FlatData, scales: FlatData, block: Shape, tensor_scale: float | None = None
    ) -> None:
        self.codes, self.scales, self.block, self.shape = codes, scales, block, codes.shape
        self.tensor_scale, self.tiling = tensor_scale, tiling_of(codes.shape, block)

    @classmethod
    def unscaled(cls, codes: FlatData) -> "FlatScaled":
        ones = np.ones([min(size, 1) for size in codes.shape], FLOAT32)
        return cls(codes, FlatArray(ones), block_keeping(codes.shape))

    def coded(self, piece: Piece) -> Coded:
        return Coded(piece, self.codes.read(piece.items), self._scales_of(piece))

    def _scales_of(self, piece: Piece) -> NDArray[np.float32]:
        return both_levels(self.scales.read(piece.scales), self.tensor_scale)

    def _unpacks_in_registers(self, piece: Piece, dtype: Descriptor) -> bool:
        if not (isinstance(self.codes, FlatPacked) and self.codes.is_dense and dtype.itemsize < 8):
            return False
        length, *others = piece.block
        return length in SHORT_LENGTHS and not others and piece.shape[0] % length == 0

    def restore(self, piece: Piece, values: NDArray[Any]) -> int:
        """Does what `Coded.restore` does, straight from packed codes where a kernel can."""
        if not self._unpacks_in_registers(piece, values.dtype):
            return self.coded(piece).restore(values)
        assert isinstance(self.codes, FlatPacked)
        parts = self.codes.bytes_for(piece.items), self._scales_of(piece), values
        decoding, [length] = decoding_of(self.codes.dtype), piece.block
        status = block_kernels.dequantize_short(decoding, length, *parts)
        if status is not None:
            return status
        start, status = piece.items.start, 0
        for part in self.tiling.in_small_pieces(piece.items):  # to bound the unpacked copy
            room = values[part.items.start - start : part.items.stop - start]
            status |= self.coded(part).restore(room)
        return status

    def read(self, items: slice, dtype: Descriptor = FLOAT32) -> NDArray[Any]:
        values = np.empty(items.stop - items.start, dtype)
        for piece in self.tiling.covering(items):
            start, stop = piece.items.start - items.start, piece.items.stop - items.start
            if status := self.restore(piece, values[start:stop]):
                report(status)
        return values

    def write_to(self, out: FlatArray) -> None:
        def write(piece: Piece) -> int:
            room = out.room_for(piece.items)
            status = self.restore(piece, room)
            out.write(piece.items, room)
            return status

        tiling = self.tiling
        has_many_pieces = tiling.size and not tiling.only
        if has_many_pieces and out.gives_views:
            is_direct = self._unpacks_in_registers(next(iter(tiling)), out.dtype)
            tiling = tiling_of(self.shape, self.block, views=is_direct)
        if status := max(tiling.map(write), default=0):
            report(status)


def with_last_axes_swapped(flat: FlatData) -> FlatData:
    if not isinstance(flat, FlatScaled):
        return swapped(flat)
    parts = swapped(flat.codes), swapped(flat.scales)
    return FlatScaled(*parts, swapped_shape(flat.block), flat.tensor_scale)
