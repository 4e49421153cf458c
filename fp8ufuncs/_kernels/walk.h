// Cuts an array that has a scale for each block into stretches that kernels can take.
// A line runs along the last axis. A band is the lines that share a line of scales.
#ifndef F8_WALK_H
#define F8_WALK_H

#include <fenv.h>

#include "job.h"
#include "sizes.h"
#include "subnormals.h"

enum {
    F8_STRETCH = 2048
}; // items at a time, so that their scales and quotients stay in the L1 cache
enum { F8_MAX_AXES = 64 };

// At least one axis, none of them empty. Scales and peaks are in C order too.
typedef struct {
    int axes;
    size_t shape[F8_MAX_AXES], block[F8_MAX_AXES];
    char *values, *codes;
    float *scales;
    size_t width; // of a value
    bool may_start_threads;
} f8_blocked_array;

typedef struct {
    size_t first[F8_MAX_AXES], extent[F8_MAX_AXES];
    size_t lines, first_scale;
} f8_band;

// Items of one line, or whole short ones. Where each has a scale of its own, there are at most
// F8_STRETCH.
typedef struct {
    size_t line, column, count, sharing;
    f8_operand codes, scales, values;
    f8_scale_range range;
} f8_stretch;

typedef struct {
    const f8_blocked_array *array;
    unsigned (*visit)(const f8_stretch *items, void *context);
    void *context;
    bool takes_shared_scales, joins_lines;
    bool has_factors; // in place of scales, as in f8_scale_rule
    unsigned status;
    f8_scale_range range; // of the columns that are being visited
    fenv_t callers_modes;
    // What `copies` was last made from.
    const float *spread_from;
    size_t spread_skipped, spread_count;
    _Alignas(WIDEST_VECTOR) char copies[4 * F8_STRETCH + WIDEST_VECTOR];
} f8_walk;

// `first` is the index of the part's first item in the whole array.
typedef unsigned f8_part_work(const f8_blocked_array *part, size_t first, void *context);

// Works on parts along the first axis, on as many threads as will pay and may be started. Parts
// share no scale, unless `may_cut` lets them cut a block that spans that axis.
unsigned f8_share_out(const f8_blocked_array *array, bool may_cut, f8_part_work *work,
                      void *context);

size_t f8_band_count(const f8_blocked_array *array);

void f8_find_band(const f8_blocked_array *array, size_t index, f8_band *found);

// The place among all lines of one of a band's.
size_t f8_line_index(const f8_blocked_array *array, const f8_band *within, size_t line);

// Sets the default floating-point modes, until `f8_end_walk` gives the status.
void f8_start_walk(f8_walk *self, const f8_blocked_array *array,
                   unsigned (*visit)(const f8_stretch *, void *), void *context,
                   bool takes_shared_scales);

unsigned f8_end_walk(f8_walk *self);

// How many of a band's lines to take as one stretch. A call for each short line would cost the
// most.
size_t f8_lines_at_once(const f8_blocked_array *array, const f8_band *within, size_t begin,
                        size_t end);

void f8_visit_columns(f8_walk *self, const f8_band *within, size_t begin, size_t end);

void f8_visit_bands(f8_walk *self);

// A whole walk.
unsigned f8_visit_all(const f8_blocked_array *array, unsigned (*visit)(const f8_stretch *, void *),
                      void *context, bool takes_shared_scales);

#endif
