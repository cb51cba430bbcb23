/* Nelder and Mead's search, which needs no slopes, and so can follow the edge of a support. */
#ifndef TACIT_FIT_POLYTOPE_H
#define TACIT_FIT_POLYTOPE_H

#include "runtime/fit/target.h"

enum { MOST_IN_POLYTOPE = 12 };

/* Moves the `count` coordinates `at` from the probe's best point, which is left at the highest that is found
 * in about so many evaluations.
 * `spare` is as large as a point. */
void polytope_search(Probe *probe, int count, const long *at, double evaluations, double *spare);

#endif
