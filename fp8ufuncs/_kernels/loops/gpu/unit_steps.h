// Runs one step of a GPU's matrix unit for a tile of results, by the rule in docs/matrix-units.md.
#pragma once

#include "../decode.h"
#include "unit_products.h"

// Finds the exponent at which each lane's terms are cut, and cuts the accumulators there.
INLINE void choose_cuts(stages *found, const f8_unit *unit, const u32v *accumulators,
                        bool has_groups) {
    EACH_ROW EACH_QUARTER {
        size_t v = row * PARTS(4) + q;
        u32v top = widen_exponents(top_of(found, row), q), kept = accumulators[v];
        u32v own = exponent_field(kept);
        found->cuts[v] = max32(top + (unit->accumulator_bits - unit->product_bits), own) -
                         unit->accumulator_bits;
        if (has_groups) {
            kept &= ~sign_mask32(own + unit->reach - top);
            for (int half = 0; half < 2; half++)
                found->group_cuts[half][v] =
                    widen_exponents(found->tops[half][row], q) - unit->product_bits;
        }
        found->kept[v] =
            round_to_whole(as_float(kept) * inverse_power_of_two(found->cuts[v]), has_groups);
    }
}

// Turns a whole number of 2^from into one of 2^to, rounding toward -Inf.
INLINE u32v cut_down(u32v whole, u32v from, u32v to) {
    return shift_right_signed32(whole, min32(to - from, splat32(31)));
}

INLINE void cut_groups(stages *found, const f8_unit *unit) {
    EACH_VECTOR {
        u32v first = found->group_cuts[0][v], second = found->group_cuts[1][v];
        u32v joint = unit->adds_groups_first ? max32(first, second) : found->cuts[v];
        u32v sum =
            cut_down(found->sums[0][v], first, joint) + cut_down(found->sums[1][v], second, joint);
        found->sums[0][v] = cut_down(sum, joint, found->cuts[v]), found->sums[1][v] = splat32(0);
    }
}

// Adds up the terms of a sum that fits in 32 bits, and is either exact in float32 or not cut.
INLINE void round_short_sums(stages *found, const f8_unit *unit) {
    uint32_t kept_bits = ~0u << (unit->sum_bits < 23 ? 23 - unit->sum_bits : 0);
    EACH_VECTOR {
        f32v sum = to_float32(found->sums[0][v] + found->sums[1][v] + truncate32(found->kept[v]));
        found->results[v] =
            as_bits(as_float(as_bits(sum) & kept_bits) * power_of_two(found->cuts[v]));
    }
}

// Adds up the terms in float64, where any sum is exact, and cuts it before rounding to float32.
INLINE void round_long_sums(stages *found, const f8_unit *unit, bool has_groups) {
    uint64_t dropped = (1ull << (52 - unit->sum_bits)) - 1;
    EACH_VECTOR {
        f64v sums[2];
        UNROLLED for (int half = 0; half < 2; half++) {
            f64v sum = widen_float32(found->kept[v], half) + widen_int32(found->sums[0][v], half);
            u64v bits = double_bits(has_groups ? sum : sum + widen_int32(found->sums[1][v], half));
            if (has_groups)
                bits += sign_mask64(bits) & dropped;
            sums[half] = as_double(bits & ~dropped);
        }
        found->results[v] = as_bits(narrow_halves(sums[0], sums[1]) * power_of_two(found->cuts[v]));
    }
}

// Applies the rule. It is right for lanes that have a product other than zero and meet nothing but
// finite numbers. The other lanes get some value, and are mended afterwards.
INLINE void add_numbers(stages *found, const f8_unit *unit, band of, const u32v *accumulators,
                        bool has_groups) {
    choose_cuts(found, unit, accumulators, has_groups);
    if (!has_groups && f8_adds_in_float32(unit)) {
        add_products_in_float32(found, of);
        round_short_sums(found, unit);
        return;
    }
    for (int half = 0; half < 2; half++) {
        const u32v *cuts = has_groups ? found->group_cuts[half] : found->cuts;
        if (has_groups && unit->groups_cut_down)
            add_cut_products(found->sums[half], cuts, of, half, true);
        else
            add_cut_products(found->sums[half], cuts, of, half, false);
    }
    if (has_groups)
        cut_groups(found, unit);
    if (has_groups && unit->accumulator_bits < 29 && unit->sum_bits > 31)
        round_short_sums(found, unit);
    else
        round_long_sums(found, unit, has_groups);
}

INLINE u32v if_nan(u32v bits, u32v yes, u32v no) {
    return if_below32(splat32(FLOAT32_INFINITY), bits & INT32_MAX, yes, no);
}

INLINE u32v with_unit_nan(const f8_unit *unit, f32v value) {
    return if_nan(as_bits(value), splat32(unit->nan), as_bits(value));
}

// Mends the lanes whose products are all zero. Their accumulators are only cut, and may be too
// small for `add_numbers`. Adding zero turns -0 into +0.
INLINE void mend_without_products(u32v *results, const f8_unit *unit, u8v top,
                                  const u32v *accumulators) {
    uint32_t kept_bits = ~0u << (unit->accumulator_bits < 23 ? 23 - unit->accumulator_bits : 0);
    EACH_QUARTER results[q] =
        if_below32(widen_exponents(splat8(NO_PRODUCT), q), widen_exponents(top, q), results[q],
                   as_bits(as_float(accumulators[q] & kept_bits) + 0.0f));
}

// Mends the lanes that meet Inf or NaN. No sum of finite products overflows, so a plain float32 sum
// is finite in just the lanes that need no mending, and is the result in the others.
INLINE void mend_specials(u32v *results, const f8_unit *unit, band of, size_t row,
                          const u32v *accumulators) {
    f32v sums[4] = {0};
    for (size_t at = of.first; at < of.first + of.count; at++)
        EACH_QUARTER sums[q] += value_of(of, code_at(of, row, at)) * of.b->values[at][q];
    EACH_QUARTER {
        u32v old = accumulators[q], total = with_unit_nan(unit, sums[q] + as_float(old));
        if (unit->keeps_nan)
            total = if_nan(as_bits(sums[q]), total, if_nan(old, old | FLOAT32_NAN, total));
        results[q] = if_below32(total & INT32_MAX, splat32(FLOAT32_INFINITY), results[q], total);
    }
}

INLINE bool meets_specials(u8v top, const u32v *accumulators) {
    u32v largest = splat32(0);
    EACH_QUARTER largest = max32(largest, accumulators[q] & INT32_MAX);
    bool in_products = any8(less8(splat8(F8_EXPONENT_OF_SPECIAL - 1), top));
    return in_products | any_above32(largest, FLOAT32_INFINITY - 1); // || would add a branch
}

INLINE void run_pass(u32v *accumulators, const f8_unit *unit, band of) {
    stages found;
    for (int half = 0; half < 2; half++)
        find_tops(&found, of, half);
    if (unit->has_groups)
        add_numbers(&found, unit, of, accumulators, true);
    else
        add_numbers(&found, unit, of, accumulators, false);
    EACH_ROW {
        u32v *results = found.results + row * PARTS(4), *old = accumulators + row * PARTS(4);
        if (any8(equal8(top_of(&found, row), splat8(NO_PRODUCT))))
            mend_without_products(results, unit, top_of(&found, row), old);
        if (meets_specials(top_of(&found, row), old))
            mend_specials(results, unit, of, row, old);
        EACH_QUARTER old[q] = results[q];
    }
}

// A unit with several passes starts them from zero, and adds their outcome to the accumulator.
INLINE void run_step(char *stored, const f8_unit *unit, band of) {
    u32v sums[BAND_VECTORS];
    EACH_ROW EACH_QUARTER sums[row * PARTS(4) + q] =
        unit->passes > 1 ? splat32(0) : load32(stored + 4 * row * F8_TILE_WIDTH, q);
    for (; of.first < (size_t)unit->step; of.first += of.count)
        run_pass(sums, unit, of);
    EACH_ROW EACH_QUARTER {
        char *line = stored + 4 * row * F8_TILE_WIDTH;
        u32v sum = sums[row * PARTS(4) + q];
        store32(line, q,
                unit->passes > 1 ? with_unit_nan(unit, as_float(load32(line, q)) + as_float(sum))
                                 : sum);
    }
}

static unsigned add_unit_step(const void *parameters, char *const *operands, size_t count) {
    const f8_unit_tile tile = *(const f8_unit_tile *)parameters;
    const f8_unit unit = *tile.unit;
    const uint8_t *a_codes = (const uint8_t *)operands[0];
    char *b_codes = operands[1], *sums = operands[2];
    for (size_t column = 0; column < count; column += LANES) {
        panel b;
        for (int at = 0; at < unit.step; at++) {
            u8v codes = to_woven_order(load8(b_codes + at * F8_TILE_WIDTH + column, 0));
            top_bytes values = decode(&tile.b->decoding, codes);
            b.exponents[at] = look_up256(tile.b->exponents.bytes, codes);
            if (f8_adds_in_float32(&unit))
                b.last_bits[at] = look_up256(tile.b->last_bits.bytes, codes);
            EACH_QUARTER b.values[at][q] = quarter_of(values, q);
        }
        for (size_t row = 0; row < tile.rows; row += F8_BAND_ROWS)
            run_step(sums + 4 * (row * F8_TILE_WIDTH + column), &unit,
                     (band){tile.a, a_codes + row, &b, 0, unit.step / unit.passes});
    }
    return 0;
}

// Adds the scaled accumulators to the totals, and empties them.
static unsigned promote(const void *parameters, char *const *operands, size_t count) {
    const f8_unit_tile tile = *(const f8_unit_tile *)parameters;
    const float *scale_a = (const float *)operands[0];
    for (size_t row = 0; row < tile.rows; row++) {
        char *sums = operands[2] + 4 * row * F8_TILE_WIDTH;
        char *totals = operands[3] + 4 * row * F8_TILE_WIDTH;
        for (size_t at = 0; at < 4 * count; at += sizeof(f32v)) {
            f32v total =
                multiply_add_once(scale_a[row] * as_float(load32(operands[1] + at, 0)),
                                  as_float(load32(sums + at, 0)), as_float(load32(totals + at, 0)));
            store32(totals + at, 0, with_unit_nan(tile.unit, total));
            store32(sums + at, 0, splat32(0));
        }
    }
    return 0;
}
