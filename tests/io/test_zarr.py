import json
import pickle

import ml_dtypes
import numpy as np
import pytest
import tensorstore
import zarr
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
import fp8ufuncs.zarr
from command import refusal, run, text
from files import contents
from reference import bits
from reference_scales import awkward
from support import assert_codes, assert_values, cast

E4M3 = f8.fp8_e4m3fn
f8.zarr.register()


@pytest.fixture(autouse=True)
def x(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    return awkward(rng, (45, 70))


def through_tensorstore(path):
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}}
    return tensorstore.open(spec).result().read().result()


def test_every_code_is_stored_under_the_registered_name(tmp_path, spec):
    array = zarr.create_array("q.zarr", shape=257, chunks=1, dtype=spec.dtype, compressors=None)
    array[:256] = spec.all_codes
    metadata = json.loads((tmp_path / "q.zarr/zarr.json").read_text())
    assert metadata["data_type"] == spec.ml_dtype.__name__
    for opened in (zarr.open_array("q.zarr"), pickle.loads(pickle.dumps(array))):
        assert opened.dtype == spec.dtype
        assert bits(opened[:]).tolist() == [*range(256), 0]
    if hasattr(tensorstore, f"float8_{spec.suffix}"):
        assert bits(through_tensorstore(tmp_path / "q.zarr")).tolist() == [*range(256), 0]


def test_every_fill_value_keeps_its_bits(spec):
    wrapper = zarr.create_array({}, shape=1, dtype=spec.dtype).metadata.data_type
    texts = [
        json.dumps(wrapper.to_json_scalar(each, zarr_format=3), allow_nan=False)
        for each in spec.all_codes
    ]
    again = [wrapper.from_json_scalar(json.loads(each), zarr_format=3) for each in texts]
    assert_codes(np.array(again), spec.all_codes)
    assert texts[spec.nan] == '"NaN"'
    assert ('"-Infinity"' in texts) == bool(spec.inf)


def test_bfloat16(tmp_path, x):
    x = x.astype(ml_dtypes.bfloat16)
    zarr.create_array("x.zarr", data=x)
    assert_codes(through_tensorstore(tmp_path / "x.zarr"), x)
    zarr.create_array("big.zarr", data=x, serializer=zarr.codecs.BytesCodec(endian="big"))
    assert_codes(through_tensorstore(tmp_path / "big.zarr"), x)
    for name in ("x", "big"):
        assert_codes(f8.load(f"{name}.zarr")[name], x)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scale", "chunks"),
    [
        ("row", (45, 1)),
        pytest.param("row", (11, 13), marks=pytest.mark.exhaustive),
        ("tensor", (2, 70)),
        ("block:8x16", (11, 13)),
        ("block:99x4", (2, 70)),
        pytest.param("mx", (11, 13), marks=pytest.mark.exhaustive),
        ("none", (45, 70)),
    ],
)
def test_chunks_make_no_difference(small_boxes, small_pieces, x, scale, chunks):
    np.save("x.npy", x)
    zarr.create_array("x.zarr", data=x, chunks=chunks)
    jobs = [
        ("x.npy", "0.safetensors"),
        ("x.zarr", "1.safetensors"),
        ("x.npy", "2.zarr"),
        ("x.zarr", "3.zarr"),
    ]
    results = []
    for source, out in jobs:
        total = run("quantize", source, out, "--scale", scale)["total"]
        for suffix in ("e4m3fnuz", "e5m2"):
            run("requantize", out, f"{suffix}{out}", "--format", suffix)
        run("dequantize", out, f"back{out}")
        loaded = [f8.load(f"{prefix}{out}")["x"] for prefix in ("", "e4m3fnuz", "e5m2", "back")]
        results.append([total["snr_db"], total["flushed"], *(each[...] for each in loaded)])
    for found in results[1:]:
        assert found[:2] == pytest.approx(results[0][:2], rel=1e-9)
        for each, expected in zip(found[2:], results[0][2:], strict=True):
            assert_values(each, expected)


def test_one_array_becomes_a_group_with_codes_and_scales(tmp_path, x):
    zarr.create_array("x.zarr", data=x.astype(">f4"), zarr_format=2, order="F", chunks=(9, 9))
    run("quantize", "x.zarr", "q.zarr")
    expected = f8.quantize(x, E4M3, axis=0)
    assert zarr.open_group("q.zarr").attrs["fp8ufuncs"] == {
        "version": 1,
        "name": "x",
        "block": [1, 70],
        "dtype": "float32",
    }
    assert_codes(through_tensorstore(tmp_path / "q.zarr/codes"), expected.codes)
    assert_codes(through_tensorstore(tmp_path / "q.zarr/scales"), expected.scales)
    run("dequantize", "q.zarr", "back.zarr")
    assert_values(zarr.open_array("back.zarr")[:], expected.dequantize())
    (tmp_path / "q.zarr/codes/c/0/0").unlink()
    assert np.isnan(through_tensorstore(tmp_path / "q.zarr/codes")).all()
    assert "has lost the chunk" in refusal("inspect", "q.zarr")


def test_a_group_keeps_its_shape(tmp_path, x):
    group = zarr.create_group("data")
    arrays = {"a/b": x, "ids": np.arange(5), "scalar": np.array(3.5), "empty": x[:0], "mask": x > 0}
    for name, array in arrays.items():
        group.create_array(name, shape=array.shape, dtype=array.dtype)[...] = array
    group.create_array("words", shape=2, dtype=str)
    (tmp_path / "data/.DS_Store").write_text("stray")
    assert "left out: words" in text("quantize", "data", "q.zarr")
    loaded = f8.load("q.zarr")
    assert sorted(loaded) == sorted(arrays)
    assert_codes(zarr.open_array("q.zarr/a/b/codes")[:], loaded["a/b"].codes)
    assert (loaded["scalar"][()], loaded["empty"].shape) == (3.5, (0, 70))
    assert_array_equal(loaded["mask"], x > 0, strict=True)
    assert not loaded["ids"].flags.writeable
    assert list(run("compare", "data", "q.zarr", "--column", "a/b")["tensors"]) == ["a/b"]


def test_stores_in_a_folder_are_files(tmp_path, x):
    for name in ("a", "b"):
        zarr.create_array(f"data/{name}.zarr", data=cast(x, np.float16))
    run("quantize", "data", "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "a.safetensors",
        "b.safetensors",
    ]


@pytest.mark.parametrize(
    "name", ["..", "../x", "", "/x", "a//b", "zarr.json", "ok/x", "a\\b", "\0"]
)
def test_names_that_are_no_paths(tmp_path, name):
    f8.save("in.safetensors", {name: [1.0], "ok": [1.0]})
    assert "Zarr cannot have a tensor called" in refusal("quantize", "in.safetensors", "q.zarr")
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    ("place", "change", "cause"),
    [
        ("zarr.json", lambda data: data[:20], "cannot be read as Zarr"),
        ("zarr.json", lambda data: data.replace(b'"version": 1', b'"version": 3'), "upgrade"),
        ("zarr.json", lambda data: data.replace(b"70", b"7"), "do not fit its blocks"),
        ("scales/zarr.json", None, "lacks its codes or its scales"),
        ("codes/c/0/0", lambda data: data[:-1], "'codes' cannot be read"),
    ],
)
def test_damaged_stores(tmp_path, x, place, change, cause):
    np.save("x.npy", x)
    run("quantize", "x.npy", "q.zarr")
    path = tmp_path / "q.zarr" / place
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    error = refusal("dequantize", "q.zarr", "back.zarr")
    assert error.startswith("fp8ufuncs: q.zarr: ")
    assert cause in error
    assert not (tmp_path / "back.zarr").exists()


def test_a_pickle_codec_is_never_run(tmp_path, x):
    zarr.create_array("x.zarr", data=x, zarr_format=2)
    metadata = json.loads((path := tmp_path / "x.zarr/.zarray").read_text())
    for key, value in {"compressor": {"id": "pickle"}, "filters": [{"id": "pickle"}]}.items():
        path.write_text(json.dumps(metadata | {key: value}))
        assert "'pickle'" in refusal("inspect", "x.zarr")


def test_the_source_store_is_never_written(tmp_path, x):
    zarr.create_group("x.zarr").create_array("a.zarr", data=x)
    before = contents(tmp_path)
    for destination in ("x.zarr", "x.zarr/a.zarr", "x.zarr/new.zarr"):
        assert "never overwritten" in refusal("quantize", "x.zarr", destination, "--force")
    assert contents(tmp_path) == before
