/* q' inv(M) q for sparse vectors q, visiting only the fronts between q's unknowns and their roots. */
#ifndef TACIT_LINALG_PROBE_H
#define TACIT_LINALG_PROBE_H

#include "runtime/linalg/pattern.h"

/* q sums weights[i] into positions[i]; a position that is no unknown is skipped. */
typedef struct {
    const double *positions, *weights;
    long position_step, weight_step;
    double *result;
} Query;

/* One thread's memory for queries of `slots` positions each. */
typedef struct Prober Prober;

Prober *probe_create(Context *context, const Pattern *pattern, long slots);
/* `factor` is the scalar engine's. Neighbouring queries that start in the same fronts are done together. */
void probe_run(Prober *prober, const double *factor, long count, const Query *queries);
/* A rough count for one query. */
double probe_flops(const Pattern *pattern);

#endif
