import dataclasses
import itertools
import zlib
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fp8ufuncs as f8
import reference_units
from fp8ufuncs import _unit_products
from fp8ufuncs._gpu.units import UNITS
from fp8ufuncs.mma import matmul
from reference import CODES, bits
from reference_units import RULES
from support import assert_codes, recorded_flags

each_unit = pytest.mark.parametrize("unit", RULES)
E4M3 = f8.fp8_e4m3fn
ODD_ACCUMULATORS = [0, 1, 0x3FF, 0x7FFFFF, 0x800000, 0x1234567, 0x1F7FFFFF, 0x7F7FFFFF, 0x7F800000]
ODD_ACCUMULATORS += [0x7F800001, 0x7FC12345]


def finite_codes(spec):
    return CODES[np.isfinite(spec.values)]


def any_finite(rng, spec, shape):
    return rng.choice(finite_codes(spec), shape)


def bell_shaped(rng, spec, shape):
    return spec.round(rng.standard_normal(shape))


def sparse(rng, spec, shape):
    """Mostly zeros, of either sign, so many steps have one product or none."""
    zeros = rng.choice(CODES[spec.values == 0], shape)
    return np.where(rng.random(shape) < 0.2, any_finite(rng, spec, shape), zeros)


def subnormal(rng, spec, shape):
    return rng.choice(CODES[np.abs(spec.values) < 2.0 ** (2 - spec.bias)], shape)


def nearly_two(rng, spec, shape):
    """Products of one sign with the greatest significands, whose sum needs the most bits."""
    return spec.round(np.full(shape, 2 - 2.0**-spec.mantissa_bits) * rng.choice([-1, 1]))


def with_specials(rng, spec, shape):
    specials = CODES[np.isinf(spec.values)].tolist() * 4 + CODES[np.isnan(spec.values)].tolist()
    return np.where(rng.random(shape) < 0.02, rng.choice(specials, shape), sparse(rng, spec, shape))


KINDS = [any_finite, bell_shaped, sparse, subnormal, nearly_two, with_specials]


def operands(rng, specs, kind, rows, depth, columns):
    shapes = (rows, depth), (depth, columns)
    return [
        kind(rng, spec, shape).astype(np.uint8).view(spec.dtype)
        for spec, shape in zip(specs, shapes, strict=True)
    ]


def accumulators(rng, a, b):
    """Values for `c` that are far above or below the products' sum, or near it, or cancel it."""
    with np.errstate(all="ignore"):
        near = np.nan_to_num(a.astype(float) @ b.astype(float), nan=1, posinf=1, neginf=1)
        spread = near * rng.standard_normal(near.shape) * 2.0 ** rng.integers(-36, 36, near.shape)
    signs = rng.choice(np.uint32([0, 1 << 31]), near.shape)
    odd = rng.choice(np.uint32(ODD_ACCUMULATORS), near.shape) | signs
    choices = [bits(np.float32(spread))] * 3 + [bits(np.float32(-near)), odd]
    return np.choose(rng.integers(5, size=near.shape), choices).view(np.float32)


@cache
def case(unit, kind):
    rng, rule = np.random.default_rng(zlib.crc32(f"{unit} {kind.__name__}".encode())), RULES[unit]
    found = []
    depths = 1, rule.step, rule.step + 3, 2 * rule.step
    for specs, depth in zip(itertools.product(rule.specs, repeat=2), depths, strict=True):
        a, b = operands(rng, specs, kind, 5, depth, 12)
        c = accumulators(rng, a, b)
        found.append((a, b, c, reference_units.matmul(unit, a, b, c)))
    return found


@each_unit
@pytest.mark.parametrize("kind", KINDS)
def test_the_rule(target, unit, kind):
    for a, b, c, expected in case(unit, kind):
        with recorded_flags() as flags:
            # Six copies of each column reach every lane.
            result = matmul(a, np.tile(b, 6), np.tile(c, 6), unit=unit)
        assert_codes(result, np.tile(expected, 6))
        assert result.dtype == np.float32 and not flags


def near_misses(unit):
    """Records that differ from this one a little, in one parameter."""
    for field in ("product_bits", "accumulator_bits", "accumulator_reach", "sum_bits"):
        if np.isfinite(value := getattr(unit, field)):
            yield from ({field: value - 1}, {field: value + 1})
    yield {"least_exponents": (-6, -14) if unit.least_exponents[0] == -14 else (-14, -14)}
    if unit.groups:
        yield {"adds_groups_first": not unit.adds_groups_first}


def near_ties(rng, spec, shape):
    """A few powers of two, so that bits far below the last that is kept decide the rounding."""
    powers = CODES[(CODES % 2**spec.mantissa_bits == 0) & np.isfinite(spec.values)]
    return np.where(rng.random(shape) < 0.5, rng.choice(powers, shape), 0)


@each_unit
def test_where_one_bit_more_or_less_in_a_parameter_would_show(target, rng, monkeypatch, unit):
    """Few random inputs depend on some parameters, so this finds those and checks only them."""
    (e4m3, e5m2), record, cases = RULES[unit].specs, UNITS[unit], []
    for specs, kind in [((e5m2, e5m2), near_ties), ((e4m3, e5m2), sparse)]:
        a, b = operands(rng, specs, kind, 150, record.step, 150)
        largest = np.abs(a.astype(float)[:, :, None] * b.astype(float)).max(axis=1)
        sizes = largest * 2.0 ** rng.choice([-26, -25, -24, 0, 23, 24, 25], largest.shape)
        spread = rng.uniform(-2, 2, sizes.shape)
        c = np.float32(sizes * np.where(rng.random(sizes.shape) < 0.5, spread, np.sign(spread)))
        cases.append((a, b, c, bits(matmul(a, b, c, unit=unit))))
    for change in near_misses(record):
        monkeypatch.setitem(UNITS, unit, dataclasses.replace(record, **change))
        judged = 0
        for a, b, c, found in cases:
            for i, j in np.argwhere(bits(matmul(a, b, c, unit=unit)) != found)[:8]:
                assert found[i, j] == reference_units.dot(unit, a[i], b[:, j], int(bits(c)[i, j]))
                judged += 1
        # The last cut of gfx940's sum would drop a 33rd bit again.
        assert judged or change == {"accumulator_bits": 33}, change


@each_unit
def test_every_product_of_two_codes_is_exact(target, unit):
    rule = RULES[unit]
    for left, right in itertools.product(rule.specs, repeat=2):
        with np.errstate(invalid="ignore"):
            exact = np.float32(np.outer(left.values, right.values) + 0.0)
        result = matmul(left.all_codes[:, None], right.all_codes[None, :], unit=unit)
        assert_codes(result, np.where(np.isnan(exact), np.uint32(rule.nan), bits(exact)))


@given(
    st.sampled_from(sorted(RULES)),
    st.sampled_from(KINDS),
    st.integers(0, 100),
    st.sampled_from([None, 1, 2]),
    st.sampled_from([3, 70]),
    st.integers(0, 2**32),
)
def test_promotion_and_scales(unit, kind, depth, steps, reach, seed):
    rng, rule = np.random.default_rng(seed), RULES[unit]
    a, b = operands(rng, rng.choice(rule.specs, 2), kind, 3, depth, 2)
    c, every = accumulators(rng, a, b), steps and steps * rule.step
    count = -(-depth // every) if every else 1
    scale_a, scale_b = (
        np.float32(rng.standard_normal(shape) * 2.0 ** rng.integers(-reach, reach, shape))
        for shape in ((3, count), (count, 2))
    )
    expected = bits(c)
    if depth:
        expected = reference_units.matmul(unit, a, b, c, every or depth, scale_a, scale_b)
    for target in f8.runtime.available_targets():
        f8.runtime.set_target(target)
        with recorded_flags() as flags:
            result = matmul(
                a, b, c, unit=unit, promote_every=every, scale_a=scale_a, scale_b=scale_b
            )
        assert_codes(result, expected)
        assert not flags


def test_a_long_sum_stops_growing_on_hopper():
    ones = np.ones((1, 32768), E4M3)
    assert matmul(ones, ones.T, unit="sm90") == 16384
    assert matmul(ones, ones.T, unit="sm90", promote_every=128) == 32768
    assert matmul(ones, ones.T, unit="sm100_tcgen05") == 32768


def test_with_promotion_c_stays_out_of_the_unit():
    ones = np.ones((1, 32), E4M3)
    assert matmul(ones, ones.T, 2**14, unit="sm90") == 2**14
    for options in ({"promote_every": 32}, {"promote_every": 2**80}, {"scale_b": 1}):
        assert matmul(ones, ones.T, 2**14, unit="sm90", **options) == 2**14 + 32


def test_on_gfx12_a_nan_keeps_its_bits_unless_one_step_makes_its_own():
    a, ones = np.zeros((2, 16), f8.fp8_e5m2), np.ones((16, 1), f8.fp8_e5m2)
    a[:, 0], a[0, 7], a[1, 8] = np.inf, -np.inf, -np.inf
    c = np.uint32(0x7F800123).view(np.float32)
    assert bits(matmul(a, ones, c, unit="gfx12")).tolist() == [[0xFFC00A3D], [0x7FC00123]]


def laid_out(matrix):
    """Yields the same matrix in other layouts in memory."""
    yield np.asfortranarray(matrix)
    yield np.repeat(matrix, 2, axis=1)[:, ::2]
    yield np.ascontiguousarray(matrix[::-1, ::-1])[::-1, ::-1]
    yield np.asfortranarray(matrix[:, ::-1])[:, ::-1]


@pytest.mark.parametrize("unit", ["gfx940", "sm100_mma_sync"])
@pytest.mark.parametrize("every", [None, 32])
def test_tiles_layouts_and_threads_change_nothing(target, rng, monkeypatch, unit, every):
    """Each result depends on its own row and column alone."""
    a, b = operands(rng, RULES[unit].specs, bell_shaped, 7, 75, 5)
    c = accumulators(rng, a, b)
    scales = [rng.random(shape, np.float32) for shape in ((7, 3), (3, 5))] if every else []
    expected = reference_units.matmul(unit, a, b, c, every, *scales)
    monkeypatch.setattr(_unit_products, "_PRODUCTS_AT_ONCE", 10**6)
    for shape, threads in [((290, 530), 3), ((130, 257), 1), ((1, 300), 1), ((300, 2), 1)]:
        f8.runtime.set_num_threads(threads)
        i, j = rng.integers(7, size=shape[0]), rng.integers(5, size=shape[1])
        matrices = [a[i], b[:, j], c[i][:, j], *([scales[0][i], scales[1][:, j]] if every else [])]
        others = zip(*map(laid_out, matrices), strict=True) if threads == 1 else ()
        for x, y, z, *own in (matrices, *others):
            options = dict(zip(("scale_a", "scale_b"), own, strict=False))
            result = matmul(x, y, z, unit=unit, promote_every=every, **options)
            assert_codes(result, expected[i][:, j])
            assert result.flags.c_contiguous


def test_c_and_scales_are_cast_and_broadcast(rng):
    a, b = operands(rng, RULES["sm90"].specs, bell_shaped, 3, 64, 4)
    column, row = rng.random((3, 1)), rng.random((1, 4))
    for c in (0.1, 7, row[0], column, np.float16(row), row.astype(">f4"), 1e300, row.tolist()):
        kept = np.copy(c)
        with recorded_flags() as flags:
            result = matmul(a, b, c, unit="sm90", promote_every=32, scale_a=column, scale_b=row)
        with np.errstate(over="ignore"):
            expected = reference_units.matmul("sm90", a, b, np.float32(c), 32, column, row)
        assert_codes(result, expected)
        assert not flags and np.array_equal(c, kept)


def test_ml_dtypes_arrays_are_taken(rng):
    specs = RULES["gfx940"].specs
    a, b = operands(rng, specs, bell_shaped, 3, 40, 4)
    result = matmul(a.view(specs[0].ml_dtype), b.view(specs[1].ml_dtype), unit="gfx942")
    assert_codes(result, reference_units.matmul("gfx940", a, b, np.float32(0)))


@pytest.mark.parametrize("options", [{}, {"promote_every": 32}, {"scale_a": [[2.0]]}])
def test_empty_matrices(options):
    for rows, depth, columns in [(0, 5, 3), (2, 5, 0), (0, 0, 0), (2, 0, 3)]:
        a, b = np.ones((rows, depth), E4M3), np.ones((depth, columns), E4M3)
        c = np.full((rows, columns), 0xFF800001, np.uint32).view(np.float32)
        for left in (a, f8.quantize(a, E4M3))[: 2 - ("scale_a" in options)]:
            result = matmul(left, b, c, unit="sm90", **options)
            assert_codes(result, c)
            assert not np.shares_memory(result, c)


@pytest.mark.parametrize(
    ("a_options", "b_options", "every"),
    [
        ({"block": (1, 128)}, {"block": (128, 128)}, 128),
        ({"block": (2, 128)}, {"block": (256, 3)}, 64),
        ({"axis": 0}, {"axis": 1, "scale_dtype": "bfloat16"}, None),
        ({}, {"block": (1000, 1)}, 96),
        ({"block": 32, "scale_dtype": "fp8_e8m0fnu"}, {"block": (32, 1)}, 32),
    ],
)
def test_quantized_arrays_bring_their_scales(rng, a_options, b_options, every):
    a = f8.quantize(rng.standard_normal((3, 300)), E4M3, **a_options)
    b = f8.quantize(rng.standard_normal((300, 4)), f8.fp8_e5m2, **b_options)
    chunk = every or 300
    scale_a, scale_b = (
        np.kron(q.scales.astype(np.float32), np.ones(q.block, np.float32)) for q in (a, b)
    )
    scales = scale_a[:3, :300:chunk], scale_b[:300:chunk, :4]
    expected = reference_units.matmul("sm90", a.codes, b.codes, np.float32(0), chunk, *scales)
    assert_codes(matmul(a, b, unit="sm90", promote_every=every), expected)
    assert_codes(matmul(a.codes, b, unit="sm90", promote_every=every, scale_a=scales[0]), expected)


def test_a_tensor_scale_multiplies_the_scales():
    ones = np.ones((1, 32), E4M3)
    a = f8.QuantizedArray(ones, np.array([[3]], E4M3), 32, tensor_scale=0.5)
    assert matmul(a, ones.T, unit="sm90") == 48


A, B = np.ones((2, 256), E4M3), np.ones((256, 3), E4M3)
IN_BLOCKS = f8.quantize(np.ones((2, 256)), E4M3, block=(1, 128))
CHOICES = "gfx12, gfx940, gfx942, sm100_mma_sync, sm100_tcgen05, sm89, sm90"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"unit": "sm100"}, f"one of {CHOICES}, not 'sm100'"),
        ({"unit": "gfx950"}, CHOICES),
        ({"unit": ["sm90"]}, CHOICES),
        ({"unit": "gfx940"}, "a must be fp8_e4m3fnuz or fp8_e5m2fnuz .* gfx940, not fp8_e4m3fn"),
        ({"b": B.view(np.uint8)}, "b must be fp8_e4m3fn or fp8_e5m2 .* not uint8"),
        ({"b": [[1.0]]}, "not float64"),
        ({"a": f8.quantize(np.ones((2, 256)), "mxfp4")}, "not fp4_e2m1fn"),
        ({"a": A[0]}, r"a must be a matrix, not .* \(256,\)"),
        ({"b": B[None]}, "b must be a matrix"),
        ({"b": B.T}, r"\(2, 256\) and \(3, 256\)"),
        ({"c": np.ones(2)}, r"c must broadcast to \(M, N\), which is \(2, 3\)"),
        ({"c": np.ones((1, 2, 3))}, "c must broadcast"),
        *(({"promote_every": bad}, "multiple of 32") for bad in (0, -32, 48, 32.0, True, "32")),
        ({"scale_a": np.ones(2)}, "scale_a is a vector"),
        ({"scale_b": [1.0]}, "scale_b is a vector"),
        ({"scale_a": np.ones((2, 2))}, r"\(M, G\), which is \(2, 1\)"),
        ({"scale_b": np.ones((3, 2)), "promote_every": 128}, r"\(G, N\), which is \(2, 3\)"),
        ({"scale_b": np.ones((1, 1, 1))}, "scale_b must broadcast"),
        ({"a": IN_BLOCKS, "promote_every": 128, "scale_a": 1}, "has its own scales"),
        ({"a": IN_BLOCKS}, r"two blocks of a, whose block is \(1, 128\)"),
        ({"a": IN_BLOCKS, "promote_every": 96}, "promote_every must divide 128"),
        ({"b": f8.quantize(np.ones((256, 3)), "mxfp8")}, r"b, whose block is \(1, 32\)"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(ValueError, match=message):
        matmul(**{"a": A, "b": B, "unit": "sm90"} | changes)


@pytest.mark.parametrize("name", ["c", "scale_a", "scale_b"])
@pytest.mark.parametrize("value", [1j, "1"])
def test_numbers_must_be_real(name, value):
    with pytest.raises(TypeError, match="expected"):
        matmul(A, B, unit="sm90", **{name: value})


def test_the_records_of_the_units():
    units = f8.mma.units()
    assert units.keys() == RULES.keys() and units["gfx942"] is units["gfx940"]
    for name, unit in units.items():
        rule = RULES[name]
        assert (unit.name, unit.formats) == (name, tuple(spec.dtype for spec in rule.specs))
        found = unit.step, unit.product_bits, unit.accumulator_bits, unit.accumulator_reach
        assert (*found, unit.sum_bits, unit.nan) == (*rule[1:6], rule.nan)
        assert unit.instruction and unit.evidence
        with pytest.raises(dataclasses.FrozenInstanceError):
            unit.step = 1
    units.clear()
    assert f8.mma.units().keys() == RULES.keys()
