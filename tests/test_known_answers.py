"""Bits that others published. FP8UFUNCS_KNOWN_ANSWERS names the CSV file, which is not ours."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest

from fp8ufuncs import gfx940
from reference import SPECS, bits
from support import cast, quietly

PATH = Path(os.environ.get("FP8UFUNCS_KNOWN_ANSWERS", ""))
pytestmark = pytest.mark.skipif(not PATH.is_file(), reason="FP8UFUNCS_KNOWN_ANSWERS names no file")

DTYPES = {"f32": np.float32, "f16": np.float16} | {name: spec.dtype for name, spec in SPECS.items()}


def rows(**wanted):
    with PATH.open(newline="", encoding="utf-8") as file:
        found = [row for row in csv.DictReader(file) if wanted.items() <= row.items()]
    assert found
    return found


def operand(row, column="input_bits"):
    dtype = np.dtype(DTYPES[row["src_format"]])
    return np.full(70, int(row[column], 16), f"u{dtype.itemsize}").view(dtype)


def assert_answer(row, codes):
    if row["expected_bits"] == "nan":
        assert np.isnan(SPECS[row["format"]].decode(codes)).all(), row
    else:
        assert (bits(codes) == int(row["expected_bits"], 16)).all(), row


def test_casts(target):
    for row in rows(operation="cast_rne", overflow="nonfinite"):
        assert_answer(row, cast(operand(row), DTYPES[row["format"]]))


@pytest.mark.parametrize(
    ("suffix", "ufunc"),
    [("e4m3fnuz", gfx940.cvt_pk_fp8_f32_sat), ("e5m2fnuz", gfx940.cvt_pk_bf8_f32_sat)],
)
def test_saturating_packs(target, suffix, ufunc):
    for row in rows(operation="cast_rne", overflow="saturate", format=suffix):
        assert_answer(row, ufunc(operand(row), 0, 0, 0))


@pytest.mark.parametrize("ufunc", [np.add, np.divide, np.fmod, np.negative])
def test_arithmetic(target, ufunc):
    for row in rows(operation=ufunc.__name__):
        inputs = [operand(row, column) for column in ("input_bits", "input2_bits")[: ufunc.nin]]
        assert_answer(row, quietly(ufunc, *inputs))
