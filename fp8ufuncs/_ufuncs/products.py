"""`@` and its kin, for fp8 with fp8 or float32. The result is float32."""

import itertools
from functools import partial

import numpy as np

from .._base.known_dtypes import DTYPES, Descriptor, DType, format_of
from .._dtypes.casts import plan_cast
from .._dtypes.promotion import FLOAT32, any_fp8_patterns
from .._native.loops import KernelLoop, Loop
from .._native.methods import add_loop, add_promoter, promote_dtypes, set_planner
from .._native.parameters import Table
from .product_loop import LIFT, Factor, ProductLoop

_AXES: dict[np.ufunc, dict[str, bool]] = {
    np.matmul: {"has_rows": True, "has_columns": True},
    np.matvec: {"has_rows": True, "has_columns": False},
    np.vecmat: {"has_rows": False, "has_columns": True},
    np.vecdot: {"has_rows": False, "has_columns": False},
}


def register() -> None:
    factors = [*map(type, DTYPES.values()), FLOAT32]
    for ufunc in _AXES:
        set_planner(ufunc, partial(_plan, ufunc))
        for pair in itertools.product(factors, repeat=2):
            if pair != (FLOAT32, FLOAT32):
                add_loop(ufunc, [*pair, FLOAT32])
        add_promoter(ufunc, any_fp8_patterns(ufunc), _promote)


def _promote(given: list[DType | None]) -> list[DType | None]:
    inputs, result = [each for each in given[:2] if each], given[2]
    if result and format_of(result):
        raise TypeError("matrix products of fp8 are float32: cast the result if you need fp8")
    result = result or promote_dtypes([*inputs, FLOAT32])
    if result is not FLOAT32:
        return [result] * 3
    formats = map(format_of, inputs)
    return [*(type(DTYPES[fmt]) if fmt else FLOAT32 for fmt in formats), FLOAT32]


def _plan(ufunc: np.ufunc, left: Descriptor, right: Descriptor, result: Descriptor) -> Loop:
    return ProductLoop(_factor(left, result), _factor(right, result), **_AXES[ufunc])


def _factor(dtype: Descriptor, result: Descriptor) -> Factor:
    if not (fmt := format_of(dtype)):
        return Factor()
    if fmt.signed:
        return Factor(fmt, plan_cast(dtype, result))
    # A matrix is lifted only if no value overflows, so the entries that this clips are never used.
    lifted = Table(np.minimum(fmt.values * LIFT, 2.0**127).astype(result))
    return Factor(fmt, plan_cast(dtype, result), KernelLoop(lifted.kernel, lifted, [1], [4]))
