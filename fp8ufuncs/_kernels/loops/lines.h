// Products of lines of `count` codes with float32 vectors, added to float32 results.
#pragma once

#include "decode.h"

enum { QUARTERS = PARTS(4), LINES_AT_ONCE = 4 };

INLINE float sum_of_lanes(f32v v) {
    float lanes[sizeof v / 4];
    memcpy(lanes, &v, sizeof v);
    for (size_t half = sizeof v / 8; half; half /= 2)
        for (size_t i = 0; i < half; i++)
            lanes[i] += lanes[i + half];
    return lanes[0];
}

// results[line] += the dot product of that line and the vector.
static unsigned dot_lines(const void *parameters, char *const *operands, size_t count) {
    const f8_lines lines = *(const f8_lines *)parameters;
    const f8_decoding decoding = *lines.decoding;
    const char *vector = operands[1];
    float *results = (float *)operands[2];
    for (size_t line = 0; line < lines.count; line++) {
        const char *codes = operands[0] + (ptrdiff_t)line * lines.stride;
        f32v sums[4] = {(f32v){0}};
        for (size_t i = 0; i < count; i += LANES) {
            prefetch(codes + i, FETCH_AHEAD);
            top_bytes values = decode_step(&decoding, codes + i);
            for (int quarter = 0; quarter < QUARTERS; quarter++)
                sums[quarter] =
                    multiply_add(quarter_of(values, quarter),
                                 as_float(load32(vector + 4 * i, quarter)), sums[quarter]);
        }
        results[line] += sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
    return 0;
}

INLINE void add_some_lines(const f8_decoding *decoding, const char *codes, ptrdiff_t stride,
                           const float *weights, int lines, char *results, size_t count) {
    for (size_t i = 0; i < count; i += LANES) {
        f32v sums[4];
        for (int quarter = 0; quarter < QUARTERS; quarter++)
            sums[quarter] = as_float(load32(results + 4 * i, quarter));
        for (int line = 0; line < lines; line++) {
            prefetch(codes + line * stride + i, (size_t)stride * LINES_AT_ONCE);
            top_bytes values = decode_step(decoding, codes + line * stride + i);
            f32v weight = weights[line] - (f32v){0};
            for (int quarter = 0; quarter < QUARTERS; quarter++)
                sums[quarter] = multiply_add(quarter_of(values, quarter), weight, sums[quarter]);
        }
        for (int quarter = 0; quarter < QUARTERS; quarter++)
            store32(results + 4 * i, quarter, as_bits(sums[quarter]));
    }
}

// results += each line times its item of the vector.
static unsigned add_lines(const void *parameters, char *const *operands, size_t count) {
    const f8_lines lines = *(const f8_lines *)parameters;
    const f8_decoding decoding = *lines.decoding;
    const float *vector = (float *)operands[1];
    size_t line = 0;
    for (; line + LINES_AT_ONCE <= lines.count; line += LINES_AT_ONCE)
        add_some_lines(&decoding, operands[0] + (ptrdiff_t)line * lines.stride, lines.stride,
                       vector + line, LINES_AT_ONCE, operands[2], count);
    for (; line < lines.count; line++)
        add_some_lines(&decoding, operands[0] + (ptrdiff_t)line * lines.stride, lines.stride,
                       vector + line, 1, operands[2], count);
    return 0;
}
