// Copies between arrays of any stride and the contiguous buffers that kernels take.
#ifndef F8_STAGING_H
#define F8_STAGING_H

#include <stddef.h>

// How an input changes on its way into a buffer. Where a float64 cannot hold a value, it gets one
// that rounds to every fp8 format as the value does.
#define F8_CONVERSIONS(X)                                                                          \
    X(INT16_TO_FLOAT32, int16_t, float, (float))                                                   \
    X(UINT16_TO_FLOAT32, uint16_t, float, (float))                                                 \
    X(INT32_TO_FLOAT64, int32_t, double, (double))                                                 \
    X(UINT32_TO_FLOAT64, uint32_t, double, (double))                                               \
    X(INT64_TO_FLOAT64, int64_t, double, from_int64)                                               \
    X(UINT64_TO_FLOAT64, uint64_t, double, from_uint64)                                            \
    X(LONG_DOUBLE_TO_FLOAT64, long double, double, from_long_double)                               \
    X(INT64_TO_UINT8, int64_t, uint8_t, (uint8_t))                                                 \
    X(INT64_TO_UINT16, int64_t, uint16_t, (uint16_t))                                              \
    X(BYTE_SELECTOR_TO_SHIFT, int64_t, uint32_t, 8 * (uint32_t))                                   \
    X(HALF_SELECTOR_TO_SHIFT, int64_t, uint32_t, 16 * (uint32_t))

#define F8_CONVERSION_ID(name, From, To, convert) F8_##name,
typedef enum {
    F8_AS_IS,
    F8_CONVERSIONS(F8_CONVERSION_ID) F8_CONVERSION_COUNT,
    F8_RANDOM_BITS, // the operand is one f8_stream, and the job draws 32 bits for each item
} f8_conversion;

typedef struct {
    size_t width; // the bytes of a converted item
    void (*read)(char *buffer, const char *source, ptrdiff_t stride, size_t count);
} f8_converter;

extern const f8_converter f8_converters[];

void f8_copy_items(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                   size_t width, size_t count);

// Copies a matrix whose columns are contiguous to one whose rows are. Strides are in bytes.
void f8_transpose(char *to, ptrdiff_t row_stride, const char *from, ptrdiff_t column_stride,
                  size_t width, size_t rows, size_t columns);

// Repeats the last of the `count` items in `buffer` until there are `padded`.
void f8_pad(char *buffer, size_t width, size_t count, size_t padded);

#endif
