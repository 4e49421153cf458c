// The rest of the primitives for AVX-512 with VBMI, which permutes the bytes of two whole vectors
// in one instruction.
#define QUICK_TABLES
#include "avx512.h"

INLINE u8v look_up64(const uint8_t *table, u8v index) {
    return (u8v)_mm512_permutexvar_epi8(M(index), _mm512_loadu_si512(table));
}
INLINE u8v look_up128(const uint8_t *table, u8v index) {
    return (u8v)_mm512_permutex2var_epi8(_mm512_loadu_si512(table), M(index),
                                         _mm512_loadu_si512(table + 64));
}
INLINE u8v look_up256(const uint8_t *table, u8v index) {
    return select8(_mm512_movepi8_mask(M(index)), look_up128(table + 128, index),
                   look_up128(table, index));
}

#define FOUR_IN_TURNS(n) n, n + 16, n + 1, n + 17, n + 2, n + 18, n + 3, n + 19
#define WOVEN(n) FOUR_IN_TURNS(n), FOUR_IN_TURNS(n + 32)
INLINE u8v to_woven_order(u8v v) {
    const u8v order = {WOVEN(0), WOVEN(4), WOVEN(8), WOVEN(12)};
    return (u8v)_mm512_permutexvar_epi8(M(order), M(v));
}

#define EVERY_OTHER(n) n, n + 2, n + 4, n + 6
#define QUARTER(n) EVERY_OTHER(n), EVERY_OTHER(n + 16), EVERY_OTHER(n + 32), EVERY_OTHER(n + 48)
INLINE u8v from_woven_order(u8v v) {
    const u8v order = {QUARTER(0), QUARTER(1), QUARTER(8), QUARTER(9)};
    return (u8v)_mm512_permutexvar_epi8(M(order), M(v));
}

// Gives the low or the high byte of each lane of the halves `a` and `b`, in the order of memory.
#define EVERY_FOURTH(n) n, n + 4, n + 8, n + 12
#define SIXTEEN(n) EVERY_FOURTH(n), EVERY_FOURTH(n + 16), EVERY_FOURTH(n + 32), EVERY_FOURTH(n + 48)
#define EVENS(n) EVERY_OTHER(n), EVERY_OTHER(n + 8), EVERY_OTHER(n + 16), EVERY_OTHER(n + 24)
INLINE u8v split16(u16v a, u16v b, int high, bool are_woven) {
    const u8v woven = {SIXTEEN(0), SIXTEEN(2), SIXTEEN(64), SIXTEEN(66)};
    const u8v plain = {EVENS(0), EVENS(32), EVENS(64), EVENS(96)};
    return (u8v)_mm512_permutex2var_epi8(M(a), M((are_woven ? woven : plain) + (uint8_t)high),
                                         M(b));
}
