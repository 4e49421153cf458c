"""A slow, exact model of the formats, written from their specifications.

It shares nothing with the package, and every target is judged by it.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import ml_dtypes
import numpy as np

import fp8ufuncs as f8

CODES = np.arange(256, dtype=np.uint8)


@dataclass(frozen=True)
class Spec:
    suffix: str
    mantissa_bits: int
    bias: int
    largest: float
    nan: int | None = None  # the code that conversions write
    inf: int | None = None
    signed: bool = True
    bits: int = 8

    @property
    def name(self):
        return f"fp{self.bits}_{self.suffix}"

    @property
    def dtype(self):
        return getattr(f8, self.name)

    @property
    def ml_dtype(self):
        """Our own type stands in where ml_dtypes lacks the format."""
        return getattr(ml_dtypes, f"float{self.bits}_{self.suffix}", self.dtype)

    @property
    def has_twin(self):
        return self.ml_dtype is not self.dtype

    @property
    def has_nan(self):
        return self.nan is not None

    @property
    def sign_bit(self):
        return 2 ** (self.bits - 1) * self.signed

    @property
    def codes(self):
        return CODES[: 2**self.bits].copy()

    @property
    def all_codes(self):
        return self.codes.view(self.dtype)

    @property
    def all_bytes(self):
        """The codes under every pattern of the bits that they leave spare."""
        return CODES.copy().view(self.dtype)

    def code_in(self, q):
        """Without the spare bits."""
        return bits(q) & np.uint8(2**self.bits - 1)

    def magnitude(self, code):
        """As if every code were finite."""
        exponent, mantissa = divmod(code, 2**self.mantissa_bits)
        fraction = Fraction(mantissa, 2**self.mantissa_bits)
        if exponent == 0 and self.signed:
            return float(fraction * Fraction(2) ** (1 - self.bias))
        return float((1 + fraction) * Fraction(2) ** (exponent - self.bias))

    @cached_property
    def magnitudes(self):
        """The finite magnitudes by code, then the first that is too large."""
        magnitudes = [self.magnitude(code) for code in range(256)]
        return np.array(magnitudes[: magnitudes.index(self.largest) + 2])

    @cached_property
    def midpoints(self):
        return (self.magnitudes[:-1] + self.magnitudes[1:]) / 2

    @cached_property
    def values(self):
        """Of each of the 256 bytes."""
        values = np.full(self.sign_bit or 256, np.nan)
        values[: len(self.magnitudes) - 1] = self.magnitudes[:-1]
        if self.inf:
            values[self.inf] = np.inf
        if self.signed:
            values = np.concatenate([values, -values])
        if self.nan == 0x80:
            values[0x80] = -np.nan
        return np.resize(values, 256)

    def decode(self, q):
        return self.values[bits(q)]

    def round(self, x, saturate=False):
        """The codes nearest to floats, or to an object array of exact Python numbers."""
        x = np.asarray(x)
        exact = x.dtype in (object, np.longdouble)
        midpoints = self.midpoints.astype(x.dtype) if exact else self.midpoints
        size = np.abs(x) if exact else np.abs(widen(x))
        below = np.searchsorted(midpoints, size, "left")
        above = np.searchsorted(midpoints, size, "right")
        return self.finish(x, np.where(self.signed & (below % 2 == 0), below, above), saturate)

    def finish(self, x, magnitudes, saturate):
        """From rounded magnitudes to codes: overflow, NaN, then the sign."""
        x = widen(x)
        too_large = len(self.magnitudes) - 1
        overflow = too_large - 1 if saturate or not self.has_nan else self.inf or self.nan
        codes = np.where((magnitudes >= too_large) | np.isinf(x), overflow, magnitudes)
        codes = np.where(np.isnan(x), self.nan or 0, codes)
        if not self.signed:
            return np.where(x > 0, codes, self.nan).astype(np.uint8)
        takes_sign = np.signbit(x) & ((codes != 0) | (self.nan != 0x80))
        takes_sign ^= np.isnan(x) & (not self.has_nan)  # the zero of the other sign
        return (codes | takes_sign * self.sign_bit).astype(np.uint8)

    def flags(self, x):
        """For each value, whether rounding it overflows, and whether it is invalid."""
        if not self.has_nan:
            is_finite = np.isfinite(widen(x))
            size = np.abs(x) if x.dtype in (object, np.longdouble) else np.abs(widen(x))
            return is_finite & (np.where(is_finite, size, 0) >= self.midpoints[-1]), ~is_finite
        x, result = widen(x), self.values[self.round(x)]
        overflow = np.isfinite(x) & ~np.isfinite(result) & (self.signed | (x > 0))
        return overflow, np.isnan(result) & ~np.isnan(x) & ~overflow

    def round_stochastically(self, x, seed, saturate):
        """gfx940's rule, in terms of values: noise is added, in units of the float32's last bit."""
        size = np.abs(np.nan_to_num(widen(x)))
        below = np.minimum(
            np.searchsorted(self.magnitudes, size, "right") - 1, len(self.magnitudes) - 2
        )
        units = 2 ** (23 - self.mantissa_bits)
        with np.errstate(over="ignore"):
            distance = np.floor(
                (size - self.magnitudes[below]) / np.diff(self.magnitudes)[below] * units
            )
        noise = np.asarray(seed, np.uint32) // (2**32 // units)
        return self.finish(x, below + (distance + noise >= units), saturate)


SPECS = {
    spec.suffix: spec
    for spec in (
        Spec("e4m3fnuz", 3, 8, 240, nan=0x80),
        Spec("e5m2fnuz", 2, 16, 57344, nan=0x80),
        Spec("e4m3b11fnuz", 3, 11, 30, nan=0x80),
        Spec("e4m3fn", 3, 7, 448, nan=0x7F),
        Spec("e5m2", 2, 15, 57344, nan=0x7E, inf=0x7C),
        Spec("e4m3", 3, 7, 240, nan=0x7C, inf=0x78),
        Spec("e3m4", 4, 3, 15.5, nan=0x78, inf=0x70),
        Spec("e8m0fnu", 0, 127, 2.0**127, nan=0xFF, signed=False),
    )
}
NARROW_SPECS = {
    spec.suffix: spec
    for spec in (
        Spec("e2m1fn", 1, 1, 6, bits=4),
        Spec("e2m3fn", 3, 1, 7.5, bits=6),
        Spec("e3m2fn", 2, 3, 28, bits=6),
    )
}
ALL_SPECS = SPECS | NARROW_SPECS


def bits(array):
    array = np.asarray(array)
    return array.view(f"u{array.itemsize}")


def widen(x):
    """To float64, which keeps the sign and the kind of any value, if not all of its digits."""
    x = np.asarray(x)
    with np.errstate(all="ignore"):
        wide = x.astype(np.float64)
    if x.dtype == np.longdouble:
        size = np.clip(np.abs(wide), 5e-324, np.finfo(np.float64).max)
        return np.where(np.isfinite(x) & (x != 0), np.copysign(size, wide), wide)
    return wide
