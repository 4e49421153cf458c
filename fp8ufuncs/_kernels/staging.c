// Copies, transposes, pads and converts the items that pass through buffers.
#include "staging.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

// A constant width turns each memcpy into one move.
#define FOR_CONSTANT_WIDTH(width, STATEMENT)                                                       \
    switch (width) {                                                                               \
    case 1: STATEMENT(1); break;                                                                   \
    case 2: STATEMENT(2); break;                                                                   \
    case 4: STATEMENT(4); break;                                                                   \
    case 8: STATEMENT(8); break;                                                                   \
    default: STATEMENT(width);                                                                     \
    }

void f8_copy_items(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                   size_t width, size_t count) {
    if (to_stride == (ptrdiff_t)width && from_stride == to_stride) {
        memmove(to, from, width * count);
        return;
    }
    // With both strides known, compilers gather with vector shuffles.
#define COPY_EVERY_OTHER(bytes)                                                                    \
    for (size_t i = 0; i < count; i++)                                                             \
    memmove(to + i * bytes, from + 2 * i * bytes, bytes)
    if (to_stride == (ptrdiff_t)width && from_stride == 2 * to_stride) {
        FOR_CONSTANT_WIDTH(width, COPY_EVERY_OTHER)
        return;
    }
#define COPY(bytes)                                                                                \
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)                                               \
    memmove(to + i * to_stride, from + i * from_stride, bytes)
    FOR_CONSTANT_WIDTH(width, COPY)
}

// Each tile is copied out whole before it is turned, so that no stride can make its cache lines
// evict each other while they are still needed.
enum { TILE = 16, WIDEST_IN_A_TILE = 8 };

static inline void transpose_tile(char *to, ptrdiff_t row_stride, const char *from,
                                  ptrdiff_t column_stride, size_t width) {
    char tile[TILE * TILE * WIDEST_IN_A_TILE];
    for (ptrdiff_t column = 0; column < TILE; column++)
        memcpy(tile + column * TILE * width, from + column * column_stride, TILE * width);
    for (ptrdiff_t row = 0; row < TILE; row++)
        for (size_t column = 0; column < TILE; column++)
            memcpy(to + row * row_stride + column * width, tile + (column * TILE + row) * width,
                   width);
}

void f8_transpose(char *to, ptrdiff_t row_stride, const char *from, ptrdiff_t column_stride,
                  size_t width, size_t rows, size_t columns) {
    ptrdiff_t step = (ptrdiff_t)width, tall = (ptrdiff_t)(rows - rows % TILE),
              wide = (ptrdiff_t)(columns - columns % TILE);
    if (width > WIDEST_IN_A_TILE || !tall || !wide)
        tall = wide = 0;
#define TRANSPOSE(bytes)                                                                           \
    for (ptrdiff_t column = 0; column < wide; column += TILE)                                      \
        for (ptrdiff_t row = 0; row < tall; row += TILE)                                           \
    transpose_tile(to + row * row_stride + column * step, row_stride,                              \
                   from + column * column_stride + row * step, column_stride, bytes)
    FOR_CONSTANT_WIDTH(width, TRANSPOSE)
    if (!wide && columns < rows) {
        for (ptrdiff_t column = 0; column < (ptrdiff_t)columns; column++)
            f8_copy_items(to + column * step, row_stride, from + column * column_stride, step,
                          width, rows);
        return;
    }
    for (ptrdiff_t row = 0; row < (ptrdiff_t)rows; row++) {
        ptrdiff_t done = row < tall ? wide : 0;
        f8_copy_items(to + row * row_stride + done * step, step,
                      from + done * column_stride + row * step, column_stride, width,
                      columns - (size_t)done);
    }
}

void f8_pad(char *buffer, size_t width, size_t count, size_t padded) {
    uint64_t last;
    if (width > sizeof last) {
        f8_copy_items(buffer + count * width, (ptrdiff_t)width, buffer + (count - 1) * width, 0,
                      width, padded - count);
        return;
    }
#define REPEAT(bytes)                                                                              \
    memcpy(&last, buffer + (count - 1) * bytes, bytes);                                            \
    for (size_t i = count; i < padded; i++)                                                        \
    memcpy(buffer + i * bytes, &last, bytes)
    FOR_CONSTANT_WIDTH(width, REPEAT)
}

// Past 2^53, a float64 cannot hold the last 11 bits. They are dropped, and the bit above them is
// set if any of them was, so the value still rounds correctly to fewer bits. Adding 0x7FF carries
// into that bit unless all 11 are zero.
static double from_uint64(uint64_t value) {
    uint64_t inexact = ((value & 0x7FF) + 0x7FF) & 0x800;
    return (double)(value >> 53 ? (value & ~(uint64_t)0x7FF) | inexact : value);
}

static double from_int64(int64_t value) {
    return copysign(from_uint64(value < 0 ? 0 - (uint64_t)value : (uint64_t)value), (double)value);
}

// Rounds to odd: an inexact value becomes the neighbour whose last bit is 1. That is never a tie in
// fp8, and lies on the same side of every tie as the value does.
static double from_long_double(long double value) {
    if (isnan(value))
        return signbit(value) ? -NAN : NAN;
    if (isinf(value) || value == 0)
        return (double)value;
    // These limits are far outside every format, but raise no overflow or underflow in float64.
    long double magnitude = fminl(fmaxl(fabsl(value), 0x1p-200L), 0x1p200L);
    double rounded = (double)magnitude;
    uint64_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    bits = (bits - (rounded > magnitude)) | (rounded != magnitude);
    memcpy(&rounded, &bits, sizeof bits);
    return signbit(value) ? -rounded : rounded;
}

// The contiguous loop is written apart so that compilers vectorise it.
#define DEFINE_READER(name, From, To, convert)                                                     \
    static inline void name##_item(char *buffer, ptrdiff_t i, const char *item) {                  \
        From from;                                                                                 \
        memcpy(&from, item, sizeof from);                                                          \
        To to = convert(from);                                                                     \
        memcpy(buffer + i * sizeof to, &to, sizeof to);                                            \
    }                                                                                              \
    static void name##_items(char *buffer, const char *source, ptrdiff_t stride, size_t count) {   \
        if (stride == sizeof(From))                                                                \
            for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)                                       \
                name##_item(buffer, i, source + i * sizeof(From));                                 \
        else                                                                                       \
            for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)                                       \
                name##_item(buffer, i, source + i * stride);                                       \
    }

F8_CONVERSIONS(DEFINE_READER)

#define CONVERTER(name, From, To, convert) [F8_##name] = {sizeof(To), name##_items},
const f8_converter f8_converters[] = {F8_CONVERSIONS(CONVERTER)};
