from .kernels cimport f8_job


cdef int run_job(const f8_job *job) except -1 nogil
cdef void raise_flags(int status) noexcept nogil
