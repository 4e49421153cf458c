"""The kernels for codes that have a scale for each block.

Arrays are flat, contiguous, native and not empty, and scales are float32. `piece` gives the shape
and the block that they stand for, and says whether threads may be started.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from .._dtypes.converter cimport Converter
from .._native cimport engine as c, iterator as it
from .._native.kernels cimport (
    F8_KERNEL_COUNT,
    F8_OUT_OF_MEMORY,
    F8_OVERFLOW,
    F8_UNUSUAL,
    f8_audit,
    f8_blocked_array,
    f8_error_sums,
    f8_errors,
    f8_estimates_size,
    f8_kernel_id,
    f8_metric,
    f8_nibble_matrix,
    f8_packed_rows,
    f8_packed_run,
    f8_quantizer,
    f8_queries,
    f8_rows,
    f8_search,
    f8_short_blocks,
    f8_short_quantizer,
    f8_stream,
    f8_tally_size,
)
from .._native.loops cimport KernelLoop
from .._native.numpy_api cimport PyArrayObject, import_numpy
from .._native.parameters cimport Decoding

import numpy as np

from .._base import known_dtypes, modes
from .._native import engine

cdef type ndarray = np.ndarray
cdef dict type_names = {dtype: dtype.name for dtype in known_dtypes.WIDE_FLOATS}
cdef dict kernel_ids = {name: index for index, name in enumerate(engine.KERNELS)}

import_numpy()


cdef f8_kernel_id kernel_for(str verb, dtype) except *:
    return kernel_ids[f"{verb}_{type_names[dtype]}"]


cdef char *start_of(flat, size_t count, size_t width) except NULL:
    assert isinstance(flat, ndarray) and it.PyArray_IS_C_CONTIGUOUS(<PyArrayObject *>flat)
    assert count and <size_t>it.PyArray_SIZE(<PyArrayObject *>flat) == count
    assert flat.itemsize == width
    return it.PyArray_BYTES(<PyArrayObject *>flat)


cdef struct Counts:
    size_t items, scales


cdef Counts lay_out(f8_blocked_array *array, piece) except *:
    cdef Counts counts = Counts(1, 1)
    cdef tuple shape = piece.shape, block = piece.block
    array.axes, array.may_start_threads = len(shape), piece.may_start_threads
    for axis in range(array.axes):
        array.shape[axis], array.block[axis] = shape[axis], block[axis]
        counts.items *= array.shape[axis]
        counts.scales *= (array.shape[axis] - 1) // array.block[axis] + 1
    return counts


cdef Counts describe(f8_blocked_array *array, piece, codes, scales, values=None) except *:
    cdef Counts counts = lay_out(array, piece)
    if codes is not None:
        array.codes = start_of(codes, counts.items, 1)
    array.scales = <float *>start_of(scales, counts.scales, 4)
    if values is not None:
        array.width = values.itemsize
        array.values = start_of(values, counts.items, array.width)
    return counts


cdef f8_packed_run run_of(const f8_short_blocks *blocks, stream, values) except *:
    cdef f8_packed_run run = f8_packed_run(values.size, values.itemsize, NULL, NULL)
    assert blocks.length in (16, 32) and run.count % blocks.length == 0
    run.values = start_of(values, run.count, run.width)
    run.stream = start_of(stream, run.count * blocks.bits // 8, 1)
    return run


cdef class Quantizer:
    """Chooses scales and makes codes, for values of `dtype`: float16, bfloat16, float32 or float64.

    `encoder` and the searches take float64 if that is `dtype`, and otherwise float32.
    parameters.h explains `rule`, `grid` and `steps`. `short_length` is the length of block that
    `quantize_short` takes, or 0 if that cannot be used.
    """

    cdef f8_quantizer fields
    cdef f8_search searching
    cdef f8_short_quantizer packing
    cdef Converter encoder
    cdef size_t width
    cdef uint64_t infinity
    cdef readonly size_t short_length

    def __init__(
        self, dtype, Converter encoder not None, dict rule, dict grid, steps, size_t short_length
    ):
        self.encoder, self.width = encoder, dtype.itemsize
        self.fields.measure = kernel_ids[f"measure{8 * self.width}"]
        self.fields.choose = kernel_for("choose", dtype)
        self.fields.divide = kernel_for("divide", dtype)
        is_usual = encoder.mode.rounding == "nearest_even" and self.width <= 4
        self.fields.quantize = kernel_for("quantize", dtype) if is_usual else F8_KERNEL_COUNT
        self.infinity = np.array(np.inf, dtype).view(f"u{self.width}").item()
        self.fields.rule = self.searching.rule = self.packing.blocks.rule = rule
        self.fields.infinity = 0 if self.fields.rule.spoils else self.infinity
        self.fields.encode = encoder.template
        self.fields.encode.inputs += encoder.stochastic

        self.searching.grid = self.packing.blocks.grid = grid
        rounding = "nearest_even" if encoder.stochastic else encoder.mode.rounding
        self.searching.rounding, self.searching.count = modes.ROUNDINGS.index(rounding), len(steps)
        assert len(steps) * sizeof(int) <= sizeof(self.searching.steps)
        for index, step in enumerate(steps):
            self.searching.steps[index] = step
        if is_usual and short_length:
            self.short_length = self.packing.blocks.length = short_length
            self.packing.blocks.bits = known_dtypes.required_format(encoder.dtype).bits
            self.packing.choose = self.fields.choose
            self.packing.quantize = kernel_for("quantize_short", dtype)

    @property
    def multiplies(self):
        return self.fields.rule.multiplies

    def measure(self, piece, values, bint is_finite):
        """The bits of each block's largest magnitude. `is_finite` always skips NaN and Inf."""
        cdef f8_quantizer fields = self.fields
        if is_finite:
            fields.infinity = self.infinity
        cdef f8_blocked_array array
        cdef Counts counts = lay_out(&array, piece)
        array.values, array.width = start_of(values, counts.items, self.width), self.width
        peaks = np.zeros(counts.scales, f"u{self.width}")
        cdef char *first_peak = start_of(peaks, counts.scales, self.width)
        with nogil:
            c.measure(&array, &fields, first_peak)
        return peaks

    def choose_scales(self, peaks, bint gives_factors=False):
        cdef f8_quantizer fields = self.fields
        fields.rule.gives_factors = gives_factors
        cdef size_t count = len(peaks)
        scales = np.empty(count, np.float32)
        cdef char *first_peak = start_of(peaks, count, self.width)
        cdef float *first_scale = <float *>start_of(scales, count, 4)
        with nogil:
            c.choose_scales(&fields, first_peak, self.width, first_scale, count)
        return scales

    def quantize(self, piece, codes, scales, values, bint chooses, key, first_index):
        """Writes the codes. With `chooses` it writes `scales` too, and otherwise it reads them.

        If `multiplies` is true, what it reads from `scales` are the factors to multiply by.
        """
        cdef f8_blocked_array array
        cdef f8_stream stream = f8_stream(key, first_index)
        describe(&array, piece, codes, scales, values)
        assert array.width == self.width
        with nogil:
            c.quantize(&array, &self.fields, chooses, stream)

    def quantize_short(self, values, stream, scales, bint searches):
        """Writes packed codes and one-byte scales. Returns False if a scale does not suit it."""
        assert self.short_length and values.itemsize == self.width >= 4u * searches
        cdef f8_short_quantizer packing = self.packing
        packing.search = &self.searching if searches else NULL
        cdef f8_packed_run run = run_of(&packing.blocks, stream, values)
        cdef char *first_scale = start_of(scales, run.count // self.short_length, 1)
        cdef unsigned status
        with nogil:
            status = c.quantize_short(&run, &packing, first_scale)
        return not status

    def search(self, piece, scales, peaks, values):
        """Replaces the plain scales of whole blocks with the best ones. `peaks` is float32."""
        cdef f8_blocked_array array
        cdef size_t count = describe(&array, piece, None, scales, values).scales
        cdef float *first_peak = <float *>start_of(peaks, count, 4)
        assert array.width == max(self.width, sizeof(float))
        with nogil:
            c.search_scales(&array, &self.searching, first_peak)

    def zero_sums(self, size_t count, bint is_exact):
        """Makes a row of zeros for each block, for `add_errors`. search.h explains the rows."""
        if is_exact:
            return np.zeros((count, f8_tally_size(&self.searching)), np.int64)
        return np.zeros((count, f8_estimates_size(&self.searching)))

    cdef f8_error_sums sums_in(self, sums, size_t count) except *:
        cdef size_t size = count * f8_estimates_size(&self.searching)
        if sums.dtype == np.float64:
            return f8_error_sums(<double *>start_of(sums, size, 8), NULL)
        size = count * f8_tally_size(&self.searching)
        return f8_error_sums(NULL, <int64_t *>start_of(sums, size, 8))

    def add_errors(self, piece, scales, peaks, values, sums):
        cdef f8_blocked_array array
        cdef size_t count = describe(&array, piece, None, scales, values).scales
        cdef float *first_peak = <float *>start_of(peaks, count, 4)
        cdef f8_error_sums totals = self.sums_in(sums, count)
        assert array.width == max(self.width, sizeof(float))
        with nogil:
            c.add_errors(&array, &self.searching, first_peak, totals)

    def pick_scales(self, scales, sums):
        """Replaces plain scales with the best. Returns False if estimates left any in doubt."""
        cdef size_t count = len(scales)
        cdef float *first_scale = <float *>start_of(scales, count, 4)
        cdef f8_error_sums totals = self.sums_in(sums, count)
        cdef bint is_sure
        with nogil:
            is_sure = c.pick_scales(&self.searching, totals, first_scale, count)
        return is_sure


def dequantize(Decoding decoding not None, piece, codes, scales, values):
    """Writes the values, and returns the status."""
    cdef f8_blocked_array array
    cdef f8_kernel_id kernel = kernel_for("multiply", values.dtype)
    cdef unsigned status
    describe(&array, piece, codes, scales, values)
    with nogil:
        status = c.dequantize(&array, kernel, &decoding.fields)
    return status & F8_OVERFLOW


def dequantize_short(Decoding decoding not None, size_t length, stream, scales, values):
    """Dequantizes whole blocks of packed codes. Returns the status, or None for unusual scales."""
    cdef f8_short_blocks blocks
    blocks.length, blocks.bits = length, 8 - decoding.fields.spare_bits
    blocks.decoding = &decoding.fields
    cdef f8_packed_run run = run_of(&blocks, stream, values)
    cdef float *first_scale = <float *>start_of(scales, run.count // length, 4)
    cdef f8_kernel_id kernel = kernel_for("multiply_short", values.dtype)
    cdef unsigned status
    with nogil:
        status = c.dequantize_short(&run, first_scale, kernel, &blocks)
    return None if status == F8_UNUSUAL else status & F8_OVERFLOW


def audit(Decoding decoding not None, piece, codes, scales, values, double limit):
    """Compares values with their codes and scales, and returns the fields of f8_errors."""
    cdef f8_blocked_array array
    cdef f8_kernel_id kernel = kernel_for("audit", values.dtype)
    cdef f8_audit parameters
    parameters.scaled.decoding, parameters.limit = decoding.fields, limit
    cdef f8_errors found = f8_errors(0, 0, 0, 0, 0, 0, 0)
    describe(&array, piece, codes, scales, values)
    with nogil:
        c.audit(&array, kernel, &parameters, &found)
    return (
        found.total, found.signal, found.noise, found.largest_error,
        found.saturated, found.flushed, found.nonfinite,
    )


def dot(Decoding decoding not None, piece, codes, scales, vector, bint by_columns):
    """Multiplies each row, or each column, by a float32 vector. Returns the sums and the status."""
    cdef f8_blocked_array array
    cdef size_t items = describe(&array, piece, codes, scales).items
    cdef size_t length = array.shape[array.axes - 1]
    cdef unsigned status
    length = items // length if by_columns else length
    array.values = start_of(vector, length, 4)
    results = np.zeros(items // length, np.float32)
    cdef float *first_result = <float *>start_of(results, items // length, 4)
    with nogil:
        status = (c.add_scaled if by_columns else c.dot_scaled)(
            &array, &decoding.fields, first_result
        )
    return results, status


def dot_nibbles(
    list values, KernelLoop decoder not None, size_t length, stream, scales, tensor_scale, vector
):
    """Does what `dot` does, for packed 4-bit codes in whole blocks. Codes stand for `values`.

    `decoder` turns the scales, which have one byte, into float32.
    """
    cdef f8_nibble_matrix matrix
    matrix.columns = vector.size
    assert length in (16, 32) and matrix.columns % length == 0
    cdef size_t rows = 2 * stream.size // matrix.columns
    matrix.rows.values, matrix.rows.count, matrix.rows.length = values, rows, length
    matrix.rows.tensor_scale, matrix.decode = tensor_scale, decoder.template
    matrix.stream = start_of(stream, rows * matrix.columns // 2, 1)
    matrix.scale_bytes = start_of(scales, rows * matrix.columns // length, 1)
    results = np.empty(rows, np.float32)
    cdef float *first_result = <float *>start_of(results, rows, 4)
    cdef float *first_item = <float *>start_of(vector, matrix.columns, 4)
    cdef int status
    with nogil:
        status = c.dot_nibbles(&matrix, first_item, first_result)
    if status == F8_OUT_OF_MEMORY:
        raise MemoryError("no memory for a copy of the vector")
    return results, status


cdef class Search:
    """Keeps the best of the rows that it is given in `costs` and `indices`, as nearest.h says."""

    cdef f8_queries queries
    cdef size_t columns
    cdef tuple arrays  # keeps alive the memory that `queries` points to

    def __init__(self, int metric, values, norms, costs, indices):
        self.arrays, self.columns = (values, norms, costs, indices), values.shape[1]
        self.queries.metric = <f8_metric>metric
        self.queries.threads, self.queries.count, self.queries.k = costs.shape
        self.queries.values = <double *>start_of(values, self.queries.count * self.columns, 8)
        self.queries.norms = <double *>start_of(norms, self.queries.count, 8)
        self.queries.costs = <float *>start_of(costs, costs.size, 4)
        self.queries.rows = <int64_t *>start_of(indices, costs.size, 8)

    def add_floats(self, first, values):
        cdef f8_rows rows = f8_rows(len(values), self.columns, first, NULL, NULL, 0, NULL, 0)
        rows.data = start_of(values, rows.count * rows.columns, 4)
        self.add(&rows)

    def add_codes(self, first, codes, Decoding decoding not None, infinity, scales, size_t block):
        cdef f8_rows rows = f8_rows(
            len(codes), self.columns, first, NULL, &decoding.fields, infinity, NULL, block
        )
        cdef size_t row_bytes = (rows.columns * (8 - decoding.fields.spare_bits) + 7) // 8
        rows.data = start_of(codes, rows.count * row_bytes, 1)
        rows.scales = <float *>start_of(scales, rows.count * ((rows.columns - 1) // block + 1), 4)
        self.add(&rows)

    cdef void add(self, const f8_rows *rows) except *:
        with nogil:
            if not c.find_nearest(rows, &self.queries):
                with gil:
                    raise MemoryError


def move_rows(int bits, codes, streams, *, bint packs):
    """Packs `codes` into `streams`, or unpacks them. Both are matrices with contiguous rows."""
    assert isinstance(codes, ndarray) and isinstance(streams, ndarray) and bits in (4, 6)
    cdef f8_packed_rows rows
    rows.bits, (rows.rows, rows.length) = bits, codes.shape
    assert len(streams) == len(codes) and 8 * streams.shape[1] >= bits * rows.length
    if not codes.size:
        return
    for each in (codes, streams):
        assert each.itemsize == 1 and (each.strides[1] == 1 or each.shape[1] == 1)
    rows.codes, rows.codes_stride = it.PyArray_BYTES(<PyArrayObject *>codes), codes.strides[0]
    rows.streams = it.PyArray_BYTES(<PyArrayObject *>streams)
    rows.streams_stride = streams.strides[0]
    with nogil:
        (c.pack_rows if packs else c.unpack_rows)(&rows)


def extreme_magnitude(values, *, bint least=False):
    """The largest magnitude, or the least that is not zero. NaN counts as the largest.

    `values` has one of the dtypes that scales may have.
    """
    cdef size_t count = values.size, width = values.itemsize
    cdef char *first = start_of(values, count, width)
    cdef uint32_t bits
    cdef float found
    with nogil:
        bits = c.extreme_magnitude(least, first, width, width, count)
    if width < 4:
        return float(np.array(bits, f"u{width}").view(values.dtype))
    memcpy(&found, &bits, 4)
    return found
