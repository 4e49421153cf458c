// Adds, subtracts, multiplies and divides the codes of a signed format, by way of float32. That has
// over twice the digits and range of any such format, so rounding to it first changes no result.
#pragma once

#include "../flags.h"
#include "addition.h"
#include "decode.h"
#include "rounding.h"

typedef f32v float_operator(f32v a, f32v b);

INLINE u16v operate_on_half(float_operator *operate, top_bytes a, top_bytes b, int half) {
    return round_to_odd(as_bits(operate(quarter_of(a, 2 * half), quarter_of(b, 2 * half))),
                        as_bits(operate(quarter_of(a, 2 * half + 1), quarter_of(b, 2 * half + 1))));
}

INLINE unsigned operate_on_all(const f8_arithmetic *arithmetic, char *const *operands, size_t count,
                               float_operator *operate) {
    const f8_decoding decoding = arithmetic->decoding;
    f8_encoding encoding = arithmetic->encoding;
    // An Inf result comes from an Inf operand, or else the CPU has raised a flag for it.
    encoding.special_status[F8_INFINITE] = 0;
    const char *left = operands[0], *right = operands[1];
    char *results = operands[2];
    u8v status = splat8(0);
    for (size_t i = 0; i < count; i += LANES) {
        top_bytes a = decode_step(&decoding, left + i), b = decode_step(&decoding, right + i);
        u16v first = operate_on_half(operate, a, b, 0), second = operate_on_half(operate, a, b, 1);
        u8v codes = encode_nearest_even(&encoding, first, second, &status);
        // CPUs differ in the sign that they give a NaN.
        codes = with_one_nan(&encoding, codes, first, second);
        store8(results + i, 0, from_woven_order(codes));
    }
    return or_of_lanes(status) | f8_raised_status();
}

#define DEFINE_ARITHMETIC(name, symbol)                                                            \
    INLINE f32v name##_floats(f32v a, f32v b) { return a symbol b; }                               \
    static unsigned name(const void *parameters, char *const *operands, size_t count) {            \
        return operate_on_all(parameters, operands, count, name##_floats);                         \
    }
DEFINE_ARITHMETIC(multiply, *)
DEFINE_ARITHMETIC(divide, /)

#ifdef QUICK_TABLES
DEFINE_ARITHMETIC(add_narrow, +)
DEFINE_ARITHMETIC(subtract_narrow, -)

static unsigned add(const void *parameters, char *const *operands, size_t count) {
    if (((const f8_arithmetic *)parameters)->encoding.narrow_sign)
        return add_narrow(parameters, operands, count);
    return add_by_tables(parameters, 0, operands, count);
}
static unsigned subtract(const void *parameters, char *const *operands, size_t count) {
    if (((const f8_arithmetic *)parameters)->encoding.narrow_sign)
        return subtract_narrow(parameters, operands, count);
    return add_by_tables(parameters, 0x80, operands, count);
}
#else
DEFINE_ARITHMETIC(add, +)
DEFINE_ARITHMETIC(subtract, -)
#endif
