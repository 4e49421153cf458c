// Keeps float32 subnormals from slowing a kernel. An x86 may take a hundred times as long to
// multiply or divide if an operand or the result is subnormal. So such numbers are first lifted,
// which means multiplied by a power of two that makes them normal. Or else the CPU is told to flush
// them to zero, where that changes no result.
#ifndef F8_SUBNORMALS_H
#define F8_SUBNORMALS_H

#include <math.h>
#include <string.h>

#include "kernels.h"

#ifdef F8_X86
#include <xmmintrin.h>
#endif

// These are x86's bits for "flush to zero" and "denormals are zero".
enum { F8_FLUSH_RESULTS = 0x8000, F8_FLUSH_OPERANDS = 0x40 };

// Turns on these flushing modes and turns off the others. It does nothing except on x86.
static inline void f8_flush(MAYBE_UNUSED unsigned modes) {
#ifdef F8_X86
    _mm_setcsr((_mm_getcsr() & ~(F8_FLUSH_RESULTS | F8_FLUSH_OPERANDS)) | modes);
#endif
}

typedef enum {
    // No code times such a scale is subnormal, and any subnormal divided by it rounds to zero.
    F8_USUAL_SCALES,
    // Some are tiny and none is huge, so kernels may lift them while results are flushed.
    F8_TINY_SCALES,
    // Nothing may be flushed or lifted.
    F8_OTHER_SCALES,
} f8_scale_range;

// Returns whether any scale is below 2^exponent in size or, if `sign` is -1, above it. Magnitudes
// order as their bits do, so such a scale leaves a negative difference, whose sign bit survives the
// OR.
static inline bool f8_any_past(const float *scales, size_t count, int32_t exponent, int32_t sign) {
    int32_t differences = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, scales + i, sizeof bits);
        differences |= sign * ((bits & INT32_MAX) - ((127 + exponent) << 23));
    }
    return differences < 0;
}

// `sign` is 1 for scales. It is -1 for factors, each of which stands for a scale that is its
// reciprocal.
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

// A matrix product lifts tiny operands by this much, and then lowers its results again.
#define F8_LIFT 0x1p48

// A subnormal's fraction is a whole number of 2^-149, so it is converted as an integer.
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
    // The result is subnormal. Adding the lifted least normal number rounds the value at a
    // subnormal's last place, so the sum's fraction is the result's.
    float sum = fabsf(value) + (float)(F8_LIFT * 0x1p-126), least = (float)(F8_LIFT * 0x1p-126);
    uint32_t bits[3];
    memcpy(bits, (float[]){sum, least, value}, sizeof bits);
    memcpy(&value, &(uint32_t){(bits[0] - bits[1]) | (bits[2] & 0x80000000)}, sizeof value);
    return value;
}

#endif
