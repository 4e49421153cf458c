"""Builds the DType class of one format, and registers it with NumPy.

It uses NumPy 2's DType API, for promotion and `finfo`, together with a legacy descriptor, whose
type number `einsum` and `.npy` files need.
"""

from cpython.mem cimport PyMem_RawCalloc
from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from .._native.methods cimport CastSpec
from .._native.numpy_api cimport (
    Py_NewRef,
    Py_SET_TYPE,
    PyArray_ArrFuncs,
    PyArray_Descr,
    PyArray_DescrProto,
    PyArray_DTypeMeta,
    PyArrayDescr_Type,
    PyArrayDTypeMeta_Spec,
    PyArrayDTypeMeta_Type,
    PyArrayMethod_Spec,
    PyType_Slot,
    import_numpy,
    npy_intp,
)
from .codec cimport Codec, Float8DType, array_functions, codec_of

import math

import numpy as np


cdef extern from "numpy/arrayobject.h":
    int PyArray_RUNTIME_VERSION, NPY_DT_NUMERIC, NPY_DT_ABSTRACT
    int NPY_DT_default_descr, NPY_DT_ensure_canonical, NPY_DT_common_dtype
    int NPY_DT_setitem, NPY_DT_getitem, NPY_DT_get_constant
    int NPY_CONSTANT_maximum_finite, NPY_CONSTANT_minimum_finite, NPY_CONSTANT_finfo_radix
    int NPY_CONSTANT_finfo_eps, NPY_CONSTANT_finfo_smallest_normal
    int NPY_CONSTANT_finfo_smallest_subnormal, NPY_CONSTANT_finfo_nmant
    int NPY_CONSTANT_finfo_min_exp, NPY_CONSTANT_finfo_max_exp, NPY_CONSTANT_finfo_decimal_digits
    int PyArrayInitDTypeMeta_FromSpec(PyArray_DTypeMeta *, PyArrayDTypeMeta_Spec *) except -1
    int PyArray_RegisterDataType(PyArray_DescrProto *prototype) except -1
    PyArray_Descr *PyArray_DescrFromType(int type_number) except NULL
    PyArray_ArrFuncs *PyDataType_GetArrFuncs(PyArray_Descr *descriptor)
    ctypedef struct _PyArray_LegacyDescr:
        pass

cdef extern from "Python.h":
    ctypedef struct StaticType "PyTypeObject":
        const char *tp_name
        Py_ssize_t tp_basicsize
        unsigned long tp_flags
        PyTypeObject *tp_base
        PyObject *tp_dict
        object (*tp_new)(PyTypeObject *, PyObject *, PyObject *)
        object (*tp_repr)(object)
        object (*tp_str)(object)
    unsigned long Py_TPFLAGS_DEFAULT, Py_TPFLAGS_BASETYPE
    PyObject *PyObject_Init(PyObject *instance, PyTypeObject *type)
    int PyType_Ready(StaticType *type) except -1

cdef enum:
    NUMPY_2_5 = 0x16  # the version of NumPy 2.5's C API
    LEGACY_DESCRIPTOR_SLOT = 2047  # NumPy 2.4's headers lack it
    LEGACY_FLAG = 1
    # NumPy 2.4 prints with exponents from 10**precision upward. The true precision is often 0,
    # which would print 1.5 as 1.5e+00.
    PRINTED_DIGITS = 3

import_numpy()

cdef dict promotion_rules = {}  # by DType


cdef void *allocate_for_ever(size_t size) except NULL:
    cdef void *memory = PyMem_RawCalloc(1, size)
    if not memory:
        raise MemoryError
    return memory


cdef object default_descriptor(PyArray_DTypeMeta *dtype):
    return <object>dtype.singleton


cdef object new_descriptor(PyTypeObject *dtype, PyObject *arguments, PyObject *keywords):
    if len(<object>arguments) or keywords != NULL and len(<object>keywords):
        raise TypeError("fp8 dtypes take no arguments: make one as in np.dtype(f8.fp8_e4m3fn)")
    if not (<PyArray_DTypeMeta *>dtype).singleton:
        raise TypeError("this DType is abstract: name a format, as in np.dtype(f8.fp8_e4m3fn)")
    return default_descriptor(<PyArray_DTypeMeta *>dtype)


cdef object ensure_canonical(object descriptor):
    return descriptor


cdef object descriptor_name(object descriptor):
    return (<Codec>codec_of(<void *>descriptor)).format.name


cdef object common_dtype(object dtype, object other):
    return promotion_rules[dtype](dtype, other)


cdef int setitem(void *descriptor, object value, uint8_t *code) except -1:
    return (<Codec>codec_of(descriptor)).store(value, code)


cdef object getitem(void *descriptor, uint8_t *code):
    return (<Codec>codec_of(descriptor)).values[code[0]]


cdef int get_constant(void *descriptor, int constant, void *result) except -1:
    cdef Codec codec = <Codec>codec_of(descriptor)
    format = codec.format
    largest = format.largest_value
    values = {
        NPY_CONSTANT_maximum_finite: largest,
        NPY_CONSTANT_minimum_finite: -largest if format.signed else format.values[0],
        NPY_CONSTANT_finfo_radix: 2,
        NPY_CONSTANT_finfo_eps: math.ldexp(1, -format.mantissa_bits),
        NPY_CONSTANT_finfo_smallest_normal: math.ldexp(1, format.least_exponent),
        NPY_CONSTANT_finfo_smallest_subnormal: format.values[1 if format.signed else 0],
    }
    digits = int(format.mantissa_bits * math.log10(2))
    if PyArray_RUNTIME_VERSION < NUMPY_2_5:
        digits = PRINTED_DIGITS
    integers = {
        NPY_CONSTANT_finfo_nmant: format.mantissa_bits,
        NPY_CONSTANT_finfo_min_exp: format.least_exponent,
        NPY_CONSTANT_finfo_max_exp: math.frexp(largest)[1],
        NPY_CONSTANT_finfo_decimal_digits: digits,
    }
    cdef npy_intp integer
    if constant in values:
        codec.store(values[constant], <uint8_t *>result)
    elif constant in integers:
        integer = integers[constant]
        memcpy(result, &integer, sizeof(integer))
    return constant in values or constant in integers


class _Attributes:
    """`new_base` copies these members into the base class of our DTypes."""

    @property
    def str(self):
        # A .npy file records this. NumPy's own "|V1" would come back as raw bytes.
        return descriptor_name(self)

    def __reduce__(self):
        return np.dtype, (self.type,)


cdef Float8DType *new_static_type(str name, base, dict members, unsigned long flags) except NULL:
    """Builds a type by hand, because NumPy refuses a DType that is a heap type."""
    cdef Float8DType *dtype = <Float8DType *>allocate_for_ever(sizeof(Float8DType))
    cdef StaticType *as_type = <StaticType *>PyObject_Init(
        <PyObject *>dtype, &PyArrayDTypeMeta_Type
    )
    c_name = f"fp8ufuncs.{name}DType".encode()
    as_type.tp_name = <bytes>Py_NewRef(<PyObject *>c_name)
    as_type.tp_dict = Py_NewRef(<PyObject *>members)
    as_type.tp_base = <PyTypeObject *>base
    as_type.tp_basicsize = sizeof(_PyArray_LegacyDescr)
    as_type.tp_flags = Py_TPFLAGS_DEFAULT | flags
    as_type.tp_new = new_descriptor
    as_type.tp_repr = as_type.tp_str = descriptor_name
    PyType_Ready(as_type)
    return dtype


cdef object new_base():
    members = {key: vars(_Attributes)[key] for key in ("str", "__reduce__")}
    cdef Float8DType *dtype = new_static_type("_Float8", np.dtype, members, Py_TPFLAGS_BASETYPE)
    dtype.base.type_num, dtype.base.flags = -1, NPY_DT_ABSTRACT
    return <object>dtype


# In a promoter's pattern, this matches every format.
ANY_FP8 = new_base()


cdef int init_legacy_dtype(
    PyArray_DTypeMeta *dtype, PyArrayDTypeMeta_Spec *spec, PyArray_DescrProto *prototype
) except -1:
    """Does for NumPy 2.4 what the slot `NPY_DT_legacy_descriptor_proto` does in 2.5.

    This is the only code that touches NumPy's private state. Remove it with the support for 2.4.
    """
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


def register(Codec codec, list casts, common):
    """Registers the codec's format with NumPy, and returns its dtype.

    `common(dtype, other)` gives the DType that holds both, or NotImplemented.
    """
    cdef Float8DType *ours = new_static_type(codec.format.suffix.upper(), ANY_FP8, {}, 0)
    ours.codec = Py_NewRef(<PyObject *>codec)
    cdef PyArray_DTypeMeta *dtype = &ours.base
    promotion_rules[<object>dtype] = common

    cdef PyArray_DescrProto *prototype = <PyArray_DescrProto *>allocate_for_ever(
        sizeof(PyArray_DescrProto)
    )
    PyObject_Init(<PyObject *>prototype, &PyArrayDescr_Type)
    prototype.typeobj = <PyTypeObject *>codec.scalar_type
    # Kind "f" would make NumPy rebuild the dtype from "f1", which it does not know.
    prototype.kind, prototype.type, prototype.byteorder = b"V", ord(codec.format.character), b"|"
    prototype.elsize = prototype.alignment = 1
    prototype.f = array_functions(codec)

    cdef PyType_Slot slots[8]
    slots[:] = [
        PyType_Slot(LEGACY_DESCRIPTOR_SLOT, prototype),
        PyType_Slot(NPY_DT_default_descr, <void *>default_descriptor),
        PyType_Slot(NPY_DT_ensure_canonical, <void *>ensure_canonical),
        PyType_Slot(NPY_DT_common_dtype, <void *>common_dtype),
        PyType_Slot(NPY_DT_setitem, <void *>setitem),
        PyType_Slot(NPY_DT_getitem, <void *>getitem),
        PyType_Slot(NPY_DT_get_constant, <void *>get_constant),
        PyType_Slot(0, NULL),
    ]
    cdef PyArrayDTypeMeta_Spec spec = PyArrayDTypeMeta_Spec(
        prototype.typeobj,
        NPY_DT_NUMERIC,
        <PyArrayMethod_Spec **>allocate_for_ever((len(casts) + 1) * sizeof(void *)),
        &slots[0],
        NULL,
    )
    for i in range(len(casts)):
        spec.casts[i] = &(<CastSpec?>casts[i]).spec

    if PyArray_RUNTIME_VERSION >= NUMPY_2_5:
        PyArrayInitDTypeMeta_FromSpec(dtype, &spec)
    else:
        spec.slots += 1
        init_legacy_dtype(dtype, &spec, prototype)
    return default_descriptor(dtype)
