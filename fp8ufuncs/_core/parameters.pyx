"""The kernels' parameters, worked out from a format or a table. kernels.h explains each field."""

from libc.math cimport isnan
from libc.string cimport memcpy

from .engine cimport run_job
from .kernels cimport (
    F8_AS_IS,
    F8_ENCODE_FLOAT64,
    F8_HIGHEST_RANK,
    F8_INVALID,
    F8_OVERFLOW,
    f8_job,
    f8_operand,
)

import numpy as np


cdef void fill(uint8_t *field, size_t size, object values) except *:
    cdef bytes padded = bytes(values).ljust(size, b"\0")
    memcpy(field, <const char *>padded, size)


cdef class Parameters:
    pass


cdef class Encoding(Parameters):
    """With `saturate`, Inf and values that are too large become the largest, with no status."""

    def __init__(self, format, bint saturate=False):
        self.pointer = &self.fields
        self.fields.powers_of_two = not format.signed
        self.fields.signed_zero = format.signed_zero
        self.fields.mantissa_bits = format.mantissa_bits
        self.fields.least_exponent = 127 + format.least_exponent
        self.fields.largest = format.largest_code
        beyond = format.largest_code + (not saturate)
        fill(self.fields.special_codes, 16, [beyond, beyond, format.nan_code])
        self.has_status = not saturate
        if not saturate:
            fill(self.fields.special_status, 16, [F8_OVERFLOW, 0 if format.has_inf else F8_INVALID])

    cdef int encode(self, double value, uint8_t *code) except -1 nogil:
        """Write one code, and return its status."""
        cdef f8_job job
        job.kernel, job.parameters = F8_ENCODE_FLOAT64, self.pointer
        job.count = job.inputs = job.outputs = 1
        job.operands[0] = f8_operand(<char *>&value, sizeof(double), sizeof(double), F8_AS_IS)
        job.operands[1] = f8_operand(<char *>code, 1, 1, F8_AS_IS)
        return run_job(&job)

    def encode_each(self, const double[:] values):
        """The code of each value, and the status of each."""
        cdef uint8_t[:] codes = np.empty(len(values), np.uint8), status = np.empty_like(codes)
        for i in range(values.shape[0]):
            status[i] = self.encode(values[i], &codes[i])
        return np.asarray(codes), np.asarray(status)


cdef class Decoding(Parameters):
    def __init__(self, format):
        self.pointer = &self.fields
        self.fields.mantissa_bits = format.mantissa_bits
        self.fields.rebias = 127 - format.bias
        self.fields.nan_code = format.nan_code
        top_bytes = format.values.astype("<f4").tobytes()
        for byte in range(2):
            fill(self.fields.lowest[byte], 16, top_bytes[2 + byte::4][:16])
            fill(self.fields.highest[byte], 16, top_bytes[2 + byte::4][112:128])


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


cdef class Ranking(Parameters):
    """The order of a maximum or, with `lowest_wins`, of a minimum."""

    def __init__(self, format, *, bint lowest_wins, bint nan_wins):
        cdef const double[:] values = format.values
        cdef uint8_t pivot = 0xFF if not format.signed else 0x80 - format.signed_zero
        cdef uint8_t flip = 0xFF if lowest_wins else 0
        cdef int code, rank
        for code in range(256):
            self.ranks[code] = pivot - code if code > pivot else code

        cdef uint8_t lowest = self.ranks[<int>np.nanargmin(format.values)]
        cdef uint8_t highest = self.ranks[<int>np.nanargmax(format.values)]
        cdef uint8_t offset = -lowest if nan_wins != lowest_wins else 255 - highest
        self.fields = f8_ranking(pivot, flip, offset)
        self.pointer = &self.fields
        for code in range(256):
            self.ranks[code] = (self.ranks[code] + offset) ^ flip
            self.codes[self.ranks[code]] = code

        self.levels[self.codes[0]] = 0
        for rank in range(1, 256):
            code, below = self.codes[rank], self.codes[rank - 1]
            tied = values[code] == values[below] or isnan(values[code]) and isnan(values[below])
            self.levels[code] = self.levels[below] + (not tied)

    cdef int winner(self, char *codes, Py_ssize_t stride, Py_ssize_t count) except -1 nogil:
        """The code with the highest rank among at least one."""
        cdef f8_job job
        job.kernel, job.parameters, job.count = F8_HIGHEST_RANK, self.pointer, count
        job.inputs, job.outputs = 1, 0
        job.operands[0] = f8_operand(codes, stride, 1, F8_AS_IS)
        return self.codes[run_job(&job)]
