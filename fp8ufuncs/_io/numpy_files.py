""".npy and .npz. Only headers go through NumPy, so nothing is ever unpickled."""

import io
import warnings
import zipfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from .._base.known_dtypes import BFLOAT16, Descriptor, format_of
from .entries import Entry
from .errors import (
    FETCH_AGAIN,
    IF_TRUSTED,
    bad_file,
    bad_name,
    check_length,
    damage,
    damaged_file,
    open_data,
    size_of,
)
from .pickles import starts_a_pickle
from .raw import Raw, ZipEntry
from .stamps import Stamp, stamp_of
from .stored import Tensor, TensorFile, checked_shape, or_unreadable

_LARGEST_HEADER = 10_000  # NumPy's own limit
_DAMAGED = "is truncated, or cannot be read as .npz"
_LOST_TYPE = (
    "NumPy saves ml_dtypes' types without their names: "
    "save it again as float32, or with fp8ufuncs.save"
)


def read_npy(path: Path, untyped: Descriptor | None = None) -> TensorFile:
    """If the file has lost the name of its type, items of the right size are read as `untyped`."""

    def read() -> Tensor:
        stamp = stamp_of(path)
        with open_data(path) as file:
            return _tensor(stamp, path.stem, file, size_of(file), untyped=untyped)

    return TensorFile(path, {path.stem: or_unreadable(path, read)}, is_bare=True)


def read_npz(path: Path) -> TensorFile:
    def read(name: str, info: zipfile.ZipInfo) -> Tensor:
        with damage(path, _DAMAGED), archive.open(info) as member:
            return _tensor(stamp, name, member, info.file_size, info)

    stamp, tensors = stamp_of(path), {}
    with open_data(path) as file, damage(path, _DAMAGED), zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            name = info.filename.removesuffix(".npy")
            if name in tensors:
                raise bad_file(path, f"holds {name!r} twice: save it again with np.savez")
            tensors[name] = or_unreadable(path, partial(read, name, info))
    return TensorFile(path, tensors)


def _tensor(
    stamp: Stamp,
    name: str,
    file: IO[bytes],
    size: int,
    info: zipfile.ZipInfo | None = None,
    untyped: Descriptor | None = None,
) -> Tensor:
    path, member = stamp.path, info.filename if info else None
    what = "" if member is None else f"{member!r} "
    start = file.read(_LARGEST_HEADER + 12)
    if starts_a_pickle(start):
        raise bad_file(path, f"{what}is a pickle, and those are never opened. {IF_TRUSTED}")
    if not start.startswith(npy.MAGIC_PREFIX[:size]):
        advice = "Save the arrays with np.savez, or pick them with --column"
        raise damaged_file(
            path, f"{what}is not in the .npy format", advice if info else FETCH_AGAIN
        )
    if untyped is not None:  # ml_dtypes saves e5m2 as a float of one byte, which NumPy refuses
        start = start.replace(b"{'descr': '<f1'", b"{'descr': '<V1'", 1)
    header = io.BytesIO(start)
    try:
        with warnings.catch_warnings(action="ignore"):  # NumPy warns if Python 2 wrote the file
            is_first = npy.read_magic(header) == (1, 0)
            read = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            shape, fortran_order, dtype = read(header)
    except Exception as error:  # the header is Python source, and its parser has many errors
        if b"'<f1'" in start[:40]:
            raise bad_file(path, f"{what}has no usable dtype. {_LOST_TYPE}") from None
        cause = str(error).partition("\n")[0][:100]
        raise damaged_file(
            path, f"{what}has a header that is truncated, damaged or too large ({cause})"
        ) from None
    if not str(dtype).isascii() and start[6] > 2:  # NumPy's reader for UTF-8 headers is private
        raise bad_file(path, f"{what}has fields whose names are not Latin-1: rename them")
    if dtype.hasobject:
        raise bad_file(
            path,
            f"{what}holds pickled objects, and those are never opened: "
            "save it again with a dtype such as float32, in place of object",
        )
    if dtype.type is np.void and dtype.names is None:
        if untyped is None or untyped.itemsize != dtype.itemsize:
            raise bad_file(path, f"{what}holds raw {dtype.itemsize}-byte items. {_LOST_TYPE}")
        dtype = untyped
    shape = checked_shape(path, name, shape, dtype)
    entry = ZipEntry(*(getattr(info, key) for key in ZipEntry._fields)) if info else None
    stored = Raw(path, dtype, shape, header.tell(), fortran_order, member, entry, stamps=(stamp,))
    check_length(path, stored.offset + stored.nbytes, size, what)
    return Tensor(stored)


def _check_plain(entries: Mapping[str, Entry]) -> None:
    for name, entry in entries.items():
        if entry.scaling or entry.dtype == BFLOAT16:
            lost = "scales" if entry.scaling else "bfloat16"
            raise ValueError(
                f"NumPy's files cannot hold the {lost} of {name!r}: "
                "use .safetensors for the destination"
            )


def _write_array(file: IO[bytes], entry: Entry) -> None:
    descr = entry.dtype.name if format_of(entry.dtype) else npy.dtype_to_descr(entry.dtype)
    npy.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": entry.shape})
    for chunk in entry.chunks:
        file.write(chunk.data.view(np.uint8).data)


def write_npy(file: IO[bytes], entries: Mapping[str, Entry], metadata: object) -> None:
    _check_plain(entries)
    if len(entries) != 1:
        raise ValueError(f"has {len(entries)} tensors, and .npy holds one: pick it with --column")
    _write_array(file, *entries.values())


def write_npz(file: IO[bytes], entries: Mapping[str, Entry], metadata: object) -> None:
    _check_plain(entries)
    with zipfile.ZipFile(file, "w") as archive:
        for name, entry in entries.items():
            # zipfile would cut a name short at a NUL, and its length has 16 bits.
            if zipfile.ZipInfo(name).filename != name or len(name.encode()) > 65_000:
                raise bad_name(".npz cannot have a tensor", name)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write_array(member, entry)
