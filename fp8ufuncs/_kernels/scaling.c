#include "scaling.h"

#include <string.h>

#include "flags.h"
#include "runtime.h"

enum {
    TILE_VALUES = 8192,           // of one line, measured at a time, unless a block has more
    MOST_FETCHED_AHEAD = 1 << 19, // values
    MOST_BLOCKS = 1024,           // in a tile
};

// `begin` is the start of a block, and `peaks` that block's.
static void measure_columns(const f8_blocked_array *array, const f8_quantizer *quantizer,
                            const f8_band *within, size_t begin, size_t end, char *peaks) {
    f8_kernel *measure = f8_current_target()->kernels[quantizer->measure];
    f8_blocks blocks = {array->block[array->axes - 1], quantizer->infinity};
    size_t joined = f8_lines_at_once(array, within, begin, end), line = 0;
    if (joined > 1 && within->lines >= 2 * joined) {
        // The peaks of every `joined`th line are values too, and have the same peaks as they.
        _Alignas(WIDEST_VECTOR) char partial[8 * F8_STRETCH];
        size_t bytes = end * array->width;
        memset(partial, 0, joined * bytes);
        for (; line + joined <= within->lines; line += joined) {
            char *values = array->values + (within->first[0] + line) * bytes;
            measure(&(f8_blocks){1, blocks.infinity}, (char *const[]){values, partial},
                    joined * end);
        }
        for (size_t each = 0; each < joined; each++)
            measure(&blocks, (char *const[]){partial + each * bytes, peaks}, end);
    }
    for (; line < within->lines; line++) {
        size_t index = f8_line_index(array, within, line) * array->shape[array->axes - 1] + begin;
        measure(&blocks, (char *const[]){array->values + index * array->width, peaks}, end - begin);
    }
}

void f8_measure(const f8_blocked_array *array, const f8_quantizer *quantizer, char *peaks) {
    f8_band each;
    for (size_t index = 0, count = f8_band_count(array); index < count; index++) {
        f8_find_band(array, index, &each);
        measure_columns(array, quantizer, &each, 0, array->shape[array->axes - 1],
                        peaks + each.first_scale * array->width);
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
    for (size_t at = 0; at < count; at += F8_STRETCH) // too few for other threads to be started
        choose(quantizer, peaks + at * width, width, scales + at, smaller(F8_STRETCH, count - at));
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

static unsigned encode_stretch(const f8_stretch *items, void *context) {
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
static size_t tile_width(const f8_blocked_array *array, const f8_band *within) {
    size_t length = array->block[array->axes - 1];
    size_t wanted = within->lines > 1 ? SIZE_MAX : TILE_VALUES;
    return length * larger(smaller(wanted / length, MOST_BLOCKS), 1);
}

void f8_quantize(const f8_blocked_array *array, const f8_quantizer *quantizer, int chooses,
                 f8_stream stream) {
    _Alignas(WIDEST_VECTOR) char quotients[8 * F8_STRETCH];
    _Alignas(WIDEST_VECTOR) char peaks[8 * MOST_BLOCKS];
    size_t quotient_width = larger(array->width, 4);
    bool fuses = quantizer->quantize != F8_KERNEL_COUNT && f8_current_target()->lanes > 1;
    encoder context = {
        .divide = {fuses ? quantizer->quantize : quantizer->divide, &context.division, 0, 2, 1},
        .encode = quantizer->encode,
        .is_fused = fuses,
        .stream = stream,
        .first_code = array->codes,
        .division = {quantizer->encode.parameters, F8_STRETCH},
    };
    context.divide.operands[2] = context.encode.operands[0] =
        (f8_operand){quotients, quotient_width, quotient_width};
    if (!chooses) {
        f8_visit_all(array, encode_stretch, &context, fuses);
        return;
    }

    size_t columns = array->shape[array->axes - 1], length = array->block[array->axes - 1];
    f8_walk self;
    f8_band each;
    f8_start_walk(&self, array, encode_stretch, &context);
    self.takes_shared_scales = fuses;
    for (size_t index = 0, count = f8_band_count(array); index < count; index++) {
        f8_find_band(array, index, &each);
        size_t width = tile_width(array, &each);
        size_t tile_values = smaller(width, columns) * each.lines;
        context.division.ahead = tile_values <= MOST_FETCHED_AHEAD
                                     ? larger(tile_values * array->width, F8_STRETCH)
                                     : F8_STRETCH;
        for (size_t begin = 0; begin < columns; begin += width) {
            size_t end = smaller(begin + width, columns), blocks = (end - begin - 1) / length + 1;
            memset(peaks, 0, blocks * array->width);
            measure_columns(array, quantizer, &each, begin, end, peaks);
            choose(quantizer, peaks, array->width,
                   array->scales + each.first_scale + begin / length, blocks);
            f8_visit_columns(&self, &each, begin, end);
        }
    }
    f8_end_walk(&self);
}

typedef struct {
    f8_job job;
    char *results, *vector;
    f8_scaled scaled;
} reader;

static f8_job *job_for(const f8_stretch *items, reader *self) {
    self->job.count = items->count;
    self->job.operands[0] = items->codes;
    self->job.operands[1] = items->scales;
    self->job.operands[2] = items->values;
    return &self->job;
}

static unsigned run_scaled(const f8_stretch *items, reader *self, char *result) {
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

static unsigned multiply_stretch(const f8_stretch *items, void *context) {
    job_for(items, context);
    return run_scaled(items, context, NULL);
}

unsigned f8_dequantize(const f8_blocked_array *array, f8_kernel_id kernel,
                       const f8_decoding *decoding) {
    return f8_visit_all(array, multiply_stretch,
                        &(reader){{kernel, NULL, 0, 2, 1}, .scaled = {*decoding}}, true);
}

static unsigned audit_stretch(const f8_stretch *items, void *context) {
    reader *self = context;
    f8_accumulate(job_for(items, self), self->results);
    return 0;
}

void f8_audit_codes(const f8_blocked_array *array, f8_kernel_id kernel, const f8_audit *audit,
                    f8_errors *errors) {
    f8_visit_all(array, audit_stretch, &(reader){{kernel, audit, 0, 3, 0}, (char *)errors}, false);
}

static unsigned dot_stretch(const f8_stretch *items, void *context) {
    reader *self = context;
    f8_job *job = job_for(items, self);
    job->operands[2] = (f8_operand){self->vector + 4 * items->column, 4, 4};
    return run_scaled(items, self, self->results + 4 * items->line);
}

unsigned f8_dot_scaled(const f8_blocked_array *array, const f8_decoding *decoding, float *results) {
    f8_blocked_array codes_alone = *array;
    codes_alone.width = 0;
    reader context = {{F8_DOT_SCALED, NULL, 0, 3, 0}, (char *)results, array->values, {*decoding}};
    return f8_visit_all(&codes_alone, dot_stretch, &context, true);
}
