// The primitives that kernels are written in, defined here in plain C on vectors of one lane. This
// file is also their specification: the other targets do the same in each lane. A number in a name
// is the bits of a lane, and a word is a lane of 32 bits.
//
// A step is one turn of a kernel's loop, which handles LANES values. They fill one u8v, two u16v
// (the halves of the step), four u32v (its quarters) or eight u64v. Those parts start at multiples
// of LANES / 2, LANES / 4 and LANES / 8 values. With one lane the offsets are all zero, so every
// part repeats the one value, and the compiler drops the repeats.
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "../kernels.h"

#define LANES 1
#ifdef __GNUC__
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8") // marks a loop that compilers would leave rolled
#else
#define INLINE static inline
#define UNROLLED
#endif

typedef uint8_t u8v;
typedef uint16_t u16v;
typedef uint32_t u32v;
typedef uint64_t u64v;
typedef float f32v;
typedef double f64v;
typedef int mask8;

INLINE mask8 equal8(u8v a, u8v b) { return a == b; }
INLINE mask8 less8(u8v a, u8v b) { return a < b; }
INLINE bool any8(mask8 mask) { return mask; }
INLINE bool any_above32(u32v v, uint32_t limit) { return v > limit; }
INLINE u8v select8(mask8 mask, u8v yes, u8v no) { return mask ? yes : no; }
INLINE u8v min8(u8v a, u8v b) { return a < b ? a : b; }
INLINE u8v max8(u8v a, u8v b) { return a < b ? b : a; }
INLINE u16v min16(u16v a, u16v b) { return a < b ? a : b; }
INLINE u32v min32(u32v a, u32v b) { return a < b ? a : b; }
INLINE u16v max16(u16v a, u16v b) { return a < b ? b : a; }
INLINE u32v max32(u32v a, u32v b) { return a < b ? b : a; }
INLINE u64v min64(u64v a, u64v b) { return a < b ? a : b; }
INLINE u64v max64(u64v a, u64v b) { return a < b ? b : a; }
INLINE u8v subtract_or_zero8(u8v a, u8v b) { return a - min8(a, b); }
INLINE u16v subtract_or_zero16(u16v a, u16v b) { return a - min16(a, b); }
INLINE u8v halve_upward8(u8v v) { return (v + 1) >> 1; }
INLINE u8v shift_left8(u8v v, int count) { return v << count; }
INLINE u8v shift_right8(u8v v, int count) { return v >> count; }

// These fill each lane with copies of its top bit.
INLINE u8v sign_mask8(u8v v) { return 0 - (v >> 7); }
INLINE u16v sign_mask16(u16v v) { return 0 - (v >> 15); }
INLINE u32v sign_mask32(u32v v) { return 0 - (v >> 31); }
INLINE u64v sign_mask64(u64v v) { return 0 - (v >> 63); }

// Gives all ones where a < b, and zeros elsewhere.
INLINE u64v below64(u64v a, u64v b) { return 0 - (u64v)(a < b); }
// These give `counts`, plus 1 where a < b. In 32 bits, both a and b must be below 2^31.
INLINE u32v count_if_below32(u32v counts, u32v a, u32v b) { return counts + (a < b); }
INLINE u64v count_if_below64(u64v counts, u64v a, u64v b) { return counts + (a < b); }
INLINE u8v count_if_less_signed8(u8v counts, u8v a, u8v b) {
    return counts + ((a ^ 0x80) < (b ^ 0x80));
}

// These are steps toward a sum over all lanes, and their results are signed. The first multiplies
// unsigned `a` by signed `b`, and each product must be below 2^14 in size. On vector targets, each
// lane of the result is the sum of the two narrower lanes that lie in its place. Here there is only
// one to take.
INLINE u16v sum_products8(u8v a, u8v b) { return (u16v)(a * (int8_t)b); }
INLINE u32v sum_pairs16(u16v v) { return (u32v)(int16_t)v; }

// These give a * b + c. The first two may round once or twice, and the last always rounds once.
INLINE f64v multiply_add64(f64v a, f64v b, f64v c) { return a * b + c; }
INLINE f32v multiply_add(f32v a, f32v b, f32v c) { return a * b + c; }
INLINE f32v multiply_add_once(f32v a, f32v b, f32v c) { return fmaf(a, b, c); }

// These convert between floats and signed integers below 2^31 in size. A fraction is cut off.
INLINE u32v truncate32(f32v v) { return (u32v)(int32_t)v; }
INLINE f32v to_float32(u32v v) { return (f32v)(int32_t)v; }

// Rounds toward -Inf if `downward`, and otherwise toward zero.
INLINE f32v round_to_whole(f32v v, bool downward) { return downward ? floorf(v) : truncf(v); }

// Shifts signed numbers by counts below 32, which rounds toward -Inf.
INLINE u32v shift_right_signed32(u32v v, u32v counts) {
    return (v ^ sign_mask32(v)) >> counts ^ sign_mask32(v);
}

// Shifts each lane by its own count, which is at least 1 and is given in the high byte of `counts`.
// The low byte must be zero. A count past 8 needs v < 512.
INLINE u16v shift_right_each16(u16v v, u16v counts) { return v >> min16(counts >> 8, 9); }

// An index past 15 gives any value.
INLINE u8v look_up16(const uint8_t *table, u8v index) { return table[index & 15]; }
// The top bit of an index is ignored.
INLINE u8v look_up128(const uint8_t *table, u8v index) { return table[index & 127]; }
INLINE u8v look_up256(const uint8_t *table, u8v index) { return table[index]; }

// Join the first or the second half of the lanes of `low` and `high` into lanes twice as wide.
// `join8` takes its bytes in packed order, which is explained below.
INLINE u16v join8(u8v low, u8v high, MAYBE_UNUSED int half) { return low | high << 8; }
INLINE u32v join16(u16v low, u16v high, MAYBE_UNUSED int half) { return low | (u32v)high << 16; }
INLINE u64v join32(u32v low, u32v high, MAYBE_UNUSED int half) { return low | (u64v)high << 32; }

// These give the low or the high half of each lane of `a`, followed by those of `b`.
INLINE u16v split32(u32v a, MAYBE_UNUSED u32v b, int high) { return (u16v)(a >> 16 * high); }
INLINE u32v split64(u64v a, MAYBE_UNUSED u64v b, int high) { return (u32v)(a >> 32 * high); }

// This is `split64` in whichever order is cheapest. The low and the high halves come in the same
// order, so they can be combined before `in_split_order` puts the result right.
INLINE u32v loosely_split64(u64v a, u64v b, int high) { return split64(a, b, high); }
INLINE u32v in_split_order(u32v v) { return v; }

// To weave is to do as `split32`, but with the lanes of `a` and `b` in turns, which is cheaper.
// `unweave16` gives those of `a` or of `b` back, as the high halves of words.
INLINE u16v weave32(u32v a, u32v b, int high) { return split32(a, b, high); }
INLINE u32v unweave16(u16v v, MAYBE_UNUSED int second) { return (u32v)v << 16; }

// These clamp the lanes of `a` and `b` to bytes: lanes below 2^15 to 0..255, or signed ones to
// -128..127. The bytes come in packed order, which is whichever order the target's instruction
// gives. It has nothing to do with packed codes.
INLINE u8v clamp_unsigned(u16v a, MAYBE_UNUSED u16v b) { return (u8v)min16(a, 255); }
INLINE u8v clamp_signed(u16v a, MAYBE_UNUSED u16v b) {
    return (u8v)(a < 0x8000 ? min16(a, 127) : 0x80 + subtract_or_zero16(a, 0xFF80));
}
INLINE u8v to_memory_order(u8v v) { return v; }
INLINE u8v to_packed_order(u8v v) { return v; }
// Woven order is the order of the bytes after a step's four quarters are woven in pairs, and then
// clamped. These two convert from and to the order of memory.
INLINE u8v to_woven_order(u8v v) { return v; }
INLINE u8v from_woven_order(u8v v) { return v; }

// These read and write a table in which several threads may write the same entry. Only the scalar
// target has them.
#ifdef __GNUC__
INLINE uint16_t load_shared(uint16_t *entry) { return __atomic_load_n(entry, __ATOMIC_RELAXED); }
INLINE void store_shared(uint16_t *entry, uint16_t v) {
    __atomic_store_n(entry, v, __ATOMIC_RELAXED);
}
#else
INLINE uint16_t load_shared(volatile uint16_t *entry) { return *entry; }
INLINE void store_shared(volatile uint16_t *entry, uint16_t v) { *entry = v; }
#endif

// These hint that the bytes this far past `address` will be used soon, or later. The bytes need not
// exist.
INLINE void prefetch(MAYBE_UNUSED const char *address, MAYBE_UNUSED size_t ahead) {}
INLINE void prefetch_for_later(MAYBE_UNUSED const char *address, MAYBE_UNUSED size_t ahead) {}

// These give the first or the second half of the lanes, as float64.
INLINE f64v widen_float32(f32v v, MAYBE_UNUSED int half) { return v; }
INLINE f64v widen_int32(u32v v, MAYBE_UNUSED int half) { return (int32_t)v; }
// Rounds each lane of both halves to the nearest even float32, and joins them.
INLINE f32v narrow_halves(f64v first, MAYBE_UNUSED f64v second) { return (float)first; }

// Keeps compilers from putting off the work that gives `v`. They would finish one long chain of
// steps before they start the next, and a CPU cannot look far enough ahead to overlap the two.
#define PIN(v) ((void)0)

// Rounds to the nearest even float32, but keeps the type.
INLINE f64v round_to_float32(f64v v) { return (float)v; }

// Looks up 16 floats by the low four bits of each index. The last eight entries must be the
// negatives of the first eight.
INLINE f32v look_up_nibbles(const float *table, u32v index) { return table[index & 15]; }

// Gives the larger of `peak`, which has no sign, and the magnitude of `v`. A NaN may give anything.
INLINE f64v raise_peak(f64v peak, f64v v) { return peak < fabs(v) ? fabs(v) : peak; }

// Converts the first or the second half of the lanes from float16 to float32. NaNs must be quiet.
INLINE u32v widen_float16(u16v v, MAYBE_UNUSED int half) {
    u32v magnitude = v & 0x7FFF, bits = (magnitude << 13) + (112u << 23);
    if (magnitude >= 0x7C00) {
        bits |= 0x7F800000;
    } else if (magnitude < 0x400) {
        float value = (float)magnitude * 0x1p-24f; // exact, and normal as a float32
        memcpy(&bits, &value, sizeof bits);
    }
    return bits | (u32v)(v & 0x8000) << 16;
}

// Every other target has these, which touch only the memory that they name:
//
// `load_low_bytes(p)` and `store_low_bytes(p, v)` move a byte for each lane of a u16v, whose high
// bytes are zero. `load_triples(p)` and `store_triples(p, v)` move the low three bytes of each lane
// of a u32v, whose top byte may be anything.

// A target may also define these:
//
// NARROW_TO_FLOAT16(v, rounding) is an instruction that gives half a vector of float16 values.
// `rounding` is one of x86's _MM_FROUND constants.
//
// QUICK_TABLES says that `look_up128` costs about as much as an addition. Such a target also has
// `look_up64`, and `split16`, which avx512_vbmi.h explains.
