// Narrows each wide float to a bfloat16 by rounding to odd: the last bit records any bits cut off.
// That rounds to fp8 just as the original does, and fits twice as many values in a register.
#pragma once

#include "read.h"

// Each of these weaves two quarters, but for `narrow_bfloat16`, which only loads.
typedef u16v narrowing_function(const char *step, int half);

INLINE u16v round_to_odd(u32v a, u32v b) {
    return weave32(a, b, 1) | min16(weave32(a, b, 0), splat16(1));
}

// A macro, because at -Og GCC cannot inline through two function pointers.
#define NARROW_QUARTERS(read, step, half)                                                          \
    round_to_odd(read(step, 2 * (half)), read(step, 2 * (half) + 1))

INLINE u16v narrow_bfloat16(const char *step, int half) { return load16(step, half); }

INLINE u16v narrow_float32(const char *step, int half) {
    return NARROW_QUARTERS(read_float32, step, half);
}

INLINE u16v narrow_float16(const char *step, int half) {
    return NARROW_QUARTERS(read_float16, step, half);
}

// A float32 that rounds as the float64 does. Finite stays finite, and non-zero stays non-zero.
INLINE u32v float32_from_float64(const char *step, int quarter) {
    u64v a = load64(step, 2 * quarter), b = load64(step, 2 * quarter + 1);
    u32v bits = split64(a, b, 1) | min32(split64(a, b, 0), splat32(1));
    u32v magnitude = bits & 0x7FFFFFFF;
    // From 2^-128 to just under 2^128, with an exponent field one above float32's.
    u32v field = min32(subtract_or_zero32(magnitude, splat32(895 << 20)), splat32(0x0FFFFFFF));
    // The binade of 2^-127, the least that any format tells apart, is subnormal in float32.
    field -= min32((field + 1) >> 1, splat32(1 << 20));
    field += min32(magnitude, subtract_or_zero32(splat32(1), field));
    // One past the clamp is Inf, and two past it NaN.
    field += min32(subtract_or_zero32(magnitude, splat32(0x7FEFFFFF)), splat32(2));
    return field << 3 | (bits & 0x80000000);
}

INLINE u16v narrow_float64(const char *step, int half) {
    return NARROW_QUARTERS(float32_from_float64, step, half);
}
