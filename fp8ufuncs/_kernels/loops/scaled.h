// Values and codes, with a float32 scale for each item.
#pragma once

#include "lines.h"
#include "read.h"

// Division leaves the memory idle, so these fetch the values that will be measured next.
// The quotient of a finite value stays finite, and any quotient keeps the value's sign.
#define DEFINE_DIVIDER(type, width)                                                                \
    static unsigned divide_##type(const void *parameters, char *const *operands, size_t count) {   \
        const char *values = operands[0], *scales = operands[1];                                   \
        char *quotients = operands[2];                                                             \
        size_t ahead = *(const size_t *)parameters;                                                \
        for (size_t i = 0; i < count; i += LANES)                                                  \
            for (int quarter = 0; quarter < PARTS(4); quarter++) {                                 \
                prefetch(values + width * i, ahead + quarter * width * LANES / 4);                 \
                u32v bits = read_##type(values + width * i, quarter), size = bits & 0x7FFFFFFF;    \
                f32v quotient = as_float(size) / as_float(load32(scales + 4 * i, quarter));        \
                u32v limited = min32(as_bits(quotient), max32(size, splat32(0x7F7FFFFF)));         \
                store32(quotients + 4 * i, quarter, limited | (bits ^ size));                      \
            }                                                                                      \
        return 0;                                                                                  \
    }
DEFINE_DIVIDER(float16, 2)
DEFINE_DIVIDER(bfloat16, 2)
DEFINE_DIVIDER(float32, 4)

static unsigned divide_float64(const void *parameters, char *const *operands, size_t count) {
    const char *values = operands[0], *scales = operands[1];
    char *quotients = operands[2];
    size_t ahead = *(const size_t *)parameters;
    for (size_t i = 0; i < count; i += LANES)
        for (int part = 0; part < PARTS(8); part++) {
            prefetch(values + 8 * i, ahead + part * LANES);
            u64v bits = load64(values + 8 * i, part), size = bits & INT64_MAX;
            f64v scale = widen_float32(as_float(load32(scales + 4 * i, part / 2)), part % 2);
            u64v limit = max64(size, splat64(0x7FEFFFFFFFFFFFFF));
            u64v limited = ~max64(~double_bits(as_double(size) / scale), ~limit);
            store64(quotients + 8 * i, part, limited | (bits ^ size));
        }
    return 0;
}

// `scales` is the start of the step.
INLINE f32v scaled_quarter(top_bytes values, const char *scales, int quarter) {
    return quarter_of(values, quarter) * as_float(load32(scales, quarter));
}

// In the high half of each lane. Adds to `overflows` a top bit for a finite value that became Inf.
INLINE u32v round_to_bfloat16(f32v value, u32v *overflows) {
    u32v bits = as_bits(value), size = bits & 0x7FFFFFFF, is_finite = size - 0x7F800000;
    *overflows |= is_finite & (0x7F7F7FFF - size);
    return bits + (sign_mask32(is_finite) & (0x7FFF + (bits >> 16 & 1)));
}

INLINE unsigned multiply_all(const void *parameters, char *const *operands, size_t count,
                             size_t width) {
    const f8_decoding decoding = *(const f8_decoding *)parameters;
    const char *codes = operands[0], *scales = operands[1];
    char *products = operands[2];
    u32v overflows = splat32(0);
    for (size_t i = 0; i < count; i += LANES, scales += 4 * LANES, products += width * LANES) {
        top_bytes values = decode_step(&decoding, codes + i);
        for (int part = 0; part < PARTS((int)width); part++) {
            if (width == 2) {
                u32v a = round_to_bfloat16(scaled_quarter(values, scales, 2 * part), &overflows);
                u32v b =
                    round_to_bfloat16(scaled_quarter(values, scales, 2 * part + 1), &overflows);
                store16(products, part, split32(a, b, 1));
            } else if (width == 4) {
                store32(products, part, as_bits(scaled_quarter(values, scales, part)));
            } else {
                f64v value = widen_float32(quarter_of(values, part / 2), part % 2);
                f64v scale = widen_float32(as_float(load32(scales, part / 2)), part % 2);
                store64(products, part, double_bits(value * scale));
            }
        }
    }
    u16v flags = split32(overflows >> 31, overflows >> 31, 0);
    return or_of_lanes(clamp_unsigned(flags, flags)) ? F8_OVERFLOW : 0;
}

#define DEFINE_MULTIPLIER(type, width)                                                             \
    static unsigned multiply_##type(const void *parameters, char *const *operands, size_t count) { \
        return multiply_all(parameters, operands, count, width);                                   \
    }
DEFINE_MULTIPLIER(bfloat16, 2)
DEFINE_MULTIPLIER(float32, 4)
DEFINE_MULTIPLIER(float64, 8)

static unsigned dot_scaled(const void *parameters, char *const *operands, size_t count) {
    const f8_decoding decoding = *(const f8_decoding *)parameters;
    const char *codes = operands[0], *scales = operands[1], *vector = operands[2];
    f32v sums[4] = {(f32v){0}};
    for (size_t i = 0; i < count; i += LANES) {
        top_bytes values = decode_step(&decoding, codes + i);
        for (int quarter = 0; quarter < QUARTERS; quarter++)
            sums[quarter] = multiply_add(scaled_quarter(values, scales + 4 * i, quarter),
                                         as_float(load32(vector + 4 * i, quarter)), sums[quarter]);
    }
    *(float *)operands[3] += sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
    return 0;
}
