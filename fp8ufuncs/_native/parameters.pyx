"""The kernels' parameters, from a format, a table or an order. parameters.h explains each field."""

from libc.math cimport isnan
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from .engine cimport highest_result, run_job
from .iterator cimport PyArray_BYTES
from .kernels cimport (
    F8_AS_IS,
    F8_ENCODE_FLOAT64,
    F8_HIGHEST_RANK,
    F8_INVALID,
    F8_OVERFLOW,
    f8_any_conversion,
    f8_arithmetic,
    f8_comparison,
    f8_job,
    f8_operand,
    f8_set_status,
    f8_source,
    f8_summation,
    f8_tabulate_rounding,
)
from .numpy_api cimport PyArrayObject

import ml_dtypes
import numpy as np

from .._base import modes
from .._base.known_dtypes import format_of


cdef enum:
    SEARCH_BLOCK = 4096
    SHORT_ROW = 64


cdef void fill(uint8_t *field, size_t size, object values) except *:
    cdef bytes padded = bytes(values).ljust(size, b"\0")
    memcpy(field, <const char *>padded, size)


def _special_status(format, mode):
    """What a conversion to `format` reports for a value that is too large, for Inf and for NaN."""
    too_large = 0 if mode.saturates else F8_OVERFLOW
    if not format.has_nan:
        return too_large, 0 if mode.overflow == "saturate" else F8_INVALID, F8_INVALID
    return too_large, 0 if mode.saturates or format.has_inf else F8_INVALID, 0


cdef class Parameters:
    pass


cdef class Encoding(Parameters):
    """How to round to a format. The GPU kernels write `nan_code` for a NaN."""

    def __init__(self, format, mode=modes.Mode(), nan_code=None):
        self.pointer = &self.fields
        self.fields.powers_of_two = not format.signed
        self.fields.signed_zero = format.signed_zero
        self.fields.rounding = modes.ROUNDINGS.index(mode.rounding)
        self.fields.always_overflows = mode.overflow == "raise"
        self.fields.mantissa_bits = format.mantissa_bits
        self.fields.least_exponent = 127 + format.least_exponent
        self.fields.largest, self.fields.tables = format.largest_code, &self.tables
        f8_tabulate_rounding(&self.tables, format.mantissa_bits)
        self.fields.narrow_sign = format.sign_bit * format.is_narrow
        too_large = format.largest_code + (format.has_nan and not mode.saturates)
        infinite = format.largest_code + (format.has_nan and mode.overflow != "saturate")
        fill(self.fields.special_codes, 16, [too_large, infinite, nan_code or format.nan_code])
        self.fields.remembered = <uint16_t *>calloc(1 << 16, sizeof(uint16_t))
        if not self.fields.remembered:
            raise MemoryError
        status = _special_status(format, mode)
        fill(self.fields.special_status, 16, status)
        self.has_status = any(status)

    def __dealloc__(self):
        free(self.fields.remembered)

    cdef int encode(self, const double *values, uint8_t *codes, size_t count) except -1 nogil:
        """Write the codes, and return their status."""
        cdef f8_job job
        job.kernel, job.parameters, job.count = F8_ENCODE_FLOAT64, self.pointer, count
        job.inputs = job.outputs = 1
        job.operands[0] = f8_operand(<char *>values, sizeof(double), sizeof(double), F8_AS_IS)
        job.operands[1] = f8_operand(<char *>codes, 1, 1, F8_AS_IS)
        return run_job(&job)

    def encode_each(self, values):
        """Returns the code of each of 256 values, and the status of each."""
        cdef double[256] wide = values.tolist()
        cdef uint8_t[256] codes, status
        for i in range(256):
            status[i] = self.encode(&wide[i], &codes[i], 1)
        return np.frombuffer(codes[:256], np.uint8), np.frombuffer(status[:256], np.uint8)


cdef class Decoding(Parameters):
    def __init__(self, format):
        self.pointer = &self.fields
        self.fields.mantissa_bits = format.mantissa_bits
        self.fields.rebias = 127 - format.bias
        mask, first, count = (0x7F, 0x70, 16) if format.signed_zero else (0xFF, 0x80, 1)
        self.fields.special_mask, self.fields.first_special = mask, first
        count *= format.has_nan
        self.fields.special_count, self.fields.spare_bits = count, 8 - format.bits
        top_bytes = format.values.astype("<f4").tobytes()
        self.values = np.frombuffer(top_bytes, "<u2")[1::2].tolist()
        self.fields.values = self.values
        for byte in range(2):
            fill(self.fields.magnitudes[byte], 128, top_bytes[2 + byte::4][:128])
            fill(self.fields.special[byte], 16, top_bytes[2 + byte::4][first:first + count])


cdef class Table(Parameters):
    """A result for each of the 256 bytes, and the status that each reports."""

    def __init__(self, results, status=b""):
        self.pointer = &self.fields
        self.entries = results.tobytes()
        self.fields.entries = self.entries
        self.fields.width = results.itemsize
        cdef uint8_t each_status[256]
        fill(each_status, 256, status)
        f8_set_status(&self.fields, each_status)
        self.has_status = self.fields.has_status
        planes = np.frombuffer(self.entries, np.uint8).reshape(256, -1).T
        if not np.little_endian:
            planes = planes[::-1]
        fill(self.fields.top[0], 256, planes[-2:][0])
        fill(self.fields.top[1], 256, planes[-1])
        fits = results.itemsize <= 8 and not planes[:-2].any()
        self.kernel = "look_up_top" if fits else "look_up_entries"


def _level(number, mantissa_bits):
    """The code of a whole number in a format with no subnormals, whose least normal value is 1.

    The number is rounded to nearest even. loops/addition.h says how sums use these levels.
    """
    exponent = number.bit_length() - 1
    significand = round(number * 2.0 ** (mantissa_bits - exponent))
    return number and (exponent << mantissa_bits) + significand


cdef class Arithmetic(Parameters):
    cdef f8_arithmetic fields
    cdef Decoding decoding  # these own what the fields point to
    cdef Encoding encoding

    def __init__(self, format):
        self.pointer, self.has_status = &self.fields, True
        self.decoding, self.encoding = Decoding(format), Encoding(format)
        self.fields.decoding, self.fields.encoding = self.decoding.fields, self.encoding.fields
        if not format.is_narrow:
            self.tabulate_sums(format)

    cdef void tabulate_sums(self, format) except *:
        bits = format.mantissa_bits
        binade, spare = 1 << bits, 7 - bits
        levels = [_level(format.units(code), bits) for code in range(128)]
        magnitudes = {level: code for code, level in enumerate(levels)}
        fill(self.fields.magnitudes, 128, [magnitudes.get(level, 0) for level in range(128)])
        for code in range(format.largest_code + 1, 128):
            levels[code] = 255 if np.isnan(format.values[code]) else 254
        fill(self.fields.levels, 128, levels)

        for carries in range(2):
            tops = [(binade + low % binade) << spare - carries for low in range(16)]
            fill(self.fields.significands[carries], 16, tops)
        for distance in range(7 * binade):  # anything further away changes no sum
            shift, complement = divmod(distance, binade)
            whole, rest = divmod(2 * binade - 1 - complement << spare, 1 << shift)
            self.fields.aligned[distance] = whole | bool(rest)
        last = _level(255 >> spare << spare, bits)
        drops = [last - _level(total, bits) for total in range(1, 256)]
        fill(self.fields.drops, 256, [255, *[max(drop, 0) for drop in drops]])


cdef class Summation(Parameters):
    cdef f8_summation fields

    def __init__(self, format):
        self.pointer = &self.fields
        shift = self.fields.shift = max(format.mantissa_bits, 3)
        self.fields.has_inf, self.fields.largest = format.has_inf, format.largest_code
        self.fields.nan_sign, self.fields.spare_bits = 0x80 * format.signed_zero, 8 - format.bits
        fill(self.fields.significands, 16, [format.units(code) for code in range(16)])
        powers = [format.units(max(high, 1) << shift) // format.units(1 << shift)
                  for high in range(format.sign_bit >> shift)]
        self.fields.four_bytes = powers[-1] >= 1 << 16 or format.mantissa_bits < shift
        for byte in range(4):
            fill(self.fields.powers[byte], 16, [power >> 8 * byte & 0xFF for power in powers])


def _bit_fields(dtype):
    """Returns a wide float's mantissa width, its least value's exponent, and its bits for Inf."""
    limits = ml_dtypes.finfo(dtype)
    return limits.nmant, limits.minexp - limits.nmant, (2**limits.nexp - 1) << limits.nmant


cdef class AnyConversion(Parameters):
    """The parameters of the kernel that converts any number type to any other."""

    cdef f8_any_conversion fields

    def __init__(self, source, result, mode):
        self.pointer = &self.fields
        self.fields.rounding = modes.ROUNDINGS.index(mode.rounding)
        mantissa_bits, unit, infinity = (0, 0, 0) if source.kind in "biu" else _bit_fields(source)
        self.fields.source = f8_source(
            source.itemsize, source.kind not in "bu", mantissa_bits, unit, infinity
        )
        self.fields.result.width = result.itemsize
        if result.kind in "iu":
            self.aim_at_integer(np.iinfo(result), mode)
        else:
            self.aim_at_float(result, mode)

    cdef void aim_at_integer(self, limits, mode) except *:
        self.has_status = mode.overflow == "raise"
        for negative, end in enumerate([limits.max, -limits.min]):
            self.fields.result.largest[negative] = self.fields.result.too_large[negative] = end
            self.fields.result.infinite[negative] = end
            self.fields.result.too_large_status[negative] = F8_INVALID
        self.fields.result.infinite_status = self.fields.result.nan_status = F8_INVALID

    cdef void aim_at_float(self, dtype, mode) except *:
        format = format_of(dtype)
        if format:
            mantissa_bits, unit = format.mantissa_bits, format.unit_exponent
            beyond, nan = format.largest_code + 1, format.nan_code
        else:
            mantissa_bits, unit, beyond = _bit_fields(dtype)
            nan = beyond | beyond >> 1
        self.has_status = not mode.saturates
        self.fields.result.is_float = True
        self.fields.result.signed_zero = not format or format.signed_zero
        self.fields.result.powers_of_two = format and not format.signed
        self.fields.result.mantissa_bits, self.fields.result.unit_exponent = mantissa_bits, unit
        self.fields.result.nan = nan
        for negative in range(2):
            overflows = not mode.stays_finite(negative)
            self.fields.result.largest[negative] = beyond - 1
            self.fields.result.too_large[negative] = beyond - 1 + overflows
            self.fields.result.too_large_status[negative] = F8_OVERFLOW * overflows
            self.fields.result.infinite[negative] = beyond - (mode.overflow == "saturate")
            if format and not format.has_nan:
                self.fields.result.too_large[negative] = beyond - 1
                self.fields.result.infinite[negative] = beyond - 1
        if format:
            self.fields.result.narrow_sign = format.sign_bit * format.is_narrow
            status = _special_status(format, mode)
            self.fields.result.infinite_status, self.fields.result.nan_status = status[1:]
            self.has_status = any(status)


cdef class Ranking(Parameters):
    """Ranks a format's codes so that the winner has the highest rank.

    The winner is the maximum, the minimum with `lowest_wins`, or the largest magnitude with
    `magnitudes`.
    """

    def __init__(self, format, *, bint nan_wins, bint lowest_wins=False, bint magnitudes=False):
        numbers = np.abs(format.values) if magnitudes else format.values
        cdef double[256] values = numbers.tolist()
        cdef uint8_t pivot = 0xFF if not format.signed else 0x80 - format.signed_zero
        cdef uint8_t flip = 0xFF if lowest_wins else 0
        cdef int code, rank, spare_bits = 8 - format.bits
        cdef uint8_t top
        for code in range(256):
            top = (code << spare_bits | code >> 8 - spare_bits) & 0xFF  # spare bits only break ties
            self.ranks[code] = top if top <= pivot else top - 128 if magnitudes else pivot - top

        cdef uint8_t lowest = self.ranks[<int>np.nanargmin(numbers)]
        cdef uint8_t highest = self.ranks[<int>np.nanargmax(numbers)]
        cdef uint8_t offset = -lowest if nan_wins != lowest_wins else 255 - highest
        if not format.has_nan:
            offset = 0 if magnitudes else 128
        self.fields = f8_ranking(pivot, flip, offset, magnitudes, spare_bits)
        self.pointer, self.code_mask = &self.fields, format.code_mask
        for code in range(256):
            self.ranks[code] = (self.ranks[code] + offset) ^ flip
            self.codes[self.ranks[code]] = code

        self.levels[self.codes[0]] = 0
        for rank in range(1, 256):
            code, below = self.codes[rank], self.codes[rank - 1]
            tied = values[code] == values[below] or isnan(values[code]) and isnan(values[below])
            self.levels[code] = self.levels[below] + (not tied)

    cdef uint8_t winner(self, char *codes, Py_ssize_t stride, Py_ssize_t count) noexcept nogil:
        """The code with the highest rank. There must be at least one code."""
        return self.codes[highest_result(F8_HIGHEST_RANK, self.pointer, codes, stride, 1, count)]

    cdef Py_ssize_t first_winner(self, const uint8_t *codes, Py_ssize_t count) noexcept nogil:
        """The index of the first winner. The kernel finds its block, and then that is searched."""
        cdef Py_ssize_t start = 0, index = 0
        cdef int level, best = -1, unbeatable = self.levels[self.codes[255]]
        if count < SHORT_ROW:  # one pass with no branch, in which an earlier place breaks a tie
            for index in range(count):
                best = max(best, <int>(self.levels[codes[index]] << 8 | 255 - index))
            return 255 - (best & 255)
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

    def first_winners(self, rows):
        """The index of each row's winner, in a contiguous matrix of codes."""
        assert isinstance(rows, np.ndarray) and rows.flags.c_contiguous and rows.itemsize == 1
        cdef Py_ssize_t row, count = len(rows), length = rows.shape[1]
        indexes = np.empty(count, np.intp)
        cdef uint8_t *codes = <uint8_t *>PyArray_BYTES(<PyArrayObject *>rows)
        cdef Py_ssize_t *found = <Py_ssize_t *>PyArray_BYTES(<PyArrayObject *>indexes)
        with nogil:
            for row in range(count):
                found[row] = self.first_winner(codes + row * length, length)
        return indexes


cdef class WideRanking(Parameters):
    """A Ranking for floats that are laid out as in IEEE 754. A NaN that wins comes out quiet.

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
