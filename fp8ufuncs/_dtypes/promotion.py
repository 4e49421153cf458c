"""The type that holds both an fp8 format and another type."""

import itertools
from functools import cache
from types import NotImplementedType

import numpy as np

from .._base.known_dtypes import BFLOAT16, BUILTIN_NUMBERS, DType, format_of, required_format
from .._native.methods import PYTHON_COMPLEX, PYTHON_FLOAT, PYTHON_INT
from .dtype_class import ANY_FP8

FLOAT32: DType = np.dtypes.Float32DType
_BUILTINS = {type(descriptor): descriptor for descriptor in BUILTIN_NUMBERS}


@cache
def common_dtype(ours: DType, other: DType) -> DType | NotImplementedType:
    fmt = required_format(ours)
    if other in (PYTHON_INT, PYTHON_FLOAT) or format_of(other) is fmt:
        return ours
    if format_of(other):
        return FLOAT32
    if other is PYTHON_COMPLEX:
        return np.dtypes.Complex64DType
    if other is type(BFLOAT16):
        return other
    if other not in _BUILTINS:
        return NotImplemented
    if fmt.signed and other is np.dtypes.BoolDType:
        return ours
    if fmt.signed and other is np.dtypes.Float16DType:
        return other
    return type(np.promote_types(np.float32, _BUILTINS[other]))


def any_fp8_patterns(ufunc: np.ufunc) -> list[list[DType | None]]:
    """The patterns for a promoter that is to see every call with at least one fp8 input.

    NumPy compares the patterns that match in the order of registration, and fails if two match
    equally well. So those with more fp8 inputs come first.
    """
    inputs = itertools.product([ANY_FP8, None], repeat=ufunc.nin)
    return [[*each, *[None] * ufunc.nout] for each in inputs if ANY_FP8 in each]
