"""Where a tensor lies in a file. Reading does not map the file, so memory stays bounded."""

import itertools
import math
import shutil
import tempfile
import threading
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .._core.catalogue import Descriptor
from .._scaled.blocks import Shape, full_block, scales_shape
from .._scaled.decoding import ScaledItems
from .._scaled.items import Items, native
from .._scaled.recipe import code_format, scale_type
from .problems import are_counts, bad_file, check_length, zip_damage

_BOX_BYTES = 1 << 24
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
class Stored:
    path: Path
    offset: int
    file_dtype: Descriptor
    shape: Shape
    fortran_order: bool = False
    member: str | None = None  # of a zip file; the offset is then within that

    @property
    def dtype(self) -> Descriptor:
        return native(self.file_dtype)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.file_dtype.itemsize

    @contextmanager
    def opened(self, scratch: Path | None) -> Iterator[Items]:
        """Data that cannot be read by ranges is first copied to a nameless file in `scratch`."""
        with ExitStack() as stack:
            if self.member is None:
                file: IO[bytes] = stack.enter_context(self.path.open("rb"))
            else:
                file = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
                with self._open_member() as member:
                    shutil.copyfileobj(member, file, 1 << 20)
            items = _FileItems(file, self)
            if self.fortran_order and self.nbytes and sum(size > 1 for size in self.shape) > 1:
                copy = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
                _write_in_c_order(items, copy)
                items = _FileItems(copy, Stored(self.path, 0, self.dtype, self.shape))
            yield items

    def member_bytes(self) -> bytes:
        with self._open_member() as member:
            data = member.read()
        check_length(self.path, self.offset + self.nbytes, len(data), f"{self.member!r} ")
        return data

    @contextmanager
    def _open_member(self) -> Iterator[IO[bytes]]:
        assert self.member is not None
        with (
            zip_damage(self.path, f"{self.member!r} is damaged"),
            zipfile.ZipFile(self.path) as archive,
            archive.open(self.member) as member,
        ):
            yield member


class _FileItems:
    def __init__(self, file: IO[bytes], stored: Stored) -> None:
        self.shape, self.dtype = stored.shape, stored.dtype
        self._file, self._stored, self._lock = file, stored, threading.Lock()

    def read(self, items: slice) -> NDArray[Any]:
        width = self.dtype.itemsize
        data = np.empty((items.stop - items.start) * width, np.uint8)
        with self._lock:
            self._file.seek(self._stored.offset + items.start * width)
            count = self._file.readinto(data)  # type: ignore[attr-defined]
        if count != len(data):
            raise bad_file(self._stored.path, "became shorter while it was being read")
        return data.view(self._stored.file_dtype).astype(self.dtype, copy=False)


def _write_in_c_order(fortran: Items, file: IO[bytes]) -> None:
    shape, width = fortran.shape, fortran.dtype.itemsize
    steps = _box_long_at_both_ends(shape, _BOX_BYTES // width)
    for corner in itertools.product(*map(range, [0] * len(shape), shape, steps)):
        extent = tuple(min(n, size - at) for n, size, at in zip(steps, shape, corner, strict=True))
        runs = _runs(shape[::-1], corner[::-1], extent[::-1])
        box = np.concatenate([fortran.read(run) for run in runs]).reshape(extent[::-1]).T
        runs = _runs(shape, corner, extent)
        for run, items in zip(runs, box.copy().reshape(len(runs), -1), strict=True):
            file.seek(run.start * width)
            file.write(items.view(np.uint8).data)


def _box_long_at_both_ends(shape: Shape, most_items: int) -> list[int]:
    """So that reads and writes are both long. Powers of two would collide in the cache."""
    box = [1] * len(shape)
    for end in itertools.cycle([0, -1]):
        growing = [axis for axis, size in enumerate(shape) if box[axis] < size]
        if not growing or 2 * math.prod(box) > most_items:
            break
        box[growing[end]] = min(2 * box[growing[end]] + 1, shape[growing[end]])
    return box


def _runs(shape: Shape, corner: Shape, extent: Shape) -> list[slice]:
    """The consecutive items of a box in a C-order array."""
    axis = max((i for i, size in enumerate(shape) if extent[i] < size), default=0)
    starts = np.zeros(1, np.int64)
    for i in range(axis + 1):
        indexes = corner[i] + np.arange(extent[i] if i < axis else 1)
        starts = np.add.outer(starts, indexes * math.prod(shape[i + 1 :])).ravel()
    length = math.prod(extent[axis:])
    return [slice(start, start + length) for start in starts.tolist()]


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
