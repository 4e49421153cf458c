import copy
import dataclasses
import math
import operator
import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fp8ufuncs as f8
import reference_scales as reference
from reference import SPECS, bits, widen
from reference_scales import SCALE_DTYPES, SIGNED, WIDE, awkward
from support import assert_codes, assert_values, cast, quietly

E4M3, FNUZ = f8.fp8_e4m3fn, f8.fp8_e4m3fnuz
BLOCKS = [(23, 131), (1, 131), (4, 131), (23, 1), (8, 16), (1, 32), (8, 64)]
signed = pytest.mark.parametrize("spec", SIGNED, ids=lambda spec: spec.suffix)


def every_code(spec, scales):
    return f8.QuantizedArray(np.tile(spec.all_codes, (len(scales), 1)), scales[:, None], (256,))


@signed
@pytest.mark.parametrize("wide", WIDE)
@pytest.mark.parametrize("length", [256, 255])
def test_dequantize_every_code(target, rng, spec, wide, length):
    scales = (rng.uniform(1, 2, 270) * 2.0 ** np.arange(-143, 127)).astype(np.float32)
    qa = f8.QuantizedArray(np.resize(spec.all_codes, 270 * length), scales, length)
    exact = reference.values(qa)
    expected = exact if wide is np.float64 else cast(cast(exact, np.float32), wide)
    found = quietly(qa.dequantize, wide)
    assert found.dtype == wide
    assert_values(found, expected)


@signed
@pytest.mark.parametrize("length", [256, 32, 3])
def test_tiny_scales_give_exact_subnormals(target, rng, spec, length):
    codes, shape = np.tile(spec.all_codes, (400, 1)), (400, -(-256 // length))
    scales = np.float32(rng.standard_normal(shape) * 2.0 ** rng.integers(-152, -95, shape))
    qa = f8.QuantizedArray(codes, scales, length)
    expected = cast(quietly(reference.values, qa), np.float32)
    assert_values(qa.dequantize(), expected)
    assert_values(qa.dequantize(WIDE[1]), cast(expected, WIDE[1]))
    report = f8.error_report(expected, qa)
    assert (report.max_error, report.nonfinite) == (0, np.count_nonzero(~np.isfinite(expected)))


@pytest.mark.parametrize("block", [(1, 256), (4, 64), (1, 5)])
@pytest.mark.parametrize("shape", [(256,), (256, 3)])
@pytest.mark.parametrize(("scale", "factor"), [(-140, 0), (0, -140), (-135, 120), (100, -140)])
def test_products_with_subnormal_factors(target, rng, block, shape, scale, factor):
    """Small whole numbers keep every sum exact."""
    codes = rng.integers(-4, 5, (9, 256)).astype(E4M3)
    scales = np.full((-(-9 // block[0]), -(-256 // block[1])), 2.0**scale, np.float32)
    qa, right = f8.QuantizedArray(codes, scales, block), rng.integers(-4, 5, shape) * 2.0**factor
    assert_array_equal(
        qa @ np.float32(right), np.float32(reference.values(qa) @ right), strict=True
    )


@pytest.mark.parametrize("wide", WIDE)
def test_error_report_of_long_finite_rows(target, rng, wide):
    x = (rng.standard_normal((3, 6400)) * 2.0 ** rng.integers(-20, 3, 6400)).astype(wide)
    x[2, 5000] = np.nan
    qa = f8.quantize(x, E4M3, block=32, scale_dtype=f8.fp8_e8m0fnu)
    found = dataclasses.asdict(f8.error_report(x, qa))
    assert found == pytest.approx(reference.errors(x, qa), rel=1e-12)
    assert found["flushed"] and found["saturated"]


@pytest.mark.parametrize(("wide", "scale"), [*zip(WIDE[:3], [147, 7.59e35, 8e35], strict=True)])
def test_dequantize_warns_of_overflow_alone(target, wide, scale):
    with pytest.warns(RuntimeWarning, match="overflow"):
        every_code(SPECS["e4m3fn"], np.float32([scale])).dequantize(wide)
    assert np.isinf(every_code(SPECS["e5m2"], np.float32([1])).dequantize(wide)).sum() == 2


def test_dequantize_into_any_array(small_pieces, rng):
    qa = f8.quantize(awkward(rng, (23, 131)), E4M3, block=(8, 16))
    for out in (np.empty((131, 23), "f4").T, np.empty((23, 262), "f4")[::-1, ::2]):
        assert qa.dequantize(out=out) is out
        assert_values(out, qa.dequantize())
    assert_values(qa.dequantize(">f4"), qa.dequantize())
    with pytest.raises(TypeError, match="dtype float32"):
        qa.dequantize(out=np.empty(qa.shape))
    with pytest.raises(TypeError, match="float16, bfloat16"):
        qa.dequantize(int)


def test_dequantize_over_its_own_codes():
    out = np.zeros(9000, np.float32)
    codes = out.view(E4M3)[:9000]
    codes[:] = 3
    assert (f8.QuantizedArray(codes, [2.0], (9000,)).dequantize(out=out) == 6).all()


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize(
    "key",
    [
        *[3, -1, np.uint8(7), np.s_[5:19], np.s_[::-3], np.s_[9:2], [], [22, -23, 4, 4]],
        *[np.array([[1, 2], [20, 3]]), np.arange(23) % 3 == 0, np.eye(23, 131, dtype=bool)],
        *[(3, 100), np.s_[2:9, -40:], np.s_[..., 5], ([1, 9], [130, 0]), None, ..., (), True],
    ],
)
def test_indexing(rng, block, key):
    qa = f8.quantize(awkward(rng, (23, 131)), E4M3, block=block)
    found, expected = qa[key], qa.dequantize()[key]
    assert type(found) is type(expected)
    assert_array_equal(found, expected, strict=True)


def test_it_is_a_sequence_of_rows_but_no_array():
    qa = f8.quantize([3.5, 7], E4M3)
    assert (list(qa), len(qa), qa.shape, qa.ndim, qa.size) == ([3.5, 7], 2, (2,), 1, 2)
    assert qa.nbytes == 6
    assert f8.quantize(3.5, E4M3)[()] == 3.5
    assert repr(qa) == "<QuantizedArray of fp8_e4m3fn, shape=(2,), block=(2,), float32 scales>"
    for use in (np.asarray, np.mean, lambda qa: f8.quantize(qa, E4M3)):
        with pytest.raises(TypeError, match="dequantize"):
            use(qa)


@pytest.mark.parametrize("scale_dtype", SCALE_DTYPES)
def test_pickles(rng, scale_dtype):
    x = awkward(rng, (5, 70))
    qa = f8.quantize(x, E4M3, block=(2, 32), scale_dtype=scale_dtype)
    report = f8.error_report(x, qa)
    assert b"_scaled" not in pickle.dumps([qa, report])
    assert pickle.loads(pickle.dumps(report)) == report
    for again in (pickle.loads(pickle.dumps(qa)), copy.deepcopy(qa)):
        assert (again.block, again.scales.dtype) == ((2, 32), scale_dtype)
        assert_values(again.dequantize(), qa.dequantize())


def test_making_one_from_parts():
    codes = np.ones((4, 6), ml_dtypes.float8_e4m3fn)
    qa = f8.QuantizedArray(codes, np.full((4, 2), 0.5, ">f8"), (4,))
    assert (qa.codes.dtype, qa.scales.dtype, qa.block) == (E4M3, np.float32, (1, 4))
    assert np.shares_memory(qa.codes, codes)
    with pytest.raises(ValueError, match=r"shape \(4, 1\) .* not \(4,\)"):
        f8.QuantizedArray(codes, np.ones(4), (6,))
    with pytest.raises(TypeError, match="expected an fp8 dtype"):
        f8.QuantizedArray(bits(codes), np.ones((4, 1)), (6,))
    with pytest.raises(TypeError, match="not uint8"):
        f8.QuantizedArray(codes, np.ones((4, 1), np.uint8), (6,))


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("shape", [(131,), (131, 3)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, E4M3, np.complex64])
def test_products(target, rng, block, shape, dtype):
    qa = f8.quantize(rng.standard_normal((23, 131)) * rng.random((23, 1)), E4M3, block=block)
    other = rng.standard_normal(shape).astype(dtype)
    found = qa @ other
    assert found.dtype == np.result_type(dtype, np.float32)
    tolerance = 1e-12 if dtype is np.float64 else 2e-5
    assert_allclose(found, reference.values(qa) @ other.astype(complex), atol=tolerance)


@pytest.mark.parametrize("shape", [(300,), (2, 5, 300), (40, 7), (0, 4), (4, 0)])
@pytest.mark.parametrize("length", [3, 300])
@pytest.mark.parametrize("columns", [(), (2,)])
def test_products_of_other_shapes(small_pieces, rng, shape, length, columns):
    qa = f8.quantize(rng.standard_normal(shape), E4M3, block=(2, length)[-len(shape) :])
    other = rng.standard_normal((2 * shape[-1], *columns), np.float32)[::2]
    assert_allclose(qa @ other, qa.dequantize() @ other, atol=3e-5, strict=True)


@pytest.mark.parametrize("block", [(1, 99), (2, 8)])
def test_a_nan_spoils_only_its_row_of_a_product(target, block):
    x = np.ones((3, 99))
    x[1, 98] = np.nan
    qa = f8.quantize(x, E4M3, block=block)
    assert_allclose(qa @ np.ones(99, np.float32), [99, np.nan, 99], rtol=1e-5)
    with pytest.raises(ValueError, match=r"\(3, 99\) and \(3,\)"):
        qa @ np.ones(3)


@pytest.mark.parametrize(
    ("source", "result"),
    [("e4m3fn", "e4m3fnuz"), ("e5m2", "e5m2fnuz"), ("e4m3", "e4m3fn"), ("e4m3b11fnuz", "e4m3fnuz")],
)
@pytest.mark.parametrize("scale_dtype", SCALE_DTYPES)
def test_exact_requantizing(target, source, result, scale_dtype):
    qa = every_code(SPECS[source], np.array([0.003, 1, 77]).astype(scale_dtype))
    again = qa.requantize(SPECS[result].dtype)
    assert (again.codes.dtype, again.scales.dtype) == (SPECS[result].dtype, scale_dtype)
    values = reference.values(qa)
    assert_array_equal(reference.values(again), np.where(np.isinf(values), np.nan, values))


def test_requantizing_to_fnuz_changes_three_bytes():
    again = every_code(SPECS["e4m3fn"], np.float32([3])).requantize(FNUZ)
    expected = np.arange(256, dtype=np.uint8)
    expected[[0x80, 0x7F, 0xFF]] = 0, 0x80, 0x80
    assert_codes(again.codes[0], expected)
    assert again.scales.item() == 6
    with pytest.raises(OverflowError, match=r"2 times as large.*dequantize first"):
        every_code(SPECS["e4m3fn"], np.float16([40000])).requantize(FNUZ)


@pytest.mark.parametrize("dtype", [E4M3, f8.fp8_e5m2])
def test_other_requantizing_rounds_again(small_pieces, rng, dtype):
    qa = f8.quantize(awkward(rng, (23, 131)), FNUZ, block=(8, 16))
    expected = f8.quantize(qa.dequantize(), dtype, block=(8, 16))
    assert_values(qa.requantize(dtype).dequantize(), expected.dequantize())


@pytest.mark.parametrize("wide", WIDE)
@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("scale_dtype", [np.float32, f8.fp8_e8m0fnu])
@pytest.mark.parametrize("order", "CF")
def test_error_report(target, rng, wide, block, scale_dtype, order):
    x = np.asarray(awkward(rng, (23, 131), wide), order=order)
    qa = f8.quantize(x, E4M3, block=block, scale_dtype=scale_dtype)
    found = dataclasses.asdict(f8.error_report(x, qa))
    assert found == pytest.approx(reference.errors(x, qa), rel=1e-12)


def test_error_report_counts(small_pieces):
    x = np.tile([1000, -449, 448, 1e-9, -0.0, np.nan, np.inf], 100)
    qa = f8.quantize(x, E4M3, scales=[1])
    expected = {"max_error": 552, "saturated": 200, "flushed": 100, "nonfinite": 200}
    for quantized in (qa, qa.codes):
        assert dataclasses.asdict(f8.error_report(x, quantized)).items() >= expected.items()
    plain = dataclasses.asdict(f8.error_report(x, qa.dequantize()))
    assert plain == pytest.approx(reference.errors(x, qa) | {"saturated": 0})


@pytest.mark.parametrize("block", [8, 32, 64, 4160])
@pytest.mark.parametrize("exponents", [(-149, -128), (-140, 117), (-20, 20), (110, 127)])
def test_saturation_is_counted_from_the_first_float32_past_the_limit(target, rng, block, exponents):
    shape = (6, 4160 // block)
    scales = np.float32(rng.choice([-1, 1], shape) * 2 ** rng.uniform(*exponents, shape))
    limits = np.abs(widen(scales)).repeat(block, 1) * 448 * (1 + 2**-24)
    nearest = np.float32(np.minimum(limits, 3e38)).view(np.int32)
    sizes = (nearest + rng.integers(-2, 3, nearest.shape, np.int32)).view(np.float32)
    x = sizes * rng.choice(np.float32([-1, 1]), sizes.shape)
    report = f8.error_report(x, f8.QuantizedArray(np.zeros(x.shape, E4M3), scales, (1, block)))
    assert (report.saturated, report.flushed) == (np.sum(sizes > limits), x.size)


@pytest.mark.parametrize("size", [1e-300, 1e-170, 1e200])
def test_error_report_beyond_float32(size):
    x = np.array([3, 4, 0, 0]) * size
    report = f8.error_report(x, f8.quantize(x, E4M3, scales=[1]))
    assert (report.snr_db, report.rms_error / size) == pytest.approx((0, 2.5))


def test_error_report_without_error():
    x = widen([0, 448])
    assert f8.error_report(x, x.astype(E4M3)) == f8.ErrorReport(2, math.inf, 0, 0, 0, 0, 0)
    with pytest.raises(ValueError, match=r"\(2,\) and \(1, 2\) differ: only arrays of the same"):
        f8.error_report(x, f8.quantize([x], E4M3))


@pytest.mark.parametrize("x", [[1000, 2000], [np.nan], [np.inf, np.nan]])
def test_error_report_when_nothing_can_be_compared(x):
    x = np.float32(x)
    for quantized in (cast(x, E4M3), np.full_like(x, np.nan)):
        report = f8.error_report(x, quantized)
        assert math.isnan(report.snr_db) and report.nonfinite == x.size
    assert f8.error_report(x[:0], x[:0]).snr_db == math.inf


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_error_report_sees_the_low_bits_of_long_integers(dtype):
    x = np.array([2**60 + 3, 2**60], dtype)
    rounded = np.full(2, 2**60, dtype)
    for other in (rounded, rounded.astype(float), f8.quantize(rounded, E4M3, scales=[2**60])):
        assert f8.error_report(x, other).max_error == 3
    assert f8.error_report(rounded, x).max_error == 3
    assert f8.error_report(x, x).snr_db == math.inf


def test_requantizing_powers_of_two_clips_only_on_request():
    qa = f8.quantize(np.float32([240, 1]), FNUZ, block=32, scale_dtype=f8.fp8_e8m0fnu)
    assert qa.requantize(E4M3).dequantize().tolist() == [240, 1]
    assert qa.requantize(E4M3, scale_rounding="floor").dequantize().tolist() == [224, 1]
    for dtype in (E4M3, FNUZ):
        with pytest.raises(ValueError, match="only for scale_dtype"):
            f8.quantize([1], E4M3).requantize(dtype, scale_rounding="ceil")


@pytest.mark.parametrize(("value", "factor"), [(1e-3, 1e36), (1e30, 1e-44), (1e30, 1e-38)])
@pytest.mark.parametrize("shape", [(4,), (4, 3)])
def test_products_near_the_ends_of_float32(target, value, factor, shape):
    scales = np.float32([[value / 448], [value * 512]])
    qa = f8.QuantizedArray(np.repeat([[448], [2**-9]], 4, 1).astype(E4M3), scales, 4)
    other = np.full(shape, factor, np.float32)
    assert_allclose(qa @ other, reference.values(qa) @ widen(other), rtol=1e-6)


def test_comparisons_are_refused_rather_than_false():
    qa = f8.quantize([3.5, 7], E4M3)
    for other in (copy.copy(qa), qa.dequantize(), [3.5, 7], 3.5, np.float32(7)):
        for compare in (operator.eq, operator.ne, np.array_equal, np.array_equiv):
            for pair in ((qa, other), (other, qa)):
                with pytest.raises(TypeError, match="dequantize"):
                    compare(*pair)
    with pytest.raises(TypeError, match="dequantize"):
        np.array_equal(qa, qa)
    assert qa in {qa} and qa in [None, "weight", qa]


def test_numpy_functions_that_need_no_array_still_work():
    qa = f8.quantize([[3.5, 7]], E4M3)
    assert (np.shape(qa), np.ndim(qa), np.size(qa)) == ((1, 2), 2, 2)
    assert (np.flip(qa).tolist(), np.stack(qa).tolist()) == ([[7, 3.5]], [[3.5, 7]])


def test_one_item_is_as_true_as_its_value():
    assert [bool(f8.quantize(x, E4M3)) for x in (0, [0], 2, [[2]])] == [False, False, True, True]
    with pytest.raises(TypeError):
        iter(f8.quantize(2, E4M3))
