// Quantizes, dequantizes, audits and multiplies C-order arrays that have a scale for each block.
// scaling.c has the functions that write codes and scales, and dequantizing.c those that read them.
//
// Only `f8_quantize` and `f8_dot_scaled` start threads, and only if the array allows it. Results do
// not depend on the thread's floating-point modes, and its flags stay as they were.
#ifndef F8_SCALING_H
#define F8_SCALING_H

#include "walk.h"

typedef struct {
    f8_kernel_id measure, choose, divide;
    f8_kernel_id quantize; // does both `divide` and `encode`, or is F8_KERNEL_COUNT for none
    uint64_t infinity;     // magnitudes from these bits up do not count as peaks; with 0, all count
    f8_scale_rule rule;
    f8_job encode; // rounds quotients to codes; operand 1 is left free for any random bits
} f8_quantizer;

// Raises each item of `peaks` to its block's peak, if that is larger. Peaks have the values' type.
void f8_measure(const f8_blocked_array *array, const f8_quantizer *quantizer, char *peaks);

// Writes a scale for each peak. A scale is Inf where its type cannot hold it.
void f8_choose_scales(const f8_quantizer *quantizer, char *peaks, size_t width, float *scales,
                      size_t count);

// Writes the codes. With `chooses`, it chooses and writes the scales too, while each block is in
// the cache. Otherwise it reads them, and if the rule `multiplies`, the array must have factors in
// place of scales.
void f8_quantize(const f8_blocked_array *array, const f8_quantizer *quantizer, int chooses,
                 f8_stream stream);

// Writes the values with one of the F8_MULTIPLY kernels, and returns the status.
unsigned f8_dequantize(const f8_blocked_array *array, f8_kernel_id kernel,
                       const f8_decoding *decoding);

// Adds to `errors` with one of the F8_AUDIT kernels.
void f8_audit_codes(const f8_blocked_array *array, f8_kernel_id kernel, const f8_audit *audit,
                    f8_errors *errors);

// The array's `values` are one line of float32. Adds the dot product of that and each line of
// scaled codes to `results`, and returns the status.
unsigned f8_dot_scaled(const f8_blocked_array *array, const f8_decoding *decoding, float *results);

// The array's `values` are a float32 weight for each line. Adds each line of scaled codes times its
// weight to `results`, and returns the status.
unsigned f8_add_scaled(const f8_blocked_array *array, const f8_decoding *decoding, float *results);

#endif
