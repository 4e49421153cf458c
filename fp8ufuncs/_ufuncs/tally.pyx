"""Integer totals of codes along any axes, and peaks of rows, with no copy of the array."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from .._native cimport iterator as it
from .._native.engine cimport Kernel, add_totals, current_kernel, has_vectors, vector_kernel
from .._native.kernels cimport (
    F8_COUNT_CODES,
    F8_FINITE_SUM,
    F8_SUM_EXACTLY,
    F8_SUM_RESULTS,
    f8_blocks,
    f8_kernel_id,
    f8_summation,
    f8_summed_rows,
)
from .._native.numpy_api cimport (
    NPY_NO_CASTING,
    PyArray_Descr,
    PyArrayObject,
    import_numpy,
    npy_intp,
)
from .._native.parameters cimport Parameters

import numpy as np

from .._native import engine


cdef enum:
    FEWEST_FOR_SUMMING = 64
    FEWEST_FOR_COUNTING = 1024
    FEWEST_FOR_THREADS = 1 << 23

cdef type ndarray = np.ndarray
cdef object empty = np.empty, zeros = np.zeros
cdef object int64 = np.dtype(np.int64), float64 = np.dtype(np.float64)

import_numpy()


cdef struct Rows:
    char *first
    npy_intp count, length, stride


cdef Rows rows_of(array) except *:
    """Describes the rows along the last axis of a C-order array, or of a matrix from `as_rows`."""
    assert isinstance(array, ndarray)
    cdef PyArrayObject *rows = <PyArrayObject *>array
    cdef int axes = it.PyArray_NDIM(rows)
    assert axes > 1 and it.PyArray_SIZE(rows)
    cdef npy_intp length = it.PyArray_DIM(rows, axes - 1), width = it.PyArray_ITEMSIZE(rows)
    cdef npy_intp stride = length * width
    if not it.PyArray_IS_C_CONTIGUOUS(rows):
        stride = it.PyArray_STRIDE(rows, 0)
        assert axes == 2 and it.PyArray_STRIDE(rows, 1) == width and stride >= length * width
    return Rows(it.PyArray_BYTES(rows), it.PyArray_SIZE(rows) // length, length, stride)


def row_peaks(values, uint64_t offset, uint8_t pivot, uint8_t ignored):
    """Each row's magnitude of the highest rank. f8_blocks explains the arguments."""
    cdef Rows rows = rows_of(values)
    cdef f8_kernel_id kernel = engine.KERNELS.index(f"measure{8 * values.itemsize}")
    cdef f8_blocks blocks = f8_blocks(rows.length, rows.stride, 1, 0, offset, pivot, ignored)
    peaks = empty(rows.count, f"u{values.itemsize}")
    peaks.fill(-<object>offset % 256 ** values.itemsize)
    cdef char *operands[2]
    operands[:] = [rows.first, it.PyArray_BYTES(<PyArrayObject *>peaks)]
    with nogil:
        current_kernel(kernel)(&blocks, operands, rows.count)
    return peaks.view(values.dtype)


cdef class Tally:
    """Adds up codes. Each adds `weights[code]` to the total at the index `total_of[code]`.

    The totals must not overflow. If they are those of the kernel `sum_exactly`, pass its parameters
    as `summation`, so that it can do the work.
    """

    cdef uint8_t total_of[256]
    cdef int64_t weights[256]
    cdef int total_count
    cdef Parameters summation

    def __init__(self, total_of, weights, int total_count, Parameters summation=None):
        assert 0 <= min(total_of) <= max(total_of) < total_count <= 256
        self.total_of, self.weights = total_of, weights
        self.total_count, self.summation = total_count, summation

    def grand_totals(self, codes):
        """The totals of the whole array, as Python ints."""
        assert isinstance(codes, np.ndarray)
        cdef PyArrayObject *array = <PyArrayObject *>codes
        if not it.PyArray_ISONESEGMENT(array):
            return self.totals(codes, ()).tolist()
        cdef int64_t totals[256]
        cdef npy_intp count = it.PyArray_SIZE(array)
        memset(totals, 0, self.total_count * sizeof(int64_t))
        with nogil:
            self.add_run(it.PyArray_BYTES(array), 1, count, totals, 0, 1)
        return [totals[i] for i in range(self.total_count)]

    cpdef row_totals(self, codes):
        """For each total, a flat array with an item for each row."""
        cdef Rows rows = rows_of(codes)
        totals = zeros((self.total_count, rows.count), int64)
        self.add_rows(rows, <int64_t *>it.PyArray_BYTES(<PyArrayObject *>totals))
        return totals

    cdef void add_rows(self, Rows rows, int64_t *totals) noexcept:
        cdef Kernel kernel = vector_kernel(F8_SUM_EXACTLY, rows.length)
        cdef f8_summed_rows summed
        cdef char *operands[2]
        cdef npy_intp row
        with nogil:
            if kernel and self.summation is not None and rows.length < FEWEST_FOR_THREADS:
                summed = self.summed_rows(rows.count, rows.stride)
                operands[:] = [rows.first, <char *>totals]
                kernel(&summed, operands, rows.length)
            else:
                for row in range(rows.count):
                    self.add_run(
                        rows.first + row * rows.stride, 1, rows.length, totals + row, 0, rows.count
                    )

    def finite_sum(self, codes, double unit):
        """The sum times `unit`, or None if a value is not finite or the sum has several limbs."""
        assert isinstance(codes, ndarray)
        cdef PyArrayObject *array = <PyArrayObject *>codes
        if self.total_count != F8_SUM_RESULTS or not it.PyArray_ISONESEGMENT(array):
            return None
        cdef int64_t[4] found = [0, 0, 0, 0]
        cdef npy_intp count = it.PyArray_SIZE(array)
        self.add_rows(Rows(it.PyArray_BYTES(array), 1, count, count), found)
        cdef double total = found[F8_FINITE_SUM] * unit
        if found[0] or found[1] or found[2]:
            return None
        return it.PyArray_Scalar(&total, <PyArray_Descr *>float64, NULL)

    def finite_row_sums(self, codes, double unit):
        """The sum of each row, times `unit`, or None where `finite_sum` would give that."""
        totals = self.row_totals(codes)
        cdef npy_intp i, count = it.PyArray_DIM(<PyArrayObject *>totals, 1)
        cdef int64_t *found = <int64_t *>it.PyArray_BYTES(<PyArrayObject *>totals)
        cdef int64_t others = self.total_count - F8_SUM_RESULTS
        for i in range(F8_FINITE_SUM * count):
            others |= found[i]
        if others:
            return None
        result = empty(codes.shape[:-1], float64)
        cdef double *sums = <double *>it.PyArray_BYTES(<PyArrayObject *>result)
        for i in range(count):
            sums[i] = found[F8_FINITE_SUM * count + i] * unit
        return result

    cdef f8_summed_rows summed_rows(self, size_t count, size_t stride) noexcept nogil:
        return f8_summed_rows(<const f8_summation *>self.summation.pointer, count, stride)

    def totals(self, codes, shape):
        """For each total, an array of `shape`, which is that of `codes` with 1 for reduced axes."""
        assert isinstance(codes, np.ndarray)
        totals = np.zeros((self.total_count, *shape), np.int64)
        if not it.PyArray_SIZE(<PyArrayObject *>codes):
            return totals
        first = totals[0, ...]
        cdef npy_intp gap = it.PyArray_SIZE(<PyArrayObject *>first)
        cdef PyArrayObject *operands[2]
        operands[:] = [<PyArrayObject *>codes, <PyArrayObject *>first]
        cdef uint32_t[2] access = [it.NPY_ITER_READONLY, it.NPY_ITER_READWRITE]
        # The iterator does not buffer, so each other total lies a fixed `gap` after the first.
        cdef it.NpyIter *runs = it.NpyIter_MultiNew(
            2, operands, it.NPY_ITER_EXTERNAL_LOOP | it.NPY_ITER_REDUCE_OK, it.NPY_KEEPORDER,
            NPY_NO_CASTING, access, NULL,
        )
        cdef it.NextFunction advance = it.NpyIter_GetIterNext(runs, NULL)
        cdef char **data = it.NpyIter_GetDataPtrArray(runs)
        cdef npy_intp *strides = it.NpyIter_GetInnerStrideArray(runs)
        cdef npy_intp *count = it.NpyIter_GetInnerLoopSizePtr(runs)
        with nogil:
            while True:
                self.add_run(
                    data[0], strides[0], count[0], <int64_t *>data[1], strides[1] // 8, gap
                )
                if not advance(runs):
                    break
        it.NpyIter_Deallocate(runs)
        return totals

    cdef void add_run(
        self, char *codes, npy_intp stride, npy_intp count, int64_t *totals, npy_intp step,
        npy_intp gap,
    ) noexcept nogil:
        cdef uint64_t found[256]
        cdef npy_intp i
        cdef uint8_t code
        cdef f8_summed_rows summed
        cdef bint can_sum = self.summation is not None and has_vectors()
        if step == 0 and count >= FEWEST_FOR_SUMMING and can_sum:
            memset(found, 0, F8_SUM_RESULTS * sizeof(uint64_t))
            summed = self.summed_rows(1, 0)
            add_totals(F8_SUM_EXACTLY, &summed, codes, stride, count, found, F8_SUM_RESULTS)
            for i in range(F8_SUM_RESULTS):
                totals[i * gap] += <int64_t>found[i]
        elif step == 0 and count >= FEWEST_FOR_COUNTING:
            memset(found, 0, sizeof(found))
            add_totals(F8_COUNT_CODES, NULL, codes, stride, count, found, 256)
            for i in range(256):
                totals[self.total_of[i] * gap] += <int64_t>found[i] * self.weights[i]
        elif step or not self.add_finite(codes, stride, count, totals, gap):
            for i in range(count):
                code = codes[i * stride]
                totals[self.total_of[code] * gap + i * step] += self.weights[code]

    cdef inline bint add_finite(
        self, char *codes, npy_intp stride, npy_intp count, int64_t *totals, npy_intp gap
    ) noexcept nogil:
        """Sums in a register if all the codes are finite and share a total. Says whether it did."""
        if self.total_count != F8_SUM_RESULTS:
            return False
        cdef npy_intp i
        cdef int64_t found = 0
        cdef uint8_t code, others = 0
        for i in range(count):
            code = codes[i * stride]
            found += self.weights[code]
            others |= self.total_of[code] ^ F8_FINITE_SUM
        if not others:
            totals[F8_FINITE_SUM * gap] += found
        return not others
