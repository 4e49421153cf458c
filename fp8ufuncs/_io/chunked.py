"""Arrays that a library reads by boxes, and must decompress a chunk at a time."""

import math
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .._scaled.decoding import ScaledItems
from .._scaled.items import ArrayItems, Items
from . import boxes
from .boxes import Box
from .problems import damage
from .raw import spool
from .stored import Stored


class ChunkedItems:
    """Ranges come from a slab of whole chunks or, where that would be too large, from a copy."""

    def __init__(self, stored: Stored, name: str, array: Any, spare_file: IO[bytes]) -> None:
        self.shape, self.dtype = stored.shape, stored.dtype
        self._stored, self._name, self._array, self._spare_file = stored, name, array, spare_file
        whole_rows = (1, *(max(size, 1) for size in self.shape[1:]))[: len(self.shape)]
        self._slab_shape = boxes.box_shape(self.shape, stored.chunks, whole_rows)
        self._copy: Items | None = None
        self._lock = threading.Lock()
        self._slabs: dict[int, NDArray[Any]] = {}

    def read_box(self, box: Box) -> NDArray[Any]:
        with damage(self._stored.path, f"{self._name!r} cannot be read"):
            return np.asarray(self._array[box], self.dtype)

    def read(self, items: slice) -> NDArray[Any]:
        with self._lock:
            if self._slab_shape[1:] != self.shape[1:]:
                self._copy = self._copy or spool(
                    self._stored, self._slab_shape, self.read_box, self._spare_file
                )
                return self._copy.read(items)
            size = math.prod(self._slab_shape)
            parts = [
                self._slab(index)[max(items.start - index * size, 0) : items.stop - index * size]
                for index in range(items.start // size, (items.stop - 1) // size + 1)
            ]
        return np.concatenate(parts)

    def _slab(self, index: int) -> NDArray[Any]:
        if index not in self._slabs:
            # Threads may still want the one before.
            self._slabs = {at: slab for at, slab in self._slabs.items() if abs(at - index) == 1}
            rows = tuple(slice(index * n, (index + 1) * n) for n in self._slab_shape[:1])
            self._slabs[index] = self.read_box(rows).ravel()
        return self._slabs[index]


@contextmanager
def chunked_items(stored: Stored, name: str, array: Any, scratch: Path | None) -> Iterator[Items]:
    with tempfile.TemporaryFile(dir=scratch) as spare_file:
        yield ChunkedItems(stored, name, array, spare_file)


def part_of(items: Items, box: Box) -> Items:
    """In memory."""
    if isinstance(items, ScaledItems):
        scales = part_of(items.scales, boxes.scales_box(box, items.block))
        return ScaledItems(part_of(items.codes, box), scales, items.block)
    if isinstance(items, ChunkedItems):
        return ArrayItems(items.read_box(box))
    return ArrayItems(boxes.read_runs(items.read, items.shape, box))
