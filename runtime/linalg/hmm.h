/* The forward-backward pass over one Markov chain, and draws from its posterior.
 *
 * A path's log weight is the sum over t of emission[t, s[t]] + transition[kind[t], s[t - 1], s[t]], with
 * s[-1] = 0. Neither table need be normalised, and either may hold minus infinity. */
#ifndef TACIT_LINALG_HMM_H
#define TACIT_LINALG_HMM_H

#include "runtime/support/random.h"

/* A table of up to three axes, each with its own step. */
typedef struct {
    double *data;
    long steps[3];
} Strided;

typedef struct {
    long length, states, kinds;
    Strided emission;   /* [length, states] */
    Strided transition; /* [kinds, states, states] */
    Strided kind;       /* [length] */
    double *scratch;    /* of `hmm_scratch` numbers */
    int threads;
} Hmm;

long hmm_scratch(long length, long states, long kinds);

/* Returns the log of the sum of all paths' weights. Sets marginals [length, states], and the expected number
 * of each transition in counts [kinds * states, states]. All are NaN if no path has a finite weight. */
double hmm_smooth(const Hmm *chain, Strided marginals, Strided counts);
/* The same for the heaviest path alone: its log weight, its states as indicators, and its transitions. */
double hmm_best(const Hmm *chain, Strided marginals, Strided counts);
/* Fills paths [length, draws]. `filtered` is scratch of [length, states]. */
void hmm_draw(const Hmm *chain, double *filtered, Strided paths, long draws, Random *random);

#endif
