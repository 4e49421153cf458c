"""Changes of format. Some keep every value, because only the exponent's bias differs."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.formats import Format
from .._base.known_dtypes import DTYPES, Descriptor
from .._dtypes.conversions import converter_for
from .._dtypes.converter import Converter
from .._native.engine import DefaultModes
from .blocks import Blocking, Shape
from .scheme import E8M0, ScaleRounding, Scheme, recoding


def requantizing_scheme(
    target: Format,
    block: Shape | None,
    scale_dtype: Descriptor,
    scale_rounding: ScaleRounding | None,
) -> Scheme:
    """Powers of two are rounded up by default, so that no value that fitted before is clipped."""
    if scale_rounding is None and scale_dtype == E8M0:
        scale_rounding = "ceil"
    return Scheme(
        target, None if block is None else Blocking(sizes=block), scale_dtype, scale_rounding
    )


def keeps_values(source: Format, target: Format) -> bool:
    same_fields = source.mantissa_bits == target.mantissa_bits
    return same_fields and source.largest_code <= target.largest_code


@cache
def recoder(source: Format, target: Format) -> Converter:
    """Keeps a number's bits. -0, NaN and Inf get the codes that `target` has for them."""
    values = np.ldexp(source.values, source.bias - target.bias)
    encoder = converter_for(values.dtype, DTYPES[target], None, "saturate_finite")
    assert encoder
    return recoding(source, encoder.convert(values)[0])


def rescaled(scales: NDArray[Any], source: Format, target: Format) -> NDArray[Any]:
    factor = np.float32(2.0 ** (target.bias - source.bias))
    wide: NDArray[Any] = scales.astype(
        np.float64 if scales.itemsize > 4 else np.float32, copy=False
    )
    with np.errstate(all="ignore"), DefaultModes():
        result = np.asarray(wide * factor).astype(scales.dtype, copy=False)
        is_exact = np.array_equal(result.astype(wide.dtype) / factor, wide, equal_nan=True)
    if not is_exact:
        raise OverflowError(
            f"{target.name} needs scales {factor:g} times as large, "
            f"which {scales.dtype} cannot hold"
        )
    return result
