"""Scaled quantization in plain NumPy, with a full-size array for everything."""

import ml_dtypes
import numpy as np

import fp8ufuncs as f8
from reference import ALL_SPECS, SPECS, widen

SIGNED = [spec for spec in SPECS.values() if spec.signed]
WIDE = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
SCALE_DTYPES = [np.float32, ml_dtypes.bfloat16, np.float16, f8.fp8_e8m0fnu]
FLOAT32_MAX = float(np.finfo(np.float32).max)


def spread(scales, block, shape):
    for axis, (length, size) in enumerate(zip(block, shape, strict=True)):
        scales = scales.take(np.arange(size) // length, axis)
    return scales


def peaks(x, block):
    x = widen(x)
    found = np.where(np.isfinite(x), np.abs(x), 0)
    for axis, length in enumerate(block):
        found = np.maximum.reduceat(found, np.arange(0, x.shape[axis], length), axis)
    return found


def scales(x, block, largest, dtype=np.float32, rounding="floor"):
    """As float32."""
    peak = peaks(x, block)
    if dtype is f8.fp8_e8m0fnu:
        exponent = np.frexp(peak)[1] - np.frexp(largest)[1]
        exponent += (rounding == "ceil") & (peak > np.ldexp(float(largest), exponent))
        found = np.ldexp(1.0, np.maximum(exponent, -127))
    else:
        found = (peak.astype(np.float32) / np.float32(largest)).astype(dtype)
        found = np.maximum(found, ml_dtypes.finfo(dtype).smallest_normal)
    return np.where(peak == 0, 1, widen(found)).astype(np.float32)


def quotients(x, scales, block):
    working = np.float64 if x.dtype == np.float64 else np.float32
    with np.errstate(all="ignore"):
        return x.astype(working) / spread(scales, block, x.shape).astype(working)


def codes(x, spec, scales, block, max_value=np.inf):
    scaled = quotients(x, scales, block)
    limit = spec.values[spec.values <= min(max_value, spec.largest)].max()
    clipped = np.clip(scaled, -limit, limit)
    return np.where(np.isfinite(widen(x)), spec.round(clipped), spec.round(scaled))


def spec_of(dtype):
    return ALL_SPECS[np.dtype(dtype).name.partition("_")[2]]


def scale_of_each_item(qa):
    both = qa.scales if qa.tensor_scale is None else qa.scales.astype("f4") * qa.tensor_scale
    return spread(widen(both), qa.block, qa.shape)


def values(qa):
    """Exact, as float64."""
    return spec_of(qa.codes.dtype).decode(qa.codes) * scale_of_each_item(qa)


def errors(x, qa):
    limits = scale_of_each_item(qa) * spec_of(qa.codes.dtype).largest * (1 + 2**-22)
    x, restored = widen(x), widen(values(qa).astype(np.float32))
    finite = np.isfinite(x) & np.isfinite(restored)
    size, x, restored = x.size, x[finite], restored[finite]
    return {
        "size": size,
        "snr_db": 10 * np.log10(np.sum(x**2) / np.sum((x - restored) ** 2)),
        "max_error": np.abs(x - restored).max(),
        "rms_error": np.sqrt(np.mean((x - restored) ** 2)),
        "saturated": np.sum(np.abs(x) > limits[finite]),
        "flushed": np.sum((restored == 0) & (x != 0)),
        "nonfinite": size - x.size,
    }


def awkward(rng, shape, dtype=np.float32):
    """Values of many sizes, among them zeros, NaN and Inf."""
    x = np.array(rng.standard_normal(shape) * 2.0 ** rng.integers(-16, 6, shape))
    specials = [0.0, -0.0, np.nan, np.inf, -np.inf]
    x.flat[rng.integers(0, x.size, 1 + x.size // 40)] = rng.choice(specials, 1 + x.size // 40)
    return x.astype(dtype)
