from .numpy_api cimport PyArray_DTypeMeta, PyArrayMethod_Spec


cdef class CastSpec:
    cdef PyArrayMethod_Spec spec
    cdef PyArray_DTypeMeta *dtypes[2]
