"""Writes tensors as HDF5 datasets. docs/files.md describes them."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ..._base.extras import needing
from ..._base.known_dtypes import format_of, narrow_format
from ..._scaled.blocks import scales_shape
from ..._scaled.packed import BYTE, Packer, packed_shape
from ..._scaled.tiling import boxes
from ..entries import Entry, groups_of, is_unicode
from ..errors import bad_name
from ..metadata import KEY
from .records import (
    check_free,
    plain_dtype,
    plain_scale_dtype,
    plain_scales,
    record_of,
    scale_suffixes,
    version_of,
)

with needing("hdf5"):
    import h5py


class Sink:
    """A file that hides a failed write from HDF5, and drops all later data. `check` raises it.

    HDF5 cannot close a file after a failed write, and may crash when the program ends.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._failure = file.raw, list[OSError]()  # type: ignore[attr-defined]
        self.read, self.readinto = self._file.read, self._file.readinto
        self.seek, self.tell, self.flush = self._file.seek, self._file.tell, self._file.flush

    def write(self, data: Any) -> None:
        rest = memoryview(data).cast("B")
        while rest and not self._failure:
            with self._keeping_failure():
                rest = rest[self._file.write(rest) :]

    def truncate(self, size: int) -> None:
        with self._keeping_failure():
            self._file.truncate(size)

    @contextmanager
    def _keeping_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._failure.append(error)

    def check(self) -> None:
        if self._failure:
            raise self._failure[0]


@contextmanager
def new_file(file: BinaryIO, *, track_order: bool = False) -> Iterator[tuple[Any, Sink]]:
    sink = Sink(file)
    try:
        # Before HDF5 1.8, an attribute could have only 64 kB.
        with h5py.File(sink, "w", libver=("v108", "latest"), track_order=track_order) as root:
            yield root, sink
    finally:
        sink.check()


def _write_run(dataset: Any, start: int, items: NDArray[Any]) -> None:
    if items.dtype.kind == "U":
        items = items.astype(object)
    if items.size and not dataset.shape:
        dataset[()] = items[0]
        return
    for outer, first, last in boxes(dataset.shape, start, start + len(items)):
        shape = (last - first, *dataset.shape[len(outer) + 1 :])
        part, items = np.split(items, [math.prod(shape)])
        dataset[*outer, first:last] = part.reshape(shape)


def add_entry(group: Any, name: str, entry: Entry, sink: Sink, **options: Any) -> Any:
    """Writes an entry as a dataset, with any scales beside it, and returns that dataset."""
    dtype, record, scaling = plain_dtype(name, entry, "HDF5"), record_of(entry), entry.scaling
    packer = Packer(entry.dtype, entry.shape) if narrow_format(entry.dtype) else None
    shape = packed_shape(entry.dtype, entry.shape) if packer else entry.shape
    dtype = h5py.string_dtype() if dtype.kind == "U" else dtype
    dataset, position = group.create_dataset(name, shape, dtype, **options), 0
    names = [name + suffix for suffix in scale_suffixes(record)]
    if record:
        dataset.attrs[KEY] = json.dumps({"version": version_of(record), **record})
    if scaling:
        beside = group.create_dataset(
            names[0], scales_shape(entry.shape, scaling.block), plain_scale_dtype(scaling.dtype)
        )
    for data, scales, first_scale, tensor_scale in entry.chunks:
        for items in packer.bytes_of(data) if packer else [data]:
            _write_run(dataset, position, items.view(BYTE) if format_of(items.dtype) else items)
            position += len(items)
        if scaling and scales is not None:
            _write_run(beside, first_scale, plain_scales(scales))
        if tensor_scale is not None:
            group[names[1]] = np.float32(tensor_scale)
        sink.check()
    return dataset


def write(file: BinaryIO, entries: Mapping[str, Entry], metadata: Mapping[str, str]) -> None:
    groups = groups_of(entries)
    for name, entry in entries.items():
        is_text = is_unicode(name) and "\0" not in name
        if name in groups or {"", "."} & {*name.split("/")} or not is_text:
            raise bad_name("HDF5 cannot have a dataset", name)
        check_free(name, record_of(entry), groups | entries.keys())
    with new_file(file) as (root, sink):
        root.attrs.update(metadata)
        for name, entry in entries.items():
            add_entry(root, name, entry, sink)
