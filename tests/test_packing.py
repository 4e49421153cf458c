import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

import fp8ufuncs as f8
from reference import CODES
from support import assert_codes, each_narrow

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


def stream_of(spec, row, multiple):
    """Packs a row by making one long integer of its codes, padded to `multiple` bytes."""
    number = sum(code << spec.bits * index for index, code in enumerate(spec.code_in(row).tolist()))
    return number.to_bytes(-(-len(row) * spec.bits // (8 * multiple)) * multiple, "little")


def test_narrow_codes_start_in_the_lowest_bits():
    assert f8.pack(CODES[1:10].view(f8.fp4_e2m1fn)).tolist() == [0x87654321, 0x9]
    assert f8.pack(np.uint8([1, 0, 0, 63, 0, 63]).view(f8.fp6_e2m3fn)).tolist() == [0xC0FC0001, 0xF]


@each_narrow
def test_narrow_rows_of_every_length(target, spec, rng):
    for length in (*range(140), 1025, 4099):
        q = rng.choice(spec.all_bytes, (3, length))
        words = f8.pack(q)
        assert words.dtype == np.uint32
        assert [row.tobytes() for row in words] == [stream_of(spec, row, 4) for row in q]
        streams = np.array([list(stream_of(spec, row, 1)) for row in q], np.uint8)
        for packed in (words, streams):
            found = f8.unpack(packed, spec.dtype, length)
            assert found.dtype == spec.dtype
            assert_codes(found, spec.code_in(q))


@each_narrow
def test_unpacking_narrow_codes_stops_at_any_count(target, spec, rng):
    stream = rng.integers(256, size=(2, 101), dtype=np.uint8)
    whole = 8 * 101 // spec.bits
    stream_bits = np.unpackbits(stream, 1, whole * spec.bits, "little").reshape(2, whole, -1)
    codes = np.packbits(stream_bits, 2, "little")[..., 0]
    assert_codes(f8.unpack(stream, spec.dtype), codes)
    for count in range(whole + 1):
        assert_codes(f8.unpack(stream, spec.dtype, count), codes[:, :count])
    for count in (-1, whole + 1):
        with pytest.raises(ValueError, match=f"count must be from 0 to {whole}"):
            f8.unpack(stream, spec.dtype, count)


@each_narrow
@pytest.mark.parametrize("shape", [(0,), (1,), (0, 5), (5, 0), (7, 1), (2, 0, 3), (4, 3, 80)])
def test_narrow_codes_in_any_layout(spec, rng, shape):
    def layouts(x):
        repeated = np.broadcast_to(x, (2, *x.shape))
        return x, x.T, x[::-1], x[::2], x[..., ::-2], x[..., 1:], repeated

    for q in layouts(rng.choice(spec.all_bytes, shape)):
        words = f8.pack(q)
        assert words.shape == (*q.shape[:-1], -(-q.shape[-1] * spec.bits // 32))
        assert_codes(f8.unpack(words, spec.dtype, q.shape[-1]), spec.code_in(q))
    for dtype in (np.uint8, np.uint32):
        for words in layouts(rng.integers(256, size=shape).astype(dtype)):
            assert_codes(f8.unpack(words, spec.dtype), f8.unpack(words.copy(), spec.dtype))


@each_narrow
def test_other_forms_of_narrow_codes_and_words(spec):
    words = f8.pack(spec.all_codes)
    assert_codes(f8.pack(spec.codes.view(spec.ml_dtype)), words)
    assert f8.unpack(words, spec.ml_dtype).dtype == spec.ml_dtype
    for same in (words.tolist(), words.view(np.int32), words.astype(">u4"), words.view("i1")):
        assert_codes(f8.unpack(same, spec.dtype), spec.codes)
    assert f8.pack(spec.all_codes[5]).tolist() == [5]
    with pytest.raises(TypeError, match="uint8"):
        f8.unpack(np.ones(2, np.int16), spec.dtype)
