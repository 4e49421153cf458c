"""Whether time grows in step with size."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import fp8ufuncs as f8

from .inputs import FP8, normal
from .timing import median_ratio, take_turns

COLUMNS, ROWS = 4000, 4000


def jobs(x: np.ndarray) -> dict[str, partial]:
    qa = f8.quantize(x, FP8, axis=0)
    q = qa.codes
    return {
        "float32 to fp8": partial(x.astype, FP8),
        "fp8 to float32": partial(q.astype, np.float32),
        "max": partial(q.max),
        "f8.sum": partial(f8.sum, q),
        "subtract": partial(np.subtract, q, q),
        "quantize by rows": partial(f8.quantize, x, FP8, axis=0),
        "dequantize": partial(qa.dequantize),
        "matrix @ vector": partial(np.matmul, q, x[0]),
    }


def tables(words: list[str]) -> Iterator[list[list[str]]]:
    x = normal(10 * ROWS * COLUMNS).reshape(-1, COLUMNS)
    small, large = jobs(x[:ROWS]), jobs(x)
    lines = [["Work", "Time for 160 million values over that for 16 million"]]
    for name in (name for name in small if not words or any(word in name for word in words)):
        seconds = take_turns({"small": small[name], "large": large[name]}, rounds=7)
        lines.append([name, f"{median_ratio(seconds['large'], seconds['small']):.1f}"])
    yield lines
