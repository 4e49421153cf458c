"""Quantizes embeddings, saves them, and searches the saved file by cosine similarity."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import fp8ufuncs as f8

NEIGHBOURS, QUERIES = 10, 100


def read(path: Path | None) -> np.ndarray:
    if path is None:
        return np.random.default_rng(0).standard_normal((100_000, 384), np.float32)
    [x] = f8.load(path).values()
    if np.ndim(x) != 2 or len(x) <= NEIGHBOURS:
        raise ValueError(f"{path}: expected a matrix with more than {NEIGHBOURS} rows")
    return np.array(x, np.float32)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", type=Path, help="a .npy file with a row for each item")
try:
    x = read(parser.parse_args().file)
except (OSError, ValueError) as error:
    parser.exit(1, f"{error}\n")
x /= np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-30)

with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
    path = Path(folder, "index.safetensors")
    f8.save(path, {"embeddings": f8.quantize(x, f8.fp8_e4m3fn, axis=0)})
    index = f8.load(path)["embeddings"]
    print(f"{len(x):,} embeddings: {x.nbytes:,} bytes as float32, {index.nbytes:,} as fp8.")
    (_, ours), (_, true) = (f8.nearest(rows, x[:QUERIES], NEIGHBOURS) for rows in (index, x))
    found = [len({*a} & {*b}) for a, b in zip(ours, true, strict=True)]
    print(f"Share of the {NEIGHBOURS} true neighbours found: {np.mean(found) / NEIGHBOURS:.3f}")
