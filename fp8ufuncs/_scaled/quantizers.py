"""Turns the choices of a `Scheme` into the parameters and tables that the kernels take."""

from functools import lru_cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from .._base.formats import Format
from .._base.known_dtypes import DTYPES, ML_DTYPES, Descriptor, format_of
from .._base.modes import Mode, Rounding
from .._dtypes.conversions import converter_for
from .._dtypes.converter import Converter
from .._native.engine import DefaultModes
from .._native.parameters import Table
from .arithmetic import Order
from .block_kernels import Quantizer
from .flat import FLOAT32, FLOAT64
from .named import E8M0, NAMED_SCHEMES, TWO_LEVEL

# How far each scale that a search tries is from the plain one. For NVFP4's type of scale a step is
# one code, and for the others it is a sixteenth of the plain scale.
_USUAL_STEPS = (0, *range(-8, 0), *range(1, 16))
_SEARCH_STEPS = {E8M0: (0, -8, 16), TWO_LEVEL: (0, -2, -1, *range(1, 7))}
# By format and type of scale, the length of block for which a kernel packs codes as it makes them.
_SHORT_LENGTHS = {
    (each.format, each.scale_dtype): each.length
    for each in NAMED_SCHEMES.values()
    if each.format.is_narrow
}


def _bits_of(**values: Any) -> dict[str, int]:
    with DefaultModes():
        return {name: int(np.float32(value).view(np.uint32)) for name, value in values.items()}


@lru_cache(256)
def quantizer_for(
    dtype: Descriptor,
    fmt: Format,
    rounding: Rounding | None,
    scale_dtype: Descriptor,
    scale_rounding: str | None,
    max_value: float | None,
    tensor_scale: float | None,
    order: Order,
    min_absmax: float,
) -> Quantizer:
    quotients = FLOAT64 if dtype == FLOAT64 else FLOAT32
    encoder = converter_for(quotients, DTYPES[fmt], rounding, "saturate_finite")
    assert encoder
    finfo: Any = ml_dtypes.finfo
    info = finfo(ML_DTYPES[ours] if (ours := format_of(scale_dtype)) else scale_dtype)
    reach = max_value or fmt.largest_value
    rule = _bits_of(
        max_value=reach,
        least=info.smallest_normal,
        largest=info.max,
        tensor_scale=tensor_scale or 0,
        least_peak=min_absmax,
    )
    rule |= {
        "dropped_bits": 23 - info.nmant,
        "upward": scale_rounding == "ceil",
        "half_step": (scale_rounding == "even") << 22 - fmt.mantissa_bits,
        "spoils": not fmt.has_nan,
        "gives_factors": False,
        **order._asdict(),
    }
    grid = _bits_of(least_normal=2.0**fmt.least_exponent, limit=fmt.values[_last_code(fmt, reach)])
    grid["mantissa_bits"] = fmt.mantissa_bits
    short_length = 0 if max_value else _SHORT_LENGTHS.get((fmt, scale_dtype), 0)
    steps = _SEARCH_STEPS.get(scale_dtype, _USUAL_STEPS)
    return Quantizer(dtype, encoder, rule, grid, steps, short_length)


def _last_code(fmt: Format, max_value: float) -> int:
    """The code of the largest value that is not above `max_value`."""
    return int(np.count_nonzero(fmt.values[: fmt.sign_bit] <= max_value)) - 1


def recoding(source: Format, codes: NDArray[Any]) -> Converter:
    """A converter that looks up each code of the format `source` in the table `codes`."""
    table, dtype = Table(codes), DTYPES[source]
    return Converter(dtype, codes.dtype, Mode(), table.kernel, table, read_as=dtype)


@lru_cache(256)
def clipper_for(fmt: Format, max_value: float) -> Converter:
    """A converter that lowers the magnitude of each finite code to at most `max_value`."""
    codes = np.arange(256, dtype=np.uint8)
    is_past = np.isfinite(fmt.values) & (np.abs(fmt.values) > max_value)
    codes[is_past] = codes[is_past] & fmt.sign_bit | _last_code(fmt, max_value)
    return recoding(fmt, codes.view(DTYPES[fmt]))
