// Imitates GPUs' instructions that convert to and from codes packed in 32-bit words. An
// instruction's selector says which byte or half of a word to use. It arrives here as a uint32
// shift, which is the position of that field's lowest bit.
#pragma once

#include "../bit_streams.h"
#include "../decode.h"
#include "../look_up.h"
#include "../rounding.h"

// Returns the 16 bits of each word that start at its shift, woven.
INLINE u16v selected_fields(const char *words, const char *shifts, int half) {
    int first = 2 * half, second = first + 1;
    return weave32(load32(words, first) >> load32(shifts, first),
                   load32(words, second) >> load32(shifts, second), 0);
}

INLINE void decode_to(char *values, const f8_decoding *decoding, u16v a, u16v b) {
    store_at_top(values, decode(decoding, clamp_unsigned(a, b)), 4);
}

static unsigned unpack_byte(const void *parameters, char *const *operands, size_t count) {
    const f8_decoding decoding = *(const f8_decoding *)parameters;
    const char *words = operands[0], *shifts = operands[1];
    char *values = operands[2];
    for (size_t i = 0; i < 4 * count; i += 4 * LANES)
        decode_to(values + i, &decoding, selected_fields(words + i, shifts + i, 0) & 0xFF,
                  selected_fields(words + i, shifts + i, 1) & 0xFF);
    return 0;
}

static unsigned unpack_pair(const void *parameters, char *const *operands, size_t count) {
    const f8_decoding decoding = *(const f8_decoding *)parameters;
    const char *words = operands[0], *shifts = operands[1];
    char *low = operands[2], *high = operands[3];
    for (size_t i = 0; i < 4 * count; i += 4 * LANES) {
        u16v a = selected_fields(words + i, shifts + i, 0);
        u16v b = selected_fields(words + i, shifts + i, 1);
        decode_to(low + i, &decoding, a & 0xFF, b & 0xFF);
        decode_to(high + i, &decoding, a >> 8, b >> 8);
    }
    return 0;
}

static unsigned unpack_halves(const void *parameters, char *const *operands, size_t count) {
    return top_of_width(parameters, operands[0], operands[1], 2 * count, 2);
}

// A narrow code needs only the start of the table, which is quicker to look up.
INLINE unsigned unpack_narrow_halves(const f8_table *parameters, char *const *operands,
                                     size_t count, int bits) {
    uint8_t low[128], high[128];
    memcpy(low, parameters->top[0], sizeof low);
    memcpy(high, parameters->top[1], sizeof high);
    const char *bytes = operands[0];
    char *results = operands[1];
    for (size_t i = 0; i < 2 * count; i += LANES) {
        u8v codes = to_packed_order(bits == 4 ? load_packed(bytes, i, 4) : load8(bytes + i, 0));
        top_bytes halves = {bits == 4 ? look_up16(low, codes) : look_up128(low, codes),
                            bits == 4 ? look_up16(high, codes) : look_up128(high, codes)};
        store_at_top(results + 2 * i, halves, 2);
    }
    return 0;
}

static unsigned unpack_nibbles(const void *parameters, char *const *operands, size_t count) {
    return unpack_narrow_halves(parameters, operands, count, 4);
}

static unsigned unpack_six_bits(const void *parameters, char *const *operands, size_t count) {
    return unpack_narrow_halves(parameters, operands, count, 6);
}

// A code becomes a bfloat16's exponent field, except that 0x00 gives the subnormal 0x0040, and 0xFF
// the NaN 0x7FFF. Only 0xFF gives bits above 0x7F01, and the difference fills its fraction.
static unsigned unpack_exponents(MAYBE_UNUSED const void *parameters, char *const *operands,
                                 size_t count) {
    const char *bytes = operands[0];
    char *results = operands[1];
    for (size_t i = 0; i < 2 * count; i += LANES) {
        u8v codes = to_packed_order(load8(bytes + i, 0));
        UNROLLED for (int half = 0; half < PARTS(2); half++) {
            u16v bits = max16(join8(codes, splat8(0), half) << 7, splat16(0x0040));
            store16(results + 2 * i, half, bits | subtract_or_zero16(bits, splat16(0x7F01)));
        }
    }
    return 0;
}

// One step of the words whose selected fields are replaced.
typedef struct {
    const char *old, *shifts;
    char *result;
    uint32_t field_mask;
} destination;

INLINE void insert_quarter(destination to, int quarter, u16v fields) {
    u32v shift = load32(to.shifts, quarter);
    u32v kept = load32(to.old, quarter) & ~(splat32(to.field_mask) << shift);
    store32(to.result, quarter, kept | unweave16(fields, quarter & 1) >> 16 << shift);
}

INLINE void insert(destination to, u8v low, u8v high) {
    insert_quarter(to, 0, join8(low, high, 0));
    insert_quarter(to, 1, join8(low, high, 0));
    insert_quarter(to, 2, join8(low, high, 1));
    insert_quarter(to, 3, join8(low, high, 1));
}

// Says whether every NaN gets one code, or a NaN's code takes its sign, or the values are known to
// be finite.
typedef enum { ONE_NAN, SIGNED_NAN, ALL_FINITE } nan_rule;

INLINE bool are_finite(const char *values) {
    u32v largest = splat32(0);
    EACH_QUARTER largest = max32(largest, load32(values, q) & INT32_MAX);
    return !any_above32(largest, FLOAT32_INFINITY - 1);
}

// This is `finish_codes` without a status.
INLINE u8v finish_quietly(const f8_encoding *encoding, u8v magnitudes, u16v a, u16v b,
                          nan_rule nan) {
    if (nan == ALL_FINITE)
        return with_signs(encoding, min8(magnitudes, splat8(encoding->special_codes[F8_TOO_LARGE])),
                          clamp_signed(a, b));
    u8v ignored = splat8(0), codes = finish_codes(encoding, magnitudes, a, b, &ignored);
    return nan == ONE_NAN ? with_one_nan(encoding, codes, a, b) : codes;
}

// This function and the others whose names end in `_codes` give a step's codes in woven order.
INLINE u8v nearest_codes(const f8_encoding *encoding, const char *values, nan_rule nan) {
    u16v a = narrow_float32(values, 0), b = narrow_float32(values, 1);
    return finish_quietly(encoding, round_ties_to_even(encoding, UNSCALED(encoding), a, b), a, b,
                          nan);
}

// Returns the exponent field of a magnitude, rounded down or up. Code 0 is 2^-127, which is a
// subnormal.
INLINE u16v directed_exponent(const f8_encoding *encoding, u16v narrowed) {
    uint16_t increment = encoding->rounding == F8_TOWARD_POSITIVE ? 0x7F : 0;
    return (stretch_least_binade(narrowed & 0x7FFF) + increment) >> 7;
}

INLINE u8v exponent_codes(const f8_encoding *encoding, const char *values) {
    u16v a = narrow_float32(values, 0), b = narrow_float32(values, 1);
    u8v codes = clamp_unsigned(directed_exponent(encoding, a), directed_exponent(encoding, b));
    return with_one_nan(encoding, min8(codes, splat8(encoding->largest)), a, b);
}

INLINE u8v codes_for_half(const f8_encoding *encoding, const char *values) {
    u8v codes = encoding->powers_of_two ? exponent_codes(encoding, values)
                                        : nearest_codes(encoding, values, ONE_NAN);
    return to_packed_order(from_woven_order(codes));
}

static unsigned pack_half(const void *parameters, char *const *operands, size_t count) {
    const f8_encoding encoding = *(const f8_encoding *)parameters;
    const char *high = operands[0], *low = operands[1];
    char *result = operands[2];
    for (size_t i = 0; i < count; i += LANES) {
        top_bytes codes = {codes_for_half(&encoding, low + 4 * i),
                           codes_for_half(&encoding, high + 4 * i)};
        store_at_top(result + 2 * i, codes, 2);
    }
    return 0;
}

static unsigned pack_nibbles(const void *parameters, char *const *operands, size_t count) {
    const f8_encoding encoding = *(const f8_encoding *)parameters;
    const char *high = operands[0], *low = operands[1];
    char *result = operands[2];
    for (size_t i = 0; i < count; i += LANES) {
        u8v codes = nearest_codes(&encoding, low + 4 * i, ONE_NAN) |
                    shift_left8(nearest_codes(&encoding, high + 4 * i, ONE_NAN), 4);
        store8(result + i, 0, from_woven_order(codes));
    }
    return 0;
}

static unsigned pack_pair(const void *parameters, char *const *operands, size_t count) {
    const f8_encoding encoding = *(const f8_encoding *)parameters;
    const char *a = operands[0], *b = operands[1], *old = operands[2], *shifts = operands[3];
    char *result = operands[4];
    for (size_t i = 0; i < 4 * count; i += 4 * LANES)
        insert((destination){old + i, shifts + i, result + i, 0xFFFF},
               nearest_codes(&encoding, a + i, ONE_NAN), nearest_codes(&encoding, b + i, ONE_NAN));
    return 0;
}

// Rounds as the hardware does, which differs from dither.h. A subnormal result's significand is
// first shifted right, and the bits that fall off are forgotten. Then the seed's top bits are added
// below the last kept bit, and the sum is truncated.
INLINE u32v round_stochastically(const f8_encoding *encoding, u32v bits, u32v seeds) {
    int dropped = 23 - encoding->mantissa_bits;
    u32v magnitude = bits & 0x7FFFFFFF, least = splat32(encoding->least_exponent);
    u32v exponent = min32(magnitude >> 23, least);
    u32v aligned = (magnitude - ((exponent - 1) << 23)) >> min32(least - exponent, splat32(31));
    return (aligned + (seeds >> (32 - dropped))) >> dropped;
}

INLINE u16v stochastic_half(const f8_encoding *encoding, const char *values, const char *seeds,
                            int half) {
    int first = 2 * half, second = first + 1;
    return weave32(round_stochastically(encoding, load32(values, first), load32(seeds, first)),
                   round_stochastically(encoding, load32(values, second), load32(seeds, second)),
                   0);
}

INLINE u8v stochastic_codes(const f8_encoding *encoding, const char *values, const char *seeds,
                            nan_rule nan) {
    u8v magnitudes = clamp_unsigned(stochastic_half(encoding, values, seeds, 0),
                                    stochastic_half(encoding, values, seeds, 1));
    if (nan != ALL_FINITE && !are_finite(values))
        return finish_quietly(encoding, magnitudes, narrow_float32(values, 0),
                              narrow_float32(values, 1), nan);
    u32v bits[4]; // only the signs are needed
    EACH_QUARTER bits[q] = load32(values, q);
    return finish_quietly(encoding, magnitudes, woven_half(bits, 0, 1), woven_half(bits, 1, 1),
                          ALL_FINITE);
}

static unsigned pack_stochastic(const void *parameters, char *const *operands, size_t count) {
    const f8_encoding encoding = *(const f8_encoding *)parameters;
    const char *x = operands[0], *seeds = operands[1], *old = operands[2], *shifts = operands[3];
    char *result = operands[4];
    for (size_t i = 0; i < 4 * count; i += 4 * LANES)
        insert((destination){old + i, shifts + i, result + i, 0xFF},
               stochastic_codes(&encoding, x + i, seeds + i, ONE_NAN), splat8(0));
    return 0;
}
