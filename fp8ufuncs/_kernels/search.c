// Searches for each block's best scale. The choice is defined by exact sums of squared errors, so
// neither the target nor the way that the array is cut can change it. Exact sums are slow, so a
// block is first judged by estimates in float32. The exact sums are made only if an estimate is too
// near the mark, which is the error that a candidate must beat.
#include "search.h"

#include <float.h>

#include "flags.h"
#include "runtime.h"

enum { DIGIT_BITS = 26, GATHERED = 1024, IN_DOUBT = -1 };

typedef struct {
    const f8_blocked_array *array;
    const f8_search *search;
    const f8_target *target;
    f8_band band;
    size_t column, length;   // where the block starts in its lines, and its length
    const float *candidates; // the block's candidates, F8_SEARCH_BATCH floats apart
} block_of_values;

typedef struct {
    size_t line, column;
} cursor;

static float candidate(const float *candidates, int index) {
    return candidates[index * F8_SEARCH_BATCH];
}

static float from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

// Copies the block's next items, and returns their count. Zeros pad them to whole vectors.
static size_t gather(const block_of_values *block, cursor *at, char *items) {
    const f8_blocked_array *array = block->array;
    size_t count = 0, width = array->width, columns = array->shape[array->axes - 1];
    while (count < GATHERED && at->line < block->band.lines) {
        size_t run = smaller(GATHERED - count, block->length - at->column);
        size_t first = f8_line_index(array, &block->band, at->line) * columns + block->column;
        memcpy(items + count * width, array->values + (first + at->column) * width, run * width);
        count += run, at->column += run;
        if (at->column == block->length)
            *at = (cursor){at->line + 1, 0};
    }
    memset(items + count * width, 0, WIDEST_VECTOR * width);
    return count;
}

// Returns the index of the winning error. To win, an error must be below the mark by more than
// `slack`. Returns IN_DOUBT if one is within the fraction `doubt` of a mark.
static int least_error(const double *errors, int count, double slack, double doubt) {
    int best = 0;
    for (int index = 1; index < count; index++) {
        double mark = errors[best] * F8_SEARCH_MARGIN;
        if (fabs(errors[index] - mark) < mark * doubt)
            return IN_DOUBT;
        if (errors[index] + slack < mark)
            best = index;
    }
    return best;
}

static bool can_estimate(const block_of_values *block) {
    return block->array->width == 4 && block->search->rounding == F8_NEAREST_EVEN;
}

static size_t four_vectors(const block_of_values *block, size_t width) {
    return 4 * larger(block->target->lanes / width, 1);
}

// Adds to the block's row of estimates. If it cannot be estimated, a NaN leaves it in doubt.
static void add_estimates(const block_of_values *block, double *estimates) {
    const f8_search *search = block->search;
    float plain = candidate(block->candidates, 0);
    estimates[0] += (double)(block->length * block->band.lines);
    if (!(can_estimate(block) && plain >= 0x1p-100f && plain <= 0x1p100f)) {
        estimates[1] = NAN;
        return;
    }
    _Alignas(WIDEST_VECTOR) float sizes[GATHERED + WIDEST_VECTOR];
    // Multiplying by this power of two brings the scales near 1, so that the squares stay in range.
    float unit = ldexpf(1, -ilogbf(plain));
    cursor at = {0};
    for (size_t count; (count = gather(block, &at, (char *)sizes));) {
        count = rounded_up(count, four_vectors(block, 4));
        for (size_t i = 0; i < count; i++) {
            int32_t bits = bits_of(sizes[i]) & INT32_MAX;
            sizes[i] = from_bits(bits & -(bits < 0x7F800000)) * unit; // Inf and NaN become 0
        }
        for (int index = 0; index < search->count; index++) {
            f8_trial trial = {search->grid, .scale = candidate(block->candidates, index) * unit};
            char *operands[] = {(char *)sizes, (char *)(estimates + 1 + index)};
            block->target->kernels[F8_ESTIMATE_ERROR](&trial, operands, count);
        }
    }
}

static int best_in_estimates(const f8_search *search, const double *estimates) {
    // The exact sums round each square, so for very small errors they may disagree with the
    // estimates.
    double least_sure = 0x1p-40 * estimates[0];
    const double *errors = estimates + 1;
    for (int index = 0; index < search->count; index++)
        if (errors[index] && !(errors[index] >= least_sure && errors[index] <= 0x1p100))
            return IN_DOUBT;
    return least_error(errors, search->count, 0, 0x1p-17);
}

// Lowers the grid's limit until its product with the scale is finite, since a code whose value
// would pass float32's range steps toward zero.
static f8_grid grid_for(f8_grid grid, float scale) {
    while (isinf(from_bits(grid.limit) * scale))
        grid.limit -= 1u << (23 - grid.mantissa_bits);
    return grid;
}

// Adds to the block's tally, which is its row of exact sums.
static void add_to_tally(const block_of_values *block, float peak, int64_t *tally) {
    const f8_search *search = block->search;
    const int64_t digit = (int64_t)1 << DIGIT_BITS;
    // `unit` is a power of two that brings every error below 1, as `sum_errors` needs.
    double reach = 2.0 * candidate(block->candidates, 0) * from_bits(search->grid.limit);
    double unit = ldexp(1, -2 - ilogb(fmax(reach, peak)));
    bool is_float32 = block->array->width == 4;
    float narrow[GATHERED + WIDEST_VECTOR];
    _Alignas(WIDEST_VECTOR) double values[GATHERED + WIDEST_VECTOR];
    cursor at = {0};
    for (size_t count;
         (count = gather(block, &at, is_float32 ? (char *)narrow : (char *)values));) {
        tally[0] += (int64_t)count;
        count = rounded_up(count, four_vectors(block, 8));
        for (size_t i = 0; i < count; i++) {
            double value = is_float32 ? narrow[i] : values[i];
            values[i] = isfinite(value) ? value : 0;
        }
        for (int index = 0; index < search->count; index++) {
            float scale = fminf(candidate(block->candidates, index), FLT_MAX);
            f8_trial trial = {grid_for(search->grid, scale), search->rounding, is_float32, scale,
                              unit};
            int64_t sums[2], *digits = tally + 1 + F8_DIGITS * index;
            char *operands[] = {(char *)values, (char *)sums};
            block->target->kernels[F8_SUM_ERRORS](&trial, operands, count);
            digits[0] += sums[0] / digit, digits[1] += sums[0] % digit;
            digits[2] += sums[1] / digit, digits[3] += sums[1] % digit;
        }
    }
}

// Returns the number that the digits stand for. Carrying first makes the result depend only on
// their total, and not on how it was added up.
static double error_in(const int64_t *digits) {
    const int64_t digit = (int64_t)1 << DIGIT_BITS;
    int64_t carry = 0;
    double fraction = 0;
    for (int place = F8_DIGITS - 1; place > 0; place--) {
        int64_t sum = digits[place] + carry, rest = sum & (digit - 1);
        carry = (sum - rest) / digit;
        fraction = (fraction + (double)rest) / (double)digit;
    }
    return ((double)(digits[0] + carry) + fraction) / (double)digit;
}

static int best_in_tally(const f8_search *search, const int64_t *tally) {
    double errors[F8_MOST_CANDIDATES];
    for (int index = 0; index < search->count; index++)
        errors[index] = error_in(tally + 1 + F8_DIGITS * index);
    // The slack covers the rounding of each square, so the winner is truly better.
    return least_error(errors, search->count, (double)tally[0] * 0x1p-104, 0);
}

static void list_candidates(const f8_search *search, const float *scales, size_t count,
                            float *candidates) {
    _Alignas(WIDEST_VECTOR) float plain[F8_SEARCH_BATCH];
    memcpy(plain, scales, count * sizeof *plain);
    for (size_t i = count; i < rounded_up(count, WIDEST_VECTOR / 4); i++)
        plain[i] = 1;
    f8_current_target()->kernels[F8_LIST_CANDIDATES](
        search, (char *const[]){(char *)plain, (char *)candidates},
        rounded_up(count, WIDEST_VECTOR / 4));
}

// Searches as many of the next `count` blocks as fill vectors, if they are short, and writes their
// best scales. A block that it leaves, or cannot settle, gets a negative result. Returns whether it
// settled them all.
static bool search_short_blocks(const block_of_values *first, size_t count, float *results) {
    const f8_blocked_array *array = first->array;
    size_t columns = array->shape[array->axes - 1], done = 0;
    f8_search search = *first->search;
    search.length = array->block[array->axes - 1];
    if (can_estimate(first) && first->band.lines == 1 && f8_is_short(search.length)) {
        done = smaller(count, (columns - first->column) / search.length);
        done -= done % larger(first->target->lanes / 4, 1);
        size_t start = f8_line_index(array, &first->band, 0) * columns + first->column;
        char *operands[] = {array->values + 4 * start, (char *)first->candidates, (char *)results};
        first->target->kernels[F8_SEARCH_SHORT](&search, operands, done);
    }
    for (; done < count; done++)
        results[done] = IN_DOUBT;
    uint32_t signs = 0;
    for (size_t i = 0; i < count; i++)
        signs |= bits_of(results[i]);
    return signs >> 31 == 0;
}

static float search_block(const block_of_values *block, float peak) {
    double estimates[1 + F8_MOST_CANDIDATES] = {0};
    add_estimates(block, estimates);
    int best = best_in_estimates(block->search, estimates);
    if (best == IN_DOUBT) {
        int64_t tally[1 + F8_DIGITS * F8_MOST_CANDIDATES] = {0};
        add_to_tally(block, peak, tally);
        best = best_in_tally(block->search, tally);
    }
    return candidate(block->candidates, best);
}

// Adds each block's errors to whichever of `sums` is not NULL. If both are, it replaces the scales.
static void visit_blocks(const f8_blocked_array *array, const f8_search *search, const float *peaks,
                         f8_error_sums sums) {
    _Alignas(WIDEST_VECTOR) float candidates[F8_MOST_CANDIDATES * F8_SEARCH_BATCH];
    _Alignas(WIDEST_VECTOR) float found[F8_SEARCH_BATCH];
    size_t columns = array->shape[array->axes - 1], length = array->block[array->axes - 1];
    size_t blocks = (columns - 1) / length + 1;
    bool replaces = !sums.estimates && !sums.tallies;
    block_of_values block = {.array = array, .search = search, .target = f8_current_target()};
    fenv_t saved;
    f8_use_default_modes(&saved);
    for (size_t band = 0, bands = f8_band_count(array); band < bands; band++) {
        f8_find_band(array, band, &block.band);
        for (size_t first = 0; first < blocks; first += F8_SEARCH_BATCH) {
            size_t count = smaller(blocks - first, F8_SEARCH_BATCH);
            size_t index = block.band.first_scale + first;
            list_candidates(search, array->scales + index, count, candidates);
            block.column = first * length, block.candidates = candidates;
            if (replaces && search_short_blocks(&block, count, found)) {
                memcpy(array->scales + index, found, count * sizeof *found);
                continue;
            }
            for (size_t i = 0; i < count; i++, index++) {
                float *scale = array->scales + index;
                if (replaces && !signbit(found[i])) {
                    *scale = found[i];
                    continue;
                }
                if (!isfinite(*scale))
                    continue;
                block.column = (first + i) * length, block.candidates = candidates + i;
                block.length = smaller(length, columns - block.column);
                if (replaces)
                    *scale = search_block(&block, peaks[index]);
                else if (sums.estimates)
                    add_estimates(&block, sums.estimates + index * f8_estimates_size(search));
                else
                    add_to_tally(&block, peaks[index],
                                 sums.tallies + index * f8_tally_size(search));
            }
        }
    }
    fesetenv(&saved);
}

void f8_search_scales(const f8_blocked_array *array, const f8_search *search, const float *peaks) {
    visit_blocks(array, search, peaks, (f8_error_sums){0});
}

void f8_add_errors(const f8_blocked_array *array, const f8_search *search, const float *peaks,
                   f8_error_sums sums) {
    visit_blocks(array, search, peaks, sums);
}

int f8_pick_scales(const f8_search *search, f8_error_sums sums, float *scales, size_t count) {
    _Alignas(WIDEST_VECTOR) float candidates[F8_MOST_CANDIDATES * F8_SEARCH_BATCH];
    fenv_t saved;
    f8_use_default_modes(&saved);
    int best = 0;
    for (size_t i = 0; i < count && best != IN_DOUBT; i++) {
        if (i % F8_SEARCH_BATCH == 0)
            list_candidates(search, scales + i, smaller(count - i, F8_SEARCH_BATCH), candidates);
        best = sums.estimates
                   ? best_in_estimates(search, sums.estimates + i * f8_estimates_size(search))
                   : best_in_tally(search, sums.tallies + i * f8_tally_size(search));
        if (best != IN_DOUBT)
            scales[i] = candidate(candidates + i % F8_SEARCH_BATCH, best);
    }
    fesetenv(&saved);
    return best != IN_DOUBT;
}
