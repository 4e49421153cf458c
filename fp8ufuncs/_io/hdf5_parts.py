"""The other files in which an HDF5 dataset keeps data.

HDF5 reports no error for a part that it cannot open, or that is too short. It gives fill values.
"""

import itertools
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.extras import needing
from .boxes import Box, assembled, extent, grown
from .chunked import MOST_CHUNKS

with needing("hdf5"):
    import h5py

_MOST_OPEN_PARTS = 128


def linked_file(node: Any, name: str, variable: str) -> Path | None:
    """Finds the file `name` where HDF5 would. The environment `variable` lists more folders."""
    home, given = Path(node.file.filename).absolute(), Path(name)
    relative = given.name if given.is_absolute() else name
    listed = os.environ.get(variable, "").replace("${ORIGIN}", str(home.parent)).split(os.pathsep)
    folders = [*map(Path, filter(None, listed)), home.parent, Path(), home.resolve().parent]
    places = [given] * given.is_absolute() + [folder / relative for folder in folders]
    return next((place.absolute() for place in places if place.is_file()), None)


class Parts:
    """Lists the `files` besides `home` that a dataset needs, and the `faults` of any of them."""

    def __init__(self, dataset: Any, home: Path) -> None:
        self.files: dict[Path, None] = {}
        self.faults: list[str] = []
        self.smallest_chunk = 2**53  # items
        self.bounds: list[Any] = []  # the first and the last index that each part fills
        self._home, self._seen = home.absolute(), set[tuple[Path, str]]()
        self._add(dataset, ())

    def _add(self, dataset: Any, above: tuple[int, ...]) -> None:
        if (path := Path(dataset.file.filename).absolute()) != self._home:
            self.files[path] = None
        if hash(dataset) in above:
            self.faults.append(f"{dataset.name!r} of {path}, which is made of itself")
        elif dataset.is_virtual:
            if (path, dataset.name) not in self._seen:
                self._seen.add((path, dataset.name))
                self._add_mappings(dataset, above)
        elif dataset.external:
            self._add_raw_files(dataset)
        elif dataset.chunks:
            self.smallest_chunk = min(self.smallest_chunk, math.prod(dataset.chunks))

    def _add_raw_files(self, dataset: Any) -> None:
        folder = os.fsdecode(dataset.id.get_access_plist().get_efile_prefix())
        left = dataset.size * dataset.id.get_type().get_size()
        for name, offset, size in dataset.external:
            path, used = Path(folder, name).absolute(), min(size, left)
            left -= used
            if path.is_file():
                self.files[path] = None
            if used and (path not in self.files or path.stat().st_size < offset + used):
                self.faults.append(f"{path}, which is missing or too short")

    def _add_mappings(self, dataset: Any, above: tuple[int, ...]) -> None:
        mappings = dataset.id.get_create_plist()
        for index in range(mappings.get_virtual_count()):
            filled = mappings.get_virtual_vspace(index)
            if not (is_growing := _is_unlimited(filled)) and not filled.get_select_npoints():
                continue
            if not above and dataset.ndim:
                whole = (0,) * dataset.ndim, dataset.shape
                self.bounds.append(whole if is_growing else filled.get_select_bounds())
            names = mappings.get_virtual_filename(index), mappings.get_virtual_dsetname(index)
            for part in self._datasets(dataset, *names):
                if not is_growing and not _covers(
                    part, mappings.get_virtual_srcspace(index), filled
                ):
                    self.faults.append(f"{part.name!r} of {part.file.filename}, which is too small")
                self._add(part, (*above, hash(dataset)))

    def _datasets(self, dataset: Any, *patterns: str) -> Iterator[Any]:
        """Yields the datasets that a mapping names. In the `patterns`, `%b` counts up from 0."""
        is_series = any("%b" in each.replace("%%", "") for each in patterns)
        for number in map(str, itertools.count() if is_series else [0]):
            file_name, name = (
                "%".join(each.replace("%b", number) for each in pattern.split("%%"))
                for pattern in patterns
            )
            own = dataset.file.filename if file_name == "." else None
            path = (
                Path(own).absolute() if own else linked_file(dataset, file_name, "HDF5_VDS_PREFIX")
            )
            fault = f"{file_name}, which is missing"
            if path:
                if path != self._home:
                    self.files[path] = None
                try:
                    file = h5py.File(path)
                except OSError as error:
                    self.faults.append(f"{path}, which cannot be opened: {error}")
                    return
                with file:
                    if isinstance(part := file.get(name), h5py.Dataset):
                        yield part
                        continue
                fault = f"{name!r} of {path}, which is missing"
            if number == "0":
                self.faults.append(fault)
            return


def _is_unlimited(space: Any) -> bool:
    is_regular = space.get_select_type() == h5py.h5s.SEL_HYPERSLABS and space.is_regular_hyperslab()
    return bool(is_regular) and h5py.h5s.UNLIMITED in sum(space.get_regular_hyperslab(), ())


def _covers(part: Any, taken: Any, filled: Any) -> bool:
    """Whether the dataset `part` has all the items that a mapping takes from it."""
    if taken.get_select_type() == h5py.h5s.SEL_ALL:
        return bool(part.size == filled.get_select_npoints())
    last = taken.get_select_bounds()[1]
    return len(last) == part.ndim and bool(np.all(np.less(last, part.shape)))


class VirtualArray:
    """Reads a virtual dataset, and opens it anew for every few parts.

    HDF5 closes no part until the dataset is closed, so it could otherwise run out of descriptors.
    """

    def __init__(self, path: Path, name: str, dataset: Any, parts: Parts) -> None:
        self.shape, self.dtype, self._path, self._name = dataset.shape, dataset.dtype, path, name
        self._bounds = np.array(parts.bounds, np.int64).reshape(len(parts.bounds), 2, dataset.ndim)
        self._most_items = MOST_CHUNKS * parts.smallest_chunk

    def __getitem__(self, box: Box) -> NDArray[Any]:
        out = np.empty(extent(box), self.dtype)
        self._read(box, self._bounds, out)
        return out

    def _read(self, box: Box, bounds: NDArray[Any], out: NDArray[Any]) -> None:
        starts, stops = [each.start for each in box], [each.stop for each in box]
        bounds = bounds[np.all((bounds[:, 0] < stops) & (bounds[:, 1] >= starts), axis=1)]
        edges = [
            np.unique(firsts[firsts > at])
            for firsts, at in zip(bounds[:, 0].T, starts, strict=True)
        ]
        if len(bounds) > _MOST_OPEN_PARTS and any(map(len, edges)):
            axis = int(np.argmax(list(map(len, edges))))
            cut = int(edges[axis][len(edges[axis]) // 2])
            halves = slice(starts[axis], cut), slice(cut, stops[axis])
            for half, room in zip(halves, np.split(out, [cut - starts[axis]], axis), strict=True):
                self._read((*box[:axis], half, *box[axis + 1 :]), bounds, room)
            return
        with h5py.File(self._path) as file:
            dataset, step = file[self._name], grown((1,) * len(box), extent(box), self._most_items)
            out[...] = assembled(dataset.__getitem__, box, step, self.dtype)
            # This fails if HDF5 ran out of descriptors, and so gave fill values for some parts.
            self._path.open("rb").close()
