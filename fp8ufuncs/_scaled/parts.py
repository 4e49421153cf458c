"""What a quantized array is made of, and its changes of shape. None of them changes a value."""

import math
from typing import Any, NamedTuple

from numpy.typing import NDArray

from .blocks import Shape, scales_shape
from .decoding import FlatScaled
from .flat import FlatArray, FlatData, in_runs
from .named import NAMED_SCHEMES
from .packed import Codes, PackedCodes, is_dense, packed_shape
from .tiling import merged_axes

# The block length and the type of scale of each named scheme, which operations try to preserve.
_NAMED_BLOCKS = {(each.length, each.scale_dtype) for each in NAMED_SCHEMES.values()}


class Parts(NamedTuple):
    """The contents of a QuantizedArray, in the order of its constructor's arguments."""

    codes: Codes
    scales: NDArray[Any]
    block: Shape
    tensor_scale: float | None

    @property
    def shape(self) -> Shape:
        return self.codes.shape

    @property
    def lies_by_columns(self) -> bool:
        """Whether the items of a column are closer together in memory than those of a row."""
        if isinstance(self.codes, PackedCodes):
            return self.codes.is_swapped
        if self.codes.ndim < 2 or 1 in self.shape[-2:]:
            return False
        return abs(self.codes.strides[-2]) < abs(self.codes.strides[-1])

    def spans(self, axis: int) -> bool:
        """Whether a block is the whole of this axis, so that its length may change with the axis.

        That does not hold for the block of a named scheme, which must keep its length.
        """
        length = self.block[axis]
        return length == self.shape[axis] and (length, self.scales.dtype) not in _NAMED_BLOCKS

    def flat(self) -> FlatScaled:
        codes = self.codes
        flat: FlatData = codes.flat() if isinstance(codes, PackedCodes) else FlatArray(codes)
        return FlatScaled(flat, FlatArray(self.scales), self.block, self.tensor_scale)

    def transposed(self, axes: Shape) -> "Parts":
        block = tuple(self.block[axis] for axis in axes)
        codes, scales = self.codes.transpose(axes), self.scales.transpose(axes)
        return Parts(codes, scales, block, self.tensor_scale)

    def swapped(self) -> "Parts":
        last = len(self.shape) - 1
        return self.transposed((*range(last - 1), last, last - 1))

    def reshaped(self, shape: Shape) -> "Parts":
        block = _reshaped_block(self.shape, self.block, shape)
        if block is None:
            raise cut_error(f"the shape {shape}", self)
        if shape and self.shape[-1:] == shape[-1:] and self.block[-1] > shape[-1]:
            block = (*block[:-1], self.block[-1])  # so that short rows of MX are still MX
        scales = self.scales.reshape(scales_shape(shape, block))
        return Parts(_reshaped_codes(self.codes, shape), scales, block, self.tensor_scale)


def cut_error(what: str, parts: Parts, advice: str = "") -> ValueError:
    return ValueError(
        f"{what} would cut through the block {parts.block} of an array of the shape {parts.shape}: "
        f"{advice}dequantize it, and quantize the result"
    )


def _reshaped_block(old: Shape, block: Shape, new: Shape) -> Shape | None:
    """The block that groups the same items in the new shape, if any does."""
    if not math.prod(old):
        return (1,) * (len(new) - 1) + (block[-1:] if old[-1] == new[-1] else (1,))
    # With as few axes as the blocks allow, each new axis must be split off the end of one.
    sizes, lengths = map(list, merged_axes(old, tuple(map(min, old, block))))
    found = []
    for size in reversed(new):
        if sizes[-1] == 1 and len(sizes) > 1:
            del sizes[-1], lengths[-1]
        length = lengths[-1]
        if sizes[-1] % size or (size < sizes[-1] and length % size and size % length):
            return None
        found.append(min(length, size))
        sizes[-1], lengths[-1] = sizes[-1] // size, max(length // size, 1)
    return tuple(reversed(found))


def _reshaped_codes(codes: Codes, shape: Shape) -> Codes:
    if not isinstance(codes, PackedCodes):
        return codes.reshape(shape)
    if shape == codes.shape:
        return codes
    dtype, keeps_rows = codes.dtype, shape[-1:] == codes.shape[-1:]
    has_no_padding = is_dense(dtype, shape) and is_dense(dtype, codes.shape)
    if (keeps_rows or has_no_padding) and not codes.is_swapped:
        return PackedCodes(codes.stream.reshape(packed_shape(dtype, shape)), dtype, shape)
    return PackedCodes.of_runs(in_runs(codes.flat()), dtype, shape)
