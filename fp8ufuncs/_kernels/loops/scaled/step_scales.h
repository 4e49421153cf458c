// Keeps track of the scales as a kernel goes from step to step. Either each item has its own, or
// many items share one.
#pragma once

#include "../lanes.h"

typedef struct {
    const char *start;
    bool shared;
    size_t sharing, used; // how many items share a scale, and how many have had this one
    size_t second_half; // the offset of the second half's scale: 4 if a block is half a step, or 0
} step_scales;

INLINE step_scales first_scales(const char *start, bool shared, size_t sharing) {
    return (step_scales){start, shared, sharing, 0, shared && sharing < LANES ? 4 : 0};
}

INLINE uint32_t shared_scale(step_scales scales, int half) {
    uint32_t bits;
    memcpy(&bits, scales.start + half * scales.second_half, sizeof bits);
    return bits;
}

INLINE f32v scale_of_quarter(step_scales scales, int quarter) {
    return as_float(scales.shared ? splat32(shared_scale(scales, quarter / 2))
                                  : load32(scales.start, quarter));
}

INLINE void next_scales(step_scales *scales) {
    if (!scales->shared)
        scales->start += 4 * LANES;
    else if ((scales->used += LANES) >= scales->sharing)
        scales->start += 4 + scales->second_half, scales->used = 0;
}

// Lifting multiplies by 2^24, which makes every subnormal normal. See subnormals.h.
enum { LIFT = 24 << 23, LIFTED_LEAST_NORMAL = 25 << 23 };

// Returns a magnitude below 2^104 times 2^24, without any operation on a subnormal. Raising the
// exponent field is right for a normal number, but gives a subnormal a false leading 1. Doubling
// that and subtracting the lifted least normal number is right for a subnormal, and never too small
// for a normal number. So the smaller of the two is right.
INLINE u32v lifted(u32v size) {
    f32v raised = as_float(size + LIFT), excess = as_float(splat32(LIFTED_LEAST_NORMAL));
    return min32(
        as_bits(raised),
        as_bits(multiply_add(raised, as_float(splat32(FLOAT32_ONE + (1 << 23))), -excess)));
}
