"""Matrix products of fp8 with fp8 or float32, which decode at most one tile at a time."""

from libc.math cimport ldexp
from libc.stdint cimport uint8_t, uint32_t
from libc.stdlib cimport free, llabs, malloc
from libc.string cimport memset

from .._native cimport engine
from .._native.kernels cimport F8_LIFT, f8_lifted, f8_lowered, f8_matrix, f8_raise_status
from .._native.loops cimport Loop
from .._native.numpy_api cimport npy_intp
from .._native.parameters cimport Decoding
from .formula cimport NumpyFunction

import numpy as np


cdef enum:
    TILE = 1 << 20  # floats
    SMALL_TILE = 1 << 16  # fits the L2 cache
    TILE_DEPTH = 2048
    VECTOR_PIECE = 1 << 14
    SHORTEST_FOR_KERNELS = 64
    MOST_FOR_PLAIN_LOOPS = 128  # multiplications
    FEWEST_FOR_LIFTING = 1 << 15  # multiplications
    LEAST_USUAL_EXPONENT = 127 - 109  # a float32 with a lower exponent field is tiny

# CPUs are slow with subnormals. So a factor with tiny values is lifted, which means multiplied by
# this power of two, and the result is then lowered by as much.
LIFT = F8_LIFT


cdef struct Matrix:
    char *data
    npy_intp rows, columns
    npy_intp row_stride, column_stride
    bint lifts  # whether its values are to be multiplied by LIFT


cdef inline Matrix transposed(Matrix m) noexcept nogil:
    return Matrix(m.data, m.columns, m.rows, m.column_stride, m.row_stride, m.lifts)


cdef inline char *item(Matrix m, npy_intp row, npy_intp column) noexcept nogil:
    return m.data + row * m.row_stride + column * m.column_stride


cdef inline Matrix tile(
    Matrix m, npy_intp row, npy_intp column, npy_intp rows, npy_intp columns
) noexcept nogil:
    return Matrix(
        item(m, row, column), min(rows, m.rows - row), min(columns, m.columns - column),
        m.row_stride, m.column_stride, m.lifts,
    )


cdef inline Matrix floats_like(Matrix m, float *room) noexcept nogil:
    return Matrix(<char *>room, m.rows, m.columns, 4 * m.columns, 4, False)


cdef inline bint lies_by_columns(Matrix m) noexcept nogil:
    return m.columns == 1 or m.rows > 1 and llabs(m.row_stride) < llabs(m.column_stride)


cdef inline Matrix as_runs(Matrix m) noexcept nogil:
    """The same items in the order of memory, in one row if they can be."""
    if lies_by_columns(m):
        m = transposed(m)
    if m.row_stride == m.columns * m.column_stride:
        m.rows, m.columns = 1, m.rows * m.columns
    return m


cdef inline npy_intp pieces(npy_intp count, npy_intp size) noexcept nogil:
    return (count + size - 1) // size


cdef float *allocate(npy_intp count) except NULL nogil:
    cdef float *memory = <float *>malloc((count + 1) * sizeof(float))
    if not memory:
        with gil:
            raise MemoryError("no memory for a tile of the matrix product: free some")
    return memory


cdef void store(Matrix result, const float *floats, bint adds) noexcept nogil:
    cdef npy_intp row, column
    cdef float *place
    for row in range(result.rows):
        for column in range(result.columns):
            place = <float *>item(result, row, column)
            place[0] = place[0] + floats[0] if adds else floats[0]
            floats += 1


cdef void lower(Matrix result) noexcept nogil:
    cdef npy_intp row, column
    cdef float *place
    for row in range(result.rows):
        for column in range(result.columns):
            place = <float *>item(result, row, column)
            place[0] = f8_lowered(place[0])


cdef class Factor:
    """How to read one side of a product. Without a format it is float32.

    A format of powers of two also needs `lifter`, which decodes its values times LIFT.
    """

    cdef Loop decoder, lifter
    cdef Decoding decoding
    cdef float values[256]

    def __init__(self, format=None, Loop decoder=None, Loop lifter=None):
        self.decoder, self.lifter = decoder, lifter
        if format:
            self.values = format.values.tolist()
            self.decoding = Decoding(format) if format.signed else None

    cdef inline float read(self, char *item) noexcept nogil:
        return (<float *>item)[0] if self.decoder is None else self.values[<uint8_t>item[0]]

    cdef inline npy_intp room_for(self, Matrix m, npy_intp count) noexcept nogil:
        return count if m.lifts or self.decoder is not None else 0

    cdef int widen(self, Matrix *m, float *room) except -1 nogil:
        """Turn codes into floats in `room`, row by row or column by column, as they lie."""
        if self.decoder is None and not m.lifts:
            return 0
        cdef Matrix runs = as_runs(m[0])
        cdef npy_intp row, column
        cdef npy_intp[2] strides = [runs.column_stride, sizeof(float)]
        cdef char *data[2]
        for row in range(runs.rows):
            data[0], data[1] = item(runs, row, 0), <char *>(room + row * runs.columns)
            if self.decoder is None:
                for column in range(runs.columns):
                    (<float *>data[1])[column] = f8_lifted((<float *>item(runs, row, column))[0])
            elif m.lifts:
                self.lifter.run(data, &runs.columns, strides)
            else:
                self.decoder.run(data, &runs.columns, strides)
        if lies_by_columns(m[0]):
            m[0] = transposed(floats_like(transposed(m[0]), room))
        else:
            m[0] = floats_like(m[0], room)
        return 0

    cdef int exponent(self, Matrix m, Matrix other, bint least) noexcept nogil:
        """The float32 exponent field of the largest magnitude in `m`, or of the least but zero.

        This gives 255 where a search would cost too much. A signed format has no tiny values, so it
        is not searched either, and gives an upper bound.
        """
        if self.decoding is not None:
            return 127 + 16
        cdef Matrix runs = as_runs(m)
        cdef int width = 4 if self.decoder is None else 1
        if runs.columns < SHORTEST_FOR_KERNELS or llabs(runs.column_stride) != width:
            return 255
        if width == 4 and m.rows * m.columns > other.rows * other.columns:
            return 255
        cdef int found, best = 255 * least
        cdef uint32_t bits
        for row in range(runs.rows):
            bits = engine.extreme_magnitude(
                least, item(runs, row, 0), runs.column_stride, width, runs.columns
            )
            if width == 1 or bits:
                found = bits if width == 1 else bits >> 23
                best = min(best, found) if least else max(best, found)
        return best

    cdef bint suits_kernels(self, Matrix m) noexcept nogil:
        if self.decoding is None:
            return False
        if m.column_stride == 1:
            return m.columns >= SHORTEST_FOR_KERNELS
        return m.row_stride == 1 and m.rows >= SHORTEST_FOR_KERNELS


cdef class ProductLoop(Loop):
    """The left factor has a row axis unless it is a vector, and the right one a column axis."""

    cdef Factor left, right
    cdef bint has_rows, has_columns
    cdef NumpyFunction blas

    def __init__(self, Factor left, Factor right, *, bint has_rows, bint has_columns):
        self.left, self.right, self.has_rows, self.has_columns = left, right, has_rows, has_columns
        self.blas = NumpyFunction(np.matmul, "ff->f")

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        # After the batch's size and strides come those of the signature's axes, in its order.
        cdef int rows = self.has_rows, columns = self.has_columns
        cdef npy_intp *steps = strides + 3
        cdef npy_intp n = dimensions[1] if rows else 1, depth = dimensions[1 + rows]
        cdef npy_intp m = dimensions[2 + rows] if columns else 1
        cdef Matrix a = Matrix(data[0], n, depth, steps[0] if rows else 0, steps[rows], False)
        steps += 1 + rows
        cdef Matrix b = Matrix(data[1], depth, m, steps[0], steps[1] if columns else 0, False)
        steps += 1 + columns
        cdef Matrix c = Matrix(
            data[2], n, m, steps[0] if rows else 0, steps[rows] if columns else 0, False
        )

        # A batch of vectors that all meet the same other factor is treated as one matrix.
        cdef npy_intp batch = dimensions[0]
        if n == 1 and strides[1] == 0 and batch > 1:
            a.rows, a.row_stride = batch, strides[0]
            c.rows, c.row_stride, batch = batch, strides[2], 1
        elif m == 1 and strides[0] == 0 and batch > 1:
            b.columns, b.column_stride = batch, strides[1]
            c.columns, c.column_stride, batch = batch, strides[2], 1
        for _ in range(batch if n and m else 0):
            self.multiply(a, b, c)
            a.data, b.data, c.data = a.data + strides[0], b.data + strides[1], c.data + strides[2]
        return 0

    cdef int multiply(self, Matrix a, Matrix b, Matrix c) except -1 nogil:
        if <double>c.rows * c.columns * a.columns <= MOST_FOR_PLAIN_LOOPS:
            self.by_items(a, b, c)
            return 0
        if <double>c.rows * c.columns * a.columns >= FEWEST_FOR_LIFTING:
            self.choose_lifts(&a, &b)
        if c.columns == 1 and self.left.suits_kernels(a):
            by_kernels(self.left, self.right, a, b, c)
        elif c.rows == 1 and self.right.suits_kernels(transposed(b)):
            by_kernels(self.right, self.left, transposed(b), transposed(a), transposed(c))
        else:
            self.by_tiles(a, b, c)
        for _ in range(a.lifts + b.lifts):
            lower(c)
        return 0

    cdef void choose_lifts(self, Matrix *a, Matrix *b) noexcept nogil:
        """A factor that has a tiny value is lifted, if no value or sum can then overflow."""
        cdef bint left = self.left.exponent(a[0], b[0], True) < LEAST_USUAL_EXPONENT
        cdef bint right = self.right.exponent(b[0], a[0], True) < LEAST_USUAL_EXPONENT
        if not (left or right):
            return
        cdef double first = ldexp(1, self.left.exponent(a[0], b[0], False) - 126)
        cdef double second = ldexp(1, self.right.exponent(b[0], a[0], False) - 126)
        first, second = first * (F8_LIFT if left else 1), second * (F8_LIFT if right else 1)
        if max(first, second, first * second * a.columns) < ldexp(1, 126):
            a.lifts, b.lifts = left, right

    cdef void by_items(self, Matrix a, Matrix b, Matrix c) noexcept nogil:
        cdef npy_intp row, column, i
        cdef float total
        for row in range(c.rows):
            for column in range(c.columns):
                total = 0
                for i in range(a.columns):
                    total += self.left.read(item(a, row, i)) * self.right.read(item(b, i, column))
                (<float *>item(c, row, column))[0] = total

    cdef int by_tiles(self, Matrix a, Matrix b, Matrix c) except -1 nogil:
        cdef npy_intp deepest = max(<npy_intp>TILE_DEPTH, SMALL_TILE // max(c.rows, c.columns))
        cdef npy_intp depth = min(a.columns, deepest)
        # BLAS packs the other factor anew for each tile. If that one is thin, small tiles are best.
        cdef npy_intp most = TILE // depth, fewest = max(SMALL_TILE // depth, 1)
        cdef npy_intp rows = min(c.rows, most, max(fewest, 4 * c.columns))
        cdef npy_intp columns = min(c.columns, most, max(fewest, 4 * c.rows))
        cdef npy_intp left_size = self.left.room_for(a, rows * depth)
        cdef npy_intp right_size = self.right.room_for(b, depth * columns)
        cdef float *room = allocate(left_size + right_size + (depth < a.columns) * rows * columns)
        cdef float *partial = room + left_size + right_size
        cdef Matrix x, y, z
        cdef npy_intp i, j, layer
        try:
            for layer in range(pieces(a.columns, depth)):
                for j in range(pieces(c.columns, columns)):
                    y = tile(b, layer * depth, j * columns, depth, columns)
                    self.right.widen(&y, room + left_size)
                    for i in range(pieces(c.rows, rows)):
                        if j == 0 or rows < c.rows:
                            x = tile(a, i * rows, layer * depth, rows, depth)
                            self.left.widen(&x, room)
                        z = tile(c, i * rows, j * columns, rows, columns)
                        if layer == 0:
                            self.call_blas(x, y, z)
                        else:  # NumPy's loop can only overwrite its result
                            self.call_blas(x, y, floats_like(z, partial))
                            store(z, partial, True)
        finally:
            free(room)
        return 0

    cdef void call_blas(self, Matrix a, Matrix b, Matrix c) noexcept nogil:
        cdef char *data[3]
        data[:] = [a.data, b.data, c.data]
        cdef npy_intp[4] dimensions = [1, a.rows, a.columns, b.columns]
        cdef npy_intp[9] strides = [
            0, 0, 0, a.row_stride, a.column_stride, b.row_stride, b.column_stride,
            c.row_stride, c.column_stride,
        ]
        self.blas.function(data, dimensions, strides, self.blas.data)


cdef int by_kernels(Factor left, Factor right, Matrix a, Matrix b, Matrix c) except -1 nogil:
    """Multiplies a matrix of codes by one column, in pieces, which keeps long sums accurate."""
    cdef npy_intp i, j, k, rows = min(c.rows, <npy_intp>TILE)
    cdef npy_intp depth = min(a.columns, <npy_intp>VECTOR_PIECE)
    cdef float *room = allocate(depth + rows)
    cdef Matrix x, y
    cdef f8_matrix codes
    try:
        for k in range(pieces(a.columns, depth)):
            y = tile(b, k * depth, 0, depth, 1)
            right.widen(&y, room)
            if y.row_stride != sizeof(float):
                for j in range(y.rows):
                    room[j] = (<float *>item(y, j, 0))[0]
                y.data = <char *>room
            for i in range(pieces(c.rows, rows)):
                x = tile(a, i * rows, k * depth, rows, depth)
                codes = f8_matrix(
                    &left.decoding.fields, &left.values[0], x.data, x.rows, x.columns,
                    x.row_stride, x.column_stride,
                )
                memset(room + depth, 0, x.rows * sizeof(float))
                f8_raise_status(engine.add_product(&codes, <float *>y.data, room + depth))
                store(tile(c, i * rows, 0, rows, 1), room + depth, k > 0)
    finally:
        free(room)
    return 0
