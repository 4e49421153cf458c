// Converts between a status and the calling thread's floating-point flags, and resets the thread's
// floating-point modes.
#ifndef F8_FLAGS_H
#define F8_FLAGS_H

#include <fenv.h>

#include "kernels.h"

#ifdef F8_X86
#include <xmmintrin.h>
#endif

static inline int f8_flags_of(unsigned status) {
    return (status & F8_OVERFLOW ? FE_OVERFLOW : 0) | (status & F8_INVALID ? FE_INVALID : 0) |
           (status & F8_DIVIDE ? FE_DIVBYZERO : 0);
}

static inline unsigned f8_raised_status(void) {
    int flags = fetestexcept(FE_OVERFLOW | FE_INVALID | FE_DIVBYZERO);
    return (flags & FE_OVERFLOW ? F8_OVERFLOW : 0) | (flags & FE_INVALID ? F8_INVALID : 0) |
           (flags & FE_DIVBYZERO ? F8_DIVIDE : 0);
}

// Raises the thread's flags, which NumPy turns into warnings.
static inline void f8_raise_status(unsigned status) {
    if (status)
        feraiseexcept(f8_flags_of(status));
}

// Kernels need the default modes, but any library may have made the thread flush subnormals to
// zero. Afterwards, `fesetenv(saved)` brings back the modes and the flags as they were.
static inline void f8_use_default_modes(fenv_t *saved) {
    fegetenv(saved);
    fesetenv(FE_DFL_ENV);
}

// Returns false if the thread is known to have the default modes. On x86, checking them is far
// cheaper than switching them.
static inline bool f8_modes_may_differ(void) {
#ifdef F8_X86
    return (_mm_getcsr() & ~_MM_EXCEPT_MASK) != _MM_MASK_MASK;
#else
    return true;
#endif
}

#endif
