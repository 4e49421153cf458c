// Works on C-order arrays that have a scale for each block. Only `f8_quantize` and `f8_dot_scaled`
// start threads, and only if the array allows it.
// Results do not depend on the thread's floating-point modes, and its flags stay as they were.
#ifndef F8_SCALING_H
#define F8_SCALING_H

#include "walk.h"

typedef struct {
    f8_kernel_id measure, choose, divide;
    f8_kernel_id quantize; // what `divide` and `encode` do, or F8_KERNEL_COUNT if no kernel does
    uint64_t infinity;     // in the type of the values
    f8_scale_rule rule;
    f8_job encode; // from quotients to codes; if stochastic, operand 1 is left to be filled
} f8_quantizer;

// Raises each block's item of `peaks`, which have the type of the values.
void f8_measure(const f8_blocked_array *array, const f8_quantizer *quantizer, char *peaks);

// A scale is Inf where its type cannot hold it.
void f8_choose_scales(const f8_quantizer *quantizer, char *peaks, size_t width, float *scales,
                      size_t count);

// With `chooses`, writes the scales too, while each block is in the cache. Otherwise, if the rule
// `multiplies`, the array has factors in place of scales.
void f8_quantize(const f8_blocked_array *array, const f8_quantizer *quantizer, int chooses,
                 f8_stream stream);

// Writes the values with one of the F8_MULTIPLY kernels, and returns the status.
unsigned f8_dequantize(const f8_blocked_array *array, f8_kernel_id kernel,
                       const f8_decoding *decoding);

// Adds to `errors` with one of the F8_AUDIT kernels.
void f8_audit_codes(const f8_blocked_array *array, f8_kernel_id kernel, const f8_audit *audit,
                    f8_errors *errors);

// The values are one float32 line. Adds its product with each line of codes to `results`, and
// returns the status.
unsigned f8_dot_scaled(const f8_blocked_array *array, const f8_decoding *decoding, float *results);

// The values are one float32 weight for each line of codes. Adds each line times its weight to
// `results`, and returns the status.
unsigned f8_add_scaled(const f8_blocked_array *array, const f8_decoding *decoding, float *results);

#endif
