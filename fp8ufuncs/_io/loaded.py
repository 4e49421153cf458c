"""Stored tensors as arrays."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from .._scaled.array import QuantizedArray
from .raw import Raw
from .stored import Stored, Tensor


def _can_be_mapped(stored: Stored) -> TypeGuard[Raw]:
    return isinstance(stored, Raw) and stored.member is None


class Loaded(Mapping[str, Any]):
    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self._tensors = tensors
        self._maps: dict[Path, NDArray[np.uint8]] = {}
        # Mapped at once, so that the arrays outlive a file that is then replaced.
        self._arrays = {
            name: self._load(each) for name, each in tensors.items() if _can_be_mapped(each.data)
        }

    def _array(self, stored: Stored) -> NDArray[Any]:
        if not _can_be_mapped(stored):
            return stored.whole()
        if stored.path not in self._maps:
            self._maps[stored.path] = np.memmap(stored.path, mode="r")
        return stored.view(self._maps[stored.path])

    def _load(self, tensor: Tensor) -> NDArray[Any] | QuantizedArray:
        data = self._array(tensor.data)
        if tensor.scales and tensor.scaling:
            return QuantizedArray(data, self._array(tensor.scales), tensor.scaling.block)
        return data

    def __getitem__(self, name: str) -> Any:
        if name not in self._arrays:
            self._arrays[name] = self._load(self._tensors[name])
        return self._arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self._tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def __repr__(self) -> str:
        return f"<tensors {list(self._tensors)}>"
