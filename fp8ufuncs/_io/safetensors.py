"""The safetensors format. docs/files.md describes how we use it."""

import json
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from .._base.known_dtypes import (
    BFLOAT16,
    DTYPES,
    Descriptor,
    format_of,
    narrow_format,
    nbytes,
)
from .._scaled.blocks import Shape, scales_shape
from .._scaled.flat import FLOAT32
from .._scaled.packed import BYTE, Packer, packed_shape
from .entries import Entry, is_unicode
from .errors import (
    FETCH_AGAIN,
    advising,
    are_counts,
    bad_file,
    check_length,
    damaged_file,
    name_is_taken,
    open_data,
    size_of,
)
from .json_text import LARGEST, json_object
from .metadata import KEY, apply_records, records_of, version_for
from .raw import Raw
from .stamps import Stamp, stamp_of
from .stored import (
    Packing,
    Tensor,
    TensorFile,
    checked_shape,
    unreadable,
)
from .writing import Parts, run_in_pairs

Contents: TypeAlias = dict[str, tuple[Descriptor, Shape]]

_METADATA = "__metadata__"

_DTYPES: dict[str, Descriptor] = {
    "BOOL": np.dtype(bool),
    "BF16": BFLOAT16,
    "C64": np.dtype(np.complex64),
    **{f"F{8 * width}": np.dtype(f"f{width}") for width in (2, 4, 8)},
    **{f"{kind}{8 * n}": np.dtype(f"{kind.lower()}{n}") for kind in "IU" for n in (1, 2, 4, 8)},
    **{fmt.safetensors_tag: dtype for fmt, dtype in DTYPES.items() if fmt.safetensors_tag},
}
_TAGS = {dtype: tag for tag, dtype in _DTYPES.items()}


def read(path: Path) -> TensorFile:
    stamp = stamp_of(path)
    with open_data(path) as file:
        size, length = size_of(file), int.from_bytes(file.read(8), "little")
        if length > LARGEST and size >= 8:
            raise damaged_file(
                path,
                f"is not safetensors, or its header is too large: it claims {length:,} bytes, "
                f"and the limit is {LARGEST:,}",
            )
        if size < 8 + length:
            raise damaged_file(path, f"is truncated within its header, at {size:,} bytes")
        with advising(FETCH_AGAIN):
            header = json_object(
                path, file.read(length), "the header", object_pairs_hook=_unique_keys
            )

    metadata = header.pop(_METADATA, None) or {}
    if not isinstance(metadata, dict) or not all(isinstance(v, str) for v in metadata.values()):
        raise damaged_file(path, f"{_METADATA} must map strings to strings")
    stored = {name: _stored(stamp, name, fields, 8 + length) for name, fields in header.items()}
    end = 8 + length
    for name, each in sorted(stored.items(), key=lambda item: (item[1].offset, item[1].nbytes)):
        if each.offset != end:
            fault = "overlaps another" if each.offset < end else "comes after a gap"
            raise damaged_file(path, f"the data of tensor {name!r} {fault}")
        end += each.nbytes
    check_length(path, end, size)

    tensors = {name: Tensor(each) for name, each in stored.items()}
    for name, fields in header.items():
        if (tag := fields["dtype"]) not in _DTYPES:
            error = bad_file(
                path,
                f"tensor {name!r} has the unsupported dtype {tag!r}: save it again in a type such "
                "as float32, or pick a dataset's other tensors with --column",
            )
            tensors[name] = unreadable(
                path, error, checked_shape(path, name, fields["shape"], BYTE)
            )
    if KEY in metadata:
        apply_records(path, tensors, metadata.pop(KEY))
    return TensorFile(path, tensors, metadata)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} appears twice")
    return found


def _stored(stamp: Stamp, name: str, fields: Any, data_start: int) -> Raw:
    path = stamp.path
    match fields:
        case {"dtype": str(tag), "shape": shape, "data_offsets": [start, stop]} if are_counts(
            [start, stop]
        ):
            if tag not in _DTYPES:  # note only where it lies, so that the rest can be read
                return Raw(path, BYTE, (max(stop - start, 0),), data_start + start)
        case _:
            raise damaged_file(path, f"tensor {name!r} needs a dtype, a shape and two data_offsets")
    dtype = _DTYPES[tag] if np.little_endian else _DTYPES[tag].newbyteorder("<")
    shape = checked_shape(path, name, shape, dtype)
    stored = Raw(path, dtype, shape, data_start + start, stamps=(stamp,))
    if stop - start != stored.nbytes:
        raise damaged_file(
            path,
            f"tensor {name!r} is given {stop - start:,} bytes, "
            f"but its shape and dtype need {stored.nbytes:,}",
        )
    return stored


def contents_of(entries: Mapping[str, Entry]) -> Contents:
    """The type and shape of each tensor that the file would hold, with scales among them.

    It refuses any name or type that safetensors cannot hold.
    """
    found: Contents = {}
    for name, entry in entries.items():
        if name == _METADATA:
            raise ValueError(f"safetensors reserves the name {name!r}: rename that tensor")
        if not is_unicode(name):
            raise ValueError(f"the name {name!r} is not valid Unicode: rename its file")
        if entry.dtype not in _TAGS and not format_of(entry.dtype):
            raise TypeError(
                f"safetensors cannot hold tensor {name!r}, whose dtype is {entry.dtype}: "
                "convert it to a type such as float32, or leave it out. "
                "The command takes only the tensors that you name with --column"
            )
        parts = _parts_of(name, entry)
        for each in parts.keys() - {name}:
            if each in entries or each in found:
                raise name_is_taken(name, each)
        found |= parts
    return found


def _parts_of(name: str, entry: Entry) -> Contents:
    (shape, scaling), codes = entry.as_stored(), entry.name_in_file(name)
    found = {codes: (entry.dtype, shape)}
    if narrow_format(entry.dtype):
        packing = scaling.packing if scaling else Packing()
        found[codes] = packing.dtype, packing.shape or packed_shape(entry.dtype, shape)
    if scaling:
        file_shape = scaling.file_shape
        found[scaling.names_in_file(name)[1]] = (
            BYTE if scaling.is_bytes else scaling.dtype,
            scales_shape(shape, scaling.block) if file_shape is None else file_shape,
        )
        if scaling.tensor_scale:
            found[scaling.tensor_scale_name(name)] = FLOAT32, scaling.tensor_scale.shape
    return found


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def write(file: BinaryIO, entries: Mapping[str, Entry], metadata: Mapping[str, str]) -> None:
    contents = contents_of(entries)
    spans, end = {}, 0
    # The widest types come first, so that all are aligned.
    for name in sorted(contents, key=lambda name: -contents[name][0].itemsize):
        spans[name] = end, (end := end + nbytes(*contents[name]))

    if records := dict(each for name, entry in entries.items() for each in records_of(name, entry)):
        version = max(version_for(entry.dtype, entry.scaling) for entry in entries.values())
        metadata = {**metadata, KEY: _json({"version": version, "tensors": records})}
    header: dict[str, Any] = {_METADATA: metadata} if metadata else {}
    for name, (dtype, shape) in contents.items():
        tag = _TAGS.get(dtype, "U8")
        header[name] = {"dtype": tag, "shape": shape, "data_offsets": spans[name]}
    text = _json(header).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > LARGEST:
        raise ValueError(
            f"the header would pass safetensors' limit of {LARGEST:,} bytes: "
            "share the tensors among several files"
        )
    file.write(len(text).to_bytes(8, "little") + text)

    parts = Parts(file, end)

    def write_entry(name: str, entry: Entry) -> None:
        position, scaling = spans[entry.name_in_file(name)][0], entry.scaling
        packer = Packer(entry.dtype, entry.as_stored()[0]) if narrow_format(entry.dtype) else None
        for data, scales, first_scale, tensor_scale in entry.chunks:
            for items in packer.bytes_of(data) if packer else [data]:
                parts.write(position, items)
                position += items.nbytes
            if scaling and scales is not None and scales.size:
                scales_start = spans[scaling.names_in_file(name)[1]][0]
                parts.write(scales_start + first_scale * scales.itemsize, scales)
            if scaling and scaling.tensor_scale and tensor_scale is not None:
                start = spans[scaling.tensor_scale_name(name)][0]
                parts.write(start, scaling.tensor_scale.holding(tensor_scale))

    for name, entry in entries.items():
        if not entry.is_copy:
            write_entry(name, entry)
    if copies := [partial(write_entry, *each) for each in entries.items() if each[1].is_copy]:
        run_in_pairs(copies)
