"""A stored tensor that is read as float32."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from .._scaled.flat import FLOAT32, FlatData
from .stored import Stored


def as_float32(stored: Stored) -> Stored:
    return _Widened(stored.path, FLOAT32, stored.shape, stored, stamps=stored.stamps)


@dataclass(frozen=True)
class _Widened(Stored):
    narrow: Stored

    @contextmanager
    def opened(self, scratch: Path | None) -> Iterator[FlatData]:
        with self.narrow.opened(scratch) as flat:
            yield _FlatWidened(flat)


class _FlatWidened:
    def __init__(self, narrow: FlatData) -> None:
        self.shape, self.dtype, self._narrow = narrow.shape, FLOAT32, narrow

    def read(self, items: slice) -> NDArray[Any]:
        return self._narrow.read(items).astype(FLOAT32)
