"""Private ufuncs whose reductions give the largest magnitude, perhaps with its sign."""

from functools import cache, partial
from typing import Any

from .catalogue import OURS, WIDE_FLOATS, Descriptor, format_of
from .extreme_loop import ExtremeLoop, WideExtremeLoop
from .loops import Loop
from .methods import add_loop, new_ufunc, set_planner
from .rankings import Ranking, WideRanking


@cache
def larger_magnitude(nan_wins: bool) -> Any:
    ufunc = new_ufunc(__name__, "absmax", 2, 1, "")
    set_planner(ufunc, partial(_plan, nan_wins))
    for descriptor in (*OURS.values(), *WIDE_FLOATS):
        add_loop(ufunc, [type(descriptor)] * 3, reorderable=True)
    return ufunc


def _plan(nan_wins: bool, descriptor: Descriptor, *others: Descriptor) -> Loop:
    if row := format_of(descriptor):
        return ExtremeLoop(Ranking(row, nan_wins=nan_wins, magnitudes=True))
    return WideExtremeLoop(WideRanking(descriptor, nan_wins=nan_wins, magnitudes=True))
