"""The only module that is linked with the C kernels. The others call them through it."""

from .iterator cimport PyArray_BYTES
from .kernels cimport (
    F8_AS_IS,
    F8_HIGHEST_RANK8,
    F8_HIGHEST_RANK16,
    F8_HIGHEST_RANK32,
    F8_INVALID,
    F8_KERNEL_COUNT,
    F8_OUT_OF_MEMORY,
    F8_OVERFLOW,
    f8_operand,
    f8_use_default_modes,
    f8_wide_ranking,
    fenv_t,
    fesetenv,
)
from .numpy_api cimport PyArrayObject

import numpy as np


cdef extern from "job.h" nogil:
    """
    #define NAME(id, function) #function,
    static const char *const kernel_names[] = {F8_KERNELS(NAME)};
    #undef NAME
    #define NAME(name, From, To, convert) #name,
    static const char *const conversion_names[] = {"as_is", F8_CONVERSIONS(NAME)};
    #undef NAME
    """
    enum:
        F8_CONVERSION_COUNT
    const char **kernel_names
    const char **conversion_names
    int f8_run(const f8_job *job)
    uint64_t f8_highest(const f8_job *job)
    void f8_add_totals(const f8_job *job, uint64_t *totals, size_t count)
    void f8_transpose(char *, ptrdiff_t, const char *, ptrdiff_t, size_t, size_t, size_t)

cdef extern from "product.h" nogil:
    unsigned f8_add_product(const f8_matrix *matrix, const float *vector, float *results)

cdef extern from "matrix_unit.h" nogil:
    bint f8_multiply_on_unit(const f8_unit_product *product)

cdef extern from "nearest.h" nogil:
    bint f8_find_nearest(const f8_rows *rows, const f8_queries *queries)

cdef extern from "scaling.h" nogil:
    void f8_measure(const f8_blocked_array *, const f8_quantizer *, char *)
    void f8_choose_scales(const f8_quantizer *, char *, size_t, float *, size_t)
    void f8_quantize(const f8_blocked_array *, const f8_quantizer *, int, f8_stream)
    unsigned f8_dequantize(const f8_blocked_array *, f8_kernel_id, const f8_decoding *)
    void f8_audit_codes(const f8_blocked_array *, f8_kernel_id, const f8_audit *, f8_errors *)
    unsigned f8_dot_scaled(const f8_blocked_array *, const f8_decoding *, float *)
    unsigned f8_add_scaled(const f8_blocked_array *, const f8_decoding *, float *)

cdef extern from "search.h" nogil:
    void f8_search_scales(Blocked, Search, const float *)
    void f8_add_errors(Blocked, Search, const float *, f8_error_sums)
    int f8_pick_scales(Search, f8_error_sums, float *, size_t)

cdef extern from "packed_codes.h" nogil:
    void f8_pack_rows(const f8_packed_rows *)
    void f8_unpack_rows(const f8_packed_rows *)
    unsigned f8_quantize_short(Run, const f8_short_quantizer *, char *)
    unsigned f8_dequantize_short(Run, const float *, f8_kernel_id, Short)
    int f8_dot_nibbles(const f8_nibble_matrix *, const float *, float *)

cdef extern from "runtime.h" nogil:
    """
    // threadpoolctl recognises this library by this symbol.
    Py_EXPORTED_SYMBOL void fp8ufuncs_engine(void) {}
    """
    enum:
        F8_MAX_TARGETS, F8_MAX_THREADS
    ctypedef struct f8_target:
        const char *name
        size_t lanes
        const f8_target *for_short_jobs
        void *kernels[1]
    const f8_target f8_scalar
    int f8_available_targets(const f8_target **targets)
    const f8_target *f8_current_target()
    void f8_set_target(const f8_target *target)
    int f8_thread_count()
    void f8_set_thread_count(int count)

cdef const f8_target *targets[F8_MAX_TARGETS]
cdef int target_count = f8_available_targets(targets)

TARGETS = tuple([targets[i].name.decode() for i in range(target_count)])
KERNELS = tuple([kernel_names[i].decode() for i in range(F8_KERNEL_COUNT)])
CONVERSIONS = tuple([conversion_names[i].decode().lower() for i in range(F8_CONVERSION_COUNT)])
MAX_THREADS = F8_MAX_THREADS
OVERFLOW = F8_OVERFLOW
INVALID = F8_INVALID

measure, choose_scales, quantize = f8_measure, f8_choose_scales, f8_quantize
dequantize, audit, dot_scaled = f8_dequantize, f8_audit_codes, f8_dot_scaled
add_product, add_scaled = f8_add_product, f8_add_scaled
search_scales, add_errors, pick_scales = f8_search_scales, f8_add_errors, f8_pick_scales
pack_rows, unpack_rows, dot_nibbles = f8_pack_rows, f8_unpack_rows, f8_dot_nibbles
quantize_short, dequantize_short = f8_quantize_short, f8_dequantize_short


cdef bint has_vectors() noexcept nogil:
    """Whether the current target has vectors. Without them, a table is quicker than computing."""
    return f8_current_target().lanes > 1


cdef Kernel scalar_kernel(f8_kernel_id kernel) noexcept:
    return <Kernel>f8_scalar.kernels[<int>kernel]


cdef Kernel current_kernel(f8_kernel_id kernel) noexcept nogil:
    return <Kernel>f8_current_target().kernels[<int>kernel]


cdef Kernel vector_kernel(f8_kernel_id kernel, size_t count) noexcept nogil:
    """The kernel for the widest vectors that `count` items fill, or NULL if they fill none."""
    cdef const f8_target *target = f8_current_target()
    if count < target.lanes:
        target = target.for_short_jobs
    return <Kernel>target.kernels[<int>kernel] if target and 1 < target.lanes <= count else NULL


cdef int run_job(const f8_job *job) except -1 nogil:
    cdef int result = f8_run(job)
    if result == F8_OUT_OF_MEMORY:
        with gil:
            raise MemoryError(
                "no memory to copy an input that overlaps the output: free some memory, or write "
                "to an array that does not overlap the inputs"
            )
    return result


cdef uint64_t highest_result(
    f8_kernel_id kernel, const void *parameters, char *items, Py_ssize_t stride, size_t width,
    size_t count,
) noexcept nogil:
    cdef f8_job job
    job.kernel, job.parameters, job.count, job.inputs, job.outputs = kernel, parameters, count, 1, 0
    job.operands[0] = f8_operand(items, stride, width, F8_AS_IS)
    return f8_highest(&job)


cdef uint32_t extreme_magnitude(
    bint least, char *items, Py_ssize_t stride, size_t width, size_t count
) noexcept nogil:
    """The bits of the largest magnitude or, with `least`, of the least that is not zero.

    Items of one byte are taken as e8m0fnu, which has no sign and no zero.
    """
    cdef uint32_t all_bits = 0xFFFFFFFFU >> 32 - 8 * width, flip = all_bits * least
    cdef uint32_t sign = all_bits // 2 + 1 if width > 1 else 0, offset = flip if sign else 0
    cdef f8_wide_ranking ranking = f8_wide_ranking(sign, offset, flip, 0, 0, 0)
    cdef f8_kernel_id kernel = (
        F8_HIGHEST_RANK32 if width == 4 else F8_HIGHEST_RANK16 if width == 2 else F8_HIGHEST_RANK8
    )
    cdef uint32_t rank = highest_result(kernel, &ranking, items, stride, width, count)
    return (rank ^ flip) - offset & all_bits


cdef void add_totals(
    f8_kernel_id kernel, const void *parameters, char *codes, Py_ssize_t stride, size_t count,
    uint64_t *totals, size_t total_count,
) noexcept nogil:
    cdef f8_job job
    job.kernel, job.parameters, job.count, job.inputs, job.outputs = kernel, parameters, count, 1, 0
    job.operands[0] = f8_operand(codes, stride, 1, F8_AS_IS)
    f8_add_totals(&job, totals, total_count)


cdef bint multiply_on_unit(const f8_unit_product *product) noexcept nogil:
    return f8_multiply_on_unit(product)


cdef bint find_nearest(const f8_rows *rows, const f8_queries *queries) noexcept nogil:
    return f8_find_nearest(rows, queries)


cdef class DefaultModes:
    """A context in which the thread keeps subnormals and rounds to nearest, whatever was set."""

    cdef fenv_t saved

    def __enter__(self):
        f8_use_default_modes(&self.saved)

    def __exit__(self, *error):
        fesetenv(&self.saved)


def transpose(source, result):
    """Copies a matrix whose columns are contiguous to one whose rows are."""
    assert isinstance(source, np.ndarray) and isinstance(result, np.ndarray)
    assert (source.shape, source.itemsize) == (result.shape, result.itemsize)
    cdef size_t rows = source.shape[0], columns = source.shape[1], width = source.itemsize
    cdef ptrdiff_t row_stride = result.strides[0], column_stride = source.strides[1]
    assert rows < 2 or source.strides[0] == width
    assert columns < 2 or result.strides[1] == width
    cdef char *first = PyArray_BYTES(<PyArrayObject *>source)
    cdef char *to = PyArray_BYTES(<PyArrayObject *>result)
    with nogil:
        f8_transpose(to, row_stride, first, column_stride, width, rows, columns)


def target():
    return f8_current_target().name.decode()


def set_target(name):
    f8_set_target(targets[<int>TARGETS.index(name)])


def thread_count():
    return f8_thread_count()


def set_thread_count(int count):
    f8_set_thread_count(count)
