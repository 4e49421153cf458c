"""Ranges in C order, from a file that holds a tensor in Fortran order."""

import math
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._native.engine import transpose
from .._scaled.flat import FlatData
from .._scaled.tiling import boxes as boxes_in_range
from . import boxes
from .boxes import Box
from .chunked import FlatChunked
from .stored import Stored

# It fills each row of a matrix of bytes from the file. The list has the first item of each row.
ReadRuns: TypeAlias = Callable[[list[int], NDArray[np.uint8]], None]

_LARGEST_BAND, _SHORTEST_RUN, _LONG_RUN = 1 << 26, 1 << 11, 1 << 18  # bytes
_SHORTEST_ROW, _SMALL_MATRIX = 256, 1024  # items


@contextmanager
def in_c_order(stored: Stored, read_runs: ReadRuns, scratch: Path | None) -> Iterator[FlatData]:
    """Reads the tensor a band of rows at a time, which takes one read from every column.

    If those reads would be too short to be quick, it copies the tensor to a temporary file first.
    """
    file = _FortranFile(stored, read_runs)
    columns, width = math.prod(stored.shape[1:]), stored.dtype.itemsize
    run = min(_LARGEST_BAND // columns, _LONG_RUN)
    if run >= min(_SHORTEST_RUN, stored.shape[0] * width):
        yield _Bands(file, min(run // width, stored.shape[0]))
        return
    least = (min(stored.shape[-1], _SHORTEST_ROW), *(1 for _ in stored.shape[1:]))
    box = boxes.grown(least, stored.shape[::-1], boxes.USUAL_BOX)[::-1]
    flat = FlatChunked(replace(stored, chunks=box), "the array", file)
    with tempfile.TemporaryFile(dir=scratch) as copy:
        flat.unpack_to(copy)
        yield flat


class _FortranFile:
    def __init__(self, stored: Stored, read_runs: ReadRuns) -> None:
        self.stored, self._read_runs = stored, read_runs

    def as_stored(self, box: Box, room: NDArray[np.uint8] | None = None) -> NDArray[Any]:
        """Reads a box in Fortran order and in the file's byte order, into `room` if given."""
        dtype, shape = self.stored.file_dtype, boxes.extent(box)
        size = math.prod(shape) * dtype.itemsize
        data = np.empty(size, np.uint8) if room is None else room[:size]
        starts = [run.start for run in boxes.runs_of(self.stored.shape[::-1], box[::-1])]
        self._read_runs(starts, data.reshape(len(starts), -1))
        return data.view(dtype).reshape(shape, order="F")

    def __getitem__(self, box: Box) -> NDArray[Any]:
        result = np.empty(boxes.extent(box), self.stored.file_dtype)
        _copy(self.as_stored(box), result)
        return result


class _Bands:
    def __init__(self, file: _FortranFile, rows: int) -> None:
        self.shape, self.dtype = file.stored.shape, file.stored.dtype
        self._file, self._rows, self._lock = file, rows, threading.Lock()
        self._size = rows * math.prod(self.shape[1:])
        # There are two buffers, as threads may still want the previous band. They are reused,
        # because fresh memory would cost as much time as reading does.
        self._rooms = [np.empty(self._size * self.dtype.itemsize, np.uint8) for _ in range(2)]
        self._bands: dict[int, tuple[int, NDArray[Any]]] = {}

    def read(self, items: slice) -> NDArray[Any]:
        result = room = np.empty(items.stop - items.start, self._file.stored.file_dtype)
        with self._lock:
            for index in range(items.start // self._size, -(-items.stop // self._size)):
                band, offset = self._band(index), index * self._size
                start, stop = max(items.start - offset, 0), min(items.stop - offset, band.size)
                for outer, first, last in boxes_in_range(band.shape, start, stop):
                    part = band[outer][first:last]
                    _copy(part, room[: part.size].reshape(part.shape))
                    room = room[part.size :]
        return result.astype(self.dtype, copy=False)

    def _band(self, index: int) -> NDArray[Any]:
        turn = index % 2
        if turn not in self._bands or self._bands[turn][0] != index:
            self._bands.pop(turn, None)  # a failed read must not leave the old band listed
            rows = slice(index * self._rows, min((index + 1) * self._rows, self.shape[0]))
            box = (rows, *boxes.whole_box(self.shape[1:]))
            self._bands[turn] = index, self._file.as_stored(box, self._rooms[turn])
        return self._bands[turn][1]


def _copy(source: NDArray[Any], result: NDArray[Any]) -> None:
    """Copies a part of an array in Fortran order to an array in C order."""
    has_columns = source.ndim > 1 and source.strides[0] == source.itemsize
    if not has_columns or len(source) * source.shape[-1] < _SMALL_MATRIX:
        result[...] = source
        return
    for middle in np.ndindex(source.shape[1:-1]):
        transpose(source[:, *middle], result[:, *middle])
