"""Arrays that a library reads by boxes, and must decompress a chunk at a time."""

import math
import tempfile
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._scaled.blocks import Shape, scales_shape
from .._scaled.decoding import FlatScaled
from .._scaled.flat import FlatArray, FlatData, native
from .._scaled.packed import CODES_IN_WHOLE_BYTES, FlatPacked
from .._scaled.tiling import boxes as boxes_in_range
from . import boxes
from .boxes import Box
from .datasets.sampling import READ_FOR_EACH_KEPT, spread_runs
from .errors import damage
from .stamps import changed
from .stored import Stored

MOST_CHUNKS = 1024  # chunks in one read, as HDF5 and Zarr keep kilobytes of state for each
_SHORTEST_READ, _THIN_COLUMN, _WIDE_ROW = 20_000, 4, 16  # items


@dataclass(frozen=True)
class Chunked(Stored):
    @abstractmethod
    def _array(self) -> AbstractContextManager[tuple[str, Any]]:
        """Opens the library's own array, and yields it after the name that messages call it by."""

    @contextmanager
    def opened_for_boxes(self, scratch: Path | None) -> Iterator["FlatChunked"]:
        with self._array() as (name, array):
            if (tuple(array.shape), native(array.dtype)) != (self.shape, self.dtype):
                raise changed(self.path)
            yield FlatChunked(self, name, array)

    @contextmanager
    def opened(self, scratch: Path | None) -> Iterator[FlatData]:
        with self.opened_for_boxes(scratch) as flat:
            if flat.has_small_slabs:
                yield flat
                return
            # The copy is made here and not on a thread of the pool, which no signal would stop.
            with tempfile.TemporaryFile(dir=scratch) as file:
                flat.unpack_to(file)
                yield flat

    def some_rows(self, count: int, rng: np.random.Generator) -> NDArray[Any]:
        height, inner = self.chunks[0] if self.chunks else 1, boxes.whole_box(self.shape[1:])
        runs = spread_runs(self.shape[0], count, rng, count * READ_FOR_EACH_KEPT // height)
        with self.opened_for_boxes(None) as flat:
            return np.concatenate([flat.read_box((run, *inner)) for run in runs])

    def _read_whole(self) -> NDArray[Any]:
        with self.opened_for_boxes(None) as flat:
            whole, step = boxes.whole_box(self.shape), boxes.box_shape(self.shape, self.chunks)
            return boxes.assembled(flat.read_box, whole, step, self.dtype)


class FlatChunked:
    """Reads a chunked array by ranges in C order.

    A range comes from a slab, which is a run of rows that is kept in memory and holds whole chunks.
    Where a slab would be too large, `unpack_to` first copies the array to a temporary file.
    """

    def __init__(self, stored: Stored, name: str, array: Any) -> None:
        self.shape, self.dtype = stored.shape, stored.dtype
        self._stored, self._name, self._array = stored, name, array
        whole_rows = (1, *(max(size, 1) for size in self.shape[1:]))[: len(self.shape)]
        self._step = boxes.box_shape(self.shape, stored.chunks, whole_rows)
        self._slab_size = math.prod(self._step)
        self.has_small_slabs = not math.prod(self.shape) or (
            self._step[1:] == self.shape[1:] and self._slab_size <= boxes.LARGEST_BOX
        )
        self._read_slab: Callable[[int], NDArray[Any]] = self._rows
        self.is_unpacked, self._lock = False, threading.Lock()
        self._slabs: dict[int, NDArray[Any]] = {}

    def read_box(self, box: Box) -> NDArray[Any]:
        with damage(self._stored.path, f"{self._name!r} cannot be read"):
            if not (chunks := self._stored.chunks):
                return np.asarray(self._array[box], self.dtype)
            step = boxes.grown(chunks, boxes.extent(box), MOST_CHUNKS * math.prod(chunks))
            return boxes.assembled(self._array.__getitem__, box, step, self.dtype)

    def unpack_to(self, file: IO[bytes]) -> None:
        """Copies the array to `file`, from which all later ranges are read.

        The copy holds one box after another, so that writes are long whatever the chunks are.
        """
        chunks, starts = self._stored.chunks or (1,) * len(self.shape), {}
        self._step = boxes.grown(chunks, self.shape, boxes.USUAL_BOX // 4)
        for box in boxes.all_boxes(self.shape, self._step):
            starts[_corner(box)] = file.tell()
            file.write(np.ascontiguousarray(self.read_box(box)).view(np.uint8).data)
        # Small slabs stay in the cache, but each takes a read from every box across the array.
        across = math.prod(scales_shape(self.shape, self._step)[1:])
        size = min(max(_SHORTEST_READ * across, boxes.USUAL_BOX // 8), boxes.USUAL_BOX)
        row = math.prod(self.shape[1:])
        self._slab_size = size - size % row if row < size else size
        self._read_slab, self.is_unpacked = partial(self._gather, file, starts), True

    def read(self, items: slice) -> NDArray[Any]:
        size = self._slab_size
        with self._lock:
            parts = [
                self._slab(index)[max(items.start - index * size, 0) : items.stop - index * size]
                for index in range(items.start // size, (items.stop - 1) // size + 1)
            ]
        return np.concatenate(parts) if parts else np.empty(0, self.dtype)

    def _slab(self, index: int) -> NDArray[Any]:
        if index not in self._slabs:
            # The neighbouring slabs are kept, as other threads may still want them.
            self._slabs = {at: slab for at, slab in self._slabs.items() if abs(at - index) == 1}
            self._slabs[index] = self._read_slab(index)
        return self._slabs[index]

    def _rows(self, index: int) -> NDArray[Any]:
        box = boxes.whole_box(self.shape)
        rows = [slice(index * n, min((index + 1) * n, self.shape[0])) for n in self._step[:1]]
        return self.read_box((*rows, *box[1:])).ravel()

    def _gather(self, file: IO[bytes], starts: dict[Shape, int], index: int) -> NDArray[Any]:
        """Reads a slab from the copy. It meets each box of the copy in a few runs at most."""

        def read_run(part: Box) -> NDArray[Any]:
            corner, offset = [], 0
            for each, length, size in zip(part, self._step, self.shape, strict=True):
                corner.append(start := each.start - each.start % length)
                offset = offset * min(length, size - start) + each.start - start
            file.seek(starts[tuple(corner)] + offset * self.dtype.itemsize)
            data = file.read(math.prod(boxes.extent(part)) * self.dtype.itemsize)
            return np.frombuffer(data, self.dtype).reshape(boxes.extent(part))

        # In C order, each item of a thin column would be written to a cache line of its own.
        has_thin_columns = self._step[-1] <= _THIN_COLUMN and self.shape[-1] >= _WIDE_ROW
        order: Literal["C", "F"] = "F" if has_thin_columns else "C"
        start, runs = index * self._slab_size, []
        stop = min(start + self._slab_size, math.prod(self.shape))
        for outer, first, last in boxes_in_range(self.shape, start, stop):
            inner = boxes.whole_box(self.shape[len(outer) + 1 :])
            box = (*(slice(at, at + 1) for at in outer), slice(first, last), *inner)
            runs.append(boxes.assembled(read_run, box, self._step, self.dtype, order).ravel())
        return runs[0] if len(runs) == 1 else np.concatenate(runs)


def _corner(box: Box) -> Shape:
    return tuple(each.start for each in box)


def part_of(flat: FlatData, box: Box) -> FlatData:
    """Reads a box of `flat` into memory, with the scales that it needs."""
    if isinstance(flat, FlatScaled):
        return FlatScaled(part_of(flat.codes, box), *_scales_in(flat, box), flat.tensor_scale)
    if isinstance(flat, FlatPacked) and box:
        return FlatArray(_unpacked_part(flat, box))
    if isinstance(flat, FlatChunked) and not flat.is_unpacked:
        return FlatArray(flat.read_box(box))
    return FlatArray(boxes.read_runs(flat.read, flat.shape, box, flat.dtype))


def _scales_in(flat: FlatScaled, box: Box) -> tuple[FlatData, Shape]:
    """Returns the scales of a box, and the block that each of them covers.

    Along an axis where the box starts inside a block, the block is made smaller and the scales are
    repeated, so that the box starts at a whole block.
    """
    places = boxes.scales_box(box, flat.block)
    scales, block = part_of(flat.scales, places), list(flat.block)
    for axis, (items, place, length) in enumerate(zip(box, places, flat.block, strict=True)):
        if items.start % length and place.stop - place.start > 1:
            block[axis] = math.gcd(items.start, length)
            owners = np.arange(items.start, items.stop, block[axis]) // length - place.start
            whole = scales.read(slice(0, math.prod(scales.shape))).reshape(scales.shape)
            scales = FlatArray(whole.take(owners, axis))
    return scales, tuple(block)


def _unpacked_part(flat: FlatPacked, box: Box) -> NDArray[Any]:
    skipped = box[-1].start % CODES_IN_WHOLE_BYTES
    whole = (*box[:-1], slice(box[-1].start - skipped, box[-1].stop))
    stream, shape = part_of(flat.stream, boxes.packed_box(whole, flat.dtype)), boxes.extent(whole)
    codes = FlatPacked(stream, flat.dtype, shape).read(slice(0, math.prod(shape)))
    return codes.reshape(shape)[..., skipped:]
