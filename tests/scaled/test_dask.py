import dask.array as da
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fp8ufuncs as f8
import fp8ufuncs.dask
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
