// Each of these runs kernels for packed codes or for the search, and returns a digest.
#pragma once

#include "narrow_formats.h"
#include "packed_codes.h"
#include "runtime.h"

static char *random_bytes(size_t size) {
    char *bytes = malloc(size);
    randomize(bytes, size);
    return bytes;
}

// Returns values of 2 or 4 bytes whose scales are usual, with ties, zeros and subnormals among
// them.
static char *usual_values(size_t count, size_t width) {
    fill_items(arrays[0], width, true);
    for (size_t at = 0; at < count; at++) {
        char *top = arrays[0] + width * (at + 1) - 1;
        int field = at / 32 % 7 == 3 || next_random() % 16 == 0 ? 0 : 0x3C + at / 64 % 4;
        *top = (char)((*top & 0x81) + field + (field ? 0 : 0x38 * (at % 16 == 0)));
    }
    return exact_copy(arrays[0], count * width);
}

static uint64_t run_packing(bool packs, int round) {
    size_t length = round % 3 ? 1 + round * round : 32 * (round + 1), gap = round % 4 / 2 * 3;
    int bits = round % 2 ? 6 : 4;
    size_t rows = 3, bytes = (length * bits + 7) / 8;
    size_t sizes[] = {rows * (length + gap) - gap, rows * (bytes + gap) - gap};
    f8_packed_rows packed = {
        bits,         rows,       length, random_bytes(sizes[0]), random_bytes(sizes[1]),
        length + gap, bytes + gap};
    (packs ? f8_pack_rows : f8_unpack_rows)(&packed);
    uint64_t digest = digest_of(digest_of(0, packed.codes, sizes[0]), packed.streams, sizes[1]);
    free(packed.codes), free(packed.streams);
    return digest;
}

static uint64_t run_short_measure(f8_kernel_id kernel, size_t width, int round) {
    f8_short_blocks blocks = {16 << round % 2};
    size_t count = F8_SHORT_TILE / blocks.length;
    char *values = random_bytes(F8_SHORT_TILE * width), *peaks = malloc(count * width);
    f8_current_target()->kernels[kernel](&blocks, (char *const[]){values, peaks}, count);
    uint64_t digest = digest_of(0, peaks, count * width);
    free(values), free(peaks);
    return digest;
}

static uint64_t run_short_quantizer(f8_kernel_id kernel, f8_kernel_id choose, size_t width,
                                    int round) {
    narrow_format format = narrow_for(round);
    f8_scale_rule rule = narrow_rule(round);
    f8_short_blocks blocks = {rule.tensor_scale ? 16 : 32, format.bits, NULL, grid_of(format),
                              rule};
    f8_search search = search_for(rule, blocks.grid, F8_NEAREST_EVEN);
    f8_short_quantizer quantizer = {choose, kernel, blocks,
                                    width == 4 && round >= ROUNDS / 2 ? &search : NULL};
    size_t scales = round % 4 ? 1 + 23 * round : 256, count = scales * blocks.length;
    f8_packed_run run = {count, width, usual_values(count, width), malloc(count * format.bits / 8)};
    bool has_nan = round % 11 == 10;
    if (has_nan)
        memset(run.values + (count - 1) * width, 0xFF, width);
    char *scale_bytes = malloc(scales);
    uint64_t digest = f8_quantize_short(&run, &quantizer, scale_bytes);
    REQUIRE(digest == (has_nan ? F8_UNUSUAL : 0));
    if (!has_nan)
        digest = digest_of(digest_of(0, scale_bytes, scales), run.stream, count * format.bits / 8);
    free(run.values), free(run.stream), free(scale_bytes);
    return digest;
}

static uint64_t run_short_dequantizer(f8_kernel_id kernel, size_t width, int round) {
    float values[256];
    narrow_format format = narrow_for(round);
    f8_decoding decoding = narrow_decoding(format, values);
    f8_short_blocks blocks = {16 << round % 2, format.bits, &decoding};
    size_t scale_count = 1 + 9 * round, count = scale_count * blocks.length;
    float *scales = malloc(4 * scale_count);
    for (size_t i = 0; i < scale_count; i++)
        scales[i] = ldexpf(1 + next_random() % 4096, round - 14 - (int)(i % 20));
    f8_packed_run run = {count, width, malloc(count * width),
                         random_bytes(count * format.bits / 8)};
    unsigned status = f8_dequantize_short(&run, scales, kernel, &blocks);
    REQUIRE(status != F8_UNUSUAL);
    uint64_t digest = digest_of(status, run.values, count * width);
    free(run.values), free(run.stream), free(scales);
    return digest;
}

// Small whole numbers and powers of two keep every sum exact, in any order.
static uint64_t run_nibble_product(int round) {
    size_t length = 16 << round % 2, blocks = 1 + round * 3 / 2, columns = blocks * length;
    size_t rows = 70 - round;
    float scales[256], *vector = malloc(4 * columns), *results = malloc(4 * rows);
    for (int byte = 0; byte < 256; byte++)
        scales[byte] = (float)(1 << byte % 3);
    for (size_t i = 0; i < columns; i++)
        vector[i] = (float)(next_random() % 16);
    f8_table table = {4, (char *)scales};
    char *stream = random_bytes(rows * columns / 2), *scale_bytes = random_bytes(rows * blocks);
    f8_nibble_matrix matrix = {{{0}, rows, length, 0.3f},
                               columns,
                               stream,
                               scale_bytes,
                               {F8_LOOK_UP_ENTRIES, &table, 0, 1, 1}};
    for (int code = 0; code < 16; code++)
        matrix.rows.values[code] = narrow_value(e2m1fn, code);
    REQUIRE(f8_dot_nibbles(&matrix, vector, results) == 0);
    uint64_t digest = digest_of(0, results, 4 * rows);
    free(vector), free(results), free(stream), free(scale_bytes);
    return digest;
}

// The blocks and the kind of sums are chosen so that the search uses this kernel. Estimates differ
// in their last bits, so only the scales that they pick go into the digest, and exact sums settle
// any doubt.
static uint64_t run_search(f8_kernel_id kernel, int round) {
    enum { ROWS = 2, MOST_BLOCKS = WIDEST_VECTOR };
    bool is_short = kernel == F8_SEARCH_SHORT, is_exact = kernel == F8_SUM_ERRORS;
    size_t length = is_short ? 16 << round / 2 % 2 : 1 + 2 * round * round;
    size_t blocks = is_short ? 9 + round : 3, scale_count = ROWS * blocks;
    size_t count = scale_count * length, width = is_exact && round % 2 ? 8 : 4;

    f8_grid grid =
        round % 4 == 3 ? (f8_grid){3, bits_of(0x1p-6f), bits_of(448)} : grid_of(narrow_for(round));
    f8_scale_rule rule = {grid.limit, 1 << 23, 0x7F7F0000, round / 4 % 2 * 16};
    f8_search search = search_for(round % 4 == 3 ? rule : narrow_rule(round), grid,
                                  is_exact ? round % 5 : F8_NEAREST_EVEN);

    float *items = (float *)usual_values(count, 4);
    float all_peaks[MOST_BLOCKS] = {0}, plain[MOST_BLOCKS];
    for (size_t i = 0; i < count; i++) {
        all_peaks[i / length] = fmaxf(all_peaks[i / length], fabsf(items[i]));
        memcpy(arrays[0] + 8 * i, &(double){items[i] * (1 + 0x1p-40)}, 8);
    }
    f8_scalar.kernels[F8_CHOOSE_FLOAT32](
        &search.rule, (char *const[]){(char *)all_peaks, (char *)plain}, scale_count);
    float *peaks = (float *)exact_copy((char *)all_peaks, 4 * scale_count);
    f8_blocked_array array = {
        2,           {ROWS, blocks * length},
        {1, length}, exact_copy(width == 8 ? arrays[0] : (char *)items, count * width),
        NULL,        (float *)exact_copy((char *)plain, 4 * scale_count),
        width};

    size_t tally_bytes = 8 * scale_count * f8_tally_size(&search);
    f8_error_sums estimates = {calloc(scale_count * f8_estimates_size(&search), 8)};
    f8_error_sums tallies = {NULL, calloc(tally_bytes, 1)};
    bool is_settled = false;
    if (kernel == F8_ESTIMATE_ERROR) {
        f8_add_errors(&array, &search, peaks, estimates);
        is_settled = f8_pick_scales(&search, estimates, array.scales, scale_count);
    } else if (!is_exact) {
        f8_search_scales(&array, &search, peaks);
        is_settled = true;
    }
    if (!is_settled) {
        memcpy(array.scales, plain, 4 * scale_count);
        f8_add_errors(&array, &search, peaks, tallies);
        REQUIRE(f8_pick_scales(&search, tallies, array.scales, scale_count));
    }
    uint64_t digest = digest_of(kernel == F8_LIST_CANDIDATES, array.scales, 4 * scale_count);
    digest = digest_of(digest, tallies.tallies, is_exact ? tally_bytes : 0);
    free(items), free(peaks), free(array.values), free(array.scales);
    free(estimates.estimates), free(tallies.tallies);
    return digest;
}
