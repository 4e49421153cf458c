"""The choices that turn values into codes and scales."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypeAlias, get_args

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._base.formats import FORMATS, Format
from .._base.known_dtypes import (
    BFLOAT16,
    DTYPES,
    ML_DTYPES,
    Descriptor,
    as_array,
    as_dtype,
    format_of,
    required_format,
)
from .._base.modes import ROUNDINGS, Mode, Rounding, check_choice
from .._dtypes.conversions import converter_for
from .._dtypes.converter import Converter
from .._native.engine import DefaultModes
from .._native.parameters import Table
from .block_kernels import Quantizer
from .blocks import Blocking, Shape, full_block
from .flat import FLOAT32, FLOAT64, native, working_dtype

ScaleRounding: TypeAlias = Literal["floor", "ceil"]
NanPolicy: TypeAlias = Literal["propagate", "raise"]

_NAN_POLICIES = get_args(NanPolicy)
_POWERS = FORMATS["e8m0fnu"]
E8M0 = DTYPES[_POWERS]
SCALE_DTYPES = (FLOAT32, BFLOAT16, np.dtype(np.float16), E8M0)
BYTES_AS_SCALES = "If they are e8m0 codes, pass them as uint8 with .view(f8.fp8_e8m0fnu)"


def code_format(dtype: Descriptor) -> Format:
    fmt = required_format(dtype)
    if not fmt.signed:
        raise TypeError(f"{fmt.name} has no sign and no zero: it suits scales, not codes")
    return fmt


def scale_type(dtype: Descriptor) -> Descriptor:
    fmt = format_of(dtype)
    if (found := DTYPES[fmt] if fmt else dtype) not in SCALE_DTYPES:
        advice = f". {BYTES_AS_SCALES}" if dtype == np.uint8 else ""
        raise TypeError(
            f"scales must be float32, bfloat16, float16 or fp8_e8m0fnu, not {dtype}{advice}"
        )
    return found


@dataclass(frozen=True)
class Scheme:
    format: Format
    blocking: Blocking | None  # None where the codes have no scales
    scale_dtype: Descriptor = FLOAT32
    scale_rounding: ScaleRounding | None = None
    max_value: float | None = None
    rounding: Rounding | None = None
    refuses_nan: bool = False

    def __post_init__(self) -> None:
        if self.rounding is not None:
            check_choice("rounding", self.rounding, ROUNDINGS)
        if self.scale_rounding is not None:
            check_choice("scale_rounding", self.scale_rounding, get_args(ScaleRounding))
            if self.scale_dtype != E8M0:
                raise ValueError("scale_rounding is only for scale_dtype=fp8_e8m0fnu")
        least, largest = self.format.values[1], self.format.largest_value
        if self.max_value is not None and not least <= self.max_value <= largest:
            raise ValueError(
                f"max_value must be from {least:g} to {largest:g} for {self.format.name}, "
                f"not {self.max_value}"
            )

    def block_for(self, shape: Shape) -> Shape:
        assert self.blocking is not None
        return full_block(shape, self.blocking.trailing_sizes(shape))

    def quantizer(self, dtype: Descriptor) -> Quantizer:
        """For values of a wide float type. It serves every blocking."""
        scaling = self.scale_dtype, self.scale_rounding, self.max_value
        return _quantizer(dtype, self.format, self.rounding, *scaling)

    def stored_scales(self, scales: ArrayLike) -> NDArray[Any]:
        given, dtype = as_array(scales), self.scale_dtype
        working_dtype(native(given.dtype))
        # Kernels dump these scales as bytes. Wider integers are suspect unless all are powers of 2.
        is_integer = dtype == E8M0 and given.dtype.kind in "iu"
        if is_integer and (given.itemsize == 1 or np.any(given & (given - 1))):
            warnings.warn(
                f"{given.dtype} scales are taken as values, and rounded to powers of two. "
                + BYTES_AS_SCALES,
                stacklevel=3,
            )
        with np.errstate(all="ignore"), DefaultModes():
            stored = given.astype(dtype)
            if not np.all(np.isfinite(stored) & (stored > 0)):
                raise ValueError(f"scales must be finite and above zero as {dtype}")
        return stored

    def check_nan(self, values: NDArray[Any], codes: NDArray[Any], corner: Shape | int = 0) -> None:
        """`corner` is the place of the values in a larger array."""
        if self.refuses_nan and codes.size and np.isnan(codes.max()):
            index = np.unravel_index(np.argmax(np.isnan(codes)), codes.shape)
            place = tuple(np.add(index, corner).tolist())
            raise ValueError(f"the input has {values[index]} at index {place}")


def scheme_of(
    dtype: DTypeLike,
    axis: int | Sequence[int] | None,
    block: int | Sequence[int] | None,
    scale_dtype: DTypeLike,
    scale_rounding: ScaleRounding | None,
    max_value: float | None,
    scales: object,
    rounding: Rounding | None,
    nan_policy: NanPolicy,
) -> Scheme:
    """From the arguments of `quantize`."""
    if axis is not None and block is not None:
        raise ValueError("give axis or block, not both")
    if scales is not None and (max_value is not None or scale_rounding is not None):
        raise ValueError("max_value and scale_rounding choose scales, so do not give scales too")
    check_choice("nan_policy", nan_policy, _NAN_POLICIES)
    return Scheme(
        code_format(as_dtype(dtype)),
        Blocking(() if axis is None else axis, block),
        scale_type(as_dtype(scale_dtype)),
        scale_rounding,
        None if max_value is None else float(max_value),
        rounding,
        nan_policy == "raise",
    )


@lru_cache(256)
def _quantizer(
    dtype: Descriptor,
    fmt: Format,
    rounding: Rounding | None,
    scale_dtype: Descriptor,
    scale_rounding: ScaleRounding | None,
    max_value: float | None,
) -> Quantizer:
    quotients = FLOAT64 if dtype == FLOAT64 else FLOAT32
    encoder = converter_for(quotients, DTYPES[fmt], rounding, "saturate_finite")
    assert encoder
    finfo: Any = ml_dtypes.finfo
    info = finfo(ML_DTYPES[_POWERS] if scale_dtype == E8M0 else scale_dtype)
    limits = {
        "max_value": max_value or fmt.largest_value,
        "least": info.smallest_normal,
        "largest": info.max,
    }
    rule = {name: int(np.float32(value).view(np.uint32)) for name, value in limits.items()}
    rule |= {"dropped_bits": 23 - info.nmant, "upward": scale_rounding == "ceil"}
    return Quantizer(dtype, encoder, rule)


def recoding(source: Format, codes: NDArray[Any]) -> Converter:
    """Replaces each code of the format `source` with the one at its place in `codes`."""
    table, dtype = Table(codes), DTYPES[source]
    return Converter(dtype, codes.dtype, Mode(), table.kernel, table, read_as=dtype)


@lru_cache(256)
def clipper_for(fmt: Format, max_value: float) -> Converter:
    """Turns each finite code that is past `max_value` into the largest that is not."""
    codes = np.arange(256, dtype=np.uint8)
    is_past = np.isfinite(fmt.values) & (np.abs(fmt.values) > max_value)
    largest = np.count_nonzero(fmt.values[:128] <= max_value) - 1
    codes[is_past] = codes[is_past] & 0x80 | largest
    return recoding(fmt, codes.view(DTYPES[fmt]))
