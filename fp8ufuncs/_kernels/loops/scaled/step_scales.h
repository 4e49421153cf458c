// The scales of a step: one for each item, unless they share one.
#pragma once

#include "../lanes.h"

typedef struct {
    const char *start;
    bool shared;
    size_t sharing, used; // items that have one scale, and that have had this one
    size_t second_half;   // the offset of its scale, which differs in MX blocks of half a step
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

enum { LIFT = 24 << 23, LIFTED_LEAST_NORMAL = 25 << 23 }; // which leaves no number subnormal

// A magnitude below 2^104 times 2^24. Raising the exponent alone would give a subnormal a
// leading 1.
INLINE u32v lifted(u32v size) {
    f32v raised = as_float(size + LIFT), excess = as_float(splat32(LIFTED_LEAST_NORMAL));
    return min32(
        as_bits(raised),
        as_bits(multiply_add(raised, as_float(splat32(FLOAT32_ONE + (1 << 23))), -excess)));
}
