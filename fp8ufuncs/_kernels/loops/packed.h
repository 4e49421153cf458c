// GPUs' conversions to and from codes packed in words. A selector arrives as a uint32 shift: the
// position of its field's lowest bit.
#pragma once

#include "decode.h"
#include "look_up.h"
#include "rounding.h"

// The 16 bits of each word that start at its shift.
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

INLINE u8v encode_quietly(const f8_encoding *encoding, const char *values) {
    u8v ignored = splat8(0);
    u16v a = narrow_float32(values, 0), b = narrow_float32(values, 1);
    return with_one_nan(encoding, encode_nearest_even(encoding, a, b, &ignored), a, b);
}

static unsigned pack_half(const void *parameters, char *const *operands, size_t count) {
    const f8_encoding encoding = *(const f8_encoding *)parameters;
    const char *high = operands[0], *low = operands[1];
    char *result = operands[2];
    for (size_t i = 0; i < count; i += LANES) {
        top_bytes codes = {
            to_packed_order(from_woven_order(encode_quietly(&encoding, low + 4 * i))),
            to_packed_order(from_woven_order(encode_quietly(&encoding, high + 4 * i)))};
        store_at_top(result + 2 * i, codes, 2);
    }
    return 0;
}

static unsigned pack_pair(const void *parameters, char *const *operands, size_t count) {
    const f8_encoding encoding = *(const f8_encoding *)parameters;
    const char *a = operands[0], *b = operands[1], *old = operands[2], *shifts = operands[3];
    char *result = operands[4];
    for (size_t i = 0; i < 4 * count; i += 4 * LANES)
        insert((destination){old + i, shifts + i, result + i, 0xFFFF},
               encode_quietly(&encoding, a + i), encode_quietly(&encoding, b + i));
    return 0;
}

// As the hardware does it: a subnormal result's significand is shifted with no sticky bit, the
// seed's top bits are added below the last kept bit, and the sum is truncated.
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

static unsigned pack_stochastic(const void *parameters, char *const *operands, size_t count) {
    const f8_encoding encoding = *(const f8_encoding *)parameters;
    const char *x = operands[0], *seeds = operands[1], *old = operands[2], *shifts = operands[3];
    char *result = operands[4];
    u8v ignored = splat8(0);
    for (size_t i = 0; i < 4 * count; i += 4 * LANES) {
        u8v magnitudes = clamp_unsigned(stochastic_half(&encoding, x + i, seeds + i, 0),
                                        stochastic_half(&encoding, x + i, seeds + i, 1));
        u16v a = narrow_float32(x + i, 0), b = narrow_float32(x + i, 1);
        u8v codes =
            with_one_nan(&encoding, finish_codes(&encoding, magnitudes, a, b, &ignored), a, b);
        insert((destination){old + i, shifts + i, result + i, 0xFF}, codes, splat8(0));
    }
    return 0;
}
