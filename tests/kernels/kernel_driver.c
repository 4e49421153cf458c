// Prints a digest of each kernel's results on each target, from inputs that are the same anywhere.
// It needs no Python, so it can run under an emulator.
#include <fenv.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"
#include "product.h"
#include "rounding_tables.h"
#include "runtime.h"
#include "scaling.h"

enum { COUNT = 65536 + 37, ROUNDS = 24, WIDEST = 16 };

#define KERNEL_NAME(id, function) #function,
static const char *const names[] = {F8_KERNELS(KERNEL_NAME)};

static char arrays[F8_MAX_OPERANDS][COUNT * WIDEST];
static uint64_t state;

static uint64_t next_random(void) {
    state ^= state << 13;
    state ^= state >> 7;
    return state ^= state << 17;
}

static void randomize(void *memory, size_t size) {
    size_t at = 0;
    for (; at + 8 <= size; at += 8)
        memcpy((char *)memory + at, &(uint64_t){next_random()}, 8);
    memcpy((char *)memory + at, &(uint64_t){next_random()}, size - at);
}

// With no room to spare, so that ASan sees any access past the end.
static char *exact_copy(const char *memory, size_t size) {
    return memcpy(malloc(size), memory, size);
}

// Every pattern of the top 16 bits. Below them come zeros, ones, one bit or noise, so that ties and
// their neighbours turn up.
static void fill_items(char *array, size_t width, bool shuffled) {
    for (uint64_t i = 0; i < COUNT; i++) {
        uint64_t noise = next_random(), top = shuffled ? noise >> 8 : i;
        uint64_t tails[] = {0, ~0ull, 1ull << (noise >> 58), noise};
        uint64_t item = top << 48 | tails[noise & 3] >> 16;
        item = width == 1 ? top : item >> (64 - 8 * width);
        memcpy(array + i * width, &item, 8); // the next item overwrites the excess
    }
}

static f8_encoding encoding_for(int round) {
    static const uint8_t least_exponents[] = {112, 113, 117, 120, 121, 125};
    static uint16_t remembered[ROUNDS][1 << 16];
    static f8_rounding_tables tables[3];
    f8_tabulate_rounding(&tables[round / 8], 2 + round / 8);
    bool powers_of_two = round == ROUNDS - 1, signed_zero = round / 6 % 2;
    uint8_t largest = powers_of_two ? 254 : signed_zero ? 126 - round % 16 : 127;
    uint8_t nan = powers_of_two ? 255 : signed_zero ? 127 : 128, beyond = largest + (round % 5 > 0);
    return (f8_encoding){
        .powers_of_two = powers_of_two,
        .signed_zero = signed_zero,
        .rounding = round % 5,
        .always_overflows = round % 3,
        .mantissa_bits = 2 + round / 8,
        .least_exponent = least_exponents[round % 6],
        .largest = largest,
        .special_codes = {beyond, beyond, nan},
        .special_status = {round & F8_OVERFLOW, round & F8_INVALID},
        .remembered = remembered[round],
        .tables = &tables[round / 8],
    };
}

// A real format, so that decoding gives no signalling NaN: e4m3fn.
static f8_decoding e4m3fn(float *values) {
    static uint16_t halves[256];
    f8_decoding decoding = {.mantissa_bits = 3,
                            .rebias = 120,
                            .special_mask = 0x7F,
                            .first_special = 0x70,
                            .special_count = 16,
                            .values = halves};
    for (int code = 0; code < 128; code++) {
        values[code] = code == 127 ? NAN
                       : code < 8  ? ldexpf(code, -9)
                                   : ldexpf(8 + code % 8, code / 8 - 10);
        values[code + 128] = -values[code];
        memcpy(&halves[code], (char *)&values[code] + 2, 2);
        halves[code + 128] = halves[code] | 0x8000;
        for (int byte = 0; byte < 2; byte++)
            decoding.magnitudes[byte][code] = decoding.special[byte][code % 16] =
                ((uint8_t *)&values[code])[2 + byte];
    }
    return decoding;
}

// Of a whole number in e4m3fn, rounded to nearest even, if its binades started at 1.
static int level_of(float number) {
    int exponent = ilogbf(number);
    return 8 * exponent + (int)rintf(ldexpf(number, 3 - exponent));
}

static f8_arithmetic e4m3fn_arithmetic(float *values) {
    static uint16_t remembered[1 << 16];
    f8_arithmetic tables = {e4m3fn(values),
                            {false,
                             true,
                             F8_NEAREST_EVEN,
                             false,
                             3,
                             121,
                             126,
                             {127, 127, 127},
                             {F8_OVERFLOW},
                             remembered}};
    for (int code = 1; code < 127; code++) {
        int level = tables.levels[code] = level_of(values[code] * 512);
        if (level < 128)
            tables.magnitudes[level] = code;
    }
    tables.levels[127] = tables.drops[0] = 255;
    for (int low = 0; low < 32; low++)
        tables.significands[low / 16][low % 16] = (8 + low % 8) << (4 - low / 16);
    for (int distance = 0; distance < 56; distance++) {
        int top = (15 - distance % 8) << 4, shift = distance / 8;
        tables.aligned[distance] = top >> shift | (top % (1 << shift) > 0);
    }
    for (int sum = 1; sum <= 240; sum++)
        tables.drops[sum] = level_of(240) - level_of(sum);
    return tables;
}

static uint64_t digest_of(uint64_t digest, const void *memory, size_t size) {
    size_t at = 0;
    for (uint64_t word; at + 8 <= size; at += 8) {
        memcpy(&word, (const char *)memory + at, 8);
        digest = (digest ^ digest >> 32 ^ word) * 0x9E3779B97F4A7C15;
    }
    for (; at < size; at++)
        digest = (digest ^ ((const uint8_t *)memory)[at]) * 0x100000001B3;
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

static uint64_t run_measure(f8_kernel_id kernel, size_t width, int round) {
    size_t length = round < 6 ? 1u << round : 1 + round * round / 2, count = 150 - 3 * round;
    size_t step = (length + round % 2) * width, line = (count - 1) * step + length * width;
    f8_blocks blocks = {length,         step, 1 + round % 3, line, next_random() >> round % 2 * 8,
                        127 + round % 2};
    randomize(arrays[0], blocks.lines * line);
    char *values = exact_copy(arrays[0], blocks.lines * line), *peaks = calloc(count, width);
    f8_current_target()->kernels[kernel](&blocks, (char *const[]){values, peaks}, count);
    uint64_t digest = digest_of(0, peaks, count * width);
    free(values), free(peaks);
    return digest;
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

static void fill_scales(char *array, size_t count) {
    for (size_t at = 0; at < count; at++)
        memcpy(array + 4 * at, &(uint32_t){1 + next_random() % 0x7F7FFFFF}, 4);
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

static uint64_t run_scaled_lines(const f8_decoding *decoding, int round) {
    enum { ROWS = 7, COLUMNS = 330 };
    float scales[ROWS * 11], vector[COLUMNS], results[ROWS] = {0};
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        arrays[0][i] = (char)(0x40 | (next_random() & 0x9F));
        scales[i % (ROWS * 11)] = (float)(next_random() % 4);
        vector[i % COLUMNS] = (float)(next_random() % 16);
    }
    f8_blocked_array array = {
        2, {ROWS, COLUMNS}, {1 + round % 4, 32 << round % 3}, (char *)vector, arrays[0], scales};
    return digest_of(f8_dot_scaled(&array, decoding, results), results, sizeof results);
}

// The sums are left out: their last bits depend on the number of lanes.
static uint64_t run_audit(f8_kernel_id kernel, const f8_decoding *decoding, size_t width) {
    f8_errors errors = {0};
    fill_items(arrays[0], 1, true);
    fill_scales(arrays[1], COUNT);
    fill_items(arrays[2], width, false);
    f8_job job = {kernel, &(f8_audit){{*decoding, 1}, 448},
                  COUNT,  3,
                  0,      {{arrays[0], 1, 1}, {arrays[1], 4, 4}, {arrays[2], width, width}}};
    f8_accumulate(&job, &errors);
    errors.total = errors.signal = errors.noise = 0;
    return digest_of(0, &errors, sizeof errors);
}

static uint64_t run_spread(const f8_spreading *spreading) {
    fill_items(arrays[0], 4, true);
    f8_current_target()->kernels[F8_SPREAD](spreading, (char *const[]){arrays[0], arrays[1]},
                                            COUNT);
    return digest_of(0, arrays[1], 4 * COUNT);
}

// `shape` has a digit for each operand's width, "s" for a selector, "f" for a scale, "r" for random
// bits, and ">" before the outputs.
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

// Quantizes and dequantizes an array that has a scale for each block, as the package does.
static uint64_t run_blocks(int round, size_t width, const f8_scale_rule *rule,
                           const f8_decoding *decoding) {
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
    f8_encoding encoding = encoding_for(0);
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

static uint64_t run_conversion(f8_kernel_id kernel, const f8_any_conversion *conversion) {
    char shape[8];
    sprintf(shape, "%c%s>%c", (char)('0' + conversion->source.width),
            conversion->rounding == F8_STOCHASTIC ? "r" : "",
            (char)('0' + conversion->result.width));
    return run(kernel, conversion, shape, 0);
}

static uint64_t run_any_pair(int round) {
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

static uint64_t run_round(f8_kernel_id kernel, int round) {
    static char entries[256 * WIDEST];
    f8_encoding encoding = encoding_for(round);
    f8_ranking ranking;
    f8_table table = {.width = 1 << round % 4, .entries = entries, .has_status = round % 3};
    randomize(&ranking, sizeof ranking);
    ranking.magnitudes = round % 3 == 2;
    ranking.flip = round % 3 == 1 ? 0xFF : 0;
    f8_comparison comparison = {ranking, 250 + round % 6, round % 2 * 0x80, 1, 2, 3, 4};
    f8_wide_ranking wide = {round % 3 ? ~0ull : 0, next_random(), round % 2,
                            next_random() >> 1,    round,         round % 4 * 9};
    f8_summation summation = {3, round & 1, round & 2, 127 - round % 9, round & 4 ? 0x80 : 0};
    for (int i = 0; i < 16; i++) {
        summation.significands[i] = i ? next_random() % 16 : 0;
        for (int byte = 0; byte < 4; byte++)
            summation.powers[byte][i] = 1 << next_random() % 8;
    }
    static uint16_t pairs[256 * 256];
    if (kernel == F8_LOOK_UP_PAIRS)
        randomize(pairs, sizeof pairs);
    float values[256];
    f8_arithmetic arithmetic = {e4m3fn(values), encoding_for(round % (ROUNDS - 1))};
    feclearexcept(FE_ALL_EXCEPT);
    randomize(entries, sizeof entries);
    randomize(table.top, sizeof table.top);
    table.status[next_random() % 128] = F8_OVERFLOW << round % 2 * 4;
    const char table_shape[] = {'1', '>', (char)('0' + table.width), 0};

    f8_scaled scaled = {arithmetic.decoding, 1};
    size_t length = 1 + round * round / 2;
    f8_encoding saturating = arithmetic.encoding;
    saturating.special_codes[F8_TOO_LARGE] = saturating.largest;
    f8_division division = {&saturating};
    f8_scale_rule rule = {0x43E00000 - round, 0x800000 + round, 0x7F7F0000,
                          (int[]){0, 13, 16, 23}[round % 4], round & 4};

    switch (kernel) {
    case F8_MEASURE8: return run_measure(kernel, 1, round);
    case F8_MEASURE16: return run_measure(kernel, 2, round);
    case F8_MEASURE32: return run_measure(kernel, 4, round);
    case F8_MEASURE64: return run_measure(kernel, 8, round);
    case F8_SPREAD: return run_spread(&(f8_spreading){length, length / 3});
    case F8_CHOOSE_FLOAT16:
    case F8_CHOOSE_BFLOAT16: return run(kernel, &rule, "2>4", 0);
    case F8_CHOOSE_FLOAT32: return run(kernel, &rule, "4>4", 0);
    case F8_CHOOSE_FLOAT64: return run(kernel, &rule, "8>4", 0);
    case F8_DIVIDE_FLOAT16:
    case F8_DIVIDE_BFLOAT16: return run(kernel, &division, "2f>4", 0);
    case F8_DIVIDE_FLOAT32: return run(kernel, &division, "4f>4", 0);
    case F8_DIVIDE_FLOAT64: return run(kernel, &division, "8f>8", 0);
    case F8_QUANTIZE_FLOAT16: return run(kernel, &division, "2f>1", 0);
    case F8_QUANTIZE_BFLOAT16:
    case F8_QUANTIZE_FLOAT32: {
        bool is_wide = kernel == F8_QUANTIZE_FLOAT32;
        uint64_t digest = run(kernel, &division, is_wide ? "4f>1" : "2f>1", 0);
        return digest + run_blocks(round, is_wide ? 4 : 2, &rule, &arithmetic.decoding);
    }
    case F8_MULTIPLY_FLOAT16:
    case F8_MULTIPLY_BFLOAT16: return run(kernel, &scaled, "1f>2", 0);
    case F8_MULTIPLY_FLOAT32: return run(kernel, &scaled, "1f>4", 0);
    case F8_MULTIPLY_FLOAT64: return run(kernel, &scaled, "1f>8", 0);
    case F8_DOT_SCALED: return run_scaled_product(&arithmetic.decoding);
    case F8_DOT_SCALED_LINES: return run_scaled_lines(&arithmetic.decoding, round);
    case F8_AUDIT_FLOAT16:
    case F8_AUDIT_BFLOAT16: return run_audit(kernel, &arithmetic.decoding, 2);
    case F8_AUDIT_FLOAT32: return run_audit(kernel, &arithmetic.decoding, 4);
    case F8_AUDIT_FLOAT64: return run_audit(kernel, &arithmetic.decoding, 8);
    case F8_ENCODE_FLOAT16:
    case F8_ENCODE_BFLOAT16: return run(kernel, &encoding, "2>1", 0);
    case F8_ENCODE_FLOAT32: return run(kernel, &encoding, "4>1", 0);
    case F8_ENCODE_FLOAT64: return run(kernel, &encoding, "8>1", 0);
    case F8_DITHER_FLOAT16:
    case F8_DITHER_BFLOAT16: return run(kernel, &encoding, "2r>1", 0);
    case F8_DITHER_FLOAT32: return run(kernel, &encoding, "4r>1", 0);
    case F8_CONVERT: return run_any_pair(round);
    case F8_SHORTEN: return run_shortening(round);
    case F8_DRAW_BITS: return run(F8_DITHER_FLOAT32, &arithmetic.encoding, "4r>1", 0) + 1;
    case F8_UNPACK_HALVES: return run(kernel, &table, "2>4", 0);
    case F8_PACK_HALF: return run(kernel, &encoding, "44>2", 0);
    case F8_PICK_WINNERS8: return run(kernel, &wide, "11>1", 0);
    case F8_HIGHEST_RANK8: return run(kernel, &wide, "1>", 0);
    case F8_DECODE_BFLOAT16: return run(kernel, &arithmetic.decoding, "1>2", 0);
    case F8_DECODE_FLOAT32: return run(kernel, &arithmetic.decoding, "1>4", 0);
    case F8_LOOK_UP_TOP:
    case F8_LOOK_UP_ENTRIES: return run(kernel, &table, table_shape, 0);
    case F8_PICK_WINNERS: return run(kernel, &ranking, "11>1", 0);
    case F8_PICK_WINNERS16: return run(kernel, &wide, "22>2", 0);
    case F8_PICK_WINNERS32: return run(kernel, &wide, "44>4", 0);
    case F8_PICK_WINNERS64: return run(kernel, &wide, "88>8", 0);
    case F8_HIGHEST_RANK: return run(kernel, &ranking, "1>", 0);
    case F8_HIGHEST_RANK16: return run(kernel, &wide, "2>", 0);
    case F8_HIGHEST_RANK32: return run(kernel, &wide, "4>", 0);
    case F8_HIGHEST_RANK64: return run(kernel, &wide, "8>", 0);
    case F8_LOOK_UP_PAIRS: return run(kernel, pairs, "11>1", 0);
    case F8_ADD:
    case F8_SUBTRACT: {
        f8_arithmetic real = e4m3fn_arithmetic(values);
        return run(kernel, &real, "11>1", 0);
    }
    case F8_MULTIPLY:
    case F8_DIVIDE_CODES: return run(kernel, &arithmetic, "11>1", 0);
    case F8_COMPARE: return run(kernel, &comparison, "11>1", 0);
    case F8_COUNT_CODES: return run_totals(kernel, NULL);
    case F8_SUM_EXACTLY: return run_sums(&summation, round);
    case F8_DOT_LINES:
    case F8_ADD_LINES: return run_product(&arithmetic.decoding, values, kernel == F8_DOT_LINES);
    case F8_UNPACK_BYTE: return run(kernel, &arithmetic.decoding, "4s>4", 4);
    case F8_UNPACK_PAIR: return run(kernel, &arithmetic.decoding, "4s>44", 2);
    case F8_PACK_PAIR: return run(kernel, &encoding, "444s>4", 2);
    case F8_PACK_STOCHASTIC: return run(kernel, &encoding, "444s>4", 4);
    case F8_KERNEL_COUNT: break;
    }
    return 0;
}

int main(void) {
    const f8_target *targets[F8_MAX_TARGETS];
    for (int i = 0, count = f8_available_targets(targets); i < count; i++) {
        f8_set_target(targets[i]);
        for (int kernel = 0; kernel < F8_KERNEL_COUNT; kernel++) {
            uint64_t digest = state = 940;
            for (int round = 0; round < ROUNDS; round++)
                digest = digest * 31 + run_round(kernel, round);
            printf("%s %s %016llx\n", targets[i]->name, names[kernel], (unsigned long long)digest);
        }
    }
    return 0;
}
