"""Rounding that reports nothing, and the way that values and codes are written in messages."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._base.known_dtypes import WIDE_FLOATS, Descriptor, format_of
from .._base.modes import Overflow, Rounding
from .._dtypes.conversions import converter_for

_BYTE = np.dtype(np.uint8)


def rounded(
    x: NDArray[Any],
    dtype: DTypeLike,
    rounding: Rounding = "nearest_even",
    overflow: Overflow = "nonfinite",
) -> NDArray[Any]:
    """Does what `convert` does, but never warns, since overflow is often what is being checked."""
    converter = converter_for(x.dtype, dtype, rounding, overflow)  # type: ignore[arg-type]
    return converter.convert(x, None, 0)[0] if converter else x.astype(dtype, copy=False)


def widened(x: NDArray[Any]) -> NDArray[np.float64]:
    return rounded(x, np.float64)


def is_float(dtype: Descriptor) -> bool:
    return bool(format_of(dtype)) or np.dtype(dtype.type) in WIDE_FLOATS


def bits_of(x: NDArray[Any]) -> NDArray[Any]:
    return x.view(f"u{x.itemsize}")


def number(value: Any, dtype: Descriptor = _BYTE) -> str:
    """Writes a value with the fewest digits that identify it as a float32, or else as a float64."""
    return str(np.float32(value) if dtype.type is np.float32 else float(value))


def with_code(value: Any, code: int, dtype: Descriptor = _BYTE) -> str:
    return f"{code:0{2 * dtype.itemsize}X} ({number(value, dtype)})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
