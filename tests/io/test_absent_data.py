"""Every number comes from the source as it was when it was opened, or there is an error."""

import os
import pickle
import shutil
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
from command import refusal, run
from files import contents, write_virtual
from fp8ufuncs._io import hdf5_parts, stamps
from fp8ufuncs._pipeline import output

OLD, OUT = np.arange(6, dtype=np.float32).reshape(2, 3), "out.safetensors"

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def write_hdf5(path, x, name="x"):
    with h5py.File(path, "w") as file:
        file[name] = x


WRITERS = {
    ".npy": np.save,
    ".npz": lambda path, x: np.savez(path, x=x),
    ".safetensors": lambda path, x: f8.save(path, {"x": x}),
    ".h5": write_hdf5,
    ".parquet": lambda path, x: pq.write_table(pa.table({"x": list(x.astype("f4"))}), path),
    ".zarr": lambda path, x: zarr.create_array(path, data=x, overwrite=True),
}


def swap(suffix, x):
    WRITERS[suffix](f"new{suffix}", x)
    shutil.rmtree(f"x{suffix}", ignore_errors=True)
    Path(f"new{suffix}").replace(f"x{suffix}")


def assert_refused(source, name, *words):
    before = contents(Path())
    with pytest.raises(f8.FileFormatError) as caught:
        f8.load(source)[name]
    for message in (
        str(caught.value),
        refusal("quantize", source, OUT),
        refusal("inspect", source),
    ):
        assert all(word in message for word in (source, *words)), message
    assert contents(Path()) == before


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("new", [OLD + 1, OLD.astype("i4") + 1, np.ones((3, 4), "f4")])
def test_a_file_that_is_replaced_after_it_was_loaded(suffix, new):
    WRITERS[suffix](f"x{suffix}", OLD)
    tensors = f8.load(f"x{suffix}")
    copy = pickle.loads(pickle.dumps(tensors))
    assert_array_equal(copy["x"], OLD)
    swap(suffix, new)
    if suffix in (".npy", ".safetensors"):
        assert_array_equal(tensors["x"], OLD)
    else:
        with pytest.raises(f8.FileFormatError, match=f"x{suffix}: has changed"):
            tensors["x"]


@pytest.mark.parametrize("suffix", [".npz", ".h5", ".parquet", ".zarr"])
def test_a_file_that_is_rewritten_in_place_or_deleted(suffix):
    path = Path(f"x{suffix}")
    WRITERS[suffix](path, OLD)
    for each in (path, *path.rglob("*")):
        os.utime(each, (0, 0))
    tensors = f8.load(path)
    WRITERS[suffix](path, OLD + 1)
    with pytest.raises(f8.FileFormatError, match="has changed"):
        tensors["x"]
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.raises(FileNotFoundError, match=path.name):
        tensors["x"]


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("out", [OUT, "out.zarr"])
def test_a_file_that_is_replaced_while_a_command_runs(monkeypatch, suffix, out):
    WRITERS[suffix](f"x{suffix}", OLD)
    write = output.Output.write

    def write_late(self, steps, source, progress):
        return write(self, steps, source, lambda _: nullcontext(lambda _: swap(suffix, OLD + 1)))

    monkeypatch.setattr(output.Output, "write", write_late)
    assert f"x{suffix}: has changed" in refusal("quantize", f"x{suffix}", out)
    assert [path.name for path in Path().iterdir()] == [f"x{suffix}"]


def test_another_machine_may_see_other_inodes():
    np.save("x.npy", OLD)
    stamp = stamps.stamp_of(Path("x.npy"))._replace(inodes=0)
    stamp._replace(host="elsewhere").check()
    with pytest.raises(f8.FileFormatError, match="has changed"):
        stamp.check()


def test_tensors_that_were_pickled_before_they_had_stamps():
    np.savez("x.npz", x=OLD)
    tensors = f8.load("x.npz")
    stored = replace(tensors._tensors["x"].data)
    del vars(stored)["stamps"], vars(stored)["entry"]
    assert_array_equal(pickle.loads(pickle.dumps(stored)).whole(), OLD)


def test_a_whole_virtual_dataset_reads_from_any_folder(monkeypatch):
    Path("in").mkdir()
    write_virtual("in/all.h5", {"a.h5": OLD, Path("b.h5").absolute(): -OLD})
    write_hdf5("a.h5", OLD * 9)
    tensors = f8.load("in/all.h5")
    monkeypatch.chdir("in")
    assert_array_equal(tensors["x"], [*OLD, *-OLD])
    assert run("quantize", "all.h5", OUT)["total"]["size"] == 12


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda: Path("b.h5").unlink(), "missing"),
        (lambda: Path("b.h5").write_bytes(b"version https://git-lfs"), "cannot be opened"),
        (lambda: write_hdf5("b.h5", OLD, "y"), "missing"),
        (lambda: write_hdf5("b.h5", OLD[:1]), "too small"),
    ],
)
@pytest.mark.parametrize("depth", [1, 2])
def test_a_virtual_dataset_with_a_lost_part(damage, cause, depth):
    write_virtual("all.h5", {"a.h5": OLD, "b.h5": OLD})
    layout = h5py.VirtualLayout((2, 3), "f4")
    layout[:] = h5py.VirtualSource("all.h5", "x", (4, 3))[2:]
    with h5py.File("outer.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
        file["sound"] = OLD
    source = ["all.h5", "outer.h5"][depth - 1]
    tensors = f8.load(source)
    damage()
    with pytest.raises((f8.FileFormatError, OSError), match=r"b\.h5"):
        tensors["x"]
    assert_refused(source, "x", "b.h5", cause)
    assert run("quantize", "outer.h5", OUT, "--column", "sound")


def test_a_series_of_parts_with_a_gap_ends_there():
    for number in (0, 1, 3):
        write_hdf5(f"100%-{number}.h5", OLD + number)
    unlimited = h5py.h5s.UNLIMITED
    space = h5py.h5s.create_simple((0, 3), (unlimited, 3))
    space.select_hyperslab((0, 0), (unlimited, 1), (2, 1), (2, 3))
    mappings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    mappings.set_virtual(space, b"100%%-%b.h5", b"x", h5py.h5s.create_simple((2, 3)))
    with h5py.File("all.h5", "w") as file:
        h5py.h5d.create(file.id, b"x", h5py.h5t.NATIVE_FLOAT, space, mappings)
    assert_array_equal(f8.load("all.h5")["x"], [*OLD, *OLD + 1])


def test_a_virtual_dataset_is_read_a_few_parts_at_a_time(monkeypatch):
    monkeypatch.setattr(hdf5_parts, "_MOST_OPEN_PARTS", 2)
    parts = {f"{index}.h5": OLD + index for index in range(7)}
    write_virtual("all.h5", parts)
    assert_array_equal(f8.load("all.h5")["x"], np.concatenate(list(parts.values())))


def test_raw_storage_outside_an_hdf5_file():
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=OLD, external=[("a.raw", 4, 8), ("b.raw", 0, 2**40)])
    assert_array_equal(f8.load("x.h5")["x"], OLD)
    os.truncate("b.raw", 15)
    assert_refused("x.h5", "x", "b.raw", "too short")
    Path("a.raw").unlink()
    assert_refused("x.h5", "x", "a.raw")


def test_a_soft_link_into_another_file():
    write_hdf5("other.h5", OLD)
    with h5py.File("x.h5", "w") as file:
        file["away"], file["x"] = h5py.ExternalLink("other.h5", "/"), h5py.SoftLink("/away/x")
    tensors = f8.load("x.h5")
    write_hdf5("new.h5", OLD + 1)
    Path("new.h5").replace("other.h5")
    with pytest.raises(f8.FileFormatError, match=r"other\.h5: has changed"):
        tensors["x"]


@pytest.mark.parametrize("chunk", ["ids/c/0", "mask/c/0", "x/codes/c/0/0", "x/scales/c/0/0", "y/c"])
def test_our_stores_have_every_chunk(chunk):
    np.savez("in.npz", ids=[1, 2, 3, 4], mask=[False], x=OLD, y=np.float32(0))
    run("quantize", "in.npz", "q.zarr", "--exclude", "y")
    Path("q.zarr", chunk).unlink()
    assert_refused("q.zarr", chunk.partition("/")[0], chunk)
    assert run("inspect", "q.zarr", "--column", "mask" if chunk[0] == "i" else "ids")


def test_a_released_store_has_every_chunk():
    np.savez("in.npz", ids=[1, 2, 3, 4], x=OLD)
    run("quantize", "in.npz", "q.zarr")
    for place in ("ids", "x/codes", "x/scales"):  # older releases gave arrays no attribute
        del zarr.open_array("q.zarr", path=place).attrs["fp8ufuncs"]
    assert f8.load("q.zarr")["ids"].tolist() == [1, 2, 3, 4]
    Path("q.zarr/ids/c/0").unlink()
    assert_refused("q.zarr", "ids", "ids/c/0")


def test_others_may_omit_chunks_even_in_a_store_of_ours():
    np.savez("in.npz", x=OLD)
    run("quantize", "in.npz", "q.zarr")
    zarr.create_array("q.zarr", name="sparse", data=np.eye(2), chunks=(1, 1), compressors=None)
    assert_array_equal(f8.load("q.zarr")["sparse"], np.eye(2))


def test_a_chunk_that_is_a_broken_link_is_not_an_omitted_one():
    zarr.create_array("x.zarr", data=OLD)
    Path("x.zarr/c/0/0").unlink()
    Path("x.zarr/c/0/0").symlink_to("not-fetched")
    assert_refused("x.zarr", "x", "c/0/0")


def test_a_chunk_that_is_deleted_after_loading():
    zarr.create_array("x.zarr", data=OLD, chunks=(1, 3))
    tensors = f8.load("x.zarr")
    Path("x.zarr/c/1/0").unlink()
    with pytest.raises(f8.FileFormatError, match="has changed"):
        tensors["x"]
