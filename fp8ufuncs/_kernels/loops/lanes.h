// Loads, stores and other helpers that every target builds from its primitives. simd/scalar.h
// explains those, and the words step, half, quarter, packed order and woven order.
#pragma once

#include "../kernels.h"
#include "../sizes.h"

// `splat16(x)` has x in every lane. `load16(p, 1)` is the second u16v of the step that starts at p.
#define DEFINE_ACCESS(bits)                                                                        \
    INLINE u##bits##v splat##bits(uint##bits##_t value) { return (u##bits##v){0} + value; }        \
    INLINE u##bits##v load##bits(const char *step, int part) {                                     \
        u##bits##v v;                                                                              \
        memcpy(&v, step + (LANES > 1 ? part * LANES : 0), sizeof v);                               \
        return v;                                                                                  \
    }                                                                                              \
    INLINE void store##bits(char *step, int part, u##bits##v v) {                                  \
        if (LANES > 1 || part == 0)                                                                \
            memcpy(step + part * LANES, &v, sizeof v);                                             \
    }
DEFINE_ACCESS(8)
DEFINE_ACCESS(16)
DEFINE_ACCESS(32)
DEFINE_ACCESS(64)

// The number of distinct vectors in a step whose items have `width` bytes. With one lane, it is 1.
#define PARTS(width) (LANES > 1 ? (width) : 1)
#define EACH_QUARTER UNROLLED for (int q = 0; q < PARTS(4); q++)

enum { WORDS = sizeof(u32v) / 4 }; // the lanes of 32 bits in a vector

// Does one operation on each of four values before any goes on to the next, so that the CPU can
// overlap them. The expression may use the index `k`.
#define IN_TURNS(values, expression)                                                               \
    UNROLLED for (int k = 0; k < 4; k++) {                                                         \
        values[k] = expression;                                                                    \
        PIN(values[k]);                                                                            \
    }

// Kernels prefetch this many bytes ahead. The CPU's own prefetching stops at each page, and falls
// behind a loop that has work to do.
enum { FETCH_AHEAD = 4096 };

// Some kernels have a short loop for usual values, which are finite and in range. After any other
// value they become wary, and take the full loop for this many items. So no data can make them
// switch often enough for the branch to be costly. That branch comes last in the short loop's body,
// because GCC keeps no constant in a register for code that follows it.
enum { WARY_ITEMS = 4096 };

INLINE void prefetch_step(const char *step, size_t width) {
    for (size_t line = 0; line < LANES * width; line += 64)
        prefetch(step, FETCH_AHEAD + line);
}

INLINE u32v subtract_or_zero32(u32v a, u32v b) { return a - min32(a, b); }

// Gives `yes` where a < b, and `no` elsewhere. Both must be below 2^31, so that the top bit of
// their difference is its sign.
INLINE u32v if_below32(u32v a, u32v b, u32v yes, u32v no) {
    return no ^ (sign_mask32(a - b) & (yes ^ no));
}

enum { FLOAT32_ONE = 0x3F800000, FLOAT32_INFINITY = 0x7F800000, FLOAT32_FRACTION = 0x7FFFFF };
enum { FLOAT32_NAN = 0x7FC00000 };

INLINE u32v exponent_field(u32v bits) { return bits << 1 >> 24; }

// Subtracting zero leaves every value as it is, where adding zero would turn -0 into +0.
INLINE f32v splat_float(float value) { return value - (f32v){0}; }

INLINE f32v add_quarters(const f32v *sums) { return (sums[0] + sums[1]) + (sums[2] + sums[3]); }

// Returns 0, 1, 2 and so on, in lanes of 32 bits.
INLINE u32v lane_numbers(void) {
    static const uint32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load32((const char *)numbers, 0);
}

INLINE f32v as_float(u32v bits) {
    f32v v;
    memcpy(&v, &bits, sizeof v);
    return v;
}

INLINE u32v as_bits(f32v v) {
    u32v bits;
    memcpy(&bits, &v, sizeof bits);
    return bits;
}

INLINE f64v as_double(u64v bits) {
    f64v v;
    memcpy(&v, &bits, sizeof v);
    return v;
}

INLINE u64v double_bits(f64v v) {
    u64v bits;
    memcpy(&bits, &v, sizeof bits);
    return bits;
}

// Returns the address of a vector whose first `count` bytes are all ones, and the rest zeros.
INLINE const char *first_bytes(size_t count) {
    static const int64_t ones_then_zeros[2 * WIDEST_VECTOR / 8] = {-1, -1, -1, -1, -1, -1, -1, -1};
    return (const char *)ones_then_zeros + WIDEST_VECTOR - count;
}

INLINE unsigned or_of_lanes(u8v v) {
    uint8_t lanes[LANES], result = 0;
    memcpy(lanes, &v, LANES);
    for (int i = 0; i < LANES; i++)
        result |= lanes[i];
    return result;
}

INLINE unsigned max_of_lanes(u8v v) {
    uint8_t lanes[LANES], result = 0;
    memcpy(lanes, &v, LANES);
    for (int i = 0; i < LANES; i++)
        result = lanes[i] > result ? lanes[i] : result;
    return result;
}

INLINE uint64_t signed_sum_of_lanes(u32v v) {
    int32_t lanes[sizeof v / 4], sum = 0;
    memcpy(lanes, &v, sizeof v);
    for (size_t i = 0; i < sizeof v / 4; i++)
        sum += lanes[i];
    return (uint64_t)(int64_t)sum;
}

INLINE void keep_highest(char *result, uint64_t candidate) {
    if (*(uint64_t *)result < candidate)
        *(uint64_t *)result = candidate;
}

// Weaves the low or the high 16 bits of the two quarters that make up one half of a step.
INLINE u16v woven_half(const u32v *quarters, int half, int high) {
    return weave32(quarters[2 * half % PARTS(4)], quarters[(2 * half + 1) % PARTS(4)], high);
}

// Returns the low byte of each word of four quarters, in the order of memory.
INLINE u8v low_bytes_of(const u32v *quarters) {
    return from_woven_order(
        clamp_unsigned(woven_half(quarters, 0, 0) & 0xFF, woven_half(quarters, 1, 0) & 0xFF));
}

// Moves the sign of narrow codes to the top bit, where other formats have it, and clears the rest.
INLINE u8v with_top_sign(u8v codes, int spare_bits) {
    return (codes & (uint8_t)(0x7F >> spare_bits)) | (shift_left8(codes, spare_bits) & 0x80);
}

// The two most significant bytes of LANES values whose other bits are zero.
typedef struct {
    u8v low, high;
} top_bytes;

// Returns a quarter of the values as float32. `top` must be in woven order.
INLINE f32v quarter_of(top_bytes top, int quarter) {
    return as_float(unweave16(join8(top.low, top.high, quarter / 2), quarter % 2));
}

// Puts bytes in the order that `store_at_top` needs for values of this width.
INLINE u8v to_order_for(size_t width, u8v v) {
    return width == 2 ? to_packed_order(v) : to_woven_order(v);
}

// Stores a step of values of `width` bytes, each with zeros below its two top bytes.
INLINE void store_at_top(char *step, top_bytes top, size_t width) {
    UNROLLED for (int part = 0; part < PARTS((int)width); part++) {
        if (width == 2)
            store16(step, part, join8(top.low, top.high, part));
        else if (width == 4)
            store32(step, part, as_bits(quarter_of(top, part)));
        else
            store64(step, part, join32(splat32(0), as_bits(quarter_of(top, part / 2)), part % 2));
    }
}
