/* Points and weights for expectations under a standard normal. */
#ifndef TACIT_PLAN_QUADRATURE_H
#define TACIT_PLAN_QUADRATURE_H

#include "compiler/ir/ir.h"

typedef struct {
    Axis *axis;
    Node *point, *weight; /* the weights sum to 1 */
} Quadrature;

/* Gauss-Hermite: exact for polynomials of degree below twice the count. */
Quadrature quadrature_hermite(Graph *graph, long count);
/* For a vector along `along`: a Gauss-Hermite grid for up to three coordinates, else fixed draws in mirrored
 * pairs. */
Quadrature quadrature_vector(Graph *graph, Axis *along);
/* The same with a few dozen points, for use inside an objective. */
Quadrature quadrature_coarse(Graph *graph, Axis *along);
Quadrature quadrature_grid(Graph *graph, Axis *along, long each);
/* An even number of draws. Those of a short vector are whitened, so that moments up to the third are exact.
 */
Quadrature quadrature_draws(Graph *graph, Axis *along, long count);

#endif
