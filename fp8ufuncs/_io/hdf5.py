"""HDF5 datasets, each a tensor that is named by its path."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.extras import needing
from .._base.known_dtypes import Descriptor, format_of
from .boxes import Box
from .chunked import Chunked
from .datasets.records import paired_by
from .errors import bad_file, damage, open_data
from .hdf5_parts import Parts, VirtualArray, linked_file
from .metadata import KEY, parsed_metadata
from .stamps import Stamp, changed, stamp_of
from .stored import Tensor, TensorFile, checked_shape, or_unreadable

with needing("hdf5"):
    import h5py

DAMAGED = "is truncated, or cannot be read as HDF5"


class _Codes:
    """Shows a dataset of uint8 as the codes that it holds."""

    def __init__(self, array: Any, dtype: Descriptor) -> None:
        self._array, self.shape, self.dtype = array, array.shape, dtype

    def __getitem__(self, box: Box) -> NDArray[Any]:
        return np.asarray(self._array[box]).view(self.dtype)


@dataclass(frozen=True)
class _Dataset(Chunked):
    name: str = ""

    @contextmanager
    def _array(self) -> Iterator[tuple[str, Any]]:
        with damage(self.path, DAMAGED):
            file = h5py.File(self.path)
        with file:
            with damage(self.path, f"{self.name!r} cannot be read"):
                dataset = file[self.name]
                is_virtual = dataset.is_virtual
                parts = self._checked_parts(dataset) if is_virtual or self.stamps[1:] else None
            if not (parts and is_virtual):
                yield self.name, self._typed(dataset)
                return
            array = VirtualArray(self.path, self.name, dataset, parts)
        yield self.name, self._typed(array)

    def _typed(self, array: Any) -> Any:
        holds_codes = format_of(self.dtype) and array.dtype == np.uint8
        return _Codes(array, self.dtype) if holds_codes else array

    def _checked_parts(self, dataset: Any) -> Parts:
        refuse_missing(self.path, self.name, parts := Parts(dataset, self.path))
        # From another current folder, the same relative names may lead to other files.
        if self.stamps and list(parts.files) != [stamp.path for stamp in self.stamps[1:]]:
            raise changed(self.path)
        return parts


def refuse_missing(path: Path, name: str, parts: Parts) -> None:
    if parts.faults:
        advice = "Restore that data, as the dataset cannot be read without it"
        raise bad_file(path, f"{name!r} keeps data in {parts.faults[0]}. {advice}")


def read(path: Path) -> TensorFile:
    stamp, found, texts = stamp_of(path), TensorFile(path, {}), {}
    open_data(path).close()
    with damage(path, DAMAGED), h5py.File(path) as file:
        for name, node in members_of(file):
            if isinstance(node, Path):
                found.linked.append(node)
            elif isinstance(node, h5py.Dataset):
                found.linked.extend((parts := Parts(node, path)).files)
                if node.shape is not None and node.dtype.kind in "biufc":
                    tensor = partial(_tensor, stamp, name, node, parts)
                    found.tensors[name] = or_unreadable(path, tensor)
                    if KEY in node.attrs:
                        texts[name] = node.attrs[KEY]
                    continue
            found.left_out.append(name)
    for name, text in texts.items():
        if name in found.tensors:
            found.tensors[name] = or_unreadable(path, partial(_paired, found, name, text))
    return found


def record_in(path: Path, text: Any) -> dict[str, Any]:
    """The record in `text`, which is the value of a dataset's attribute `fp8ufuncs`."""
    return parsed_metadata(path, str(text))


def _paired(file: TensorFile, name: str, text: Any) -> Tensor:
    return paired_by(file.path, file.tensors, name, record_in(file.path, text))


def _tensor(stamp: Stamp, name: str, dataset: Any, parts: Parts) -> Tensor:
    refuse_missing(stamp.path, name, parts)
    dtype, stamps = np.dtype(dataset.dtype.str), (stamp, *map(stamp_of, parts.files))
    shape = checked_shape(stamp.path, name, dataset.shape, dtype)
    return Tensor(_Dataset(stamp.path, dtype, shape, name, chunks=dataset.chunks, stamps=stamps))


def members_of(file: Any) -> Iterator[tuple[str, Any]]:
    """Yields each name with its dataset, with the file of an external link, or else with None."""
    return _members(file, "", {hash(file["/"])}, set())


def _members(
    group: Any, prefix: str, above: set[int], seen: set[int], *, is_repeat: bool = False
) -> Iterator[tuple[str, Any]]:
    """Reads a group that has a second name under that name too.

    Second names within such a repeat are not followed, since a small file could then hold billions
    of names. Nor is a link to one of the groups `above`, which would lead in a circle.
    """
    for key in sorted(group, key=os.fsencode):
        name = prefix + os.fsdecode(key)
        link = group.get(key, getlink=True) if isinstance(key, str) else None
        if link is None or isinstance(link, h5py.ExternalLink):
            yield name, link and linked_file(group, link.filename, "HDF5_EXT_PREFIX")
        elif not isinstance(node := group.get(key), h5py.Group):
            yield name, node
        elif (identity := hash(node)) in above:
            yield name, None
        elif isinstance(link, h5py.HardLink) and identity not in seen:
            seen.add(identity)
            yield from _members(node, f"{name}/", {*above, identity}, seen, is_repeat=is_repeat)
        elif is_repeat:
            yield name, None
        else:
            yield from _members(node, f"{name}/", {*above, identity}, set(), is_repeat=True)
