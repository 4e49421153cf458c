// Functions of one or two bytes, from tables.
#pragma once

#include "lanes.h"

// Run before the results are written, as they may replace the input.
INLINE unsigned table_status(const f8_table *table, const char *bytes, size_t count) {
    if (!table->has_status)
        return 0;
    u8v status = splat8(0);
    for (size_t i = 0; i < count; i += LANES)
        status |= look_up256(table->status, load8(bytes + i, 0));
    return or_of_lanes(status);
}

INLINE unsigned top_of_width(const f8_table *table, const char *bytes, char *results, size_t count,
                             size_t width) {
    unsigned status = table_status(table, bytes, count);
    for (size_t i = 0; i < count; i += LANES) {
        if (width == 1) {
            store8(results + i, 0, look_up256(table->top[1], load8(bytes + i, 0)));
            continue;
        }
        u8v index = to_packed_order(load8(bytes + i, 0));
        top_bytes top = {look_up256(table->top[0], index), look_up256(table->top[1], index)};
        store_at_top(results + i * width, top, width);
    }
    return status;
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
    unsigned status = table_status(table, bytes, count);
    const char *entries = table->entries;
    for (size_t i = 0; i < count; i++)
        memcpy(results + i * width, entries + (uint8_t)bytes[i] * width, width);
    return status;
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
