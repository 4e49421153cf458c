"""The kernels for codes that have a scale for each block.

Arrays are flat, contiguous, native and not empty, and scales are float32. `piece` gives the shape
and the block that they stand for, and says whether threads may be started.
"""

from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from .._dtypes.converter cimport Converter
from .._native cimport engine as c, iterator as it
from .._native.kernels cimport (
    F8_KERNEL_COUNT,
    F8_OVERFLOW,
    f8_audit,
    f8_blocked_array,
    f8_errors,
    f8_kernel_id,
    f8_quantizer,
    f8_stream,
)
from .._native.numpy_api cimport PyArrayObject, import_numpy
from .._native.parameters cimport Decoding

import numpy as np

from .._base import known_dtypes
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
    array.codes = start_of(codes, counts.items, 1)
    array.scales = <float *>start_of(scales, counts.scales, 4)
    if values is not None:
        array.width = values.itemsize
        array.values = start_of(values, counts.items, array.width)
    return counts


cdef class Quantizer:
    """For values of one wide float type. `encoder` takes float32, or float64 if they are that."""

    cdef f8_quantizer fields
    cdef Converter encoder
    cdef size_t width

    def __init__(self, dtype, Converter encoder not None, dict rule):
        self.encoder, self.width = encoder, dtype.itemsize
        self.fields.measure = kernel_ids[f"measure{8 * self.width}"]
        self.fields.choose = kernel_for("choose", dtype)
        self.fields.divide = kernel_for("divide", dtype)
        is_usual = encoder.mode.rounding == "nearest_even" and self.width <= 4
        self.fields.quantize = kernel_for("quantize", dtype) if is_usual else F8_KERNEL_COUNT
        self.fields.infinity = np.array(np.inf, dtype).view(f"u{self.width}").item()
        self.fields.rule = rule
        self.fields.encode = encoder.template
        self.fields.encode.inputs += encoder.stochastic

    def measure(self, piece, values):
        """Each block's largest finite magnitude, as the bits of a value."""
        cdef f8_blocked_array array
        cdef Counts counts = lay_out(&array, piece)
        array.values, array.width = start_of(values, counts.items, self.width), self.width
        peaks = np.zeros(counts.scales, f"u{self.width}")
        cdef char *first_peak = start_of(peaks, counts.scales, self.width)
        with nogil:
            c.measure(&array, &self.fields, first_peak)
        return peaks

    def choose_scales(self, peaks):
        cdef size_t count = len(peaks)
        scales = np.empty(count, np.float32)
        cdef char *first_peak = start_of(peaks, count, self.width)
        cdef float *first_scale = <float *>start_of(scales, count, 4)
        with nogil:
            c.choose_scales(&self.fields, first_peak, self.width, first_scale, count)
        return scales

    def quantize(self, piece, codes, scales, values, bint chooses, key, first_index):
        """Writes the codes, and with `chooses` the scales."""
        cdef f8_blocked_array array
        cdef f8_stream stream = f8_stream(key, first_index)
        describe(&array, piece, codes, scales, values)
        assert array.width == self.width
        with nogil:
            c.quantize(&array, &self.fields, chooses, stream)


def dequantize(Decoding decoding not None, piece, codes, scales, values):
    """Writes the values, and returns the status."""
    cdef f8_blocked_array array
    cdef f8_kernel_id kernel = kernel_for("multiply", values.dtype)
    cdef unsigned status
    describe(&array, piece, codes, scales, values)
    with nogil:
        status = c.dequantize(&array, kernel, &decoding.fields)
    return status & F8_OVERFLOW


def audit(Decoding decoding not None, piece, codes, scales, values, double limit):
    """The fields of f8_errors."""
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


def dot(Decoding decoding not None, piece, codes, scales, vector):
    """The product of each line with a float32 vector, and the status."""
    cdef f8_blocked_array array
    cdef size_t items = describe(&array, piece, codes, scales).items
    cdef size_t length = array.shape[array.axes - 1]
    cdef unsigned status
    array.values = start_of(vector, length, 4)
    results = np.zeros(items // length, np.float32)
    cdef float *first_result = <float *>start_of(results, items // length, 4)
    with nogil:
        status = c.dot_scaled(&array, &decoding.fields, first_result)
    return results, status


def extreme_magnitude(values, *, bint least=False):
    """The largest, or the least but zero, in an array that has a type of scales. NaN is largest."""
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
