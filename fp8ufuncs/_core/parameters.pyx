"""The kernels' parameters, worked out from a format or a table. kernels.h explains each field."""

from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from .engine cimport run_job
from .kernels cimport (
    F8_AS_IS,
    F8_ENCODE_FLOAT64,
    F8_INVALID,
    F8_OVERFLOW,
    f8_arithmetic,
    f8_job,
    f8_operand,
    f8_summation,
)

import numpy as np

from . import modes


cdef void fill(uint8_t *field, size_t size, object values) except *:
    cdef bytes padded = bytes(values).ljust(size, b"\0")
    memcpy(field, <const char *>padded, size)


cdef class Parameters:
    pass


cdef class Encoding(Parameters):
    """`nan_code` is for kernels that write one NaN whatever the input's sign."""

    def __init__(self, format, mode=modes.Mode(), nan_code=None):
        self.pointer = &self.fields
        self.fields.powers_of_two = not format.signed
        self.fields.signed_zero = format.signed_zero
        self.fields.rounding = modes.ROUNDINGS.index(mode.rounding)
        self.fields.always_overflows = mode.overflow == "raise"
        self.fields.mantissa_bits = format.mantissa_bits
        self.fields.least_exponent = 127 + format.least_exponent
        self.fields.largest = format.largest_code
        too_large = format.largest_code + (not mode.saturates)
        infinite = format.largest_code + (mode.overflow != "saturate")
        fill(self.fields.special_codes, 16, [too_large, infinite, nan_code or format.nan_code])
        self.fields.remembered = <uint16_t *>calloc(1 << 16, sizeof(uint16_t))
        if not self.fields.remembered:
            raise MemoryError
        self.has_status = not mode.saturates
        if self.has_status:
            fill(self.fields.special_status, 16, [F8_OVERFLOW, 0 if format.has_inf else F8_INVALID])

    def __dealloc__(self):
        free(self.fields.remembered)

    cdef int encode(self, const double *values, uint8_t *codes, size_t count) except -1 nogil:
        """Write the codes, and return their status."""
        cdef f8_job job
        job.kernel, job.parameters, job.count = F8_ENCODE_FLOAT64, self.pointer, count
        job.inputs = job.outputs = 1
        job.operands[0] = f8_operand(<char *>values, sizeof(double), sizeof(double), F8_AS_IS)
        job.operands[1] = f8_operand(<char *>codes, 1, 1, F8_AS_IS)
        return run_job(&job)

    def encode_each(self, const double[:] values):
        """The code of each value, and the status of each."""
        cdef uint8_t[:] codes = np.empty(len(values), np.uint8), status = np.empty_like(codes)
        for i in range(values.shape[0]):
            status[i] = self.encode(&values[i], &codes[i], 1)
        return np.asarray(codes), np.asarray(status)


cdef class Decoding(Parameters):
    def __init__(self, format):
        self.pointer = &self.fields
        self.fields.mantissa_bits = format.mantissa_bits
        self.fields.rebias = 127 - format.bias
        mask, first, count = (0x7F, 0x70, 16) if format.signed_zero else (0xFF, 0x80, 1)
        self.fields.special_mask, self.fields.first_special = mask, first
        self.fields.special_count = count
        top_bytes = format.values.astype("<f4").tobytes()
        self.values = np.frombuffer(top_bytes, "<u2")[1::2].tolist()
        self.fields.values = self.values
        for byte in range(2):
            fill(self.fields.lowest[byte], 16, top_bytes[2 + byte::4][:16])
            fill(self.fields.special[byte], 16, top_bytes[2 + byte::4][first:first + count])


cdef class Table(Parameters):
    """A result for each of the 256 bytes, and the status that each reports."""

    def __init__(self, results, status=b""):
        self.pointer = &self.fields
        self.entries = results.tobytes()
        self.fields.entries = self.entries
        self.fields.width = results.itemsize
        fill(self.fields.status, 256, status)
        self.has_status = self.fields.has_status = any(status)
        planes = np.frombuffer(self.entries, np.uint8).reshape(256, -1).T
        if not np.little_endian:
            planes = planes[::-1]
        fill(self.fields.top[0], 256, planes[-2:][0])
        fill(self.fields.top[1], 256, planes[-1])
        fits = results.itemsize <= 8 and not planes[:-2].any()
        self.kernel = "look_up_top" if fits else "look_up_entries"


cdef class Arithmetic(Parameters):
    cdef f8_arithmetic fields
    cdef Decoding decoding  # these own what the fields point to
    cdef Encoding encoding

    def __init__(self, format):
        self.pointer, self.has_status = &self.fields, True
        self.decoding, self.encoding = Decoding(format), Encoding(format)
        self.fields = f8_arithmetic(self.decoding.fields, self.encoding.fields)


cdef class Summation(Parameters):
    cdef f8_summation fields

    def __init__(self, format):
        self.pointer = &self.fields
        shift = self.fields.shift = max(format.mantissa_bits, 3)
        self.fields.has_inf, self.fields.largest = format.has_inf, format.largest_code
        self.fields.nan_sign = 0x80 * format.signed_zero
        fill(self.fields.significands, 16, [format.units(code) for code in range(16)])
        powers = [format.units(max(row, 1) << shift) // format.units(1 << shift)
                  for row in range(128 >> shift)]
        self.fields.four_bytes = powers[-1] >= 1 << 16
        for byte in range(4):
            fill(self.fields.powers[byte], 16, [power >> 8 * byte & 0xFF for power in powers])
