// Each of these reads a quarter of a step of floats, and gives the bits of their float32 values.
#pragma once

#include "lanes.h"

typedef u32v read_function(const char *step, int quarter);

INLINE u32v read_float32(const char *step, int quarter) { return load32(step, quarter); }

INLINE u32v read_bfloat16(const char *step, int quarter) {
    return join16(splat16(0), load16(step, quarter / 2), quarter % 2);
}

// This is cheaper than `read_bfloat16`, but gives the even or the odd items of a half.
INLINE u32v unweave_bfloat16(const char *step, int quarter) {
    return unweave16(load16(step, quarter / 2), quarter % 2);
}

INLINE u32v read_float16(const char *step, int quarter) {
    u16v bits = load16(step, quarter / 2);
    // Widening a signalling NaN would raise the CPU's invalid flag, so each NaN is made quiet.
    u16v is_nan = min16(subtract_or_zero16(bits & 0x7FFF, splat16(0x7C00)), splat16(1));
    return widen_float16(bits | is_nan << 9, quarter % 2);
}
