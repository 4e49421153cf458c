"""Awkward values and layouts, in every format. Each figure is that of the worst format."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import ml_dtypes
import numpy as np
import torch

import fp8ufuncs as f8
from fp8ufuncs._formats import FORMATS, Format

from .inputs import normal
from .timing import OURS, median_ratio, take_turns

SIZE, COLUMNS = 2**11 * 99, 2**4 * 33
Calls = dict[str, Callable[[], object]]


def misaligned(array: np.ndarray) -> np.ndarray:
    copy = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def rows_of(width: int, array: np.ndarray) -> np.ndarray:
    """With a gap after each, so that NumPy cannot join them."""
    return np.tile(array.reshape(-1, width), 2)[:, :width]


# How each lays out a matrix, and the axis to reduce.
LAYOUTS = {
    "Plain": (np.asarray, 1),
    "Steps of 2": (lambda array: np.repeat(array, 2, 1)[:, ::2], 1),
    "Transposed": (np.asfortranarray, 1),
    "Rows of 3": (partial(rows_of, 3), 1),
    "Rows of 33": (partial(rows_of, 33), 1),
    "Axis 0": (np.asarray, 0),
    "Axis 0, rows of 3": (lambda array: array.reshape(-1, 3), 0),
    "Misaligned": (misaligned, 1),
}
VALUES = {
    "Subnormal in fp8": lambda x, row: x * np.float32(row.values[2]),
    "Subnormal in float32": lambda x, row: x * np.float32(1e-39),
    "Half NaN": lambda x, row: np.where(normal(SIZE, 1).reshape(x.shape) > 0, np.nan, x),
    "Half overflowing": lambda x, row: x * np.float32(1.5 * row.values[row.largest_code]),
}


def recipe(x: np.ndarray, axis: int, dtype: type) -> np.ndarray:
    largest = float(ml_dtypes.finfo(dtype).max)
    return np.clip(x / (np.abs(x).max(axis, keepdims=True) / largest), -largest, largest).astype(
        dtype
    )


def work(values: np.ndarray, row: Format, layout: str) -> dict[str, Calls]:
    """Where torch has no such call on fp8, it goes through float32."""
    place, axis = LAYOUTS[layout]
    ours, theirs = np.dtype(row.name), np.dtype(f"float8_{row.suffix}")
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
    if row.signed:
        qa = f8.quantize(x, ours, axis=1 - axis)
        pairs["quantize"] = (
            partial(f8.quantize, x, ours, axis=1 - axis),
            partial(recipe, x, axis, theirs),
        )
        pairs["dequantize"] = (
            qa.dequantize,
            lambda: qa.codes.view(theirs).astype(np.float32) * qa.scales,
        )
    found = {name: {OURS: a, "ml_dtypes": b} for name, (a, b) in pairs.items()}
    if kind := getattr(torch, f"float8_{row.suffix}", None):
        wide, t, v = torch.from_numpy(x), f8.to_torch(q), torch.from_numpy(vector)
        calls = {
            "encode": lambda: wide.to(kind),
            "decode": t.float,
            "add": lambda: (t.float() + t.float()).to(kind),
            "max": lambda: t.float().amax(axis),
            "sum": lambda: t.float().sum(axis),
            "@ vector": lambda: torch.matmul(*factors(t.float(), v)),
        }
        if row.signed:
            top, codes, scales = (
                torch.finfo(kind).max,
                f8.to_torch(qa.codes),
                f8.to_torch(qa.scales),
            )
            calls["quantize"] = lambda: (
                (wide / (wide.abs().amax(axis, True) / top)).clamp(-top, top).to(kind)
            )
            calls["dequantize"] = lambda: codes.float() * scales
        for name, call in calls.items():
            found[name]["torch"] = call
    return found


def ratios(calls: Calls) -> list[float]:
    """Each rival's time over ours."""
    seconds = take_turns(calls, rounds=7, turn=0.002)
    return [median_ratio(seconds[name], seconds[OURS]) for name in calls if name != OURS]


def tables(words: list[str]) -> Iterator[list[list[str]]]:
    np.seterr(all="ignore")
    usual = normal(SIZE).reshape(-1, COLUMNS)
    names = [name for name in work(usual, FORMATS["e5m2"], "Plain") if not words or name in words]
    leads, changes = (
        [["Our speed over the faster peer's", *names]],
        [["Slowdown or speed-up", *names]],
    )
    for case in (*LAYOUTS, *VALUES):
        print(case, file=sys.stderr)
        lead, change = dict.fromkeys(names, np.inf), dict.fromkeys(names, 1.0)
        for row in FORMATS.values():
            base = usual if row.signed else np.abs(usual)
            values = VALUES[case](base, row) if case in VALUES else base
            plain = work(base, row, "Plain")
            for name, calls in work(values, row, case if case in LAYOUTS else "Plain").items():
                if name in names:
                    *peers, usual_time = ratios(calls | {"usual": plain[name][OURS]})
                    lead[name] = min(lead[name], *peers)
                    change[name] = max(change[name], usual_time, 1 / usual_time)
        leads.append([case, *(f"{n:.1f}" if n >= 1 else f"**{n:.2f}**" for n in lead.values())])
        if case in VALUES:
            changes.append(
                [case, *(f"{n:.2f}" if n <= 1.5 else f"**{n:.1f}**" for n in change.values())]
            )
    yield from (leads, changes)
