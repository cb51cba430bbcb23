/* Draws a function whose kernel has a finite state, in linear time however far the kernel reaches.
 *
 * With the kernel as l' T(distance) r, its Cholesky factor follows from a recursion along the sorted inputs:
 *
 *     S <- T (S + w w') T',   d = k(0) - l' S l,   w = (r - S l) / sqrt(d),
 *
 * and that factor times z is l' f + sqrt(d) z, where f <- T (f + w z). */
#ifndef TACIT_SIMULATE_RECURSION_H
#define TACIT_SIMULATE_RECURSION_H

#include "compiler/check/model.h"
#include "compiler/simulate/formula.h"

typedef struct Recursion Recursion;

/* The kernel is an expression of the function's two formals and of `inputs`, which gain one. NULL if it has
 * no small state. */
Recursion *recursion_create(Graph *graph, const Variable *function, Node *kernel, Inputs *inputs,
                            double points);
/* `times` rise. Returns false if the covariance, with that relative jitter, is not positive definite. */
bool recursion_draw(const Recursion *recursion, long count, const double *times, const double *normals,
                    double jitter, double *values);

#endif
