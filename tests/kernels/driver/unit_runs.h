// Runs a product on a matrix unit, and returns a digest.
#pragma once

#include "formats.h"
#include "matrix_unit.h"

static void set_entry(f8_byte_table *table, int code, uint8_t entry) {
    table->bytes[code] = entry;
    table->repeated[code] = entry * 0x01010101u;
}

static f8_factor e4m3fn_factor(void) {
    float values[256];
    f8_factor factor = {e4m3fn(values)};
    memcpy(factor.values, values, sizeof values);
    for (int code = 0; code < 256; code++) {
        int exponent = isnan(values[code]) ? F8_EXPONENT_OF_SPECIAL : F8_EXPONENT_OF_ZERO;
        int last_bit = F8_LAST_BIT_OF_ZERO;
        if (isnormal(values[code])) {
            exponent = F8_EXPONENT_OF_ONE + ilogbf(fmaxf(fabsf(values[code]), 0x1p-6f));
            last_bit = F8_LAST_BIT_OF_ONE - 9 + __builtin_ctz((int)(values[code] * 512));
        }
        set_entry(&factor.exponents, code, exponent);
        set_entry(&factor.last_bits, code, last_bit | (code & 0x80));
    }
    return factor;
}

// A few of the codes are NaN. If they are sparse, most are zero.
static f8_strided random_codes(size_t rows, size_t columns, bool by_rows, bool is_sparse) {
    char *codes = malloc(rows * columns);
    for (size_t i = 0; i < rows * columns; i++)
        codes[i] = is_sparse && next_random() % 4 ? 0 : (char)(next_random() >> 8);
    return (f8_strided){codes, by_rows ? columns : 1, by_rows ? 1 : rows};
}

// Half of the floats have any bits at all, and half are near the sums of the products.
static f8_strided random_floats(size_t rows, size_t columns) {
    uint32_t *bits = malloc(4 * rows * columns);
    for (size_t i = 0; i < rows * columns; i++) {
        uint64_t noise = next_random();
        bits[i] = noise >> 63 ? (uint32_t)noise : ((uint32_t)noise & 0x8FFFFFFF) + 0x3C000000;
    }
    return (f8_strided){(char *)bits, 4 * columns, 4};
}

static uint64_t run_unit(int round, bool promotes) {
    enum { DEPTH = 45, CHUNKS = 2 };
    static const f8_unit units[] = {{{0}, 16, 1, 13, 13, 255, 13},
                                    {{0}, 32, 1, 13, 13, 255, 13},
                                    {{0}, 32, 1, 25, 25, 255, 23},
                                    {{0}, 32, 2, 25, 25, 255, 23},
                                    {{0}, 16, 1, 24, 32, 25, 31, true, false, true},
                                    {{0}, 8, 1, 24, 26, 24, 52, true, true, false, true}};
    f8_unit unit = units[round % 6];
    unit.nan = 0x7FC00001 + round;
    for (int place = 0; place < unit.step; place++)
        unit.order[place] = place * 3 % unit.step;
    f8_factor factor = e4m3fn_factor();
    size_t rows = 1 + round % 7, columns = round < 6 ? F8_TILE_WIDTH + 3 : 70;
    f8_unit_product product = {&unit, &factor, &factor, rows, columns, DEPTH, promotes * 32};
    product.a = random_codes(rows, DEPTH, round / 6 % 2, round / 12);
    product.b = random_codes(DEPTH, columns, round / 6 % 3, round / 12);
    product.scale_a = random_floats(rows, CHUNKS);
    product.scale_b = random_floats(CHUNKS, columns);
    product.result = random_floats(rows, columns);
    REQUIRE(f8_multiply_on_unit(&product));
    uint64_t digest = digest_of(0, product.result.data, 4 * rows * columns);
    f8_strided matrices[] = {product.a, product.b, product.scale_a, product.scale_b,
                             product.result};
    for (size_t i = 0; i < sizeof matrices / sizeof *matrices; i++)
        free(matrices[i].data);
    return digest;
}
