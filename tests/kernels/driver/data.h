// Makes inputs that are the same on any machine, and digests of results. A digest is a hash, so two
// targets that print the same digest gave the same bits.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"

enum { COUNT = 65536 + 37, ROUNDS = 24, WIDEST = 16 };

// Aborts unless the condition holds. Comparing digests cannot catch a result that is wrong, or a
// path that is missed, on every target alike.
#define REQUIRE(condition) ((condition) ? (void)0 : (fputs(#condition "\n", stderr), abort()))

static char arrays[F8_MAX_OPERANDS][COUNT * WIDEST];
static uint64_t state;

static uint64_t next_random(void) {
    state ^= state << 13;
    state ^= state >> 7;
    return state ^= state << 17;
}

static void randomize(void *memory, size_t size) {
    size_t at = 0;
    for (; at + 8 <= size; at += 8)
        memcpy((char *)memory + at, &(uint64_t){next_random()}, 8);
    memcpy((char *)memory + at, &(uint64_t){next_random()}, size - at);
}

// The copy has no room to spare, so that ASan sees any access past its end.
static char *exact_copy(const char *memory, size_t size) {
    return memcpy(malloc(size), memory, size);
}

// Gives the items every pattern of their top 16 bits, or random ones if `shuffled`. Below those
// come zeros, ones, one bit or noise, so that ties and their neighbours turn up.
static void fill_items(char *array, size_t width, bool shuffled) {
    for (uint64_t i = 0; i < COUNT; i++) {
        uint64_t noise = next_random(), top = shuffled ? noise >> 8 : i;
        uint64_t tails[] = {0, ~0ull, 1ull << (noise >> 58), noise};
        uint64_t item = top << 48 | tails[noise & 3] >> 16;
        item = width == 1 ? top : item >> (64 - 8 * width);
        memcpy(array + i * width, &item, 8); // the next item overwrites the excess
    }
}

static void fill_scales(char *array, size_t count) {
    for (size_t at = 0; at < count; at++)
        memcpy(array + 4 * at, &(uint32_t){1 + next_random() % 0x7F7FFFFF}, 4);
}

static uint64_t digest_of(uint64_t digest, const void *memory, size_t size) {
    size_t at = 0;
    for (uint64_t word; at + 8 <= size; at += 8) {
        memcpy(&word, (const char *)memory + at, 8);
        digest = (digest ^ digest >> 32 ^ word) * 0x9E3779B97F4A7C15;
    }
    for (; at < size; at++)
        digest = (digest ^ ((const uint8_t *)memory)[at]) * 0x100000001B3;
    return digest;
}
