// Wide floats to codes. No step branches on the data, so speed does not depend on the values.
// `a` and `b` are the two halves of a step, folded. Bytes are in packed order until they are
// stored.
#pragma once

#include "fold.h"

// F8_TOO_LARGE for every finite value, else F8_INFINITE or F8_NAN.
INLINE u8v special_kinds(u16v a, u16v b) {
    u16v last_finite = splat16(0xFEFF);
    return min8(clamp_unsigned(subtract_or_zero16(a + a, last_finite),
                               subtract_or_zero16(b + b, last_finite)),
                splat8(F8_NAN));
}

// Twice the code's magnitude, rounded down: the last bit is set from a midpoint upward.
// With `nudge`, the same for a value just below this one.
INLINE u16v half_steps(const f8_encoding *encoding, u16v folded, uint16_t nudge) {
    uint16_t least = encoding->least_exponent << 8;
    u16v magnitude = folded + folded; // the exponent in the high byte, the fraction in the low
    u16v shortfall = subtract_or_zero16(splat16(least | 0xFF), magnitude) & 0xFF00;
    // A subnormal gets the exponent 1, which is its leading bit, and a longer shift.
    u16v rebiased = magnitude + shortfall - splat16(least - 0x100 + nudge);
    return shift_right_each16(rebiased, shortfall + splat16((7 - encoding->mantissa_bits) << 8));
}

INLINE u8v round_ties_up(const f8_encoding *encoding, u16v a, u16v b, uint16_t nudge) {
    return halve_upward8(
        clamp_unsigned(half_steps(encoding, a, nudge), half_steps(encoding, b, nudge)));
}

// Turns rounded magnitudes, which must be at least 128 for Inf and NaN, into codes.
INLINE u8v finish_codes(const f8_encoding *encoding, u8v magnitudes, u16v a, u16v b, u8v *status) {
    u8v kinds = special_kinds(a, b);
    *status = select8(less8(splat8(encoding->largest), magnitudes),
                      *status | look_up16(encoding->special_status, kinds), *status);
    magnitudes = min8(magnitudes, look_up16(encoding->special_codes, kinds));
    // The top bit of this is clear only for a zero that must have no sign.
    u8v takes_sign = magnitudes + splat8(0x7F + encoding->signed_zero);
    return magnitudes | (clamp_signed(a, b) & takes_sign & 0x80);
}

INLINE u8v encode_nearest_even(const f8_encoding *encoding, u16v a, u16v b, u8v *status) {
    // These differ only at a tie, and then the mask turns an odd `up` into `down`.
    u8v up = round_ties_up(encoding, a, b, 0), down = round_ties_up(encoding, a, b, 1);
    return finish_codes(encoding, up & (down | 0xFE), a, b, status);
}

INLINE u16v nearest_exponent(u16v folded) {
    // Stretch the binade of 2^-127, which is subnormal, to look like the others.
    u16v normal = subtract_or_zero16(folded, subtract_or_zero16(splat16(0x80), folded));
    return ((normal >> 6) + 1) >> 1;
}

INLINE u8v encode_power_of_two(const f8_encoding *encoding, u16v a, u16v b, u8v *status) {
    u8v kinds = special_kinds(a, b);
    u8v codes = clamp_unsigned(nearest_exponent(a), nearest_exponent(b));
    u8v report = select8(less8(splat8(encoding->largest), codes),
                         look_up16(encoding->special_status, kinds), splat8(0));
    codes = min8(codes, look_up16(encoding->special_codes, kinds));

    mask8 positive = less8(clamp_signed(a, b) - 1, splat8(0x7F));
    u8v unless_nan = select8(equal8(kinds, splat8(F8_NAN)), splat8(0), splat8(F8_INVALID));
    *status |= select8(positive, report, unless_nan);
    return select8(positive, codes, splat8(encoding->special_codes[F8_NAN]));
}

INLINE unsigned encode_all(const void *parameters, char *const *operands, size_t count,
                           fold_function *fold_half, size_t width) {
    // Local copies cannot alias the output, so they stay in registers.
    const f8_encoding encoding = *(const f8_encoding *)parameters;
    const char *values = operands[0];
    char *codes = operands[1], *end = codes + count;
    u8v status = splat8(0);
    if (encoding.powers_of_two) {
        for (; codes < end; codes += LANES, values += LANES * width) {
            u16v a = fold_half(values, 0), b = fold_half(values, 1);
            store8(codes, 0, to_memory_order(encode_power_of_two(&encoding, a, b, &status)));
        }
    } else {
        for (; codes < end; codes += LANES, values += LANES * width) {
            u16v a = fold_half(values, 0), b = fold_half(values, 1);
            store8(codes, 0, to_memory_order(encode_nearest_even(&encoding, a, b, &status)));
        }
    }
    return or_of_lanes(status);
}

#define DEFINE_ENCODER(type, width)                                                                \
    static unsigned encode_##type(const void *parameters, char *const *operands, size_t count) {   \
        return encode_all(parameters, operands, count, fold_##type, width);                        \
    }
DEFINE_ENCODER(float16, 2)
DEFINE_ENCODER(bfloat16, 2)
DEFINE_ENCODER(float32, 4)
DEFINE_ENCODER(float64, 8)
