// Reads codes that have a scale for each block: to write their values, to audit them against the
// originals, or to multiply them by a vector. scaling.h declares these functions.
#include "scaling.h"

#include "runtime.h"

typedef struct {
    f8_job job;
    f8_audit parameters; // most kernels read only its first field
    bool may_lift;
    char *results;
} reader;

static unsigned read_stretch(const f8_stretch *items, void *context) {
    reader *self = context;
    f8_job *job = &self->job;
    job->parameters = &self->parameters, job->count = items->count;
    job->operands[0] = items->codes;
    job->operands[1] = items->scales;
    job->operands[2] = items->values;
    f8_scaled *scaled = &self->parameters.scaled;
    scaled->sharing = items->sharing;
    scaled->lifts = self->may_lift && items->range == F8_TINY_SCALES;
    if (scaled->lifts)
        f8_flush(F8_FLUSH_RESULTS);
    unsigned status = 0;
    if (items->sharing > 1)
        status = f8_run_sharing(job, self->results);
    else if (job->outputs)
        status = f8_run(job);
    else
        f8_accumulate(job, self->results);
    if (scaled->lifts)
        f8_flush(0);
    return status;
}

// Lifting needs results to be flushed, which would change them in float64. It also needs a fused
// multiply-add, which may be slow on the scalar target.
static bool may_lift(const f8_blocked_array *array) {
    return array->width < 8 && f8_current_target()->lanes > 1;
}

unsigned f8_dequantize(const f8_blocked_array *array, f8_kernel_id kernel,
                       const f8_decoding *decoding) {
    reader context = {.job = {kernel, .inputs = 2, .outputs = 1},
                      .parameters.scaled.decoding = *decoding,
                      .may_lift = may_lift(array)};
    return f8_visit_all(array, read_stretch, &context, true);
}

void f8_audit_codes(const f8_blocked_array *array, f8_kernel_id kernel, const f8_audit *audit,
                    f8_errors *errors) {
    reader context = {{kernel, .inputs = 3}, *audit, may_lift(array), (char *)errors};
    f8_visit_all(array, read_stretch, &context, true);
}

typedef struct {
    char *vector;
    float *results;
    f8_scaled_lines waiting; // lines that are gathered for one call, each from its first column
    size_t waiting_columns;
} multiplier;

static void multiply_waiting_lines(multiplier *self) {
    f8_current_target()->kernels[F8_DOT_SCALED_LINES](&self->waiting, &self->vector,
                                                      self->waiting_columns);
    self->waiting.count = 0;
}

static unsigned dot_stretch(const f8_stretch *items, void *context) {
    multiplier *self = context;
    f8_scaled_lines *lines = &self->waiting;
    if (items->sharing == 1) {
        f8_operand vector = f8_contiguous(self->vector + 4 * items->column, 4);
        f8_job job = {F8_DOT_SCALED,
                      &lines->scaled,
                      items->count,
                      3,
                      0,
                      {items->codes, items->scales, vector}};
        f8_accumulate(&job, self->results + items->line);
        return 0;
    }
    lines->scaled.sharing = items->sharing, self->waiting_columns = items->count;
    lines->codes[lines->count] = items->codes.data;
    lines->scales[lines->count] = items->scales.data;
    lines->results[lines->count] = self->results + items->line;
    if (++lines->count == F8_MOST_SCALED_LINES)
        multiply_waiting_lines(self);
    return 0;
}

static unsigned dot_part(const f8_blocked_array *codes, size_t first, void *whole) {
    multiplier context = *(multiplier *)whole;
    context.results += first / codes->shape[codes->axes - 1];
    f8_walk self;
    f8_start_walk(&self, codes, dot_stretch, &context, true);
    f8_visit_bands(&self);
    multiply_waiting_lines(&context);
    return f8_end_walk(&self);
}

unsigned f8_dot_scaled(const f8_blocked_array *array, const f8_decoding *decoding, float *results) {
    f8_blocked_array codes_alone = *array;
    codes_alone.width = 0;
    // A single line has one result, so it stays whole.
    codes_alone.may_start_threads &= array->axes > 1;
    return f8_share_out(
        &codes_alone, true, dot_part,
        &(multiplier){array->values, results, .waiting.scaled.decoding = *decoding});
}

typedef struct {
    f8_weighted parameters;
    const float *weights;
    float *results;
} adder;

static unsigned add_stretch(const f8_stretch *items, void *context) {
    adder *self = context;
    self->parameters.scaled.sharing = items->sharing;
    self->parameters.weight = self->weights[items->line];
    f8_operand sums = f8_contiguous(self->results + items->column, 4);
    f8_job job = {F8_ADD_SCALED,
                  &self->parameters,
                  items->count,
                  3,
                  1,
                  {items->codes, items->scales, sums, sums}};
    return items->sharing > 1 ? f8_run_sharing(&job, sums.data) : (unsigned)f8_run(&job);
}

unsigned f8_add_scaled(const f8_blocked_array *array, const f8_decoding *decoding, float *results) {
    f8_blocked_array codes_alone = *array;
    codes_alone.width = 0;
    adder context = {.parameters.scaled.decoding = *decoding,
                     .weights = (const float *)array->values,
                     .results = results};
    return f8_visit_all(&codes_alone, add_stretch, &context, true);
}
