"""`survey`."""

from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

import fp8ufuncs as f8
from command import refusal, run, text
from files import LINEAR, contents, model_weights, write_model
from fp8ufuncs._io import raw
from fp8ufuncs._pipeline import survey
from fp8ufuncs._pipeline.plans import TARGETS
from fp8ufuncs._pipeline.sources import open_source

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def test_a_small_source_gets_the_figures_of_the_command(rng):
    np.save("x.npy", x := rng.standard_normal((60, 40), np.float32))
    before, found = contents(Path()), run("survey", "x.npy")
    assert contents(Path()) == before
    assert list(found["formats"]) == [*TARGETS, "int8"]
    for name in TARGETS:
        total = run("quantize", "x.npy", "q.safetensors", "--format", name, "--force")["total"]
        figures = found["formats"][name]
        assert figures["snr_db"] == pytest.approx(total["snr_db"], abs=1e-4)
        assert figures["bits_per_value"] == 8 * total["bytes"] / x.size
    scales = np.abs(x).max(1, keepdims=True) / 127
    expected = f8.error_report(x, np.rint(x / scales) * scales).snr_db
    assert found["formats"]["int8"]["snr_db"] == pytest.approx(expected)
    assert found["formats"]["int8"]["bits_per_value"] == 8 + 32 / 40


@pytest.mark.parametrize("metric", ["dot", "cosine", "l2"])
def test_recall_is_that_of_a_search_in_numpy(rng, metric):
    x = np.float32(rng.standard_normal((1500, 32)) + 2)
    np.save("x.npy", x)

    def best(rows):
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True) if metric == "cosine" else rows
        scores = x[:300] @ rows.T - (metric == "l2") * np.square(rows).sum(1) / 2
        return np.argsort(-scores)[:, :10]

    pairs = zip(best(x[300:]), best(f8.quantize(x[300:], "mxfp4").dequantize()), strict=True)
    expected = np.mean([len({*a} & {*b}) / 10 for a, b in pairs])
    found = run("survey", "x.npy", "--metric", metric)
    assert found["sample"] == {
        "seed": 0,
        "size": x.size,
        "rows": 1200,
        "queries": 300,
        "metric": metric,
    }
    assert found["formats"]["mxfp4"]["recall_at_10"] == pytest.approx(expected, abs=0.06)
    assert found["formats"]["e3m4"]["recall_at_10"] > expected + 0.1


def test_the_recommendation_follows_the_data(rng):
    normal = rng.standard_normal((400, 64))
    np.save("normal.npy", normal)
    np.save("signs.npy", np.sign(normal))
    found = {name: run("survey", name) for name in ("normal.npy", "signs.npy")}
    assert [each["int8_wins"] for each in found.values()] == [True, False]
    assert found["normal.npy"]["recommended"] == "e3m4"
    assert found["signs.npy"]["formats"][found["signs.npy"]["recommended"]]["bits_per_value"] < 5
    assert "int8 with row scales wins" in text("survey", "normal.npy")
    assert "wins" not in text("survey", "signs.npy")


def test_copies_and_rows_with_nan_do_not_spoil_the_recall(rng):
    x = np.tile(rng.standard_normal((10, 32)), (40, 1))
    x[::7, 3] = np.nan
    np.save("x.npy", x)
    figures = run("survey", "x.npy")["formats"]
    assert figures["e4m3fn"]["recall_at_10"] == 1 and 25 < figures["e4m3fn"]["snr_db"] < 40


def test_a_model_is_judged_by_the_weights_that_quantize_takes():
    write_model(Path("model"), model_weights((32, 64)))
    found = run("survey", "model")
    assert found["total"]["tensors"] == len(LINEAR)
    assert "recall_at_10" not in found["formats"]["e4m3fn"]
    run("quantize", "model", "q", "--format", found["recommended"])
    assert "has no floats that quantize would convert" in refusal("survey", "q")


def test_tensors_count_by_their_sizes(monkeypatch, rng):
    monkeypatch.setattr(survey, "_SAMPLE", 4000)
    monkeypatch.setattr(survey, "_MOST_TENSORS", 20)
    monkeypatch.setattr(survey, "_LONGEST_VECTOR", 100)
    shapes = [(300, 64), (9000,), (2, 40, 128), (), *[(2, 32)] * 30]
    np.savez("x.npz", *(rng.standard_normal(shape) for shape in shapes))
    found, total = run("survey", "x.npz"), run("quantize", "x.npz", "q.safetensors")["total"]
    assert found["sample"]["size"] < total["size"] / 5
    assert found["formats"]["e4m3fn"]["snr_db"] == pytest.approx(total["snr_db"], abs=0.7)
    assert found["formats"]["e4m3fn"]["bytes"] == total["bytes"]


def test_a_few_large_values_do_not_decide_for_a_whole_table(rng):
    emb = rng.standard_normal((400, 64))
    np.savez("x.npz", emb=emb, time=1.7e9 + np.arange(400.0), unused=np.zeros(400))
    found, alone = run("survey", "x.npz"), run("survey", "x.npz", "--column", "emb")
    assert found["recommended"] == alone["recommended"] == "e3m4"
    for name in "e3m4", "nvfp4":
        expected = alone["formats"][name]["snr_db"]
        assert found["formats"][name]["snr_db"] == pytest.approx(expected, abs=0.2)
    assert "pick it with --column" in text("survey", "x.npz")
    assert "--column" not in text("survey", "x.npz", "--column", "emb")


def save_hdf5(path, x):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=x, chunks=(50, 4))


def save_parquet(path, x):
    pq.write_table(pa.table({"x": x.tolist()}), path, row_group_size=500)


SAVERS = {
    "x.npy": np.save,
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x, ">f4")),
    "x.npz": np.savez,
    "compressed.npz": np.savez_compressed,
    "x.h5": save_hdf5,
    "x.zarr": lambda path, x: zarr.create_array(path, data=x, chunks=(500, 8)),
    "x.parquet": save_parquet,
    "x.fvecs": lambda path, x: np.insert(x.view("i4"), 0, x.shape[1], axis=1).tofile(path),
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_sample_has_distinct_whole_rows_from_all_over_the_file(monkeypatch, name):
    SAVERS[name](name, x := np.arange(80_000, dtype=np.float32).reshape(-1, 8))
    monkeypatch.setattr("tempfile.TemporaryFile", None)
    [tensor] = open_source(Path(name)).tensors.values()
    rows, again, other = (tensor.data.some_rows(600, np.random.default_rng(n)) for n in (0, 0, 1))
    places = rows[:, 0].astype(int) // 8
    assert np.array_equal(rows, x[places]) and 550 < len(set(places)) == len(rows) < 650
    assert places.min() < 2500 and places.max() > 7500
    assert np.array_equal(rows, again) and not np.array_equal(rows, other)


def test_shards_are_one_table_of_which_little_is_read(monkeypatch, rng):
    Path("in").mkdir()
    for index in range(4):
        np.save(f"in/{index}.npy", rng.standard_normal((5000, 16), np.float32))
    monkeypatch.setattr(survey, "_MOST_ROWS", 400)
    read, sizes = raw.FlatFile.read, []
    monkeypatch.setattr(
        raw.FlatFile, "read", lambda flat, at: sizes.append(at.stop - at.start) or read(flat, at)
    )
    found = run("survey", "in")
    assert sum(sizes) == found["sample"]["size"] == 400 * 16
    assert found["formats"] == run("survey", "in")["formats"]
    assert found["formats"] != run("survey", "in", "--seed", "1")["formats"]
    assert 0.9 < found["formats"]["e4m3fn"]["recall_at_10"] < 1


def test_what_cannot_be_surveyed():
    np.save("ids.npy", np.arange(9))
    assert "has no floats" in refusal("survey", "ids.npy")
    assert "a whole number" in refusal("survey", "ids.npy", "--seed=-1")
    pq.write_table(pa.table({"a": [[1.0, 2], None], "b": [[1.0, 2]] * 2}), "x.parquet")
    assert "pick a column" in refusal("survey", "x.parquet")
    assert "row 1 is null" in refusal("survey", "x.parquet", "--column", "a")
    assert "recall" not in text("survey", "x.parquet", "--column", "b")
