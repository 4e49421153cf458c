from libc.stdint cimport uint8_t

from .kernels cimport f8_decoding, f8_encoding, f8_ranking, f8_table


cdef class Parameters:
    cdef const void *pointer
    cdef bint has_status


cdef class Encoding(Parameters):
    cdef f8_encoding fields
    cdef int encode(self, double value, uint8_t *code) except -1 nogil


cdef class Decoding(Parameters):
    cdef f8_decoding fields


cdef class Table(Parameters):
    cdef f8_table fields
    cdef bytes entries
    cdef readonly str kernel


cdef class Ranking(Parameters):
    cdef f8_ranking fields
    cdef uint8_t ranks[256]  # by code
    cdef uint8_t codes[256]  # by rank
    cdef uint8_t levels[256]  # by code: as ranks, but one for both zeros and one for all NaNs
    cdef int winner(self, char *codes, Py_ssize_t stride, Py_ssize_t count) except -1 nogil
