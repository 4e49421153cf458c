"""Each method of QuantizedArray answers as its values do once they are dequantized to float64."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal
from quantized_arrays import as_float32, generators, quantized_arrays, specs

import fp8ufuncs as f8
import reference_blocks
import reference_scales as reference
from fp8ufuncs._scaled import indexing
from reference import widen
from reference_blocks import E4M3, NAMED, assert_as_expected, assert_same
from reference_scales import WIDE, spec_of
from support import assert_codes, assert_values, cast, quietly

often = settings(max_examples=200)


def test_every_public_method_has_a_property():
    tested = {"dequantize", "requantize", "codes", "scales", "block"}
    tested |= {"shape", "ndim", "size", "nbytes", "packed", "tensor_scale", "dtype"}
    tested |= {"T", "transpose", "reshape", "slice"}  # in test_quantized_shapes.py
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
    assert qa.dtype == qa.codes.dtype
    stream = reference_blocks.packed(qa.codes, spec_of(qa.codes.dtype).bits)
    assert_codes(np.atleast_1d(qa.packed), stream)
    # Swapped codes are padded along the axis that is last in their stream.
    padding = 0 if not qa._is_swapped else qa._codes.stream.size - stream.size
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
