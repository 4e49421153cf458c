"""Single values of one format: its scalar type, and NumPy's older, per-dtype table of functions."""

from cpython.object cimport PyObject, PyObject_TypeCheck
from libc.math cimport NAN, isnan
from libc.stdint cimport uint8_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from .._native.engine cimport add_totals
from .._native.kernels cimport F8_COUNT_CODES, f8_raise_status
from .._native.loops cimport report
from .._native.numpy_api cimport Py_NewRef, PyType_Slot, import_numpy, npy_bool, npy_intp
from .._native.parameters cimport Ranking

from .scalar import MASKED_FILL, Float8, round_to_odd


cdef extern from "Python.h":
    int Py_nb_float, Py_TPFLAGS_DEFAULT, Py_TPFLAGS_BASETYPE
    ctypedef struct PyType_Spec:
        const char *name
        int basicsize
        int itemsize
        unsigned int flags
        PyType_Slot *slots
    object PyType_FromSpecWithBases(PyType_Spec *spec, object bases)

cdef enum:
    FEWEST_FOR_COUNTING = 24
    BLOCK = 512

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
    cdef PyType_Slot slots[2]
    slots[0] = PyType_Slot(Py_nb_float, <void *>scalar_to_float)
    slots[1] = PyType_Slot(0, NULL)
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
            if isinstance(value, bytes) and value == MASKED_FILL and not self.format.has_nan:
                value = self.format.largest_value  # a NaN would make each slice of the array warn
            value = round_to_odd(value)
        cdef double wide = value
        cdef uint8_t rounded
        report(self.encoding.encode(&wide, &rounded, 1))
        code[0] = rounded
        return 0


# The sorts below count the codes, and put NaN last. Each returns -1 if it runs out of memory.
cdef void count_codes(uint8_t *codes, npy_intp count, uint64_t *counts) noexcept nogil:
    memset(counts, 0, 256 * sizeof(uint64_t))
    add_totals(F8_COUNT_CODES, NULL, <char *>codes, 1, count, counts, 256)


cdef void write_runs(Ranking ranking, uint8_t *codes, uint64_t *counts) noexcept nogil:
    cdef uint8_t code
    for rank in range(256):
        code = ranking.codes[rank]
        if counts[code]:
            memset(codes, code, counts[code])
            codes += counts[code]


cdef void find_starts(Ranking ranking, uint64_t *counts, npy_intp *starts) noexcept nogil:
    """Finds where each level, which is a set of codes that compare equal, starts once sorted."""
    cdef npy_intp start = 0
    for rank in range(255, -1, -1):
        start += counts[ranking.codes[rank]]
    for rank in range(255, -1, -1):
        start -= counts[ranking.codes[rank]]
        starts[ranking.levels[ranking.codes[rank]]] = start


cdef void insertion_sort(const uint8_t *keys, uint8_t *codes, npy_intp count) noexcept nogil:
    cdef npy_intp i, place
    cdef uint8_t code
    for i in range(1, count):
        code, place = codes[i], i
        while place and keys[codes[place - 1]] > keys[code]:
            codes[place] = codes[place - 1]
            place -= 1
        codes[place] = code


cdef int sort(void *items, npy_intp count, void *array) noexcept nogil:
    cdef uint64_t counts[256]
    if count < FEWEST_FOR_COUNTING:
        insertion_sort((<Codec>codec_of_array(array)).highest.ranks, <uint8_t *>items, count)
    else:
        count_codes(<uint8_t *>items, count, counts)
        write_runs((<Codec>codec_of_array(array)).highest, <uint8_t *>items, counts)
    return 0


cdef int stable_sort(void *items, npy_intp count, void *array) noexcept nogil:
    return sort_keeping_ties((<Codec>codec_of_array(array)).highest, <uint8_t *>items, count)


cdef int sort_keeping_ties(Ranking ranking, uint8_t *codes, npy_intp count) noexcept nogil:
    """The two zeros are equal, and so are all NaNs: such codes keep their order."""
    if count < FEWEST_FOR_COUNTING:
        insertion_sort(ranking.levels, codes, count)
        return 0
    cdef uint64_t counts[256]
    cdef uint8_t codes_present[256]  # by level
    cdef uint8_t is_tied[256]  # by code
    cdef npy_intp starts[256]
    cdef npy_intp i, ties = 0
    count_codes(codes, count, counts)
    memset(codes_present, 0, 256)
    for code in range(256):
        codes_present[ranking.levels[code]] += counts[code] > 0
    for code in range(256):
        is_tied[code] = codes_present[ranking.levels[code]] > 1
        ties += counts[code] * is_tied[code]

    cdef uint8_t *tied = <uint8_t *>malloc(ties + 1)
    if not tied:
        return -1
    cdef npy_intp found = 0
    for i in range(count if ties else 0):
        tied[found] = codes[i]
        found += is_tied[codes[i]]
    write_runs(ranking, codes, counts)
    find_starts(ranking, counts, starts)
    for i in range(ties):
        codes[starts[ranking.levels[tied[i]]]] = tied[i]
        starts[ranking.levels[tied[i]]] += 1
    free(tied)
    return 0


cdef int argsort(void *items, npy_intp *order, npy_intp count, void *array) noexcept nogil:
    """Equal codes stay as they are in `order`, which `lexsort` has sorted by its other keys."""
    cdef uint8_t *codes = <uint8_t *>items
    cdef uint8_t *levels = (<Codec>codec_of_array(array)).highest.levels
    cdef npy_intp i, place, index
    if count < FEWEST_FOR_COUNTING:
        for i in range(1, count):
            index, place = order[i], i
            while place and levels[codes[order[place - 1]]] > levels[codes[index]]:
                order[place] = order[place - 1]
                place -= 1
            order[place] = index
        return 0

    cdef npy_intp disorder = 0
    for i in range(count):
        disorder |= order[i] ^ i
    cdef npy_intp *earlier = NULL
    if disorder:
        earlier = <npy_intp *>malloc(count * sizeof(npy_intp))
        if not earlier:
            return -1
        memcpy(earlier, order, count * sizeof(npy_intp))

    cdef uint64_t counts[256]
    cdef npy_intp starts[256]
    cdef uint8_t level
    count_codes(codes, count, counts)
    find_starts((<Codec>codec_of_array(array)).highest, counts, starts)
    for i in range(count):
        index = earlier[i] if earlier else i
        level = levels[codes[index]]
        order[starts[level]] = index
        starts[level] += 1
    free(earlier)
    return 0


cdef extern from "numpy/arrayobject.h" nogil:
    """
    // NumPy gives `dotfunc` no array to find a format by, so each format has a slot of its own.
    static void (*dot_in_slot)(int, char *, npy_intp, char *, npy_intp, void *, npy_intp);
    #define DOT_IN(slot) \\
        static void dot_##slot(void *a, npy_intp a_stride, void *b, npy_intp b_stride, \\
                               void *code, npy_intp count, void *array) { \\
            dot_in_slot(slot, a, a_stride, b, b_stride, code, count); \\
        }
    #define EACH_SLOT(X) \\
        X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
    #define DOT_NAME(slot) dot_##slot,
    EACH_SLOT(DOT_IN)
    static PyArray_DotFunc *dot_functions[] = {EACH_SLOT(DOT_NAME)};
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

cdef PyArray_ArrFuncs slot_functions[SLOTS]
cdef PyObject *slot_codecs[SLOTS]
cdef int slots_taken = 0


# Each of these finds its format through the array.
cdef PyObject *getitem(void *code, void *array) noexcept:
    return PyFloat_FromDouble((<Codec>codec_of_array(array)).values[(<uint8_t *>code)[0]])


cdef int setitem(PyObject *value, void *code, void *array) except -1:
    (<Codec>codec_of_array(array)).store(<object>value, <uint8_t *>code)
    # `arange` stores two values and then calls `fill`, which needs them as they were. Otherwise 100
    # and 101, which round to 96 and 104, would make it count in eights.
    cdef double exact = round_to_odd(<object>value)
    last_stores[0], last_stores[1] = last_stores[1], Store(code, exact)
    return 0


# Without a source, these two are to swap each item's bytes in place, and an item has only one.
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
        raise RuntimeError("add a slot to EACH_SLOT in codec.pyx for the new format")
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
