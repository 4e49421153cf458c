// From values to each block's peak, which is its largest finite magnitude, and on to its scale.
#pragma once

#include <float.h>

#include "read.h"

// Magnitudes order as integers, so peaks keep the type of the values.
#define DEFINE_MEASURE(n)                                                                          \
    INLINE u##n##v finite_magnitudes##n(const char *values, u##n##v infinity) {                    \
        u##n##v magnitudes = load##n(values, 0) & (UINT##n##_MAX >> 1);                            \
        return magnitudes & sign_mask##n(magnitudes - infinity);                                   \
    }                                                                                              \
                                                                                                   \
    INLINE uint##n##_t highest##n(const char *values, size_t bytes, uint##n##_t infinity,          \
                                  bool only_finite) {                                              \
        uint##n##_t lanes[sizeof(u##n##v) / (n / 8)], peak = 0;                                    \
        /* The last vector may overlap the one before, which changes no maximum. */                \
        u##n##v peaks = finite_magnitudes##n(values + bytes - sizeof lanes, splat##n(infinity));   \
        for (size_t at = 0; at + sizeof lanes < bytes; at += sizeof lanes)                         \
            peaks =                                                                                \
                max##n(peaks, only_finite ? finite_magnitudes##n(values + at, splat##n(infinity))  \
                                          : load##n(values + at, 0) & (UINT##n##_MAX >> 1));       \
        memcpy(lanes, &peaks, sizeof lanes);                                                       \
        for (size_t i = 0; i < sizeof lanes / (n / 8); i++)                                        \
            peak = lanes[i] > peak ? lanes[i] : peak;                                              \
        return peak;                                                                               \
    }                                                                                              \
                                                                                                   \
    INLINE uint##n##_t peak_of##n(const char *values, size_t bytes, uint##n##_t infinity) {        \
        /* Looking for Inf and NaN would double the time of a long block, and most have none. */   \
        uint##n##_t peak = bytes >= 512 ? highest##n(values, bytes, infinity, false) : infinity;   \
        if (peak < infinity)                                                                       \
            return peak;                                                                           \
        if (bytes >= sizeof(u##n##v))                                                              \
            return highest##n(values, bytes, infinity, true);                                      \
        peak = 0;                                                                                  \
        for (size_t at = 0; at < bytes; at += n / 8) {                                             \
            uint##n##_t magnitude;                                                                 \
            memcpy(&magnitude, values + at, n / 8);                                                \
            magnitude &= UINT##n##_MAX >> 1;                                                       \
            peak = magnitude < infinity && magnitude > peak ? magnitude : peak;                    \
        }                                                                                          \
        return peak;                                                                               \
    }                                                                                              \
                                                                                                   \
    static unsigned measure##n(const void *parameters, char *const *operands, size_t count) {      \
        const f8_blocks blocks = *(const f8_blocks *)parameters;                                   \
        const char *values = operands[0];                                                          \
        uint##n##_t *peaks = (uint##n##_t *)operands[1];                                           \
        size_t at = 0, end = count * (n / 8), step = blocks.length * (n / 8);                      \
        for (; blocks.length == 1 && at + sizeof(u##n##v) <= end; at += sizeof(u##n##v)) {         \
            u##n##v found = finite_magnitudes##n(values + at, splat##n(blocks.infinity));          \
            store##n((char *)peaks, 0, max##n(load##n((char *)peaks, 0), found));                  \
            peaks += sizeof found / (n / 8);                                                       \
        }                                                                                          \
        for (; at < end; at += step, peaks++) {                                                    \
            for (size_t line = 0; step <= 1024 && line < step; line += 64)                         \
                prefetch(values + at, FETCH_AHEAD + line);                                         \
            size_t bytes = end - at < step ? end - at : step;                                      \
            uint##n##_t peak = peak_of##n(values + at, bytes, (uint##n##_t)blocks.infinity);       \
            *peaks = peak > *peaks ? peak : *peaks;                                                \
        }                                                                                          \
        return 0;                                                                                  \
    }
DEFINE_MEASURE(16)
DEFINE_MEASURE(32)
DEFINE_MEASURE(64)

enum { FLOAT32_ONE = 0x3F800000, FLOAT32_INFINITY = 0x7F800000, FLOAT32_FRACTION = 0x7FFFFF };

// `yes` where a < b, both being below 2^31.
INLINE u32v if_below32(u32v a, u32v b, u32v yes, u32v no) {
    return no ^ (sign_mask32(a - b) & (yes ^ no));
}

INLINE u32v nearest_scales(const f8_scale_rule *rule, u32v peaks) {
    f32v max_value = as_float(splat32(rule->max_value));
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
