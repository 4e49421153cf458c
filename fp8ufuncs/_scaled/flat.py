"""Whatever gives its items as flat ranges in C order: an array, a file, or dequantized codes."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import WIDE_FLOATS, Descriptor, format_of
from .blocks import Shape
from .tiling import boxes

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


class FlatData(Protocol):
    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> Descriptor:
        """In native byte order."""

    def read(self, items: slice, /) -> NDArray[Any]:
        """A range of the items in C order, as a flat, contiguous and aligned array."""


def native(dtype: Descriptor) -> Descriptor:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def working_dtype(dtype: Descriptor) -> Descriptor:
    """The float type in which the kernels take such values."""
    if dtype in WIDE_FLOATS:
        return dtype
    if dtype.kind in "biu" or format_of(dtype):
        return FLOAT32 if dtype.itemsize <= 2 else FLOAT64
    raise TypeError(
        f"expected fp8, float16, bfloat16, float32, float64 or integer values, not {dtype}"
    )


class FlatArray:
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
        """The items themselves where that can be, so that neither `read` nor `write` copies."""
        if self._flat is None:
            return np.empty(items.stop - items.start, self.dtype)
        return self._flat[items]

    def write(self, items: slice, room: NDArray[Any]) -> None:
        for box, copy in self._pairs(items, room):
            box[...] = copy

    def _pairs(self, items: slice, room: NDArray[Any]) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        if self._flat is not None:
            return []
        array, pairs = np.atleast_1d(self._array), []
        for outer, first, last in boxes(array.shape, items.start, items.stop):
            box = array[outer][first:last]
            pairs.append((box, room[: box.size].reshape(box.shape)))
            room = room[box.size :]
        return pairs
