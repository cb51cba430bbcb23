#include "runtime/support/random.h"

#include <Random123/philox.h>
#include <math.h>

static philox2x64_ctr_t next_bits(Random *random) {
    philox2x64_ctr_t counter = {{random->position++, random->stream}};
    philox2x64_key_t key = {{random->seed}};
    return philox2x64(counter, key);
}

static double unit_interval(uint64_t bits) { return ((double)(bits >> 12) + 0.5) * 0x1p-52; }

double random_uniform(Random *random) { return unit_interval(next_bits(random).v[0]); }

double random_normal(Random *random) {
    philox2x64_ctr_t bits = next_bits(random);
    return sqrt(-2 * log(unit_interval(bits.v[0]))) * cos(2 * M_PI * unit_interval(bits.v[1]));
}

long random_below(Random *random, long count) { return (long)(random_uniform(random) * (double)count); }
