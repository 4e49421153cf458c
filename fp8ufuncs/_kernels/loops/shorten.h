// Converts floats to float32, to floats of 16 bits and to integers of up to 32 bits. Each magnitude
// is cut into a whole part, which is the result rounded toward zero, and a fraction of the result's
// last place. Each rounding mode adds its own number to the fraction, and the whole part goes up if
// the sum carries.
#pragma once

#include "../flags.h"
#include "read.h"

enum { ALMOST_ONE = 0x7FFFFFFF, HALF = 1 << 30 }; // as fractions, which have 31 bits

// `bits` is the value as a float32, rounded to odd.
typedef struct {
    u32v bits, whole, fraction;
} cut_value;

INLINE u32v size_of(cut_value value) { return value.bits & 0x7FFFFFFF; }

// Cuts a float64 for float32. The fraction's last bit is set if any bit below it is, unless the
// rounding is stochastic.
INLINE cut_value cut_float64(const char *step, int quarter, bool stochastic) {
    u64v cuts[2], halves[2] = {load64(step, 2 * quarter), load64(step, 2 * quarter + 1)};
    for (int i = 0; i < 2; i++) {
        // 1151 and 897 are float64's exponent fields for 2^128 and for 2^-126, the least normal
        // float32. After the shifts, the high word has float32's layout, and the low word has the
        // bits that are lost.
        u64v size = min64(halves[i] & INT64_MAX, splat64(1151ull << 52));
        u64v exponent = min64(max64(size >> 52, splat64(1)), splat64(897));
        u64v aligned = (size - ((exponent - 1) << 52)) << 3,
             shift = min64(897 - exponent, splat64(63));
        cuts[i] = aligned >> shift;
        cuts[i] |= below64(cuts[i] << shift, aligned) & 1;
    }
    u32v whole = split64(cuts[0], cuts[1], 1), rest = split64(cuts[0], cuts[1], 0);
    u32v top =
        split64(halves[0], halves[1], 1) | min32(split64(halves[0], halves[1], 0), splat32(1));
    // Add 1 for Inf and 2 for NaN, which are the next two patterns after the largest finite value.
    u32v size = min32(whole | min32(rest, splat32(1)), splat32(FLOAT32_INFINITY - 1)) +
                min32(subtract_or_zero32(top & 0x7FFFFFFF, splat32(0x7FEFFFFF)), splat32(2));
    return (cut_value){size | (top & 0x80000000), whole, rest >> 1 | (rest & !stochastic)};
}

INLINE cut_value cut_float32(u32v bits) { return (cut_value){bits, bits & 0x7FFFFFFF, splat32(0)}; }

INLINE void cut_for_bfloat16(cut_value *value) {
    value->whole >>= 16;
    value->fraction = value->bits << 15 & ALMOST_ONE;
}

// 113 is float32's exponent field for 2^-14, the least normal float16. A normal value loses 13
// bits, and a subnormal one more for each binade below that.
INLINE void cut_for_float16(cut_value *value, bool stochastic) {
    u32v size = size_of(*value), exponent = min32(max32(size >> 23, splat32(1)), splat32(113));
    u32v aligned = size - ((exponent - 1) << 23), dropped = 126 - exponent;
    u32v seen = min32(dropped, splat32(31));
    value->whole = aligned >> seen;
    value->fraction = aligned << (31 - seen) & ALMOST_ONE;
    if (stochastic)
        value->fraction >>= min32(dropped - seen, splat32(31));
}

// Every operation is exact and meets no subnormal, so the CPU's modes do not matter. From 2^23 up a
// float32 has no fraction, and `limited` finds the whole part.
INLINE void cut_for_integer(cut_value *value, bool truncates, bool stochastic) {
    const uint32_t two_to_23 = 150 << 23, two_to_minus_32 = 95 << 23;
    u32v size = min32(size_of(*value), splat32(two_to_23));
    value->whole = truncate32(as_float(size));
    if (truncates)
        return;
    f32v rest = as_float(max32(size, splat32(two_to_minus_32))) - to_float32(value->whole);
    value->fraction = truncate32(rest * 0x1p31f);
    if (!stochastic) // the fraction of a tiny value must not be zero
        value->fraction =
            max32(value->fraction, min32(size ^ as_bits(to_float32(value->whole)), splat32(1)));
}

INLINE u32v pick_by_sign(cut_value value, uint64_t plus, uint64_t minus) {
    return (uint32_t)plus ^ (sign_mask32(value.bits) & (uint32_t)(plus ^ minus));
}

INLINE u32v addend_for(int rounding, cut_value value) {
    static const uint32_t by_sign[][2] = {[F8_NEAREST_EVEN] = {HALF - 1, HALF - 1},
                                          [F8_NEAREST_AWAY] = {HALF, HALF},
                                          [F8_TOWARD_POSITIVE] = {ALMOST_ONE, 0},
                                          [F8_TOWARD_NEGATIVE] = {0, ALMOST_ONE}};
    return pick_by_sign(value, by_sign[rounding][0], by_sign[rounding][1]) +
           (value.whole & (rounding == F8_NEAREST_EVEN));
}

// Returns the magnitude to write for any value, however large, and adds to the status.
INLINE u32v limited(const f8_result *result, cut_value value, u32v *status) {
    u32v size = size_of(value), whole = value.whole;
    u32v largest = pick_by_sign(value, result->largest[0], result->largest[1]);
    u32v too_large = splat32(0);
    if (!result->is_float && result->width == 4) {
        // From 2^23 up, whose exponent field is 150, the integer is the significand shifted left.
        // From 2^32 up, whose field is 159, it cannot fit.
        u32v shift = min32(subtract_or_zero32(size >> 23, splat32(150)), splat32(8));
        whole = if_below32(size, splat32(150 << 23), whole,
                           ((size & FLOAT32_FRACTION) | 1 << 23) << shift);
        whole |= too_large = sign_mask32((159 << 23) - 1 - size);
    }
    too_large |= sign_mask32(0 - min32(subtract_or_zero32(whole, largest), splat32(1)));
    u32v report =
        too_large & pick_by_sign(value, result->too_large_status[0], result->too_large_status[1]);
    whole = min32(whole, pick_by_sign(value, result->too_large[0], result->too_large[1]));

    u32v infinity = splat32(FLOAT32_INFINITY);
    *status |= if_below32(
        size, infinity, report,
        if_below32(infinity, size, splat32(result->nan_status), splat32(result->infinite_status)));
    return if_below32(size, infinity, whole,
                      if_below32(infinity, size, splat32((uint32_t)result->nan),
                                 pick_by_sign(value, result->infinite[0], result->infinite[1])));
}

INLINE void store_shortened(char *step, const f8_result *result, const cut_value *values) {
    u32v bits[4];
    if (result->is_float)
        EACH_QUARTER bits[q] =
            values[q].whole | (values[q].bits & 0x80000000) >> (result->width == 2 ? 16 : 0);
    else
        EACH_QUARTER bits[q] =
            (values[q].whole ^ sign_mask32(values[q].bits)) - sign_mask32(values[q].bits);
    for (int q = PARTS(4); q < 4; q++)
        bits[q] = bits[0];
    if (result->width == 4) {
        EACH_QUARTER store32(step, q, bits[q]);
    } else if (result->width == 2) {
        store16(step, 0, split32(bits[0], bits[1], 0));
        store16(step, 1, split32(bits[2], bits[3], 0));
    } else {
        store8(step, 0, low_bytes_of(bits));
    }
}

// Converts a step to float16 with the CPU's own instruction, and returns whether it could. It
// cannot if a value is special or too large, because the instruction treats those in its own way.
INLINE bool shorten_by_instruction(MAYBE_UNUSED int rounding, MAYBE_UNUSED const cut_value *values,
                                   MAYBE_UNUSED char *step) {
#ifdef NARROW_TO_FLOAT16
    u32v highest = splat32(0);
    EACH_QUARTER highest = max32(highest, size_of(values[q]));
    if (any_above32(highest, 0x477FE000)) // 65504, the largest float16
        return false;
#define STORE_ALL(mode)                                                                            \
    EACH_QUARTER {                                                                                 \
        __auto_type half = NARROW_TO_FLOAT16(as_float(values[q].bits), mode);                      \
        memcpy(step + q * sizeof half, &half, sizeof half);                                        \
    }                                                                                              \
    return true
    switch (rounding) {
    case F8_NEAREST_EVEN: STORE_ALL(_MM_FROUND_TO_NEAREST_INT);
    case F8_TOWARD_ZERO: STORE_ALL(_MM_FROUND_TO_ZERO);
    case F8_TOWARD_POSITIVE: STORE_ALL(_MM_FROUND_TO_POS_INF);
    case F8_TOWARD_NEGATIVE: STORE_ALL(_MM_FROUND_TO_NEG_INF);
    }
#endif
    return false;
}

// Every branch in the loop goes the same way throughout a call, except those on large values.
static unsigned shorten(const void *parameters, char *const *operands, size_t count) {
    const f8_source source = ((const f8_any_conversion *)parameters)->source;
    const f8_result result = ((const f8_any_conversion *)parameters)->result;
    int rounding = ((const f8_any_conversion *)parameters)->rounding;
    bool stochastic = rounding == F8_STOCHASTIC, truncates = rounding == F8_TOWARD_ZERO;
    bool has_instruction = result.mantissa_bits == 10 && !stochastic &&
                           rounding != F8_NEAREST_AWAY && !f8_modes_may_differ();
    uint32_t usual =
        (uint32_t)smaller(result.largest[0], result.is_float ? SIZE_MAX : FLOAT32_FRACTION);
    const char *step = operands[0], *noise = operands[1];
    char *results = operands[1 + stochastic];
    u32v status = splat32(0);
    for (size_t i = 0, wary_until = 0; i < count;
         i += LANES, step += LANES * source.width, results += LANES * result.width) {
        cut_value values[4];
        if (source.width == 4)
            EACH_QUARTER values[q] = cut_float32(read_float32(step, q));
        else if (source.width == 8)
            EACH_QUARTER values[q] = cut_float64(step, q, stochastic);
        else if (source.mantissa_bits == 7)
            EACH_QUARTER values[q] = cut_float32(read_bfloat16(step, q));
        else
            EACH_QUARTER values[q] = cut_float32(read_float16(step, q));
        prefetch_step(step, 4);

        if (has_instruction && i >= wary_until && shorten_by_instruction(rounding, values, results))
            continue;
        if (!result.is_float)
            EACH_QUARTER cut_for_integer(&values[q], truncates, stochastic);
        else if (result.mantissa_bits == 7)
            EACH_QUARTER cut_for_bfloat16(&values[q]);
        else if (result.mantissa_bits == 10)
            EACH_QUARTER cut_for_float16(&values[q], stochastic);

        if (stochastic)
            EACH_QUARTER values[q].whole +=
                (values[q].fraction + (load32(noise + 4 * i, q) >> 1)) >> 31;
        else if (!truncates)
            EACH_QUARTER values[q].whole +=
                (values[q].fraction + addend_for(rounding, values[q])) >> 31;

        u32v highest = splat32(0);
        if (result.largest[1])
            EACH_QUARTER highest = max32(highest, values[q].whole);
        else // any negative value may be out of range
            EACH_QUARTER highest = max32(highest, values[q].whole | (values[q].bits & 0x80000000));
        if (i >= wary_until && any_above32(highest, usual))
            wary_until = i + WARY_ITEMS;
        if (i < wary_until)
            EACH_QUARTER values[q].whole = limited(&result, values[q], &status);
        store_shortened(results, &result, values);
    }
    return or_of_lanes((u8v)status);
}
