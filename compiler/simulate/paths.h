/* The mean and sd of a quantity, from its value along each of a set of paths.
 *
 * Paths that are linear in M standard normal numbers z need no sampling. Path 0 has z = 0 and path k has z =
 * e_k, so a quantity is y0 + d'z with d_k = y_k - y0, and its variance is d'd. A few more paths, with z of
 * growing size, test that it is linear. Knowing one such quantity moves the mean of z, and takes a direction
 * from it. */
#ifndef TACIT_SIMULATE_PATHS_H
#define TACIT_SIMULATE_PATHS_H

#include "runtime/support/context.h"

enum { PROBES = 4 };

/* z[index] on a path, of 1 + normals + PROBES. */
double impulse_at(long path, long index, long normals);

typedef struct {
    Context *context;
    long count;
    long normals;              /* M; or 0 if the paths are random */
    double *probes;            /* PROBES x M */
    double *centre;            /* the mean of z */
    LIST(double *) directions; /* orthonormal: those that are known */
    double *weights;           /* of random paths; they add up to 1 */
} Paths;

Paths paths_of_impulses(Context *context, long normals);
Paths paths_at_random(Context *context, long count);
bool paths_are_linear(const Paths *paths, const double *values);
/* Conditions impulses on a linear quantity's being `known`. */
void paths_condition(Paths *paths, const double *values, double known);
/* Weighs random paths by a likelihood, and returns how many equal ones they are then worth. */
double paths_weigh(Paths *paths, const double *log_likelihoods);
void paths_moments(const Paths *paths, const double *values, double *mean, double *sd);
/* Of random paths. */
double paths_median(const Paths *paths, const double *values);

#endif
