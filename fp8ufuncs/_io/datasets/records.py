"""How Parquet and HDF5, which have no fp8 types, hold codes and scales. See docs/files.md."""

from collections.abc import Container, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.formats import FORMATS
from ..._base.known_dtypes import BFLOAT16, DTYPES, Descriptor, format_of, narrow_format
from ..._scaled.flat import FLOAT32
from ..._scaled.packed import BYTE
from ..entries import Entry
from ..errors import name_is_taken
from ..metadata import (
    WHAT,
    bad_record,
    describe,
    describe_packed,
    described,
    version_with,
    wrong_format,
)
from ..stored import SCALE_SUFFIX, TENSOR_SCALE_SUFFIX, Tensor


def plain_dtype(name: str, entry: Entry, kind: str) -> Descriptor:
    """The type in which the file holds the entry's items. Refuses what it cannot hold."""
    dtype = entry.dtype
    if dtype == BFLOAT16:
        raise ValueError(
            f"tensor {name!r} would be bfloat16, but the destination is {kind}, which has no "
            "bfloat16: write a .safetensors file"
        )
    if entry.scaling and entry.scaling.packing.is_swapped:
        raise ValueError(
            f"{name!r} is in a model's layout, which {kind} cannot hold: write .safetensors"
        )
    if not (format_of(dtype) or dtype.kind in "biufcSUO"):
        raise ValueError(f"{name!r} is {dtype}, not numbers or text: pick others with --column")
    return BYTE if format_of(dtype) else dtype


def plain_scale_dtype(dtype: Descriptor) -> Descriptor:
    """The file holds scales that are fp8 codes as bytes, and all other scales as float32."""
    return BYTE if dtype.itemsize == 1 else FLOAT32


def plain_scales(scales: NDArray[Any]) -> NDArray[Any]:
    return scales.view(BYTE) if scales.itemsize == 1 else scales.astype(FLOAT32, copy=False)


def record_of(entry: Entry) -> dict[str, Any]:
    """The metadata that describes an entry, which is empty for plain numbers."""
    fmt, scaling = format_of(entry.dtype), entry.scaling
    record: dict[str, Any] = {"format": fmt.suffix} if fmt else {}
    if narrow_format(entry.dtype):
        record |= describe_packed(entry.dtype, entry.shape) | ({} if scaling else {"scaled": False})
    if scaling:
        record |= describe(scaling.without_layout())
        if scale_format := format_of(scaling.dtype):
            record["scale_format"] = scale_format.suffix
    return record


def version_of(record: Mapping[str, Any]) -> int:
    fmt = FORMATS.get(str(record.get("format")))
    return version_with(DTYPES[fmt] if fmt else BYTE, has_tensor_scale="tensor_scale" in record)


def scale_suffixes(record: Mapping[str, Any]) -> list[str]:
    """What the names of a tensor's scales, and then of its tensor scale, add to its own."""
    has_tensor_scale = "tensor_scale" in record
    return [SCALE_SUFFIX] * ("block" in record) + [TENSOR_SCALE_SUFFIX] * has_tensor_scale


def check_free(name: str, record: Mapping[str, Any], taken: Container[str]) -> None:
    for suffix in scale_suffixes(record):
        if name + suffix in taken:
            raise name_is_taken(name, name + suffix)


def paired_by(path: Path, tensors: dict[str, Tensor], name: str, record: dict[str, Any]) -> Tensor:
    """The tensor that a record describes. Its scales are taken out of `tensors`."""
    names = [name, name + SCALE_SUFFIX, name + TENSOR_SCALE_SUFFIX]
    for each in (name + suffix for suffix in ("", *scale_suffixes(record))):
        if each in tensors:
            tensors[each].check_readable()
    if "format" not in record:
        raise bad_record(path, f"{WHAT} gives {name!r} no format")
    if "scale_format" in record and (scales := tensors.get(names[1])):
        fmt = FORMATS.get(str(record["scale_format"]))
        if not fmt or scales.data.dtype != np.uint8:
            raise wrong_format(path, names[1])
        tensors[names[1]] = Tensor(replace(scales.data, file_dtype=DTYPES[fmt]))
    return described(path, tensors, name, record, names, tensors[name].data)
