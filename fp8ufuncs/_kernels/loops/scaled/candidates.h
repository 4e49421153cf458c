// Lists the scales that a search tries, and sums the squared errors that each would give. search.c
// explains how the estimates and the exact sums work together.
#pragma once

#include "grid.h"
#include "scales.h"

INLINE u32v candidate_for(const f8_scale_rule *rule, u32v plain, int step) {
    u32v scale = rule->tensor_scale
                     ? plain + ((uint32_t)step << rule->dropped_bits)
                     : rounded_scales(rule, as_bits(as_float(plain) * ((float)(16 + step) / 16)));
    return both_levels(rule, min32(max32(scale, splat32(rule->least)), splat32(rule->largest)));
}

static unsigned list_candidates(const void *parameters, char *const *operands, size_t count) {
    const f8_search search = *(const f8_search *)parameters;
    char *candidates = operands[1];
    for (size_t i = 0; i < count; i += WORDS) {
        u32v plain = load32(operands[0] + 4 * i, 0);
        store32(candidates + 4 * i, 0, plain);
        if (search.rule.tensor_scale)
            plain = rounded_scales(&search.rule, first_level(&search.rule, plain));
        for (int index = 1; index < search.count; index++)
            store32(candidates + 4 * (index * F8_SEARCH_BATCH + i), 0,
                    candidate_for(&search.rule, plain, search.steps[index]));
    }
    return 0;
}

// Transposes WORDS blocks so that each has a lane: `sizes` gets a vector of magnitudes, times
// `unit`, for each place in a block.
INLINE void deal_blocks(const char *values, size_t length, f32v unit, f32v *sizes) {
    for (size_t place = 0; place < length; place += WORDS) {
        u32v rows[WORDS], dealt[WORDS];
        UNROLLED for (size_t i = 0; i < WORDS; i++) rows[i] =
            load32(values + 4 * (i * length + place), 0) & 0x7FFFFFFF;
        UNROLLED for (size_t round = 1; round < WORDS; round *= 2) {
            UNROLLED for (size_t i = 0; i < WORDS; i++) dealt[i] =
                split64((u64v)rows[2 * i % WORDS], (u64v)rows[(2 * i + 1) % WORDS], 2 * i >= WORDS);
            UNROLLED for (size_t i = 0; i < WORDS; i++) rows[i] = dealt[i];
        }
        UNROLLED for (size_t i = 0; i < WORDS; i++) sizes[place + i] = as_float(rows[i]) * unit;
    }
}

// An estimate other than zero is trusted only between these two: 2^-35 and 2^100.
enum { LEAST_SURE_ERROR = (127 - 35) << 23, LARGEST_SURE_ERROR = 227 << 23 };

// Returns how near the mark, in units of its last place, an estimate must be to leave a doubt. An
// estimate is within 20 such units, and the margin puts an error that ties with the best at least
// 128 from the mark. But only a power of two has an exact reciprocal. With any other scale, a
// quotient that is rounded the wrong way moves the estimate further, and more so the finer the
// format is.
INLINE uint32_t doubtful_ulps(const f8_search *search) {
    return 64 + (search->rule.dropped_bits == 23 ? 0 : 128 << search->grid.mantissa_bits);
}

// Searches a block in each lane. Returns the best scales, with the sign bit set where the estimates
// leave a doubt. Positive floats order as their bits do, so each test here is the top bit of a
// difference, and the tests are combined with & and |.
INLINE u32v search_lanes(const f8_search *search, const char *values, const char *candidates,
                         size_t length) {
    const f8_grid grid = search->grid;
    const uint32_t near = doubtful_ulps(search);
    u32v plain = load32(candidates, 0), best = plain, mark = splat32(0);
    u32v doubts = (plain - LEAST_USUAL_SCALE) | (LARGEST_USUAL_SCALE - plain);
    f32v sizes[32], unit = as_float((254u << 23) - (plain & FLOAT32_INFINITY));
    f32v scales[F8_MOST_CANDIDATES], reciprocals[F8_MOST_CANDIDATES], sums[F8_MOST_CANDIDATES];
    for (int index = 0; index < search->count; index++) {
        scales[index] = as_float(load32(candidates + 4 * index * F8_SEARCH_BATCH, 0)) * unit;
        reciprocals[index] = 1.0f / scales[index];
    }
    deal_blocks(values, length, unit, sizes);
    for (int index = 0; index < search->count; index++)
        sums[index] = rough_squared_errors(grid, sizes, length, scales[index], reciprocals[index]);
    for (int index = 0; index < search->count; index++) {
        u32v scale = load32(candidates + 4 * index * F8_SEARCH_BATCH, 0);
        u32v error = as_bits(sums[index]) & 0x7FFFFFFF;
        // Clamping may repeat the best scale, which cannot beat itself.
        u32v is_near = (mark - error - near) & (error - mark - near) & (0 - (scale ^ best));
        doubts |= ((0 - error) & (error - LEAST_SURE_ERROR)) | (LARGEST_SURE_ERROR - error) |
                  ((0 - mark) & is_near);
        u32v lower = as_bits(as_float(error) * (float)F8_SEARCH_MARGIN);
        best = if_below32(error, mark, scale, best);
        mark = index ? if_below32(error, mark, lower, mark) : lower;
    }
    return best | (doubts & 0x80000000);
}

static unsigned search_short(const void *parameters, char *const *operands, size_t count) {
    const f8_search *search = parameters;
    for (size_t i = 0; i < count; i += WORDS) {
        const char *values = operands[0] + 4 * i * search->length,
                   *candidates = operands[1] + 4 * i;
        store32(operands[2] + 4 * i, 0,
                search->length == 16 ? search_lanes(search, values, candidates, 16)
                                     : search_lanes(search, values, candidates, 32));
    }
    return 0;
}

INLINE double sum_of_doubles(f64v v) {
    double lanes[sizeof v / 8], sum = 0;
    memcpy(lanes, &v, sizeof v);
    for (size_t i = 0; i < sizeof v / 8; i++)
        sum += lanes[i];
    return sum;
}

// Adds an estimate of one candidate's squared error to a float64. The magnitudes must be aligned,
// and padded with zeros to a multiple of four vectors.
static unsigned estimate_error(const void *parameters, char *const *operands, size_t count) {
    enum { VECTORS_IN_FLOAT32 = 64 };
    const f8_trial trial = *(const f8_trial *)parameters;
    const f32v *sizes = (const f32v *)operands[0], scale = splat_float((float)trial.scale);
    f64v total = {0};
    for (size_t i = 0, vectors = count / WORDS; i < vectors; i += VECTORS_IN_FLOAT32) {
        f32v sum =
            squared_errors(trial.grid, sizes + i, smaller(vectors - i, VECTORS_IN_FLOAT32), scale);
        for (int half = 0; half < PARTS(2); half++)
            total += widen_float32(sum, half);
    }
    *(double *)operands[1] += sum_of_doubles(total);
    return 0;
}

INLINE u64v widened_bits(uint32_t bits) {
    return double_bits(widen_float32(as_float(splat32(bits)), 0));
}

// Rounds a quotient's magnitude to the grid, in any rounding mode that is not random. Adding and
// subtracting 2^52 steps rounds it to nearest even, and the other modes are worked out from that.
INLINE f64v round_quotient(const f8_trial *trial, u64v size, u64v negative) {
    u64v binade = max64(size & 0x7FFull << 52, widened_bits(trial->grid.least_normal));
    u64v step = binade - ((uint64_t)trial->grid.mantissa_bits << 52);
    f64v addend = as_double(step + (52ull << 52)), nearest = (as_double(size) + addend) - addend;
    if (trial->rounding == F8_NEAREST_EVEN)
        return nearest;
    f64v below = nearest - as_double(below64(size, double_bits(nearest)) & step);
    u64v rest = double_bits(as_double(size) - below), goes_up = below64(splat64(0), rest);
    if (trial->rounding == F8_NEAREST_AWAY)
        goes_up = ~below64(rest, step - (1ull << 52));
    else if (trial->rounding == F8_TOWARD_ZERO)
        goes_up = splat64(0);
    else
        goes_up &= trial->rounding == F8_TOWARD_NEGATIVE ? negative : ~negative;
    return below + as_double(goes_up & step);
}

// Sums one candidate's squared errors as two integers, which are the same in any order. Each
// square, which is below 1, is cut into a multiple of 2^-52 and a rest that is a multiple of
// 2^-104. Adding 1 leaves the first in the sum's low bits, and adding `small` does so for the rest.
// The values are aligned and padded as for `estimate_error`.
static unsigned sum_errors(const void *parameters, char *const *operands, size_t count) {
    const f8_trial trial = *(const f8_trial *)parameters;
    const f64v one = 1.0 - (f64v){0}, small = 0x1.8p-52 - (f64v){0};
    u64v sums[2] = {splat64(0)}, limit = widened_bits(trial.grid.limit);
    const u64v *end = (const u64v *)(operands[0] + 8 * count);
    for (const u64v *bits = (const u64v *)operands[0]; bits < end; bits += 4) {
        f64v v[4], high[4];
        IN_TURNS(v, as_double(bits[k] & INT64_MAX) / trial.scale)
        IN_TURNS(v, as_double(min64(double_bits(v[k]), limit)))
        if (trial.divides_in_float32)
            IN_TURNS(v, round_to_float32(v[k]))
        IN_TURNS(v, round_quotient(&trial, double_bits(v[k]), sign_mask64(bits[k])))
        IN_TURNS(v, round_to_float32(v[k] * trial.scale))
        IN_TURNS(v, (as_double(bits[k] & INT64_MAX) - v[k]) * trial.unit)
        IN_TURNS(v, v[k] * v[k])
        IN_TURNS(high, v[k] + one)
        IN_TURNS(v, (v[k] - (high[k] - one)) + small)
        UNROLLED for (int k = 0; k < 4; k++) {
            sums[0] += double_bits(high[k]) - double_bits(one);
            sums[1] += double_bits(v[k]) - double_bits(small);
        }
    }
    uint64_t lanes[2][sizeof(u64v) / 8], *totals = (uint64_t *)operands[1];
    memcpy(lanes, sums, sizeof lanes);
    totals[0] = totals[1] = 0;
    for (size_t i = 0; i < sizeof(u64v) / 8; i++)
        totals[0] += lanes[0][i], totals[1] += lanes[1][i];
    return 0;
}
