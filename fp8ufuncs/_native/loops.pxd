from cpython.object cimport PyObject

from .kernels cimport f8_job
from .numpy_api cimport NpyAuxData, npy_intp
from .parameters cimport Parameters


cdef struct LoopHandle:
    NpyAuxData base
    PyObject *loop


cdef class Loop:
    cdef LoopHandle handle
    cdef bint raises_flags
    cdef int prepare(self) except -1
    cdef int write_identity(self, char *item) except -1
    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil


cdef class KernelLoop(Loop):
    cdef Parameters parameters
    cdef f8_job template
    cdef void describe(
        self, f8_job *job, char **data, npy_intp count, npy_intp *strides
    ) noexcept nogil


cdef class ReducingLoop(KernelLoop):
    cdef int in_sequence(self, char **data, npy_intp count, npy_intp *strides) except -1 nogil
    cdef int reduce(self, char **data, npy_intp count, npy_intp *strides) except -1 nogil


cdef enum:
    FEWEST_FOR_A_KERNEL = 24


cpdef int report(int status) except -1
