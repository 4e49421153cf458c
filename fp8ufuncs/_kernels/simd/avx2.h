// The primitives of scalar.h on AVX2 with F16C and FMA.
#define LANES 32
#include "vector.h"

typedef __m256i mask8;
#define M(v) ((__m256i)(v))

INLINE mask8 equal8(u8v a, u8v b) { return M(a == b); }
INLINE mask8 less8(u8v a, u8v b) { return _mm256_cmpgt_epi8(M(b ^ 0x80), M(a ^ 0x80)); }
INLINE bool any8(mask8 mask) { return _mm256_movemask_epi8(mask); }
INLINE bool any_above32(u32v v, uint32_t limit) { return any8(M(v > limit)); }
INLINE u8v select8(mask8 mask, u8v yes, u8v no) {
    return (u8v)_mm256_blendv_epi8(M(no), M(yes), mask);
}
INLINE u8v min8(u8v a, u8v b) { return (u8v)_mm256_min_epu8(M(a), M(b)); }
INLINE u8v max8(u8v a, u8v b) { return (u8v)_mm256_max_epu8(M(a), M(b)); }
INLINE u16v min16(u16v a, u16v b) { return (u16v)_mm256_min_epu16(M(a), M(b)); }
INLINE u32v min32(u32v a, u32v b) { return (u32v)_mm256_min_epu32(M(a), M(b)); }
INLINE u16v max16(u16v a, u16v b) { return (u16v)_mm256_max_epu16(M(a), M(b)); }
INLINE u32v max32(u32v a, u32v b) { return (u32v)_mm256_max_epu32(M(a), M(b)); }
INLINE u32v count_if_below32(u32v counts, u32v a, u32v b) {
    return counts - (u32v)((i32v)a < (i32v)b);
}
INLINE u64v count_if_below64(u64v counts, u64v a, u64v b) { return counts - below64(a, b); }
INLINE u64v min64(u64v a, u64v b) { return (u64v)select8(M(a < b), (u8v)a, (u8v)b); }
INLINE u64v max64(u64v a, u64v b) { return (u64v)select8(M(a < b), (u8v)b, (u8v)a); }
INLINE f64v raise_peak(f64v peak, f64v v) {
    return _mm256_max_pd(peak, (f64v)((u64v)v & INT64_MAX));
}
INLINE u16v sum_products8(u8v a, u8v b) { return (u16v)_mm256_maddubs_epi16(M(a), M(b)); }
INLINE u32v sum_pairs16(u16v v) { return (u32v)_mm256_madd_epi16(M(v), _mm256_set1_epi16(1)); }
INLINE f64v multiply_add64(f64v a, f64v b, f64v c) { return _mm256_fmadd_pd(a, b, c); }
INLINE f32v multiply_add(f32v a, f32v b, f32v c) { return _mm256_fmadd_ps(a, b, c); }
INLINE u8v subtract_or_zero8(u8v a, u8v b) { return (u8v)_mm256_subs_epu8(M(a), M(b)); }
INLINE u16v subtract_or_zero16(u16v a, u16v b) { return (u16v)_mm256_subs_epu16(M(a), M(b)); }
INLINE u8v halve_upward8(u8v v) { return (u8v)_mm256_avg_epu8(M(v), _mm256_setzero_si256()); }

INLINE u8v look_up16(const uint8_t *table, u8v index) {
    __m256i row = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));
    return (u8v)_mm256_shuffle_epi8(row, M(index));
}

// A table is taken as rows of 16 entries, and the index's high bits pick among them by blends,
// which read only a mask's top bit. A shuffle gives zero where its index has the top bit set, so a
// cheaper OR can pick between the table's two halves.
INLINE u8v look_up_row(const uint8_t *table, u8v index, bool has_256) {
    return has_256 ? look_up16(table, index) | look_up16(table + 128, index ^ 0x80)
                   : look_up16(table, index & 15);
}
INLINE u8v look_up_2_rows(const uint8_t *table, u8v index, bool has_256) {
    return select8(M((u16v)index << 3), look_up_row(table + 16, index, has_256),
                   look_up_row(table, index, has_256));
}
INLINE u8v look_up_4_rows(const uint8_t *table, u8v index, bool has_256) {
    return select8(M((u16v)index << 2), look_up_2_rows(table + 32, index, has_256),
                   look_up_2_rows(table, index, has_256));
}
INLINE u8v look_up_8_rows(const uint8_t *table, u8v index, bool has_256) {
    return select8(M(index + index), look_up_4_rows(table + 64, index, has_256),
                   look_up_4_rows(table, index, has_256));
}
INLINE u8v look_up128(const uint8_t *table, u8v index) {
    return look_up_8_rows(table, index, false);
}
INLINE u8v look_up256(const uint8_t *table, u8v index) {
    return look_up_8_rows(table, index, true);
}

// AVX2 cannot shift each 16-bit lane by its own count: multiply by 2^(16 - count) instead.
INLINE u16v shift_right_each16(u16v v, u16v counts) {
    static const uint8_t high_bytes[16] = {0, 128, 64, 32, 16, 8, 4, 2, 1};
    u8v factors = look_up16(high_bytes, (u8v)min16(counts, (u16v){0} + 0x0F00));
    return (u16v)_mm256_mulhi_epu16(M(v), M(factors));
}

// Packing and unpacking work within each 128-bit half; swapping the middle quarters makes up for
// it.
INLINE __m256i swap_middle(__m256i v) { return _mm256_permute4x64_epi64(v, 0xD8); }

#define UNPACK(bits, low, high, half)                                                              \
    (half ? _mm256_unpackhi_epi##bits(low, high) : _mm256_unpacklo_epi##bits(low, high))
#define JOIN(bits, low, high, half) UNPACK(bits, swap_middle(M(low)), swap_middle(M(high)), half)
INLINE u16v join8(u8v low, u8v high, int half) { return (u16v)UNPACK(8, M(low), M(high), half); }
INLINE u32v join16(u16v low, u16v high, int half) { return (u32v)JOIN(16, low, high, half); }
INLINE u64v join32(u32v low, u32v high, int half) { return (u64v)JOIN(32, low, high, half); }

INLINE u16v split32(u32v a, u32v b, int high) {
    __m256i order = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
    __m256i x = _mm256_shuffle_epi8(M(a), order), y = _mm256_shuffle_epi8(M(b), order);
    return (u16v)swap_middle(high ? _mm256_unpackhi_epi64(x, y) : _mm256_unpacklo_epi64(x, y));
}
INLINE u32v loosely_split64(u64v a, u64v b, int high) {
    return (u32v)(high ? _mm256_shuffle_ps((__m256)a, (__m256)b, 0xDD)
                       : _mm256_shuffle_ps((__m256)a, (__m256)b, 0x88));
}
INLINE u32v in_split_order(u32v v) { return (u32v)swap_middle(M(v)); }
INLINE u32v split64(u64v a, u64v b, int high) {
    return in_split_order(loosely_split64(a, b, high));
}

INLINE u16v weave32(u32v a, u32v b, int high) {
    return (u16v)_mm256_blend_epi16(M(high ? a >> 16 : a), M(high ? b : b << 16), 0xAA);
}

INLINE u8v clamp_unsigned(u16v a, u16v b) { return (u8v)_mm256_packus_epi16(M(a), M(b)); }
INLINE u8v clamp_signed(u16v a, u16v b) { return (u8v)_mm256_packs_epi16(M(a), M(b)); }
INLINE u8v to_packed_order(u8v v) { return (u8v)swap_middle(M(v)); }
INLINE u8v to_memory_order(u8v v) { return (u8v)swap_middle(M(v)); }
INLINE u8v to_woven_order(u8v v) {
    return (u8v)_mm256_shuffle_epi8(
        _mm256_permutevar8x32_epi32(M(v), _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7)),
        M(((u8v){WOVEN_BYTES, WOVEN_BYTES})));
}
INLINE u8v from_woven_order(u8v v) {
    return (u8v)_mm256_permutevar8x32_epi32(
        _mm256_shuffle_epi8(M(v), M(((u8v){UNWOVEN_BYTES, UNWOVEN_BYTES}))),
        _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

INLINE u16v load_low_bytes(const char *p) {
    return (u16v)_mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)p));
}
INLINE void store_low_bytes(char *p, u16v v) {
    _mm_storeu_si128((__m128i *)p, _mm_packus_epi16(_mm256_castsi256_si128(M(v)),
                                                    _mm256_extracti128_si256(M(v), 1)));
}
INLINE u32v load_triples(const char *p) {
    return (u32v)_mm256_shuffle_epi8(
        _mm256_loadu2_m128i((const __m128i *)(p + 8), (const __m128i *)p),
        M(((u8v){TRIPLES_SPREAD(0), TRIPLES_SPREAD(4)})));
}
INLINE void store_triples(char *p, u32v v) {
    __m256i triples = _mm256_permutevar8x32_epi32(
        _mm256_shuffle_epi8(M(v), M(((u8v){TRIPLES_GATHERED, TRIPLES_GATHERED}))),
        _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 0, 0));
    _mm_storeu_si128((__m128i *)p, _mm256_castsi256_si128(triples));
    _mm_storel_epi64((__m128i *)(p + 16), _mm256_extracti128_si256(triples, 1));
}

// Only eight entries fit in a vector, so the index's fourth bit must supply the sign. XORing the
// index into the top four bits does that. Its other three bits were XORed into each entry
// beforehand, so they cancel.
INLINE f32v look_up_nibbles(const float *table, u32v index) {
    u32v entries = (u32v)_mm256_loadu_ps(table) ^ (u32v) { 0, 1, 2, 3, 4, 5, 6, 7 } << 28;
    return (f32v)((u32v)_mm256_permutevar8x32_epi32(M(entries), M(index)) ^ index << 28);
}

INLINE f32v round_to_whole(f32v v, bool downward) {
    return downward ? _mm256_round_ps(v, _MM_FROUND_FLOOR) : _mm256_round_ps(v, _MM_FROUND_TRUNC);
}
INLINE f64v round_to_float32(f64v v) { return _mm256_cvtps_pd(_mm256_cvtpd_ps(v)); }

INLINE u32v widen_float16(u16v v, int half) {
    return (u32v)_mm256_cvtph_ps(half ? _mm256_extracti128_si256(M(v), 1)
                                      : _mm256_castsi256_si128(M(v)));
}
#define NARROW_TO_FLOAT16 _mm256_cvtps_ph
