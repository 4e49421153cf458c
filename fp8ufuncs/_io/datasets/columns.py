"""Pairs the columns of a Parquet file as our metadata says.

Other programs filter, sort and join rows, and keep the metadata as it was. So each row is written
with all its scales. Where the metadata says that rows share scales, this checks that they still do.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.formats import FORMATS
from ..._base.known_dtypes import DTYPES
from ..._scaled.blocks import Shape, scales_shape
from ..._scaled.decoding import both_levels
from ..._scaled.flat import FLOAT32, FlatData
from ..._scaled.packed import packed_shape
from ..._scaled.tiling import USUAL_PIECE
from ..errors import are_counts
from ..metadata import KEY, WHAT, bad_record, block_and_original, missing_scales, parsed_metadata
from ..stored import SCALE_SUFFIX, TENSOR_SCALE_SUFFIX, Stored, Tensor, or_unreadable
from .records import paired_by


def records_in(path: Path, metadata: Mapping[bytes, bytes] | None) -> dict[str, dict[str, Any]]:
    if not (text := (metadata or {}).get(KEY.encode())):
        return {}
    records = parsed_metadata(path, text).get("tensors")
    if not (isinstance(records, dict) and all(isinstance(each, dict) for each in records.values())):
        raise bad_record(path, f"{WHAT} needs a version and tensors")
    return records


def pair_columns(
    path: Path, columns: dict[str, Tensor], records: Mapping[str, dict[str, Any]]
) -> list[str]:
    """Pairs them in place, and returns the names of the quantized columns.

    A record whose column is gone is ignored, since another program may have dropped the column.
    """
    for name, record in records.items():
        if name in columns:
            columns[name] = or_unreadable(path, partial(_paired, path, columns, name, record))
    return [name for name in records if name in columns]


def _paired(path: Path, columns: dict[str, Tensor], name: str, record: dict[str, Any]) -> Tensor:
    def reshape(column: str, row: Shape) -> Any:
        if column not in columns:
            raise missing_scales(path, name, column)
        columns[column].check_readable()
        if math.prod((stored := columns[column].data).shape[1:]) != math.prod(row):
            raise bad_record(path, f"{WHAT} does not fit the rows of {column!r}")
        columns[column] = Tensor(stored := replace(stored, shape=(stored.shape[0], *row)))
        return stored

    fmt, row = FORMATS.get(str(record.get("format"))), record.get("row_shape")
    if not (fmt and are_counts(row) and (row or not fmt.is_narrow)):
        raise bad_record(path, f"{WHAT} has a wrong or incomplete entry for {name!r}")
    row = tuple(row or ())
    rows = reshape(name, packed_shape(DTYPES[fmt], row) if fmt.is_narrow else row).shape[0]
    record = record | ({"shape": [rows, *row]} if fmt.is_narrow else {})
    if "block" not in record:
        return paired_by(path, columns, name, record)

    (height, *block), _ = block_and_original(path, name, record, (rows, *row))
    scales = reshape(name + SCALE_SUFFIX, scales_shape(row, tuple(block)))
    if "tensor_scale" in record:
        factors = reshape(name + TENSOR_SCALE_SUFFIX, ())
        if rows and _repeats(factors, rows):
            columns[name + TENSOR_SCALE_SUFFIX] = Tensor(replace(factors, shape=(1,), step=rows))
        else:
            return _with_both_levels(path, columns, name, record | {"block": [1, *block]}, factors)
    if height > 1 and _repeats(scales, height):
        shape = (-(-rows // height), *scales.shape[1:])
        columns[name + SCALE_SUFFIX] = Tensor(replace(scales, shape=shape, step=height))
    else:
        record["block"] = [1, *block]
    return paired_by(path, columns, name, record)


def _repeats(column: Stored, height: int) -> bool:
    """Whether its rows change only at multiples of `height`."""
    rows, width = column.shape[0], math.prod(column.shape[1:])
    step = USUAL_PIECE // max(width, 1) + 1
    with column.opened(None) as flat:
        for start in range(1, rows if width else 0, step):
            items = flat.read(slice((start - 1) * width, min(start + step, rows) * width))
            bits = items.view(f"u{items.itemsize}").reshape(-1, width)
            if np.any((start + np.flatnonzero((bits[1:] != bits[:-1]).any(axis=1))) % height):
                return False
    return True


def _with_both_levels(
    path: Path, columns: dict[str, Tensor], name: str, record: dict[str, Any], factors: Any
) -> Tensor:
    """Multiplies each row's tensor scale into its scales, since the rows do not share one."""
    # The checks of `paired_by` expect a single tensor scale.
    columns[name + TENSOR_SCALE_SUFFIX] = Tensor(replace(factors, shape=(1,)))
    tensor = paired_by(path, columns, name, record)
    assert tensor.scales and tensor.scaling
    scales = _Products(
        path, FLOAT32, tensor.scales.shape, tensor.scales, factors, stamps=factors.stamps
    )
    scaling = replace(tensor.scaling, dtype=FLOAT32, tensor_scale=None)
    return replace(tensor, scales=scales, scaling=scaling, second_level=None)


@dataclass(frozen=True)
class _Products(Stored):
    scales: Stored
    factors: Stored  # one for each row

    @contextmanager
    def opened(self, scratch: Path | None) -> Iterator[FlatData]:
        with self.scales.opened(scratch) as scales, self.factors.opened(scratch) as factors:
            yield _FlatProducts(scales, factors)


class _FlatProducts:
    def __init__(self, scales: FlatData, factors: FlatData) -> None:
        self.shape, self.dtype, self._parts = scales.shape, FLOAT32, (scales, factors)

    def read(self, items: slice) -> NDArray[Any]:
        (scales, factors), width = self._parts, math.prod(self.shape[1:])
        first, last = items.start // width, -(-items.stop // width)
        rows = np.arange(items.start, items.stop) // width - first
        return both_levels(scales.read(items), factors.read(slice(first, last))[rows])
