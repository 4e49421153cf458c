// Multiplies a matrix of codes by a vector of floats, without making a decoded copy.
#ifndef F8_PRODUCT_H
#define F8_PRODUCT_H

#include "kernels.h"

typedef struct {
    const f8_decoding *decoding;
    const float *values; // the value of each of the 256 codes
    const char *codes;
    size_t rows, columns;
    ptrdiff_t row_stride, column_stride; // one of them is 1
} f8_matrix;

// Adds the product to `results`, and returns the status.
unsigned f8_add_product(const f8_matrix *matrix, const float *vector, float *results);

#endif
