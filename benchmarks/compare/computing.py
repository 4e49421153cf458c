"""The cases of everyday NumPy: arithmetic, sums, sorting and matrix products."""

import math
from collections.abc import Iterator
from functools import partial

import jax.numpy as jnp
import numkong
import numpy as np
import torch

import fp8ufuncs as f8

from .inputs import FP8, ML_FP8, SMALL, UINT8, compiled, normal
from .timing import OURS, Case, Goal

BLAS, FLOAT32, WHOLE = "float32 BLAS", "NumPy float32", "our whole array"


def elementwise(name: str, goals: tuple[Goal, ...] = ()) -> Case:
    ufunc = getattr(np, name)
    ours = [normal(SMALL, seed).astype(FP8) for seed in range(ufunc.nin)]
    theirs = [each.view(ML_FP8) for each in ours]
    calls = {
        OURS: partial(ufunc, *ours),
        "ml_dtypes": partial(ufunc, *theirs),
        "JAX": compiled(getattr(jnp, name), *theirs),
    }
    if ufunc.nin == 1:
        calls[UINT8] = partial(np.negative, ours[0].view(np.uint8))
    else:
        calls[FLOAT32] = partial(ufunc, *(each.astype(np.float32) for each in ours))
    return Case(name, SMALL, calls, calls["ml_dtypes"], goals)


def exact_sum() -> Case:
    x = normal(SMALL)
    q = x.astype(FP8)
    calls = {
        OURS: partial(f8.sum, q),
        "ml_dtypes": partial(q.view(ML_FP8).sum, dtype=np.float32),
        "NumKong": numkong.Tensor(x).astype("e4m3").sum,
    }
    exact = partial(math.fsum, q.view(ML_FP8).astype(float))
    return Case("f8.sum", SMALL, calls, exact, (Goal(1.2, ("NumKong",)),))


def sums_of_rows() -> Iterator[Case]:
    for length, goals in {32: (), 1024: (Goal(0.6, (WHOLE,)),)}.items():
        q = normal(SMALL).astype(FP8).reshape(-1, length)
        calls = {
            OURS: partial(f8.sum, q, 1),
            WHOLE: partial(f8.sum, q),
            "q.sum(1)": partial(q.sum, 1),
        }
        exact = partial(q.view(ML_FP8).astype(float).sum, 1)
        yield Case(f"f8.sum, rows of {length:,}", SMALL, calls, exact, goals)


def absmax_of_rows() -> Iterator[Case]:
    for length in (4, 16, 32):
        x = normal(SMALL).reshape(-1, length)
        calls = {
            OURS: partial(f8.absmax, x, 1),
            "torch": partial(lambda tensor: tensor.abs().amax(1), torch.from_numpy(x)),
        }
        work = f"f8.absmax, float32 rows of {length}"
        yield Case(work, SMALL, calls, calls["torch"], (Goal(1, ("torch",)),))


def numpy_sum() -> Case:
    exact = exact_sum()
    calls = {OURS: normal(SMALL).astype(FP8).sum, "ml_dtypes": exact.calls["ml_dtypes"]}
    return Case("q.sum()", SMALL, calls, exact.expected, (Goal(10, ("ml_dtypes",)),), 0.01)


def sort() -> Case:
    q = normal(SMALL).astype(FP8)
    calls = {
        OURS: partial(np.sort, q),
        "ml_dtypes": partial(np.sort, q.view(ML_FP8)),
        UINT8: partial(np.sort, q.view(np.uint8), kind="stable"),
    }
    return Case("sort", SMALL, calls, calls["ml_dtypes"], (Goal(1, (UINT8,)),))


def matrix(rows: int, columns: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    q = normal(rows * columns, seed).astype(FP8).reshape(rows, columns)
    return q, q.view(ML_FP8).astype(np.float32)


def matrix_times_vector() -> Case:
    (q, wide), vector = matrix(4096, 4096), normal(4096, 1)
    packed = [numkong.Tensor(each).astype("e4m3") for each in (wide, vector[None])]
    calls = {
        OURS: partial(np.matmul, q, vector),
        "ml_dtypes": partial(np.matmul, q.view(ML_FP8), vector),
        "NumKong": partial(numkong.cdist, *packed, metric="dot"),
        BLAS: partial(np.matmul, wide, vector),
    }
    goal = Goal(2.5, ("NumKong", BLAS))
    return Case("matrix @ vector", q.size, calls, calls[BLAS], (goal,), 1e-3)


def other_products() -> Iterator[Case]:
    (q, wide), vector = matrix(4096, 4096), normal(4096, 1)
    calls = {OURS: partial(np.matmul, vector, q), BLAS: partial(np.matmul, vector, wide)}
    yield Case("vector @ matrix", q.size, calls, calls[BLAS], (), 1e-3)

    (q, wide), (other, wide_other) = matrix(2048, 2048), matrix(2048, 512, 1)
    calls = {OURS: partial(np.matmul, q, other), BLAS: partial(np.matmul, wide, wide_other)}
    yield Case("matrix @ 2048x512", q.size, calls, calls[BLAS], (Goal(0.85, (BLAS,)),), 1e-3)


def all_cases() -> Iterator[Case]:
    yield elementwise("add", (Goal(2, ("JAX",)), Goal(1, (FLOAT32,))))
    yield elementwise("multiply", (Goal(2, ("JAX",)),))
    yield elementwise("less")
    yield elementwise("exp", (Goal(30, ("ml_dtypes",)), Goal(0.6, (UINT8,))))
    yield from (numpy_sum(), exact_sum())
    yield from sums_of_rows()
    yield from absmax_of_rows()
    yield from (sort(), matrix_times_vector())
    yield from other_products()
