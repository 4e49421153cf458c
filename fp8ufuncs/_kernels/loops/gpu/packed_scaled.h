// Imitates gfx950's instructions that convert with a scale. packed.h explains words and shifts.
#pragma once

#include "../bit_streams.h"
#include "field_scales.h"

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
        field_scales by = load_field_scales(scales + i);
        UNROLLED for (int n = 0; n < outputs; n++, a >>= bits, b >>= bits) {
            u8v codes = clamp_unsigned(a & mask, b & mask);
            store_by_fields(results[n] + i,
                            bits == 4 ? decode_nibbles(&decoding, codes) : decode(&decoding, codes),
                            &by);
        }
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

// The second input's seed is the first one's next state in a linear feedback shift register.
INLINE const char *next_seeds(words_step *next, const char *seeds) {
    EACH_QUARTER store32(next->bytes, q,
                         load32(seeds, q) << 1 ^ (sign_mask32(load32(seeds, q)) & 197));
    return next->bytes;
}

// The operands are one or two inputs, any seed, and then the scale, the old word and the shift.
INLINE unsigned pack_with_scale(const void *parameters, char *const *operands, size_t count,
                                int inputs, int bits, bool has_seeds) {
    const f8_encoding encoding = *(const f8_encoding *)parameters;
    char *const *rest = operands + inputs + has_seeds;
    const char *a = operands[0], *b = operands[1], *seeds = operands[inputs];
    const char *scales = rest[0], *old = rest[1], *shifts = rest[2];
    char *result = rest[3];
    nan_rule nan = bits == 8 ? ONE_NAN : SIGNED_NAN;
    for (size_t i = 0; i < 4 * count; i += 4 * LANES) {
        field_scales by = load_field_scales(scales + i);
        words_step next;
        u8v low = codes_of_quotients(&encoding, a + i, has_seeds, seeds + i, &by, nan),
            high = splat8(0);
        if (inputs == 2)
            high = codes_of_quotients(&encoding, b + i, has_seeds,
                                      has_seeds ? next_seeds(&next, seeds + i) : NULL, &by, nan);
        if (bits == 4)
            low |= shift_left8(high, 4), high = splat8(0);
        insert((destination){old + i, shifts + i, result + i, (1u << inputs * bits) - 1}, low,
               high);
    }
    return 0;
}

static unsigned pack_scaled_pair(const void *parameters, char *const *operands, size_t count) {
    return pack_with_scale(parameters, operands, count, 2, 8, false);
}

static unsigned pack_scaled_nibbles(const void *parameters, char *const *operands, size_t count) {
    return pack_with_scale(parameters, operands, count, 2, 4, false);
}

static unsigned pack_scaled_stochastic(const void *parameters, char *const *operands,
                                       size_t count) {
    return pack_with_scale(parameters, operands, count, 1, 8, true);
}

static unsigned pack_stochastic_nibbles(const void *parameters, char *const *operands,
                                        size_t count) {
    return pack_with_scale(parameters, operands, count, 2, 4, true);
}

// For the kernels of six-bit codes, an item is a whole row of values, which has one scale.
enum { ROW_LENGTH = 32 };

// Returns the scales of the step that starts at this index among all the rows' values.
INLINE field_scales scales_of_rows(const char *scales, size_t index) {
    u32v bits[4];
    EACH_QUARTER {
        uint32_t scale;
        memcpy(&scale, scales + (index + q * LANES / 4) / ROW_LENGTH * 4, sizeof scale);
        bits[q] = splat32(scale);
    }
    return field_scales_of(bits);
}

// Returns a step of values that come from `a` and `b` in turns.
INLINE const char *in_turns(MAYBE_UNUSED words_step *values, const char *a, const char *b,
                            size_t index) {
#if LANES == 1
    return (index % 2 ? b : a) + index / 2 * 4;
#else
    EACH_QUARTER store64(values->bytes, q,
                         join32(load32(a + 2 * index, q / 2), load32(b + 2 * index, q / 2), q % 2));
    return values->bytes;
#endif
}

static unsigned pack_scaled_rows(const void *parameters, char *const *operands, size_t count) {
    const f8_encoding encoding = *(const f8_encoding *)parameters;
    const char *a = operands[0], *b = operands[1], *scales = operands[2];
    char *stream = operands[3];
    for (size_t i = 0; i < count * ROW_LENGTH; i += LANES) {
        field_scales by = scales_of_rows(scales, i);
        words_step values;
        u8v codes =
            codes_of_quotients(&encoding, in_turns(&values, a, b, i), false, NULL, &by, SIGNED_NAN);
        store_packed(stream, i, 6, from_woven_order(codes));
    }
    return 0;
}

static unsigned unpack_scaled_rows(const void *parameters, char *const *operands, size_t count) {
    const f8_decoding decoding = *(const f8_decoding *)parameters;
    const char *stream = operands[0], *scales = operands[1];
    char *values = operands[2];
    for (size_t i = 0; i < count * ROW_LENGTH; i += LANES) {
        field_scales by = scales_of_rows(scales, i);
        store_by_fields(values + 4 * i,
                        decode(&decoding, to_woven_order(load_packed(stream, i, 6))), &by);
    }
    return 0;
}
