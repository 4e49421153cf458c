// Quantizes values straight to packed codes, and back, in short blocks that follow one another. No
// block is shorter than a quarter of a step, so each quarter has one scale.
#pragma once

#include "../bit_streams.h"
#include "../read.h"
#include "grid.h"
#include "products.h"
#include "scales.h"

INLINE f32v scale_at(const float *scales, size_t index, int quarter, size_t length) {
    return splat_float(scales[index / length + (LANES > 1 ? quarter * WORDS / length : 0)]);
}

// Takes the maxima of values of `width` bytes, so a word may hold two.
INLINE u32v larger_words(u32v a, u32v b, size_t width) {
#if LANES > 1
    if (width == 2)
        return (u32v)max16((u16v)a, (u16v)b);
#endif
    return width == 2 ? max32(a & 0xFFFF, b & 0xFFFF) | max32(a >> 16, b >> 16) << 16 : max32(a, b);
}

// Returns a word of peaks for each of WORDS blocks, each of which has `words` words.
INLINE u32v peaks_of_group(const char *values, size_t words, size_t width) {
    const size_t vectors = smaller(words, WORDS), parts = words / vectors;
    const uint32_t unsigned_bits = width == 2 ? 0x7FFF7FFF : 0x7FFFFFFF;
    u32v peaks[WORDS];
    UNROLLED for (size_t i = 0; i < vectors; i++) {
        peaks[i] = load32(values + i * parts * sizeof(u32v), 0) & unsigned_bits;
        UNROLLED for (size_t part = 1; part < parts; part++) peaks[i] = larger_words(
            peaks[i], load32(values + (i * parts + part) * sizeof(u32v), 0) & unsigned_bits, width);
    }
    UNROLLED for (size_t left = vectors / 2; left; left /= 2)
        UNROLLED for (size_t i = 0; i < left; i++) {
        u64v a = (u64v)peaks[2 * i], b = (u64v)peaks[2 * i + 1];
        peaks[i] =
            in_split_order(larger_words(loosely_split64(a, b, 0), loosely_split64(a, b, 1), width));
    }
    return peaks[0];
}

INLINE void measure_groups(const char *values, char *peaks, size_t count, size_t width,
                           size_t length) {
    const size_t words = length * width / 4, group = WORDS * length * width;
    for (size_t i = 0; i < count; i += width == 2 ? PARTS(2) * WORDS : WORDS) {
        u32v first = peaks_of_group(values + i * length * width, words, width);
        if (width == 4) {
            store32(peaks + 4 * i, 0, first);
            continue;
        }
        u32v second =
            LANES > 1 ? peaks_of_group(values + i * length * width + group, words, width) : first;
        store16(peaks + 2 * i, 0, max16(split32(first, second, 0), split32(first, second, 1)));
    }
}

#define DEFINE_SHORT_MEASURE(bits)                                                                 \
    static unsigned measure_short##bits(const void *blocks, char *const *operands, size_t count) { \
        if (((const f8_short_blocks *)blocks)->length == 16)                                       \
            measure_groups(operands[0], operands[1], count, bits / 8, 16);                         \
        else                                                                                       \
            measure_groups(operands[0], operands[1], count, bits / 8, 32);                         \
        return 0;                                                                                  \
    }
DEFINE_SHORT_MEASURE(16)
DEFINE_SHORT_MEASURE(32)

// Writes the scales' bytes, and the `factors` that `quantize_steps` is to use. It divides by a
// scale of two levels, and multiplies by the reciprocal of a power of two, whose exponent field is
// 254 minus the scale's. Returns whether all the scales are usual.
INLINE bool prepare_scales(const f8_scale_rule *rule, const char *scales, char *bytes,
                           float *factors, size_t count) {
    int dropped = rule->dropped_bits;
    uint32_t half = 1u << (dropped - 1);
    uint32_t rebias = rule->tensor_scale ? (rule->least - (1 << 23)) >> dropped : 0;
    u32v farthest = splat32(0);
    for (size_t i = 0; i < count; i += LANES) {
        u32v codes[4];
        EACH_QUARTER {
            u32v scale = load32(scales + 4 * i, q);
            farthest = max32(farthest, scale - LEAST_USUAL_SCALE);
            store32((char *)(factors + i), q, rule->tensor_scale ? scale : (254u << 23) - scale);
            codes[q] = ((first_level(rule, scale) + half) >> dropped) - rebias;
        }
        store8(bytes + i, 0, low_bytes_of(codes));
    }
    return !any_above32(farthest, LARGEST_USUAL_SCALE - LEAST_USUAL_SCALE);
}

// A format with two exponent bits has spacings of one, two and four units. Adding each addend
// rounds to one of them, and leaves in the sum's low half what the code would be if that spacing
// held everywhere. Codes grow more slowly with each wider spacing, so the least of the three is the
// true one.
INLINE u32v least_of_three_counts(f32v size, f32v factor, const f32v *addends) {
    u32v counts[3];
    UNROLLED for (int i = 0; i < 3; i++) counts[i] =
        as_bits(multiply_add(size, factor, addends[i]));
    return (u32v)min16(min16((u16v)counts[0], (u16v)counts[1]), (u16v)counts[2]);
}

// Quantizes a tile. A scale that is a power of two must be near its block's peak, so that no count
// passes 16 bits.
INLINE void quantize_steps(const f8_short_blocks *blocks, char *const *operands,
                           const float *factors, read_function *read, size_t width, size_t length,
                           int bits, bool has_three_steps) {
    const f8_grid grid = blocks->grid;
    const char *values = operands[0];
    char *stream = operands[2];
    const bool divides = length == 16;
    const uint8_t sign_bit = (uint8_t)(1 << (bits - 1));
    f32v addends[3];
    for (uint32_t i = 0; i < 3; i++)
        addends[i] = as_float(splat32(FLOAT32_ONE + ((26 - bits + i) << 23) + i * sign_bit / 4));
    for (size_t i = 0; i < F8_SHORT_TILE; i += LANES, values += LANES * width) {
        for (size_t line = 0; line < LANES * width; line += 64)
            prefetch(values, F8_SHORT_TILE * width + line); // the next tile
        u32v inputs[4], codes[4];
        EACH_QUARTER {
            f32v size = as_float((inputs[q] = read(values, q)) & 0x7FFFFFFF);
            f32v factor = scale_at(factors, i, q, length);
            if (divides || !has_three_steps) {
                size = divides ? size / factor : size * factor;
                size = as_float(within_limit(grid, as_bits(size)));
                factor = splat_float(1);
            }
            codes[q] = has_three_steps ? least_of_three_counts(size, factor, addends)
                                       : nearest_code(grid, as_bits(size));
        }
        u8v magnitudes = clamp_unsigned(woven_half(codes, 0, 0), woven_half(codes, 1, 0));
        if (has_three_steps && !divides)
            magnitudes = min8(magnitudes, splat8(sign_bit - 1));
        u8v signs = sign_mask8(clamp_signed(woven_half(inputs, 0, 1), woven_half(inputs, 1, 1)));
        store_packed(stream, i, bits, from_woven_order(magnitudes | (signs & sign_bit)));
    }
}

INLINE unsigned quantize_short(const f8_short_blocks *blocks, char *const *operands,
                               read_function *read, size_t width) {
    _Alignas(WIDEST_VECTOR) float factors[F8_SHORT_TILE / 16];
    const f8_scale_rule rule = blocks->rule;
    if (!prepare_scales(&rule, operands[1], operands[3], factors, F8_SHORT_TILE / blocks->length))
        return F8_UNUSUAL;
    if (blocks->length == 16)
        quantize_steps(blocks, operands, factors, read, width, 16, 4, true);
    else if (blocks->bits == 4)
        quantize_steps(blocks, operands, factors, read, width, 32, 4, true);
    else if (blocks->grid.mantissa_bits == 3)
        quantize_steps(blocks, operands, factors, read, width, 32, 6, true);
    else
        quantize_steps(blocks, operands, factors, read, width, 32, 6, false);
    return 0;
}

INLINE unsigned multiply_steps(const f8_short_blocks *blocks, char *const *operands, size_t count,
                               size_t width, round_function *round, size_t length) {
    const f8_decoding decoding = *blocks->decoding;
    const int bits = blocks->bits;
    const char *stream = operands[0];
    const float *scales = (const float *)operands[1];
    char *products = operands[2];
    u32v overflows = splat32(0);
    for (size_t i = 0; i < count; i += LANES, products += width * LANES) {
        prefetch_step(products, width);
        u8v codes = to_woven_order(load_packed(stream, i, bits));
        top_bytes values = bits == 4 ? decode_nibbles(&decoding, codes) : decode(&decoding, codes);
        f32v quarters[4];
        EACH_QUARTER quarters[q] = quarter_of(values, q) * scale_at(scales, i, q, length);
        store_products(products, quarters, width, round, &overflows);
    }
    return overflow_status(overflows);
}

#define DEFINE_SHORT_KERNELS(type, width, round)                                                   \
    static unsigned quantize_short_##type(const void *blocks, char *const *operands,               \
                                          MAYBE_UNUSED size_t count) {                             \
        return quantize_short(blocks, operands, read_##type, width);                               \
    }                                                                                              \
    static unsigned multiply_short_##type(const void *blocks, char *const *operands,               \
                                          size_t count) {                                          \
        return ((const f8_short_blocks *)blocks)->length == 16                                     \
                   ? multiply_steps(blocks, operands, count, width, round, 16)                     \
                   : multiply_steps(blocks, operands, count, width, round, 32);                    \
    }
DEFINE_SHORT_KERNELS(float16, 2, round_to_float16)
DEFINE_SHORT_KERNELS(bfloat16, 2, round_to_bfloat16)
DEFINE_SHORT_KERNELS(float32, 4, NULL)
