"""Where a tensor lies, and how it is scaled."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.catalogue import Descriptor
from .._scaled.blocks import Shape, full_block, scales_shape
from .._scaled.decoding import ScaledItems
from .._scaled.items import Items, native
from .._scaled.recipe import code_format, scale_type
from .._scaled.tiling import tiling_of
from .problems import are_counts, bad_file

_MOST_AXES = 64


def checked_shape(path: Path, name: str, shape: Any, dtype: Descriptor) -> Shape:
    if not (
        are_counts(shape)
        and len(shape) <= _MOST_AXES
        and math.prod(filter(None, shape)) * dtype.itemsize < 2**63
    ):
        raise bad_file(path, f"tensor {name!r} has a shape that no array can have")
    return tuple(shape)


@dataclass(frozen=True)
class Stored(ABC):
    path: Path
    file_dtype: Descriptor
    shape: Shape
    chunks: Shape | None = field(default=None, kw_only=True)  # the boxes that are cheap to read

    @property
    def dtype(self) -> Descriptor:
        return native(self.file_dtype)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.file_dtype.itemsize

    @abstractmethod
    def opened(self, scratch: Path | None) -> AbstractContextManager[Items]:
        """Data that cannot be read by ranges is first copied to a nameless file in `scratch`."""

    def whole(self) -> NDArray[Any]:
        """In memory, and read-only."""
        array = np.empty(math.prod(self.shape), self.dtype)
        with self.opened(None) as items:
            for piece in tiling_of(array.shape, (1,)):
                array[piece.items] = items.read(piece.items)
        array.flags.writeable = False
        return array.reshape(self.shape)


@dataclass(frozen=True)
class Scaling:
    """What a file says of a tensor's scales."""

    block: Shape
    dtype: Descriptor
    original: Descriptor | None = None  # of the values that were quantized
    suffix: str = "_scale"
    file_shape: Shape | None = None  # where a layout drops axes of size 1


@dataclass(frozen=True)
class Tensor:
    data: Stored
    scales: Stored | None = None
    scaling: Scaling | None = None

    @property
    def nbytes(self) -> int:
        return self.data.nbytes + (self.scales.nbytes if self.scales else 0)

    @contextmanager
    def opened(self, scratch: Path | None = None) -> Iterator[Items]:
        with self.data.opened(scratch) as data:
            if self.scales and self.scaling:
                with self.scales.opened(scratch) as scales:
                    yield ScaledItems(data, scales, self.scaling.block)
            else:
                yield data


def scales_fit(data: Stored, scales: Stored, block: Shape) -> bool:
    """Layouts differ in how many trailing axes of size 1 they keep."""
    if len(block) > len(data.shape):
        return False
    expected = scales_shape(data.shape, full_block(data.shape, block))
    pairs = itertools.zip_longest(expected, scales.shape, fillvalue=1)
    return all(wanted == found for wanted, found in pairs)


def paired(
    name: str, data: Stored, scales: Stored, block: Shape, suffix: str, original: Descriptor | None
) -> Tensor:
    try:
        code_format(data.dtype)
        scale_type(scales.dtype)
    except TypeError as error:
        raise bad_file(data.path, f"quantized tensor {name!r}: {error}") from None
    if not scales_fit(data, scales, block):
        raise bad_file(
            scales.path,
            f"{name + suffix!r} has the shape {scales.shape}, "
            f"which does not fit blocks of {block} in {data.shape}",
        )
    block = full_block(data.shape, block)
    scaling = Scaling(block, scales.dtype, original, suffix, scales.shape)
    return Tensor(data, replace(scales, shape=scales_shape(data.shape, block)), scaling)


@dataclass(frozen=True)
class TensorFile:
    path: Path
    tensors: dict[str, Tensor]
    metadata: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)  # what it has besides arrays of numbers
    is_bare: bool = False  # it is one tensor, rather than a collection
