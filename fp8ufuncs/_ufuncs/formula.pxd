from libc.stdint cimport uint8_t

from .._native.numpy_api cimport npy_intp
from .._native.parameters cimport Encoding


ctypedef void (*LegacyLoop)(char **, const npy_intp *, const npy_intp *, void *) noexcept nogil


cdef class WideFunction:
    cdef void apply(self, char **operands, npy_intp count, npy_intp *strides) noexcept nogil


cdef class NumpyFunction(WideFunction):
    cdef LegacyLoop function
    cdef void *data


cdef enum:
    BLOCK = 256  # the most items in one evaluation
    MOST_OPERANDS = 4


cdef class Formula:
    cdef WideFunction function
    cdef Encoding encoding
    cdef double values[256]
    cdef int inputs, outputs
    cdef bint is_code[MOST_OPERANDS]
    cdef bint is_float[MOST_OPERANDS]
    cdef npy_intp widths[MOST_OPERANDS]
    cdef bint keeps_nan_sign, signed, has_nan
    cdef double clamped_from  # the least magnitude that overflows to a finite code, or else Inf
    cdef int evaluate(
        self, char **data, npy_intp count, npy_intp *strides, uint8_t *each_status
    ) except -1 nogil
    cdef int evaluate_as_set(
        self, char **data, npy_intp count, npy_intp *strides, uint8_t *each_status
    ) except -1 nogil
    cdef int status_of(
        self, char **wide, npy_intp index, double result, double rounded
    ) noexcept nogil
