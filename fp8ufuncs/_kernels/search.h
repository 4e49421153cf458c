// Gives each block the scale with the least squared error, among some candidates near its plain
// scale, which is the one that its peak gives. Values are float32 or float64, and `peaks` has each
// block's peak. A scale that is not finite is left alone.
#ifndef F8_SEARCH_H
#define F8_SEARCH_H

#include "walk.h"

// Replaces the array's plain scales with the best ones. No block may continue in another array.
void f8_search_scales(const f8_blocked_array *array, const f8_search *search, const float *peaks);

// The errors so far, with a row for each block. Only one of the two pointers is set. A row has the
// count of the items, and then each candidate's error. An estimate is one double. A tally is exact:
// it has F8_DIGITS integers for each error, which have the same sums in any order.
typedef struct {
    double *estimates;
    int64_t *tallies;
} f8_error_sums;

enum { F8_DIGITS = 4 };
static inline size_t f8_estimates_size(const f8_search *search) { return 1 + search->count; }
static inline size_t f8_tally_size(const f8_search *search) {
    return 1 + F8_DIGITS * search->count;
}

// These are for blocks that are spread over several arrays. Call the first on each array. The
// second then replaces the plain scales. If estimates leave a doubt, it returns false with only
// some replaced, and tallies are needed.
void f8_add_errors(const f8_blocked_array *array, const f8_search *search, const float *peaks,
                   f8_error_sums sums);
int f8_pick_scales(const f8_search *search, f8_error_sums sums, float *scales, size_t count);

#endif
