/* How far draws can be trusted: rank-normalised split R-hat and effective draws (Vehtari, Gelman, Simpson,
 * Carpenter and Bürkner, 2021). */
#ifndef TACIT_SAMPLE_DIAGNOSTICS_H
#define TACIT_SAMPLE_DIAGNOSTICS_H

#include "runtime/support/context.h"

typedef enum { DRAWN_NOT, DRAWN_BY_IMPORTANCE, DRAWN_BY_NUTS } Drawn;

typedef struct {
    Drawn method;
    long draws;
    double effective; /* for the worst quantity */
    double pareto_k;  /* of importance weights */
    /* Of chains. */
    double r_hat;
    long chains, transitions, divergences;
    const char *unsampled; /* why NUTS did not replace an approximation that is in doubt; or NULL */
} Diagnostics;

/* Of separate fits, chains count before weights. */
void diagnostics_take_worst(Diagnostics *worst, Diagnostics other);
/* Sets the least effective draws and the largest R-hat of `values`, which are [quantities, chains, length].
 * A quantity that never varies is left out. */
void diagnose_chains(Context *context, const double *values, long quantities, long chains, long length,
                     Diagnostics *diagnostics);

#endif
