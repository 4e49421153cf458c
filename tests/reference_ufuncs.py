"""What each ufunc should give: its float64 result, rounded by the reference."""

import numpy as np
from numpy._core import umath

from support import quietly

FLOAT16_UFUNCS = sorted(
    {
        ufunc
        for ufunc in vars(np).values()
        if isinstance(ufunc, np.ufunc) and any(types[0] == "e" for types in ufunc.types)
    }
    - {np.matmul, np.matvec, np.vecmat, np.vecdot, np.ldexp},
    key=lambda ufunc: ufunc.__name__,
)
UNARY = [ufunc for ufunc in FLOAT16_UFUNCS if ufunc.nin == 1]
BINARY = [ufunc for ufunc in FLOAT16_UFUNCS if ufunc.nin == 2]


def with_ordered_zeros(ufunc, a, b):
    negative = np.logical_and if ufunc in (np.maximum, np.fmax) else np.logical_or
    zero = np.where(negative(np.signbit(a), np.signbit(b)), -0.0, 0.0)
    return np.where((a == 0) & (b == 0), zero, ufunc(a, b))


def next_value(spec, a, b):
    beyond = [np.inf, *spec.magnitudes, *(-spec.magnitudes if spec.signed else [0.0]), -np.inf]
    ladder = np.unique(beyond)
    start = np.where(np.abs(a) > spec.largest, np.copysign(spec.magnitudes[-1], a), a)
    above = ladder[np.searchsorted(ladder, start, "right").clip(max=len(ladder) - 1)]
    below = ladder[np.searchsorted(ladder, start, "left").clip(min=1) - 1]
    result = np.where(b > a, above, below)
    result = np.where(result == 0, np.copysign(0, a), result)
    return np.where(np.isnan(a) | np.isnan(b), np.nan, np.where(a == b, b, result))


def spacing(spec, x):
    gap = next_value(spec, np.abs(x), np.inf) - np.abs(x)
    gap = np.where(np.abs(x) == spec.largest, 1e300, gap)
    return np.where(x < 0, -gap, gap)


def wide_results(spec, ufunc, *inputs):
    inputs = [np.array(each) for each in np.broadcast_arrays(*inputs)]
    if ufunc in (np.maximum, np.minimum, np.fmax, np.fmin):
        return with_ordered_zeros(ufunc, *inputs)
    if ufunc is umath.clip:
        raised = with_ordered_zeros(np.maximum, *inputs[:2])
        return with_ordered_zeros(np.minimum, raised, inputs[2])
    if ufunc is np.nextafter:
        return next_value(spec, *inputs)
    return spacing(spec, *inputs) if ufunc is np.spacing else ufunc(*inputs)


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def expected_results(spec, ufunc, *inputs):
    """Inputs are wide floats. Float results come back as fp8."""
    results = as_tuple(quietly(wide_results, spec, ufunc, *inputs))
    if not spec.has_nan:  # a NaN counts as positive
        results = [np.where(np.isnan(x), np.nan, x) if x.dtype.kind == "f" else x for x in results]
    return [
        spec.round(each).view(spec.dtype) if each.dtype.kind == "f" else each for each in results
    ]
