"""Shares arrays with torch, JAX and ml_dtypes, without copying them."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._base.extras import needing
from ._base.known_dtypes import BFLOAT16, ML_DTYPES, as_array, format_of, required_format


def asarray(x: Any) -> NDArray[Any]:
    """View an array from torch, JAX or ml_dtypes as a NumPy array, without copying it.

    Parameters
    ----------
    x : array_like
        A torch tensor or a JAX array on the CPU, or anything else that ``np.asarray`` takes.

    Returns
    -------
    numpy.ndarray
        An array that shares memory with ``x``. A float8, float6 or float4 type becomes this
        package's dtype of the same format, and torch's bfloat16 becomes ``ml_dtypes.bfloat16``.

    Raises
    ------
    TypeError
        If ``x`` is on a GPU, is a sparse tensor, has masked items, or is a ``QuantizedArray``.

    See Also
    --------
    to_ml_dtypes, to_torch : The other direction.

    Examples
    --------
    >>> import ml_dtypes
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> theirs = np.array([0.5, 2.5], ml_dtypes.float8_e4m3fn)
    >>> ours = f8.asarray(theirs)
    >>> print(ours.dtype, np.shares_memory(ours, theirs))
    fp8_e4m3fn True
    """
    if (jax := sys.modules.get("jax")) and isinstance(x, jax.Array):
        for device in x.devices():
            if device.platform != "cpu":
                raise TypeError(f"the array is on {device}: use jax.device_get first")
    return as_array(x)


def to_ml_dtypes(q: Any) -> NDArray[Any]:
    """View an fp8, fp6 or fp4 array with the matching type of ml_dtypes, which JAX and ONNX take.

    Parameters
    ----------
    q : array_like
        An array of an fp8, fp6 or fp4 dtype, from any library that ``asarray`` takes.

    Returns
    -------
    numpy.ndarray
        A view of ``q``. It is a copy only if the unused high bits of an fp6 or fp4 byte are set,
        because ml_dtypes would misread such a byte.

    Raises
    ------
    TypeError
        If ``q`` is not fp8, fp6 or fp4, or is on a GPU.

    See Also
    --------
    asarray : The other direction.

    Examples
    --------
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> theirs = f8.to_ml_dtypes(np.array([0.5, 2.5], f8.fp8_e4m3fn))
    >>> print(theirs.dtype, theirs.tolist())
    float8_e4m3fn [0.5, 2.5]
    """
    array = asarray(q)
    if (fmt := required_format(array.dtype)) not in ML_DTYPES:
        raise TypeError(f"ml_dtypes has no {fmt.suffix} format: convert to one that it has")
    if fmt.is_narrow and array.view(np.uint8).max(initial=0) > fmt.code_mask:
        return array.astype(ML_DTYPES[fmt])
    view: NDArray[Any] = array.view(ML_DTYPES[fmt])
    return view


def to_torch(q: Any) -> Any:
    """View an array as a torch tensor, without copying it.

    torch has no read-only tensors. If the array is read-only, as those from ``load`` are, torch
    warns, and you must not write to the tensor.

    Parameters
    ----------
    q : array_like
        An array of fp8, of bfloat16, or of any NumPy type that torch has too.

    Returns
    -------
    torch.Tensor
        A tensor on the CPU that shares memory with ``q``.

    Raises
    ------
    TypeError
        If torch has no such type. It has none for fp6, fp4, ``fp8_e4m3``, ``fp8_e3m4`` or
        ``fp8_e4m3b11fnuz``.
    ValueError
        If ``q`` has a negative stride, as ``q[::-1]`` does.
    ModuleNotFoundError
        If torch is not installed.

    See Also
    --------
    asarray : The other direction.

    Examples
    --------
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> tensor = f8.to_torch(np.array([0.5, 2.5], f8.fp8_e4m3fn))
    >>> tensor.dtype, tensor.tolist()
    (torch.float8_e4m3fn, [0.5, 2.5])
    """
    with needing("torch"):
        import torch

    array = asarray(q)
    if min(array.strides, default=0) < 0:
        raise ValueError("torch has no negative strides, so it cannot share this: use .copy()")
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    if not (fmt := format_of(array.dtype)):
        return torch.from_numpy(array)
    if not (dtype := getattr(torch, fmt.foreign_name or fmt.name, None)):
        raise TypeError(f"torch has no {fmt.suffix} format: convert to one that it has")
    return torch.from_numpy(array.view(np.uint8)).view(dtype)
