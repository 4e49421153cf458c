from .codec cimport Codec
from .numpy_api cimport PyArray_ArrFuncs


cdef PyArray_ArrFuncs *array_functions(Codec codec) except NULL
