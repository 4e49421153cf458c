"""Bits that others published. FP8UFUNCS_NARROW_ANSWERS names the CSV file, which is not ours."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest

import fp8ufuncs as f8
from reference import bits

NAME = os.environ.get("FP8UFUNCS_NARROW_ANSWERS")
pytestmark = pytest.mark.skipif(not NAME, reason="FP8UFUNCS_NARROW_ANSWERS is not set")

DTYPES = {"f32": np.float32, "u32": np.uint32, "u16": np.uint16, "u8": np.uint8, "int": np.int64}


def operand(text):
    kind, digits = text.split(":")
    dtype = np.dtype(DTYPES[kind])
    return np.full(70, int(digits, 16), f"u{dtype.itemsize}").view(dtype)


def test_every_row_is_reproduced(target):
    with Path(NAME).open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert rows
    for row in rows:
        ufunc = getattr(getattr(f8, row["module"]), row["ufunc"])
        result = ufunc(*map(operand, row["operands"].split()))
        assert (bits(result) == int(row["expected_bits"], 16)).all(), row
