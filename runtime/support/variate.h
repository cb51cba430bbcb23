/* The random numbers that a distribution's `draw` entry is written in. Each method is exact. */
#ifndef TACIT_SUPPORT_VARIATE_H
#define TACIT_SUPPORT_VARIATE_H

#include "runtime/support/random.h"

typedef enum {
    VARIATE_UNIFORM,   /* (low, high) */
    VARIATE_NORMAL,    /* (mean, sd) */
    VARIATE_LOG_GAMMA, /* (shape): the log of a gamma with rate 1, which does not underflow */
    VARIATE_POISSON,   /* (mean) */
    VARIATE_BINOMIAL   /* (n, p) */
} VariateKind;

/* NaN if the arguments are impossible. */
double variate_draw(Random *random, VariateKind kind, double first, double second);

#endif
