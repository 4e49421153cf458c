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
import reference_scales as reference
from reference import widen
from reference_scales import SCALE_DTYPES, SIGNED, WIDE
from support import assert_values, cast, quietly

generators = st.integers(0, 2**32).map(np.random.default_rng)
often = settings(max_examples=150)


@st.composite
def quantized_arrays(draw, least_axes=0, least_size=0, largest_exponent=90):
    """Of any codes, blocks and layout, with scales from all over their type's range."""
    rng, spec = draw(generators), draw(st.sampled_from(SIGNED))
    shape = draw(arrays.array_shapes(min_dims=least_axes, max_dims=3, min_side=least_size))
    shape = (*shape[:-1], shape[-1] * draw(st.sampled_from([1, 23]))) if shape else shape
    block = [draw(st.sampled_from([1, 2, 32, max(size, 1)])) for size in shape]
    is_used = np.isfinite(spec.values) | (draw(st.integers(0, 3)) == 0)
    codes = np.asarray(
        rng.choice(spec.all_codes[is_used], shape), order=draw(st.sampled_from("CF"))
    )
    dtype = draw(st.sampled_from(SCALE_DTYPES))
    reach = 4 if dtype is np.float16 else largest_exponent
    counts = [-(-size // length) for size, length in zip(shape, block, strict=True)]
    scales = rng.uniform(1, 4, counts) * 2.0 ** draw(st.sampled_from([-reach, 0, reach]))
    return f8.QuantizedArray(codes, np.asarray(scales).astype(dtype), block)


def as_float32(qa):
    return cast(np.asarray(reference.values(qa)), np.float32)


def test_every_public_method_has_a_property():
    tested = {"dequantize", "requantize", "codes", "scales", "block"}
    tested |= {"shape", "ndim", "size", "nbytes"}
    assert {name for name in dir(f8.QuantizedArray) if name[0] != "_"} == tested


@often
@given(quantized_arrays(), st.sampled_from(WIDE))
def test_dequantize(small_pieces, qa, wide):
    expected = reference.values(qa) if wide is np.float64 else cast(as_float32(qa), wide)
    assert_values(quietly(qa.dequantize, wide), expected)


@given(quantized_arrays())
def test_attributes_and_copies(qa):
    values = np.asarray(reference.values(qa))
    assert (qa.shape, qa.ndim, qa.size) == (values.shape, values.ndim, values.size)
    assert qa.nbytes == values.size + qa.scales.nbytes
    assert qa.size != 1 or bool(qa) == bool(values)
    for again in (copy.deepcopy(qa), pickle.loads(pickle.dumps(qa))):
        assert_values(reference.values(again), values)


@given(quantized_arrays(least_axes=1))
def test_iteration(qa):
    values = as_float32(qa)
    assert len(qa) == len(values)
    assert_values(np.reshape(list(qa), qa.shape), values)
    assert_values(np.reshape(list(reversed(qa)), qa.shape), values[::-1])


@often
@given(quantized_arrays(least_axes=1, least_size=1), st.data())
def test_indexing(qa, data):
    keys = [
        arrays.basic_indices(qa.shape, allow_newaxis=True),
        arrays.integer_array_indices(qa.shape),
        arrays.integer_array_indices(qa.shape[:1]).map(lambda key: key[0]),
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
@given(quantized_arrays(largest_exponent=60), st.sampled_from(SIGNED))
def test_requantize(small_pieces, qa, spec):
    values = np.asarray(reference.values(qa))
    try:
        again = qa.requantize(spec.dtype)
    except OverflowError:
        assert qa.scales.dtype == np.float16
        return
    assert (again.codes.dtype, again.scales.dtype) == (spec.dtype, qa.scales.dtype)
    found, finite = np.asarray(reference.values(again)), np.isfinite(values)
    assert_array_equal(np.isfinite(found), finite)
    # One rounding of a code is allowed, and a peak may be clipped by the rounding of its scale.
    least = reference.spread(widen(again.scales), again.block, again.shape) * spec.magnitudes[1]
    tolerance = np.maximum(np.abs(values) * np.finfo(spec.dtype).eps.item(), least) * 0.501
    assert np.all(np.abs(found[finite] - values[finite]) <= tolerance[finite])
