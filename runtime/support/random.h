/* Counter-based random numbers: a draw depends on its seed, stream and position, and never on threads. */
#ifndef TACIT_SUPPORT_RANDOM_H
#define TACIT_SUPPORT_RANDOM_H

#include <stdint.h>

typedef struct {
    uint64_t seed, stream, position;
} Random;

/* Strictly between 0 and 1. */
double random_uniform(Random *random);
double random_normal(Random *random);
/* One of 0 to `count` - 1. */
long random_below(Random *random, long count);

#endif
