"""The dtypes that we know, and which of them hold one of our formats."""

import math
import sys
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .formats import FORMATS, Format

# As in NumPy's C API, a descriptor is a dtype, and a DType is the class of one.
Descriptor: TypeAlias = np.dtype[Any]
DType: TypeAlias = type[np.dtype[Any]]

BFLOAT16: Descriptor = np.dtype(ml_dtypes.bfloat16)
WIDE_FLOATS = [np.dtype(np.float16), BFLOAT16, np.dtype(np.float32), np.dtype(np.float64)]
# Each C type has its own DType class, even if two have the same size, as long and long long may.
BUILTIN_NUMBERS = [np.dtype(character) for character in "?bBhHiIlLqQefdgFDG"]

_BY_FOREIGN_NAME = {fmt.foreign_name: fmt for fmt in FORMATS.values() if fmt.foreign_name}
_BY_ANY_NAME = FORMATS | _BY_FOREIGN_NAME | {fmt.name: fmt for fmt in FORMATS.values()}
ML_DTYPES = {fmt: np.dtype(getattr(ml_dtypes, name)) for name, fmt in _BY_FOREIGN_NAME.items()}
DTYPES: dict[Format, Descriptor] = {}  # our own dtypes, which _dtypes/registration.py adds

_formats: dict[DType, Format] = {type(descriptor): fmt for fmt, descriptor in ML_DTYPES.items()}


def add(fmt: Format, descriptor: Descriptor) -> None:
    DTYPES[fmt] = descriptor
    _formats[type(descriptor)] = fmt


def format_of(dtype: Descriptor | DType) -> Format | None:
    """The format that a dtype holds, whether it is ours or ml_dtypes'. Any other gives None."""
    return _formats.get(dtype if isinstance(dtype, type) else type(dtype))


def required_format(dtype: Descriptor | DType) -> Format:
    fmt = format_of(dtype)
    if fmt is None:
        raise TypeError(f"expected an fp8 dtype, such as fp8_e4m3fn, or fp6 or fp4, not {dtype}")
    return fmt


def narrow_format(dtype: Descriptor) -> Format | None:
    """The format of an fp6 or fp4 dtype. Any other dtype gives None."""
    fmt = format_of(dtype)
    return fmt if fmt and fmt.is_narrow else None


def nbytes(dtype: Descriptor, shape: tuple[int, ...]) -> int:
    """The size in bytes of an array with this dtype and shape, if its codes are not packed."""
    return math.prod(shape) * dtype.itemsize


def dtype_named(name: str) -> Descriptor | None:
    """Our dtype, or the wider float, that a name such as "E5M2" or "torch.float16" means."""
    name = name.lower().removeprefix("torch.")
    if fmt := _BY_ANY_NAME.get(name):
        return DTYPES[fmt]
    return next((dtype for dtype in WIDE_FLOATS if dtype.name == name), None)


def wide_float_named(name: object) -> Descriptor | None:
    """The float of 16 bits or more that `name` means. It comes from a file, so may not be text."""
    dtype = dtype_named(str(name))
    return dtype if dtype is not None and dtype in WIDE_FLOATS else None


def as_dtype(given: DTypeLike) -> Descriptor:
    """Makes a dtype of anything that `np.dtype` or `dtype_named` takes, or of a torch dtype."""
    try:
        return np.dtype(given)
    except TypeError as error:
        name = str(given)
        if (found := dtype_named(name)) is not None:
            return found
        if type(given).__module__ == "torch":
            return np.dtype(name.removeprefix("torch."))
        raise TypeError(
            f"{error}. The formats of 8, 6 and 4 bits are {', '.join(FORMATS)}"
        ) from None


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
    """Makes an array of `x`. One in a format of torch or of ml_dtypes is viewed as our dtype."""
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
        raise ValueError("out is read-only: pass an array that can be written to, or leave it out")
