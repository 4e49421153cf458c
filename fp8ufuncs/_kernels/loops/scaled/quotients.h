// Divides values by float32 scales, or multiplies them by factors. Division leaves the memory idle,
// so these loops prefetch the values that will be measured next.
#pragma once

#include "../read.h"
#include "step_scales.h"

// Prefetches two steps: one that is `ahead`, and one that will soon be divided. A block too large
// for the L1 cache has left it since it was measured.
INLINE void prefetch_two_steps(const char *step, size_t width, size_t ahead) {
    for (size_t line = 0; line < LANES * width; line += 64) {
        prefetch(step, FETCH_AHEAD / 4 + line);
        prefetch_for_later(step, ahead + line);
    }
}

// Gives a step's quotients, with the values' signs. A finite value may give Inf, and so may a NaN
// if the call `lifts`. `keep_kinds` mends both.
INLINE void divide_step(read_function *read, bool unweaves, const char *values, step_scales scales,
                        bool lifts, bool multiplies, u32v *quotients) {
    u32v bits[4];
    EACH_QUARTER bits[q] = unweaves ? unweave_bfloat16(values, q) : read(values, q);
    if (lifts) {
        EACH_QUARTER {
            u32v size = min32(bits[q] & 0x7FFFFFFF, splat32(FLOAT32_INFINITY - LIFT));
            u32v scale = as_bits(scale_of_quarter(scales, q));
            f32v result = multiplies ? as_float(lifted(size)) * as_float(scale - LIFT)
                                     : as_float(lifted(size)) / as_float(lifted(scale));
            quotients[q] = as_bits(result) | (bits[q] & 0x80000000);
        }
    } else if (multiplies) {
        EACH_QUARTER quotients[q] = as_bits(as_float(bits[q]) * scale_of_quarter(scales, q));
    } else {
        EACH_QUARTER quotients[q] = as_bits(as_float(bits[q]) / scale_of_quarter(scales, q));
    }
}

// Makes each quotient finite, Inf or NaN as its value is.
INLINE void keep_kinds(read_function *read, const char *values, u32v *quotients) {
    EACH_QUARTER {
        u32v bits = read(values, q), largest = splat32(FLOAT32_INFINITY - 1);
        u32v finite = min32(quotients[q] & 0x7FFFFFFF, largest) | (bits & 0x80000000);
        quotients[q] = if_below32(largest, bits & 0x7FFFFFFF, bits, finite);
    }
}

INLINE unsigned divide_all(const f8_division *division, char *const *operands, size_t count,
                           read_function *read, size_t width) {
    const char *values = operands[0], *scales = operands[1];
    char *results = operands[2];
    size_t ahead = division->ahead;
    bool lifts = division->lifts, multiplies = division->multiplies;
    for (size_t i = 0; i < count; i += LANES) {
        prefetch_two_steps(values + width * i, width, ahead);
        u32v quotients[4];
        divide_step(read, false, values + width * i, (step_scales){.start = scales + 4 * i}, lifts,
                    multiplies, quotients);
        keep_kinds(read, values + width * i, quotients);
        EACH_QUARTER store32(results + 4 * i, q, quotients[q]);
    }
    return 0;
}

#define DEFINE_DIVIDER(type, width)                                                                \
    static unsigned divide_##type(const void *parameters, char *const *operands, size_t count) {   \
        return divide_all(parameters, operands, count, read_##type, width);                        \
    }
DEFINE_DIVIDER(float16, 2)
DEFINE_DIVIDER(bfloat16, 2)
DEFINE_DIVIDER(float32, 4)

INLINE void divide_doubles(size_t ahead, char *const *operands, size_t count, bool multiplies) {
    const char *values = operands[0], *scales = operands[1];
    char *quotients = operands[2];
    for (size_t i = 0; i < count; i += LANES)
        for (int part = 0; part < PARTS(8); part++) {
            prefetch_for_later(values + 8 * i, ahead + part * LANES);
            u64v bits = load64(values + 8 * i, part), size = bits & INT64_MAX;
            f64v scale = widen_float32(as_float(load32(scales + 4 * i, part / 2)), part % 2);
            u64v limit = max64(size, splat64(0x7FEFFFFFFFFFFFFF));
            // Factors imitate kernels that work in float32 throughout.
            f64v result = multiplies ? round_to_float32(round_to_float32(as_double(size)) * scale)
                                     : as_double(size) / scale;
            store64(quotients + 8 * i, part, min64(double_bits(result), limit) | (bits ^ size));
        }
}

static unsigned divide_float64(const void *parameters, char *const *operands, size_t count) {
    const f8_division *division = parameters;
    if (division->multiplies)
        divide_doubles(division->ahead, operands, count, true);
    else
        divide_doubles(division->ahead, operands, count, false);
    return 0;
}
