"""`@` with a QuantizedArray on the right, or on both sides."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal
from quantized_arrays import generators, quantized_arrays

import fp8ufuncs as f8
import reference_scales as reference
from fp8ufuncs._scaled import products, tiled_products
from reference import widen
from reference_blocks import E4M3
from support import quietly

SHAPES = arrays.mutually_broadcastable_shapes(
    signature=np.matmul.signature, max_dims=2, min_side=1, max_side=3
)


def exact(factor):
    return reference.values(factor) if isinstance(factor, f8.QuantizedArray) else widen(factor)


@st.composite
def factors(draw):
    left, right = map(list, draw(SHAPES).input_shapes)
    left[-1] = right[-min(len(right), 2)] = draw(st.sampled_from([1, 7, 64, 100]))
    if len(left) > 1:
        left[-2] *= draw(st.sampled_from([1, 23]))
    if len(right) > 1:
        right[-1] *= draw(st.sampled_from([1, 32]))
    pair = [draw(quantized_arrays(largest_exponent=20, shape=tuple(s))) for s in (left, right)]
    if (plain := draw(st.sampled_from([None, None, 0, 0, 1]))) is not None:
        dtype = draw(st.sampled_from([np.float32, np.float32, np.float64, np.float16, E4M3]))
        values = draw(generators).standard_normal(pair[plain].shape).astype(dtype)
        pair[plain] = np.asarray(values, order=draw(st.sampled_from("CF")))
    return pair


@settings(max_examples=150)
@given(factors(), st.sampled_from([None, 200, 2000]))
def test_any_factors(pair, tile):
    with pytest.MonkeyPatch.context() as patch:
        if tile:
            patch.setattr(tiled_products, "_LARGEST_TILE", tile)
            patch.setattr(tiled_products, "_SMALLEST_TILE", tile // 4)
            patch.setattr(tiled_products, "_TILE_FOR_EACH_LINE", tile // 8)
            patch.setattr(tiled_products, "_DEPTH", 40)
            patch.setattr(products, "_LONGEST_DECODED", tile // 4)
        found = quietly(lambda: pair[0] @ pair[1])
    left, right = map(exact, pair)
    with np.errstate(all="ignore"):
        expected, reach = left @ right, np.abs(left) @ np.abs(right)
        tolerance = reach * np.finfo(found.dtype).eps * (left.shape[-1] + 2)
        assert np.all((np.abs(found - expected) <= tolerance) | ~np.isfinite(expected))
    assert_array_equal(np.isfinite(found), np.isfinite(expected))
    assert found.dtype == (np.float64 if np.float64 in [each.dtype for each in pair] else "f4")
    assert (np.shape(found), np.isscalar(found)) == (expected.shape, np.isscalar(expected))
    assert found.flags.c_contiguous


@pytest.mark.parametrize("dtype", [E4M3, f8.fp4_e2m1fn])
@pytest.mark.parametrize("block", [(1, 331), (4, 128), (1, 32), (2, 5), (9, 1)])
@pytest.mark.parametrize("exponent", [0, -140])
def test_a_vector_on_the_left(target, small_pieces, rng, dtype, block, exponent):
    """Small whole numbers keep every sum exact."""
    scales = rng.integers(1, 9, (-(-9 // block[0]), -(-331 // block[1]))) * 2.0**exponent
    qb = f8.QuantizedArray(rng.integers(-4, 5, (9, 331)).astype(dtype), scales, block)
    for matrix in (qb, qb.slice[:, :70], qb.T):
        vector = np.float32(rng.integers(-4, 5, len(matrix)))
        assert_array_equal(vector @ matrix, np.float32(vector @ exact(matrix)), strict=True)


@pytest.mark.parametrize(
    ("left", "right"), [((3, 0), (0, 4)), ((0, 5), (5, 2)), ((0,), (0,)), ((0, 2, 3), (1, 3, 4))]
)
def test_empty_factors(left, right):
    x, y = np.ones(left, np.float32), np.ones(right, np.float32)
    qa, qb = f8.quantize(x, "mxfp4"), f8.quantize(y, E4M3)
    for found in (qa @ qb, x @ qb, qa @ y):
        assert_array_equal(found, x @ y, strict=True)


@pytest.mark.parametrize(
    ("left", "right"), [((3, 4), (3, 4)), ((), (1,)), ((1,), ()), ((2, 3, 4), (3, 4, 5))]
)
def test_shapes_that_do_not_fit(left, right):
    qb = f8.quantize(np.ones(right), E4M3)
    for first in (np.ones(left), f8.quantize(np.ones(left), E4M3)):
        with pytest.raises(ValueError, match="cannot multiply the shapes") as caught:
            first @ qb
        assert f"{left} and {right}" in str(caught.value)


@pytest.mark.parametrize("block", [(1, 64), (2, 8)])
def test_factors_and_scales_at_odd_addresses(rng, block):
    def shifted(x):
        return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)

    x = rng.standard_normal((64, 64), np.float32)
    qb = f8.quantize(x, E4M3, block=block)
    odd = f8.QuantizedArray(qb.codes, shifted(qb.scales), block)
    for other in (x, x[0]):
        assert_array_equal(shifted(other) @ odd, other @ qb)
        assert_array_equal(odd @ shifted(other), qb @ other)


def test_only_the_product_is_defined():
    x, qb = np.float32([[1, 2]]), f8.quantize([[7], [3.5]], E4M3)
    assert (x @ qb).tolist() == ([[1, 2]] @ qb).tolist() == [[14]]
    for refused in (np.add, np.matmul, np.dot, lambda x, qb: x + qb, lambda x, qb: x * qb):
        with pytest.raises(TypeError):
            refused(x, qb)


@pytest.mark.parametrize("dtype", [E4M3, "nvfp4"])
def test_neither_factor_is_decoded_whole(monkeypatch, rng, dtype):
    monkeypatch.setattr(tiled_products, "_LARGEST_TILE", 1 << 14)
    monkeypatch.setattr(tiled_products, "_SMALLEST_TILE", 1 << 12)
    x = rng.standard_normal((32, 16384), np.float32)
    qa, halves = f8.quantize(x, dtype), x.astype(np.float16)
    for left, right in (qa, qa.T), (halves, qa.T), (qa.T, x[:, 0]), (qa.T, qa.slice[:, :16]):
        tracemalloc.start()
        size = (left @ right).nbytes
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak - size < x.nbytes / 2
