"""The named schemes, packing, the second level and the search, in plain NumPy."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import ml_dtypes
import numpy as np

import fp8ufuncs as f8
from reference import ALL_SPECS, SPECS, Spec, bits, widen
from reference_scales import FLOAT32_MAX, peaks, quotients, spec_of, spread
from support import assert_codes, assert_values

E8M0, E4M3 = f8.fp8_e8m0fnu, f8.fp8_e4m3fn
SCALE_SPECS = {E8M0: SPECS["e8m0fnu"], E4M3: SPECS["e4m3fn"]}
# The format, the length of a block and the type of scale.
NAMED = {
    "mxfp4": ("e2m1fn", 32, E8M0),
    "mxfp6_e2m3": ("e2m3fn", 32, E8M0),
    "mxfp6_e3m2": ("e3m2fn", 32, E8M0),
    "nvfp4": ("e2m1fn", 16, E4M3),
    "mxfp8": ("e4m3fn", 32, E8M0),
    "mxfp8_e5m2": ("e5m2", 32, E8M0),
}
PACKED = list(NAMED)[:4]


def spec_named(name):
    return ALL_SPECS[NAMED[name][0]]


def packed(codes, width):
    """Each row as a stream of bits, with zeros up to a whole byte."""
    rows = np.atleast_1d(bits(codes))
    stream = np.unpackbits(rows[..., None], axis=-1, count=width, bitorder="little")
    stream = stream.reshape(*rows.shape[:-1], rows.shape[-1] * width)
    return np.packbits(stream, axis=-1, bitorder="little")


def sums(items, block):
    for axis, length in enumerate(block):
        items = np.add.reduceat(items, np.arange(0, items.shape[axis], length), axis)
    return items


def squared_errors(x, values, block):
    """For each block, over the items that are finite."""
    with np.errstate(all="ignore"):
        return sums(np.where(np.isfinite(widen(x)), (widen(x) - widen(values)) ** 2, 0), block)


@dataclass(frozen=True)
class Model:
    """Scales are float32 here, whatever type is to hold them."""

    spec: Spec
    block: tuple
    scale_dtype: type
    scale_rounding: str | None
    reach: float
    rounding: str | None
    tensor_scale: np.float32
    arithmetic: str = "divide"
    min_absmax: float = 0

    def peaks(self, x):
        return np.maximum(peaks(x, self.block), float(np.float32(self.min_absmax)))

    def clamped(self, scales):
        ours = SCALE_SPECS.get(self.scale_dtype)
        limits = ml_dtypes.finfo(ours.ml_dtype if ours else self.scale_dtype)
        return np.clip(widen(scales), float(limits.smallest_normal), float(limits.max)).astype("f4")

    def plain_scales(self, x):
        peak, reach = self.peaks(x), np.float32(self.reach)
        if self.scale_dtype is E8M0:
            found = self.powers_of_two(peak)
        elif self.scale_dtype is E4M3:
            found = self.clamped(peak.astype("f4") / (reach * self.tensor_scale))
            found = SPECS["e4m3fn"].decode(SPECS["e4m3fn"].round(found))
        else:
            size = peak.astype("f4")
            others = {
                "multiply_inverted": 1 / (reach / size),
                "reciprocal_twice": size * (1 / reach),
            }
            found = np.asarray(others.get(self.arithmetic, size / reach)).astype(self.scale_dtype)
            is_past = np.isfinite(found) & np.isinf(found.astype("f4") * reach)
            found = np.asarray(bits(found) - is_past).view(found.dtype)
        is_used = ~self.spoiled(x)
        if np.any(is_used & ((peak > FLOAT32_MAX) | (widen(found) > self.clamped(np.inf)))):
            raise OverflowError
        return np.where(peak == 0, np.float32(1), self.clamped(found))

    def powers_of_two(self, peak):
        fraction, exponent = np.frexp(peak)
        if self.scale_rounding == "even":
            exponent = exponent + (fraction >= 1 - 2.0 ** -(self.spec.mantissa_bits + 2))
        scales = np.ldexp(1.0, exponent - math.frexp(self.reach)[1])
        return (
            np.where((self.scale_rounding == "ceil") & (peak > scales * self.reach), 2, 1) * scales
        )

    def spoiled(self, x):
        has_bad = np.asarray(sums(np.asarray(~np.isfinite(widen(x)), int), self.block)) > 0
        return has_bad & (not self.spec.has_nan)

    def candidates(self, plain):
        if self.scale_dtype is E8M0:
            found = [widen(plain) / 2, widen(plain) * 2]
        elif self.scale_dtype is E4M3:
            spec = SPECS["e4m3fn"]
            codes = spec.round(plain).astype(int)
            found = [spec.values[np.minimum(codes + step, 0x7E)] for step in range(-2, 7)]
        else:
            found = [(plain * np.float32(k / 16)).astype(self.scale_dtype) for k in range(8, 32)]
        return map(self.clamped, found)

    def searched_scales(self, x):
        def errors_with(scales):
            return squared_errors(x, self.values(self.codes(x, scales), scales), self.block)

        best = plain = self.plain_scales(x)
        least = errors_with(plain)
        for scales in self.candidates(plain):
            errors = errors_with(scales)
            wins = errors < least * (1 - 2**-16)
            best, least = np.where(wins, scales, best), np.where(wins, errors, least)
        return best

    def values(self, codes, scales):
        both = spread(np.asarray(scales * self.tensor_scale), self.block, codes.shape)
        return self.spec.decode(codes).astype("f4") * both

    def scaled(self, x, scales, are_given):
        if self.arithmetic == "divide":
            return quotients(x, np.asarray(scales * self.tensor_scale), self.block)
        factors = 1 / scales
        if self.arithmetic.startswith("multiply") and not (are_given or self.scale_dtype is E8M0):
            peak = self.peaks(x)
            is_usual = (peak > 0) & (scales > self.clamped(0))
            factors = np.where(is_usual, np.float32(self.reach) / peak.astype("f4"), factors)
        return x.astype("f4") * spread(factors, self.block, x.shape)

    def codes(self, x, scales, are_given=False):
        spec, is_finite = self.spec, np.isfinite(widen(x))
        scaled = widen(self.scaled(x, scales, are_given))
        limit = spec.magnitudes[spec.magnitudes <= self.reach].max()
        codes = np.where(
            is_finite, self.rounded(np.clip(scaled, -limit, limit)), spec.round(scaled)
        )
        while (is_past := is_finite & np.isinf(self.values(codes, scales))).any():
            codes = codes - is_past
        return np.asarray(codes)

    def rounded(self, scaled):
        spec, size = self.spec, np.abs(scaled)
        if self.rounding in (None, "nearest_even"):
            return spec.round(scaled)
        below = np.searchsorted(spec.magnitudes, size, "right") - 1
        above = np.searchsorted(spec.magnitudes, size, "left")
        magnitudes = {
            "nearest_away": np.searchsorted(spec.midpoints, size, "right"),
            "toward_zero": below,
            "toward_positive": np.where(scaled > 0, above, below),
            "toward_negative": np.where(scaled < 0, above, below),
        }
        return spec.finish(scaled, magnitudes[self.rounding], saturate=True)


class Expected(NamedTuple):
    spec: Spec
    block: tuple
    codes: np.ndarray
    scales: np.ndarray
    tensor_scale: np.float32 | None
    values: np.ndarray


def quantize(
    x,
    dtype,
    *,
    block=None,
    scale_dtype=np.float32,
    scale_rounding=None,
    max_value=None,
    scales=None,
    rounding=None,
    search=False,
    tensor_scale=None,
    arithmetic="divide",
    min_absmax=None,
):
    """What `f8.quantize` must give for an array that is not empty."""
    if dtype in NAMED:
        spec, (_, length, scale_dtype) = spec_named(dtype), NAMED[dtype]
        block = (length,)[: x.ndim]
    else:
        spec, block = spec_of(dtype), x.shape if block is None else block
    block, reach = (*[1] * (x.ndim - len(block)), *block), max_value or spec.largest
    if x.dtype.kind in "iu" and x.itemsize > 2:
        x = x.astype(np.float64)
    x = x.astype(x.dtype.newbyteorder("=")) if not x.dtype.isnative else x
    with np.errstate(all="ignore"):
        if scale_dtype is E4M3 and tensor_scale is None:
            peak = max(peaks(x, x.shape).max(), min_absmax or 0)
            tensor_scale = max(np.float32(peak) / np.float32(448 * reach), 2.0**-126) if peak else 1
            if np.isinf(tensor_scale):
                raise OverflowError
        second_level = np.float32(tensor_scale or 1)
        choices = scale_rounding, reach, rounding, second_level, arithmetic, min_absmax or 0
        model, are_given = Model(spec, block, scale_dtype, *choices), scales is not None
        if not are_given:
            scales = model.searched_scales(x) if search else model.plain_scales(x)
        scales = np.where(model.spoiled(x), np.nan, widen(scales)).astype(np.float32)
        codes = model.codes(x, scales, are_given)
        codes = np.where(spread(np.isnan(scales), block, x.shape), 0, codes)
        values = np.asarray(model.values(codes, scales))
    ours = SCALE_SPECS.get(scale_dtype)
    stored = (
        np.asarray(ours.round(scales)).view(scale_dtype) if ours else scales.astype(scale_dtype)
    )
    return Expected(spec, block, codes, stored, tensor_scale and second_level, values)


def assert_as_expected(qa, expected):
    found = qa.codes.dtype, qa.block, qa.scales.dtype, qa.tensor_scale
    spec, scales = expected.spec, expected.scales
    assert found == (spec.dtype, expected.block, scales.dtype, expected.tensor_scale)
    assert_codes(qa.scales, scales)
    assert_codes(qa.codes, expected.codes)
    assert_codes(np.atleast_1d(qa.packed), packed(expected.codes, spec.bits))
    assert_values(qa.dequantize(), expected.values)


def checked(x, dtype, **options):
    """The result of `f8.quantize`, once it has been compared with the model's."""
    qa = f8.quantize(x, dtype, **options)
    assert_as_expected(qa, quantize(x, dtype, **options))
    return qa


def assert_same(qa, other):
    def facts(each):
        return each.shape, each.codes.dtype, each.block, each.scales.dtype, each.tensor_scale

    assert facts(qa) == facts(other)
    assert_codes(qa.scales, other.scales)
    assert_codes(qa.packed, other.packed)


def varied(rng, shape, dtype=np.float32):
    """Finite values whose size changes every 16 items, with some zeros of each sign."""
    size = math.prod(shape)
    x = rng.standard_normal(size) * np.repeat(2.0 ** rng.uniform(-3, 3, size), 16)[:size]
    x[rng.random(size) < 0.03] *= 0
    return x.reshape(shape).astype(dtype)


def with_nonfinite(rng, x):
    x = x.copy()
    x.flat[rng.integers(0, x.size, 4)] = np.array([np.nan, np.inf, -np.inf, -np.nan], x.dtype)
    return x
