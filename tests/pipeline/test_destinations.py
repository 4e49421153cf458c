"""Writing changes the data of its destination and nothing else, and no part of a source."""

import os
import stat
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr

import fp8ufuncs as f8
from command import refusal, run
from files import contents, write_virtual
from support import posix

pytestmark = posix
X = np.float32([[1, 2], [3, 4]])
WRITERS = {
    "out.safetensors": lambda out: f8.save(out, {"x": X}),
    "out.npy": lambda out: run("quantize", "in", out, "--force"),
    "out.zarr": lambda out: run("quantize", "in", out, "--force"),
    "out": lambda out: run("quantize", "in", out, "--force"),
    "out.svg": lambda out: run("compare", "in", "in", "--plot", out, "--force"),
}
each_writer = pytest.mark.parametrize(("name", "write"), WRITERS.items(), ids=list(WRITERS))


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("in", "parts"):
        Path(name).mkdir()
    np.save("in/x.npy", X)


def all_in(name):
    return [Path(name), *Path(name).rglob("*")]


def virtual_part():
    write_virtual("in/all.h5", {"../parts/a.h5": X})


def raw_storage():
    with h5py.File("in/all.h5", "w") as file:
        file.create_dataset("y", data=X, external=[("parts/a.raw", 0, 16)])


def external_link():
    h5py.File("parts/a.h5", "w").close()
    with h5py.File("in/all.h5", "w") as file:
        file["y"] = h5py.ExternalLink("../parts/a.h5", "/")


def linked_chunk():
    zarr.create_array("in/y.zarr", data=X)
    Path("in/y.zarr/c/0/0").rename("parts/blob")
    Path("in/y.zarr/c/0/0").symlink_to(Path("parts/blob").absolute())


def linked_array():
    zarr.create_group("in/y.zarr")
    zarr.create_array("parts/array", data=X)
    Path("in/y.zarr/y").symlink_to("../../parts/array")


def chain_of_links():
    np.save("real.npy", X)
    Path("parts/link.npy").symlink_to("../real.npy")
    Path("in/y.npy").symlink_to("../parts/link.npy")


@pytest.mark.parametrize(
    "link", [virtual_part, raw_storage, external_link, linked_chunk, linked_array, chain_of_links]
)
@pytest.mark.parametrize("flags", [[], ["--column", "x"]])
def test_a_folder_that_the_source_points_into_is_never_replaced(link, flags):
    link()
    before = contents(Path())
    assert "never overwritten" in refusal("quantize", "in", "parts", "--force", *flags)
    assert contents(Path()) == before
    assert run("quantize", "in", "elsewhere", "--force", *flags)


@each_writer
@pytest.mark.parametrize("is_dangling", [False, True])
def test_a_link_stays_and_its_target_is_written(name, write, is_dangling):
    if not is_dangling:
        Path("parts", name).write_text("old")
    Path(name).symlink_to(f"parts/{name}")
    write(name)
    assert Path(name).readlink() == Path("parts", name)
    assert Path(name).is_dir() or Path(name).stat().st_size > 3
    assert [path.name for path in Path("parts").iterdir()] == [name]


@each_writer
def test_the_mode_and_the_owner_stay(name, write):
    def access():
        found = {path: path.stat() for path in all_in(name)}
        return {path: (each.st_mode, each.st_uid, each.st_gid) for path, each in found.items()}

    write(name)
    for path in all_in(name):
        path.chmod(0o710 if path.is_dir() else 0o600)
        os.utime(path, (0, 0))
        if os.geteuid() == 0:
            os.chown(path, 1234, 5678)
    before = access()
    write(name)
    assert access() == before
    assert all(path.stat().st_mtime > 0 for path in all_in(name))


def test_an_empty_folder_keeps_its_mode_and_a_file_passes_its_own_on():
    Path("empty").mkdir(0o700)
    Path("file").touch(0o640)
    run("quantize", "in", "empty")
    run("quantize", "in", "file", "--force")
    assert [stat.S_IMODE(Path(name).stat().st_mode) for name in ("empty", "file")] == [0o700, 0o750]


@each_writer
def test_new_data_is_on_the_disk_before_old_data_goes(monkeypatch, name, write):
    synced = {}

    def record(descriptor):
        synced[os.fstat(descriptor).st_ino] = Path(name).stat().st_ino

    monkeypatch.setattr(os, "fsync", record)
    write(name)
    assert not synced
    old = Path(name).stat().st_ino
    write(name)
    assert {synced[path.stat().st_ino] for path in all_in(name)} == {old}
    assert synced[Path().stat().st_ino] != old


def test_a_pipe_is_not_replaced():
    os.mkfifo("out.safetensors")
    assert "not a regular file" in refusal("quantize", "in", "out.safetensors", "--force")
    with pytest.raises(OSError, match="not a regular file"):
        f8.save("out.safetensors", {})
    assert Path("out.safetensors").is_fifo()


@pytest.mark.parametrize(
    ("words", "advice", "mended"),
    [
        ("in/x.npy out", "which kind of file to write", "in/x.npy out.h5"),
        ("in out.fvecs", "can be read but not written", "in out.npy"),
        ("in out.h5 --kind hdf5", "leave that ending out", "in out --kind hdf5"),
        ("in/x.npy out --update", "leave out --update", "in/x.npy out.h5"),
        ("in out --update --force", "leave out one of the two", "in out --update"),
        ("in in/out --update", "a folder outside in", "in out --update"),
        ("in out.npz --scale row", ".h5, .hdf5 or .parquet", "in out.parquet --scale row"),
        ("in out --include y", "such as '*part*'", "in out --include *x*"),
    ],
)
def test_a_refusal_gives_advice_that_works(words, advice, mended):
    assert advice in refusal("quantize", *words.split())
    assert run("quantize", *mended.split())


@pytest.mark.parametrize("words", ["out.h5", "out.parquet", "out.npz", "out --kind hdf5"])
def test_a_destination_without_bfloat16_is_named_with_a_dtype_that_works(words):
    destination, *flags = words.split()
    run("quantize", "in", "q")
    error = refusal("dequantize", "q", destination, *flags, "--dtype", "bfloat16")
    assert error.startswith(f"fp8ufuncs: {destination}: ") and "use --dtype float32" in error
    assert run("dequantize", "q", destination, *flags, "--dtype", "float32")


def test_what_is_stored_opens_again():
    qa = f8.quantize(X, f8.fp8_e4m3fn, block=(1, 2**70))
    f8.save("huge.safetensors", {"x": qa, "a\0b": X})
    assert np.array_equal(f8.load("huge.safetensors")["x"].dequantize(), qa.dequantize())
    assert "cannot have a tensor called" in refusal("dequantize", "huge.safetensors", "out.npz")
