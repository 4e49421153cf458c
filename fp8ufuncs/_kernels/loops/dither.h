// Encodes with unbiased stochastic rounding. A magnitude goes up if adding the top 31 of its random
// bits to the first 31 bits that it loses gives a carry.
#pragma once

#include "rounding.h"

// Makes the random bits of an f8_stream. It passes a Weyl sequence, key + index * golden, through
// the two multiplications of MurmurHash3's finaliser. Each operation can be undone, so over all
// keys an item's bits are exactly uniform. Changing any detail would change what users' seeds give.
static unsigned draw_bits(const void *parameters, char *const *operands, size_t count) {
    const uint32_t golden = 0x9E3779B9;
    const f8_stream stream = *(const f8_stream *)parameters;
    char *bits = operands[0];
    u32v indexes = lane_numbers() + (uint32_t)stream.first_index;
    u32v weyl = indexes * golden + (uint32_t)stream.key;
    for (size_t i = 0; i < count; i += LANES) {
        uint32_t high_index = (uint32_t)((stream.first_index + i) >> 32);
        u32v salt = splat32((uint32_t)(stream.key >> 32) + high_index * golden);
        for (int part = 0; part < PARTS(4); part++, weyl += WORDS * golden) {
            u32v mixed = (weyl ^ weyl >> 16) * 0x85EBCA6B;
            store32(bits + 4 * i, part, (mixed ^ mixed >> 13 ^ salt) * 0xC2B2AE35);
        }
    }
    return 0;
}

// Returns the code's magnitude for a float32. Subtracting exponent - 1 from the exponent field
// gives a normal value the format's own field. It gives a subnormal the field 1, which serves as
// its leading bit, and `dropped` is then larger.
INLINE u32v dither(const f8_encoding *encoding, u32v bits, u32v noise) {
    u32v magnitude = bits & 0x7FFFFFFF, least = splat32(encoding->least_exponent);
    u32v exponent = min32(magnitude >> 23, least);
    u32v dropped = least + (23 - encoding->mantissa_bits) - exponent;
    u32v seen = min32(dropped, splat32(31));
    u32v aligned = (magnitude - ((exponent - 1) << 23)) >> min32(dropped - seen, splat32(31));
    return (aligned + (noise >> (32 - seen))) >> seen;
}

INLINE u16v dither_half(const f8_encoding *encoding, read_function *read, const char *values,
                        const char *noise, int half) {
    int first = 2 * half, second = first + 1;
    return weave32(dither(encoding, read(values, first), load32(noise, first)),
                   dither(encoding, read(values, second), load32(noise, second)), 0);
}

#define DEFINE_DITHER(type, width)                                                                 \
    static unsigned dither_##type(const void *parameters, char *const *operands, size_t count) {   \
        const f8_encoding encoding = *(const f8_encoding *)parameters;                             \
        const char *values = operands[0], *noise = operands[1];                                    \
        char *codes = operands[2], *end = codes + count;                                           \
        u8v status = splat8(0);                                                                    \
        for (; codes < end; codes += LANES, values += LANES * width, noise += LANES * 4) {         \
            u8v magnitudes =                                                                       \
                clamp_unsigned(dither_half(&encoding, read_##type, values, noise, 0),              \
                               dither_half(&encoding, read_##type, values, noise, 1));             \
            u16v a = NARROW_QUARTERS(read_##type, values, 0),                                      \
                 b = NARROW_QUARTERS(read_##type, values, 1);                                      \
            store8(codes, 0,                                                                       \
                   from_woven_order(finish_codes(&encoding, magnitudes, a, b, &status)));          \
        }                                                                                          \
        return or_of_lanes(status);                                                                \
    }
DEFINE_DITHER(float16, 2)
DEFINE_DITHER(bfloat16, 2)
DEFINE_DITHER(float32, 4)
