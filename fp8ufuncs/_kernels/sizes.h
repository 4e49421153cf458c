// Small helpers for sizes and alignment.
#ifndef F8_SIZES_H
#define F8_SIZES_H

#include <stddef.h>
#include <stdint.h>

enum { WIDEST_VECTOR = 64 }; // the bytes in a vector of the widest target

static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t larger(size_t a, size_t b) { return a < b ? b : a; }

// Returns how many pieces of this size it takes to hold `count` items.
static inline size_t pieces_of(size_t count, size_t size) { return (count + size - 1) / size; }
static inline size_t rounded_up(size_t count, size_t size) { return pieces_of(count, size) * size; }

// Returns the first address in `memory` that suits any vector, less than WIDEST_VECTOR bytes in.
static inline void *aligned_for_vectors(char *memory) {
    return memory + (0 - (uintptr_t)memory) % WIDEST_VECTOR;
}

#endif
