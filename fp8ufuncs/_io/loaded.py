"""The mapping that `f8.load` returns, which turns stored tensors into arrays."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from .._scaled.array import QuantizedArray
from .._scaled.packed import PackedCodes
from .derived import Packed, Swapped
from .kinds import SAFETENSORS
from .mapping import mapped
from .raw import Raw
from .stamps import unchanged
from .stored import Source, Stored, Tensor, Unreadable

_MOST_MAPS = 16_384  # Linux allows a process 65,530 in all


class Loaded(Mapping[str, Any]):
    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self._tensors = tensors
        self._maps: dict[Path, NDArray[np.uint8]] = {}
        # Files are mapped now, so that the arrays outlive a file that is later replaced.
        self._arrays = {
            name: self._load(each)
            for name, each in tensors.items()
            if self._can_map(_in_file(each))
        }

    def _can_map(self, stored: Stored) -> TypeGuard[Raw]:
        has_room = len(self._maps) < _MOST_MAPS or stored.path in self._maps
        return isinstance(stored, Raw) and stored.member is None and has_room

    def _array(self, stored: Stored) -> NDArray[Any]:
        if not self._can_map(stored):
            return stored.whole()
        if stored.path not in self._maps:
            with unchanged(stored.stamps):
                data = mapped(stored.path)
            self._maps[stored.path] = data
        return stored.view(self._maps[stored.path])

    def _load(self, tensor: Tensor) -> NDArray[Any] | QuantizedArray:
        if not (tensor.scales and tensor.scaling):
            return self._array(tensor.data)
        second_level = tensor.second_level
        tensor_scale = second_level and second_level.value_in(self._array(second_level.stored))
        parts = self._part(tensor.data), self._part(tensor.scales)
        return QuantizedArray(*parts, tensor.scaling.block, tensor_scale)

    def _part(self, stored: Stored) -> Any:
        """The codes or the scales of a QuantizedArray, which keeps narrow codes packed."""
        if isinstance(stored, Packed):
            return PackedCodes(self._array(stored.original), stored.dtype, stored.shape)
        if not isinstance(stored, Swapped):
            return self._array(stored)
        part = self._part(stored.original)
        return part.swapped() if isinstance(part, PackedCodes) else part.mT

    def __getitem__(self, name: str) -> Any:
        if name not in self._tensors:
            error = KeyError(name)  # its one argument stays the key, as in a dict
            some = ", ".join(map(repr, islice(self._tensors, 5)))
            error.add_note(f"Only arrays of numbers are loaded, such as: {some or 'none here'}.")
            raise error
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


def _in_file(tensor: Tensor) -> Stored:
    """The stored data that would be mapped. Packed codes with no scales must be read instead."""
    stored = tensor.data
    while tensor.scaling and isinstance(stored, Packed | Swapped):
        stored = stored.original
    return stored


def loaded_from(source: Source) -> Loaded:
    """Most faults of single tensors are raised only when that tensor is looked up.

    They are raised at once for a .safetensors file, and for a file with no readable tensor.
    """
    for file in source.files:
        is_mapped = file.path.suffix.lower() in SAFETENSORS.suffixes
        if is_mapped or all(isinstance(each.data, Unreadable) for each in file.tensors.values()):
            file.check_readable()
    return Loaded(source.tensors)
