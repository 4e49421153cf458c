"""The cases of `convert` and of the three kinds of maximum."""

from collections.abc import Iterator
from functools import partial

import ml_dtypes
import numpy as np
import torch

import fp8ufuncs as f8

from .inputs import FP8, ML_FP8, SMALL, normal
from .timing import OURS, Case, Goal

ASTYPE, NUMPY = "our astype", "NumPy's astype"


def modes() -> Iterator[Case]:
    x = normal(SMALL)
    nearest = partial(x.astype, ML_FP8)

    def case(goal: float, tolerance: float, **mode: object) -> Case:
        calls = {OURS: partial(f8.convert, x, FP8, **mode), ASTYPE: partial(x.astype, FP8)}
        name = f"convert, {next(iter(mode.values()))}"
        return Case(name, SMALL, calls, nearest, (Goal(goal, (ASTYPE,)),), tolerance)

    for overflow in ("nonfinite", "saturate", "saturate_finite", "raise"):
        yield case(0.85, 0, overflow=overflow)
    step = 0.5  # of the format, at the largest of these values
    for rounding in ("nearest_away", "toward_zero", "toward_positive", "toward_negative"):
        yield case(0.6, step, rounding=rounding)
    yield case(0.3, step, rounding="stochastic", rng=np.random.default_rng(0))


def other_types() -> Iterator[Case]:
    x = normal(SMALL)
    q = x.astype(FP8)
    calls = {
        OURS: partial(f8.convert, q, f8.fp8_e5m2),
        "ml_dtypes": partial(q.view(ML_FP8).astype, ml_dtypes.float8_e5m2),
    }
    yield Case("convert, fp8 to fp8", SMALL, calls, calls["ml_dtypes"], (Goal(20, ("ml_dtypes",)),))


def wide_types() -> Iterator[Case]:
    """torch's cast has only one rounding, nearest even."""
    x = normal(SMALL)
    goals = {
        ("bfloat16", "nearest_even"): 0.8,
        ("bfloat16", "toward_positive"): 0.8,
        ("bfloat16", "stochastic"): 0.4,
        ("float16", "toward_positive"): 0.7,
    }
    for (name, rounding), goal in goals.items():
        dtype, rng = np.dtype(name), np.random.default_rng(0)
        calls = {
            OURS: partial(f8.convert, x, dtype, rounding=rounding, rng=rng),
            "torch": partial(torch.from_numpy(x).to, getattr(torch, name)),
        }
        work, step = f"convert to {name}, {rounding}", 4 * float(ml_dtypes.finfo(dtype).eps)
        yield Case(work, SMALL, calls, partial(x.astype, dtype), (Goal(goal, ("torch",)),), step)
    x = 25 * x
    calls = {OURS: partial(f8.convert, x, np.int8), NUMPY: partial(x.astype, np.int8)}
    yield Case("convert to int8", SMALL, calls, calls[NUMPY], (Goal(0.6, (NUMPY,)),))
    x = x.astype(np.float64)
    calls = {OURS: partial(f8.convert, x, np.float32), NUMPY: partial(x.astype, np.float32)}
    yield Case("convert float64 to float32", SMALL, calls, calls[NUMPY])


def all_cases() -> Iterator[Case]:
    yield from modes()
    yield from other_types()
    yield from wide_types()
    x = normal(SMALL)
    calls = {OURS: partial(f8.fmaximum.reduce, x), "np.max": partial(np.max, x)}
    yield Case("fmaximum.reduce, float32", SMALL, calls, x.max, (Goal(0.8, ("np.max",)),))
