"""The functions of NumPy's older, per-dtype table. Each finds its format through the array."""

from cpython.object cimport PyObject
from libc.math cimport NAN, isnan
from libc.stdint cimport uint8_t

from .codec cimport codec_of_array, report
from .kernels cimport f8_raise_status
from .numpy_api cimport Py_NewRef, npy_bool, npy_intp
from .sorting cimport argsort, sort, stable_sort

from .sticky import sticky_float


cdef extern from "numpy/arrayobject.h" nogil:
    """
    // NumPy gives `dotfunc` no array to find a format by, so each format has a slot of its own.
    static void (*dot_in_slot)(int, char *, npy_intp, char *, npy_intp, void *, npy_intp);
    #define DOT_IN(slot) \\
        static void dot_##slot(void *a, npy_intp a_stride, void *b, npy_intp b_stride, \\
                               void *code, npy_intp count, void *array) { \\
            dot_in_slot(slot, a, a_stride, b, b_stride, code, count); \\
        }
    DOT_IN(0) DOT_IN(1) DOT_IN(2) DOT_IN(3) DOT_IN(4) DOT_IN(5) DOT_IN(6) DOT_IN(7)
    static PyArray_DotFunc *dot_functions[] = {
        dot_0, dot_1, dot_2, dot_3, dot_4, dot_5, dot_6, dot_7,
    };
    #define SLOTS (sizeof dot_functions / sizeof *dot_functions)

    typedef struct { void *code; double value; } Store;
    static _Thread_local Store last_stores[2];
    """
    enum:
        SLOTS, NPY_STABLESORT
    void (*dot_in_slot)(int, char *, npy_intp, char *, npy_intp, void *, npy_intp) noexcept nogil
    void (*dot_functions[])(void *, npy_intp, void *, npy_intp, void *, npy_intp, void *) noexcept
    ctypedef struct Store:
        void *code
        double value
    Store last_stores[2]
    PyObject *PyFloat_FromDouble(double value)

cdef enum:
    BLOCK = 512

cdef PyArray_ArrFuncs slot_functions[SLOTS]
cdef PyObject *slot_codecs[SLOTS]
cdef int slots_taken = 0


cdef PyObject *getitem(void *code, void *array) noexcept:
    return PyFloat_FromDouble((<Codec>codec_of_array(array)).values[(<uint8_t *>code)[0]])


cdef int setitem(PyObject *value, void *code, void *array) except -1:
    (<Codec>codec_of_array(array)).store(<object>value, <uint8_t *>code)
    # For `fill`: from 100 and 101, which round to 96 and 104, it would count in eights.
    cdef double exact = sticky_float(<object>value)
    last_stores[0], last_stores[1] = last_stores[1], Store(code, exact)
    return 0


# With no source these only swap bytes in place, which for one byte is nothing.
cdef void copyswap(void *result, void *source, int swap, void *array) noexcept nogil:
    if source:
        (<char *>result)[0] = (<char *>source)[0]


cdef void copyswapn(
    void *result, npy_intp result_stride, void *source, npy_intp source_stride, npy_intp count,
    int swap, void *array,
) noexcept nogil:
    cdef npy_intp i
    if source:
        for i in range(count):
            (<char *>result)[i * result_stride] = (<char *>source)[i * source_stride]


cdef npy_bool nonzero(void *code, void *array) noexcept nogil:
    return (<Codec>codec_of_array(array)).values[(<uint8_t *>code)[0]] != 0


cdef int compare(const void *a, const void *b, void *array) noexcept nogil:
    cdef uint8_t *levels = (<Codec>codec_of_array(array)).highest.levels
    cdef int difference = levels[(<uint8_t *>a)[0]] - levels[(<uint8_t *>b)[0]]
    return (difference > 0) - (difference < 0)


cdef int argmax(void *codes, npy_intp count, npy_intp *index, void *array) noexcept nogil:
    index[0] = (<Codec>codec_of_array(array)).highest.first_winner(<uint8_t *>codes, count)
    return 0


cdef int argmin(void *codes, npy_intp count, npy_intp *index, void *array) noexcept nogil:
    index[0] = (<Codec>codec_of_array(array)).lowest.first_winner(<uint8_t *>codes, count)
    return 0


cdef int fill(void *codes, npy_intp count, void *array) except -1 nogil:
    """Continues `arange` from its first two values as they were before rounding."""
    cdef double values[BLOCK]
    cdef double *rounded = (<Codec>codec_of_array(array)).values
    cdef double start = rounded[(<uint8_t *>codes)[0]], second = rounded[(<uint8_t *>codes)[1]]
    if last_stores[0].code == codes and last_stores[1].code == <char *>codes + 1:
        start, second = last_stores[0].value, last_stores[1].value
    cdef npy_intp i, size, at = 2
    cdef int status = 0
    while at < count:
        size = min(<npy_intp>BLOCK, count - at)
        for i in range(size):
            values[i] = start + (at + i) * (second - start)
        status |= (<Codec>codec_of_array(array)).encoding.encode(
            values, <uint8_t *>codes + at, size
        )
        at += size
    with gil:
        return report(status)


cdef void dot(
    int slot, char *a, npy_intp a_stride, char *b, npy_intp b_stride, void *code, npy_intp count
) noexcept nogil:
    cdef double *values = (<Codec>slot_codecs[slot]).values
    cdef double[4] sums = [0, 0, 0, 0]
    cdef npy_intp i
    for i in range(count):
        sums[i & 3] += values[<uint8_t>a[i * a_stride]] * values[<uint8_t>b[i * b_stride]]
    cdef double total = (sums[0] + sums[1]) + (sums[2] + sums[3])
    if isnan(total):
        total = NAN  # CPUs differ in its sign
    f8_raise_status((<Codec>slot_codecs[slot]).encoding.encode(&total, <uint8_t *>code, 1))


cdef PyArray_ArrFuncs *array_functions(Codec codec) except NULL:
    global slots_taken, dot_in_slot
    if slots_taken == SLOTS:
        raise RuntimeError("add a DOT_IN to arrfuncs.pyx for the new format")
    cdef PyArray_ArrFuncs *functions = &slot_functions[slots_taken]
    functions.getitem, functions.setitem = getitem, setitem
    functions.copyswap, functions.copyswapn = copyswap, copyswapn
    functions.nonzero, functions.compare = nonzero, compare
    functions.argmax, functions.argmin = argmax, argmin
    functions.fill, functions.dotfunc = fill, dot_functions[slots_taken]
    for kind in range(3):
        functions.sort[kind] = stable_sort if kind == NPY_STABLESORT else sort
        functions.argsort[kind] = argsort
    dot_in_slot = dot
    slot_codecs[slots_taken] = Py_NewRef(<PyObject *>codec)
    slots_taken += 1
    return functions
