"""The loops of `maximum` and its kin."""

cimport cython
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

from .engine cimport highest_result
from .kernels cimport f8_kernel_id
from .loops cimport FEWEST_FOR_FOLDING_KERNELS, FoldingLoop
from .numpy_api cimport npy_intp
from .rankings cimport Ranking, WideRanking

from . import engine


cdef enum:
    FEWEST_TO_REDUCE_IN_A_JOB = 64


@cython.final
cdef class ExtremeLoop(FoldingLoop):
    cdef Ranking ranking

    def __init__(self, Ranking ranking):
        FoldingLoop.__init__(self, "pick_winners", ranking, [1, 1], [1])
        self.ranking = ranking

    cdef inline uint8_t pick(self, uint8_t a, uint8_t b) noexcept nogil:
        return b if self.ranking.ranks[a] < self.ranking.ranks[b] else a

    cdef int in_sequence(self, char **data, npy_intp count, npy_intp *strides) except -1 nogil:
        cdef char *a = data[0]
        cdef char *b = data[1]
        cdef char *result = data[2]
        for _ in range(count):
            result[0] = self.pick(a[0], b[0])
            a, b, result = a + strides[0], b + strides[1], result + strides[2]
        return 0

    cdef int reduce(self, char **data, npy_intp count, npy_intp *strides) except -1 nogil:
        if count >= FEWEST_TO_REDUCE_IN_A_JOB:
            data[2][0] = self.pick(data[0][0], self.ranking.winner(data[1], strides[1], count))
            return 0
        cdef npy_intp i
        cdef unsigned best = self.ranking.ranks[<uint8_t>data[0][0]]
        for i in range(count):
            best = max(best, self.ranking.ranks[<uint8_t>data[1][i * strides[1]]])
        data[2][0] = self.ranking.codes[best]
        return 0

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        # NumPy calls this for each row, so short ones go straight to their loops.
        if data[0] == data[2] and strides[0] == strides[2] == 0:
            return self.reduce(data, dimensions[0], strides)
        if dimensions[0] < FEWEST_FOR_FOLDING_KERNELS:
            return self.in_sequence(data, dimensions[0], strides)
        return FoldingLoop.run(self, data, dimensions, strides)


cdef class WideExtremeLoop(FoldingLoop):
    """A `ranking` that signals needs `if_no_nan`: the same order, with NaN winning."""

    cdef WideRanking ranking, if_no_nan
    cdef f8_kernel_id reducer

    def __init__(self, WideRanking ranking, WideRanking if_no_nan=None):
        width = ranking.width
        FoldingLoop.__init__(self, f"pick_winners{8 * width}", ranking, [width, width], [width])
        self.ranking, self.if_no_nan = ranking, if_no_nan or ranking
        self.reducer = engine.KERNELS.index(f"highest_rank{8 * width}")

    cdef inline uint64_t read(self, char *item) noexcept nogil:
        if self.ranking.width == 4:
            return (<uint32_t *>item)[0]
        if self.ranking.width == 8:
            return (<uint64_t *>item)[0]
        return (<uint16_t *>item)[0] if self.ranking.width == 2 else <uint8_t>item[0]

    cdef inline void write_winner(self, char *item, uint64_t a, uint64_t b) noexcept nogil:
        cdef uint64_t bits = self.ranking.bits_of(max(self.ranking.rank(a), self.ranking.rank(b)))
        if self.ranking.signals(a) or self.ranking.signals(b):
            bits = self.ranking.fields.nan
        if self.ranking.width == 4:
            (<uint32_t *>item)[0] = bits
        elif self.ranking.width == 8:
            (<uint64_t *>item)[0] = bits
        elif self.ranking.width == 2:
            (<uint16_t *>item)[0] = bits
        else:
            item[0] = bits

    cdef int in_sequence(self, char **data, npy_intp count, npy_intp *strides) except -1 nogil:
        cdef char *a = data[0]
        cdef char *b = data[1]
        cdef char *result = data[2]
        for _ in range(count):
            self.write_winner(result, self.read(a), self.read(b))
            a, b, result = a + strides[0], b + strides[1], result + strides[2]
        return 0

    cdef int reduce(self, char **data, npy_intp count, npy_intp *strides) except -1 nogil:
        cdef uint64_t start = self.read(data[0]), winner = self.if_no_nan.bits_of(highest_result(
            self.reducer, self.if_no_nan.pointer, data[1], strides[1], self.ranking.width, count
        ))
        # A signalling NaN wipes out what came before it, so then the order matters.
        if self.ranking.fields.signalling:
            if winner == self.ranking.fields.nan or self.ranking.signals(start):
                return self.in_sequence(data, count, strides)
        self.write_winner(data[2], start, winner)
        return 0
