// Finds maxima and minima of codes, and compares them, without decoding. It works on their ranks,
// which f8_ranking explains in parameters.h.
#pragma once

#include "lanes.h"

INLINE u8v at_top(f8_ranking ranking, u8v codes) {
    return ranking.spare_bits ? shift_left8(codes, ranking.spare_bits) : codes;
}

// Returns the ranks before they are flipped. Callers pass `magnitudes` and `flip` as constants,
// which saves two operations in six.
INLINE u8v place_on_circle(f8_ranking ranking, bool magnitudes, u8v codes) {
    u8v negative = magnitudes ? codes + splat8(ranking.offset - 128)
                              : splat8(ranking.pivot + ranking.offset) - codes;
    return select8(less8(splat8(ranking.pivot), codes), negative, codes + splat8(ranking.offset));
}

INLINE void pick_all(f8_ranking ranking, bool magnitudes, char *const *operands, size_t count) {
    const char *left = operands[0], *right = operands[1];
    char *winners = operands[2];
    for (size_t i = 0; i < count; i += LANES) {
        u8v a = load8(left + i, 0), b = load8(right + i, 0);
        mask8 b_wins =
            less8(place_on_circle(ranking, magnitudes, at_top(ranking, a)) ^ ranking.flip,
                  place_on_circle(ranking, magnitudes, at_top(ranking, b)) ^ ranking.flip);
        store8(winners + i, 0, select8(b_wins, b, a) & (uint8_t)(0xFF >> ranking.spare_bits));
    }
}

static unsigned pick_winners(const void *parameters, char *const *operands, size_t count) {
    const f8_ranking ranking = *(const f8_ranking *)parameters;
    if (ranking.magnitudes)
        pick_all(ranking, true, operands, count);
    else
        pick_all(ranking, false, operands, count);
    return 0;
}

INLINE unsigned highest_of(f8_ranking ranking, bool magnitudes, uint8_t flip, const char *codes,
                           size_t count) {
    u8v best = splat8(flip);
    for (size_t i = 0; i < count; i += LANES) {
        prefetch(codes + i, FETCH_AHEAD);
        u8v places = place_on_circle(ranking, magnitudes, at_top(ranking, load8(codes + i, 0)));
        best = flip ? min8(best, places) : max8(best, places);
    }
    return max_of_lanes(best ^ flip);
}

static unsigned highest_rank(const void *parameters, char *const *operands, size_t count) {
    const f8_ranking ranking = *(const f8_ranking *)parameters;
    uint64_t rank = ranking.magnitudes ? highest_of(ranking, true, 0, operands[0], count)
                    : ranking.flip     ? highest_of(ranking, false, 0xFF, operands[0], count)
                                       : highest_of(ranking, false, 0, operands[0], count);
    keep_highest(operands[1], rank);
    return 0;
}

// Returns ranks in which the two zeros are equal.
INLINE u8v level(const f8_comparison *comparison, u8v codes) {
    codes = at_top(comparison->ranking, codes);
    codes = select8(equal8(codes, splat8(comparison->negative_zero)), splat8(0), codes);
    return place_on_circle(comparison->ranking, false, codes);
}

static unsigned compare(const void *parameters, char *const *operands, size_t count) {
    const f8_comparison comparison = *(const f8_comparison *)parameters;
    const char *left = operands[0], *right = operands[1];
    char *results = operands[2];
    for (size_t i = 0; i < count; i += LANES) {
        u8v a = level(&comparison, load8(left + i, 0)), b = level(&comparison, load8(right + i, 0));
        u8v result =
            select8(less8(a, b), splat8(comparison.if_less), splat8(comparison.if_greater));
        result = select8(equal8(a, b), splat8(comparison.if_equal), result);
        mask8 has_nan = less8(splat8(comparison.last_number), max8(a, b));
        store8(results + i, 0, select8(has_nan, splat8(comparison.if_nan), result));
    }
    return 0;
}
