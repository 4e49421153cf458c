// How far scaled codes are from the original values. In float64, no float32's square is lost.
#pragma once

#include "read.h"
#include "scaled.h"

typedef struct {
    f64v total, signal, noise;
    u64v largest_error, saturated, flushed, finite;
} error_lanes;

INLINE void compare_lanes(error_lanes *sums, f64v original, f64v restored, f64v limit) {
    u64v size = double_bits(original) & INT64_MAX;
    u64v error = double_bits(original - restored) & INT64_MAX;
    u64v finite = below64(error, splat64(0x7FFull << 52));
    size &= finite;
    error &= finite;
    sums->total += as_double(double_bits(original) & finite);
    sums->signal += as_double(size) * as_double(size);
    sums->noise += as_double(error) * as_double(error);
    sums->largest_error = max64(sums->largest_error, error);
    sums->finite -= finite;
    sums->saturated -= below64(double_bits(limit), size);
    sums->flushed -= below64(double_bits(restored) << 1, splat64(1)) & below64(splat64(0), size);
}

INLINE void add_error_lanes(f8_errors *totals, error_lanes sums, size_t count) {
    enum { COUNT = sizeof(f64v) / 8 };
    struct {
        double total[COUNT], signal[COUNT], noise[COUNT], largest_error[COUNT];
        uint64_t saturated[COUNT], flushed[COUNT], finite[COUNT];
    } lanes;
    memcpy(&lanes, &sums, sizeof lanes);
    totals->nonfinite += count;
    for (int i = 0; i < COUNT; i++) {
        totals->total += lanes.total[i];
        totals->signal += lanes.signal[i];
        totals->noise += lanes.noise[i];
        if (totals->largest_error < lanes.largest_error[i])
            totals->largest_error = lanes.largest_error[i];
        totals->saturated += lanes.saturated[i];
        totals->flushed += lanes.flushed[i];
        totals->nonfinite -= lanes.finite[i];
    }
}

// `read` is NULL for float64.
INLINE unsigned compare_all(const void *parameters, char *const *operands, size_t count,
                            read_function *read, size_t width) {
    const f8_audit audit = *(const f8_audit *)parameters;
    const char *codes = operands[0], *scales = operands[1], *originals = operands[2];
    error_lanes sums = {(f64v){0}};
    for (size_t i = 0; i < count; i += LANES, scales += 4 * LANES, originals += width * LANES) {
        top_bytes values = decode_step(&audit.decoding, codes + i);
        UNROLLED for (int part = 0; part < PARTS(8); part++) {
            int quarter = part / 2, half = part % 2;
            f64v original = read ? widen_float32(as_float(read(originals, quarter)), half)
                                 : as_double(load64(originals, part));
            f64v scale = widen_float32(as_float(load32(scales, quarter) & 0x7FFFFFFF), half);
            compare_lanes(
                &sums, original,
                widen_float32(scaled_quarter(values, (step_scales){scales}, quarter), half),
                scale * audit.limit);
        }
    }
    add_error_lanes((f8_errors *)operands[3], sums, count);
    return 0;
}

#define DEFINE_AUDITOR(type, read, width)                                                          \
    static unsigned audit_##type(const void *parameters, char *const *operands, size_t count) {    \
        return compare_all(parameters, operands, count, read, width);                              \
    }
DEFINE_AUDITOR(float16, read_float16, 2)
DEFINE_AUDITOR(bfloat16, read_bfloat16, 2)
DEFINE_AUDITOR(float32, read_float32, 4)
DEFINE_AUDITOR(float64, NULL, 8)
