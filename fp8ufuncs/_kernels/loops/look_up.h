// Computes any function of one or two bytes by looking up its results in a table.
#pragma once

#include "lanes.h"

// Looks up f8_table's `status`. The mask is 0x0F for a byte below 128 and 0xF0 for any other, so
// each keeps its own half of the entry. `either_half` merges the halves at the end.
INLINE u8v status_of(const uint8_t *status, u8v bytes) {
    return look_up128(status, bytes) & (sign_mask8(bytes) ^ 0x0F);
}

INLINE unsigned either_half(u8v status) {
    return or_of_lanes(status | shift_right8(status, 4)) & 0x0F;
}

// A copy of the table cannot alias the results, so it stays in registers where it fits.
INLINE unsigned top_of_width(const f8_table *table, const char *bytes, char *results, size_t count,
                             size_t width) {
    f8_table copy;
    if (LANES == WIDEST_VECTOR)
        copy = *table, table = &copy;
    bool has_status = table->has_status;
    u8v status = splat8(0);
    for (size_t i = 0; i < count; i += LANES) {
        u8v index = load8(bytes + i, 0);
        if (has_status)
            status |= status_of(table->status, index);
        if (width == 1) {
            store8(results + i, 0, look_up256(table->top[1], index));
            continue;
        }
        index = to_order_for(width, index);
        top_bytes top = {look_up256(table->top[0], index), look_up256(table->top[1], index)};
        store_at_top(results + i * width, top, width);
    }
    return has_status ? either_half(status) : 0;
}

static unsigned look_up_top(const void *parameters, char *const *operands, size_t count) {
    const f8_table *table = parameters;
    switch (table->width) {
    case 1: return top_of_width(table, operands[0], operands[1], count, 1);
    case 2: return top_of_width(table, operands[0], operands[1], count, 2);
    case 4: return top_of_width(table, operands[0], operands[1], count, 4);
    default: return top_of_width(table, operands[0], operands[1], count, 8);
    }
}

INLINE unsigned entries_of_width(const f8_table *table, const char *bytes, char *results,
                                 size_t count, size_t width) {
    u8v status = splat8(0);
    for (size_t i = 0; table->has_status && i < count; i += LANES)
        status |= status_of(table->status, load8(bytes + i, 0));
    const char *entries = table->entries;
    for (size_t i = 0; i < count; i++)
        memcpy(results + i * width, entries + (uint8_t)bytes[i] * width, width);
    return either_half(status);
}

static unsigned look_up_entries(const void *parameters, char *const *operands, size_t count) {
    const f8_table *table = parameters;
    switch (table->width) {
    case 4: return entries_of_width(table, operands[0], operands[1], count, 4);
    case 8: return entries_of_width(table, operands[0], operands[1], count, 8);
    case 16: return entries_of_width(table, operands[0], operands[1], count, 16);
    default: return entries_of_width(table, operands[0], operands[1], count, table->width);
    }
}

static unsigned look_up_pairs(const void *parameters, char *const *operands, size_t count) {
    const uint16_t *entries = parameters;
    const uint8_t *left = (uint8_t *)operands[0], *right = (uint8_t *)operands[1];
    uint8_t *results = (uint8_t *)operands[2];
    unsigned seen = 0;
    for (size_t i = 0; i < count; i++) {
        unsigned entry = entries[left[i] << 8 | right[i]];
        results[i] = (uint8_t)entry;
        seen |= entry;
    }
    return seen >> 8;
}
