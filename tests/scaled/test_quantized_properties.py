"""Each method of QuantizedArray answers as its values do once they are dequantized to float64."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
import reference_blocks
import reference_scales as reference
from fp8ufuncs._scaled import indexing
from fp8ufuncs._scaled.flat import FlatArray
from fp8ufuncs._scaled.packed import PackedCodes
from reference import NARROW_SPECS, widen
from reference_blocks import E4M3, NAMED, assert_as_expected, assert_same
from reference_scales import SCALE_DTYPES, SIGNED, WIDE, spec_of
from support import assert_codes, assert_values, cast, quietly

generators = st.integers(0, 2**32).map(np.random.default_rng)
often = settings(max_examples=200)
specs = st.sampled_from(SIGNED) | st.sampled_from(list(NARROW_SPECS.values()))


@st.composite
def quantized_arrays(draw, least_axes=0, least_size=0, largest_exponent=90):
    """Of any codes, blocks and layout, with scales from all over their type's range."""
    rng, spec = draw(generators), draw(specs)
    shape = draw(arrays.array_shapes(min_dims=least_axes, max_dims=3, min_side=least_size))
    shape = (*shape[:-1], shape[-1] * draw(st.sampled_from([1, 23, 32]))) if shape else shape
    block = [draw(st.sampled_from([1, 2, 16, 32, max(size, 1)])) for size in shape]
    is_used = np.isfinite(spec.values) | (draw(st.integers(0, 3)) == 0)
    codes = np.asarray(
        rng.choice(spec.all_bytes[is_used], shape), order=draw(st.sampled_from("CF"))
    )
    dtype = draw(st.sampled_from([*SCALE_DTYPES, E4M3]))
    reach = 4 if dtype in (np.float16, E4M3) else largest_exponent
    counts = [-(-size // length) for size, length in zip(shape, block, strict=True)]
    scales = rng.uniform(1, 4, counts) * 2.0 ** draw(st.sampled_from([-reach, 0, reach]))
    if not spec.has_nan and draw(st.integers(0, 3)) == 0:
        scales = np.where(rng.random(counts) < 0.2, np.nan, scales)
    tensor_scale = rng.uniform(0.1, 1) if dtype is E4M3 or rng.random() < 0.1 else None
    given = codes
    if spec.bits < 8 and codes.ndim > 1 and draw(st.booleans()):  # as in a gpt-oss model
        given = PackedCodes.of(FlatArray(codes.mT)).swapped()
    qa = f8.QuantizedArray(given, np.asarray(scales).astype(dtype), block, tensor_scale)
    assert_codes(qa.codes, spec.code_in(codes))
    assert qa.tensor_scale == (tensor_scale and np.float32(tensor_scale))
    return qa


def as_float32(qa):
    return cast(np.asarray(reference.values(qa)), np.float32)


def test_every_public_method_has_a_property():
    tested = {"dequantize", "requantize", "codes", "scales", "block"}
    tested |= {"shape", "ndim", "size", "nbytes", "packed", "tensor_scale"}
    assert {name for name in dir(f8.QuantizedArray) if name[0] != "_"} == tested


@often
@given(quantized_arrays(), st.sampled_from(WIDE))
def test_dequantize(small_pieces, qa, wide):
    expected = reference.values(qa) if wide is np.float64 else cast(as_float32(qa), wide)
    assert_values(quietly(qa.dequantize, wide), expected)
    out = np.empty(qa.shape[::-1], wide).T
    assert_values(quietly(qa.dequantize, wide, out), expected)


@often
@given(quantized_arrays())
def test_attributes_and_copies(small_pieces, qa):
    values = np.asarray(reference.values(qa))
    assert (qa.shape, qa.ndim, qa.size) == (values.shape, values.ndim, values.size)
    stream = reference_blocks.packed(qa.codes, spec_of(qa.codes.dtype).bits)
    assert_codes(np.atleast_1d(qa.packed), stream)
    # Swapped codes are padded along the axis that is last in their stream.
    padding = 0 if not qa._is_swapped else qa._storage.size - stream.size
    assert qa.nbytes == stream.size + padding + qa.scales.nbytes + 4 * bool(qa.tensor_scale)
    assert qa.size != 1 or bool(qa) == bool(values)
    for again in (copy.deepcopy(qa), pickle.loads(pickle.dumps(qa))):
        assert_same(again, qa)


@often
@given(quantized_arrays(least_size=1, largest_exponent=30), generators)
def test_error_report(small_pieces, qa, rng):
    values = as_float32(qa)
    x = np.asarray(np.nan_to_num(values, posinf=0, neginf=0) * rng.uniform(0.5, 1.5, qa.shape))
    found, expected = f8.error_report(x, qa), f8.error_report(x, values)
    for field in ("size", "snr_db", "max_error", "rms_error", "flushed", "nonfinite"):
        assert getattr(found, field) == pytest.approx(getattr(expected, field), nan_ok=True)


@given(quantized_arrays(least_axes=1))
def test_iteration(qa):
    values = as_float32(qa)
    assert len(qa) == len(values)
    assert_values(np.reshape(list(qa), qa.shape), values)
    assert_values(np.reshape(list(reversed(qa)), qa.shape), values[::-1])


@often
@given(quantized_arrays(least_axes=1, least_size=1), st.data())
def test_indexing(monkeypatch, qa, data):
    monkeypatch.setattr(indexing, "_LOOKED_UP_AT_ONCE", 50)
    keys = [
        arrays.basic_indices(qa.shape, allow_newaxis=True),
        arrays.integer_array_indices(qa.shape),
        arrays.integer_array_indices(qa.shape[:1]).map(lambda key: key[0]),
        arrays.integer_array_indices(qa.shape[:1]).map(lambda key: (*key, ...)),
        arrays.arrays(bool, st.sampled_from([qa.shape, qa.shape[:1]])),
    ]
    key = data.draw(st.one_of(keys))
    assert_array_equal(qa[key], as_float32(qa)[key], strict=True)


@pytest.mark.slow
@settings(max_examples=400)
@given(
    quantized_arrays(least_axes=1),
    st.sampled_from([np.float32, np.float32, np.float64, np.complex64, np.complex128]),
    st.sampled_from([(), (3,)]),
    st.sampled_from([-140, -120, 0, 120]),
    generators,
)
def test_products(target, qa, dtype, columns, exponent, rng):
    other = (rng.standard_normal((qa.shape[-1], *columns)) * 2.0**exponent).astype(dtype)
    values, limits = reference.values(qa), np.finfo(dtype)
    with np.errstate(all="ignore"):
        found = qa @ other
        expected, reach = values @ widen(other.real), np.abs(values) @ np.abs(widen(other.real))
        tolerance = (reach * limits.eps + limits.smallest_subnormal) * (qa.shape[-1] + 2)
        is_close = np.abs(found - expected) <= tolerance
    assert (found.dtype, found.shape) == (dtype, expected.shape)
    assert np.all(is_close | ~(reach < limits.max))
    assert not np.any(np.isfinite(found) & ~np.isfinite(expected))


@often
@given(quantized_arrays(largest_exponent=60), specs)
def test_requantize(small_pieces, qa, spec):
    values = np.asarray(reference.values(qa))
    try:
        again = qa.requantize(spec.dtype)
    except OverflowError:
        assert qa.scales.dtype == np.float16
        return
    assert (again.codes.dtype, again.scales.dtype) == (spec.dtype, qa.scales.dtype)
    found, finite = np.asarray(reference.values(again)), np.isfinite(values)
    if not spec.has_nan:
        lost = reference_blocks.sums(np.asarray(~finite, int), qa.block) if qa.size else 0
        finite = reference.spread(lost == 0, qa.block, qa.shape) if qa.size else finite
    assert_array_equal(np.isfinite(found), finite)
    # One rounding of a code is allowed, and a peak may be clipped by the rounding of its scale.
    least = reference.scale_of_each_item(again) * spec.magnitudes[1]
    precision = max(2.0**-spec.mantissa_bits, 2**-3 * (qa.scales.dtype == E4M3))
    tolerance = np.maximum(np.abs(values) * precision, least) * 0.501
    assert np.all(np.abs(found[finite] - values[finite]) <= tolerance[finite])
    source = spec_of(qa.codes.dtype)
    if source.bits < 8 and np.isin(source.values, spec.values).all():
        assert_array_equal(found, values)
        assert_codes(again.scales, qa.scales)


@often
@given(quantized_arrays(1, 1, 60), st.sampled_from(list(NAMED)), st.booleans())
def test_requantize_to_a_named_scheme(small_pieces, qa, name, search):
    again, values = qa.requantize(name, search=search), as_float32(qa)
    if (again.block, again.scales.dtype) == (qa.block, qa.scales.dtype) and np.array_equal(
        again.dequantize(), values, equal_nan=True
    ):
        assert again.codes.dtype == reference_blocks.spec_named(name).dtype
        return
    options = {"search": search, "scale_rounding": None if name == "nvfp4" else "ceil"}
    assert_as_expected(again, reference_blocks.quantize(values, name, **options))
