"""Writes Parquet a row group at a time. docs/files.md describes the columns."""

import io
import json
import math
from collections import Counter, deque
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ..._base.extras import needing
from ..._base.known_dtypes import format_of, narrow_format
from ..._scaled.blocks import scales_shape
from ..._scaled.flat import FLOAT32
from ..._scaled.packed import BYTE, pack_rows, packed_shape
from ..entries import Entry, Original
from ..errors import bad_file
from ..metadata import KEY
from ..parquet import ARROW_SCHEMA, batches, leaves_of, opened_file
from .columns import records_in
from .records import (
    check_free,
    plain_dtype,
    plain_scale_dtype,
    plain_scales,
    record_of,
    scale_suffixes,
    version_of,
)
from .window import Window

with needing("parquet"):
    import pyarrow as pa
    import pyarrow.parquet as pq

_LARGEST_GROUP = 1 << 25  # values of the new columns; a larger row group is split
# pyarrow needs several bytes for each value that it encodes. These sizes keep those in the cache.
_LARGEST_CHUNK, _PAGE = 1 << 16, 1 << 17  # values, and bytes
_SHORT_TEXTS = 1 << 25  # bytes in one column of a row group, past which its values may be long
_CODECS = {
    "UNCOMPRESSED": "NONE",
    "LZ4_RAW": "LZ4",
    "UNKNOWN": "LZ4",
}  # the writer's names for them


class _NewColumn:
    """Turns an entry into columns: its items, and then any scales and tensor scale."""

    def __init__(self, name: str, entry: Entry) -> None:
        self._name, self._entry, self._chunks = name, entry, iter(entry.chunks)
        self._items, self._scales, self._tensor_scale, self._row = Window(), Window(), 1.0, 0
        dtype, row = plain_dtype(name, entry, "Parquet"), entry.shape[1:]
        self.width, is_packed = math.prod(row), narrow_format(entry.dtype)
        has_empty_rows = not entry.shape or (entry.shape[0] and not self.width)
        if has_empty_rows or dtype.kind == "c" or (is_packed and not row):
            raise ValueError(
                f"a column of Parquet cannot hold {name!r} as {entry.dtype} of the shape "
                f"{entry.shape}: pick others with --column, or write .h5"
            )
        self.record = record_of(entry)
        self.types = [_type_of(dtype, row)]
        if format_of(entry.dtype):
            self.record.pop("shape", None)  # other programs may drop or add rows
            self.record["row_shape"] = list(row)
            stored = packed_shape(entry.dtype, row) if is_packed else row
            self.types = [_type_of(BYTE, (math.prod(stored),))]
        if scaling := entry.scaling:
            self._band = math.prod(scales_shape(entry.shape, scaling.block)[1:])
            scale_dtype = plain_scale_dtype(scaling.dtype)
            self.types.append(_type_of(scale_dtype, (self._band,) * (self._band != 1)))
            self.types += [pa.float32()] * bool(scaling.tensor_scale)

    def fields(self, old: Any = None) -> list[Any]:
        first = pa.field(self._name, self.types[0]) if old is None else old.with_type(self.types[0])
        names = (self._name + suffix for suffix in scale_suffixes(self.record))
        return [first, *map(pa.field, names, self.types[1:])]

    def take(self, rows: int) -> list[Any]:
        """The next rows of each column."""
        step, stop = max(_LARGEST_CHUNK // self.width, 1), self._row + rows
        parts = [self._rows(at, min(at + step, stop)) for at in range(self._row, stop, step)]
        self._row = stop
        return [
            pa.chunked_array([_cells(part[index], kind) for part in parts], kind)
            for index, kind in enumerate(self.types)
        ]

    def finish(self) -> None:
        """Runs the chunks to their end, where they check that their source has not changed."""
        deque(self._chunks, 0)

    def _rows(self, first: int, last: int) -> list[NDArray[Any]]:
        entry, scaling = self._entry, self._entry.scaling
        items = self._read(self._items, first * self.width, last * self.width)
        if narrow_format(entry.dtype):
            items = pack_rows(items.reshape(-1, entry.shape[-1])).ravel()
        found = [items.view(BYTE) if format_of(entry.dtype) else items]
        if scaling:
            bands = np.arange(first, last) // min(scaling.block[0], entry.shape[0])
            scales = self._read(self._scales, bands[0] * self._band, (bands[-1] + 1) * self._band)
            found.append(plain_scales(scales).reshape(-1, self._band)[bands - bands[0]].ravel())
            found.append(np.full(last - first, self._tensor_scale, FLOAT32))
        return found

    def _read(self, window: Window, start: int, stop: int) -> NDArray[Any]:
        while window.stop < stop:
            data, scales, first_scale, tensor_scale = next(self._chunks)
            self._items.add(data)
            if scales is not None and first_scale + len(scales) > self._scales.stop:
                self._scales.add(scales[self._scales.stop - first_scale :])
            self._tensor_scale = tensor_scale or self._tensor_scale
        window.drop_before(start)
        return window.read(start, stop)


def _type_of(dtype: np.dtype[Any], row: tuple[int, ...]) -> Any:
    if dtype.metadata and dtype.hasobject:
        return pa.string() if dtype.metadata["vlen"] is str else pa.binary()
    item = pa.from_numpy_dtype(dtype)
    if len(row) > 1:
        return pa.fixed_shape_tensor(item, row)
    return pa.list_(item, row[0] or -1) if row else item  # lists with no rows have no known length


def _cells(items: NDArray[Any], kind: Any) -> Any:
    if isinstance(kind, pa.FixedShapeTensorType):
        return pa.ExtensionArray.from_storage(kind, _cells(items, kind.storage_type))
    if isinstance(kind, pa.FixedSizeListType):
        return pa.FixedSizeListArray.from_arrays(_cells(items, kind.value_type), type=kind)
    if items.dtype.hasobject:
        return pa.array(items, pa.binary()).view(kind)
    # From NumPy's own text, pyarrow would cut each item at its first NUL.
    return pa.array(items.tolist() if items.dtype.kind in "SU" else items, kind)


def _our_metadata(records: Mapping[str, Mapping[str, Any]]) -> dict[bytes, bytes]:
    version = max(map(version_of, records.values()), default=None)
    text = json.dumps({"version": version, "tensors": records})
    return {KEY.encode(): text.encode()} if records else {}


def _rows_in_group(columns: Iterable[_NewColumn]) -> int:
    return max(_LARGEST_GROUP // max(sum(each.width for each in columns), 32), 1)


@contextmanager
def _writing(
    file: BinaryIO, schema: Any, codec: str, codes: Container[str], *, may_be_long: bool
) -> Iterator[Any]:
    """Opens a ParquetWriter. The columns `codes` get no statistics, which would mean nothing.

    Large batches are quicker. But a page ends only where a batch does, and cannot pass 2 GB, so
    they are not used where some values, such as images, `may_be_long`.
    """
    others = pa.schema([field for field in schema if field.name not in codes])
    pq.write_metadata(others, footer := io.BytesIO())
    writer = pq.ParquetWriter(
        file,
        schema,
        compression=codec,
        write_statistics=[each.path for each in pq.read_metadata(footer).schema],
        data_page_size=_PAGE,
        write_batch_size=None if may_be_long else _LARGEST_CHUNK,
        write_page_checksum=True,
    )
    try:
        yield writer
    except BaseException:
        with suppress(Exception):  # on a full disk this fails too, and would hide the first error
            writer.close()
        writer.is_open = False
        raise
    writer.close()


def _write_group(writer: Any, arrays: list[Any]) -> None:
    writer.write_table(table := pa.Table.from_arrays(arrays, schema=writer.schema), len(table))


def write(file: BinaryIO, entries: Mapping[str, Entry], metadata: Mapping[str, str]) -> None:
    columns = {name: _NewColumn(name, entry) for name, entry in entries.items()}
    lengths = {entry.shape[0]: name for name, entry in entries.items()}
    if len(lengths) != 1:
        found = ", ".join(f"{name!r} has {rows:,}" for rows, name in list(lengths.items())[:2])
        raise ValueError(
            f"the columns of Parquet need one number of rows, but {found or 'there are none'}: "
            "pick some with --column, or write .h5"
        )
    for name, column in columns.items():
        check_free(name, column.record, columns)
    records = {name: column.record for name, column in columns.items() if column.record}
    fields = [field for column in columns.values() for field in column.fields()]
    [rows], step = lengths, _rows_in_group(columns.values())
    keys = {key.encode(): text.encode() for key, text in metadata.items()} | _our_metadata(records)
    has_text = any(entry.dtype.kind in "SUO" for entry in entries.values())
    with _writing(file, pa.schema(fields, keys), "snappy", records, may_be_long=has_text) as out:
        for start in range(0, rows, step):
            count = min(step, rows - start)
            _write_group(out, [part for each in columns.values() for part in each.take(count)])
        for column in columns.values():
            column.finish()


class _Copy:
    """Copies one source file, with new columns in the places of some of its own."""

    def __init__(self, original: Original, time_unit: str) -> None:
        self.path, self._options = original.path, {"coerce_int96_timestamp_unit": time_unit}
        self._new = {name: _NewColumn(name, entry) for name, entry in original.entries.items()}
        with opened_file(self.path, **self._options) as file:
            schema, footer = file.schema_arrow, file.metadata
            self.may_be_long = _may_have_long_values(footer)
        self.rows = footer.num_rows
        self.metadata = {**(footer.metadata or {}), **(schema.metadata or {})}
        self.metadata.pop(ARROW_SCHEMA, None)
        old = records_in(self.path, footer.metadata)
        self.metadata.pop(KEY.encode(), None)
        stale = {name + end for name in self._new for end in scale_suffixes(old.get(name, {}))}
        self._old_fields = [field for field in schema if field.name not in stale]
        self._kept = {field.name for field in self._old_fields} - self._new.keys()
        for name, column in self._new.items():
            check_free(name, column.record, self._kept | self._new.keys())
        self.records = {name: record for name, record in old.items() if name in self._kept}
        self.records |= {name: each.record for name, each in self._new.items() if each.record}
        self.fields = [
            new
            for each in self._old_fields
            for new in (self._new[each.name].fields(each) if each.name in self._new else [each])
        ]
        chunks = range(footer.num_columns if footer.num_row_groups else 0)
        codecs = Counter(footer.row_group(0).column(index).compression for index in chunks)
        codec = max(codecs, key=codecs.__getitem__, default="SNAPPY")
        self.codec = _CODECS.get(codec, codec)

    def meanings(self) -> list[tuple[Any, ...]]:
        """The name, type and record of each column, which must agree in files that are joined.

        A block's height is left out, since the reader checks which rows share scales.
        """
        records = {
            name: each | {"block": each.get("block", [])[1:], "dtype": None}
            for name, each in self.records.items()
        }
        return [(field.name, field.type, records.get(field.name)) for field in self.fields]

    def write(self, writer: Any) -> None:
        step = _rows_in_group(self._new.values())
        with opened_file(self.path, **self._options) as file:
            for batch in batches(self.path, file, leaves_of(file, self._kept), step):
                kept, arrays = iter(batch.columns), []
                for field in self._old_fields:
                    column = self._new.get(field.name)
                    arrays += column.take(batch.num_rows) if column else [next(kept)]
                _write_group(writer, arrays)
        for column in self._new.values():
            column.finish()


def _may_have_long_values(footer: Any) -> bool:
    texts = [at for at, each in enumerate(footer.schema) if "BYTE_ARRAY" in each.physical_type]
    groups = map(footer.row_group, range(footer.num_row_groups))
    sizes = (group.column(at).total_uncompressed_size for group in groups for at in texts)
    return max(sizes, default=0) > _SHORT_TEXTS


def _time_unit(paths: Iterable[Path]) -> str:
    """The unit in which to read Spark's INT96 times.

    It is nanoseconds unless some time lies outside the years 1677 to 2262, and would wrap around.
    """
    for path in paths:
        with opened_file(path, coerce_int96_timestamp_unit="us") as file:
            leaves = [at for at, each in enumerate(file.schema) if each.physical_type == "INT96"]
            for batch in batches(path, file, leaves, _LARGEST_CHUNK) if leaves else ():
                times = (part for column in batch.columns for part in _innermost(column))
                if any(np.abs(each).max(initial=0) > 2**63 // 1000 for each in times):
                    return "us"
    return "ns"


def _innermost(cells: Any) -> Iterator[NDArray[np.int64]]:
    if pa.types.is_timestamp(cells.type):
        yield cells.view(pa.int64()).fill_null(0).to_numpy()
    elif pa.types.is_nested(cells.type):
        for part in cells.flatten() if pa.types.is_struct(cells.type) else [cells.values]:
            yield from _innermost(part)


def rewrite(file: BinaryIO, originals: Sequence[Original]) -> None:
    """Writes the rows of all the originals to one file, in order."""
    unit = _time_unit(each.path for each in originals)
    copies = [_Copy(each, unit) for each in originals]
    first, *others = copies = [each for each in copies if each.rows] or copies[:1]
    for other in others:
        _check_alike(first, other)
    metadata = {key: text for each in copies[::-1] for key, text in each.metadata.items()}
    fields = [
        field.with_nullable(any(each.fields[index].nullable for each in copies))
        for index, field in enumerate(first.fields)
    ]
    schema = pa.schema(fields, metadata | _our_metadata(first.records) or None)
    may_be_long = any(each.may_be_long for each in copies)
    with _writing(file, schema, first.codec, first.records, may_be_long=may_be_long) as writer:
        for each in copies:
            each.write(writer)


def _check_alike(first: _Copy, other: _Copy) -> None:
    advice = "so the two cannot be one file: write a folder, with --kind parquet"
    # A folder such as year=2020 stands for a column, which joining would lose.
    if any("=" in each for each in {*first.path.parent.parts} ^ {*other.path.parent.parts}):
        raise bad_file(other.path, f"is in another partition than {first.path}, {advice}")
    ours, theirs = first.meanings(), other.meanings()
    if ours != theirs:
        differing = [each[0] for each in (*ours, *theirs) if not (each in ours and each in theirs)]
        what = f"its column {differing[0]!r}" if differing else "the order of its columns"
        raise bad_file(other.path, f"differs from {first.path} in {what}, {advice}")
