# The parts of NumPy's C API for walking arrays ourselves.
from libc.stdint cimport uint32_t

from .numpy_api cimport NPY_CASTING, PyArray_Descr, PyArrayObject, npy_intp


cdef extern from "numpy/arrayobject.h" nogil:
    ctypedef struct NpyIter
    ctypedef int (*NextFunction "NpyIter_IterNextFunc *")(NpyIter *) noexcept nogil
    ctypedef enum NPY_ORDER:
        NPY_CORDER, NPY_KEEPORDER
    uint32_t NPY_ITER_EXTERNAL_LOOP, NPY_ITER_REDUCE_OK, NPY_ITER_COPY_IF_OVERLAP
    uint32_t NPY_ITER_BUFFERED, NPY_ITER_GROWINNER
    uint32_t NPY_ITER_READONLY, NPY_ITER_READWRITE, NPY_ITER_WRITEONLY
    NpyIter *NpyIter_MultiNew(
        int, PyArrayObject **, uint32_t, NPY_ORDER, NPY_CASTING, uint32_t *, PyArray_Descr **
    ) except NULL
    NextFunction NpyIter_GetIterNext(NpyIter *, char **) except NULL
    char **NpyIter_GetDataPtrArray(NpyIter *)
    npy_intp *NpyIter_GetInnerStrideArray(NpyIter *)
    npy_intp *NpyIter_GetInnerLoopSizePtr(NpyIter *)
    int NpyIter_Deallocate(NpyIter *) except 0

    npy_intp PyArray_SIZE(PyArrayObject *)
    npy_intp PyArray_DIM(PyArrayObject *, int)
    npy_intp PyArray_STRIDE(PyArrayObject *, int)
    npy_intp PyArray_ITEMSIZE(PyArrayObject *)
    int PyArray_NDIM(PyArrayObject *)
    char *PyArray_BYTES(PyArrayObject *)
    bint PyArray_ISONESEGMENT(PyArrayObject *)
    bint PyArray_IS_C_CONTIGUOUS(PyArrayObject *)

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewLikeArray(PyArrayObject *, NPY_ORDER, PyArray_Descr *stolen, int subok)
    object PyArray_Scalar(void *, PyArray_Descr *, void *base)
