"""The choices that turn values into codes and scales."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypeAlias, get_args

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from .._base.formats import FORMATS, Format
from .._base.known_dtypes import BFLOAT16, OURS, THEIRS, Descriptor, format_of, required_format
from .._base.modes import ROUNDINGS, Mode, Rounding, check_choice
from .._dtypes.conversions import converter_for
from .._dtypes.converter import Converter
from .._native.parameters import Table
from .block_kernels import Quantizer
from .items import FLOAT32, FLOAT64

ScaleRounding: TypeAlias = Literal["floor", "ceil"]

_POWERS = FORMATS["e8m0fnu"]
E8M0 = OURS[_POWERS]
SCALE_DTYPES = (FLOAT32, BFLOAT16, np.dtype(np.float16), E8M0)
BYTES_AS_SCALES = "If they are e8m0 codes, pass them as uint8 with .view(f8.fp8_e8m0fnu)"


def code_format(dtype: Descriptor) -> Format:
    row = required_format(dtype)
    if not row.signed:
        raise TypeError(f"{row.name} has no sign and no zero: it suits scales, not codes")
    return row


def scale_type(dtype: Descriptor) -> Descriptor:
    row = format_of(dtype)
    if (found := OURS[row] if row else dtype) not in SCALE_DTYPES:
        advice = f". {BYTES_AS_SCALES}" if dtype == np.uint8 else ""
        raise TypeError(
            f"scales must be float32, bfloat16, float16 or fp8_e8m0fnu, not {dtype}{advice}"
        )
    return found


def largest_value(row: Format) -> float:
    return float(row.values[row.largest_code])


@dataclass(frozen=True)
class Recipe:
    format: Format
    scale_dtype: Descriptor = FLOAT32
    scale_rounding: ScaleRounding | None = None
    max_value: float | None = None
    rounding: Rounding | None = None

    def __post_init__(self) -> None:
        if self.rounding is not None:
            check_choice("rounding", self.rounding, ROUNDINGS)
        if self.scale_rounding is not None:
            check_choice("scale_rounding", self.scale_rounding, get_args(ScaleRounding))
            if self.scale_dtype != E8M0:
                raise ValueError("scale_rounding is only for scale_dtype=fp8_e8m0fnu")
        least, largest = self.format.values[1], largest_value(self.format)
        if self.max_value is not None and not least <= self.max_value <= largest:
            raise ValueError(
                f"max_value must be from {least:g} to {largest:g} for {self.format.name}, "
                f"not {self.max_value}"
            )


@lru_cache(256)
def quantizer_for(recipe: Recipe, dtype: Descriptor) -> Quantizer:
    quotients = FLOAT64 if dtype == FLOAT64 else FLOAT32
    encoder = converter_for(quotients, OURS[recipe.format], recipe.rounding, "saturate_finite")
    assert encoder
    finfo: Any = ml_dtypes.finfo
    info = finfo(THEIRS[_POWERS] if recipe.scale_dtype == E8M0 else recipe.scale_dtype)
    limits = {
        "max_value": recipe.max_value or largest_value(recipe.format),
        "least": info.smallest_normal,
        "largest": info.max,
    }
    rule = {name: int(np.float32(value).view(np.uint32)) for name, value in limits.items()}
    rule |= {"dropped_bits": 23 - info.nmant, "upward": recipe.scale_rounding == "ceil"}
    return Quantizer(dtype, encoder, rule)


def recoding(source: Format, codes: NDArray[Any]) -> Converter:
    """Replaces each code of the format `source` with the one at its place in `codes`."""
    table, dtype = Table(codes), OURS[source]
    return Converter(dtype, codes.dtype, Mode(), table.kernel, table, read_as=dtype)


@lru_cache(256)
def clipper_for(row: Format, max_value: float) -> Converter:
    """Turns each finite code that is past `max_value` into the largest that is not."""
    codes = np.arange(256, dtype=np.uint8)
    is_past = np.isfinite(row.values) & (np.abs(row.values) > max_value)
    largest = np.count_nonzero(row.values[:128] <= max_value) - 1
    codes[is_past] = codes[is_past] & 0x80 | largest
    return recoding(row, codes.view(OURS[row]))
