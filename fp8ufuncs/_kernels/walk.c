// Cuts an array into bands and stretches, and gives each stretch its scales. See walk.h.
#include "walk.h"

#include <string.h>

#include "flags.h"
#include "parallel.h"
#include "runtime.h"

enum { LONGEST_JOINED = 512 }; // lines of up to this many items are taken several at a time

static size_t blocks_along(const f8_blocked_array *array, int axis) {
    return (array->shape[axis] - 1) / array->block[axis] + 1;
}

typedef struct {
    const f8_blocked_array *array;
    // How many items in each step along the first axis, and scales in each block.
    size_t items, scales;
    f8_part_work *work;
    void *context;
} shared_array;

static unsigned work_on_part(void *context, MAYBE_UNUSED int thread, size_t begin, size_t end) {
    const shared_array *shared = context;
    f8_blocked_array part = *shared->array;
    size_t first = begin * shared->items;
    part.shape[0] = end - begin;
    part.values += first * part.width, part.codes += first;
    part.scales += begin / part.block[0] * shared->scales;
    return shared->work(&part, first, shared->context);
}

unsigned f8_share_out(const f8_blocked_array *array, bool may_cut, f8_part_work *work,
                      void *context) {
    if (!array->may_start_threads)
        return work(array, 0, context);
    shared_array shared = {array, 1, 1, work, context};
    for (int axis = 1; axis < array->axes; axis++)
        shared.items *= array->shape[axis], shared.scales *= blocks_along(array, axis);
    size_t length = array->shape[0];
    size_t grain = may_cut && array->block[0] >= length ? WIDEST_VECTOR : array->block[0];
    int threads = f8_threads_for(length * shared.items * (1 + array->width));
    return f8_parallel_for(threads, length, grain, work_on_part, &shared);
}

size_t f8_band_count(const f8_blocked_array *array) {
    size_t count = 1;
    for (int axis = 0; axis < array->axes - 1; axis++)
        count *= blocks_along(array, axis);
    return count;
}

void f8_find_band(const f8_blocked_array *array, size_t index, f8_band *found) {
    found->lines = 1;
    found->first_scale = index * blocks_along(array, array->axes - 1);
    for (int axis = array->axes - 2; axis >= 0; axis--) {
        size_t blocks = blocks_along(array, axis), first = index % blocks * array->block[axis];
        found->first[axis] = first;
        found->lines *= found->extent[axis] =
            smaller(array->block[axis], array->shape[axis] - first);
        index /= blocks;
    }
}

size_t f8_line_index(const f8_blocked_array *array, const f8_band *within, size_t line) {
    size_t index = 0, stride = 1;
    for (int axis = array->axes - 2; axis > 0; axis--) {
        index += stride * (within->first[axis] + line % within->extent[axis]);
        line /= within->extent[axis];
        stride *= array->shape[axis];
    }
    return array->axes > 1 ? index + stride * (within->first[0] + line) : 0;
}

void f8_start_walk(f8_walk *self, const f8_blocked_array *array,
                   unsigned (*visit)(const f8_stretch *, void *), void *context,
                   bool takes_shared_scales) {
    self->array = array, self->visit = visit, self->context = context;
    self->joins_lines = array->width > 0; // a product has width 0, and keeps its lines apart
    self->has_factors = false;
    self->takes_shared_scales = takes_shared_scales, self->status = 0,
    self->range = F8_OTHER_SCALES, self->spread_from = NULL;
    f8_use_default_modes(&self->callers_modes);
}

unsigned f8_end_walk(f8_walk *self) {
    unsigned status = self->status | f8_raised_status();
    fesetenv(&self->callers_modes);
    return status;
}

// Returns a scale for each of `count` items, from `column` on. The copies are made again only if
// they differ from the last ones, as the lines of a band all have the same.
static char *scale_of_each(f8_walk *self, const float *scales, size_t column, size_t count) {
    size_t length = self->array->block[self->array->axes - 1], skipped = column % length;
    scales += column / length;
    if (length == 1)
        return (char *)scales;
    if (skipped + count <= length)
        skipped = length - count; // within one block, the place makes no difference
    if (scales != self->spread_from || skipped != self->spread_skipped ||
        count != self->spread_count) {
        char *operands[] = {(char *)scales, self->copies};
        f8_current_target()->kernels[F8_SPREAD](&(f8_spreading){length, skipped}, operands, count);
        self->spread_from = scales, self->spread_skipped = skipped, self->spread_count = count;
    }
    return self->copies;
}

size_t f8_lines_at_once(const f8_blocked_array *array, const f8_band *within, size_t begin,
                        size_t end) {
    if (array->axes != 2 || end - begin < array->shape[1] || array->shape[1] > LONGEST_JOINED)
        return 1;
    return smaller(F8_STRETCH / array->shape[1], within->lines);
}

static void visit_stretch(f8_walk *self, f8_stretch *items, char *scales) {
    const f8_blocked_array *array = self->array;
    size_t index = items->line * array->shape[array->axes - 1] + items->column;
    items->codes = f8_contiguous(array->codes + index, 1);
    items->scales = f8_contiguous(scales, 4);
    items->values = f8_contiguous(array->values + index * array->width, array->width);
    items->range = self->range;
    self->status |= self->visit(items, self->context);
}

// Visits `joined` whole lines at a time, with the band's scales repeated for each line.
static void visit_joined_lines(f8_walk *self, const f8_band *within, size_t joined) {
    size_t columns = self->array->shape[1];
    self->spread_from = NULL;
    char *first = scale_of_each(self, self->array->scales + within->first_scale, 0, columns);
    for (size_t line = 0; line < joined; line++)
        memmove(self->copies + 4 * line * columns, first, 4 * columns);
    for (size_t line = 0; line < within->lines; line += joined) {
        f8_stretch items = {.line = within->first[0] + line,
                            .count = smaller(joined, within->lines - line) * columns,
                            .sharing = 1};
        visit_stretch(self, &items, self->copies);
    }
}

void f8_visit_columns(f8_walk *self, const f8_band *within, size_t begin, size_t end) {
    const f8_blocked_array *array = self->array;
    const float *scales = array->scales + within->first_scale;
    size_t length = array->block[array->axes - 1];
    size_t blocks = (end - begin - 1) / length + 1;
    if (self->has_factors)
        self->range = f8_range_of(scales + begin / length, blocks, -1);
    else if (array->width) // a product lifts its scales beforehand
        self->range = f8_range_of(scales + begin / length, blocks, 1);
    size_t joined = self->joins_lines ? f8_lines_at_once(array, within, begin, end) : 1;
    if (joined > 1) {
        visit_joined_lines(self, within, joined);
        return;
    }
    // Kernels can share scales in whole vectors, if a block is half a vector or a number of whole
    // ones. Each item after those gets a copy of its scale.
    bool shares =
        self->takes_shared_scales && (length % WIDEST_VECTOR == 0 || length == WIDEST_VECTOR / 2);
    size_t shared = shares ? (end - begin) / WIDEST_VECTOR * WIDEST_VECTOR : 0;
    for (size_t line = 0; line < within->lines; line++) {
        f8_stretch items = {.line = f8_line_index(array, within, line)};
        for (items.column = begin; items.column < end; items.column += items.count) {
            items.sharing = shared && items.column == begin ? length : 1;
            items.count = items.sharing > 1 ? shared : smaller(F8_STRETCH, end - items.column);
            char *first_scale = items.sharing > 1
                                    ? (char *)(scales + begin / length)
                                    : scale_of_each(self, scales, items.column, items.count);
            visit_stretch(self, &items, first_scale);
        }
    }
}

void f8_visit_bands(f8_walk *self) {
    f8_band each;
    for (size_t index = 0, count = f8_band_count(self->array); index < count; index++) {
        f8_find_band(self->array, index, &each);
        f8_visit_columns(self, &each, 0, self->array->shape[self->array->axes - 1]);
    }
}

unsigned f8_visit_all(const f8_blocked_array *array, unsigned (*visit)(const f8_stretch *, void *),
                      void *context, bool takes_shared_scales) {
    f8_walk self;
    f8_start_walk(&self, array, visit, context, takes_shared_scales);
    f8_visit_bands(&self);
    return f8_end_walk(&self);
}
