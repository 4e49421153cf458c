"""Saving and loading. `_io` is imported on first use, as zipfile and its kin are slow to load."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._scaled.array import QuantizedArray


def save(path: str | os.PathLike[str], tensors: Mapping[str, ArrayLike | QuantizedArray]) -> None:
    """Write a .safetensors file, in which the scales of a quantized `NAME` are `NAME_scale`.

    The file appears whole or not at all, and replaces any that is there.
    """
    from ._io import entries, safetensors, staging

    path = Path(path)
    if path.suffix.lower() != ".safetensors":
        raise ValueError(f"{path}: the name must end in .safetensors")
    if not isinstance(tensors, Mapping) or not all(isinstance(name, str) for name in tensors):
        raise TypeError('tensors must map names to arrays, as in {"weight": array}')
    contents = {name: entries.entry_of(tensor) for name, tensor in tensors.items()}
    with staging.staged(path, replaces=True) as new, new.open("wb") as file:
        safetensors.write(file, contents, {})


def load(path: str | os.PathLike[str]) -> Mapping[str, Any]:
    """The arrays and `QuantizedArray`s in a .safetensors file or a model folder, by name.

    They are read-only and mapped into memory, so data is read only when it is used.
    A folder of other files, .npy and .npz open too; the arrays of a .npz are read at once.
    """
    from ._io.sources import open_source
    from ._io.stored import Stored, Tensor

    @cache
    def mapped(path: Path) -> NDArray[np.uint8]:
        return np.memmap(path, mode="r")

    def array(stored: Stored) -> NDArray[Any]:
        data = mapped(stored.path) if stored.member is None else stored.member_bytes()
        order: Any = "F" if stored.fortran_order else "C"
        return np.ndarray(stored.shape, stored.file_dtype, data, stored.offset, order=order)

    def loaded(tensor: Tensor) -> NDArray[Any] | QuantizedArray:
        if tensor.scales and tensor.scaling:
            return QuantizedArray(array(tensor.data), array(tensor.scales), tensor.scaling.block)
        return array(tensor.data)

    tensors = open_source(Path(path)).tensors
    return MappingProxyType({name: loaded(tensor) for name, tensor in tensors.items()})
