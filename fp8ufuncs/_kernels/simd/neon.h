// The primitives of scalar.h on AArch64 NEON.
#define LANES 16
#include "vector.h"

typedef uint8x16_t mask8;
#define B(v) ((uint8x16_t)(v))
#define H(v) ((uint16x8_t)(v))
#define W(v) ((uint32x4_t)(v))

INLINE mask8 equal8(u8v a, u8v b) { return vceqq_u8(B(a), B(b)); }
INLINE mask8 less8(u8v a, u8v b) { return vcltq_u8(B(a), B(b)); }
INLINE bool any8(mask8 mask) { return vmaxvq_u32(W(mask)); }
INLINE bool any_above32(u32v v, uint32_t limit) { return vmaxvq_u32(W(v)) > limit; }
INLINE u8v select8(mask8 mask, u8v yes, u8v no) { return (u8v)vbslq_u8(mask, B(yes), B(no)); }
INLINE u8v min8(u8v a, u8v b) { return (u8v)vminq_u8(B(a), B(b)); }
INLINE u8v max8(u8v a, u8v b) { return (u8v)vmaxq_u8(B(a), B(b)); }
INLINE u16v min16(u16v a, u16v b) { return (u16v)vminq_u16(H(a), H(b)); }
INLINE u32v min32(u32v a, u32v b) { return (u32v)vminq_u32(W(a), W(b)); }
INLINE u16v max16(u16v a, u16v b) { return (u16v)vmaxq_u16(H(a), H(b)); }
INLINE u32v max32(u32v a, u32v b) { return (u32v)vmaxq_u32(W(a), W(b)); }
INLINE u32v count_if_below32(u32v counts, u32v a, u32v b) {
    return counts - (u32v)((i32v)a < (i32v)b);
}
INLINE u64v count_if_below64(u64v counts, u64v a, u64v b) { return counts - below64(a, b); }
INLINE u64v min64(u64v a, u64v b) { return (u64v)select8(B(a < b), (u8v)a, (u8v)b); }
INLINE u64v max64(u64v a, u64v b) { return (u64v)select8(B(a < b), (u8v)b, (u8v)a); }
INLINE f64v raise_peak(f64v peak, f64v v) {
    return (f64v)vmaxq_f64((float64x2_t)peak, vabsq_f64((float64x2_t)v));
}
INLINE u32v sum_pairs16(u16v v) { return (u32v)(((i32v)((u32v)v << 16) >> 16) + ((i32v)v >> 16)); }
INLINE u16v sum_products8(u8v a, u8v b) {
    return ((u16v)a & 0xFF) * (u16v)((i16v)((u16v)b << 8) >> 8) +
           ((u16v)a >> 8) * (u16v)((i16v)b >> 8);
}
INLINE f64v multiply_add64(f64v a, f64v b, f64v c) {
    return (f64v)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b);
}
INLINE f32v multiply_add(f32v a, f32v b, f32v c) {
    return (f32v)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}
INLINE u8v subtract_or_zero8(u8v a, u8v b) { return (u8v)vqsubq_u8(B(a), B(b)); }
INLINE u16v subtract_or_zero16(u16v a, u16v b) { return (u16v)vqsubq_u16(H(a), H(b)); }
INLINE u8v halve_upward8(u8v v) { return (u8v)vrshrq_n_u8(B(v), 1); }
INLINE u16v shift_right_each16(u16v v, u16v counts) {
    return (u16v)vshlq_u16(H(v), vnegq_s16((int16x8_t)vminq_u16(H(counts >> 8), vdupq_n_u16(16))));
}

INLINE u8v look_up16(const uint8_t *table, u8v index) {
    return (u8v)vqtbl1q_u8(vld1q_u8(table), B(index));
}

// A lookup past the end of its 64 entries gives zero.
INLINE u8v look_up_quarter(const uint8_t *table, u8v index, uint8_t start) {
    return (u8v)vqtbl4q_u8(vld1q_u8_x4(table + start), B(index - start));
}
INLINE u8v look_up128(const uint8_t *table, u8v index) {
    return look_up_quarter(table, index & 127, 0) | look_up_quarter(table, index & 127, 64);
}
INLINE u8v look_up256(const uint8_t *table, u8v index) {
    return look_up_quarter(table, index, 0) | look_up_quarter(table, index, 64) |
           look_up_quarter(table, index, 128) | look_up_quarter(table, index, 192);
}

INLINE u16v join8(u8v low, u8v high, int half) {
    return (u16v)(half ? vzip2q_u8(B(low), B(high)) : vzip1q_u8(B(low), B(high)));
}
INLINE u32v join16(u16v low, u16v high, int half) {
    return (u32v)(half ? vzip2q_u16(H(low), H(high)) : vzip1q_u16(H(low), H(high)));
}
INLINE u64v join32(u32v low, u32v high, int half) {
    return (u64v)(half ? vzip2q_u32(W(low), W(high)) : vzip1q_u32(W(low), W(high)));
}

INLINE u16v split32(u32v a, u32v b, int high) {
    return (u16v)(high ? vuzp2q_u16(H(a), H(b)) : vuzp1q_u16(H(a), H(b)));
}
INLINE u32v split64(u64v a, u64v b, int high) {
    return (u32v)(high ? vuzp2q_u32(W(a), W(b)) : vuzp1q_u32(W(a), W(b)));
}

INLINE u16v weave32(u32v a, u32v b, int high) {
    return (u16v)(high ? vtrn2q_u16(H(a), H(b)) : vtrn1q_u16(H(a), H(b)));
}

INLINE u8v clamp_unsigned(u16v a, u16v b) { return (u8v)vqmovn_high_u16(vqmovn_u16(H(a)), H(b)); }
INLINE u8v clamp_signed(u16v a, u16v b) {
    return (u8v)vqmovn_high_s16(vqmovn_s16((int16x8_t)a), (int16x8_t)b);
}
INLINE u8v to_memory_order(u8v v) { return v; }
INLINE u8v to_packed_order(u8v v) { return v; }
INLINE u8v to_woven_order(u8v v) { return (u8v)vqtbl1q_u8(B(v), B(((u8v){WOVEN_BYTES}))); }
INLINE u8v from_woven_order(u8v v) { return (u8v)vqtbl1q_u8(B(v), B(((u8v){UNWOVEN_BYTES}))); }

INLINE u16v load_low_bytes(const char *p) { return (u16v)vmovl_u8(vld1_u8((const uint8_t *)p)); }
INLINE void store_low_bytes(char *p, u16v v) { vst1_u8((uint8_t *)p, vmovn_u16(H(v))); }

// The twelve bytes are loaded as two runs of eight that overlap.
INLINE u32v load_triples(const char *p) {
    const u8v places = {0, 1, 2, 0, 3, 4, 5, 0, 6, 7, 12, 0, 13, 14, 15, 0};
    const uint8_t *bytes = (const uint8_t *)p;
    return (u32v)vqtbl1q_u8(vcombine_u8(vld1_u8(bytes), vld1_u8(bytes + 4)), B(places));
}
INLINE void store_triples(char *p, u32v v) {
    uint8x16_t triples = vqtbl1q_u8(B(v), B(((u8v){TRIPLES_GATHERED})));
    vst1_u8((uint8_t *)p, vget_low_u8(triples));
    vst1_u8((uint8_t *)p + 4, vget_low_u8(vextq_u8(triples, triples, 4)));
}

INLINE f32v look_up_nibbles(const float *table, u32v index) {
    u32v places = (index & 15) * 0x04040404 + 0x03020100;
    return (f32v)vqtbl4q_u8(vld1q_u8_x4((const uint8_t *)table), B(places));
}

INLINE u32v loosely_split64(u64v a, u64v b, int high) { return split64(a, b, high); }
INLINE u32v in_split_order(u32v v) { return v; }

INLINE f32v round_to_whole(f32v v, bool downward) {
    return (f32v)(downward ? vrndmq_f32((float32x4_t)v) : vrndq_f32((float32x4_t)v));
}
INLINE f64v round_to_float32(f64v v) { return (f64v)vcvt_f64_f32(vcvt_f32_f64((float64x2_t)v)); }

INLINE u32v widen_float16(u16v v, int half) {
    return (u32v)vcvt_f32_f16(
        vreinterpret_f16_u16(half ? vget_high_u16(H(v)) : vget_low_u16(H(v))));
}
