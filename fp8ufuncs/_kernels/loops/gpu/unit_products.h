// Two ways to cut a band's products and add them up. A sum that is cut at the exponent n is a whole
// number of units of 2^n.
#pragma once

#include "unit_bands.h"

// To cut a term at n, it is multiplied by 2^-n, which is exact, and its fraction is dropped.
INLINE void add_cut_products(u32v *sums, const u32v *cuts, band of, int half, bool downward) {
    EACH_ROW {
        f32v scales[4];
        u32v own_sums[4] = {0};
        EACH_QUARTER scales[q] = inverse_power_of_two(cuts[row * PARTS(4) + q]);
        EACH_PLACE_OF_HALF(of, half) {
            f32v own = value_of(of, code_at(of, row, at));
            EACH_QUARTER {
                f32v scaled = own * of.b->values[at][q] * scales[q];
                own_sums[q] += truncate32(downward ? round_to_whole(scaled, true) : scaled);
            }
        }
        EACH_QUARTER sums[row * PARTS(4) + q] = own_sums[q];
    }
}

// Counts the products in each lane that are negative and have a bit below the cut. As signed bytes,
// the `last_bits` of just those products are less than the cut's place with the top bit set.
INLINE void count_inexact_negatives(u8v *counts, const u32v *cuts, band of) {
    u8v limits[F8_BAND_ROWS];
    EACH_ROW {
        u32v places[4];
        EACH_QUARTER places[q] =
            subtract_or_zero32(cuts[row * PARTS(4) + q], splat32(127 - 2 * F8_LAST_BIT_OF_ONE));
        u8v place = clamp_unsigned(woven_half(places, 0, 0), woven_half(places, 1, 0));
        limits[row] = min8(place, splat8(F8_LAST_BIT_OF_ZERO)) | 0x80, counts[row] = splat8(0);
    }
    EACH_PLACE(of.first, of.count) EACH_ROW {
        u8v own = (u8v)splat32(of.a->last_bits.repeated[code_at(of, row, at)]);
        counts[row] = count_if_less_signed8(counts[row], own + of.b->last_bits[at], limits[row]);
    }
}

// This takes half as many operations as `add_cut_products`, but the thread must round toward zero.
// Each sum starts at 1.5 * 2^23 units, where a float32 has no bit below a unit. Adding a product to
// it therefore cuts that product toward -Inf. The rule cuts toward zero, so each inexact negative
// product is one unit too low, and their count is added back.
INLINE void add_products_in_float32(stages *found, band of) {
    enum { AT_ONCE = 2 }; // rows, whose sums fit in the registers
    u8v counts[F8_BAND_ROWS];
    count_inexact_negatives(counts, found->cuts, of);
    for (size_t top = 0; top < F8_BAND_ROWS; top += AT_ONCE) {
        u32v starts[AT_ONCE * PARTS(4)];
        f32v sums[AT_ONCE * PARTS(4)];
        UNROLLED for (int v = 0; v < AT_ONCE * PARTS(4); v++) {
            starts[v] = min32(found->cuts[top * PARTS(4) + v] + 23, splat32(254)) << 23 | 1 << 22;
            sums[v] = as_float(starts[v]);
        }
        EACH_PLACE(of.first, of.count) UNROLLED for (int row = 0; row < AT_ONCE; row++) {
            f32v own = value_of(of, code_at(of, top + row, at)), *own_sums = sums + row * PARTS(4);
            EACH_QUARTER own_sums[q] = multiply_add(own, of.b->values[at][q], own_sums[q]);
        }
        UNROLLED for (int v = 0; v < AT_ONCE * PARTS(4); v++) {
            found->sums[0][top * PARTS(4) + v] = as_bits(sums[v]) - starts[v];
            found->sums[1][top * PARTS(4) + v] =
                widen_bytes(counts[top + v / PARTS(4)], v % PARTS(4));
        }
    }
}
