"""Strategies that draw QuantizedArrays of every kind."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import fp8ufuncs as f8
import reference_scales as reference
from fp8ufuncs._scaled.flat import FlatArray
from fp8ufuncs._scaled.packed import PackedCodes
from reference import NARROW_SPECS
from reference_blocks import E4M3
from reference_scales import SCALE_DTYPES, SIGNED
from support import assert_codes, cast

generators = st.integers(0, 2**32).map(np.random.default_rng)
specs = st.sampled_from(SIGNED) | st.sampled_from(list(NARROW_SPECS.values()))


@st.composite
def quantized_arrays(draw, least_axes=0, least_size=0, largest_exponent=90, shape=None):
    """Draws any codes, blocks and layout, with scales from the whole range of their type."""
    rng, spec = draw(generators), draw(specs)
    if shape is None:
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
