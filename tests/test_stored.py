"""Files that released versions wrote. Add to tests/stored, and never change what is there."""

import importlib
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import fp8ufuncs as f8
from command import refusal, run
from fp8ufuncs._io import metadata
from reference import NARROW_SPECS, SPECS
from support import VERSION_1_FORMATS, assert_codes, posix

STORED = Path(__file__).parent / "stored" / "version1"
STORED_2 = STORED.with_name("version2")
# Its rows' scales are 1 and 4 in e4m3fn, and every value is kept exactly.
MATRIX = np.float32([[448, -1.5, 0, 0.25], [-6, 1792, 8, -0.0]])
# Every scheme of four or six bits keeps these values exactly.
NARROW_MATRIX = np.float32([[6, -1.5, 0, 0.5, 2], [-0.0, 24, 8, -2, 12]])
NARROW_SCHEMES = {
    "mxfp4": ("fp4_e2m1fn", (1, 32), "fp8_e8m0fnu", None),
    "mxfp6_e2m3": ("fp6_e2m3fn", (1, 32), "fp8_e8m0fnu", None),
    "mxfp6_e3m2": ("fp6_e3m2fn", (1, 32), "fp8_e8m0fnu", None),
    "nvfp4": ("fp4_e2m1fn", (1, 16), "fp8_e4m3fn", np.float32(24 / 2688)),
}


def assert_matrix(qa, block, scale_dtype=np.float32):
    assert (qa.codes.dtype, qa.block, qa.scales.dtype) == (f8.fp8_e4m3fn, block, scale_dtype)
    assert_codes(qa.dequantize(), MATRIX)


def assert_every_code(arrays):
    for suffix in VERSION_1_FORMATS:
        assert arrays[suffix].dtype == SPECS[suffix].dtype
        assert_codes(arrays[suffix], SPECS[suffix].all_codes)


def unpickled(name):
    return pickle.loads((STORED / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("load", [np.load, f8.load])
def test_npz(load):
    assert_every_code(load(STORED / "codes.npz"))


def test_npy():
    for found in (np.load(STORED / "matrix.npy"), f8.load(STORED / "matrix.npy")["matrix"]):
        assert (found.dtype, found.tolist()) == (f8.fp8_e5m2, MATRIX.tolist())


@pytest.mark.parametrize("protocol", [2, 5])
def test_pickles(protocol):
    found = unpickled(f"protocol{protocol}")
    assert_every_code(found["arrays"])
    assert_matrix(found["quantized"], (1, 4))
    assert list(map(repr, found["scalars"])) == [
        f"fp8_{suffix}(2.0)" for suffix in VERSION_1_FORMATS
    ]
    assert found["ufuncs"] == [f8.fmaximum, f8.gfx940.cvt_f32_fp8, f8.ptx.cvt_e4m3x2_f32]
    assert found["types"] == [f8.fp8_e3m4, np.dtype(f8.fp8_e3m4), f8.FileFormatError]
    assert found["report"] == f8.error_report(MATRIX, MATRIX)


def test_pickles_of_every_public_function_and_class():
    pytest.importorskip("dask")
    found = unpickled("callables")
    assert len(found) == 73
    for place, thing in found.items():
        module, name = place.split(":")
        assert thing is getattr(importlib.import_module(module), name)


def test_pickles_of_the_types_that_a_zarr_array_holds():
    found = unpickled("zarr_types")
    assert [each.to_native_dtype().name for each in found.values()] == list(found)
    assert list(found) == [*(f"fp8_{suffix}" for suffix in VERSION_1_FORMATS), "bfloat16"]


@posix
def test_pickles_of_what_load_returns(tmp_path, monkeypatch):
    """Those that are not mapped name their files, here by relative paths."""
    h5py, parquet = pytest.importorskip("h5py"), pytest.importorskip("pyarrow.parquet")
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))
    with h5py.File("matrix.h5", "w") as file:
        file["matrix"] = MATRIX
    table = importlib.import_module("pyarrow").table({"matrix": list(MATRIX)})
    parquet.write_table(table, "matrix.parquet")
    found = unpickled("loaded")
    for name in ("saved.safetensors", "codes.npz"):
        assert_every_code(found[name])
    for name in ("group.zarr", "fine-grained"):
        assert_matrix(found[name]["fc1.weight"], (1, 4))
    for name in ("matrix.h5", "matrix.parquet"):
        assert_codes(found[name]["matrix"], MATRIX)


@pytest.mark.parametrize("name", ["rows.safetensors", "bare.zarr", "group.zarr"])
def test_a_newer_version_locks_out_no_older_file(monkeypatch, name):
    monkeypatch.setattr(metadata, "NEWEST_VERSION", metadata.NEWEST_VERSION + 1)
    assert_matrix(f8.load(STORED / name)["fc1.weight"], (1, 4))


def test_safetensors():
    found = f8.load(STORED / "saved.safetensors")
    assert_every_code(found)
    assert_matrix(found["rows"], (1, 4), "bfloat16")
    assert_matrix(found["mx"], (1, 32), f8.fp8_e8m0fnu)


def test_zarr_with_every_format():
    assert_every_code(f8.load(STORED / "codes.zarr"))


@pytest.mark.parametrize(
    "name",
    [
        *("rows.safetensors", "rows.parquet", "rows.h5", "bare.zarr", "group.zarr"),
        *("compressed-tensors", "fine-grained", "updated"),
    ],
)
def test_what_the_command_wrote(tmp_path, name):
    assert_matrix(f8.load(STORED / name)["fc1.weight"], (1, 4))
    run("dequantize", STORED / name, tmp_path / "x.npz", "--dtype", "original")
    assert_codes(np.load(tmp_path / "x.npz")["fc1.weight"], MATRIX.astype(np.float16))


@pytest.mark.usefixtures("in_a_new_folder")
def test_the_journal_of_an_update():
    shutil.copytree(STORED / "updated", "out")
    Path("source").mkdir()
    np.save("source/fc1.weight.npy", MATRIX.astype(np.float16))
    assert "was made by `quantize`" in refusal("quantize", "source", "out", "--update", "--search")
    files = run("quantize", "source", "out", "--update")["files"]
    assert files == {"written": [], "unchanged": ["fc1.weight.safetensors"], "without_source": []}


def assert_narrow_matrix(qa, name):
    found = str(qa.codes.dtype), qa.block, str(qa.scales.dtype), qa.tensor_scale
    assert found == NARROW_SCHEMES[name]
    assert_codes(qa.dequantize(), NARROW_MATRIX)


def assert_every_narrow_code(arrays):
    for suffix, spec in NARROW_SPECS.items():
        assert arrays[suffix].dtype == spec.dtype
        assert_codes(arrays[suffix], spec.all_codes)


@pytest.mark.parametrize("name", ["saved.safetensors", "group.zarr"])
def test_packed_tensors(name):
    assert_every_narrow_code(found := f8.load(STORED_2 / name))
    for scheme in NARROW_SCHEMES:
        assert_narrow_matrix(found[scheme], scheme)


@pytest.mark.parametrize("name", ["nvfp4.safetensors", "nvfp4.parquet", "nvfp4.h5", "bare.zarr"])
def test_packed_tensors_that_the_command_wrote(tmp_path, name):
    assert_narrow_matrix(f8.load(STORED_2 / name)["matrix"], "nvfp4")
    run("dequantize", STORED_2 / name, tmp_path / "x.npy", "--dtype", "original")
    assert_codes(np.load(tmp_path / "x.npy"), NARROW_MATRIX.astype(np.float16))


@pytest.mark.parametrize("load", [np.load, f8.load])
def test_narrow_codes_in_numpy_files(load):
    assert_every_narrow_code(load(STORED_2 / "codes.npz"))
    found = load(STORED_2 / "matrix.npy")
    found = found if load is np.load else found["matrix"]
    assert (found.dtype, found.tolist()) == (f8.fp6_e3m2fn, NARROW_MATRIX.tolist())


@pytest.mark.parametrize("protocol", [2, 5])
def test_pickles_of_narrow_codes(protocol):
    found = pickle.loads((STORED_2 / f"protocol{protocol}.pickle").read_bytes())
    assert_every_narrow_code(found["arrays"])
    for scheme in NARROW_SCHEMES:
        assert_narrow_matrix(found["quantized"][scheme], scheme)
    assert_codes(found["swapped"].dequantize(), NARROW_MATRIX.T)
    specs = NARROW_SPECS.values()
    assert list(map(repr, found["scalars"])) == [f"{spec.name}(-1.5)" for spec in specs]
    assert found["types"] == [f8.fp4_e2m1fn, np.dtype(f8.fp6_e2m3fn)]
