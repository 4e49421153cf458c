# The parts of NumPy's C API that we use. Its own Cython declarations lack the DType API.
# A module that calls any of these must first call `import_numpy`.
from cpython.object cimport PyObject, PyTypeObject


cdef extern from "Python.h":
    ctypedef struct PyType_Slot:
        int slot
        void *pfunc

cdef extern from "numpy/arrayobject.h" nogil:
    ctypedef Py_ssize_t npy_intp
    ctypedef unsigned char npy_bool

    ctypedef struct PyArray_Descr:
        PyTypeObject *typeobj
        int type_num

    ctypedef struct PyArrayObject
    PyArray_Descr *PyArray_DESCR(PyArrayObject *array)

    ctypedef struct PyArray_DTypeMeta:
        PyArray_Descr *singleton
        int type_num
        unsigned long long flags

    ctypedef struct NpyAuxData:
        void (*free)(NpyAuxData *) noexcept
        NpyAuxData *(*clone)(NpyAuxData *) noexcept

    ctypedef enum NPY_CASTING:
        NPY_NO_CASTING, NPY_SAFE_CASTING, NPY_SAME_KIND_CASTING, NPY_UNSAFE_CASTING

    ctypedef enum NPY_ARRAYMETHOD_FLAGS:
        NPY_METH_NO_FLOATINGPOINT_ERRORS, NPY_METH_SUPPORTS_UNALIGNED, NPY_METH_IS_REORDERABLE
        NPY_METH_REQUIRES_PYAPI

    enum:
        NPY_METH_resolve_descriptors, NPY_METH_get_loop, NPY_METH_get_reduction_initial
        NPY_METH_strided_loop, NPY_METH_unaligned_strided_loop

    ctypedef struct PyArrayMethod_Context:
        PyObject *caller
        void *method
        PyArray_Descr **descriptors

    ctypedef struct PyArrayMethod_Spec:
        const char *name
        int nin
        int nout
        NPY_CASTING casting
        NPY_ARRAYMETHOD_FLAGS flags
        PyArray_DTypeMeta **dtypes
        PyType_Slot *slots

    ctypedef struct PyArrayDTypeMeta_Spec:
        PyTypeObject *typeobj
        int flags
        PyArrayMethod_Spec **casts
        PyType_Slot *slots
        PyTypeObject *baseclass

    ctypedef struct PyArray_ArrFuncs:
        PyObject *(*getitem)(void *, void *) noexcept
        int (*setitem)(PyObject *, void *, void *) except -1
        void (*copyswapn)(void *, npy_intp, void *, npy_intp, npy_intp, int, void *) noexcept
        void (*copyswap)(void *, void *, int, void *) noexcept
        int (*compare)(const void *, const void *, void *) noexcept
        int (*argmax)(void *, npy_intp, npy_intp *, void *) noexcept
        int (*argmin)(void *, npy_intp, npy_intp *, void *) noexcept
        npy_bool (*nonzero)(void *, void *) noexcept
        int (*fill)(void *, npy_intp, void *) except -1
        void (*dotfunc)(void *, npy_intp, void *, npy_intp, void *, npy_intp, void *) noexcept
        int (*sort[3])(void *, npy_intp, void *) noexcept
        int (*argsort[3])(void *, npy_intp *, npy_intp, void *) noexcept

    ctypedef struct PyArray_DescrProto:
        PyTypeObject *typeobj
        char kind
        char type
        char byteorder
        int elsize
        int alignment
        PyArray_ArrFuncs *f

    PyTypeObject PyArrayDescr_Type
    PyTypeObject PyArrayDTypeMeta_Type
    PyArray_DTypeMeta PyArray_PyLongDType
    PyArray_DTypeMeta PyArray_PyFloatDType
    PyArray_DTypeMeta PyArray_PyComplexDType
    PyArray_DTypeMeta PyArray_DoubleDType

cdef extern from "numpy/ufuncobject.h":
    int PyArray_ImportNumPyAPI() except -1
    int PyUFunc_ImportUFuncAPI() except -1

cdef extern from "Python.h":
    void Py_SET_TYPE(PyObject *instance, PyTypeObject *new_type)
    PyObject *Py_NewRef(PyObject *instance)


cdef inline int import_numpy() except -1:
    PyArray_ImportNumPyAPI()
    return PyUFunc_ImportUFuncAPI()
