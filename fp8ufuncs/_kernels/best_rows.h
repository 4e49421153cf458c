// Works out the exact cost of a row for a query, and keeps the heap of the best rows so far. See
// nearest.h.
#ifndef F8_BEST_ROWS_H
#define F8_BEST_ROWS_H

#include <math.h>

#include "nearest.h"

// Defines a sum whose additions come in a fixed order, so that every CPU gives the same result. The
// order lets compilers use vectors.
#define DEFINE_SUM(name, term)                                                                     \
    static double name(const float *row, MAYBE_UNUSED const double *query, size_t count) {         \
        double sums[8] = {0};                                                                      \
        size_t whole = count - count % 8;                                                          \
        for (size_t start = 0; start < whole; start += 8)                                          \
            for (size_t lane = 0, i = start; lane < 8; lane++, i++)                                \
                sums[lane] += term;                                                                \
        for (size_t i = whole; i < count; i++)                                                     \
            sums[0] += term;                                                                       \
        return ((sums[0] + sums[1]) + (sums[2] + sums[3])) +                                       \
               ((sums[4] + sums[5]) + (sums[6] + sums[7]));                                        \
    }
DEFINE_SUM(sum_of_products, row[i] * query[i])
DEFINE_SUM(sum_of_squares, (double)row[i] * row[i])
DEFINE_SUM(squared_distance, (row[i] - query[i]) * (row[i] - query[i]))

static float cost_of(const f8_queries *queries, size_t query, const float *row, size_t columns) {
    const double *values = queries->values + query * columns;
    if (queries->metric == F8_L2)
        return (float)squared_distance(row, values, columns);
    double dot = sum_of_products(row, values, columns);
    if (queries->metric == F8_DOT || dot == 0)
        return (float)-dot;
    return (float)(-dot / (sqrt(sum_of_squares(row, values, columns)) * queries->norms[query]));
}

typedef struct {
    float *costs;
    int64_t *rows;
    size_t size;
} row_heap;

static row_heap heap_of(const f8_queries *queries, int thread, size_t query) {
    size_t start = (thread * queries->count + query) * queries->k;
    return (row_heap){queries->costs + start, queries->rows + start, queries->k};
}

// Returns whether the heap's entry at `place` is worse than the given row. NaN is the worst cost,
// and of two equal costs the later row is worse.
static bool is_worse(row_heap heap, size_t place, float cost, int64_t row) {
    float own = heap.costs[place];
    if (own == cost || (isnan(own) && isnan(cost)))
        return heap.rows[place] > row;
    return own > cost || isnan(own);
}

// Puts the row in the heap in place of the worst, if it is better. Returns whether it did.
static bool offer(row_heap heap, float cost, int64_t row) {
    if (!is_worse(heap, 0, cost, row))
        return false;
    size_t place = 0;
    for (size_t child; (child = 2 * place + 1) < heap.size; place = child) {
        child +=
            child + 1 < heap.size && is_worse(heap, child + 1, heap.costs[child], heap.rows[child]);
        if (!is_worse(heap, child, cost, row))
            break;
        heap.costs[place] = heap.costs[child], heap.rows[place] = heap.rows[child];
    }
    heap.costs[place] = cost, heap.rows[place] = row;
    return true;
}

#endif
