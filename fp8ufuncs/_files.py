"""Saving and loading. `_io` is imported on first use, as zipfile and its kin are slow to load."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from ._scaled.array import QuantizedArray


def save(path: str | os.PathLike[str], tensors: Mapping[str, ArrayLike | QuantizedArray]) -> None:
    """Write a .safetensors file, in which the scales of a quantized `NAME` are `NAME_scale`.

    The file appears whole or not at all, and replaces the data of any that is there.
    """
    from ._io import atomic, entries, safetensors

    path = Path(path)
    if path.suffix.lower() != ".safetensors":
        raise ValueError(f"{path}: the name must end in .safetensors")
    if not isinstance(tensors, Mapping) or not all(isinstance(name, str) for name in tensors):
        raise TypeError('tensors must map names to arrays, as in {"weight": array}')
    contents = {name: entries.entry_of(tensor) for name, tensor in tensors.items()}
    with atomic.written_atomically(path, replaces=True) as new, new.open("wb") as file:
        safetensors.write(file, contents, {})


def load(path: str | os.PathLike[str]) -> Mapping[str, Any]:
    """The arrays and `QuantizedArray`s in a file, a Zarr store or a folder, by name and read-only.

    Those in .safetensors and .npy files are mapped into memory. Any other is read whole, the first
    time that it is looked up, and it is an error if the file has changed by then.
    Codes that only a side file, a marker or another library's metadata describes come apart from
    their scales, with a warning. `load_model` pairs those too.
    """
    from ._checkpoints.reading import Follows
    from ._checkpoints.review import Review
    from ._io.loaded import loaded_from
    from ._pipeline.sources import absolute, open_source

    source = open_source(absolute(Path(path)), Follows.USUAL_KEY)
    loaded, review = loaded_from(source), Review(source, is_quick=True)
    if not all(each.is_lenient for each in source.distinct_readings):
        review.check()
    if warning := review.warning():
        warnings.warn(warning, stacklevel=2)
    return loaded


def load_model(path: str | os.PathLike[str]) -> Mapping[str, Any]:
    """Like `load`, but every quantized weight is a `QuantizedArray` under its name `X.weight`.

    `path` is a model folder in any known layout, or one file that describes itself. Tensors other
    than codes and their scales keep their names. If codes may not be what they seem, as in a layout
    that is not known, this raises `FileFormatError`.
    """
    from ._checkpoints.review import Review
    from ._io.loaded import loaded_from
    from ._pipeline.sources import absolute, open_source

    source = open_source(absolute(Path(path)))
    loaded = loaded_from(source)
    for note in Review(source).check():
        warnings.warn(note, stacklevel=2)
    return loaded
