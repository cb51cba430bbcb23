/* Counter-based random numbers: a draw depends on its seed, stream and position, and never on threads. */
#ifndef TACIT_SUPPORT_RANDOM_H
#define TACIT_SUPPORT_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t seed, stream, position;
} Random;

/* Strictly between 0 and 1. */
double random_uniform(Random *random);
double random_normal(Random *random);
/* Many at once, and faster. They are not those of `random_normal`. */
void random_fill_normal(Random *random, long count, double *values);
/* An even number of them, in pairs of opposite signs. */
void random_mirrored_normals(Random *random, long count, double *values);
/* One of 0 to `count` - 1. */
long random_below(Random *random, long count);
/* For a draw among items that come in turn: whether this one replaces the choice so far. `total` starts at 0.
 */
static inline bool random_prefers(Random *random, double chance, double *total) {
    *total += chance;
    return random_uniform(random) * *total < chance;
}

#endif
