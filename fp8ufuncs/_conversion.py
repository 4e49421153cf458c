"""Any conversion, in any rounding and overflow mode."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._base.known_dtypes import as_array, as_dtype, check_out, narrow_format
from ._base.modes import Overflow, Rounding, random_key
from ._dtypes.conversions import converter_for
from ._dtypes.converter import Converter
from ._native.loops import report


def convert(
    x: ArrayLike,
    dtype: DTypeLike,
    *,
    rounding: Rounding | None = None,
    overflow: Overflow = "nonfinite",
    rng: Any = None,
    out: NDArray[Any] | None = None,
) -> Any:
    """Convert between fp8, fp6, fp4, float16, bfloat16, float32, float64 and integers.

    Each value is rounded once. `rounding` is "nearest_even" (the default for a float `dtype`),
    "nearest_away", "toward_zero" (the default for an integer), "toward_positive",
    "toward_negative" or "stochastic", for which `rng` is whatever `np.random.default_rng` takes.

    `overflow` says what a value that is too large becomes:

    - "nonfinite": Inf if `dtype` has it, else NaN, with NumPy's warning;
    - "saturate": the largest finite value, as Inf does too;
    - "saturate_finite": the same, but Inf stays Inf or becomes NaN;
    - "raise": nothing, as the first such value is an OverflowError.

    fp6 and fp4 have no Inf or NaN, so every mode gives the largest value and differs only in what
    it reports. A NaN becomes a zero with NumPy's warning, or with "raise" an OverflowError.

    Integers are clamped to their range and NaN gives 0, unless `overflow` is "raise".
    If `x` has `dtype` already, its bits are kept, and without `out` it is itself returned.
    """
    array = x if type(x) is np.ndarray else as_array(x)
    converter = converter_for(array.dtype, dtype, rounding, overflow)  # type: ignore[arg-type]
    if out is not None:
        check_out(out, array.shape, as_dtype(dtype))
    if converter is None:
        dtype = as_dtype(dtype)
        if out is None and isinstance(x, np.ndarray | np.generic) and x.dtype == dtype:
            return x
        result = _same_bits(array, dtype, out)
    else:
        key = random_key(rng) if rounding == "stochastic" else 0
        if overflow == "raise":
            result = _convert_or_raise(converter, array, key, out)
        else:
            result, status = converter.convert(array, out, key)
            if status:
                report(status)
    return result if array is x or out is not None or isinstance(x, np.ndarray) else result[()]


def _same_bits(array: NDArray[Any], dtype: np.dtype[Any], out: NDArray[Any] | None) -> NDArray[Any]:
    if out is None:
        out = np.empty_like(array, dtype)
    # A ufunc on integers is safe from overlap, and leaves a signalling NaN alone.
    bits = [each.view(f"{each.dtype.byteorder}u{each.itemsize}") for each in (out, array)]
    if fmt := narrow_format(dtype):  # ml_dtypes would take a spare bit for a sign
        np.bitwise_and(bits[1], fmt.code_mask, out=bits[0])
    else:
        np.positive(bits[1], out=bits[0])
    return out


def _convert_or_raise(
    converter: Converter, array: NDArray[Any], key: int, out: NDArray[Any] | None
) -> NDArray[Any]:
    """An error leaves `out` as it was."""
    result, status = converter.convert(array, None, key)
    if not status:
        return result if out is None else _same_bits(result, converter.dtype, out)

    flat, start, end = array.reshape(-1), 0, array.size
    while end - start > 1:
        middle = (start + end) // 2
        _, status = converter.convert(flat[start:middle], None, key, start)
        start, end = (start, middle) if status else (middle, end)
    index = tuple(map(int, np.unravel_index(start, array.shape)))
    value = flat[start].item()
    raise OverflowError(
        f"{value} at index {index[0] if len(index) == 1 else index} does not fit {converter.dtype}"
    )
