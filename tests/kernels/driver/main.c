// Prints a digest of each kernel's results on each target, from inputs that are the same anywhere.
// Each kernel runs for several rounds, and a round's number picks its parameters. The program needs
// no Python, so test_other_architecture.py can run it under an emulator.
#include <fenv.h>
#include <stdio.h>

#include "formats.h"
#include "nearest_runs.h"
#include "packed_runs.h"
#include "runs.h"
#include "scaled_runs.h"
#include "unit_runs.h"

#define KERNEL_NAME(id, function) #function,
static const char *const names[] = {F8_KERNELS(KERNEL_NAME)};

static uint64_t run_round(f8_kernel_id kernel, int round, bool is_narrow) {
    narrow_format narrow = narrow_for(round);
    uint8_t spare_bits = is_narrow ? 8 - narrow.bits : 0;
    static char entries[256 * WIDEST];
    f8_encoding encoding = is_narrow ? narrow_encoding(round) : encoding_for(round);
    f8_encoding four_bits = narrow_encoding(0);
    f8_ranking ranking;
    f8_table table = {.width = 1 << round % 4, .entries = entries, .has_status = round % 3};
    randomize(&ranking, sizeof ranking);
    ranking.magnitudes = round % 3 == 2;
    ranking.spare_bits = spare_bits;
    ranking.flip = round % 3 == 1 ? 0xFF : 0;
    f8_comparison comparison = {ranking, 250 + round % 6, round % 2 * 0x80, 1, 2, 3, 4};
    f8_wide_ranking wide = {round % 3 ? ~0ull : 0, next_random(), round % 2,
                            next_random() >> 1,    round,         round % 4 * 9};
    f8_summation summation = {3, round & 1, round & 2, 127 - round % 9, round & 4 ? 0x80 : 0};
    summation.spare_bits = spare_bits;
    for (int i = 0; i < 16; i++) {
        summation.significands[i] = i ? next_random() % 16 : 0;
        for (int byte = 0; byte < 4; byte++)
            summation.powers[byte][i] = 1 << next_random() % 8;
    }
    static uint16_t pairs[256 * 256];
    if (kernel == F8_LOOK_UP_PAIRS)
        randomize(pairs, sizeof pairs);
    float values[256];
    f8_arithmetic arithmetic = {e4m3fn(values), encoding_for(round % (ROUNDS - 1))};
    if (is_narrow)
        arithmetic = (f8_arithmetic){narrow_decoding(narrow, values), encoding};
    feclearexcept(FE_ALL_EXCEPT);
    randomize(entries, sizeof entries);
    randomize(table.top, sizeof table.top);
    table.status[next_random() % 128] = F8_OVERFLOW << round % 2 * 4;
    const char table_shape[] = {'1', '>', (char)('0' + table.width), 0};

    f8_scaled scaled = {arithmetic.decoding, 1};
    size_t length = 1 + round * round / 2;
    f8_encoding saturating = arithmetic.encoding;
    saturating.special_codes[F8_TOO_LARGE] = saturating.largest;
    f8_division division = {&saturating, .multiplies = round % 7 > 4};
    f8_scale_rule rule = {0x43E00000 - round, 0x800000 + round, 0x7F7F0000,
                          (int[]){0, 13, 16, 23}[round % 4], round & 4};
    rule = is_narrow ? narrow_rule(round) : with_arithmetic(rule, round);
    f8_result result = narrow_result(narrow);

    switch (kernel) {
    case F8_MEASURE8: return run_measure(kernel, 1, round, is_narrow ? -sign_bit_of(narrow) : 0);
    case F8_MEASURE16: return run_measure(kernel, 2, round, 0);
    case F8_MEASURE32: return run_measure(kernel, 4, round, 0);
    case F8_MEASURE64: return run_measure(kernel, 8, round, 0);
    case F8_SPREAD: return run_spread(&(f8_spreading){length, length / 3});
    case F8_CHOOSE_FLOAT16:
    case F8_CHOOSE_BFLOAT16: return run(kernel, &rule, "2>4", 0);
    case F8_CHOOSE_FLOAT32: return run(kernel, &rule, "4>4", 0);
    case F8_CHOOSE_FLOAT64: return run(kernel, &rule, "8>4", 0);
    case F8_DIVIDE_FLOAT16:
    case F8_DIVIDE_BFLOAT16: return run(kernel, &division, "2f>4", 0);
    case F8_DIVIDE_FLOAT32: return run(kernel, &division, "4f>4", 0);
    case F8_DIVIDE_FLOAT64: return run(kernel, &division, "8f>8", 0);
    case F8_QUANTIZE_FLOAT16: return run(kernel, &division, "2f>1", 0);
    case F8_QUANTIZE_BFLOAT16:
    case F8_QUANTIZE_FLOAT32: {
        bool is_wide = kernel == F8_QUANTIZE_FLOAT32;
        uint64_t digest = run(kernel, &division, is_wide ? "4f>1" : "2f>1", 0);
        f8_encoding nearest = is_narrow ? narrow_encoding(round % 3 * 10 % 15) : encoding_for(0);
        return digest + run_blocks(round, is_wide ? 4 : 2, &rule, &arithmetic.decoding, nearest);
    }
    case F8_MULTIPLY_FLOAT16:
    case F8_MULTIPLY_BFLOAT16: return run(kernel, &scaled, "1f>2", 0);
    case F8_MULTIPLY_FLOAT32: return run(kernel, &scaled, "1f>4", 0);
    case F8_MULTIPLY_FLOAT64: return run(kernel, &scaled, "1f>8", 0);
    case F8_DOT_SCALED: return run_scaled_product(&arithmetic.decoding);
    case F8_DOT_SCALED_LINES: return run_scaled_lines(f8_dot_scaled, &arithmetic.decoding, round);
    case F8_ADD_SCALED: return run_scaled_lines(f8_add_scaled, &arithmetic.decoding, round);
    case F8_AUDIT_FLOAT16:
    case F8_AUDIT_BFLOAT16: return run_audit(kernel, &arithmetic.decoding, 2, round);
    case F8_AUDIT_FLOAT32: return run_audit(kernel, &arithmetic.decoding, 4, round);
    case F8_AUDIT_FLOAT64: return run_audit(kernel, &arithmetic.decoding, 8, round);
    case F8_PACK_CODES:
    case F8_UNPACK_CODES: return run_packing(kernel == F8_PACK_CODES, round);
    case F8_MEASURE_SHORT16: return run_short_measure(kernel, 2, round);
    case F8_MEASURE_SHORT32: return run_short_measure(kernel, 4, round);
    case F8_QUANTIZE_SHORT_FLOAT16: return run_short_quantizer(kernel, F8_CHOOSE_FLOAT16, 2, round);
    case F8_QUANTIZE_SHORT_BFLOAT16:
        return run_short_quantizer(kernel, F8_CHOOSE_BFLOAT16, 2, round);
    case F8_QUANTIZE_SHORT_FLOAT32: return run_short_quantizer(kernel, F8_CHOOSE_FLOAT32, 4, round);
    case F8_MULTIPLY_SHORT_FLOAT16:
    case F8_MULTIPLY_SHORT_BFLOAT16: return run_short_dequantizer(kernel, 2, round);
    case F8_MULTIPLY_SHORT_FLOAT32: return run_short_dequantizer(kernel, 4, round);
    case F8_DOT_NIBBLES: return run_nibble_product(round);
    case F8_LIST_CANDIDATES:
    case F8_SEARCH_SHORT:
    case F8_ESTIMATE_ERROR:
    case F8_SUM_ERRORS: return run_search(kernel, round);
    case F8_ENCODE_FLOAT16:
    case F8_ENCODE_BFLOAT16: return run(kernel, &encoding, "2>1", 0);
    case F8_ENCODE_FLOAT32: return run(kernel, &encoding, "4>1", 0);
    case F8_ENCODE_FLOAT64: return run(kernel, &encoding, "8>1", 0);
    case F8_DITHER_FLOAT16:
    case F8_DITHER_BFLOAT16: return run(kernel, &encoding, "2r>1", 0);
    case F8_DITHER_FLOAT32: return run(kernel, &encoding, "4r>1", 0);
    case F8_CONVERT: return run_any_pair(round, is_narrow ? &result : NULL);
    case F8_SHORTEN: return run_shortening(round);
    case F8_DRAW_BITS: return run(F8_DITHER_FLOAT32, &arithmetic.encoding, "4r>1", 0) + 1;
    case F8_UNPACK_HALVES: return run(kernel, &table, "2>4", 0);
    case F8_PACK_HALF: return run(kernel, &encoding, "44>2", 0);
    case F8_PICK_WINNERS8: return run(kernel, &wide, "11>1", 0);
    case F8_HIGHEST_RANK8: return run(kernel, &wide, "1>", 0);
    case F8_DECODE_BFLOAT16: return run(kernel, &arithmetic.decoding, "1>2", 0);
    case F8_DECODE_FLOAT32: return run(kernel, &arithmetic.decoding, "1>4", 0);
    case F8_LOOK_UP_TOP:
    case F8_LOOK_UP_ENTRIES: return run(kernel, &table, table_shape, 0);
    case F8_PICK_WINNERS: return run(kernel, &ranking, "11>1", 0);
    case F8_PICK_WINNERS16: return run(kernel, &wide, "22>2", 0);
    case F8_PICK_WINNERS32: return run(kernel, &wide, "44>4", 0);
    case F8_PICK_WINNERS64: return run(kernel, &wide, "88>8", 0);
    case F8_HIGHEST_RANK: return run(kernel, &ranking, "1>", 0);
    case F8_HIGHEST_RANK16: return run(kernel, &wide, "2>", 0);
    case F8_HIGHEST_RANK32: return run(kernel, &wide, "4>", 0);
    case F8_HIGHEST_RANK64: return run(kernel, &wide, "8>", 0);
    case F8_LOOK_UP_PAIRS: return run(kernel, pairs, "11>1", 0);
    case F8_ADD:
    case F8_SUBTRACT: {
        f8_arithmetic real = is_narrow ? arithmetic : e4m3fn_arithmetic(values);
        return run(kernel, &real, "11>1", 0);
    }
    case F8_MULTIPLY:
    case F8_DIVIDE_CODES: return run(kernel, &arithmetic, "11>1", 0);
    case F8_COMPARE: return run(kernel, &comparison, "11>1", 0);
    case F8_COUNT_CODES: return run_totals(kernel, NULL);
    case F8_SUM_EXACTLY: return run_sums(&summation, round);
    case F8_DOT_LINES:
    case F8_ADD_LINES: return run_product(&arithmetic.decoding, values, kernel == F8_DOT_LINES);
    case F8_UNPACK_BYTE: return run(kernel, &arithmetic.decoding, "4s>4", 4);
    case F8_UNPACK_PAIR: return run(kernel, &arithmetic.decoding, "4s>44", 2);
    case F8_PACK_PAIR: return run(kernel, &encoding, "444s>4", 2);
    case F8_PACK_STOCHASTIC: return run(kernel, &encoding, "444s>4", 4);
    case F8_DOT_ROUGHLY:
    case F8_DOT_NIBBLES_ROUGHLY:
    case F8_DECODE_ROUGHLY:
    case F8_DOT_FLOATS:
    case F8_SCREEN_PANEL: return run_nearest(round, kernel);
    case F8_ADD_UNIT_STEP:
    case F8_PROMOTE: return run_unit(round, kernel == F8_PROMOTE);
    case F8_UNPACK_NIBBLES: return run(kernel, &table, "1>4", 0);
    case F8_UNPACK_SIX_BITS: return run(kernel, &table, "2>4", 0);
    case F8_UNPACK_EXPONENTS: return run(kernel, NULL, "2>4", 0);
    case F8_PACK_NIBBLES: return run(kernel, &four_bits, "44>1", 0);
    case F8_UNPACK_SCALED_BYTE: return run(kernel, &arithmetic.decoding, "44s>4", 4);
    case F8_UNPACK_SCALED_PAIR: return run(kernel, &arithmetic.decoding, "44s>44", 2);
    case F8_UNPACK_SCALED_NIBBLES: {
        f8_decoding decoding = narrow_decoding(e2m1fn, values);
        return run(kernel, &decoding, "44s>44", 4);
    }
    case F8_UNPACK_SCALED_ROWS: {
        f8_decoding decoding = narrow_decoding(round % 2 ? e2m3fn : e3m2fn, values);
        return run_rows(kernel, &decoding, 2, (size_t[]){24, 4, 128});
    }
    case F8_PACK_SCALED_PAIR: return run(kernel, &encoding, "4444s>4", 2);
    case F8_PACK_SCALED_NIBBLES: return run(kernel, &four_bits, "4444s>4", 4);
    case F8_PACK_SCALED_STOCHASTIC: return run(kernel, &encoding, "4444s>4", 4);
    case F8_PACK_STOCHASTIC_NIBBLES: return run(kernel, &four_bits, "44444s>4", 4);
    case F8_PACK_SCALED_ROWS: {
        f8_encoding six_bits = narrow_encoding(1 + round % 2);
        return run_rows(kernel, &six_bits, 3, (size_t[]){64, 64, 4, 24});
    }
    case F8_KERNEL_COUNT: break;
    }
    return 0;
}

// Most kernels get extra rounds with narrow formats. Those in `ranges` do not, since they would
// show nothing new: from F8_PACK_CODES on, for example, a kernel takes narrow codes in every round
// or in none.
static int rounds_of(f8_kernel_id kernel) {
    if (kernel >= F8_UNPACK_SCALED_BYTE)
        return 3; // these add only a scale to the kernels before them
    static const f8_kernel_id ranges[][2] = {{F8_SHORTEN, F8_DRAW_BITS},
                                             {F8_LOOK_UP_TOP, F8_LOOK_UP_PAIRS},
                                             {F8_PICK_WINNERS8, F8_PICK_WINNERS64},
                                             {F8_HIGHEST_RANK8, F8_COUNT_CODES},
                                             {F8_MEASURE16, F8_MEASURE64},
                                             {F8_SPREAD, F8_DIVIDE_FLOAT64},
                                             {F8_PACK_CODES, F8_KERNEL_COUNT}};
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++)
        if (ranges[i][0] <= kernel && kernel <= ranges[i][1])
            return ROUNDS;
    return ROUNDS + NARROW_ROUNDS;
}

int main(void) {
    const f8_target *targets[F8_MAX_TARGETS];
    for (int i = 0, count = f8_available_targets(targets); i < count; i++) {
        f8_set_target(targets[i]);
        for (int kernel = 0; kernel < F8_KERNEL_COUNT; kernel++) {
            uint64_t digest = state = 940;
            for (int round = 0; round < rounds_of(kernel); round++)
                digest = digest * 31 + run_round(kernel, round % ROUNDS, round >= ROUNDS);
            printf("%s %s %016llx\n", targets[i]->name, names[kernel], (unsigned long long)digest);
        }
    }
    return 0;
}
