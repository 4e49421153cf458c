"""Shows a cast, a packed GPU word and a quantized dataset, which may be a file of your own."""

import argparse
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import fp8ufuncs as f8

FORMATS = ["e4m3fnuz", "e5m2fnuz", "e4m3fn", "e5m2"]
MOST_VALUES = 2**24


def show_cast() -> NDArray[f8.fp8_e4m3fnuz]:
    x = [0.3, 1.5, -100.0, 0.01]
    q = np.array(x, dtype=f8.fp8_e4m3fnuz)
    print("1. A cast to fp8_e4m3fnuz rounds each value to one byte.\n")
    for before, after, code in zip(x, q.tolist(), q.view(np.uint8), strict=True):
        print(f"{before:>8} becomes {after:<12} which is the byte 0x{code:02X}")
    return q


def show_word(q: NDArray[f8.fp8_e4m3fnuz]) -> None:
    word = f8.pack(q)[0]
    print(f"\n2. AMD's gfx940 packs those bytes into the word 0x{word:08X}, and selects one.\n")
    for byte in range(4):
        value = float(f8.gfx940.cvt_f32_fp8(word, byte))
        print(f"  f8.gfx940.cvt_f32_fp8(word, {byte}) is {value}")


def command(*words: str | Path) -> None:
    shown = [word.name if isinstance(word, Path) else word for word in words]
    print("\n$ fp8ufuncs", *shown, flush=True)
    if status := subprocess.run([sys.executable, "-m", "fp8ufuncs", *words]).returncode:
        sys.exit(status)


def generate(path: Path) -> Path:
    np.save(path, np.random.default_rng(0).standard_normal((16_384, 1024), np.float32))
    return path


def speed(x: NDArray[Any], dtype: type) -> float:
    return x.size / min(timeit.repeat(partial(x.astype, dtype), number=1, repeat=3)) / 1e9


def row_of(x: NDArray[Any], suffix: str) -> str:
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
    print(f"\n4. These are plain casts of {x.size:,} of its {x.dtype.name} values, with no scales.")
    print("The error is relative to the values. Speeds are in billions of values a second,")
    print(f"on one thread with the CPU's {f8.runtime.target()} instructions.\n")
    print("format      error  overflowed  fp8ufuncs  ml_dtypes   ratio  same bytes")
    with np.errstate(all="ignore"):  # the table counts the overflows
        for suffix in FORMATS:
            print(row_of(x, suffix))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a dataset, or a model's folder")
    given = parser.parse_args().file
    show_word(show_cast())
    print("\n3. The command quantizes a dataset to fp8, with a scale for each row.")
    with tempfile.TemporaryDirectory() as folder:
        source = given.absolute() if given else generate(Path(folder, "embeddings.npy"))
        command("quantize", source, Path(folder, "fp8" if source.is_dir() else "fp8.safetensors"))
        compare_casts(source)


if __name__ == "__main__":
    main()
