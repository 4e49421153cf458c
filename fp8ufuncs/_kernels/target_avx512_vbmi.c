// Compiles every kernel for x86 with AVX-512 and VBMI.
#include "flags.h"
#include "kernels.h"

#ifdef F8_X86
#include <immintrin.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(                                                                      \
    __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi")
#endif

#include "simd/avx512_vbmi.h"

#include "loops/all.h"

DEFINE_TARGET(avx512_vbmi, &f8_avx2);

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
