"""HDF5 as a destination, and what goes between HDF5 and Parquet."""

import json
from pathlib import Path

import h5py
import ml_dtypes
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from test_parquet_output import SCHEMES, assert_same, write

import fp8ufuncs as f8
from command import refusal, run
from files import write_virtual
from support import assert_codes

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


@pytest.fixture
def x(rng):
    return rng.standard_normal((9, 45), np.float32)


@pytest.mark.parametrize("flags", SCHEMES)
@pytest.mark.parametrize("source", ["x.h5", "x.npz"])
def test_each_scheme_has_the_bits_of_quantize(small_pieces, x, flags, source):
    np.savez("x.npz", **{"a/x": x})
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("a/x", data=x, chunks=(2, 7), compression="gzip")
    run("quantize", source, "q.h5", *flags.split())
    [found] = f8.load("q.h5").values()
    assert_same(found, expected := f8.quantize(x, **SCHEMES[flags]))
    run("requantize", "q.h5", "r.hdf5", "--format", "mxfp8")
    assert_same(f8.load("r.hdf5")["a/x"], expected.requantize("mxfp8"))
    run("dequantize", "q.h5", "d.h5")
    with h5py.File("d.h5") as file, h5py.File("q.h5") as quantized:
        assert (list(file["a"]), dict(file["a/x"].attrs)) == (["x"], {})
        assert_codes(file["a/x"][()], expected.dequantize())
        assert_codes(quantized["a/x"][()], expected.packed)


@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (2, 3, 5)])
@pytest.mark.parametrize(
    "flags", ["--format e4m3fn", "--format nvfp4", "--format e2m1fn --scale none"]
)
def test_any_shape_is_as_in_safetensors(rng, shape, flags):
    np.save("x.npy", rng.standard_normal(shape))
    for name in ("q.h5", "q.safetensors"):
        run("quantize", "x.npy", name, *flags.split())
        run("dequantize", name, f"{name}.npy")
    assert_codes(np.load("q.h5.npy"), np.load("q.safetensors.npy"))


def test_h5py_alone_reads_the_values(x):
    np.save("x.npy", x)
    run("quantize", "x.npy", "q.h5")
    with h5py.File("q.h5") as file:
        values = file["x"][()].view(ml_dtypes.float8_e4m3fn) * file["x_scale"][()]
        record = json.loads(file["x"].attrs["fp8ufuncs"])
    assert_codes(values, f8.quantize(x, "e4m3fn", axis=0).dequantize())
    assert record == {"version": 1, "format": "e4m3fn", "block": [1, 45], "dtype": "float32"}


ATTRIBUTES = {
    "text": "é\n",
    "fixed": np.bytes_(b"caf\xe9"),
    "words": np.array([b"a", b"\xff"], h5py.string_dtype("ascii")),
    "swapped": np.arange(3, dtype=">i2"),
    "flag": True,
    "record": np.array([(1, 2.5)], [("a", "i1"), ("b", "f8")]),
    "nothing": h5py.Empty("f4"),
    "large": np.arange(20_000.0),
}


def test_every_other_dataset_link_and_attribute_is_kept(x):
    texts = np.array([b"caf\xe9", "é".encode(), b""], h5py.string_dtype())
    with h5py.File("x.h5", "w", track_order=True) as file:
        file["z_link"], file["broken"] = h5py.SoftLink("/train/x"), h5py.SoftLink("/nowhere")
        train = file.create_group("train", track_order=True)
        train.create_dataset("x", data=x, track_order=True)
        train.create_dataset("id", data=np.arange(9), compression="gzip", maxshape=(None,))
        train["text"], train[b"caf\xe9"], train["up"] = texts, [7], file["/"]
        file["same"], file["valid"], file["plain"] = train["x"], train, x
        file["other"], file["type"] = h5py.ExternalLink("other.h5", "/y"), np.dtype("i2")
        file["none"] = h5py.Empty("f4")
        for node in file, train, train["x"]:
            node.attrs.update(ATTRIBUTES)
        names = list(file)
    summary = run("quantize", "x.h5", "q.h5", "--exclude", "plain")
    assert summary["total"]["notes"] == []
    assert summary["tensors"]["same"]["snr_db"] == summary["tensors"]["train/x"]["snr_db"] > 20
    for name in ("train/x", "valid/x", "same", "z_link"):
        assert_same(f8.load("q.h5")[name], f8.quantize(x, "e4m3fn", axis=0))
    run("dequantize", "q.h5", "d.h5")
    with h5py.File("x.h5") as old, h5py.File("q.h5") as quantized, h5py.File("d.h5") as restored:
        assert list(restored) == names
        for new in quantized, restored:
            assert new["same"] == new["z_link"] == new["valid/x"] == new["train/up/train/x"]
            assert new.get("broken", getlink=True).path == "/nowhere"
            assert new.get("other", getlink=True).filename == "other.h5"
            assert (new["train/id"].compression, new["train/id"].maxshape) == ("gzip", (None,))
            assert (new["type"].dtype, new["none"].shape) == ("i2", None)
            for name in "plain", "train/id", "train/text", b"train/caf\xe9":
                assert_array_equal(new[name][()], old[name][()], strict=True)
            for name, key in ((name, key) for name in ("/", "train", "same") for key in ATTRIBUTES):
                before, after = old[name].attrs, new[name].attrs
                assert before.get_id(key).get_type() == after.get_id(key).get_type()
                assert_array_equal(after[key], before[key], strict=True)


def test_references_and_dimension_scales_lead_to_the_copies(x):
    with h5py.File("x.h5", "w") as file:
        file["x"], file["time"] = x, np.arange(9)
        file["time"].make_scale("seconds")
        file["x"].dims[0].attach_scale(file["time"])
        file.create_dataset("refs", data=[file["x"].ref, h5py.Reference()], dtype=h5py.ref_dtype)
        file.attrs["part"] = file["time"].regionref[2:4]
    run("quantize", "x.h5", "q.h5")
    with h5py.File("q.h5") as file:
        assert file["x"].dims[0]["seconds"] == file["time"]
        assert h5py.h5ds.is_attached(file["x"].id, file["time"].id, 0)
        assert (file[file["refs"][0]], bool(file["refs"][1])) == (file["x"], False)
        assert file["time"][file.attrs["part"]].tolist() == [2, 3]


def test_data_in_other_files_is_brought_in(x):
    Path("in").mkdir()
    write_virtual("in/x.h5", {"a.h5": np.arange(1, 4), "b.h5": np.arange(4, 7)})
    with h5py.File("in/x.h5", "a") as file:
        file["emb"] = x
    run("quantize", "in/x.h5", "q.h5", "--column", "emb")
    Path("in/b.h5").unlink()
    assert f8.load("q.h5")["x"].tolist() == [1, 2, 3, 4, 5, 6]
    assert "b.h5, which is missing" in refusal("quantize", "in/x.h5", "r.h5", "--column", "emb")


def test_what_cannot_be_written_is_refused(x):
    with h5py.File("x.h5", "w") as file:
        file["a/x"], file["a/x_scale"], file["y"] = x, "mine", x
        file["twin"] = file["y"]
    assert "need the name 'x_scale', which is taken" in refusal("quantize", "x.h5", "q.h5")
    assert "'twin' and 'y' are one dataset" in refusal("quantize", "x.h5", "q.h5", "--include", "y")
    np.savez("x.npz", **{"a": x, "a/b": x})
    assert "cannot have a dataset called 'a'" in refusal("quantize", "x.npz", "q.h5")
    f8.save("q.safetensors", {"x": f8.quantize(x, "e4m3fn")})
    for name in ("q.h5", "q.parquet"):
        error = refusal("dequantize", "q.safetensors", name, "--dtype", "bfloat16")
        assert "no bfloat16" in error and error.startswith(f"fp8ufuncs: {name}: ")
        assert "use --dtype float32" in error
    assert sorted(path.name for path in Path().iterdir()) == ["q.safetensors", "x.h5", "x.npz"]


def test_a_column_with_an_empty_name_cannot_go_to_hdf5(x):
    pq.write_table(pa.table({"": range(len(x)), "emb": list(x)}), "unnamed.parquet")
    assert "has an empty name, so give it one" in refusal("quantize", "unnamed.parquet", "q.h5")


def test_codes_whose_scales_are_gone_are_refused(x):
    np.save("x.npy", x)
    run("quantize", "x.npy", "q.h5")
    with h5py.File("q.h5", "a") as file:
        del file["x_scale"]
    assert "'x_scale', are missing" in refusal("dequantize", "q.h5", "d.npy")


def test_numbers_text_and_metadata_go_between_parquet_and_hdf5(x):
    texts = pa.array([b"caf\xe9", "é".encode(), b""] * 3, pa.binary()).view(pa.string())
    labels = pa.array(["a", "b", "c"] * 3).dictionary_encode()
    lost = {"gaps": [1, None, 3] * 3, "nul": ["a\0"] * 9, "nested": [{"a": 1}] * 9}
    write("x.parquet", x, id=np.arange(9), text=texts, label=labels, **lost)
    table = pq.read_table("x.parquet").replace_schema_metadata({"model": "é", "raw": b"\xff"})
    pq.write_table(table, "x.parquet")
    assert run("quantize", "x.parquet", "q.h5")["total"]["notes"][1:] == [
        "Columns and datasets left out: gaps, nested, nul.",
        "Attributes and metadata left out: raw.",
    ]
    with h5py.File("q.h5", "a") as file:
        assert (file["text"][0], dict(file.attrs)) == (b"caf\xe9", {"model": "é"})
        file["short"], file["id"].attrs["unit"] = [b"a"], "m"
    assert run("dequantize", "q.h5", "d.parquet", "--column", "emb")["total"]["notes"][1:] == [
        "Columns and datasets left out: short.",
        "Attributes and metadata left out: unit of id.",
    ]
    found = pq.read_table("d.parquet")
    assert found.select(["id", "text"]).equals(table.select(["id", "text"]))
    assert found["label"].to_pylist() == labels.to_pylist()
    assert found.schema.metadata == {b"model": "é".encode()}


def test_a_folder_becomes_one_file_or_a_folder(x):
    Path("in").mkdir()
    for name in "ab":
        with h5py.File(f"in/{name}.hdf5", "w") as file:
            file["x"], file["text"] = x, [name]
    run("quantize", "in", "q.h5")
    run("quantize", "in", "q", "--kind", "hdf5")
    assert list(f8.load("q.h5")) == list(f8.load("q")) == ["a/x", "b/x"]
    with h5py.File("q.h5") as whole, h5py.File("q/b.h5") as part:
        assert whole["b/text"][0] == part["text"][0] == b"b"
