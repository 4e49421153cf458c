// The list of kernels, and the list of targets that each provide all of them. Start here.
//
// These words are used throughout the folder:
// - A code is the bits of one fp8, fp6 or fp4 value, and its magnitude is the code without its
//   sign. A narrow format has fewer than 8 bits, and a nibble is a code of four.
// - A binade is the values from one power of two up to the next.
// - A block is the items of an array that share a scale, and its peak is their largest magnitude.
// - A kernel is a loop over contiguous operands. Each is written once, in loops/.
// - A target is an instruction set, such as AVX2. Its file, target_NAME.c, compiles every kernel on
//   the vector primitives in simd/.
// - A lane is one item's place in a vector. A target's `lanes` is the number of bytes in a vector.
// - A job is a kernel together with arrays of any length and stride. job.h runs it.
// - A status is the floating-point exceptions that some work met, as bits such as F8_OVERFLOW.
#ifndef F8_KERNELS_H
#define F8_KERNELS_H

#include "parameters.h"

// Each line gives a kernel's name and its function. Its comment gives the type of its parameters,
// and then its operands: "->" comes before the outputs, and "=>" before results that the kernel
// updates in place. "The same" refers to the line above. The types are in parameters.h, nearest.h
// and matrix_unit.h.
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
    X(ADD_SCALED, add_scaled)             /* f8_weighted: code, scale, float32 -> float32 */       \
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
    X(DOT_ROUGHLY, dot_roughly)       /* f8_tile: codes, a query, f8_row_sums, scales */           \
    X(DOT_NIBBLES_ROUGHLY, dot_nibbles_roughly) /* the same */                                     \
    X(DECODE_ROUGHLY, decode_roughly) /* the same, with the codes' floats in place of the query */ \
    X(DOT_FLOATS, dot_floats)         /* f8_tile: float32 rows, a query, f8_row_sums */            \
    X(SCREEN_PANEL, screen_panel)     /* f8_panel: float32 rows, queries, margins */               \
    X(ADD_UNIT_STEP, add_unit_step)   /* f8_unit_tile: codes of a, codes of b => accumulators */   \
    X(PROMOTE, promote)         /* the same: scales of a, scales of b => accumulators, totals */   \
    X(UNPACK_BYTE, unpack_byte) /* f8_decoding: word, shift -> float32 */                          \
    X(UNPACK_PAIR, unpack_pair) /* f8_decoding: word, shift -> float32, float32 */                 \
    X(UNPACK_HALVES, unpack_halves)       /* f8_table: two codes -> two results of 16 bits */      \
    X(UNPACK_NIBBLES, unpack_nibbles)     /* the same, from two codes in a byte */                 \
    X(PACK_HALF, pack_half)               /* f8_encoding: high, low -> two codes */                \
    X(UNPACK_SIX_BITS, unpack_six_bits)   /* the same, from two codes of six bits in two bytes */  \
    X(UNPACK_EXPONENTS, unpack_exponents) /* none: two powers of two -> two bfloat16 */            \
    X(PACK_NIBBLES, pack_nibbles)         /* f8_encoding: high, low -> two codes in a byte */      \
    X(PACK_PAIR, pack_pair)               /* f8_encoding: a, b, old, shift -> word */              \
    X(PACK_STOCHASTIC, pack_stochastic)   /* f8_encoding: x, seed, old, shift -> word */           \
    X(UNPACK_SCALED_BYTE, unpack_scaled_byte) /* f8_decoding: word, scale, shift -> float32 */     \
    X(UNPACK_SCALED_PAIR, unpack_scaled_pair) /* the same, but -> float32, float32 */              \
    X(UNPACK_SCALED_NIBBLES, unpack_scaled_nibbles) /* the same */                                 \
    X(UNPACK_SCALED_ROWS, unpack_scaled_rows)   /* f8_decoding: 6 words, scale -> 32 float32 */    \
    X(PACK_SCALED_PAIR, pack_scaled_pair)       /* f8_encoding: a, b, scale, old, shift -> word */ \
    X(PACK_SCALED_NIBBLES, pack_scaled_nibbles) /* the same */                                     \
    X(PACK_SCALED_STOCHASTIC, pack_scaled_stochastic)   /* the same, with a seed in place of b */  \
    X(PACK_STOCHASTIC_NIBBLES, pack_stochastic_nibbles) /* a, b, seed, and then the same */        \
    X(PACK_SCALED_ROWS, pack_scaled_rows) /* f8_encoding: 16 a, 16 b, scale -> 6 words */

#define F8_KERNEL_ID(id, function) F8_##id,
typedef enum { F8_KERNELS(F8_KERNEL_ID) F8_KERNEL_COUNT } f8_kernel_id;

// A kernel returns its status. Its operands are contiguous and may have any alignment. Unless the
// kernel says otherwise, `count` is a multiple of the target's lanes. An output may be the very
// same memory as an input of the same width.
typedef unsigned f8_kernel(const void *parameters, char *const *operands, size_t count);

typedef struct f8_target {
    const char *name;
    size_t lanes;
    // If this is not NULL, it is the target that runs jobs of fewer than `lanes` items.
    const struct f8_target *for_short_jobs;
    f8_kernel *kernels[F8_KERNEL_COUNT];
} f8_target;

// Marks a parameter that a shared signature needs, but that this function or this target does not.
#ifdef __GNUC__
#define MAYBE_UNUSED __attribute__((unused))
#else
#define MAYBE_UNUSED
#endif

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
