"""Times four and six bits beside torchao and ggml, and rewrites that part of docs/performance.md.

`python -m benchmarks.narrow PREFIX`, where PREFIX/lib holds the libraries of llama.cpp.
"""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import torch
from torchao.prototype.mx_formats.mx_tensor import MXTensor
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale

import fp8ufuncs as f8

from .compare.timing import OURS, Case, Goal, extra_megabytes, measure
from .ggml import TYPES, Ggml
from .tables import machine, table, write

SIDE = 4096
PEERS = ("torchao", "ggml")
UINT8, FP8_CAST, FP8_ROWS, PLAIN = "NumPy uint8", "our fp8 cast", "our fp8 rows", "no search"
TORCHAO = {
    "mxfp4": lambda x: MXTensor.to_mx(x, torch.float4_e2m1fn_x2),
    "nvfp4": lambda x: NVFP4Tensor.to_nvfp4(x, 16, per_tensor_amax_to_scale(x.abs().max())),
    "mxfp6_e2m3": lambda x: MXTensor.to_mx(x, "fp6_e2m3"),
}
QUANTIZE_GOALS = {"mxfp4": 0.7, "nvfp4": 0.45}
ROUNDING_ERROR = 1  # no value of the data is this far from its fp4 neighbour


def cast(x: np.ndarray) -> Case:
    calls = {
        OURS: partial(x.astype, f8.fp4_e2m1fn),
        FP8_CAST: partial(x.astype, f8.fp8_e4m3fn),
        "ml_dtypes": partial(x.astype, ml_dtypes.float4_e2m1fn),
    }
    work = f"cast {x.size:,} float32 to fp4"
    return Case(work, x.size, calls, calls["ml_dtypes"], (Goal(0.9, (FP8_CAST,)),))


def cases_of(name: str, x: np.ndarray, vector: np.ndarray, ggml: Ggml) -> Iterator[Case]:
    qa, theirs = f8.quantize(x, name), TORCHAO[name](tensor := torch.from_numpy(x))
    rows = f8.quantize(x, f8.fp8_e4m3fn, axis=0)
    quantize = {
        OURS: partial(f8.quantize, x, name),
        "torchao": partial(TORCHAO[name], tensor),
        UINT8: partial(x.view(np.uint32).astype, np.uint8),
    }
    dequantize = {
        OURS: qa.dequantize,
        "torchao": partial(theirs.dequantize, torch.float32),
        UINT8: partial(rows.codes.view(np.uint8).astype, np.uint32),
    }
    multiply = {OURS: partial(qa.__matmul__, vector), FP8_ROWS: partial(rows.__matmul__, vector)}
    search = {OURS: partial(f8.quantize, x, name, search=True), PLAIN: quantize[OURS]}
    if name in TYPES:
        blocks = ggml.quantize(x, name)
        quantize["ggml"] = partial(ggml.quantize, x, name)
        dequantize["ggml"] = partial(ggml.dequantize, blocks, name, SIDE)
        multiply["ggml"] = ggml.product(blocks, name, vector)
        np.testing.assert_allclose(multiply["ggml"](), dequantize["ggml"]() @ vector, 0, 5)

    def goals(ratio: float, rival: str) -> tuple[Goal, ...]:
        return (Goal(ratio, (rival,)),) * (name in QUANTIZE_GOALS)

    goal = goals(QUANTIZE_GOALS.get(name, 0), UINT8)
    yield Case(f"quantize to {name}", x.size, quantize, x.copy, goal, ROUNDING_ERROR)
    yield Case(f"search {name}", x.size, search, x.copy, goals(0.2, PLAIN), ROUNDING_ERROR)
    yield Case(f"dequantize {name}", x.size, dequantize, x.copy, goals(0.9, UINT8), ROUNDING_ERROR)
    expected = partial(np.matmul, qa.dequantize(), vector)
    yield Case(f"{name} @ vector", x.size, multiply, expected, goals(1, FP8_ROWS), 1e-3)


def row(case: Case) -> list[str]:
    memory = f"{extra_megabytes(case.calls[OURS]):.1f} MB"
    return [case.name, *measure(case).cells(PEERS), memory]


def main(prefix: str) -> None:
    ggml, rng = Ggml(Path(prefix)), np.random.default_rng(0)
    x, vector = (rng.standard_normal(shape, np.float32) for shape in ((SIDE, SIDE), SIDE))
    cases = [
        cast(x[:16].ravel()),
        *(c for name in TORCHAO for c in cases_of(name, x, vector, ggml)),
    ]
    lines = [["Work", OURS, *PEERS, "Other", "Ratio (goal)", "Extra memory"]]
    for case in cases:
        lines.append(row(case))
        print(*lines[-1], sep=" | ", flush=True)
    versions = machine("numpy", "torch", "torchao").removesuffix(".\n")
    write("narrow", f"{versions}, ggml {ggml.version}.\n\n{table(lines)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
