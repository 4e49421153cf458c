// Maxima and minima of codes, by rank and without decoding.
#pragma once

#include "lanes.h"

INLINE u8v place_on_circle(f8_ranking ranking, u8v codes) {
    return select8(less8(splat8(ranking.pivot), codes),
                   splat8(ranking.pivot + ranking.offset) - codes, codes + splat8(ranking.offset));
}

INLINE u8v rank(f8_ranking ranking, u8v codes) {
    return place_on_circle(ranking, codes) ^ splat8(ranking.flip);
}

static unsigned pick_winners(const void *parameters, char *const *operands, size_t count) {
    const f8_ranking ranking = *(const f8_ranking *)parameters;
    const char *left = operands[0], *right = operands[1];
    char *winners = operands[2];
    for (size_t i = 0; i < count; i += LANES) {
        u8v a = load8(left + i, 0), b = load8(right + i, 0);
        store8(winners + i, 0, select8(less8(rank(ranking, a), rank(ranking, b)), b, a));
    }
    return 0;
}

// Flipping the winner alone saves one step in five.
INLINE unsigned highest_flipped(f8_ranking ranking, const char *codes, size_t count, uint8_t flip) {
    u8v best = splat8(flip);
    for (size_t i = 0; i < count; i += LANES) {
        u8v places = place_on_circle(ranking, load8(codes + i, 0));
        best = flip ? min8(best, places) : max8(best, places);
    }
    return max_of_lanes(best ^ flip);
}

static unsigned highest_rank(const void *parameters, char *const *operands, size_t count) {
    const f8_ranking ranking = *(const f8_ranking *)parameters;
    return ranking.flip ? highest_flipped(ranking, operands[0], count, 0xFF)
                        : highest_flipped(ranking, operands[0], count, 0);
}
