"""Functions of wide floats: NumPy's own inner loops, and ours where those would not do."""

from libc.math cimport (
    NAN,
    ceil,
    copysign,
    fabs,
    floor,
    ilogb,
    isfinite,
    isnan,
    ldexp,
    nextafter,
    signbit,
)

import numpy as np


cdef extern from "numpy/ufuncobject.h":
    ctypedef struct PyUFuncObject:
        LegacyLoop *functions
        void **data


cdef class WideFunction:
    cdef void apply(self, char **operands, npy_intp count, npy_intp *strides) noexcept nogil:
        pass


cdef class NumpyFunction(WideFunction):
    """The loop that `ufunc.types` lists as `types`."""

    def __init__(self, ufunc, str types):
        assert isinstance(ufunc, np.ufunc)
        cdef PyUFuncObject *fields = <PyUFuncObject *>ufunc
        cdef int index = ufunc.types.index(types)
        self.function = fields.functions[index]
        self.data = fields.data[index] if fields.data else NULL

    cdef void apply(self, char **operands, npy_intp count, npy_intp *strides) noexcept nogil:
        self.function(operands, &count, strides, self.data)


cdef struct Grid:
    double largest
    int least_exponent
    int mantissa_bits

ctypedef double (*Rule)(const double *x, const Grid *grid) noexcept nogil


cdef inline bint precedes(double a, double b) noexcept nogil:
    return a < b or a == b and signbit(a) and not signbit(b)


cdef double maximum(const double *x, const Grid *grid) noexcept nogil:
    return x[1] if isnan(x[1]) or precedes(x[0], x[1]) else x[0]


cdef double minimum(const double *x, const Grid *grid) noexcept nogil:
    return x[1] if isnan(x[1]) or precedes(x[1], x[0]) else x[0]


cdef double fmax(const double *x, const Grid *grid) noexcept nogil:
    return x[1] if isnan(x[0]) or precedes(x[0], x[1]) else x[0]


cdef double fmin(const double *x, const Grid *grid) noexcept nogil:
    return x[1] if isnan(x[0]) or precedes(x[1], x[0]) else x[0]


cdef double clip(const double *x, const Grid *grid) noexcept nogil:
    cdef double[2] raised_and_limit = [maximum(x, grid), x[2]]
    return minimum(raised_and_limit, grid)


cdef double gap_above(double size, const Grid *grid) noexcept nogil:
    cdef int exponent = max(ilogb(size), grid.least_exponent) if size else grid.least_exponent
    return ldexp(1, exponent - grid.mantissa_bits)


cdef double next_value(const double *x, const Grid *grid) noexcept nogil:
    """The format's first value past x[0], toward x[1]."""
    if isnan(x[0]) or isnan(x[1]):
        return NAN
    if x[0] == x[1]:
        return x[1]
    cdef double gap, size = fabs(x[0]), sign = x[0] or x[1]
    if (x[1] > x[0]) == (sign > 0):
        gap = gap_above(size, grid)
        return copysign((floor(size / gap) + 1) * gap, sign)
    if size > grid.largest:
        return copysign(grid.largest, sign)
    gap = gap_above(nextafter(size, 0), grid)
    return copysign((ceil(size / gap) - 1) * gap, sign)


cdef double spacing(const double *x, const Grid *grid) noexcept nogil:
    if not isfinite(x[0]):
        return NAN
    # Past the largest value there is none, which is an overflow.
    cdef double size = fabs(x[0])
    cdef double gap = 2 * size if size == grid.largest else gap_above(size, grid)
    return -gap if x[0] < 0 else gap


cdef class GridFunction(WideFunction):
    """A ufunc whose float64 loop leaves the zeros unordered, or steps on float64's own grid."""

    cdef Rule rule
    cdef Grid grid
    cdef int inputs

    def __init__(self, ufunc, format):
        self.inputs = ufunc.nin
        self.grid = Grid(
            format.values[format.largest_code], format.least_exponent, format.mantissa_bits
        )
        self.rule = <Rule><size_t>{
            "maximum": <size_t>maximum,
            "minimum": <size_t>minimum,
            "fmax": <size_t>fmax,
            "fmin": <size_t>fmin,
            "clip": <size_t>clip,
            "nextafter": <size_t>next_value,
            "spacing": <size_t>spacing,
        }[ufunc.__name__]

    cdef void apply(self, char **operands, npy_intp count, npy_intp *strides) noexcept nogil:
        cdef double x[3]
        cdef npy_intp i
        cdef int j, last = self.inputs
        for i in range(count):
            for j in range(last):
                x[j] = (<double *>(operands[j] + i * strides[j]))[0]
            (<double *>(operands[last] + i * strides[last]))[0] = self.rule(x, &self.grid)
