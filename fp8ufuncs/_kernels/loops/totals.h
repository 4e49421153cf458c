// Counts codes, and sums their values exactly, in integers.
#pragma once

#include "lanes.h"

enum {
    COUNT_TABLES = 8, // with one table, a run of equal codes would wait on one counter
    CODES_PER_PASS = 1 << 30,
    STEPS_IN_16_BITS = 8,
    // Sums of this many steps fit in 32 bits, even once their lanes are added together.
    STEPS_IN_32_BITS = STEPS_IN_16_BITS << 10,
};

static unsigned count_codes(MAYBE_UNUSED const void *parameters, char *const *operands,
                            size_t count) {
    const uint8_t *codes = (uint8_t *)operands[0];
    uint64_t *totals = (uint64_t *)operands[1];
    while (count >= 4 * 256) {
        size_t pass = smaller(count, CODES_PER_PASS) / COUNT_TABLES * COUNT_TABLES;
        uint32_t counts[COUNT_TABLES][256 + 16] = {{0}}; // padded, to spread over the cache's sets
        for (size_t i = 0; i < pass; i += COUNT_TABLES)
            for (int table = 0; table < COUNT_TABLES; table++)
                counts[table][codes[i + table]]++;
        for (int code = 0; code < 256; code++)
            for (int table = 0; table < COUNT_TABLES; table++)
                totals[code] += counts[table][code];
        codes += pass, count -= pass;
    }
    for (size_t i = 0; i < count; i++)
        totals[codes[i]]++;
    return 0;
}

// Returns each code's significand with its sign. Inf and NaN give zero, and are added to `counts`.
INLINE u8v finite_significands(const f8_summation *summation, bool has_inf, int bytes, u8v codes,
                               u8v *counts) {
    u8v magnitudes = codes & 0x7F, leading = splat8(1 << summation->shift);
    // Setting the leading bit would raise a subnormal, so the minimum leaves that as it is.
    u8v significands = min8(magnitudes, (magnitudes & (leading - 1)) | leading);
    if (bytes == 4)
        significands = look_up16(summation->significands, significands);
    significands = select8(less8(splat8(0x7F), codes), 0 - significands, significands);

    u8v beyond = splat8(summation->largest + 1);
    mask8 is_nan = has_inf ? less8(beyond, magnitudes)
                           : equal8(codes | summation->nan_sign, beyond | summation->nan_sign);
    counts[F8_NAN_COUNT] = select8(is_nan, counts[F8_NAN_COUNT] + 1, counts[F8_NAN_COUNT]);
    if (!has_inf)
        return select8(is_nan, splat8(0), significands);
    u8v *plus = &counts[F8_PLUS_INF_COUNT], *minus = &counts[F8_MINUS_INF_COUNT];
    *plus = select8(equal8(codes, beyond), *plus + 1, *plus);
    *minus = select8(equal8(codes, beyond | 0x80), *minus + 1, *minus);
    return select8(less8(magnitudes, beyond), significands, splat8(0));
}

INLINE void sum_step(const f8_summation *summation, bool has_inf, int bytes, u8v codes, u16v *sums,
                     u8v *counts) {
    if (!has_inf && summation->spare_bits)
        codes = with_top_sign(codes, summation->spare_bits);
    u8v exponents = shift_right8(codes & 0x7F, summation->shift);
    u8v significands = finite_significands(summation, has_inf, bytes, codes, counts);
    for (int byte = 0; byte < bytes; byte++)
        sums[byte] += sum_products8(look_up16(summation->powers[byte], exponents), significands);
}

// Each byte of the powers has its own sum, which is widened before it could overflow. A last step
// that would be short starts early instead, with zeros in place of the codes that have been summed
// already. The totals of one row are `gap` apart.
INLINE void sum_pass(const f8_summation *summation, bool has_inf, int bytes, const char *codes,
                     size_t count, uint64_t *totals, size_t gap) {
    int kinds = has_inf ? F8_FINITE_SUM : 1;
    u32v wide_sums[4] = {splat32(0)}, wide_counts[F8_FINITE_SUM] = {splat32(0)};
    for (size_t i = 0; i < count;) {
        u16v sums[4] = {splat16(0)};
        u8v counts[F8_FINITE_SUM] = {splat8(0)};
        size_t end = smaller(count, i + STEPS_IN_16_BITS * LANES);
        for (; i + LANES <= end; i += LANES) {
            prefetch(codes + i, FETCH_AHEAD);
            sum_step(summation, has_inf, bytes, load8(codes + i, 0), sums, counts);
        }
        if (i < end) {
            u8v step = load8(codes + end - LANES, 0) & ~load8(first_bytes(i + LANES - end), 0);
            sum_step(summation, has_inf, bytes, step, sums, counts);
            i = end;
        }
        for (int byte = 0; byte < bytes; byte++)
            wide_sums[byte] += sum_pairs16(sums[byte]);
        for (int kind = 0; kind < kinds; kind++)
            wide_counts[kind] += sum_pairs16(sum_products8(counts[kind], splat8(1)));
    }
    for (int byte = 0; byte < bytes; byte++)
        totals[F8_FINITE_SUM * gap] += signed_sum_of_lanes(wide_sums[byte]) << 8 * byte;
    for (int kind = 0; kind < kinds; kind++)
        if (any_above32(wide_counts[kind], 0))
            totals[kind * gap] += signed_sum_of_lanes(wide_counts[kind]);
}

INLINE unsigned sum_rows(f8_summed_rows rows, bool has_inf, int bytes, char *const *operands,
                         size_t count) {
    const f8_summation summation = *rows.summation;
    const char *codes = operands[0];
    uint64_t *totals = (uint64_t *)operands[1];
    for (size_t row = 0; row < rows.count; row++, codes += rows.stride)
        for (size_t at = 0, pass; at < count; at += pass) {
            pass = smaller(count - at, STEPS_IN_32_BITS * LANES);
            sum_pass(&summation, has_inf, bytes, codes + at, pass, totals + row, rows.count);
        }
    return 0;
}

static unsigned sum_exactly(const void *parameters, char *const *operands, size_t count) {
    const f8_summed_rows rows = *(const f8_summed_rows *)parameters;
    if (rows.summation->has_inf)
        return rows.summation->four_bytes ? sum_rows(rows, true, 4, operands, count)
                                          : sum_rows(rows, true, 2, operands, count);
    return rows.summation->four_bytes ? sum_rows(rows, false, 4, operands, count)
                                      : sum_rows(rows, false, 2, operands, count);
}
