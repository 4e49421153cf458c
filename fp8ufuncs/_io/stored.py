"""Where a tensor lies, how it is scaled, and the files and sources that hold tensors."""

import itertools
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import Descriptor, format_of, nbytes
from .._native.engine import DefaultModes
from .._scaled.blocks import Shape, full_block, scales_shape
from .._scaled.decoding import FlatScaled
from .._scaled.flat import FLOAT32, FlatData, native
from .._scaled.packed import BYTE
from .._scaled.scheme import BYTES_AS_SCALES, checked_tensor_scale, code_format, scale_type
from .._scaled.tiling import tiling_of
from .datasets.sampling import spread_runs
from .errors import FileFormatError, are_counts, bad_file, damaged_file
from .stamps import Stamp, unchanged

_MOST_AXES = 64


def checked_shape(path: Path, name: str, shape: Any, dtype: Descriptor) -> Shape:
    if not (
        are_counts(shape)
        and len(shape) <= _MOST_AXES
        and math.prod(filter(None, shape)) * dtype.itemsize < 2**63
    ):
        raise damaged_file(path, f"tensor {name!r} has a shape that no array can have")
    return tuple(shape)


@dataclass(frozen=True)
class Stored(ABC):
    """An array in a file, which is known from the header and is not read until it is opened."""

    path: Path
    file_dtype: Descriptor
    shape: Shape
    chunks: Shape | None = field(default=None, kw_only=True)  # the boxes that are cheap to read
    stamps: tuple[Stamp, ...] = field(default=(), kw_only=True)  # of each file that has its data

    @property
    def dtype(self) -> Descriptor:
        return native(self.file_dtype)

    @property
    def nbytes(self) -> int:
        return nbytes(self.file_dtype, self.shape)

    def nbytes_of(self, items: int) -> float:
        """The number of stored bytes that so many of its items take."""
        return items and self.nbytes * items / math.prod(self.shape)

    @abstractmethod
    def opened(self, scratch: Path | None) -> AbstractContextManager[FlatData]:
        """Opens the data for reading by ranges, through a temporary copy in `scratch` if needed."""

    def opened_for_boxes(self, scratch: Path | None) -> AbstractContextManager[FlatData]:
        """Opens the data only for `chunked.part_of`, which may need no temporary copy."""
        return self.opened(scratch)

    def some_rows(self, count: int, rng: np.random.Generator) -> NDArray[Any]:
        """Samples about `count` rows, from as many places as are cheap to read."""
        with self.opened(None) as flat:
            return self._rows_in(flat, spread_runs(self.shape[0], count, rng))

    def _rows_in(self, flat: FlatData, runs: list[slice]) -> NDArray[Any]:
        width = math.prod(self.shape[1:])
        found = [flat.read(slice(run.start * width, run.stop * width)) for run in runs]
        return np.concatenate(found).reshape(-1, *self.shape[1:])

    def whole(self) -> NDArray[Any]:
        """Reads the whole array into memory, and makes it read-only."""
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


# In our own files, these follow a tensor's name to name its scales and its tensor scale.
SCALE_SUFFIX, TENSOR_SCALE_SUFFIX = "_scale", "_scale_2"


class Packing(NamedTuple):
    """How a file holds the bytes of narrow codes."""

    dtype: Descriptor = BYTE
    shape: Shape | None = None  # the bytes' shape, if a layout does not use the usual one
    is_swapped: bool = False  # the codes and the scales have their last two axes swapped


class TensorScaleForm(NamedTuple):
    """How a file holds a tensor scale, as one float32."""

    name: str | None = None  # set if a layout has its own name for it
    is_inverse: bool = False
    shape: Shape = ()

    def holding(self, value: float) -> NDArray[np.float32]:
        with DefaultModes():
            return np.array([1 / value if self.is_inverse else value], FLOAT32)


class SecondLevel(NamedTuple):
    """A stored tensor scale: the one float32 that multiplies all the other scales in NVFP4."""

    name: str
    stored: Stored
    is_inverse: bool

    @classmethod
    def checked(cls, name: str, stored: Stored, is_inverse: bool = False) -> "SecondLevel":
        if stored.dtype != FLOAT32 or math.prod(stored.shape) != 1:
            raise bad_file(
                stored.path,
                f"{name!r} is {stored.dtype} of the shape {stored.shape}, "
                "but a tensor scale must be one float32",
            )
        return cls(name, stored, is_inverse)

    def value_in(self, array: NDArray[Any]) -> float:
        """The factor for the scales. It stays a float64, so that its inverse can be restored."""
        try:
            value = checked_tensor_scale(array)
            checked_tensor_scale(value := 1 / value if self.is_inverse else value)
        except ValueError as error:
            raise damaged_file(self.stored.path, f"in {self.name!r}, the {error}") from None
        return value


@dataclass(frozen=True)
class Scaling:
    """What a file says of a tensor's scales."""

    block: Shape
    dtype: Descriptor
    original: Descriptor | None = None  # the type of the values that were quantized
    suffix: str = SCALE_SUFFIX
    file_shape: Shape | None = None  # the scales' shape in the file, which may drop axes of size 1
    is_bytes: bool = False  # powers of two are stored as U8
    # The names of the codes and of the scales, if a layout has its own names for them.
    names: tuple[str, str] | None = None
    tensor_scale: TensorScaleForm | None = None
    packing: Packing = Packing()  # noqa: RUF009

    def names_in_file(self, name: str) -> tuple[str, str]:
        return self.names or (name, name + self.suffix)

    def tensor_scale_name(self, name: str) -> str:
        return (self.tensor_scale and self.tensor_scale.name) or name + TENSOR_SCALE_SUFFIX

    def all_names(self, name: str) -> list[str]:
        return [
            *self.names_in_file(name),
            *[self.tensor_scale_name(name)] * bool(self.tensor_scale),
        ]

    def without_layout(self) -> "Scaling":
        """The same scaling with our own names and shapes, in place of those of a model's layout."""
        tensor_scale = self.tensor_scale and TensorScaleForm()
        plain = Scaling(self.block, self.dtype, self.original, tensor_scale=tensor_scale)
        return replace(plain, is_bytes=self.is_bytes)


@dataclass(frozen=True)
class Tensor:
    """A stored array, together with its scales if it is quantized."""

    data: Stored
    scales: Stored | None = None
    scaling: Scaling | None = None
    is_ours: bool = False  # our own metadata describes it
    second_level: SecondLevel | None = None
    # For a model's packed weight that our metadata pairs, its arrays as the file has them.
    parts: Mapping[str, Stored] | None = None

    @property
    def _stored(self) -> list[Stored]:
        others = self.scales, self.second_level and self.second_level.stored
        return [self.data, *filter(None, others)]

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self._stored)

    @property
    def stamps(self) -> tuple[Stamp, ...]:
        return tuple(stamp for each in self._stored for stamp in each.stamps)

    @property
    def holds_codes(self) -> bool:
        fmt = format_of(self.data.dtype)
        return bool(fmt and fmt.signed)

    def read_tensor_scale(self) -> float | None:
        found = self.second_level
        return found.value_in(found.stored.whole()) if found else None

    def check_readable(self) -> None:
        if isinstance(self.data, Unreadable):
            raise FileFormatError(self.data.message)

    @contextmanager
    def opened(self, scratch: Path | None = None) -> Iterator[FlatData]:
        with unchanged(self.stamps), self._joined(lambda each: each.opened(scratch)) as flat:
            yield flat

    def opened_for_boxes(self, scratch: Path) -> AbstractContextManager[FlatData]:
        """Unlike `opened`, this leaves the caller to check the stamps, once for all its boxes."""
        return self._joined(lambda each: each.opened_for_boxes(scratch))

    @contextmanager
    def _joined(
        self, opened: Callable[[Stored], AbstractContextManager[FlatData]]
    ) -> Iterator[FlatData]:
        with opened(self.data) as data:
            if self.scales and self.scaling:
                with opened(self.scales) as scales:
                    yield FlatScaled(data, scales, self.scaling.block, self.read_tensor_scale())
            else:
                yield data


def unreadable(path: Path, fault: FileFormatError, shape: Shape = ()) -> Tensor:
    return Tensor(Unreadable(path, np.dtype(np.uint8), shape, str(fault)))


def or_unreadable(path: Path, read: Callable[[], Tensor]) -> Tensor:
    """Calls `read`. If the file is at fault, the error is kept until that tensor is wanted."""
    try:
        return read()
    except FileFormatError as fault:
        return unreadable(path, fault)


def scales_fit(data: Stored, scales: Stored, block: Shape) -> bool:
    """Whether there is one scale for each block. Trailing axes of size 1 do not count."""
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
    second_level: SecondLevel | None = None,
    *,
    is_ours: bool,
) -> Tensor:
    """Joins codes and their scales into one tensor, or refuses them if they do not fit."""
    try:
        code_format(data.dtype)
        scale_type(scales.dtype, has_tensor_scale=second_level is not None)
    except TypeError as error:
        cause = str(error)
        for advice in BYTES_AS_SCALES.values():  # such advice suits arrays, but not files
            cause = cause.removesuffix(f". {advice}")
        raise bad_file(data.path, f"quantized tensor {name!r}: {cause}") from None
    if not scales_fit(data, scales, block):
        raise bad_file(
            scales.path,
            f"{scale_name!r} has the shape {scales.shape}, "
            f"which does not fit blocks of {block} in {data.shape}",
        )
    block = full_block(data.shape, block)
    scaling = Scaling(block, scales.dtype, original, scale_name.removeprefix(name), scales.shape)
    if second_level:
        # Our usual name is not recorded, so that it follows the tensor's if that is renamed.
        own_name = None if second_level.name == name + TENSOR_SCALE_SUFFIX else second_level.name
        form = TensorScaleForm(own_name, second_level.is_inverse, second_level.stored.shape)
        scaling = replace(scaling, tensor_scale=form)
    scales = replace(scales, shape=scales_shape(data.shape, block))
    return Tensor(data, scales, scaling, is_ours, second_level)


@dataclass(frozen=True)
class TensorFile:
    """What a reader found in one file or store."""

    path: Path
    tensors: dict[str, Tensor]
    metadata: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)  # what it has besides arrays of numbers
    is_bare: bool = False  # it is one tensor, rather than a collection
    on_request: dict[str, Tensor] = field(default_factory=dict)  # what `--column` may pick too
    linked: list[Path] = field(default_factory=list)  # the other files that it points to
    fault: str | None = None  # why it has no tensors, unless `--column` picks some

    def check_readable(self) -> None:
        if self.fault:
            raise bad_file(self.path, self.fault)
        for tensor in self.tensors.values():
            tensor.check_readable()


@dataclass(frozen=True)
class Source:
    """All that a job reads: one file, or the files of a folder."""

    path: Path
    files: list[TensorFile]
    config: dict[str, Any] | None = None  # a model's config
    descriptions: list[Path] = field(default_factory=list)  # the config and the index
    other_files: list[Path] = field(default_factory=list)
    has_index: bool = False
    picked_from: "Source | None" = None  # the whole source, if only some tensors were picked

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
    def file_at(self) -> dict[Path, TensorFile]:
        return {file.path: file for file in self.files}

    @cached_property
    def _name_counts(self) -> Counter[str]:
        return Counter(name for file in self.files for name in file.tensors)

    def full_name(self, file: TensorFile, name: str) -> str:
        """A tensor's name in the whole source. One that several files use gets its file's path."""
        if self._name_counts[name] == 1:
            return name
        return self.placed(file, name)

    def placed(self, file: TensorFile, name: str) -> str:
        return f"{file.path.relative_to(self.path).with_suffix('').as_posix()}/{name}"

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        found: dict[str, Tensor] = {}
        for file in self.files:
            for name, tensor in file.tensors.items():
                if (first := found.setdefault(self.full_name(file, name), tensor)) is not tensor:
                    raise bad_file(
                        file.path,
                        f"{first.data.path} has a tensor {name!r} too: rename one of the files",
                    )
        return found
