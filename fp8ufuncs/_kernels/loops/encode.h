// Encodes float16, bfloat16, float32 and float64 values as codes, in every rounding mode but the
// stochastic one, which is in dither.h.
#pragma once

#include "usual_codes.h"

typedef u8v encode_function(const f8_encoding *encoding, u16v a, u16v b, u8v *status);

// This is the short loop that lanes.h describes at WARY_ITEMS. Returns how many items came before
// the first step that is not usual.
INLINE size_t encode_usual(const f8_encoding *encoding, const char *values, char *codes,
                           size_t count, narrowing_function *narrow_half, size_t width) {
    const rounder by = rounder_for(encoding);
    size_t i = 0;
    for (; i < count; i += LANES, values += LANES * width) {
        prefetch_step(values, width);
        usual_step step = usual_codes(&by, narrow_half(values, 0), narrow_half(values, 1),
                                      narrow_half != narrow_bfloat16, UNDIVIDED, false);
        store8(codes + i, 0, step.codes);
        if (step.are_wrong)
            break;
    }
    return i;
}

// The encoding is passed by value: a copy cannot alias the output, so it stays in registers.
INLINE unsigned encode_by(encode_function *encode, f8_encoding encoding, char *const *operands,
                          size_t count, narrowing_function *narrow_half, size_t width) {
    const char *values = operands[0];
    char *codes = operands[1];
    u8v status = splat8(0);
    for (size_t i = 0; i < count;) {
        if (encode == encode_nearest_even)
            i += encode_usual(&encoding, values + i * width, codes + i, count - i, narrow_half,
                              width);
        for (size_t end = smaller(count, i + WARY_ITEMS); i < end; i += LANES) {
            const char *step = values + i * width;
            prefetch_step(step, width);
            u8v found = encode(&encoding, narrow_half(step, 0), narrow_half(step, 1), &status);
            store8(codes + i, 0,
                   narrow_half == narrow_bfloat16 ? to_memory_order(found)
                                                  : from_woven_order(found));
        }
    }
    return or_of_lanes(status);
}

INLINE unsigned encode_each(const f8_encoding *encoding, char *const *operands, size_t count,
                            narrowing_function *narrow_half, size_t width) {
    if (encoding->powers_of_two)
        return encode_by(encode_power_of_two, *encoding, operands, count, narrow_half, width);
    if (encoding->rounding == F8_NEAREST_EVEN)
        return encode_by(encode_nearest_even, *encoding, operands, count, narrow_half, width);
    if (encoding->rounding == F8_NEAREST_AWAY)
        return encode_by(encode_nearest_away, *encoding, operands, count, narrow_half, width);
    return encode_by(encode_directed, *encoding, operands, count, narrow_half, width);
}

#if LANES > 1
#define encode_all encode_each
#else
// With one lane, a code takes some fifty operations, so the result for each narrowed value is
// remembered. An entry has the code in its low byte, the status above that, and KNOWN at the top.
enum { KNOWN = 0x8000, NARROWED_AT_ONCE = 256 };

static uint16_t learn(const f8_encoding *encoding, uint16_t narrowed) {
    uint8_t code;
    char *operands[] = {(char *)&narrowed, (char *)&code};
    unsigned status = encode_each(encoding, operands, 1, narrow_bfloat16, 2);
    uint16_t entry = (uint16_t)(KNOWN | status << 8 | code);
    store_shared(encoding->remembered + narrowed, entry);
    return entry;
}

INLINE unsigned encode_all(const f8_encoding *encoding, char *const *operands, size_t count,
                           narrowing_function *narrow_half, size_t width) {
    const char *values = operands[0];
    uint8_t *codes = (uint8_t *)operands[1];
    uint16_t *remembered = encoding->remembered, narrowed[NARROWED_AT_ONCE];
    unsigned seen = 0;
    for (size_t run; count; count -= run, values += run * width, codes += run) {
        run = smaller(count, NARROWED_AT_ONCE);
        for (size_t i = 0; i < run; i++) // a loop of its own, so that compilers vectorise it
            narrowed[i] = narrow_half(values + i * width, 0);
        UNROLLED for (size_t i = 0; i < run; i++) {
            unsigned entry = load_shared(remembered + narrowed[i]);
            entry = entry ? entry : learn(encoding, narrowed[i]);
            codes[i] = (uint8_t)entry;
            seen |= entry;
        }
    }
    return (seen & ~KNOWN) >> 8;
}
#endif

#define DEFINE_ENCODER(type, width)                                                                \
    static unsigned encode_##type(const void *parameters, char *const *operands, size_t count) {   \
        return encode_all(parameters, operands, count, narrow_##type, width);                      \
    }
DEFINE_ENCODER(float16, 2)
DEFINE_ENCODER(bfloat16, 2)
DEFINE_ENCODER(float32, 4)
DEFINE_ENCODER(float64, 8)
