"""Gives each entry of the table of operations its loops, its promoter and its planner."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from .._base.formats import Format
from .._base.known_dtypes import DTYPES, Descriptor, DType, format_of, required_format
from .._dtypes.promotion import FLOAT32, any_fp8_patterns
from .._native.loops import KernelLoop, Loop
from .._native.methods import (
    PYTHON_FLOAT,
    PYTHON_INT,
    add_loop,
    add_promoter,
    promote_dtypes,
    set_planner,
)
from .._native.parameters import Arithmetic, Comparison, Ranking
from .formula import FormatFunction, Formula, NumpyFunction
from .operations import OPERATIONS
from .ufunc_loops import ExtremeLoop, FormulaLoop, ObjectComparisonLoop, PairLoop

_EXPONENT, _OBJECT = np.dtypes.Int64DType, np.dtypes.ObjectDType
_WEAK = (PYTHON_INT, PYTHON_FLOAT)


def register() -> None:
    for ufunc, operation in OPERATIONS.items():
        set_planner(ufunc, partial(_plan, ufunc))
        reorderable = ufunc.identity is not None or operation.ranking is not None
        for dtypes in _loop_dtypes(ufunc):
            add_loop(ufunc, dtypes, reorderable=reorderable)
        if ufunc.nin > 1:
            promoter = _promote_ldexp if ufunc is np.ldexp else partial(_promote, ufunc)
            add_promoter(ufunc, any_fp8_patterns(ufunc), promoter)


def _loop_dtypes(ufunc: np.ufunc) -> Iterator[list[DType]]:
    """Yields the DTypes of each loop, which are those of float16's loop with ours in its place.

    There are also loops that take Python numbers, for any inputs as long as one is fp8.
    """
    float16_results = next(types for types in ufunc.types if types[0] == "e")[-ufunc.nout :]
    for fmt, descriptor in DTYPES.items():
        ours = type(descriptor)
        results = [ours if each == "e" else type(np.dtype(each)) for each in float16_results]
        if ufunc is np.ldexp:
            yield [ours, _EXPONENT, ours]
            continue
        choices: list[DType] = [ours, PYTHON_FLOAT]
        if _compares_large_integers(ufunc, fmt):
            choices.append(_OBJECT)
        for inputs in itertools.product(choices, repeat=ufunc.nin):
            if ours in inputs:
                yield [*inputs, *results]


def _promote(ufunc: np.ufunc, given: list[DType | None]) -> list[DType | None]:
    operation = OPERATIONS[ufunc]
    if given[0] is None:  # a reduction with neither `dtype` nor `out`
        accumulator = FLOAT32 if operation.reduces_in_float32 else given[1]
        return [accumulator, accumulator, None]
    inputs, outputs = [each for each in given[: ufunc.nin] if each], given[ufunc.nin :]
    # Given a Python number first, NumPy would promote it as a uint8 or a float16.
    strong = [each for each in inputs if each not in _WEAK]
    common = (not operation.compares and outputs[0]) or promote_dtypes(strong)
    fmt = format_of(common)
    if fmt is None or common is not type(DTYPES[fmt]):
        return [common] * ufunc.nin + outputs
    integer = _OBJECT if _compares_large_integers(ufunc, fmt) else PYTHON_FLOAT
    numbers = {PYTHON_INT: integer, PYTHON_FLOAT: PYTHON_FLOAT}
    return [*(numbers.get(each, common) for each in inputs), *outputs]


def _compares_large_integers(ufunc: np.ufunc, fmt: Format) -> bool:
    """Whether rounding a Python int to float64 might make it one of the format's values."""
    return OPERATIONS[ufunc].compares and fmt.largest_value >= 2**53


def _promote_ldexp(given: list[DType | None]) -> list[DType | None]:
    value, exponent, result = given
    if exponent is PYTHON_INT or (
        exponent
        and issubclass(exponent.type, np.integer | np.bool)
        and np.can_cast(exponent.type, np.int64)
    ):
        return [result or value, _EXPONENT, result]
    return given  # NumPy will report that no loop fits


def _plan(ufunc: np.ufunc, *operands: Descriptor) -> Loop:
    operation = OPERATIONS[ufunc]
    fmt = required_format(next(filter(format_of, operands)))
    if any(each.hasobject for each in operands):
        return ObjectComparisonLoop(ufunc, fmt, codes_first=operands[1].hasobject)
    of_two_codes = ufunc.nargs == 3 and ufunc.nin == 2 and operands[0] == operands[1]
    if of_two_codes and operation.ranking:
        return ExtremeLoop(Ranking(fmt, **operation.ranking))
    if of_two_codes and operation.compares:
        return KernelLoop("compare", Comparison(fmt, ufunc), [1, 1], [1])

    types = "".join("d" if format_of(each) else each.char for each in operands)
    function = (
        FormatFunction(ufunc, fmt)
        if operation.needs_format
        else NumpyFunction(ufunc, f"{types[: ufunc.nin]}->{types[ufunc.nin :]}")
    )
    formula = Formula(function, ufunc.nin, operands, keeps_nan_sign=operation.keeps_nan_sign)
    if not of_two_codes:
        return FormulaLoop(formula)
    if operation.kernel and fmt.signed:
        return PairLoop(formula, _identity(ufunc, fmt), operation.kernel, Arithmetic(fmt))
    return PairLoop(formula, _identity(ufunc, fmt))


def _identity(ufunc: np.ufunc, fmt: Format) -> int | str | None:
    """The code that a reduction starts from, if any, or the error message that refuses one."""
    if OPERATIONS[ufunc].reduces_in_float32:
        return (
            f"{ufunc.__name__}.reduce in {fmt.name} would round at every step, so that 100 ones "
            "might sum to 16: use dtype=np.float32, and cast the result if you need fp8"
        )
    codes = np.flatnonzero(fmt.values == ufunc.identity)
    return int(codes[0]) if len(codes) else None
