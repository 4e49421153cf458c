// Multiplies two matrices of codes, with the very bits that a GPU's matrix unit gives.
// docs/matrix-units.md states the rule, and names the letters that are used here.
//
// In this file and in loops/gpu/unit_*.h, a step is the products that the unit adds to its
// accumulator at once. To cut a number is to round it to a multiple of a power of two. Promotion
// adds the accumulator, times two scales, to a float32 total, and empties it.
#ifndef F8_MATRIX_UNIT_H
#define F8_MATRIX_UNIT_H

#include "kernels.h"

// The codes of a step, and the sums that they add to, lie in rows of F8_TILE_WIDTH items. The
// kernel takes a band of F8_BAND_ROWS rows at a time, so the sums have room for whole bands.
enum { F8_LONGEST_STEP = 32, F8_TILE_WIDTH = 256, F8_BAND_ROWS = 4 };

// A factor's exponent is held in one byte: F8_EXPONENT_OF_ONE plus the exponent, or one of the
// other two values for zero and for Inf or NaN. They are spaced so that the sum of two bytes tells
// whether the product is zero, another number or not finite, and so that the greatest sum is the
// one that counts.
enum { F8_EXPONENT_OF_ZERO = 0, F8_EXPONENT_OF_ONE = 47, F8_EXPONENT_OF_SPECIAL = 125 };

// Another byte holds F8_LAST_BIT_OF_ONE plus the exponent of the factor's lowest set bit, which
// must be 2^-16 or above. The factor's sign is its top bit. The sum of two such bytes says the same
// of the product. Zero has a place so high that it is never cut. Only units that add in float32 use
// these.
enum { F8_LAST_BIT_OF_ONE = 16, F8_LAST_BIT_OF_ZERO = 63 };

typedef struct {
    uint8_t bytes[256];
    uint32_t repeated[256]; // each byte four times over, since a load alone can broadcast a word
} f8_byte_table;

// What the kernels need to know of each code of a format, to use it as a factor.
typedef struct {
    f8_decoding decoding;
    uint32_t values[256]; // as the bits of a float32
    f8_byte_table exponents, last_bits;
} f8_factor;

typedef struct {
    // A step's products are taken in this order, which puts those of one pass together, and within
    // it those of one group. Every pass has two groups of equal size, or else none.
    uint8_t order[F8_LONGEST_STEP];
    int step, passes;
    int product_bits, accumulator_bits, reach, sum_bits; // W, V, D and R
    // A unit with groups cuts toward -Inf, though perhaps not within them. One without cuts toward
    // zero, and its reach has no end.
    bool has_groups, groups_cut_down;
    bool adds_groups_first, keeps_nan;
    uint32_t nan;
} f8_unit;

// Returns whether float32 can hold every sum of a step. If so, the thread must round toward zero
// while the kernel runs.
static inline bool f8_adds_in_float32(const f8_unit *unit) {
    return !unit->has_groups && unit->passes == 1 && unit->accumulator_bits < 17;
}

// The kernels' parameters. A tile has `rows` rows of sums.
typedef struct {
    const f8_unit *unit;
    const f8_factor *a, *b;
    size_t rows;
} f8_unit_tile;

// A matrix whose strides are in bytes, and may be anything.
typedef struct {
    char *data;
    ptrdiff_t row_stride, column_stride;
} f8_strided;

typedef struct {
    const f8_unit *unit;
    const f8_factor *a_factor, *b_factor;
    size_t rows, columns, depth; // M, N and K
    size_t chunk;                // how many products come between promotions, or 0 for none
    f8_strided a, b;
    f8_strided scale_a, scale_b; // float32, with a column or a row for each chunk
    f8_strided result;           // float32, which holds `c` at first
} f8_unit_product;

// Returns false if memory ran out, and the result is then unfinished.
bool f8_multiply_on_unit(const f8_unit_product *product);

#endif
