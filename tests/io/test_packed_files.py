"""Codes of four and six bits in safetensors and Zarr, which take version 2 of our format."""

import json
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
import zarr

import fp8ufuncs as f8
import reference_blocks as reference
from command import refusal, run
from files import header_of, write_safetensors
from reference import NARROW_SPECS
from reference_blocks import E4M3, E8M0, NAMED, PACKED, assert_same, varied, with_nonfinite
from support import assert_codes

pytestmark = pytest.mark.usefixtures("in_a_new_folder")

FP4, PATH = f8.fp4_e2m1fn, Path("x.safetensors")
SHAPES = [(), (0,), (3, 0), (0, 5), (1,), (7, 33), (2, 3, 70), (9, 64), (1001,)]
X = np.float32([[2688, -224, 0], [3, 6, -1]])
RECORD = {"format": "e2m1fn", "shape": [2, 3], "block": [1, 16], "tensor_scale": "multiplies"}
PARTS = {
    "w": np.uint8([[0x97, 0x00], [0x75, 0x0A]]),
    "w_scale": np.float32([[448], [1]]).astype(E4M3),
    "w_scale_2": np.float32(1),
}


def notes_of(path):
    return json.loads(header_of(path)["__metadata__"]["fp8ufuncs"])


def written(record=RECORD, parts=PARTS, **other_records):
    notes = {"version": 2, "tensors": {**other_records, "w": record}}
    return write_safetensors(PATH, parts, {"fp8ufuncs": json.dumps(notes)})


def assert_refused(path, cause=""):
    with pytest.raises(f8.FileFormatError, match=f"{path}.*{cause}"):
        dict(f8.load(path))
    assert str(path) in refusal("dequantize", path, "out.npz")
    assert not Path("out.npz").exists()


def test_the_bytes_on_disk():
    f8.save(PATH, {"w": f8.quantize(X, "nvfp4")})
    header = header_of(PATH)
    assert notes_of(PATH) == {"version": 2, "tensors": {"w": RECORD}}
    assert {name: list(header[name].values()) for name in PARTS} == {
        "w": ["U8", [2, 2], [4, 8]],
        "w_scale": ["F8_E4M3", [2, 1], [8, 10]],
        "w_scale_2": ["F32", [], [0, 4]],
    }
    assert PATH.read_bytes()[-10:].hex(" ") == "00 00 80 3f 97 00 75 0a 7e 38"
    assert_codes(f8.load(written())["w"].dequantize(), X)


@pytest.mark.parametrize("name", PACKED)
def test_any_shape_comes_back_mapped(small_pieces, rng, name):
    tensors = {str(shape): f8.quantize(varied(rng, shape), name) for shape in SHAPES}
    tensors["nan"] = f8.quantize(with_nonfinite(rng, varied(rng, (4, 70))), name)
    f8.save(PATH, tensors)
    size = PATH.stat().st_size - 8 - int.from_bytes(PATH.read_bytes()[:8], "little")
    assert size == sum(each.nbytes for each in tensors.values())
    loaded = f8.load(PATH)
    assert list(loaded) == list(tensors)
    for key, qa in tensors.items():
        assert_same(loaded[key], qa)
        assert_same(pickle.loads(pickle.dumps(loaded[key])), qa)
        assert not (loaded[key].packed.flags.owndata or loaded[key].packed.flags.writeable)
    before = PATH.read_bytes()
    f8.save(PATH, loaded)
    assert PATH.read_bytes() == before


@pytest.mark.parametrize("spec", NARROW_SPECS.values(), ids=NARROW_SPECS)
def test_codes_with_no_scales_are_packed_too(small_pieces, rng, spec):
    tensors = {str(shape): np.asarray(rng.choice(spec.all_bytes, shape)).T for shape in SHAPES}
    f8.save(PATH, tensors | {"twin": spec.codes.view(spec.ml_dtype)})
    loaded, header = f8.load(PATH), header_of(PATH)
    for name, codes in (tensors | {"twin": spec.all_codes}).items():
        assert loaded[name].dtype == spec.dtype
        assert_codes(loaded[name], spec.code_in(codes))
        assert tuple(header[name]["shape"]) == reference.packed(codes, spec.bits).shape


def test_a_swapped_array_is_saved_in_the_order_of_its_shape(small_pieces, rng):
    qa = f8.quantize(varied(rng, (2, 7, 70)), "mxfp4")
    swapped = f8.QuantizedArray(qa._codes.swapped(), qa.scales.mT, (32, 1))
    f8.save(PATH, {"w": swapped})
    assert_codes(f8.load(PATH)["w"].dequantize(), qa.dequantize().mT)


def test_only_what_needs_version_2_gets_it():
    cases = [(f8.quantize(X, name, search=True), 1 + (name in PACKED)) for name in NAMED]
    cases += [(np.ones(2, FP4), 2), (np.ones(2, f8.fp8_e3m4), 1)]
    cases += [(f8.quantize(X, "nvfp4").requantize(E4M3), 2)]
    for tensor, version in cases:
        f8.save(PATH, {"w": tensor, "old": f8.quantize(X, E4M3)})
        assert notes_of(PATH)["version"] == version
        run("quantize", PATH, "x.zarr", "--force")
        found = [zarr.open(f"x.zarr/{name}").attrs["fp8ufuncs"]["version"] for name in ("w", "old")]
        assert found == [version, 1]
        if isinstance(tensor, f8.QuantizedArray):
            assert_same(f8.load("x.zarr")["w"], tensor)


def test_the_names_of_scales():
    nvfp4, mxfp4 = f8.quantize(X, "nvfp4"), f8.quantize(X, "mxfp4")
    for taken in ("w_scale", "w_scale_2"):
        for tensors in ({"w": nvfp4, taken: X}, {taken: mxfp4, "w": nvfp4}):
            with pytest.raises(ValueError, match=f"need the name '{taken}'"):
                f8.save(PATH, tensors)
    assert not PATH.exists()
    f8.save(PATH, {"w": mxfp4, "w_scale_2": np.float32(5)})
    assert_same(f8.load(PATH)["w"], mxfp4)
    assert f8.load(PATH)["w_scale_2"] == 5
    np.savez("x.npz", w=X, w_scale_2=np.arange(3))
    assert "'w_scale_2'" in refusal("quantize", "x.npz", "out.safetensors", "--format", "nvfp4")


def test_a_tensor_scale_follows_its_tensor_to_a_new_name():
    tensors = {"a": f8.quantize(X, "nvfp4"), "b": f8.quantize(X / 3, "nvfp4")}
    Path("folder").mkdir()
    for name, qa in tensors.items():
        f8.save(f"folder/{name}.safetensors", {"w": qa})
    run("quantize", "folder", PATH)
    for name, qa in tensors.items():
        assert_same(f8.load(PATH)[f"{name}/w"], qa)


def test_the_bits_that_pad_a_row_mean_nothing():
    qa = f8.load(written(parts=PARTS | {"w": PARTS["w"] | np.uint8([0, 0xF0])}))["w"]
    assert_codes(qa.dequantize(), X)


def test_a_tensor_scale_that_divides():
    path = written(RECORD | {"tensor_scale": "divides"}, PARTS | {"w_scale_2": np.float32([4])})
    assert_codes(f8.load(path)["w"].dequantize(), X / 4)
    for out in ("out.safetensors", "out.zarr"):
        run("quantize", path, out)
        assert_codes(f8.load(out)["w"].dequantize(), X / 4)


def test_a_file_cut_at_any_byte_of_its_data():
    whole = written().read_bytes()
    for lost in range(1, 11):
        PATH.write_bytes(whole[:-lost])
        assert_refused(PATH, "truncated")


@pytest.mark.parametrize(
    ("name", "array", "cause"),
    [
        ("w", PARTS["w"][:, :1], r"need uint8 of the shape \(2, 2\)"),
        ("w", PARTS["w"][:1], "need uint8"),
        ("w", PARTS["w"].ravel(), "need uint8"),
        ("w", PARTS["w"].view(E4M3), "need uint8"),
        ("w_scale", PARTS["w_scale"][:1], "does not fit"),
        ("w_scale", PARTS["w_scale"].view(np.uint8), "scales must be"),
        ("w_scale", None, "missing"),
        ("w_scale_2", None, "missing"),
        ("w_scale_2", np.float16(1), "one float32"),
        ("w_scale_2", np.float32([1, 1]), "one float32"),
        ("w_scale_2", np.float32([]), "one float32"),
        *[("w_scale_2", np.float32(bad), "above zero") for bad in (0, -1, np.nan, np.inf)],
    ],
)
def test_tensors_that_do_not_fit_their_record(name, array, cause):
    parts = {key: each for key, each in (PARTS | {name: array}).items() if each is not None}
    assert_refused(written(parts=parts), cause)


def mangled_records():
    """Yields records in which one field is left out, or has a value that it may not have."""
    wrong = {
        "format": ["e4m3fn", "e2m3fn", "mxfp4", ["e2m1fn"]],
        "shape": [[2], [2, 5], [2, -3], [2, 3.0], [2, 2**64], [True, 3], [[2, 3]]],
        "block": [[16], [1, 0], [1, 2], [1, 16.0], [1, 1, 16]],
        "tensor_scale": ["w_scale_2", ["multiplies"]],
        "dtype": [],
        "scaled": [False],
        "swapped": ["false"],
        "names": [["w"], ["w", "w_scale"], ["w", "w", "w"], ["w", "w_scale", 2], "www"],
    }
    for field, values in wrong.items():
        if field in RECORD:
            yield {key: value for key, value in RECORD.items() if key != field}
        for value in [*values, None, 1, [], {}]:
            yield RECORD | {field: value}
    yield RECORD | {"swapped": True}  # this is allowed only together with "names"


def test_mangled_records_in_safetensors():
    for record in mangled_records():
        assert_refused(written(record))
    named = RECORD | {"names": list(PARTS)}
    assert_codes(f8.load(written(named | {"swapped": True}))["w"].dequantize(), X.T)
    for value in ("false", 1, None):
        assert_refused(written(named | {"swapped": value}))


def test_scales_that_have_scales_are_refused():
    parts = PARTS | {"w_scale_scale": np.float32([[2]])}
    assert_refused(written(parts=parts, w_scale={"block": [2, 1]}), "scales of their own")


def test_a_record_that_has_lost_its_block_gives_no_codes_as_values():
    record = {"format": "e2m1fn", "shape": [2, 3]}
    parts = {"w": PARTS["w"], "w_scale": np.ones((2, 1), E8M0)}
    assert_refused(written(record, parts), "incomplete")
    assert f8.load(written(record | {"scaled": False}, parts))["w"].tolist()[0] == [6, -0.5, 0]


@pytest.fixture
def store(small_boxes):
    np.save("w.npy", X)
    run("quantize", "w.npy", "w.zarr", "--format", "nvfp4")
    return Path("w.zarr")


def test_the_arrays_in_zarr(store):
    group = zarr.open_group(store)
    assert group.attrs["fp8ufuncs"] == RECORD | {"version": 2, "name": "w", "dtype": "float32"}
    for name, part in zip(["codes", "scales", "tensor_scale"], PARTS.values(), strict=True):
        assert group[name].dtype == part.dtype
        assert_codes(group[name][...], part)


def test_mangled_records_in_zarr(store):
    described = json.loads((store / "zarr.json").read_text())
    records = [each for each in mangled_records() if not each.keys() & {"names", "swapped"}]
    for record in [each | {"version": 2} for each in records] + [RECORD | {"version": 3}, RECORD]:
        described["attributes"]["fp8ufuncs"] = record
        (store / "zarr.json").write_text(json.dumps(described))
        with pytest.raises(f8.FileFormatError, match=str(store)):
            dict(f8.load(store))


@pytest.mark.parametrize("chunk", ["codes/c/0/0", "scales/c/0/0", "tensor_scale/c"])
def test_a_chunk_that_is_short_or_lost(store, chunk):
    (store / chunk).write_bytes((store / chunk).read_bytes()[:-1])
    assert_refused(store)
    (store / chunk).unlink()
    assert_refused(store, "lost the chunk")


def test_a_bad_tensor_scale_in_zarr(store):
    (store / "tensor_scale/c").write_bytes(np.float32(math.nan).tobytes())
    assert_refused(store, "above zero")
