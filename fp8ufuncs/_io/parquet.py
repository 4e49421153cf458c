"""Parquet columns of numbers, lists or tensors. Each is a tensor whose first axis is the rows."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.extras import needing
from .._base.known_dtypes import Descriptor
from .._scaled.blocks import Shape
from .._scaled.flat import FlatData
from .errors import bad_file, damage, open_data
from .raw import FlatFile
from .stamps import Stamp, stamp_of
from .stored import Stored, Tensor, TensorFile, or_unreadable, unreadable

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
            cells = batch.column(name)
            yield cells.storage if isinstance(cells, pa.ExtensionArray) else cells


@dataclass(frozen=True)
class _Column(Stored):
    name: str = ""
    axes: Shape | None = None  # the order in which the axes of a row's tensor are stored

    @contextmanager
    def opened(self, scratch: Path | None) -> Iterator[FlatData]:
        rows_in_batch = max(_BATCH // max(math.prod(self.shape[1:]), 1), 1)
        with tempfile.TemporaryFile(dir=scratch) as copy:
            with _opened(self.path) as file:
                row = 0
                for cells in _batches(file, self.name, rows_in_batch):
                    copy.write(self._in_c_order(self._values(cells, row), len(cells)).data)
                    row += len(cells)
            if row != self.shape[0]:
                raise bad_file(self.path, f"has {row:,} rows, but claims {self.shape[0]:,}")
            yield FlatFile(copy, self)

    def _values(self, cells: Any, first_row: int) -> NDArray[Any]:
        width, values, lengths = math.prod(self.shape[1:]), cells, np.ones(0)
        if _is_list(cells.type):
            values, lengths = cells.flatten(), cells.value_lengths().fill_null(-1).to_numpy()
        if len(uneven := np.flatnonzero(lengths != width)):
            row, length = uneven[0], lengths[uneven[0]]
            fault = "is null" if length < 0 else f"has {length} values, and row 0 has {width}"
        elif values.null_count:
            row = np.argmax(values.is_null().to_numpy(zero_copy_only=False)) // width
            fault = "has a null value"
        else:
            return np.asarray(values.to_numpy(zero_copy_only=False))
        raise bad_file(self.path, f"column {self.name!r}: row {first_row + row} {fault}")

    def _in_c_order(self, values: NDArray[Any], rows: int) -> NDArray[Any]:
        if not self.axes:
            return values
        stored = values.reshape(rows, *(self.shape[1 + axis] for axis in self.axes))
        return stored.transpose(0, *(1 + axis for axis in self.axes)).ravel()


def _is_list(kind: Any) -> bool:
    return isinstance(kind, (*_LISTS, pa.ListViewType, pa.LargeListViewType))


def _item_dtype(kind: Any) -> Descriptor | None:
    """Of a column of numbers, or of lists or tensors of them."""
    item = kind.value_type if _is_list(kind) or isinstance(kind, pa.FixedShapeTensorType) else kind
    is_number = pa.types.is_floating(item) or pa.types.is_integer(item) or pa.types.is_boolean(item)
    return pa.array([], item).to_numpy(zero_copy_only=False).dtype if is_number else None


def _tensor(stamp: Stamp, file: Any, name: str, kind: Any, dtype: Descriptor) -> Tensor:
    path, axes = stamp.path, None
    row: Shape = ()
    if isinstance(kind, pa.FixedShapeTensorType):
        axes = tuple(kind.permutation or ())
        # Only a permutation that undoes itself is read alike by Arrow's specification and pyarrow.
        if [axes[axis] for axis in axes] != list(range(len(axes))):
            raise bad_file(
                path,
                f"column {name!r} has its axes permuted by {list(axes)}, which readers disagree "
                "about: save its tensors in C order",
            )
        row = tuple(kind.shape[axis] for axis in axes or range(len(kind.shape)))
    elif isinstance(kind, pa.FixedSizeListType):
        row = (kind.list_size,)
    elif _is_list(kind):
        with damage(path, _DAMAGED):
            first = next(_batches(file, name, 1), None)
        row = (len(first.flatten()) if first else 0,)
    return Tensor(_Column(path, dtype, (file.metadata.num_rows, *row), name, axes, stamps=(stamp,)))


def read(path: Path) -> TensorFile:
    stamp, columns = stamp_of(path), dict[str, Tensor]()
    lists, other_arrays = list[str](), list[str]()  # of floats; plain lists come first
    with _opened(path) as file:
        fields = list(file.schema_arrow)
        for field in fields:
            name, kind = field.name, field.type
            if (dtype := _item_dtype(kind)) is None:
                continue
            if name in columns:
                columns[name] = unreadable(path, bad_file(path, f"has two columns called {name!r}"))
            else:
                columns[name] = or_unreadable(
                    path, partial(_tensor, stamp, file, name, kind, dtype)
                )
            if dtype.kind == "f" and not pa.types.is_floating(kind):
                (lists if isinstance(kind, _LISTS) else other_arrays).append(name)
    tensors = {name: columns[name] for name in lists or other_arrays}
    left_out = [field.name for field in fields if field.name not in tensors]
    fault = None if tensors else f"has no column of lists of floats, only {', '.join(left_out)}"
    return TensorFile(path, tensors, left_out=left_out, on_request=columns, fault=fault)
