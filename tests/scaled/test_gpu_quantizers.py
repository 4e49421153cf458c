"""`arithmetic` and `min_absmax`, and the recipes of docs/gpu-quantizers.md."""

import re
from pathlib import Path
from typing import get_args

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from quantized_arrays import generators

import fp8ufuncs as f8
import fp8ufuncs.dask
import reference_blocks
from fp8ufuncs._scaled.arithmetic import ORDERS, Arithmetic
from reference import ALL_SPECS, SPECS, bits
from reference_blocks import E4M3, E8M0, NAMED, checked, varied, with_nonfinite
from reference_scales import SCALE_DTYPES, WIDE, peaks, spread
from support import assert_codes, cast

ONE, LARGEST = np.float32(1), np.float32(448)
MULTIPLYING = list(ORDERS)[1:]
BLOCKS = [(6, 384), (1, 384), (6, 1), (4, 128), (1, 32), (2, 5)]
FORMATS = [spec.dtype for spec in ALL_SPECS.values() if spec.signed]


def near_ties(rng, block, shape=(6, 384)):
    """Each value lies within a few steps of a midpoint, where the orders of operations differ."""
    counts = [-(-size // length) for size, length in zip(shape, block, strict=True)]
    largest = np.float32(rng.uniform(1, 2, counts) * 2.0 ** rng.integers(-8, 8, counts))
    x = spread(largest, block, shape) * rng.choice(SPECS["e4m3fn"].midpoints[:126], shape) / 448
    x = (x.astype("f4").view("i4") + rng.integers(-1, 2, shape, "i4")).view("f4")
    x[:: block[0], :: block[1]] = largest
    return x * rng.choice(np.float32([-1, 1]), shape)


def test_each_choice_has_its_order_and_its_own_bits(rng):
    assert get_args(Arithmetic) == tuple(ORDERS)
    x = near_ties(rng, (1, 32))
    results = [f8.quantize(x, E4M3, block=32, arithmetic=each) for each in ORDERS]
    assert len({qa.codes.tobytes() + qa.scales.tobytes() for qa in results}) == len(ORDERS)
    reference_blocks.assert_same(results[0], f8.quantize(x, E4M3, block=32))
    assert_codes(results[1].scales, results[0].scales)


@pytest.mark.parametrize("arithmetic", MULTIPLYING)
@pytest.mark.parametrize("block", BLOCKS)
def test_values_near_ties(target, rng, arithmetic, block):
    x = near_ties(rng, block)
    for values in (x, np.asfortranarray(x), x.astype(float) * (1 + 2**-30)):
        checked(values, E4M3, block=block, arithmetic=arithmetic)


@pytest.mark.parametrize("arithmetic", MULTIPLYING)
@pytest.mark.parametrize("block", BLOCKS[:4])
def test_blocks_that_span_pieces_and_chunks(small_pieces, rng, arithmetic, block):
    x, options = near_ties(rng, block), {"arithmetic": arithmetic, "min_absmax": 0.1}
    qa = checked(x, E4M3, block=block, **options)
    lazy = f8.dask.quantize(da.from_array(x, (3, 200)), E4M3, block=block, **options)
    codes, scales = da.compute(*lazy, scheduler="sync")
    assert_codes(codes, qa.codes)
    assert_codes(scales, qa.scales)


@settings(max_examples=60)
@given(
    st.sampled_from(FORMATS),
    st.sampled_from(WIDE),
    st.sampled_from([-145, -130, -118, -100, -12, 0, 0, 60, 122]),
    st.fixed_dictionaries(
        {
            "block": st.sampled_from(BLOCKS),
            "scale_dtype": st.sampled_from([np.float32, *SCALE_DTYPES]),
            "arithmetic": st.sampled_from(list(ORDERS)),
            "min_absmax": st.sampled_from([None, None, 0, 1e-40, 1e-4, 3]),
            "max_value": st.sampled_from([None, None, 1.7]),
            "rounding": st.sampled_from([None, None, "toward_positive"]),
        }
    ),
    generators,
)
def test_any_values_and_options(target, dtype, wide, exponent, options, rng):
    x = varied(rng, (6, 384), float) * 2.0**exponent
    x[1, :64] = 0
    x = with_nonfinite(rng, cast(x, wide))
    try:
        expected = reference_blocks.quantize(x, dtype, **options)
    except OverflowError:
        with pytest.raises(OverflowError, match="too large"):
            f8.quantize(x, dtype, **options)
    else:
        reference_blocks.assert_as_expected(f8.quantize(x, dtype, **options), expected)


@pytest.mark.parametrize("name", NAMED)
def test_a_floor_in_the_named_schemes(target, rng, name):
    x = varied(rng, (4, 1024))
    x[0, :64] = 0
    for floor in (2, 1000):  # the second raises NVFP4's tensor scale too
        qa = checked(x, name, min_absmax=floor)
        lazy = f8.dask.quantize(da.from_array(x, 512), name, min_absmax=floor)
        assert_codes(lazy[1].compute(scheduler="sync"), qa.scales)
    if name != "nvfp4":
        reference_blocks.assert_same(checked(x, name, arithmetic="multiply"), f8.quantize(x, name))


def test_values_whose_factor_would_overflow_stay_close(target):
    x = np.float32([[1e-37, -3e-38, 0], [0, 0, 0]])
    qa = f8.quantize(x, E4M3, axis=0, arithmetic="multiply")
    assert qa.scales.tolist() == [[2.0**-126], [1]]
    np.testing.assert_allclose(qa.dequantize(), x, rtol=2**-4)


@pytest.mark.parametrize("arithmetic", MULTIPLYING)
def test_given_scales_are_inverted(target, rng, arithmetic):
    x = near_ties(rng, (1, 32))
    scales = f8.quantize(x, E4M3, block=32).scales
    scales[0, :2] = 2.0**-127, 3e38
    x[0, 32:64] *= np.float32(1e35)
    qa = checked(x, E4M3, block=(32,), scales=scales, arithmetic=arithmetic)
    lazy = f8.dask.quantize(x, E4M3, block=32, scales=scales, arithmetic=arithmetic)
    assert_codes(lazy[0].compute(scheduler="sync"), qa.codes)


def test_stochastic_rounding_takes_the_product(rng):
    x, options = near_ties(rng, (1, 384)), {"rounding": "stochastic", "rng": 5}
    products = x * (LARGEST / np.abs(x).max(1, keepdims=True))
    expected = f8.quantize(products, E4M3, scales=[[1]], **options).codes
    options |= {"axis": 0, "arithmetic": "multiply"}
    assert_codes(f8.quantize(x, E4M3, **options).codes, expected)
    assert_codes(f8.dask.quantize(da.from_array(x, 200), E4M3, **options)[0].compute(), expected)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"arithmetic": "times"}, ValueError, "arithmetic must be one of divide, multiply"),
        ({"arithmetic": None}, ValueError, "arithmetic must be one of"),
        ({"arithmetic": "multiply", "search": True}, ValueError, "search chooses"),
        ({"arithmetic": "multiply", "dtype": "nvfp4"}, ValueError, "leave out arithmetic"),
        ({"min_absmax": 1, "search": True}, ValueError, "search chooses"),
        ({"min_absmax": 1, "scales": [1]}, ValueError, "do not give scales"),
        ({"min_absmax": [1, 2]}, ValueError, "min_absmax must be one number"),
        ({"min_absmax": "1"}, TypeError, "min_absmax: expected"),
        *(
            ({"min_absmax": bad}, ValueError, "min_absmax must be 0, or finite")
            for bad in (-1, np.nan, np.inf, 1e39, 1e-50)
        ),
    ],
)
def test_refusals(options, error, message):
    for quantize in (f8.quantize, f8.dask.quantize):
        with pytest.raises(error, match=message):
            quantize(np.ones(4, np.float32), **{"dtype": E4M3} | options)


def test_a_given_scale_must_have_a_reciprocal():
    with pytest.raises(ValueError, match="no reciprocal"):
        f8.quantize([1], E4M3, scales=[2.0**-128], arithmetic="reciprocal")


# Each formula below takes the blocks' largest magnitudes. It returns the scales that its library
# stores, the operation on the values, and that operation's second operand.


def times_reciprocal(scales):
    return scales, np.multiply, ONE / scales


def next_power_of_two(scales):
    return ((bits(scales) + 0x7FFFFF) & 0x7F800000).view(np.float32)


def vllm_tokens(largest):
    scales = np.maximum(largest / LARGEST, ONE / (LARGEST * np.float32(512)))
    return scales, np.divide, scales


def vllm_groups(largest):
    return times_reciprocal(np.maximum(largest, np.float32(1e-10)) / LARGEST)


def vllm_powers(largest):
    scales = np.maximum(vllm_groups(largest)[0], np.float32(1e-10))
    return times_reciprocal(next_power_of_two(scales))


def engine(largest, kept_bits=0xFFFFFFFF):
    factors = (bits(LARGEST / np.where(largest == 0, LARGEST, largest)) & kept_bits).view("f4")
    return ONE / factors, np.multiply, factors


def engine_mx(largest):
    scales = next_power_of_two(largest * (ONE / LARGEST))
    return times_reciprocal(np.maximum(scales, np.float32(2.0**-127)))


def deep_gemm(largest):
    return times_reciprocal(np.maximum(largest, np.float32(1e-4)) * (ONE / LARGEST))


FORMULAS = {
    "vLLM, one scale for the tensor": lambda largest: times_reciprocal(largest / LARGEST),
    "vLLM, a scale `s` that you give": lambda largest: times_reciprocal(np.float32([[0.7]])),
    "vLLM, a scale for each token": vllm_tokens,
    "vLLM, a scale for each group": vllm_groups,
    "vLLM, groups with `use_ue8m0`": vllm_powers,
    "TransformerEngine, one scale for the tensor": engine,
    "TransformerEngine, blocks": lambda largest: engine(largest, 0xFF800000),
    "TransformerEngine, blocks with float32 scales": engine,
    "TransformerEngine, MXFP8": engine_mx,
    "DeepGEMM, on a GPU": deep_gemm,
    "DeepGEMM, on a CPU": lambda largest: times_reciprocal(
        np.maximum(largest, np.float32(1e-4)) / LARGEST
    ),
    "DeepGEMM, with `use_ue8m0`": lambda largest: times_reciprocal(
        next_power_of_two(deep_gemm(largest)[0])
    ),
}
PAGE = (Path(__file__).parents[2] / "docs" / "gpu-quantizers.md").read_text("utf-8")
RECIPES = dict(re.findall(r"(?m)^\| (\w+, .*?) \| `(.*?)` \|", PAGE))


@pytest.mark.parametrize("name", {**FORMULAS, **RECIPES})
def test_each_recipe_in_the_manual_gives_its_librarys_formula(rng, name):
    def quantize(x):
        names = {"f8": f8, "x": x, "s": 0.7}
        return eval(f"f8.quantize(x, f8.fp8_e4m3fn, {RECIPES[name]})", names)

    block = quantize(np.ones((200, 384))).block
    x = near_ties(rng, block, (200, 384))
    x[128:] *= np.float32(2.0**-14)
    x[128:, 256:] *= np.float32(2.0**-30)
    x[199] = x[128:, :128] = 0
    # These largest magnitudes lie at a power of two's boundary, and just past it.
    x[:2, 5] = 448 * 2.0**9, np.nextafter(LARGEST, np.inf) * 2**9
    for values in (x, x[2:], x.astype(WIDE[1]), x[128:].astype(np.float16)):
        qa = quantize(values)
        scales, operation, operands = FORMULAS[name](np.float32(peaks(values, qa.block)))
        scaled = operation(values.astype("f4"), spread(operands, qa.block, qa.shape))
        assert qa.scales.dtype in (np.float32, E8M0)
        assert_codes(qa.scales.astype(np.float32), scales)
        assert_codes(qa.codes, SPECS["e4m3fn"].round(np.clip(scaled, -448, 448)))
