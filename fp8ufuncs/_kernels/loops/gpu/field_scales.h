// Multiplies and divides by gfx950's scales. These are float32 values of which only the exponent
// field counts: the field 0 means 2^-127, and 255 means NaN. No floating-point mode changes a
// result, and no flag is raised.
#pragma once

#include "packed.h"

// Returns a float32 that every format rounds as it would the exact quotient. A NaN has the sign of
// `bits`.
INLINE u32v quotient_by_field(u32v bits, u32v field) {
    u32v magnitude = bits & INT32_MAX, least_normal = splat32(1 << 23);
    u32v is_subnormal = sign_mask32(magnitude - least_normal);
    // A subnormal's bits are a whole number of 2^-149, so converting that number normalises it.
    u32v normal = if_below32(magnitude, least_normal, as_bits(to_float32(magnitude)), magnitude);
    u32v exponent = subtract_or_zero32((normal >> 23) + 127, field + (is_subnormal & 149));
    u32v quotient = min32(exponent, splat32(254)) << 23 | (normal & FLOAT32_FRACTION);
    // Inf and NaN, from the value or from the scale, are larger than any finite quotient.
    u32v special = magnitude & sign_mask32(FLOAT32_INFINITY - 1 - magnitude);
    return max32(max32(quotient, special), sign_mask32(254 - field) >> 1) | (bits & ~INT32_MAX);
}

// Multiplies a code's value by a scale. The value has so few bits that the product is exact, even
// as a subnormal.
INLINE u32v product_by_field(u32v bits, u32v field) {
    u32v magnitude = bits & INT32_MAX, exponent = (magnitude >> 23) + field; // biased twice
    u32v significand = (magnitude & FLOAT32_FRACTION) | 1 << 23;
    u32v shift = min32(subtract_or_zero32(splat32(128), exponent), splat32(31));
    // The significand's leading 1 adds the last 1 to the exponent field.
    u32v product = (subtract_or_zero32(exponent, splat32(128)) << 23) + (significand >> shift);
    product = min32(product, splat32(FLOAT32_INFINITY));
    // Zero, Inf and NaN stay as they are.
    product =
        if_below32((magnitude - 1) & INT32_MAX, splat32(FLOAT32_INFINITY - 1), product, magnitude);
    return max32(product, sign_mask32(254 - field) & FLOAT32_NAN) | (bits & ~INT32_MAX);
}

// A step's scales, as the bits of their powers of two. With usual ones, no code's product is
// subnormal or overflows, and no subnormal's quotient can round up to a code.
typedef struct {
    u32v powers[4];
    bool are_usual;
} field_scales;

INLINE field_scales field_scales_of(const u32v *bits) {
    enum { LEAST = 48 << 23, BEYOND = 232 << 23 };
    field_scales scales;
    u32v farthest = splat32(0);
    EACH_QUARTER {
        scales.powers[q] = bits[q] & FLOAT32_INFINITY;
        farthest = max32(farthest, scales.powers[q] - LEAST);
    }
    scales.are_usual = !any_above32(farthest, BEYOND - LEAST - 1);
    return scales;
}

INLINE field_scales load_field_scales(const char *step) {
    u32v bits[4];
    EACH_QUARTER bits[q] = load32(step, q);
    return field_scales_of(bits);
}

INLINE void store_by_fields(char *values, top_bytes decoded, const field_scales *scales) {
    if (scales->are_usual)
        EACH_QUARTER store32(values, q,
                             as_bits(quarter_of(decoded, q) * as_float(scales->powers[q])));
    else
        EACH_QUARTER store32(
            values, q, product_by_field(as_bits(quarter_of(decoded, q)), scales->powers[q] >> 23));
}

// Room for a step of words, since the functions of packed.h read their values from memory.
typedef struct {
    _Alignas(LANES > 4 ? LANES : 4) char bytes[4 * LANES];
} words_step;

// A quicker `quotient_by_field` for a finite value and a usual scale, which only subtracts
// exponents.
INLINE u32v usual_quotient(u32v bits, u32v power) {
    u32v magnitude = bits & INT32_MAX,
         quotient = subtract_or_zero32(magnitude + FLOAT32_ONE, power);
    return min32(quotient, splat32(FLOAT32_INFINITY - 1)) | (bits ^ magnitude);
}

INLINE u8v codes_of_quotients(const f8_encoding *encoding, const char *values, bool has_seeds,
                              const char *seeds, const field_scales *scales, nan_rule nan) {
    words_step x;
    if (scales->are_usual & are_finite(values)) {
        EACH_QUARTER store32(x.bytes, q, usual_quotient(load32(values, q), scales->powers[q]));
        return has_seeds ? stochastic_codes(encoding, x.bytes, seeds, ALL_FINITE)
                         : nearest_codes(encoding, x.bytes, ALL_FINITE);
    }
    EACH_QUARTER store32(x.bytes, q, quotient_by_field(load32(values, q), scales->powers[q] >> 23));
    return has_seeds ? stochastic_codes(encoding, x.bytes, seeds, nan)
                     : nearest_codes(encoding, x.bytes, nan);
}
