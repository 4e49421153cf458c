"""Runs the kernel of the matrix units. matrix_unit.h explains each field."""

from libc.stdint cimport uint8_t

from .._native.engine cimport multiply_on_unit
from .._native.iterator cimport PyArray_BYTES
from .._native.kernels cimport (
    F8_EXPONENT_OF_ONE,
    F8_EXPONENT_OF_SPECIAL,
    F8_EXPONENT_OF_ZERO,
    F8_LAST_BIT_OF_ONE,
    F8_LAST_BIT_OF_ZERO,
    F8_LONGEST_STEP,
    f8_byte_table,
    f8_factor,
    f8_strided,
    f8_unit,
    f8_unit_product,
)
from .._native.numpy_api cimport PyArrayObject
from .._native.parameters cimport Decoding

import math

import numpy as np

from .._base.known_dtypes import format_of


cdef enum:
    # These stand in for math.inf in a Unit's `accumulator_reach` and `sum_bits`.
    ANY_DISTANCE = 255
    ALL_BITS = 52


cdef void set_entry(f8_byte_table *table, int code, uint8_t entry) noexcept:
    table.bytes[code], table.repeated[code] = entry, entry * 0x01010101U


cdef class Factor:
    cdef f8_factor fields
    cdef Decoding decoding  # owns what the fields point to

    def __init__(self, format, least_exponent):
        self.decoding = Decoding(format)
        self.fields.decoding = self.decoding.fields
        self.fields.values = format.values.astype(np.float32).view(np.uint32).tolist()
        for code, value in enumerate(format.values.tolist()):
            exponent = F8_EXPONENT_OF_SPECIAL if value else F8_EXPONENT_OF_ZERO
            last_bit = F8_LAST_BIT_OF_ZERO
            if value and math.isfinite(value):
                exponent = F8_EXPONENT_OF_ONE + max(math.frexp(value)[1] - 1, least_exponent)
                units = format.units(code & 0x7F)
                trailing_zeros = (units & -units).bit_length() - 1
                last_bit = F8_LAST_BIT_OF_ONE + format.unit_exponent + trailing_zeros
            set_entry(&self.fields.exponents, code, exponent)
            set_entry(&self.fields.last_bits, code, last_bit + (code & 0x80) & 0xFF)


cdef f8_strided strided(matrix, shape, size_t width) except *:
    assert isinstance(matrix, np.ndarray) and (matrix.shape, matrix.itemsize) == (shape, width)
    return f8_strided(PyArray_BYTES(<PyArrayObject *>matrix), matrix.strides[0], matrix.strides[1])


cdef class UnitKernel:
    cdef f8_unit fields
    cdef dict factors

    def __init__(self, unit):
        order = [k for part in unit.groups or unit.passes or [range(unit.step)] for k in part]
        assert sorted(order) == list(range(unit.step)) and unit.step <= F8_LONGEST_STEP
        assert (len(unit.groups), unit.rounding) in ((0, "toward_zero"), (2, "toward_negative"))
        assert unit.groups or unit.accumulator_reach == math.inf
        for place, k in enumerate(order):
            self.fields.order[place] = k
        self.fields.step, self.fields.passes = unit.step, len(unit.passes) or 1
        self.fields.product_bits = unit.product_bits
        self.fields.accumulator_bits = unit.accumulator_bits
        self.fields.reach = min(unit.accumulator_reach, ANY_DISTANCE)
        self.fields.sum_bits = min(unit.sum_bits, ALL_BITS)
        self.fields.has_groups = bool(unit.groups)
        self.fields.groups_cut_down = unit.group_rounding == "toward_negative"
        self.fields.adds_groups_first = unit.adds_groups_first
        self.fields.keeps_nan, self.fields.nan = unit.keeps_nan, unit.nan
        self.factors = {
            dtype: Factor(format_of(dtype), least)
            for dtype, least in zip(unit.formats, unit.least_exponents, strict=True)
        }

    def add_product(self, a, b, result, size_t chunk=0, scale_a=None, scale_b=None):
        """Adds `a @ b` to `result`. No matrix may be empty, and a `chunk` needs both scales."""
        (rows, depth), columns = a.shape, b.shape[1]
        cdef Factor a_factor = self.factors[a.dtype], b_factor = self.factors[b.dtype]
        cdef f8_unit_product product
        product.unit = &self.fields
        product.a_factor, product.b_factor = &a_factor.fields, &b_factor.fields
        product.rows, product.columns, product.depth, product.chunk = rows, columns, depth, chunk
        product.a, product.b = strided(a, (rows, depth), 1), strided(b, (depth, columns), 1)
        product.result = strided(result, (rows, columns), 4)
        if chunk:
            product.scale_a = strided(scale_a, (rows, (depth + chunk - 1) // chunk), 4)
            product.scale_b = strided(scale_b, (scale_a.shape[1], columns), 4)
        with nogil:
            if not multiply_on_unit(&product):
                with gil:
                    raise MemoryError("no memory for a tile of the matrix product: free some")
