"""Parquet columns that hold a list of floats in each row, as matrices."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._extras import needing
from .._scaled.items import Items
from .problems import bad_file, damage, open_data
from .raw import FileItems
from .stored import Stored, Tensor, TensorFile

with needing("parquet"):
    import pyarrow as pa
    import pyarrow.parquet as pq

_DAMAGED = "is truncated, or cannot be read as Parquet"
_BATCH = 1 << 20  # values
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    # Without these options, a whole row group is read at once.
    with (
        open_data(path) as data,
        damage(path, _DAMAGED),
        pq.ParquetFile(
            data, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        ) as file,
    ):
        yield file


def _batches(file: Any, name: str, rows: int) -> Iterator[Any]:
    for group in range(file.num_row_groups):
        for batch in file.iter_batches(rows, [group], [name], use_threads=False):
            yield batch.column(name)


@dataclass(frozen=True)
class _Column(Stored):
    name: str = ""

    @contextmanager
    def opened(self, scratch: Path | None) -> Iterator[Items]:
        with tempfile.TemporaryFile(dir=scratch) as copy:
            with _opened(self.path) as file:
                row = 0
                for lists in _batches(file, self.name, max(_BATCH // max(self.shape[1], 1), 1)):
                    copy.write(self._values(lists, row).data)
                    row += len(lists)
            if row != self.shape[0]:
                raise bad_file(self.path, f"has {row:,} rows, but claims {self.shape[0]:,}")
            yield FileItems(copy, self)

    def _values(self, lists: Any, first_row: int) -> NDArray[Any]:
        width, values = self.shape[1], lists.flatten()
        lengths = lists.value_lengths().fill_null(-1).to_numpy()
        if len(uneven := np.flatnonzero(lengths != width)):
            row, length = uneven[0], lengths[uneven[0]]
            fault = "is null" if length < 0 else f"has {length} values, and row 0 has {width}"
        elif values.null_count:
            row = np.argmax(values.is_null().to_numpy(zero_copy_only=False)) // width
            fault = "has a null value"
        else:
            return np.asarray(values.to_numpy())
        raise bad_file(self.path, f"column {self.name!r}: row {first_row + row} {fault}")


def read(path: Path) -> TensorFile:
    tensors, left_out = {}, []
    with _opened(path) as file:
        for field in file.schema_arrow:
            name, kind = field.name, field.type
            if not (isinstance(kind, _LISTS) and pa.types.is_floating(kind.value_type)):
                left_out.append(name)
                continue
            if name in tensors:
                raise bad_file(path, f"has two columns called {name!r}")
            if (width := getattr(kind, "list_size", None)) is None:
                first = next(_batches(file, name, 1), None)
                width = len(first.flatten()) if first else 0
            dtype = np.dtype(f"f{kind.value_type.bit_width // 8}")
            tensors[name] = Tensor(_Column(path, dtype, (file.metadata.num_rows, width), name))
    if not tensors:
        raise bad_file(path, f"has no column of lists of floats, only {', '.join(left_out)}")
    return TensorFile(path, tensors, left_out=left_out)
