// Converts any float or integer to any other, with one rounding. Every value takes a lane of 64
// bits, which is slow, so the usual conversions have kernels of their own in encode.h and
// shorten.h.
#pragma once

#include "lanes.h"

// Exponents are offset by this, to stay positive.
enum { EXPONENT_OFFSET = 2048 };

// A value's magnitude is significand * 2^exponent. The other fields are masks of all ones or all
// zeros.
typedef struct {
    u64v significand, exponent, negative, nonfinite, nan;
} unpacked;

INLINE u64v choose(u64v mask, u64v yes, u64v no) { return (yes & mask) | (no & ~mask); }
INLINE u64v by_sign(u64v negative, uint64_t plus, uint64_t minus) {
    return choose(negative, splat64(minus), splat64(plus));
}
INLINE u64v nonzero(u64v v) { return below64(splat64(0), v); }
INLINE u64v up_to_63(u64v v) { return min64(v, splat64(63)); }

INLINE unpacked unpack(const f8_source *source, u64v bits) {
    int unused = 64 - 8 * (int)source->width;
    uint64_t all_bits = UINT64_MAX >> unused;
    u64v negative = sign_mask64(bits << unused) & splat64(source->is_signed ? UINT64_MAX : 0);
    if (!source->infinity)
        return (unpacked){((bits ^ negative) - negative) & all_bits, splat64(EXPONENT_OFFSET),
                          negative, splat64(0), splat64(0)};
    u64v magnitude = bits & all_bits >> 1, infinity = splat64(source->infinity);
    u64v binade = max64(magnitude >> source->mantissa_bits, splat64(1)) - 1;
    return (unpacked){magnitude - (binade << source->mantissa_bits),
                      binade + (uint64_t)(EXPONENT_OFFSET + source->unit_exponent), negative,
                      ~below64(magnitude, infinity), below64(infinity, magnitude)};
}

// Returns the exponent of the value's highest bit. For n below 2^52, the float64 2^52 + n has n as
// its mantissa. Subtracting 2^52 from it is exact, and leaves log2(n) in the exponent field. A
// larger significand first loses 12 bits, and the lowest bit is set so that n is never zero.
INLINE u64v leading_exponent(unpacked value) {
    u64v cut = nonzero(value.significand >> 52) & 12;
    u64v bits = value.significand >> cut | 0x4330000000000001;
    return (double_bits(as_double(bits) - 0x1p52) >> 52) - 1023 + cut + value.exponent;
}

// Rounds the magnitude to a multiple of 2^unit, and returns the multiplier. The bits that are lost
// form a fraction of 63 bits. Each rounding mode adds its own number to that fraction, and the
// result goes up if the sum carries.
INLINE u64v round_to_unit(int rounding, unpacked value, u64v unit, u64v noise) {
    const uint64_t half = 1ull << 62, almost_one = 2 * half - 1;
    u64v larger = max64(unit, value.exponent);
    u64v dropped = larger - value.exponent, seen = up_to_63(dropped);
    u64v aligned = value.significand >> up_to_63(dropped - seen);
    u64v whole = aligned >> seen << up_to_63(larger - unit);
    u64v inexact = nonzero(dropped - seen) & nonzero(value.significand) & 1;
    u64v fraction = (aligned << (63 - seen) & almost_one) | inexact;
    switch (rounding) {
    case F8_NEAREST_EVEN: fraction += half - 1 + (whole & 1); break;
    case F8_NEAREST_AWAY: fraction += half; break;
    case F8_TOWARD_POSITIVE: fraction += ~value.negative & almost_one; break;
    case F8_TOWARD_NEGATIVE: fraction += value.negative & almost_one; break;
    case F8_STOCHASTIC: fraction += noise >> 1 << 32; break;
    }
    return whole + (fraction >> 63);
}

// Replaces the magnitudes of Inf, NaN and values that are too large, and adds to the status.
INLINE u64v with_specials(const f8_result *result, unpacked value, u64v magnitude, u64v too_large,
                          u64v *status) {
    u64v negative = value.negative;
    u64v largest = by_sign(negative, result->largest[0], result->largest[1]);
    too_large |= below64(largest, magnitude);
    u64v special =
        choose(value.nonfinite, by_sign(negative, result->infinite[0], result->infinite[1]),
               by_sign(negative, result->too_large[0], result->too_large[1]));
    u64v report = choose(
        value.nonfinite, splat64(result->infinite_status),
        too_large & by_sign(negative, result->too_large_status[0], result->too_large_status[1]));
    *status |= choose(value.nan, splat64(result->nan_status), report);
    return choose(value.nan, splat64(result->nan),
                  choose(too_large | value.nonfinite, special, magnitude));
}

INLINE u64v finish_integer(const f8_result *result, unpacked value, u64v leading, u64v magnitude,
                           u64v *status) {
    u64v past_64_bits = below64(splat64(EXPONENT_OFFSET + 63), leading);
    magnitude = with_specials(result, value, magnitude, past_64_bits, status);
    return (magnitude ^ value.negative) - value.negative;
}

// Returns the exponent of the result's last place.
INLINE u64v unit_for(const f8_result *result, u64v leading) {
    u64v least = splat64(EXPONENT_OFFSET + result->unit_exponent);
    return result->is_float ? max64(leading - (uint64_t)result->mantissa_bits, least) : least;
}

INLINE u64v finish_float(const f8_result *result, unpacked value, u64v leading, u64v magnitude,
                         u64v *status) {
    u64v binade = unit_for(result, leading) - (uint64_t)(EXPONENT_OFFSET + result->unit_exponent);
    // A normal magnitude has its leading 1, which adds the last 1 to the exponent field.
    magnitude += binade << result->mantissa_bits & nonzero(value.significand);
    if (result->powers_of_two) {
        u64v not_positive = (value.negative | ~nonzero(value.significand)) & ~value.nan;
        *status |= not_positive & F8_INVALID;
        value.nan |= not_positive;
        return with_specials(result, value, max64(magnitude, splat64(1)) - 1, splat64(0), status);
    }
    magnitude = with_specials(result, value, magnitude, splat64(0), status);
    if (result->narrow_sign) // as in `with_signs`
        return magnitude ^ (value.negative & result->narrow_sign);
    u64v takes_sign = nonzero(magnitude | splat64(result->signed_zero)) & value.negative;
    return magnitude | (takes_sign & (uint64_t)1 << (8 * result->width - 1));
}

typedef struct {
    u64v parts[8];
} wide_step;

INLINE wide_step load_wide(const char *step, size_t width) {
    wide_step wide;
    for (int part = 0; part < PARTS(8); part++) {
        u16v sixteen = width == 1   ? join8(to_packed_order(load8(step, 0)), splat8(0), part / 4)
                       : width == 2 ? load16(step, part / 4)
                                    : splat16(0);
        u32v thirty_two =
            width == 4 ? load32(step, part / 2) : join16(sixteen, splat16(0), part / 2 % 2);
        wide.parts[part] =
            width == 8 ? load64(step, part) : join32(thirty_two, splat32(0), part % 2);
    }
    return wide;
}

INLINE u32v low_32(const wide_step *wide, int quarter) {
    return split64(wide->parts[2 * quarter % PARTS(8)], wide->parts[(2 * quarter + 1) % PARTS(8)],
                   0);
}

INLINE u16v low_16(const wide_step *wide, int half) {
    return split32(low_32(wide, 2 * half), low_32(wide, 2 * half + 1), 0);
}

INLINE void store_wide(char *step, const wide_step *wide, size_t width) {
    for (int part = 0; part < (int)PARTS(width); part++) {
        if (width == 8)
            store64(step, part, wide->parts[part]);
        else if (width == 4)
            store32(step, part, low_32(wide, part));
        else if (width == 2)
            store16(step, part, low_16(wide, part));
        else
            store8(step, 0,
                   to_memory_order(clamp_unsigned(low_16(wide, 0) & 0xFF, low_16(wide, 1) & 0xFF)));
    }
}

static unsigned convert(const void *parameters, char *const *operands, size_t count) {
    const f8_any_conversion conversion = *(const f8_any_conversion *)parameters;
    const f8_result *result = &conversion.result;
    bool stochastic = conversion.rounding == F8_STOCHASTIC;
    u64v status = splat64(0);
    wide_step noise = {{splat64(0)}};
    for (size_t i = 0; i < count; i += LANES) {
        wide_step wide =
            load_wide(operands[0] + i * conversion.source.width, conversion.source.width);
        if (stochastic)
            noise = load_wide(operands[1] + 4 * i, 4);
        // This goes in stages, because one part's whole chain of operations is too long for a CPU
        // to overlap it with the next part's.
        unpacked values[8];
        u64v leading[8];
        for (int p = 0; p < PARTS(8); p++) {
            values[p] = unpack(&conversion.source, wide.parts[p]);
            leading[p] = leading_exponent(values[p]);
        }
        for (int p = 0; p < PARTS(8); p++)
            wide.parts[p] = round_to_unit(conversion.rounding, values[p],
                                          unit_for(result, leading[p]), noise.parts[p]);
        for (int p = 0; p < PARTS(8); p++)
            wide.parts[p] =
                result->is_float
                    ? finish_float(result, values[p], leading[p], wide.parts[p], &status)
                    : finish_integer(result, values[p], leading[p], wide.parts[p], &status);
        store_wide(operands[1 + stochastic] + i * result->width, &wide, result->width);
    }
    return or_of_lanes((u8v)status);
}
