"""The kinds of operand that GPU instructions take."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy import dtypes

from .._base.known_dtypes import DType


@dataclass(frozen=True)
class Register:
    """A kind of operand."""

    dtypes: tuple[DType, ...]  # the ufunc has a loop for each of these
    choose: Callable[[type], DType | None]  # which of them a given type is cast to, or None
    expected: str  # what it takes, in the words of an error message
    documented_as: str  # what it takes, in the words of a docstring
    advice: str = ""  # ends the error message


def _choose_float(given: type) -> DType | None:
    return dtypes.Float32DType if given in (int, float) or _fits(given, np.float32) else None


def _choose_bits(width: int, given: type) -> DType | None:
    """Accepts unsigned integers of up to `width` bytes, and signed ones of just that many.

    A signed integer stands for its bits, which widening it would change.
    """
    unsigned, signed = np.dtype(f"u{width}"), np.dtype(f"i{width}")
    if given is int or (issubclass(given, np.unsignedinteger) and _fits(given, unsigned.type)):
        return type(unsigned)
    return type(signed) if issubclass(given, np.integer) and np.dtype(given) == signed else None


def _choose_selector(given: type) -> DType | None:
    return dtypes.Int64DType if issubclass(given, int | np.integer | np.bool) else None


def _fits(given: type, wider: type) -> bool:
    return issubclass(given, np.generic) and np.can_cast(given, wider)


FLOAT = Register(
    (dtypes.Float32DType,),
    _choose_float,
    "float32, a narrower type or a Python number (the GPU sees float32: cast to it first)",
    "ndarray of float32 (or narrower), or float",
)
WORD = Register(
    (dtypes.UInt32DType, dtypes.Int32DType),
    partial(_choose_bits, 4),
    "uint32, int32 or a Python int",
    "ndarray of uint32 (or narrower) or int32, or int",
    ": convert a list or an array of int64 with np.array(words, np.uint32)",
)
# NumPy hands a ufunc's only input over as an int64 if it is a Python int.
LONE_HALF_WORD = Register(
    (dtypes.UInt16DType, dtypes.Int16DType, dtypes.Int64DType),
    partial(_choose_bits, 2),
    "uint16, int16 or a Python int",
    "ndarray of uint16, uint8 or int16, or int",
)
LONE_BYTE = Register(
    (dtypes.UInt8DType, dtypes.Int8DType, dtypes.Int64DType),
    partial(_choose_bits, 1),
    "uint8, int8 or a Python int",
    "ndarray of uint8 or int8, or int",
)
SELECTOR = Register(
    (dtypes.Int64DType,), _choose_selector, "an integer", "int or array_like of int"
)
