// Rounds a step of floats to codes, with no branch on the data. `a` and `b` are the two halves of
// the step, narrowed to bfloat16 by round_to_odd.h. Bytes are in packed or woven order until they
// are stored.
#pragma once

#include "round_to_odd.h"

// Gives F8_TOO_LARGE for every finite value, and otherwise F8_INFINITE or F8_NAN. Doubling drops
// the sign, and makes Inf 0xFF00 and NaN more. So the subtraction leaves 0 for a finite value, 1
// for Inf, and more for NaN.
INLINE u8v special_kinds(u16v a, u16v b) {
    u16v last_finite = splat16(0xFEFF);
    return min8(clamp_unsigned(subtract_or_zero16(a + a, last_finite),
                               subtract_or_zero16(b + b, last_finite)),
                splat8(F8_NAN));
}

// Returns the code's magnitude with `extra` more bits, rounded down. `least` is 256 times the
// exponent field of the least normal value. Where `nudge` is 1, the result is that of a value just
// below this one.
INLINE u16v steps(const f8_encoding *encoding, u16v least, u16v narrowed, int extra, u16v nudge) {
    u16v magnitude = narrowed + narrowed; // the exponent in the high byte, the fraction in the low
    // This is 256 times the number of binades by which the value is below the least normal one.
    u16v shortfall = subtract_or_zero16(least | 0xFF, magnitude) & 0xFF00;
    // A normal value gets the format's own exponent field. A subnormal gets the field 1, which
    // serves as its leading bit, and a longer shift.
    u16v rebiased = magnitude + shortfall - (least - 0x100) - nudge;
    int dropped = 8 - extra - encoding->mantissa_bits;
    return shift_right_each16(rebiased, shortfall + splat16(dropped << 8));
}

INLINE u16v least_of(const f8_encoding *encoding) { return splat16(encoding->least_exponent << 8); }

// Keeps one bit more than the code has, and halves upward. `least` has a vector for each half.
INLINE u8v round_ties_up(const f8_encoding *encoding, const u16v *least, u16v a, u16v b,
                         uint16_t nudge) {
    return halve_upward8(clamp_unsigned(steps(encoding, least[0], a, 1, splat16(nudge)),
                                        steps(encoding, least[1], b, 1, splat16(nudge))));
}

INLINE u8v round_ties_to_even(const f8_encoding *encoding, const u16v *least, u16v a, u16v b) {
    // `down` rounds a value just below this one, so it differs from `up` only at a tie, where it is
    // one less. The mask then clears the last bit of an odd `up`, and leaves an even one alone.
    u8v up = round_ties_up(encoding, least, a, b, 0),
        down = round_ties_up(encoding, least, a, b, 1);
    return up & (down | 0xFE);
}

// The `least` of both halves, for values that are not to be divided by a power of two.
#define UNSCALED(encoding) ((const u16v[]){least_of(encoding), least_of(encoding)})

// Gives each magnitude the sign that is in the top bit of `signs`.
INLINE u8v with_signs(const f8_encoding *encoding, u8v magnitudes, u8v signs) {
    // A narrow format's code for NaN is the sign bit alone, so a negative NaN becomes +0.
    if (encoding->narrow_sign)
        return magnitudes ^ (sign_mask8(signs) & encoding->narrow_sign);
    // Adding 0x7F sets the top bit of every magnitude but zero. Adding 0x80 sets that of zero too,
    // for a format that has -0.
    u8v takes_sign = magnitudes + splat8(0x7F + encoding->signed_zero);
    return magnitudes | (signs & takes_sign & 0x80);
}

// Turns rounded magnitudes, which must be at least 128 for Inf and NaN, into codes. No special code
// is below the largest finite one, so taking the minimum with it changes only the magnitudes that
// are out of range.
INLINE u8v finish_codes(const f8_encoding *encoding, u8v magnitudes, u16v a, u16v b, u8v *status) {
    u8v kinds = special_kinds(a, b);
    *status = select8(less8(splat8(encoding->largest), magnitudes),
                      *status | look_up16(encoding->special_status, kinds), *status);
    return with_signs(encoding, min8(magnitudes, look_up16(encoding->special_codes, kinds)),
                      clamp_signed(a, b));
}

INLINE u8v encode_nearest_even(const f8_encoding *encoding, u16v a, u16v b, u8v *status) {
    return finish_codes(encoding, round_ties_to_even(encoding, UNSCALED(encoding), a, b), a, b,
                        status);
}

INLINE u8v encode_nearest_away(const f8_encoding *encoding, u16v a, u16v b, u8v *status) {
    return finish_codes(encoding, round_ties_up(encoding, UNSCALED(encoding), a, b, 0), a, b,
                        status);
}

// Gives 1 for the values, other than zeros, that a directed rounding takes away from zero. The XOR
// sets the top bit of those that have the right sign, and subtracting that bit leaves their
// magnitudes.
INLINE u16v points_away(const f8_encoding *encoding, u16v narrowed) {
    u16v opposite = splat16(encoding->rounding == F8_TOWARD_POSITIVE ? 0x8000 : 0);
    u16v away = subtract_or_zero16(narrowed ^ opposite, splat16(0x8000));
    return min16(away, splat16(encoding->rounding != F8_TOWARD_ZERO));
}

INLINE u8v encode_directed(const f8_encoding *encoding, u16v a, u16v b, u8v *status) {
    u16v up_a = points_away(encoding, a), up_b = points_away(encoding, b);
    // To round up, a value just below this one is rounded down, and 1 is added.
    u8v magnitudes = clamp_unsigned(steps(encoding, least_of(encoding), a, 0, up_a) + up_a,
                                    steps(encoding, least_of(encoding), b, 0, up_b) + up_b);
    // A finite value that is rounded toward zero stops at the largest code.
    mask8 stays_finite = equal8(clamp_unsigned(up_a, up_b) | special_kinds(a, b), splat8(0));
    u8v limit = splat8(encoding->always_overflows ? 0xFF : encoding->largest);
    magnitudes = select8(stays_finite, min8(magnitudes, limit), magnitudes);
    return finish_codes(encoding, magnitudes, a, b, status);
}

// Gives every NaN the same code, whatever the input's sign.
INLINE u8v with_one_nan(const f8_encoding *encoding, u8v codes, u16v a, u16v b) {
    return select8(equal8(special_kinds(a, b), splat8(F8_NAN)),
                   splat8(encoding->special_codes[F8_NAN]), codes);
}

// The binade of 2^-127 is subnormal in bfloat16, with the bits 0x40 to 0x7F. Taking 2n - 0x80 of
// those stretches it over the exponent field 0, so that it looks like the other binades.
INLINE u16v stretch_least_binade(u16v narrowed) {
    return subtract_or_zero16(narrowed, subtract_or_zero16(splat16(0x80), narrowed));
}

// Returns the exponent field, plus 1 if the significand is at least 1.5.
INLINE u16v nearest_exponent(u16v narrowed) {
    return ((stretch_least_binade(narrowed) >> 6) + 1) >> 1;
}

INLINE u8v encode_power_of_two(const f8_encoding *encoding, u16v a, u16v b, u8v *status) {
    u8v kinds = special_kinds(a, b);
    u8v codes = clamp_unsigned(nearest_exponent(a), nearest_exponent(b));
    u8v report = select8(less8(splat8(encoding->largest), codes),
                         look_up16(encoding->special_status, kinds), splat8(0));
    codes = min8(codes, look_up16(encoding->special_codes, kinds));

    // Clamping leaves 1 to 127 for values above zero, and for NaNs with no sign.
    mask8 positive = less8(clamp_signed(a, b) - 1, splat8(0x7F));
    u8v unless_nan = select8(equal8(kinds, splat8(F8_NAN)), splat8(0), splat8(F8_INVALID));
    *status |= select8(positive, report, unless_nan);
    return select8(positive, codes, splat8(encoding->special_codes[F8_NAN]));
}
