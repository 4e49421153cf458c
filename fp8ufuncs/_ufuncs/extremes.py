"""The three kinds of maximum and minimum, and the largest magnitude, as ufuncs on any float."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from .._base.docstrings import UFUNC_OPTIONS, examples, section, wrap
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
    like: np.ufunc  # NumPy's ufunc that has the same direction, and treats quiet NaNs alike
    signals: bool = False  # whether a signalling NaN makes the result NaN, where a quiet one loses

    @property
    def nan_wins(self) -> bool:
        return self.like in (np.maximum, np.minimum)

    @property
    def lowest_wins(self) -> bool:
        return self.like in (np.minimum, np.fmin)

    def takes_numbers(self, dtype: DType) -> bool:
        """Whether a Python number is compared with `dtype` as a float64, and not cast to it first.

        The cast might make a large number NaN. But the comparison in float64 cannot see that a NaN
        signals. Where that matters, the format has Inf for a large number, so the cast is safe.
        """
        fmt = format_of(dtype)
        return fmt is not None and not (self.signals and fmt.has_inf)


def _define(name: str, kind: _Kind) -> np.ufunc:
    ufunc = new_ufunc("fp8ufuncs", name, 2, 1, _describe(name, kind))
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
    nan_wins, lowest_wins = kind.nan_wins, kind.lowest_wins
    if fmt and not fmt.has_inf:
        return ExtremeLoop(Ranking(fmt, nan_wins=nan_wins, lowest_wins=lowest_wins))
    ranking = partial(WideRanking, result, lowest_wins=lowest_wins)
    if kind.signals:
        return WideExtremeLoop(ranking(nan_wins=False, signals=True), ranking(nan_wins=True))
    return WideExtremeLoop(ranking(nan_wins=nan_wins))


@cache
def larger_magnitude(nan_wins: bool) -> Any:
    """Makes a private ufunc whose reduction finds the largest magnitude. It may keep the sign."""
    ufunc = new_ufunc(__name__, "absmax", 2, 1, "")
    set_planner(ufunc, partial(_plan_absmax, nan_wins))
    for descriptor in (*DTYPES.values(), *WIDE_FLOATS):
        add_loop(ufunc, [type(descriptor)] * 3, reorderable=True)
    return ufunc


def _plan_absmax(nan_wins: bool, descriptor: Descriptor, *others: Descriptor) -> Loop:
    if fmt := format_of(descriptor):
        return ExtremeLoop(Ranking(fmt, nan_wins=nan_wins, magnitudes=True))
    return WideExtremeLoop(WideRanking(descriptor, nan_wins=nan_wins, magnitudes=True))


def _describe(name: str, kind: _Kind) -> str:
    """Writes the docstring. NumPy puts the signature before it."""
    word, zero = ("smaller", -0.0) if kind.lowest_wins else ("larger", 0.0)
    if kind.nan_wins:
        summary, rule = "or NaN if either is NaN", "Any NaN makes the result NaN."
    elif kind.signals:
        summary = "ignoring a quiet NaN but not a signalling one"
        rule = (
            "If either operand is a signalling NaN, the result is NaN. If only one is a NaN, and "
            "it is quiet, the result is the other. The order of the items therefore matters, so "
            "``reduce`` takes only one axis, and goes along it from the left."
        )
    else:
        summary = "ignoring NaN"
        rule = "If only one operand is a NaN, quiet or signalling, the result is the other."
    rule += (
        " A NaN is signalling if its format has Inf and its top mantissa bit is clear. A NaN in "
        "the result is always quiet. -0 counts as less than +0."
    )
    operands = (
        "The values, in any of this package's formats, float16, bfloat16, float32 or float64. "
        "Integers are converted to floats."
    )
    errors = [
        ("TypeError", "If an operand is complex, a long double or not a number."),
        ("ValueError", "If the operands' shapes do not broadcast together."),
    ]
    results = [
        1.0 if kind.lowest_wins else 2.0,
        zero,
        np.nan if kind.nan_wins else 3.0,
        np.nan if kind.nan_wins or kind.signals else 4.0,
    ]
    parts = [
        f"Take the {word} of two values, {summary}.",
        wrap(rule),
        section("Parameters", [("x1, x2 : array_like", operands), *UFUNC_OPTIONS]),
        section(
            "Returns", [("ndarray or scalar", f"The {word} values, in the operands' common type.")]
        ),
        section("Raises", errors),
        examples(
            ">>> x = np.array([1, -0.0, np.nan, np.nan], f8.fp8_e5m2)",
            ">>> x.view(np.uint8)[3] = 0x7D  # a signalling NaN",
            f">>> f8.{name}(x, np.array([2, 0, 3, 4], f8.fp8_e5m2)).tolist()",
            str(results),
            f">>> f8.{name}.reduce(np.float32([-0.0, 0.0]))",
            f"np.float32({zero})",
        ),
    ]
    return "\n\n".join(parts)


fmaximum = _define("fmaximum", _Kind(np.maximum))
fminimum = _define("fminimum", _Kind(np.minimum))
fmaxnum = _define("fmaxnum", _Kind(np.fmax))
fminnum = _define("fminnum", _Kind(np.fmin))
fmaxnum_ieee = _define("fmaxnum_ieee", _Kind(np.fmax, signals=True))
fminnum_ieee = _define("fminnum_ieee", _Kind(np.fmin, signals=True))
