"""The cases of scaled quantization, most of them on a 4096 x 4096 matrix."""

import itertools
from collections.abc import Iterator
from functools import partial

import jax.numpy as jnp
import numkong
import numpy as np
import torch

import fp8ufuncs as f8

from .computing import BLAS
from .inputs import FP8, LARGE, ML_FP8, TORCH_FP8, UINT8, compiled, normal
from .timing import OURS, Case, Goal

SIDE = 4096
ASTYPE = "our astype"
SCALES = {
    "rows": {"axis": 0},
    "128 x 128 tiles": {"block": (128, 128)},
    "MX blocks": {"block": (32,), "scale_dtype": f8.fp8_e8m0fnu},
}


def recipe(numpy, x):
    """The usual way to quantize by rows. `numpy` is NumPy or JAX's copy of its functions."""
    scales = numpy.abs(x).max(axis=1, keepdims=True) / 448
    return numpy.clip(x / scales, -448, 448).astype(ML_FP8)


def torch_recipe(x: torch.Tensor) -> torch.Tensor:
    return (x / (x.abs().amax(dim=1, keepdim=True) / 448)).clamp(-448, 448).to(TORCH_FP8)


def codes(x: np.ndarray, **options: object) -> np.ndarray:
    return f8.quantize(x, FP8, **options).codes


def each_scale(qa: f8.QuantizedArray) -> np.ndarray:
    return np.kron(qa.scales.astype(np.float32), np.ones(qa.block, np.float32))


def by_rows() -> Case:
    x = normal(LARGE).reshape(SIDE, SIDE)
    calls = {
        OURS: partial(codes, x, axis=0),
        "JAX": compiled(partial(recipe, jnp), x),
        "torch": partial(torch_recipe, torch.from_numpy(x)),
        "ml_dtypes": partial(recipe, np, x),
        UINT8: partial(x.view(np.uint32).astype, np.uint8),
    }
    goals = Goal(2, ("JAX",)), Goal(0.8, (UINT8,))
    # JAX multiplies by a reciprocal, which moves a few codes by one step.
    return Case("quantize float32 by rows", LARGE, calls, calls["ml_dtypes"], goals, 32)


def by_any_blocks(wide: np.dtype, name: str, columns: int = SIDE) -> Case:
    x, options = normal(LARGE).reshape(-1, columns).astype(wide), SCALES[name]
    calls = {
        OURS: partial(codes, x, **options),
        UINT8: partial(x.view(f"u{x.itemsize}").astype, np.uint8),
    }

    def expected() -> np.ndarray:
        return np.clip(x / each_scale(f8.quantize(x, FP8, **options)), -448, 448).astype(ML_FP8)

    work = f"quantize {wide} by {name}" + f", {columns:,} columns" * (columns != SIDE)
    return Case(work, LARGE, calls, expected, (Goal(0.8, (UINT8,)),))


def small_array() -> Case:
    x = normal(8 * 64).reshape(8, 64)
    calls = {OURS: partial(codes, x, axis=0), "ml_dtypes": partial(recipe, np, x)}
    goal = Goal(1, ("ml_dtypes",))
    return Case("quantize 8 x 64 by rows", x.size, calls, calls["ml_dtypes"], (goal,))


def error_report() -> Case:
    x = normal(LARGE).reshape(SIDE, SIDE)
    qa = f8.quantize(x, FP8, axis=0)
    calls = {OURS: lambda: f8.error_report(x, qa).max_error, "np.max": x.max}
    expected = np.abs(qa.dequantize() - x).max
    return Case("error_report", LARGE, calls, expected, (Goal(0.6, ("np.max",)),))


def uses(name: str) -> Iterator[Case]:
    x, vector = normal(LARGE).reshape(SIDE, SIDE), normal(SIDE, seed=1)
    qa = f8.quantize(x, FP8, **SCALES[name])
    calls = {OURS: qa.dequantize, ASTYPE: partial(qa.codes.astype, np.float32)}
    wide = qa.codes.view(ML_FP8) * each_scale(qa)
    yield Case(f"dequantize {name}", LARGE, calls, wide.copy, (Goal(0.8, (ASTYPE,)),))

    packed = [numkong.Tensor(each).astype("e4m3") for each in (x, vector[None])]
    calls = {
        OURS: partial(qa.__matmul__, vector),
        "NumKong": partial(numkong.cdist, *packed, metric="dot"),
        BLAS: partial(np.matmul, wide, vector),
    }
    goal = Goal(2.5, ("NumKong", BLAS))
    yield Case(f"quantized {name} @ vector", LARGE, calls, calls[BLAS], (goal,), 1e-3)

    matrix = normal(SIDE * 256, seed=1).reshape(SIDE, 256)
    calls = {OURS: partial(qa.__matmul__, matrix), BLAS: partial(np.matmul, wide, matrix)}
    goal = Goal(0.95, (BLAS,))
    yield Case(f"quantized {name} @ 256 columns", LARGE, calls, calls[BLAS], (goal,), 1e-3)


def all_cases() -> Iterator[Case]:
    yield from (small_array(), by_rows())
    for wide, name in itertools.product(map(np.dtype, ("float32", "bfloat16")), SCALES):
        if (wide, name) != (np.float32, "rows"):  # `by_rows` has that, with the peers
            yield by_any_blocks(wide, name)
    for columns in (512, 16384):  # a band of 128 rows then has 256 KiB, and 8 MiB
        yield by_any_blocks(np.dtype(np.float32), "128 x 128 tiles", columns)
    yield error_report()
    for name in ("rows", "128 x 128 tiles"):
        yield from uses(name)
