// Gives each block the scale with the least squared error, among some candidates near its plain
// scale. Values are float32 or float64, and `peaks` has each block's largest magnitude. A scale
// that is not finite is left alone.
#ifndef F8_SEARCH_H
#define F8_SEARCH_H

#include "walk.h"

// Replaces the array's plain scales. Its blocks must be whole.
void f8_search_scales(const f8_blocked_array *array, const f8_search *search, const float *peaks);

// A row for each block, of one kind or the other. It counts the items, and then has each
// candidate's error: as an estimate, or exactly, as digits that have the same sum in any order.
typedef struct {
    double *estimates;
    int64_t *tallies;
} f8_error_sums;

enum { F8_DIGITS = 4 };
static inline size_t f8_estimates_size(const f8_search *search) { return 1 + search->count; }
static inline size_t f8_tally_size(const f8_search *search) {
    return 1 + F8_DIGITS * search->count;
}

// These are for blocks that lie in several arrays. The second replaces the plain scales, and
// returns false, with only some replaced, if estimates leave a doubt.
void f8_add_errors(const f8_blocked_array *array, const f8_search *search, const float *peaks,
                   f8_error_sums sums);
int f8_pick_scales(const f8_search *search, f8_error_sums sums, float *scales, size_t count);

#endif
