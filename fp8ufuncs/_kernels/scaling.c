// A line runs along the last axis. A band is the lines that share a line of scales.
#include "scaling.h"

#include <string.h>

#include "flags.h"
#include "runtime.h"

enum {
    RUN = 2048,         // items at a time, so that their scales and quotients stay in the L1 cache
    TILE_VALUES = 8192, // of one line, measured at a time, unless a block has more
    MOST_FETCHED_AHEAD = 1 << 19, // values
    MOST_BLOCKS = 1024,           // in a tile
    WIDEST_VECTOR = 64,
    LONGEST_JOINED = 512, // of lines that are taken several at a time
};

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static size_t larger(size_t a, size_t b) { return a < b ? b : a; }

static size_t blocks_along(const f8_grid *grid, int axis) {
    return (grid->shape[axis] - 1) / grid->block[axis] + 1;
}

static size_t band_count(const f8_grid *grid) {
    size_t count = 1;
    for (int axis = 0; axis < grid->axes - 1; axis++)
        count *= blocks_along(grid, axis);
    return count;
}

typedef struct {
    size_t first[F8_MAX_AXES], extent[F8_MAX_AXES];
    size_t lines, first_scale;
} band;

static void find_band(const f8_grid *grid, size_t index, band *found) {
    found->lines = 1;
    found->first_scale = index * blocks_along(grid, grid->axes - 1);
    for (int axis = grid->axes - 2; axis >= 0; axis--) {
        size_t blocks = blocks_along(grid, axis), first = index % blocks * grid->block[axis];
        found->first[axis] = first;
        found->lines *= found->extent[axis] = smaller(grid->block[axis], grid->shape[axis] - first);
        index /= blocks;
    }
}

// The place among all lines of one of a band's.
static size_t line_index(const f8_grid *grid, const band *within, size_t line) {
    size_t index = 0, stride = 1;
    for (int axis = grid->axes - 2; axis > 0; axis--) {
        index += stride * (within->first[axis] + line % within->extent[axis]);
        line /= within->extent[axis];
        stride *= grid->shape[axis];
    }
    return grid->axes > 1 ? index + stride * (within->first[0] + line) : 0;
}

// Items of one line, or whole short ones. Where each has a scale of its own, there are at most RUN.
typedef struct {
    size_t line, column, count, sharing;
    f8_operand codes, scales, values;
} run;

typedef struct {
    const f8_grid *grid;
    unsigned (*visit)(const run *items, void *context);
    void *context;
    bool takes_shared_scales, joins_lines;
    unsigned status;
    fenv_t callers_modes;
    // What `copies` was last made from.
    const float *spread_from;
    size_t spread_skipped, spread_count;
    _Alignas(WIDEST_VECTOR) char copies[4 * RUN + WIDEST_VECTOR];
} walk;

static void start_walk(walk *self, const f8_grid *grid, unsigned (*visit)(const run *, void *),
                       void *context) {
    self->grid = grid, self->visit = visit, self->context = context;
    self->joins_lines = grid->width > 0; // a product has no values, and a result for each line
    self->takes_shared_scales = false, self->status = 0, self->spread_from = NULL;
    f8_use_default_modes(&self->callers_modes);
}

static unsigned end_walk(walk *self) {
    unsigned status = self->status | f8_raised_status();
    fesetenv(&self->callers_modes);
    return status;
}

static char *scale_of_each(walk *self, const float *scales, size_t column, size_t count) {
    size_t length = self->grid->block[self->grid->axes - 1], skipped = column % length;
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

// How many of a band's lines to take as one run. A call for each short line would cost the most.
static size_t lines_at_once(const f8_grid *grid, const band *within, size_t begin, size_t end) {
    if (grid->axes != 2 || end - begin < grid->shape[1] || grid->shape[1] > LONGEST_JOINED)
        return 1;
    return smaller(RUN / grid->shape[1], within->lines);
}

static void visit_run(walk *self, run *items, char *scales) {
    const f8_grid *grid = self->grid;
    size_t index = items->line * grid->shape[grid->axes - 1] + items->column;
    items->codes = (f8_operand){grid->codes + index, 1, 1};
    items->scales = (f8_operand){scales, 4, 4};
    items->values = (f8_operand){grid->values + index * grid->width, grid->width, grid->width};
    self->status |= self->visit(items, self->context);
}

static void visit_joined_lines(walk *self, const band *within, size_t joined) {
    size_t columns = self->grid->shape[1];
    self->spread_from = NULL;
    char *first = scale_of_each(self, self->grid->scales + within->first_scale, 0, columns);
    for (size_t line = 0; line < joined; line++)
        memmove(self->copies + 4 * line * columns, first, 4 * columns);
    for (size_t line = 0; line < within->lines; line += joined) {
        run items = {within->first[0] + line, 0, smaller(joined, within->lines - line) * columns,
                     1};
        visit_run(self, &items, self->copies);
    }
}

static void visit_columns(walk *self, const band *within, size_t begin, size_t end) {
    const f8_grid *grid = self->grid;
    size_t joined = self->joins_lines ? lines_at_once(grid, within, begin, end) : 1;
    if (joined > 1) {
        visit_joined_lines(self, within, joined);
        return;
    }
    const float *scales = grid->scales + within->first_scale;
    size_t length = grid->block[grid->axes - 1];
    bool shares =
        self->takes_shared_scales && (length % WIDEST_VECTOR == 0 || length == WIDEST_VECTOR / 2);
    size_t shared = shares ? (end - begin) / WIDEST_VECTOR * WIDEST_VECTOR : 0;
    for (size_t line = 0; line < within->lines; line++) {
        run items = {.line = line_index(grid, within, line)};
        for (items.column = begin; items.column < end; items.column += items.count) {
            items.sharing = shared && items.column == begin ? length : 1;
            items.count = items.sharing > 1 ? shared : smaller(RUN, end - items.column);
            char *first_scale = items.sharing > 1
                                    ? (char *)(scales + begin / length)
                                    : scale_of_each(self, scales, items.column, items.count);
            visit_run(self, &items, first_scale);
        }
    }
}

static unsigned visit_all(const f8_grid *grid, unsigned (*visit)(const run *, void *),
                          void *context, bool takes_shared_scales) {
    walk self;
    band each;
    start_walk(&self, grid, visit, context);
    self.takes_shared_scales = takes_shared_scales;
    for (size_t index = 0, count = band_count(grid); index < count; index++) {
        find_band(grid, index, &each);
        visit_columns(&self, &each, 0, grid->shape[grid->axes - 1]);
    }
    return end_walk(&self);
}

// `begin` is the start of a block, and `peaks` that block's.
static void measure_columns(const f8_grid *grid, const f8_quantizer *quantizer, const band *within,
                            size_t begin, size_t end, char *peaks) {
    f8_kernel *measure = f8_current_target()->kernels[quantizer->measure];
    f8_blocks blocks = {grid->block[grid->axes - 1], quantizer->infinity};
    size_t joined = lines_at_once(grid, within, begin, end), line = 0;
    if (joined > 1 && within->lines >= 2 * joined) {
        // The peaks of every `joined`th line are values too, and have the same peaks as they.
        _Alignas(WIDEST_VECTOR) char partial[8 * RUN];
        size_t bytes = end * grid->width;
        memset(partial, 0, joined * bytes);
        for (; line + joined <= within->lines; line += joined) {
            char *values = grid->values + (within->first[0] + line) * bytes;
            measure(&(f8_blocks){1, blocks.infinity}, (char *const[]){values, partial},
                    joined * end);
        }
        for (size_t each = 0; each < joined; each++)
            measure(&blocks, (char *const[]){partial + each * bytes, peaks}, end);
    }
    for (; line < within->lines; line++) {
        size_t index = line_index(grid, within, line) * grid->shape[grid->axes - 1] + begin;
        measure(&blocks, (char *const[]){grid->values + index * grid->width, peaks}, end - begin);
    }
}

void f8_measure(const f8_grid *grid, const f8_quantizer *quantizer, char *peaks) {
    band each;
    for (size_t index = 0, count = band_count(grid); index < count; index++) {
        find_band(grid, index, &each);
        measure_columns(grid, quantizer, &each, 0, grid->shape[grid->axes - 1],
                        peaks + each.first_scale * grid->width);
    }
}

static void choose(const f8_quantizer *quantizer, char *peaks, size_t width, float *scales,
                   size_t count) {
    f8_operand from = {peaks, width, width}, to = {(char *)scales, 4, 4};
    f8_run(&(f8_job){quantizer->choose, &quantizer->rule, count, 1, 1, {from, to}});
}

void f8_choose_scales(const f8_quantizer *quantizer, char *peaks, size_t width, float *scales,
                      size_t count) {
    fenv_t saved;
    f8_use_default_modes(&saved);
    for (size_t at = 0; at < count; at += RUN) // too few for other threads to be started
        choose(quantizer, peaks + at * width, width, scales + at, smaller(RUN, count - at));
    fesetenv(&saved);
}

// Items that share scales are whole vectors, which need none of a job's care.
static unsigned run_sharing(const f8_job *job, char *result) {
    char *operands[] = {job->operands[0].data, job->operands[1].data, job->operands[2].data,
                        result};
    return f8_current_target()->kernels[job->kernel](job->parameters, operands, job->count);
}

typedef struct {
    f8_job divide, encode; // the first may do the work of both
    bool is_fused;
    f8_stream stream;
    const char *first_code;
    f8_division division;
} encoder;

static unsigned encode_run(const run *items, void *context) {
    encoder *self = context;
    self->divide.count = self->encode.count = items->count;
    self->divide.operands[0] = items->values;
    self->divide.operands[1] = items->scales;
    if (self->is_fused) {
        self->divide.operands[2] = items->codes;
        self->division.sharing = items->sharing;
        if (items->sharing > 1)
            return run_sharing(&self->divide, NULL);
        return f8_run(&self->divide);
    }
    f8_stream stream = self->stream;
    stream.first_index += items->codes.data - self->first_code;
    self->encode.operands[1] = (f8_operand){(char *)&stream, 0, sizeof stream, F8_RANDOM_BITS};
    self->encode.operands[self->encode.inputs] = items->codes;
    f8_run(&self->divide);
    return f8_run(&self->encode);
}

// Whole blocks. Several lines are best read from end to end: their stride defeats the cache.
static size_t tile_width(const f8_grid *grid, const band *within) {
    size_t length = grid->block[grid->axes - 1];
    size_t wanted = within->lines > 1 ? SIZE_MAX : TILE_VALUES;
    return length * larger(smaller(wanted / length, MOST_BLOCKS), 1);
}

void f8_quantize(const f8_grid *grid, const f8_quantizer *quantizer, int chooses,
                 f8_stream stream) {
    _Alignas(WIDEST_VECTOR) char quotients[8 * RUN];
    _Alignas(WIDEST_VECTOR) char peaks[8 * MOST_BLOCKS];
    size_t quotient_width = larger(grid->width, 4);
    bool fuses = quantizer->quantize != F8_KERNEL_COUNT && f8_current_target()->lanes > 1;
    encoder context = {
        .divide = {fuses ? quantizer->quantize : quantizer->divide, &context.division, 0, 2, 1},
        .encode = quantizer->encode,
        .is_fused = fuses,
        .stream = stream,
        .first_code = grid->codes,
        .division = {quantizer->encode.parameters, RUN},
    };
    context.divide.operands[2] = context.encode.operands[0] =
        (f8_operand){quotients, quotient_width, quotient_width};
    if (!chooses) {
        visit_all(grid, encode_run, &context, fuses);
        return;
    }

    size_t columns = grid->shape[grid->axes - 1], length = grid->block[grid->axes - 1];
    walk self;
    band each;
    start_walk(&self, grid, encode_run, &context);
    self.takes_shared_scales = fuses;
    for (size_t index = 0, count = band_count(grid); index < count; index++) {
        find_band(grid, index, &each);
        size_t width = tile_width(grid, &each);
        size_t tile_values = smaller(width, columns) * each.lines;
        context.division.ahead =
            tile_values <= MOST_FETCHED_AHEAD ? larger(tile_values * grid->width, RUN) : RUN;
        for (size_t begin = 0; begin < columns; begin += width) {
            size_t end = smaller(begin + width, columns), blocks = (end - begin - 1) / length + 1;
            memset(peaks, 0, blocks * grid->width);
            measure_columns(grid, quantizer, &each, begin, end, peaks);
            choose(quantizer, peaks, grid->width, grid->scales + each.first_scale + begin / length,
                   blocks);
            visit_columns(&self, &each, begin, end);
        }
    }
    end_walk(&self);
}

typedef struct {
    f8_job job;
    char *results, *vector;
    f8_scaled scaled;
} reader;

static f8_job *job_for(const run *items, reader *self) {
    self->job.count = items->count;
    self->job.operands[0] = items->codes;
    self->job.operands[1] = items->scales;
    self->job.operands[2] = items->values;
    return &self->job;
}

static unsigned run_scaled(const run *items, reader *self, char *result) {
    f8_job *job = &self->job;
    job->parameters = &self->scaled;
    self->scaled.sharing = items->sharing;
    if (items->sharing > 1)
        return run_sharing(job, result);
    if (job->outputs)
        return f8_run(job);
    f8_accumulate(job, result);
    return 0;
}

static unsigned multiply_run(const run *items, void *context) {
    job_for(items, context);
    return run_scaled(items, context, NULL);
}

unsigned f8_dequantize(const f8_grid *grid, f8_kernel_id kernel, const f8_decoding *decoding) {
    return visit_all(grid, multiply_run, &(reader){{kernel, NULL, 0, 2, 1}, .scaled = {*decoding}},
                     true);
}

static unsigned audit_run(const run *items, void *context) {
    reader *self = context;
    f8_accumulate(job_for(items, self), self->results);
    return 0;
}

void f8_audit_codes(const f8_grid *grid, f8_kernel_id kernel, const f8_audit *audit,
                    f8_errors *errors) {
    visit_all(grid, audit_run, &(reader){{kernel, audit, 0, 3, 0}, (char *)errors}, false);
}

static unsigned dot_run(const run *items, void *context) {
    reader *self = context;
    f8_job *job = job_for(items, self);
    job->operands[2] = (f8_operand){self->vector + 4 * items->column, 4, 4};
    return run_scaled(items, self, self->results + 4 * items->line);
}

unsigned f8_dot_scaled(const f8_grid *grid, const f8_decoding *decoding, float *results) {
    f8_grid codes_alone = *grid;
    codes_alone.width = 0;
    reader context = {{F8_DOT_SCALED, NULL, 0, 3, 0}, (char *)results, grid->values, {*decoding}};
    return visit_all(&codes_alone, dot_run, &context, true);
}
