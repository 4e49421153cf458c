"""The one table of formats. Everything else about a format is derived from its entry."""

import enum
import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


class Specials(enum.Enum):
    """Which codes are not finite."""

    TOP_EXPONENT = "Inf with a zero mantissa, else NaN, as in IEEE 754"
    ALL_ONES = "only the highest magnitude, which is NaN"
    NEGATIVE_ZERO = "only the code of -0, which is NaN"
    NONE = "every code is finite"


@dataclass(frozen=True, eq=False)
class Format:
    """One float format. A code is the bits of one of its values, read as an unsigned integer."""

    suffix: str
    exponent_bits: int
    mantissa_bits: int
    bias: int
    specials: Specials
    character: str  # `dtype.char`, which must be a letter that neither NumPy nor ml_dtypes uses
    foreign_name: str | None = None  # the name in ml_dtypes, and in torch and Zarr if they have it
    dlpack_code: int | None = None
    safetensors_tag: str | None = None
    _: KW_ONLY
    signed: bool = True  # a format without a sign holds only powers of two, and has no zero

    def __reduce__(self) -> tuple[object, tuple[str]]:
        """Formats compare by identity, so unpickling one must give the entry in FORMATS."""
        return _format, (self.suffix,)

    @property
    def name(self) -> str:
        return f"fp{self.bits}_{self.suffix}"

    @property
    def bits(self) -> int:
        return self.signed + self.exponent_bits + self.mantissa_bits

    @property
    def is_narrow(self) -> bool:
        """Whether a code leaves the high bits of its byte unused."""
        return self.bits < 8

    @property
    def code_mask(self) -> int:
        return (1 << self.bits) - 1

    @property
    def sign_bit(self) -> int:
        return self.signed << self.bits - 1

    @property
    def has_nan(self) -> bool:
        return self.specials is not Specials.NONE

    @property
    def signed_zero(self) -> bool:
        return self.signed and self.specials is not Specials.NEGATIVE_ZERO

    @property
    def has_inf(self) -> bool:
        return self.specials is Specials.TOP_EXPONENT

    @property
    def least_exponent(self) -> int:
        """The exponent of the least normal value."""
        return self.signed - self.bias

    @cached_property
    def largest_code(self) -> int:
        """The code of the largest finite value. The next is Inf, else NaN, where those exist."""
        highest = (1 << self.bits - self.signed) - 1
        if self.has_inf:
            return highest - (1 << self.mantissa_bits)
        return highest - (self.specials is Specials.ALL_ONES)

    @cached_property
    def largest_value(self) -> float:
        return float(self.values[self.largest_code])

    @property
    def nan_code(self) -> int:
        """The code that conversions write for a positive NaN, or that of -0 if there is no NaN."""
        return self.largest_code + 1 + (1 << self.mantissa_bits - 1 if self.has_inf else 0)

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """The value of each of the 256 bytes. A NaN has its code's sign."""
        return np.array([self._value(byte & self.code_mask) for byte in range(256)])

    @property
    def unit_exponent(self) -> int:
        """Every finite value is a whole multiple of 2 to this power."""
        return self.least_exponent - self.mantissa_bits

    def units(self, magnitude: int) -> int:
        """The value of a code without its sign, in units of 2**unit_exponent, taken as finite."""
        exponent, mantissa = divmod(magnitude, 1 << self.mantissa_bits)
        if exponent == 0 and self.signed:
            return mantissa
        return (mantissa + (1 << self.mantissa_bits)) << (exponent - self.signed)

    def _value(self, code: int) -> float:
        negative, magnitude = divmod(code, 1 << self.bits - self.signed)
        if magnitude > self.largest_code or (code == self.nan_code and self.has_nan):
            value = math.inf if self.has_inf and magnitude == self.largest_code + 1 else math.nan
        else:
            value = math.ldexp(self.units(magnitude), self.unit_exponent)
        return math.copysign(value, -1 if negative else 1)


_IEEE, _FN, _FNUZ = Specials.TOP_EXPONENT, Specials.ALL_ONES, Specials.NEGATIVE_ZERO
FORMATS = {
    fmt.suffix: fmt
    for fmt in (
        Format("e4m3fnuz", 4, 3, 8, _FNUZ, "j", "float8_e4m3fnuz", 11, "F8_E4M3FNUZ"),
        Format("e5m2fnuz", 5, 2, 16, _FNUZ, "k", "float8_e5m2fnuz", 13, "F8_E5M2FNUZ"),
        Format("e4m3fn", 4, 3, 7, _FN, "r", "float8_e4m3fn", 10, "F8_E4M3"),
        Format("e5m2", 5, 2, 15, _IEEE, "t", "float8_e5m2", 12, "F8_E5M2"),
        Format("e4m3", 4, 3, 7, _IEEE, "u", "float8_e4m3", 8),
        Format("e3m4", 3, 4, 3, _IEEE, "v", "float8_e3m4", 7),
        Format("e4m3b11fnuz", 4, 3, 11, _FNUZ, "w", "float8_e4m3b11fnuz", 9),
        Format("e8m0fnu", 8, 0, 127, _FN, "y", "float8_e8m0fnu", 14, "F8_E8M0", signed=False),
        Format("e2m1fn", 2, 1, 1, Specials.NONE, "x", "float4_e2m1fn"),
        Format("e2m3fn", 2, 3, 1, Specials.NONE, "z", "float6_e2m3fn"),
        Format("e3m2fn", 3, 2, 3, Specials.NONE, "o", "float6_e3m2fn"),
    )
}


def _format(suffix: str) -> Format:
    return FORMATS[suffix]
