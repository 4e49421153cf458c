"""Bits that others published. FP8UFUNCS_KNOWN_ANSWERS names the CSV file, which is not ours."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest

import fp8ufuncs as f8
from fp8ufuncs import gfx12, gfx940
from reference import SPECS, bits
from support import cast, quietly

NAME = os.environ.get("FP8UFUNCS_KNOWN_ANSWERS")
pytestmark = pytest.mark.skipif(not NAME, reason="FP8UFUNCS_KNOWN_ANSWERS is not set")

DTYPES = {"f32": np.float32, "f16": np.float16} | {name: spec.dtype for name, spec in SPECS.items()}
ROUNDINGS = {"cast_rne": "nearest_even", "cast_rtz": "toward_zero"}
GFX12 = ["gfx12_cvt_pk", "gfx12_cvt_sr"]
ARITHMETIC = [np.add, np.divide, np.fmod, np.negative]


def rows(**wanted):
    with Path(NAME).open(newline="", encoding="utf-8") as file:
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


@pytest.mark.parametrize("operation", ROUNDINGS)
def test_convert(target, operation):
    for row in rows(operation=operation):
        modes = {"rounding": ROUNDINGS[operation], "overflow": row["overflow"]}
        assert_answer(row, quietly(f8.convert, operand(row), DTYPES[row["format"]], **modes))


@pytest.mark.parametrize("operation", GFX12)
def test_gfx12(target, operation):
    for row in rows(operation=operation):
        kind = {"e4m3fn": "fp8", "e5m2": "bf8"}[row["format"]]
        mode = {"nonfinite": "", "saturate_finite": "_sat"}[row["overflow"]]
        ufunc = getattr(gfx12, f"{operation.removeprefix('gfx12_')}_{kind}_f32{mode}")
        second = int(row["seed"], 16) if row["seed"] else operand(row, "input2_bits")
        assert_answer(row, ufunc(operand(row), second, int(row["old"], 16), int(row["sel"])))


def test_every_row_has_a_test():
    tested = {*ROUNDINGS, *GFX12, *(ufunc.__name__ for ufunc in ARITHMETIC)}
    assert {row["operation"] for row in rows()} == tested


@pytest.mark.parametrize("ufunc", ARITHMETIC)
def test_arithmetic(target, ufunc):
    for row in rows(operation=ufunc.__name__):
        inputs = [operand(row, column) for column in ("input_bits", "input2_bits")[: ufunc.nin]]
        assert_answer(row, quietly(ufunc, *inputs))
