"""Where a tensor lies, how it is scaled, and the files and sources that hold tensors."""

import itertools
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import Descriptor, format_of, nbytes
from .._scaled.blocks import Shape, full_block, scales_shape
from .._scaled.decoding import FlatScaled
from .._scaled.flat import FlatData, native
from .._scaled.scheme import BYTES_AS_SCALES, code_format, scale_type
from .._scaled.tiling import tiling_of
from .errors import FileFormatError, are_counts, bad_file
from .stamps import Stamp, unchanged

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
    stamps: tuple[Stamp, ...] = field(default=(), kw_only=True)  # of all that holds its data

    @property
    def dtype(self) -> Descriptor:
        return native(self.file_dtype)

    @property
    def nbytes(self) -> int:
        return nbytes(self.file_dtype, self.shape)

    @abstractmethod
    def opened(self, scratch: Path | None) -> AbstractContextManager[FlatData]:
        """Data that cannot be read by ranges is first copied to a nameless file in `scratch`."""

    def opened_for_boxes(self, scratch: Path | None) -> AbstractContextManager[FlatData]:
        """For `part_of` alone, which may need no copy."""
        return self.opened(scratch)

    def whole(self) -> NDArray[Any]:
        """In memory, and read-only."""
        with unchanged(self.stamps):
            array = self._read_whole()
        array.flags.writeable = False
        return array

    def _read_whole(self) -> NDArray[Any]:
        array = np.empty(math.prod(self.shape), self.dtype)
        with self.opened(None) as flat:
            for piece in tiling_of(array.shape, (1,)):
                array[piece.items] = flat.read(piece.items)
        return array.reshape(self.shape)


@dataclass(frozen=True)
class Unreadable(Stored):
    """Stands for a tensor with a fault, which stops only those who want that tensor."""

    message: str = ""

    def opened(self, scratch: Path | None) -> NoReturn:
        raise FileFormatError(self.message)


@dataclass(frozen=True)
class Scaling:
    """What a file says of a tensor's scales."""

    block: Shape
    dtype: Descriptor
    original: Descriptor | None = None  # of the values that were quantized
    suffix: str = "_scale"
    file_shape: Shape | None = None  # where a layout drops axes of size 1
    is_bytes: bool = False  # powers of two are stored as U8
    # Those of the codes and of the scales, where only a layout's description can pair them.
    names: tuple[str, str] | None = None

    def names_in_file(self, name: str) -> tuple[str, str]:
        return self.names or (name, name + self.suffix)


@dataclass(frozen=True)
class Tensor:
    data: Stored
    scales: Stored | None = None
    scaling: Scaling | None = None
    is_ours: bool = False  # our own metadata describes it

    @property
    def nbytes(self) -> int:
        return self.data.nbytes + (self.scales.nbytes if self.scales else 0)

    @property
    def stamps(self) -> tuple[Stamp, ...]:
        return (*self.data.stamps, *(self.scales.stamps if self.scales else ()))

    @property
    def holds_codes(self) -> bool:
        fmt = format_of(self.data.dtype)
        return bool(fmt and fmt.signed)

    def check_readable(self) -> None:
        if isinstance(self.data, Unreadable):
            raise FileFormatError(self.data.message)

    @contextmanager
    def opened(self, scratch: Path | None = None) -> Iterator[FlatData]:
        with unchanged(self.stamps), self._joined(lambda each: each.opened(scratch)) as flat:
            yield flat

    def opened_for_boxes(self, scratch: Path) -> AbstractContextManager[FlatData]:
        """The caller checks the stamps, once for all its boxes."""
        return self._joined(lambda each: each.opened_for_boxes(scratch))

    @contextmanager
    def _joined(
        self, opened: Callable[[Stored], AbstractContextManager[FlatData]]
    ) -> Iterator[FlatData]:
        with opened(self.data) as data:
            if self.scales and self.scaling:
                with opened(self.scales) as scales:
                    yield FlatScaled(data, scales, self.scaling.block)
            else:
                yield data


def unreadable(path: Path, fault: FileFormatError, shape: Shape = ()) -> Tensor:
    return Tensor(Unreadable(path, np.dtype(np.uint8), shape, str(fault)))


def or_unreadable(path: Path, read: Callable[[], Tensor]) -> Tensor:
    try:
        return read()
    except FileFormatError as fault:
        return unreadable(path, fault)


def scales_fit(data: Stored, scales: Stored, block: Shape) -> bool:
    """Layouts differ in how many trailing axes of size 1 they keep."""
    if len(block) > len(data.shape):
        return False
    expected = scales_shape(data.shape, full_block(data.shape, block))
    pairs = itertools.zip_longest(expected, scales.shape, fillvalue=1)
    return all(wanted == found for wanted, found in pairs)


def paired(
    name: str,
    data: Stored,
    scale_name: str,
    scales: Stored,
    block: Shape,
    original: Descriptor | None,
    *,
    is_ours: bool,
) -> Tensor:
    try:
        code_format(data.dtype)
        scale_type(scales.dtype)
    except TypeError as error:
        cause = str(error).removesuffix(f". {BYTES_AS_SCALES}")  # that advice is for arrays
        raise bad_file(data.path, f"quantized tensor {name!r}: {cause}") from None
    if not scales_fit(data, scales, block):
        raise bad_file(
            scales.path,
            f"{scale_name!r} has the shape {scales.shape}, "
            f"which does not fit blocks of {block} in {data.shape}",
        )
    block = full_block(data.shape, block)
    scaling = Scaling(block, scales.dtype, original, scale_name.removeprefix(name), scales.shape)
    return Tensor(data, replace(scales, shape=scales_shape(data.shape, block)), scaling, is_ours)


@dataclass(frozen=True)
class TensorFile:
    path: Path
    tensors: dict[str, Tensor]
    metadata: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)  # what it has besides arrays of numbers
    is_bare: bool = False  # it is one tensor, rather than a collection
    on_request: dict[str, Tensor] = field(default_factory=dict)  # left out unless they are named
    linked: list[Path] = field(default_factory=list)  # the other files that it points to
    fault: str | None = None  # why it gives nothing unless a tensor is named

    def check_readable(self) -> None:
        if self.fault:
            raise bad_file(self.path, self.fault)
        for tensor in self.tensors.values():
            tensor.check_readable()


@dataclass(frozen=True)
class Source:
    path: Path
    files: list[TensorFile]
    config: dict[str, Any] | None = None  # of a model
    descriptions: list[Path] = field(default_factory=list)  # the config and the index
    other_files: list[Path] = field(default_factory=list)
    has_index: bool = False
    picked_from: "Source | None" = None  # if these are only some of its tensors

    @property
    def whole(self) -> "Source":
        return self.picked_from or self

    @property
    def is_folder(self) -> bool:
        return self.files[0].path != self.path

    @property
    def paths(self) -> list[Path]:
        files = (path for file in self.files for path in (file.path, *file.linked))
        return [*files, *self.descriptions, *self.other_files]

    @cached_property
    def _name_counts(self) -> Counter[str]:
        return Counter(name for file in self.files for name in file.tensors)

    def full_name(self, file: TensorFile, name: str) -> str:
        """A name that several files use starts with the place of its own."""
        if self._name_counts[name] == 1:
            return name
        return f"{file.path.relative_to(self.path).with_suffix('').as_posix()}/{name}"

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        found: dict[str, Tensor] = {}
        for file in self.files:
            for name, tensor in file.tensors.items():
                if (first := found.setdefault(self.full_name(file, name), tensor)) is not tensor:
                    raise bad_file(file.path, f"{first.data.path} has a tensor {name!r} too")
        return found
