// An x86 may take a hundred times as long to multiply or divide where an operand or the result is
// subnormal. Such numbers are lifted first, by a power of two, or flushed where that changes
// nothing.
#ifndef F8_SUBNORMALS_H
#define F8_SUBNORMALS_H

#include <math.h>
#include <string.h>

#include "kernels.h"

#ifdef F8_X86
#include <xmmintrin.h>
#endif

enum { F8_FLUSH_RESULTS = 0x8000, F8_FLUSH_OPERANDS = 0x40 };

// Sets exactly these modes, where there are any.
static inline void f8_flush(unsigned modes) {
#ifdef F8_X86
    _mm_setcsr((_mm_getcsr() & ~(F8_FLUSH_RESULTS | F8_FLUSH_OPERANDS)) | modes);
#endif
}

typedef enum {
    F8_USUAL_SCALES, // no code's product with one is subnormal, and no subnormal's quotient is a
                     // code
    F8_TINY_SCALES,  // kernels may lift these, if results are flushed
    F8_OTHER_SCALES,
} f8_scale_range;

// Whether any magnitude has an exponent below this one, or with `sign` -1, above it.
static inline bool f8_any_past(const float *scales, size_t count, int32_t exponent, int32_t sign) {
    int32_t differences = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, scales + i, sizeof bits);
        differences |= sign * ((bits & INT32_MAX) - ((127 + exponent) << 23));
    }
    return differences < 0;
}

// With `sign` -1 these are factors, each of which stands for a scale that is its reciprocal.
static inline f8_scale_range f8_range_of(const float *scales, size_t count, int32_t sign) {
    bool has_tiny = f8_any_past(scales, count, -100 * sign, sign);
    if (!has_tiny && (sign > 0 || !f8_any_past(scales, count, -126, 1))) // none would be flushed
        return F8_USUAL_SCALES;
#ifdef F8_X86
    if (!f8_any_past(scales, count, 60 * sign, -sign))
        return F8_TINY_SCALES;
#endif
    return F8_OTHER_SCALES;
}

// For the factors of a matrix product, whose results are then lowered.
#define F8_LIFT 0x1p48

static inline float f8_lifted(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (bits & 0x7F800000)
        return value * (float)F8_LIFT;
    return copysignf((float)(bits & 0x7FFFFF) * (float)(F8_LIFT * 0x1p-149), value);
}

static inline float f8_lowered(float value) {
    if (!isless(fabsf(value), (float)(F8_LIFT * 0x1p-126)))
        return value * (float)(1 / F8_LIFT);
    // The sum's last place is that of a subnormal, so its fraction is the result's.
    float sum = fabsf(value) + (float)(F8_LIFT * 0x1p-126), least = (float)(F8_LIFT * 0x1p-126);
    uint32_t bits[3];
    memcpy(bits, (float[]){sum, least, value}, sizeof bits);
    memcpy(&value, &(uint32_t){(bits[0] - bits[1]) | (bits[2] & 0x80000000)}, sizeof value);
    return value;
}

#endif
