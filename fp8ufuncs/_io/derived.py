"""Stored tensors that are read in another form than their file has."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import Descriptor, required_format
from .._scaled.blocks import Shape
from .._scaled.flat import FLOAT32, FlatData, FlatSwapped, swapped_shape
from .._scaled.packed import BYTE, FlatPacked, packed_shape
from .errors import bad_file
from .stored import Stored, Tensor


@dataclass(frozen=True)
class _Derived(Stored):
    original: Stored

    @abstractmethod
    def _from(self, flat: FlatData) -> FlatData: ...

    @contextmanager
    def opened(self, scratch: Path | None) -> Iterator[FlatData]:
        with self.original.opened(scratch) as flat:
            yield self._from(flat)


@dataclass(frozen=True)
class _Widened(_Derived):
    inverts: bool

    def _from(self, flat: FlatData) -> FlatData:
        return _FlatWidened(flat, self.inverts)


class _FlatWidened:
    def __init__(self, narrow: FlatData, inverts: bool) -> None:
        self.shape, self.dtype = narrow.shape, FLOAT32
        self._narrow, self._inverts = narrow, inverts

    def read(self, items: slice) -> NDArray[Any]:
        values = self._narrow.read(items).astype(FLOAT32)
        if not self._inverts:
            return values
        with np.errstate(all="ignore"):
            if not np.all(np.isfinite(inverses := 1 / values) & (inverses > 0)):
                raise ValueError(
                    f"a scale of {values.min():g} has no positive, finite inverse, which the new "
                    "layout needs: keep the model's layout, or quantize the original model again"
                )
        return inverses


def as_float32(stored: Stored, *, inverts: bool = False) -> Stored:
    return _Widened(stored.path, FLOAT32, stored.shape, stored, inverts, stamps=stored.stamps)


@dataclass(frozen=True)
class Packed(_Derived):
    """Codes of fewer than 8 bits, which are unpacked from the bytes of `original`."""

    @property
    def nbytes(self) -> int:
        return self.original.nbytes

    def _from(self, flat: FlatData) -> FlatData:
        return FlatPacked(flat, self.dtype, self.shape)

    @contextmanager
    def opened_for_boxes(self, scratch: Path | None) -> Iterator[FlatData]:
        with self.original.opened_for_boxes(scratch) as flat:
            yield self._from(flat)


def as_packed(name: str, stream: Stored, dtype: Descriptor, shape: Shape) -> Packed:
    """Reads the bytes `stream` as packed codes, or refuses it if its type or shape is wrong."""
    fmt, expected = required_format(dtype), packed_shape(dtype, shape)
    if stream.dtype not in (BYTE, np.dtype(np.int8)) or stream.shape != expected:
        raise bad_file(
            stream.path,
            f"{name!r} is {stream.dtype} of the shape {stream.shape}, but packed {fmt.name} codes "
            f"of the shape {shape} need uint8 of the shape {expected}",
        )
    chunks = stream.chunks if shape else None
    chunks = chunks and (*chunks[:-1], max(8 * chunks[-1] // fmt.bits, 1))
    stream = replace(stream, file_dtype=BYTE)
    return Packed(stream.path, dtype, shape, stream, chunks=chunks, stamps=stream.stamps)


@dataclass(frozen=True)
class Swapped(_Derived):
    """The tensor `original` with its last two axes swapped."""

    @property
    def nbytes(self) -> int:
        return self.original.nbytes

    def _from(self, flat: FlatData) -> FlatData:
        return FlatSwapped(flat)


def with_axes_swapped(tensor: Tensor) -> Tensor:
    """Swaps the last two axes of the codes and scales of a weight that is stored transposed."""
    assert tensor.scales and tensor.scaling
    data, scales = (
        Swapped(each.path, each.dtype, swapped_shape(each.shape), each, stamps=each.stamps)
        for each in (tensor.data, tensor.scales)
    )
    packing = tensor.scaling.packing._replace(is_swapped=True)
    scaling = replace(tensor.scaling, block=swapped_shape(tensor.scaling.block), packing=packing)
    return replace(tensor, data=data, scales=scales, scaling=scaling)
