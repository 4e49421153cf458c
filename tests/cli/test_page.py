"""The command's text fits the terminal, and loses nothing in a pipe."""

import os
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import fp8ufuncs as f8
from command import COMMAND, text
from files import write_model
from fp8ufuncs._cli.page import Column, Table, laid_out
from support import posix

pytestmark = pytest.mark.usefixtures("in_a_new_folder")

LONG = "model.language_model.layers.{}.block_sparse_moe.experts.{}.gate_and_up.down_proj.weight"


@pytest.fixture
def model(tmp_path, rng):
    weights = {
        LONG.format(i, j): rng.standard_normal((8, 32), "f") for i in range(4) for j in (0, 1)
    }
    weights |= {"重み" * 30 + ".fc1.weight": np.float32([[np.nan, 1e-20, 1] * 400] * 9)}
    weights |= {f"norms.{i}": np.ones(3, "f") for i in range(3)}
    write_model(tmp_path / "model", weights)
    text("quantize", "model", "fp8")
    np.save("x.npy", x := np.linspace(-3, 3, 1000, dtype="f"))
    np.save("codes.npy", x.astype(f8.fp8_e5m2))


@pytest.mark.parametrize("columns", [80, 100])
@pytest.mark.parametrize(
    "words",
    [
        "quantize model out",
        "quantize model out --all",
        "dequantize fp8 out",
        "requantize fp8 out --format e4m3fnuz",
        "inspect fp8",
        "inspect fp8 --all",
        "compare model fp8",
        "survey x.npy",
        "table e8m0fnu",
        "table e8m0fnu 2e38 0.30000000000000004",
        "diagnose x.npy codes.npy",
    ],
)
def test_every_command_fits_and_cuts_nothing_short(model, words, columns):
    printed = text(*words.split(), columns=columns)
    assert max(map(cell_len, printed.splitlines())) <= columns
    assert "…" not in printed


def test_a_narrow_terminal_names_the_columns_that_it_loses_and_keeps_every_count(model):
    wide, narrow = (text("compare", "model", "fp8", columns=n).splitlines() for n in (300, 80))
    counts = ["SNR", "dB", "max", "error", "saturated", "flushed", "non-finite"]
    assert wide[1].split() == ["tensor", "dtype", "shape", "block", *counts]
    counts.remove("saturated")  # none is
    assert narrow[1].split() == ["tensor", *counts]
    assert narrow[2].split()[-2:] == ["3,600", "3,600"]
    assert "A wider terminal would also show: dtype, shape, block." in narrow
    assert not any("wider" in line for line in wide)


@given(st.text("ab./重[]:", min_size=1, max_size=300), st.integers(80, 120))
def test_a_long_name_keeps_every_character(name, columns):
    table = Table([Column("name", [name], holds_names=True), Column("n", ["123"], is_number=True)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLUMNS", str(columns))
        lines = laid_out([table]).splitlines()[1:]
    assert max(map(cell_len, lines)) <= columns
    assert "".join([lines[0].removesuffix("123"), *lines[1:]]).replace(" ", "") == name


@posix
@pytest.mark.slow
def test_a_real_terminal_is_measured_and_a_pipe_is_not_wrapped(model):
    import termios

    words = [*COMMAND, "inspect", "fp8"]
    environment = {name: value for name, value in os.environ.items() if name != "COLUMNS"}
    assert f"{LONG.format('*', '*')} " in subprocess.check_output(words, env=environment).decode()

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 90))
    subprocess.run(words, env=environment, stdout=theirs, check=True)
    os.close(theirs)
    printed = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal:
        while b"The layout" not in printed:
            printed += terminal.read(4096)
    assert max(map(cell_len, printed.decode().splitlines())) == 90
