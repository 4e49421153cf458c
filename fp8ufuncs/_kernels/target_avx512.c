// Compiles every kernel for x86 with AVX-512, but without VBMI.
#include "flags.h"
#include "kernels.h"

#ifdef F8_X86
#include <immintrin.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl"))),        \
                             apply_to = function)
#else
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl")
#endif

#include "simd/avx512_words.h"

#include "loops/all.h"

// Short jobs go to AVX2. It needs less padding, and some Intel cores slow down after any 512-bit
// instruction.
DEFINE_TARGET(avx512, &f8_avx2);

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
