"""The cases of everyday NumPy: arithmetic, sums, sorting and matrix products."""

import math
from collections.abc import Iterator
from functools import partial

import jax.numpy as jnp
import numkong
import numpy as np

import fp8ufuncs as f8

from .inputs import FP8, ML_FP8, SMALL, UINT8, compiled, normal
from .timing import OURS, Case, Goal

BLAS = "float32 BLAS"


def elementwise(name: str, goals: tuple[Goal, ...] = ()) -> Case:
    ufunc = getattr(np, name)
    ours = [normal(SMALL, seed).astype(FP8) for seed in range(ufunc.nin)]
    theirs = [each.view(ML_FP8) for each in ours]
    calls = {
        OURS: partial(ufunc, *ours),
        "ml_dtypes": partial(ufunc, *theirs),
        "JAX": compiled(getattr(jnp, name), *theirs),
    }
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
    for name in ("add", "multiply"):
        yield elementwise(name, (Goal(2, ("JAX",)),))
    yield elementwise("less")
    yield elementwise("exp", (Goal(30, ("ml_dtypes",)),))
    for case in (numpy_sum, exact_sum, sort, matrix_times_vector):
        yield case()
    yield from other_products()
