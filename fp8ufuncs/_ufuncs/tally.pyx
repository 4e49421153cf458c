"""Integer totals of codes along any axes, with no copy of the array."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from .._native cimport iterator as it
from .._native.engine cimport add_totals, has_vectors
from .._native.kernels cimport F8_COUNT_CODES, F8_SUM_EXACTLY, F8_SUM_RESULTS
from .._native.numpy_api cimport NPY_NO_CASTING, PyArrayObject, import_numpy, npy_intp
from .._native.parameters cimport Parameters

import numpy as np


cdef enum:
    FEWEST_FOR_SUMMING = 64
    FEWEST_FOR_COUNTING = 1024

import_numpy()


cdef class Tally:
    """Each code adds its weight to the total that it names. The totals must not overflow.

    With `summation`, the totals are those of the kernel `sum_exactly`.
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
        """Of the whole array, as Python ints."""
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
        # Unbuffered, so a pointer into the first total also leads to the others.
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
        cdef bint can_sum = self.summation is not None and has_vectors()
        if step == 0 and count >= FEWEST_FOR_SUMMING and can_sum:
            memset(found, 0, F8_SUM_RESULTS * sizeof(uint64_t))
            add_totals(
                F8_SUM_EXACTLY, self.summation.pointer, codes, stride, count, found, F8_SUM_RESULTS
            )
            for i in range(F8_SUM_RESULTS):
                totals[i * gap] += <int64_t>found[i]
        elif step == 0 and count >= FEWEST_FOR_COUNTING:
            memset(found, 0, sizeof(found))
            add_totals(F8_COUNT_CODES, NULL, codes, stride, count, found, 256)
            for i in range(256):
                totals[self.total_of[i] * gap] += <int64_t>found[i] * self.weights[i]
        else:
            for i in range(count):
                code = codes[i * stride]
                totals[self.total_of[code] * gap + i * step] += self.weights[code]
