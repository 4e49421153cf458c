"""What is timed. Every call allocates its result, and peers get inputs of their own types."""

from collections.abc import Iterator
from functools import partial

import jax.numpy as jnp
import ml_dtypes
import numkong
import numpy as np
import torch

import fp8ufuncs as f8

from . import computing, converting, gfx940_in_numpy, quantizing
from .inputs import FP8, LARGE, ML_FP8, PEERS, SMALL, TORCH_FP8, UINT8, compiled, normal
from .timing import OURS, Case, Goal


def encode(size: int) -> Case:
    x = normal(size)
    calls = {
        OURS: partial(x.astype, FP8),
        "ml_dtypes": partial(x.astype, ML_FP8),
        "torch": partial(torch.from_numpy(x).to, TORCH_FP8),
        "JAX": compiled(lambda x: x.astype(ML_FP8), x),
        "NumKong": partial(numkong.Tensor(x).astype, "e4m3"),
        UINT8: partial(x.view(np.uint32).astype, np.uint8),
    }
    goals = {
        16: (Goal(1, ("ml_dtypes",)),),
        SMALL: (Goal(4, PEERS), Goal(25, ("ml_dtypes",))),
        LARGE: (Goal(1, (UINT8,)),),
    }
    return Case("float32 to fp8", size, calls, calls["ml_dtypes"], goals[size])


def decode(size: int) -> Case:
    x = normal(size)
    q = x.astype(FP8)
    calls = {
        OURS: partial(q.astype, np.float32),
        "ml_dtypes": partial(q.view(ML_FP8).astype, np.float32),
        "torch": torch.from_numpy(x).to(TORCH_FP8).float,
        "JAX": compiled(lambda q: q.astype(np.float32), q.view(ML_FP8)),
        "NumKong": partial(numkong.Tensor(x).astype("e4m3").astype, "float32"),
        UINT8: partial(q.view(np.uint8).astype, np.uint32),
        "memset": lambda: np.empty(4 * size, np.uint8).fill(1),
    }
    goal = {
        16: Goal(1, ("ml_dtypes",)),
        SMALL: Goal(1.5, ("NumKong",)),
        LARGE: Goal(1, (UINT8,)),
    }
    return Case("fp8 to float32", size, calls, calls["ml_dtypes"], (goal[size],))


def other_widths(wide: type) -> Iterator[Case]:
    x, name = normal(SMALL).astype(wide), np.dtype(wide).name
    q = x.astype(FP8)
    calls = {OURS: partial(x.astype, FP8), "ml_dtypes": partial(x.astype, ML_FP8)}
    yield Case(f"{name} to fp8", SMALL, calls, calls["ml_dtypes"])
    calls = {OURS: partial(q.astype, wide), "ml_dtypes": partial(q.view(ML_FP8).astype, wide)}
    yield Case(f"fp8 to {name}", SMALL, calls, calls["ml_dtypes"])


def maximum(size: int) -> Case:
    x = normal(size)
    q = x.astype(FP8)
    calls = {
        OURS: q.max,
        "ml_dtypes": q.view(ML_FP8).max,
        "JAX": compiled(jnp.max, q.view(ML_FP8)),
        "NumKong": numkong.Tensor(x).astype("e4m3").max,
        UINT8: q.view(np.uint8).max,
    }
    goal = Goal(1.2, ("NumKong",)) if size == SMALL else Goal(0.8, (UINT8,))
    return Case("max", size, calls, calls["ml_dtypes"], (goal,))


def packed() -> Iterator[Case]:
    a, b = normal(SMALL), normal(SMALL, 1)
    words = np.random.default_rng(2).integers(2**32, size=(2, SMALL), dtype=np.uint32)
    for name, rival, operands in gfx940_in_numpy.jobs(a, b, *words):
        calls = {
            OURS: partial(getattr(f8.gfx940, name), *operands, 1),
            "NumPy bit operations": partial(rival, *operands, 1),
        }
        rivals = ("NumPy bit operations",)
        yield Case(name, SMALL, calls, calls[rivals[0]], (Goal(10, rivals),))


def all_cases() -> Iterator[Case]:
    for case in (encode, decode):
        yield from map(case, (16, SMALL, LARGE))
    for wide in (np.float16, ml_dtypes.bfloat16, np.float64):
        yield from other_widths(wide)
    yield from map(maximum, (SMALL, LARGE))
    yield from packed()
    yield from computing.all_cases()
    yield from converting.all_cases()
    yield from quantizing.all_cases()
