"""Zarr stores. A quantized tensor is a group with `codes` and `scales`: see docs/files.md."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from .._base.extras import needing
from .._base.known_dtypes import BFLOAT16, Descriptor, format_of, narrow_format
from .._scaled.blocks import Shape, scales_shape
from .._scaled.flat import FLOAT32
from .._scaled.packed import BYTE, packed_shape
from . import zarr_types
from .chunked import Chunked
from .entries import groups_of
from .errors import FileFormatError, advising, bad_file, bad_name, damage
from .metadata import (
    FIRST_VERSION,
    KEY,
    USE_THE_ORIGINAL,
    bad_record,
    block_and_original,
    check_version,
    describe,
    describe_packed,
    packed_codes_of,
    second_level_of,
    version_for,
)
from .stamps import stamp_of
from .stored import (
    SCALE_SUFFIX,
    TENSOR_SCALE_SUFFIX,
    Scaling,
    Stored,
    Tensor,
    TensorFile,
    checked_shape,
    or_unreadable,
    paired,
    unreadable,
)

with needing("zarr"):
    import zarr
    from zarr.storage import LocalStore

zarr_types.register()

CODES, SCALES, TENSOR_SCALE = "codes", "scales", "tensor_scale"
_DAMAGED = "cannot be read as Zarr"
# An array with these attributes was written by us, so it has every chunk.
_MARK = {KEY: {"version": FIRST_VERSION}}


def open_array(store: Path, place: str, *, writes: bool = False) -> Any:
    array = zarr.open_array(
        LocalStore(store, read_only=not writes), path=place, mode="r+" if writes else "r"
    )
    return array.with_config({"write_empty_chunks": True}) if writes else array


@dataclass(frozen=True)
class ZarrArray(Chunked):
    place: str = ""

    @contextmanager
    def _array(self) -> Iterator[tuple[str, Any]]:
        with damage(self.path, _DAMAGED), warnings.catch_warnings(action="ignore"):
            array = open_array(self.path, self.place)
        yield self.place or self.path.stem, array


def _is_number(dtype: Descriptor) -> bool:
    return dtype.kind in "biufc" or dtype == BFLOAT16 or format_of(dtype) is not None


def read(path: Path) -> TensorFile:
    # Zarr would warn of codecs that are not yet in its specification.
    with damage(path, _DAMAGED), warnings.catch_warnings(action="ignore"):
        root: Any = zarr.open(LocalStore(path, read_only=True), mode="r")
        is_tensor = isinstance(root, zarr.Array) or KEY in root.attrs
        found = TensorFile(path, {}, is_bare=is_tensor)
        if is_tensor:
            check_version(path, record := root.attrs.get(KEY, _MARK[KEY]))
            nodes = {str(record.get("name", path.stem)): root}
        else:
            nodes = dict(
                _members(path, zarr.open_group(root.store, mode="r", use_consolidated=False))
            )
        is_unmarked = any(map(_is_from_before_marks, nodes.values()))
        for name, node in nodes.items():
            if isinstance(node, FileFormatError):
                found.tensors[name] = unreadable(path, node)
            elif node is None or (isinstance(node, zarr.Array) and not _is_number(node.dtype)):
                found.left_out.append(name)
            else:
                tensor = partial(_tensor, path, name, node, is_unmarked=is_unmarked)
                found.tensors[name] = or_unreadable(path, tensor)
    return found


def _members(path: Path, group: Any) -> Iterator[tuple[str, Any]]:
    """Yields each name with its array, its quantized group, its error, or None if it is no node."""
    for folder in sorted((path / group.path).iterdir()):
        if folder.is_file():
            continue
        name = folder.relative_to(path).as_posix()
        try:
            with damage(path, f"{name!r} {_DAMAGED}"):
                node = group.get(folder.name)
        except FileFormatError as fault:
            node = fault
        if isinstance(node, zarr.Group) and KEY not in node.attrs:
            yield from _members(path, node)
        elif node is not None or not folder.name.startswith("."):
            yield name, node


def _is_from_before_marks(node: Any) -> bool:
    """Whether this is a quantized tensor from a release that did not yet give arrays `_MARK`."""
    codes = None
    with suppress(Exception):  # a damaged tensor is reported where it is read
        codes = node[CODES] if isinstance(node, zarr.Group) else None
    return codes is not None and KEY not in codes.attrs


def _tensor(path: Path, name: str, node: Any, *, is_unmarked: bool) -> Tensor:
    if (record := node.attrs.get(KEY)) is not None:
        check_version(path, record)
    if isinstance(node, zarr.Array):
        is_ours = record is not None or (is_unmarked and not node.compressors)
        return Tensor(_stored(path, name, node, has_every_chunk=is_ours))
    with damage(path, f"{name!r} {_DAMAGED}"):
        parts = [CODES, SCALES, *[TENSOR_SCALE] * ("tensor_scale" in record)]
        arrays = [node.get(part) for part in parts]
    if not all(isinstance(each, zarr.Array) for each in arrays):
        raise bad_record(path, f"quantized tensor {name!r} lacks its {' or its '.join(parts)}")
    codes: Stored
    codes, scales, *others = (_stored(path, name, each, has_every_chunk=True) for each in arrays)
    if "shape" in record:
        codes = packed_codes_of(path, name, record, name, codes)
    second_level = None
    if others:
        second_level = second_level_of(path, name, record, name + TENSOR_SCALE_SUFFIX, others[0])
    block, original = block_and_original(path, name, record, codes.shape)
    if scales.shape != scales_shape(codes.shape, block):
        raise bad_record(path, f"the scales of {name!r} do not fit its blocks of {block}")
    with advising(USE_THE_ORIGINAL):
        return paired(
            name, codes, name + SCALE_SUFFIX, scales, block, original, second_level, is_ours=True
        )


def _stored(path: Path, name: str, array: Any, *, has_every_chunk: bool) -> ZarrArray:
    """Checks that no chunk is lost, if the array `has_every_chunk`, as our own arrays do.

    Zarr reads a missing chunk as fill values, and other programs leave chunks out on purpose.
    """
    shape, folder = checked_shape(path, name, array.shape, array.dtype), path / array.path
    try:
        stamp = stamp_of(folder)
        if has_every_chunk:
            for index in np.ndindex(scales_shape(shape, array.shards or array.chunks)):
                (folder / array.metadata.encode_chunk_key(index)).stat()
    except FileNotFoundError as error:
        advice = "copy the whole store again, or write it again"
        raise bad_file(path, f"{name!r} has lost the chunk {error.filename}: {advice}") from None
    chunks = tuple(max(n, 1) for n in array.chunks)
    return ZarrArray(path, array.dtype, shape, array.path, chunks=chunks, stamps=(stamp,))


def check_names(names: list[str]) -> None:
    groups = groups_of(names)
    for name in names:
        parts = name.split("/")
        is_reserved = any(
            not each.strip(".") or each == "zarr.json" or each.startswith("__") for each in parts
        )
        if is_reserved or name in groups or "\\" in name or not name.isprintable():
            raise bad_name("Zarr cannot have a tensor", name)


def create_store(store: Path) -> None:
    zarr.create_group(LocalStore(store))


def create_tensor(
    store: Path,
    place: str,
    name: str,
    dtype: Descriptor,
    shape: Shape,
    chunks: Shape,
    scaling: Scaling | None,
) -> list[str]:
    """Creates the empty arrays of a tensor, and returns their paths within the store.

    Codes of fewer than 8 bits are packed only if they have scales.
    """
    if not _is_number(dtype):
        raise TypeError(f"tensor {name!r} is {dtype}, not numbers: pick others with --column")
    record = {"version": version_for(dtype, scaling), **({} if place else {"name": name})}
    if not scaling:
        _create_array(store, place, dtype, shape, chunks, {KEY: record})
        return [place]
    record |= describe(scaling.without_layout())
    record |= describe_packed(dtype, shape) if narrow_format(dtype) else {}
    zarr.create_group(LocalStore(store), path=place, attributes={KEY: record})
    codes, scales, second = (str(PurePosixPath(place, p)) for p in (CODES, SCALES, TENSOR_SCALE))
    if narrow_format(dtype):
        _create_array(store, codes, BYTE, *(packed_shape(dtype, each) for each in (shape, chunks)))
    else:
        _create_array(store, codes, dtype, shape, chunks)
    if scaling.tensor_scale:
        _create_array(store, second, FLOAT32, (), ())
    block = scaling.block
    _create_array(
        store, scales, scaling.dtype, scales_shape(shape, block), scales_shape(chunks, block)
    )
    return [codes, scales, second]


def _create_array(
    store: Path, place: str, dtype: Descriptor, shape: Shape, chunks: Shape, attributes: Any = _MARK
) -> None:
    # Every chunk is written, so other readers see one that was lost as NaN rather than as zeros.
    fill_value = None if dtype.kind in "biuc" or narrow_format(dtype) else np.nan
    zarr.create_array(
        LocalStore(store),
        name=place,
        shape=shape,
        dtype=dtype,
        chunks=chunks,
        compressors=None,
        fill_value=fill_value,
        attributes=attributes,
    )
