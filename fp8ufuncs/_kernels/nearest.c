// Screens the rows a tile at a time, and scores those that pass. nearest.h explains the method.
#include "nearest.h"

#include <stdlib.h>

#include "best_rows.h"
#include "flags.h"
#include "packed_codes.h"
#include "parallel.h"
#include "readings.h"
#include "runtime.h"
#include "scaling.h"

// What one thread works with.
typedef struct {
    const search *shared;
    int thread;
    float *bars, *curvatures, *tile, *row;
    char *unpacked;
    size_t decoded_row; // the index of the row whose values `row` holds
    f8_row_sums sums;
    f8_row_terms terms;
} screener;

// Returns the values of some rows, which are in `room` unless they needed no decoding.
static float *decode_rows(const screener *self, size_t first, size_t count, float *room) {
    const f8_rows *rows = self->shared->rows;
    size_t columns = rows->columns, size = count * columns;
    if (!rows->decoding)
        return (float *)rows->data + first * columns;
    int bits = 8 - rows->decoding->spare_bits;
    size_t row_bytes = (columns * bits + 7) / 8;
    char *codes = rows->data + first * row_bytes;
    float *scales = rows->scales + first * ((columns - 1) / rows->block + 1);
    bool has_whole_blocks = columns % rows->block == 0;
    if (bits < 8) {
        f8_short_blocks blocks = {.length = rows->block, .bits = bits, .decoding = rows->decoding};
        f8_packed_run run = {size, sizeof *room, (char *)room, codes};
        if (has_whole_blocks && f8_is_short(rows->block) &&
            f8_dequantize_short(&run, scales, F8_MULTIPLY_SHORT_FLOAT32, &blocks) != F8_UNUSUAL)
            return room;
        f8_unpack_rows(
            &(f8_packed_rows){bits, count, columns, self->unpacked, codes, columns, row_bytes});
        codes = self->unpacked;
    }
    f8_blocked_array array = {.axes = 2,
                              .shape = {count, columns},
                              .block = {1, rows->block},
                              .values = (char *)room,
                              .codes = codes,
                              .scales = scales,
                              .width = 4};
    if (has_whole_blocks)
        array.axes = 1, array.shape[0] = size, array.block[0] = rows->block;
    f8_dequantize(&array, F8_MULTIPLY_FLOAT32, rows->decoding);
    return room;
}

// Sets the query's bar from the worst cost in its heap. Rows come in order and a tie goes to the
// earlier row, so a later one must beat that cost.
static void set_bar(screener *self, size_t query) {
    const f8_queries *queries = self->shared->queries;
    double cost = heap_of(queries, self->thread, query).costs[0], norm = queries->norms[query];
    double bar = queries->metric == F8_COSINE ? -cost : -cost / norm;
    double doubt = fabs(bar) * 0x1p-20; // covers the rounding of the margin
    if (queries->metric == F8_L2) {     // the distance is |row|^2 - 2 * norm * dot + norm^2
        bar = (bar + norm) / 2, doubt += norm * 0x1p-20;
        self->curvatures[query] = (float)(0.5 / norm);
    }
    self->bars[query] = is_usual_norm(norm) ? (float)(bar - doubt) : NAN;
}

// Scores a row in float64, and offers it to the query's heap. `values` are used only if the reading
// is exact.
static void score(screener *self, size_t query, size_t row, const float *values) {
    const search *shared = self->shared;
    if (shared->reading != EXACTLY) {
        if (self->decoded_row != row)
            decode_rows(self, self->decoded_row = row, 1, self->row);
        values = self->row;
    }
    float cost = cost_of(shared->queries, query, values, shared->rows->columns);
    if (offer(heap_of(shared->queries, self->thread, query), cost, shared->rows->first + row))
        set_bar(self, query);
}

// Turns the sums that a reading found for a tile into the rows' terms of the margin.
static void find_terms(screener *self, size_t first, size_t count) {
    const search *shared = self->shared;
    float factors[F8_TILE_ROWS], rounding = shared->rounding;
    for (size_t row = 0; row < F8_TILE_ROWS; row++)
        factors[row] = shared->factor;
    if (shared->reading != EXACTLY && !shared->tile.block)
        for (size_t row = 0; row < count; row++)
            factors[row] *= shared->rows->scales[first + row];
    // A cosine divides by the length, which is as uncertain as the dot product.
    float is_cosine = shared->queries->metric == F8_COSINE;
    float is_l2 = shared->queries->metric == F8_L2;
    f8_row_terms *terms = &self->terms;
    for (size_t row = 0; row < F8_TILE_ROWS; row++) {
        float size = fabsf(factors[row]), length = sqrtf(self->sums.squares[row]) * size;
        float doubt = sqrtf(self->sums.errors[row]) * size + length * rounding;
        // Outside this range, float32 may have overflowed or lost small terms.
        bool is_bounded = (length > 0x1p-40f) & (length < 0x1p40f);
        terms->factor[row] = factors[row];
        terms->slack[row] = doubt * (1 + is_cosine) + (is_bounded ? 0 : NAN);
        terms->reach[row] = is_cosine * length + (1 - is_cosine);
        terms->square[row] = is_l2 * length * (length - 2 * doubt);
    }
}

static void screen_one_by_one(screener *self, size_t first, f8_tile tile) {
    const search *shared = self->shared;
    size_t columns = shared->rows->columns;
    bool decodes = shared->reading == EXACTLY;
    float *values = decodes ? decode_rows(self, first, tile.rows, self->tile) : self->tile;
    f8_kernel *dot = shared->target->kernels[DOT_KERNELS[shared->reading]];
    const f8_row_terms *terms = &self->terms;
    for (size_t query = 0; query < shared->queries->count; query++) {
        char *operands[] = {decodes ? (char *)values : codes_of(shared, first),
                            (char *)(shared->arranged + query * shared->depth), (char *)&self->sums,
                            scales_of(shared, first)};
        dot(&tile, operands, columns);
        if (!query)
            find_terms(self, first, tile.rows);
        tile.care = F8_BOUNDS, tile.infinity = 0; // only the dot products are still needed
        float margins[F8_TILE_ROWS], bar = self->bars[query], curvature = self->curvatures[query];
        unsigned ruled_out = 0; // most tiles are ruled out whole, by a loop that runs in vectors
        for (size_t row = 0; row < F8_TILE_ROWS; row++) {
            margins[row] = self->sums.dots[row] * terms->factor[row] + terms->slack[row] -
                           terms->reach[row] * bar - terms->square[row] * curvature;
            ruled_out += margins[row] < 0;
        }
        for (size_t row = 0; ruled_out < F8_TILE_ROWS && row < tile.rows; row++)
            if (!(margins[row] < 0))
                score(self, query, first + row, values + row * columns);
    }
}

static void screen_by_panels(screener *self, size_t first, f8_tile tile) {
    const search *shared = self->shared;
    f8_kernel *const *kernels = shared->target->kernels;
    size_t columns = shared->rows->columns, lanes = shared->lanes;
    float *values = self->tile, margins[F8_TILE_ROWS * 2 * WIDEST_VECTOR / 4];
    if (shared->reading == ROUGHLY) {
        char *operands[] = {codes_of(shared, first), (char *)values, (char *)&self->sums,
                            scales_of(shared, first)};
        kernels[F8_DECODE_ROUGHLY](&tile, operands, columns);
    } else {
        values = decode_rows(self, first, tile.rows, values);
        if (tile.rows < F8_TILE_ROWS) // the kernel reads a whole tile
            values = memmove(self->tile, values, tile.rows * columns * sizeof *values);
        char *operands[] = {(char *)values, (char *)values, (char *)&self->sums};
        kernels[F8_DOT_FLOATS](&tile, operands, columns);
    }
    find_terms(self, first, tile.rows);
    for (size_t start = 0; start < shared->padded; start += 2 * lanes) {
        size_t width = smaller(2 * lanes, shared->padded - start);
        f8_panel panel = {&self->terms, self->bars + start, self->curvatures + start,
                          (int)(width / lanes)};
        char *operands[] = {(char *)values, (char *)(shared->arranged + start * shared->depth),
                            (char *)margins};
        unsigned open_rows = kernels[F8_SCREEN_PANEL](&panel, operands, shared->depth);
        size_t used = smaller(width, shared->queries->count - start);
        for (size_t row = 0; open_rows && row < tile.rows; row++, open_rows >>= 1)
            for (size_t lane = 0; open_rows & 1 && lane < used; lane++)
                if (!(margins[row * width + lane] < 0))
                    score(self, start + lane, first + row, values + row * columns);
    }
}

// Returns whether memory ran out.
static unsigned screen_range(void *context, int thread, size_t begin, size_t end) {
    const search *shared = context;
    size_t tile_size = F8_TILE_ROWS * shared->depth, queries = shared->queries->count;
    size_t floats = tile_size + shared->depth + 2 * shared->padded;
    char *memory = calloc(WIDEST_VECTOR + floats * sizeof(float) + tile_size, 1);
    if (!memory)
        return true;
    screener self = {shared, thread, .tile = aligned_for_vectors(memory), .decoded_row = SIZE_MAX};
    self.row = self.tile + tile_size, self.bars = self.row + shared->depth;
    self.curvatures = self.bars + shared->padded, self.unpacked = (char *)(self.tile + floats);
    fenv_t modes;
    f8_use_default_modes(&modes);
    for (size_t query = 0; query < queries; query++)
        set_bar(&self, query);
    for (size_t query = queries; query < shared->padded; query++)
        self.bars[query] = INFINITY;
    f8_tile tile = shared->tile;
    for (size_t first = begin; first < end; first += tile.rows) {
        tile.rows = smaller(F8_TILE_ROWS, end - first);
        (shared->has_panels ? screen_by_panels : screen_one_by_one)(&self, first, tile);
    }
    fesetenv(&modes);
    free(memory);
    return false;
}

bool f8_find_nearest(const f8_rows *rows, const f8_queries *queries) {
    const f8_target *target = f8_current_target();
    size_t columns = rows->columns;
    if (columns < target->lanes && target->for_short_jobs)
        target = target->for_short_jobs;
    search self = {rows, queries, target, .lanes = larger(target->lanes / 4, 1)};
    char *memory = calloc(room_for_queries(&self) * sizeof(float) + WIDEST_VECTOR, 1);
    if (!memory)
        return false;
    self.arranged = aligned_for_vectors(memory);
    fenv_t modes;
    f8_use_default_modes(&modes);
    choose_reading(&self);
    fesetenv(&modes);
    int threads = f8_threads_for(rows->count * columns * (1 + queries->count / 4));
    bool failed = f8_parallel_for((int)smaller(threads, queries->threads), rows->count,
                                  F8_TILE_ROWS, screen_range, &self);
    free(memory);
    return !failed;
}
