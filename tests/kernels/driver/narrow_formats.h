// Builds the parameters that describe the narrow formats, and their scales, to the kernels.
#pragma once

#include <math.h>

#include "data.h"
#include "rounding_tables.h"

// This many rounds are enough for each format to meet each rounding mode.
enum { NARROW_ROUNDS = 15 };

typedef struct {
    int bits, mantissa_bits, bias;
} narrow_format;

static const narrow_format e2m1fn = {4, 1, 1}, e2m3fn = {6, 3, 1}, e3m2fn = {6, 2, 3};

static narrow_format narrow_for(int round) {
    return (narrow_format[]){e2m1fn, e2m3fn, e3m2fn}[round % 3];
}

static uint8_t sign_bit_of(narrow_format format) { return (uint8_t)(1 << (format.bits - 1)); }

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float narrow_value(narrow_format format, int byte) {
    int binade = 1 << format.mantissa_bits, magnitude = byte & (sign_bit_of(format) - 1);
    int exponent = magnitude / binade, unit = 1 - format.bias - format.mantissa_bits;
    float size = exponent ? ldexpf(binade + magnitude % binade, unit + exponent - 1)
                          : ldexpf(magnitude, unit);
    return byte & sign_bit_of(format) ? -size : size;
}

static f8_encoding narrow_encoding(int round) {
    static uint16_t remembered[NARROW_ROUNDS][1 << 16];
    static f8_rounding_tables tables[3];
    narrow_format format = narrow_for(round);
    f8_tabulate_rounding(&tables[round % 3], format.mantissa_bits);
    uint8_t sign = sign_bit_of(format);
    return (f8_encoding){
        .signed_zero = true,
        .rounding = round % 5,
        .always_overflows = round % 4 == 3,
        .mantissa_bits = format.mantissa_bits,
        .least_exponent = 128 - format.bias,
        .largest = sign - 1,
        .special_codes = {sign - 1, sign - 1, sign},
        .special_status = {~round & F8_OVERFLOW, ~round & F8_INVALID, F8_INVALID},
        .remembered = remembered[round],
        .tables = &tables[round % 3],
        .narrow_sign = sign,
    };
}

static f8_decoding narrow_decoding(narrow_format format, float *values) {
    static uint16_t halves[256];
    f8_decoding decoding = {.mantissa_bits = format.mantissa_bits,
                            .rebias = 127 - format.bias,
                            .special_mask = 0x7F,
                            .first_special = 0x70,
                            .values = halves,
                            .spare_bits = 8 - format.bits};
    for (int byte = 0; byte < 256; byte++) {
        halves[byte] = bits_of(values[byte] = narrow_value(format, byte)) >> 16;
        for (int high = 0; high < 2 && byte < 128; high++)
            decoding.magnitudes[high][byte] = (uint8_t)(halves[byte] >> 8 * high);
    }
    return decoding;
}

static f8_result narrow_result(narrow_format format) {
    uint8_t sign = sign_bit_of(format);
    return (f8_result){.width = 1,
                       .is_float = true,
                       .signed_zero = true,
                       .mantissa_bits = format.mantissa_bits,
                       .unit_exponent = 1 - format.bias - format.mantissa_bits,
                       .largest = {sign - 1, sign - 1},
                       .too_large = {sign - 1, sign - 1},
                       .infinite = {sign - 1, sign - 1},
                       .nan = sign,
                       .too_large_status = {F8_OVERFLOW},
                       .nan_status = F8_INVALID,
                       .narrow_sign = sign};
}

static f8_grid grid_of(narrow_format format) {
    return (f8_grid){format.mantissa_bits, bits_of(ldexpf(1, 1 - format.bias)),
                     bits_of(narrow_value(format, sign_bit_of(format) - 1))};
}

// Every sixth round has NVFP4's scales. The others have e8m0's, rounded in each of three ways.
static f8_scale_rule narrow_rule(int round) {
    narrow_format format = narrow_for(round);
    uint32_t largest = grid_of(format).limit;
    if (round % 6 == 0)
        return (f8_scale_rule){
            largest,       bits_of(0x1p-6f), bits_of(448), 20, .tensor_scale = bits_of(0.0101f),
            .spoils = true};
    uint32_t half_step = round / 3 % 3 == 2 ? 1u << (22 - format.mantissa_bits) : 0;
    return (f8_scale_rule){largest,   1 << 22,       254u << 23, 23, round / 3 % 3 == 1,
                           half_step, .spoils = true};
}

static f8_search search_for(f8_scale_rule rule, f8_grid grid, int rounding) {
    if (rule.tensor_scale)
        return (f8_search){rule, grid, rounding, 9, {0, -2, -1, 1, 2, 3, 4, 5, 6}};
    if (rule.dropped_bits == 23)
        return (f8_search){rule, grid, rounding, 3, {0, -8, 16}};
    f8_search search = {rule, grid, rounding, F8_MOST_CANDIDATES};
    for (int index = 1; index < F8_MOST_CANDIDATES; index++)
        search.steps[index] = index - 9 + (index > 8);
    return search;
}
