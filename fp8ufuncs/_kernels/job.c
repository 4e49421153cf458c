// Cuts a job into pieces that a kernel can take. An operand that is strided, needs converting or
// ends in part of a vector passes through a buffer.
#include "job.h"

#include <stdlib.h>
#include <string.h>

#include "parallel.h"
#include "runtime.h"
#include "sizes.h"

enum {
    BUFFER_BYTES = 4096,    // for each operand, so that all of them stay in the L1 cache
    WIDEST_ITEM = 128,      // in bytes; a vector of such items is more than BUFFER_BYTES
    FEWEST_FOR_VECTORS = 4, // with fewer items, padding a vector costs more than it saves
    FEWEST_FOR_ALIGNING = 4096,
    CACHE_LINE = 64,
    NOT_RUN = -2,
};

// Returns the width of the operand's items as the kernel sees them, after any conversion.
static size_t kernel_width(const f8_operand *operand) {
    if (operand->conversion == F8_AS_IS)
        return operand->width;
    return operand->conversion == F8_RANDOM_BITS ? 4 : f8_converters[operand->conversion].width;
}

static bool needs_buffer(const f8_operand *operand) {
    return operand->conversion || operand->stride != (ptrdiff_t)operand->width;
}

static char *item(const f8_operand *operand, size_t index) {
    return operand->data + (ptrdiff_t)index * operand->stride;
}

// The results that a job with no output updates. It either adds to them, or keeps the highest.
typedef struct {
    uint64_t *results;
    size_t count;
    bool adds;
} reduction;

// Copies `count` items of an input, and pads them to `padded`. The padding repeats the last item,
// so it can neither add to the status nor raise a maximum.
static void fill_buffer(char *buffer, const f8_operand *input, size_t at, size_t count,
                        size_t padded) {
    if (input->stride == 0)
        count = 1;
    if (input->conversion)
        f8_converters[input->conversion].read(buffer, item(input, at), input->stride, count);
    else
        f8_copy_items(buffer, input->width, item(input, at), input->stride, input->width, count);
    if (count < padded)
        f8_pad(buffer, kernel_width(input), count, padded);
}

static void draw_bits(char *buffer, const f8_target *target, f8_stream stream, size_t at,
                      size_t count, size_t padded) {
    stream.first_index += at;
    if ((stream.first_index ^ (stream.first_index + padded)) >> 32)
        target = &f8_scalar; // the lanes of a vector share the high half of their indexes
    target->kernels[F8_DRAW_BITS](&stream, &buffer, padded);
    f8_pad(buffer, 4, count, padded);
}

// Returns how many items lie between item `at` and the next cache line. NumPy aligns arrays to only
// 16 bytes, and vectors that straddle two cache lines are slow.
static size_t items_before_alignment(const f8_operand *operand, size_t at) {
    if (needs_buffer(operand))
        return 0;
    return (0 - (uintptr_t)item(operand, at)) % CACHE_LINE / operand->width;
}

typedef struct {
    _Alignas(CACHE_LINE) char buffers[F8_MAX_OPERANDS][WIDEST_ITEM * WIDEST_VECTOR];
    size_t filled[F8_MAX_OPERANDS]; // how many items each buffer holds
} workspace;

// Calls the kernel once. If `count` is not a multiple of the lanes, every operand is buffered. An
// input with a stride of 0 never changes, so its buffer is filled again only if it is too short.
static inline unsigned run_piece(const f8_job *job, const f8_target *target, reduction into,
                                 workspace *space, size_t at, size_t count) {
    if (into.adds && count < target->lanes)
        target = &f8_scalar; // a sum would count the padding too
    size_t padded = (count + target->lanes - 1) & ~(target->lanes - 1);
    char *pointers[F8_MAX_OPERANDS];
    pointers[job->inputs] = (char *)into.results;
    for (int i = 0; i < job->inputs + job->outputs; i++) {
        const f8_operand *operand = &job->operands[i];
        bool buffered = count < padded || needs_buffer(operand);
        pointers[i] = buffered ? space->buffers[i] : item(operand, at);
        if (operand->conversion == F8_RANDOM_BITS) {
            draw_bits(pointers[i], target, *(f8_stream *)operand->data, at, count, padded);
        } else if (buffered && i < job->inputs && (operand->stride || space->filled[i] < padded)) {
            fill_buffer(pointers[i], operand, at, count, padded);
            space->filled[i] = padded;
        }
    }
    unsigned status = target->kernels[job->kernel](job->parameters, pointers, padded);
    for (int i = job->inputs; i < job->inputs + job->outputs; i++) {
        const f8_operand *output = &job->operands[i];
        if (pointers[i] == space->buffers[i])
            f8_copy_items(item(output, at), output->stride, pointers[i], output->width,
                          output->width, count);
    }
    return status;
}

// Runs the items from `at` to `end` on this thread. In a long range, a short first piece makes the
// later ones start where the widest operand is aligned.
static unsigned run_range(const f8_job *job, const f8_target *target, reduction into, size_t at,
                          size_t end) {
    const f8_operand *widest = job->operands;
    bool buffered = false;
    for (int i = 0; i < job->inputs + job->outputs; i++) {
        buffered |= needs_buffer(&job->operands[i]);
        if (kernel_width(&job->operands[i]) >= kernel_width(widest))
            widest = &job->operands[i];
    }
    size_t longest =
        buffered ? larger(BUFFER_BYTES / kernel_width(widest), target->lanes) : SIZE_MAX;
    size_t head = end - at >= FEWEST_FOR_ALIGNING ? items_before_alignment(widest, at) : 0;

    workspace space;
    memset(space.filled, 0, sizeof space.filled);
    unsigned status = 0;
    for (size_t count; at < end; at += count, head = 0) {
        count = head ? head : smaller(end - at, longest);
        if (count > target->lanes)
            count &= ~(target->lanes - 1);
        status |= run_piece(job, target, into, &space, at, count);
    }
    return status;
}

typedef struct {
    const f8_job *job;
    const f8_target *target;
    reduction parts; // each thread has `count` results of its own
} shared_job;

static unsigned run_share(void *context, int thread, size_t begin, size_t end) {
    const shared_job *shared = context;
    reduction into = shared->parts;
    if (into.results)
        into.results += thread * into.count;
    return run_range(shared->job, shared->target, into, begin, end);
}

static int threads_worth_starting(const f8_job *job) {
    size_t bytes = 0;
    for (int i = 0; i < job->inputs + job->outputs; i++) {
        if (job->operands[i].stride)
            bytes += job->operands[i].width * job->count;
        else if (i >= job->inputs)
            return 1; // every item writes to one place, and the last must win
    }
    return f8_threads_for(bytes);
}

// Runs a job whose outputs do not overwrite inputs that are still needed, on threads if they pay.
static unsigned run_disjoint(const f8_job *job, const f8_target *target, reduction into) {
    int parts = threads_worth_starting(job);
    uint64_t *partial =
        parts > 1 && into.count ? calloc(parts * into.count, sizeof *partial) : NULL;
    if (parts < 2 || (into.count && !partial))
        return run_range(job, target, into, 0, job->count);

    shared_job shared = {job, target, {partial, into.count, into.adds}};
    unsigned status = f8_parallel_for(parts, job->count, CACHE_LINE, run_share, &shared);
    for (size_t i = 0; i < parts * into.count; i++) {
        uint64_t *result = &into.results[i % into.count];
        *result = into.adds ? *result + partial[i] : *result > partial[i] ? *result : partial[i];
    }
    free(partial);
    return status;
}

// Runs the job with a private copy of one input, which an output would otherwise overwrite.
static int run_detached(f8_job job, int index) {
    f8_operand *input = &job.operands[index];
    size_t count = input->stride ? job.count : 1;
    char *copy = malloc(count * input->width);
    if (!copy)
        return F8_OUT_OF_MEMORY;
    f8_copy_items(copy, input->width, input->data, input->stride, input->width, count);
    input->data = copy;
    input->stride = input->stride ? input->width : 0;
    int result = f8_run(&job);
    free(copy);
    return result;
}

static const f8_target *target_for(size_t count) {
    const f8_target *target = count < FEWEST_FOR_VECTORS ? &f8_scalar : f8_current_target();
    return target->for_short_jobs && count < target->lanes ? target->for_short_jobs : target;
}

// Whether the scalar target takes less time for a few items than padding them would.
static bool is_quick_on_one_lane(f8_kernel_id kernel) {
    switch (kernel) {
    case F8_ENCODE_BFLOAT16:
    case F8_ENCODE_FLOAT32:
    case F8_DECODE_BFLOAT16:
    case F8_DECODE_FLOAT32:
    case F8_LOOK_UP_TOP:
    case F8_LOOK_UP_ENTRIES:
    case F8_HIGHEST_RANK: return true;
    default: return false;
    }
}

// A shortcut for short jobs, such as the rows of a slice. They need no buffers if the operands are
// contiguous and no output overlaps an input, because the last vector can then start early and redo
// some items. Returns the status, or NOT_RUN if the shortcut does not apply.
static inline int run_short(const f8_job *job, const f8_target *target, uint64_t *highest) {
    size_t count = job->count;
    int operands = job->inputs + job->outputs;
    if (count < target->lanes && is_quick_on_one_lane(job->kernel))
        target = &f8_scalar;
    if (count < target->lanes || count >= FEWEST_FOR_ALIGNING)
        return NOT_RUN;
    char *pointers[F8_MAX_OPERANDS];
    pointers[job->inputs] = (char *)highest;
    for (int i = 0; i < operands; i++) {
        const f8_operand *operand = &job->operands[i];
        if (needs_buffer(operand))
            return NOT_RUN;
        pointers[i] = operand->data;
        for (int in = 0; i >= job->inputs && in < job->inputs; in++)
            if ((uintptr_t)pointers[in] < (uintptr_t)item(operand, count) &&
                (uintptr_t)pointers[i] < (uintptr_t)item(&job->operands[in], count))
                return NOT_RUN;
    }
    f8_kernel *kernel = target->kernels[job->kernel];
    unsigned status = kernel(job->parameters, pointers, count & ~(target->lanes - 1));
    if (count & (target->lanes - 1)) {
        for (int i = 0; i < operands; i++)
            pointers[i] = item(&job->operands[i], count - target->lanes);
        status |= kernel(job->parameters, pointers, target->lanes);
    }
    return (int)status;
}

static int run_any(const f8_job *job, const f8_target *target) {
    if (job->count && job->count < target->lanes) {
        // Everything is buffered at once, so overlap is harmless.
        workspace space;
        memset(space.filled, 0, sizeof space.filled);
        return (int)run_piece(job, target, (reduction){0}, &space, 0, job->count);
    }
    for (int in = 0; in < job->inputs; in++)
        for (int out = job->inputs; out < job->inputs + job->outputs; out++)
            if (f8_clobbers(&job->operands[out], &job->operands[in], job->count))
                return run_detached(*job, in);
    return (int)run_disjoint(job, target, (reduction){0});
}

int f8_run(const f8_job *job) {
    const f8_target *target = target_for(job->count);
    int status = run_short(job, target, NULL);
    return status == NOT_RUN ? run_any(job, target) : status;
}

uint64_t f8_highest(const f8_job *job) {
    const f8_target *target = target_for(job->count);
    uint64_t highest = 0;
    if (run_short(job, target, &highest) == NOT_RUN)
        run_disjoint(job, target, (reduction){&highest, 1, false});
    return highest;
}

void f8_add_totals(const f8_job *job, uint64_t *totals, size_t count) {
    run_disjoint(job, target_for(job->count), (reduction){totals, count, true});
}

void f8_accumulate(const f8_job *job, void *totals) {
    run_range(job, target_for(job->count), (reduction){totals, 0, true}, 0, job->count);
}
