// Rounds float32 magnitudes to a grid, which is the values of a format. It adds a power of two
// whose last place is the format's spacing at that size, so that the CPU's own addition does the
// rounding. The sum's low bits then count the spacings.
#pragma once

#include "../lanes.h"

// Returns the power of two that starts the magnitude's binade, or the least normal value if that is
// larger.
INLINE u32v binade_of(f8_grid grid, u32v size) {
    return max32(size & FLOAT32_INFINITY, splat32(grid.least_normal));
}

INLINE u32v within_limit(f8_grid grid, u32v size) { return min32(size, splat32(grid.limit)); }

// Returns the magnitude of the nearest even code in the low half of each lane, for a size within
// the limit. The sum's low bits hold the significand, and shifting the sum brings its exponent
// field down to be added to that.
INLINE u32v nearest_code(f8_grid grid, u32v size) {
    int dropped = 23 - grid.mantissa_bits;
    // An even number in the addend's low bits changes no rounding, and this one cancels the bias.
    uint32_t raised = (uint32_t)dropped << 23;
    uint16_t unbias = (uint16_t)(0 - ((grid.least_normal + raised) >> dropped));
    u32v sum = as_bits(as_float(size) + as_float(binade_of(grid, size) + (raised + unbias)));
    return sum + (sum >> dropped);
}

// Returns the sum of the squared errors that a scale gives to `count` vectors of magnitudes.
// `count` is a multiple of 4. Each turn of the loop divides for the next one, so that neither
// waits.
INLINE f32v squared_errors(f8_grid grid, const f32v *sizes, size_t count, f32v scale) {
    f32v sums[4] = {(f32v){0}}, quotients[4], values[4];
    const f32v steps = splat_float((float)(1 << (23 - grid.mantissa_bits)));
    IN_TURNS(quotients, sizes[k] / scale)
    for (size_t i = 0; i < count; i += 4) {
        IN_TURNS(values, as_float(within_limit(grid, as_bits(quotients[k]))))
        if (i + 4 < count)
            IN_TURNS(quotients, sizes[i + 4 + k] / scale)
        UNROLLED for (int k = 0; k < 4; k++) {
            f32v binade = as_float(binade_of(grid, as_bits(values[k])));
            values[k] = multiply_add(binade, -steps, multiply_add(binade, steps, values[k]));
            PIN(values[k]);
        }
        IN_TURNS(values, sizes[i + k] - values[k] * scale)
        IN_TURNS(sums, multiply_add(values[k], values[k], sums[k]))
    }
    return add_quarters(sums);
}

// This is `squared_errors` with no division, so a quotient near a tie may be rounded the wrong way.
// The addend is a multiple of the quotient itself, as in Veltkamp's splitting.
INLINE f32v rough_squared_errors(f8_grid grid, const f32v *sizes, size_t count, f32v scale,
                                 f32v reciprocal) {
    const float steps = (float)(1 << (23 - grid.mantissa_bits));
    const u32v least_addend = as_bits(as_float(splat32(grid.least_normal)) * (1.5f * steps));
    f32v sums[4] = {(f32v){0}}, stepped = reciprocal * steps, addends[4], values[4];
    for (size_t i = 0; i < count; i += 4) {
        IN_TURNS(addends, as_float(max32(as_bits(sizes[i + k] * stepped), least_addend)))
        IN_TURNS(values, multiply_add(sizes[i + k], reciprocal, -addends[k]) + addends[k])
        IN_TURNS(values, as_float(within_limit(grid, as_bits(values[k]))))
        IN_TURNS(values, sizes[i + k] - values[k] * scale)
        IN_TURNS(sums, multiply_add(values[k], values[k], sums[k]))
    }
    return add_quarters(sums);
}
