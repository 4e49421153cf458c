"""The same memory as another library's array."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._base.extras import needing
from ._base.known_dtypes import BFLOAT16, ML_DTYPES, as_array, format_of, required_format


def asarray(x: Any) -> NDArray[Any]:
    """A NumPy array that shares memory with a torch, JAX or ml_dtypes one on the CPU.

    float8, float6 and float4 types become ours, and torch's bfloat16 becomes ml_dtypes'.
    """
    if (jax := sys.modules.get("jax")) and isinstance(x, jax.Array):
        for device in x.devices():
            if device.platform != "cpu":
                raise TypeError(f"the array is on {device}: use jax.device_get first")
    return as_array(x)


def to_ml_dtypes(q: Any) -> NDArray[Any]:
    """A view of an fp8, fp6 or fp4 array with ml_dtypes' type, which JAX and ONNX take.

    If a byte has bits set above its code, ml_dtypes would misread it, so the result is a copy.
    """
    array = asarray(q)
    if (fmt := required_format(array.dtype)) not in ML_DTYPES:
        raise TypeError(f"ml_dtypes has no {fmt.suffix} format: convert to one that it has")
    if fmt.is_narrow and array.view(np.uint8).max(initial=0) > fmt.code_mask:
        return array.astype(ML_DTYPES[fmt])
    view: NDArray[Any] = array.view(ML_DTYPES[fmt])
    return view


def to_torch(q: Any) -> Any:
    """A tensor that shares memory with an array of fp8, bfloat16 or any type that torch has."""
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
