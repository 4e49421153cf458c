"""The definition of every fp8 ufunc: decode, apply a float64 function, and round once."""

from libc.math cimport (
    INFINITY,
    NAN,
    ceil,
    copysign,
    fabs,
    floor,
    ilogb,
    isfinite,
    isinf,
    isnan,
    ldexp,
    nextafter,
    signbit,
)
from libc.string cimport memcpy, memset

from .._native.kernels cimport (
    F8_DIVIDE,
    F8_INVALID,
    F8_NAN,
    F8_OVERFLOW,
    f8_flags_of,
    f8_modes_may_differ,
    f8_raise_status,
    f8_raised_status,
    f8_use_default_modes,
    fenv_t,
    fesetenv,
)

import numpy as np

from .._base.known_dtypes import format_of


cdef extern from "numpy/ufuncobject.h":
    ctypedef struct PyUFuncObject:
        LegacyLoop *functions
        void **data


cdef class WideFunction:
    cdef void apply(self, char **operands, npy_intp count, npy_intp *strides) noexcept nogil:
        pass


cdef class NumpyFunction(WideFunction):
    """One of NumPy's own inner loops: the one that `ufunc.types` lists as `types`."""

    def __init__(self, ufunc, str types):
        assert isinstance(ufunc, np.ufunc)
        cdef PyUFuncObject *fields = <PyUFuncObject *>ufunc
        cdef int index = ufunc.types.index(types)
        self.function = fields.functions[index]
        self.data = fields.data[index] if fields.data else NULL

    cdef void apply(self, char **operands, npy_intp count, npy_intp *strides) noexcept nogil:
        self.function(operands, &count, strides, self.data)


cdef struct Limits:
    double largest
    int least_exponent
    int mantissa_bits

ctypedef double (*Rule)(const double *x, const Limits *limits) noexcept nogil


cdef inline bint precedes(double a, double b) noexcept nogil:
    return a < b or a == b and signbit(a) and not signbit(b)


cdef double maximum(const double *x, const Limits *limits) noexcept nogil:
    return x[1] if isnan(x[1]) or precedes(x[0], x[1]) else x[0]


cdef double minimum(const double *x, const Limits *limits) noexcept nogil:
    return x[1] if isnan(x[1]) or precedes(x[1], x[0]) else x[0]


cdef double fmax(const double *x, const Limits *limits) noexcept nogil:
    return x[1] if isnan(x[0]) or precedes(x[0], x[1]) else x[0]


cdef double fmin(const double *x, const Limits *limits) noexcept nogil:
    return x[1] if isnan(x[0]) or precedes(x[1], x[0]) else x[0]


cdef double clip(const double *x, const Limits *limits) noexcept nogil:
    cdef double[2] raised_and_limit = [maximum(x, limits), x[2]]
    return minimum(raised_and_limit, limits)


cdef double gap_above(double size, const Limits *limits) noexcept nogil:
    cdef int exponent = max(ilogb(size), limits.least_exponent) if size else limits.least_exponent
    return ldexp(1, exponent - limits.mantissa_bits)


cdef double next_value(const double *x, const Limits *limits) noexcept nogil:
    """The format's first value past x[0], toward x[1]."""
    if isnan(x[0]) or isnan(x[1]):
        return NAN
    if x[0] == x[1]:
        return x[1]
    cdef double gap, size = fabs(x[0]), sign = x[0] or x[1]
    if (x[1] > x[0]) == (sign > 0):
        gap = gap_above(size, limits)
        return copysign((floor(size / gap) + 1) * gap, sign)
    if size > limits.largest:
        return copysign(limits.largest, sign)
    gap = gap_above(nextafter(size, 0), limits)
    return copysign((ceil(size / gap) - 1) * gap, sign)


cdef double spacing(const double *x, const Limits *limits) noexcept nogil:
    if not isfinite(x[0]):
        return NAN
    # The largest value has no next one, so it gets a gap that will overflow when it is rounded.
    cdef double size = fabs(x[0])
    cdef double gap = 2 * size if size == limits.largest else gap_above(size, limits)
    return -gap if x[0] < 0 else gap


cdef class FormatFunction(WideFunction):
    """Our own float64 function, for a ufunc whose loop in NumPy would be wrong for fp8.

    NumPy's extremes do not order -0 and +0, and its `nextafter` and `spacing` step in float64.
    """

    cdef Rule rule
    cdef Limits limits
    cdef int inputs

    def __init__(self, ufunc, format):
        self.inputs = ufunc.nin
        self.limits = Limits(format.largest_value, format.least_exponent, format.mantissa_bits)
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
            (<double *>(operands[last] + i * strides[last]))[0] = self.rule(x, &self.limits)


cdef extern from "<math.h>" nogil:
    bint isless(double a, double b)  # which raises no flag for a NaN

cdef extern from "<fenv.h>" nogil:
    int feclearexcept(int flags)
    int fetestexcept(int flags)
    int FE_UNDERFLOW


cdef void apply_quietly(
    WideFunction function, char **operands, npy_intp count, npy_intp *strides
) noexcept nogil:
    """Applies `function`, and restores the CPU's flags. NumPy's loops change them unpredictably."""
    cdef unsigned before = f8_raised_status()
    function.apply(operands, count, strides)
    cdef unsigned after = f8_raised_status()
    if after & ~before or fetestexcept(FE_UNDERFLOW):
        feclearexcept(f8_flags_of(after & ~before) | FE_UNDERFLOW)
    f8_raise_status(before & ~after)


cdef class Formula:
    """Decodes the fp8 inputs to float64, applies `function`, and rounds the fp8 results once.

    Other operands are passed as they are. CPUs differ in the sign of a NaN result, so it is made
    positive. The exception is a function that `keeps_nan_sign`, such as `negative`. That changes at
    most the sign of its first operand, so a NaN also keeps its other bits.
    """

    def __init__(self, WideFunction function, int inputs, operands, *, bint keeps_nan_sign=False):
        assert len(operands) <= MOST_OPERANDS
        format = next(filter(None, map(format_of, operands)))
        self.function, self.encoding = function, Encoding(format)
        self.values, self.signed = format.values.tolist(), format.signed
        self.inputs, self.outputs = inputs, len(operands) - inputs
        self.keeps_nan_sign, self.has_nan = keeps_nan_sign and format.has_nan, format.has_nan
        half_step = ldexp(1, ilogb(format.largest_value) - format.mantissa_bits - 1)
        self.clamped_from = INFINITY if format.has_nan else format.largest_value + half_step
        for i in range(len(operands)):
            self.is_code[i] = format_of(operands[i]) is not None
            self.is_float[i] = self.is_code[i] or operands[i].kind == "f"
            self.widths[i] = operands[i].itemsize

    cdef int evaluate(
        self, char **data, npy_intp count, npy_intp *strides, uint8_t *each_status
    ) except -1 nogil:
        """Reads up to BLOCK items, then writes their results. Returns the OR of their status."""
        if not f8_modes_may_differ():
            return self.evaluate_as_set(data, count, strides, each_status)
        cdef fenv_t saved
        f8_use_default_modes(&saved)
        try:
            return self.evaluate_as_set(data, count, strides, each_status)
        finally:
            fesetenv(&saved)

    cdef int evaluate_as_set(
        self, char **data, npy_intp count, npy_intp *strides, uint8_t *each_status
    ) except -1 nogil:
        # Everything is buffered: NumPy's loops take shortcuts for strides of 0 that change results.
        cdef double buffers[MOST_OPERANDS][BLOCK]
        cdef char *wide[MOST_OPERANDS]
        cdef npy_intp wide_strides[MOST_OPERANDS]
        cdef uint8_t codes[BLOCK]
        cdef npy_intp i, stride
        cdef char *items
        cdef bint fits
        cdef int j, status = 0
        for j in range(self.inputs + self.outputs):
            wide[j] = <char *>buffers[j]
            wide_strides[j] = sizeof(double) if self.is_code[j] else self.widths[j]
        for j in range(self.inputs):
            items, stride = data[j], strides[j]
            if self.is_code[j]:
                for i in range(count):
                    buffers[j][i] = self.values[<uint8_t>items[i * stride]]
            else:
                for i in range(count):
                    memcpy(&buffers[j][i], items + i * stride, sizeof(double))

        apply_quietly(self.function, wide, count, wide_strides)

        memset(each_status, 0, count)
        for j in range(self.inputs, self.inputs + self.outputs):
            items, stride = data[j], strides[j]
            if not self.is_code[j]:
                for i in range(count):
                    if self.widths[j] == 1:
                        items[i * stride] = wide[j][i]
                    else:
                        (<int *>(items + i * stride))[0] = (<int *>wide[j])[i]
                continue
            self.encoding.encode(buffers[j], codes, count)
            for i in range(count):
                fits = isless(fabs(buffers[j][i]), self.clamped_from)
                if not (fits and isfinite(self.values[codes[i]])):
                    each_status[i] |= self.status_of(wide, i, buffers[j][i], self.values[codes[i]])
                    status |= each_status[i]
                    if isnan(buffers[j][i]) and not self.keeps_nan_sign:
                        codes[i] = self.encoding.fields.special_codes[F8_NAN]
                    elif isnan(buffers[j][i]) and self.is_code[0]:
                        codes[i] = codes[i] & 0x80 | data[0][i * strides[0]] & 0x7F
                items[i * stride] = codes[i]
        return status

    cdef int status_of(
        self, char **wide, npy_intp index, double result, double rounded
    ) noexcept nogil:
        """Picks the warning for an item that was clamped, or is not finite once it is rounded."""
        cdef bint any_nan = False, any_inf = False, any_pole = False
        cdef double x
        for j in range(self.inputs):
            if self.is_float[j]:
                x = (<double *>wide[j])[index]
                any_nan, any_inf = any_nan or isnan(x), any_inf or isinf(x)
                # Every pole is at an input of 0, but for arctanh's and log1p's.
                any_pole = any_pole or x == 0 or self.inputs == 1 and fabs(x) == 1
        if isnan(result):
            return 0 if any_nan and self.has_nan else F8_INVALID
        if isinf(result) and any_inf:
            return 0 if isinf(rounded) else F8_INVALID
        if isinf(result) and any_pole:
            return F8_DIVIDE
        return F8_OVERFLOW if self.signed or result > 0 else F8_INVALID
