// Cuts a product into tiles of results, shares those among threads, and feeds each tile's codes to
// the kernels in loops/gpu/unit_steps.h, one step at a time.
#include "matrix_unit.h"

#include <stdlib.h>
#include <string.h>

#include "flags.h"
#include "parallel.h"
#include "runtime.h"
#include "sizes.h"
#include "staging.h"

// These limit the rows of a tile. More rows repay the decoding of `b` better, and fewer give each
// thread several tiles.
enum { MOST_ROWS = 128, FEWEST_ROWS = 16, TILES_PER_THREAD = 4 };

typedef char step_codes[F8_LONGEST_STEP][F8_TILE_WIDTH];

typedef struct {
    _Alignas(WIDEST_VECTOR) step_codes a, b;
    float scale_a[F8_TILE_WIDTH], scale_b[F8_TILE_WIDTH];
    float sums[][F8_TILE_WIDTH]; // the accumulators, and with promotion the totals after them
} workspace;

typedef struct {
    const f8_unit_product *product;
    const f8_target *target;
    size_t tile_rows, tiles_across;
} shared_product;

static f8_strided from_item(f8_strided matrix, size_t row, size_t column) {
    matrix.data += (ptrdiff_t)row * matrix.row_stride + (ptrdiff_t)column * matrix.column_stride;
    return matrix;
}

static f8_strided transposed(f8_strided matrix) {
    return (f8_strided){matrix.data, matrix.column_stride, matrix.row_stride};
}

// Copies one step's codes, which have a row for each k, with the rows in the unit's order. Rows
// from `depth` on are zeros.
static void gather_step(step_codes to, const f8_unit *unit, f8_strided from, size_t depth,
                        size_t width) {
    step_codes turned;
    if (from.row_stride == 1 && from.column_stride != 1) {
        f8_transpose(turned[0], F8_TILE_WIDTH, from.data, from.column_stride, 1, depth, width);
        from = (f8_strided){turned[0], F8_TILE_WIDTH, 1};
    }
    for (int place = 0; place < unit->step; place++) {
        size_t k = unit->order[place];
        if (k < depth)
            f8_copy_items(to[place], 1, from_item(from, k, 0).data, from.column_stride, 1, width);
        else
            memset(to[place], 0, width);
    }
}

static void gather_floats(float *to, f8_strided row, size_t count) {
    f8_copy_items((char *)to, sizeof *to, row.data, row.column_stride, sizeof *to, count);
}

static void multiply_tile(const shared_product *shared, workspace *space, size_t top, size_t left) {
    const f8_unit_product *product = shared->product;
    const f8_unit *unit = product->unit;
    size_t rows = smaller(product->rows - top, shared->tile_rows);
    size_t columns = smaller(product->columns - left, F8_TILE_WIDTH);
    size_t padded = rounded_up(columns, shared->target->lanes);
    size_t chunk = product->chunk ? product->chunk : product->depth;
    f8_unit_tile tile = {unit, product->a_factor, product->b_factor, rows};
    float (*totals)[F8_TILE_WIDTH] = space->sums + (product->chunk ? shared->tile_rows : 0);

    for (size_t row = 0; row < rows; row++)
        gather_floats(totals[row], from_item(product->result, top + row, left), columns);
    for (size_t start = 0; start < product->depth; start += chunk) {
        size_t end = smaller(start + chunk, product->depth);
        fesetround(f8_adds_in_float32(unit) ? FE_TOWARDZERO : FE_TONEAREST);
        for (size_t k = start; k < end; k += unit->step) {
            size_t depth = smaller(end - k, unit->step);
            gather_step(space->a, unit, transposed(from_item(product->a, top, k)), depth, rows);
            gather_step(space->b, unit, from_item(product->b, k, left), depth, columns);
            char *operands[] = {space->a[0], space->b[0], (char *)space->sums};
            shared->target->kernels[F8_ADD_UNIT_STEP](&tile, operands, padded);
        }
        if (product->chunk) {
            fesetround(FE_TONEAREST);
            size_t index = start / chunk;
            gather_floats(space->scale_a, transposed(from_item(product->scale_a, top, index)),
                          rows);
            gather_floats(space->scale_b, from_item(product->scale_b, index, left), columns);
            char *operands[] = {(char *)space->scale_a, (char *)space->scale_b, (char *)space->sums,
                                (char *)totals};
            shared->target->kernels[F8_PROMOTE](&tile, operands, padded);
        }
    }
    for (size_t row = 0; row < rows; row++)
        f8_copy_items(from_item(product->result, top + row, left).data,
                      product->result.column_stride, (char *)totals[row], sizeof(float),
                      sizeof(float), columns);
}

// Returns whether memory ran out.
static unsigned multiply_tiles(void *context, MAYBE_UNUSED int thread, size_t begin, size_t end) {
    const shared_product *shared = context;
    size_t lines = shared->tile_rows * (shared->product->chunk ? 2 : 1);
    char *memory =
        calloc(1, sizeof(workspace) + lines * sizeof(float[F8_TILE_WIDTH]) + WIDEST_VECTOR);
    if (!memory)
        return true;
    workspace *space = aligned_for_vectors(memory);
    fenv_t modes;
    f8_use_default_modes(&modes);
    for (size_t tile = begin; tile < end; tile++)
        multiply_tile(shared, space, tile / shared->tiles_across * shared->tile_rows,
                      tile % shared->tiles_across * F8_TILE_WIDTH);
    fesetenv(&modes);
    free(memory);
    return false;
}

bool f8_multiply_on_unit(const f8_unit_product *product) {
    // Each product of two codes takes about as long as moving two bytes.
    double work = 2.0 * product->rows * product->columns * product->depth;
    int threads = f8_threads_for(work < (double)(SIZE_MAX / 2) ? (size_t)work : SIZE_MAX);
    size_t across = pieces_of(product->columns, F8_TILE_WIDTH), rows = MOST_ROWS;
    while (threads > 1 && rows > FEWEST_ROWS &&
           across * pieces_of(product->rows, rows) < (size_t)threads * TILES_PER_THREAD)
        rows /= 2;
    rows = smaller(rows, rounded_up(product->rows, F8_BAND_ROWS));
    shared_product shared = {product, f8_current_target(), rows, across};
    return !f8_parallel_for(threads, across * pieces_of(product->rows, rows), 1, multiply_tiles,
                            &shared);
}
