// Multiplies rows of packed four-bit codes, in short blocks, by a vector.
//
// Each lane takes a word of eight codes, which share a scale. The vector comes arranged to match:
// for each vector of words, it has the items for their first codes, then those for their second
// codes, and so on.
#pragma once

#include "../lines.h"

// Repeats each block's scale for each of its words.
INLINE f32v scales_of_words(const float *scales, size_t length) {
    u32v spread = load32((const char *)scales, 0);
    for (size_t codes = 8; codes < length; codes *= 2)
        spread = (u32v)join32(spread, spread, 0);
    return as_float(spread);
}

INLINE f32v dot_words(const float *values, const char *stream, const char *vector) {
    u32v words = load32(stream, 0);
#if LANES == 1
    words = (uint8_t)stream[0] | (uint8_t)stream[1] << 8 | (uint8_t)stream[2] << 16 |
            (uint32_t)(uint8_t)stream[3] << 24; // whatever the order of the CPU's bytes
#endif
    f32v sum = look_up_nibbles(values, words) * as_float(load32(vector, 0));
    UNROLLED for (int code = 1; code < 8; code++) sum =
        multiply_add(look_up_nibbles(values, words >> 4 * code),
                     as_float(load32(vector + code * sizeof words, 0)), sum);
    return sum;
}

// The last vector of a row may overlap the one before. Its repeated items are zeros in `vector`.
INLINE void dot_nibble_rows(const f8_nibble_rows rows, char *const *operands, size_t count,
                            size_t length) {
    const char *stream = operands[0], *vector = operands[2];
    const float *scales = (const float *)operands[1];
    float *results = (float *)operands[3];
    size_t words = count / 8;
    for (size_t row = 0; row < rows.count; row++, stream += count / 2, scales += count / length) {
        f32v sums[4] = {(f32v){0}};
        for (size_t next = 0; next < words; next += WORDS) {
            size_t word = smaller(next, words - WORDS);
            prefetch(stream + 4 * word, FETCH_AHEAD);
            sums[0] = multiply_add(dot_words(rows.values, stream + 4 * word, vector + 32 * next),
                                   scales_of_words(scales + word / (length / 8), length), sums[0]);
        }
        results[row] = sum_of_quarters(sums) * rows.tensor_scale;
    }
}

static unsigned dot_nibbles(const void *parameters, char *const *operands, size_t count) {
    const f8_nibble_rows *rows = parameters;
    if (rows->length == 16)
        dot_nibble_rows(*rows, operands, count, 16);
    else
        dot_nibble_rows(*rows, operands, count, 32);
    return 0;
}
