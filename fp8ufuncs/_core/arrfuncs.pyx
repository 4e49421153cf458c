"""The functions of NumPy's older, per-dtype table. Each finds its format through the array."""

from cpython.object cimport PyObject
from libc.stdint cimport uint8_t

from .codec cimport Codec, codec_of_array
from .numpy_api cimport npy_bool, npy_intp
from .parameters cimport Ranking


cdef extern from "numpy/arrayobject.h":
    PyObject *PyFloat_FromDouble(double value)

cdef enum:
    SEARCH_BLOCK = 4096


cdef PyObject *getitem(void *code, void *array) noexcept:
    return PyFloat_FromDouble((<Codec>codec_of_array(array)).values[(<uint8_t *>code)[0]])


cdef int setitem(PyObject *value, void *code, void *array) except -1:
    return (<Codec>codec_of_array(array)).store(<object>value, <uint8_t *>code)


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


cdef npy_intp first_winner(Ranking ranking, uint8_t *codes, npy_intp count) noexcept nogil:
    """Vector passes find the first block that holds the winner, and only it is searched."""
    cdef npy_intp start = 0, index = 0
    cdef int level, best = -1, nan_level = ranking.levels[ranking.codes[255]]
    while start < count and best < nan_level:
        level = ranking.levels[
            ranking.winner(<char *>codes + start, 1, min(<npy_intp>SEARCH_BLOCK, count - start))
        ]
        if level > best:
            best, index = level, start
        start += SEARCH_BLOCK
    while index < count - 1 and ranking.levels[codes[index]] != best:
        index += 1
    return index


cdef int argmax(void *codes, npy_intp count, npy_intp *index, void *array) noexcept nogil:
    index[0] = first_winner((<Codec>codec_of_array(array)).highest, <uint8_t *>codes, count)
    return 0


cdef int argmin(void *codes, npy_intp count, npy_intp *index, void *array) noexcept nogil:
    index[0] = first_winner((<Codec>codec_of_array(array)).lowest, <uint8_t *>codes, count)
    return 0


cdef PyArray_ArrFuncs functions
functions.getitem, functions.setitem = getitem, setitem
functions.copyswap, functions.copyswapn = copyswap, copyswapn
functions.nonzero, functions.compare = nonzero, compare
functions.argmax, functions.argmin = argmax, argmin


cdef PyArray_ArrFuncs *array_functions() noexcept:
    return &functions
