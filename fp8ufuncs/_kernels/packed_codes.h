// Works on narrow codes that are packed in streams of bits.
// Results do not depend on the thread's floating-point modes, and its flags stay as they were.
#ifndef F8_PACKED_CODES_H
#define F8_PACKED_CODES_H

#include "search.h"

// Rows of codes, both with a byte for each code and as streams. Each row's stream starts at a new
// byte, and its last byte is filled up with zeros. Strides are in bytes.
typedef struct {
    int bits;
    size_t rows, length;
    char *codes, *streams;
    ptrdiff_t codes_stride, streams_stride;
} f8_packed_rows;

void f8_pack_rows(const f8_packed_rows *rows);
void f8_unpack_rows(const f8_packed_rows *rows);

// Whole short blocks that follow one another, in one stream.
typedef struct {
    size_t count, width; // the number of values, and the bytes of each
    char *values, *stream;
} f8_packed_run;

typedef struct {
    f8_kernel_id choose, quantize;
    f8_short_blocks blocks;
    const f8_search *search; // NULL for no search; a search needs float32 values
} f8_short_quantizer;

// Writes the stream, and a byte for each scale that it chooses. Returns F8_UNUSUAL if a scale is
// tiny, huge or NaN, and what was written is then of no use.
unsigned f8_quantize_short(const f8_packed_run *run, const f8_short_quantizer *quantizer,
                           char *scale_bytes);

// Writes the values and returns the status, or F8_UNUSUAL if a scale is tiny.
unsigned f8_dequantize_short(const f8_packed_run *run, const float *scales, f8_kernel_id kernel,
                             const f8_short_blocks *blocks);

// Rows of four-bit codes in whole short blocks.
typedef struct {
    f8_nibble_rows rows;
    size_t columns;
    const char *stream, *scale_bytes;
    f8_job decode; // a job that converts the scales' bytes to float32
} f8_nibble_matrix;

// Writes the product with a vector, on as many threads as will pay. Returns the status, or
// F8_OUT_OF_MEMORY.
int f8_dot_nibbles(const f8_nibble_matrix *matrix, const float *vector, float *results);

#endif
