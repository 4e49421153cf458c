// Includes every kernel, to be compiled on the primitives that the including file chose.
#include "arithmetic.h"
#include "bit_streams.h"
#include "convert.h"
#include "decode.h"
#include "dither.h"
#include "encode.h"
#include "gpu/packed.h"
#include "gpu/packed_scaled.h"
#include "gpu/unit_steps.h"
#include "lines.h"
#include "look_up.h"
#include "peaks.h"
#include "ranks.h"
#include "scaled/candidates.h"
#include "scaled/errors.h"
#include "scaled/nibbles.h"
#include "scaled/products.h"
#include "scaled/quantize.h"
#include "scaled/scales.h"
#include "scaled/short_blocks.h"
#include "screens.h"
#include "shorten.h"
#include "totals.h"
#include "wide_ranks.h"

#define KERNEL_FUNCTION(id, function) function,
#define DEFINE_TARGET(name, for_short_jobs)                                                        \
    const f8_target f8_##name = {#name, LANES, for_short_jobs, {F8_KERNELS(KERNEL_FUNCTION)}}
