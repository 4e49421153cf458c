"""Counting sorts, with NaN last. Each returns -1 if it runs out of memory."""

from libc.stdint cimport uint8_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from .codec cimport Codec, codec_of_array
from .engine cimport add_totals
from .kernels cimport F8_COUNT_CODES
from .rankings cimport Ranking


cdef enum:
    FEWEST_FOR_COUNTING = 24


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
    """Where each level starts in the sorted order."""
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
    """Stable with respect to `order`, which `lexsort` has filled from its other keys."""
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
