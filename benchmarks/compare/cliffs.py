"""Awkward values and layouts, in every fp8 format. Each figure is that of the worst format."""

from collections.abc import Callable, Iterator
from functools import partial

import ml_dtypes
import numpy as np
import torch

import fp8ufuncs as f8
from fp8ufuncs._base.formats import FORMATS, Format
from fp8ufuncs._base.known_dtypes import ML_DTYPES

from .inputs import normal
from .timing import OURS, median_ratio, take_turns

SIZE, COLUMNS = 2**11 * 99, 2**4 * 33
USUAL = "usual values"
Calls = dict[str, Callable[[], object]]


def misaligned(array: np.ndarray) -> np.ndarray:
    copy = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def rows_of(width: int, array: np.ndarray) -> np.ndarray:
    """Lays the values out in rows with a gap after each, so that NumPy cannot join the rows."""
    return np.tile(array.reshape(-1, width), 2)[:, :width]


# Each layout has a function that lays a matrix out in that way, and the axis to reduce.
LAYOUTS = {
    "Plain": (np.asarray, 1),
    "Steps of 2": (lambda array: np.repeat(array, 2, 1)[:, ::2], 1),
    "Transposed": (np.asfortranarray, 1),
    "Rows of 3": (lambda array: array.reshape(-1, 3), 1),
    "Rows of 33": (lambda array: array.reshape(-1, 33), 1),
    "Rows of 3, with gaps": (partial(rows_of, 3), 1),
    "Rows of 33, with gaps": (partial(rows_of, 33), 1),
    "Axis 0": (np.asarray, 0),
    "Axis 0, rows of 3": (lambda array: array.reshape(-1, 3), 0),
    "Misaligned": (misaligned, 1),
}
VALUES = {
    "Subnormal in fp8": lambda x, fmt: x * np.float32(fmt.values[2] if fmt.signed else 1),
    "Subnormal in float32": lambda x, fmt: x * np.float32(1e-39),
    "Half NaN": lambda x, fmt: np.where(normal(SIZE, 1).reshape(x.shape) > 0, np.nan, x),
    "Half overflowing": lambda x, fmt: x * np.float32(1.5 * fmt.values[fmt.largest_code]),
}


def recipe(x: np.ndarray, axis: int, dtype: type) -> np.ndarray:
    largest = float(ml_dtypes.finfo(dtype).max)
    return np.clip(x / (np.abs(x).max(axis, keepdims=True) / largest), -largest, largest).astype(
        dtype
    )


def work(values: np.ndarray, fmt: Format, layout: str) -> dict[str, Calls]:
    """Where torch has no such call on fp8, it goes through float32."""
    place, axis = LAYOUTS[layout]
    ours, theirs = np.dtype(fmt.name), np.dtype(fmt.foreign_name)
    x, q = place(values), place(values.astype(ours))
    m, vector = q.view(theirs), normal(x.shape[axis])
    factors = (lambda a, b: (a, b)) if axis else (lambda a, b: (b, a))
    pairs = {
        "encode": (partial(x.astype, ours), partial(x.astype, theirs)),
        "decode": (partial(q.astype, np.float32), partial(m.astype, np.float32)),
        "add": (partial(np.add, q, q), partial(np.add, m, m)),
        "max": (partial(q.max, axis), partial(m.max, axis)),
        "sum": (partial(q.sum, axis), partial(m.sum, axis, np.float32)),
        "@ vector": (
            partial(np.matmul, *factors(q, vector)),
            partial(np.matmul, *factors(m, vector)),
        ),
    }
    if fmt.signed:
        qa = f8.quantize(x, ours, axis=1 - axis)
        pairs["quantize"] = (
            partial(f8.quantize, x, ours, axis=1 - axis),
            partial(recipe, x, axis, theirs),
        )
        pairs["f8.sum"] = (partial(f8.sum, q, axis), pairs["sum"][1])
        pairs["f8.absmax"] = (partial(f8.absmax, q, axis), lambda: np.abs(m).max(axis))
        pairs["dequantize"] = (
            qa.dequantize,
            lambda: qa.codes.view(theirs).astype(np.float32) * qa.scales,
        )
    found = {name: {OURS: a, "ml_dtypes": b} for name, (a, b) in pairs.items()}
    if kind := getattr(torch, fmt.foreign_name, None):
        wide, t, v = torch.from_numpy(x), f8.to_torch(q), torch.from_numpy(vector)
        calls = {
            "encode": lambda: wide.to(kind),
            "decode": t.float,
            "add": lambda: (t.float() + t.float()).to(kind),
            "max": lambda: t.float().amax(axis),
            "sum": lambda: t.float().sum(axis),
            "@ vector": lambda: torch.matmul(*factors(t.float(), v)),
        }
        if fmt.signed:
            top, codes, scales = (
                torch.finfo(kind).max,
                f8.to_torch(qa.codes),
                f8.to_torch(qa.scales),
            )
            calls["quantize"] = lambda: (
                (wide / (wide.abs().amax(axis, True) / top)).clamp(-top, top).to(kind)
            )
            calls["f8.sum"], calls["f8.absmax"] = calls["sum"], lambda: t.float().abs().amax(axis)
            calls["dequantize"] = lambda: codes.float() * scales
        for name, call in calls.items():
            found[name]["torch"] = call
    return found


def ratios(calls: Calls) -> dict[str, float]:
    """The time of each other call, divided by the time of ours."""
    seconds = take_turns(calls, rounds=7, turn=0.002)
    return {name: median_ratio(seconds[name], seconds[OURS]) for name in calls if name != OURS}


def worst(case: str, names: list[str]) -> dict[str, dict[str, float]]:
    """The worst ratios among the formats: to each peer, and to our time on ordinary values."""
    found = {name: {"ml_dtypes": np.inf, "torch": np.inf, USUAL: 1.0} for name in names}
    for fmt in (each for each in ML_DTYPES if not each.is_narrow):
        usual = normal(SIZE).reshape(-1, COLUMNS)
        usual = usual if fmt.signed else np.abs(usual)
        plain = work(usual, fmt, "Plain")
        awkward = (
            work(VALUES[case](usual, fmt), fmt, "Plain")
            if case in VALUES
            else work(usual, fmt, case)
        )
        for name in found.keys() & awkward.keys():
            for other, ratio in ratios(awkward[name] | {USUAL: plain[name][OURS]}).items():
                so_far = found[name][other]
                found[name][other] = (
                    max(so_far, ratio, 1 / ratio) if other == USUAL else min(so_far, ratio)
                )
    return found


def marked(ratio: float, is_missed: bool) -> str:
    text = f"{ratio:.0f}" if ratio >= 10 else f"{ratio:.1f}" if ratio >= 2 else f"{ratio:.2f}"
    return f"**{text}**" if is_missed else text


def tables(words: list[str]) -> Iterator[list[list[str]]]:
    np.seterr(all="ignore")
    every = work(normal(SIZE).reshape(-1, COLUMNS), FORMATS["e5m2"], "Plain")
    names = [name for name in every if not words or any(word in name for word in words)]
    leads, changes = (
        [["Speed over ml_dtypes' / torch's", *names]],
        [["Change from usual values", *names]],
    )
    for case in (*LAYOUTS, *VALUES):
        found = worst(case, names).values()
        pairs = [(each["ml_dtypes"], each["torch"]) for each in found]
        leads.append([case, *(" / ".join(marked(n, n < 1) for n in pair) for pair in pairs)])
        if case in VALUES:
            changes.append([case, *(marked(each[USUAL], each[USUAL] > 1.5) for each in found)])
    yield from (leads, changes)
