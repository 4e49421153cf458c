// What the vector targets share. LANES is their width in bytes; scalar.h explains each primitive.
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))

typedef uint8_t u8v __attribute__((vector_size(LANES)));
typedef uint16_t u16v __attribute__((vector_size(LANES)));
typedef uint32_t u32v __attribute__((vector_size(LANES)));
typedef uint64_t u64v __attribute__((vector_size(LANES)));

// x86 has no byte shifts, and compilers emulate them poorly.
INLINE u8v shift_left8(u8v v, int count) {
    return (u8v)((u16v)v << count) & (uint8_t)(0xFF << count);
}
INLINE u8v shift_right8(u8v v, int count) {
    return (u8v)((u16v)v >> count) & (uint8_t)(0xFF >> count);
}
