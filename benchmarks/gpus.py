"""Times what checks a GPU kernel, and rewrites those parts of docs/performance.md.

`python -m benchmarks.gpus [SECTION...]`, with BLAS held to one thread.
"""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import fp8ufuncs as f8

from . import diagnosing, quantized_products
from .compare.timing import OURS, Case, Goal, Result, measure, median_ratio, take_turns
from .instructions_in_numpy import gfx950_jobs, ptx_jobs
from .tables import write_sections

SIDE, ITEMS = 512, 2**16
BLAS, ONE_THREAD, NUMPY = "float32 BLAS", "one thread", "NumPy"
UNIT_GOALS = {"sm90": 0.2, "gfx940": 0.1}


def on_two_threads(call):
    f8.runtime.set_num_threads(2)
    call()
    f8.runtime.set_num_threads(1)


def two_thread_row(ours, blas) -> list[str]:
    """Also shows what BLAS gains from a second thread, since two CPUs may share one core."""
    with ThreadPoolExecutor(1) as pool:

        def two_at_once() -> None:
            other = pool.submit(blas)
            blas()
            other.result()

        threaded = partial(on_two_threads, ours)
        seconds = take_turns({OURS: threaded, ONE_THREAD: ours, BLAS: blas, "two": two_at_once}, 60)
    result = Result("sm90, two threads", SIDE**3, (Goal(1.7, (ONE_THREAD,)),), seconds)
    *cells, ratio = result.beside(ONE_THREAD)
    return [*cells, f"{ratio}; BLAS gains {2 * median_ratio(seconds[BLAS], seconds['two']):.2f}x"]


def unit_rows() -> Iterator[list[str]]:
    yield ["Unit", OURS, "Rival", "Ratio (goal)"]
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2, SIDE, SIDE), np.float32)
    blas = partial(np.matmul, x, y)

    def beside(name, ours, goal=None):
        goals = (Goal(goal, (BLAS,)),) if goal else ()
        return Result(name, SIDE**3, goals, take_turns({OURS: ours, BLAS: blas})).beside(BLAS)

    for name, unit in f8.mma.units().items():
        a, b = x.astype(unit.formats[0]), y.astype(unit.formats[0])
        yield beside(name, partial(f8.mma.matmul, a, b, unit=name), UNIT_GOALS.get(name))
    qa, weight = (f8.quantize(z, f8.fp8_e4m3fn, block=(n, 128)) for z, n in ((x, 1), (y, 128)))
    hopper = partial(f8.mma.matmul, unit="sm90")
    yield beside("sm90, `x @ w.T` in blocks", partial(hopper, qa, weight.T, promote_every=128))
    noise = rng.integers(256, size=(SIDE, SIDE), dtype=np.uint8).view(f8.fp8_e4m3fn)
    yield beside("sm90, random bytes, so all NaN", partial(hopper, noise, noise))
    yield two_thread_row(partial(hopper, qa.codes, weight.codes), blas)


def instruction_rows() -> Iterator[list[str]]:
    yield ["Instruction", OURS, NUMPY, "Ratio (goal)"]
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, ITEMS), np.float32)
    scale = rng.uniform(0.1, 4, ITEMS).astype(np.float32)
    seed, old = rng.integers(2**32, size=(2, ITEMS), dtype=np.uint32)
    families = {"gfx950": gfx950_jobs(a, b, scale, seed, old), "ptx": ptx_jobs(a, b, old)}
    for family, jobs in families.items():
        for name, rival, operands in jobs:
            ufunc = getattr(getattr(f8, family), name)
            calls = {OURS: partial(ufunc, *operands), NUMPY: partial(rival, *operands)}
            case = Case(f"{family}.{name}", ITEMS, calls, calls[NUMPY], (Goal(10, (NUMPY,)),))
            yield measure(case).beside(NUMPY)


SECTIONS = {
    "matrix-units": unit_rows,
    "instructions": instruction_rows,
    "diagnose": diagnosing.rows,
    "quantized-products": quantized_products.rows,
}


def main(*chosen: str) -> None:
    f8.runtime.set_num_threads(1)
    write_sections({name: SECTIONS[name] for name in chosen or SECTIONS}, "numpy", "ml_dtypes")


if __name__ == "__main__":
    main(*sys.argv[1:])
