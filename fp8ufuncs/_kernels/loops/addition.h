// Adds codes in lanes of one byte, without floats, for targets that have QUICK_TABLES.
//
// A level is the code that a magnitude would have if the format had more exponents in place of its
// subnormals. Zero is level 0, and Inf and NaN have the two highest. The tables of f8_arithmetic
// are used in this order:
// 1. `levels` gives each operand's level.
// 2. `significands` puts the larger operand's significand at the top of a byte, or one bit lower if
//    the sum may carry. `top` is the last level in the binade of that byte's top bit.
// 3. `aligned` gives the smaller operand's significand, from its distance below `top`. It is
//    rounded to odd, so the sum of the two bytes rounds as the exact sum does.
// 4. `drops` rounds that sum, and says how many levels below `top` it lies.
// 5. `magnitudes` turns the level back into a code.
#pragma once

#include "lanes.h"

enum { INFINITE_LEVEL = 254, NAN_LEVEL = 255 };

typedef struct {
    u8v highest_finite; // the largest magnitude among the sums of finite operands
    u8v invalid;
} addition_status;

INLINE u8v add_step(const f8_arithmetic *tables, bool has_inf, bool signed_zero, u8v a, u8v b,
                    uint8_t negation, addition_status *status) {
    const f8_encoding *encoding = &tables->encoding;
    uint8_t binade = 1 << encoding->mantissa_bits;
    u8v first = look_up128(tables->levels, a), second = look_up128(tables->levels, b);
    u8v larger = max8(first, second), smaller = min8(first, second);
    if (!signed_zero)
        larger = select8(equal8(min8(a ^ 0x80, b ^ 0x80), splat8(0)), splat8(NAN_LEVEL), larger);
    b ^= negation;
    mask8 adds = less8(a ^ b, splat8(0x80));

    u8v top = larger | (uint8_t)(binade - 1), mantissa = larger & 15;
    top = select8(adds, top + binade, top);
    u8v aligned = select8(less8(splat8(0), smaller),
                          look_up128(tables->aligned, min8(top - smaller, splat8(127))), splat8(0));
    u8v sum = select8(adds, look_up16(tables->significands[1], mantissa) + aligned,
                      look_up16(tables->significands[0], mantissa) - aligned);
    u8v level = subtract_or_zero8(top, look_up256(tables->drops, sum));

    uint8_t offset = encoding->mantissa_bits * binade, beyond = encoding->largest + 1;
    u8v magnitudes =
        select8(less8(level, splat8(128)), look_up128(tables->magnitudes, level), level - offset);
    mask8 is_finite = less8(larger, splat8(INFINITE_LEVEL));
    status->highest_finite =
        select8(is_finite, max8(status->highest_finite, magnitudes), status->highest_finite);
    magnitudes = min8(magnitudes, splat8(beyond));
    // If the signs differ, a - b is 0x80 plus the difference of the magnitudes, so its top bit is
    // set unless b is the larger. The sum is negative if both operands are, or if the negative one
    // is strictly larger. So x - x is +0.
    u8v signs = (a & (b | ~(b - a))) | (b & ~(a - b));
    u8v nan = splat8(encoding->special_codes[F8_NAN]);
    if (!has_inf)
        return select8(is_finite, magnitudes | (signs & 0x80), nan);

    u8v infinities = select8(adds, splat8(0), smaller);
    mask8 cancels =
        equal8(select8(equal8(larger, smaller), infinities, splat8(0)), splat8(INFINITE_LEVEL));
    status->invalid = select8(cancels, splat8(F8_INVALID), status->invalid);
    u8v codes = select8(is_finite, magnitudes, splat8(beyond)) | (signs & 0x80);
    return select8(cancels, nan, select8(equal8(larger, splat8(NAN_LEVEL)), nan, codes));
}

INLINE unsigned add_all(const f8_arithmetic tables, bool has_inf, bool signed_zero,
                        uint8_t negation, char *const *operands, size_t count) {
    const char *left = operands[0], *right = operands[1];
    char *results = operands[2];
    addition_status status = {splat8(0), splat8(0)};
    for (size_t i = 0; i < count; i += LANES)
        store8(results + i, 0,
               add_step(&tables, has_inf, signed_zero, load8(left + i, 0), load8(right + i, 0),
                        negation, &status));
    bool overflows = max_of_lanes(status.highest_finite) > tables.encoding.largest;
    return or_of_lanes(status.invalid) | (overflows ? F8_OVERFLOW : 0);
}

// `negation` is 0x80 to subtract.
INLINE unsigned add_by_tables(const f8_arithmetic *tables, uint8_t negation, char *const *operands,
                              size_t count) {
    const f8_encoding *encoding = &tables->encoding;
    if (!encoding->signed_zero)
        return add_all(*tables, false, false, negation, operands, count);
    if (encoding->special_codes[F8_INFINITE] == encoding->special_codes[F8_NAN])
        return add_all(*tables, false, true, negation, operands, count);
    return add_all(*tables, true, true, negation, operands, count);
}
