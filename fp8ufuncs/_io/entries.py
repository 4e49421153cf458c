"""A tensor on its way to a file: its description first, then its data a chunk at a time."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.known_dtypes import Descriptor, as_array, nbytes
from .._scaled.array import QuantizedArray, flat_scaled
from .._scaled.blocks import Shape
from .._scaled.decoding import FlatScaled
from .._scaled.flat import FlatArray, FlatData, swapped_shape
from .stored import Scaling, TensorScaleForm

COPIED_AT_ONCE = 1 << 20  # bytes; so few stay in the cache between reading and writing


class Chunk(NamedTuple):
    """The next items of a tensor in C order, with their scales.

    An earlier chunk may have brought some of the same scales. Codes of fewer than 8 bits have a
    byte each here, and the writer packs them.
    """

    data: NDArray[Any]
    scales: NDArray[Any] | None = None
    first_scale: int = 0
    tensor_scale: float | None = None  # it comes before any items, in an empty chunk of its own


@dataclass(frozen=True)
class Entry:
    dtype: Descriptor
    shape: Shape
    chunks: Iterable[Chunk]
    scaling: Scaling | None = None
    is_copy: bool = False  # its chunks come straight from a file, so a second thread helps

    def name_in_file(self, name: str) -> str:
        return self.scaling.names_in_file(name)[0] if self.scaling else name

    def as_stored(self) -> tuple[Shape, Scaling | None]:
        """The shape and the scaling, with their axes in the order that the file and chunks have."""
        if not (self.scaling and self.scaling.packing.is_swapped):
            return self.shape, self.scaling
        block = swapped_shape(self.scaling.block)
        return swapped_shape(self.shape), replace(self.scaling, block=block)


class Original(NamedTuple):
    """A file that is to be copied, with new data for some of its tensors."""

    path: Path
    entries: Mapping[str, Entry]
    kept: Collection[str]  # the tensors that were picked, but must stay as they are


def chunks_of(flat: FlatData) -> Iterator[Chunk]:
    """Yields the data as it is stored. Nothing is computed, so a chunk may end inside a block."""
    data, scales = (flat.codes, flat.scales) if isinstance(flat, FlatScaled) else (flat, None)
    size = sum(nbytes(each.dtype, each.shape) for each in (data, scales) if each)
    count = min(-(-size // COPIED_AT_ONCE), math.prod(data.shape))

    def part(whole: FlatData, index: int) -> slice:
        items = math.prod(whole.shape)
        # Rounding up brings a scale with the first of its codes, rather than with the last.
        return slice(-(-items * index // count), -(-items * (index + 1) // count))

    for index in range(count):
        if scales is None:
            yield Chunk(data.read(part(data, index)))
        else:
            places = part(scales, index)
            yield Chunk(data.read(part(data, index)), scales.read(places), places.start)


def chunks_of_tensor_scale(dtype: Descriptor, value: float | None) -> list[Chunk]:
    return [] if value is None else [Chunk(np.empty(0, dtype), tensor_scale=value)]


def entry_of(tensor: ArrayLike | QuantizedArray) -> Entry:
    if isinstance(tensor, QuantizedArray):
        scaled = flat_scaled(tensor)
        dtype, form = scaled.codes.dtype, TensorScaleForm() if scaled.tensor_scale else None
        chunks = chain(chunks_of_tensor_scale(dtype, scaled.tensor_scale), chunks_of(scaled))
        scaling = Scaling(tensor.block, tensor.scales.dtype, tensor_scale=form)
        return Entry(dtype, tensor.shape, chunks, scaling)
    flat = FlatArray(as_array(tensor))
    return Entry(flat.dtype, flat.shape, chunks_of(flat))


def is_unicode(text: str) -> bool:
    """Whether UTF-8 can hold it. Text that was decoded from a file's name may have stray bytes."""
    return text.encode(errors="replace").decode() == text


def groups_of(names: Iterable[str]) -> set[str]:
    """The groups that these names need in Zarr or HDF5, where a slash in a name makes one."""
    return {str(parent) for name in names for parent in PurePosixPath(name).parents}


def little_endian(array: NDArray[Any]) -> memoryview:
    if not np.little_endian:
        array = array.byteswap()
    return array.view(np.uint8).data
