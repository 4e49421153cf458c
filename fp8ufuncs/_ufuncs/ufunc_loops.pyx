"""The loops of elementwise ufuncs: formulas, their tables, extremes and exact comparisons."""

cimport cython
from cpython.object cimport Py_EQ, Py_GE, Py_GT, Py_LE, Py_LT, Py_NE, PyObject, PyObject_RichCompare
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

from .._native.engine cimport has_vectors, highest_result, run_job
from .._native.kernels cimport (
    F8_AS_IS,
    F8_LOOK_UP_ENTRIES,
    F8_LOOK_UP_TOP,
    f8_clobbers,
    f8_job,
    f8_kernel_id,
    f8_operand,
    f8_raise_status,
    f8_set_status,
    f8_table,
)
from .._native.loops cimport FEWEST_FOR_A_KERNEL, Loop, ReducingLoop
from .._native.numpy_api cimport npy_intp
from .._native.parameters cimport Parameters, Ranking, WideRanking
from .formula cimport BLOCK, MOST_OPERANDS, Formula

from .._native import engine


cdef enum:
    FEWEST_FOR_A_TABLE = 2 * 256
    FEWEST_TO_BEAT_A_KERNEL = 8192
    FEWEST_TO_REDUCE_IN_A_JOB = 64

cdef uint8_t ALL_CODES[256]
ALL_CODES = list(range(256))


# The results for each code of one input, while the other inputs stay as they are.
cdef struct Tables:
    f8_table of_output[2]
    int entries[256]  # of an output that is wider than a byte


cdef class FormulaLoop(Loop):
    cdef Formula formula
    cdef Tables unary

    def __init__(self, Formula formula):
        self.formula = formula
        if formula.inputs == 1:
            self.tabulate(&self.unary, NULL, 0)

    cdef int tabulate(self, Tables *tables, char **data, int varying) except -1 nogil:
        cdef char *items[MOST_OPERANDS]
        cdef npy_intp strides[MOST_OPERANDS]
        cdef f8_table *table
        cdef uint8_t status[256]
        cdef int j, inputs = self.formula.inputs
        for j in range(inputs):
            items[j], strides[j] = <char *>ALL_CODES if j == varying else data[j], j == varying
        for j in range(inputs, inputs + self.formula.outputs):
            table = &tables.of_output[j - inputs]
            table.width = strides[j] = self.formula.widths[j]
            table.entries, table.has_status = <char *>tables.entries, False
            items[j] = <char *>table.top[1] if table.width == 1 else <char *>tables.entries
        if self.formula.evaluate(items, 256, strides, status):
            f8_set_status(&tables.of_output[0], status)
        return 0

    cdef int look_up(
        self, Tables *tables, char **data, npy_intp count, npy_intp *strides, int varying
    ) except -1 nogil:
        cdef f8_job job
        cdef int inputs = self.formula.inputs, outputs = self.formula.outputs, output, turn
        cdef bint first_replaces_input = data[inputs] == data[varying]
        job.count, job.inputs, job.outputs = count, 1, 1
        job.operands[0] = f8_operand(data[varying], strides[varying], 1, F8_AS_IS)
        for turn in range(outputs):
            output = outputs - 1 - turn if first_replaces_input else turn
            job.parameters = &tables.of_output[output]
            job.operands[1] = self.operand(data, strides, inputs + output)
            job.kernel = F8_LOOK_UP_TOP if job.operands[1].width == 1 else F8_LOOK_UP_ENTRIES
            f8_raise_status(run_job(&job))
        return 0

    cdef int compute(
        self, char **data, npy_intp count, npy_intp *strides, npy_intp block
    ) except -1 nogil:
        cdef char *items[MOST_OPERANDS]
        cdef uint8_t each_status[BLOCK]
        cdef npy_intp at = 0
        cdef int status = 0
        while at < count:
            for j in range(self.formula.inputs + self.formula.outputs):
                items[j] = data[j] + at * strides[j]
            status |= self.formula.evaluate(items, min(block, count - at), strides, each_status)
            at += block
        f8_raise_status(status)
        return 0

    cdef f8_operand operand(self, char **data, npy_intp *strides, int index) noexcept nogil:
        return f8_operand(data[index], strides[index], self.formula.widths[index], F8_AS_IS)

    cdef bint feeds_back(self, char **data, npy_intp count, npy_intp *strides) noexcept nogil:
        cdef f8_operand read, written
        cdef int inputs = self.formula.inputs
        for i in range(inputs):
            for j in range(inputs, inputs + self.formula.outputs):
                read, written = self.operand(data, strides, i), self.operand(data, strides, j)
                if f8_clobbers(&written, &read, count):
                    return True
        return False

    cdef int only_varying_input(self, npy_intp *strides) noexcept nogil:
        """The index of the one input that is not broadcast, if there is just one and it is fp8.

        Otherwise this gives -1.
        """
        cdef int j, found = -1
        for j in range(self.formula.inputs):
            if strides[j]:
                if found >= 0 or not self.formula.is_code[j]:
                    return -1
                found = j
        return found

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        cdef npy_intp count = dimensions[0]
        if self.formula.inputs == 1 and self.formula.outputs == 1:
            return self.look_up(&self.unary, data, count, strides, 0)
        if self.feeds_back(data, count, strides):
            return self.compute(data, count, strides, 1)
        if self.formula.inputs == 1:
            return self.look_up(&self.unary, data, count, strides, 0)
        cdef int varying = self.only_varying_input(strides)
        if varying < 0 or count < FEWEST_FOR_A_TABLE:
            return self.compute(data, count, strides, BLOCK)
        cdef Tables tables
        self.tabulate(&tables, data, varying)
        return self.look_up(&tables, data, count, strides, varying)


cdef class PairTable(Parameters):
    """For each pair of codes, an entry has the result in its low byte and the status above it."""

    cdef uint16_t entries[256][256]

    def __init__(self, Formula formula):
        self.pointer, self.has_status = self.entries, True
        cdef uint8_t first
        cdef uint8_t[256] codes, status
        cdef char *items[3]
        cdef npy_intp[3] strides = [0, 1, 1]
        items[:] = [<char *>&first, <char *>ALL_CODES, <char *>codes]
        for code in range(256):
            first = code
            formula.evaluate(items, 256, strides, status)
            for second in range(256):
                self.entries[first][second] = status[second] << 8 | codes[second]


cdef class PairLoop(ReducingLoop):
    """Makes one code of two, by a table. Long runs go to `kernel` instead, if one is given.

    `identity` is the code that a reduction starts from, or the error message that refuses one.
    """

    cdef PairTable table
    cdef FormulaLoop broadcasting
    cdef object identity

    def __init__(self, Formula formula, identity, kernel=None, Parameters parameters=None):
        self.table, self.broadcasting = PairTable(formula), FormulaLoop(formula)
        self.identity, kernel = identity, kernel or "look_up_pairs"
        ReducingLoop.__init__(self, kernel, parameters or self.table, [1, 1], [1])

    cdef int write_identity(self, char *item) except -1:
        if isinstance(self.identity, str):
            raise TypeError(self.identity)
        if self.identity is None:
            return False
        item[0] = <uint8_t>self.identity
        return True

    cdef int in_sequence(self, char **data, npy_intp count, npy_intp *strides) except -1 nogil:
        cdef char *a = data[0]
        cdef char *b = data[1]
        cdef char *result = data[2]
        cdef uint16_t entry, seen = 0
        for _ in range(count):
            entry = self.table.entries[<uint8_t>a[0]][<uint8_t>b[0]]
            result[0], seen = entry & 0xFF, seen | entry
            a, b, result = a + strides[0], b + strides[1], result + strides[2]
        f8_raise_status(seen >> 8)
        return 0

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        cdef bint broadcasts = strides[2] and 0 in (strides[0], strides[1])
        if broadcasts and dimensions[0] >= FEWEST_TO_BEAT_A_KERNEL:
            if not self.broadcasting.feeds_back(data, dimensions[0], strides):
                return self.broadcasting.run(data, dimensions, strides)
        if not has_vectors():
            return self.in_sequence(data, dimensions[0], strides)
        return ReducingLoop.run(self, data, dimensions, strides)


@cython.final
cdef class ExtremeLoop(ReducingLoop):
    """The loop of `maximum`, `minimum` and their like, on codes that have a Ranking."""

    cdef Ranking ranking

    def __init__(self, Ranking ranking):
        ReducingLoop.__init__(self, "pick_winners", ranking, [1, 1], [1])
        self.ranking = ranking

    cdef inline uint8_t pick(self, uint8_t a, uint8_t b) noexcept nogil:
        return (b if self.ranking.ranks[a] < self.ranking.ranks[b] else a) & self.ranking.code_mask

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
        data[2][0] = self.ranking.codes[best] & self.ranking.code_mask
        return 0

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        # NumPy calls this for each row, so short ones go straight to their loops.
        if data[0] == data[2] and strides[0] == strides[2] == 0:
            return self.reduce(data, dimensions[0], strides)
        if dimensions[0] < FEWEST_FOR_A_KERNEL:
            return self.in_sequence(data, dimensions[0], strides)
        return ReducingLoop.run(self, data, dimensions, strides)


cdef class WideExtremeLoop(ReducingLoop):
    """The loop of `fmaximum` and its like, on floats that are laid out as in IEEE 754.

    If `ranking` treats signalling NaNs apart, `if_no_nan` must give the same order with any NaN
    winning. A reduction tries that first, and goes item by item only if it finds a NaN.
    """

    cdef WideRanking ranking, if_no_nan
    cdef f8_kernel_id reducer

    def __init__(self, WideRanking ranking, WideRanking if_no_nan=None):
        width = ranking.width
        ReducingLoop.__init__(self, f"pick_winners{8 * width}", ranking, [width, width], [width])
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


cdef class ObjectComparisonLoop(Loop):
    """Compares codes with Python objects, so that an int of any size keeps its exact value."""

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
