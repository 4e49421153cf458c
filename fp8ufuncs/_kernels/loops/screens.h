// The estimates by which nearest.h rules out rows. `count` is the length of a row, and may be any
// that fills a vector of codes. For floats it may be any at all.
#pragma once

#include <math.h>

#include "../nearest.h"
#include "lines.h"
#include "scaled/grid.h"

typedef struct {
    f32v dots[4], squares[4];
    u8v peaks, subnormals;
} rough_sums;

// With `stores`, the floats are the result. Otherwise they are a query, in the same order.
INLINE void read_step_roughly(const f8_tile *tile, u8v codes, char *floats, bool stores,
                              f8_care care, rough_sums *sums) {
    // Multiplying a signed byte shifts it, and copies its sign to the top.
    uint16_t shift = 1 << (7 - tile->mantissa_bits), kept = 0x8000 | 0x7F * shift;
    u16v halves[2];
    UNROLLED for (int odd = 0; odd < PARTS(2); odd++) halves[odd] =
        (sum_products8((u8v)splat16(shift << 8 * odd), codes) & kept) | F8_ROUGH_OFFSET << 7;
    EACH_QUARTER {
        f32v values = as_float(unweave16(halves[q / 2], q % 2));
        if (stores)
            store32(floats, q, as_bits(values));
        else
            sums->dots[q] = multiply_add(values, as_float(load32(floats, q)), sums->dots[q]);
        if (care >= F8_SQUARES)
            sums->squares[q] = multiply_add(values, values, sums->squares[q]);
    }
    if (care == F8_ODD_CODES) {
        u8v magnitudes = codes & 0x7F, least_normal = splat8(1 << tile->mantissa_bits);
        sums->peaks = max8(sums->peaks, magnitudes);
        sums->subnormals = count_if_less_signed8(sums->subnormals, magnitudes, least_normal);
    }
}

INLINE void read_rows_roughly(const f8_tile tile, char *const *operands, size_t count, bool stores,
                              f8_care care) {
    const char *codes = operands[0];
    f8_row_sums *found = (f8_row_sums *)operands[2];
    size_t whole = count - count % LANES, padded = whole < count ? whole + LANES : whole;
    u8v unread = ~load8(first_bytes(padded - count), 0);
    u8v largest_finite = splat8((tile.infinity - 1) & 0x7F);
    for (size_t row = 0; row < tile.rows; row++, codes += count) {
        char *floats = operands[1] + (stores ? 4 * row * padded : 0);
        rough_sums sums = {{(f32v){0}}};
        for (size_t i = 0; i < whole; i += LANES) {
            prefetch(codes + i, FETCH_AHEAD);
            read_step_roughly(&tile, load8(codes + i, 0), floats + 4 * i, stores, care, &sums);
        }
        if (whole < count)
            read_step_roughly(&tile, load8(codes + count - LANES, 0) & unread, floats + 4 * whole,
                              stores, care, &sums);
        if (!stores)
            found->dots[row] = sum_of_quarters(sums.dots);
        if (care >= F8_SQUARES)
            found->squares[row] = sum_of_quarters(sums.squares);
        if (care == F8_ODD_CODES) {
            u32v counts = sum_pairs16(sum_products8(sums.subnormals, splat8(1)));
            found->subnormals[row] =
                any8(less8(largest_finite, sums.peaks)) ? NAN : (int)signed_sum_of_lanes(counts);
        }
    }
}

INLINE unsigned read_with_care(const f8_tile *tile, char *const *operands, size_t count,
                               bool stores) {
    if (tile->care == F8_NO_SQUARES)
        read_rows_roughly(*tile, operands, count, stores, F8_NO_SQUARES);
    else if (tile->care == F8_SQUARES)
        read_rows_roughly(*tile, operands, count, stores, F8_SQUARES);
    else
        read_rows_roughly(*tile, operands, count, stores, F8_ODD_CODES);
    return 0;
}

static unsigned dot_roughly(const void *parameters, char *const *operands, size_t count) {
    return read_with_care(parameters, operands, count, false);
}

static unsigned decode_roughly(const void *parameters, char *const *operands, size_t count) {
    return read_with_care(parameters, operands, count, true);
}

static unsigned dot_floats(const void *parameters, char *const *operands, size_t count) {
    const float *values = (const float *)operands[0], *query = (const float *)operands[1];
    f8_row_sums *found = (f8_row_sums *)operands[2];
    for (size_t row = 0; row < ((const f8_tile *)parameters)->rows; row++, values += count) {
        f32v dots[4] = {(f32v){0}}, squares[4] = {(f32v){0}};
        size_t i = 0;
        for (; i + LANES <= count; i += LANES) {
            prefetch_step((const char *)(values + i), 4);
            EACH_QUARTER {
                f32v v = as_float(load32((const char *)(values + i), q));
                dots[q] = multiply_add(v, as_float(load32((const char *)(query + i), q)), dots[q]);
                squares[q] = multiply_add(v, v, squares[q]);
            }
        }
        float dot = sum_of_quarters(dots), square = sum_of_quarters(squares);
        for (; i < count; i++)
            dot += values[i] * query[i], square += values[i] * values[i];
        found->dots[row] = dot, found->squares[row] = square;
    }
    return 0;
}

INLINE f32v splat_float(float value) { return value - (f32v){0}; }

// `rows` times `vectors` sums stay in registers.
INLINE unsigned screen_rows(const f8_panel *panel, char *const *operands, size_t count, int first,
                            int rows, int vectors) {
    const float *values = (const float *)operands[0] + first * count;
    const char *queries = operands[1];
    f32v sums[8][2] = {{(f32v){0}}};
    for (size_t i = 0; i < count; i++, queries += vectors * sizeof(f32v))
        UNROLLED for (int row = 0; row < rows; row++) {
            f32v value = splat_float(values[row * count + i]);
            UNROLLED for (int v = 0; v < vectors; v++) sums[row][v] =
                multiply_add(value, as_float(load32(queries + v * sizeof(f32v), 0)), sums[row][v]);
        }
    const f8_row_terms *terms = panel->terms;
    unsigned open_rows = 0;
    UNROLLED for (int row = 0; row < rows; row++) UNROLLED for (int v = 0; v < vectors; v++) {
        int at = first + row;
        f32v bars = as_float(load32((const char *)(panel->bars + v * WORDS), 0));
        f32v curvatures = as_float(load32((const char *)(panel->curvatures + v * WORDS), 0));
        f32v margins = multiply_add(sums[row][v], splat_float(terms->factor[at]),
                                    splat_float(terms->slack[at]));
        margins = multiply_add(bars, splat_float(-terms->reach[at]), margins);
        margins = multiply_add(curvatures, splat_float(-terms->square[at]), margins);
        store32(operands[2] + (at * vectors + v) * sizeof(f32v), 0, as_bits(margins));
        // The numbers below 0, from the least in size to -Inf, are moved to the bottom.
        open_rows |= (unsigned)any_above32(as_bits(margins) - 0x80000001, 0x7F7FFFFF) << at;
    }
    return open_rows;
}

// Writes the margins of a whole tile, and returns a bit for each row that is not ruled out.
static unsigned screen_panel(const void *parameters, char *const *operands, size_t count) {
    const f8_panel *panel = parameters;
    unsigned open_rows = 0;
    if (panel->vectors == 1)
        for (int first = 0; first < F8_TILE_ROWS; first += 8)
            open_rows |= screen_rows(panel, operands, count, first, 8, 1);
    else
        for (int first = 0; first < F8_TILE_ROWS; first += 6)
            open_rows |= screen_rows(panel, operands, count, first, 6, 2);
    return open_rows;
}
