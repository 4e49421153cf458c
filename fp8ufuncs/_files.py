"""Saving and loading. `_io` is imported on first use, as zipfile and its kin are slow to load."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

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
    """The arrays and `QuantizedArray`s in a file, a Zarr store or a folder, by name and read-only.

    Those in .safetensors and .npy files are mapped into memory. Any other is read whole, the first
    time that it is looked up.
    """
    from ._io.loaded import Loaded
    from ._io.sources import open_source

    return Loaded(open_source(Path(path).absolute()).tensors)
