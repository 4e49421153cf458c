from libc.stdint cimport uint8_t, uint16_t, uint64_t

from .kernels cimport (
    f8_decoding,
    f8_encoding,
    f8_ranking,
    f8_rounding_tables,
    f8_table,
    f8_wide_ranking,
)


cdef class Parameters:
    cdef const void *pointer
    cdef bint has_status


cdef class Encoding(Parameters):
    cdef f8_encoding fields
    cdef f8_rounding_tables tables
    cdef int encode(self, const double *values, uint8_t *codes, size_t count) except -1 nogil


cdef class Decoding(Parameters):
    cdef f8_decoding fields
    cdef uint16_t values[256]


cdef class Table(Parameters):
    cdef f8_table fields
    cdef bytes entries
    cdef readonly str kernel


cdef class Ranking(Parameters):
    cdef f8_ranking fields
    cdef uint8_t code_mask
    cdef uint8_t ranks[256]  # by code
    cdef uint8_t codes[256]  # by rank
    cdef uint8_t levels[256]  # by code: as ranks, but one for both zeros and one for all NaNs
    cdef uint8_t winner(self, char *codes, Py_ssize_t stride, Py_ssize_t count) noexcept nogil
    cdef Py_ssize_t first_winner(self, const uint8_t *codes, Py_ssize_t count) noexcept nogil


cdef class WideRanking(Parameters):
    cdef f8_wide_ranking fields
    cdef readonly int width
    cdef uint64_t sign, all_bits
    cdef uint64_t rank(self, uint64_t bits) noexcept nogil
    cdef uint64_t bits_of(self, uint64_t rank) noexcept nogil
    cdef bint signals(self, uint64_t bits) noexcept nogil
