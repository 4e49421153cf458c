"""Times `@` with quantized factors beside float32 BLAS."""

import operator
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import fp8ufuncs as f8

from .compare.timing import OURS, Case, Goal, extra_megabytes, measure

SIDE = 2048
BLAS = "float32 BLAS"
SCHEMES: dict[str, dict[str, Any]] = {
    "fp8 rows": {"dtype": f8.fp8_e4m3fn, "axis": 0},
    "fp8 tiles": {"dtype": f8.fp8_e4m3fn, "block": (128, 128)},
    **{name: {"dtype": name} for name in ("mxfp4", "nvfp4")},
}


def case(name: str, left: Any, right: Any, goals: tuple[Goal, ...] = ()) -> Case:
    """Its size is the number of multiplications. BLAS gets the same values, laid out alike."""
    plain = [each if isinstance(each, np.ndarray) else each.dequantize() for each in (left, right)]
    calls = {OURS: partial(operator.matmul, left, right), BLAS: partial(np.matmul, *plain)}
    return Case(name, left.size * right.shape[1], calls, calls[BLAS], goals, 1e-2)


def cases() -> Iterator[Case]:
    x, w = np.random.default_rng(0).standard_normal((2, SIDE, SIDE), np.float32)
    goals = (Goal(0.8, (BLAS,)),)
    for name, options in SCHEMES.items():
        qa, qb = f8.quantize(x, **options), f8.quantize(w, **options)
        yield case(f"`qa @ qb`, {name}", qa, qb, goals)
        yield case(f"`qa @ qb.T`, {name}", qa, qb.T, goals)
        yield case(f"`x @ qb.T`, {name}", x, qb.T)
        yield case(f"`x[:16] @ qb.T`, {name}", x[:16], qb.T)
        yield case(f"`vector @ qb.T`, {name}", x[0], qb.T)
        yield case(f"`vector @ qb`, {name}", x[0], qb)


def rows() -> Iterator[list[str]]:
    yield ["Work", OURS, BLAS, "Ratio (goal)", "Extra memory"]
    for each in cases():
        yield [*measure(each).beside(BLAS), f"{extra_megabytes(each.calls[OURS]):.1f} MB"]
