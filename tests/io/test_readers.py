"""Each reader gives what the file's own library gives, whole and a piece at a time."""

import math
import shutil
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
from command import refusal, run
from files import write_safetensors
from fp8ufuncs._io import boxes, chunked, fortran, hdf5_parts, parquet
from fp8ufuncs._pipeline import zarr_output

DTYPES = ["f2", "<f4", ">f4", "f8", "i1", ">u2", "i8", "?"]
NAMES = st.sampled_from(["x", "é y", "a.b", "g/x", "g/h/x", "k/y"])


@pytest.fixture(autouse=True)
def small_steps(tmp_path, monkeypatch, small_boxes, small_pieces):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(chunked, "MOST_CHUNKS", 5)
    monkeypatch.setattr(hdf5_parts, "MOST_CHUNKS", 5)
    monkeypatch.setattr(hdf5_parts, "_MOST_OPEN_PARTS", 2)
    monkeypatch.setattr(parquet, "_BATCH", 40)
    monkeypatch.setattr(fortran, "_LARGEST_BAND", 256)
    monkeypatch.setattr(fortran, "_SHORTEST_RUN", 16)
    monkeypatch.setattr(zarr_output, "_MOST_ITEMS", 500)
    monkeypatch.setattr(boxes, "_SHORT_ROW", 12)


@st.composite
def arrays(draw, dtypes=DTYPES, **limits):
    shape = draw(
        array_shapes(**{"min_dims": 0, "max_dims": 3, "min_side": 0, "max_side": 7} | limits)
    )
    shape = (shape[0] * draw(st.sampled_from([1, 19])), *shape[1:]) if shape else shape
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    values = np.random.default_rng(shape).integers(0, 2 if dtype.kind == "b" else 100, shape)
    return np.asarray(values).astype(dtype)


def chunk_shapes(shape, least=1):
    lengths = [
        sorted({*(min(n, size) for n in (least, 2, 5, size))} - {0}) or [1] for size in shape
    ]
    return st.tuples(*map(st.sampled_from, lengths))


def assert_read(source, expected, *flags, outs=("out.safetensors", "out.zarr")):
    """With all tensors excluded, a command copies by ranges to a file, and by boxes to Zarr."""
    results = [] if flags else [f8.load(source)]
    for out in outs:
        run("quantize", source, out, "--force", "--exclude", "*", *flags)
        results.append(f8.load(out))
    for found in results:
        assert sorted(found) == sorted(expected)
        for name, array in expected.items():
            assert found[name].dtype.name == array.dtype.name
            assert_array_equal(found[name], array)
            assert found[name].shape == array.shape


@settings(max_examples=25)
@given(
    st.dictionaries(NAMES, arrays(), min_size=1, max_size=2),
    st.sampled_from([np.savez, np.savez_compressed]),
    st.sampled_from("CF"),
)
def test_npz(tensors, save, order):
    save("in.npz", **{name: np.asarray(each, order=order) for name, each in tensors.items()})
    with np.load("in.npz") as file:
        assert_read("in.npz", dict(file))


@settings(max_examples=25)
@given(arrays(), st.sampled_from("CF"), st.sampled_from([(1, 0), (2, 0), (3, 0)]))
def test_npy(x, order, version):
    with Path("x.npy").open("wb") as file:
        np.lib.format.write_array(file, np.asarray(x, order=order), version)
    assert_read("x.npy", {"x": np.load("x.npy")})


@settings(max_examples=25)
@given(arrays(["f4"], min_dims=2, min_side=1), st.data())
def test_any_block_is_read_alike_for_both_kinds_of_output(x, data):
    write_safetensors(Path("x.safetensors"), {"x": x})
    block = data.draw(chunk_shapes(x.shape))
    run(
        "quantize",
        "x.safetensors",
        "q.zarr",
        "--force",
        "--scale",
        f"block:{'x'.join(map(str, block))}",
    )
    expected = f8.quantize(x, f8.fp8_e4m3fn, block=block)
    assert_array_equal(f8.load("q.zarr")["x"].dequantize(), expected.dequantize())


@pytest.mark.slow
@given(arrays(min_dims=1, min_side=1), st.sampled_from([None, "gzip", "lzf"]), st.data())
def test_hdf5_chunks(x, compression, data):
    chunks = data.draw(chunk_shapes(x.shape))
    with h5py.File("in.h5", "w") as file:
        dataset = file.create_dataset(
            "x", x.shape, x.dtype, chunks=chunks, compression=compression, fillvalue=1
        )
        dataset[1:] = x[1:]
        expected = dataset[...]
    assert_read("in.h5", {"x": expected})


@pytest.mark.slow
@given(
    st.dictionaries(NAMES, arrays(max_dims=1), min_size=1, max_size=3),
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.booleans()), max_size=3),
    st.booleans(),
)
def test_hdf5_groups_and_links(tensors, links, tracks_order):
    with h5py.File("in.h5", "w", track_order=tracks_order) as file:
        file.update(tensors)
        file.visit((nodes := ["/"]).append)
        groups = [name for name in nodes if isinstance(file[name], h5py.Group)]
        for index, (home, target, is_soft) in enumerate(links):
            node = file[nodes[target % len(nodes)]]
            link = h5py.SoftLink(node.name) if is_soft else node
            file[groups[home % len(groups)]][f"{'az'[index % 2]}{index}"] = link
    notes = run("inspect", "in.h5")["total"]["notes"]
    left_out = "".join(notes).removeprefix("Columns and datasets left out: ")[:-1].split(", ")

    def datasets(group, prefix):
        """All that h5py can reach, but for what was named as left out."""
        for key, node in group.items():
            if isinstance(node, h5py.Dataset):
                yield prefix + key, node[...]
            elif prefix + key not in left_out:
                yield from datasets(node, f"{prefix}{key}/")

    with h5py.File("in.h5") as file:
        expected = dict(datasets(file, ""))
        assert {file[name] for name in expected} == {file[name] for name in tensors}
    assert_read("in.h5", expected, outs=["out.safetensors"])


@pytest.mark.parametrize("link", [lambda group: h5py.SoftLink("/train"), lambda group: group])
def test_a_second_name_for_an_hdf5_group_is_read(link):
    with h5py.File("in.h5", "w") as file:
        file["train/x"] = [1.0]
        file["validation"] = link(file["train"])
    assert list(f8.load("in.h5")) == ["train/x", "validation/x"]


@pytest.mark.slow
@settings(max_examples=25)
@given(arrays(["f4", "i8"], min_dims=1, min_side=1), st.integers(1, 5), st.data())
def test_hdf5_virtual_datasets(x, count, data):
    axis, is_strided = data.draw(st.integers(0, x.ndim - 1)), data.draw(st.booleans())
    size, layout = x.shape[axis], h5py.VirtualLayout(x.shape, x.dtype)
    with h5py.File("in.h5", "w") as file:
        for index in range(count := min(count, size)):
            run_of_items = slice(index * size // count, (index + 1) * size // count)
            place = (slice(None),) * axis + (
                slice(index, size, count) if is_strided else run_of_items,
            )
            if index == 3:  # a hole, which is meant to read as the fill value
                continue
            with h5py.File(f"{index}.h5", "w") as other:
                chunks = data.draw(chunk_shapes(x[place].shape))
                part = (other if index else file).create_dataset(
                    "part", data=x[place], chunks=chunks
                )
                layout[place] = h5py.VirtualSource(
                    f"{index}.h5" if index else ".", "part", part.shape
                )
        file.create_virtual_dataset("x", layout, fillvalue=101)
    with h5py.File("in.h5") as file:
        expected = {name: file[name][...] for name in file}
    assert np.all((expected["x"] == x) | (expected["x"] == 101))
    assert_read("in.h5", expected)


@settings(max_examples=20)
@given(st.dictionaries(NAMES, arrays(), min_size=1, max_size=2), st.sampled_from([2, 3]), st.data())
def test_zarr(tensors, version, data):
    shutil.rmtree("in.zarr", ignore_errors=True)
    group = zarr.create_group("in.zarr", zarr_format=version)
    for name, x in tensors.items():
        chunks = data.draw(
            chunk_shapes(x.shape).filter(lambda each, x=x: x.size <= 40 * math.prod(each))
        )
        options = {"order": data.draw(st.sampled_from("CF"))} if version == 2 else {}
        if version == 3 and x.ndim and data.draw(st.booleans()):
            options["shards"] = tuple(2 * length for length in chunks)
        array = group.create_array(
            name, shape=x.shape, dtype=x.dtype, chunks=chunks, fill_value=1, **options
        )
        array[(slice(1, None),) if x.ndim else ()] = x[1:] if x.ndim else x
    assert_read("in.zarr", {name: np.asarray(group[name][...]) for name in tensors})


LISTS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]


@given(arrays(["f2", "f4", "f8", "i1", "u8", "?"], min_dims=1, max_dims=2, min_side=1), st.data())
def test_parquet_numbers_and_lists(x, data):
    kind = pa.from_numpy_dtype(x.dtype)
    if x.ndim == 2:
        kind = data.draw(
            st.sampled_from([pa.list_(kind, x.shape[1]), *(each(kind) for each in LISTS)])
        )
    table = pa.table({"text": ["a"] * len(x), "x": pa.array(list(x), kind)})
    pq.write_table(table, "in.parquet", row_group_size=data.draw(st.sampled_from([3, 50])))
    expected = np.array(pq.read_table("in.parquet")["x"].to_pylist(), x.dtype)
    assert_read("in.parquet", {"x": expected}, "--column", "x", outs=["out.safetensors"])


@given(arrays(["f2", "f4", "i8"], min_dims=2, max_dims=4, min_side=1, max_side=4), st.data())
def test_parquet_tensors(x, data):
    axes = data.draw(st.permutations(range(x.ndim - 1)))
    kind = pa.fixed_shape_tensor(pa.from_numpy_dtype(x.dtype), x.shape[1:], permutation=axes)
    cells = pa.FixedSizeListArray.from_arrays(x.ravel(), x[0].size)
    table = pa.table({"x": pa.ExtensionArray.from_storage(kind, cells)})
    pq.write_table(table, "in.parquet", row_group_size=5)
    if np.argsort(axes).tolist() != axes:
        assert "permuted" in refusal("inspect", "in.parquet", "--column", "x")
        return
    expected = pq.read_table("in.parquet")["x"].combine_chunks().to_numpy_ndarray()
    assert_array_equal(expected, x.transpose(0, *np.add(axes, 1)))
    assert_read("in.parquet", {"x": expected}, "--column", "x", outs=["out.safetensors"])


def test_long_columns_become_rows_in_a_zarr_store(rng):
    x = rng.standard_normal((300, 9), np.float32)
    zarr.create_array("x.zarr", data=x, chunks=(300, 1))
    run("quantize", "x.zarr", "q.zarr")
    assert zarr.open_array("q.zarr/codes").chunks == (22, 9)
    expected = f8.quantize(x, f8.fp8_e4m3fn, axis=0)
    assert_array_equal(f8.load("q.zarr")["x"].dequantize(), expected.dequantize())
