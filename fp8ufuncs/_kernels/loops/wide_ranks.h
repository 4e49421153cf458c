// Finds maxima and minima of floats that are laid out as in IEEE 754, by the ranks that
// f8_wide_ranking explains in parameters.h. Working in integers puts -0 below +0, and raises no
// floating-point flag.
#pragma once

#include "lanes.h"

#define DEFINE_WIDE_RANKS(n)                                                                       \
    /* A second call undoes the first, unless the ranking is by magnitude and so drops the         \
       sign. */                                                                                    \
    INLINE u##n##v reflect##n(const f8_wide_ranking *ranking, u##n##v bits) {                      \
        return bits ^ (sign_mask##n(bits) & splat##n(ranking->reflect));                           \
    }                                                                                              \
                                                                                                   \
    INLINE u##n##v rank##n(const f8_wide_ranking *ranking, bool flipped, u##n##v bits) {           \
        u##n##v reflected = reflect##n(ranking, bits);                                             \
        return flipped ? splat##n(~ranking->offset) - reflected                                    \
                       : reflected + splat##n(ranking->offset);                                    \
    }                                                                                              \
                                                                                                   \
    /* Gives all ones where the magnitude is past `limit`. */                                      \
    INLINE u##n##v beyond##n(uint64_t limit, u##n##v bits) {                                       \
        return sign_mask##n(splat##n(limit) - (bits & (UINT##n##_MAX >> 1)));                      \
    }                                                                                              \
                                                                                                   \
    INLINE u##n##v signals##n(const f8_wide_ranking *ranking, u##n##v bits) {                      \
        return beyond##n(ranking->infinity, bits) ^                                                \
               beyond##n(ranking->infinity + ranking->signalling, bits);                           \
    }                                                                                              \
                                                                                                   \
    INLINE void pick_all##n(f8_wide_ranking ranking, bool flipped, char *const *operands,          \
                            size_t count) {                                                        \
        const char *left = operands[0], *right = operands[1];                                      \
        char *winners = operands[2];                                                               \
        for (size_t at = 0; at < count * (n / 8); at += sizeof(u##n##v)) {                         \
            u##n##v a = load##n(left + at, 0), b = load##n(right + at, 0);                         \
            u##n##v rank = max##n(rank##n(&ranking, flipped, a), rank##n(&ranking, flipped, b));   \
            u##n##v winner = reflect##n(&ranking, flipped ? splat##n(~ranking.offset) - rank       \
                                                          : rank - splat##n(ranking.offset));      \
            u##n##v is_nan = beyond##n(ranking.infinity, winner);                                  \
            if (ranking.signalling)                                                                \
                is_nan |= signals##n(&ranking, a) | signals##n(&ranking, b);                       \
            store##n(winners + at, 0, (winner & ~is_nan) | (splat##n(ranking.nan) & is_nan));      \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    static unsigned pick_winners##n(const void *parameters, char *const *operands, size_t count) { \
        const f8_wide_ranking *ranking = parameters;                                               \
        if (ranking->flip)                                                                         \
            pick_all##n(*ranking, true, operands, count);                                          \
        else                                                                                       \
            pick_all##n(*ranking, false, operands, count);                                         \
        return 0;                                                                                  \
    }                                                                                              \
                                                                                                   \
    INLINE u##n##v highest_of##n(f8_wide_ranking ranking, bool flipped, const char *values,        \
                                 size_t count) {                                                   \
        u##n##v even = splat##n(0), odd = even;                                                    \
        for (size_t i = 0; i < count; i += LANES, values += LANES * (n / 8)) {                     \
            for (int part = 0; part < n / 8; part += 2) {                                          \
                even = max##n(even, rank##n(&ranking, flipped, load##n(values, part)));            \
                if (n > 8)                                                                         \
                    odd = max##n(odd, rank##n(&ranking, flipped, load##n(values, part + 1)));      \
            }                                                                                      \
        }                                                                                          \
        return max##n(even, odd);                                                                  \
    }                                                                                              \
                                                                                                   \
    static unsigned highest_rank##n(const void *parameters, char *const *operands, size_t count) { \
        const f8_wide_ranking *ranking = parameters;                                               \
        uint##n##_t lanes[sizeof(u##n##v) / (n / 8)], highest = 0;                                 \
        store##n((char *)lanes, 0,                                                                 \
                 ranking->flip ? highest_of##n(*ranking, true, operands[0], count)                 \
                               : highest_of##n(*ranking, false, operands[0], count));              \
        for (size_t i = 0; i < sizeof lanes / sizeof *lanes; i++)                                  \
            highest = lanes[i] > highest ? lanes[i] : highest;                                     \
        keep_highest(operands[1], highest);                                                        \
        return 0;                                                                                  \
    }
DEFINE_WIDE_RANKS(8)
DEFINE_WIDE_RANKS(16)
DEFINE_WIDE_RANKS(32)
DEFINE_WIDE_RANKS(64)
