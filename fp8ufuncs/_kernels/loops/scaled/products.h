// Multiplies codes by their float32 scales, to dequantize them or to take products with a vector.
#pragma once

#include "../lines.h"
#include "step_scales.h"

INLINE f32v scaled_quarter(top_bytes values, step_scales scales, int quarter) {
    return quarter_of(values, quarter) * scale_of_quarter(scales, quarter);
}

// Gives value * scale for a tiny scale, while the CPU flushes subnormal results. The product is
// first found with the scale lifted. Adding the lifted least normal number rounds it at a
// subnormal's last place, and leaves the subnormal's bits in the fraction. If the product is
// normal, those bits are no more than the true ones. If it is subnormal, lowering it gives zero. So
// the larger of the two is right.
INLINE f32v tiny_product(f32v value, f32v scale) {
    u32v size = as_bits(scale) & 0x7FFFFFFF;
    f32v factor = as_float(lifted(size) | (as_bits(scale) ^ size)), product = value * factor;
    f32v least = as_float((as_bits(product) & 0x80000000) | LIFTED_LEAST_NORMAL);
    u32v subnormal = as_bits(multiply_add_once(value, factor, least)) - LIFTED_LEAST_NORMAL;
    return as_float(max32(as_bits(product * 0x1p-24f), subnormal));
}

INLINE void scale_step(top_bytes values, step_scales scales, bool lifts, f32v *products) {
    if (lifts)
        EACH_QUARTER products[q] = tiny_product(quarter_of(values, q), scale_of_quarter(scales, q));
    else
        EACH_QUARTER products[q] = scaled_quarter(values, scales, q);
}

// These round to a float of 16 bits, and give it in the high half of each lane. They set the top
// bit of `overflows` if a finite value became Inf. For that they use the top bits of two
// differences: the size is below Inf, and above the largest float32 that rounds to a finite value.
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
    // 0x47800000 is 2^16, which becomes Inf, and 0x38800000 is 2^-14, the least normal float16.
    u32v limited = min32(size, splat32(0x47800000));
    u32v exponent = max32(limited & 0x7F800000, splat32(0x38800000)), power = exponent + (13 << 23);
    u32v significand = as_bits(as_float(limited) + as_float(power)) << 16;
    u32v nan = sign_mask32(0x7F800000 - size) & 0x02000000;
    return (((exponent - 0x38800000) << 3) + significand) | nan | (bits ^ size);
}

// Stores a step as float32 or, if `width` is 2, as the type that `round` gives.
INLINE void store_products(char *step, const f32v *quarters, size_t width, round_function *round,
                           u32v *overflows) {
    UNROLLED for (int part = 0; part < PARTS((int)width); part++) {
        if (width == 2) {
            u32v a = round(quarters[2 * part], overflows);
            u32v b = round(quarters[(2 * part + 1) % PARTS(4)], overflows);
            store16(step, part, split32(a, b, 1));
        } else {
            store32(step, part, as_bits(quarters[part]));
        }
    }
}

INLINE unsigned overflow_status(u32v overflows) {
    return any_above32(overflows, INT32_MAX) ? F8_OVERFLOW : 0;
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
        if (width < 8) {
            f32v quarters[4];
            scale_step(values, scales, scaled.lifts, quarters);
            store_products(products, quarters, width, round, &overflows);
        } else {
            UNROLLED for (int part = 0; part < PARTS(8); part++) {
                f64v value = widen_float32(quarter_of(values, part / 2), part % 2);
                f64v scale = widen_float32(scale_of_quarter(scales, part / 2), part % 2);
                store64(products, part, double_bits(value * scale));
            }
        }
        next_scales(&scales);
    }
    return overflow_status(overflows);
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

// Adds the dot products of `some` lines, from `first` on, to their results. `scales` follows the
// first of them, and the others are at the same offset from their own starts.
INLINE void dot_scaled_from(const f8_scaled_lines *lines, int first, int some, bool shared,
                            const char *vector, size_t count) {
    const f8_decoding decoding = lines->scaled.decoding;
    const char *const *codes = lines->codes + first, *const *starts = lines->scales + first;
    step_scales scales = first_scales(starts[0], shared, lines->scaled.sharing);
    f32v sums[DOTS_AT_ONCE][4] = {{(f32v){0}}};
    for (size_t i = 0; i < count; i += LANES, next_scales(&scales))
        UNROLLED for (int line = 0; line < some; line++) {
            step_scales own = scales;
            own.start = starts[line] + (scales.start - starts[0]);
            prefetch(codes[line] + i, some > 1 ? some * count : FETCH_AHEAD);
            top_bytes values = decode_step(&decoding, codes[line] + i);
            EACH_QUARTER sums[line][q] = multiply_add(
                scaled_quarter(values, own, q), as_float(load32(vector + 4 * i, q)), sums[line][q]);
        }
    UNROLLED for (int line = 0; line < some; line++) * lines->results[first + line] +=
        sum_of_quarters(sums[line]);
}

static unsigned dot_scaled(const void *parameters, char *const *operands, size_t count) {
    f8_scaled_lines line = {
        *(const f8_scaled *)parameters, 1, {operands[0]}, {operands[1]}, {(float *)operands[3]}};
    dot_scaled_from(&line, 0, 1, false, operands[2], count);
    return 0;
}

static unsigned dot_scaled_lines(const void *parameters, char *const *operands, size_t count) {
    const f8_scaled_lines *lines = parameters;
    int line = 0;
    for (; DOTS_AT_ONCE > 1 && line + DOTS_AT_ONCE <= lines->count; line += DOTS_AT_ONCE)
        dot_scaled_from(lines, line, DOTS_AT_ONCE, true, operands[0], count);
    for (; line < lines->count; line++)
        dot_scaled_from(lines, line, 1, true, operands[0], count);
    return 0;
}

INLINE void add_scaled_steps(const f8_weighted weighted, char *const *operands, size_t count,
                             bool shared) {
    const char *codes = operands[0], *sums = operands[2];
    step_scales scales = first_scales(operands[1], shared, weighted.scaled.sharing);
    char *results = operands[3];
    f32v weight = splat_float(weighted.weight);
    for (size_t i = 0; i < count; i += LANES, next_scales(&scales)) {
        prefetch(codes + i, FETCH_AHEAD);
        top_bytes values = decode_step(&weighted.scaled.decoding, codes + i);
        EACH_QUARTER {
            f32v sum = as_float(load32(sums + 4 * i, q));
            sum = multiply_add(scaled_quarter(values, scales, q), weight, sum);
            store32(results + 4 * i, q, as_bits(sum));
        }
    }
}

static unsigned add_scaled(const void *parameters, char *const *operands, size_t count) {
    const f8_weighted *weighted = parameters;
    if (weighted->scaled.sharing > 1)
        add_scaled_steps(*weighted, operands, count, true);
    else
        add_scaled_steps(*weighted, operands, count, false);
    return 0;
}
