"""Parquet columns of numbers, lists or tensors. Each is a tensor whose first axis is the rows."""

import math
import tempfile
from collections import deque
from collections.abc import Container, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .._base.extras import needing
from .._base.known_dtypes import Descriptor
from .._scaled.blocks import Shape
from .._scaled.flat import FlatData
from .datasets.columns import pair_columns, records_in
from .datasets.records import scale_suffixes
from .datasets.sampling import READ_FOR_EACH_KEPT, spread_places
from .datasets.window import FlatStream
from .errors import bad_file, damage, damaged_file, open_data
from .stamps import Stamp, stamp_of
from .stored import SCALE_SUFFIX, Stored, Tensor, TensorFile, or_unreadable, unreadable

with needing("parquet"):
    import pyarrow as pa
    import pyarrow.parquet as pq

DAMAGED = "is truncated, or cannot be read as Parquet"
_BATCH = 1 << 20  # values
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
ARROW_SCHEMA = b"ARROW:schema"  # the key under which pyarrow keeps its own types


@contextmanager
def opened_file(path: Path, **options: Any) -> Iterator[Any]:
    with open_data(path) as data:
        with damage(path, DAMAGED):
            # Without the first two options, a whole row group is read at once.
            file = pq.ParquetFile(
                data,
                buffer_size=1 << 20,
                pre_buffer=False,
                page_checksum_verification=True,
                **options,
            )
        with file:
            yield file


def leaves_of(file: Any, names: Container[str]) -> list[int]:
    """The indices of the leaf columns that hold these columns.

    They cannot be picked by name, since pyarrow would take a dot in a name for nesting.
    """
    return [index for index, path in enumerate(file.reader.column_paths) if path[0] in names]


def batches(
    path: Path, file: Any, leaves: list[int], rows: int, groups: Iterable[int] | None = None
) -> Iterator[Any]:
    with damage(path, DAMAGED):
        for group in range(file.num_row_groups) if groups is None else groups:
            yield from file.reader.iter_batches(rows, [group], leaves, use_threads=False)


def cells_of(
    path: Path, name: str, rows: int, groups: Iterable[int] | None = None
) -> Generator[Any, None, None]:
    """Yields one column as Arrow arrays, each of at most so many `rows`."""
    with opened_file(path) as file:
        for batch in batches(path, file, leaves_of(file, [name]), rows, groups):
            cells = batch.column(0)
            yield cells.storage if isinstance(cells, pa.ExtensionArray) else cells


@dataclass(frozen=True)
class _Column(Stored):
    name: str = ""
    axes: Shape | None = None  # the order in which the axes of a row's tensor are stored
    step: int = 1  # one row in so many is read, as all the rows of a block repeat its scales

    @contextmanager
    def opened(self, scratch: Path | None) -> Iterator[FlatStream]:
        with ExitStack() as stack:

            def new_file() -> IO[bytes]:
                return stack.enter_context(tempfile.TemporaryFile(dir=scratch))

            stream = FlatStream(self, self.runs, new_file)
            yield stack.enter_context(closing(stream))

    @contextmanager
    def opened_for_boxes(self, scratch: Path | None) -> Iterator[FlatData]:
        with self.opened(scratch) as stream:
            yield stream.copied()

    def some_rows(self, count: int, rng: np.random.Generator) -> NDArray[Any]:
        """A row group can be decoded only from its start, so a long one is sampled near there."""
        with opened_file(self.path) as file:
            sizes = [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)]
        starts, budget = np.cumsum([0, *sizes]), count * READ_FOR_EACH_KEPT
        least_read = min(max(sizes), self._rows_in_batch)  # a page has about so many rows
        places = spread_places(int(starts[-1]), min(budget // least_read + 1, count), rng)
        groups, shares = np.unique(np.searchsorted(starts, places, "right") - 1, return_counts=True)
        found = []
        for group, share in zip(groups.tolist(), shares / shares.sum(), strict=True):
            reach = min(sizes[group], math.ceil(budget * share))
            wanted = spread_places(reach, min(math.ceil(count * share), reach), rng)
            row, step = 0, min(reach, self._rows_in_batch)
            for cells in cells_of(self.path, self.name, step, [group]):
                values = self._values(cells, starts[group] + row).reshape(-1, *self.shape[1:])
                found.append(values[wanted[(wanted >= row) & (wanted < row + len(cells))] - row])
                if (row := row + len(cells)) > wanted[-1]:
                    break
        return np.concatenate(found)

    @property
    def _rows_in_batch(self) -> int:
        return max(_BATCH // max(math.prod(self.shape[1:]), 64), 1)  # ragged rows may be longer

    def runs(self) -> Generator[NDArray[Any], None, None]:
        row, width, last = 0, math.prod(self.shape[1:]), None
        for cells in cells_of(self.path, self.name, self._rows_in_batch):
            if last is not None:  # hold one run back, so that a wrong count of rows is noticed
                yield last
            last = self._values(cells, row).view(self.dtype)
            if self.step > 1:
                last = last.reshape(-1, width)[-row % self.step :: self.step].ravel()
            row += len(cells)
        if -(-row // self.step) != self.shape[0]:
            raise damaged_file(self.path, f"has {row:,} rows, but claims {self.shape[0]:,}")
        if last is not None:
            yield last

    def _values(self, cells: Any, first_row: int) -> NDArray[Any]:
        width, values, lengths = math.prod(self.shape[1:]), cells, np.ones(0)
        if _is_list(cells.type):
            values, lengths = cells.flatten(), cells.value_lengths().fill_null(-1).to_numpy()
        if np.any(lengths != width):
            first = _first_length(self.path, self.name)  # `width` may have been their mean
            row = np.argmax((lengths != first) | (lengths < 0))
            fault = f"has {lengths[row]} values, and row 0 has {first}"
            if lengths[row] < 0:
                fault = "is null"
            elif lengths[row] == first:
                fault = f"has {first} values, but the rows have {width} on average"
        elif values.null_count:
            row = np.argmax(values.is_null().to_numpy(zero_copy_only=False)) // width
            fault = "has a null value"
        else:
            return self._in_c_order(np.asarray(values.to_numpy(zero_copy_only=False)), len(cells))
        raise bad_file(
            self.path,
            f"column {self.name!r}: row {first_row + row} {fault}. Drop or fill such rows, "
            "as all rows must have the same length and no nulls",
        )

    def _in_c_order(self, values: NDArray[Any], rows: int) -> NDArray[Any]:
        if not self.axes:
            return values
        stored = values.reshape(rows, *(self.shape[1 + axis] for axis in self.axes))
        return stored.transpose(0, *(1 + axis for axis in self.axes)).ravel()


def _is_list(kind: Any) -> bool:
    return isinstance(kind, (*_LISTS, pa.ListViewType, pa.LargeListViewType))


def _item_dtype(kind: Any) -> Descriptor | None:
    """The dtype of a column of numbers, or of lists or tensors of them. Others give None."""
    item = kind.value_type if _is_list(kind) or isinstance(kind, pa.FixedShapeTensorType) else kind
    is_number = pa.types.is_floating(item) or pa.types.is_integer(item) or pa.types.is_boolean(item)
    return pa.array([], item).to_numpy(zero_copy_only=False).dtype if is_number else None


def _first_length(path: Path, name: str) -> int:
    with closing(cells_of(path, name, 1)) as rows:
        return len(first.flatten()) if (first := next(rows, None)) else 0


def _row_length(path: Path, file: Any, name: str) -> int:
    """The length of a column's lists. The footer is used if it can tell, so as to read no data."""
    [leaf, *_], rows = leaves_of(file, [name]), file.metadata.num_rows
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    length, rest = divmod(sum(each.column(leaf).num_values for each in groups), max(rows, 1))
    # The footer counts an empty list as one value, so it cannot tell a length of 0 from 1.
    return _first_length(path, name) if rest or length < 2 else int(length)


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
        row = (_row_length(path, file, name),)
    column = _Column(path, dtype, (file.metadata.num_rows, *row), name, axes, stamps=(stamp,))
    if not math.prod(row):
        # Nothing will ever read an empty tensor, so check now that all its rows are empty.
        deque(column.runs(), 0)
    return Tensor(column)


def read(path: Path) -> TensorFile:
    stamp, columns = stamp_of(path), dict[str, Tensor]()
    # These name the columns with arrays of floats. The others count only if none is a plain list.
    lists, other_arrays = list[str](), list[str]()
    with opened_file(path) as file, damage(path, DAMAGED):
        fields, records = list(file.schema_arrow), records_in(path, file.metadata.metadata)
        for field in fields:
            name, kind = field.name, field.type
            if (dtype := _item_dtype(kind)) is None:
                continue
            if name in columns:
                twice = bad_file(path, f"has two columns called {name!r}: rename one of them")
                columns[name] = unreadable(path, twice)
            else:
                columns[name] = or_unreadable(
                    path, partial(_tensor, stamp, file, name, kind, dtype)
                )
            if dtype.kind == "f" and not pa.types.is_floating(kind):
                (lists if isinstance(kind, _LISTS) else other_arrays).append(name)
    ours = pair_columns(path, columns, records)
    scales = {name + suffix for name in ours for suffix in scale_suffixes(records[name])}
    chosen = [name for name in lists if name not in scales] or other_arrays
    tensors = {name: each for name, each in columns.items() if name in (*ours, *chosen)}
    left_out = [field.name for field in fields if field.name not in (*tensors, *scales)]
    fault = None if tensors else _why_it_has_no_tensor(fields)
    return TensorFile(path, tensors, left_out=left_out, on_request=columns, fault=fault)


def _why_it_has_no_tensor(fields: list[Any]) -> str:
    names, lists = {each.name for each in fields}, [each for each in fields if _is_list(each.type)]
    for each in lists:
        if each.type.value_type == pa.uint8() and each.name + SCALE_SUFFIX in names:
            return (
                f"column {each.name!r} looks like codes, but the metadata that gives their format "
                "is gone, as after pandas or polars saves a table: copy it from the original file"
            )
    found = ", ".join(
        (each.name or "''") + (f" ({each.type})" if _is_list(each.type) else "") for each in fields
    )
    advice = "Save the vectors as one column, with a list of floats in each row"
    if any(_item_dtype(each.type) is not None for each in fields):
        advice += ", or pick a column of numbers with --column"
    instead = f"only {found}" if found else "nor any other column"
    return f"has no column of lists of floats, {instead}. {advice}"
