// Audits scaled codes: it measures how far they are from the original values, as f8_errors. The
// sums are in float64, where no float32's square can overflow or underflow.
#pragma once

#include <math.h>

#include "../read.h"
#include "products.h"

typedef struct {
    f64v total, signal, noise, largest_error;
    u64v saturated, flushed, nonfinite;
} error_lanes;

// Adds a vector of items to the sums. `is_narrow` says that the originals fit in float32. Unless
// the call is `wary`, an item that is not finite spoils the sums, and the caller must start again.
INLINE void compare_lanes(error_lanes *sums, f64v original, f64v restored, f64v limit,
                          bool is_narrow, bool wary) {
    f64v error = original - restored;
    if (wary) {
        u64v finite = below64(double_bits(error) & INT64_MAX, splat64(0x7FFull << 52));
        original = as_double(double_bits(original) & finite);
        error = as_double(double_bits(error) & finite);
        sums->nonfinite += finite + 1;
    }
    sums->total += original;
    // The square of a float32 is exact, however it is added.
    sums->signal = is_narrow ? multiply_add64(original, original, sums->signal)
                             : sums->signal + original * original;
    sums->noise += error * error;
    sums->largest_error = raise_peak(sums->largest_error, error);
    if (wary || !is_narrow) {
        u64v size = double_bits(original) & INT64_MAX;
        sums->saturated = count_if_below64(sums->saturated, double_bits(limit), size);
        sums->flushed =
            count_if_below64(sums->flushed, double_bits(restored) << 1, min64(size, splat64(1)));
    }
}

// Returns the bits of the largest float32 that does not saturate with this scale. They are found in
// integers, since the CPU may be flushing subnormal results.
INLINE uint32_t largest_in_range(uint32_t scale_bits, double limit) {
    float scale;
    memcpy(&scale, &scale_bits, sizeof scale);
    double reach = fabs(scale * limit);
    uint64_t bits;
    memcpy(&bits, &reach, sizeof bits);
    int64_t cut = (int64_t)(bits >> 29) - ((int64_t)(1023 - 127) << 23);
    if (__builtin_expect(cut < 1 << 23, false))
        return (uint32_t)(reach * 0x1p149);
    return cut < FLOAT32_INFINITY ? (uint32_t)cut : FLOAT32_INFINITY;
}

INLINE void add_error_lanes(f8_errors *totals, error_lanes sums) {
    enum { COUNT = sizeof(f64v) / 8 };
    struct {
        double total[COUNT], signal[COUNT], noise[COUNT], largest_error[COUNT];
        uint64_t saturated[COUNT], flushed[COUNT], nonfinite[COUNT];
    } lanes;
    memcpy(&lanes, &sums, sizeof lanes);
    for (int i = 0; i < COUNT; i++) {
        totals->total += lanes.total[i];
        totals->signal += lanes.signal[i];
        totals->noise += lanes.noise[i];
        if (totals->largest_error < lanes.largest_error[i])
            totals->largest_error = lanes.largest_error[i];
        totals->saturated += lanes.saturated[i];
        totals->flushed += lanes.flushed[i];
        totals->nonfinite += lanes.nonfinite[i];
    }
}

// `read` is NULL for float64. Returns the scales that come next.
INLINE step_scales compare_all(const f8_audit *audit, const char *codes, step_scales scales,
                               const char *originals, size_t count, read_function *read,
                               size_t width, bool wary, f8_errors *totals) {
    error_lanes sums = {.total = (f64v){0}};
    u32v saturated = splat32(0), flushed = splat32(0), largest[2] = {0};
    for (size_t i = 0; i < count; i += LANES, originals += width * LANES, next_scales(&scales)) {
        prefetch_step(originals, width);
        prefetch(codes + i, FETCH_AHEAD);
        if (read && !wary && (!i || !scales.used)) {
            largest[0] = splat32(largest_in_range(shared_scale(scales, 0), audit->limit));
            largest[1] = splat32(largest_in_range(shared_scale(scales, 1), audit->limit));
        }
        f32v restored[4];
        scale_step(decode_step(&audit->scaled.decoding, codes + i), scales, audit->scaled.lifts,
                   restored);
        UNROLLED for (int part = 0; part < PARTS(8); part++) {
            int quarter = part / 2, half = part % 2;
            f64v original = read ? widen_float32(as_float(read(originals, quarter)), half)
                                 : as_double(load64(originals, part));
            f32v scale = as_float(as_bits(scale_of_quarter(scales, quarter)) & 0x7FFFFFFF);
            compare_lanes(&sums, original, widen_float32(restored[quarter], half),
                          widen_float32(scale, scales.shared ? 0 : half) * audit->limit, read,
                          wary);
        }
        if (read && !wary) // float32 lanes count these in half as many vectors
            EACH_QUARTER {
                u32v size = read(originals, q) & 0x7FFFFFFF;
                saturated = count_if_below32(saturated, largest[q / 2], size);
                flushed = count_if_below32(flushed, as_bits(restored[q]) & 0x7FFFFFFF,
                                           min32(size, splat32(1)));
            }
    }
    add_error_lanes(totals, sums);
    totals->saturated += signed_sum_of_lanes(saturated);
    totals->flushed += signed_sum_of_lanes(flushed);
    return scales;
}

// Items are compared in runs of this length. Short sums stay accurate, and are quickly made again
// if one proves not to be finite.
enum { COMPARED_AT_ONCE = 2048 };

INLINE unsigned audit_all(const f8_audit audit, char *const *operands, size_t count,
                          read_function *read, size_t width) {
    const char *codes = operands[0], *originals = operands[2];
    f8_errors *totals = (f8_errors *)operands[3];
    if (audit.scaled.sharing == 1) {
        compare_all(&audit, codes, (step_scales){.start = operands[1]}, originals, count, read,
                    width, true, totals);
        return 0;
    }
    step_scales scales = first_scales(operands[1], true, audit.scaled.sharing), next;
    for (size_t run; count; count -= run, codes += run, originals += run * width, scales = next) {
        run = smaller(count, COMPARED_AT_ONCE);
        f8_errors before = *totals;
        if (!before.nonfinite) {
            next = compare_all(&audit, codes, scales, originals, run, read, width, false, totals);
            if (isfinite(totals->noise))
                continue;
            *totals = before;
        }
        next = compare_all(&audit, codes, scales, originals, run, read, width, true, totals);
    }
    return 0;
}

#define DEFINE_AUDITOR(type, read, width)                                                          \
    static unsigned audit_##type(const void *parameters, char *const *operands, size_t count) {    \
        return audit_all(*(const f8_audit *)parameters, operands, count, read, width);             \
    }
DEFINE_AUDITOR(float16, read_float16, 2)
DEFINE_AUDITOR(bfloat16, read_bfloat16, 2)
DEFINE_AUDITOR(float32, read_float32, 4)
DEFINE_AUDITOR(float64, NULL, 8)
