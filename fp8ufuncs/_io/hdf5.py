"""HDF5 datasets, each a tensor that is named by its path."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._extras import needing
from .._scaled.items import Items
from .chunked import chunked_items
from .problems import damage, open_data
from .stored import Stored, Tensor, TensorFile, checked_shape

with needing("hdf5"):
    import h5py

_DAMAGED = "is truncated, or cannot be read as HDF5"


@dataclass(frozen=True)
class _Dataset(Stored):
    name: str = ""

    @contextmanager
    def opened(self, scratch: Path | None) -> Iterator[Items]:
        with damage(self.path, _DAMAGED):
            file = h5py.File(self.path)
        with file, chunked_items(self, self.name, file[self.name], scratch) as items:
            yield items


def read(path: Path) -> TensorFile:
    open_data(path).close()
    tensors, left_out = {}, []
    with damage(path, _DAMAGED), h5py.File(path) as file:
        links: dict[str, object] = {}
        file.visititems_links(links.__setitem__)
        for name, link in links.items():
            node = None if isinstance(link, h5py.ExternalLink) else file.get(name)
            if (
                isinstance(node, h5py.Dataset)
                and node.shape is not None
                and node.dtype.kind in "biufc"
            ):
                dtype, shape = (
                    np.dtype(node.dtype.str),
                    checked_shape(path, name, node.shape, node.dtype),
                )
                tensors[name] = Tensor(_Dataset(path, dtype, shape, name, chunks=node.chunks))
            elif not isinstance(node, h5py.Group):
                left_out.append(name)
    return TensorFile(path, tensors, left_out=left_out)
