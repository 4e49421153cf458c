"""The dtypes that we know, and which of them hold one of our formats."""

import math
import sys
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .formats import FORMATS, Format

Descriptor: TypeAlias = np.dtype[Any]
DType: TypeAlias = type[np.dtype[Any]]

BFLOAT16: Descriptor = np.dtype(ml_dtypes.bfloat16)
WIDE_FLOATS = [np.dtype(np.float16), BFLOAT16, np.dtype(np.float32), np.dtype(np.float64)]
# Each C type has its own DType, though some have one size: long and long long, for example.
BUILTIN_NUMBERS = [np.dtype(character) for character in "?bBhHiIlLqQefdgFDG"]

_BY_FOREIGN_NAME = {fmt.foreign_name: fmt for fmt in FORMATS.values() if fmt.foreign_name}
_BY_ANY_NAME = FORMATS | _BY_FOREIGN_NAME | {fmt.name: fmt for fmt in FORMATS.values()}
ML_DTYPES = {fmt: np.dtype(getattr(ml_dtypes, name)) for name, fmt in _BY_FOREIGN_NAME.items()}
DTYPES: dict[Format, Descriptor] = {}

_formats: dict[DType, Format] = {type(descriptor): fmt for fmt, descriptor in ML_DTYPES.items()}


def add(fmt: Format, descriptor: Descriptor) -> None:
    DTYPES[fmt] = descriptor
    _formats[type(descriptor)] = fmt


def format_of(dtype: Descriptor | DType) -> Format | None:
    """The format of one of our dtypes or of ml_dtypes' twin."""
    return _formats.get(dtype if isinstance(dtype, type) else type(dtype))


def required_format(dtype: Descriptor | DType) -> Format:
    fmt = format_of(dtype)
    if fmt is None:
        raise TypeError(f"expected an fp8 dtype, such as fp8_e4m3fn, or fp6 or fp4, not {dtype}")
    return fmt


def narrow_format(dtype: Descriptor) -> Format | None:
    """That of a dtype whose codes have fewer than 8 bits."""
    fmt = format_of(dtype)
    return fmt if fmt and fmt.is_narrow else None


def nbytes(dtype: Descriptor, shape: tuple[int, ...]) -> int:
    """The size of such an array in a file."""
    return math.prod(shape) * dtype.itemsize


def dtype_named(name: str) -> Descriptor | None:
    """One of our formats or a wider float, in any case, with or without a library's prefix."""
    name = name.lower().removeprefix("torch.")
    if fmt := _BY_ANY_NAME.get(name):
        return DTYPES[fmt]
    return next((dtype for dtype in WIDE_FLOATS if dtype.name == name), None)


def wide_float_named(name: object) -> Descriptor | None:
    """For a name from a file, which may be of any type."""
    dtype = dtype_named(str(name))
    return dtype if dtype is not None and dtype in WIDE_FLOATS else None


def as_dtype(given: DTypeLike) -> Descriptor:
    """Takes all that `np.dtype` and `dtype_named` do, and torch's dtypes by their names."""
    try:
        return np.dtype(given)
    except TypeError:
        name = str(given)
        if (found := dtype_named(name)) is not None:
            return found
        if type(given).__module__ == "torch":
            return np.dtype(name.removeprefix("torch."))
        raise


def _from_torch(torch: Any, tensor: Any) -> Any:
    if tensor.device.type != "cpu":
        raise TypeError(f"the tensor is on {tensor.device}: use .cpu() first")
    if tensor.layout != torch.strided:
        raise TypeError(f"the tensor is {tensor.layout}: use .to_dense() first")
    tensor = tensor.detach().resolve_neg()
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(BFLOAT16)
    fmt = _BY_FOREIGN_NAME.get(str(tensor.dtype).removeprefix("torch."))
    return tensor.view(torch.uint8).numpy().view(DTYPES[fmt]) if fmt else tensor.numpy()


def as_array(x: ArrayLike) -> NDArray[Any]:
    """An array, with torch's and ml_dtypes' float8 types viewed as ours."""
    if type(x) is not np.ndarray:
        if (torch := sys.modules.get("torch")) and isinstance(x, torch.Tensor):
            x = _from_torch(torch, x)
        elif np.ma.is_masked(x):
            raise TypeError("the mask would be ignored: use .filled(np.nan) or .compressed() first")
    array = np.asarray(x)
    fmt = format_of(array.dtype)
    return array.view(DTYPES[fmt]) if fmt and array.dtype is not DTYPES[fmt] else array


def check_out(out: object, shape: tuple[int, ...], dtype: Descriptor | None = None) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    if dtype is not None and out.dtype != dtype:
        raise TypeError(f"out must have the dtype {dtype}, not {out.dtype}")
    if out.shape != shape:
        raise ValueError(f"out must have the shape {shape}, not {out.shape}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
