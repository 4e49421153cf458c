// Runs a kernel over arrays of any length, stride and overlap, on as many threads as will pay.
#ifndef F8_JOB_H
#define F8_JOB_H

#include "kernels.h"
#include "staging.h"

enum { F8_MAX_OPERANDS = 7, F8_OUT_OF_MEMORY = -1 };

typedef struct {
    char *data;
    ptrdiff_t stride;
    size_t width; // the bytes of an item as it is stored
    f8_conversion conversion;
} f8_operand;

static inline f8_operand f8_contiguous(void *data, size_t width) {
    return (f8_operand){data, (ptrdiff_t)width, width, F8_AS_IS};
}

// In `operands`, the inputs come first and the outputs follow.
typedef struct {
    f8_kernel_id kernel;
    const void *parameters;
    size_t count;
    int inputs, outputs;
    f8_operand operands[F8_MAX_OPERANDS];
} f8_job;

// Returns the status, or F8_OUT_OF_MEMORY with nothing written.
// The outputs are as if every input had been read first.
int f8_run(const f8_job *job);

// These three run a job that has no output. The first returns the highest result that its kernel
// finds, and the second lets its kernel add to `count` totals.
uint64_t f8_highest(const f8_job *job);
void f8_add_totals(const f8_job *job, uint64_t *totals, size_t count);
// On this thread alone, so the totals may have any type.
void f8_accumulate(const f8_job *job, void *totals);

// Returns whether writing an item of `output` may change an item of `input` that has another index.
static inline bool f8_clobbers(const f8_operand *output, const f8_operand *input, size_t count) {
    ptrdiff_t out_span = output->stride * (ptrdiff_t)(count - 1);
    ptrdiff_t in_span = input->stride * (ptrdiff_t)(count - 1);
    uintptr_t out = (uintptr_t)output->data, in = (uintptr_t)input->data;
    if (count < 2 || (out == in && out_span == in_span && in_span && output->width == input->width))
        return false;
    return out + (out_span < 0 ? out_span : 0) < in + (in_span > 0 ? in_span : 0) + input->width &&
           in + (in_span < 0 ? in_span : 0) < out + (out_span > 0 ? out_span : 0) + output->width;
}

#endif
