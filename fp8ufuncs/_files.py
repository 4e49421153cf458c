"""Saves and loads arrays. `_io` is imported on first use, because it is slow to import."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any


# The values are `Any` because type checkers take a dict of unlike arrays for a dict of objects.
def save(path: str | os.PathLike[str], tensors: Mapping[str, Any]) -> None:
    """Write arrays and quantized arrays to a .safetensors file.

    The file appears whole or not at all, and replaces any file of that name. Any reader of
    safetensors can open it. For a ``QuantizedArray`` called ``NAME``, the file has the codes in
    ``NAME``, the scales in ``NAME_scale``, and any tensor scale in ``NAME_scale_2``.

    Parameters
    ----------
    path : str or path-like
        The file to write. Its name must end in ``.safetensors``.
    tensors : mapping of str to array_like or QuantizedArray
        The arrays, by name.

    Returns
    -------
    None

    Raises
    ------
    ValueError
        If ``path`` has another ending, or another array has the name that some scales need.
    TypeError
        If ``tensors`` is not a mapping with names as keys, or safetensors cannot hold the dtype of
        an array, such as text.
    OSError
        If the file cannot be written, for example because its folder does not exist.

    See Also
    --------
    load : Read the file again.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> weight = f8.quantize(np.ones((2, 64)), f8.fp8_e4m3fn, axis=0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     f8.save(f"{folder}/layer.safetensors", {"weight": weight, "ids": np.arange(2)})
    ...     print(sorted(f8.load(f"{folder}/layer.safetensors")))
    ['ids', 'weight']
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
    """Open the arrays in a file, a Zarr store or a folder.

    Arrays in .safetensors and .npy files are mapped into memory, so they are read only as you use
    them. Any other array is read whole the first time that you look it up.

    Whatever this package quantized comes back as a ``QuantizedArray``. For a model that another
    library quantized, use ``load_model``.

    Parameters
    ----------
    path : str or path-like
        A .safetensors, .npy, .npz, .fvecs, HDF5 or Parquet file, a Zarr store, a folder of these, a
        model folder, or an address on the Hugging Face Hub such as ``"hf://ORG/NAME"``.

    Returns
    -------
    mapping of str to numpy.ndarray or QuantizedArray
        The arrays, by name. The mapping and the arrays are read-only. The array of a .npy or .fvecs
        file is named after the file.

    Raises
    ------
    FileFormatError
        If a file is damaged or of an unknown kind. Looking up an array that is not mapped raises
        this too, if its data is damaged or its file has changed since this call.
    OSError
        If ``path`` does not exist or cannot be read.
    ModuleNotFoundError
        If the source needs a library that is not installed, such as pyarrow for Parquet.

    Warns
    -----
    UserWarning
        If the source says that it is quantized, but some of its arrays could not be paired with
        their scales, and so are returned unscaled.

    See Also
    --------
    load_model : Pair the weights of other libraries' models with their scales.
    save : Write a .safetensors file.

    Examples
    --------
    >>> import tempfile
    >>> import fp8ufuncs as f8
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = f"{folder}/layer.safetensors"
    ...     f8.save(path, {"weight": f8.quantize([1, 2, 7], f8.fp8_e4m3fn)})
    ...     print(f8.load(path)["weight"].dequantize().tolist())
    [1.0, 2.0, 7.0]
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
    """Open a quantized model, and pair each of its weights with its scales.

    Libraries differ in how they name and describe a model's scales. This reads the layouts of
    compressed-tensors, transformers, ModelOpt, Quark, torchao, gpt-oss and others, and needs none
    of those libraries. It refuses a model that it might misread.

    Parameters
    ----------
    path : str or path-like
        A model folder, a file that describes its own layout, or an address on the Hugging Face Hub
        such as ``"hf://ORG/NAME"``.

    Returns
    -------
    mapping of str to numpy.ndarray or QuantizedArray
        The tensors by name, read-only and mapped into memory as by ``load``. The quantized weight
        of a layer ``X`` is a ``QuantizedArray`` called ``X.weight``. Other names do not change.

    Raises
    ------
    FileFormatError
        If a file is damaged, or the meaning of the quantized values is in doubt, as it is when the
        layout is unknown or scales are missing.
    OSError
        If ``path`` does not exist or cannot be read.
    ModuleNotFoundError
        If ``path`` is on the Hub, and huggingface_hub is not installed.

    Warns
    -----
    UserWarning
        If the model can be read, but something about it is unusual.

    See Also
    --------
    load : Open any file of arrays.

    Examples
    --------
    This model has one layer, in the layout of DeepSeek-V3:

    >>> import json, pathlib, tempfile
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> config = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [2, 2]}}
    >>> tensors = {
    ...     "fc1.weight": np.array([[1, 2], [3, 4]], f8.fp8_e4m3fn),
    ...     "fc1.weight_scale_inv": np.array([[0.5]], np.float32),
    ... }
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "config.json").write_text(json.dumps(config))
    ...     f8.save(f"{folder}/model.safetensors", tensors)
    ...     print(f8.load_model(folder)["fc1.weight"].dequantize().tolist())
    [[0.5, 1.0], [1.5, 2.0]]
    """
    from ._checkpoints.review import Review
    from ._io.loaded import loaded_from
    from ._pipeline.sources import absolute, open_source

    source = open_source(absolute(Path(path)))
    loaded = loaded_from(source)
    for note in Review(source).check():
        warnings.warn(note, stacklevel=2)
    return loaded
