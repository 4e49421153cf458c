"""Times `f8.diagnose` of a million values beside one `np.sort` of them, on one thread."""

import statistics
from collections.abc import Iterator
from functools import partial

import ml_dtypes
import numpy as np

import fp8ufuncs as f8

from .compare.timing import OURS, median_ratio, take_turns

SIZE = 1_000_000
GOAL = 200  # sorts
SORT = "np.sort"


def dumps(x: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray, bool]]:
    """Each dump with its name, and with whether some explanation fits it."""
    encode = partial(f8.convert, dtype=f8.fp8_e4m3fn)
    yield "a plain cast", encode(x), True
    twice_rounded = x.astype(ml_dtypes.bfloat16).astype(np.float32)
    codes = encode(twice_rounded / 4, rounding="toward_positive", overflow="saturate").view("u1")
    codes[codes & 0x78 == 0] &= 0x80
    yield "many mistakes", codes.reshape(-1, 4)[:, ::-1].copy(), True
    yield "stochastic rounding", encode(x, rounding="stochastic", rng=rng), True
    yield "random bytes, which nothing fits", rng.integers(256, size=x.size, dtype=np.uint8), False
    yield "shifted codes, which nothing fits", np.roll(encode(x), 1), False


def rows() -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    x = rng.standard_normal(SIZE, np.float32)
    yield ["Dump", "diagnose", SORT, "Sorts (goal)"]
    for name, codes, fits in dumps(x, rng):
        calls = {OURS: partial(f8.diagnose, x, codes), SORT: partial(np.sort, x)}
        assert (calls[OURS]()[0].mismatches == 0) == fits, name
        seconds = take_turns(calls, rounds=7)
        ratio = median_ratio(seconds[OURS], seconds[SORT])
        times = [f"{1000 * statistics.median(each):.3g} ms" for each in seconds.values()]
        verdict = f"under {GOAL}{'' if ratio < GOAL else ', **missed**'}"
        yield [name, *times, f"{ratio:.0f} ({verdict})"]
