// Compiles every kernel for x86 with AVX2, F16C and FMA.
#include "flags.h"
#include "kernels.h"

#ifdef F8_X86
#include <immintrin.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,f16c,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,f16c,fma")
#endif

#include "simd/avx2.h"

#include "loops/all.h"

DEFINE_TARGET(avx2, NULL);

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
