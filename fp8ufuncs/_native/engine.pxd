from libc.stdint cimport uint64_t

from .kernels cimport (
    f8_audit,
    f8_blocked_array,
    f8_decoding,
    f8_errors,
    f8_job,
    f8_kernel_id,
    f8_matrix,
    f8_quantizer,
    f8_stream,
)

cdef bint has_vectors() noexcept nogil
cdef void *scalar_kernel(f8_kernel_id kernel) noexcept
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

# See scaling.h.
cdef void (*measure)(const f8_blocked_array *, const f8_quantizer *, char *) noexcept nogil
cdef void (*choose_scales)(const f8_quantizer *, char *, size_t, float *, size_t) noexcept nogil
cdef void (*quantize)(const f8_blocked_array *, const f8_quantizer *, int, f8_stream) noexcept nogil
cdef unsigned (*dequantize)(const f8_blocked_array *, f8_kernel_id, const f8_decoding *) noexcept nogil
cdef void (*audit)(const f8_blocked_array *, f8_kernel_id, const f8_audit *, f8_errors *) noexcept nogil
cdef unsigned (*dot_scaled)(const f8_blocked_array *, const f8_decoding *, float *) noexcept nogil
