// Fills the tables for rounding to nearest even that loops/usual_codes.h explains.
#ifndef F8_ROUNDING_TABLES_H
#define F8_ROUNDING_TABLES_H

#include "kernels.h"

// Adding just under half carries for all that is past a tie. Adding the last kept bit too makes a
// tie carry only from an odd number.
static inline uint8_t f8_shift_to_nearest_even(unsigned number, int shift) {
    return (uint8_t)((number + (1u << (shift - 1)) - 1 + (number >> shift & 1)) >> shift);
}

static inline void f8_tabulate_rounding(f8_rounding_tables *tables, int mantissa_bits) {
    int dropped = 7 - mantissa_bits, fine_bits = mantissa_bits + 1,
        first_normal = mantissa_bits + 3;
    for (unsigned fraction = 0; fraction < 128; fraction++) {
        tables->fractions.coarse[fraction] = f8_shift_to_nearest_even(fraction, dropped);
        tables->fractions.fine[fraction] =
            (uint8_t)(fraction >> dropped << 1 | (fraction % (1 << dropped) > 0));
    }
    for (int binade = 0; binade < 64; binade++) {
        int coarse = (binade - mantissa_bits) * (1 << mantissa_bits),
            fine = (first_normal - binade) * (1 << fine_bits);
        tables->coarse[binade] = (uint8_t)(coarse < 0 ? 0 : coarse < 200 ? coarse : 200);
        tables->fine[binade] = (uint8_t)(fine < 0 ? 0 : fine);
    }
    for (int distance = 0; distance < 256; distance++) {
        int place = (first_normal << fine_bits) - distance, binade = place / (1 << fine_bits);
        unsigned significand = 1u << fine_bits | (unsigned)place % (1u << fine_bits);
        tables->subnormals[distance] =
            place < 0 ? 0 : f8_shift_to_nearest_even(significand, first_normal + 1 - binade);
    }
}

#endif
