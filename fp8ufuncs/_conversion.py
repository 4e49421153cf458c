"""Any conversion, in any rounding and overflow mode."""

from __future__ import annotations

from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._base.known_dtypes import as_array, as_dtype, check_out, narrow_format
from ._base.modes import Overflow, Rounding, random_key
from ._dtypes.conversions import converter_for
from ._dtypes.converter import Converter
from ._native.loops import report

_Scalar = TypeVar("_Scalar", bound=np.generic)


@overload
def convert(
    x: NDArray[Any],
    dtype: type[_Scalar] | np.dtype[_Scalar],
    *,
    rounding: Rounding | None = None,
    overflow: Overflow = "nonfinite",
    rng: Any = None,
    out: NDArray[Any] | None = None,
) -> NDArray[_Scalar]: ...
@overload
def convert(
    x: ArrayLike,
    dtype: DTypeLike,
    *,
    rounding: Rounding | None = None,
    overflow: Overflow = "nonfinite",
    rng: Any = None,
    out: NDArray[Any] | None = None,
) -> Any: ...
def convert(
    x: ArrayLike,
    dtype: DTypeLike,
    *,
    rounding: Rounding | None = None,
    overflow: Overflow = "nonfinite",
    rng: Any = None,
    out: NDArray[Any] | None = None,
) -> Any:
    """Convert values to another dtype, with a choice of how to round and how to overflow.

    This converts between fp8, fp6, fp4, float16, bfloat16, float32, float64 and the integers. Each
    value is rounded exactly once. No scale is applied: for that, use ``quantize``.

    Parameters
    ----------
    x : array_like
        The values. A torch tensor on the CPU is taken as it is.
    dtype : dtype or str
        The type of the result, such as ``f8.fp8_e4m3fn``, ``"e4m3fn"`` or ``np.float16``.
    rounding : str, optional
        Where a value goes if it lies between two values of ``dtype``:

        - ``"nearest_even"``, the default for floats: to the nearer one, and in a tie to the one
          whose last bit is 0.
        - ``"nearest_away"``: to the nearer one, and in a tie away from zero.
        - ``"toward_zero"``, the default for integers: to the one that is nearer to zero.
        - ``"toward_positive"`` or ``"toward_negative"``: to the higher one, or to the lower one.
        - ``"stochastic"``: to either, at random, so that the result is right on average.
    overflow : str, default "nonfinite"
        What becomes of a value that is too large for ``dtype``:

        - ``"nonfinite"``: it becomes Inf, or NaN if ``dtype`` has no Inf. As in IEEE 754, a
          rounding that points toward zero stops at the largest finite value instead.
        - ``"saturate"``: it becomes the largest finite value of its sign, and so does Inf.
        - ``"saturate_finite"``: the same, but Inf stays Inf, or becomes NaN if there is no Inf.
        - ``"raise"``: it is an error.

        fp6, fp4 and integers have no Inf or NaN. In every mode but ``"raise"``, values are clamped
        to their range, and NaN becomes zero.
    rng : int or numpy.random.Generator, optional
        The seed or generator for stochastic rounding. It may be anything that
        ``np.random.default_rng`` takes. By default, each call gives other results.
    out : numpy.ndarray, optional
        An array with the shape of ``x`` and the type ``dtype``, into which the result is written.

    Returns
    -------
    numpy.ndarray or scalar
        The converted values, or a scalar if ``x`` is one. If ``x`` has the type ``dtype`` already,
        its bits are kept, and without ``out`` the result is ``x`` itself.

    Raises
    ------
    TypeError
        If ``x`` or ``dtype`` is of another type, such as complex, or ``out`` has the wrong dtype.
    ValueError
        If ``rounding`` or ``overflow`` is none of the choices, or ``out`` has the wrong shape.
    OverflowError
        If ``overflow`` is ``"raise"`` and a value does not fit. The message names the first such
        value, and ``out`` is left as it was.

    Warns
    -----
    RuntimeWarning
        If a float overflows in the mode ``"nonfinite"``, or if fp6 or fp4 loses a NaN or an Inf
        that it was not asked to saturate. ``np.errstate`` controls these warnings.

    Examples
    --------
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> x = np.array([1.1, -1.1, 1000], np.float32)
    >>> f8.convert(x, f8.fp8_e4m3fn, overflow="saturate").tolist()
    [1.125, -1.125, 448.0]
    >>> f8.convert(x, "e5m2", rounding="toward_zero").tolist()
    [1.0, -1.0, 896.0]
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
    """Copies an array into a dtype that differs at most in its byte order or its library."""
    if out is None:
        out = np.empty_like(array, dtype)
    # A ufunc on integers is safe from overlap, and leaves a signalling NaN alone.
    bits = [each.view(f"{each.dtype.byteorder}u{each.itemsize}") for each in (out, array)]
    if fmt := narrow_format(dtype):  # ml_dtypes would misread an unused high bit as a sign
        np.bitwise_and(bits[1], fmt.code_mask, out=bits[0])
    else:
        np.positive(bits[1], out=bits[0])
    return out


def _convert_or_raise(
    converter: Converter, array: NDArray[Any], key: int, out: NDArray[Any] | None
) -> NDArray[Any]:
    """Converts into a new array first, so that an error leaves `out` as it was."""
    result, status = converter.convert(array, None, key)
    if not status:
        return result if out is None else _same_bits(result, converter.dtype, out)

    # The kernel reports only that some value does not fit, so bisect to find the first.
    flat, start, end = array.reshape(-1), 0, array.size
    while end - start > 1:
        middle = (start + end) // 2
        _, status = converter.convert(flat[start:middle], None, key, start)
        start, end = (start, middle) if status else (middle, end)
    index = tuple(map(int, np.unravel_index(start, array.shape)))
    value = flat[start].item()
    raise OverflowError(
        f"{value} at index {index[0] if len(index) == 1 else index} does not fit {converter.dtype}"
        ': change such values, or allow them with overflow="saturate"'
    )
