// Values over float32 scales. Division leaves the memory idle, so these fetch the values that will
// be measured next.
#pragma once

#include "encode.h"
#include "step_scales.h"

// A block too large for the L1 cache has left it since it was measured.
INLINE void prefetch_two_steps(const char *step, size_t width, size_t ahead) {
    for (size_t line = 0; line < LANES * width; line += 64) {
        prefetch(step, FETCH_AHEAD / 4 + line);
        prefetch_for_later(step, ahead + line);
    }
}

// With the values' signs. These may be Inf for a finite value, or for a NaN if it `lifts`.
INLINE void divide_step(read_function *read, const char *values, step_scales scales, bool lifts,
                        u32v *quotients) {
    if (lifts)
        EACH_QUARTER {
            u32v bits = read(values, q),
                 size = min32(bits & 0x7FFFFFFF, splat32(FLOAT32_INFINITY - LIFT));
            f32v scale = as_float(lifted(as_bits(scale_of_quarter(scales, q))));
            quotients[q] = as_bits(as_float(lifted(size)) / scale) | (bits & 0x80000000);
        }
    else
        EACH_QUARTER quotients[q] =
            as_bits(as_float(read(values, q)) / scale_of_quarter(scales, q));
}

// Makes each quotient finite, Inf or NaN as its value is.
INLINE void keep_kinds(read_function *read, const char *values, u32v *quotients) {
    EACH_QUARTER {
        u32v bits = read(values, q), largest = splat32(FLOAT32_INFINITY - 1);
        u32v finite = min32(quotients[q] & 0x7FFFFFFF, largest) | (bits & 0x80000000);
        quotients[q] = if_below32(largest, bits & 0x7FFFFFFF, bits, finite);
    }
}

INLINE unsigned divide_all(const f8_division *division, char *const *operands, size_t count,
                           read_function *read, size_t width) {
    const char *values = operands[0], *scales = operands[1];
    char *results = operands[2];
    size_t ahead = division->ahead;
    bool lifts = division->lifts;
    for (size_t i = 0; i < count; i += LANES) {
        prefetch_two_steps(values + width * i, width, ahead);
        u32v quotients[4];
        divide_step(read, values + width * i, (step_scales){scales + 4 * i}, lifts, quotients);
        keep_kinds(read, values + width * i, quotients);
        EACH_QUARTER store32(results + 4 * i, q, quotients[q]);
    }
    return 0;
}

INLINE u16v narrowed_half(const u32v *quotients, int half) {
    return round_to_odd(quotients[2 * half % PARTS(4)], quotients[(2 * half + 1) % PARTS(4)]);
}

// Returns how many items came before the first step with a quotient that is not finite.
// Each turn of the loop divides one step and rounds the one before, so that neither waits.
INLINE size_t quantize_finite(const f8_encoding *encoding, const char *values, step_scales *scales,
                              char *codes, size_t count, size_t ahead, read_function *read,
                              size_t width, bool lifts) {
    // With one scale for a half, the order within it does not matter.
    bool unweaves = read == read_bfloat16 && scales->shared;
    if (unweaves)
        read = unweave_bfloat16;
    u32v quotients[4];
    step_scales later = *scales;
    divide_step(read, values, later, lifts, quotients);
    for (size_t i = 0;; *scales = later) {
        prefetch_two_steps(values, width, ahead);
        prefetch(codes + i, FETCH_AHEAD / 4);
        u16v a = narrowed_half(quotients, 0), b = narrowed_half(quotients, 1);
        if (i + LANES < count) {
            next_scales(&later);
            divide_step(read, values += LANES * width, later, lifts, quotients);
        }
        u8v magnitudes =
            min8(round_ties_to_even(encoding, UNSCALED(encoding), a, b), splat8(encoding->largest));
        u8v found = with_signs(encoding, magnitudes, a, b);
        store8(codes + i, 0, unweaves ? to_memory_order(found) : from_woven_order(found));
        if (any_nonfinite(a, b) || (i += LANES) == count)
            return i;
    }
}

// The same for shared scales that are powers of two, which only move the format's exponents.
INLINE size_t shift_finite(const f8_encoding *encoding, const char *values, step_scales *scales,
                           char *codes, size_t count, size_t ahead, narrowing_function *narrow_half,
                           size_t width) {
    size_t i = 0;
    for (; i < count; i += LANES, values += LANES * width, next_scales(scales)) {
        prefetch_two_steps(values, width, ahead);
        prefetch(codes + i, FETCH_AHEAD / 4);
        u16v a = narrow_half(values, 0), b = narrow_half(values, 1), least[2];
        for (int half = 0; half < 2; half++)
            least[half] = least_of(encoding) - (127 << 8) + 2 * top_of_shared_scale(*scales, half);
        u8v magnitudes = min8(round_ties_to_even(encoding, least, a, b), splat8(encoding->largest));
        store_codes(codes + i, narrow_half, with_signs(encoding, magnitudes, a, b));
        if (any_nonfinite(a, b))
            break;
    }
    return i;
}

// The encoding must saturate.
INLINE unsigned quantize_all(const f8_division division, char *const *operands, size_t count,
                             read_function *read, narrowing_function *narrow_half, size_t width,
                             bool shared) {
    const f8_encoding encoding = *division.encoding;
    const char *values = operands[0];
    step_scales scales = first_scales(operands[1], shared, division.sharing);
    char *codes = operands[2];
    u8v unused = splat8(0);
    for (size_t i = 0; i < count;) {
        const char *rest = values + i * width;
        if (shared && division.shifts)
            i += shift_finite(&encoding, rest, &scales, codes + i, count - i, division.ahead,
                              narrow_half, width);
        else if (division.lifts)
            i += quantize_finite(&encoding, rest, &scales, codes + i, count - i, division.ahead,
                                 read, width, true);
        else
            i += quantize_finite(&encoding, rest, &scales, codes + i, count - i, division.ahead,
                                 read, width, false);
        for (size_t end = smaller(count, i + WARY_ITEMS); i < end;
             i += LANES, next_scales(&scales)) {
            prefetch_two_steps(values + i * width, width, division.ahead);
            u32v quotients[4];
            divide_step(read, values + i * width, scales, division.lifts, quotients);
            keep_kinds(read, values + i * width, quotients);
            u16v a = narrowed_half(quotients, 0), b = narrowed_half(quotients, 1);
            store8(codes + i, 0, from_woven_order(encode_nearest_even(&encoding, a, b, &unused)));
        }
    }
    return 0;
}

#define DEFINE_DIVIDERS(type, width)                                                               \
    static unsigned divide_##type(const void *parameters, char *const *operands, size_t count) {   \
        return divide_all(parameters, operands, count, read_##type, width);                        \
    }                                                                                              \
    static unsigned quantize_##type(const void *parameters, char *const *operands, size_t count) { \
        const f8_division *division = parameters;                                                  \
        return division->sharing > 1 ? quantize_all(*division, operands, count, read_##type,       \
                                                    narrow_##type, width, true)                    \
                                     : quantize_all(*division, operands, count, read_##type,       \
                                                    narrow_##type, width, false);                  \
    }
DEFINE_DIVIDERS(float16, 2)
DEFINE_DIVIDERS(bfloat16, 2)
DEFINE_DIVIDERS(float32, 4)

static unsigned divide_float64(const void *parameters, char *const *operands, size_t count) {
    const char *values = operands[0], *scales = operands[1];
    char *quotients = operands[2];
    size_t ahead = ((const f8_division *)parameters)->ahead;
    for (size_t i = 0; i < count; i += LANES)
        for (int part = 0; part < PARTS(8); part++) {
            prefetch_for_later(values + 8 * i, ahead + part * LANES);
            u64v bits = load64(values + 8 * i, part), size = bits & INT64_MAX;
            f64v scale = widen_float32(as_float(load32(scales + 4 * i, part / 2)), part % 2);
            u64v limit = max64(size, splat64(0x7FEFFFFFFFFFFFFF));
            store64(quotients + 8 * i, part,
                    min64(double_bits(as_double(size) / scale), limit) | (bits ^ size));
        }
    return 0;
}
