// Packs narrow codes into a dense stream of bits, and unpacks them. The first code is in the lowest
// bits. `index` counts codes, and is a multiple of LANES.
#pragma once

#include "lanes.h"

#if LANES > 1
INLINE u8v load_packed(const char *stream, size_t index, int bits) {
    if (bits == 4) {
        u16v pairs = load_low_bytes(stream + index / 2);
        return (u8v)((pairs | pairs << 4) & 0x0F0F);
    }
    u32v fours = load_triples(stream + index / 4 * 3);
    u16v pairs = (u16v)((fours & 0xFFF) | (fours << 4 & 0x0FFF0000));
    return (u8v)((pairs & 0x3F) | (pairs << 2 & 0x3F00));
}

// The spare bits of the codes must be zero. Multiplying each pair of neighbours by 1 and 16, or by
// 1 and 64, and adding them joins two codes in one operation.
INLINE void store_packed(char *stream, size_t index, int bits, u8v codes) {
    if (bits == 4) {
        store_low_bytes(stream + index / 2, sum_products8(codes, (u8v)splat16(0x1001)));
        return;
    }
    u32v fours = (u32v)sum_products8(codes, (u8v)splat16(0x4001));
    store_triples(stream + index / 4 * 3, (fours & 0xFFF) | (fours >> 4 & 0xFFF000));
}
#else
INLINE u8v load_packed(const char *stream, size_t index, int bits) {
    const uint8_t *bytes = (const uint8_t *)stream + index * bits / 8;
    int shift = index * bits % 8;
    unsigned field = shift + bits > 8 ? bytes[0] | bytes[1] << 8 : bytes[0];
    return field >> shift & ((1 << bits) - 1);
}

// Codes must be stored in order, as each one clears the rest of the last byte that it reaches.
INLINE void store_packed(char *stream, size_t index, int bits, u8v code) {
    uint8_t *bytes = (uint8_t *)stream + index * bits / 8;
    int shift = index * bits % 8;
    bytes[0] = (uint8_t)(shift ? bytes[0] | code << shift : code);
    if (shift + bits > 8)
        bytes[1] = code >> (8 - shift);
}
#endif

INLINE void pack_all_codes(const char *codes, char *stream, size_t count, int bits) {
    for (size_t i = 0; i < count; i += LANES)
        store_packed(stream, i, bits, load8(codes + i, 0) & (uint8_t)((1 << bits) - 1));
}

INLINE void unpack_all_codes(const char *stream, char *codes, size_t count, int bits) {
    for (size_t i = 0; i < count; i += LANES)
        store8(codes + i, 0, load_packed(stream, i, bits));
}

#define DEFINE_PACKER(verb)                                                                        \
    static unsigned verb##_codes(const void *parameters, char *const *operands, size_t count) {    \
        if (*(const int *)parameters == 4)                                                         \
            verb##_all_codes(operands[0], operands[1], count, 4);                                  \
        else                                                                                       \
            verb##_all_codes(operands[0], operands[1], count, 6);                                  \
        return 0;                                                                                  \
    }
DEFINE_PACKER(pack)
DEFINE_PACKER(unpack)
