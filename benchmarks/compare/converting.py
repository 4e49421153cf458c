"""The cases of `convert` and of the three kinds of maximum."""

from collections.abc import Iterator
from functools import partial

import ml_dtypes
import numpy as np
import torch

import fp8ufuncs as f8

from .inputs import FP8, ML_FP8, SMALL, normal
from .timing import OURS, Case, Goal

ASTYPE = "our astype"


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
    calls = {
        OURS: partial(f8.convert, x, ml_dtypes.bfloat16),
        "ml_dtypes": partial(x.astype, ml_dtypes.bfloat16),
        "torch": torch.from_numpy(x).bfloat16,
    }
    yield Case("convert, float32 to bfloat16", SMALL, calls, calls["ml_dtypes"])


def all_cases() -> Iterator[Case]:
    yield from modes()
    yield from other_types()
    x = normal(SMALL)
    calls = {OURS: partial(f8.fmaximum.reduce, x), "np.max": partial(np.max, x)}
    yield Case("fmaximum.reduce, float32", SMALL, calls, x.max, (Goal(0.8, ("np.max",)),))
