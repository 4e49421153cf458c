// Prints a digest of each kernel's results on each target, from inputs that are the same anywhere.
// It needs no Python, so it can run under an emulator.
#include <stdio.h>
#include <string.h>

#include "job.h"
#include "runtime.h"

enum { COUNT = 65536 + 37, ROUNDS = 24, WIDEST = 16 };

#define KERNEL_NAME(id, function) #function,
static const char *const names[] = {F8_KERNELS(KERNEL_NAME)};

static char arrays[F8_MAX_OPERANDS][COUNT * WIDEST];
static uint64_t state;

static uint64_t next_random(void) {
    state ^= state << 13;
    state ^= state >> 7;
    return state ^= state << 17;
}

static void randomize(void *memory, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((char *)memory)[i] = (char)(next_random() >> 32);
}

// Every pattern of the top 16 bits. Below them come zeros, ones, one bit or noise, so that ties and
// their neighbours turn up.
static void fill_items(char *array, size_t width, bool shuffled) {
    for (uint64_t i = 0; i < COUNT; i++) {
        uint64_t noise = next_random(), top = shuffled ? noise >> 8 : i;
        uint64_t tails[] = {0, ~0ull, 1ull << (noise >> 58), noise};
        uint64_t item = top << 48 | tails[noise & 3] >> 16;
        item = width == 1 ? top : item >> (64 - 8 * width);
        memcpy(array + i * width, &item, width);
    }
}

static f8_encoding encoding_for(int round) {
    static const uint8_t least_exponents[] = {112, 113, 117, 120, 121, 125};
    bool powers_of_two = round == ROUNDS - 1, signed_zero = round / 6 % 2;
    uint8_t largest = powers_of_two ? 254 : signed_zero ? 126 - round % 16 : 127;
    uint8_t nan = powers_of_two ? 255 : signed_zero ? 127 : 128, beyond = largest + (round % 5 > 0);
    return (f8_encoding){
        .powers_of_two = powers_of_two,
        .signed_zero = signed_zero,
        .mantissa_bits = 2 + round / 8,
        .least_exponent = least_exponents[round % 6],
        .largest = largest,
        .special_codes = {beyond, beyond, nan},
        .special_status = {round & F8_OVERFLOW, round & F8_INVALID},
    };
}

// `shape` has a digit for each operand's width, "s" for a selector, and ">" before the outputs.
static uint64_t run(f8_kernel_id kernel, const void *parameters, const char *shape, int choices) {
    f8_job job = {.kernel = kernel, .parameters = parameters, .count = COUNT};
    bool is_output = false;
    for (int i = 0; *shape; shape++) {
        if (*shape == '>') {
            is_output = true;
            continue;
        }
        size_t width = *shape == 's' ? 4 : *shape - '0';
        job.operands[i] = (f8_operand){arrays[i], width, width, F8_AS_IS};
        if (!is_output)
            fill_items(arrays[i], width, i > 0);
        for (size_t at = 0; *shape == 's' && at < COUNT; at++)
            memcpy(arrays[i] + 4 * at, &(uint32_t){next_random() % choices * 32 / choices}, 4);
        ++*(is_output ? &job.outputs : &job.inputs);
        i++;
    }
    if (!job.outputs)
        job.count = 5 + next_random() % 200; // more codes would always hold the highest rank

    uint64_t digest = f8_run(&job);
    for (int i = job.inputs; i < job.inputs + job.outputs; i++)
        for (size_t at = 0; at < COUNT * job.operands[i].width; at++)
            digest = (digest ^ (uint8_t)arrays[i][at]) * 0x100000001B3;
    return digest;
}

static uint64_t run_round(f8_kernel_id kernel, int round) {
    static char entries[256 * WIDEST];
    f8_encoding encoding = encoding_for(round);
    f8_decoding decoding;
    f8_ranking ranking;
    f8_table table = {.width = 1 << round % 4, .entries = entries, .has_status = round % 3};
    randomize(&decoding, sizeof decoding);
    decoding.mantissa_bits = encoding.mantissa_bits;
    randomize(&ranking, sizeof ranking);
    ranking.flip = round % 2 ? 0xFF : 0;
    randomize(entries, sizeof entries);
    randomize(table.top, sizeof table.top);
    table.status[next_random() % 256] = F8_OVERFLOW;
    const char table_shape[] = {'1', '>', (char)('0' + table.width), 0};

    switch (kernel) {
    case F8_ENCODE_FLOAT16:
    case F8_ENCODE_BFLOAT16: return run(kernel, &encoding, "2>1", 0);
    case F8_ENCODE_FLOAT32: return run(kernel, &encoding, "4>1", 0);
    case F8_ENCODE_FLOAT64: return run(kernel, &encoding, "8>1", 0);
    case F8_DECODE_BFLOAT16: return run(kernel, &decoding, "1>2", 0);
    case F8_DECODE_FLOAT32: return run(kernel, &decoding, "1>4", 0);
    case F8_LOOK_UP_TOP:
    case F8_LOOK_UP_ENTRIES: return run(kernel, &table, table_shape, 0);
    case F8_PICK_WINNERS: return run(kernel, &ranking, "11>1", 0);
    case F8_HIGHEST_RANK: return run(kernel, &ranking, "1>", 0);
    case F8_UNPACK_BYTE: return run(kernel, &decoding, "4s>4", 4);
    case F8_UNPACK_PAIR: return run(kernel, &decoding, "4s>44", 2);
    case F8_PACK_PAIR: return run(kernel, &encoding, "444s>4", 2);
    case F8_PACK_STOCHASTIC: return run(kernel, &encoding, "444s>4", 4);
    case F8_KERNEL_COUNT: break;
    }
    return 0;
}

int main(void) {
    const f8_target *targets[F8_MAX_TARGETS];
    for (int i = 0, count = f8_available_targets(targets); i < count; i++) {
        f8_set_target(targets[i]);
        for (int kernel = 0; kernel < F8_KERNEL_COUNT; kernel++) {
            uint64_t digest = state = 940;
            for (int round = 0; round < ROUNDS; round++)
                digest = digest * 31 + run_round(kernel, round);
            printf("%s %s %016llx\n", targets[i]->name, names[kernel], (unsigned long long)digest);
        }
    }
    return 0;
}
