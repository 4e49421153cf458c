// Codes times float32 scales.
#pragma once

#include "lines.h"
#include "step_scales.h"

INLINE f32v scaled_quarter(top_bytes values, step_scales scales, int quarter) {
    return quarter_of(values, quarter) * scale_of_quarter(scales, quarter);
}

// These give the result in the high half of each lane. They add to `overflows` a top bit for a
// finite value that became Inf.
typedef u32v round_function(f32v value, u32v *overflows);

INLINE u32v round_to_bfloat16(f32v value, u32v *overflows) {
    u32v bits = as_bits(value), size = bits & 0x7FFFFFFF, is_finite = size - 0x7F800000;
    *overflows |= is_finite & (0x7F7F7FFF - size);
    return bits + (sign_mask32(is_finite) & (0x7FFF + (bits >> 16 & 1)));
}

INLINE u32v round_to_float16(f32v value, u32v *overflows) {
    u32v bits = as_bits(value), size = bits & 0x7FFFFFFF;
    *overflows |= (size - 0x7F800000) & (0x477FEFFF - size);
    // Adding a power of two that is 2^13 times as large rounds to float16's precision. The sum's
    // low bits are then the significand, whose leading 1 carries into the exponent.
    u32v limited = min32(size, splat32(0x47800000));
    u32v exponent = max32(limited & 0x7F800000, splat32(0x38800000)), power = exponent + (13 << 23);
    u32v significand = as_bits(as_float(limited) + as_float(power)) << 16;
    u32v nan = sign_mask32(0x7F800000 - size) & 0x02000000;
    return (((exponent - 0x38800000) << 3) + significand) | nan | (bits ^ size);
}

INLINE unsigned multiply_all(const void *parameters, char *const *operands, size_t count,
                             size_t width, round_function *round, bool shared) {
    const f8_scaled scaled = *(const f8_scaled *)parameters;
    const char *codes = operands[0];
    step_scales scales = first_scales(operands[1], shared, scaled.sharing);
    char *products = operands[2];
    u32v overflows = splat32(0);
    for (size_t i = 0; i < count; i += LANES, products += width * LANES) {
        prefetch_step(products, width);
        top_bytes values = decode_step(&scaled.decoding, codes + i);
        UNROLLED for (int part = 0; part < PARTS((int)width); part++) {
            if (width == 2) {
                u32v a = round(scaled_quarter(values, scales, 2 * part), &overflows);
                u32v b = round(scaled_quarter(values, scales, 2 * part + 1), &overflows);
                store16(products, part, split32(a, b, 1));
            } else if (width == 4) {
                store32(products, part, as_bits(scaled_quarter(values, scales, part)));
            } else {
                f64v value = widen_float32(quarter_of(values, part / 2), part % 2);
                f64v scale = widen_float32(scale_of_quarter(scales, part / 2), part % 2);
                store64(products, part, double_bits(value * scale));
            }
        }
        next_scales(&scales);
    }
    u16v flags = split32(overflows >> 31, overflows >> 31, 0);
    return or_of_lanes(clamp_unsigned(flags, flags)) ? F8_OVERFLOW : 0;
}

#define DEFINE_MULTIPLIER(type, width, round)                                                      \
    static unsigned multiply_##type(const void *parameters, char *const *operands, size_t count) { \
        return ((const f8_scaled *)parameters)->sharing > 1                                        \
                   ? multiply_all(parameters, operands, count, width, round, true)                 \
                   : multiply_all(parameters, operands, count, width, round, false);               \
    }
DEFINE_MULTIPLIER(float16, 2, round_to_float16)
DEFINE_MULTIPLIER(bfloat16, 2, round_to_bfloat16)
DEFINE_MULTIPLIER(float32, 4, NULL)
DEFINE_MULTIPLIER(float64, 8, NULL)

INLINE float dot_all(const f8_scaled scaled, char *const *operands, size_t count, bool shared) {
    const char *codes = operands[0], *vector = operands[2];
    step_scales scales = first_scales(operands[1], shared, scaled.sharing);
    f32v sums[4] = {(f32v){0}};
    for (size_t i = 0; i < count; i += LANES) {
        prefetch(codes + i, FETCH_AHEAD);
        top_bytes values = decode_step(&scaled.decoding, codes + i);
        for (int quarter = 0; quarter < QUARTERS; quarter++)
            sums[quarter] = multiply_add(scaled_quarter(values, scales, quarter),
                                         as_float(load32(vector + 4 * i, quarter)), sums[quarter]);
        next_scales(&scales);
    }
    return sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

static unsigned dot_scaled(const void *parameters, char *const *operands, size_t count) {
    const f8_scaled *scaled = parameters;
    *(float *)operands[3] += scaled->sharing > 1 ? dot_all(*scaled, operands, count, true)
                                                 : dot_all(*scaled, operands, count, false);
    return 0;
}
