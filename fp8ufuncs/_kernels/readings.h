// Chooses how nearest.c reads the rows for its estimates, and arranges the queries as that reading
// needs them. nearest.h describes the readings.
#ifndef F8_READINGS_H
#define F8_READINGS_H

#include <math.h>
#include <string.h>

#include "nearest.h"
#include "runtime.h"
#include "sizes.h"

typedef enum { EXACTLY, ROUGHLY, AS_NIBBLES } row_reading;
static const f8_kernel_id DOT_KERNELS[] = {F8_DOT_FLOATS, F8_DOT_ROUGHLY, F8_DOT_NIBBLES_ROUGHLY};

// Up to this many queries are quicker one by one than in a panel.
enum { FEW_QUERIES = 4, FEW_FOR_NIBBLES = 12 };

// What all the threads of one call share.
typedef struct {
    const f8_rows *rows;
    const f8_queries *queries;
    const f8_target *target;
    size_t lanes; // the floats in a vector
    row_reading reading;
    bool has_panels;
    f8_tile tile;
    size_t depth;    // the floats in a row, with any padding that the kernels need
    size_t padded;   // the number of queries, in whole vectors if they are in panels
    float *arranged; // the queries scaled to length 1, one after another or in panels
    float factor;    // turns what a kernel reads into values, apart from a whole row's scale
    float rounding;  // the most that an estimate loses, as a share of the row's length
} search;

// A query whose length is not usual is compared exactly with every row.
static bool is_usual_norm(double norm) { return norm > 0x1p-60 && norm < 0x1p60; }

// Returns how many floats the arranged queries may take, whichever reading is chosen.
static size_t room_for_queries(const search *self) {
    return rounded_up(self->queries->count, self->lanes) *
           rounded_up(self->rows->columns, self->target->lanes);
}

static char *codes_of(const search *self, size_t row) {
    return self->rows->data + row * self->rows->columns / (self->reading == AS_NIBBLES ? 2 : 1);
}

// Returns the row's scales, for a kernel that applies them.
static char *scales_of(const search *self, size_t row) {
    size_t block = self->tile.block;
    return (char *)(block ? self->rows->scales + row * (self->rows->columns / block)
                          : self->rows->scales);
}

static double query_item(const search *self, size_t query, size_t column) {
    const f8_queries *queries = self->queries;
    return queries->values[query * self->rows->columns + column] / queries->norms[query];
}

// Returns the column whose value the reading puts at this place of a row. Where the last vector
// overlaps the one before, the repeated places give SIZE_MAX.
static size_t column_at(const search *self, size_t place) {
    size_t bytes = self->target->lanes, start = place - place % bytes;
    if (self->reading == EXACTLY || bytes == 1)
        return place;
    static const size_t byte_order[] = {0, 2, 1, 3};
    size_t within = 4 * (place % self->lanes) + byte_order[place % bytes / self->lanes];
    size_t column = smaller(start, self->rows->columns - bytes) + within;
    return column < start ? SIZE_MAX : column;
}

static void arrange_as_floats(search *self) {
    size_t count = self->queries->count, panel = self->has_panels ? 2 * self->lanes : 1;
    memset(self->arranged, 0, self->padded * self->depth * sizeof(float));
    for (size_t start = 0; start < count; start += panel) {
        size_t width = smaller(panel, self->padded - start), end = smaller(start + width, count);
        float *to = self->arranged + start * self->depth;
        for (size_t place = 0; place < self->depth; place++, to += width) {
            size_t column = column_at(self, place);
            for (size_t query = start; column != SIZE_MAX && query < end; query++)
                to[query - start] = (float)query_item(self, query, column);
        }
    }
}

// Arranges a query for four-bit codes, as nearest.h describes. Returns the length of the vector of
// its rounding errors.
static double arrange_as_bytes(search *self, size_t query) {
    size_t step = self->target->lanes, bytes = self->rows->columns / 2;
    int8_t *to = (int8_t *)(self->arranged + query * self->depth);
    double unit = self->tile.unit, squared_error = 0;
    for (size_t next = 0; next < bytes; next += step, to += 2 * step + 4 * self->lanes) {
        size_t start = 2 * smaller(next, bytes - step);
        int32_t sums[WIDEST_VECTOR / 4] = {0};
        for (size_t i = 0; i < 2 * step; i++) {
            double item = query_item(self, query, start + i), rounded = rint(item / unit);
            to[i % 2 * step + i / 2] = (int8_t)rounded;
            sums[i / 8] += F8_LARGEST_NIBBLE * (int)rounded;
            if (start + i >= 2 * next)
                squared_error += (item - rounded * unit) * (item - rounded * unit);
        }
        memcpy(to + 2 * step, sums, 4 * self->lanes);
    }
    return sqrt(squared_error);
}

static void start_reading(search *self, row_reading reading, size_t few_queries) {
    const f8_rows *rows = self->rows;
    self->reading = reading, self->has_panels = self->queries->count > few_queries;
    self->padded = rounded_up(self->queries->count, self->has_panels ? self->lanes : 1);
    self->depth = rounded_up(rows->columns, reading == EXACTLY ? 1 : self->target->lanes);
    self->tile = (f8_tile){.rows = 1, .block = rows->block < rows->columns ? rows->block : 0};
    self->tile.has_slow_l3 = f8_has_slow_l3();
    self->factor = 1;
    // Twice the usual bound for a sum of products, which covers the few other roundings too.
    self->rounding = self->depth < 1 << 20 ? (self->depth + 16) * 0x1p-23f : NAN;
}

static bool has_blocks_of(const f8_rows *rows, size_t block) {
    return rows->block == block && rows->columns % block == 0;
}

// This function and `read_as_nibbles` each set up their reading, or return false if it cannot read
// these rows.
static bool read_roughly(search *self) {
    const f8_rows *rows = self->rows;
    size_t bytes = self->target->lanes;
    if (rows->decoding->spare_bits || !(rows->block == rows->columns || has_blocks_of(rows, 32)) ||
        rows->columns < bytes || rows->columns > F8_MOST_ROUGH_VECTORS * bytes)
        return false;
    start_reading(self, ROUGHLY, FEW_QUERIES);
    f8_tile *tile = &self->tile;
    tile->mantissa_bits = rows->decoding->mantissa_bits, tile->infinity = rows->infinity;
    tile->peak = ldexpf(F8_ROUGH_ZERO, 0x80 >> tile->mantissa_bits);
    tile->unit = ldexpf(1, rows->decoding->rebias - F8_ROUGH_OFFSET);
    self->factor = tile->block ? 1 : tile->unit;
    arrange_as_floats(self);
    return true;
}

static float value_of(const f8_decoding *decoding, int code) {
    uint32_t bits = (uint32_t)decoding->values[code] << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static bool read_as_nibbles(search *self) {
    const f8_rows *rows = self->rows;
    bool has_one_scale = rows->block == rows->columns && rows->columns % 8 == 0;
    if (rows->decoding->spare_bits != 4 || self->queries->count > FEW_FOR_NIBBLES ||
        !(has_one_scale || has_blocks_of(rows, 16) || has_blocks_of(rows, 32)) ||
        rows->columns < 2 * self->target->lanes)
        return false;
    start_reading(self, AS_NIBBLES, FEW_FOR_NIBBLES);
    f8_tile *tile = &self->tile;
    self->factor = value_of(rows->decoding, 1); // every value is a multiple of the least
    for (int code = 0; code < 16; code++) {
        float multiple = value_of(rows->decoding, code) / self->factor;
        if (!(fabsf(multiple) <= F8_LARGEST_NIBBLE))
            return false;
        tile->raised_nibbles[code] = (uint8_t)(multiple + F8_LARGEST_NIBBLE);
        tile->squared_nibbles[code] = (uint8_t)(multiple * multiple);
        tile->peak = fmaxf(tile->peak, multiple);
    }
    double largest = 0, error = 0;
    for (size_t query = 0; query < self->queries->count; query++) {
        if (!is_usual_norm(self->queries->norms[query]))
            return false;
        for (size_t column = 0; column < rows->columns; column++)
            largest = fmax(largest, fabs(query_item(self, query, column)));
    }
    tile->unit = (float)(largest / 127);
    for (size_t query = 0; query < self->queries->count; query++)
        error = fmax(error, arrange_as_bytes(self, query));
    self->rounding += (float)error * (1 + 0x1p-6f); // the row's length is a little uncertain too
    return true;
}

// Returns whether the reading's errors would let few rows through the screen, as judged by a
// sample. Rows' scores differ by about a row's length over the square root of its columns, so the
// error must be less than that. Panels are so quick that scoring a row costs more beside them, so
// they need a smaller error.
static bool lets_few_through(const search *self) {
    enum { SAMPLES = 32, ENOUGH = 28 };
    const f8_rows *rows = self->rows;
    f8_tile tiles[2] = {self->tile, self->tile};
    tiles[1].care = F8_SQUARES;
    int suited = 0;
    for (size_t sample = 0; sample < SAMPLES; sample++) {
        f8_row_sums sums[2] = {0};
        size_t row = rows->count * sample / SAMPLES;
        for (int i = 0; i < 2; i++) {
            char *operands[] = {codes_of(self, row), (char *)self->arranged, (char *)(sums + i),
                                scales_of(self, row)};
            self->target->kernels[DOT_KERNELS[self->reading]](tiles + i, operands, rows->columns);
        }
        float doubt = sqrtf(sums[0].errors[0]) + sqrtf(sums[0].squares[0]) * self->rounding;
        suited += doubt * (self->has_panels ? 4 : 1) < sqrtf(sums[1].squares[0] / rows->columns);
    }
    return suited >= ENOUGH;
}

// Picks the quickest reading that suits the rows, and arranges the queries for it.
static void choose_reading(search *self) {
    if (self->rows->decoding && (read_roughly(self) || read_as_nibbles(self))) {
        f8_tile *tile = &self->tile;
        f8_care most = self->reading == ROUGHLY && !tile->block ? F8_SUBNORMALS : F8_SQUARES;
        tile->care = self->queries->metric == F8_DOT ? F8_BOUNDS : F8_SQUARES;
        for (; tile->care <= most; tile->care++)
            if (lets_few_through(self))
                return;
    }
    start_reading(self, EXACTLY, FEW_QUERIES);
    self->tile.block = 0;
    arrange_as_floats(self);
}

#endif
