import dask.array as da
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fp8ufuncs as f8
import fp8ufuncs.dask
from reference_blocks import NAMED, PACKED, varied, with_nonfinite
from reference_scales import SCALE_DTYPES, awkward
from support import assert_codes

pytestmark = pytest.mark.slow

E4M3 = f8.fp8_e4m3fn


def compute(*arrays):
    found = da.compute(*arrays, scheduler="sync")
    assert [(each.shape, each.dtype) for each in found] == [
        (each.shape, each.dtype) for each in arrays
    ]
    return found


@st.composite
def chunkings(draw):
    sizes = st.lists(st.integers(0, 7), min_size=1, max_size=4).filter(any)
    chunks = tuple(map(tuple, draw(st.lists(sizes, max_size=3))))
    return chunks, tuple(draw(st.sampled_from([1, 2, 3, 8, 99])) for _ in chunks)


@settings(max_examples=80)
@given(
    chunkings(),
    st.sampled_from([np.float32, ml_dtypes.bfloat16, ">f8"]),
    st.sampled_from(SCALE_DTYPES),
    st.sampled_from([None, "stochastic"]),
)
def test_the_bits_are_those_in_memory(chunking, wide, scale_dtype, rounding):
    chunks, block = chunking
    shape = tuple(map(sum, chunks))
    x = awkward(np.random.default_rng(shape), shape, wide)
    options = {"block": block, "scale_dtype": scale_dtype, "rounding": rounding, "rng": 3}
    expected = f8.quantize(x, E4M3, **options)
    codes, scales = f8.dask.quantize(da.from_array(x, chunks), E4M3, **options)
    values = f8.dask.dequantize(codes, scales, block)
    again, _ = f8.dask.quantize(da.from_array(x, chunks), E4M3, scales=scales, **options)
    assert all(
        0 in sizes or sizes == found for sizes, found in zip(chunks, codes.chunks, strict=True)
    )
    wanted = [expected.codes, expected.scales, expected.dequantize(), expected.codes]
    for found, each in zip(compute(codes, scales, values, again), wanted, strict=True):
        assert_codes(found, each)


@pytest.mark.parametrize("options", [{}, {"axis": 0}, {"axis": 1, "max_value": 224}])
@pytest.mark.parametrize("shape", [(30, 20), (0, 20)])
def test_axes_and_empty_arrays(rng, options, shape):
    x = rng.integers(-99, 99, shape)
    expected = f8.quantize(x, E4M3, **options)
    codes, scales = f8.dask.quantize(da.from_array(x, 7), E4M3, **options)
    values = f8.dask.dequantize(codes, expected.scales, expected.block, np.float16)
    wanted = [expected.codes, expected.scales, expected.dequantize(np.float16)]
    for found, each in zip(compute(codes, scales, values), wanted, strict=True):
        assert_codes(found, each)


def test_nothing_runs_until_it_is_asked_for():
    x = da.ones((8, 8), chunks=4).map_blocks(lambda _: pytest.fail("ran"), meta=np.empty((0, 0)))
    assert f8.dask.dequantize(*f8.dask.quantize(x, E4M3), (8, 8)).chunks == x.chunks


def test_a_graph_keeps_its_random_bits():
    x = da.linspace(0, 1, 1000, chunks=300)
    first, second = (f8.dask.quantize(x, E4M3, rounding="stochastic")[0] for _ in range(2))
    assert_codes(*compute(first), *compute(first))
    assert not np.array_equal(*compute(first, second))


@pytest.mark.parametrize("options", [{}, {"block": (2, 2)}])
def test_errors(options):
    x = np.ones((8, 8))
    x[5, 6] = np.nan
    with pytest.raises(ValueError, match=r"nan at index \(5, 6\)"):
        compute(*f8.dask.quantize(da.from_array(x, 4), E4M3, nan_policy="raise", **options))
    with pytest.raises(OverflowError, match="too large"):
        compute(f8.dask.quantize(da.from_array(x * 1e300, 4), E4M3, **options)[1])


def test_wrong_arguments_are_refused_at_once():
    x = da.ones((8, 8), chunks=4)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        f8.dask.quantize(x[x > 0], E4M3)
    with pytest.raises(TypeError, match="complex128"):
        f8.dask.quantize(x * 1j, E4M3)
    with pytest.raises(ValueError, match=r"shape \(8, 1\)"):
        f8.dask.dequantize(x.astype(E4M3), x, (8,))
    with pytest.raises(TypeError, match="expected an fp8 dtype"):
        f8.dask.dequantize(x, x, (1,))


def assert_as_in_memory(x, chunks, dtype, **options):
    expected = f8.quantize(x, dtype, **options)
    codes, scales, *late = f8.dask.quantize(da.from_array(x, chunks), dtype, **options)
    assert len(late) == (dtype == "nvfp4" and "tensor_scale" not in options)
    tensor_scale = late[0] if late else options.get("tensor_scale")
    values = f8.dask.dequantize(codes, scales, expected.block, tensor_scale=tensor_scale)
    wanted = [expected.codes, expected.scales, expected.dequantize(), expected.tensor_scale]
    for found, each in zip(compute(codes, scales, values, *late), wanted, strict=False):
        assert_codes(found, each)
    return expected


@pytest.mark.parametrize("name", NAMED)
@pytest.mark.parametrize("chunks", [(3, 50), (5, (13, 13, 7, 12, 14, 11))])
@pytest.mark.parametrize("search", [False, True])
def test_named_schemes_in_chunks_that_cut_blocks(rng, name, chunks, search):
    x = with_nonfinite(rng, varied(rng, (5, 70), ml_dtypes.bfloat16))
    assert_as_in_memory(x, chunks, name, search=search)


@given(
    chunkings(),
    st.sampled_from([np.float16, np.float32, ">f8", np.int32]),
    st.sampled_from([f8.fp4_e2m1fn, f8.fp6_e2m3fn, f8.fp8_e5m2]),
    st.sampled_from(SCALE_DTYPES),
    st.sampled_from([None, "stochastic", "toward_zero"]),
)
def test_a_search_in_any_chunks(chunking, wide, dtype, scale_dtype, rounding):
    chunks, block = chunking
    x = varied(np.random.default_rng(block), tuple(map(sum, chunks)), wide)
    options = {"block": block, "scale_dtype": scale_dtype, "rounding": rounding, "rng": 3}
    assert_as_in_memory(x, chunks, dtype, search=True, **options)


@pytest.mark.parametrize("name", ["mxfp4", "nvfp4"])
@pytest.mark.parametrize("columns", [12, 32])
def test_given_scales_and_nan(rng, name, columns):
    first = f8.quantize(x := varied(rng, (4, 40)), name)
    options = {"tensor_scale": 0.01} if name == "nvfp4" else {}
    x[3, 30] = np.inf
    assert_as_in_memory(x, (2, columns), name, rounding="stochastic", rng=1, **options)
    assert_as_in_memory(x, (2, columns), name, scales=first.scales, **options)
    with pytest.raises(ValueError, match=r"inf at index \(3, 30\)"):
        compute(*f8.dask.quantize(da.from_array(x, (2, columns)), name, nan_policy="raise"))


@pytest.mark.parametrize("name", PACKED[2:])
@pytest.mark.parametrize("shape", [(), (0,), (0, 20), (3, 0)])
def test_named_schemes_with_no_axes_or_no_items(name, shape):
    assert_as_in_memory(np.full(shape, 3, np.float32), 7, name, search=True)


def test_a_tensor_scale_is_found_lazily_and_checked_at_once():
    x = da.ones((8, 8), chunks=4).map_blocks(lambda _: pytest.fail("ran"), meta=np.empty((0, 0)))
    codes, scales, tensor_scale = f8.dask.quantize(x, "nvfp4", search=True)
    assert f8.dask.dequantize(codes, scales, 16, tensor_scale=tensor_scale).chunks == x.chunks
    with pytest.raises(TypeError, match="need its tensor scale"):
        f8.dask.dequantize(codes, scales, 16)
    for bad, message in [(0, "above zero"), (da.ones(2), "one number")]:
        with pytest.raises(ValueError, match=message):
            f8.dask.dequantize(codes, scales, 16, tensor_scale=bad)
