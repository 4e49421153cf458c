"""`search=True` picks the scales that the model does, by every route."""

import tracemalloc

import numpy as np
import pytest

import fp8ufuncs as f8
from fp8ufuncs._scaled import choosing, tiling
from reference import NARROW_SPECS, bits
from reference_blocks import (
    E8M0,
    NAMED,
    assert_same,
    checked,
    squared_errors,
    varied,
    with_nonfinite,
)
from reference_convert import DETERMINISTIC
from reference_scales import FLOAT32_MAX, SCALE_DTYPES, SIGNED, WIDE
from support import assert_codes, assert_values

FP4 = f8.fp4_e2m1fn
ALL = [*NARROW_SPECS.values(), *SIGNED]
named = pytest.mark.parametrize("name", NAMED)
any_format = pytest.mark.parametrize("spec", ALL, ids=lambda spec: spec.suffix)
any_scales = pytest.mark.parametrize("scale_dtype", SCALE_DTYPES)


def searched(x, dtype, **options):
    """Also checks, without the model's help, that no block is worse than with the plain scale."""
    qa, plain = checked(x, dtype, search=True, **options), f8.quantize(x, dtype, **options)
    errors, before = (squared_errors(x, each.dequantize(), qa.block) for each in (qa, plain))
    is_changed = bits(qa.scales) != bits(plain.scales)
    assert np.all(errors[is_changed] < before[is_changed])
    assert_values(errors[~is_changed], before[~is_changed])
    return qa, is_changed


@named
@pytest.mark.parametrize("wide", WIDE)
def test_named_schemes(target, rng, name, wide):
    _, is_changed = searched(x := varied(rng, (9, 544), wide), name)
    assert is_changed.any()
    searched(with_nonfinite(rng, x[:3, :171]), name)


@any_format
@any_scales
def test_every_format_and_type_of_scale(target, rng, spec, scale_dtype):
    x = with_nonfinite(rng, varied(rng, (4, 300)))
    for block in [(1, 16), (3, 100)]:
        searched(x, spec.dtype, block=block, scale_dtype=scale_dtype)


@pytest.mark.parametrize("block", [(1, 1), (1, 32), (1, 2100), (4, 1), (2, 700), (4, 2100)])
def test_blocks_of_any_size(target, rng, block):
    searched(varied(rng, (4, 2100)), f8.fp6_e3m2fn, block=block)


@any_scales
@pytest.mark.parametrize("wide", WIDE[1:])
@pytest.mark.parametrize("block", [(1, 170), (5, 1), (2, 90)])
def test_blocks_that_span_pieces(small_pieces, target, rng, scale_dtype, wide, block):
    x = varied(rng, (5, 170), wide)
    x[4, 0] = np.inf
    for dtype in (FP4, f8.fp8_e4m3fn):
        searched(x, dtype, block=block, scale_dtype=scale_dtype)


@pytest.mark.parametrize("block", [(5, 1, 1), (2, 3, 4), (1, 9, 7), (5, 2, 30), (1, 9, 30)])
def test_such_blocks_are_searched_a_few_at_a_time(small_pieces, monkeypatch, rng, block):
    monkeypatch.setattr(choosing, "_SEARCHED_AT_ONCE", 37 if block[1] == 1 else 3)
    searched(np.asfortranarray(varied(rng, (5, 9, 30))), FP4, block=block)


def test_the_memory_of_many_blocks_that_span_pieces(monkeypatch, rng):
    monkeypatch.setattr(tiling, "LARGEST_PIECE", 1000)
    x = varied(rng, (2, 20_001))
    tracemalloc.start()
    f8.quantize(x, FP4, axis=1, search=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6e6


@pytest.mark.parametrize("length", [16, 32, 40, 200])
@pytest.mark.parametrize("exponent", [-120, 0, 110])
def test_a_candidate_must_win_by_the_margin(small_pieces, target, length, exponent):
    """7 + d has the error 1 + d under the scale 1, and 1 - d under 2."""
    x = np.zeros((64, length), np.float32)
    x[:, -1] = np.ldexp(7 + np.arange(-16, 48) * 2.0**-21, exponent)
    _, is_changed = searched(x, FP4, block=(length,), scale_dtype=E8M0)
    assert is_changed.ravel().tolist() == [False] * 25 + [True] * 39


def test_sums_that_are_nearer_the_margin_than_float32_can_tell(target, rng):
    """Items from 4 to 6 have the same errors under 1 and under 2, so the first item decides."""
    x = rng.uniform(4, 6, (512, 32)).astype(np.float32)
    shared = 1 + np.sum((1 - np.abs(x[:, 1:] - 5.0)) ** 2, axis=1)
    x[:, 0] = 7 + shared * 2.0**-18
    _, is_changed = searched(x, "mxfp4")
    assert 0.3 < is_changed.mean() < 0.7


@pytest.mark.parametrize(
    ("dtype", "options"),
    [("nvfp4", {"tensor_scale": 0.0123}), (FP4, {"block": (16,)}), (f8.fp8_e3m4, {"block": (16,)})],
)
def test_where_the_winner_changes_among_items_near_ties(target, rng, dtype, options):
    """Kernels estimate with a reciprocal, which rounds some of these items the wrong way."""
    x = np.full((64, 16), rng.uniform(5, 6, (64, 1)), np.float32)
    plain = f8.quantize(x, dtype, **options)
    values = np.arange(8 if plain.codes.dtype == FP4 else 112, dtype=np.uint8)
    values = values.view(plain.codes.dtype).astype(np.float32)
    ties = rng.choice(values[1:] + values[:-1], (64, 3)) / 2
    x[:, 1:-1] = 0
    x[:, 1:4] = ties * plain.scales.astype(np.float32) * (plain.tensor_scale or 1)

    def scales_with(last):
        x[:, -1] = last.view(np.float32)
        return bits(f8.quantize(x, dtype, search=True, **options).scales).ravel()

    low, high = (np.full(64, each, np.float32).view(np.uint32) for each in (2, 4.5))
    first = scales_with(low)
    assert (scales_with(high) != first).mean() > 0.3
    while (high - low > 1).any():
        is_same = scales_with(middle := low + (high - low) // 2) == first
        low, high = np.where(is_same, middle, low), np.where(is_same, high, middle)
    for last in (low, high):
        x[:, -1] = last.view(np.float32)
        searched(x, dtype, **options)


def test_ties_go_to_the_plain_scale_and_then_to_the_lower(target):
    # The plain scale is 1, and both items are exact under 1.5 too.
    assert searched(np.float32([6, 3]), FP4)[0].scales.tolist() == [1]
    # The plain scale is 16. Under 15, 23 and 30 the squared errors add up to 53.
    assert searched(np.float32([96, 1, 86]), FP4)[0].scales.tolist() == [15]


@named
def test_values_that_were_quantized_before_stay(target, rng, name):
    first = f8.quantize(varied(rng, (8, 256)), name)
    options = {"tensor_scale": first.tensor_scale}
    assert_codes(searched(first.dequantize(), name, **options)[0].dequantize(), first.dequantize())


@any_format
def test_few_distinct_values(target, rng, spec):
    """Many candidates tie, or are exact."""
    x = rng.choice([0, 1, -1, 1.5, 3, 7, 12], (24, 32), p=[0.88] + [0.02] * 6).astype(np.float32)
    for scale_dtype in (np.float32, E8M0):
        searched(x, spec.dtype, block=(16,), scale_dtype=scale_dtype)


@pytest.mark.parametrize("dtype", [FP4, f8.fp6_e2m3fn, f8.fp8_e5m2])
@pytest.mark.parametrize("scale_dtype", [*SCALE_DTYPES[:2], E8M0])
@pytest.mark.parametrize("wide", WIDE[2:])
def test_extremes(target, rng, dtype, scale_dtype, wide):
    sizes = [0, 1e-44, 1e-39, 3e-38, 2e-37, 1e-33, 1e-30, 1e-20, 1e20, 1e31, 1e38, FLOAT32_MAX]
    x = rng.uniform(-1, 1, (len(sizes), 256))
    x[:, ::64] = 1
    x = (x * np.array(sizes)[:, None]).astype(wide)
    qa, _ = searched(x, dtype, block=(32,), scale_dtype=scale_dtype)
    assert np.isfinite(qa.dequantize()).all()


@pytest.mark.parametrize("peak", [1e-40, 1e-36, 1e-30, 1e30, FLOAT32_MAX])
def test_extremes_with_two_levels(target, rng, peak):
    x = rng.uniform(-1, 1, (8, 128)) * np.logspace(0, -6, 8)[:, None]
    x[0, ::32] = 1
    searched((x * peak).astype(np.float32), "nvfp4")


def test_the_limits_of_float16_scales(target, rng):
    x = rng.uniform(-1, 1, (4, 128)) * [[1e-5], [5e-4], [3e5], [65504 * 6]]
    searched(x.astype(np.float32), FP4, block=(16,), scale_dtype=np.float16)


@named
@pytest.mark.parametrize("rounding", DETERMINISTIC[1:])
def test_a_rounding_is_judged_by_its_own_errors(target, rng, name, rounding):
    searched(varied(rng, (4, 160)), name, rounding=rounding)


@named
def test_stochastic_rounding_takes_the_scales_of_nearest_even(rng, name):
    nearest = f8.quantize(x := varied(rng, (4, 160)), name, search=True)
    options = {"rounding": "stochastic", "rng": 1, "tensor_scale": nearest.tensor_scale}
    assert_same(
        f8.quantize(x, name, search=True, **options),
        f8.quantize(x, name, scales=nearest.scales, **options),
    )


@pytest.mark.parametrize("threads", [1, 3])
def test_a_large_array(rng, threads):
    """A large array is read in views. It repeats a few rows, because the model is slow."""
    f8.runtime.set_num_threads(threads)
    x = np.tile(rows := varied(rng, (5, 4096)), (110, 1))
    for name in ("mxfp4", "nvfp4"):
        expected = np.tile(searched(rows, name)[0].packed, (110, 1))
        assert_codes(f8.quantize(x, name, search=True).packed, expected)
