"""A slow, exact model of `convert`, in fractions."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np

from reference import ALL_SPECS, widen

DETERMINISTIC = [
    "nearest_even",
    "nearest_away",
    "toward_zero",
    "toward_positive",
    "toward_negative",
]
ROUNDINGS = [*DETERMINISTIC, "stochastic"]
OVERFLOWS = ["nonfinite", "saturate", "saturate_finite"]
OURS = {np.dtype(spec.dtype): spec for spec in ALL_SPECS.values()}
WIDE = [np.dtype(each) for each in ("f2", ml_dtypes.bfloat16, "f4", "f8")]
INTEGERS = [np.dtype(f"{kind}{width}") for kind in "iu" for width in (1, 2, 4, 8)]
ALL_TYPES = [*OURS, *WIDE, *INTEGERS]


def random_bits(seed, count, first_index=0):
    """The stream as the manual gives it."""
    high, low = np.random.default_rng(seed).bit_generator.random_raw(2).astype(np.uint32)
    index = np.arange(count, dtype=np.uint64) + np.uint64(first_index)
    golden = np.uint32(0x9E3779B9)
    x = index.astype(np.uint32) * golden + low
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    salt = (index >> 32).astype(np.uint32) * golden + high
    return (x ^ x >> 13 ^ salt) * np.uint32(0xC2B2AE35)


def limits_of(dtype):
    return ml_dtypes.finfo(OURS[dtype].ml_dtype if dtype in OURS else dtype)


class Neighbours:
    """Where each magnitude lies among the values of `dtype`, continued past its largest one."""

    def __init__(self, x, dtype):
        self.dtype, self.spec = dtype, OURS.get(dtype)
        self.wide = OURS[x.dtype].decode(x) if x.dtype in OURS else widen(x)
        self.negative = np.signbit(self.wide)
        exact = x if x.dtype.kind in "iu" else np.where(np.isfinite(self.wide), self.wide, 0)
        limits = None if dtype.kind in "iu" else limits_of(dtype)
        rows = [self.place(abs(Fraction(value)), limits) for value in exact.tolist()]
        (
            self.below,
            self.above,
            self.odd,
            self.beyond_half,
            self.at_half,
            self.inexact,
            self.bits,
        ) = (
            np.array(column, kind)
            for column, kind in zip(zip(*rows, strict=True), "OO????q", strict=True)
        )

    def place(self, size, limits):
        step = Fraction(1)
        if limits:
            exponent = size.numerator.bit_length() - size.denominator.bit_length()
            step = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
        count, rest = divmod(size / step, 1)
        ends = [
            int(each) if each.denominator == 1 else float(each)
            for each in (count * step, (count + 1) * step)
        ]
        return *ends, count % 2, 2 * rest > 1, 2 * rest == 1, rest > 0, math.floor(rest * 2**31)

    def goes_up(self, rounding, seed):
        if rounding == "stochastic":
            return self.bits + (random_bits(seed, len(self.bits)) >> 1) >= 2**31
        return {
            "nearest_even": self.beyond_half | self.at_half & self.odd,
            "nearest_away": self.beyond_half | self.at_half,
            "toward_zero": np.zeros_like(self.odd),
            "toward_positive": self.inexact & ~self.negative,
            "toward_negative": self.inexact & self.negative,
        }[rounding]

    def result(self, rounding, overflow, seed=0):
        """The values, and which of them `overflow="raise"` refuses."""
        size = np.where(self.goes_up(rounding, seed), self.above, self.below)
        infinite, nan = np.isinf(self.wide), np.isnan(self.wide)
        if self.dtype.kind in "iu":
            limits = np.iinfo(self.dtype)
            wanted = np.where(infinite, 2**70, size) * np.where(self.negative, -1, 1)
            clamped = wanted.clip(limits.min, limits.max)
            return clamped.astype(self.dtype), (clamped != wanted) | nan

        largest = float(limits_of(self.dtype).max)
        has_inf = not self.spec or bool(self.spec.inf)
        has_nan = not self.spec or self.spec.has_nan
        beyond, too_large = np.inf if has_inf else np.nan if has_nan else largest, size > largest
        inward = np.where(self.negative, "toward_positive", "toward_negative") == rounding
        stays_finite = inward | (rounding == "toward_zero") | (overflow != "nonfinite")
        size = np.where(too_large, np.where(stays_finite, largest, beyond), size).astype(float)
        size[infinite], size[nan] = largest if overflow == "saturate" else beyond, np.nan
        refused = too_large | infinite & (not has_inf)
        if self.spec and not self.spec.signed:
            return np.where(self.wide > 0, size.clip(2.0**-127), np.nan), refused | (self.wide <= 0)
        values = np.copysign(size, self.wide)
        if not has_nan:
            return np.where(nan, np.where(self.negative, 0.0, -0.0), values), refused | nan
        return values + 0.0 if self.spec and self.spec.nan == 0x80 else values, refused
