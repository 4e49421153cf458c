"""The cases of scaled quantization, on a 4096 x 4096 float32 matrix."""

from collections.abc import Iterator
from functools import partial

import jax.numpy as jnp
import numpy as np
import torch

import fp8ufuncs as f8

from .inputs import FP8, LARGE, ML_FP8, TORCH_FP8, UINT8, compiled, normal
from .timing import OURS, Case, Goal

SIDE = 4096
BY_ROWS, ASTYPE = "our rows", "our astype"


def recipe(numpy, x):
    """The usual one, for NumPy or JAX."""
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
    return Case("quantize by rows", LARGE, calls, calls["ml_dtypes"], goals, 32)


def all_cases() -> Iterator[Case]:
    yield by_rows()
    x = normal(LARGE).reshape(SIDE, SIDE)
    for name, options in {
        "blocks of 128 x 128": {"block": (128, 128)},
        "MX blocks": {"block": (32,), "scale_dtype": f8.fp8_e8m0fnu},
    }.items():
        calls = {OURS: partial(codes, x, **options), BY_ROWS: partial(codes, x, axis=0)}
        expected = np.clip(x / each_scale(f8.quantize(x, FP8, **options)), -448, 448).astype(ML_FP8)
        yield Case(f"quantize by {name}", LARGE, calls, expected.copy, (Goal(0.7, (BY_ROWS,)),))

    vector = normal(SIDE, seed=1)
    for name, block in {"rows": (1, SIDE), "blocks of 128 x 128": (128, 128)}.items():
        qa = f8.quantize(x, FP8, block=block)
        calls = {OURS: qa.dequantize, ASTYPE: partial(qa.codes.astype, np.float32)}
        expected = qa.codes.view(ML_FP8) * each_scale(qa)
        yield Case(f"dequantize {name}", LARGE, calls, expected.copy, (Goal(0.8, (ASTYPE,)),))
        calls = {OURS: partial(qa.__matmul__, vector), "BLAS": partial(np.matmul, expected, vector)}
        yield Case(f"quantized {name} @ vector", LARGE, calls, calls["BLAS"], tolerance=1e-3)
