"""Tensors whose items lie side by side in a file. Reading maps nothing, so memory stays bounded."""

import math
import os
import shutil
import struct
import tempfile
import threading
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from .._scaled.flat import FlatData
from .datasets.sampling import spread_runs
from .errors import bad_file, check_length, damage
from .fortran import in_c_order
from .stored import Stored

_SHORTEST_COLUMN = 128  # items that a sample reads at once from a column in Fortran order


class ZipEntry(NamedTuple):
    """The fields of a ZipInfo with which a member is read without the archive's directory."""

    header_offset: int
    compress_type: int
    compress_size: int
    file_size: int
    CRC: int

    def data_start(self, file: IO[bytes]) -> int:
        file.seek(self.header_offset + 26)  # to the lengths of the name and of the extra field
        return file.seek(sum(struct.unpack("<HH", file.read(4))), os.SEEK_CUR)

    def opened(self, file: IO[bytes], name: str) -> IO[bytes]:
        info = zipfile.ZipInfo(name)
        for key, value in self._asdict().items():
            setattr(info, key, value)
        file.seek(self.data_start(file))
        return cast(IO[bytes], zipfile.ZipExtFile(file, "r", info))


@dataclass(frozen=True)
class Raw(Stored):
    offset: int = 0
    fortran_order: bool = False
    member: str | None = (
        None  # its name in a zip file; `offset` then counts from the member's start
    )
    entry: ZipEntry | None = None  # older pickles of loaded tensors lack this

    @contextmanager
    def opened(self, scratch: Path | None) -> Iterator[FlatData]:
        with ExitStack() as stack:
            if self.member is None:
                file: IO[bytes] = stack.enter_context(self.path.open("rb"))
            else:
                file = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
                with self._open_member() as member:
                    shutil.copyfileobj(member, file, 1 << 20)
            flat = FlatFile(file, self, self.offset)
            if self.fortran_order and self.nbytes and sum(size > 1 for size in self.shape) > 1:
                yield stack.enter_context(in_c_order(self, flat.read_runs, scratch))
            else:
                yield flat

    def some_rows(self, count: int, rng: np.random.Generator) -> NDArray[Any]:
        """Makes no temporary copy. A compressed member is decoded up to the last sampled row."""
        runs = spread_runs(self.shape[0], count, rng)
        is_plain = not self.entry or self.entry.compress_type == zipfile.ZIP_STORED
        with self.path.open("rb") if is_plain else self._open_member() as file:
            start = self.entry.data_start(file) if self.entry and is_plain else 0
            flat = FlatFile(file, self, start + self.offset)
            if not self.fortran_order:
                return self._rows_in(flat, runs)
            # In Fortran order each run takes a read from every column, so fewer runs are used.
            runs = spread_runs(self.shape[0], count, rng, count // _SHORTEST_COLUMN)
            tops = range(0, math.prod(self.shape), self.shape[0])
            found = [flat.read(slice(top + r.start, top + r.stop)) for top in tops for r in runs]
            return np.concatenate(found).reshape(-1, *self.shape[1:], order="F")

    def view(self, data: Any) -> NDArray[Any]:
        """The tensor as a view of `data`, which has the bytes of the whole file or member."""
        order: Any = "F" if self.fortran_order else "C"
        return np.ndarray(self.shape, self.file_dtype, data, self.offset, order=order)

    def _read_whole(self) -> NDArray[Any]:
        if self.member is None:
            return super()._read_whole()
        with self._open_member() as member:
            data = member.read()
        check_length(self.path, self.offset + self.nbytes, len(data), f"{self.member!r} ")
        return self.view(data)

    @contextmanager
    def _open_member(self) -> Iterator[IO[bytes]]:
        assert self.member is not None
        with (
            damage(self.path, f"{self.member!r} is damaged"),
            self.path.open("rb") as file,
        ):
            if self.entry:
                yield self.entry.opened(file, self.member)
            else:
                with zipfile.ZipFile(file) as archive:
                    yield archive.open(self.member)


class FlatFile:
    def __init__(self, file: IO[bytes], stored: Stored, offset: int = 0) -> None:
        self.shape, self.dtype = stored.shape, stored.dtype
        self._file, self._stored, self._offset, self._lock = file, stored, offset, threading.Lock()

    def read(self, items: slice) -> NDArray[Any]:
        data = np.empty((1, (items.stop - items.start) * self.dtype.itemsize), np.uint8)
        self.read_runs([items.start], data)
        return data.ravel().view(self._stored.file_dtype).astype(self.dtype, copy=False)

    def read_runs(self, starts: list[int], runs: NDArray[np.uint8]) -> None:
        file, width = self._file, self.dtype.itemsize
        with self._lock:
            for start, run in zip(starts, runs, strict=True):
                file.seek(self._offset + start * width)
                if file.readinto(run) != len(run):  # type: ignore[attr-defined]
                    raise bad_file(
                        self._stored.path,
                        "became shorter while it was being read: try again when it is complete",
                    )
