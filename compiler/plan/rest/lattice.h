/* A latent that gives each row one number, the input of a function that must be sampled, is integrated on a
 * lattice that the rows share, for each draw of the function:
 *
 *     log p(y | f) = sum over rows of log sum over nodes of step * p(node) * p(y[row] | f(node)).
 *
 * A row's posterior may then have any shape, and follows the function. A normal one that ignores it holds the
 * row in one mode, and costs the bound enough to lose a weak signal.
 *
 * The nodes start few. A finished fit tells whether they resolve the rows' posteriors, and its caller may fit
 * again with more. Where that is too costly the posteriors are narrow, and the rule gives way to sampling. */
#ifndef TACIT_PLAN_REST_LATTICE_H
#define TACIT_PLAN_REST_LATTICE_H

#include "compiler/plan/state.h"

typedef struct Lattice {
    const Variable *latent;
    long nodes;
    double step;
} Lattice;

/* The nodes that the latent's fitted posterior calls for, which may be those that it had. */
long lattice_wanted(const Lattice *lattice, const Value *fitted);

#endif
