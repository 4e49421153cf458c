// What every target provides: the list of kernels, and the parameters that they take.
#ifndef F8_KERNELS_H
#define F8_KERNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Kernels use integers alone, and return these in place of the CPU's floating-point flags.
enum { F8_OVERFLOW = 1, F8_INVALID = 2 };

// Indexes into f8_encoding's tables.
enum { F8_TOO_LARGE, F8_INFINITE, F8_NAN };

typedef struct {
    bool powers_of_two; // no sign, mantissa or zero: only `largest` and the tables apply
    bool signed_zero;
    uint8_t mantissa_bits;
    uint8_t least_exponent;     // float32's exponent field for the least normal value
    uint8_t largest;            // the code of the largest finite value
    uint8_t special_codes[16];  // the magnitude written for each kind of special input
    uint8_t special_status[16]; // and the status that it reports
} f8_encoding;

// A format's values as the two bytes of a bfloat16. The lowest 16 magnitudes hold every subnormal
// and the highest 16 every Inf and NaN; those between are a shift and an addition.
typedef struct {
    uint8_t mantissa_bits;
    uint8_t rebias;   // float32's bias less the format's
    uint8_t nan_code; // a NaN that its magnitude may not give away
    uint8_t lowest[2][16], highest[2][16];
} f8_decoding;

// Any function of one byte.
typedef struct {
    size_t width;        // of a result, in bytes
    const char *entries; // the 256 results
    uint8_t top[2][256]; // each result's second most and most significant byte
    uint8_t status[256];
    bool has_status;
} f8_table;

// Ranks the 256 codes so that the winner of a maximum or a minimum has the highest rank:
//     rank = ((code > pivot ? pivot - code : code) + offset) ^ flip
// Reflecting the negative codes gives the values in order on a circle, with the NaNs in one arc.
// `offset` turns the circle so that the NaNs come first or last, and `flip`, 0 or 255, reverses it.
typedef struct {
    uint8_t pivot, flip, offset;
} f8_ranking;

// One row a kernel: its name, its function, then its parameters and operands.
#define F8_KERNELS(X)                                                                              \
    X(ENCODE_FLOAT16, encode_float16)   /* f8_encoding: value -> code */                           \
    X(ENCODE_BFLOAT16, encode_bfloat16) /* the same */                                             \
    X(ENCODE_FLOAT32, encode_float32)   /* the same */                                             \
    X(ENCODE_FLOAT64, encode_float64)   /* the same */                                             \
    X(DECODE_BFLOAT16, decode_bfloat16) /* f8_decoding: code -> value */                           \
    X(DECODE_FLOAT32, decode_float32)   /* the same */                                             \
    X(LOOK_UP_TOP, look_up_top)         /* f8_table: byte -> result that is zero below `top` */    \
    X(LOOK_UP_ENTRIES, look_up_entries) /* f8_table: byte -> any result */                         \
    X(PICK_WINNERS, pick_winners)       /* f8_ranking: code, code -> code */                       \
    X(HIGHEST_RANK, highest_rank)       /* f8_ranking: code; returns a rank, not a status */       \
    X(UNPACK_BYTE, unpack_byte)         /* f8_decoding: word, shift -> float32 */                  \
    X(UNPACK_PAIR, unpack_pair)         /* f8_decoding: word, shift -> float32, float32 */         \
    X(PACK_PAIR, pack_pair)             /* f8_encoding: a, b, old, shift -> word */                \
    X(PACK_STOCHASTIC, pack_stochastic) /* f8_encoding: x, seed, old, shift -> word */

#define F8_KERNEL_ID(id, function) F8_##id,
typedef enum { F8_KERNELS(F8_KERNEL_ID) F8_KERNEL_COUNT } f8_kernel_id;

// Operands are contiguous, at any alignment, and `count` is a multiple of the target's lanes.
// An output may be the very same memory as an input of its width.
typedef unsigned f8_kernel(const void *parameters, char *const *operands, size_t count);

typedef struct {
    const char *name;
    size_t lanes;
    f8_kernel *kernels[F8_KERNEL_COUNT];
} f8_target;

#if defined(__GNUC__) && defined(__x86_64__)
#define F8_X86
#elif defined(__GNUC__) && defined(__AARCH64EL__)
#define F8_ARM
#endif

extern const f8_target f8_scalar, f8_avx2, f8_avx512, f8_neon;

#endif
