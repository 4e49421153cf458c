from .._native.kernels cimport f8_stream
from .._native.loops cimport KernelLoop
from .._native.numpy_api cimport PyArrayObject, npy_intp


cdef class Converter(KernelLoop):
    cdef readonly object mode, dtype
    cdef object read_as, written_as
    cdef bint stochastic, needs_casts
    cdef int convert_run(
        self, char **data, npy_intp count, npy_intp *strides, f8_stream *stream
    ) except -1 nogil
    cdef int convert_arrays(self, PyArrayObject **arrays, f8_stream *stream) except -1
