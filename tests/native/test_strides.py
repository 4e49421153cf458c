"""Casts give the same bytes whatever the strides, alignment, overlap, size and thread count."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ml_dtypes import bfloat16
from numpy.lib.stride_tricks import as_strided

import fp8ufuncs as f8
from reference import SPECS, bits
from support import LENGTHS, assert_codes, assert_values, cast, recorded_flags

SPEC = SPECS["e4m3fnuz"]
WIDE = [np.float16, bfloat16, np.float32, np.float64, np.int16, np.int64, np.longdouble]


def sample(rng, shape, dtype=np.float32):
    return rng.uniform(-200, 200, shape).astype(dtype)


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_strides_write_their_items_and_nothing_else(target, rng, dtype, step):
    for length in LENGTHS:
        x = sample(rng, length * 3, dtype)[::step][:length]
        memory = np.full(length * 3 + 128, 0x55, np.uint8)
        expected = memory.copy()
        expected[64:-64][::step][:length] = SPEC.round(x)
        q = memory[64:-64][::step][:length].view(SPEC.dtype)
        q[...] = x
        assert_codes(memory, expected)

        wide = np.full(length * 3 + 128, 7, dtype)
        expected = wide.copy()
        expected[64:-64][::step][:length] = SPEC.decode(q)
        wide[64:-64][::step][:length] = q
        assert_values(wide, expected)


@pytest.mark.parametrize("dtype", WIDE)
def test_short_rows_with_gaps(target, any_spec, dtype):
    spec = any_spec
    codes = np.resize(spec.all_bytes, (256, 71))
    values = cast(codes, dtype)
    for length in (1, 3, 15, 16, 33, 63, 64, 70):
        assert_values(cast(codes[:, :length], dtype), values[:, :length])
        assert_codes(cast(values[:, :length], spec.dtype), cast(values, spec.dtype)[:, :length])


@pytest.mark.parametrize("dtype", WIDE)
def test_any_alignment(target, rng, dtype):
    x = sample(rng, 5000, dtype)
    for offset in (1, 2, 3, 4, 8, 17, 40, 63):
        moved = np.zeros(x.nbytes + offset, np.uint8)[offset:].view(dtype)
        moved[...] = x
        q = moved.astype(SPEC.dtype)
        assert_codes(q, SPEC.round(x))
        moved[...] = q
        assert_values(moved, SPEC.decode(q).astype(dtype))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "i4", "i8"])
def test_other_byte_order(target, rng, dtype):
    x, swapped = sample(rng, 20000, dtype), np.dtype(dtype).newbyteorder()
    q = x.astype(swapped).astype(SPEC.dtype)
    assert_codes(q, SPEC.round(x))
    assert_values(q.astype(swapped), SPEC.decode(q).astype(dtype))


def test_shapes(target, rng):
    x = sample(rng, (5, 33, 7))
    broadcast = np.broadcast_to(x[0, 0, 0], (3000,))
    for view in (x.T, x[:, ::2, 1:4], np.asfortranarray(x), x[:0], x[1, 2, 3, ...], broadcast):
        before = view.copy()
        q = view.astype(SPEC.dtype)
        assert_codes(q, SPEC.round(view))
        assert_codes(q.T.copy(), SPEC.round(view).T)
        assert_codes(view, before)


@given(
    wide=st.sampled_from([np.float16, np.float32, np.float64, f8.fp8_e5m2, SPEC.dtype]),
    encode=st.booleans(),
    length=st.sampled_from(LENGTHS),
    offsets=st.tuples(st.integers(0, 70), st.integers(0, 70)),
    steps=st.tuples(st.sampled_from([1, 1, 2, -1]), st.sampled_from([1, 1, 2, -1])),
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_overlap_acts_as_if_the_source_were_copied(target, wide, encode, length, offsets, steps):
    def view(memory, dtype, offset, step):
        return np.ndarray(length * abs(step), dtype, memory, offset)[::step]

    source, result = (wide, SPEC.dtype) if encode else (SPEC.dtype, wide)
    memory = np.random.default_rng(length).integers(256, size=16 * length + 70, dtype=np.uint8)
    expected = memory.copy()
    x = view(memory, source, offsets[0], steps[0])
    view(expected, result, offsets[1], steps[1])[...] = x.copy()
    view(memory, result, offsets[1], steps[1])[...] = x
    assert_codes(memory, expected)


def test_overlapping_copies_with_different_steps(target):
    for source, result in [
        (np.s_[::2], np.s_[:100]),
        (np.s_[:100], np.s_[::2]),
        (np.s_[::2], np.s_[50:150]),
        (np.s_[50:150], np.s_[::2]),
    ]:
        codes = np.arange(200, dtype=np.uint8)
        expected = codes.copy()
        expected[result] = codes[source].copy()
        q = codes.view(SPEC.dtype)
        q[result] = q[source]
        assert_codes(q, expected)


@pytest.mark.parametrize("threads", [1, 2, 3, 7])
def test_threads_change_nothing_and_report_overflow(rng, threads):
    f8.runtime.set_num_threads(threads)
    period = sample(rng, 1009)
    x, expected = np.tile(period, 6001), np.tile(SPEC.round(period), 6001)
    for position in (0, x.size // 2, -1):
        x[position], expected[position] = 1000, SPEC.nan
        with recorded_flags() as flags:
            q = x.astype(SPEC.dtype)
        assert flags == {"overflow"}
        assert np.array_equal(bits(q), expected)
        x[position], expected[position] = 0, 0
    decoded = expected.view(SPEC.dtype).astype(np.float32)
    assert np.array_equal(decoded, SPEC.values.astype(np.float32)[expected])


def test_the_last_write_to_one_item_wins(target):
    f8.runtime.set_num_threads(4)
    x = np.ones(5_000_000, np.float32)
    x[-1] = 3
    q = np.zeros(1, SPEC.dtype)
    as_strided(q, x.shape, (0,))[...] = x
    assert q[0] == 3


@pytest.mark.slow
def test_more_than_2_to_the_31_items():
    count = 2**31 + 1000
    x = np.zeros(count, np.float16)  # pages that are only read take no memory
    x[[0, -2]] = 1.5, 240
    q = x.astype(SPEC.dtype)
    assert np.count_nonzero(bits(q)) == 2
    assert q[[0, -2]].tolist() == [1.5, 240]
    assert (q.max(), q.argmax()) == (240, count - 2)


@pytest.mark.parametrize("step", [1, 2])
def test_a_cast_allocates_only_its_result(rng, step):
    x = sample(rng, 1_000_000)[::step]
    x[:1].astype(SPEC.dtype)
    tracemalloc.start()
    try:
        q = x.astype(SPEC.dtype)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert q.nbytes <= peak < q.nbytes + 4096
