"""The metadata that we store about quantized tensors. A record is the JSON object for one."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._base.formats import FORMATS
from .._base.known_dtypes import (
    DTYPES,
    WIDE_FLOATS,
    Descriptor,
    format_of,
    narrow_format,
    required_format,
)
from .._scaled.blocks import Shape
from .._scaled.packed import packed_shape
from .derived import as_packed, with_axes_swapped
from .entries import Entry
from .errors import FileFormatError, advising, are_counts, bad_file
from .json_text import json_object
from .stored import (
    SCALE_SUFFIX,
    TENSOR_SCALE_SUFFIX,
    Packing,
    Scaling,
    SecondLevel,
    Stored,
    Tensor,
    checked_shape,
    paired,
)

KEY = "fp8ufuncs"
# A file gets the lowest version that describes it, so that older releases can open it.
FIRST_VERSION, NEWEST_VERSION = 1, 2
WHAT = f"the {KEY} metadata"
USE_THE_ORIGINAL = "It was damaged or edited: use the file as fp8ufuncs wrote it, or quantize again"
_ORIGINALS = {dtype.name: dtype for dtype in WIDE_FLOATS}
_TENSOR_SCALES = ("multiplies", "divides")
_KEYS_ABOUT_SCALES = {"block", "tensor_scale", "scale_suffix", "names"}


def bad_record(path: Path, cause: str) -> FileFormatError:
    """The error for metadata of ours that is unsound, or that does not fit the file's tensors."""
    return bad_file(path, f"{cause}. {USE_THE_ORIGINAL}")


def wrong_format(path: Path, name: str) -> FileFormatError:
    return bad_record(path, f"{WHAT} gives {name!r} a format that does not fit it")


def missing_scales(path: Path, name: str, scale_name: str) -> FileFormatError:
    return bad_record(path, f"the scales of {name!r}, {scale_name!r}, are missing")


def parsed_metadata(path: Path, text: bytes | str) -> dict[str, Any]:
    """Parses the JSON that a file has under our key, and checks its version."""
    with advising(USE_THE_ORIGINAL):
        found = json_object(path, text, WHAT)
    check_version(path, found)
    return found


def check_version(path: Path, record: Any) -> None:
    version = record.get("version") if isinstance(record, dict) else None
    if type(version) is int and version > NEWEST_VERSION:
        raise bad_file(path, f"has format version {version}: upgrade fp8ufuncs to read it")
    if version not in range(FIRST_VERSION, NEWEST_VERSION + 1):
        raise bad_record(path, f"{WHAT} needs a version")


def version_for(dtype: Descriptor, scaling: Scaling | None) -> int:
    return version_with(dtype, has_tensor_scale=bool(scaling and scaling.tensor_scale))


def version_with(dtype: Descriptor, *, has_tensor_scale: bool) -> int:
    """The lowest version that will do. Version 2 added fp4, fp6 and tensor scales."""
    return 2 if narrow_format(dtype) or has_tensor_scale else FIRST_VERSION


def describe_packed(dtype: Descriptor, shape: Shape) -> dict[str, Any]:
    return {"format": required_format(dtype).suffix, "shape": list(shape)}


def _dtype_and_shape(path: Path, name: str, record: dict[str, Any]) -> tuple[Descriptor, Shape]:
    """The type and the unpacked shape of the packed codes that a record describes."""
    fmt = FORMATS.get(str(record.get("format")))
    if not (fmt and fmt.is_narrow):
        raise wrong_format(path, name)
    # Unscaled codes must say so, or a record that lost its block would pass codes off as values.
    says_unscaled = record.get("scaled") is False and not record.keys() & _KEYS_ABOUT_SCALES
    is_sound = ("block" in record and "scaled" not in record) or says_unscaled
    is_sound &= "swapped" not in record or (record["swapped"] is True and "names" in record)
    if not (is_sound and isinstance(record.get("dtype", ""), str)):
        raise bad_record(path, f"{WHAT} has a wrong or incomplete entry for {name!r}")
    return DTYPES[fmt], checked_shape(path, name, record.get("shape"), DTYPES[fmt])


def packed_codes_of(
    path: Path, name: str, record: dict[str, Any], stream_name: str, stream: Stored
) -> Stored:
    """The codes of `name`, in the format and shape that its record gives to the bytes `stream`."""
    dtype, shape = _dtype_and_shape(path, name, record)
    with advising(USE_THE_ORIGINAL):
        return as_packed(stream_name, stream, dtype, shape)


def second_level_of(
    path: Path, name: str, record: dict[str, Any], scale_name: str, stored: Stored
) -> SecondLevel:
    """The tensor scale of `name`. Its record says whether `stored` holds it or its inverse."""
    if record["tensor_scale"] not in _TENSOR_SCALES:
        raise bad_record(
            path, f"{WHAT} must say that the tensor scale of {name!r} multiplies or divides"
        )
    with advising(USE_THE_ORIGINAL):
        return SecondLevel.checked(scale_name, stored, record["tensor_scale"] == "divides")


def describe(scaling: Scaling) -> dict[str, Any]:
    original = {} if scaling.original is None else {"dtype": scaling.original.name}
    # All blocks longer than their axis mean the same, and a reader refuses one of 2**63 or more.
    record = {"block": [min(length, 2**63 - 1) for length in scaling.block], **original}
    form = scaling.tensor_scale
    return record | ({"tensor_scale": _TENSOR_SCALES[form.is_inverse]} if form else {})


def block_and_original(
    path: Path, name: str, record: dict[str, Any], shape: Shape
) -> tuple[Shape, Descriptor | None]:
    if not are_counts(record.get("block"), least=1) or len(record["block"]) != len(shape):
        raise bad_record(path, f"{WHAT} gives {name!r} a block that does not fit it")
    return tuple(record["block"]), _ORIGINALS.get(str(record.get("dtype")))


def records_of(name: str, entry: Entry) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields the records that a safetensors file needs for one tensor, each with its name."""
    record: dict[str, Any] = {}
    shape, scaling = entry.as_stored()
    if is_packed := narrow_format(entry.dtype):
        record |= describe_packed(entry.dtype, shape) | ({} if scaling else {"scaled": False})
    elif (fmt := format_of(entry.dtype)) and not fmt.safetensors_tag:
        record["format"] = fmt.suffix
    if scaling and (is_packed or not scaling.names):  # version 1 has no place for a layout's names
        if scaling.is_bytes:  # a reader takes the records in order, so this one comes first
            yield scaling.names_in_file(name)[1], {"format": required_format(scaling.dtype).suffix}
        record |= describe(scaling)
        if scaling.names:
            record["names"] = scaling.all_names(name)
        elif scaling.suffix != SCALE_SUFFIX:
            record["scale_suffix"] = scaling.suffix
        if scaling.packing.is_swapped:
            record["swapped"] = True
    if record:
        yield name, record


def apply_records(path: Path, tensors: dict[str, Tensor], text: str) -> None:
    """Pairs the tensors of a safetensors file as its metadata says."""
    found = parsed_metadata(path, text)
    if not isinstance(found.get("tensors"), dict):
        raise bad_record(path, f"{WHAT} needs a version and tensors")
    as_stored = {name: tensor.data for name, tensor in tensors.items()}
    for name, record in found["tensors"].items():
        if isinstance(record, dict) and "names" in record:
            _apply_layouts_record(path, tensors, name, record, as_stored)
        elif name in tensors and isinstance(record, dict):
            suffix = str(record.get("scale_suffix", SCALE_SUFFIX))
            names = [name, name + suffix, name + TENSOR_SCALE_SUFFIX]
            tensors[name] = described(path, tensors, name, record, names, tensors[name].data)
        else:
            raise bad_record(path, f"{WHAT} has a wrong or stray entry for {name!r}")


def described(
    path: Path,
    tensors: dict[str, Tensor],
    name: str,
    record: dict[str, Any],
    names: list[str],
    data: Stored,
) -> Tensor:
    """Builds the tensor that a record describes, and takes its scales out of `tensors`.

    `names` has the names that the file gives to the codes, the scales and any tensor scale.
    """

    def take(index: int) -> Tensor:
        if names[index] == names[0] or names[index] not in tensors:
            raise missing_scales(path, name, names[index])
        if tensors[names[index]].scaling:
            raise bad_record(path, f"the scales of {name!r} have scales of their own")
        return tensors.pop(names[index])

    if "shape" in record:
        data = packed_codes_of(path, name, record, names[0], data)
    elif "format" in record:
        fmt = FORMATS.get(str(record["format"]))
        if not fmt or fmt.is_narrow or data.dtype != np.uint8:
            raise wrong_format(path, name)
        data = replace(data, file_dtype=DTYPES[fmt])
    if "block" not in record and "tensor_scale" not in record:
        return Tensor(data, is_ours="format" in record)
    block, original = block_and_original(path, name, record, data.shape)
    scales, second_level = take(1), None
    if "tensor_scale" in record:
        second_level = second_level_of(path, name, record, names[2], take(2).data)
    with advising(USE_THE_ORIGINAL):
        tensor = paired(
            name, data, names[1], scales.data, block, original, second_level, is_ours=True
        )
    assert tensor.scaling
    is_bytes = scales.is_ours  # an earlier record gave a format to scales stored as U8
    return replace(tensor, scaling=replace(tensor.scaling, is_bytes=is_bytes))


def _apply_layouts_record(
    path: Path,
    tensors: dict[str, Tensor],
    name: str,
    record: dict[str, Any],
    as_stored: dict[str, Stored],
) -> None:
    """Pairs a model's packed weight, whose tensors have the names and shapes of its layout."""
    names, (dtype, shape) = record["names"], _dtype_and_shape(path, name, record)
    is_valid = isinstance(names, list) and len(names) == 2 + ("tensor_scale" in record)
    is_valid = is_valid and all(isinstance(each, str) for each in names) and names[0] in tensors
    if not (is_valid and len(shape) > 1 and "block" in record):
        raise bad_record(path, f"{WHAT} has a wrong or stray entry for {name!r}")
    stream = tensors.pop(names[0]).data
    packing, expected = Packing(stream.dtype, stream.shape), packed_shape(dtype, shape)
    if name in tensors:
        raise bad_record(path, f"has both {name!r} and its codes, {names[0]!r}")
    if (*stream.shape[:-2], math.prod(stream.shape[-2:])) == expected:  # it has an axis of blocks
        stream = replace(stream, shape=expected)
    tensor = described(path, tensors, name, record, names, stream)
    assert tensor.scaling
    scaling = replace(tensor.scaling, names=(names[0], names[1]), packing=packing)
    parts = {each: as_stored.get(each, tensor.data) for each in names}
    tensor = replace(tensor, scaling=scaling, parts=parts)
    tensors[name] = with_axes_swapped(tensor) if record.get("swapped") else tensor
