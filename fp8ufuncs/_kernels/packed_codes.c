// Runs the kernels for packed codes: it packs rows, quantizes and dequantizes short blocks, and
// multiplies four-bit rows by a vector.
#include "packed_codes.h"

#include <stdlib.h>

#include "flags.h"
#include "parallel.h"
#include "runtime.h"

// The scalar target takes the codes that fill no vector, which start at a whole byte.
static void for_each_row(f8_packed_rows rows, f8_kernel_id kernel) {
    size_t bytes = rows.length * rows.bits / 8;
    if (rows.length * rows.bits % 8 == 0 && rows.codes_stride == (ptrdiff_t)rows.length &&
        rows.streams_stride == (ptrdiff_t)bytes)
        rows.length *= rows.rows, rows.rows = 1;
    const f8_target *target = f8_current_target();
    size_t whole = rows.length - rows.length % target->lanes;
    bool packs = kernel == F8_PACK_CODES;
    for (ptrdiff_t row = 0; row < (ptrdiff_t)rows.rows; row++) {
        char *operands[2];
        operands[!packs] = rows.codes + row * rows.codes_stride;
        operands[packs] = rows.streams + row * rows.streams_stride;
        target->kernels[kernel](&rows.bits, operands, whole);
        operands[!packs] += whole, operands[packs] += whole * rows.bits / 8;
        f8_scalar.kernels[kernel](&rows.bits, operands, rows.length - whole);
    }
}

void f8_pack_rows(const f8_packed_rows *rows) { for_each_row(*rows, F8_PACK_CODES); }
void f8_unpack_rows(const f8_packed_rows *rows) { for_each_row(*rows, F8_UNPACK_CODES); }

static void search_tile(const f8_short_quantizer *self, char *values, float *peaks, float *scales) {
    f8_blocked_array tile = {.axes = 1,
                             .shape = {F8_SHORT_TILE},
                             .block = {self->blocks.length},
                             .values = values,
                             .scales = scales,
                             .width = 4};
    f8_search_scales(&tile, self->search, peaks);
}

static unsigned quantize_tile(const f8_short_quantizer *self, f8_packed_run tile,
                              char *scale_bytes) {
    _Alignas(WIDEST_VECTOR) float peaks[F8_SHORT_TILE / 16], scales[F8_SHORT_TILE / 16];
    f8_kernel *const *kernels = f8_current_target()->kernels;
    size_t count = F8_SHORT_TILE / self->blocks.length;
    kernels[tile.width == 4 ? F8_MEASURE_SHORT32 : F8_MEASURE_SHORT16](
        &self->blocks, (char *const[]){tile.values, (char *)peaks}, count);
    kernels[self->choose](&self->blocks.rule, (char *const[]){(char *)peaks, (char *)scales},
                          count);
    if (self->search)
        search_tile(self, tile.values, peaks, scales);
    char *operands[] = {tile.values, (char *)scales, tile.stream, scale_bytes};
    return kernels[self->quantize](&self->blocks, operands, F8_SHORT_TILE);
}

// The kernels take only whole tiles, so the last values are copied and padded with zeros.
static unsigned quantize_last_tile(const f8_short_quantizer *self, f8_packed_run rest,
                                   char *scale_bytes) {
    _Alignas(WIDEST_VECTOR) char values[4 * F8_SHORT_TILE], stream[F8_SHORT_TILE];
    char bytes[F8_SHORT_TILE / 16];
    size_t size = rest.count * rest.width;
    memcpy(values, rest.values, size);
    memset(values + size, 0, F8_SHORT_TILE * rest.width - size);
    f8_packed_run tile = {F8_SHORT_TILE, rest.width, values, stream};
    unsigned status = quantize_tile(self, tile, bytes);
    memcpy(rest.stream, stream, rest.count * self->blocks.bits / 8);
    memcpy(scale_bytes, bytes, rest.count / self->blocks.length);
    return status;
}

static void skip(f8_packed_run *run, const f8_short_blocks *blocks, size_t count) {
    run->count -= count, run->values += count * run->width;
    run->stream += count * blocks->bits / 8;
}

unsigned f8_quantize_short(const f8_packed_run *run, const f8_short_quantizer *quantizer,
                           char *scale_bytes) {
    f8_packed_run rest = *run;
    unsigned status = 0;
    fenv_t saved;
    f8_use_default_modes(&saved);
    // With usual scales, whatever is subnormal would round to the code of zero.
    f8_flush(F8_FLUSH_OPERANDS | F8_FLUSH_RESULTS);
    for (; rest.count >= F8_SHORT_TILE && !status; skip(&rest, &quantizer->blocks, F8_SHORT_TILE)) {
        status = quantize_tile(quantizer, rest, scale_bytes);
        scale_bytes += F8_SHORT_TILE / quantizer->blocks.length;
    }
    if (rest.count && !status)
        status = quantize_last_tile(quantizer, rest, scale_bytes);
    fesetenv(&saved);
    return status;
}

unsigned f8_dequantize_short(const f8_packed_run *run, const float *scales, f8_kernel_id kernel,
                             const f8_short_blocks *blocks) {
    if (f8_range_of(scales, run->count / blocks->length, 1) != F8_USUAL_SCALES)
        return F8_UNUSUAL;
    f8_packed_run rest = *run;
    size_t whole = rest.count - rest.count % WIDEST_VECTOR;
    fenv_t saved;
    f8_use_default_modes(&saved);
    unsigned status = f8_current_target()->kernels[kernel](
        blocks, (char *const[]){rest.stream, (char *)scales, rest.values}, whole);
    skip(&rest, blocks, whole);
    scales += whole / blocks->length;
    status |= f8_scalar.kernels[kernel](
        blocks, (char *const[]){rest.stream, (char *)scales, rest.values}, rest.count);
    status |= f8_raised_status();
    fesetenv(&saved);
    return status;
}

typedef struct {
    const f8_nibble_matrix *matrix;
    const f8_target *target;
    size_t rows_at_once, room; // `room` is the floats that each thread has for those rows' scales
    float *arranged, *scales, *results;
} nibble_product;

// Puts the vector in the order that loops/scaled/nibbles.h describes.
static void arrange(const float *vector, size_t columns, size_t lanes, float *arranged) {
    size_t words = columns / 8;
    for (size_t next = 0; next < words; next += lanes)
        for (size_t code = 0; code < 8; code++)
            for (size_t lane = 0; lane < lanes; lane++) {
                size_t word = smaller(next, words - lanes) + lane;
                *arranged++ = word < next ? 0 : vector[8 * word + code];
            }
}

static unsigned multiply_rows(void *context, int thread, size_t begin, size_t end) {
    const nibble_product *self = context;
    f8_nibble_matrix part = *self->matrix;
    size_t blocks = part.columns / part.rows.length;
    char *scales = (char *)(self->scales + thread * self->room);
    fenv_t saved;
    f8_use_default_modes(&saved);
    for (size_t row = begin; row < end; row += part.rows.count) {
        part.rows.count = smaller(self->rows_at_once, end - row);
        part.decode.count = part.rows.count * blocks;
        part.decode.operands[0] = f8_contiguous((char *)part.scale_bytes + row * blocks, 1);
        part.decode.operands[1] = f8_contiguous(scales, 4);
        f8_run(&part.decode);
        char *operands[] = {(char *)part.stream + row * part.columns / 2, scales,
                            (char *)self->arranged, (char *)(self->results + row)};
        self->target->kernels[F8_DOT_NIBBLES](&part.rows, operands, part.columns);
    }
    unsigned status = f8_raised_status();
    fesetenv(&saved);
    return status;
}

int f8_dot_nibbles(const f8_nibble_matrix *matrix, const float *vector, float *results) {
    enum { SCALES_AT_ONCE = 1024, FLOATS = WIDEST_VECTOR / 4 };
    const f8_target *target = f8_current_target();
    while (matrix->columns < 2 * target->lanes)
        target = target->for_short_jobs ? target->for_short_jobs : &f8_scalar;
    size_t blocks = matrix->columns / matrix->rows.length;
    size_t rows_at_once = larger(SCALES_AT_ONCE / blocks, 1);
    // Kernels load a whole vector of scales, however few of them they use.
    size_t room = (rows_at_once * blocks / FLOATS + 2) * FLOATS;
    size_t arranged_size = matrix->columns + 8 * FLOATS;
    int threads = f8_threads_for(matrix->rows.count * matrix->columns);
    char *memory = calloc(arranged_size + threads * room + FLOATS, sizeof(float));
    if (!memory)
        return F8_OUT_OF_MEMORY;
    float *arranged = aligned_for_vectors(memory);
    arrange(vector, matrix->columns, larger(target->lanes / 4, 1), arranged);
    nibble_product self = {matrix, target, rows_at_once, room, arranged, arranged + arranged_size,
                           results};
    unsigned status = f8_parallel_for(threads, matrix->rows.count, 1, multiply_rows, &self);
    free(memory);
    return (int)status;
}
