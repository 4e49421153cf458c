"""The inputs on which conversions differ."""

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
    """The finite magnitudes, the first that is too large, and the midpoints between, in order."""
    codes = range(fmt.largest_code + 2)
    values = np.array([math.ldexp(fmt.units(code), fmt.unit_exponent) for code in codes])
    return np.union1d(values, (values[:-1] + values[1:]) / 2)


def edge_cases(dtype: DTypeLike, source: DTypeLike = np.float32) -> NDArray[Any]:
    """Inputs of the type `source` that show how a kernel converts to the format `dtype`.

    They are every value of the format and every midpoint, with their neighbours in `source`,
    float32, float16 and bfloat16; the thresholds of overflow; and zero, the extremes of `source`,
    Inf and NaN. Each comes with both signs. The array fills whole 32-bit words, and its fixed order
    puts unlike values side by side, so that `diagnose` can also tell the order of the bytes.
    """
    fmt, source = required_format(as_dtype(dtype)), as_dtype(source)
    if (native := np.dtype(source.type)) not in WIDE_FLOATS:
        raise TypeError(f"source must be float16, bfloat16, float32 or float64, not {source}")
    points = np.append(turning_points(fmt), [0, np.inf])
    # Rounding via one type and via another differ only on values this far from a turning point.
    nearby = [widened(_around(points, via)) for via in (*HALF_FLOATS, np.dtype(np.float32))]
    found = [_around(points, native), *(rounded(each, native) for each in nearby)]
    magnitudes = widened(np.unique(bits_of(np.concatenate(found))).view(native))
    # The 1 is there twice if that is what fills the last word.
    magnitudes = np.append(magnitudes, [np.nan] + [1] * (magnitudes.size % 2 == 0))
    return rounded(_scattered(np.append(magnitudes, -magnitudes)), source)


def _around(points: NDArray[np.float64], dtype: Descriptor) -> NDArray[Any]:
    """The magnitude of `dtype` that is nearest to each point, and its neighbours."""
    nearest = bits_of(rounded(points, dtype))
    infinity = bits_of(np.array(np.inf, dtype))
    below, above = np.maximum(nearest, 1) - 1, np.minimum(nearest + 1, infinity)
    return np.concatenate([below, nearest, above]).view(dtype)


def _scattered(x: NDArray[Any]) -> NDArray[Any]:
    """A stride near the golden section keeps any few items in a row far apart."""
    strides = itertools.count(round(0.382 * x.size))
    stride = next(each for each in strides if math.gcd(each, x.size) == 1)
    return x[np.arange(x.size) * stride % x.size]
