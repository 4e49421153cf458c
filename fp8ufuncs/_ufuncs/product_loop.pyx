"""Matrix products of fp8 with fp8 or float32, which decode at most one tile at a time."""

from libc.stdint cimport uint8_t
from libc.stdlib cimport free, llabs, malloc
from libc.string cimport memset

from .._native cimport engine
from .._native.kernels cimport f8_matrix, f8_raise_status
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


cdef struct Matrix:
    char *data
    npy_intp rows, columns
    npy_intp row_stride, column_stride


cdef inline Matrix transposed(Matrix m) noexcept nogil:
    return Matrix(m.data, m.columns, m.rows, m.column_stride, m.row_stride)


cdef inline char *item(Matrix m, npy_intp row, npy_intp column) noexcept nogil:
    return m.data + row * m.row_stride + column * m.column_stride


cdef inline Matrix tile(
    Matrix m, npy_intp row, npy_intp column, npy_intp rows, npy_intp columns
) noexcept nogil:
    return Matrix(
        item(m, row, column), min(rows, m.rows - row), min(columns, m.columns - column),
        m.row_stride, m.column_stride,
    )


cdef inline Matrix floats_like(Matrix m, float *room) noexcept nogil:
    return Matrix(<char *>room, m.rows, m.columns, 4 * m.columns, 4)


cdef inline npy_intp pieces(npy_intp count, npy_intp size) noexcept nogil:
    return (count + size - 1) // size


cdef float *allocate(npy_intp count) except NULL nogil:
    cdef float *memory = <float *>malloc((count + 1) * sizeof(float))
    if not memory:
        with gil:
            raise MemoryError("no memory for a tile of the matrix product")
    return memory


cdef void store(Matrix result, const float *floats, bint adds) noexcept nogil:
    cdef npy_intp row, column
    cdef float *place
    for row in range(result.rows):
        for column in range(result.columns):
            place = <float *>item(result, row, column)
            place[0] = place[0] + floats[0] if adds else floats[0]
            floats += 1


cdef class Factor:
    """How to read one side of a product. Without a format it is float32."""

    cdef Loop decoder
    cdef Decoding decoding
    cdef float values[256]

    def __init__(self, format=None, Loop decoder=None):
        self.decoder = decoder
        if format:
            self.values = format.values.tolist()
            self.decoding = Decoding(format) if format.signed else None

    cdef inline float read(self, char *item) noexcept nogil:
        return (<float *>item)[0] if self.decoder is None else self.values[<uint8_t>item[0]]

    cdef inline npy_intp room_for(self, npy_intp count) noexcept nogil:
        return 0 if self.decoder is None else count

    cdef int widen(self, Matrix *m, float *room) except -1 nogil:
        """Turn codes into floats in `room`, row by row or column by column, as they lie."""
        if self.decoder is None:
            return 0
        cdef bint by_columns = (
            m.columns == 1 or m.rows > 1 and llabs(m.row_stride) < llabs(m.column_stride)
        )
        cdef Matrix codes = transposed(m[0]) if by_columns else m[0]
        cdef bint one_run = codes.row_stride == codes.columns * codes.column_stride
        cdef npy_intp row, count = codes.columns * (codes.rows if one_run else 1)
        cdef npy_intp[2] strides = [codes.column_stride, sizeof(float)]
        cdef char *data[2]
        for row in range(1 if one_run else codes.rows):
            data[0], data[1] = item(codes, row, 0), <char *>(room + row * count)
            self.decoder.run(data, &count, strides)
        codes = floats_like(codes, room)
        m[0] = transposed(codes) if by_columns else codes
        return 0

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
        cdef Matrix a = Matrix(data[0], n, depth, steps[0] if rows else 0, steps[rows])
        steps += 1 + rows
        cdef Matrix b = Matrix(data[1], depth, m, steps[0], steps[1] if columns else 0)
        steps += 1 + columns
        cdef Matrix c = Matrix(
            data[2], n, m, steps[0] if rows else 0, steps[rows] if columns else 0
        )

        # Many vectors against one other factor are a matrix.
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
        elif c.columns == 1 and self.left.suits_kernels(a):
            by_kernels(self.left, self.right, a, b, c)
        elif c.rows == 1 and self.right.suits_kernels(transposed(b)):
            by_kernels(self.right, self.left, transposed(b), transposed(a), transposed(c))
        else:
            self.by_tiles(a, b, c)
        return 0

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
        cdef npy_intp left_size = self.left.room_for(rows * depth)
        cdef npy_intp right_size = self.right.room_for(depth * columns)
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
    """A matrix of codes times one column. Summing in pieces also keeps long sums accurate."""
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
