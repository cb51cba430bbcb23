/* q' inv(M) q for sparse vectors q, visiting only the fronts between q's unknowns and their roots.
 *
 * On a long chain that would be most of them, for every query. So inv(M) is first surveyed on the boundaries
 * of a few landmark fronts, and a query ends at the first landmark whose boundary holds all that is left. */
#ifndef TACIT_LINALG_PROBE_H
#define TACIT_LINALG_PROBE_H

#include "runtime/linalg/pattern.h"

/* q sums weights[i] into positions[i]; a position that is no unknown is skipped. */
typedef struct {
    const double *positions, *weights;
    long position_step, weight_step;
    double *result;
} Query;

/* The scalar engine's factor, and its survey, whose cells are `step` apart. */
typedef struct {
    const double *factor;
    double *survey;
    long step;
} Surveyed;

/* Cells in a survey; 0 unless the pattern has long chains. */
long probe_survey_size(const Pattern *pattern);

/* One thread's memory for queries of `slots` positions each. */
typedef struct Prober Prober;

Prober *probe_create(Context *context, const Pattern *pattern, long slots);
/* Fills in the survey. Needs two slots. */
void probe_survey(Prober *prober, Surveyed system);
/* Neighbouring queries that start in the same fronts are done together. */
void probe_run(Prober *prober, Surveyed system, long count, const Query *queries);
/* A rough count for one query. */
double probe_flops(const Pattern *pattern);

#endif
