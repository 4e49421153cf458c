import struct

import numpy as np
import pytest

import fp8ufuncs as f8
from command import refusal, run
from support import assert_codes


def as_fvecs(rows):
    return b"".join(struct.pack(f"<i{len(row)}f", len(row), *row) for row in rows)


@pytest.mark.parametrize("width", [1, 7, 200])
def test_vectors_are_a_matrix(tmp_path, small_pieces, rng, width):
    x = rng.standard_normal((31, width), np.float32)
    (path := tmp_path / "base.FVECS").write_bytes(as_fvecs(x))
    assert_codes(f8.load(path)["base"], x)
    run("quantize", path, tmp_path / "q.parquet")
    assert_codes(
        f8.load(tmp_path / "q.parquet")["base"].codes, f8.quantize(x, "e4m3fn", axis=0).codes
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"\2\0", "row 0 claims 2 values"),
        (b"1.0 2.0 3.0\n", "is not .fvecs"),
        (struct.pack("<if", -1, 0), "row 0 claims -1 values"),
        (as_fvecs([[], []]), "row 0 claims 0 values"),
        (as_fvecs([[1, 2], [3, 4]])[:-1], "11 bytes are left after 1 rows of 2 values"),
        (as_fvecs([[1, 2], [3], [4, 5, 6]]), "row 1 has 1 values, and row 0 has 2"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, data, message):
    (path := tmp_path / "x.fvecs").write_bytes(data)
    assert message in refusal("quantize", path, tmp_path / "q.safetensors")
    assert list(tmp_path.iterdir()) == [path]
