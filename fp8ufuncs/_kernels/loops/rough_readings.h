// Estimates dot products straight from codes, by the two quick readings that nearest.h describes.
// `count` is the length of a row, which may be anything from one vector of codes up.
#pragma once

#include <math.h>

#include "../nearest.h"
#include "lanes.h"

// Intel's servers are quicker when they are asked for cache lines of several pages in turn. So on
// those, each line of a group of pages fetches a line of the next group, in that order. AMD's are
// slower for it.
INLINE void prefetch_codes(const f8_tile *tile, const char *step) {
    enum { LINE = 64, PAGE = 4096, PAGES = 8, GROUP = PAGES * PAGE };
    size_t place = (uintptr_t)step % GROUP;
    if (LANES >= LINE && tile->has_slow_l3) {
        prefetch_for_later(step, GROUP - place + place / LINE % PAGES * PAGE + place / PAGES);
        prefetch(step, FETCH_AHEAD / 4);
    } else {
        prefetch(step, FETCH_AHEAD);
    }
}

// Writes the sum of each vector's lanes, times `factor`. It takes WORDS vectors at once, and adds
// neighbouring lanes of pairs of them until one vector holds all their totals.
INLINE void store_totals(f32v *vectors, size_t count, float factor, float *totals) {
    for (size_t row = count; row % WORDS; row++)
        vectors[row] = (f32v){0};
    for (size_t first = 0; first < count; first += WORDS) {
        f32v sums[WORDS];
        memcpy(sums, vectors + first, sizeof sums);
        UNROLLED for (size_t left = WORDS / 2; left; left /= 2)
            UNROLLED for (size_t i = 0; i < left; i++) {
            u64v a = (u64v)sums[2 * i], b = (u64v)sums[2 * i + 1];
            f32v pairs = as_float(loosely_split64(a, b, 0)) + as_float(loosely_split64(a, b, 1));
            sums[i] = as_float(in_split_order(as_bits(pairs)));
        }
        store32((char *)(totals + first), 0, as_bits(sums[0] * factor));
    }
}

// Returns the scale of each word in the vector of codes at byte `at` of a row. A block has `bytes`
// bytes.
INLINE f32v scales_of_step(const float *scales, size_t at, size_t bytes) {
    const float *first = scales + at / bytes;
    u32v spread = as_bits(splat_float(first[0]));
    UNROLLED for (size_t block = 1; block * bytes < LANES; block++) {
        mask8 is_later = equal8(load8(first_bytes(block * bytes), 0), splat8(0));
        spread = (u32v)select8(is_later, (u8v)as_bits(splat_float(first[block])), (u8v)spread);
    }
    return as_float(spread);
}

// The last vector of a row repeats `repeats` bytes of the one before. This sets their scales to
// zero, so that they do not count twice.
INLINE f32v without_repeats(f32v scales, size_t repeats) {
    return as_float(as_bits(scales) & ~load32(first_bytes(repeats), 0));
}

typedef struct {
    f32v dots[4], squares[4];
    f32v weights; // the squares of the words' scales
    u8v peaks, subnormals;
} rough_sums;

// Reads one vector of codes. With `stores`, it writes their values to `floats`. Otherwise `floats`
// is a query in the same order, and it adds the products to `sums`.
INLINE void read_step_roughly(const f8_tile *tile, u8v codes, f32v scales, char *floats,
                              bool stores, rough_sums *sums) {
    // Multiplying a signed byte by `shift` moves its fields to where a bfloat16 has them, and
    // copies its sign up to the top bit. The mask clears the other copies of the sign.
    uint16_t shift = 1 << (7 - tile->mantissa_bits), kept = 0x8000 | 0x7F * shift;
    u16v halves[2];
    PIN(codes); // or compilers load them twice, and each load may straddle two cache lines
    UNROLLED for (int odd = 0; odd < PARTS(2); odd++) halves[odd] =
        (sum_products8((u8v)splat16(shift << 8 * odd), codes) & kept) | F8_ROUGH_OFFSET << 7;
    EACH_QUARTER {
        f32v values = as_float(unweave16(halves[q / 2], q % 2));
        values = tile->block ? values * scales : values;
        if (stores)
            store32(floats, q, as_bits(values));
        else
            sums->dots[q] = multiply_add(values, as_float(load32(floats, q)), sums->dots[q]);
        if (tile->care >= F8_SQUARES)
            sums->squares[q] = multiply_add(values, values, sums->squares[q]);
    }
    if (tile->block)
        sums->weights = multiply_add(scales, scales, sums->weights);
    if (tile->infinity)
        sums->peaks = max8(sums->peaks, codes & 0x7F);
    if (tile->care == F8_SUBNORMALS)
        sums->subnormals =
            count_if_less_signed8(sums->subnormals, codes & 0x7F, splat8(1 << tile->mantissa_bits));
}

// Reads a tile, `together` rows at a time. That is 1, or may be 2 if there are no blocks and
// nothing is stored. An odd row at the end is paired with itself.
INLINE void read_rows_roughly(f8_tile tile, char *const *operands, size_t count, bool stores,
                              f8_care care, size_t block, size_t together) {
    tile.care = care, tile.block = block; // these are constants, so the branches on them vanish
    f8_row_sums *found = (f8_row_sums *)operands[2];
    size_t whole = count - count % LANES, padded = whole < count ? whole + LANES : whole;
    f32v dots[F8_TILE_ROOM], squares[F8_TILE_ROOM], weights[F8_TILE_ROOM];
    unsigned unbounded_rows = 0;
    u8v unread = ~load8(first_bytes(padded - count), 0);
    const char *start = operands[0];
    for (size_t first = 0; first < tile.rows; first += together, start += together * count) {
        const char *codes[2] = {start, first + 1 < tile.rows ? start + count : start};
        const float *scales = (const float *)operands[3] + (block ? first * (count / block) : 0);
        char *floats = operands[1] + (stores ? 4 * first * padded : 0);
        rough_sums all_sums[2] = {{.dots = {(f32v){0}}}};
        for (size_t i = 0; i < whole; i += LANES)
            UNROLLED for (size_t r = 0; r < together; r++) {
                prefetch_codes(&tile, codes[r] + i);
                f32v own = block ? scales_of_step(scales, i, block) * tile.unit : (f32v){0};
                read_step_roughly(&tile, load8(codes[r] + i, 0), own, floats + 4 * i, stores,
                                  all_sums + r);
            }
        UNROLLED for (size_t r = 0; r < together; r++) {
            size_t row = first + r, last = count - LANES;
            rough_sums sums = all_sums[r];
            if (whole < count) {
                prefetch_codes(&tile, codes[r] + whole);
                f32v own = block ? scales_of_step(scales, last, block) * tile.unit : (f32v){0};
                read_step_roughly(&tile, load8(codes[r] + last, 0) & unread,
                                  without_repeats(own, padded - count), floats + 4 * whole, stores,
                                  &sums);
            }
            // A NaN that is read as a number does no harm, since its row would come last anyway. A
            // row with an Inf may come first, so it must not be ruled out.
            if (tile.infinity)
                unbounded_rows |= (unsigned)any8(less8(splat8(tile.infinity - 1), sums.peaks))
                                  << row;
            dots[row] = add_quarters(sums.dots), squares[row] = add_quarters(sums.squares);
            weights[row] = care == F8_SUBNORMALS
                               ? to_float32(sum_pairs16(sum_products8(sums.subnormals, splat8(1))))
                               : sums.weights * PARTS(4);
        }
    }
    // A row's weight is the sum of the squared scales of the codes that may have been misread.
    if (block || care == F8_SUBNORMALS)
        store_totals(weights, tile.rows, 1, found->errors);
    for (size_t row = 0; row < F8_TILE_ROWS; row++) {
        float weight = block || care == F8_SUBNORMALS ? found->errors[row] : padded;
        found->squares[row] = weight * (tile.peak * tile.peak);
        found->errors[row] = weight * (F8_ROUGH_ZERO * F8_ROUGH_ZERO);
    }
    for (size_t row = 0; unbounded_rows >> row; row++)
        if (unbounded_rows >> row & 1)
            found->errors[row] = NAN;
    if (care >= F8_SQUARES)
        store_totals(squares, tile.rows, 1, found->squares);
    if (!stores)
        store_totals(dots, tile.rows, 1, found->dots);
}

INLINE unsigned read_roughly(const f8_tile *tile, char *const *operands, size_t count,
                             bool stores) {
    if (tile->block && tile->care == F8_BOUNDS)
        read_rows_roughly(*tile, operands, count, stores, F8_BOUNDS, 32, 1);
    else if (tile->block)
        read_rows_roughly(*tile, operands, count, stores, F8_SQUARES, 32, 1);
    else if (tile->care == F8_BOUNDS && LANES == WIDEST_VECTOR && !stores && !tile->has_slow_l3)
        read_rows_roughly(*tile, operands, count, stores, F8_BOUNDS, 0, 2);
    else if (tile->care == F8_BOUNDS)
        read_rows_roughly(*tile, operands, count, stores, F8_BOUNDS, 0, 1);
    else if (tile->care == F8_SQUARES)
        read_rows_roughly(*tile, operands, count, stores, F8_SQUARES, 0, 1);
    else
        read_rows_roughly(*tile, operands, count, stores, F8_SUBNORMALS, 0, 1);
    return 0;
}

static unsigned dot_roughly(const void *parameters, char *const *operands, size_t count) {
    return read_roughly(parameters, operands, count, false);
}

static unsigned decode_roughly(const void *parameters, char *const *operands, size_t count) {
    return read_roughly(parameters, operands, count, true);
}

// Looks up each nibble in the table, multiplies it by its own factor, and sums the products within
// each word.
INLINE u32v sum_of_nibbles(const uint8_t *table, u8v codes, u8v low_factors, u8v high_factors) {
    return sum_pairs16(sum_products8(look_up16(table, codes & 15), low_factors) +
                       sum_products8(look_up16(table, shift_right8(codes, 4)), high_factors));
}

INLINE void read_nibbles(const f8_tile *tile, u8v codes, f32v scales, const char *query,
                         rough_sums *sums) {
    u32v dots =
        sum_of_nibbles(tile->raised_nibbles, codes, load8(query, 0), load8(query + LANES, 0));
    dots -= load32(query + 2 * LANES, 0);
    sums->dots[0] = multiply_add(to_float32(dots), scales, sums->dots[0]);
    f32v weights = scales;
    if (tile->care >= F8_SQUARES)
        weights *= to_float32(sum_of_nibbles(tile->squared_nibbles, codes, splat8(1), splat8(1)));
    sums->squares[0] = multiply_add(weights, scales, sums->squares[0]);
}

INLINE void read_nibble_rows(f8_tile tile, char *const *operands, size_t count, f8_care care,
                             size_t block) {
    tile.care = care;
    const char *codes = operands[0];
    f8_row_sums *found = (f8_row_sums *)operands[2];
    size_t bytes = count / 2, whole = bytes - bytes % LANES;
    f32v dots[F8_TILE_ROOM], squares[F8_TILE_ROOM];
    for (size_t row = 0; row < tile.rows; row++, codes += bytes) {
        const float *scales = (const float *)operands[3] + (block ? row * (count / block) : 0);
        const char *query = operands[1];
        rough_sums sums = {.dots = {(f32v){0}}};
        for (size_t i = 0; i < whole; i += LANES, query += 2 * LANES + sizeof(u32v)) {
            prefetch_codes(&tile, codes + i);
            f32v own = block ? scales_of_step(scales, i, block / 2) : splat_float(1);
            read_nibbles(&tile, load8(codes + i, 0), own, query, &sums);
        }
        if (whole < bytes) {
            prefetch_codes(&tile, codes + whole);
            f32v own = block ? scales_of_step(scales, bytes - LANES, block / 2) : splat_float(1);
            read_nibbles(&tile, load8(codes + bytes - LANES, 0),
                         without_repeats(own, whole + LANES - bytes), query, &sums);
        }
        dots[row] = sums.dots[0], squares[row] = sums.squares[0];
    }
    float most_in_word = 2 * PARTS(4) * tile.peak * tile.peak;
    store_totals(dots, tile.rows, tile.unit, found->dots);
    store_totals(squares, tile.rows, care >= F8_SQUARES ? 1 : most_in_word, found->squares);
    memset(found->errors, 0, sizeof found->errors);
}

INLINE void read_nibble_blocks(const f8_tile *tile, char *const *operands, size_t count,
                               size_t block) {
    if (tile->care == F8_BOUNDS)
        read_nibble_rows(*tile, operands, count, F8_BOUNDS, block);
    else
        read_nibble_rows(*tile, operands, count, F8_SQUARES, block);
}

static unsigned dot_nibbles_roughly(const void *parameters, char *const *operands, size_t count) {
    const f8_tile *tile = parameters;
    if (tile->block == 16)
        read_nibble_blocks(tile, operands, count, 16);
    else if (tile->block == 32)
        read_nibble_blocks(tile, operands, count, 32);
    else
        read_nibble_blocks(tile, operands, count, 0);
    return 0;
}
