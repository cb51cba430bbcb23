/* Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024). */
#ifndef TACIT_SAMPLE_PARETO_H
#define TACIT_SAMPLE_PARETO_H

#include "runtime/support/context.h"

/* Past this shape, no affordable number of draws makes a weighted mean reliable. */
#define PARETO_LIMIT 0.7

/* Replaces the largest weights by the quantiles of a generalised Pareto that is fitted to them, and returns
 * its shape, k. It is INFINITY for too few draws, and 0 if the largest weights are all equal. A log weight
 * may be -INFINITY, and the weights need not sum to 1. */
double pareto_smooth(Context *context, long count, double *log_weights);
/* How many independent draws the weighted ones are worth. */
double weights_effective(long count, const double *log_weights);

#endif
