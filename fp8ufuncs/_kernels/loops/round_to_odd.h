// Narrows floats to bfloat16 by rounding to odd: the value is cut short, and its last bit is set if
// any bit that was cut off was set. The result then lies on the same side of every fp8 value and
// tie as the original, so it rounds to the same code. A register holds twice as many of these as of
// float32.
#pragma once

#include "read.h"

// Each of these narrows half a step. It weaves two quarters, except for `narrow_bfloat16`, which
// only loads.
typedef u16v narrowing_function(const char *step, int half);

// The minimum of the low half and 1 is 1 if any of its bits is set.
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

// Returns a float32 that rounds to the same code as the float64. Finite values stay finite, and no
// value becomes zero. It works on the top 32 bits, rounded to odd, which have 20 bits of fraction.
INLINE u32v float32_from_float64(const char *step, int quarter) {
    u64v a = load64(step, 2 * quarter), b = load64(step, 2 * quarter + 1);
    u32v bits = split64(a, b, 1) | min32(split64(a, b, 0), splat32(1));
    u32v magnitude = bits & 0x7FFFFFFF;
    // Clamp to between 2^-128 and just under 2^128. The exponent field is one above float32's.
    u32v field = min32(subtract_or_zero32(magnitude, splat32(895 << 20)), splat32(0x0FFFFFFF));
    // Lower the field by one, or halve the bits of a value below 2^-126. That makes the binade of
    // 2^-127, the least that any format tells apart, a float32 subnormal.
    field -= min32((field + 1) >> 1, splat32(1 << 20));
    // Add 1 if a value other than zero has become zero.
    field += min32(magnitude, subtract_or_zero32(splat32(1), field));
    // Add 1 for Inf and 2 for NaN, which are the next two patterns after the clamp.
    field += min32(subtract_or_zero32(magnitude, splat32(0x7FEFFFFF)), splat32(2));
    return field << 3 | (bits & 0x80000000);
}

INLINE u16v narrow_float64(const char *step, int half) {
    return NARROW_QUARTERS(float32_from_float64, step, half);
}
