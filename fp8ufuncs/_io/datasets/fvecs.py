""".fvecs, in which each vector is its length as an int32 and then its float32 values."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._scaled.flat import FLOAT32, FlatData
from ..errors import damaged_file, open_data, size_of
from ..raw import Raw
from ..stamps import stamp_of
from ..stored import Stored, Tensor, TensorFile, or_unreadable

_WORD = np.dtype("<i4")
_ONE_LENGTH = "Download or copy it again, or write it again with rows of one length"


@dataclass(frozen=True)
class _Vectors(Stored):
    @contextmanager
    def opened(self, scratch: Path | None) -> Iterator[FlatData]:
        rows, width = self.shape
        with Raw(self.path, _WORD, (rows, 1 + width)).opened(scratch) as words:
            yield _FlatVectors(self, words)


class _FlatVectors:
    def __init__(self, stored: Stored, words: FlatData) -> None:
        self.shape, self.dtype, self._path, self._words = stored.shape, FLOAT32, stored.path, words

    def read(self, items: slice) -> NDArray[Any]:
        width = self.shape[1]
        (first, skipped), last = divmod(items.start, width), -(-items.stop // width)
        rows = self._words.read(slice(first * (1 + width), last * (1 + width)))
        rows = rows.reshape(-1, 1 + width)
        if len(uneven := np.flatnonzero(rows[:, 0] != width)):
            row, length = first + uneven[0], rows[uneven[0], 0]
            raise damaged_file(
                self._path, f"row {row} has {length} values, and row 0 has {width}", _ONE_LENGTH
            )
        return rows[:, 1:].ravel().view(FLOAT32)[skipped : skipped + items.stop - items.start]


def read(path: Path) -> TensorFile:
    def tensor() -> Tensor:
        stamp = stamp_of(path)
        with open_data(path) as file:
            size, width = size_of(file), int.from_bytes(file.read(4), "little", signed=True)
        if not 0 < width < size // 4:
            raise damaged_file(
                path, f"is truncated, or is not .fvecs: row 0 claims {width:,} values"
            )
        rows, rest = divmod(size, 4 + 4 * width)
        if rest:
            raise damaged_file(
                path,
                f"is truncated, or its rows differ in length: {rest:,} bytes are left after "
                f"{rows:,} rows of {width:,} values",
                _ONE_LENGTH,
            )
        return Tensor(_Vectors(path, FLOAT32, (rows, width), stamps=(stamp,)))

    return TensorFile(path, {path.stem: or_unreadable(path, tensor)}, is_bare=True)
