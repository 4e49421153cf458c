"""Quantizes generated weights, or your file or model, and shows size, error and speed."""

import argparse
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np

import fp8ufuncs as f8

FORMATS = ["e4m3fnuz", "e5m2fnuz", "e4m3fn", "e5m2"]
MOST_VALUES = 2**24


def command(*words: str | Path) -> None:
    shown = [word.name if isinstance(word, Path) else word for word in words]
    print("\n$ fp8ufuncs", *shown, flush=True)
    if status := subprocess.run([sys.executable, "-m", "fp8ufuncs", *words]).returncode:
        sys.exit(status)


def generate(path: Path) -> Path:
    rng = np.random.default_rng(0)
    shapes = {"up.weight": (4096, 2048), "down.weight": (2048, 4096)}
    weights = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    f8.save(path, weights | {"positions": np.arange(512)})
    return path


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


def compare_casts(source: Path) -> None:
    arrays = [each for each in f8.load(source).values() if isinstance(each, np.ndarray)]
    numbers = [each for each in arrays if each.dtype.kind in "fiu" or each.dtype == "bfloat16"]
    if not any(each.size for each in numbers):
        return
    x = max(numbers, key=np.size).flat[:MOST_VALUES]
    f8.runtime.set_num_threads(1)
    print(f"\nPlain casts of {x.size:,} {x.dtype.name} values, with no scales.")
    print(f"Speeds are in billions of values a second, on one thread of {f8.runtime.target()}.\n")
    print("format      error  overflowed  fp8ufuncs  ml_dtypes   ratio  same bytes")
    with np.errstate(all="ignore"):  # the table counts the overflows
        for suffix in FORMATS:
            print(report(x, suffix))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    given = parser.parse_args().file
    with tempfile.TemporaryDirectory() as folder:
        source = given.absolute() if given else generate(Path(folder, "weights.safetensors"))
        suffix = "" if source.is_dir() else ".safetensors"
        quantized, restored = Path(folder, f"fp8{suffix}"), Path(folder, f"restored{suffix}")
        command("quantize", source, quantized)
        command("dequantize", quantized, restored)
        command("compare", source, restored)
        compare_casts(source)


if __name__ == "__main__":
    main()
