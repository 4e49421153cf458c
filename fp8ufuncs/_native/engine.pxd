from libc.stdint cimport uint32_t, uint64_t

from .kernels cimport (
    f8_audit,
    f8_blocked_array,
    f8_decoding,
    f8_error_sums,
    f8_errors,
    f8_job,
    f8_kernel_id,
    f8_matrix,
    f8_nibble_matrix,
    f8_packed_rows,
    f8_packed_run,
    f8_quantizer,
    f8_queries,
    f8_rows,
    f8_search,
    f8_short_blocks,
    f8_short_quantizer,
    f8_stream,
    f8_unit_product,
)

ctypedef unsigned (*Kernel)(const void *parameters, char **operands, size_t count) noexcept nogil

cdef bint has_vectors() noexcept nogil
cdef Kernel scalar_kernel(f8_kernel_id kernel) noexcept
cdef Kernel current_kernel(f8_kernel_id kernel) noexcept nogil
cdef Kernel vector_kernel(f8_kernel_id kernel, size_t count) noexcept nogil
cdef int run_job(const f8_job *job) except -1 nogil
cdef uint64_t highest_result(
    f8_kernel_id kernel, const void *parameters, char *items, Py_ssize_t stride, size_t width,
    size_t count,
) noexcept nogil
cdef uint32_t extreme_magnitude(
    bint least, char *items, Py_ssize_t stride, size_t width, size_t count
) noexcept nogil
cdef void add_totals(
    f8_kernel_id kernel, const void *parameters, char *codes, Py_ssize_t stride, size_t count,
    uint64_t *totals, size_t total_count,
) noexcept nogil

# See product.h and scaling.h.
ctypedef const f8_blocked_array *Blocked
cdef unsigned (*add_product)(const f8_matrix *, const float *, float *) noexcept nogil
cdef void (*measure)(Blocked, const f8_quantizer *, char *) noexcept nogil
cdef void (*choose_scales)(const f8_quantizer *, char *, size_t, float *, size_t) noexcept nogil
cdef void (*quantize)(Blocked, const f8_quantizer *, int, f8_stream) noexcept nogil
cdef unsigned (*dequantize)(Blocked, f8_kernel_id, const f8_decoding *) noexcept nogil
cdef void (*audit)(Blocked, f8_kernel_id, const f8_audit *, f8_errors *) noexcept nogil
cdef unsigned (*dot_scaled)(Blocked, const f8_decoding *, float *) noexcept nogil
cdef unsigned (*add_scaled)(Blocked, const f8_decoding *, float *) noexcept nogil

# See search.h.
ctypedef const f8_search *Search
cdef void (*search_scales)(Blocked, Search, const float *) noexcept nogil
cdef void (*add_errors)(Blocked, Search, const float *, f8_error_sums) noexcept nogil
cdef int (*pick_scales)(Search, f8_error_sums, float *, size_t) noexcept nogil

# See packed_codes.h.
ctypedef const f8_packed_run *Run
ctypedef const f8_short_blocks *Short
cdef void (*pack_rows)(const f8_packed_rows *) noexcept nogil
cdef void (*unpack_rows)(const f8_packed_rows *) noexcept nogil
cdef unsigned (*quantize_short)(Run, const f8_short_quantizer *, char *) noexcept nogil
cdef unsigned (*dequantize_short)(Run, const float *, f8_kernel_id, Short) noexcept nogil
cdef int (*dot_nibbles)(const f8_nibble_matrix *, const float *, float *) noexcept nogil

# See nearest.h.
cdef bint find_nearest(const f8_rows *rows, const f8_queries *queries) noexcept nogil

# See matrix_unit.h.
cdef bint multiply_on_unit(const f8_unit_product *product) noexcept nogil
