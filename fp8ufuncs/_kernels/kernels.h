// What every target provides: the list of kernels, and the parameters that they take.
#ifndef F8_KERNELS_H
#define F8_KERNELS_H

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
    double limit; // a magnitude past this many times its scale is saturated
} f8_audit;

// Items that are not finite, before or after, count only in `nonfinite`.
typedef struct {
    double total;         // of the original values
    double signal, noise; // sums of squares
    double largest_error;
    uint64_t saturated, flushed, nonfinite;
} f8_errors;

// One line a kernel: its name, its function, then its parameters and operands. "=>" marks
// results that a reduction updates.
#define F8_KERNELS(X)                                                                              \
    X(ENCODE_FLOAT16, encode_float16)   /* f8_encoding: value -> code */                           \
    X(ENCODE_BFLOAT16, encode_bfloat16) /* the same */                                             \
    X(ENCODE_FLOAT32, encode_float32)   /* the same */                                             \
    X(ENCODE_FLOAT64, encode_float64)   /* the same */                                             \
    X(DITHER_FLOAT16, dither_float16)   /* f8_encoding: value, random bits -> code */              \
    X(DITHER_BFLOAT16, dither_bfloat16) /* the same */                                             \
    X(DITHER_FLOAT32, dither_float32)   /* the same */                                             \
    X(CONVERT, convert)     /* f8_any_conversion: value, random bits if stochastic -> value */     \
    X(SHORTEN, shorten)     /* the same, for the pairs of types that loops/shorten.h names */      \
    X(DRAW_BITS, draw_bits) /* f8_stream: -> uint32 */                                             \
    X(DECODE_BFLOAT16, decode_bfloat16) /* f8_decoding: code -> value */                           \
    X(DECODE_FLOAT32, decode_float32)   /* the same */                                             \
    X(LOOK_UP_TOP, look_up_top)         /* f8_table: byte -> result that is zero below `top` */    \
    X(LOOK_UP_ENTRIES, look_up_entries) /* f8_table: byte -> any result */                         \
    X(LOOK_UP_PAIRS, look_up_pairs) /* uint16[256][256], status << 8 | code: code, code -> code */ \
    X(ADD, add)                     /* f8_arithmetic: code, code -> code */                        \
    X(SUBTRACT, subtract)           /* the same */                                                 \
    X(MULTIPLY, multiply)           /* the same */                                                 \
    X(DIVIDE_CODES, divide)         /* the same */                                                 \
    X(COMPARE, compare)             /* f8_comparison: code, code -> bool */                        \
    X(PICK_WINNERS, pick_winners)   /* f8_ranking: code, code -> code */                           \
    X(PICK_WINNERS8, pick_winners8) /* f8_wide_ranking: value, value -> value */                   \
    X(PICK_WINNERS16, pick_winners16) /* the same */                                               \
    X(PICK_WINNERS32, pick_winners32) /* the same */                                               \
    X(PICK_WINNERS64, pick_winners64) /* the same */                                               \
    X(HIGHEST_RANK, highest_rank)     /* f8_ranking: code => rank */                               \
    X(HIGHEST_RANK8, highest_rank8)   /* f8_wide_ranking: value => rank */                         \
    X(HIGHEST_RANK16, highest_rank16) /* the same */                                               \
    X(HIGHEST_RANK32, highest_rank32) /* the same */                                               \
    X(HIGHEST_RANK64, highest_rank64) /* the same */                                               \
    X(COUNT_CODES, count_codes)       /* none: code => 256 counts */                               \
    X(SUM_EXACTLY, sum_exactly)       /* f8_summed_rows: code => totals */                         \
    X(DOT_LINES, dot_lines)           /* f8_lines: matrix, vector, results; see loops/lines.h */   \
    X(ADD_LINES, add_lines)           /* the same */                                               \
    X(MEASURE8, measure8)   /* f8_blocks: values => a peak for each of any count of blocks */      \
    X(MEASURE16, measure16) /* the same */                                                         \
    X(MEASURE32, measure32) /* the same */                                                         \
    X(MEASURE64, measure64) /* the same */                                                         \
    X(CHOOSE_FLOAT16, choose_float16)   /* f8_scale_rule: peak -> float32 scale */                 \
    X(CHOOSE_BFLOAT16, choose_bfloat16) /* the same */                                             \
    X(CHOOSE_FLOAT32, choose_float32)   /* the same */                                             \
    X(CHOOSE_FLOAT64, choose_float64)   /* the same */                                             \
    X(SPREAD, spread) /* f8_spreading: scales, copies; see loops/scaled/scales.h */                \
    X(DIVIDE_FLOAT16, divide_float16)       /* f8_division: value, scale -> float32 */             \
    X(DIVIDE_BFLOAT16, divide_bfloat16)     /* the same */                                         \
    X(DIVIDE_FLOAT32, divide_float32)       /* the same */                                         \
    X(DIVIDE_FLOAT64, divide_float64)       /* the same, but -> float64 */                         \
    X(QUANTIZE_FLOAT16, quantize_float16)   /* f8_division: value, scale -> nearest even code */   \
    X(QUANTIZE_BFLOAT16, quantize_bfloat16) /* the same */                                         \
    X(QUANTIZE_FLOAT32, quantize_float32)   /* the same */                                         \
    X(MULTIPLY_FLOAT16, multiply_float16)   /* f8_scaled: code, scale -> value */                  \
    X(MULTIPLY_BFLOAT16, multiply_bfloat16) /* the same */                                         \
    X(MULTIPLY_FLOAT32, multiply_float32)   /* the same */                                         \
    X(MULTIPLY_FLOAT64, multiply_float64)   /* the same */                                         \
    X(DOT_SCALED, dot_scaled)               /* f8_scaled: code, scale, float32 => float32 */       \
    X(DOT_SCALED_LINES, dot_scaled_lines) /* f8_scaled_lines, whose scales are shared: float32 */  \
    X(AUDIT_FLOAT16, audit_float16)       /* f8_audit: code, scale, value => f8_errors */          \
    X(AUDIT_BFLOAT16, audit_bfloat16)     /* the same */                                           \
    X(AUDIT_FLOAT32, audit_float32)       /* the same */                                           \
    X(AUDIT_FLOAT64, audit_float64)       /* the same */                                           \
    X(PACK_CODES, pack_codes)             /* int, the bits of a code: codes, stream */             \
    X(UNPACK_CODES, unpack_codes)         /* the same: stream, codes */                            \
    X(MEASURE_SHORT16, measure_short16)   /* f8_short_blocks: values, a peak for each block */     \
    X(MEASURE_SHORT32, measure_short32)   /* the same */                                           \
    X(QUANTIZE_SHORT_FLOAT16, quantize_short_float16) /* the same: tile, scales, stream, bytes */  \
    X(QUANTIZE_SHORT_BFLOAT16, quantize_short_bfloat16) /* the same */                             \
    X(QUANTIZE_SHORT_FLOAT32, quantize_short_float32)   /* the same */                             \
    X(MULTIPLY_SHORT_FLOAT16,                                                                      \
      multiply_short_float16) /* f8_short_blocks: stream, scales, values */                        \
    X(MULTIPLY_SHORT_BFLOAT16, multiply_short_bfloat16) /* the same */                             \
    X(MULTIPLY_SHORT_FLOAT32, multiply_short_float32)   /* the same */                             \
    X(DOT_NIBBLES, dot_nibbles)         /* f8_nibble_rows: stream, scales, vector, results */      \
    X(LIST_CANDIDATES, list_candidates) /* f8_search: plain scales, a batch for each candidate */  \
    X(SEARCH_SHORT, search_short)     /* f8_search: values, candidates, a scale for each block */  \
    X(ESTIMATE_ERROR, estimate_error) /* f8_trial: float32 magnitude => float64 */                 \
    X(SUM_ERRORS, sum_errors)         /* f8_trial: float64 values, two whole numbers */            \
    X(UNPACK_BYTE, unpack_byte)       /* f8_decoding: word, shift -> float32 */                    \
    X(UNPACK_PAIR, unpack_pair)       /* f8_decoding: word, shift -> float32, float32 */           \
    X(UNPACK_HALVES, unpack_halves)   /* f8_table: two codes -> two results of 16 bits */          \
    X(PACK_HALF, pack_half)           /* f8_encoding: high, low -> two codes */                    \
    X(PACK_PAIR, pack_pair)           /* f8_encoding: a, b, old, shift -> word */                  \
    X(PACK_STOCHASTIC, pack_stochastic) /* f8_encoding: x, seed, old, shift -> word */

#define F8_KERNEL_ID(id, function) F8_##id,
typedef enum { F8_KERNELS(F8_KERNEL_ID) F8_KERNEL_COUNT } f8_kernel_id;

// Operands are contiguous, at any alignment, and `count` is a multiple of the target's lanes.
// An output may be the very same memory as an input of its width.
typedef unsigned f8_kernel(const void *parameters, char *const *operands, size_t count);

typedef struct f8_target {
    const char *name;
    size_t lanes;
    const struct f8_target *for_short_jobs; // of fewer items than `lanes`, if not this one
    f8_kernel *kernels[F8_KERNEL_COUNT];
} f8_target;

#if defined(__GNUC__) && defined(__x86_64__)
#define F8_X86
#elif defined(__GNUC__) && defined(__AARCH64EL__)
#define F8_ARM
#endif

// The one list of targets, slowest first, each with its test of the CPU. Only runtime.c compiles
// the tests, since a target's own file may use instructions that the CPU lacks.
#if defined(F8_X86)
#define F8_TARGETS(X)                                                                              \
    X(scalar, true)                                                                                \
    X(avx2, HAS_AVX2())                                                                            \
    X(avx512, HAS_AVX512())                                                                        \
    X(avx512_vbmi, HAS_AVX512() && HAS("avx512vbmi"))
#elif defined(F8_ARM)
#define F8_TARGETS(X) X(scalar, true) X(neon, true)
#else
#define F8_TARGETS(X) X(scalar, true)
#endif

#define F8_DECLARE_TARGET(name, test) extern const f8_target f8_##name;
F8_TARGETS(F8_DECLARE_TARGET)

#endif
