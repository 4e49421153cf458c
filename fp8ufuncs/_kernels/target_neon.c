// Compiles every kernel for AArch64 with NEON.
#include "kernels.h"

#ifdef F8_ARM
#include <arm_neon.h>
#include <string.h>

#include "simd/neon.h"

#include "loops/all.h"

DEFINE_TARGET(neon, NULL);
#endif
