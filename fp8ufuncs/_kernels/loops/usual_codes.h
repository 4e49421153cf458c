// A shorter way to the nearest even codes, for a usual step, which has no Inf or NaN. The halves
// `a` and `b` are narrowed to bfloat16, and may be woven. The codes come in the order of memory.
#pragma once

#include "rounding.h"

typedef struct {
    u8v codes;
    bool are_wrong; // whether a value was not finite or, unless the rounding saturates, too large
} usual_step;

// The exponent fields of the powers of two that the two halves are to be divided by.
typedef struct {
    uint8_t first, second;
} divisors;

#define UNDIVIDED ((divisors){127, 127})

#ifdef QUICK_TABLES
// This way works in lanes of one byte. Each value is split into its fraction and its binade, which
// is counted from three below that of the least subnormal. Tables turn each of those into a term of
// two sums:
// - The coarse sum gives the code of a normal value, and no more than the code of a subnormal.
// - The fine sum is the value's distance below the least normal value, with one bit more than a
//   code, rounded to odd. `subnormals` has the code for each distance. For a normal value the
//   distance is 0, which gives the least normal code.
//
// So the larger of the two results is always the right one.
typedef struct {
    f8_encoding encoding;
    f8_rounding_tables tables;
} rounder;

INLINE rounder rounder_for(const f8_encoding *encoding) {
    return (rounder){*encoding, *encoding->tables};
}

INLINE usual_step round_by_tables(const rounder *by, const f8_fractions *fractions, u16v a, u16v b,
                                  bool are_woven, u8v divisor, bool saturates) {
    const f8_encoding *encoding = &by->encoding;
    u8v high = split16(a, b, 1, are_woven), low = split16(a, b, 0, are_woven);
    u8v exponents = select8(less8(low, splat8(0x80)), high + high, high + high + 1);
    u8v lowest = divisor + (uint8_t)(encoding->least_exponent - encoding->mantissa_bits - 3 - 127);
    u8v binades = min8(subtract_or_zero8(exponents, lowest), splat8(63));

    u8v coarse = look_up64(by->tables.coarse, binades) + look_up128(fractions->coarse, low);
    u8v distance =
        subtract_or_zero8(look_up64(by->tables.fine, binades), look_up128(fractions->fine, low));
    u8v magnitudes =
        max8(subtract_or_zero8(coarse, splat8(2 << encoding->mantissa_bits)),
             encoding->mantissa_bits > 3 ? look_up256(by->tables.subnormals, distance)
                                         : look_up128(by->tables.subnormals, distance));
    u8v largest = splat8(encoding->largest);
    return (usual_step){
        with_signs(encoding, saturates ? min8(magnitudes, largest) : magnitudes, high),
        any8(saturates ? equal8(exponents, splat8(0xFF)) : less8(largest, magnitudes))};
}

INLINE usual_step usual_codes(const rounder *by, u16v a, u16v b, bool are_woven, divisors powers,
                              bool saturates) {
    mask8 in_second_half = equal8(load8(first_bytes(LANES / 2), 0), splat8(0));
    u8v divisor = select8(in_second_half, splat8(powers.second), splat8(powers.first));
    return round_by_tables(by, &by->tables.fractions, a, b, are_woven, divisor, saturates);
}
#else
typedef struct {
    f8_encoding encoding;
} rounder;

INLINE rounder rounder_for(const f8_encoding *encoding) { return (rounder){*encoding}; }

INLINE bool any_nonfinite(u16v a, u16v b) {
    u16v highest = max16(a + a, b + b); // doubling drops the sign, and no low byte is then 0xFF
    return any8(equal8((u8v)(LANES > 1 ? highest : highest >> 8), splat8(0xFF)));
}

INLINE usual_step usual_codes(const rounder *by, u16v a, u16v b, bool are_woven, divisors powers,
                              bool saturates) {
    const f8_encoding *encoding = &by->encoding;
    u16v least[] = {splat16((encoding->least_exponent + powers.first - 127) << 8),
                    splat16((encoding->least_exponent + powers.second - 127) << 8)};
    u8v magnitudes = round_ties_to_even(encoding, least, a, b), largest = splat8(encoding->largest);
    u8v codes = with_signs(encoding, saturates ? min8(magnitudes, largest) : magnitudes,
                           clamp_signed(a, b));
    return (usual_step){are_woven ? from_woven_order(codes) : to_memory_order(codes),
                        saturates ? any_nonfinite(a, b) : any8(less8(largest, magnitudes))};
}
#endif
