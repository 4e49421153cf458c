#include "simd/scalar.h"

#include "loops/all.h"

DEFINE_TARGET(scalar, NULL);
