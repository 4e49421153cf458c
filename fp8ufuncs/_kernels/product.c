// Shares a matrix's rows among threads, for the kernels in loops/lines.h. Plain loops take the
// codes that fill no vector.
#include "product.h"

#include "flags.h"
#include "parallel.h"
#include "runtime.h"
#include "sizes.h"

enum { ROWS_AT_ONCE = 4096 }; // so that their results stay in the L1 cache while columns pass

static void add_by_rows(const f8_matrix *matrix, const f8_target *target, const float *vector,
                        float *results) {
    size_t whole = matrix->columns & ~(target->lanes - 1);
    f8_lines rows = {matrix->decoding, matrix->rows, matrix->row_stride};
    char *operands[] = {(char *)matrix->codes, (char *)vector, (char *)results};
    target->kernels[F8_DOT_LINES](&rows, operands, whole);
    for (size_t row = 0; whole < matrix->columns && row < matrix->rows; row++) {
        const char *codes = matrix->codes + (ptrdiff_t)row * matrix->row_stride;
        float sum = 0;
        for (size_t column = whole; column < matrix->columns; column++)
            sum += matrix->values[(uint8_t)codes[column]] * vector[column];
        results[row] += sum;
    }
}

static void add_by_columns(const f8_matrix *matrix, const f8_target *target, const float *vector,
                           float *results) {
    size_t whole = matrix->rows & ~(target->lanes - 1);
    f8_lines columns = {matrix->decoding, matrix->columns, matrix->column_stride};
    for (size_t row = 0; row < whole; row += ROWS_AT_ONCE) {
        char *operands[] = {(char *)matrix->codes + row, (char *)vector, (char *)(results + row)};
        target->kernels[F8_ADD_LINES](&columns, operands, smaller(whole - row, ROWS_AT_ONCE));
    }
    for (size_t column = 0; whole < matrix->rows && column < matrix->columns; column++) {
        const char *codes = matrix->codes + (ptrdiff_t)column * matrix->column_stride;
        for (size_t row = whole; row < matrix->rows; row++)
            results[row] += matrix->values[(uint8_t)codes[row]] * vector[column];
    }
}

typedef struct {
    f8_matrix matrix;
    const f8_target *target;
    const float *vector;
    float *results;
} shared_product;

static unsigned add_share(void *context, MAYBE_UNUSED int thread, size_t begin, size_t end) {
    const shared_product *shared = context;
    f8_matrix matrix = shared->matrix;
    matrix.codes += (ptrdiff_t)begin * matrix.row_stride;
    matrix.rows = end - begin;
    (matrix.column_stride == 1 ? add_by_rows : add_by_columns)(
        &matrix, shared->target, shared->vector, shared->results + begin);
    return f8_raised_status();
}

unsigned f8_add_product(const f8_matrix *matrix, const float *vector, float *results) {
    int threads = f8_threads_for(matrix->rows * matrix->columns);
    // If the columns are contiguous, each thread takes many rows: short pieces are slow to read.
    size_t fewest =
        matrix->column_stride == 1 ? 1 : larger(smaller(matrix->rows / threads, ROWS_AT_ONCE), 1);
    size_t grain = rounded_up(fewest, WIDEST_VECTOR);
    shared_product shared = {*matrix, f8_current_target(), vector, results};
    return f8_parallel_for(threads, matrix->rows, grain, add_share, &shared);
}
