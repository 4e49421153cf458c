"""Open files, reads and writes stay few, as tensors and chunks grow many. Benchmarks show times."""

import os
import zipfile
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
from command import refusal, run
from files import write_virtual
from fp8ufuncs._io import boxes, loaded
from support import posix

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


@contextmanager
def room_for_open_files(count):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    in_use = len(os.listdir("/dev/fd"))  # noqa: PTH208
    resource.setrlimit(resource.RLIMIT_NOFILE, (in_use + count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def calls_of(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)

    def counted(*arguments, **options):
        calls.append(arguments)
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, counted)
    return calls


@posix
@pytest.mark.parametrize("most_maps", [1000, 30])
def test_loaded_files_are_not_kept_open(monkeypatch, most_maps):
    monkeypatch.setattr(loaded, "_MOST_MAPS", most_maps)
    for index in range(100):
        np.save(f"{index}.npy", [index])
    with room_for_open_files(20):
        arrays = dict(f8.load("."))
    assert all(each.tolist() == [int(name)] for name, each in arrays.items())
    assert len(arrays) == 100 and not any(each.flags.writeable for each in arrays.values())


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux")
def test_a_map_lasts_as_long_as_an_array_uses_it(tmp_path):
    np.save("x.npy", np.arange(9999))
    view = f8.load("x.npy")["x"][-1:]
    assert str(tmp_path) in Path("/proc/self/maps").read_text() and view == 9998
    del view
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()


@posix
def test_a_virtual_dataset_with_more_parts_than_may_be_open():
    write_virtual("all.h5", {f"{index}.h5": np.float32([index + 1]) for index in range(200)})
    with room_for_open_files(140):
        assert_array_equal(f8.load("all.h5")["x"], np.arange(200) + 1)
    with room_for_open_files(30):
        assert "all.h5" in refusal("quantize", "all.h5", "out.safetensors")


def test_an_archives_directory_is_read_once(monkeypatch):
    np.savez_compressed("x.npz", *np.eye(9))
    calls = calls_of(monkeypatch, zipfile.ZipFile, "__init__")
    assert_array_equal(list(f8.load("x.npz").values()), np.eye(9))
    assert len(calls) == 1


def test_one_read_takes_a_limited_number_of_chunks(monkeypatch):
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", (3000, 4), "f4", chunks=(1, 4))
    calls = calls_of(monkeypatch, h5py.Dataset, "__getitem__")
    run("inspect", "x.h5")
    assert [box[0].stop - box[0].start for _, box in calls] == [1024, 1024, 952]


def test_chunks_of_one_column_are_not_copied_row_by_row(monkeypatch):
    monkeypatch.setattr(boxes, "USUAL_BOX", 2000)
    monkeypatch.setattr(boxes, "LARGEST_BOX", 8000)
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", (1000, 9), "f4", chunks=(1000, 1))
    calls = calls_of(monkeypatch, np, "frombuffer")
    run("inspect", "x.h5")
    assert 5 <= len(calls) < 100


@pytest.mark.parametrize(
    ("shape", "chunks"), [((90, 17), (90, 1)), ((90, 18), (70, 4)), ((40, 3, 19), (40, 2, 3))]
)
def test_thin_columns_of_wide_rows_keep_their_places(small_boxes, rng, shape, chunks):
    x = rng.standard_normal(shape, np.float32)
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=x, chunks=chunks)
    run("quantize", "x.h5", "out.safetensors", "--scale", "tensor")
    got, expected = f8.load("out.safetensors")["x"], f8.quantize(x, f8.fp8_e4m3fn)
    assert_array_equal(got.dequantize(), expected.dequantize())
