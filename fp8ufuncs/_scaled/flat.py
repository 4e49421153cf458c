"""`FlatData`: one way to read an array, a file or dequantized codes, a range of items at a time."""

import math
import threading
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import WIDE_FLOATS, Descriptor, format_of
from .._native import engine
from .blocks import Shape
from .tiling import boxes, tiling_of

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


class FlatData(Protocol):
    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> Descriptor:
        """The dtype of the items, in native byte order."""

    def read(self, items: slice, /) -> NDArray[Any]:
        """A range of the items in C order, as a flat, contiguous and aligned array."""


def native(dtype: Descriptor) -> Descriptor:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def working_dtype(dtype: Descriptor) -> Descriptor:
    """The float type in which the kernels take values of this dtype, which must be native."""
    if dtype in WIDE_FLOATS:
        return dtype
    if dtype.kind in "biu" or format_of(dtype):
        return FLOAT32 if dtype.itemsize <= 2 else FLOAT64
    raise TypeError(
        f"expected fp8, float16, bfloat16, float32, float64 or integer values, not {dtype}"
    )


def check_real(dtype: Descriptor) -> None:
    """Raises a TypeError unless the kernels can take values of this dtype, in either byte order."""
    working_dtype(native(dtype))


class FlatArray:
    """A NumPy array as `FlatData`, which can be written too. Any memory layout will do."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.shape, self.dtype, self._array = array.shape, native(array.dtype), array
        flags = array.flags
        is_plain = flags.c_contiguous and flags.aligned and array.dtype.isnative
        self._flat = array.reshape(-1) if is_plain else None

    @property
    def gives_views(self) -> bool:
        return self._flat is not None

    def read(self, items: slice) -> NDArray[Any]:
        result = self.room_for(items)
        for box, copy in self._pairs(items, result):
            copy[...] = box
        return result

    def room_for(self, items: slice) -> NDArray[Any]:
        """A buffer for these items. Where possible it is a view, and then nothing is copied."""
        if self._flat is None:
            return np.empty(items.stop - items.start, self.dtype)
        return self._flat[items]

    def write(self, items: slice, room: NDArray[Any]) -> None:
        for box, copy in self._pairs(items, room):
            box[...] = copy

    def _pairs(self, items: slice, room: NDArray[Any]) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        """Each box of the array that the items cover, with the part of `room` that matches it."""
        if self._flat is not None:
            return []
        array, pairs = np.atleast_1d(self._array), []
        for outer, first, last in boxes(array.shape, items.start, items.stop):
            box = array[outer][first:last]
            pairs.append((box, room[: box.size].reshape(box.shape)))
            room = room[box.size :]
        return pairs


def in_runs(source: FlatData) -> Iterator[NDArray[Any]]:
    """Reads all the items, in consecutive runs that are small enough to keep memory bounded."""
    return (source.read(piece.items) for piece in tiling_of(source.shape, (1,) * len(source.shape)))


def gives_views(source: FlatData, dtype: Descriptor) -> bool:
    """Whether `source` can be read as `dtype` without a copy."""
    return isinstance(source, FlatArray) and source.gives_views and source.dtype == dtype


class FlatBox:
    """A part of other data: a range along each of its first axes, and the whole of the others."""

    def __init__(self, original: FlatData, ranges: list[range]) -> None:
        self._original, self._ranges, self.dtype = original, ranges, original.dtype
        self.shape = (*map(len, ranges), *original.shape[len(ranges) :])

    def read(self, items: slice) -> NDArray[Any]:
        axis, runs = len(self._ranges) - 1, []
        length, inner = math.prod(self.shape[axis:]), math.prod(self.shape[axis + 1 :])
        for start in range(items.start - items.start % length, items.stop, length):
            index = np.unravel_index(start // inner, self.shape[: axis + 1])
            place = [each[at] for each, at in zip(self._ranges, index, strict=True)]
            shift = int(np.ravel_multi_index(place, self._original.shape[: axis + 1])) * inner
            first, last = max(items.start - start, 0), min(items.stop - start, length)
            runs.append(self._original.read(slice(shift + first, shift + last)))
        return runs[0] if len(runs) == 1 else np.concatenate(runs)


def swapped_shape(shape: Shape) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2])


class FlatSwapped:
    """Other data with its last two axes swapped. It keeps a matrix or two of that in memory."""

    def __init__(self, original: FlatData) -> None:
        self.original, self.dtype = original, original.dtype
        self.shape, self._lock = swapped_shape(original.shape), threading.Lock()
        self._matrices: dict[int, NDArray[Any]] = {}

    def read(self, items: slice) -> NDArray[Any]:
        size, result = math.prod(self.shape[-2:]), np.empty(items.stop - items.start, self.dtype)
        rest = result
        shape = (math.prod(self.shape[:-2]), *self.shape[-2:])
        for outer, first, last in boxes(shape, items.start, items.stop):
            if outer:
                part = self._matrix(outer[0], size)[outer[1:]][first:last]
            else:
                part = self._matrices_in(first, last, size)
            room, rest = rest[: part.size].reshape(part.shape), rest[part.size :]
            if part.ndim == 2:
                engine.transpose(part, room)
            else:
                room[...] = part
        return result

    def _matrices_in(self, first: int, last: int, size: int) -> NDArray[Any]:
        data = self.original.read(slice(first * size, last * size))
        return data.reshape(-1, *self.original.shape[-2:]).mT

    def _matrix(self, index: int, size: int) -> NDArray[Any]:
        with self._lock:
            if index not in self._matrices:  # keep its neighbours, which threads may still need
                self._matrices = {at: m for at, m in self._matrices.items() if abs(at - index) == 1}
                self._matrices[index] = self._matrices_in(index, index + 1, size)[0]
            return self._matrices[index]


def swapped(flat: FlatData) -> FlatData:
    return flat.original if isinstance(flat, FlatSwapped) else FlatSwapped(flat)
