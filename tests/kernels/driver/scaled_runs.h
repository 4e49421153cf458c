// Each of these runs kernels for codes that have a scale for each block, and returns a digest.
#pragma once

#include "formats.h"
#include "runtime.h"
#include "scaling.h"

// Checks a block so long that it is read as four streams. From round to round, its one peak lies in
// each stream, and then past them all.
static void check_long_block(f8_kernel_id kernel, size_t width, int round) {
    size_t length = (1 << 18) / width + 203, size = length * width;
    char *values = calloc(size, 1), *peak = calloc(width, 1), *planted;
    memset(planted = values + (length - 1) * round / 5 * width, 0x35, width);
    f8_blocks blocks = {length, size, 1, size, 0, 127};
    f8_current_target()->kernels[kernel](&blocks, (char *const[]){values, peak}, 1);
    REQUIRE(!memcmp(peak, planted, width));
    free(values), free(peak);
}

static uint64_t run_measure(f8_kernel_id kernel, size_t width, int round, uint8_t ignored) {
    if (round <= 5)
        check_long_block(kernel, width, round);
    size_t length = round < 6 ? 1u << round : 1 + round * round / 2, count = 150 - 3 * round;
    size_t step = (length + round % 2) * width, line = (count - 1) * step + length * width;
    f8_blocks blocks = {length,
                        step,
                        1 + round % 3,
                        line,
                        next_random() >> round % 2 * 8,
                        ignored ? 255 : 127 + round % 2,
                        ignored};
    randomize(arrays[0], blocks.lines * line);
    char *values = exact_copy(arrays[0], blocks.lines * line), *peaks = calloc(count, width);
    f8_current_target()->kernels[kernel](&blocks, (char *const[]){values, peaks}, count);
    uint64_t digest = digest_of(0, peaks, count * width);
    free(values), free(peaks);
    return digest;
}

static uint64_t run_spread(const f8_spreading *spreading) {
    fill_items(arrays[0], 4, true);
    f8_current_target()->kernels[F8_SPREAD](spreading, (char *const[]){arrays[0], arrays[1]},
                                            COUNT);
    return digest_of(0, arrays[1], 4 * COUNT);
}

// Some rounds get a floor under the peak, and some an order of operations that multiplies.
static f8_scale_rule with_arithmetic(f8_scale_rule rule, int round) {
    rule.least_peak = round % 5 == 1 ? 0x38D1B717 : 0;
    rule.multiplies = round % 7 > 3 && rule.dropped_bits < 23;
    rule.factor_from_peak = rule.multiplies && round % 7 > 4;
    rule.inverts_factor = round % 7 == 6;
    rule.inverts_max_value = round % 14 == 4;
    return rule;
}

// Quantizes and dequantizes an array that has a scale for each block, as the package does.
static uint64_t run_blocks(int round, size_t width, const f8_scale_rule *rule,
                           const f8_decoding *decoding, f8_encoding encoding) {
    size_t rows = 5 + round, columns = round % 3 ? 7 + 90 * round : 128, count = rows * columns;
    size_t height = 1 + round % 4 * 3, length = (size_t[]){1, 5, 32, 64, 128, 9999}[round % 6];
    length = smaller(length, columns);
    size_t scales = ((rows - 1) / height + 1) * ((columns - 1) / length + 1);
    fill_items(arrays[0], width, true);
    for (size_t at = 0; round % 5 > 2 && at < count; at++) // all finite, or all tiny
        arrays[0][width * (at + 1) - 1] &= round % 5 == 3 ? 0xBF : 0x81;
    f8_blocked_array array = {2,
                              {rows, columns},
                              {height, length},
                              exact_copy(arrays[0], width * count),
                              malloc(count),
                              malloc(4 * scales),
                              width};
    f8_quantizer quantizer = {
        width == 2 ? F8_MEASURE16 : F8_MEASURE32,
        width == 2 ? F8_CHOOSE_BFLOAT16 : F8_CHOOSE_FLOAT32,
        width == 2 ? F8_DIVIDE_BFLOAT16 : F8_DIVIDE_FLOAT32,
        width == 2      ? F8_QUANTIZE_BFLOAT16
        : round / 6 % 2 ? F8_QUANTIZE_FLOAT32
                        : F8_KERNEL_COUNT,
        0x7F800000 >> (32 - 8 * width),
        *rule,
        {F8_ENCODE_FLOAT32, &encoding, 0, 1, 1, {{.width = 4}, {.width = 1}}}};
    f8_quantize(&array, &quantizer, true, (f8_stream){0});
    uint64_t digest = digest_of(digest_of(0, array.codes, count), array.scales, 4 * scales);
    if (round % 5 < 4)
        fill_scales((char *)array.scales, scales);
    digest +=
        f8_dequantize(&array, width == 2 ? F8_MULTIPLY_BFLOAT16 : F8_MULTIPLY_FLOAT32, decoding);
    digest = digest_of(digest, array.values, width * count);
    free(array.values), free(array.codes), free(array.scales);
    return digest;
}

static uint64_t run_scaled_product(const f8_decoding *decoding) {
    enum { LENGTH = 203 };
    float scales[LENGTH], vector[LENGTH], result = 0;
    for (int i = 0; i < LENGTH; i++) {
        arrays[0][i] = (char)(0x40 | (next_random() & 0x9F));
        scales[i] = (float)(next_random() % 4), vector[i] = (float)(next_random() % 16);
    }
    f8_job job = {F8_DOT_SCALED,
                  &(f8_scaled){*decoding, 1},
                  LENGTH,
                  3,
                  0,
                  {{arrays[0], 1, 1}, {(char *)scales, 4, 4}, {(char *)vector, 4, 4}}};
    f8_accumulate(&job, &result);
    return digest_of(0, &result, sizeof result);
}

typedef unsigned scaled_product(const f8_blocked_array *, const f8_decoding *, float *);

static uint64_t run_scaled_lines(scaled_product *multiply, const f8_decoding *decoding, int round) {
    enum { ROWS = 7, COLUMNS = 330 };
    float scales[ROWS * 11], vector[COLUMNS], results[COLUMNS] = {0};
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        arrays[0][i] = (char)(0x40 | (next_random() & 0x9F));
        scales[i % (ROWS * 11)] = (float)(next_random() % 4);
        vector[i % COLUMNS] = (float)(next_random() % 16);
    }
    f8_blocked_array array = {
        2, {ROWS, COLUMNS}, {1 + round % 4, 32 << round % 3}, (char *)vector, arrays[0], scales};
    return digest_of(multiply(&array, decoding, results), results, sizeof results);
}

// The sums are left out: their last bits depend on the number of lanes.
static uint64_t digest_of_errors(uint64_t digest, f8_errors errors) {
    errors.total = errors.signal = errors.noise = 0;
    return digest_of(digest, &errors, sizeof errors);
}

static uint64_t run_audit(f8_kernel_id kernel, const f8_decoding *decoding, size_t width,
                          int round) {
    f8_errors errors = {0};
    fill_items(arrays[0], 1, true);
    fill_scales(arrays[1], COUNT);
    fill_items(arrays[2], width, false);
    f8_job job = {kernel, &(f8_audit){{*decoding, 1}, 448},
                  COUNT,  3,
                  0,      {{arrays[0], 1, 1}, {arrays[1], 4, 4}, {arrays[2], width, width}}};
    f8_accumulate(&job, &errors);

    // Finite items that share their scales take a shorter loop.
    for (size_t at = 0; at < COUNT; at++) {
        arrays[0][at] &= 0xFE;
        arrays[1][4 * at + 3] &= 0xBF;
        arrays[2][width * (at + 1) - 1] &= 0xBF;
    }
    float scales[COUNT / 32 + 1];
    memcpy(scales, arrays[1], sizeof scales);
    f8_blocked_array array = {1, {COUNT}, {32 << round % 3}, arrays[2], arrays[0], scales, width};
    f8_errors in_blocks = {0};
    f8_audit_codes(&array, kernel, job.parameters, &in_blocks);
    return digest_of_errors(digest_of_errors(0, errors), in_blocks);
}
