"""Runs one conversion over whole arrays.

Unlike a ufunc, it knows the index of each item, from which stochastic rounding makes its bits.
"""

from libc.stdint cimport uint32_t, uint64_t

from .._native cimport iterator as it
from .._native.engine cimport run_job
from .._native.kernels cimport F8_RANDOM_BITS, f8_job, f8_operand
from .._native.numpy_api cimport NPY_SAFE_CASTING, Py_NewRef, PyArray_Descr, PyObject, import_numpy

import numpy as np


cdef enum:
    FEWEST_WITHOUT_THE_GIL = 512

cdef type ndarray = np.ndarray

import_numpy()


cdef class Converter(KernelLoop):
    """Converts `source` to `dtype`. NumPy first casts it to `read_as`, which must be exact."""

    def __init__(self, source, dtype, mode, kernel, parameters, *, read_as, conversion="as_is"):
        KernelLoop.__init__(
            self, kernel, parameters, [read_as.itemsize], [dtype.itemsize], conversion
        )
        self.mode, self.dtype, self.stochastic = mode, dtype, mode.stochastic
        self.read_as, self.written_as = read_as, dtype.newbyteorder("=")
        self.needs_casts = source != read_as or not dtype.isnative

    def convert(self, x, out=None, uint64_t key=0, uint64_t first_index=0):
        """Returns the result and its status. The caller must have checked `out`."""
        assert isinstance(x, ndarray)
        if out is None:
            out = it.PyArray_NewLikeArray(
                <PyArrayObject *>x, it.NPY_KEEPORDER,
                <PyArray_Descr *>Py_NewRef(<PyObject *>self.dtype), 0,
            )
        cdef f8_stream stream = f8_stream(key, first_index)
        cdef PyArrayObject *arrays[2]
        arrays[:] = [<PyArrayObject *>x, <PyArrayObject *>out]
        cdef int status = self.convert_arrays(arrays, &stream)
        return out, status if self.raises_flags else 0

    cdef int convert_arrays(self, PyArrayObject **arrays, f8_stream *stream) except -1:
        cdef npy_intp size = it.PyArray_SIZE(arrays[0])
        cdef char *starts[2]
        cdef npy_intp widths[2]
        cdef int status = 0
        cdef bint is_one_run = not self.needs_casts
        for i in range(2):
            starts[i], widths[i] = it.PyArray_BYTES(arrays[i]), self.template.operands[i].width
            is_one_run &= it.PyArray_IS_C_CONTIGUOUS(arrays[i])
        if not size or is_one_run and size < FEWEST_WITHOUT_THE_GIL:
            return self.convert_run(starts, size, widths, stream)
        if is_one_run:
            with nogil:
                return self.convert_run(starts, size, widths, stream)

        cdef uint32_t[2] access = [it.NPY_ITER_READONLY, it.NPY_ITER_WRITEONLY]
        cdef PyArray_Descr *dtypes[2]
        dtypes[:] = [<PyArray_Descr *>self.read_as, <PyArray_Descr *>self.written_as]
        cdef it.NpyIter *runs = it.NpyIter_MultiNew(
            2, arrays,
            it.NPY_ITER_EXTERNAL_LOOP | it.NPY_ITER_COPY_IF_OVERLAP | it.NPY_ITER_BUFFERED
            | it.NPY_ITER_GROWINNER,
            it.NPY_CORDER if self.stochastic else it.NPY_KEEPORDER,
            NPY_SAFE_CASTING, access, dtypes,
        )
        cdef it.NextFunction advance
        cdef char **data = it.NpyIter_GetDataPtrArray(runs)
        cdef npy_intp *strides = it.NpyIter_GetInnerStrideArray(runs)
        cdef npy_intp *count = it.NpyIter_GetInnerLoopSizePtr(runs)
        try:
            advance = it.NpyIter_GetIterNext(runs, NULL)
            while True:
                with nogil:
                    status |= self.convert_run(data, count[0], strides, stream)
                if not advance(runs):
                    return status
        finally:
            it.NpyIter_Deallocate(runs)

    cdef int convert_run(
        self, char **data, npy_intp count, npy_intp *strides, f8_stream *stream
    ) except -1 nogil:
        cdef f8_job job
        self.describe(&job, data, count, strides)
        if self.stochastic:
            job.inputs, job.operands[2] = 2, job.operands[1]
            job.operands[1] = f8_operand(<char *>stream, 0, sizeof(f8_stream), F8_RANDOM_BITS)
        cdef int status = run_job(&job)
        stream.first_index += count
        return status
