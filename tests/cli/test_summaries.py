"""Which tensors share a row of a table, and in what order the rows come."""

import numpy as np
import pytest

from command import run, text

pytestmark = pytest.mark.usefixtures("in_a_new_folder")
OUT = "out.safetensors"


@pytest.fixture
def layers(rng):
    """Layer 7 of `fc2` is the worst, since its two values lie far from any code."""
    names = [f"blocks.0.layers.{i}.{name}" for i in range(12) for name in ("fc1", "fc2")]
    tensors = {name: rng.standard_normal((4, 64)) for name in names}
    tensors["blocks.0.layers.7.fc2"] = np.tile([[448.0, *[272.0] * 31]], (4, 1))
    tensors["head"] = np.array([[448, 1.01]])
    np.savez("in.npz", **tensors, ids=np.arange(3))
    return tensors


def rows_of(*words):
    """Each row of the first table, by the headings."""
    lines = text(*words).replace("SNR dB", "snr").replace("max error", "max").splitlines()
    headings, *rows = (line.split() for line in lines[not lines[0].startswith("tensor") :])
    rows = rows[: next(i for i, row in enumerate(rows) if not row or row[-1].endswith("."))]
    return [dict(zip(headings, row, strict=True)) for row in rows]


@pytest.mark.parametrize("command", ["quantize", "compare"])
def test_a_group_shows_its_worst_figures_and_its_sums(layers, command):
    found = run("quantize", "in.npz", OUT)["tensors"]
    words = command, "in.npz", OUT, "--force"
    rows = rows_of(*words)
    assert [(row["tensor"], row["count"], row["shape"]) for row in rows] == [
        ("blocks.0.layers.*.fc2", "12", "4x*"),
        ("blocks.0.layers.*.fc1", "12", "4x64"),
        ("head", "1", "1x2"),
    ]
    for row in rows:
        members = [each for name, each in found.items() if name[-3:] == row["tensor"][-3:]]
        assert row["snr"] == f"{min(each['snr_db'] for each in members):.1f}"
        assert row["max"] == f"{max(each['max_error'] for each in members):.3g}"
    assert "The least accurate of all is blocks.0.layers.7.fc2.\n" in text(*words)


def test_all_lists_each_tensor_and_changes_no_json(layers):
    words = "quantize", "in.npz", OUT, "--force"
    found = run(*words)["tensors"]
    expected = sorted(layers, key=lambda name: found[name]["snr_db"])
    assert [row["tensor"] for row in rows_of(*words, "--all")] == expected
    assert ["ids", "integer"] in [line.split() for line in text(*words, "--all").splitlines()]
    assert "--all" in text(*words) and "--all" not in text(*words, "--all")
    assert run(*words, "--all")["tensors"] == found
    assert [row["tensor"] for row in rows_of("inspect", "in.npz", "--all")] == [*layers, "ids"]


def test_nan_comes_first_and_another_type_has_its_own_row(layers):
    layers["blocks.0.layers.3.fc1"][0, :2] = layers["blocks.0.layers.5.fc1"][1, 0] = np.nan
    layers["blocks.0.layers.0.fc2"] = np.full((4, 64), 1000, np.float16)
    np.savez("in.npz", **layers)
    rows = rows_of("inspect", "in.npz")
    assert [(row["tensor"][16:], row["count"], row["non-finite"]) for row in rows[:3]] == [
        ("*.fc1", "12", "3"),
        ("0.fc2", "1", "0"),
        ("*.fc2", "11", "0"),
    ]
    assert (rows[0]["bytes"], rows[2]["absmax"]) == ("24.6kB", "448")
    assert rows_of("quantize", "in.npz", OUT)[0]["non-finite"] == "3"


def test_a_long_table_is_cut_short_after_its_worst_rows():
    np.savez("in.npz", **{f"x{i}": [448, 256 + i / 4] for i in range(50)})
    words = "quantize", "in.npz", OUT, "--force"
    assert [row["tensor"] for row in rows_of(*words)] == [f"x{i}" for i in range(49, 19, -1)]
    assert "The table leaves out 20 tensors. Add --all" in text(*words)
    assert len(rows_of(*words, "--all")) == 50


def test_a_few_tensors_are_not_grouped():
    np.savez("in.npz", *np.ones((10, 2)))
    assert [row["tensor"] for row in rows_of("inspect", "in.npz")] == [
        f"arr_{i}" for i in range(10)
    ]


@pytest.mark.parametrize(("size", "is_lost"), [(1, False), (500, True), (0.001, True)])
def test_values_that_are_lost_for_lack_of_scales_get_advice(rng, size, is_lost):
    np.save("x.npy", size * rng.standard_normal((50, 50)))
    assert ("write a .safetensors file" in text("quantize", "x.npy", "out.npy")) == is_lost
    assert "without scales" not in text("quantize", "x.npy", OUT)


def test_an_exact_step_ranks_no_tensor(layers):
    run("quantize", "in.npz", OUT)
    printed = text("dequantize", OUT, "back.safetensors")
    assert printed.split()[:5] == ["tensor", "count", "dtype", "shape", "block"]
    assert "added no error" in printed and "accurate" not in printed and "SNR" not in printed
