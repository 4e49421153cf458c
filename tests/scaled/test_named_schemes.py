"""Quantizing to four and six bits, judged by the model in reference_blocks.py."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fp8ufuncs as f8
import reference_blocks as reference
from reference import NARROW_SPECS, SPECS, bits, widen
from reference_blocks import (
    E4M3,
    E8M0,
    NAMED,
    PACKED,
    assert_same,
    checked,
    spec_named,
    varied,
    with_nonfinite,
)
from reference_convert import DETERMINISTIC
from reference_scales import FLOAT32_MAX, SCALE_DTYPES, SIGNED, WIDE, spread
from support import assert_codes, assert_values, cast

FP4 = f8.fp4_e2m1fn
SCALE_ROUNDINGS = ["floor", "ceil", "even"]
packed = pytest.mark.parametrize("name", PACKED)
named = pytest.mark.parametrize("name", NAMED)
narrow = pytest.mark.parametrize("spec", NARROW_SPECS.values(), ids=NARROW_SPECS)
wide = pytest.mark.parametrize("wide", WIDE)


def with_neighbours(points, dtype):
    """The points and their neighbours in `dtype`, with both signs, along the last axis."""
    middle = bits(cast(np.asarray(points), dtype))
    found = np.concatenate([middle, middle + 1, np.maximum(middle, 1) - 1], -1).view(dtype)
    found = np.where(np.isfinite(widen(found)), found, dtype(0))
    return np.concatenate([found, -found], -1)


def in_blocks_led_by(leaders, items, length):
    """Each row of items is dealt out to blocks, each of which also has that row's leader."""
    rows, count = len(items), -(-items.shape[1] // (length - 1))
    items = items[:, np.arange(count * (length - 1)) % items.shape[1]].reshape(rows, count, -1)
    leaders = np.broadcast_to(cast(leaders, items.dtype).reshape(-1, 1, 1), (rows, count, 1))
    blocks = np.concatenate([leaders, items], -1)
    return np.stack([np.roll(row, turn, -1) for turn, row in enumerate(blocks)]).reshape(rows, -1)


def check_each_path(x, name, **options):
    """One more column makes a partial block, which the packing kernels do not take."""
    checked(np.pad(x, [(0, 0), (0, 1)]), name, **options)
    return checked(x, name, **options)


@wide
@pytest.mark.parametrize("name", PACKED[:3])
def test_every_code_and_boundary_under_powers_of_two(target, name, wide):
    spec = spec_named(name)
    points = np.concatenate([spec.magnitudes[:-1], spec.midpoints])
    groups = [range(-19, 11)] if wide is np.float16 else [range(-99, 100, 9), range(-134, -98)]
    for exponents in [*groups, range(101, 124, 2)][: 1 if wide is np.float16 else 3]:
        scales = 2.0 ** np.array(exponents)
        items = with_neighbours(np.outer(scales, points), wide)
        qa = check_each_path(in_blocks_led_by(scales * spec.largest, items, 32), name)
        assert_codes(np.unique(bits(qa.codes)), spec.codes)


@wide
@pytest.mark.parametrize("tensor_scale", [1, 0.0123, 1.7e-28, 2.0**-126, 3.3e-37, 1.2e35])
def test_every_code_and_boundary_under_every_scale_of_nvfp4(target, wide, tensor_scale):
    spec, tensor_scale = spec_named("nvfp4"), np.float32(tensor_scale)
    if wide is np.float16 and not 1e-3 < tensor_scale < 2:
        tensor_scale = np.frexp(tensor_scale)[0] / 3
    scales = widen(SPECS["e4m3fn"].values[8:127].astype(np.float32) * tensor_scale)
    points = np.concatenate([spec.magnitudes[:-1], spec.midpoints[:-1]])
    x = in_blocks_led_by(6 * scales, with_neighbours(np.outer(scales, points), wide), 16)
    qa = check_each_path(x, "nvfp4", tensor_scale=tensor_scale)
    assert_codes(np.unique(bits(qa.codes)), spec.codes)
    assert len(np.unique(bits(qa.scales))) > 100


@wide
@pytest.mark.parametrize("tensor_scale", [1, 0.0123])
def test_every_boundary_between_the_scales_of_nvfp4(target, wide, tensor_scale):
    points = np.concatenate([SPECS["e4m3fn"].magnitudes, SPECS["e4m3fn"].midpoints, [2000]])
    peaks = with_neighbours(points * float(np.float32(6) * np.float32(tensor_scale)), wide)
    x = (widen(peaks)[:, None] * np.linspace(1, -0.9, 16)).astype(wide)
    qa = check_each_path(x, "nvfp4", tensor_scale=tensor_scale)
    assert np.unique(bits(qa.scales)).tolist() == list(range(8, 127))


@wide
@pytest.mark.parametrize("name", sorted(NAMED.keys() - {"nvfp4"}))
def test_every_boundary_between_powers_of_two(target, name, wide):
    spec = spec_named(name)
    points = [spec.magnitudes[-1], spec.largest, spec.midpoints[-1]]
    points.append(2 - 2.0 ** -(spec.mantissa_bits + 1))
    fractions = np.append(np.frexp(points)[0], 0.5)
    usual, rare = [-20, -1, 0, 14], [-148, -133, -126, -125, -123, -119, -112, -90, 120, 127, 128]
    for exponents, rounding in itertools.product([usual, rare], SCALE_ROUNDINGS):
        peaks = with_neighbours(np.outer(2.0 ** np.array(exponents), fractions).ravel(), wide)
        x = (widen(peaks).clip(-FLOAT32_MAX, FLOAT32_MAX)[:, None] * np.linspace(1, 0, 32)).astype(
            wide
        )
        checked(x, name, scale_rounding=rounding)


@named
@pytest.mark.parametrize("wide", WIDE[1:3])
def test_small_items_beside_a_peak_of_any_size(target, name, wide):
    x = np.resize([0, -0.0, 1e-40, -2e-38, 1e-30, -1, 1e-45], (277, 128))
    peaks = np.ldexp(1.9, np.arange(-149, 128))[:, None]
    x = np.where(np.abs(x) < peaks, x, 0)
    x[:, ::16] = peaks
    for rows in np.array_split(x.astype(wide), 7):
        check_each_path(rows, name)
        checked(rows[:-1], name, max_value=3)


def test_the_three_roundings_of_a_scale():
    x = np.float32([[4], [6], [6.01], [6.99], [7], [7.99], [0]])
    found = [f8.quantize(x, "mxfp4", scale_rounding=each).scales for each in SCALE_ROUNDINGS]
    assert np.hstack(found).T.tolist() == [
        [1, 1, 1, 1, 1, 1, 1],
        [1, 1, 2, 2, 2, 2, 1],
        [1, 1, 1, 1, 2, 2, 1],
    ]


def test_the_order_of_bits():
    assert f8.quantize([0.5, -6, 1], "mxfp4").packed.tolist() == [0xF1, 0x02]
    found = f8.quantize([0.125, -7.5, 0, 1, -0.0], "mxfp6_e2m3").packed
    assert found.tolist() == [0b11_000001, 0b0000_1111, 0b001000_00, 0b00_100000]


@pytest.mark.parametrize(
    ("name", "size"), [("mxfp4", 4.25), ("mxfp6_e3m2", 6.25), ("nvfp4", 4.5), ("mxfp8", 8.25)]
)
def test_bits_for_each_value(name, size):
    qa = f8.quantize(np.ones((8, 64)), name.upper())
    assert qa.nbytes == qa.size * size / 8 + 4 * (name == "nvfp4")
    assert qa.packed.nbytes == qa.size * int(size) / 8


@pytest.mark.parametrize("name", PACKED[:3])
def test_codes_are_those_of_ml_dtypes(target, rng, name):
    qa = f8.quantize(x := varied(rng, (40, 256)), name)
    quotients = x / spread(qa.scales.astype(np.float32), qa.block, x.shape)
    assert_codes(qa.codes, quotients.astype(spec_named(name).ml_dtype))


@named
@pytest.mark.parametrize("wide", WIDE[:3])
def test_lengths_around_blocks_vectors_and_tiles(target, rng, name, wide):
    for shape in [(1,), (3, 15), (2, 16), (3, 33), (5, 48), (2, 3, 62), (96,), (4096,), (9, 992)]:
        qa = checked(varied(rng, shape, wide), name)
        assert_codes(qa.dequantize(wide), cast(qa.dequantize(), wide))


@packed
@pytest.mark.parametrize("shape", [(7, 160), (3, 331), (41, 5), (1001,)])
def test_pieces_and_threads(small_pieces, target, rng, name, shape):
    x = varied(rng, shape)
    checked(x, name)
    checked(with_nonfinite(rng, x), name)


@pytest.mark.parametrize("name", ["mxfp6_e3m2", "nvfp4"])
def test_an_unusual_scale_in_a_large_piece(rng, name):
    x = varied(rng, (3, 100_000))
    x[1, 50_000], x[2, -32:] = np.nan, 1e-38
    checked(x, name)


@packed
def test_layouts(small_pieces, rng, name):
    x = varied(rng, (3, 4, 128))
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    views = [np.asfortranarray(x), x[::-1, :, ::-2], x.T, x.astype(">f4"), unaligned]
    for view in [*views, np.broadcast_to(x[0, 0], x.shape)]:
        before = view.tobytes()
        checked(view, name)
        assert view.tobytes() == before


@packed
@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int32, np.int64, E4M3, FP4, E8M0])
def test_integers_and_codes_as_input(rng, name, dtype):
    checked(cast(rng.integers(1, 120, (3, 64)) * rng.choice([1, -1], 64), dtype), name)


@named
@pytest.mark.parametrize("shape", [(), (0,), (0, 32), (3, 0), (2, 0, 5)])
@pytest.mark.parametrize("search", [False, True])
def test_no_axes_and_no_items(name, shape, search):
    qa = f8.quantize(x := np.full(shape, -3, np.float32), name, search=search)
    assert_values(qa.dequantize(), x)
    assert_codes(np.atleast_1d(qa.packed), reference.packed(qa.codes, spec_named(name).bits))
    if not shape:
        checked(x, name, search=search)
    elif name == "nvfp4":
        assert qa.tensor_scale == 1


@named
@pytest.mark.parametrize("wide", WIDE[1:])
@pytest.mark.parametrize("peak", [0, 1e-45, 1e-39, 3e-36, 1e-30, 1e30, 1e37, 3.38e38, FLOAT32_MAX])
def test_extremes(target, rng, name, wide, peak):
    x = rng.uniform(-1, 1, (6, 64)) * [[1], [1], [0.3], [1e-3], [1e-9], [0]]
    x[:2, 5] = 1, -1
    x = (x * min(peak, float(ml_dtypes.finfo(wide).max))).astype(wide)
    for rounding in [None] if name == "nvfp4" else SCALE_ROUNDINGS:
        assert np.isfinite(checked(x, name, scale_rounding=rounding).dequantize()).all()


@named
def test_float64_outside_the_range_of_float32(name):
    checked(np.array([[1e-300, -5e-324, 0], [0, 0, -0.0]]), name)
    for options in ({}, {"search": True}, {"tensor_scale": 1} if name == "nvfp4" else {}):
        with pytest.raises(OverflowError, match="too large"):
            f8.quantize(np.array([[1, 1e39], [np.nan, 0]]), name, **options)


@pytest.mark.parametrize("tensor_scale", [2.0**-126, 1e-20, 1e-3, 1e9, 1e37, 1e38, FLOAT32_MAX])
@pytest.mark.parametrize("search", [False, True])
def test_a_tensor_scale_that_does_not_suit_the_values(target, rng, tensor_scale, search):
    x = varied(rng, (6, 32)) * np.float32([[1], [1e-38], [1e36], [0], [0], [0]])
    x[4], x[5, 0] = np.linspace(-FLOAT32_MAX, 1e38, 32), FLOAT32_MAX
    qa = checked(x, "nvfp4", tensor_scale=tensor_scale, search=search)
    assert np.isfinite(qa.dequantize()).all()


def test_parts_that_share_a_tensor_scale_are_parts_of_the_whole(rng):
    whole = f8.quantize(x := varied(rng, (6, 48)), "nvfp4")
    assert whole.tensor_scale.dtype == np.float32
    for given_as in (whole.tensor_scale, float(whole.tensor_scale), [[whole.tensor_scale]]):
        part = f8.quantize(x[2:4], "nvfp4", tensor_scale=given_as)
        assert_codes(part.dequantize(), whole[2:4])
    again = f8.quantize(x, "nvfp4", scales=whole.scales, tensor_scale=whole.tensor_scale)
    assert_same(again, whole)


@named
@wide
def test_nan_and_inf(target, name, wide):
    length = NAMED[name][1]
    x = np.full((length, 2 * length), -3, wide)
    x[np.arange(length), np.arange(length)] = np.resize([np.nan, np.inf, -np.inf, -np.nan], length)
    qa = checked(x, name)
    if name in PACKED:
        assert set(bits(qa.scales)[:, 0].tolist()) == {0x7F if name == "nvfp4" else 0xFF}
        assert not bits(qa.codes)[:, :length].any()
    lost = length * (length if name in PACKED else 1)
    assert f8.error_report(x, qa).nonfinite == np.sum(~np.isfinite(qa.dequantize())) == lost


@narrow
@pytest.mark.parametrize("scale_dtype", SCALE_DTYPES)
@pytest.mark.parametrize("block", [(1, 32), (2, 3), (9, 1), (5, 64)])
def test_nan_and_inf_with_any_scales(small_pieces, target, rng, spec, scale_dtype, block):
    x = varied(rng, (9, 64))
    options = {"block": block, "scale_dtype": scale_dtype}
    scales = checked(x, spec.dtype, **options).scales
    before, x = scales.tobytes(), with_nonfinite(rng, x)
    assert_same(checked(x, spec.dtype, scales=scales, **options), checked(x, spec.dtype, **options))
    assert scales.tobytes() == before


@packed
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_nan_policy(name, bad):
    x = np.ones((3, 64), np.float32)
    qa = f8.quantize(x, name, nan_policy="raise")
    x[1, 40] = bad
    for options in ({}, {"search": True}, {"scales": qa.scales, "tensor_scale": qa.tensor_scale}):
        with pytest.raises(ValueError, match=rf"has {bad} at index \(1, 40\)"):
            f8.quantize(x, name, nan_policy="raise", **options)


@packed
def test_stochastic_rounding_is_that_of_convert(small_pieces, rng, name):
    plain = f8.quantize(x := varied(rng, (5, 96)), name)
    qa = f8.quantize(np.asfortranarray(x), name, rounding="stochastic", rng=7)
    scales = spread(plain.scales.astype(np.float32) * (plain.tensor_scale or 1), qa.block, x.shape)
    options = {"rounding": "stochastic", "rng": 7, "overflow": "saturate"}
    assert_codes(qa.codes, f8.convert(x / scales, qa.codes.dtype, **options))
    assert_codes(qa.scales, plain.scales)


@st.composite
def calls(draw):
    """Draws an array, and arguments for `quantize` that do not contradict each other."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = (*rng.integers(1, 5, rng.integers(3)).tolist(), int(rng.choice([1, 7, 32, 70, 192])))
    x = varied(rng, shape, WIDE[rng.integers(4)])
    x = with_nonfinite(rng, x) if rng.random() < 0.25 else x
    options = {"search": rng.random() < 0.5, "rounding": rng.choice([None] * 4 + DETERMINISTIC)}
    if rng.random() < 0.4:
        dtype = list(NAMED)[rng.integers(len(NAMED))]
        spec, scale_dtype = spec_named(dtype), NAMED[dtype][2]
    else:
        spec, scale_dtype = (
            rng.choice([*NARROW_SPECS.values()] * 2 + SIGNED),
            rng.choice(SCALE_DTYPES),
        )
        dtype, block = spec.dtype, [int(rng.choice([1, 3, 16, 32, size])) for size in shape]
        options |= {"block": tuple(block), "scale_dtype": scale_dtype}
    if scale_dtype is E8M0:
        options["scale_rounding"] = SCALE_ROUNDINGS[rng.integers(3)]
    if rng.random() < 0.2:
        options["max_value"] = spec.largest * rng.choice([0.5, 0.625, 1])
    return np.asarray(x, order=rng.choice(["C", "F"])), dtype, options


@settings(max_examples=120)
@given(calls())
def test_any_choices(small_pieces, target, call):
    x, dtype, options = call
    checked(x, dtype, **options)


def test_a_scheme_may_be_spelt_out(rng):
    qa = f8.quantize(x := varied(rng, (4, 64)), "mxfp4")
    assert_same(f8.quantize(x, FP4, block=32, scale_dtype=E8M0), qa)
    assert_same(f8.quantize(x, "mxfp4", block=(1, 32), scale_dtype=E8M0), qa)
    assert_same(f8.quantize(x, FP4, axis=0), checked(x, FP4, block=(64,)))


@pytest.mark.parametrize(
    ("dtype", "options", "error", "message"),
    [
        ("mxfp5", {}, TypeError, "named schemes are mxfp4, "),
        ("mxfp4", {"axis": 0}, ValueError, "give the dtype fp4_e2m1fn"),
        ("mxfp4", {"block": 16}, ValueError, "always has blocks of 32"),
        ("nvfp4", {"block": (16, 16)}, ValueError, "always has blocks of 16"),
        ("mxfp8", {"scale_dtype": np.float32}, ValueError, "fp8_e8m0fnu scales"),
        ("mxfp4", {"scale_rounding": "up"}, ValueError, "floor, ceil, even"),
        ("nvfp4", {"scale_rounding": "even"}, ValueError, "only for scale_dtype"),
        ("mxfp4", {"max_value": 7}, ValueError, "from 0.5 to 6"),
        ("mxfp4", {"tensor_scale": 1}, ValueError, 'only for "nvfp4"'),
        ("mxfp4", {"scales": [[1.0]] * 2, "search": True}, ValueError, "search chooses"),
        ("mxfp4", {"scales": [[1.0]]}, ValueError, r"shape \(2, 1\)"),
        ("nvfp4", {"scales": [[1.0]] * 2}, ValueError, "give tensor_scale too"),
        ("nvfp4", {"scales": [[500.0]] * 2, "tensor_scale": 1}, ValueError, "finite"),
        ("nvfp4", {"scales": [[448.0]] * 2, "tensor_scale": 1e38}, OverflowError, "too large"),
        ("nvfp4", {"tensor_scale": [1, 2]}, ValueError, "one number"),
        ("nvfp4", {"tensor_scale": 1j}, TypeError, "complex"),
        ("nvfp4", {"tensor_scale": "1"}, TypeError, "expected"),
        *[
            ("nvfp4", {"tensor_scale": bad}, ValueError, "finite and at least")
            for bad in (0, -1, 1e-40, 1e39, np.nan, np.inf)
        ],
        (FP4, {"scale_dtype": E4M3}, TypeError, "Only NVFP4"),
        (E4M3, {"scale_dtype": FP4}, TypeError, "scales must be float32"),
    ],
)
def test_bad_arguments(dtype, options, error, message):
    with pytest.raises(error, match=message):
        f8.quantize(np.ones((2, 3)), dtype, **options)


def test_nvfp4_scales_as_bytes_get_advice(rng):
    qa = f8.quantize(x := varied(rng, (2, 32)), "nvfp4")
    as_bytes, advice = qa.scales.view(np.uint8), r"\.view\(f8.fp8_e4m3fn\)"
    with pytest.warns(UserWarning, match=advice):
        f8.quantize(x, "nvfp4", scales=as_bytes, tensor_scale=qa.tensor_scale)
    with pytest.raises(TypeError, match=advice):
        f8.QuantizedArray(qa.codes, as_bytes, qa.block, qa.tensor_scale)


@pytest.mark.parametrize("name", ["mxfp4", "mxfp6_e3m2", "nvfp4"])
def test_scales_with_nan_can_be_given_again(target, rng, name):
    x = varied(rng, (3, 64))
    x[1, 40] = np.nan
    first = f8.quantize(x, name)
    options = {"scales": first.scales, "tensor_scale": first.tensor_scale}
    x[1, 40] = 1
    assert_same(f8.quantize(x, name, **options), first)
    for changes in ({"nan_policy": "raise"}, {"scales": np.full(first.scales.shape, -1.0)}):
        with pytest.raises(ValueError, match="finite and above zero"):
            f8.quantize(x, name, **options | changes)
