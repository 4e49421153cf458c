// Measures blocks: it raises each block's peak to the magnitude of the highest rank in the block,
// as f8_blocks describes. Magnitudes order as their bits do, so the work is done in integers, and
// peaks keep the type of the values.
//
// Taking the maximum of one vector's lanes costs more than reading a short block. So each block is
// first reduced to a slot, which is at most one vector of ranks. Then all the slots are halved
// together, by keeping the larger of each two neighbours, until each has one rank.
#pragma once

#include "lanes.h"

// Both are in bytes. Fetching so far ahead keeps the memory busy while cached values are measured.
enum { SLOT_ROOM = 4096, MEASURE_AHEAD = 16384 };
// Memory serves four streams faster than one, so a block of this many bytes is read as four.
enum { FEWEST_FOR_STREAMS = 1 << 18 };

INLINE u8v magnitudes8(const f8_blocks *blocks, u8v codes) {
    return select8(less8(splat8(blocks->pivot), codes), codes - 128, codes) &
           (uint8_t)~blocks->ignored;
}
INLINE u16v magnitudes16(MAYBE_UNUSED const f8_blocks *blocks, u16v bits) {
    return bits & INT16_MAX;
}
INLINE u32v magnitudes32(MAYBE_UNUSED const f8_blocks *blocks, u32v bits) {
    return bits & INT32_MAX;
}
INLINE u64v magnitudes64(MAYBE_UNUSED const f8_blocks *blocks, u64v bits) {
    return bits & INT64_MAX;
}

// Takes the maxima of each two neighbouring words, of `a` and then of `b`, as lanes of n bits.
#define FOLD(n, a, b)                                                                              \
    max##n((u##n##v)split64((u64v)(a), (u64v)(b), 0), (u##n##v)split64((u64v)(a), (u64v)(b), 1))

#define DEFINE_MEASURE(n)                                                                          \
    INLINE u##n##v ranks##n(const f8_blocks *blocks, const char *values) {                         \
        return magnitudes##n(blocks, load##n(values, 0)) + (uint##n##_t)blocks->offset;            \
    }                                                                                              \
                                                                                                   \
    INLINE u##n##v highest_in_streams##n(const f8_blocks *blocks, const char *values,              \
                                         size_t bytes) {                                           \
        u##n##v best[2] = {splat##n(0), splat##n(0)};                                              \
        for (size_t at = 0; at < bytes; at += sizeof(u##n##v))                                     \
            UNROLLED for (int stream = 0; stream < 4; stream++) best[stream % 2] =                 \
                max##n(best[stream % 2], ranks##n(blocks, values + stream * bytes + at));          \
        return max##n(best[0], best[1]);                                                           \
    }                                                                                              \
                                                                                                   \
    /* The last vector may overlap the one before, which changes no maximum. */                    \
    INLINE void fill_whole_slots##n(const f8_blocks *blocks, const char *values, size_t count,     \
                                    char *slots) {                                                 \
        const size_t vector = sizeof(u##n##v), last = blocks->length * (n / 8) - vector;           \
        for (size_t line = 0; line < blocks->lines; line++, values += blocks->line_step)           \
            for (size_t i = 0; i < count; i++) {                                                   \
                const char *block = values + i * blocks->block_step;                               \
                prefetch(block + last, MEASURE_AHEAD);                                             \
                u##n##v best = ranks##n(blocks, block + last),                                     \
                        others = line ? load##n(slots + i * vector, 0) : best;                     \
                size_t at = last < FEWEST_FOR_STREAMS ? 0 : last / (4 * vector) * (4 * vector);    \
                if (at)                                                                            \
                    best = max##n(best, highest_in_streams##n(blocks, block, at / 4));             \
                for (; at + vector < last; at += 2 * vector) {                                     \
                    prefetch(block + at, MEASURE_AHEAD);                                           \
                    if (vector == WIDEST_VECTOR)                                                   \
                        prefetch(block + at + vector, MEASURE_AHEAD);                              \
                    best = max##n(best, ranks##n(blocks, block + at));                             \
                    others = max##n(others, ranks##n(blocks, block + at + vector));                \
                }                                                                                  \
                if (at < last) {                                                                   \
                    prefetch(block + at, MEASURE_AHEAD);                                           \
                    best = max##n(best, ranks##n(blocks, block + at));                             \
                }                                                                                  \
                store##n(slots + i * vector, 0, max##n(best, others));                             \
            }                                                                                      \
    }                                                                                              \
                                                                                                   \
    /* This is for blocks of a few vectors. Each turn of the loop takes four blocks, and folds     \
       them into one vector, so that a slot is a quarter of a vector. */                           \
    INLINE void fill_quarter_slots##n(const f8_blocks *blocks, const char *values, size_t count,   \
                                      char *slots) {                                               \
        const size_t vector = sizeof(u##n##v), last = blocks->length * (n / 8) - vector;           \
        for (size_t line = 0; line < blocks->lines; line++, values += blocks->line_step)           \
            for (size_t i = 0; i < count; i += 4) {                                                \
                const char *starts[4];                                                             \
                u##n##v best[4];                                                                   \
                EACH_QUARTER {                                                                     \
                    starts[q] = values + smaller(i + q, count - 1) * blocks->block_step;           \
                    prefetch(starts[q] + last, MEASURE_AHEAD);                                     \
                    best[q] = ranks##n(blocks, starts[q] + last);                                  \
                }                                                                                  \
                for (size_t at = 0; at < last; at += vector)                                       \
                    EACH_QUARTER {                                                                 \
                        prefetch(starts[q] + at, MEASURE_AHEAD);                                   \
                        best[q] = max##n(best[q], ranks##n(blocks, starts[q] + at));               \
                    }                                                                              \
                u##n##v all = FOLD(n, FOLD(n, best[0], best[1]), FOLD(n, best[2], best[3]));       \
                char *place = slots + i / 4 * vector;                                              \
                store##n(place, 0, line ? max##n(all, load##n(place, 0)) : all);                   \
            }                                                                                      \
    }                                                                                              \
                                                                                                   \
    /* This is for one line of blocks that are shorter than a vector. Each store spills into       \
       later slots, which are written afterwards. The last blocks are read from a copy, so that    \
       no load passes the end of the values. */                                                    \
    INLINE void fill_short_slots##n(const f8_blocks *blocks, const char *values, size_t count,     \
                                    size_t slot, char *slots) {                                    \
        const size_t vector = sizeof(u##n##v);                                                     \
        size_t bytes = blocks->length * (n / 8), step = blocks->block_step,                        \
               end = (count - 1) * step + bytes;                                                   \
        if (step == bytes && bytes == slot)                                                        \
            bytes = step = slot = vector;                                                          \
        u##n##v mask = load##n(first_bytes(bytes), 0);                                             \
        size_t at = 0;                                                                             \
        for (; at + vector <= end; at += step, slots += slot)                                      \
            store##n(slots, 0, ranks##n(blocks, values + at) & mask);                              \
        char rest[2 * sizeof mask] = {0};                                                          \
        if (at < end)                                                                              \
            memcpy(rest, values + at, end - at);                                                   \
        for (size_t from = at; at < end; at += step, slots += slot)                                \
            store##n(slots, 0, ranks##n(blocks, rest + at - from) & mask);                         \
    }                                                                                              \
                                                                                                   \
    /* Compilers vectorise this. `count` is rounded up to whole vectors. */                        \
    INLINE void halve##n(uint##n##_t *restrict to, const uint##n##_t *restrict from,               \
                         size_t count) {                                                           \
        const size_t items = sizeof(u##n##v) / (n / 8);                                            \
        for (size_t i = 0; i < (count + items - 1) / items * items; i++)                           \
            to[i] = from[2 * i] < from[2 * i + 1] ? from[2 * i + 1] : from[2 * i];                 \
    }                                                                                              \
                                                                                                   \
    static unsigned measure##n(const void *parameters, char *const *operands, size_t count) {      \
        const f8_blocks blocks = *(const f8_blocks *)parameters;                                   \
        _Alignas(WIDEST_VECTOR) uint##n##_t rooms[2][(SLOT_ROOM + 2 * WIDEST_VECTOR) / (n / 8)];   \
        uint##n##_t *peaks = (uint##n##_t *)operands[1], offset = (uint##n##_t)blocks.offset;      \
        bool is_short = blocks.length * (n / 8) < sizeof(u##n##v);                                 \
        bool folds = LANES > 1 && n < 64 && count >= 4 && blocks.length * (n / 8) <= 8 * LANES;    \
        size_t slot = is_short ? n / 8 : sizeof(u##n##v) / (folds ? 4 : 1);                        \
        while (is_short && slot < blocks.length * (n / 8))                                         \
            slot *= 2;                                                                             \
        for (size_t line = 0; line < (is_short ? blocks.lines : 1); line++)                        \
            for (size_t first = 0, group; first < count; first += group) {                         \
                const char *values =                                                               \
                    operands[0] + line * blocks.line_step + first * blocks.block_step;             \
                group = smaller(count - first, SLOT_ROOM / slot);                                  \
                if (is_short)                                                                      \
                    fill_short_slots##n(&blocks, values, group, slot, (char *)rooms[0]);           \
                else if (folds)                                                                    \
                    fill_quarter_slots##n(&blocks, values, group, (char *)rooms[0]);               \
                else                                                                               \
                    fill_whole_slots##n(&blocks, values, group, (char *)rooms[0]);                 \
                int room = 0;                                                                      \
                for (size_t items = slot / (n / 8) / 2; items; items /= 2, room = !room)           \
                    halve##n(rooms[!room], rooms[room], items * group);                            \
                for (size_t i = 0; i < group; i++) {                                               \
                    uint##n##_t before = peaks[first + i] + offset, found = rooms[room][i];        \
                    peaks[first + i] = (before < found ? found : before) - offset;                 \
                }                                                                                  \
            }                                                                                      \
        return 0;                                                                                  \
    }
DEFINE_MEASURE(8)
DEFINE_MEASURE(16)
DEFINE_MEASURE(32)
DEFINE_MEASURE(64)
