"""The safetensors format, and our metadata in it. docs/files.md describes both."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from .._base.formats import FORMATS
from .._base.known_dtypes import BFLOAT16, DTYPES, Descriptor, format_of, nbytes, required_format
from .._scaled.blocks import Shape, scales_shape
from .entries import Entry
from .errors import are_counts, bad_file, check_length, open_data, size_of
from .json_text import LARGEST, json_object
from .metadata import FIRST_VERSION, KEY, WHAT, block_and_original, check_version, describe
from .raw import Raw
from .stamps import Stamp, stamp_of
from .stored import Tensor, TensorFile, checked_shape, paired, unreadable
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
_BYTE = _DTYPES["U8"]
_TAGS = {dtype: tag for tag, dtype in _DTYPES.items()}


def read(path: Path) -> TensorFile:
    stamp = stamp_of(path)
    with open_data(path) as file:
        size, length = size_of(file), int.from_bytes(file.read(8), "little")
        if length > LARGEST and size >= 8:
            raise bad_file(
                path,
                f"is not safetensors, or its header is too large: it claims {length:,} bytes, "
                f"and the limit is {LARGEST:,}",
            )
        if size < 8 + length:
            raise bad_file(path, f"is truncated within its header, at {size:,} bytes")
        header = json_object(path, file.read(length), "the header", object_pairs_hook=_unique_keys)

    metadata = header.pop(_METADATA, None) or {}
    if not isinstance(metadata, dict) or not all(isinstance(v, str) for v in metadata.values()):
        raise bad_file(path, f"{_METADATA} must map strings to strings")
    stored = {name: _stored(stamp, name, fields, 8 + length) for name, fields in header.items()}
    end = 8 + length
    for name, each in sorted(stored.items(), key=lambda item: (item[1].offset, item[1].nbytes)):
        if each.offset != end:
            fault = "overlaps another" if each.offset < end else "comes after a gap"
            raise bad_file(path, f"the data of tensor {name!r} {fault}")
        end += each.nbytes
    check_length(path, end, size)

    tensors = {name: Tensor(each) for name, each in stored.items()}
    for name, fields in header.items():
        if (tag := fields["dtype"]) not in _DTYPES:
            error = bad_file(path, f"tensor {name!r} has the unsupported dtype {tag!r}")
            tensors[name] = unreadable(
                path, error, checked_shape(path, name, fields["shape"], _BYTE)
            )
    if KEY in metadata:
        _apply_metadata(path, tensors, metadata.pop(KEY))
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
            if tag not in _DTYPES:  # only its place counts, so that the other tensors can be read
                return Raw(path, _BYTE, (max(stop - start, 0),), data_start + start)
        case _:
            raise bad_file(path, f"tensor {name!r} needs a dtype, a shape and two data_offsets")
    dtype = _DTYPES[tag] if np.little_endian else _DTYPES[tag].newbyteorder("<")
    shape = checked_shape(path, name, shape, dtype)
    stored = Raw(path, dtype, shape, data_start + start, stamps=(stamp,))
    if stop - start != stored.nbytes:
        raise bad_file(
            path,
            f"tensor {name!r} is given {stop - start:,} bytes, "
            f"but its shape and dtype need {stored.nbytes:,}",
        )
    return stored


def _apply_metadata(path: Path, tensors: dict[str, Tensor], text: str) -> None:
    found = json_object(path, text, WHAT)
    check_version(path, found)
    if not isinstance(found.get("tensors"), dict):
        raise bad_file(path, f"{WHAT} needs a version and tensors")

    for name, record in found["tensors"].items():
        if name not in tensors or not isinstance(record, dict):
            raise bad_file(path, f"{WHAT} has a wrong or stray entry for {name!r}")
        data = tensors[name].data
        if "format" in record:
            fmt = FORMATS.get(str(record["format"]))
            if not fmt or data.dtype != np.uint8:
                raise bad_file(path, f"{WHAT} gives {name!r} a format that does not fit it")
            data = replace(data, file_dtype=DTYPES[fmt])
            tensors[name] = Tensor(data, is_ours=True)
        if "block" in record:
            block, original = block_and_original(path, name, record, data.shape)
            suffix = str(record.get("scale_suffix", "_scale"))
            if not suffix or name + suffix not in tensors:
                raise bad_file(path, f"the scales of {name!r}, {name + suffix!r}, are missing")
            scales = tensors.pop(name + suffix)
            tensor = paired(name, data, name + suffix, scales.data, block, original, is_ours=True)
            assert tensor.scaling
            is_bytes = scales.is_ours  # an earlier record gave its U8 a format
            tensors[name] = replace(tensor, scaling=replace(tensor.scaling, is_bytes=is_bytes))


def contents_of(entries: Mapping[str, Entry]) -> Contents:
    """Each tensor that a file would hold, scales among them. Refuses what it cannot hold."""
    found = {}
    for name, entry in entries.items():
        if name == _METADATA:
            raise ValueError(f"safetensors reserves the name {name!r}")
        if name.encode(errors="replace").decode() != name:
            raise ValueError(f"the name {name!r} is not valid Unicode: rename its file")
        if entry.dtype not in _TAGS and not format_of(entry.dtype):
            raise TypeError(
                f"safetensors cannot hold tensor {name!r}, whose dtype is {entry.dtype}"
            )
        found[entry.name_in_file(name)] = entry.dtype, entry.shape
        if scaling := entry.scaling:
            if (scale_name := scaling.names_in_file(name)[1]) in entries:
                raise ValueError(
                    f"the scales of {name!r} need the name {scale_name!r}, which is taken"
                )
            shape = scaling.file_shape
            if shape is None:
                shape = scales_shape(entry.shape, scaling.block)
            found[scale_name] = _BYTE if scaling.is_bytes else scaling.dtype, shape
    return found


def _records(name: str, entry: Entry) -> Iterator[tuple[str, dict[str, Any]]]:
    record: dict[str, Any] = {}
    if entry.dtype not in _TAGS and (fmt := format_of(entry.dtype)):
        record["format"] = fmt.suffix
    if (scaling := entry.scaling) and not scaling.names:
        if scaling.is_bytes:  # a reader takes the records in order, so this one comes first
            yield name + scaling.suffix, {"format": required_format(scaling.dtype).suffix}
        record |= describe(scaling)
        if scaling.suffix != "_scale":
            record["scale_suffix"] = scaling.suffix
    if record:
        yield name, record


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def write(file: BinaryIO, entries: Mapping[str, Entry], metadata: Mapping[str, str]) -> None:
    contents = contents_of(entries)
    spans, end = {}, 0
    # The widest types come first, so that all are aligned.
    for name in sorted(contents, key=lambda name: -contents[name][0].itemsize):
        spans[name] = end, (end := end + nbytes(*contents[name]))

    if records := dict(each for name, entry in entries.items() for each in _records(name, entry)):
        metadata = {
            **metadata,
            KEY: _json({"version": FIRST_VERSION, "tensors": records}),
        }
    header: dict[str, Any] = {_METADATA: metadata} if metadata else {}
    for name, (dtype, shape) in contents.items():
        tag = _TAGS.get(dtype, "U8")
        header[name] = {"dtype": tag, "shape": shape, "data_offsets": spans[name]}
    text = _json(header).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > LARGEST:
        raise ValueError(f"the header would pass safetensors' limit of {LARGEST:,} bytes")
    file.write(len(text).to_bytes(8, "little") + text)

    parts = Parts(file, end)

    def write_entry(name: str, entry: Entry) -> None:
        position = spans[entry.name_in_file(name)][0]
        for data, scales, first_scale in entry.chunks:
            parts.write(position, data)
            position += data.nbytes
            if entry.scaling and scales is not None and scales.size:
                scales_start = spans[entry.scaling.names_in_file(name)[1]][0]
                parts.write(scales_start + first_scale * scales.itemsize, scales)

    for name, entry in entries.items():
        if not entry.is_copy:
            write_entry(name, entry)
    if copies := [partial(write_entry, *each) for each in entries.items() if each[1].is_copy]:
        run_in_pairs(copies)
