"""HDF5 and Parquet as sources."""

import tracemalloc

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
from command import refusal, run, text
from fp8ufuncs._io import parquet
from reference_scales import awkward
from support import assert_codes, assert_values

OUT = "out.safetensors"


@pytest.fixture(autouse=True)
def x(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    return awkward(rng, (45, 70))


def assert_quantized(name, x, path=OUT):
    found, expected = f8.load(path)[name], f8.quantize(x, f8.fp8_e4m3fn, axis=0)
    assert_codes(found.codes, expected.codes)
    assert_codes(found.scales, expected.scales)


def lists(x, kind=pa.list_):
    values = pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])
    return values.cast(kind(values.type.value_type))


@pytest.mark.parametrize("out", [OUT, "out.zarr"])
@pytest.mark.parametrize(
    "options", [{}, {"dtype": ">f4", "chunks": (4, 70)}, {"chunks": (20, 9), "compression": "gzip"}]
)
def test_hdf5(small_boxes, small_pieces, x, out, options):
    with h5py.File("données.H5", "w") as file:
        file.create_dataset("set/train", data=x, **options)
        file["neighbors"], file["scalar"], file["empty"] = np.arange(6), 3.5, x[:0]
        file["words"], file["nothing"] = ["a", "b"], h5py.Empty("f")
        file["alias"], file["away"] = h5py.SoftLink("/neighbors"), h5py.ExternalLink("y.h5", "/y")
    assert "left out: away, nothing, words" in text("quantize", "données.H5", out)
    assert_quantized("set/train", x, out)
    loaded = f8.load(out)
    assert (loaded["alias"][5], loaded["scalar"][()], loaded["empty"].shape) == (5, 3.5, (0, 70))
    assert_values(f8.load("données.H5")["set/train"], x)
    assert list(run("quantize", "données.H5", "one.npy", "--column", "/set/train")["tensors"]) == [
        "set/train"
    ]


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list, lambda item: pa.list_(item, 70)])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_parquet(monkeypatch, small_pieces, x, kind, dtype):
    monkeypatch.setattr(parquet, "_BATCH", 500)
    x = x.astype(dtype)
    table = pa.table({"id": range(45), "emb": lists(x, kind), "tokens": [[1]] * 45})
    pq.write_table(table, "x.parquet", row_group_size=20)
    assert "left out: id, tokens" in text("quantize", "x.parquet", OUT)
    assert_quantized("emb", x)
    assert run("compare", "x.parquet", OUT)["total"]["size"] == x.size


def test_a_folder_of_parquet_shards(tmp_path, x):
    (tmp_path / "data").mkdir()
    for index, rows in enumerate([x[:30], x[30:], x[:0]]):
        pq.write_table(pa.table({"a": lists(rows), "a.b": lists(-rows)}), f"data/{index}.parquet")
    assert "data/0.parquet: pick a column with --column: a, a.b" in refusal(
        "quantize", "data", "out"
    ).replace("\\", "/")
    assert "called 'c': the choices are a, a.b" in refusal(
        "quantize", "data", "out", "--column", "c"
    )
    run("quantize", "data", "out", "--column", "a")
    assert_quantized("1/a", x[30:], "out")
    assert f8.load("out")["2/a"].shape == (0, 0)
    assert_array_equal(f8.load("data/0.parquet")["a.b"], -x[:30])


@pytest.mark.parametrize(
    ("row", "value", "cause"),
    [
        (37, [1.0], "row 37 has 1 values, and row 0 has 2"),
        (37, [], "row 37 has 0 values"),
        (37, None, "row 37 is null"),
        (0, None, "row 0 is null"),
        (37, [1.0, None], "row 37 has a null value"),
    ],
)
def test_ragged_and_null_rows_are_named(monkeypatch, tmp_path, row, value, cause):
    monkeypatch.setattr(parquet, "_BATCH", 8)
    rows = [value if index == row else [1.0, 2.0] for index in range(45)]
    pq.write_table(pa.table({"emb": rows}), "x.parquet", row_group_size=10)
    assert f"x.parquet: column 'emb': {cause}" in (error := refusal("quantize", "x.parquet", OUT))
    assert "Drop or fill such rows" in error
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("name", ["x.h5", "x.parquet"])
def test_damaged_files(tmp_path, x, name):
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=x, compression="gzip")
    pq.write_table(pa.table({"x": lists(x)}), "x.parquet", write_page_checksum=True)
    data = (tmp_path / name).read_bytes()
    for damaged, cause in [
        (data[:-99], "truncated"),
        (data[:6000] + bytes(99) + data[6099:], "cannot be read"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ]:
        (tmp_path / name).write_bytes(damaged)
        error = refusal("quantize", name, OUT)
        assert error.startswith(f"fp8ufuncs: {name}: ")
        assert cause in error


def test_what_cannot_be_done_is_said():
    pq.write_table(pa.table({"id": [1], "text": ["a"]}), "x.parquet")
    assert "no column of lists of floats, only id, text" in refusal("inspect", "x.parquet")
    assert "pick a column of numbers with --column" in refusal("inspect", "x.parquet")
    np.save("x.npy", [1.0])
    assert "out.fvecs: the name must end in" in refusal("quantize", "x.npy", "out.fvecs")


@pytest.mark.slow
@pytest.mark.parametrize("chunks", [(64, 4096), (16384, 64)])
def test_hdf5_is_never_held_whole(chunks):
    f8.runtime.set_num_threads(2)
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", (16384, 4096), "f4", chunks=chunks)
    tracemalloc.start()
    run("quantize", "x.h5", OUT)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**28 / 3
