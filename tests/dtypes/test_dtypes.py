import copy
import io
import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.format import open_memmap
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
from reference import ALL_SPECS, CODES
from support import assert_codes, assert_values, quietly, run_python


def assert_same_array(actual, expected):
    assert actual.dtype == expected.dtype
    assert_codes(actual, expected)


def test_every_format_is_tested():
    assert {name for name in f8.__all__ if name.startswith("fp")} == {
        spec.name for spec in ALL_SPECS.values()
    }


def test_names(spec):
    name, dtype = spec.name, np.dtype(spec.dtype)
    assert dtype == np.dtype(name) == type(dtype)() == np.dtype(dtype.str)
    assert dtype.name == str(dtype) == spec.dtype.__name__ == name
    assert (dtype.itemsize, dtype.type, spec.dtype.__module__) == (1, spec.dtype, "fp8ufuncs")
    assert np.issubdtype(dtype, np.floating)


def test_dtypes_are_distinct():
    dtypes = [np.dtype(each) for spec in ALL_SPECS.values() for each in {spec.dtype, spec.ml_dtype}]
    dtypes += [np.dtype("V1"), np.dtype("u1")]
    assert len({*dtypes}) == len(dtypes)
    assert all((a == b) == (a is b) for a in dtypes for b in dtypes)
    others = {
        *np.typecodes["All"],
        *(np.dtype(s.ml_dtype).char for s in ALL_SPECS.values() if s.has_twin),
    }
    assert len({np.dtype(spec.dtype).char for spec in ALL_SPECS.values()} - others) == len(
        ALL_SPECS
    )


def test_finfo(spec):
    if not spec.has_twin:
        pytest.skip("ml_dtypes is the judge")
    ours, theirs = np.finfo(spec.dtype), ml_dtypes.finfo(spec.ml_dtype)
    for name in ("max", "min", "eps", "epsneg", "tiny", "smallest_normal", "smallest_subnormal"):
        assert type(getattr(ours, name)) is spec.dtype
        assert float(getattr(ours, name)) == float(getattr(theirs, name)), name
    for name in ("bits", "nmant", "nexp", "iexp", "minexp", "maxexp", "machep", "negep"):
        assert getattr(ours, name) == getattr(theirs, name), name
    assert str(float(spec.largest)) in str(ours) and spec.name in repr(ours)


@pytest.mark.unsampled
@pytest.mark.skipif(np.__version__.startswith("2.4."), reason="printing needs a higher figure")
def test_decimal_precision(spec):
    assert np.finfo(spec.dtype).precision == (1 if spec.mantissa_bits == 4 else 0)


def test_arrays_print_their_values(spec):
    assert repr(np.array([0.5, 2], spec.dtype)) in (
        f"array([0.5, 2. ], dtype={spec.name})",  # NumPy 2.4
        f"array([0.5, 2.0], dtype='{spec.name}')",
    )
    printed = np.array2string(spec.all_bytes, precision=9, max_line_width=10**6)
    np.testing.assert_allclose([float(each) for each in printed[1:-1].split()], spec.values, 1e-5)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickle(spec, protocol):
    def round_trip(value):
        return pickle.loads(pickle.dumps(value, protocol))

    assert round_trip(spec.dtype) is spec.dtype
    assert round_trip(np.dtype(spec.dtype)) == np.dtype(spec.dtype)
    assert round_trip(type(np.dtype(spec.dtype))) is type(np.dtype(spec.dtype))
    assert_same_array(round_trip(spec.all_bytes), spec.all_bytes)
    assert_same_array(round_trip(spec.all_bytes[::-3]), spec.all_bytes[::-3])
    assert b"fp8ufuncs._" not in pickle.dumps(spec.all_bytes, protocol)


def test_copies_of_a_dtype_work(spec):
    dtype = np.dtype(spec.dtype)
    for twin in (dtype.newbyteorder(), copy.deepcopy(dtype), np.dtype(dtype, metadata={"a": 1})):
        assert_values(CODES.view(twin).astype(float), spec.values)
        assert_values(CODES.view(twin).tolist(), spec.values)


def test_npy_and_npz_need_no_pickle(spec):
    square = spec.all_bytes.reshape(16, 16)
    for q in (square, square.T, square[:0], square[3, 4, ...]):
        for save in (np.save, np.savez, np.savez_compressed):
            file = io.BytesIO()
            save(file, q, allow_pickle=False)
            file.seek(0)
            loaded = np.load(file, allow_pickle=False)
            assert_same_array(loaded if save is np.save else loaded["arr_0"], q)


def test_structured_arrays(spec, tmp_path):
    records = np.zeros(256, [("code", spec.dtype), ("value", "f8")])
    records["code"] = spec.all_bytes
    records["value"] = records["code"]
    np.save(tmp_path / "records.npy", records)
    loaded = np.load(tmp_path / "records.npy")
    assert_same_array(loaded["code"], spec.all_bytes)
    assert_values(loaded["value"], spec.values)
    assert_values([each[0] for each in loaded.tolist()], spec.values)


def test_memmap(spec, tmp_path):
    mapped = open_memmap(tmp_path / "q.npy", "w+", spec.dtype, (256,))
    mapped[:] = spec.all_bytes
    mapped.flush()
    assert_same_array(np.load(tmp_path / "q.npy", mmap_mode="r"), spec.all_bytes)
    raw = np.memmap(tmp_path / "q.npy", spec.dtype, "r", mapped.offset)
    assert_same_array(raw, spec.all_bytes)


def test_a_new_process_reads_our_files(tmp_path):
    q = np.array([1.5, -240], f8.fp8_e4m3fnuz)
    np.save(tmp_path / "q.npy", q)
    (tmp_path / "q.pickle").write_bytes(pickle.dumps(q))
    result = run_python(
        "import pickle, numpy as np\n"
        f"print(pickle.load(open({str(tmp_path / 'q.pickle')!r}, 'rb')).tolist())\n"
        f"print(np.load({str(tmp_path / 'q.npy')!r}).tolist())\n"
        "import numpy.ma"
    )
    assert (result.stdout, result.stderr) == ("[1.5, -240.0]\n" * 2, "")


def test_moving_items_keeps_their_bits(spec):
    q, mask = spec.all_bytes, CODES % 3 == 0
    assert_codes(q.byteswap(), CODES)
    assert_codes(q[mask], CODES[mask])
    assert_codes(np.concatenate([q, q[::-1]]), np.concatenate([CODES, CODES[::-1]]))
    assert_codes(np.where(mask, q, q[::-1]), np.where(mask, CODES, CODES[::-1]))
    assert_codes(np.array(list(q)), CODES)
    assert_codes(sliding_window_view(q, 3), sliding_window_view(CODES, 3))
    np.place(q, mask, q[1:2])
    assert_codes(q, np.where(mask, 1, CODES))


def test_nonzero_and_sort_go_by_value(spec, rng):
    q = rng.permutation(spec.all_bytes)
    assert_array_equal(np.flatnonzero(q), np.flatnonzero(spec.decode(q)))
    assert_array_equal(np.argsort(q, stable=True), np.argsort(spec.decode(q), stable=True))


def test_common_types_hold_both(spec):
    small = np.float16 if spec.signed else np.float32
    for other, expected in [
        (bool, spec.dtype if spec.signed else np.float32),
        (np.int8, np.float32),
        (np.uint16, np.float32),
        (np.int32, np.float64),
        (np.float16, small),
        (ml_dtypes.bfloat16, ml_dtypes.bfloat16),
        (np.float64, np.float64),
        (np.complex64, np.complex64),
        (object, object),
        *((each.dtype, np.float32) for each in ALL_SPECS.values() if each is not spec),
        *((each.ml_dtype, np.float32) for each in ALL_SPECS.values() if each is not spec),
    ]:
        assert np.promote_types(spec.dtype, other) == expected, other
        assert np.promote_types(other, spec.dtype) == expected, other
    assert np.result_type(spec.dtype, 1, 2.5) == spec.dtype
    assert np.result_type(spec.dtype, 1j) == np.complex64


@pytest.mark.parametrize("arguments", [(1, 9), (1, 2), (0.3, 12, 0.01), (12.3, 1, -0.1), (4, 1)])
def test_arange_rounds_each_value_once(spec, arguments):
    result = quietly(np.arange, *arguments, dtype=spec.dtype)
    assert result.tobytes() == spec.round(np.arange(*arguments, dtype=float)).tobytes()


def test_arange_warns_of_overflow():
    with pytest.warns(RuntimeWarning, match="overflow"):
        np.arange(1000, dtype=f8.fp8_e4m3fn)
