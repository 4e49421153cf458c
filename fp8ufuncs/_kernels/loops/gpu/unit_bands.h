// The data that the stages of a matrix unit's step work on. matrix_unit.h explains the words. Each
// lane has a column of the result to itself, so nothing is added across lanes. An exponent in a
// lane of 32 bits has float32's bias.
#pragma once

#include "../../matrix_unit.h"
#include "../lanes.h"

// This sum of two factors' exponent bytes is above those of all products that are zero, and below
// those of all others. It is the greatest exponent of a lane that has nothing to add.
enum { NO_PRODUCT = 63 };

// A panel is one step's codes of `b`, decoded, for LANES columns. The bytes are in woven order.
typedef struct {
    f32v values[F8_LONGEST_STEP][PARTS(4)];
    u8v exponents[F8_LONGEST_STEP], last_bits[F8_LONGEST_STEP];
} panel;

// The rule is a long chain of operations that wait for each other. So each stage of it is done for
// a band of several rows, whose work a CPU can overlap.
enum { BAND_VECTORS = F8_BAND_ROWS * PARTS(4) };

typedef struct {
    const f8_factor *a;
    const uint8_t *a_codes;
    const panel *b;
    size_t first, count; // the places of this pass's products, in the unit's order
} band;

// What the stages pass on to each other. An array of two is for the two halves of the products,
// which are the groups if the unit has any. The sum of either half fits in 32 bits, where that of
// both may not.
typedef struct {
    u8v tops[2][F8_BAND_ROWS];                            // the greatest exponents
    u32v cuts[BAND_VECTORS], group_cuts[2][BAND_VECTORS]; // the exponents at which terms are cut
    u32v sums[2][BAND_VECTORS];
    f32v kept[BAND_VECTORS]; // the accumulator, once it is cut
    u32v results[BAND_VECTORS];
} stages;

#define EACH_ROW for (size_t row = 0; row < F8_BAND_ROWS; row++)
#define EACH_VECTOR for (size_t v = 0; v < BAND_VECTORS; v++)
// Every half of a pass has a multiple of four places.
#define EACH_PLACE(first, count)                                                                   \
    for (size_t four = first; four < first + count; four += 4)                                     \
    UNROLLED for (size_t n = 0, at = four; n < 4; n++, at++)
#define EACH_PLACE_OF_HALF(of, half) EACH_PLACE(of.first + half * (of.count / 2), of.count / 2)

INLINE uint8_t code_at(band of, size_t row, size_t at) {
    return of.a_codes[at * F8_TILE_WIDTH + row];
}

INLINE f32v value_of(band of, size_t code) { return as_float(splat32(of.a->values[code])); }

// Finds the greatest exponents in one half of the products.
INLINE void find_tops(stages *found, band of, int half) {
    u8v tops[F8_BAND_ROWS];
    EACH_ROW tops[row] = splat8(NO_PRODUCT);
    EACH_PLACE_OF_HALF(of, half) {
        EACH_ROW {
            u8v own = (u8v)splat32(of.a->exponents.repeated[code_at(of, row, at)]);
            tops[row] = max8(tops[row], own + of.b->exponents[at]);
        }
    }
    EACH_ROW found->tops[half][row] = tops[row];
}

INLINE u8v top_of(const stages *found, size_t row) {
    return max8(found->tops[0][row], found->tops[1][row]);
}

INLINE u32v widen_bytes(u8v woven, int quarter) {
    return as_bits(quarter_of((top_bytes){woven, splat8(0)}, quarter)) >> 16;
}

INLINE u32v widen_exponents(u8v sums, int quarter) {
    return widen_bytes(sums, quarter) + (127 - 2 * F8_EXPONENT_OF_ONE);
}

INLINE f32v power_of_two(u32v exponent) { return as_float(exponent << 23); }
INLINE f32v inverse_power_of_two(u32v exponent) { return power_of_two(254 - exponent); }
