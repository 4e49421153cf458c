// Finds the nearest of some rows, and returns a digest of them, which is the same on every target.
#pragma once

#include "narrow_formats.h"
#include "nearest.h"

// The rows and the queries are chosen so that the search uses this kernel.
static uint64_t run_nearest(int round, f8_kernel_id kernel) {
    enum { ROWS = 77, K = 3 };
    float values[256];
    bool has_panels = kernel == F8_DECODE_ROUGHLY || kernel == F8_SCREEN_PANEL;
    bool is_exact = kernel == F8_DOT_FLOATS || kernel == F8_SCREEN_PANEL;
    bool is_packed = is_exact ? round % 2 : kernel == F8_DOT_NIBBLES_ROUGHLY;
    bool is_plain = is_exact && round % 4 == 2;
    f8_decoding decoding = is_packed ? narrow_decoding(e2m1fn, values) : e4m3fn(values);
    size_t columns = round % 5 ? 64 + 7 * round : 128, block = is_exact ? 32 : columns;
    if (!is_exact && round % 4 >= 2)
        block = is_packed && round % 2 ? 16 : 32, columns = 128 + block * (round / 2);
    else if (!is_exact && is_packed)
        block = columns = 128 + 8 * round;
    size_t row_bytes = is_plain ? 4 * columns : is_packed ? (columns + 1) / 2 : columns;
    size_t scale_count = ROWS * ((columns - 1) / block + 1), count = has_panels ? 5 + 2 * round : 2;
    // Some rounds say that e4m3fn's NaN is Inf, which a rough reading must look out for.
    f8_rows rows = {ROWS,
                    columns,
                    5,
                    malloc(ROWS * row_bytes),
                    is_plain ? NULL : &decoding,
                    round % 7 ? 0 : 0x7F,
                    malloc(4 * scale_count),
                    block};
    for (size_t i = 0; i < ROWS * row_bytes; i++) // few are NaN, and no float32 is large
        rows.data[i] = (char)(next_random() >> 8 & (is_plain ? 0xBF : i % 41 ? 0xFE : 0xFF));
    for (size_t i = 0; i < scale_count; i++)
        rows.scales[i] = (float)(1 + next_random() % 100) / 64;
    double *items = malloc(8 * count * columns), *norms = calloc(count, 8);
    for (size_t i = 0; i < count * columns; i++) {
        items[i] = (double)(next_random() % 2001) / 1000 - 1;
        norms[i / columns] += items[i] * items[i];
    }
    for (size_t query = 0; query < count; query++)
        norms[query] = sqrt(norms[query]);
    f8_queries queries = {
        round % 3, count, K, 1, items, norms, malloc(4 * count * K), malloc(8 * count * K)};
    for (size_t i = 0; i < count * K; i++)
        queries.costs[i] = NAN, queries.rows[i] = INT64_MAX;
    REQUIRE(f8_find_nearest(&rows, &queries));
    for (size_t i = 0; i < count * K; i++)
        REQUIRE(queries.rows[i] < 5 + ROWS && !isnan(queries.costs[i]));
    uint64_t digest =
        digest_of(digest_of(0, queries.rows, 8 * count * K), queries.costs, 4 * count * K);
    void *owned[] = {rows.data, rows.scales, items, norms, queries.costs, queries.rows};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++)
        free(owned[i]);
    return digest;
}
