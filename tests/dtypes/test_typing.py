"""A user's program, with annotations that name our types, is checked by `mypy --strict`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fp8ufuncs as f8
from fp8ufuncs._base.formats import FORMATS

NAMES = [fmt.name for fmt in FORMATS.values()]

# A line that must fail ends with a comment that gives mypy's code for the error.
START = """
from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import fp8ufuncs as f8
from fp8ufuncs.gfx942 import cvt_f32_fp8


def use_the_ufuncs(x: NDArray[np.float32]) -> None:
    word = f8.gfx940.cvt_pk_fp8_f32(x, x, 0, 1)
    low, high = f8.gfx942.cvt_pk_f32_fp8(word, 1)
    cvt_f32_fp8(word, 0, out=x)
    f8.gfx950.cvt_scalef32_f32_fp8(word, 2.0, 0)
    f8.gfx12.cvt_f32_bf8(word, 0)
    f8.ptx.cvt_e4m3x2_f32(low, high)
    f8.fmaximum.reduce(x, axis=0, initial=0)
    f8.gfx942.cvt_f32_fp4(word, 0)  # attr-defined
    f8.fmaximum.reduse(x)  # attr-defined
    f8.fp8_e9m9(1.5)  # attr-defined
"""
FOR_EACH_FORMAT = """

from fp8ufuncs import {name}


def use_{name}(x: NDArray[np.float32], thing: object) -> NDArray[f8.{name}]:
    scalar: f8.{name} = f8.{name}(1.5)
    dtype: np.dtype[f8.{name}] = np.dtype({name})
    any_float: np.floating = scalar
    assert_type({name}(1.5), f8.{name})
    assert_type({name}([1.5]), NDArray[f8.{name}])
    assert_type(round(scalar), int)
    assert_type(np.array(x, dtype=f8.{name}), NDArray[f8.{name}])
    assert_type(np.array([1.5], dtype), NDArray[f8.{name}])
    if isinstance(thing, f8.{name}):
        assert_type(thing, f8.{name})

    codes = assert_type(x.astype(f8.{name}), NDArray[f8.{name}])
    assert_type(f8.convert(x, f8.{name}, overflow="saturate"), NDArray[f8.{name}])
    any_floats: NDArray[np.floating] = codes
    f8.quantize(codes, f8.{name})
    other_scalar: f8.{other} = scalar  # assignment
    other_codes: NDArray[f8.{other}] = codes  # assignment
    wide: NDArray[np.float32] = codes  # assignment
    narrow: NDArray[f8.{name}] = x  # assignment
    return codes
"""


def test_each_format_is_exported():
    assert set(NAMES) <= set(f8.__all__)


@pytest.mark.slow
def test_mypy_accepts_a_users_program_but_for_its_mistakes(tmp_path):
    program = START + "".join(
        FOR_EACH_FORMAT.format(name=name, other=NAMES[place - 1])
        for place, name in enumerate(NAMES)
    )
    (tmp_path / "program.py").write_text(program)

    # Only what a wheel gives a type checker is copied. mypy treats a folder on PYTHONPATH as it
    # does site-packages, so it needs py.typed there.
    package, installed = Path(f8.__file__).parent, tmp_path / "site" / "fp8ufuncs"
    for path in (*package.rglob("*.py"), *package.rglob("*.pyi"), package / "py.typed"):
        copy = installed / path.relative_to(package)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    # The optional libraries take long to analyse, and the program uses none of them.
    optional = "dask", "distributed", "h5py", "huggingface_hub", "matplotlib", "torch", "zarr"
    sections = ",".join(f"{name}.*" for name in optional)
    (tmp_path / "mypy.ini").write_text(f"[mypy]\n[mypy-{sections}]\nfollow_imports = skip\n")

    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "program.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(installed.parent)},
        capture_output=True,
        text=True,
    )
    found = re.findall(r"(?m)^(.+):(\d+): error: .*\[([\w-]+)\]$", done.stdout)
    expected = [
        ("program.py", str(number), line.partition("  # ")[2])
        for number, line in enumerate(program.splitlines(), 1)
        if "  # " in line
    ]
    assert found == expected, done.stdout + done.stderr
