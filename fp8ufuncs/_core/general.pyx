"""The parameters of the kernel that converts any number type to any other."""

from .kernels cimport F8_INVALID, F8_OVERFLOW, f8_general, f8_source
from .parameters cimport Parameters

import ml_dtypes
import numpy as np

from . import modes
from .catalogue import format_of


def _layout(dtype):
    """The mantissa bits, the least value's exponent and the bits of Inf, for a wide float."""
    limits = ml_dtypes.finfo(dtype)
    return limits.nmant, limits.minexp - limits.nmant, (2**limits.nexp - 1) << limits.nmant


cdef class General(Parameters):
    cdef f8_general fields

    def __init__(self, source, result, mode):
        self.pointer = &self.fields
        self.fields.rounding = modes.ROUNDINGS.index(mode.rounding)
        mantissa_bits, unit, infinity = (0, 0, 0) if source.kind in "biu" else _layout(source)
        self.fields.source = f8_source(
            source.itemsize, source.kind not in "bu", mantissa_bits, unit, infinity
        )
        self.fields.result.width = result.itemsize
        if result.kind in "iu":
            self.aim_at_integer(np.iinfo(result), mode)
        else:
            self.aim_at_float(result, mode)

    cdef void aim_at_integer(self, limits, mode) except *:
        self.has_status = mode.overflow == "raise"
        for negative, end in enumerate([limits.max, -limits.min]):
            self.fields.result.largest[negative] = self.fields.result.too_large[negative] = end
            self.fields.result.infinite[negative] = end
            self.fields.result.too_large_status[negative] = F8_INVALID
        self.fields.result.infinite_status = self.fields.result.nan_status = F8_INVALID

    cdef void aim_at_float(self, dtype, mode) except *:
        format = format_of(dtype)
        if format:
            mantissa_bits, unit = format.mantissa_bits, format.unit_exponent
            beyond, nan = format.largest_code + 1, format.nan_code
        else:
            mantissa_bits, unit, beyond = _layout(dtype)
            nan = beyond | beyond >> 1
        self.has_status = not mode.saturates
        self.fields.result.is_float = True
        self.fields.result.signed_zero = not format or format.signed_zero
        self.fields.result.powers_of_two = format and not format.signed
        self.fields.result.mantissa_bits, self.fields.result.unit_exponent = mantissa_bits, unit
        self.fields.result.nan = nan
        self.fields.result.infinite_status = F8_INVALID if beyond == nan else 0
        for negative in range(2):
            overflows = not mode.stays_finite(negative)
            self.fields.result.largest[negative] = beyond - 1
            self.fields.result.too_large[negative] = beyond - 1 + overflows
            self.fields.result.too_large_status[negative] = F8_OVERFLOW * overflows
            self.fields.result.infinite[negative] = beyond - (mode.overflow == "saturate")
