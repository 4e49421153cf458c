// Finds the rows of a matrix that are nearest to each of some queries.
//
// Every row is first screened: it gets an estimate of its score in float32, with a bound on the
// error. Only a row that may still be among the best is then scored in float64. So the result is
// the same on every target.
//
// A reading is a way of turning a row into numbers for that estimate. The exact reading decodes it,
// and two quicker ones, described below, work on the codes. readings.h chooses among them.
#ifndef F8_NEAREST_H
#define F8_NEAREST_H

#include "kernels.h"

// In the order of METRICS in nearest.py.
typedef enum { F8_DOT, F8_COSINE, F8_L2 } f8_metric;

// Rows that follow one another in memory, each with scales of its own.
typedef struct {
    size_t count, columns;
    int64_t first;               // the index of the first row in the whole matrix
    char *data;                  // codes, which are packed if they are narrow, or float32 values
    const f8_decoding *decoding; // NULL for float32
    uint8_t infinity;            // the code of Inf, or 0 if there is none
    float *scales;
    size_t block; // the length of a block, which is at most `columns`
} f8_rows;

// The queries, and the best rows for each so far. A cost is the distance, or minus the similarity,
// so lower is better. For each query, each thread has `k` costs and rows, in a heap whose first
// entry is the worst. At first the costs are all NaN, and the rows INT64_MAX.
typedef struct {
    f8_metric metric;
    size_t count, k;
    int threads;
    const double *values, *norms;
    float *costs;
    int64_t *rows;
} f8_queries;

// Offers the rows to the queries' heaps. Each call must bring rows that come after those of the
// call before. Returns false if memory ran out.
bool f8_find_nearest(const f8_rows *rows, const f8_queries *queries);

// The rest of this file is for the kernels, which take a tile of F8_TILE_ROWS rows at a time.
// F8_TILE_ROOM rounds that up to whole vectors of floats.
enum { F8_TILE_ROWS = 24, F8_TILE_ROOM = 32 };

// A rough reading moves the bits of each fp8 code into a float32, and raises the exponent field by
// F8_ROUGH_OFFSET. The result is the code's value times a fixed power of two, unless the code is
// zero, subnormal or not finite. Each vector of codes gives four vectors of floats: from the first,
// the third, the second and then the fourth byte of its words. The last vector of a row may overlap
// the one before.
enum { F8_ROUGH_OFFSET = 96, F8_MOST_ROUGH_VECTORS = 255 };
// This is what the code of zero gives. No subnormal is misread by more.
#define F8_ROUGH_ZERO 0x1p-31f

// A reading of four-bit codes takes them as whole numbers of at most F8_LARGEST_NIBBLE in size, and
// rounds the query to signed bytes. The numbers are raised by F8_LARGEST_NIBBLE, since the
// instruction that multiplies bytes needs one side to be unsigned. For each vector of codes, the
// query has a vector for their low nibbles, one for their high nibbles, and a vector of words that
// undoes the raising: for each word of codes, F8_LARGEST_NIBBLE times the sum of its items.
enum { F8_LARGEST_NIBBLE = 15 };

// How much a reading measures. With F8_BOUNDS, it assumes the worst of a row's length and errors.
// F8_SQUARES measures the length, and F8_SUBNORMALS also counts the codes that are misread. More
// care is slower, but rules out more rows.
typedef enum { F8_BOUNDS, F8_SQUARES, F8_SUBNORMALS } f8_care;

// What a reading finds for each row of a tile.
typedef struct {
    float dots[F8_TILE_ROOM];
    float squares[F8_TILE_ROOM]; // the squared length of the row as it was read
    float errors[F8_TILE_ROOM];  // the most that the squared length of its errors can be, or NaN
} f8_row_sums;

// The parameters of the kernels that read a tile.
typedef struct {
    size_t rows;
    size_t block; // 16 or 32 if the kernel is to apply scales, and otherwise 0
    float unit; // multiplies those scales; for four-bit codes, it is the step of the query's bytes
    float peak; // the largest magnitude that the reading of a code gives
    f8_care care;
    bool has_slow_l3;
    uint8_t mantissa_bits, infinity;
    // Each four-bit code's whole number plus F8_LARGEST_NIBBLE, and the square of that whole
    // number.
    uint8_t raised_nibbles[16], squared_nibbles[16];
} f8_tile;

// A row is ruled out for a query, which has been scaled to length 1, if its margin is below 0:
//     margin = dot * factor + slack - reach * bar - square * curvature
// `factor` scales the estimated dot product, and `slack` covers its error. `reach` is the row's
// length for a cosine, and otherwise 1. `square` is the row's squared length for a distance, and
// otherwise 0. The rest belongs to the query: its bar is the score to beat, and its curvature is 1
// / (2 * its original length). A NaN rules nothing out.
typedef struct {
    float factor[F8_TILE_ROWS], slack[F8_TILE_ROWS], reach[F8_TILE_ROWS], square[F8_TILE_ROWS];
} f8_row_terms;

// A panel is a group of queries that are screened together. For each column it has one or two
// vectors, with a query in each lane.
typedef struct {
    const f8_row_terms *terms;
    const float *bars, *curvatures;
    int vectors;
} f8_panel;

#endif
