#include "runtime/support/random.h"

#include <math.h>

enum { ROUNDS = 10 };

typedef struct {
    uint64_t first, second;
} Bits;

/* Philox 2x64 (Salmon, Moraes, Dror and Shaw, 2011). Saved fits reproduce only while its bits stay the same.
 */
static Bits next_bits(Random *random) {
    const uint64_t multiplier = 0xD2B74407B1CE6E93, golden_ratio = 0x9E3779B97F4A7C15;
    Bits bits = {random->position++, random->stream};
    uint64_t key = random->seed;
#pragma GCC unroll 10
    for (int round = 0; round < ROUNDS; round++, key += golden_ratio) {
        __uint128_t product = (__uint128_t)multiplier * bits.first;
        bits = (Bits){(uint64_t)(product >> 64) ^ key ^ bits.second, (uint64_t)product};
    }
    return bits;
}

static double unit_interval(uint64_t bits) { return ((double)(bits >> 12) + 0.5) * 0x1p-52; }

double random_uniform(Random *random) { return unit_interval(next_bits(random).first); }

double random_normal(Random *random) {
    Bits bits = next_bits(random);
    return sqrt(-2 * log(unit_interval(bits.first))) * cos(2 * M_PI * unit_interval(bits.second));
}

/* Marsaglia's polar method. */
void random_fill_normal(Random *random, long count, double *values) {
    for (long i = 0; i < count;) {
        Bits bits = next_bits(random);
        double x = 2 * unit_interval(bits.first) - 1, y = 2 * unit_interval(bits.second) - 1;
        double square = x * x + y * y;
        if (square >= 1)
            continue;
        double scale = sqrt(-2 * log(square) / square);
        values[i++] = x * scale;
        if (i < count)
            values[i++] = y * scale;
    }
}

void random_mirrored_normals(Random *random, long count, double *values) {
    for (long i = 0; i < count; i += 2) {
        values[i] = random_normal(random);
        values[i + 1] = -values[i];
    }
}

long random_below(Random *random, long count) { return (long)(random_uniform(random) * (double)count); }
