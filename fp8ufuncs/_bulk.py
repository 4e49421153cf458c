"""The commands that convert files, as functions. Their code is imported on first use."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import DTypeLike

from ._scaled.scheme import ScaleRounding

_Path: TypeAlias = str | os.PathLike[str]
_Names: TypeAlias = str | Iterable[str]


def quantize_files(
    src: _Path,
    dst: _Path,
    *,
    format: DTypeLike | None = None,
    scale: str | None = None,
    scale_rounding: ScaleRounding | None = None,
    search: bool = False,
    include: _Names = (),
    exclude: _Names = (),
    layout: str | None = None,
    activations: str | None = None,
    column: _Names = (),
    kind: str | None = None,
    update: bool = False,
    force: bool = False,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Quantize the float tensors of a file, a dataset or a model, and write them to ``dst``.

    This is the command ``fp8ufuncs quantize SRC DST`` as a function. Each keyword is the flag of
    the same name, and error messages name the flags. The data is converted a piece at a time, so
    it need not fit in memory. Tensors that are not floats, or are quantized already, are copied.
    In a model, only the weights of linear layers are quantized.

    Parameters
    ----------
    src : str or path-like
        A .safetensors, .npy, .npz, .fvecs, HDF5 or Parquet file, a Zarr store, a folder of these, a
        model folder, or an address on the Hugging Face Hub such as ``"hf://ORG/NAME"``.
    dst : str or path-like
        A name that ends in .safetensors, .parquet, .h5, .zarr, .npy or .npz. If ``src`` is a
        folder, any other name makes a folder.
    format : dtype or str, optional
        The format to round to, by default ``"e4m3fn"``. It may also be the name of a scheme that
        has its own blocks and scales, such as ``"mxfp4"`` or ``"nvfp4"``, as in ``quantize``.
    scale : str, optional
        Which values share a scale, which is the factor that brings them into the format's range:
        ``"row"``, ``"tensor"``, a block such as ``"block:128x128"``, ``"mx"`` for a power of two
        for every 32 values, or ``"none"``. The default is ``"row"``, or ``"none"`` if ``dst`` is
        .npy or .npz, since those cannot hold scales.
    scale_rounding : {"floor", "ceil", "even"}, optional
        How to choose scales that are powers of two, as in ``quantize``. The default is ``"floor"``.
    search : bool, default False
        Whether to try several scales for each block and keep the best, which takes longer.
    include : str or iterable of str, optional
        Patterns such as ``"*.q_proj"``. Only the tensors whose names match one are quantized.
    exclude : str or iterable of str, optional
        Patterns for the names of tensors that are to be left alone.
    layout : {"compressed-tensors", "fine-grained", "gpt-oss"}, optional
        For a model, the convention by which its scales are named and described. The default is
        ``"compressed-tensors"``, or ``"gpt-oss"`` for a gpt-oss model in ``"mxfp4"``.
    activations : {"dynamic", "none"}, optional
        For a model, whether its config tells servers to quantize the inputs of its layers too. The
        default is ``"dynamic"`` for fp8, and otherwise ``"none"``.
    column : str or iterable of str, optional
        The names of the only columns, datasets or tensors to read.
    kind : {"safetensors", "parquet", "hdf5"}, optional
        If ``dst`` is a folder, the kind of file to write in it. The default is ``"safetensors"``.
    update : bool, default False
        For a folder, whether to convert only the files that are new or changed. Nothing is deleted.
    force : bool, default False
        Whether to replace ``dst`` if it exists. A folder is replaced with all that is in it.
    scheduler : str, optional
        The address of a Dask scheduler to do the work, or ``"local"`` to start workers here.

    Returns
    -------
    dict
        The summary that the command prints with ``--json``. ``"tensors"`` gives the dtype, the size
        in bytes and the fields of an ``ErrorReport`` for each tensor, by name. ``"total"`` gives
        the figures for all of them, and any warnings in its ``"notes"``.

    Raises
    ------
    ValueError
        If an option is not valid or does not suit the source. Its subclass ``FileFormatError``
        means that the source is damaged, or holds something that cannot be converted.
    OSError
        If a file cannot be read or written, or ``dst`` exists and neither ``force`` nor ``update``
        is set.
    TypeError
        If an option has the wrong type.
    ModuleNotFoundError
        If a library that is needed is not installed, such as pyarrow for Parquet.

    See Also
    --------
    load : Open the result.
    dequantize_files, requantize_files : Convert files that are quantized already.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.save(f"{folder}/x.npy", np.linspace(-1, 1, 256, dtype=np.float32).reshape(4, 64))
    ...     summary = f8.quantize_files(f"{folder}/x.npy", f"{folder}/x.safetensors")
    >>> summary["tensors"]["x"]["dtype"], summary["tensors"]["x"]["block"]
    ('fp8_e4m3fn', [1, 64])
    >>> summary["total"]["original_bytes"], summary["total"]["bytes"]
    (1024, 272)
    """
    return _run("quantize", **locals())


def dequantize_files(
    src: _Path,
    dst: _Path,
    *,
    dtype: DTypeLike = "float32",
    bare_codes: bool = False,
    column: _Names = (),
    kind: str | None = None,
    update: bool = False,
    force: bool = False,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Turn the quantized tensors of a file, a dataset or a model back into wider floats.

    This is the command ``fp8ufuncs dequantize SRC DST`` as a function. Each keyword is the flag of
    the same name, and error messages name the flags. Each code (a value of 8, 6 or 4 bits) is
    multiplied by its scale. Tensors that are not quantized are copied.

    Parameters
    ----------
    src : str or path-like
        The quantized file, folder or model, of any kind that ``quantize_files`` reads.
    dst : str or path-like
        The file or folder to write, of any kind that ``quantize_files`` writes.
    dtype : dtype or str, default "float32"
        float16, bfloat16, float32 or float64. ``"original"`` means the type that ``quantize_files``
        recorded, or else float32. ``"model"`` means the type that a model's config names.
    bare_codes : bool, default False
        Whether to take fp8 codes as plain values, unless this package wrote scales for them.
        Without this, codes whose scales cannot be accounted for are refused.
    column : str or iterable of str, optional
        The names of the only columns, datasets or tensors to read.
    kind : {"safetensors", "parquet", "hdf5"}, optional
        If ``dst`` is a folder, the kind of file to write in it. The default is ``"safetensors"``.
    update : bool, default False
        For a folder, whether to convert only the files that are new or changed. Nothing is deleted.
    force : bool, default False
        Whether to replace ``dst`` if it exists. A folder is replaced with all that is in it.
    scheduler : str, optional
        The address of a Dask scheduler to do the work, or ``"local"`` to start workers here.

    Returns
    -------
    dict
        The summary that the command prints with ``--json``, as ``quantize_files`` describes it.

    Raises
    ------
    ValueError
        If an option is not valid or does not suit the source. Its subclass ``FileFormatError``
        means that the source is damaged, or holds something that cannot be converted.
    OSError
        If a file cannot be read or written, or ``dst`` exists and neither ``force`` nor ``update``
        is set.
    TypeError
        If an option has the wrong type.
    ModuleNotFoundError
        If a library that is needed is not installed, such as pyarrow for Parquet.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     f8.save(f"{folder}/q.safetensors", {"x": f8.quantize([1, 2, 7], f8.fp8_e4m3fn)})
    ...     summary = f8.dequantize_files(f"{folder}/q.safetensors", f"{folder}/x.npy")
    ...     print(np.load(f"{folder}/x.npy"))
    [1. 2. 7.]
    """
    return _run("dequantize", **locals())


def requantize_files(
    src: _Path,
    dst: _Path,
    *,
    format: DTypeLike | None = None,
    layout: str | None = None,
    scale_rounding: ScaleRounding | None = None,
    search: bool = False,
    bare_codes: bool = False,
    column: _Names = (),
    kind: str | None = None,
    update: bool = False,
    force: bool = False,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Change the format of quantized files, or the layout of a quantized model.

    This is the command ``fp8ufuncs requantize SRC DST`` as a function. Each keyword is the flag of
    the same name, and error messages name the flags. Give ``format``, ``layout`` or both. Some
    changes of format keep every value, as ``QuantizedArray.requantize`` explains.

    Parameters
    ----------
    src : str or path-like
        The quantized file, folder or model, of any kind that ``quantize_files`` reads.
    dst : str or path-like
        The file or folder to write, of any kind that ``quantize_files`` writes.
    format : dtype or str, optional
        The new format, such as ``"e4m3fnuz"``, or the name of a scheme, such as ``"nvfp4"``.
    layout : {"compressed-tensors"}, optional
        For a model, the new convention by which its scales are named and described. This changes
        none of its codes (the values of 8, 6 or 4 bits that the scales multiply).
    scale_rounding : {"floor", "ceil", "even"}, optional
        How to choose scales that are powers of two, as in ``quantize``. The default here is
        ``"ceil"``, which clips no value.
    search : bool, default False
        Whether to try several scales for each block and keep the best, which takes longer.
    bare_codes : bool, default False
        Whether to take fp8 codes as plain values, unless this package wrote scales for them.
        Without this, codes whose scales cannot be accounted for are refused.
    column : str or iterable of str, optional
        The names of the only columns, datasets or tensors to read.
    kind : {"safetensors", "parquet", "hdf5"}, optional
        If ``dst`` is a folder, the kind of file to write in it. The default is ``"safetensors"``.
    update : bool, default False
        For a folder, whether to convert only the files that are new or changed. Nothing is deleted.
    force : bool, default False
        Whether to replace ``dst`` if it exists. A folder is replaced with all that is in it.
    scheduler : str, optional
        The address of a Dask scheduler to do the work, or ``"local"`` to start workers here.

    Returns
    -------
    dict
        The summary that the command prints with ``--json``, as ``quantize_files`` describes it.

    Raises
    ------
    ValueError
        If an option is not valid or does not suit the source. Its subclass ``FileFormatError``
        means that the source is damaged, or holds something that cannot be converted.
    OSError
        If a file cannot be read or written, or ``dst`` exists and neither ``force`` nor ``update``
        is set.
    TypeError
        If an option has the wrong type.
    ModuleNotFoundError
        If a library that is needed is not installed, such as pyarrow for Parquet.

    Examples
    --------
    >>> import tempfile
    >>> import fp8ufuncs as f8
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     old, new = f"{folder}/old.safetensors", f"{folder}/new.safetensors"
    ...     f8.save(old, {"x": f8.quantize([1, 2, 7], f8.fp8_e4m3fn)})
    ...     summary = f8.requantize_files(old, new, format="e4m3fnuz")
    >>> summary["tensors"]["x"]["dtype"], summary["total"]["max_error"]
    ('fp8_e4m3fnuz', 0.0)
    """
    return _run("requantize", **locals())


def _run(command: str, src: _Path, dst: _Path, **options: Any) -> dict[str, Any]:
    from ._pipeline import plans
    from ._pipeline.plans.choices import checked

    summary = getattr(plans, command)(Path(src), Path(dst), **checked(command, options))
    found: dict[str, Any] = json.loads(json.dumps(summary.as_dict()))  # tuples become lists
    return found
