// Turns each block's peak into its scale, by an f8_scale_rule. Peaks and scales are held as the
// bits of float32 values.
#pragma once

#include <float.h>
#include <math.h>

#include "../read.h"

// Usual scales are from 2^-100 to 2^100. With any other, a subnormal or an overflow may matter.
enum { LEAST_USUAL_SCALE = (127 - 100) << 23, LARGEST_USUAL_SCALE = (127 + 100) << 23 };

// Rounds to the nearest even value of the scales' type.
INLINE u32v rounded_scales(const f8_scale_rule *rule, u32v scales) {
    uint32_t ulp = 1u << rule->dropped_bits;
    if (!rule->dropped_bits)
        return scales;
    return (scales + (ulp / 2 - 1) + (scales >> rule->dropped_bits & 1)) & (0 - ulp);
}

// Kernels take each scale times the tensor scale, if there is one.
INLINE u32v both_levels(const f8_scale_rule *rule, u32v scales) {
    f32v tensor_scale = as_float(splat32(rule->tensor_scale));
    return rule->tensor_scale ? as_bits(as_float(scales) * tensor_scale) : scales;
}

// Undoes `both_levels`, once the result is rounded to the scales' type.
INLINE u32v first_level(const f8_scale_rule *rule, u32v scales) {
    f32v tensor_scale = as_float(splat32(rule->tensor_scale));
    return rule->tensor_scale ? as_bits(as_float(scales) / tensor_scale) : scales;
}

INLINE u32v two_level_scales(const f8_scale_rule *rule, u32v peaks) {
    f32v reach = as_float(both_levels(rule, splat32(rule->max_value)));
    u32v scales = as_bits(as_float(peaks) / reach);
    scales =
        rounded_scales(rule, min32(max32(scales, splat32(rule->least)), splat32(rule->largest)));
    scales = both_levels(rule, if_below32(splat32(0), peaks, scales, splat32(FLOAT32_ONE)));
    return if_below32(peaks, splat32(FLOAT32_INFINITY), scales, splat32(FLOAT32_INFINITY));
}

// The three orders of operations differ only in the last bits of their results.
INLINE f32v peaks_over_max_value(const f8_scale_rule *rule, f32v peaks, f32v max_value) {
    if (rule->inverts_factor)
        return 1 / (max_value / peaks);
    return rule->inverts_max_value ? peaks * (1 / max_value) : peaks / max_value;
}

INLINE u32v nearest_scales(const f8_scale_rule *rule, u32v peaks) {
    f32v max_value = as_float(splat32(rule->max_value));
    // Raise the peak so that the scale is about 2^-126 or more. Subnormals are slow, and a
    // smaller scale would be raised to the least one anyway.
    peaks = max32(peaks, subtract_or_zero32(splat32(rule->max_value), splat32(126 << 23)));
    u32v scales =
        rounded_scales(rule, as_bits(peaks_over_max_value(rule, as_float(peaks), max_value)));
    uint32_t ulp = 1u << rule->dropped_bits;
    // Take one step down where max_value times the scale, which restores the peak, would be Inf.
    u32v restored = as_bits(as_float(scales) * max_value), infinity = splat32(FLOAT32_INFINITY);
    return if_below32(restored, infinity, scales,
                      if_below32(scales, infinity, scales - ulp, scales));
}

INLINE u32v power_of_two_scales(const f8_scale_rule *rule, u32v peaks) {
    // Every peak is multiplied by 2^32, so that subnormals get an exponent. A subnormal's fraction
    // is put under the exponent of 2^-94, and that leading 1 is subtracted again. A multiplication
    // would do, but Intel takes a hundred cycles to multiply a subnormal.
    u32v lifted = as_bits(as_float((peaks & FLOAT32_FRACTION) | 33 << 23) - 0x1p-94f);
    lifted = if_below32(peaks, splat32(1 << 23), lifted, peaks + (32 << 23));
    // To round up, this carries into the exponent where the peak's fraction is past max_value's.
    if (rule->upward)
        lifted += FLOAT32_FRACTION - (rule->max_value & FLOAT32_FRACTION);
    lifted += rule->half_step;
    u32v field = subtract_or_zero32((lifted >> 23) + 127, splat32(32 + (rule->max_value >> 23)));
    return if_below32(peaks, splat32(FLOAT32_INFINITY), min32(field, splat32(255)) << 23, peaks);
}

INLINE u32v one_level_scales(const f8_scale_rule *rule, u32v peaks) {
    u32v scales =
        rule->dropped_bits == 23 ? power_of_two_scales(rule, peaks) : nearest_scales(rule, peaks);
    scales = if_below32(splat32(rule->largest), scales, splat32(FLOAT32_INFINITY),
                        max32(scales, splat32(rule->least)));
    return if_below32(splat32(0), peaks, scales, splat32(FLOAT32_ONE));
}

// Returns the factors that values are multiplied by. A scale that was raised to the least one, or
// that belongs to a block of zeros, no longer follows from its peak, so its factor is always 1 /
// scale.
INLINE u32v factors_of(const f8_scale_rule *rule, u32v peaks, u32v scales) {
    u32v zero = splat32(0), dividends = splat32(FLOAT32_ONE), divisors = scales;
    if (rule->factor_from_peak) {
        u32v usual = if_below32(splat32(rule->least), scales, peaks, zero);
        dividends = if_below32(zero, usual, splat32(rule->max_value), dividends);
        divisors = if_below32(zero, usual, peaks, divisors);
    }
    return as_bits(as_float(dividends) / as_float(divisors));
}

INLINE void choose_by(const f8_scale_rule *rule, const char *peaks, char *scales, size_t count,
                      read_function *read, size_t width, bool has_two_levels) {
    u32v least_spoiling = splat32(FLOAT32_INFINITY + !rule->spoils);
    for (size_t i = 0; i < count; i += LANES)
        for (int quarter = 0; quarter < PARTS(4); quarter++) {
            u32v peak = max32(read(peaks + width * i, quarter), splat32(rule->least_peak));
            u32v scale =
                has_two_levels ? two_level_scales(rule, peak) : one_level_scales(rule, peak);
            if (rule->gives_factors)
                scale = factors_of(rule, peak, scale);
            store32(scales + 4 * i, quarter,
                    if_below32(peak, least_spoiling, scale, splat32(FLOAT32_NAN)));
        }
}

INLINE unsigned choose_all(f8_scale_rule rule, char *const *operands, size_t count,
                           read_function *read, size_t width) {
    if (rule.least_peak || rule.multiplies) {
        choose_by(&rule, operands[0], operands[1], count, read, width, rule.tensor_scale);
        return 0;
    }
    // These are false already, but saying so lets compilers drop their tests from the usual loops.
    rule.least_peak = rule.inverts_factor = rule.inverts_max_value = rule.gives_factors = false;
    if (rule.tensor_scale)
        choose_by(&rule, operands[0], operands[1], count, read, width, true);
    else
        choose_by(&rule, operands[0], operands[1], count, read, width, false);
    return 0;
}

#define DEFINE_CHOOSER(type, width)                                                                \
    static unsigned choose_##type(const void *parameters, char *const *operands, size_t count) {   \
        return choose_all(*(const f8_scale_rule *)parameters, operands, count, read_##type,        \
                          width);                                                                  \
    }
DEFINE_CHOOSER(float16, 2)
DEFINE_CHOOSER(bfloat16, 2)
DEFINE_CHOOSER(float32, 4)

// Rounds a float64 peak to float32. For a scale that is a power of two, it rounds in the rule's
// direction, so that the peak cannot cross a boundary between scales. No peak becomes zero.
INLINE uint32_t narrow_peak(const f8_scale_rule *rule, double peak) {
    if (!isfinite(peak))
        return FLOAT32_NAN;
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
    f8_scale_rule rule = *(const f8_scale_rule *)parameters;
    rule.spoils = false; // Inf now stands for a finite peak that is too large
    return choose_float32(&rule, (char *const[]){operands[1], operands[1]}, count);
}

// Writes `count` scales, one for each item: `length` copies of each block's scale, but `skipped`
// fewer of the first. `count` may be any number, and up to a vector more than that is written.
static unsigned spread(const void *parameters, char *const *operands, size_t count) {
    const f8_spreading spreading = *(const f8_spreading *)parameters;
    const char *scales = operands[0];
    char *copies = operands[1];
    for (size_t at = 0, end = spreading.length - spreading.skipped; at < count;
         at = end, end += spreading.length, scales += 4) {
        uint32_t scale;
        memcpy(&scale, scales, sizeof scale);
        for (size_t stop = end < count ? end : count; at < stop; at += WORDS)
            store32(copies + 4 * at, 0, splat32(scale));
    }
    return 0;
}
