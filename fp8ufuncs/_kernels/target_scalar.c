// Compiles every kernel in plain C, which runs on any CPU.
#include "simd/scalar.h"

#include "loops/all.h"

DEFINE_TARGET(scalar, NULL);
