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

// The quotient of a finite value stays finite, and any quotient keeps the value's sign.
INLINE u32v quotient_of(read_function *read, const char *values, step_scales scales, int quarter) {
    u32v bits = read(values, quarter), size = bits & 0x7FFFFFFF;
    f32v quotient = as_float(size) / scale_of_quarter(scales, quarter);
    return min32(as_bits(quotient), max32(size, splat32(0x7F7FFFFF))) | (bits ^ size);
}

INLINE unsigned divide_all(const f8_division *division, char *const *operands, size_t count,
                           read_function *read, size_t width) {
    const char *values = operands[0], *scales = operands[1];
    char *quotients = operands[2];
    size_t ahead = division->ahead;
    for (size_t i = 0; i < count; i += LANES) {
        prefetch_two_steps(values + width * i, width, ahead);
        for (int quarter = 0; quarter < PARTS(4); quarter++)
            store32(quotients + 4 * i, quarter,
                    quotient_of(read, values + width * i, (step_scales){scales + 4 * i}, quarter));
    }
    return 0;
}

INLINE u16v narrowed_quotients(read_function *read, const char *values, step_scales scales,
                               int half) {
    return round_to_odd(quotient_of(read, values, scales, 2 * half),
                        quotient_of(read, values, scales, 2 * half + 1));
}

// In one loop, the divider works on a step while the other units round the one before.
INLINE unsigned quantize_all(const f8_division *division, char *const *operands, size_t count,
                             read_function *read, size_t width, bool shared) {
    const f8_encoding encoding = *division->encoding;
    const char *values = operands[0];
    step_scales scales = first_scales(operands[1], shared, division->sharing);
    char *codes = operands[2], *end = codes + count;
    size_t ahead = division->ahead;
    u8v unused = splat8(0);
    for (; codes < end; codes += LANES, values += LANES * width) {
        prefetch_two_steps(values, width, ahead);
        u16v a = narrowed_quotients(read, values, scales, 0),
             b = narrowed_quotients(read, values, scales, 1);
        store8(codes, 0, from_woven_order(encode_nearest_even(&encoding, a, b, &unused)));
        next_scales(&scales);
    }
    return 0;
}

#define DEFINE_DIVIDERS(type, width)                                                               \
    static unsigned divide_##type(const void *parameters, char *const *operands, size_t count) {   \
        return divide_all(parameters, operands, count, read_##type, width);                        \
    }                                                                                              \
    static unsigned quantize_##type(const void *parameters, char *const *operands, size_t count) { \
        return ((const f8_division *)parameters)->sharing > 1                                      \
                   ? quantize_all(parameters, operands, count, read_##type, width, true)           \
                   : quantize_all(parameters, operands, count, read_##type, width, false);         \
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
            u64v limited = ~max64(~double_bits(as_double(size) / scale), ~limit);
            store64(quotients + 8 * i, part, limited | (bits ^ size));
        }
    return 0;
}
