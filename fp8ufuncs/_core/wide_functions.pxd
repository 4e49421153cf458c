from .numpy_api cimport npy_intp


ctypedef void (*LegacyLoop)(char **, const npy_intp *, const npy_intp *, void *) noexcept nogil


cdef class WideFunction:
    cdef void apply(self, char **operands, npy_intp count, npy_intp *strides) noexcept nogil


cdef class NumpyFunction(WideFunction):
    cdef LegacyLoop function
    cdef void *data
