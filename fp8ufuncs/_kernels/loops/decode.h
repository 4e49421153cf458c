// Decodes the codes of a signed format to bfloat16 and float32.
#pragma once

#include "lanes.h"

// `middle` is one byte of each value, and is right for normal numbers. This replaces it, from the
// tables, for the lowest magnitudes and for the special codes.
INLINE u8v patch_ends(const f8_decoding *decoding, int byte, u8v codes, u8v magnitudes,
                      u8v middle) {
    u8v special = (codes & decoding->special_mask) ^ decoding->first_special;
    u8v patched = select8(less8(magnitudes, splat8(16)),
                          look_up16(decoding->magnitudes[byte], magnitudes), middle);
    return select8(less8(special, splat8(decoding->special_count)),
                   look_up16(decoding->special[byte], special), patched);
}

INLINE top_bytes decode(const f8_decoding *decoding, u8v codes) {
#if LANES == 1
    return (top_bytes){(u8v)decoding->values[codes], (u8v)(decoding->values[codes] >> 8)};
#elif defined(QUICK_TABLES)
    // The tables' 128 entries include a narrow code's sign bit, so they give its sign already.
    u8v signs = codes & (uint8_t)(decoding->spare_bits ? 0 : 0x80);
    top_bytes top = {look_up128(decoding->magnitudes[0], codes),
                     look_up128(decoding->magnitudes[1], codes) | signs};
    if (decoding->special_mask < 0x80)
        return top;
    // The format's one NaN is 0x80, which the tables would take for zero.
    mask8 is_nan = equal8(codes, splat8(decoding->first_special));
    return (top_bytes){select8(is_nan, splat8(decoding->special[0][0]), top.low),
                       select8(is_nan, splat8(decoding->special[1][0]), top.high)};
#else
    int bits = decoding->mantissa_bits;
    u8v magnitudes = codes & (uint8_t)(0x7F >> decoding->spare_bits);
    u8v signs = (u8v)((u32v)codes << opaque(decoding->spare_bits)) & 0x80;
    // The exponent's last bit lands in the low byte, so the odd part of `rebias` is added before
    // the split into bytes, and the rest of it to the high byte afterwards.
    u8v biased = magnitudes + splat8((decoding->rebias & 1) << bits);
    u8v low = shift_left8(biased, 7 - bits);
    u8v high = shift_right8(biased, bits + 1) + splat8(decoding->rebias >> 1);
    return (top_bytes){patch_ends(decoding, 0, codes, magnitudes, low),
                       patch_ends(decoding, 1, codes, magnitudes, high) | signs};
#endif
}

// A quicker `decode` for four-bit codes whose spare bits are zero. The tables' first 16 entries
// hold all of them, with their signs.
INLINE top_bytes decode_nibbles(const f8_decoding *decoding, u8v codes) {
    return (top_bytes){look_up16(decoding->magnitudes[0], codes),
                       look_up16(decoding->magnitudes[1], codes)};
}

// Loads and decodes a step's codes, in the order that `quarter_of` takes.
INLINE top_bytes decode_step(const f8_decoding *decoding, const char *codes) {
    return decode(decoding, to_woven_order(load8(codes, 0)));
}

INLINE unsigned decode_all(const void *parameters, char *const *operands, size_t count,
                           size_t width) {
    const f8_decoding decoding = *(const f8_decoding *)parameters;
    const char *codes = operands[0];
    char *values = operands[1];
    for (size_t i = 0; i < count; i += LANES) {
        prefetch_step(values + i * width, width);
        store_at_top(values + i * width,
                     decode(&decoding, to_order_for(width, load8(codes + i, 0))), width);
    }
    return 0;
}

static unsigned decode_bfloat16(const void *parameters, char *const *operands, size_t count) {
    return decode_all(parameters, operands, count, 2);
}

static unsigned decode_float32(const void *parameters, char *const *operands, size_t count) {
    return decode_all(parameters, operands, count, 4);
}
