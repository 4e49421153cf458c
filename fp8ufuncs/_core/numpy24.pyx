"""What NumPy 2.5's slot `NPY_DT_legacy_descriptor_proto` does, by hand for 2.4.

This is the only code that touches NumPy's private state. It goes when 2.4 does.
"""

from cpython.object cimport PyObject, PyTypeObject

from .numpy_api cimport Py_NewRef, Py_SET_TYPE, PyArray_ArrFuncs, PyArray_Descr, import_numpy


cdef extern from "numpy/arrayobject.h":
    int PyArray_RegisterDataType(PyArray_DescrProto *prototype) except -1
    int PyArrayInitDTypeMeta_FromSpec(PyArray_DTypeMeta *, PyArrayDTypeMeta_Spec *) except -1
    PyArray_Descr *PyArray_DescrFromType(int type_number) except NULL
    PyArray_ArrFuncs *PyDataType_GetArrFuncs(PyArray_Descr *descriptor)

cdef enum:
    LEGACY_FLAG = 1

import_numpy()


cdef int init_legacy_dtype(
    PyArray_DTypeMeta *dtype, PyArrayDTypeMeta_Spec *spec, PyArray_DescrProto *prototype
) except -1:
    # Registering the old way gets a type number, and makes a DType that we then abandon.
    # `object` stands in so that the real scalar type stays free to be tied to ours.
    prototype.typeobj = <PyTypeObject *>object
    cdef PyArray_Descr *descriptor = PyArray_DescrFromType(PyArray_RegisterDataType(prototype))
    PyArrayInitDTypeMeta_FromSpec(dtype, spec)

    dtype.type_num = descriptor.type_num
    dtype.singleton = descriptor
    dtype.flags |= LEGACY_FLAG
    Py_SET_TYPE(<PyObject *>descriptor, <PyTypeObject *>dtype)
    descriptor.typeobj = <PyTypeObject *>Py_NewRef(<PyObject *>spec.typeobj)
    PyDataType_GetArrFuncs(descriptor)[0] = prototype.f[0]
    return 0
