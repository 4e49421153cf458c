"""The one table of formats. Everything else about a format is derived from its row."""

import enum
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


class Specials(enum.Enum):
    """Which codes are not finite."""

    TOP_EXPONENT = "Inf with a zero mantissa, else NaN, as in IEEE 754"
    ALL_ONES = "only the highest magnitude, which is NaN"
    NEGATIVE_ZERO = "only the code of -0, which is NaN"


@dataclass(frozen=True, eq=False)
class Format:
    suffix: str
    exponent_bits: int
    mantissa_bits: int
    bias: int
    specials: Specials

    def __reduce__(self) -> tuple[object, tuple[str]]:
        """Rows compare by identity, in other processes too."""
        return _row, (self.suffix,)

    @property
    def name(self) -> str:
        return f"fp8_{self.suffix}"

    @property
    def signed(self) -> bool:
        """A format with no room for a sign holds powers of two alone, and no zero."""
        return self.exponent_bits + self.mantissa_bits < 8

    @property
    def signed_zero(self) -> bool:
        return self.signed and self.specials is not Specials.NEGATIVE_ZERO

    @property
    def has_inf(self) -> bool:
        return self.specials is Specials.TOP_EXPONENT

    @property
    def least_exponent(self) -> int:
        """Of a normal value."""
        return self.signed - self.bias

    @property
    def largest_code(self) -> int:
        """Of a finite value. The next code is what overflow gives: Inf if it exists, else NaN."""
        highest = 0x7F if self.signed else 0xFF
        if self.has_inf:
            return highest - (1 << self.mantissa_bits)
        return highest - (self.specials is Specials.ALL_ONES)

    @property
    def nan_code(self) -> int:
        """The quiet NaN that conversions write, before its sign."""
        return self.largest_code + 1 + (1 << self.mantissa_bits - 1 if self.has_inf else 0)

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """The value of each of the 256 codes. A NaN has its code's sign."""
        return np.array([self._value(code) for code in range(256)])

    @property
    def unit_exponent(self) -> int:
        """Every finite value is a whole multiple of 2 to this power."""
        return self.least_exponent - self.mantissa_bits

    def units(self, magnitude: int) -> int:
        """That multiple, for a code without its sign, and as if the code were finite."""
        exponent, mantissa = divmod(magnitude, 1 << self.mantissa_bits)
        if exponent == 0 and self.signed:
            return mantissa
        return (mantissa + (1 << self.mantissa_bits)) << (exponent - self.signed)

    def _value(self, code: int) -> float:
        negative, magnitude = divmod(code, 128) if self.signed else (0, code)
        if magnitude > self.largest_code or code == self.nan_code:
            value = math.inf if self.has_inf and magnitude == self.largest_code + 1 else math.nan
        else:
            value = math.ldexp(self.units(magnitude), self.unit_exponent)
        return math.copysign(value, -1 if negative else 1)


FORMATS = {
    row.suffix: row
    for row in (
        Format("e4m3fnuz", 4, 3, 8, Specials.NEGATIVE_ZERO),
        Format("e5m2fnuz", 5, 2, 16, Specials.NEGATIVE_ZERO),
        Format("e4m3fn", 4, 3, 7, Specials.ALL_ONES),
        Format("e5m2", 5, 2, 15, Specials.TOP_EXPONENT),
        Format("e4m3", 4, 3, 7, Specials.TOP_EXPONENT),
        Format("e3m4", 3, 4, 3, Specials.TOP_EXPONENT),
        Format("e4m3b11fnuz", 4, 3, 11, Specials.NEGATIVE_ZERO),
        Format("e8m0fnu", 8, 0, 127, Specials.ALL_ONES),
    )
}


def _row(suffix: str) -> Format:
    return FORMATS[suffix]
