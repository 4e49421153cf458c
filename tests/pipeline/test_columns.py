"""What --column does not pick cannot stop a command, and ordinary columns can be picked."""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
import fp8ufuncs.zarr
from command import refusal, run
from files import raw_safetensors

X, OUT = np.float32([[1, 2], [3.5, 7]]), "out.safetensors"

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


class Trap:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


def npz_with_objects():
    np.savez("in.npz", x=X, bad=np.array([Trap()]))
    return "in.npz"


def npz_with_other_files():
    np.savez("in.npz", x=X)
    with zipfile.ZipFile("in.npz", "a") as archive:
        archive.writestr("bad", "a note")
    return "in.npz"


def folder_with_objects():
    Path("in").mkdir()
    np.save("in/x.npy", X)
    np.save("in/bad.npy", np.array([Trap()]))
    return "in"


def safetensors_with_fp4():
    header = {"x": {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]}}
    header["bad"] = {"dtype": "F4", "shape": [2], "data_offsets": [16, 17]}
    Path("in.safetensors").write_bytes(raw_safetensors(header, X.tobytes() + b"\0"))
    return "in.safetensors"


def zarr_with_an_unknown_type():
    for name in ("x", "bad"):
        zarr.create_array("in.zarr", name=name, data=X)
    path = Path("in.zarr/bad/zarr.json")
    path.write_text(path.read_text().replace("float32", "posit32"))
    return "in.zarr"


def parquet_with_twins():
    pq.write_table(pa.table([list(X)] * 3, ["x", "bad", "bad"]), "in.parquet")
    return "in.parquet"


@pytest.mark.parametrize(
    "make",
    [
        *[npz_with_objects, npz_with_other_files, folder_with_objects, safetensors_with_fp4],
        *[zarr_with_an_unknown_type, parquet_with_twins],
    ],
)
def test_a_fault_stops_only_those_who_want_that_tensor(make):
    source = make()
    assert "bad" in run("quantize", source, OUT, "--column", "x")["total"]["notes"][-1]
    assert_array_equal(f8.load(OUT)["x"].dequantize(), X)
    for words in (["inspect", source], ["compare", source, source], ["compare", OUT, source]):
        assert list(run(*words, "--column", "x")["tensors"]) == ["x"]
    for flags in ([], ["--column", "bad"]):
        assert "bad" in refusal("inspect", source, *flags)
    with pytest.raises(f8.FileFormatError, match="bad"):
        f8.load(source)["bad"]


def test_a_name_that_starts_with_a_slash():
    f8.save("in.safetensors", {"/x": X, "x": X[0]})
    assert list(run("inspect", "in.safetensors", "--column", "/x")["tensors"]) == ["/x"]


def test_plain_parquet_columns_are_read_when_they_are_named():
    table = {"id": [7, 2**62], "x": list(X), "gap": [1, None], "text": ["a", "b"]}
    pq.write_table(pa.table(table), "in.parquet")
    assert list(run("inspect", "in.parquet")["tensors"]) == list(f8.load("in.parquet")) == ["x"]
    rows = run("quantize", "in.parquet", OUT, "--column", "x", "--column", "id")["tensors"]
    assert (rows["id"]["kept"], f8.load(OUT)["id"].tolist()) == ("integer", [7, 2**62])
    assert "row 1 has a null value" in refusal("inspect", "in.parquet", "--column", "gap")
    assert "cannot read 'text'" in refusal("inspect", "in.parquet", "--column", "text")


def test_a_list_column_is_still_the_default_beside_a_tensor_column():
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((2, 3, 4)))
    pq.write_table(pa.table({"x": list(X), "images": tensors}), "both.parquet")
    pq.write_table(pa.table({"images": tensors}), "one.parquet")
    assert list(run("quantize", "both.parquet", OUT)["tensors"]) == ["x"]
    assert f8.load("one.parquet")["images"].shape == (2, 3, 4)


def test_a_zarr_data_type_as_an_object():
    fp8ufuncs.zarr.register()
    zarr.create_array("x.zarr", data=X.astype(f8.fp8_e4m3fn))
    metadata = json.loads((path := Path("x.zarr/zarr.json")).read_text())
    path.write_text(
        json.dumps(metadata | {"data_type": {"name": "float8_e4m3fn", "configuration": {}}})
    )
    assert_array_equal(f8.load("x.zarr")["x"], X)


@pytest.mark.parametrize("name", ["a.bin", "a.pt", "a.npy"])
def test_only_a_pickle_is_called_one(name):
    for raw in (X.tobytes(), b"\x80\x02" + X.tobytes(), b"\x80?" * 9):
        Path(name).write_bytes(raw)
        assert "pickle" not in refusal("inspect", name)
    for protocol in range(2, 6):
        for value in (Trap(), {"weight": np.ones(9999)}):
            Path(name).write_bytes(pickle.dumps(value, protocol))
            assert "is a pickle" in refusal("inspect", name)


def test_torchs_zip_file_is_a_pickle():
    with zipfile.ZipFile("a.pt", "w") as archive:
        archive.writestr("a/data.pkl", pickle.dumps(Trap()))
    assert "is a pickle" in refusal("inspect", "a.pt")


def test_an_empty_name_is_shown_as_it_must_be_typed():
    pq.write_table(pa.table({"": list(X), "b": list(X)}), "x.parquet")
    assert "--column: '', b could" in refusal("quantize", "x.parquet", OUT)
    assert "the choices are '', b" in refusal("quantize", "x.parquet", OUT, "--column", "c")
    assert list(run("quantize", "x.parquet", OUT, "--column", "")["tensors"]) == [""]
