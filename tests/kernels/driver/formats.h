// Builds the parameters that describe a format of 8 bits to the kernels.
#pragma once

#include <math.h>

#include "data.h"
#include "rounding_tables.h"

// Returns a made-up format and rounding mode, which differ from round to round.
static f8_encoding encoding_for(int round) {
    static const uint8_t least_exponents[] = {112, 113, 117, 120, 121, 125};
    static uint16_t remembered[ROUNDS][1 << 16];
    static f8_rounding_tables tables[3];
    f8_tabulate_rounding(&tables[round / 8], 2 + round / 8);
    bool powers_of_two = round == ROUNDS - 1, signed_zero = round / 6 % 2;
    uint8_t largest = powers_of_two ? 254 : signed_zero ? 126 - round % 16 : 127;
    uint8_t nan = powers_of_two ? 255 : signed_zero ? 127 : 128, beyond = largest + (round % 5 > 0);
    return (f8_encoding){
        .powers_of_two = powers_of_two,
        .signed_zero = signed_zero,
        .rounding = round % 5,
        .always_overflows = round % 3,
        .mantissa_bits = 2 + round / 8,
        .least_exponent = least_exponents[round % 6],
        .largest = largest,
        .special_codes = {beyond, beyond, nan},
        .special_status = {round & F8_OVERFLOW, round & F8_INVALID},
        .remembered = remembered[round],
        .tables = &tables[round / 8],
    };
}

// Decoding uses a real format, so that it gives no signalling NaN. This also writes the 256 values.
static f8_decoding e4m3fn(float *values) {
    static uint16_t halves[256];
    f8_decoding decoding = {.mantissa_bits = 3,
                            .rebias = 120,
                            .special_mask = 0x7F,
                            .first_special = 0x70,
                            .special_count = 16,
                            .values = halves};
    for (int code = 0; code < 128; code++) {
        values[code] = code == 127 ? NAN
                       : code < 8  ? ldexpf(code, -9)
                                   : ldexpf(8 + code % 8, code / 8 - 10);
        values[code + 128] = -values[code];
        memcpy(&halves[code], (char *)&values[code] + 2, 2);
        halves[code + 128] = halves[code] | 0x8000;
        for (int byte = 0; byte < 2; byte++)
            decoding.magnitudes[byte][code] = decoding.special[byte][code % 16] =
                ((uint8_t *)&values[code])[2 + byte];
    }
    return decoding;
}

// Returns the level of a whole number, as loops/addition.h defines it: its nearest even code in
// e4m3fn, if that format's binades started at 1.
static int level_of(float number) {
    int exponent = ilogbf(number);
    return 8 * exponent + (int)rintf(ldexpf(number, 3 - exponent));
}

static f8_arithmetic e4m3fn_arithmetic(float *values) {
    static uint16_t remembered[1 << 16];
    f8_arithmetic tables = {e4m3fn(values),
                            {false,
                             true,
                             F8_NEAREST_EVEN,
                             false,
                             3,
                             121,
                             126,
                             {127, 127, 127},
                             {F8_OVERFLOW},
                             remembered}};
    for (int code = 1; code < 127; code++) {
        int level = tables.levels[code] = level_of(values[code] * 512);
        if (level < 128)
            tables.magnitudes[level] = code;
    }
    tables.levels[127] = tables.drops[0] = 255;
    for (int low = 0; low < 32; low++)
        tables.significands[low / 16][low % 16] = (8 + low % 8) << (4 - low / 16);
    for (int distance = 0; distance < 56; distance++) {
        int top = (15 - distance % 8) << 4, shift = distance / 8;
        tables.aligned[distance] = top >> shift | (top % (1 << shift) > 0);
    }
    for (int sum = 1; sum <= 240; sum++)
        tables.drops[sum] = level_of(240) - level_of(sum);
    return tables;
}
