"""Checks the words that a GPU kernel packed against the reference, and shows where they differ.

Both files are raw little-endian buffers: the kernel's float32 inputs, and its uint32 words with
four codes in each. Without files, it checks a made-up kernel that truncates where it should round.
"""

import argparse
from pathlib import Path

import numpy as np

import fp8ufuncs as f8

FAMILIES = {"gfx940": (f8.gfx940, f8.fp8_e4m3fnuz), "gfx12": (f8.gfx12, f8.fp8_e4m3fn)}
SHOWN = 8


def reference_words(family: str, x: np.ndarray) -> np.ndarray:
    """As a kernel does it: one instruction for each half of a word."""
    pack_pair = FAMILIES[family][0].cvt_pk_fp8_f32
    a, b, c, d = np.pad(x, (0, -x.size % 4)).reshape(-1, 4).T
    words: np.ndarray = pack_pair(c, d, pack_pair(a, b, 0, 0), 1)
    return words


def show_differences(family: str, x: np.ndarray, words: np.ndarray) -> int:
    dtype = FAMILIES[family][1]
    found, expected = (
        f8.unpack(each, dtype, x.size) for each in (words, reference_words(family, x))
    )
    # Bytes, not values: NaN never equals itself, and -0 equals +0.
    wrong = np.flatnonzero(found.view(np.uint8) != expected.view(np.uint8))
    print(f"{wrong.size} of {x.size} codes differ.")
    for i in wrong[:SHOWN]:
        got, wanted = (f"{q.view(np.uint8)[i]:02X} ({q[i]})" for q in (found, expected))
        print(f"word {i // 4}, byte {i % 4}: {x[i]!s} gave {got}, expected {wanted}")
    return wrong.size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="INPUTS WORDS")
    parser.add_argument("--family", choices=FAMILIES, default="gfx940")
    arguments = parser.parse_args()
    if not arguments.files:
        x = np.random.default_rng(0).standard_normal(1000, np.float32)
        dtype = FAMILIES[arguments.family][1]
        truncated: np.ndarray = f8.convert(x, dtype, rounding="toward_zero")
        show_differences(arguments.family, x, f8.pack(truncated))
        return
    if len(arguments.files) != 2:
        parser.error("give both files, or none")
    try:
        x, words = (
            np.frombuffer(path.read_bytes(), dtype)
            for path, dtype in zip(arguments.files, ["<f4", "<u4"], strict=True)
        )
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if words.size != (x.size + 3) // 4:
        parser.error(f"{x.size} inputs make {(x.size + 3) // 4} words, but there are {words.size}")
    parser.exit(1 if show_differences(arguments.family, x, words) else 0)


if __name__ == "__main__":
    main()
