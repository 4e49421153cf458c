"""The three kinds of maximum and minimum, and the largest magnitude, as ufuncs on any float."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from .._base.known_dtypes import DTYPES, WIDE_FLOATS, Descriptor, DType, format_of
from .._native.loops import Loop
from .._native.methods import (
    PYTHON_FLOAT,
    PYTHON_INT,
    add_loop,
    add_promoter,
    new_ufunc,
    promote_dtypes,
    set_planner,
)
from .._native.parameters import Ranking, WideRanking
from .formula import FormatFunction, Formula
from .ufunc_loops import ExtremeLoop, FormulaLoop, WideExtremeLoop

_WIDE = [type(each) for each in WIDE_FLOATS]


@dataclass(frozen=True)
class _Kind:
    like: np.ufunc  # for quiet NaNs
    signals: bool = False

    def takes_numbers(self, dtype: DType) -> bool:
        """Whether a Python number stays a float64, as it must where rounding might make it NaN.

        Decoding would hide a signalling NaN, but a format that has those has Inf to round to.
        """
        fmt = format_of(dtype)
        return fmt is not None and not (self.signals and fmt.has_inf)


def _define(name: str, kind: _Kind, nan_rule: str) -> np.ufunc:
    word = "larger" if "max" in name else "smaller"
    ufunc = new_ufunc("fp8ufuncs", name, 2, 1, f"The {word} operand, with -0 < +0. {nan_rule}")
    set_planner(ufunc, partial(_plan, kind))
    for dtype in (*map(type, DTYPES.values()), *_WIDE):
        add_loop(ufunc, [dtype] * 3, reorderable=not kind.signals)
        if kind.takes_numbers(dtype):
            add_loop(ufunc, [dtype, PYTHON_FLOAT, dtype])
            add_loop(ufunc, [PYTHON_FLOAT, dtype, dtype])
    add_promoter(ufunc, [[None, np.dtype, None]], partial(_promote, kind))
    return ufunc


def _promote(kind: _Kind, given: list[DType | None]) -> list[DType | None]:
    numbers = (PYTHON_INT, PYTHON_FLOAT)
    arrays: list[DType] = [each for each in filter(None, given[:2]) if each not in numbers]
    common = given[2] or promote_dtypes(arrays or [np.dtypes.Float64DType])
    if fmt := format_of(common):
        common = type(DTYPES[fmt])
    elif common not in _WIDE:
        common = promote_dtypes([common, np.dtypes.Float16DType])
    number = PYTHON_FLOAT if kind.takes_numbers(common) and arrays else common
    return [*(number if each in numbers else common for each in given[:2]), common]


def _plan(kind: _Kind, *operands: Descriptor) -> Loop:
    result = operands[2]
    fmt = format_of(result)
    if fmt and operands[0] != operands[1]:
        return FormulaLoop(Formula(FormatFunction(kind.like, fmt), 2, operands))
    nan_wins = kind.like in (np.maximum, np.minimum)
    lowest_wins = kind.like in (np.minimum, np.fmin)
    if fmt and not fmt.has_inf:
        return ExtremeLoop(Ranking(fmt, nan_wins=nan_wins, lowest_wins=lowest_wins))
    ranking = partial(WideRanking, result, lowest_wins=lowest_wins)
    if kind.signals:
        return WideExtremeLoop(ranking(nan_wins=False, signals=True), ranking(nan_wins=True))
    return WideExtremeLoop(ranking(nan_wins=nan_wins))


@cache
def larger_magnitude(nan_wins: bool) -> Any:
    """A private ufunc whose reduction gives the largest magnitude, perhaps with its sign."""
    ufunc = new_ufunc(__name__, "absmax", 2, 1, "")
    set_planner(ufunc, partial(_plan_absmax, nan_wins))
    for descriptor in (*DTYPES.values(), *WIDE_FLOATS):
        add_loop(ufunc, [type(descriptor)] * 3, reorderable=True)
    return ufunc


def _plan_absmax(nan_wins: bool, descriptor: Descriptor, *others: Descriptor) -> Loop:
    if fmt := format_of(descriptor):
        return ExtremeLoop(Ranking(fmt, nan_wins=nan_wins, magnitudes=True))
    return WideExtremeLoop(WideRanking(descriptor, nan_wins=nan_wins, magnitudes=True))


_PROPAGATES = "A NaN makes the result NaN."
_IGNORES = "A NaN, quiet or signalling, gives the other operand."
_SIGNALS = "A quiet NaN gives the other operand, and a signalling NaN gives a quiet NaN."

fmaximum = _define("fmaximum", _Kind(np.maximum), _PROPAGATES)
fminimum = _define("fminimum", _Kind(np.minimum), _PROPAGATES)
fmaxnum = _define("fmaxnum", _Kind(np.fmax), _IGNORES)
fminnum = _define("fminnum", _Kind(np.fmin), _IGNORES)
fmaxnum_ieee = _define("fmaxnum_ieee", _Kind(np.fmax, signals=True), _SIGNALS)
fminnum_ieee = _define("fminnum_ieee", _Kind(np.fmin, signals=True), _SIGNALS)
