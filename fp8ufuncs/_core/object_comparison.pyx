"""Compares codes with Python objects, so that an int of any size keeps its exact value."""

from cpython.object cimport (
    Py_EQ,
    Py_GE,
    Py_GT,
    Py_LE,
    Py_LT,
    Py_NE,
    PyObject,
    PyObject_RichCompare,
)
from libc.stdint cimport uint8_t

from .loops cimport Loop
from .numpy_api cimport npy_intp


cdef class ObjectComparisonLoop(Loop):
    cdef list values
    cdef int relation, codes, objects

    def __init__(self, ufunc, format, *, bint codes_first):
        self.raises_flags = False  # Python sets the invalid flag when it compares with NaN
        self.values = format.values.tolist()
        self.codes, self.objects = not codes_first, codes_first
        self.relation = {
            "equal": Py_EQ, "less": Py_LT, "less_equal": Py_LE,
            "not_equal": Py_NE, "greater": Py_GT, "greater_equal": Py_GE,
        }[ufunc.__name__]

    cdef bint holds(self, uint8_t code, char *item) except -1:
        cdef PyObject *pointer = (<PyObject **>item)[0]
        value, other = self.values[code], <object>pointer if pointer else None
        if self.objects == 0:
            value, other = other, value
        return PyObject_RichCompare(value, other, self.relation)

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        cdef char *codes = data[self.codes]
        cdef char *objects = data[self.objects]
        cdef char *results = data[2]
        cdef npy_intp i, count = dimensions[0], result_stride = strides[2]
        cdef npy_intp code_stride = strides[self.codes], object_stride = strides[self.objects]
        cdef char table[256]
        with gil:
            if object_stride or count < 256:
                for i in range(count):
                    results[i * result_stride] = self.holds(
                        codes[i * code_stride], objects + i * object_stride
                    )
                return 0
            for i in range(256):
                table[i] = self.holds(i, objects)
        for i in range(count):
            results[i * result_stride] = table[<uint8_t>codes[i * code_stride]]
        return 0
