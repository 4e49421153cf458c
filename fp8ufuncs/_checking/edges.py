"""The inputs on which conversions differ."""

from __future__ import annotations

import itertools
import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._base.formats import Format
from .._base.known_dtypes import BFLOAT16, WIDE_FLOATS, Descriptor, as_dtype, required_format
from .values import bits_of, rounded, widened

HALF_FLOATS = (np.dtype(np.float16), BFLOAT16)


@cache
def turning_points(fmt: Format) -> NDArray[np.float64]:
    """The magnitudes at which the result of some rounding mode changes, in order.

    They are the finite values, the first value that is too large, and the midpoints between them.
    """
    codes = range(fmt.largest_code + 2)
    values = np.array([math.ldexp(fmt.units(code), fmt.unit_exponent) for code in codes])
    return np.union1d(values, (values[:-1] + values[1:]) / 2)


def edge_cases(dtype: DTypeLike, source: DTypeLike = np.float32) -> NDArray[Any]:
    """Make the inputs that are most likely to expose a mistake in a conversion to ``dtype``.

    They are every value of the format, every midpoint between two of them, and the thresholds of
    overflow, each with its neighbours in ``source``, float32, float16 and bfloat16. Zero, the
    extremes of ``source``, Inf and NaN are there too. Each input comes with both signs.

    Parameters
    ----------
    dtype : dtype or str
        The fp8, fp6 or fp4 format to which the kernel under test converts.
    source : dtype or str, default numpy.float32
        The type of the kernel's inputs: float16, bfloat16, float32 or float64.

    Returns
    -------
    numpy.ndarray
        A vector of the type ``source``, whose length is a multiple of 4. Its order is fixed, and
        puts unlike values side by side, so that ``diagnose`` can also tell the order of the bytes.

    Raises
    ------
    TypeError
        If ``dtype`` or ``source`` is another type.

    See Also
    --------
    diagnose : Work out what the kernel did to these inputs.

    Examples
    --------
    1.0625 lies halfway between 1 and the next value of ``fp8_e4m3fn``:

    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> x = f8.edge_cases(f8.fp8_e4m3fn, np.float16)
    >>> sorted(x[(x > 1.06) & (x < 1.065)].tolist())
    [1.0615234375, 1.0625, 1.0634765625]
    """
    fmt, source = required_format(as_dtype(dtype)), as_dtype(source)
    if (native := np.dtype(source.type)) not in WIDE_FLOATS:
        raise TypeError(f"source must be float16, bfloat16, float32 or float64, not {source}")
    points = np.append(turning_points(fmt), [0, np.inf])
    # A first rounding to one of these types shows only within a step of it from a turning point.
    nearby = [widened(_around(points, via)) for via in (*HALF_FLOATS, np.dtype(np.float32))]
    found = [_around(points, native), *(rounded(each, native) for each in nearby)]
    magnitudes = widened(np.unique(bits_of(np.concatenate(found))).view(native))
    # A second 1 is added if needed, so that with both signs the count is a multiple of 4.
    magnitudes = np.append(magnitudes, [np.nan] + [1] * (magnitudes.size % 2 == 0))
    return rounded(_scattered(np.append(magnitudes, -magnitudes)), source)


def _around(points: NDArray[np.float64], dtype: Descriptor) -> NDArray[Any]:
    """The magnitude of `dtype` that is nearest to each point, and its neighbours."""
    nearest = bits_of(rounded(points, dtype))
    infinity = bits_of(np.array(np.inf, dtype))
    below, above = np.maximum(nearest, 1) - 1, np.minimum(nearest + 1, infinity)
    return np.concatenate([below, nearest, above]).view(dtype)


def _scattered(x: NDArray[Any]) -> NDArray[Any]:
    """Shuffles in a fixed way. A stride near the golden section parts items that were close."""
    strides = itertools.count(round(0.382 * x.size))
    stride = next(each for each in strides if math.gcd(each, x.size) == 1)
    return x[np.arange(x.size) * stride % x.size]
