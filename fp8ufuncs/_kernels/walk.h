// Walks over an array that has a scale for each block, and cuts it into pieces that kernels can
// take.
// - A line is the items along the last axis, and a column is a place in a line.
// - A band is the lines that cross the same blocks, and so share a line of scales.
// - A stretch is the contiguous items of a band that are handed to a kernel at once.
#ifndef F8_WALK_H
#define F8_WALK_H

#include <fenv.h>

#include "job.h"
#include "runtime.h"
#include "sizes.h"
#include "subnormals.h"

// A stretch of this many items keeps its scales and quotients in the L1 cache.
enum { F8_STRETCH = 2048 };
enum { F8_MAX_AXES = 64 };

// An array in C order, with at least one axis and no empty one. `block` is the shape of a block.
// Scales and peaks are in C order too.
typedef struct {
    int axes;
    size_t shape[F8_MAX_AXES], block[F8_MAX_AXES];
    char *values, *codes;
    float *scales;
    size_t width; // the bytes of a value
    bool may_start_threads;
} f8_blocked_array;

typedef struct {
    size_t first[F8_MAX_AXES], extent[F8_MAX_AXES]; // where it starts and how far it goes, by axis
    size_t lines, first_scale;
} f8_band;

// A stretch is part of one line, or several whole short lines. `sharing` items share each of its
// scales. If that is 1, it has at most F8_STRETCH items.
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
    bool has_factors; // whether the array has factors in place of scales, as in f8_scale_rule
    unsigned status;
    f8_scale_range range; // that of the scales of the columns that are being visited
    fenv_t callers_modes;
    // `copies` has a scale for each item of a stretch. These say what it was last made from.
    const float *spread_from;
    size_t spread_skipped, spread_count;
    _Alignas(WIDEST_VECTOR) char copies[4 * F8_STRETCH + WIDEST_VECTOR];
} f8_walk;

// `first` is the index of the part's first item in the whole array.
typedef unsigned f8_part_work(const f8_blocked_array *part, size_t first, void *context);

// Cuts the array into parts along its first axis, and works on them on as many threads as will pay
// and may be started. No two parts share a scale, unless `may_cut` allows cutting a block that
// spans the whole axis.
unsigned f8_share_out(const f8_blocked_array *array, bool may_cut, f8_part_work *work,
                      void *context);

size_t f8_band_count(const f8_blocked_array *array);

void f8_find_band(const f8_blocked_array *array, size_t index, f8_band *found);

// Returns the index in the whole array of a line of the band.
size_t f8_line_index(const f8_blocked_array *array, const f8_band *within, size_t line);

// Starts a walk that calls `visit` on each stretch. The thread has the default floating-point modes
// until `f8_end_walk`, which returns the status. Unless the visitor `takes_shared_scales`, every
// item gets a scale of its own.
void f8_start_walk(f8_walk *self, const f8_blocked_array *array,
                   unsigned (*visit)(const f8_stretch *, void *), void *context,
                   bool takes_shared_scales);

unsigned f8_end_walk(f8_walk *self);

// Returns how many of a band's lines to take as one stretch. If each short line had a call of its
// own, the calls would cost more than the work.
size_t f8_lines_at_once(const f8_blocked_array *array, const f8_band *within, size_t begin,
                        size_t end);

// Visits the columns from `begin`, which starts a block, to `end`, in every line of the band.
void f8_visit_columns(f8_walk *self, const f8_band *within, size_t begin, size_t end);

void f8_visit_bands(f8_walk *self);

// Starts a walk, visits the whole array, and returns the status.
unsigned f8_visit_all(const f8_blocked_array *array, unsigned (*visit)(const f8_stretch *, void *),
                      void *context, bool takes_shared_scales);

// Calls the job's kernel directly. Items that share scales are whole contiguous vectors, so they
// need none of the buffering that `f8_run` provides.
static inline unsigned f8_run_sharing(const f8_job *job, char *result) {
    char *operands[] = {job->operands[0].data, job->operands[1].data, job->operands[2].data,
                        result};
    return f8_current_target()->kernels[job->kernel](job->parameters, operands, job->count);
}

#endif
