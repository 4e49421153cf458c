// The calling thread's floating-point flags, as a status.
#ifndef F8_FLAGS_H
#define F8_FLAGS_H

#include <fenv.h>

#include "kernels.h"

static inline int f8_flags_of(unsigned status) {
    return (status & F8_OVERFLOW ? FE_OVERFLOW : 0) | (status & F8_INVALID ? FE_INVALID : 0) |
           (status & F8_DIVIDE ? FE_DIVBYZERO : 0);
}

static inline unsigned f8_raised_status(void) {
    int flags = fetestexcept(FE_OVERFLOW | FE_INVALID | FE_DIVBYZERO);
    return (flags & FE_OVERFLOW ? F8_OVERFLOW : 0) | (flags & FE_INVALID ? F8_INVALID : 0) |
           (flags & FE_DIVBYZERO ? F8_DIVIDE : 0);
}

// NumPy turns the flags into warnings.
static inline void f8_raise_status(unsigned status) {
    if (status)
        feraiseexcept(f8_flags_of(status));
}

#endif
