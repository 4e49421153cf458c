// The primitives of scalar.h on AVX-512 F, BW, DQ and VL, except for those that move single bytes
// across a whole vector. avx512_words.h and avx512_vbmi.h each add those in their own way.
#define LANES 64
#include "vector.h"

typedef __mmask64 mask8;
#define M(v) ((__m512i)(v))

INLINE mask8 equal8(u8v a, u8v b) { return _mm512_cmpeq_epu8_mask(M(a), M(b)); }
INLINE mask8 less8(u8v a, u8v b) { return _mm512_cmplt_epu8_mask(M(a), M(b)); }
INLINE bool any8(mask8 mask) { return !_kortestz_mask64_u8(mask, mask); }
INLINE bool any_above32(u32v v, uint32_t limit) {
    return _mm512_cmpgt_epu32_mask(M(v), _mm512_set1_epi32((int)limit));
}
INLINE u8v select8(mask8 mask, u8v yes, u8v no) {
    return (u8v)_mm512_mask_mov_epi8(M(no), mask, M(yes));
}
INLINE u8v min8(u8v a, u8v b) { return (u8v)_mm512_min_epu8(M(a), M(b)); }
INLINE u8v max8(u8v a, u8v b) { return (u8v)_mm512_max_epu8(M(a), M(b)); }
INLINE u16v min16(u16v a, u16v b) { return (u16v)_mm512_min_epu16(M(a), M(b)); }
INLINE u32v min32(u32v a, u32v b) { return (u32v)_mm512_min_epu32(M(a), M(b)); }
INLINE u16v max16(u16v a, u16v b) { return (u16v)_mm512_max_epu16(M(a), M(b)); }
INLINE u32v max32(u32v a, u32v b) { return (u32v)_mm512_max_epu32(M(a), M(b)); }
INLINE u32v count_if_below32(u32v counts, u32v a, u32v b) {
    return (u32v)_mm512_mask_add_epi32(M(counts), _mm512_cmplt_epu32_mask(M(a), M(b)), M(counts),
                                       _mm512_set1_epi32(1));
}
INLINE u64v count_if_below64(u64v counts, u64v a, u64v b) {
    return (u64v)_mm512_mask_add_epi64(M(counts), _mm512_cmplt_epu64_mask(M(a), M(b)), M(counts),
                                       _mm512_set1_epi64(1));
}
INLINE u64v min64(u64v a, u64v b) { return (u64v)_mm512_min_epu64(M(a), M(b)); }
INLINE u64v max64(u64v a, u64v b) { return (u64v)_mm512_max_epu64(M(a), M(b)); }
INLINE f64v raise_peak(f64v peak, f64v v) {
    enum { LARGER_MAGNITUDE = 3, WITHOUT_SIGN = 8 };
    return _mm512_range_pd(peak, v, LARGER_MAGNITUDE | WITHOUT_SIGN);
}
INLINE u16v sum_products8(u8v a, u8v b) { return (u16v)_mm512_maddubs_epi16(M(a), M(b)); }
INLINE u32v sum_pairs16(u16v v) { return (u32v)_mm512_madd_epi16(M(v), _mm512_set1_epi16(1)); }
INLINE f64v multiply_add64(f64v a, f64v b, f64v c) { return _mm512_fmadd_pd(a, b, c); }
INLINE f32v multiply_add(f32v a, f32v b, f32v c) { return _mm512_fmadd_ps(a, b, c); }
INLINE u8v subtract_or_zero8(u8v a, u8v b) { return (u8v)_mm512_subs_epu8(M(a), M(b)); }
INLINE u16v subtract_or_zero16(u16v a, u16v b) { return (u16v)_mm512_subs_epu16(M(a), M(b)); }
INLINE u8v halve_upward8(u8v v) { return (u8v)_mm512_avg_epu8(M(v), _mm512_setzero_si512()); }
INLINE u16v shift_right_each16(u16v v, u16v counts) {
    return (u16v)_mm512_srlv_epi16(M(v), M(counts >> 8));
}

INLINE u8v look_up16(const uint8_t *table, u8v index) {
    __m512i row = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)table));
    return (u8v)_mm512_shuffle_epi8(row, M(index));
}

// Unpacking works within each 128-bit quarter, so this first deals each quarter a piece of both
// halves of the vector.
INLINE __m512i deal(__m512i v) {
    return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7), v);
}

#define UNPACK(bits, low, high, half)                                                              \
    (half ? _mm512_unpackhi_epi##bits(low, high) : _mm512_unpacklo_epi##bits(low, high))
#define JOIN(bits, low, high, half) UNPACK(bits, deal(M(low)), deal(M(high)), half)
INLINE u16v join8(u8v low, u8v high, int half) { return (u16v)UNPACK(8, M(low), M(high), half); }
INLINE u32v join16(u16v low, u16v high, int half) { return (u32v)JOIN(16, low, high, half); }
INLINE u64v join32(u32v low, u32v high, int half) { return (u64v)JOIN(32, low, high, half); }

// Permuting 16-bit lanes from two vectors takes three operations on Intel. This way, the low and
// the high halves share their shuffles.
INLINE u16v split32(u32v a, u32v b, int high) {
    const u64v even = {0, 2, 4, 6, 8, 10, 12, 14};
    __m512i order =
        _mm512_broadcast_i32x4(_mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
    return (u16v)_mm512_permutex2var_epi64(_mm512_shuffle_epi8(M(a), order),
                                           M(even + (uint64_t)high),
                                           _mm512_shuffle_epi8(M(b), order));
}
INLINE u32v split64(u64v a, u64v b, int high) {
    const u32v even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return (u32v)_mm512_permutex2var_epi32(M(a), M(even + (uint32_t)high), M(b));
}

// One shuffle moves the halves of one vector, and merges them into the other.
INLINE u16v weave32(u32v a, u32v b, int high) {
    __m512i swap =
        _mm512_broadcast_i32x4(_mm_setr_epi8(2, 3, 0, 1, 6, 7, 4, 5, 10, 11, 8, 9, 14, 15, 12, 13));
    return (u16v)(high ? _mm512_mask_shuffle_epi8(M(b), 0x3333333333333333, M(a), swap)
                       : _mm512_mask_shuffle_epi8(M(a), 0xCCCCCCCCCCCCCCCC, M(b), swap));
}

INLINE u8v clamp_unsigned(u16v a, u16v b) { return (u8v)_mm512_packus_epi16(M(a), M(b)); }
INLINE u8v clamp_signed(u16v a, u16v b) { return (u8v)_mm512_packs_epi16(M(a), M(b)); }
INLINE u8v to_packed_order(u8v v) { return (u8v)deal(M(v)); }
INLINE u8v to_memory_order(u8v v) {
    return (u8v)_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), M(v));
}

INLINE u16v load_low_bytes(const char *p) {
    return (u16v)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i *)p));
}
INLINE void store_low_bytes(char *p, u16v v) {
    _mm256_storeu_si256((__m256i *)p, _mm512_cvtepi16_epi8(M(v)));
}
INLINE u32v load_triples(const char *p) {
    const u32v words = {0, 1, 2, 0, 3, 4, 5, 0, 6, 7, 8, 0, 9, 10, 11, 0};
    const u8v bytes = {TRIPLES_SPREAD(0), TRIPLES_SPREAD(0), TRIPLES_SPREAD(0), TRIPLES_SPREAD(0)};
    return (u32v)_mm512_shuffle_epi8(
        _mm512_permutexvar_epi32(M(words), _mm512_maskz_loadu_epi32(0x0FFF, p)), M(bytes));
}
INLINE void store_triples(char *p, u32v v) {
    const u32v words = {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14};
    const u8v bytes = {TRIPLES_GATHERED, TRIPLES_GATHERED, TRIPLES_GATHERED, TRIPLES_GATHERED};
    _mm512_mask_storeu_epi32(
        p, 0x0FFF, _mm512_permutexvar_epi32(M(words), _mm512_shuffle_epi8(M(v), M(bytes))));
}

INLINE f32v look_up_nibbles(const float *table, u32v index) {
    return _mm512_permutexvar_ps(M(index), _mm512_loadu_ps(table));
}

INLINE u32v loosely_split64(u64v a, u64v b, int high) { return split64(a, b, high); }
INLINE u32v in_split_order(u32v v) { return v; }

INLINE f32v round_to_whole(f32v v, bool downward) {
    return downward ? _mm512_roundscale_ps(v, _MM_FROUND_FLOOR)
                    : _mm512_roundscale_ps(v, _MM_FROUND_TRUNC);
}
INLINE f64v round_to_float32(f64v v) { return _mm512_cvtps_pd(_mm512_cvtpd_ps(v)); }

INLINE u32v widen_float16(u16v v, int half) {
    return (u32v)_mm512_cvtph_ps(half ? _mm512_extracti64x4_epi64(M(v), 1)
                                      : _mm512_castsi512_si256(M(v)));
}
#define NARROW_TO_FLOAT16 _mm512_cvtps_ph
