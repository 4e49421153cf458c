"""The cases of each table in docs/performance.md."""

import statistics
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numkong
import numpy as np

import fp8ufuncs as f8

from ..tables import machine, table, write
from . import cases, cliffs, computing, growth, quantizing, report
from .inputs import LARGE, PEERS, SMALL
from .timing import OURS, Case, Goal, Result, measure, median_ratio, take_turns

ONE_THREAD = "our one thread"


def main_cases(size: int) -> Iterator[Case]:
    yield from (cases.encode(size), cases.decode(size), cases.maximum(size))
    if size == SMALL:
        yield computing.elementwise("add")
        yield computing.exact_sum()
    yield quantizing.by_rows()
    yield computing.matrix_times_vector()


def against(case: Case, *goals: Goal) -> Case:
    """The case with these goals, and with only the rivals that they name."""
    names = {OURS, *(name for goal in goals for name in goal.rivals)}
    calls = {name: call for name, call in case.calls.items() if name in names}
    return replace(case, calls=calls, goals=goals)


def on_threads(count: int, call: Callable[[], object]) -> object:
    f8.runtime.set_num_threads(count)
    return call()


def two_threads() -> Iterator[Case]:
    for case in (*main_cases(LARGE), quantizing.by_any_blocks(np.dtype("bfloat16"), "rows")):
        ours = {
            name: partial(on_threads, n, case.calls[OURS])
            for name, n in [(OURS, 2), (ONE_THREAD, 1)]
        }
        goals = [Goal(1.6, (ONE_THREAD,)), *[Goal(1, ("torch",))] * ("torch" in case.calls)]
        yield against(replace(case, calls=case.calls | ours), *goals)


def memory_table() -> list[list[str]]:
    """What a second thread gains when it is running already, and the work is only to read."""
    lines = [["NumPy's `max` of", "GB a second on one thread", "On two", "Ratio"]]
    with ThreadPoolExecutor(1) as pool:

        def in_halves(first: np.ndarray, second: np.ndarray) -> None:
            other = pool.submit(first.max)
            second.max()
            other.result()

        for megabytes in (16, 64, 256):
            array = np.ones(megabytes << 18, np.uint32)
            calls = {"one": array.max, "two": partial(in_halves, *np.split(array, 2))}
            one, two = take_turns(calls).values()
            speeds = [f"{array.nbytes / statistics.median(each) / 1e9:.1f}" for each in (one, two)]
            lines.append([f"{megabytes} MiB", *speeds, f"{median_ratio(one, two):.2f}"])
    return lines


def avx2() -> Iterator[Case]:
    for name, is_on in numkong.get_capabilities().items():
        if is_on and name not in ("serial", "haswell", "alder", "sierra"):
            numkong.disable_capability(name)
    return (against(case, Goal(1, (*PEERS, computing.BLAS))) for case in main_cases(SMALL))


def scalar() -> Iterator[Case]:
    return (against(case, Goal(4, ("ml_dtypes",))) for case in main_cases(SMALL))


def timed(all_cases: Iterable[Case], words: list[str]) -> Iterator[Result]:
    for case in all_cases:
        if not words or any(word in case.name for word in words):
            print(*report.row(result := measure(case)), sep=" | ", flush=True)
            yield result


def run(section: str, words: list[str]) -> None:
    if section in ("cliffs", "growth"):
        tables = (cliffs if section == "cliffs" else growth).tables(words)
        print(text := "\n".join(map(table, tables)))
    else:
        source = {
            "one-thread": cases.all_cases,
            "two-threads": two_threads,
            "avx2": avx2,
            "scalar": scalar,
        }
        results = list(timed(source[section](), words))
        text = report.table_of(results)
        if section == "two-threads":
            print(limits := table(memory_table()))
            text += f"\n{limits}"
    if not words:
        write(section, text)
        if section == "one-thread":
            write("machine", machine("numpy", "ml_dtypes", "torch", "jax", "numkong"))
            report.draw(results)
