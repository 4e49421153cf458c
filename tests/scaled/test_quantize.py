import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
import reference_scales as reference
from reference import SPECS, widen
from reference_scales import FLOAT32_MAX, SCALE_DTYPES, SIGNED, WIDE, awkward
from support import assert_codes, assert_values, boundaries

E4M3, E8M0 = f8.fp8_e4m3fn, f8.fp8_e8m0fnu
BLOCKED_SHAPES = [
    ((70, 131), (70, 131)),
    ((70, 131), (1, 131)),
    ((70, 131), (70, 1)),
    ((70, 131), (16, 16)),
    ((70, 131), (1, 32)),
    ((9, 128), (1, 32)),
    ((3, 5000), (2, 3)),
    ((2, 9001), (1, 4100)),
    ((5, 6, 70), (2, 4, 33)),
    ((5, 6, 70), (5, 1, 70)),
    ((9001,), (1,)),
    ((3, 2), (128, 128)),
    ((5, 330), (2, 128)),
    ((2100, 3), (2100, 1)),
    ((1500, 7), (700, 2)),
    ((21, 512), (9, 64)),
    ((7, 9000), (3, 48)),
    ((3, 5, 640), (2, 2, 128)),
]
signed = pytest.mark.parametrize("spec", SIGNED, ids=lambda spec: spec.suffix)


def check(x, spec, block, scale_dtype=np.float32, **options):
    qa = f8.quantize(x, spec.dtype, block=block, scale_dtype=scale_dtype, **options)
    largest, rounding = options.get("max_value", spec.largest), options.get("scale_rounding")
    scales = reference.scales(x, block, largest, scale_dtype, rounding)
    assert (qa.codes.dtype, qa.scales.dtype, qa.block) == (spec.dtype, scale_dtype, block)
    assert_values(qa.scales, scales)
    assert_codes(qa.codes, reference.codes(x, spec, scales, block, largest))
    return qa


@pytest.mark.parametrize("wide", WIDE)
@pytest.mark.parametrize(("shape", "block"), BLOCKED_SHAPES)
def test_every_kind_of_block(target, rng, wide, shape, block):
    check(awkward(rng, shape, wide), SPECS["e4m3fn"], block)


@signed
@pytest.mark.parametrize("wide", WIDE)
@pytest.mark.parametrize("scale_dtype", SCALE_DTYPES)
def test_every_type(target, rng, spec, wide, scale_dtype):
    x = awkward(rng, (40, 70), wide)
    check(x, spec, (1, 5), scale_dtype)
    check(x, spec, (3, 32), scale_dtype, max_value=spec.largest * 0.7)


@pytest.mark.parametrize("wide", WIDE[:2])
@pytest.mark.parametrize("scale_dtype", SCALE_DTYPES)
def test_every_16_bit_value_as_a_peak(target, wide, scale_dtype):
    x = np.arange(2**16, dtype=np.uint16).view(wide)
    x = x[~(np.abs(np.nan_to_num(widen(x), posinf=0, neginf=0)) > 1e7)]
    check(x, SPECS["e4m3fn"], (1,), scale_dtype)


@signed
@pytest.mark.parametrize("wide", [np.float32, np.float64])
@pytest.mark.parametrize("rounding", ["floor", "ceil"])
def test_powers_of_two_at_every_edge(target, spec, wide, rounding):
    edges = np.ldexp([[1], [spec.largest]], np.arange(-170, 110)).astype(wide).ravel()
    x = np.concatenate([np.nextafter(edges, 0), edges, np.nextafter(edges, np.inf)])
    qa = check(x, spec, (1,), E8M0, scale_rounding=rounding)
    clips = widen(x) > widen(qa.scales) * spec.largest
    assert clips.any() == (rounding == "floor")


@pytest.mark.parametrize("wide", WIDE[:3])
@pytest.mark.parametrize("block", [(1, 256), (8, 64), (1, 32), (1, 100)])
@pytest.mark.parametrize("scale_dtype", [np.float32, E8M0])
def test_finite_values_of_every_size(target, rng, wide, block, scale_dtype):
    """Kernels have quicker loops for finite values, and separate ones for tiny scales."""
    least, largest = (-24, 13) if wide is np.float16 else (-149, 120)
    exponents = np.arange(least, largest)[:, None] - rng.integers(0, 20, 256)
    x = (rng.standard_normal(exponents.shape) * 2.0**exponents).astype(wide)
    for name, rows in {"e5m2fnuz": x[:48], "e4m3fn": x, "e3m4": x[::4]}.items():
        check(rows, SPECS[name], block, scale_dtype)


@pytest.mark.parametrize("wide", WIDE[:3])
@pytest.mark.parametrize("scale", [2.0**-149, 3e-41, 1.3e-38, 1e-31, 1e-29, 0.3, 1e25])
def test_any_value_over_a_given_scale(target, wide, scale):
    tops = np.arange(2**16, dtype=np.uint32).reshape(2, -1).T.ravel()  # by magnitude
    x = (tops << 16 | tops % 3).view(wide) if wide is np.float32 else tops.astype("u2").view(wide)
    scales = np.float32([scale])
    for spec in (SPECS["e5m2"], SPECS["e4m3fnuz"], SPECS["e3m4"]):
        expected = reference.codes(x, spec, scales, x.shape)
        assert_values(f8.quantize(x, spec.dtype, scales=scales).codes, expected.view(spec.dtype))


def test_a_remembered_call_hides_no_mistake():
    x = np.ones((4, 4), np.float32)
    for right, wrong in [({"block": (2, 2)}, {"block": (2.0, 2)}), ({"axis": 0}, {"axis": 0.0})]:
        first, second = (f8.quantize(x, E4M3, **right) for _ in range(2))
        assert not np.shares_memory(first.codes, second.codes)
        with pytest.raises(TypeError):
            f8.quantize(x, E4M3, **wrong)
    assert f8.quantize(x, E4M3, block=[2, 2]).block == (2, 2)


@st.composite
def blocked_shapes(draw):
    shape = draw(st.lists(st.integers(1, 9), min_size=1, max_size=4))
    return tuple(shape), tuple(draw(st.sampled_from([1, 2, 3, size, 99])) for size in shape)


@settings(max_examples=300)
@given(blocked_shapes(), st.sampled_from(WIDE), st.sampled_from("CF"), st.booleans())
def test_pieces_make_no_difference(small_pieces, blocked, wide, order, strided):
    shape, block = blocked
    x = np.asarray(awkward(np.random.default_rng(shape), shape, wide), order=order)
    x = x[..., ::-1] if strided else x
    qa = check(x, SPECS["e5m2"], block)
    assert_values(qa.dequantize(np.float64), reference.values(qa))


@pytest.mark.parametrize("block", [(1, 2500), (128, 128), (1, 32), (1900, 2500), (1900, 1)])
def test_large_arrays_on_threads(rng, block):
    f8.runtime.set_num_threads(3)
    x = rng.standard_normal((1900, 2500), np.float32)
    qa = f8.quantize(x, E4M3, block=block)
    scales = reference.scales(x, block, 448)
    assert_values(qa.scales, scales)
    assert_codes(qa.codes, reference.quotients(x, scales, block).astype(E4M3))


def test_axis_is_the_one_kept():
    x = np.ones((2, 3, 4))
    blocks = {None: (2, 3, 4), 0: (1, 3, 4), -1: (2, 3, 1), (0, 1): (1, 1, 4)}
    assert {axis: f8.quantize(x, E4M3, axis=axis).block for axis in blocks} == blocks
    assert f8.quantize(x, E4M3, block=2).scales.shape == (2, 3, 2)


@signed
def test_zeros_and_specials_leave_the_scale_alone(target, spec):
    x = np.array([[0, -0.0], [np.nan, np.inf], [-np.inf, spec.largest * 2], [1e-44, 0]], np.float32)
    qa = f8.quantize(x, spec.dtype, axis=0)
    assert qa.scales.ravel().tolist() == [1, 1, 2, 2.0**-126]
    assert qa[2, 1] == spec.largest * 2
    assert not np.isfinite(qa[1]).any()


@signed
@pytest.mark.parametrize("rounding", [None, "toward_positive", "stochastic"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_value": 7},
        {"scale_dtype": ml_dtypes.bfloat16},
        {"scale_dtype": E8M0},
        {"scale_dtype": E8M0, "scale_rounding": "ceil"},
        {"scales": np.full(400, 1e38)},
    ],
)
def test_finite_values_come_back_finite(target, spec, rounding, options):
    x = (np.uint32(0x7F7FFFFF) - np.arange(400, dtype=np.uint32) ** 2).view(np.float32)
    x[::2] *= -1
    restored = f8.quantize(x, spec.dtype, block=1, rounding=rounding, **options).dequantize()
    np.testing.assert_allclose(widen(restored), widen(x), rtol=0.26)


@pytest.mark.parametrize(
    ("value", "scale_dtype"),
    [(FLOAT32_MAX * 1.01, np.float32), (1e300, E8M0), (448 * 65520, np.float16)],
)
@pytest.mark.parametrize("size", [2, 999])
def test_values_too_large_for_a_scale(small_pieces, value, scale_dtype, size):
    with pytest.raises(OverflowError, match=r"too large for fp8_e4m3fn.*scale the values down"):
        f8.quantize(np.linspace(0, value, size), E4M3, scale_dtype=scale_dtype)


@signed
@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_given_scales_saturate_finite_values(target, spec, wide):
    x = boundaries(spec, wide)
    for scale in (1, 0.3, 1e-30):
        qa = f8.quantize(x, spec.dtype, scales=[scale])
        assert_codes(qa.codes, reference.codes(x, spec, np.float32([scale]), x.shape))


@pytest.mark.parametrize("wide", WIDE)
@pytest.mark.parametrize("rounding", ["nearest_away", "toward_zero", "stochastic"])
@pytest.mark.parametrize("block", [(4, 8), (30, 41)])
def test_rounding_is_that_of_convert(target, small_pieces, rng, wide, rounding, block):
    x = awkward(rng, (41, 30), wide).T
    qa = f8.quantize(x, E4M3, block=block, rounding=rounding, rng=5)
    scaled = reference.quotients(x, qa.scales, block)
    with np.errstate(invalid="ignore"):
        expected = f8.convert(scaled, E4M3, rounding=rounding, overflow="saturate_finite", rng=5)
    assert_codes(qa.codes, expected)


@pytest.mark.parametrize("dtype", [">f4", ">f2", ">f8", "i1", "u2", "i8", bool, f8.fp8_e5m2])
def test_other_inputs_count_by_value(rng, dtype):
    x = rng.uniform(0, 100, (5, 70)).astype(dtype)
    plain = x.astype(np.float64 if x.itemsize == 8 else np.float32)
    assert_codes(f8.quantize(x, E4M3, axis=0).codes, f8.quantize(plain, E4M3, axis=0).codes)


def test_unaligned_and_read_only_input(rng):
    x = rng.standard_normal(300, np.float32)
    unaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1)
    assert_codes(f8.quantize(unaligned, E4M3).codes, f8.quantize(x, E4M3).codes)


@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (3, 0)])
def test_empty_and_0d_arrays(shape):
    x = np.full(shape, 3.5)
    qa = f8.quantize(x, E4M3, nan_policy="raise")
    assert qa.scales.ndim == len(qa.block) == x.ndim
    assert_array_equal(qa.dequantize(np.float64), x, strict=True)
    assert f8.error_report(x, qa).size == x.size


def test_nan_policy():
    x = np.array([[1, 2], [np.inf, 3]])
    with pytest.raises(ValueError, match=r'inf at index \(1, 0\).*nan_policy="propagate"'):
        f8.quantize(x, E4M3, nan_policy="raise")
    assert np.isinf(f8.quantize(x, f8.fp8_e5m2, nan_policy="raise")[1, 0])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"axis": 0, "block": (2,)}, ValueError, "not both"),
        ({"axis": 2}, np.exceptions.AxisError, "out of bounds"),
        ({"block": (1, 1, 1)}, ValueError, "more axes.*at most one size for each axis"),
        ({"block": (0, 2)}, ValueError, "at least 1"),
        ({"block": (1.5,)}, TypeError, "whole numbers"),
        ({"dtype": np.float16}, TypeError, "expected an fp8 dtype"),
        ({"dtype": E8M0}, TypeError, "suits scales.*such as fp8_e4m3fn"),
        ({"scale_dtype": np.int8}, TypeError, "scales must be float32"),
        ({"scale_rounding": "ceil"}, ValueError, "only for.*are float32: leave it out"),
        ({"scale_rounding": "up", "scale_dtype": E8M0}, ValueError, "floor, ceil"),
        ({"max_value": 449}, ValueError, "to 448"),
        ({"max_value": np.nan}, ValueError, "to 448"),
        ({"scales": np.ones(2), "axis": 0}, ValueError, r"shape \(2, 1\)"),
        ({"scales": [[0]]}, ValueError, "above zero as float32, not 0"),
        ({"scales": [[1e6]], "scale_dtype": np.float16}, ValueError, r"finite.*not 1e\+06"),
        ({"scales": [[1]], "max_value": 1}, ValueError, "do not give scales"),
        ({"rounding": "up"}, ValueError, "nearest_even"),
        ({"nan_policy": "omit"}, ValueError, "propagate, raise"),
        ({"x": [1j]}, TypeError, "complex128"),
        ({"x": np.ma.array([1.0], mask=True)}, TypeError, "mask"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        f8.quantize(**{"x": np.ones((2, 3)), "dtype": E4M3} | options)


@pytest.mark.parametrize("dtype", [np.float16, ">f4"])
def test_no_full_size_temporary(dtype):
    f8.runtime.set_num_threads(1)
    x = np.ones((4096, 4096), dtype)
    tracemalloc.start()
    qa = f8.quantize(x, E4M3, block=(128, 128))
    f8.error_report(x, qa)
    qa @ np.ones(4096)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.4 * qa.nbytes


@signed
@pytest.mark.parametrize("scale_dtype", SCALE_DTYPES)
@pytest.mark.parametrize("rounding", [None, "stochastic", "toward_positive"])
def test_no_code_is_above_max_value(target, rng, spec, scale_dtype, rounding):
    x = awkward(rng, (40, 64))
    for max_value in [*rng.uniform(1, spec.largest, 4), spec.magnitudes[-3], spec.magnitudes[1]]:
        options = {"scale_dtype": scale_dtype, "max_value": max_value, "rounding": rounding}
        codes = widen(f8.quantize(x * 2.0**-12, spec.dtype, block=8, rng=1, **options).codes)
        assert_array_equal(np.isfinite(codes), np.isfinite(x))
        assert 0 < np.abs(codes[np.isfinite(x)]).max() <= max_value


def test_max_value_keeps_mx_codes_within_fnuz():
    qa = f8.quantize(np.float32([250, 1]), E4M3, block=32, scale_dtype=E8M0, max_value=240)
    assert qa.codes.astype(f8.fp8_e4m3fnuz).tolist() == [240, 1]


@pytest.mark.parametrize("scales", [np.uint8([120]), np.int8([64]), [120], np.uint32([127])])
def test_integers_that_may_be_e8m0_codes_give_a_warning(scales):
    x = np.full(32, 0.01)
    with pytest.warns(UserWarning, match=r"\.view\(f8.fp8_e8m0fnu\)") as caught:
        f8.quantize(x, E4M3, block=32, scale_dtype=E8M0, scales=scales)
    assert caught[0].filename == __file__
    assert f8.quantize(x, E4M3, block=32, scales=scales).scales == scales


def test_e8m0_scales_as_codes_and_as_powers_of_two():
    x, dumped = np.full(32, 0.01), np.uint8([120])
    qa = f8.quantize(x, E4M3, block=32, scale_dtype=E8M0, scales=dumped.view(E8M0))
    assert (qa.scales.item(), qa[0]) == (2**-7, 1.25 * 2**-7)
    assert f8.quantize(x, E4M3, block=32, scale_dtype=E8M0, scales=[4]).scales.item() == 4
    with pytest.raises(TypeError, match=r"\.view\(f8.fp8_e8m0fnu\)"):
        f8.QuantizedArray(qa.codes, dumped, 32)
