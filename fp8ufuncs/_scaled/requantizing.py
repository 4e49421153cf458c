"""Changes of format, and the cases in which they keep every value.

Values are kept if the new format has all those of the old one. They are also kept if it has them
but for a power of two, because the scales can then make up for that.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.formats import Format
from .._base.known_dtypes import DTYPES, Descriptor, required_format
from .._dtypes.conversions import converter_for
from .._dtypes.converter import Converter
from .._native.engine import DefaultModes
from .blocks import Blocking, Shape
from .flat import in_runs
from .named import E8M0, TWO_LEVEL, NamedScheme
from .packed import Codes, PackedCodes
from .quantizers import recoding
from .scheme import ScaleRounding, Scheme


def requantizing_scheme(
    target: Format | NamedScheme,
    block: Shape | None,
    scale_dtype: Descriptor,
    scale_rounding: ScaleRounding | None,
    search: bool = False,
) -> Scheme:
    """The new scheme. Scales that are powers of two round up by default, so nothing is clipped."""
    blocking = None if block is None else Blocking(sizes=block)
    if isinstance(target, NamedScheme):
        blocking, scale_dtype = target.blocking, target.scale_dtype
        target = target.format
    if scale_rounding is None and scale_dtype == E8M0:
        scale_rounding = "ceil"
    return Scheme(target, blocking, scale_dtype, scale_rounding, search=search)


def _exponent_shift(source: Format, target: Format) -> int:
    """By how many powers of two a code's value shrinks in the new format.

    Codes of 8 bits keep their bits, so their values follow the bias. Narrower ones keep values.
    """
    return 0 if source.is_narrow else target.bias - source.bias


@cache
def _has_room(source: Format, target: Format) -> bool:
    """Whether `target` has a code for every finite value of `source`, after `_exponent_shift`."""
    if source.is_narrow:
        return bool(np.isin(source.values, target.values).all())
    same_fields = source.mantissa_bits == target.mantissa_bits
    return same_fields and source.largest_code <= target.largest_code


def keeps_values(
    source: Format, shape: Shape, block: Shape, scale_dtype: Descriptor, scheme: Scheme
) -> bool:
    """Whether `recoder` and `rescaled` can move such an array to `scheme` with no rounding."""
    if scale_dtype == TWO_LEVEL and _exponent_shift(source, scheme.format):
        return False
    is_alike = (scheme.block_for(shape), scheme.scale_dtype) == (block, scale_dtype)
    return is_alike and _has_room(source, scheme.format)


@cache
def recoder(source: Format, target: Format) -> Converter:
    """Gives each code's counterpart in `target`. -0, NaN and Inf become what it has for them."""
    values = np.ldexp(source.values, -_exponent_shift(source, target))
    encoder = converter_for(values.dtype, DTYPES[target], None, "saturate_finite")
    assert encoder
    return recoding(source, encoder.convert(values)[0])


def recoded(codes: Codes, target: Format) -> Codes:
    converter = recoder(required_format(codes.dtype), target)
    if not isinstance(codes, PackedCodes):
        return converter.convert(codes)[0]
    if not target.is_narrow:
        unpacked = codes.unpacked()
        return converter.convert(unpacked, unpacked.view(DTYPES[target]))[0]
    runs = (converter.convert(each)[0] for each in in_runs(codes.flat()))
    return PackedCodes.of_runs(runs, DTYPES[target], codes.shape)


def rescaled(scales: NDArray[Any], source: Format, target: Format) -> NDArray[Any]:
    """The scales that make up for `_exponent_shift`, so that every value stays the same."""
    factor = np.float32(2.0 ** _exponent_shift(source, target))
    if source.is_narrow:  # fp6 and fp4 codes keep their values, so no scale changes
        return scales.copy()
    wide: NDArray[Any] = scales.astype(
        np.float64 if scales.itemsize > 4 else np.float32, copy=False
    )
    with np.errstate(all="ignore"), DefaultModes():
        result = np.asarray(wide * factor).astype(scales.dtype, copy=False)
        is_exact = np.array_equal(result.astype(wide.dtype) / factor, wide, equal_nan=True)
    if not is_exact:
        raise OverflowError(
            f"{target.name} needs scales {factor:g} times as large, "
            f"which {scales.dtype} cannot hold: dequantize first, and quantize the result"
        )
    return result
