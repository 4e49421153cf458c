"""Exact, fast floats of 8, 6 and 4 bits for NumPy.

Each format is a dtype, such as ``fp8_e4m3fn``, ``fp6_e2m3fn`` or ``fp4_e2m1fn``, that works with
``astype``, ufuncs and ``@``. These are the other places to start:

- ``convert`` casts with a choice of rounding and of overflow.
- ``quantize`` scales blocks of values to fit a format, and returns a ``QuantizedArray``.
- ``save``, ``load`` and ``load_model`` write and read files, and ``quantize_files`` converts them.
- ``gfx940``, ``gfx950``, ``gfx12``, ``ptx`` and ``mma`` model what GPUs compute.
- ``diagnose``, ``ulp_distance`` and ``testing`` help you to check a kernel's results.

Examples
--------
>>> import numpy as np
>>> import fp8ufuncs as f8
>>> np.array([0.1, 3.14, 400]).astype(f8.fp8_e4m3fn).tolist()
[0.1015625, 3.25, 384.0]
"""

import typing as _typing

from . import (  # noqa: F401  (`_ufuncs` comes first, to register the dtypes and their loops)
    _ufuncs,
    gfx12,
    gfx940,
    gfx942,
    gfx950,
    mma,
    ptx,
    runtime,
    testing,
)
from ._bulk import dequantize_files, quantize_files, requantize_files
from ._checking.diagnosis import diagnose
from ._checking.distance import ulp_distance
from ._checking.edges import edge_cases
from ._checking.explanation import Explanation
from ._config import show_config
from ._conversion import convert
from ._dtypes.registration import SCALAR_TYPES as _SCALAR_TYPES
from ._files import load, load_model, save
from ._io.errors import FileFormatError
from ._packing import pack, unpack
from ._scaled.accuracy import ErrorReport
from ._scaled.array import QuantizedArray, error_report, quantize
from ._scaled.joining import concatenate
from ._scaled.nearest import nearest
from ._sharing import asarray, to_ml_dtypes, to_torch
from ._statistics import absmax, argmax, argmin, code_counts, histogram, mean, std, sum, var
from ._ufuncs.extremes import fmaximum, fmaxnum, fmaxnum_ieee, fminimum, fminnum, fminnum_ieee
from ._version import __version__

# The scalar types are made at run time from the table of formats. A type checker takes a name as a
# type only if it sees a class statement, so each format is also declared here.
if _typing.TYPE_CHECKING:
    from ._dtypes.scalar import Float8 as _Float8

    class fp8_e4m3fnuz(_Float8): ...

    class fp8_e5m2fnuz(_Float8): ...

    class fp8_e4m3fn(_Float8): ...

    class fp8_e5m2(_Float8): ...

    class fp8_e4m3(_Float8): ...

    class fp8_e3m4(_Float8): ...

    class fp8_e4m3b11fnuz(_Float8): ...

    class fp8_e8m0fnu(_Float8): ...

    class fp6_e2m3fn(_Float8): ...

    class fp6_e3m2fn(_Float8): ...

    class fp4_e2m1fn(_Float8): ...

else:
    globals().update({scalar.__name__: scalar for scalar in _SCALAR_TYPES.values()})

__all__ = [
    "ErrorReport",
    "Explanation",
    "FileFormatError",
    "QuantizedArray",
    "__version__",
    "absmax",
    "argmax",
    "argmin",
    "asarray",
    "code_counts",
    "concatenate",
    "convert",
    "dequantize_files",
    "diagnose",
    "edge_cases",
    "error_report",
    "fmaximum",
    "fmaxnum",
    "fmaxnum_ieee",
    "fminimum",
    "fminnum",
    "fminnum_ieee",
    "fp4_e2m1fn",
    "fp6_e2m3fn",
    "fp6_e3m2fn",
    "fp8_e3m4",
    "fp8_e4m3",
    "fp8_e4m3b11fnuz",
    "fp8_e4m3fn",
    "fp8_e4m3fnuz",
    "fp8_e5m2",
    "fp8_e5m2fnuz",
    "fp8_e8m0fnu",
    "gfx12",
    "gfx940",
    "gfx942",
    "gfx950",
    "histogram",
    "load",
    "load_model",
    "mean",
    "mma",
    "nearest",
    "pack",
    "ptx",
    "quantize",
    "quantize_files",
    "requantize_files",
    "runtime",
    "save",
    "show_config",
    "std",
    "sum",
    "testing",
    "to_ml_dtypes",
    "to_torch",
    "ulp_distance",
    "unpack",
    "var",
]
