from libc.stdint cimport uint8_t, uint16_t

from .kernels cimport f8_decoding, f8_encoding, f8_table


cdef class Parameters:
    cdef const void *pointer
    cdef bint has_status


cdef class Encoding(Parameters):
    cdef f8_encoding fields
    cdef int encode(self, const double *values, uint8_t *codes, size_t count) except -1 nogil


cdef class Decoding(Parameters):
    cdef f8_decoding fields
    cdef uint16_t values[256]


cdef class Table(Parameters):
    cdef f8_table fields
    cdef bytes entries
    cdef readonly str kernel
