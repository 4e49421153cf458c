from .numpy_api cimport PyArray_DescrProto, PyArray_DTypeMeta, PyArrayDTypeMeta_Spec


cdef int init_legacy_dtype(
    PyArray_DTypeMeta *dtype, PyArrayDTypeMeta_Spec *spec, PyArray_DescrProto *prototype
) except -1
