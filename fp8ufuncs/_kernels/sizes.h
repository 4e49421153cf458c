// Small helpers for sizes and alignment.
#ifndef F8_SIZES_H
#define F8_SIZES_H

#include <stddef.h>

enum { WIDEST_VECTOR = 64 }; // the bytes in a vector of the widest target

static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t larger(size_t a, size_t b) { return a < b ? b : a; }

#endif
