// Quantizes an array: measures each block's peak, chooses its scale, and encodes its values. The
// work goes by tiles, which are runs of a band's blocks that fit in the cache.
#include "scaling.h"

#include <stdlib.h>
#include <string.h>

#include "flags.h"
#include "runtime.h"

enum {
    TILE_VALUES = 32768,          // the values in a tile of one line, unless a block has more
    MOST_FETCHED_AHEAD = 1 << 19, // the values in the largest tile that is prefetched
    MOST_KEPT_IN_L2 = 1 << 20,    // in bytes
    MOST_BLOCKS = 1024,           // the most blocks in a tile
    FEWEST_FOR_A_TABLE = 512,     // the fewest items in a block that repay a table of quotients
};

// Raises the peaks of blocks of `length`, in lines of `columns` values. The last block may be
// shorter than the others.
static void measure_lines(const f8_quantizer *quantizer, size_t length, size_t lines,
                          size_t line_step, size_t width, char *values, size_t columns,
                          char *peaks) {
    f8_kernel *measure = f8_current_target()->kernels[quantizer->measure];
    size_t whole = columns / length;
    f8_blocks blocks = {length, length * width, lines, line_step,
                        .offset = 0 - quantizer->infinity};
    if (whole)
        measure(&blocks, (char *const[]){values, peaks}, whole);
    blocks.length = columns - whole * blocks.length;
    if (blocks.length)
        measure(&blocks, (char *const[]){values + whole * blocks.block_step, peaks + whole * width},
                1);
}

// Raises the peaks of a band's blocks between two columns. `begin` is the start of a block, and
// `peaks` points to that block's peak.
static void measure_columns(const f8_blocked_array *array, const f8_quantizer *quantizer,
                            const f8_band *within, size_t begin, size_t end, char *peaks) {
    size_t width = array->width, length = array->block[array->axes - 1];
    size_t bytes = array->shape[array->axes - 1] * width;
    size_t joined = f8_lines_at_once(array, within, begin, end), line = 0;
    if (joined > 1 && within->lines >= 2 * joined && length * width < WIDEST_VECTOR) {
        // Blocks narrower than a vector are slow to measure line by line. So the band is first
        // folded into `joined` lines, item by item, and those have the same peaks as the band.
        _Alignas(WIDEST_VECTOR) char partial[8 * F8_STRETCH];
        memset(partial, 0, joined * bytes);
        line = within->lines / joined * joined;
        measure_lines(quantizer, 1, line / joined, joined * bytes, width,
                      array->values + within->first[0] * bytes, joined * end, partial);
        measure_lines(quantizer, length, joined, bytes, width, partial, end, peaks);
    }
    // Lines are evenly spaced only along the last axis but one, so each run of those is a call.
    size_t run = array->axes > 2 ? within->extent[array->axes - 2] : within->lines - line;
    for (; line < within->lines; line += run)
        measure_lines(quantizer, length, run, bytes, width,
                      array->values + f8_line_index(array, within, line) * bytes + begin * width,
                      end - begin, peaks);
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
    f8_operand from = f8_contiguous(peaks, width), to = f8_contiguous(scales, 4);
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

typedef struct {
    f8_job divide, encode; // if `is_fused`, the first does the work of both
    bool is_fused, chose_powers;
    f8_stream stream;
    const char *first_code;
    f8_division division;
    f8_quotients *remembered;
} encoder;

// Returns whether the kernel may divide by moving the format's exponents. A narrow format's least
// normal value is so large that a huge scale would move it to where rounding.h can no longer count
// the steps down to zero.
static bool can_shift(const encoder *self, const f8_stretch *items) {
    if (!self->chose_powers || items->range != F8_USUAL_SCALES || items->sharing == 1)
        return false;
    size_t count = (items->count - 1) / items->sharing + 1;
    return !(self->division.encoding->narrow_sign &&
             f8_any_past((const float *)items->scales.data, count, 100, -1));
}

static unsigned encode_stretch(const f8_stretch *items, void *context) {
    encoder *self = context;
    self->divide.count = self->encode.count = items->count;
    self->divide.operands[0] = items->values;
    self->divide.operands[1] = items->scales;
    self->division.lifts = items->range == F8_TINY_SCALES;
    self->division.shifts = can_shift(self, items);
    self->division.remembered = items->range == F8_USUAL_SCALES ? self->remembered : NULL;
    if (self->is_fused) {
        self->divide.operands[2] = items->codes;
        self->division.sharing = items->sharing;
        // Whatever is subnormal by now would round to the code of zero.
        f8_flush(items->range == F8_OTHER_SCALES ? 0 : F8_FLUSH_OPERANDS | F8_FLUSH_RESULTS);
        if (items->sharing > 1)
            f8_run_sharing(&self->divide, NULL);
        else
            f8_run(&self->divide);
        f8_flush(0);
        return 0;
    }
    f8_stream stream = self->stream;
    stream.first_index += items->codes.data - self->first_code;
    self->encode.operands[1] = (f8_operand){(char *)&stream, 0, sizeof stream, F8_RANDOM_BITS};
    self->encode.operands[self->encode.inputs] = items->codes;
    f8_run(&self->divide);
    return f8_run(&self->encode);
}

// Returns the columns in a tile, which are whole blocks. A band of several lines gets the widest
// tile, because reading short pieces of lines that are far apart defeats the cache.
static size_t tile_width(const f8_blocked_array *array, const f8_band *within) {
    size_t length = array->block[array->axes - 1];
    size_t wanted = within->lines > 1 ? SIZE_MAX : TILE_VALUES;
    return length * larger(smaller(wanted / length, MOST_BLOCKS), 1);
}

// Returns how far ahead to prefetch. The next tile is fetched while this one is encoded, unless the
// two would push each other out of the quick caches.
static size_t bytes_ahead(size_t tile_values, size_t width) {
    size_t bytes = tile_values * width;
    bool fits =
        tile_values <= MOST_FETCHED_AHEAD && (bytes <= MOST_KEPT_IN_L2 || !f8_has_slow_l3());
    return fits ? larger(bytes, F8_STRETCH) : F8_STRETCH;
}

typedef struct {
    const f8_quantizer *quantizer;
    bool chooses;
    f8_stream stream;
} quantization;

// Each tile is measured, and then encoded while it is in the cache.
static void choose_and_encode(f8_walk *walk, const f8_quantizer *quantizer, f8_division *division) {
    _Alignas(WIDEST_VECTOR) char peaks[8 * MOST_BLOCKS];
    const f8_blocked_array *array = walk->array;
    size_t columns = array->shape[array->axes - 1], length = array->block[array->axes - 1];
    f8_quantizer for_kernels = *quantizer;
    for_kernels.rule.gives_factors = quantizer->rule.multiplies;
    f8_band each;
    for (size_t index = 0, count = f8_band_count(array); index < count; index++) {
        f8_find_band(array, index, &each);
        size_t width = tile_width(array, &each);
        division->ahead = bytes_ahead(smaller(width, columns) * each.lines, array->width);
        for (size_t begin = 0; begin < columns; begin += width) {
            size_t end = smaller(begin + width, columns), blocks = (end - begin - 1) / length + 1;
            memset(peaks, 0, blocks * array->width);
            measure_columns(array, quantizer, &each, begin, end, peaks);
            float *scales = array->scales + each.first_scale + begin / length;
            choose(&for_kernels, peaks, array->width, scales, blocks);
            f8_visit_columns(walk, &each, begin, end);
            if (quantizer->rule.multiplies) // the factors had only borrowed the scales' place
                choose(quantizer, peaks, array->width, scales, blocks);
        }
    }
}

// Returns how many f8_quotients would be used again and again, or 0 if making them would not pay.
static size_t tables_wanted(const f8_blocked_array *array, const f8_quantizer *quantizer) {
    size_t length = array->block[array->axes - 1];
    if (quantizer->quantize != F8_QUANTIZE_BFLOAT16 || quantizer->rule.multiplies ||
        length % WIDEST_VECTOR)
        return 0;
    f8_band first;
    f8_find_band(array, 0, &first);
    size_t blocks = (array->shape[array->axes - 1] - 1) / length + 1;
    if (first.lines > 1 && first.lines * length >= FEWEST_FOR_A_TABLE && blocks <= MOST_BLOCKS)
        return blocks;
    return length >= FEWEST_FOR_A_TABLE;
}

static unsigned quantize_part(const f8_blocked_array *array, size_t first, void *whole) {
    const quantization *task = whole;
    const f8_quantizer *quantizer = task->quantizer;
    _Alignas(WIDEST_VECTOR) char quotients[8 * F8_STRETCH];
    size_t quotient_width = larger(array->width, 4), tables = tables_wanted(array, quantizer);
    bool fuses = quantizer->quantize != F8_KERNEL_COUNT && f8_current_target()->lanes > 1;
    // If this fails, the kernel divides instead. The extra table leaves room for aligning.
    char *room = tables ? calloc(tables + 1, sizeof(f8_quotients)) : NULL;
    encoder context = {
        .divide = {fuses ? quantizer->quantize : quantizer->divide, &context.division, .inputs = 2,
                   .outputs = 1},
        .encode = quantizer->encode,
        .is_fused = fuses,
        .chose_powers = task->chooses && quantizer->rule.dropped_bits == 23,
        .stream = {task->stream.key, task->stream.first_index + first},
        .first_code = array->codes,
        .division = {quantizer->encode.parameters, F8_STRETCH, .remembered_count = tables},
        .remembered = room ? aligned_for_vectors(room) : NULL,
    };
    context.divide.operands[2] = context.encode.operands[0] =
        f8_contiguous(quotients, quotient_width);
    f8_walk walk;
    f8_start_walk(&walk, array, encode_stretch, &context, fuses);
    walk.has_factors = context.division.multiplies = quantizer->rule.multiplies;
    if (task->chooses)
        choose_and_encode(&walk, quantizer, &context.division);
    else
        f8_visit_bands(&walk);
    free(room);
    return f8_end_walk(&walk);
}

void f8_quantize(const f8_blocked_array *array, const f8_quantizer *quantizer, int chooses,
                 f8_stream stream) {
    f8_share_out(array, !chooses, quantize_part, &(quantization){quantizer, chooses, stream});
}
