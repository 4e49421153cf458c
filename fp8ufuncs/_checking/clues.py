"""Signs that a kernel did something other than what its best explanation says.

The functions here take the inputs and the codes already paired, item for item.
"""

import numpy as np
from numpy.typing import NDArray

from .._base.formats import Format
from .._base.known_dtypes import DTYPES
from .search import ALL_FORMATS, Candidate
from .values import bits_of, rounded, widened

_MOST_PAIRS = 8192
_FEWEST_FOR_A_SCALE = 32
_STANDARD_DEVIATIONS = 6


def _telling(
    x: NDArray[np.float64], codes: NDArray[np.uint8]
) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    """An evenly spaced sample of the pairs whose input is finite and not zero."""
    places = np.flatnonzero(np.isfinite(x) & (x != 0))
    places = places[:: 1 + places.size // _MOST_PAIRS]
    return x.take(places), codes.take(places)


def _is_normal(fmt: Format, sizes: NDArray[np.float64]) -> NDArray[np.bool_]:
    return (sizes > 2.0**fmt.least_exponent) & (sizes < fmt.largest_value)


def looks_random(candidate: Candidate, x: NDArray[np.float64], codes: NDArray[np.uint8]) -> bool:
    """Whether inputs were rounded up about as often as stochastic rounding would round them up.

    Inputs are grouped by the quarter of a step in which they lie, and every group must pass.
    """
    x, codes = _telling(x, codes)
    fmt, sizes = candidate.fmt, np.abs(x) / 2.0**candidate.exponent
    results = np.abs(fmt.values[codes])
    below = widened(rounded(sizes, DTYPES[fmt], "toward_zero"))
    above = widened(rounded(sizes, DTYPES[fmt], "toward_positive"))
    counts = _is_normal(fmt, sizes) & (below < above) & ((results == below) | (results == above))
    chances = ((sizes - below) / (above - below))[counts]
    quarters = (4 * chances).astype(np.intp)
    excess = np.bincount(quarters, (results == above)[counts] - chances)
    variance = np.bincount(quarters, chances * (1 - chances))
    return bool((np.abs(excess) <= _STANDARD_DEVIATIONS * np.sqrt(variance + 1)).all())


def odd_scale(
    x: NDArray[np.float64], codes: NDArray[np.uint8], label: Format | None
) -> tuple[Format, float] | None:
    """Looks for a format and a scale, not a power of two, that explain nine codes in ten."""
    x, codes = _telling(x, codes)
    found = {}
    for fmt in ALL_FORMATS:
        values = fmt.values[codes]
        ratios = (x / values)[_is_normal(fmt, np.abs(values))]
        if ratios.size < _FEWEST_FOR_A_SCALE or not fmt.signed:
            continue
        # Rounding errors cancel in a mean. Ratios far from the median are corrupt, and left out.
        middle = np.sort(ratios)[ratios.size // 2]
        scale = (
            ratios[np.abs(ratios / middle - 1) < 0.3].mean() if 0 < abs(middle) < np.inf else 1.0
        )
        is_right = bits_of(rounded(x / scale, DTYPES[fmt], overflow="saturate")) == codes
        share, octaves = is_right.mean(), np.log2(abs(scale))
        is_varied = np.unique(codes[is_right]).size > 2  # a few codes fit some scale by chance
        if share >= 0.9 and is_varied and abs(octaves - round(octaves)) > 0.01:
            found[fmt] = float(scale)
    # Formats with the same mantissa fit about equally well, so the likeliest is named.
    likeliest = sorted(
        found, key=lambda fmt: (fmt is not label, not fmt.signed_zero, fmt.is_narrow)
    )
    return (likeliest[0], found[likeliest[0]]) if found else None
