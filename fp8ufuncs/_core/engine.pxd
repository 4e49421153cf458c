from libc.stdint cimport uint64_t

from .kernels cimport f8_job, f8_kernel_id, f8_matrix


cdef int run_job(const f8_job *job) except -1 nogil
cdef uint64_t highest_result(
    f8_kernel_id kernel, const void *parameters, char *items, Py_ssize_t stride, size_t width,
    size_t count,
) noexcept nogil
cdef void add_totals(
    f8_kernel_id kernel, const void *parameters, char *codes, Py_ssize_t stride, size_t count,
    uint64_t *totals, size_t total_count,
) noexcept nogil
cdef unsigned add_product(
    const f8_matrix *matrix, const float *vector, float *results
) noexcept nogil
