// Multiplies lines of `count` codes by float32 vectors, and adds to float32 results. A line is a
// contiguous row or column of a matrix.
#pragma once

#include "decode.h"

enum { LINES_AT_ONCE = 4 };

INLINE float sum_of_quarters(const f32v *sums) {
    f32v v = add_quarters(sums);
    float lanes[sizeof v / 4];
    memcpy(lanes, &v, sizeof v);
    UNROLLED for (size_t half = sizeof v / 8; half; half /= 2) for (size_t i = 0; i < half; i++)
        lanes[i] += lanes[i + half];
    return lanes[0];
}

// Several lines share the loads of the vector, and memory serves several streams faster than one.
enum { DOTS_AT_ONCE = LANES == WIDEST_VECTOR ? 4 : 1 };

INLINE void dot_some_lines(const f8_decoding *decoding, const char *codes, ptrdiff_t stride,
                           const char *vector, int lines, float *results, size_t count) {
    f32v sums[DOTS_AT_ONCE][4] = {{(f32v){0}}};
    for (size_t i = 0; i < count; i += LANES)
        UNROLLED for (int line = 0; line < lines; line++) {
            prefetch(codes + line * stride + i, (size_t)stride * lines);
            top_bytes values = decode_step(decoding, codes + line * stride + i);
            EACH_QUARTER sums[line][q] = multiply_add(
                quarter_of(values, q), as_float(load32(vector + 4 * i, q)), sums[line][q]);
        }
    UNROLLED for (int line = 0; line < lines; line++) results[line] += sum_of_quarters(sums[line]);
}

// Adds the dot product of each line and the vector to that line's result.
static unsigned dot_lines(const void *parameters, char *const *operands, size_t count) {
    const f8_lines lines = *(const f8_lines *)parameters;
    const f8_decoding decoding = *lines.decoding;
    float *results = (float *)operands[2];
    size_t line = 0;
    for (; line + DOTS_AT_ONCE <= lines.count; line += DOTS_AT_ONCE)
        dot_some_lines(&decoding, operands[0] + (ptrdiff_t)line * lines.stride, lines.stride,
                       operands[1], DOTS_AT_ONCE, results + line, count);
    for (; line < lines.count; line++)
        dot_some_lines(&decoding, operands[0] + (ptrdiff_t)line * lines.stride, lines.stride,
                       operands[1], 1, results + line, count);
    return 0;
}

INLINE void add_some_lines(const f8_decoding *decoding, const char *codes, ptrdiff_t stride,
                           const float *weights, int lines, char *results, size_t count) {
    for (size_t i = 0; i < count; i += LANES) {
        f32v sums[4];
        EACH_QUARTER
        sums[q] = as_float(load32(results + 4 * i, q));
        for (int line = 0; line < lines; line++) {
            prefetch(codes + line * stride + i, (size_t)stride * LINES_AT_ONCE);
            top_bytes values = decode_step(decoding, codes + line * stride + i);
            f32v weight = splat_float(weights[line]);
            EACH_QUARTER
            sums[q] = multiply_add(quarter_of(values, q), weight, sums[q]);
        }
        EACH_QUARTER
        store32(results + 4 * i, q, as_bits(sums[q]));
    }
}

// Adds each line, times its item of the vector, to the `count` results.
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
