"""Casts between fp8 and NumPy's three kinds of text. Python prints and parses the values."""

from cpython.object cimport PyObject, PyTypeObject

from .methods cimport CastSpec
from .numpy_api cimport (
    NPY_ARRAYMETHOD_FLAGS,
    NPY_METH_NO_FLOATINGPOINT_ERRORS,
    NPY_METH_REQUIRES_PYAPI,
    NPY_METH_SUPPORTS_UNALIGNED,
    NPY_SAFE_CASTING,
    NPY_SAME_KIND_CASTING,
    NPY_UNSAFE_CASTING,
    NPY_METH_resolve_descriptors,
    NPY_METH_strided_loop,
    NPY_METH_unaligned_strided_loop,
    Py_NewRef,
    PyArray_Descr,
    PyArrayMethod_Context,
    PyType_Slot,
    import_numpy,
    npy_intp,
)

from functools import cache

import numpy as np

from .catalogue import format_of


cdef extern from "numpy/arrayobject.h":
    int NPY_ARRAY_WRITEABLE
    PyTypeObject PyArray_Type
    object PyArray_NewFromDescr(
        PyTypeObject *, PyArray_Descr *, int, npy_intp *, npy_intp *, void *, int, PyObject *
    )

import_numpy()

cdef int CHARACTERS = 32  # what NumPy allows for any of its own floats


@cache
def _texts(format):
    return np.array([str(value) for value in format.values.tolist()], object)


cdef object borrow(PyArray_Descr *descriptor, char *data, npy_intp count, npy_intp stride):
    Py_NewRef(<PyObject *>descriptor)
    return PyArray_NewFromDescr(
        &PyArray_Type, descriptor, 1, &count, &stride, data, NPY_ARRAY_WRITEABLE, NULL
    )


cdef int cast(
    PyArrayMethod_Context *context, char **data, npy_intp *dimensions, npy_intp *strides, void *aux
) except -1:
    source = borrow(context.descriptors[0], data[0], dimensions[0], strides[0])
    result = borrow(context.descriptors[1], data[1], dimensions[0], strides[1])
    format = format_of(source.dtype)
    result[...] = _texts(format)[source.view(np.uint8)] if format else source.astype(object)
    return 0


cdef int resolve(
    void *method, PyObject **dtypes, PyObject **given, PyObject **resolved, npy_intp *view_offset
) except -1:
    source, dtype = <object>given[0], <object>dtypes[1]
    has_length = dtype in (np.dtypes.StrDType, np.dtypes.BytesDType)
    result = <object>given[1] if given[1] else dtype(CHARACTERS) if has_length else dtype()
    resolved[0], resolved[1] = Py_NewRef(<PyObject *>source), Py_NewRef(<PyObject *>result)
    if format_of(dtype):
        return NPY_UNSAFE_CASTING
    cut_short = has_length and result.itemsize < dtype(CHARACTERS).itemsize
    return NPY_SAME_KIND_CASTING if cut_short else NPY_SAFE_CASTING


cdef PyType_Slot slots[4]
slots[0] = PyType_Slot(NPY_METH_resolve_descriptors, <void *>resolve)
slots[1] = PyType_Slot(NPY_METH_strided_loop, <void *>cast)
slots[2] = PyType_Slot(NPY_METH_unaligned_strided_loop, <void *>cast)


cdef class TextCastSpec(CastSpec):
    def __init__(self, source, result):
        CastSpec.__init__(self, source, result, "unsafe")
        self.spec.slots = slots
        self.spec.flags = <NPY_ARRAYMETHOD_FLAGS>(
            NPY_METH_REQUIRES_PYAPI | NPY_METH_SUPPORTS_UNALIGNED | NPY_METH_NO_FLOATINGPOINT_ERRORS
        )
