// Each of these runs a kernel that takes no blocks of scales, and returns a digest.
#pragma once

#include <stdio.h>

#include "data.h"
#include "product.h"
#include "runtime.h"

// `shape` has a character for each operand: a digit for its width, "s" for a selector that has
// `choices` values, "f" for a scale, or "r" for random bits. ">" comes before the outputs.
static uint64_t run(f8_kernel_id kernel, const void *parameters, const char *shape, int choices) {
    f8_job job = {.kernel = kernel, .parameters = parameters, .count = COUNT};
    bool is_output = false;
    for (int i = 0; *shape; shape++) {
        if (*shape == '>') {
            is_output = true;
            continue;
        }
        if (*shape == 'r') {
            static f8_stream stream;
            stream = (f8_stream){next_random(), (1ull << 32) - 9999};
            job.operands[i++] = (f8_operand){(char *)&stream, 0, sizeof stream, F8_RANDOM_BITS};
            job.inputs++;
            continue;
        }
        size_t width = *shape == 's' || *shape == 'f' ? 4 : *shape - '0';
        job.operands[i] = (f8_operand){arrays[i], width, width, F8_AS_IS};
        if (!is_output)
            fill_items(arrays[i], width, i > 0);
        if (*shape == 'f')
            fill_scales(arrays[i], COUNT);
        for (size_t at = 0; *shape == 's' && at < COUNT; at++)
            memcpy(arrays[i] + 4 * at, &(uint32_t){next_random() % choices * 32 / choices}, 4);
        ++*(is_output ? &job.outputs : &job.inputs);
        i++;
    }
    if (!job.outputs) {
        randomize(arrays[0], 256 * WIDEST);
        job.count = 5 + next_random() % 200; // more codes would always hold the highest rank
        return f8_highest(&job);
    }

    f8_operand *first = job.operands, *end = first + job.inputs + job.outputs;
    for (f8_operand *each = first; each < end; each++)
        each->data = exact_copy(each->data, each->stride ? COUNT * each->width : each->width);
    uint64_t digest = f8_run(&job);
    for (f8_operand *each = first; each < end; each++) {
        if (each >= first + job.inputs)
            digest = digest_of(digest, each->data, COUNT * each->width);
        free(each->data);
    }
    return digest;
}

// Runs a kernel whose items are whole rows, and which has one output.
static uint64_t run_rows(f8_kernel_id kernel, const void *parameters, int inputs,
                         const size_t *widths) {
    enum { ROWS = 1024 + 37 };
    f8_job job = {kernel, parameters, ROWS, inputs, 1};
    for (int i = 0; i <= inputs; i++) {
        fill_items(arrays[i], 4, true);
        job.operands[i] =
            (f8_operand){exact_copy(arrays[i], ROWS * widths[i]), widths[i], widths[i]};
    }
    uint64_t digest = digest_of(f8_run(&job), job.operands[inputs].data, ROWS * widths[inputs]);
    for (int i = 0; i <= inputs; i++)
        free(job.operands[i].data);
    return digest;
}

static uint64_t run_totals(f8_kernel_id kernel, const void *parameters) {
    uint64_t totals[256] = {0};
    randomize(arrays[0], COUNT);
    f8_add_totals(&(f8_job){kernel, parameters, COUNT, 1, 0, {{arrays[0], 1, 1}}}, totals, 256);
    return digest_of(0, totals, sizeof totals);
}

static uint64_t run_sums(const f8_summation *summation, int round) {
    enum { ROWS = 5 };
    uint64_t totals[F8_SUM_RESULTS * ROWS] = {0};
    size_t length = 64 + 47 * round, size = ROWS * length + ROWS - 1;
    randomize(arrays[0], size);
    char *codes = exact_copy(arrays[0], size);
    f8_current_target()->kernels[F8_SUM_EXACTLY](&(f8_summed_rows){summation, ROWS, length + 1},
                                                 (char *const[]){codes, (char *)totals}, length);
    free(codes);
    return digest_of(run_totals(F8_SUM_EXACTLY, &(f8_summed_rows){summation, 1}), totals,
                     sizeof totals);
}

// Small whole numbers keep every sum exact, in any order.
static uint64_t run_product(const f8_decoding *decoding, const float *values, bool by_rows) {
    enum { SIDE = 203 };
    float vector[SIDE], results[SIDE] = {0};
    for (int i = 0; i < SIDE * SIDE; i++)
        arrays[0][i] = (char)(0x40 | (next_random() & 0x9F));
    for (int i = 0; i < SIDE; i++)
        vector[i] = (float)(next_random() % 16);
    f8_matrix matrix = {decoding,          values, arrays[0], SIDE, SIDE, by_rows ? SIDE : 1,
                        by_rows ? 1 : SIDE};
    return digest_of(f8_add_product(&matrix, vector, results), results, sizeof results);
}

static uint64_t run_conversion(f8_kernel_id kernel, const f8_any_conversion *conversion) {
    char shape[8];
    sprintf(shape, "%c%s>%c", (char)('0' + conversion->source.width),
            conversion->rounding == F8_STOCHASTIC ? "r" : "",
            (char)('0' + conversion->result.width));
    return run(kernel, conversion, shape, 0);
}

static uint64_t run_any_pair(int round, const f8_result *narrow) {
    static const f8_source sources[] = {{1, true},
                                        {8, false},
                                        {2, true, 10, -24, 0x7C00},
                                        {4, true, 23, -149, 0x7F800000},
                                        {8, true, 52, -1074, 0x7FFull << 52}};
    static const f8_result results[] = {
        {1, true, false, true, 0, -127, {254, 254}, {255, 255}, {254, 255}, 255, {1, 1}},
        {2, true, true, false, 7, -133, {0x7F7F, 0x7F7F}, {0x7F80, 0x7F7F}, {1, 2}, 0x7FC0},
        {4, false, false, false, 0, 0, {INT32_MAX, 1u << 31}, {3, 4}, {5, 6}, 0, {2, 2}, 2, 2},
        {8, true, true, false, 52, -1074, {INT64_MAX, INT64_MAX}, {0}, {7, 8}, 9},
    };
    f8_any_conversion conversion = {sources[round % 5], results[round % 4], round / 4};
    if (narrow)
        conversion.result = *narrow, conversion.rounding = round * 2 / 5;
    return run_conversion(F8_CONVERT, &conversion);
}

static uint64_t run_shortening(int round) {
    static const f8_source sources[] = {{2, true, 10}, {2, true, 7}, {4, true, 23}, {8, true, 52}};
    static const f8_result results[] = {
        {2, true, true, false, 7, -133, {0x7F7F, 0x7F7F}, {0x7F80, 0x7F7F}, {1, 2}, 0x7FC0, {1}},
        {2, true, true, false, 10, -24, {0x7BFF, 0x7BFF}, {0x7BFF, 0x7C00}, {3, 4}, 0x7E00},
        {4, true, true, false, 23, -149, {0x7F7FFFFF, 0x7F7FFFFF}, {0x7F800000, 0x7F800000}},
        {1, false, false, false, 0, 0, {255, 0}, {255, 0}, {255, 0}, 0, {2, 2}, 2, 2},
        {4, false, false, false, 0, 0, {INT32_MAX, 1u << 31}, {INT32_MAX, 1u << 31}, {5, 6}},
    };
    f8_any_conversion conversion = {sources[round % 4], results[round % 5], round / 4};
    return run_conversion(F8_SHORTEN, &conversion);
}
