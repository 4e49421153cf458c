// From each block's peak, which is its largest finite magnitude, to its scale.
#pragma once

#include <float.h>

#include "../read.h"

INLINE u32v nearest_scales(const f8_scale_rule *rule, u32v peaks) {
    f32v max_value = as_float(splat32(rule->max_value));
    // No type of scale has a least value below 2^-126, and subnormals are slow.
    peaks = max32(peaks, subtract_or_zero32(splat32(rule->max_value), splat32(126 << 23)));
    u32v scales = as_bits(as_float(peaks) / max_value);
    uint32_t ulp = 1u << rule->dropped_bits;
    if (rule->dropped_bits)
        scales = (scales + (ulp / 2 - 1) + (scales >> rule->dropped_bits & 1)) & (0 - ulp);
    // One ulp less where the peak would come back as Inf.
    u32v restored = as_bits(as_float(scales) * max_value), infinity = splat32(FLOAT32_INFINITY);
    return if_below32(restored, infinity, scales,
                      if_below32(scales, infinity, scales - ulp, scales));
}

INLINE u32v power_of_two_scales(const f8_scale_rule *rule, u32v peaks) {
    // Subnormal peaks get an exponent by becoming 2^32 times as large, and the rest get the same
    // lift. A multiplication would do, but Intel takes a hundred cycles for one of a subnormal.
    u32v lifted = as_bits(as_float((peaks & FLOAT32_FRACTION) | 33 << 23) - 0x1p-94f);
    lifted = if_below32(peaks, splat32(1 << 23), lifted, peaks + (32 << 23));
    // Rounding up adds 1 where the peak's fraction is past that of max_value.
    if (rule->upward)
        lifted += FLOAT32_FRACTION - (rule->max_value & FLOAT32_FRACTION);
    u32v field = subtract_or_zero32((lifted >> 23) + 127, splat32(32 + (rule->max_value >> 23)));
    return if_below32(peaks, splat32(FLOAT32_INFINITY), min32(field, splat32(255)) << 23, peaks);
}

INLINE u32v scales_for(const f8_scale_rule *rule, u32v peaks) {
    u32v scales =
        rule->dropped_bits == 23 ? power_of_two_scales(rule, peaks) : nearest_scales(rule, peaks);
    scales = if_below32(splat32(rule->largest), scales, splat32(FLOAT32_INFINITY),
                        max32(scales, splat32(rule->least)));
    return if_below32(splat32(0), peaks, scales, splat32(FLOAT32_ONE));
}

#define DEFINE_CHOOSER(type, width)                                                                \
    static unsigned choose_##type(const void *parameters, char *const *operands, size_t count) {   \
        const f8_scale_rule rule = *(const f8_scale_rule *)parameters;                             \
        for (size_t i = 0; i < count; i += LANES)                                                  \
            for (int quarter = 0; quarter < PARTS(4); quarter++)                                   \
                store32(operands[1] + 4 * i, quarter,                                              \
                        scales_for(&rule, read_##type(operands[0] + width * i, quarter)));         \
        return 0;                                                                                  \
    }
DEFINE_CHOOSER(float16, 2)
DEFINE_CHOOSER(bfloat16, 2)
DEFINE_CHOOSER(float32, 4)

// A power of two must see on which side of a float32 the peak lies, and no peak becomes zero.
INLINE uint32_t narrow_peak(const f8_scale_rule *rule, double peak) {
    if (peak > FLT_MAX)
        return FLOAT32_INFINITY;
    float nearest = (float)peak;
    uint32_t bits;
    memcpy(&bits, &nearest, sizeof bits);
    if (rule->dropped_bits == 23)
        bits += rule->upward ? nearest < peak : -(nearest > peak);
    return bits + (!bits && peak > 0);
}

static unsigned choose_float64(const void *parameters, char *const *operands, size_t count) {
    for (size_t i = 0; i < count; i++)
        ((uint32_t *)operands[1])[i] = narrow_peak(parameters, ((double *)operands[0])[i]);
    return choose_float32(parameters, (char *const[]){operands[1], operands[1]}, count);
}

// Writes each scale `length` times, but the first `skipped` times fewer. `count` is any number, and
// up to a vector more is written.
static unsigned spread(const void *parameters, char *const *operands, size_t count) {
    const f8_spreading spreading = *(const f8_spreading *)parameters;
    const char *scales = operands[0];
    char *copies = operands[1];
    for (size_t at = 0, end = spreading.length - spreading.skipped; at < count;
         at = end, end += spreading.length, scales += 4) {
        uint32_t scale;
        memcpy(&scale, scales, sizeof scale);
        for (size_t stop = end < count ? end : count; at < stop; at += sizeof(u32v) / 4)
            store32(copies + 4 * at, 0, splat32(scale));
    }
    return 0;
}
