// The rest of the primitives for AVX-512 without VBMI, which can permute nothing smaller than 16
// bits across a whole vector.
#include "avx512.h"

// Looks up the pair of bytes that holds each wanted entry. `look_up_bytes` then picks one of them.
INLINE u16v look_up_words(const uint8_t *table, u16v pair, bool has_256) {
    __m512i low = _mm512_permutex2var_epi16(_mm512_loadu_si512(table), M(pair),
                                            _mm512_loadu_si512(table + 64));
    if (!has_256)
        return (u16v)low;
    __m512i high = _mm512_permutex2var_epi16(_mm512_loadu_si512(table + 128), M(pair),
                                             _mm512_loadu_si512(table + 192));
    return (u16v)_mm512_mask_mov_epi16(low, _mm512_test_epi16_mask(M(pair), _mm512_set1_epi16(64)),
                                       high);
}
INLINE u8v look_up_bytes(const uint8_t *table, u8v index, bool has_256) {
    const mask8 odd_lanes = 0xAAAAAAAAAAAAAAAA;
    u16v even = look_up_words(table, (u16v)index >> 1, has_256),
         odd = look_up_words(table, (u16v)index >> 9, has_256);
    return select8(_mm512_test_epi8_mask(M(index), _mm512_set1_epi8(1)),
                   select8(odd_lanes, (u8v)odd, (u8v)(even >> 8)),
                   select8(odd_lanes, (u8v)(odd << 8), (u8v)even));
}
INLINE u8v look_up128(const uint8_t *table, u8v index) {
    return look_up_bytes(table, index, false);
}
INLINE u8v look_up256(const uint8_t *table, u8v index) { return look_up_bytes(table, index, true); }

#define FOUR_TIMES(bytes) M(((u8v){bytes, bytes, bytes, bytes}))
INLINE u8v transpose_32_bits(u8v v) {
    return (u8v)_mm512_permutexvar_epi32(
        _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), M(v));
}
INLINE u8v to_woven_order(u8v v) {
    return (u8v)_mm512_shuffle_epi8(M(transpose_32_bits(v)), FOUR_TIMES(WOVEN_BYTES));
}
INLINE u8v from_woven_order(u8v v) {
    return transpose_32_bits((u8v)_mm512_shuffle_epi8(M(v), FOUR_TIMES(UNWOVEN_BYTES)));
}
