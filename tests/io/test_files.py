import gzip
import io
import json
import pickle
import re
import zipfile

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
from command import outcome, refusal
from files import contents, header_of, raw_safetensors, write_safetensors
from reference_scales import SCALE_DTYPES, SIGNED, awkward
from support import assert_codes

E4M3 = f8.fp8_e4m3fn
ONE = {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a file é.SafeTensors"


def assert_same(found, expected):
    assert (found.block, found.codes.dtype) == (expected.block, expected.codes.dtype)
    assert found.scales.dtype == expected.scales.dtype
    assert_codes(found.codes, expected.codes)
    assert_codes(found.scales, expected.scales)


@pytest.mark.parametrize("scale_dtype", SCALE_DTYPES)
def test_quantized_arrays_come_back(path, small_pieces, rng, scale_dtype):
    x = awkward(rng, (37, 21))
    tensors = {
        f"{spec.suffix} {index}": f8.quantize(each, spec.dtype, scale_dtype=scale_dtype, **options)
        for spec in SIGNED
        for index, (each, options) in enumerate(
            [(x, {}), (x, {"axis": 1}), (x.T, {"block": (4, 8)}), (x[:0], {}), (x[1, 1], {})]
        )
    }
    f8.save(path, tensors)
    loaded = f8.load(path)
    assert list(loaded) == list(tensors)
    for name, qa in tensors.items():
        assert_same(loaded[name], qa)


def test_plain_arrays_come_back(path, small_pieces, rng, spec):
    x = rng.integers(1, 99, (7, 5, 3))
    dtypes = [*"?bBhHiIlLqQefdF", ">i4", ">f8", ml_dtypes.bfloat16]
    tensors = {str(index): x.astype(dtype).T for index, dtype in enumerate(dtypes)}
    tensors |= {"": np.float32(2), "é\n": np.empty((0, 3)), "list": [1, 2]}
    f8.save(path, tensors | {"ours": spec.all_codes, "theirs": spec.all_codes.view(spec.ml_dtype)})
    loaded = f8.load(str(path))
    for name, array in tensors.items():
        native = np.asarray(array).dtype.newbyteorder("=")
        assert_array_equal(loaded[name], np.asarray(array, native), strict=True)
        assert loaded[name].flags.aligned
    for name in ("ours", "theirs"):
        assert loaded[name].dtype == spec.dtype
        assert_codes(loaded[name], spec.all_codes)


def test_loaded_arrays_are_read_only_maps(path):
    f8.save(path, {"x": np.zeros(4, np.uint8)})
    loaded = f8.load(path)
    with path.open("r+b") as file:
        file.seek(-1, 2)
        file.write(b"\7")
    assert (loaded["x"][-1], loaded["x"].flags.writeable) == (7, False)
    with pytest.raises(TypeError):
        loaded["y"] = 1
    f8.save(path, {"y": loaded["x"]})
    assert f8.load(path)["y"].tolist() == loaded["x"].tolist() == [0, 0, 0, 7]


VERSION_1 = raw_safetensors(
    rb'{"__metadata__":{"fp8ufuncs":"{\"version\":1,\"tensors\":{\"w\":{\"format\":\"e3m4\",'
    rb'\"block\":[2]}}}"},"w":{"dtype":"U8","shape":[3],"data_offsets":[8,11]},'
    rb'"w_scale":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}       ',
    np.array([2, 4], "<f4").tobytes() + b"\x30\xb8\x40",
)


def test_format_version_1(path):
    path.write_bytes(VERSION_1)
    qa = f8.load(path)["w"]
    assert qa.dequantize().tolist() == [2, -3, 8]
    f8.save(path, {"w": qa})
    assert header_of(path) == json.loads(VERSION_1[8:-11])
    assert path.read_bytes()[-11:] == VERSION_1[-11:]


def test_unaligned_data_and_scales_with_no_metadata(path):
    tensors = {"w": np.ones(3, E4M3), "w_scale": np.float32([2])}
    loaded = f8.load(write_safetensors(path, tensors))
    assert {name: each.tolist() for name, each in loaded.items()} == {"w": [1] * 3, "w_scale": [2]}


@pytest.mark.parametrize(
    ("tensors", "error", "message"),
    [
        ({"w": f8.quantize([1], E4M3), "w_scale": [1]}, ValueError, "'w_scale', which is taken"),
        ({"__metadata__": [1]}, ValueError, "reserves"),
        ({"text": ["a"]}, TypeError, "'text', whose dtype is <U1"),
        ({1: [1]}, TypeError, "must map names"),
        (np.ones(1), TypeError, "must map names"),
    ],
)
def test_a_refused_save_changes_nothing(path, tensors, error, message):
    f8.save(path, {"old": [1]})
    before = contents(path.parent)
    with pytest.raises(error, match=message):
        f8.save(path, tensors)
    assert contents(path.parent) == before


def test_wrong_paths(tmp_path):
    with pytest.raises(ValueError, match=r"must end in \.safetensors"):
        f8.save(tmp_path / "x.npy", {})
    with pytest.raises(FileNotFoundError, match="absent"):
        f8.save(tmp_path / "absent" / "x.safetensors", {})
    with pytest.raises(FileNotFoundError, match="absent"):
        f8.load(tmp_path / "absent")
    with pytest.raises(f8.FileFormatError, match="has no file") as caught:
        f8.load(tmp_path)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def npy(array, **options):
    np.save(file := io.BytesIO(), array, **options)
    return file.getvalue()


def npz(*members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in members:
            archive.writestr(name, data)
    return file.getvalue()


def npy_with_header(text):
    return b"\x93NUMPY\x02\x00" + len(text).to_bytes(4, "little") + text.encode()


def with_metadata(records, version=1, dtype="F8_E4M3"):
    metadata = {"fp8ufuncs": json.dumps({"version": version, "tensors": records})}
    codes = {"dtype": dtype, "shape": [2], "data_offsets": [4, 6]}
    return raw_safetensors({"__metadata__": metadata, "w": codes, "w_scale": ONE}, bytes(6))


class Trap:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
FOUR = bytes(4)
BAD_SAFETENSORS = [
    (b"", "is empty"),
    (LFS, "Git LFS pointer"),
    (b"abc", "truncated"),
    (b"<!DOCTYPE html>", "header is too large"),
    ((10**8 + 1).to_bytes(8, "little"), "header is too large"),
    (raw_safetensors({"x": ONE})[:20], "truncated"),
    (raw_safetensors({"x": ONE}, b"ab"), "truncated"),
    (raw_safetensors({"x": ONE}, bytes(5)), "1 bytes more"),
    (raw_safetensors(b"[" * 10**5), "nested too deeply"),
    (raw_safetensors(b'{"\xff"}'), "not valid JSON"),
    (raw_safetensors(b'{"x":1,"x":1}'), "'x' appears twice"),
    (raw_safetensors([]), "not a JSON object"),
    (raw_safetensors({"x": 1}), "needs a dtype"),
    (raw_safetensors({"x": ONE | {"data_offsets": [-4, 0]}}), "needs a dtype"),
    (raw_safetensors({"x": ONE | {"dtype": "F4"}}, FOUR), "unsupported dtype 'F4'"),
    (raw_safetensors({"x": ONE | {"shape": [10**12]}}, FOUR), "is given 4 bytes"),
    *[
        (raw_safetensors({"x": ONE | {"shape": shape}}, FOUR), "no array can have")
        for shape in ([-1, -1], [True], [1.0], [1] * 65, [0, 2**62], None)
    ],
    (raw_safetensors({"x": ONE, "y": ONE}, FOUR), "overlaps"),
    (raw_safetensors({"x": ONE | {"data_offsets": [4, 8]}}, FOUR * 2), "gap"),
    (raw_safetensors({"__metadata__": {"a": {}}}), "strings to strings"),
    (with_metadata({}, version=3), "upgrade fp8ufuncs"),
    (with_metadata([]), "needs a version and tensors"),
    (with_metadata({"v": {}}), "stray entry for 'v'"),
    (with_metadata({"w": {"block": [0]}}), "block that does not fit"),
    (with_metadata({"w": {"block": [1]}}), "does not fit blocks"),
    (with_metadata({"w": {"block": [2]}}, dtype="U8"), "expected an fp8 dtype"),
    (with_metadata({"w": {"format": "e3m4"}}), "format that does not fit"),
    (with_metadata({"w": {"block": [2], "scale_suffix": "s"}}), "'ws', are missing"),
]
BAD_NPY = [
    (npy([1.0])[:-1], "truncated"),
    (npy([1.0])[:30], "truncated"),
    (npy([1.0]) * 2, "more than its header"),
    (npy(np.array([Trap()])), "pickled objects"),
    (pickle.dumps(Trap()), "is a pickle"),
    (b"1,2,3\n", "not in the .npy format"),
    (npy(np.ones(2, ml_dtypes.bfloat16)), "without their names"),
    (npy(np.ones(2, ml_dtypes.float8_e5m2)), "without their names"),
    (npy_with_header(" " * 10**5), "too large"),
    (npy_with_header("(" * 5000), "damaged"),
    (npy_with_header("{'descr':'<f4','fortran_order':False,'shape':(-1,)}"), "no array can have"),
]
BAD_FILES = [
    *[(".safetensors", *case) for case in BAD_SAFETENSORS],
    *[(".npy", *case) for case in [*BAD_NPY, (LFS, "Git LFS pointer")]],
    *[(".npz", npz(("x.npy", data)), cause) for data, cause in BAD_NPY],
    (".npz", npz(("x.npy", npy([1.0])))[:-9], "truncated"),
    (".npz", npz(("x.npy", npy([1.0])), ("x", npy([1.0]))), "'x' twice"),
    (".npz", npz(("x.npy", npy([*np.zeros(9999), 7.0]))).replace(b"\x1c@", b"\x1cA"), "CRC"),
    (".pt", pickle.dumps(Trap()), "is a pickle"),
    (".csv", b"1", "a name that ends in"),
]
ADVICE = r"(?i)[.:] (download|save|fetch|upgrade|use|give a folder|if you trust it)\b"


@pytest.mark.parametrize(("suffix", "data", "cause"), BAD_FILES, ids=range(len(BAD_FILES)))
def test_bad_files_are_named_with_the_cause(tmp_path, suffix, data, cause):
    path = tmp_path / f"bad{suffix}"
    path.write_bytes(data)
    with pytest.raises(f8.FileFormatError) as caught:
        dict(f8.load(path))
    assert str(caught.value).startswith(f"{path}: ")
    assert cause in str(caught.value)
    assert re.search(ADVICE, str(caught.value))
    assert refusal("quantize", path, tmp_path / "out.safetensors") == f"fp8ufuncs: {caught.value}\n"
    assert list(tmp_path.iterdir()) == [path]


TORCH_FILE = npz(("archive/data.pkl", pickle.dumps({})))
READ_SUFFIXES = (".safetensors", ".npy", ".npz", ".parquet", ".h5", ".fvecs")
MISNAMED = [
    (b"\n<!DOCTYPE html>\n<html>Not found</html>", None, "looks like a web page: download"),
    (b"a,b\r\n1.5,2.5\r\n", None, "looks like text: save a table such as a CSV as .npy"),
    (gzip.compress(npy([1.0]), mtime=0), None, "looks like a gzip file: unpack it"),
    (pickle.dumps(Trap()), None, "never opened. If you trust it"),
    (TORCH_FILE, None, "never opened. If you trust it"),
    (npy([1.0]), ".npy", "looks like a .npy file: give it that suffix"),
    (VERSION_1, ".safetensors", "looks like a .safetensors file: give it that suffix"),
    (npz(("x.npy", npy([1.0]))), ".npz", "rename it to .npz"),
    (b"PAR1\xff\xff\xff\xff", ".parquet", "looks like a .parquet file"),
    (b"\x89HDF\r\n\x1a\n", ".h5", "looks like a .h5 file"),
    (b"", None, "is empty. Download or copy it again"),
]


@pytest.mark.parametrize("suffix", READ_SUFFIXES)
def test_a_misnamed_file_is_recognised_and_a_truncated_one_is_not(tmp_path, suffix):
    path = tmp_path / f"x{suffix.upper()}"
    for data, own_suffix, advice in MISNAMED:
        is_named_well = suffix == own_suffix
        path.write_bytes(data[:-1] if is_named_well else data)
        expected = "Download or copy it again" if is_named_well else advice
        assert expected in refusal("inspect", path)


@pytest.mark.parametrize(
    ("suffix", "data"),
    [
        (".safetensors", raw_safetensors(json.dumps({"x": ONE}).encode().ljust(0x280))),
        (".fvecs", (0x280).to_bytes(4, "little") + FOUR),
    ],
    ids=range(2),
)
def test_a_length_that_starts_like_a_pickle_is_not_taken_for_one(tmp_path, suffix, data):
    (path := tmp_path / f"x{suffix}").write_bytes(data)
    assert data.startswith(b"\x80\2") and "Download or copy it again" in refusal("inspect", path)


def compressed_npz():
    np.savez_compressed(file := io.BytesIO(), x=np.eye(3))
    return file.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suffix", "data"),
    [(".safetensors", VERSION_1), (".npy", npy(np.eye(3))), (".npz", compressed_npz())],
    ids=range(3),
)
@settings(max_examples=300)
@given(st.data())
def test_damage_never_gives_a_traceback(tmp_path, suffix, data, draws):
    damaged, path = bytearray(data), tmp_path / f"x{suffix}"
    for _ in range(draws.draw(st.integers(1, 2))):
        damaged[draws.draw(st.integers(0, len(data) - 1))] = draws.draw(st.integers(0, 255))
    path.write_bytes(damaged)
    status, _, error = outcome("inspect", path)
    assert status == 0 or str(path) in error
