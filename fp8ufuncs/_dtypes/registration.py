"""Importing this registers the dtypes and their casts."""

import sys
from contextlib import suppress

import numpy as np

from .._base import known_dtypes
from .._base.formats import FORMATS, Format
from .._native.methods import set_planner
from . import dtype_class
from .casts import cast_specs, plan_cast
from .codec import Codec
from .docstrings import describe
from .promotion import common_dtype
from .scalar import Float8


def _register(fmt: Format) -> type[Float8]:
    scalar = (codec := Codec(fmt)).scalar_type
    scalar.__doc__ = describe(fmt)
    known_dtypes.add(fmt, dtype_class.register(codec, cast_specs(fmt), common_dtype))
    np.sctypeDict[fmt.name] = scalar
    # NumPy guesses these fields of finfo as if every format kept its top exponent for Inf.
    limits = vars(np.finfo(scalar))
    limits["nexp"] = limits["iexp"] = fmt.exponent_bits
    limits["bits"] = fmt.bits
    limits["epsneg"] = scalar(2.0 ** max(-fmt.mantissa_bits - 1, fmt.unit_exponent))
    if fmt.largest_value < 10:  # NumPy computes this from a 10 in the format, which has none
        limits["resolution"] = scalar(10.0 ** -np.finfo(scalar).precision)
    # numpy.ma lists the limits of all types when it is imported, so it may have missed this one.
    if masked := sys.modules.get("numpy.ma.core"):
        info = np.finfo(scalar)
        masked.max_filler[scalar], masked.min_filler[scalar] = info.min, info.max
    register_dlpack = getattr(np.dtypes, "register_dlpack_dtype", None)  # NumPy 2.5
    if register_dlpack and fmt.dlpack_code:
        # ml_dtypes has claimed this DLPack code, so NumPy raises, and imports such arrays as
        # ml_dtypes' type. It can export ours all the same.
        with suppress(ValueError):
            register_dlpack((fmt.dlpack_code, fmt.bits), known_dtypes.DTYPES[fmt])
    return scalar


set_planner(None, plan_cast)
SCALAR_TYPES = {suffix: _register(fmt) for suffix, fmt in FORMATS.items()}
