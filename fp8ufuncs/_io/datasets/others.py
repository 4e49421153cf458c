"""What a Parquet or HDF5 file has besides its tensors, on its way to a file of the other kind."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..entries import Chunk, Entry
from ..stored import Tensor

TEXTS_AT_ONCE = 1024


class Texts(NamedTuple):
    """A column or dataset of text. `runs` yields arrays of `bytes`, which are never decoded."""

    length: int
    is_utf8: bool
    runs: Callable[[], Iterator[NDArray[Any]]]

    @property
    def entry(self) -> Entry:
        dtype = np.dtype(object, metadata={"vlen": str if self.is_utf8 else bytes})  # as in h5py
        return Entry(dtype, (self.length,), map(Chunk, self.runs()))


@dataclass(frozen=True)
class Others:
    tensors: dict[str, Tensor] = field(default_factory=dict)
    texts: dict[str, Texts] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    lost_metadata: list[str] = field(default_factory=list)  # the names of what cannot be copied
