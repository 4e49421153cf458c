// The scales of a step: one for each item, unless they share one.
#pragma once

#include "lanes.h"

typedef struct {
    const char *start;
    bool shared;
} step_scales;

INLINE f32v scale_of_quarter(step_scales scales, int quarter) {
    uint32_t first;
    memcpy(&first, scales.start, sizeof first);
    return as_float(scales.shared ? splat32(first) : load32(scales.start, quarter));
}

// `used` counts the items that have had the shared scale.
INLINE void next_scales(step_scales *scales, size_t *used, size_t sharing) {
    if (!scales->shared)
        scales->start += 4 * LANES;
    else if ((*used += LANES) == sharing)
        scales->start += 4, *used = 0;
}
