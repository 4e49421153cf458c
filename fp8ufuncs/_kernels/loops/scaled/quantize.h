// Divides values by their scales and rounds the quotients to the nearest even codes, in one pass.
// The encoding must saturate.
//
// `by_division`, `by_exponents` and `by_tables` are short loops, as lanes.h describes at
// WARY_ITEMS. Each takes what is left of a call, and returns how many items came before the first
// step that was not usual.
#pragma once

#include "../usual_codes.h"
#include "quotients.h"

typedef struct {
    const f8_division *division;
    const char *values;
    step_scales *scales;
    char *codes;
    size_t count, width;
} work_left;

// Stores a step's codes and prefetches for later steps. Returns whether the loop must end.
INLINE bool finish_step(work_left work, size_t ahead, size_t i, usual_step step) {
    prefetch_two_steps(work.values + i * work.width, work.width, ahead);
    prefetch(work.codes + i, FETCH_AHEAD / 4);
    store8(work.codes + i, 0, step.codes);
    return step.are_wrong;
}

INLINE u16v narrowed_half(const u32v *quotients, int half) {
    return round_to_odd(quotients[2 * half % PARTS(4)], quotients[(2 * half + 1) % PARTS(4)]);
}

// Each turn of the loop divides one step and rounds the one before, so that neither waits.
INLINE size_t by_division(work_left work, read_function *read, bool lifts, bool multiplies) {
    const rounder by = rounder_for(work.division->encoding);
    // With one scale for a half, the order within it does not matter.
    bool unweaves = read == read_bfloat16 && work.scales->shared;
    size_t ahead = work.division->ahead;
    u32v quotients[4];
    step_scales later = *work.scales;
    divide_step(read, unweaves, work.values, later, lifts, multiplies, quotients);
    for (size_t i = 0;; *work.scales = later) {
        u16v a = narrowed_half(quotients, 0), b = narrowed_half(quotients, 1);
        if (i + LANES < work.count) {
            next_scales(&later);
            divide_step(read, unweaves, work.values + (i + LANES) * work.width, later, lifts,
                        multiplies, quotients);
        }
        if (finish_step(work, ahead, i, usual_codes(&by, a, b, !unweaves, UNDIVIDED, true)) ||
            (i += LANES) == work.count)
            return i;
    }
}

// For shared scales that are powers of two, moving the format's exponents replaces the division.
INLINE size_t by_exponents(work_left work, narrowing_function *narrow_half) {
    const rounder by = rounder_for(work.division->encoding);
    size_t i = 0, ahead = work.division->ahead;
    for (; i < work.count; i += LANES, next_scales(work.scales)) {
        const char *step = work.values + i * work.width;
        divisors powers = {(uint8_t)(shared_scale(*work.scales, 0) >> 23),
                           (uint8_t)(shared_scale(*work.scales, 1) >> 23)};
        if (finish_step(work, ahead, i,
                        usual_codes(&by, narrow_half(step, 0), narrow_half(step, 1),
                                    narrow_half != narrow_bfloat16, powers, true)))
            break;
    }
    return i;
}

#ifdef QUICK_TABLES
// Makes the tables for one scale, by dividing each of bfloat16's 128 significands by the scale's. A
// quotient of 1 or more is a binade higher than the others.
INLINE void tabulate_quotients(const rounder *by, uint32_t scale, f8_quotients *result) {
    f32v divisor = as_float(splat32((scale & FLOAT32_FRACTION) | FLOAT32_ONE));
    uint8_t binade = 1 << by->encoding.mantissa_bits;
    for (uint32_t first = 0; first < 128; first += LANES) {
        u32v quotients[4], fractions = lane_numbers() + first;
        EACH_QUARTER quotients[q] =
            as_bits(as_float((fractions + q * LANES / 4) << 16 | FLOAT32_ONE) / divisor);
        u8v low = split16(narrowed_half(quotients, 0), narrowed_half(quotients, 1), 0, true);
        u8v higher = sign_mask8(low) & binade;
        store8((char *)result->fractions.coarse + first, 0,
               look_up128(by->tables.fractions.coarse, low) + higher);
        store8((char *)result->fractions.fine + first, 0,
               look_up128(by->tables.fractions.fine, low) + higher + higher);
    }
    result->scale = scale;
}

// For bfloat16 in large blocks, tables of quotients replace the division. `index` is the number of
// the first block within the call.
INLINE size_t by_tables(work_left work, size_t index) {
    const rounder by = rounder_for(work.division->encoding);
    size_t i = 0, ahead = work.division->ahead, room = work.division->remembered_count;
    f8_quotients *first = work.division->remembered, *quotients = first + index % room;
    for (; i < work.count; i += LANES) {
        uint32_t scale = shared_scale(*work.scales, 0);
        if (__builtin_expect(quotients->scale != scale, false))
            tabulate_quotients(&by, scale, quotients);
        const char *step = work.values + 2 * i;
        if (finish_step(work, ahead, i,
                        round_by_tables(&by, &quotients->fractions, load16(step, 0),
                                        load16(step, 1), false,
                                        splat8((uint8_t)((scale >> 23) + 1)), true)))
            break;
        next_scales(work.scales);
        if (!work.scales->used && ++quotients == first + room)
            quotients = first;
    }
    return i;
}
#endif

INLINE size_t quantize_usual(work_left work, MAYBE_UNUSED size_t done, read_function *read,
                             narrowing_function *narrow_half, bool multiplies) {
    const f8_division *division = work.division;
    if (!multiplies && work.scales->shared && division->shifts)
        return by_exponents(work, narrow_half);
#ifdef QUICK_TABLES
    if (!multiplies && work.scales->shared && read == read_bfloat16 && division->remembered)
        return by_tables(work, done / division->sharing);
#endif
    return division->lifts ? by_division(work, read, true, multiplies)
                           : by_division(work, read, false, multiplies);
}

INLINE unsigned quantize_all(const f8_division division, char *const *operands, size_t count,
                             read_function *read, narrowing_function *narrow_half, size_t width,
                             bool shared, bool multiplies) {
    const f8_encoding encoding = *division.encoding;
    const char *values = operands[0];
    step_scales scales = first_scales(operands[1], shared, division.sharing);
    char *codes = operands[2];
    u8v unused = splat8(0);
    for (size_t i = 0; i < count;) {
        i += quantize_usual(
            (work_left){&division, values + i * width, &scales, codes + i, count - i, width}, i,
            read, narrow_half, multiplies);
        for (size_t end = smaller(count, i + WARY_ITEMS); i < end;
             i += LANES, next_scales(&scales)) {
            prefetch_two_steps(values + i * width, width, division.ahead);
            u32v quotients[4];
            divide_step(read, false, values + i * width, scales, division.lifts, multiplies,
                        quotients);
            keep_kinds(read, values + i * width, quotients);
            u16v a = narrowed_half(quotients, 0), b = narrowed_half(quotients, 1);
            store8(codes + i, 0, from_woven_order(encode_nearest_even(&encoding, a, b, &unused)));
        }
    }
    return 0;
}

INLINE unsigned quantize_any(const f8_division *division, char *const *operands, size_t count,
                             read_function *read, narrowing_function *narrow_half, size_t width,
                             bool multiplies) {
    return division->sharing > 1 ? quantize_all(*division, operands, count, read, narrow_half,
                                                width, true, multiplies)
                                 : quantize_all(*division, operands, count, read, narrow_half,
                                                width, false, multiplies);
}

#define DEFINE_QUANTIZER(type, width)                                                              \
    static unsigned quantize_##type(const void *division, char *const *operands, size_t count) {   \
        return ((const f8_division *)division)->multiplies                                         \
                   ? quantize_any(division, operands, count, read_##type, narrow_##type, width,    \
                                  true)                                                            \
                   : quantize_any(division, operands, count, read_##type, narrow_##type, width,    \
                                  false);                                                          \
    }
DEFINE_QUANTIZER(float16, 2)
DEFINE_QUANTIZER(bfloat16, 2)
DEFINE_QUANTIZER(float32, 4)
