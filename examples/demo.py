"""Quantizes generated weights, or a .npy file, and prints size, error and speed."""

import argparse
import timeit
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np

import fp8ufuncs as f8

FORMATS = ["e4m3fnuz", "e5m2fnuz", "e4m3fn", "e5m2"]


def read(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        x = np.lib.format.read_array(file, allow_pickle=False)
    if x.dtype.kind not in "fiu" or x.size == 0:
        raise ValueError(f"expected real numbers, found {x.size} values of dtype {x.dtype}")
    return x


def speed(x: np.ndarray, dtype: type) -> float:
    return x.size / min(timeit.repeat(partial(x.astype, dtype), number=1, repeat=3)) / 1e9


def report(x: np.ndarray, suffix: str) -> str:
    ours, theirs = getattr(f8, f"fp8_{suffix}"), getattr(ml_dtypes, f"float8_{suffix}")
    q = np.array(x, dtype=ours)
    same = np.array_equal(q.view(np.uint8), x.astype(theirs).view(np.uint8))

    kept = np.isfinite(q)
    original = x[kept].astype(np.float64)
    error = np.linalg.norm(q[kept].astype(np.float64) - original) / (np.linalg.norm(original) or 1)
    overflowed = np.count_nonzero(np.isfinite(x) & ~kept)

    fast, slow = speed(x, ours), speed(x, theirs)
    return (
        f"{suffix:<10}{error:>7.2%}{overflowed:>12,}{fast:>11.3f}{slow:>11.3f}"
        f"{fast / slow:>7.1f}x{'yes' if same else 'NO':>12}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    path = parser.parse_args().file
    try:
        x = read(path) if path else np.random.default_rng(0).standard_normal((4096, 4096), "f4")
    except (OSError, ValueError) as error:
        parser.exit(1, f"{str(path)!r} cannot be used as a .npy file: {error}\n")

    f8.runtime.set_num_threads(1)
    print(f"{x.size:,} {x.dtype.name} values: {x.nbytes:,} bytes, and {x.size:,} as fp8.")
    print(f"Speeds are in billions of values a second, on one thread of {f8.runtime.target()}.\n")
    print("format      error  overflowed  fp8ufuncs  ml_dtypes   ratio  same bytes")
    with np.errstate(all="ignore"):  # the table counts the overflows
        for suffix in FORMATS:
            print(report(x, suffix))


if __name__ == "__main__":
    main()
