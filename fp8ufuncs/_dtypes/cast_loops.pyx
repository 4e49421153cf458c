"""The inner loops of casts.

NumPy calls a loop for each row of a sliced array. Setting up a job for job.c would cost more than
casting a short row, so these loops cast short runs themselves.
"""

from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy, memmove, memset

from .._native.engine cimport Kernel, scalar_kernel
from .._native.kernels cimport F8_AS_IS, f8_clobbers, f8_operand, f8_raise_status
from .._native.loops cimport KernelLoop
from .._native.methods cimport CastSpec
from .._native.numpy_api cimport (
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

import warnings
from functools import cache

import numpy as np
from numpy.exceptions import ComplexWarning

from .._base.known_dtypes import format_of


cdef enum:
    FEWEST_TO_ENCODE_IN_A_JOB = 16
    FEWEST_TO_DECODE_IN_A_JOB = 64


cdef inline bint are_apart(char **data, npy_intp count) noexcept nogil:
    """Whether two contiguous runs surely do not overlap, given items of at most 8 bytes."""
    return <size_t>data[0] - <size_t>data[1] + 8 * count >= <size_t>(16 * count)


cdef class EncodingLoop(KernelLoop):
    cdef Kernel on_one_lane

    def __init__(self, kernel, parameters, inputs, outputs):
        KernelLoop.__init__(self, kernel, parameters, inputs, outputs)
        self.on_one_lane = scalar_kernel(self.template.kernel)

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        cdef npy_intp count = dimensions[0], width = self.template.operands[0].width
        cdef bint is_contiguous = strides[0] == width and strides[1] == 1
        if count < FEWEST_TO_ENCODE_IN_A_JOB and is_contiguous and are_apart(data, count):
            f8_raise_status(self.on_one_lane(self.template.parameters, data, count))
            return 0
        return KernelLoop.run(self, data, dimensions, strides)


cdef class Float32Loop(KernelLoop):
    """Casts codes to float32. `bits` has the result for each code."""

    cdef uint32_t bits[256]

    def __init__(self, kernel, parameters, bits):
        KernelLoop.__init__(self, kernel, parameters, [1], [4])
        self.bits = bits

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        cdef npy_intp i, count = dimensions[0]
        cdef uint8_t *codes = <uint8_t *>data[0]
        cdef char *values = data[1]
        cdef bint is_contiguous = strides[0] == 1 and strides[1] == 4
        if count < FEWEST_TO_DECODE_IN_A_JOB and is_contiguous and are_apart(data, count):
            for i in range(count):
                memcpy(values + 4 * i, &self.bits[codes[i]], 4)
            return 0
        return KernelLoop.run(self, data, dimensions, strides)


cdef class CopyLoop(KernelLoop):
    """Copies codes. Only an awkward overlap goes to its kernel, which must change no byte."""

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        cdef char *source = data[0]
        cdef char *result = data[1]
        cdef npy_intp i, count = dimensions[0]
        cdef npy_intp source_stride = strides[0], result_stride = strides[1]
        cdef f8_operand read = f8_operand(source, source_stride, 1, F8_AS_IS)
        cdef f8_operand written = f8_operand(result, result_stride, 1, F8_AS_IS)
        if source_stride == result_stride == 1:
            memmove(result, source, count)
        elif f8_clobbers(&written, &read, count):
            KernelLoop.run(self, data, dimensions, strides)
        elif source_stride == 0 and result_stride == 1:
            memset(result, source[0], count)
        else:
            for i in range(count):
                result[i * result_stride] = source[i * source_stride]
        return 0


cdef class RealPartLoop(KernelLoop):
    """A cast that reads the first half of each complex item."""

    cdef int prepare(self) except -1:
        warnings.warn("Casting complex values to real discards the imaginary part", ComplexWarning)
        return 0


cdef extern from "numpy/arrayobject.h":
    int NPY_ARRAY_WRITEABLE
    PyTypeObject PyArray_Type
    object PyArray_NewFromDescr(
        PyTypeObject *, PyArray_Descr *, int, npy_intp *, npy_intp *, void *, int, PyObject *
    )

import_numpy()

cdef int CHARACTERS = 32  # the length that NumPy gives the text of its own floats


@cache
def _texts(format):
    return np.array([str(value) for value in format.values.tolist()], object)


cdef object borrow(PyArray_Descr *descriptor, char *data, npy_intp count, npy_intp stride):
    Py_NewRef(<PyObject *>descriptor)
    return PyArray_NewFromDescr(
        &PyArray_Type, descriptor, 1, &count, &stride, data, NPY_ARRAY_WRITEABLE, NULL
    )


cdef int cast_text(
    PyArrayMethod_Context *context, char **data, npy_intp *dimensions, npy_intp *strides, void *aux
) except -1:
    source = borrow(context.descriptors[0], data[0], dimensions[0], strides[0])
    result = borrow(context.descriptors[1], data[1], dimensions[0], strides[1])
    format = format_of(source.dtype)
    result[...] = _texts(format)[source.view(np.uint8)] if format else source.astype(object)
    return 0


cdef int resolve_text(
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
slots[0] = PyType_Slot(NPY_METH_resolve_descriptors, <void *>resolve_text)
slots[1] = PyType_Slot(NPY_METH_strided_loop, <void *>cast_text)
slots[2] = PyType_Slot(NPY_METH_unaligned_strided_loop, <void *>cast_text)


cdef class TextCastSpec(CastSpec):
    """A cast between fp8 and one of NumPy's text dtypes. Python prints and parses the values."""

    def __init__(self, source, result):
        CastSpec.__init__(self, source, result, "unsafe")
        self.spec.slots = slots
        self.spec.flags = <NPY_ARRAYMETHOD_FLAGS>(
            NPY_METH_REQUIRES_PYAPI | NPY_METH_SUPPORTS_UNALIGNED | NPY_METH_NO_FLOATINGPOINT_ERRORS
        )
