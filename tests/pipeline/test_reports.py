"""No report calls data unchanged, exact or complete unless it is."""

from functools import reduce
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

import fp8ufuncs as f8
from command import run, text
from files import model_weights, write_model
from fp8ufuncs._scaled.accuracy import Comparison, Errors
from fp8ufuncs._scaled.array import flat_scaled
from fp8ufuncs._scaled.flat import FlatArray
from reference import widen
from reference_scales import WIDE, awkward
from support import cast

E4M3, OUT = f8.fp8_e4m3fn, "out.safetensors"

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def notes(*words):
    return " ".join(run(*words)["total"]["notes"])


def compared(before, after):
    f8.save("a.safetensors", {"weights": before})
    f8.save("b.safetensors", {"weights": after})
    return "compare", "a.safetensors", "b.safetensors"


@given(st.sampled_from(WIDE), st.sampled_from([0, 100]), st.sampled_from([0, 1e-9, 1e-5, 1]))
def test_the_mean_and_the_spread_add_up_over_pieces(target, small_pieces, wide, mean, spread):
    x = (
        mean + 0.1 + spread * awkward(np.random.default_rng(0), (20, 31), float).clip(-9, 9)
    ).astype(wide)
    qa, values = f8.quantize(x, E4M3, axis=0), widen(x)[np.isfinite(x)]
    for other in (flat_scaled(qa), FlatArray(qa.dequantize())):
        comparison = Comparison(FlatArray(x), other)
        found = reduce(Errors.joined, comparison.tiling.map(comparison.errors))
        assert found.mean == pytest.approx(values.mean())
        expected = (values - values[0]).std() * values.size**0.5
        assert found.spread == pytest.approx(expected, rel=1e-3, abs=0)


@pytest.mark.parametrize("out", [OUT, "out.zarr"])
@pytest.mark.parametrize("scale", ["row", "tensor", "mx", "none"])
def test_data_that_fp8_flattens_is_named(small_boxes, small_pieces, rng, out, scale):
    flattened = {
        "stamps": 1.7e9 + 60 * np.arange(1000.0),
        "latitudes": rng.normal(48.8, 0.01, (9, 99)),
    }
    sound = {
        "vectors": rng.standard_normal((99, 9)),
        "constant": np.full(999, 0.1),
        "zeros": np.zeros(9),
    }
    np.savez("in.npz", **flattened, **sound, single=0.3)
    for found in (
        notes("quantize", "in.npz", out, "--scale", scale),
        notes("compare", "in.npz", out),
    ):
        assert "in stamps, latitudes." in found or "in latitudes, stamps." in found
        assert "--exclude" in found
    assert not notes("quantize", "in.npz", "new.zarr", "--exclude", "stamps", "--exclude", "lat*")


@pytest.mark.parametrize("x", [[1000, 2000], [np.nan, np.nan]])
def test_nothing_to_compare_is_said(x):
    words = compared(np.float32(x), cast(np.float32(x), E4M3))
    assert "Error: unknown" in text(*words, "--plot", "errors.svg")
    assert "Nothing could be compared in weights" in notes(*words)
    assert "exact" not in Path("errors.svg").read_text()


def test_quantizing_nothing_but_nan_is_said():
    np.savez("in.npz", lost=[np.nan], **{f"x{index}": [1.1, 5] for index in range(12)})
    printed = text("quantize", "in.npz", OUT)
    assert "Nothing could be compared in lost" in printed
    assert printed.splitlines()[2].startswith("lost ")


@pytest.mark.parametrize(
    ("before", "after", "line"),
    [
        ([1, 1000.0], [1, np.nan], "differ in NaN or Inf in weights"),
        ([1, np.inf], [1, -np.inf], "differ in NaN or Inf in weights"),
        ([1, 0.0], [1, -0.0], "Compared 1 of 1"),
        ([2**60], [2**60 + 1], "max 1,"),
    ],
)
def test_any_change_is_a_change(before, after, line):
    words = compared(np.array(before), np.array(after))
    assert run(*words)["tensors"]["weights"]["kept"] is None
    assert line in text(*words)
    assert ("Error: none" in text(*words)) == (before == after)
    assert (
        run(*compared(np.array(after), np.array(after)))["tensors"]["weights"]["kept"]
        == "unchanged"
    )


def test_types_that_are_not_measured_are_named():
    special = [1, np.nan, np.inf]
    arrays = {"z": np.array(special) + 0j, "long": np.longdouble(special)}
    np.savez("in.npz", **arrays, pairs=np.zeros(2, "f4,f4"))
    summary = run("inspect", "in.npz")
    assert [summary["tensors"][name]["nonfinite"] for name in arrays] == [2, 2]
    assert summary["total"]["notes"] == ["Not scanned, as they are not plain numbers: pairs."]
    assert "z, " in notes("compare", "in.npz", "in.npz")


@pytest.mark.parametrize("words", [["inspect"], ["quantize", OUT], ["compare", "in.h5"]])
def test_every_command_names_all_that_it_leaves_out(words):
    with h5py.File("in.h5", "w") as file:
        file["x"], file["circle"], file[b"\xff"] = [1.0], file["/"], [1.0]
        for index in range(12):
            file[f"pairs{index:02}"] = np.zeros(2, "f4,f4")
    found = notes(words[0], "in.h5", *words[1:])
    assert all(name in found for name in ("circle", "pairs00", "pairs11", "\udcff"))


def test_a_zarr_array_that_lost_its_metadata_is_named():
    for name in ("kept", "lost"):
        zarr.create_array("in.zarr", name=name, data=np.ones(2))
    Path("in.zarr/lost/zarr.json").unlink()
    assert "left out: lost" in notes("inspect", "in.zarr")


def test_files_that_were_not_read_are_named():
    model = write_model(Path("model"), model_weights())
    (model / "2_Dense").mkdir()
    for name in ("2_Dense/model.safetensors", "2_Dense/pytorch_model.bin", "vocab.txt"):
        (model / name).write_text(name)
    assert notes("inspect", model) == "Not read in model: 2_Dense."
    assert notes("quantize", model, "out").endswith("Not copied: 2_Dense/pytorch_model.bin.")
