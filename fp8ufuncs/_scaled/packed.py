"""Packed fp6 and fp4 codes. Each row is a stream of bits with no gaps, and starts a new byte."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import Descriptor, narrow_format, nbytes, required_format
from . import block_kernels
from .blocks import Shape
from .flat import FlatArray, FlatData, FlatSwapped, in_runs, swapped_shape
from .tiling import boxes

BYTE = np.dtype(np.uint8)
CODES_IN_WHOLE_BYTES = 4  # this many codes fill whole bytes, whether they have 4 or 6 bits


def _row_length(shape: Shape) -> int:
    return shape[-1] if shape else 1


def byte_count(dtype: Descriptor, codes: int) -> int:
    return -(-codes * required_format(dtype).bits // 8)


def packed_shape(dtype: Descriptor, shape: Shape) -> Shape:
    return (*shape[:-1], byte_count(dtype, _row_length(shape)))


def packed_nbytes(dtype: Descriptor, shape: Shape) -> int:
    """The bytes that an array of any dtype takes, with fp6 and fp4 codes counted as packed."""
    return math.prod(packed_shape(dtype, shape)) if narrow_format(dtype) else nbytes(dtype, shape)


def is_dense(dtype: Descriptor, shape: Shape) -> bool:
    """Whether no row needs padding, so that all the rows are one stream."""
    return _row_length(shape) * required_format(dtype).bits % 8 == 0


def pack_rows(codes: NDArray[Any], stream: NDArray[np.uint8] | None = None) -> NDArray[np.uint8]:
    """Packs a matrix whose rows are contiguous. Spare bytes at the end of `stream`'s rows stay."""
    if stream is None:
        stream = np.empty(packed_shape(codes.dtype, codes.shape), BYTE)
    block_kernels.move_rows(required_format(codes.dtype).bits, codes, stream, packs=True)
    return stream


def unpack_rows(stream: NDArray[np.uint8], dtype: Descriptor, length: int) -> NDArray[Any]:
    codes = np.empty((len(stream), length), dtype)
    block_kernels.move_rows(required_format(dtype).bits, codes, stream, packs=False)
    return codes


class Packer:
    """Packs an array's codes as they come, in C order and in runs of any length."""

    def __init__(self, dtype: Descriptor, shape: Shape) -> None:
        self._length = math.prod(shape) if is_dense(dtype, shape) else _row_length(shape)
        self._column, self._waiting = 0, np.empty(0, dtype)  # codes that fill no byte yet

    def bytes_of(self, codes: NDArray[Any]) -> Iterator[NDArray[np.uint8]]:
        if len(self._waiting):
            codes = np.concatenate([self._waiting, codes])
        while True:
            rows, count = 1, self._length - self._column
            if len(codes) < count:
                count = len(codes) - len(codes) % CODES_IN_WHOLE_BYTES
            elif count and not self._column:
                rows = len(codes) // count
            if not count:
                break
            yield pack_rows(codes[: rows * count].reshape(rows, count)).ravel()
            codes, self._column = codes[rows * count :], (self._column + count) % self._length
        self._waiting = codes.copy()


class FlatPacked:
    """Packed codes as `FlatData`. It unpacks what is read, so each code has its own byte."""

    def __init__(self, stream: FlatData, dtype: Descriptor, shape: Shape) -> None:
        self.stream, self.dtype, self.shape = stream, dtype, shape
        self.is_dense, self._bits = is_dense(dtype, shape), required_format(dtype).bits

    def bytes_for(self, items: slice) -> NDArray[np.uint8]:
        """The packed bytes of some items. It needs `is_dense`, and items that start a byte."""
        start, stop = items.start * self._bits // 8, byte_count(self.dtype, items.stop)
        return self.stream.read(slice(start, stop))

    def read(self, items: slice) -> NDArray[Any]:
        size = math.prod(self.shape)
        length = size if self.is_dense else _row_length(self.shape)
        row_bytes, parts = byte_count(self.dtype, length), []
        for outer, first, last in boxes((size // max(length, 1), length), items.start, items.stop):
            if outer:  # a part of one row
                skipped = first % CODES_IN_WHOLE_BYTES
                start, stop = (first - skipped) * self._bits // 8, byte_count(self.dtype, last)
                data = self.stream.read(slice(*(outer[0] * row_bytes + at for at in (start, stop))))
                codes = unpack_rows(data[None], self.dtype, last - first + skipped)
                parts.append(codes[0, skipped:])
            else:
                data = self.stream.read(slice(first * row_bytes, last * row_bytes))
                parts.append(unpack_rows(data.reshape(-1, row_bytes), self.dtype, length).ravel())
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, self.dtype), *parts])


class PackedCodes(NamedTuple):
    """Packed codes in memory. `shape` is that of the codes, not of their bytes.

    If `is_swapped`, `stream` holds the array with its last two axes swapped.

    Pickles hold this class, so it must keep its place and its fields.
    """

    stream: NDArray[np.uint8]
    dtype: Descriptor
    shape: Shape
    is_swapped: bool = False

    @classmethod
    def of(cls, codes: FlatData) -> "PackedCodes":
        return cls.of_runs(in_runs(codes), codes.dtype, codes.shape)

    @classmethod
    def of_runs(
        cls, runs: Iterator[NDArray[Any]], dtype: Descriptor, shape: Shape
    ) -> "PackedCodes":
        stream, packer = np.empty(packed_shape(dtype, shape), BYTE), Packer(dtype, shape)
        rest = stream.reshape(-1)
        for data in (data for codes in runs for data in packer.bytes_of(codes)):
            rest[: len(data)], rest = data, rest[len(data) :]
        return cls(stream, dtype, shape)

    @classmethod
    def along(cls, axis: int, data: NDArray[np.uint8], dtype: Descriptor, shape: Shape) -> "Codes":
        """The codes in bytes that are packed along `axis`.

        They are unpacked unless that is one of the last two axes, which this class can express.
        """
        moved = (*shape[:axis], *shape[axis + 1 :], shape[axis])
        codes = cls(np.moveaxis(data, axis, -1) if axis < len(shape) - 1 else data, dtype, moved)
        if axis < len(shape) - 2:
            return np.moveaxis(codes.unpacked(), -1, axis)
        return codes.swapped() if axis == len(shape) - 2 else codes

    @property
    def axis(self) -> int:
        """The axis along which the codes are packed."""
        return len(self.shape) - 1 - self.is_swapped

    @property
    def data(self) -> NDArray[np.uint8]:
        """The bytes of `stream`, with their axes in the same order as those of the codes."""
        return self.stream.mT if self.is_swapped else self.stream

    def transpose(self, axes: Shape) -> "Codes":
        if not axes:
            return self
        shape = tuple(self.shape[axis] for axis in axes)
        return self.along(axes.index(self.axis), self.data.transpose(axes), self.dtype, shape)

    def swapped(self) -> "PackedCodes":
        return self._replace(shape=swapped_shape(self.shape), is_swapped=not self.is_swapped)

    def flat(self) -> FlatData:
        if self.is_swapped:
            return FlatSwapped(self.swapped().flat())
        return FlatPacked(FlatArray(self.stream), self.dtype, self.shape)

    def unpacked(self) -> NDArray[Any]:
        if self.is_swapped:
            return self.swapped().unpacked().mT
        return self.flat().read(slice(0, math.prod(self.shape))).reshape(self.shape)

    def at(self, places: list[NDArray[np.intp]]) -> NDArray[Any]:
        """The codes at some places, which are given as an array of indexes for each axis."""
        if self.is_swapped:
            return self.swapped().at([*places[:-2], places[-1], places[-2]])
        fmt = required_format(self.dtype)
        first, shift = np.divmod((places[-1] if places else 0) * fmt.bits, 8)
        second = np.minimum(first + 1, self.stream.shape[-1] - 1)
        low, high = (self.stream[(*places[:-1], each)] for each in (first, second))
        codes = (low | high.astype(np.uint16) << 8) >> shift & fmt.code_mask
        return np.asarray(codes).astype(BYTE).view(self.dtype)


# fp6 and fp4 codes may come out of an operation unpacked. A QuantizedArray then packs them.
Codes: TypeAlias = NDArray[Any] | PackedCodes


def unpacked(codes: Codes) -> NDArray[Any]:
    return codes.unpacked() if isinstance(codes, PackedCodes) else codes


def storage(codes: Codes) -> NDArray[Any]:
    return codes.stream if isinstance(codes, PackedCodes) else codes
