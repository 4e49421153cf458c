// One step of a GPU's matrix unit, for a tile of results. Each lane has a column of its own, so
// nothing is added across lanes. Exponents in 32 bits have float32's bias.
//
// To cut a term at n, it is multiplied by 2^-n, which is exact, and its fraction is dropped.
#pragma once

#include "../../matrix_unit.h"
#include "../decode.h"

// A sum of two factors' exponent bytes that is above those of zeros, and below those of numbers.
enum { NO_PRODUCT = 63 };

// A step of the codes of `b`, for LANES columns. The exponents are in woven order.
typedef struct {
    f32v values[F8_LONGEST_STEP][PARTS(4)];
    u8v exponents[F8_LONGEST_STEP];
} panel;

// The products of a row of `a` with a panel, from the place `first` in the unit's order.
typedef struct {
    const f8_factor *factor;
    const uint8_t *codes;
    const panel *b;
    int first, count;
} terms;

#define EACH_TERM(of) UNROLLED for (int at = of.first; at < of.first + of.count; at++)
INLINE uint8_t code_at(terms of, int at) { return of.codes[at * F8_TILE_WIDTH]; }

INLINE terms half_of(terms of, int second) {
    of.count /= 2;
    of.first += second * of.count;
    return of;
}

INLINE u8v greatest_exponent(terms of) {
    u8v greatest = splat8(NO_PRODUCT);
    EACH_TERM(of) {
        u8v own = (u8v)splat32(of.factor->repeated_exponents[code_at(of, at)]);
        greatest = max8(greatest, own + of.b->exponents[at]);
    }
    return greatest;
}

INLINE u32v widen_exponents(u8v sums, int quarter) {
    u32v bytes = as_bits(quarter_of((top_bytes){sums, splat8(0)}, quarter)) >> 16;
    return bytes + (127 - 2 * F8_EXPONENT_OF_ONE);
}

INLINE f32v power_of_two(u32v exponent) { return as_float(exponent << 23); }
INLINE f32v inverse_power_of_two(u32v exponent) { return power_of_two(254 - exponent); }

// The sums of the products that are cut at `cuts`, in those units. At most 16 fit in 32 bits.
INLINE void add_cut_products(u32v *sums, terms of, const u32v *cuts, bool downward) {
    f32v scales[4];
    EACH_QUARTER scales[q] = inverse_power_of_two(cuts[q]), sums[q] = splat32(0);
    EACH_TERM(of) {
        float own = of.factor->values[code_at(of, at)];
        EACH_QUARTER {
            f32v scaled = own * of.b->values[at][q] * scales[q];
            sums[q] += truncate32(downward ? round_to_whole(scaled, true) : scaled);
            PIN(sums[q]);
        }
    }
}

INLINE u32v cut_down(u32v whole, u32v from, u32v to) {
    return shift_right_signed32(whole, min32(to - from, splat32(31)));
}

// Rounds the sum of three whole numbers, which may need 35 bits, as the unit does.
INLINE f32v round_sum(const f8_unit *unit, f32v accumulator, u32v first, u32v second) {
    uint64_t dropped = (1ull << (52 - unit->sum_bits)) - 1;
    f64v sums[2];
    UNROLLED for (int half = 0; half < 2; half++) {
        u64v bits = double_bits(widen_float32(accumulator, half) + widen_int32(first, half) +
                                widen_int32(second, half));
        if (unit->cuts_down)
            bits += sign_mask64(bits) & dropped;
        sums[half] = as_double(bits & ~dropped);
    }
    return narrow_halves(sums[0], sums[1]);
}

// The rule, for lanes that have a product other than zero and meet nothing but finite numbers.
// `tops` has the greatest exponent of each half of the products.
INLINE void add_numbers(u32v *results, const f8_unit *unit, terms all, const u8v *tops,
                        const u32v *accumulators) {
    u32v cuts[4], group_cuts[2][4], sums[2][4];
    f32v kept[4];
    EACH_QUARTER {
        u32v top = widen_exponents(max8(tops[0], tops[1]), q), own = exponent_field(accumulators[q]);
        cuts[q] = max32(top + (unit->accumulator_bits - unit->product_bits), own) -
                  unit->accumulator_bits;
        u32v in_reach = accumulators[q] & ~sign_mask32(own + unit->reach - top);
        kept[q] = round_to_whole(as_float(in_reach) * inverse_power_of_two(cuts[q]), unit->cuts_down);
    }
    UNROLLED for (int half = 0; half < 2; half++) {
        EACH_QUARTER group_cuts[half][q] =
            unit->has_groups ? widen_exponents(tops[half], q) - unit->product_bits : cuts[q];
        add_cut_products(sums[half], half_of(all, half), group_cuts[half], unit->groups_cut_down);
    }
    EACH_QUARTER {
        u32v first = sums[0][q], second = sums[1][q];
        if (unit->has_groups) {
            u32v joint =
                unit->adds_groups_first ? max32(group_cuts[0][q], group_cuts[1][q]) : cuts[q];
            first = cut_down(first, group_cuts[0][q], joint) + cut_down(second, group_cuts[1][q], joint);
            first = cut_down(first, joint, cuts[q]), second = splat32(0);
        }
        results[q] = as_bits(round_sum(unit, kept[q], first, second) * power_of_two(cuts[q]));
    }
}

INLINE u32v if_nan(u32v bits, u32v yes, u32v no) {
    return if_below32(splat32(FLOAT32_INFINITY), bits & INT32_MAX, yes, no);
}

INLINE u32v with_unit_nan(const f8_unit *unit, f32v value) {
    return if_nan(as_bits(value), splat32(unit->nan), as_bits(value));
}

// An accumulator with nothing to add to is only cut, and it may be too small for `add_numbers`.
// Adding zero turns -0 into +0.
INLINE void mend_without_products(u32v *results, const f8_unit *unit, u8v top,
                                  const u32v *accumulators) {
    uint32_t kept_bits = ~0u << (unit->accumulator_bits < 23 ? 23 - unit->accumulator_bits : 0);
    EACH_QUARTER results[q] =
        if_below32(widen_exponents(splat8(NO_PRODUCT), q), widen_exponents(top, q), results[q],
                   as_bits(as_float(accumulators[q] & kept_bits) + 0.0f));
}

// No sum of finite products overflows, so a plain sum is finite just where the rule holds.
static void mend_specials(u32v *results, const f8_unit *unit, terms all, const u32v *accumulators) {
    f32v sums[4] = {0};
    for (int at = all.first; at < all.first + all.count; at++)
        EACH_QUARTER sums[q] += all.factor->values[code_at(all, at)] * all.b->values[at][q];
    EACH_QUARTER {
        u32v old = accumulators[q], total = with_unit_nan(unit, sums[q] + as_float(old));
        if (unit->keeps_nan)
            total = if_nan(as_bits(sums[q]), total, if_nan(old, old | FLOAT32_NAN, total));
        results[q] = if_below32(total & INT32_MAX, splat32(FLOAT32_INFINITY), results[q], total);
    }
}

INLINE void run_pass(u32v *accumulators, const f8_unit *unit, terms all) {
    u8v tops[] = {greatest_exponent(half_of(all, 0)), greatest_exponent(half_of(all, 1))};
    u8v top = max8(tops[0], tops[1]);
    u32v results[4] = {0}, largest = splat32(0);
    EACH_QUARTER largest = max32(largest, accumulators[q] << 1);
    bool has_specials = any8(less8(splat8(F8_EXPONENT_OF_SPECIAL - 1), top)) |
                        any_above32(largest, ((uint32_t)FLOAT32_INFINITY << 1) - 1);
    if (LANES > 1 || !has_specials) // C does not define the conversion of NaN to an integer
        add_numbers(results, unit, all, tops, accumulators);
    if (any8(equal8(top, splat8(NO_PRODUCT))))
        mend_without_products(results, unit, top, accumulators);
    if (has_specials) {
        u32v mended[4], old[4]; // so that the others stay in registers
        EACH_QUARTER mended[q] = results[q], old[q] = accumulators[q];
        mend_specials(mended, unit, all, old);
        EACH_QUARTER results[q] = mended[q];
    }
    EACH_QUARTER accumulators[q] = results[q];
}

// Several passes start from zero, and their outcome is then added to the accumulator.
INLINE void run_step(char *stored, const f8_unit *unit, terms all) {
    u32v sums[4];
    EACH_QUARTER sums[q] = unit->passes > 1 ? splat32(0) : load32(stored, q);
    for (; all.first < unit->step; all.first += all.count)
        run_pass(sums, unit, all);
    if (unit->passes > 1)
        EACH_QUARTER sums[q] = with_unit_nan(unit, as_float(load32(stored, q)) + as_float(sums[q]));
    EACH_QUARTER store32(stored, q, sums[q]);
}

static unsigned add_unit_step(const void *parameters, char *const *operands, size_t count) {
    const f8_unit_tile tile = *(const f8_unit_tile *)parameters;
    const f8_unit unit = *tile.unit;
    const uint8_t *a = (const uint8_t *)operands[0];
    char *b_codes = operands[1], *sums = operands[2];
    for (size_t column = 0; column < count; column += LANES) {
        panel b;
        for (int at = 0; at < unit.step; at++) {
            u8v codes = to_woven_order(load8(b_codes + at * F8_TILE_WIDTH + column, 0));
            top_bytes values = decode(&tile.b->decoding, codes);
            b.exponents[at] = look_up256(tile.b->exponents, codes);
            EACH_QUARTER b.values[at][q] = quarter_of(values, q);
        }
        for (size_t row = 0; row < tile.rows; row++)
            run_step(sums + 4 * (row * F8_TILE_WIDTH + column), &unit,
                     (terms){tile.a, a + row, &b, 0, unit.step / unit.passes});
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
            f32v total = multiply_add_once(scale_a[row] * as_float(load32(operands[1] + at, 0)),
                                           as_float(load32(sums + at, 0)),
                                           as_float(load32(totals + at, 0)));
            store32(totals + at, 0, with_unit_nan(tile.unit, total));
            store32(sums + at, 0, splat32(0));
        }
    }
    return 0;
}
