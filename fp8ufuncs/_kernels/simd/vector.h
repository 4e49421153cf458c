// The types and primitives that the vector targets share, since they need no intrinsics. LANES is
// the target's width in bytes. scalar.h explains each primitive.
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

typedef uint8_t u8v __attribute__((vector_size(LANES)));
typedef uint16_t u16v __attribute__((vector_size(LANES)));
typedef uint32_t u32v __attribute__((vector_size(LANES)));
typedef uint64_t u64v __attribute__((vector_size(LANES)));
typedef float f32v __attribute__((vector_size(LANES)));
typedef double f64v __attribute__((vector_size(LANES)));
typedef int8_t i8v __attribute__((vector_size(LANES)));
typedef int16_t i16v __attribute__((vector_size(LANES)));
typedef int32_t i32v __attribute__((vector_size(LANES)));
typedef int64_t i64v __attribute__((vector_size(LANES)));

INLINE u8v sign_mask8(u8v v) { return (u8v)((i8v)v < 0); }
INLINE u16v sign_mask16(u16v v) { return (u16v)((i16v)v >> 15); }
INLINE u32v sign_mask32(u32v v) { return (u32v)((i32v)v >> 31); }
INLINE u64v sign_mask64(u64v v) { return (u64v)((i64v)v >> 63); }
INLINE u64v below64(u64v a, u64v b) { return (u64v)(a < b); }
INLINE u8v count_if_less_signed8(u8v counts, u8v a, u8v b) {
    return counts - (u8v)((i8v)a < (i8v)b);
}

#define multiply_add_once multiply_add
INLINE u32v truncate32(f32v v) { return (u32v) __builtin_convertvector(v, i32v); }
INLINE f32v to_float32(u32v v) { return __builtin_convertvector((i32v)v, f32v); }

INLINE u32v unweave16(u16v v, int second) { return second ? (u32v)v & 0xFFFF0000 : (u32v)v << 16; }

INLINE u32v shift_right_signed32(u32v v, u32v counts) { return (u32v)((i32v)v >> (i32v)counts); }

typedef double both_halves __attribute__((vector_size(2 * LANES)));
typedef union {
    both_halves whole;
    f64v halves[2];
} widened;

INLINE f64v widen_float32(f32v v, int half) {
    return (widened){__builtin_convertvector(v, both_halves)}.halves[half];
}
INLINE f64v widen_int32(u32v v, int half) {
    return (widened){__builtin_convertvector((i32v)v, both_halves)}.halves[half];
}
INLINE f32v narrow_halves(f64v first, f64v second) {
    widened both = {.halves = {first, second}};
    return __builtin_convertvector(both.whole, f32v);
}

INLINE void prefetch(const char *address, size_t ahead) {
    __builtin_prefetch((const char *)((uintptr_t)address + ahead), 0, 3);
}
INLINE void prefetch_for_later(const char *address, size_t ahead) {
    __builtin_prefetch((const char *)((uintptr_t)address + ahead), 0, 2);
}

// x86 has no byte shifts, and compilers emulate them poorly, so bytes are shifted as words and then
// masked. Intel shifts by a vector of counts in one operation, but by a single count in two.
// `opaque` hides from compilers that the counts are all equal, so that they keep the vector.
INLINE u32v opaque(uint32_t value) {
    u32v v = (u32v){0} + value;
#ifdef F8_X86
    __asm__("" : "+v"(v));
#endif
    return v;
}
#ifdef F8_X86
#define PIN(v) __asm__ volatile("" : "+v"(v))
#else
#define PIN(v) ((void)0)
#endif
INLINE u8v shift_left8(u8v v, int count) {
    return (u8v)((u32v)v << opaque(count)) & (uint8_t)(0xFF << count);
}
INLINE u8v shift_right8(u8v v, int count) {
    return (u8v)((u32v)v >> opaque(count)) & (uint8_t)(0xFF >> count);
}

// These are shuffles within 128 bits. The first gathers the low three bytes of each word, and the
// second spreads them again, starting from byte n.
#define TRIPLES_GATHERED 0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0
#define TRIPLES_SPREAD(n)                                                                          \
    n, n + 1, n + 2, 0, n + 3, n + 4, n + 5, 0, n + 6, n + 7, n + 8, 0, n + 9, n + 10, n + 11, 0

// These shuffles, also within 128 bits, put bytes into woven order and take them out of it.
#define WOVEN_BYTES 0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15
#define UNWOVEN_BYTES 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15
