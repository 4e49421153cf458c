// Maxima and minima of codes, by rank and without decoding.
#pragma once

#include "lanes.h"

INLINE u8v rank(f8_ranking ranking, u8v codes) {
    u8v pivot = splat8(ranking.pivot);
    u8v in_order = select8(less8(pivot, codes), pivot - codes, codes);
    return (in_order ^ splat8(ranking.flip)) + splat8(ranking.offset);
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

static unsigned highest_rank(const void *parameters, char *const *operands, size_t count) {
    const f8_ranking ranking = *(const f8_ranking *)parameters;
    const char *codes = operands[0];
    u8v highest = splat8(0);
    for (size_t i = 0; i < count; i += LANES)
        highest = max8(highest, rank(ranking, load8(codes + i, 0)));
    return max_of_lanes(highest);
}
