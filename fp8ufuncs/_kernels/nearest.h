// Finds the rows of a matrix that are nearest to each of some queries.
//
// Every row gets an estimate of its score in float32, with a bound on the error. Only a row that
// may then be among the best is scored in float64. So the result is the same on every target.
#ifndef F8_NEAREST_H
#define F8_NEAREST_H

#include "kernels.h"

// In the order of METRICS in nearest.py.
typedef enum { F8_DOT, F8_COSINE, F8_L2 } f8_metric;

// Rows that follow one another in memory, each with scales of its own.
typedef struct {
    size_t count, columns;
    int64_t first;               // the index of the first row in the whole matrix
    char *data;                  // codes, which are packed if they are narrow, or else float32
    const f8_decoding *decoding; // NULL for float32
    uint8_t infinity;            // the code of Inf, or 0 if there is none
    float *scales;
    size_t block; // the length of a block, which is at most `columns`
} f8_rows;

// A cost is the distance, or minus the similarity. Each thread has `k` costs and rows for each
// query, in a heap whose first entry is the worst. At first they are all NaN and INT64_MAX.
typedef struct {
    f8_metric metric;
    size_t count, k;
    int threads;
    const double *values, *norms;
    float *costs;
    int64_t *rows;
} f8_queries;

// Later calls must bring later rows. Returns false if memory ran out.
bool f8_find_nearest(const f8_rows *rows, const f8_queries *queries);

// The rest is for the kernels, which take a tile of rows at a time.
enum { F8_TILE_ROWS = 24, F8_TILE_ROOM = 32 }; // the second fills whole vectors of floats

// A rough reading moves the bits of each fp8 code into a float32, whose exponent it raises by
// F8_ROUGH_OFFSET. That is exact but for a power of two, unless the code is subnormal or not
// finite. It reads vectors of codes, and gives the first, the third, the second and then the fourth
// byte of their words. The last vector of a row may overlap the one before.
enum { F8_ROUGH_OFFSET = 96, F8_MOST_ROUGH_VECTORS = 255 };
#define F8_ROUGH_ZERO 0x1p-31f // what the code of zero gives; no subnormal is further off

// A reading of four-bit codes takes them as whole numbers of at most F8_LARGEST_NIBBLE in size, and
// the query as signed bytes. For each vector of codes, the query has a vector for their low
// nibbles, one for the high nibbles, and a vector of words: each word's items times
// F8_LARGEST_NIBBLE, summed.
enum { F8_LARGEST_NIBBLE = 15 };

// What a reading measures, where it would otherwise give a bound. Each includes the one before it.
typedef enum { F8_BOUNDS, F8_SQUARES, F8_SUBNORMALS } f8_care;

typedef struct {
    float dots[F8_TILE_ROOM];
    float squares[F8_TILE_ROOM]; // the squared length of the row as it was read
    float errors[F8_TILE_ROOM];  // the most that the squared length of its errors can be, or NaN
} f8_row_sums;

typedef struct {
    size_t rows;
    size_t block; // 16 or 32 if the kernel is to apply scales, and otherwise 0
    float unit;   // a factor of those scales, or for four-bit codes of the query's bytes
    float peak;   // the largest magnitude that the reading of a code gives
    f8_care care;
    bool has_slow_l3;
    uint8_t mantissa_bits, infinity;
    uint8_t raised_nibbles[16], squared_nibbles[16]; // the first are F8_LARGEST_NIBBLE too large
} f8_tile;

// A row cannot be among the best for a query of length 1 if their dot product has a margin below 0:
//     margin = dot * factor + slack - reach * bar - square * curvature
// The last factor of each product belongs to the query. A NaN rules nothing out.
typedef struct {
    float factor[F8_TILE_ROWS], slack[F8_TILE_ROWS], reach[F8_TILE_ROWS], square[F8_TILE_ROWS];
} f8_row_terms;

// A panel has a query in each lane of one or two vectors, and those vectors for each column.
typedef struct {
    const f8_row_terms *terms;
    const float *bars, *curvatures;
    int vectors;
} f8_panel;

#endif
