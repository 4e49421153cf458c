"""The loop of `maximum` and its kin, which NumPy also calls to reduce and to accumulate."""

from libc.stdint cimport uint8_t

from .engine cimport run_job
from .kernels cimport f8_clobbers, f8_job
from .loops cimport KernelLoop
from .numpy_api cimport npy_intp
from .parameters cimport Ranking


cdef enum:
    FEWEST_FOR_KERNELS = 24


cdef class ExtremeLoop(KernelLoop):
    cdef Ranking ranking

    def __init__(self, Ranking ranking):
        KernelLoop.__init__(self, "pick_winners", ranking, [1, 1], [1])
        self.ranking = ranking

    cdef inline uint8_t pick(self, uint8_t a, uint8_t b) noexcept nogil:
        return b if self.ranking.ranks[a] < self.ranking.ranks[b] else a

    cdef int in_sequence(self, char **data, npy_intp count, npy_intp *strides) noexcept nogil:
        cdef char *a = data[0]
        cdef char *b = data[1]
        cdef char *result = data[2]
        for _ in range(count):
            result[0] = self.pick(a[0], b[0])
            a, b, result = a + strides[0], b + strides[1], result + strides[2]
        return 0

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        cdef npy_intp count = dimensions[0]
        if count < FEWEST_FOR_KERNELS:
            return self.in_sequence(data, count, strides)
        if data[0] == data[2] and strides[0] == strides[2] == 0:  # a reduction
            data[2][0] = self.pick(data[0][0], self.ranking.winner(data[1], strides[1], count))
            return 0
        cdef f8_job job
        self.describe(&job, data, count, strides)
        if f8_clobbers(&job.operands[2], &job.operands[0], count):  # each result feeds the next
            return self.in_sequence(data, count, strides)
        return run_job(&job)
