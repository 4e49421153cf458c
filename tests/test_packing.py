import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

import fp8ufuncs as f8
from reference import CODES
from support import assert_codes

FP8 = f8.fp8_e4m3fnuz


def test_code_0_is_lowest_and_the_tail_is_zero(spec):
    for dtype in (spec.dtype, spec.ml_dtype):
        words = f8.pack(CODES[1:7].view(dtype))
        assert (words.dtype, words.tolist()) == (np.uint32, [0x04030201, 0x00000605])
        assert f8.unpack(words, dtype).dtype == dtype


@given(arrays(np.uint8, array_shapes(min_side=0, max_side=9)))
def test_round_trip(codes):
    for view in (codes, codes.T, codes[..., ::-2]):
        assert_codes(f8.unpack(f8.pack(view.view(FP8)), FP8, view.shape[-1]), view)


def test_both_are_views_where_rows_are_contiguous():
    q = CODES.view(FP8).reshape(16, 16)[::2, 4:12]
    words = f8.pack(q)
    assert np.shares_memory(words, q)
    assert np.shares_memory(f8.unpack(words.view(np.int32), FP8, 7), q)


@pytest.mark.parametrize(
    "words",
    [
        0xF4030201,
        [0xF4030201],
        np.uint32(0xF4030201),
        np.array([0xF4030201], ">u4"),
        np.array([0xF4030201 - 2**32], "i4"),
        np.array([0xF4030201 - 2**32], ">i4"),
    ],
    ids=repr,
)
def test_words_are_taken_by_value(words):
    assert f8.unpack(words, "fp8_e5m2").tobytes() == bytes([1, 2, 3, 0xF4])


@pytest.mark.parametrize("words", [1.0, [1.0], np.ones(2, "f4"), np.ones(2, "i8"), np.uint64(1)])
def test_other_words_are_refused(words):
    with pytest.raises(TypeError, match="words must be uint32, int32 or Python ints"):
        f8.unpack(words, FP8)


def test_other_mistakes():
    with pytest.raises(OverflowError):
        f8.unpack([2**32], FP8)
    with pytest.raises(TypeError, match="expected an fp8 dtype"):
        f8.pack(np.ones(4, np.float32))
    with pytest.raises(TypeError, match="expected an fp8 dtype"):
        f8.unpack(1, np.uint8)
    for count in (-1, 5):
        with pytest.raises(ValueError, match="count must be from 0 to 4"):
            f8.unpack(1, FP8, count)
