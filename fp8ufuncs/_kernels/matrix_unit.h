// A product of two matrices of codes, with the very bits that a GPU's matrix unit gives.
// docs/matrix-units.md states the rule, and names the letters that are used here.
#ifndef F8_MATRIX_UNIT_H
#define F8_MATRIX_UNIT_H

#include "kernels.h"

// The codes of a step, and the sums that they add to, lie in rows of F8_TILE_WIDTH items.
enum { F8_LONGEST_STEP = 32, F8_TILE_WIDTH = 256 };

// A factor's exponent is one byte. These are spaced so that the sum of two bytes tells whether a
// product is zero, another number or not finite, and so that the greatest sum is the one that counts.
enum { F8_EXPONENT_OF_ZERO = 0, F8_EXPONENT_OF_ONE = 47, F8_EXPONENT_OF_SPECIAL = 125 };

// What each code of a format is as a factor.
typedef struct {
    f8_decoding decoding;
    float values[256];
    uint8_t exponents[256];
    uint32_t repeated_exponents[256]; // in all four bytes, since a load alone can broadcast a word
} f8_factor;

typedef struct {
    // A step's products are taken in this order, which puts those of one pass together, and within
    // it those of one group. Every pass has two groups of equal size, or else none.
    uint8_t order[F8_LONGEST_STEP];
    int step, passes;
    int product_bits, accumulator_bits, reach, sum_bits; // W, V, D and R
    bool has_groups;                                     // only with `cuts_down`
    bool groups_cut_down, cuts_down;                     // toward -Inf, rather than toward zero
    bool adds_groups_first, keeps_nan;
    uint32_t nan;
} f8_unit;

// For the kernels, which work on `rows` rows of sums.
typedef struct {
    const f8_unit *unit;
    const f8_factor *a, *b;
    size_t rows;
} f8_unit_tile;

// Strides are in bytes, and may be anything.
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
