"""Zarr stores. A quantized tensor is a group with `codes` and `scales`: see docs/files.md."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from .._core.catalogue import BFLOAT16, Descriptor, format_of
from .._extras import needing
from .._scaled.blocks import Shape, scales_shape
from .._scaled.items import Items
from . import notes, zarr_types
from .chunked import chunked_items
from .problems import bad_file, damage
from .stored import Scaling, Stored, Tensor, TensorFile, checked_shape, paired

with needing("zarr"):
    import zarr
    from zarr.storage import LocalStore

zarr_types.register()

CODES, SCALES = "codes", "scales"
_DAMAGED = "cannot be read as Zarr"


def open_array(store: Path, place: str, *, writes: bool = False) -> Any:
    array = zarr.open_array(
        LocalStore(store, read_only=not writes), path=place, mode="r+" if writes else "r"
    )
    return array.with_config({"write_empty_chunks": True}) if writes else array


@dataclass(frozen=True)
class ZarrArray(Stored):
    place: str = ""

    @contextmanager
    def opened(self, scratch: Path | None) -> Iterator[Items]:
        with damage(self.path, _DAMAGED), warnings.catch_warnings(action="ignore"):
            array = open_array(self.path, self.place)
        with chunked_items(self, self.place or self.path.stem, array, scratch) as items:
            yield items


def _is_number(dtype: Descriptor) -> bool:
    return dtype.kind in "biufc" or dtype == BFLOAT16 or format_of(dtype) is not None


def read(path: Path) -> TensorFile:
    # The warnings are of stray files, and of codecs that are not yet in the specification.
    with damage(path, _DAMAGED), warnings.catch_warnings(action="ignore"):
        root: Any = zarr.open(LocalStore(path, read_only=True), mode="r")
        is_tensor = isinstance(root, zarr.Array) or notes.KEY in root.attrs
        found = TensorFile(path, {}, is_bare=is_tensor)
        if not is_tensor:
            root = zarr.open_group(root.store, mode="r", use_consolidated=False)
        _add(found, root)
    return found


def _add(file: TensorFile, node: Any) -> None:
    path, note = file.path, node.attrs.get(notes.KEY)
    if note is not None:
        notes.check_version(path, note)
    name = node.path or str((note or {}).get("name", path.stem))
    if isinstance(node, zarr.Array):
        if _is_number(node.dtype):
            file.tensors[name] = Tensor(_stored(path, name, node))
        else:
            file.left_out.append(name)
    elif note is not None:
        if not all(isinstance(node.get(part), zarr.Array) for part in (CODES, SCALES)):
            raise bad_file(path, f"quantized tensor {name!r} lacks its {CODES} or its {SCALES}")
        codes, scales = _stored(path, name, node[CODES]), _stored(path, name, node[SCALES])
        block, original = notes.block_and_original(path, name, note, codes.shape)
        if scales.shape != scales_shape(codes.shape, block):
            raise bad_file(path, f"the scales of {name!r} do not fit its blocks of {block}")
        file.tensors[name] = paired(name, codes, scales, block, "_scale", original)
    else:
        for _, member in sorted(node.members(), key=lambda pair: pair[0]):
            _add(file, member)


def _stored(path: Path, name: str, array: Any) -> ZarrArray:
    shape = checked_shape(path, name, array.shape, array.dtype)
    return ZarrArray(
        path, array.dtype, shape, array.path, chunks=tuple(max(n, 1) for n in array.chunks)
    )


def check_names(names: list[str]) -> None:
    """A slash in a name makes a group."""
    groups = {str(parent) for name in names for parent in PurePosixPath(name).parents}
    for name in names:
        parts = name.split("/")
        is_reserved = any(
            not each.strip(".") or each == "zarr.json" or each.startswith("__") for each in parts
        )
        if is_reserved or name in groups or "\\" in name or not name.isprintable():
            raise ValueError(f"Zarr cannot have a tensor called {name!r}: use .safetensors")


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
    """Returns the places of its data and of any scales."""
    if not _is_number(dtype):
        raise TypeError(f"tensor {name!r} is {dtype}, not numbers: pick others with --column")
    note = {"version": notes.VERSION, **({} if place else {"name": name})}
    if not scaling:
        _create_array(store, place, dtype, shape, chunks, None if place else {notes.KEY: note})
        return [place]
    note |= notes.describe(scaling)
    zarr.create_group(LocalStore(store), path=place, attributes={notes.KEY: note})
    codes, scales = (str(PurePosixPath(place, part)) for part in (CODES, SCALES))
    _create_array(store, codes, dtype, shape, chunks)
    block = scaling.block
    _create_array(
        store, scales, scaling.dtype, scales_shape(shape, block), scales_shape(chunks, block)
    )
    return [codes, scales]


def _create_array(
    store: Path, place: str, dtype: Descriptor, shape: Shape, chunks: Shape, attributes: Any = None
) -> None:
    # Every chunk is written, so one that a copy has lost reads as NaN rather than as zeros.
    fill_value = None if dtype.kind in "biuc" else np.nan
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
