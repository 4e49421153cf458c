// The parameters that kernels take, and the status that they return.
#ifndef F8_PARAMETERS_H
#define F8_PARAMETERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Kernels return these in place of the CPU's floating-point flags, which stay with their thread.
enum { F8_OVERFLOW = 1, F8_INVALID = 2, F8_DIVIDE = 4 };
// A kernel for usual data alone returns this to leave the work to another.
enum { F8_UNUSUAL = 8 };

// Indexes into f8_encoding's tables.
enum { F8_TOO_LARGE, F8_INFINITE, F8_NAN };

// In the order of ROUNDINGS in modes.py.
enum {
    F8_NEAREST_EVEN,
    F8_NEAREST_AWAY,
    F8_TOWARD_ZERO,
    F8_TOWARD_POSITIVE,
    F8_TOWARD_NEGATIVE,
    F8_STOCHASTIC,
};

// Where a bfloat16's 7 bits of fraction lead, and its exponent; loops/usual_codes.h explains both.
typedef struct {
    uint8_t coarse[128], fine[128];
} f8_fractions;

typedef struct {
    f8_fractions fractions;
    uint8_t coarse[64], fine[64], subnormals[256];
} f8_rounding_tables;

// A narrow format has fewer than 8 bits, and no Inf or NaN. The rest of a code's byte is spare: it
// is written as zeros, and ignored on reading.
typedef struct {
    bool powers_of_two; // no sign, mantissa or zero: only `largest` and the tables apply
    bool signed_zero;
    uint8_t rounding;
    bool always_overflows; // even where rounding toward zero would stop at the largest value
    uint8_t mantissa_bits;
    uint8_t least_exponent;           // float32's exponent field for the least normal value
    uint8_t largest;                  // the code of the largest finite value
    uint8_t special_codes[16];        // the magnitude written for each kind of special input
    uint8_t special_status[16];       // and the status that it reports
    uint16_t *remembered;             // for the scalar target: 2^16 zeros at first; see encode.h
    const f8_rounding_tables *tables; // of a signed format
    uint8_t narrow_sign;              // the sign bit of a narrow format, or else 0
} f8_encoding;

// A float laid out as in IEEE 754, or an integer if `infinity` is 0.
typedef struct {
    size_t width;
    bool is_signed;
    int mantissa_bits, unit_exponent; // the least value is 2 to the latter
    uint64_t infinity;
} f8_source;

// Any float or integer type. Pairs are for positive and negative inputs, and hold magnitudes.
typedef struct {
    size_t width;
    bool is_float, signed_zero, powers_of_two;
    int mantissa_bits, unit_exponent;
    uint64_t largest[2], too_large[2], infinite[2], nan;
    uint8_t too_large_status[2], infinite_status, nan_status;
    uint8_t narrow_sign; // as in f8_encoding
} f8_result;

typedef struct {
    f8_source source;
    f8_result result;
    uint8_t rounding;
} f8_any_conversion;

// Random bits that depend on the key and on an item's index alone.
typedef struct {
    uint64_t key, first_index;
} f8_stream;

// A format's values as the two bytes of a bfloat16. Where tables are slow, only their ends are
// used: the lowest 16 magnitudes hold every subnormal and at most 16 more every Inf and NaN. The
// others are then a shift and an addition.
typedef struct {
    uint8_t mantissa_bits;
    uint8_t rebias;                                     // float32's bias less the format's
    uint8_t special_mask, first_special, special_count; // of the codes that `special` has
    uint8_t magnitudes[2][128], special[2][16];
    const uint16_t *values; // all 256, for the scalar target
    uint8_t spare_bits;
} f8_decoding;

// Any function of one byte.
typedef struct {
    size_t width;        // of a result, in bytes
    const char *entries; // the 256 results
    uint8_t top[2][256]; // each result's second most and most significant byte
    uint8_t status[128]; // of a byte below 128 in the low 4 bits, and of that plus 128 in the high
    bool has_status;
} f8_table;

// From the status of each of the 256 bytes.
static inline void f8_set_status(f8_table *table, const uint8_t *status) {
    uint8_t any = 0;
    for (int low = 0; low < 128; low++)
        any |= table->status[low] = (uint8_t)(status[low] | status[low + 128] << 4);
    table->has_status = any;
}

// Ranks the 256 codes so that the winner of a maximum or a minimum has the highest rank:
//     rank = ((code > pivot ? pivot - code : code) + offset) ^ flip
// Reflecting the negative codes gives the values in order on a circle, with the NaNs in one arc.
// `offset` turns the circle so that the NaNs come first or last, and `flip`, 0 or 255, reverses it.
// By `magnitudes`, a code above the pivot counts as code - 128 instead. A narrow code is first
// moved to the top of its byte.
typedef struct {
    uint8_t pivot, flip, offset;
    bool magnitudes;
    uint8_t spare_bits;
} f8_ranking;

// The same for floats that are laid out as in IEEE 754:
//     rank = ((negative ? bits ^ reflect : bits) + offset) ^ flip
typedef struct {
    uint64_t reflect, offset, flip;
    uint64_t infinity, nan; // any NaN that wins is written as `nan`
    uint64_t signalling;    // how many magnitudes above Inf win any pair, whatever their rank
} f8_wide_ranking;

typedef struct {
    f8_ranking ranking;    // of a maximum that NaN wins
    uint8_t last_number;   // the highest rank that is no NaN
    uint8_t negative_zero; // 0x80, or 0 if there is none
    uint8_t if_less, if_equal, if_greater, if_nan;
} f8_comparison;

typedef struct {
    f8_decoding decoding;
    f8_encoding encoding;
    // For sums without floats; loops/addition.h explains each.
    uint8_t levels[128], aligned[128], significands[2][16], drops[256], magnitudes[128];
} f8_arithmetic;

// A signed format's magnitude, in units of the least, is a significand times a power of two. The
// bits below `shift` give the first, and those above it the second, whose bytes are in `powers`.
typedef struct {
    uint8_t shift;
    bool has_inf, four_bytes; // without `four_bytes`, powers have two and significands no table
    uint8_t largest;
    uint8_t nan_sign; // without Inf: 0x80 if NaN has either sign
    uint8_t significands[16], powers[4][16];
    uint8_t spare_bits;
} f8_summation;

// Rows of contiguous codes. Their length may be any that fills a vector.
typedef struct {
    const f8_summation *summation;
    size_t count, stride;
} f8_summed_rows;

// What `sum_exactly` adds up. Each of these has a total for each row.
enum { F8_NAN_COUNT, F8_PLUS_INF_COUNT, F8_MINUS_INF_COUNT, F8_FINITE_SUM, F8_SUM_RESULTS };

// Runs of contiguous codes, a matrix's rows or its columns.
typedef struct {
    const f8_decoding *decoding;
    size_t count;
    ptrdiff_t stride;
} f8_lines;

// Blocks that each have `length` contiguous items in each of `lines` lines. Steps are in bytes.
// A magnitude's rank is itself plus `offset`, which wraps those that must not count to the bottom.
typedef struct {
    size_t length, block_step, lines, line_step;
    uint64_t offset;
    uint8_t pivot, ignored; // for items of one byte: as in f8_ranking, and bits that do not count
} f8_blocks;

typedef struct {
    size_t length, skipped;
} f8_spreading;

// How a block's largest finite magnitude becomes its scale.
typedef struct {
    uint32_t max_value;      // what that magnitude is scaled to, as the bits of a float32
    uint32_t least, largest; // normal values of the scales' type, likewise
    int dropped_bits;        // of float32's 23 fraction bits, by that type
    bool upward;             // for powers of two
    uint32_t half_step;      // for the same: added to the bits of the magnitude before it is cut
    uint32_t tensor_scale;   // the bits of a second level that multiplies e4m3fn scales, or 0
    bool spoils;             // whether Inf or NaN, measured as a peak, makes the scale NaN
    uint32_t least_peak;     // the bits of a floor under that magnitude
    bool inverts_factor;     // whether the scale is 1 / (max_value / peak)
    bool inverts_max_value;  // whether it is peak * (1 / max_value)
    bool multiplies;         // whether values are multiplied by a factor, not divided by the scale
    bool factor_from_peak;   // whether that is max_value / peak, not 1 / scale
    bool gives_factors;      // whether the kernel writes those in place of the scales
} f8_scale_rule;

// The magnitudes of a format up to `limit`. Values are the bits of a float32.
typedef struct {
    int mantissa_bits;
    uint32_t least_normal, limit;
} f8_grid;

// Blocks of 16 or 32 values are short, and have kernels that pack and unpack narrow codes. Those
// that quantize take a tile at a time: blocks of 32 with powers of two, or of 16 as in NVFP4.
enum { F8_SHORT_TILE = 4096 };
static inline bool f8_is_short(size_t length) { return length == 16 || length == 32; }

typedef struct {
    size_t length;
    int bits;
    const f8_decoding *decoding; // if the kernel reads codes; the rest is for one that writes them
    f8_grid grid;
    f8_scale_rule rule;
} f8_short_blocks;

typedef struct {
    float values[16]; // of the codes
    size_t count, length;
    float tensor_scale;
} f8_nibble_rows;

// A candidate wins if its error is below the best so far times the margin.
#define F8_SEARCH_MARGIN (1 - 0x1p-16)
enum { F8_MOST_CANDIDATES = 24, F8_SEARCH_BATCH = 64 }; // the second counts blocks

typedef struct {
    f8_scale_rule rule;
    f8_grid grid;
    uint8_t rounding;
    // How far each candidate is from the plain scale, which comes first. With a tensor scale these
    // count codes, and otherwise sixteenths of the plain scale.
    int count, steps[F8_MOST_CANDIDATES];
    size_t length; // of a block, for `search_short`
} f8_search;

// One candidate for one block. An estimate uses only the grid and the scale.
typedef struct {
    f8_grid grid;
    uint8_t rounding;
    bool divides_in_float32;
    double scale, unit; // errors are multiplied by the second
} f8_trial;

// The fractions of the quotients by one scale.
typedef struct {
    f8_fractions fractions;
    uint32_t scale; // as bits, or 0 at first
    char padding[60];
} f8_quotients;

typedef struct {
    const f8_encoding *encoding; // if the kernel writes codes
    size_t ahead;                // the bytes from a value to one that will soon be measured
    size_t sharing;              // as in f8_scaled, if the kernel writes codes
    bool lifts;                  // as in f8_scaled
    bool shifts;                 // whether the scales are powers of two, and F8_USUAL_SCALES
    // NULL, or room for a target with quick tables to remember those of the first blocks of a call.
    f8_quotients *remembered;
    size_t remembered_count;
    bool multiplies; // whether the scales are factors, as in f8_scale_rule
} f8_division;

typedef struct {
    f8_decoding decoding;
    size_t sharing; // items for each scale: 1, 32, or a multiple of 64
    bool lifts;     // whether to treat the scales as F8_TINY_SCALES, of subnormals.h
} f8_scaled;

// Lines of one length, each with its own scales and result.
enum { F8_MOST_SCALED_LINES = 4 };
typedef struct {
    f8_scaled scaled;
    int count;
    const char *codes[F8_MOST_SCALED_LINES], *scales[F8_MOST_SCALED_LINES];
    float *results[F8_MOST_SCALED_LINES];
} f8_scaled_lines;

typedef struct {
    f8_scaled scaled;
    float weight; // of each code times its scale, in a sum
} f8_weighted;

typedef struct {
    f8_scaled scaled;
    double limit; // a magnitude past this many times its scale is saturated
} f8_audit;

// Items that are not finite, before or after, count only in `nonfinite`.
typedef struct {
    double total;         // of the original values
    double signal, noise; // sums of squares
    double largest_error;
    uint64_t saturated, flushed, nonfinite;
} f8_errors;

#endif
