"""The one table of NumPy's elementwise ufuncs that have fp8 loops."""

from dataclasses import dataclass

import numpy as np
from numpy._core import umath  # the `clip` ufunc has no public name


@dataclass(frozen=True)
class Operation:
    """How a ufunc runs on fp8. By default, NumPy's float64 loop runs and its result is rounded."""

    kernel: str | None = None  # a quicker kernel for two arrays of one signed format
    needs_format: bool = False  # whether it uses a FormatFunction in place of NumPy's loop
    keeps_nan_sign: bool = False
    reduces_in_float32: bool = False
    compares: bool = False
    ranking: dict[str, bool] | None = None  # for an extreme, the keywords of its Ranking


_PLAIN = (
    *(np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.arctan2, np.hypot),
    *(np.sinh, np.cosh, np.tanh, np.arcsinh, np.arccosh, np.arctanh),
    *(np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.logaddexp, np.logaddexp2),
    *(np.sqrt, np.cbrt, np.square, np.reciprocal, np.power, np.frexp, np.ldexp),
    *(np.ceil, np.floor, np.rint, np.trunc, np.modf, np.sign, np.heaviside),
    *(np.floor_divide, np.remainder, np.fmod, np.divmod),
    *(np.deg2rad, np.rad2deg, np.degrees, np.radians),
    *(np.isnan, np.isinf, np.isfinite, np.signbit, np.logical_not),
)
_OF_SIGNS = (np.negative, np.positive, np.absolute, np.fabs, np.conjugate, np.copysign)
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)

# `logical_and`, `logical_or` and `logical_xor` need no entry: NumPy casts their inputs to bool.
OPERATIONS: dict[np.ufunc, Operation] = {
    **dict.fromkeys(_PLAIN, Operation()),
    **dict.fromkeys(_OF_SIGNS, Operation(keeps_nan_sign=True)),
    **dict.fromkeys(_COMPARISONS, Operation(compares=True)),
    np.add: Operation(kernel="add", reduces_in_float32=True),
    np.subtract: Operation(kernel="subtract"),
    np.multiply: Operation(kernel="multiply", reduces_in_float32=True),
    np.divide: Operation(kernel="divide"),
    np.maximum: Operation(needs_format=True, ranking={"nan_wins": True}),
    np.minimum: Operation(needs_format=True, ranking={"nan_wins": True, "lowest_wins": True}),
    np.fmax: Operation(needs_format=True, ranking={"nan_wins": False}),
    np.fmin: Operation(needs_format=True, ranking={"nan_wins": False, "lowest_wins": True}),
    umath.clip: Operation(needs_format=True),  # type: ignore[attr-defined]
    np.nextafter: Operation(needs_format=True),
    np.spacing: Operation(needs_format=True),
}
