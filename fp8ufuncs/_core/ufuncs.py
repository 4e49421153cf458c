"""The fp8 loops of NumPy's own ufuncs."""

from functools import partial

import numpy as np

from .catalogue import OURS, Descriptor, required_format
from .extreme_loop import ExtremeLoop
from .loops import KernelLoop, Loop
from .methods import add_loop, set_planner
from .parameters import Ranking, Table

_EXTREMES: dict[np.ufunc, dict[str, bool]] = {
    np.maximum: {"lowest_wins": False, "nan_wins": True},
    np.minimum: {"lowest_wins": True, "nan_wins": True},
    np.fmax: {"lowest_wins": False, "nan_wins": False},
    np.fmin: {"lowest_wins": True, "nan_wins": False},
}
_PREDICATES = (np.isnan, np.isinf, np.isfinite, np.signbit)


def _plan_extreme(ufunc: np.ufunc, *operands: Descriptor) -> Loop:
    return ExtremeLoop(Ranking(required_format(operands[0]), **_EXTREMES[ufunc]))


def _plan_predicate(ufunc: np.ufunc, *operands: Descriptor) -> Loop:
    table = Table(ufunc(required_format(operands[0]).values))
    return KernelLoop(table.kernel, table, [1], [1])


def register() -> None:
    dtypes = [type(descriptor) for descriptor in OURS.values()]
    for ufunc in _EXTREMES:
        set_planner(ufunc, partial(_plan_extreme, ufunc))
        for dtype in dtypes:
            add_loop(ufunc, [dtype] * 3, reorderable=True)
    for ufunc in _PREDICATES:
        set_planner(ufunc, partial(_plan_predicate, ufunc))
        for dtype in dtypes:
            add_loop(ufunc, [dtype, np.dtypes.BoolDType])
