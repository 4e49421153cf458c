# The C layer's types. Its functions are linked into `engine` alone: call them through that.
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from "flags.h" nogil:
    void f8_raise_status(unsigned status)
    unsigned f8_raised_status()
    int f8_flags_of(unsigned status)
    ctypedef struct fenv_t:
        pass
    void f8_use_default_modes(fenv_t *saved)
    bint f8_modes_may_differ()
    int fesetenv(const fenv_t *saved)

cdef extern from "job.h" nogil:
    enum:
        F8_OVERFLOW, F8_INVALID, F8_DIVIDE, F8_UNUSUAL, F8_NAN, F8_OUT_OF_MEMORY, F8_MAX_OPERANDS
        F8_NAN_COUNT, F8_PLUS_INF_COUNT, F8_MINUS_INF_COUNT, F8_FINITE_SUM, F8_SUM_RESULTS

    ctypedef enum f8_kernel_id:
        F8_ENCODE_FLOAT64, F8_LOOK_UP_TOP, F8_LOOK_UP_ENTRIES, F8_HIGHEST_RANK, F8_COUNT_CODES
        F8_SUM_EXACTLY, F8_HIGHEST_RANK8, F8_HIGHEST_RANK16, F8_HIGHEST_RANK32, F8_KERNEL_COUNT

    ctypedef enum f8_conversion:
        F8_AS_IS, F8_RANDOM_BITS

    ctypedef struct f8_rounding_tables:
        pass

    ctypedef struct f8_encoding:
        bint powers_of_two, signed_zero
        uint8_t rounding
        bint always_overflows
        uint8_t mantissa_bits, least_exponent, largest
        uint8_t special_codes[16]
        uint8_t special_status[16]
        uint16_t *remembered
        const f8_rounding_tables *tables
        uint8_t narrow_sign

    ctypedef struct f8_source:
        size_t width
        bint is_signed
        int mantissa_bits, unit_exponent
        uint64_t infinity

    ctypedef struct f8_result:
        size_t width
        bint is_float, signed_zero, powers_of_two
        int mantissa_bits, unit_exponent
        uint64_t largest[2]
        uint64_t too_large[2]
        uint64_t infinite[2]
        uint64_t nan
        uint8_t too_large_status[2]
        uint8_t infinite_status, nan_status, narrow_sign

    ctypedef struct f8_any_conversion:
        f8_source source
        f8_result result
        uint8_t rounding

    ctypedef struct f8_stream:
        uint64_t key, first_index

    ctypedef struct f8_decoding:
        uint8_t mantissa_bits, rebias, special_mask, first_special, special_count, spare_bits
        uint8_t magnitudes[2][128]
        uint8_t special[2][16]
        const uint16_t *values

    ctypedef struct f8_table:
        size_t width
        const char *entries
        uint8_t top[2][256]
        uint8_t status[128]
        bint has_status

    void f8_set_status(f8_table *table, const uint8_t *status)

    ctypedef struct f8_ranking:
        uint8_t pivot, flip, offset
        bint magnitudes
        uint8_t spare_bits

    ctypedef struct f8_wide_ranking:
        uint64_t reflect, offset, flip, infinity, nan, signalling

    ctypedef struct f8_comparison:
        f8_ranking ranking
        uint8_t last_number, negative_zero, if_less, if_equal, if_greater, if_nan

    ctypedef struct f8_arithmetic:
        f8_decoding decoding
        f8_encoding encoding
        uint8_t levels[128]
        uint8_t aligned[128]
        uint8_t significands[2][16]
        uint8_t drops[256]
        uint8_t magnitudes[128]

    ctypedef struct f8_summation:
        uint8_t shift
        bint has_inf, four_bytes
        uint8_t largest, nan_sign
        uint8_t significands[16]
        uint8_t powers[4][16]
        uint8_t spare_bits

    ctypedef struct f8_summed_rows:
        const f8_summation *summation
        size_t count, stride

    ctypedef struct f8_blocks:
        size_t length, block_step, lines, line_step
        uint64_t offset
        uint8_t pivot, ignored

    ctypedef struct f8_scale_rule:
        uint32_t max_value, least, largest, half_step, tensor_scale, least_peak
        int dropped_bits
        bint upward, spoils
        bint inverts_factor, inverts_max_value, multiplies, factor_from_peak, gives_factors

    ctypedef struct f8_grid:
        int mantissa_bits
        uint32_t least_normal, limit

    ctypedef struct f8_short_blocks:
        size_t length
        int bits
        const f8_decoding *decoding
        f8_grid grid
        f8_scale_rule rule

    ctypedef struct f8_nibble_rows:
        float values[16]
        size_t count, length
        float tensor_scale

    ctypedef struct f8_search:
        f8_scale_rule rule
        f8_grid grid
        uint8_t rounding
        int count
        int steps[24]

    ctypedef struct f8_scaled:
        f8_decoding decoding

    ctypedef struct f8_audit:
        f8_scaled scaled
        double limit

    ctypedef struct f8_errors:
        double total, signal, noise, largest_error
        uint64_t saturated, flushed, nonfinite

    ctypedef struct f8_operand:
        char *data
        ptrdiff_t stride
        size_t width
        f8_conversion conversion

    ctypedef struct f8_job:
        f8_kernel_id kernel
        const void *parameters
        size_t count
        int inputs, outputs
        f8_operand operands[7]

    bint f8_clobbers(const f8_operand *output, const f8_operand *input, size_t count)

cdef extern from "scaling.h" nogil:
    ctypedef struct f8_blocked_array:
        int axes
        size_t shape[64]
        size_t block[64]
        char *values
        char *codes
        float *scales
        size_t width
        bint may_start_threads

    ctypedef struct f8_quantizer:
        f8_kernel_id measure, choose, divide, quantize
        uint64_t infinity
        f8_scale_rule rule
        f8_job encode

cdef extern from "search.h" nogil:
    ctypedef struct f8_error_sums:
        double *estimates
        int64_t *tallies

    size_t f8_estimates_size(const f8_search *search)
    size_t f8_tally_size(const f8_search *search)

cdef extern from "packed_codes.h" nogil:
    ctypedef struct f8_packed_rows:
        int bits
        size_t rows, length
        char *codes
        char *streams
        ptrdiff_t codes_stride, streams_stride

    ctypedef struct f8_packed_run:
        size_t count, width
        char *values
        char *stream

    ctypedef struct f8_short_quantizer:
        f8_kernel_id choose, quantize
        f8_short_blocks blocks
        const f8_search *search

    ctypedef struct f8_nibble_matrix:
        f8_nibble_rows rows
        size_t columns
        const char *stream
        const char *scale_bytes
        f8_job decode

cdef extern from "rounding_tables.h" nogil:
    void f8_tabulate_rounding(f8_rounding_tables *tables, int mantissa_bits)

cdef extern from "subnormals.h" nogil:
    const double F8_LIFT
    float f8_lifted(float value)
    float f8_lowered(float value)

cdef extern from "product.h" nogil:
    ctypedef struct f8_matrix:
        const f8_decoding *decoding
        const float *values
        const char *codes
        size_t rows, columns
        ptrdiff_t row_stride, column_stride

cdef extern from "matrix_unit.h" nogil:
    enum:
        F8_LONGEST_STEP, F8_EXPONENT_OF_ZERO, F8_EXPONENT_OF_ONE, F8_EXPONENT_OF_SPECIAL
        F8_LAST_BIT_OF_ONE, F8_LAST_BIT_OF_ZERO

    ctypedef struct f8_byte_table:
        uint8_t bytes[256]
        uint32_t repeated[256]

    ctypedef struct f8_factor:
        f8_decoding decoding
        uint32_t values[256]
        f8_byte_table exponents, last_bits

    ctypedef struct f8_unit:
        uint8_t order[32]
        int step, passes, product_bits, accumulator_bits, reach, sum_bits
        bint has_groups, groups_cut_down, adds_groups_first, keeps_nan
        uint32_t nan

    ctypedef struct f8_strided:
        char *data
        ptrdiff_t row_stride, column_stride

    ctypedef struct f8_unit_product:
        const f8_unit *unit
        const f8_factor *a_factor
        const f8_factor *b_factor
        size_t rows, columns, depth, chunk
        f8_strided a, b, scale_a, scale_b, result

cdef extern from "nearest.h" nogil:
    ctypedef enum f8_metric:
        pass

    ctypedef struct f8_rows:
        size_t count, columns
        int64_t first
        char *data
        const f8_decoding *decoding
        uint8_t infinity
        float *scales
        size_t block

    ctypedef struct f8_queries:
        f8_metric metric
        size_t count, k
        int threads
        const double *values
        const double *norms
        float *costs
        int64_t *rows
