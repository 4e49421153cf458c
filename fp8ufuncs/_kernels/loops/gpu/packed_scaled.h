// gfx950's conversions with a scale, of which only the exponent field counts. The field 0 means
// 2^-127, and 255 means NaN. All the arithmetic is on integers, so no mode can flush a subnormal.
#pragma once

#include "../bit_streams.h"
#include "packed.h"

enum { VALUES_IN_A_ROW = 32, BYTES_IN_A_ROW = 24 }; // of the instructions on six bits

// A float32 that every format rounds as it would the exact quotient. A NaN has the sign of `bits`.
INLINE u32v quotient_by_field(u32v bits, u32v field) {
    u32v magnitude = bits & INT32_MAX, least_normal = splat32(1 << 23);
    u32v is_subnormal = sign_mask32(magnitude - least_normal);
    // A subnormal's bits are a whole number of 2^-149.
    u32v normal = if_below32(magnitude, least_normal, as_bits(to_float32(magnitude)), magnitude);
    u32v exponent = subtract_or_zero32((normal >> 23) + 127, field + (is_subnormal & 149));
    u32v quotient = min32(exponent, splat32(254)) << 23 | (normal & FLOAT32_FRACTION);
    // Inf and NaN, from the value or from the scale, are larger than any finite quotient.
    u32v special = magnitude & sign_mask32(FLOAT32_INFINITY - 1 - magnitude);
    return max32(max32(quotient, special), sign_mask32(254 - field) >> 1) | (bits & ~INT32_MAX);
}

// A code's value has so few bits that its product is exact, even as a subnormal.
INLINE u32v product_by_field(u32v bits, u32v field) {
    u32v magnitude = bits & INT32_MAX, exponent = (magnitude >> 23) + field; // biased twice
    u32v significand = (magnitude & FLOAT32_FRACTION) | 1 << 23;
    u32v shift = min32(subtract_or_zero32(splat32(128), exponent), splat32(31));
    u32v product = (subtract_or_zero32(exponent, splat32(128)) << 23) + (significand >> shift);
    product = min32(product, splat32(FLOAT32_INFINITY));
    // Zero, Inf and NaN stay as they are.
    product =
        if_below32((magnitude - 1) & INT32_MAX, splat32(FLOAT32_INFINITY - 1), product, magnitude);
    return max32(product, sign_mask32(254 - field) & FLOAT32_NAN) | (bits & ~INT32_MAX);
}

// A step of float32, for the functions of packed.h, which read memory.
typedef struct {
    _Alignas(LANES > 4 ? LANES : 4) char bytes[4 * LANES];
} words_step;

INLINE const char *divide_by_fields(words_step *quotients, const char *values, const char *scales) {
    EACH_QUARTER store32(quotients->bytes, q,
                         quotient_by_field(load32(values, q), exponent_field(load32(scales, q))));
    return quotients->bytes;
}

INLINE void store_by_fields(char *values, top_bytes decoded, const u32v *fields) {
    EACH_QUARTER store32(values, q, product_by_field(as_bits(quarter_of(decoded, q)), fields[q]));
}

// Each of the `outputs` results comes from the next `bits` of the selected field.
INLINE unsigned unpack_with_scale(const void *parameters, char *const *operands, size_t count,
                                  int outputs, int bits) {
    const f8_decoding decoding = *(const f8_decoding *)parameters;
    const char *words = operands[0], *scales = operands[1], *shifts = operands[2];
    char *results[] = {operands[3], operands[2 + outputs]};
    uint16_t mask = (uint16_t)((1 << bits) - 1);
    for (size_t i = 0; i < 4 * count; i += 4 * LANES) {
        u16v a = selected_fields(words + i, shifts + i, 0);
        u16v b = selected_fields(words + i, shifts + i, 1);
        u32v fields[4];
        EACH_QUARTER fields[q] = exponent_field(load32(scales + i, q));
        UNROLLED for (int n = 0; n < outputs; n++, a >>= bits, b >>= bits) store_by_fields(
            results[n] + i, decode(&decoding, clamp_unsigned(a & mask, b & mask)), fields);
    }
    return 0;
}

static unsigned unpack_scaled_byte(const void *parameters, char *const *operands, size_t count) {
    return unpack_with_scale(parameters, operands, count, 1, 8);
}

static unsigned unpack_scaled_pair(const void *parameters, char *const *operands, size_t count) {
    return unpack_with_scale(parameters, operands, count, 2, 8);
}

static unsigned unpack_scaled_nibbles(const void *parameters, char *const *operands, size_t count) {
    return unpack_with_scale(parameters, operands, count, 2, 4);
}

static unsigned pack_scaled_pair(const void *parameters, char *const *operands, size_t count) {
    const f8_encoding encoding = *(const f8_encoding *)parameters;
    const char *a = operands[0], *b = operands[1], *scales = operands[2];
    const char *old = operands[3], *shifts = operands[4];
    char *result = operands[5];
    words_step x, y;
    for (size_t i = 0; i < 4 * count; i += 4 * LANES)
        insert((destination){old + i, shifts + i, result + i, 0xFFFF},
               nearest_codes(&encoding, divide_by_fields(&x, a + i, scales + i), ONE_NAN),
               nearest_codes(&encoding, divide_by_fields(&y, b + i, scales + i), ONE_NAN));
    return 0;
}

static unsigned pack_scaled_nibbles(const void *parameters, char *const *operands, size_t count) {
    const f8_encoding encoding = *(const f8_encoding *)parameters;
    const char *a = operands[0], *b = operands[1], *scales = operands[2];
    const char *old = operands[3], *shifts = operands[4];
    char *result = operands[5];
    words_step x, y;
    for (size_t i = 0; i < 4 * count; i += 4 * LANES) {
        u8v low = nearest_codes(&encoding, divide_by_fields(&x, a + i, scales + i), SIGNED_NAN);
        u8v high = nearest_codes(&encoding, divide_by_fields(&y, b + i, scales + i), SIGNED_NAN);
        insert((destination){old + i, shifts + i, result + i, 0xFF}, low | shift_left8(high, 4),
               splat8(0));
    }
    return 0;
}

static unsigned pack_scaled_stochastic(const void *parameters, char *const *operands,
                                       size_t count) {
    const f8_encoding encoding = *(const f8_encoding *)parameters;
    const char *values = operands[0], *seeds = operands[1], *scales = operands[2];
    const char *old = operands[3], *shifts = operands[4];
    char *result = operands[5];
    words_step x;
    for (size_t i = 0; i < 4 * count; i += 4 * LANES) {
        divide_by_fields(&x, values + i, scales + i);
        insert((destination){old + i, shifts + i, result + i, 0xFF},
               stochastic_codes(&encoding, x.bytes, seeds + i, ONE_NAN), splat8(0));
    }
    return 0;
}

static unsigned pack_stochastic_nibbles(const void *parameters, char *const *operands,
                                        size_t count) {
    const f8_encoding encoding = *(const f8_encoding *)parameters;
    const char *a = operands[0], *b = operands[1], *seeds = operands[2], *scales = operands[3];
    const char *old = operands[4], *shifts = operands[5];
    char *result = operands[6];
    words_step x, y, next_seeds;
    for (size_t i = 0; i < 4 * count; i += 4 * LANES) {
        // `b` takes the next state of a linear feedback shift register.
        EACH_QUARTER store32(next_seeds.bytes, q,
                             load32(seeds + i, q) << 1 ^ (sign_mask32(load32(seeds + i, q)) & 197));
        divide_by_fields(&x, a + i, scales + i);
        divide_by_fields(&y, b + i, scales + i);
        u8v low = stochastic_codes(&encoding, x.bytes, seeds + i, SIGNED_NAN);
        u8v high = stochastic_codes(&encoding, y.bytes, next_seeds.bytes, SIGNED_NAN);
        insert((destination){old + i, shifts + i, result + i, 0xFF}, low | shift_left8(high, 4),
               splat8(0));
    }
    return 0;
}

INLINE u32v field_of_row(const char *scales, size_t row) {
    uint32_t scale;
    memcpy(&scale, scales + 4 * row, sizeof scale);
    return exponent_field(splat32(scale));
}

// An item of these two kernels is a whole row of each operand.
static unsigned pack_scaled_rows(const void *parameters, char *const *operands, size_t count) {
    enum {
        ROWS = LANES > VALUES_IN_A_ROW ? LANES / VALUES_IN_A_ROW : 1,
        HALF_ROW = 2 * VALUES_IN_A_ROW
    };
    const f8_encoding encoding = *(const f8_encoding *)parameters;
    const char *a = operands[0], *b = operands[1], *scales = operands[2];
    char *stream = operands[3];
    _Alignas(WIDEST_VECTOR) char quotients[ROWS * 2 * HALF_ROW];
    for (size_t row = 0; row < count; row += ROWS) {
        UNROLLED for (size_t at = 0; at < ROWS * HALF_ROW; at += sizeof(u32v)) {
            u32v field = field_of_row(scales, row + at / HALF_ROW);
            u32v x = quotient_by_field(load32(a + row * HALF_ROW + at, 0), field);
            u32v y = quotient_by_field(load32(b + row * HALF_ROW + at, 0), field);
            store64(quotients + 2 * at, 0, join32(x, y, 0));
            store64(quotients + 2 * at, 1, join32(x, y, 1));
        }
        for (size_t i = 0; i < ROWS * VALUES_IN_A_ROW; i += LANES)
            store_packed(stream + row * BYTES_IN_A_ROW, i, 6,
                         from_woven_order(nearest_codes(&encoding, quotients + 4 * i, SIGNED_NAN)));
    }
    return 0;
}

static unsigned unpack_scaled_rows(const void *parameters, char *const *operands, size_t count) {
    const f8_decoding decoding = *(const f8_decoding *)parameters;
    const char *stream = operands[0], *scales = operands[1];
    char *values = operands[2];
    for (size_t i = 0; i < count * VALUES_IN_A_ROW; i += LANES) {
        u32v fields[4];
        EACH_QUARTER fields[q] = field_of_row(scales, (i + q * LANES / 4) / VALUES_IN_A_ROW);
        store_by_fields(values + 4 * i,
                        decode(&decoding, to_woven_order(load_packed(stream, i, 6))), fields);
    }
    return 0;
}
