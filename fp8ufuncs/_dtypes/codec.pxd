from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport uint8_t

from .._native.numpy_api cimport PyArray_ArrFuncs, PyArray_DESCR, PyArray_DTypeMeta, PyArrayObject
from .._native.parameters cimport Encoding, Ranking


cdef class Codec:
    cdef readonly object format
    cdef readonly type scalar_type
    cdef double values[256]
    cdef Encoding encoding
    cdef Ranking highest, lowest  # NaN wins both
    cdef int store(self, object value, uint8_t *code) except -1


cdef struct Float8DType:
    PyArray_DTypeMeta base
    PyObject *codec


cdef extern from "Python.h" nogil:
    PyTypeObject *type_of "Py_TYPE"(PyObject *instance)


# Pickling and `newbyteorder` copy a descriptor, so only its class tells the format.
cdef inline PyObject *codec_of(void *descriptor) noexcept nogil:
    return (<Float8DType *>type_of(<PyObject *>descriptor)).codec


cdef inline PyObject *codec_of_array(void *array) noexcept nogil:
    return codec_of(PyArray_DESCR(<PyArrayObject *>array))


cdef PyArray_ArrFuncs *array_functions(Codec codec) except NULL
