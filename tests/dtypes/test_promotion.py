import ml_dtypes
import numpy as np
import pytest

import fp8ufuncs as f8
from reference import ALL_SPECS
from support import run_python

WIDER = {
    **dict.fromkeys([np.int8, np.uint8, np.int16, np.uint16, np.float32], np.float32),
    **dict.fromkeys([np.int32, np.uint64, np.longlong, np.float64], np.float64),
    **{each: each for each in [ml_dtypes.bfloat16, np.longdouble, np.complex64, object]},
}


def expected_types(spec):
    others = {other.dtype: np.float32 for other in ALL_SPECS.values()}
    others |= {other.ml_dtype: np.float32 for other in ALL_SPECS.values()}
    narrow = {np.bool: spec.dtype, np.float16: np.float16}
    narrow = narrow if spec.signed else dict.fromkeys(narrow, np.float32)
    return WIDER | others | narrow | dict.fromkeys([spec.dtype, spec.ml_dtype], spec.dtype)


@pytest.mark.parametrize("ufunc", [np.add, np.divide, np.maximum, np.power])
def test_arrays_of_two_types(spec, ufunc):
    q = np.ones(3, spec.dtype)
    for other, expected in expected_types(spec).items():
        x = np.ones(3, other)
        assert np.result_type(q, x) == expected
        for result in (ufunc(q, x), ufunc(x, q)):
            assert result.dtype == expected, other
            assert (result.astype(complex) == ufunc(1, 1)).all()
        assert (q == x).all() and not (x < q).any()


def test_python_numbers_are_weak(spec):
    q = np.ones(2, spec.dtype)
    assert (q + 1).dtype == (2.0 * q).dtype == np.add(q, 1, dtype=spec.dtype).dtype == spec.dtype
    assert (q * 1j).dtype == np.complex64
    assert (q * np.float64(2)).dtype == np.float64


def test_numbers_outside_the_format():
    assert (np.array([448], f8.fp8_e4m3fn) / 1000).tolist() == [0.4375]
    assert (np.array([2**-9], f8.fp8_e4m3fn) * 2**17).tolist() == [256]
    assert (np.array([448], f8.fp8_e4m3fn) / 10**30).tolist() == [0]
    assert np.array([1], f8.fp8_e4m3fn) < 1000
    assert np.array([0.1], f8.fp8_e4m3fn) != 0.1


def test_comparisons_with_ints_that_float64_cannot_hold():
    q = np.array([2**60, np.nan], f8.fp8_e8m0fnu)
    assert (q == 2**60).tolist() == (q < 2**60 + 1).tolist() == [True, False]
    assert (2**60 - 1 != q).all()  # noqa: SIM300
    assert np.greater(2**200, np.tile(q, 200)).tolist() == [True, False] * 200


def test_text_is_unequal_to_numbers(spec):
    assert not (np.ones(2, spec.dtype) == "1.0").any()
    with pytest.raises(TypeError):
        np.ones(2, spec.dtype) + np.array("1")


def test_other_types_promote_as_before():
    code = """
import itertools, ml_dtypes, numpy as np
{}
types = [*"?bBiqefdF", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
for a, b in itertools.product([np.ones(2, each) for each in types], repeat=2):
    print((a + b).dtype, (a @ b).dtype, (a * 2.0).dtype, a.sum().dtype, a.clip(b, b).dtype)
"""
    before, after = (run_python(code.format(line)) for line in ("", "import fp8ufuncs"))
    assert before.returncode == 0 and after.stdout == before.stdout
