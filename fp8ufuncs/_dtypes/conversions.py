"""The fastest kernel for each pair of types and each mode of `convert`."""

from functools import lru_cache
from typing import Any

import numpy as np

from .._base.known_dtypes import WIDE_FLOATS, Descriptor, as_dtype, format_of
from .._base.modes import Mode, Overflow, Rounding
from .._native.parameters import AnyConversion, Encoding, Table
from .casts import ENCODERS, values_of_bytes
from .converter import Converter

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_DITHERS = {"f2": "dither_float16", "V2": "dither_bfloat16", "f4": "dither_float32"}


@lru_cache(1024)
def converter_for(
    source: Descriptor, dtype: Any, rounding: Rounding | None, overflow: Overflow
) -> Converter | None:
    """Returns None if the types differ only in byte order or library, so that a copy will do."""
    result = as_dtype(dtype)
    _require_number("convert from", source, "biu")
    _require_number("convert to", result, "iu")
    default: Rounding = "toward_zero" if result.kind in "iu" else "nearest_even"
    mode = Mode(default if rounding is None else rounding, overflow)
    if (format_of(source) or _native(source)) is (format_of(result) or _native(result)):
        return None
    if source.itemsize == 1 and not mode.stochastic:
        table = _table(source, _native(result), mode)
        return Converter(source, result, mode, table.kernel, table, read_as=source)
    return _computing(source, result, mode)


def _native(dtype: Descriptor) -> Descriptor:
    return np.dtype(f"{dtype.kind}{dtype.itemsize}" if dtype.kind in "iu" else dtype.type)


def _require_number(action: str, dtype: Descriptor, kinds: str) -> None:
    if not (
        format_of(dtype)
        or dtype.kind in kinds
        or any(dtype.type is each.type for each in WIDE_FLOATS)
    ):
        raise TypeError(
            f"cannot {action} {dtype}: the choices are fp8, fp6, fp4, float16, bfloat16, float32, "
            "float64 and integers"
        )


def _computing(source: Descriptor, result: Descriptor, mode: Mode) -> Converter:
    """Picks a kernel that computes each result, where `_table` would look it up."""
    read_as = _FLOAT32 if format_of(source) else _native(source)
    name, fmt = f"{read_as.kind}{read_as.itemsize}", format_of(result)
    if fmt and fmt.signed and mode.stochastic and name in _DITHERS:
        return Converter(source, result, mode, _DITHERS[name], Encoding(fmt, mode), read_as=read_as)
    if fmt and not mode.stochastic and (fmt.signed or mode.rounding == "nearest_even"):
        kernel, conversion = ENCODERS[name]
        encoding = Encoding(fmt, mode)
        return Converter(
            source, result, mode, kernel, encoding, read_as=read_as, conversion=conversion
        )
    parameters = AnyConversion(read_as, _native(result), mode)
    kernel = "shorten" if _can_shorten(read_as, result, mode) else "convert"
    return Converter(source, result, mode, kernel, parameters, read_as=read_as)


def _can_shorten(source: Descriptor, result: Descriptor, mode: Mode) -> bool:
    """Whether the quick kernel `shorten` can do this, in place of the general kernel `convert`."""
    if source not in WIDE_FLOATS or format_of(result) or result.itemsize > 4:
        return False
    # A float64 passes through a float32 that is rounded to odd, which needs two bits to spare.
    has_bits_to_spare = result.itemsize <= 2 and not mode.stochastic
    return source != _FLOAT64 or _native(result) == _FLOAT32 or has_bits_to_spare


def _table(source: Descriptor, result: Descriptor, mode: Mode) -> Table:
    """Converts each of the 256 values of a one-byte source, for a kernel to look up."""
    values = values_of_bytes(source)
    converter, results = _computing(_FLOAT64, result, mode), np.empty(256, result)
    status = [converter.convert(values[i : i + 1], results[i : i + 1])[1] for i in range(256)]
    return Table(results, np.array(status, np.uint8))
