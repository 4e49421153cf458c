// Screens rows of float32 values for nearest.c, against one query or against a panel of them.
// nearest.h explains the method. `count` is the length of a row, and may be any number.
#pragma once

#include "../nearest.h"
#include "lines.h"

// Finds each row's dot product with one query, and its squared length.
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
        found->dots[row] = dot, found->squares[row] = square, found->errors[row] = 0;
    }
    return 0;
}

// Screens `rows` rows of the tile, from `first` on. All `rows` * `vectors` sums stay in registers.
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
        // The subtraction maps the negative numbers, up to -Inf, to 0..0x7F7FFFFF. Zeros, positive
        // numbers and NaNs all come out higher.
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
