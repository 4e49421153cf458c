"""Orders of codes and of wide floats, as the kernels take them. kernels.h explains each field."""

from libc.math cimport isnan

from .engine cimport highest_result
from .kernels cimport F8_HIGHEST_RANK, f8_comparison

import numpy as np


cdef enum:
    SEARCH_BLOCK = 4096


cdef class Ranking(Parameters):
    """The order of a maximum, of a minimum with `lowest_wins`, or of the largest magnitude."""

    def __init__(self, format, *, bint nan_wins, bint lowest_wins=False, bint magnitudes=False):
        cdef const double[:] values = np.abs(format.values) if magnitudes else format.values
        cdef uint8_t pivot = 0xFF if not format.signed else 0x80 - format.signed_zero
        cdef uint8_t flip = 0xFF if lowest_wins else 0
        cdef int code, rank
        for code in range(256):
            self.ranks[code] = code if code <= pivot else code - 128 if magnitudes else pivot - code

        cdef uint8_t lowest = self.ranks[<int>np.nanargmin(values)]
        cdef uint8_t highest = self.ranks[<int>np.nanargmax(values)]
        cdef uint8_t offset = -lowest if nan_wins != lowest_wins else 255 - highest
        self.fields = f8_ranking(pivot, flip, offset, magnitudes)
        self.pointer = &self.fields
        for code in range(256):
            self.ranks[code] = (self.ranks[code] + offset) ^ flip
            self.codes[self.ranks[code]] = code

        self.levels[self.codes[0]] = 0
        for rank in range(1, 256):
            code, below = self.codes[rank], self.codes[rank - 1]
            tied = values[code] == values[below] or isnan(values[code]) and isnan(values[below])
            self.levels[code] = self.levels[below] + (not tied)

    cdef uint8_t winner(self, char *codes, Py_ssize_t stride, Py_ssize_t count) noexcept nogil:
        """The code with the highest rank among at least one."""
        return self.codes[highest_result(F8_HIGHEST_RANK, self.pointer, codes, stride, 1, count)]

    cdef Py_ssize_t first_winner(self, const uint8_t *codes, Py_ssize_t count) noexcept nogil:
        """Vector passes find the first block that holds the winner, and only it is searched."""
        cdef Py_ssize_t start = 0, index = 0
        cdef int level, best = -1, unbeatable = self.levels[self.codes[255]]
        while start < count and best < unbeatable:
            level = self.levels[
                self.winner(<char *>codes + start, 1, min(<Py_ssize_t>SEARCH_BLOCK, count - start))
            ]
            if level > best:
                best, index = level, start
            start += SEARCH_BLOCK
        while index < count - 1 and self.levels[codes[index]] != best:
            index += 1
        return index

    def first_winners(self, const uint8_t[:, ::1] rows):
        """The index of each row's winner."""
        cdef Py_ssize_t row
        cdef Py_ssize_t[:] indexes = np.empty(rows.shape[0], np.intp)
        with nogil:
            for row in range(rows.shape[0]):
                indexes[row] = self.first_winner(&rows[row, 0], rows.shape[1])
        return np.asarray(indexes)


cdef class WideRanking(Parameters):
    """As Ranking, for floats that are laid out as in IEEE 754. A NaN that wins comes out quiet.

    With `signals`, a signalling NaN makes any pair's winner NaN.
    """

    def __init__(
        self, dtype, *, bint nan_wins, bint lowest_wins=False, bint magnitudes=False,
        bint signals=False,
    ):
        self.pointer, self.width = &self.fields, dtype.itemsize
        self.sign = <uint64_t>1 << (8 * self.width - 1)
        self.all_bits = 2 * self.sign - 1
        cdef uint64_t infinity = np.array(np.inf, dtype).view(f"u{self.width}")
        cdef uint64_t lowest = 0 if magnitudes else ~infinity
        self.fields = f8_wide_ranking(
            reflect=self.sign if magnitudes else self.sign - 1,
            offset=-lowest if nan_wins != lowest_wins else ~infinity,
            flip=self.all_bits if lowest_wins else 0,
            infinity=infinity,
            nan=infinity | infinity >> 1,
            signalling=(infinity >> 1 & ~infinity) - 1 if signals else 0,
        )

    cdef bint signals(self, uint64_t bits) noexcept nogil:
        return (bits & ~self.sign) - self.fields.infinity - 1 < self.fields.signalling

    cdef uint64_t rank(self, uint64_t bits) noexcept nogil:
        bits ^= self.fields.reflect * (bits >= self.sign)
        return (bits + self.fields.offset ^ self.fields.flip) & self.all_bits

    cdef uint64_t bits_of(self, uint64_t rank) noexcept nogil:
        cdef uint64_t bits = (rank ^ self.fields.flip) - self.fields.offset & self.all_bits
        bits ^= self.fields.reflect * (bits >= self.sign)
        return self.fields.nan if bits & ~self.sign > self.fields.infinity else bits


cdef class Comparison(Parameters):
    cdef f8_comparison fields

    def __init__(self, format, ufunc):
        cdef Ranking ranking = Ranking(format, nan_wins=True)
        self.pointer = &self.fields
        self.fields.ranking = ranking.fields
        self.fields.last_number = ranking.ranks[<int>np.nanargmax(format.values)]
        self.fields.negative_zero = 0x80 * format.signed_zero
        self.fields.if_less, self.fields.if_equal, self.fields.if_greater, self.fields.if_nan = (
            ufunc([0, 1, 2, np.nan], 1).tolist()
        )
