"""Single values of one format: its scalar type, and Python objects to and from codes."""

from cpython.object cimport PyObject_TypeCheck

from .kernels cimport F8_INVALID, F8_OVERFLOW
from .numpy_api cimport PyType_Slot, import_numpy

from .scalar import Float8
from .sticky import sticky_float


cdef extern from "numpy/ufuncobject.h":
    int NPY_FPE_OVERFLOW, NPY_FPE_INVALID
    int PyUFunc_GiveFloatingpointErrors(const char *name, int errors) except -1

cdef extern from "Python.h":
    int Py_nb_float, Py_tp_doc, Py_TPFLAGS_DEFAULT, Py_TPFLAGS_BASETYPE
    ctypedef struct PyType_Spec:
        const char *name
        int basicsize
        int itemsize
        unsigned int flags
        PyType_Slot *slots
    object PyType_FromSpecWithBases(PyType_Spec *spec, object bases)

import_numpy()


# NumPy reads and writes the code right after the object's header.
cdef struct Scalar:
    PyObject header
    uint8_t code


cdef list codecs = []


cdef object scalar_to_float(object scalar):
    cdef Codec codec
    for codec in codecs:
        if PyObject_TypeCheck(scalar, <PyTypeObject *>codec.scalar_type):
            return codec.values[(<Scalar *>scalar).code]


cdef type new_scalar_type(format):
    cdef bytes name = f"fp8ufuncs.{format.name}".encode()
    cdef bytes doc = (
        f"An 8-bit float with {format.exponent_bits} exponent bits and {format.mantissa_bits} "
        f"mantissa bits, whose largest value is {format.values[format.largest_code]:g}."
    ).encode()
    cdef PyType_Slot slots[3]
    slots[0] = PyType_Slot(Py_nb_float, <void *>scalar_to_float)
    slots[1] = PyType_Slot(Py_tp_doc, <char *>doc)
    slots[2] = PyType_Slot(0, NULL)
    cdef PyType_Spec spec = PyType_Spec(
        name, sizeof(Scalar), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, &slots[0]
    )
    return PyType_FromSpecWithBases(&spec, Float8)


cdef class Codec:
    def __init__(self, format):
        self.format = format
        self.values = format.values.tolist()
        self.encoding = Encoding(format)
        self.highest = Ranking(format, nan_wins=True)
        self.lowest = Ranking(format, lowest_wins=True, nan_wins=True)
        self.scalar_type = new_scalar_type(format)
        codecs.append(self)

    cdef int store(self, object value, uint8_t *code) except -1:
        """Round once, and warn or raise as np.errstate says. An error leaves `code` as it was."""
        if PyObject_TypeCheck(value, <PyTypeObject *>self.scalar_type):
            code[0] = (<Scalar *>value).code
            return 0
        if not (type(value) is float or type(value) is int and value.bit_length() <= 53):
            value = sticky_float(value)
        cdef double wide = value
        cdef uint8_t rounded
        report(self.encoding.encode(&wide, &rounded, 1))
        code[0] = rounded
        return 0


cdef int report(int status) except -1:
    """Warn or raise as np.errstate says, where NumPy will not look at the flags."""
    if status:
        PyUFunc_GiveFloatingpointErrors(
            b"cast",
            (NPY_FPE_OVERFLOW if status & F8_OVERFLOW else 0)
            | (NPY_FPE_INVALID if status & F8_INVALID else 0),
        )
    return 0
