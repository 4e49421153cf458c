// The parameters that kernels take, and the status that they return. kernels.h says which kernel
// takes which type, and defines the common words. A width is always in bytes.
#ifndef F8_PARAMETERS_H
#define F8_PARAMETERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The bits of a status. Kernels return these in place of raising the CPU's floating-point flags,
// which the caller would not see if the work ran on another thread.
enum { F8_OVERFLOW = 1, F8_INVALID = 2, F8_DIVIDE = 4 };
// A kernel that handles only usual data returns this to leave the work to a more general one.
enum { F8_UNUSUAL = 8 };

// The kinds of special input, as indexes into f8_encoding's `special_codes` and `special_status`.
enum { F8_TOO_LARGE, F8_INFINITE, F8_NAN };

// The rounding modes, in the order of ROUNDINGS in modes.py.
enum {
    F8_NEAREST_EVEN,
    F8_NEAREST_AWAY,
    F8_TOWARD_ZERO,
    F8_TOWARD_POSITIVE,
    F8_TOWARD_NEGATIVE,
    F8_STOCHASTIC,
};

// What each of a bfloat16's 128 fractions adds to the two sums that loops/usual_codes.h explains.
typedef struct {
    uint8_t coarse[128], fine[128];
} f8_fractions;

// The tables for rounding to one format. Here `coarse` and `fine` are indexed by binade.
typedef struct {
    f8_fractions fractions;
    uint8_t coarse[64], fine[64], subnormals[256];
} f8_rounding_tables;

// How to round floats to the codes of one format.
//
// A narrow format has fewer than 8 bits, and no Inf or NaN. The other bits of a code's byte are
// called spare: they are written as zeros, and ignored on reading.
typedef struct {
    // A format of powers of two has no sign, mantissa or zero. Of the fields below, only `largest`
    // and the special codes and statuses describe it.
    bool powers_of_two;
    bool signed_zero;
    uint8_t rounding;
    // Whether a value that is too large overflows even when it is rounded toward zero, which would
    // otherwise stop at the largest value.
    bool always_overflows;
    uint8_t mantissa_bits;
    uint8_t least_exponent;     // float32's exponent field for the least normal value
    uint8_t largest;            // the code of the largest finite value
    uint8_t special_codes[16];  // the magnitude written for each kind of special input
    uint8_t special_status[16]; // and the status that it reports
    uint16_t *remembered;       // the scalar target's cache, 2^16 zeros at first; see encode.h
    const f8_rounding_tables *tables; // needed only if the format is signed
    uint8_t narrow_sign;              // the sign bit of a narrow format, or else 0
} f8_encoding;

// The type that a conversion reads: a float laid out as in IEEE 754, or an integer if `infinity` is
// 0.
typedef struct {
    size_t width;
    bool is_signed;
    int mantissa_bits, unit_exponent; // the least positive value is 2^unit_exponent
    uint64_t infinity;
} f8_source;

// The type that a conversion writes, which may be any float or integer. Each pair has an entry for
// positive inputs and one for negative inputs. `largest` is the limit of the type's range, and the
// three fields after it are what to write for special inputs. All four hold magnitudes.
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

// A stream of random bits. An item's bits depend only on the key and on its index, so they are the
// same however the work is divided.
typedef struct {
    uint64_t key, first_index;
} f8_stream;

// How to decode a signed format. Every value fits in a bfloat16, and the tables hold the low and
// the high byte of that.
//
// A target on which large tables are slow looks up only the two ends: the lowest 16 magnitudes,
// which include every subnormal, and at most 16 special codes, which include every Inf and NaN. It
// decodes the others with a shift and an addition.
typedef struct {
    uint8_t mantissa_bits;
    uint8_t rebias; // float32's exponent bias minus the format's
    // A code's index in `special` is (code & special_mask) ^ first_special, if that is below
    // special_count.
    uint8_t special_mask, first_special, special_count;
    uint8_t magnitudes[2][128], special[2][16];
    const uint16_t *values; // the bfloat16 of all 256 bytes, for the scalar target
    uint8_t spare_bits;
} f8_decoding;

// Any function of one byte, as a table of its results.
typedef struct {
    size_t width;        // the bytes of a result
    const char *entries; // the 256 results
    uint8_t top[2][256]; // each result's second most and most significant byte
    // Entry i has the status of byte i in its low 4 bits, and that of byte i + 128 in its high 4.
    uint8_t status[128];
    bool has_status;
} f8_table;

// Fills in the table's `status` and `has_status`, given the status of each of the 256 bytes.
static inline void f8_set_status(f8_table *table, const uint8_t *status) {
    uint8_t any = 0;
    for (int low = 0; low < 128; low++)
        any |= table->status[low] = (uint8_t)(status[low] | status[low + 128] << 4);
    table->has_status = any;
}

// A rank is an unsigned integer that stands for a code, chosen so that the winner of a maximum or a
// minimum has the highest rank:
//     rank = ((code > pivot ? pivot - code : code) + offset) ^ flip
// The codes above the pivot are the negative ones. Reflecting them puts the values in order on the
// circle of 256 bytes, with the NaNs in one arc. `offset` turns the circle so that the NaNs come
// first or last, and `flip`, which is 0 or 255, reverses it. With `magnitudes`, a code above the
// pivot counts as code - 128 instead. A narrow code is first moved to the top of its byte.
typedef struct {
    uint8_t pivot, flip, offset;
    bool magnitudes;
    uint8_t spare_bits;
} f8_ranking;

// Ranks as in f8_ranking, for floats that are laid out as in IEEE 754:
//     rank = ((negative ? bits ^ reflect : bits) + offset) ^ flip
typedef struct {
    uint64_t reflect, offset, flip;
    uint64_t infinity, nan; // any NaN that wins is written as `nan`
    // This many magnitudes just above Inf are signalling NaNs, which win any pair whatever their
    // rank.
    uint64_t signalling;
} f8_wide_ranking;

// A comparison of two codes. The last four fields are the results to write.
typedef struct {
    f8_ranking ranking;    // that of a maximum in which NaN wins
    uint8_t last_number;   // the highest rank that is not a NaN's
    uint8_t negative_zero; // 0x80, or 0 if there is none
    uint8_t if_less, if_equal, if_greater, if_nan;
} f8_comparison;

typedef struct {
    f8_decoding decoding;
    f8_encoding encoding;
    // The tables for adding without floats. loops/addition.h explains each.
    uint8_t levels[128], aligned[128], significands[2][16], drops[256], magnitudes[128];
} f8_arithmetic;

// How to sum the codes of a signed format exactly. A magnitude, counted in units of the least
// subnormal, is a significand times a power of two. The code's bits below `shift` give the
// significand, and the bits above them pick the power, whose bytes are in `powers`.
typedef struct {
    uint8_t shift;
    // Without `four_bytes`, each power fits in two bytes, and `significands` is not needed.
    bool has_inf, four_bytes;
    uint8_t largest;
    uint8_t nan_sign; // for a format without Inf: 0x80 if NaN may have either sign
    uint8_t significands[16], powers[4][16];
    uint8_t spare_bits;
} f8_summation;

// Rows of contiguous codes, `stride` bytes apart. They may have any length from one vector up.
typedef struct {
    const f8_summation *summation;
    size_t count, stride;
} f8_summed_rows;

// The totals that `sum_exactly` adds to. Its results hold the first of these for every row, then
// the second for every row, and so on.
enum { F8_NAN_COUNT, F8_PLUS_INF_COUNT, F8_MINUS_INF_COUNT, F8_FINITE_SUM, F8_SUM_RESULTS };

// Lines of contiguous codes, `stride` bytes apart. They are a matrix's rows or its columns.
typedef struct {
    const f8_decoding *decoding;
    size_t count;
    ptrdiff_t stride;
} f8_lines;

// The blocks whose peaks are to be measured. Each has `length` contiguous items in each of `lines`
// lines, and the steps between blocks and between lines are in bytes.
//
// The peak is the magnitude of the highest rank, where rank = magnitude + offset. The addition
// wraps around, so it can send magnitudes that must not count, such as Inf and NaN, to the bottom.
typedef struct {
    size_t length, block_step, lines, line_step;
    uint64_t offset;
    // These two are for items of one byte: the pivot is as in f8_ranking, and `ignored` is a mask
    // of bits that do not count.
    uint8_t pivot, ignored;
} f8_blocks;

// For `spread`, which copies each block's scale to its items: a block has `length` items, and the
// copies start `skipped` items into the first block.
typedef struct {
    size_t length, skipped;
} f8_spreading;

// How a block's peak becomes its scale, which is about peak / max_value. Each uint32_t holds the
// bits of a float32.
typedef struct {
    uint32_t max_value;      // the value that the peak is scaled to
    uint32_t least, largest; // the limits of a scale
    int dropped_bits;        // how many of float32's 23 fraction bits the scales' type lacks
    bool upward;             // whether a power of two is rounded up rather than down
    uint32_t half_step;      // is added to the peak's bits before a power of two is found
    uint32_t tensor_scale;   // a second level that multiplies e4m3fn scales, or 0 for none
    bool spoils;             // whether a peak of Inf or NaN makes the scale NaN
    uint32_t least_peak;     // a smaller peak is raised to this
    bool inverts_factor;     // whether the scale is computed as 1 / (max_value / peak)
    bool inverts_max_value;  // whether it is computed as peak * (1 / max_value)
    bool multiplies;         // whether values are multiplied by a factor, not divided by the scale
    bool factor_from_peak;   // whether that factor is max_value / peak, not 1 / scale
    bool gives_factors;      // whether the kernel writes the factors in place of the scales
} f8_scale_rule;

// A grid is the magnitudes that a format can hold, up to `limit`. Both uint32_t hold the bits of a
// float32.
typedef struct {
    int mantissa_bits;
    uint32_t least_normal, limit;
} f8_grid;

// A block of 16 or 32 values is called short. Such blocks have kernels of their own, which pack and
// unpack narrow codes as they go. Those that quantize take a tile of F8_SHORT_TILE values at a
// time, either in blocks of 32 whose scales are powers of two, or in blocks of 16 as in NVFP4.
enum { F8_SHORT_TILE = 4096 };
static inline bool f8_is_short(size_t length) { return length == 16 || length == 32; }

typedef struct {
    size_t length;
    int bits;
    const f8_decoding *decoding; // for kernels that read codes
    f8_grid grid;                // this and `rule` are for kernels that write them
    f8_scale_rule rule;
} f8_short_blocks;

// `count` rows of packed four-bit codes, in blocks of `length`.
typedef struct {
    float values[16]; // the value of each code
    size_t count, length;
    float tensor_scale;
} f8_nibble_rows;

// A search tries several candidates for each block's scale, as search.h explains. A candidate wins
// if its error is below the best so far times this margin.
#define F8_SEARCH_MARGIN (1 - 0x1p-16)
enum { F8_MOST_CANDIDATES = 24, F8_SEARCH_BATCH = 64 }; // a batch is this many blocks

typedef struct {
    f8_scale_rule rule;
    f8_grid grid;
    uint8_t rounding;
    // Each step says how far a candidate is from the plain scale, which is the one that `rule`
    // gives and is the first candidate. With a tensor scale, a step counts codes of the scales'
    // type. Otherwise it counts sixteenths of the plain scale.
    int count, steps[F8_MOST_CANDIDATES];
    size_t length; // the items in a block, for `search_short`
} f8_search;

// A trial of one candidate scale on one block. An estimate uses only the grid and the scale.
typedef struct {
    f8_grid grid;
    uint8_t rounding;
    bool divides_in_float32;
    double scale, unit; // each error is multiplied by `unit` before it is squared
} f8_trial;

// Tables that round the quotient of a bfloat16 by one scale, without dividing. See `by_tables` in
// loops/scaled/quantize.h.
typedef struct {
    f8_fractions fractions;
    uint32_t scale;   // the bits of that scale, or 0 before the tables are made
    char padding[60]; // makes the size a multiple of the widest vector
} f8_quotients;

// How to divide values by their scales.
typedef struct {
    const f8_encoding *encoding; // needed if the kernel writes codes
    size_t ahead;                // how many bytes ahead to prefetch values that will be measured
    size_t sharing;              // as in f8_scaled, if the kernel writes codes
    bool lifts;                  // as in f8_scaled
    bool shifts;                 // whether the scales are powers of two, and also F8_USUAL_SCALES
    // NULL, or room in which a target with QUICK_TABLES keeps the tables of a call's blocks, so
    // that later calls with the same scales can use them again.
    f8_quotients *remembered;
    size_t remembered_count;
    bool multiplies; // whether the scales are factors, as in f8_scale_rule
} f8_division;

// How to multiply codes by their scales.
typedef struct {
    f8_decoding decoding;
    size_t sharing; // how many items share each scale: 1, 32, or a multiple of 64
    bool lifts;     // whether to treat the scales as F8_TINY_SCALES; see subnormals.h
} f8_scaled;

// Lines of codes that all have the same length, each with its own scales and its own result.
enum { F8_MOST_SCALED_LINES = 4 };
typedef struct {
    f8_scaled scaled;
    int count;
    const char *codes[F8_MOST_SCALED_LINES], *scales[F8_MOST_SCALED_LINES];
    float *results[F8_MOST_SCALED_LINES];
} f8_scaled_lines;

typedef struct {
    f8_scaled scaled;
    float weight; // multiplies each code times its scale, before that is added to a sum
} f8_weighted;

// An audit compares scaled codes with the values that they were made from.
typedef struct {
    f8_scaled scaled;
    double limit; // a value counts as saturated if it is past this many times its scale
} f8_audit;

// What an audit finds. An item that is not finite, either as it was or as it is restored, counts
// only in `nonfinite`.
typedef struct {
    double total;         // the sum of the original values
    double signal, noise; // the sums of the squares of those values, and of the errors
    double largest_error;
    uint64_t saturated, flushed, nonfinite; // `flushed` counts values that became zero
} f8_errors;

#endif
