/* A scalar likelihood as a function of one predictor, and its expectation when that is normal. */
#ifndef TACIT_PLAN_SITES_PREDICTOR_H
#define TACIT_PLAN_SITES_PREDICTOR_H

#include "compiler/plan/state.h"

bool term_is_gaussian(Members *members, const Term *term);
/* The expressions, outermost first, that have one value for each cell of the term, and that every member in
 * it enters through. */
Nodes term_gateways(Members *members, const Term *term);

/* The expectation of `log` when each cell of `predictor`, which it uses cell by cell, is normal with that
 * mean and `variance`. Polynomials up to degree two and exponentials are exact; the rest takes `points`
 * Gauss-Hermite points, which stop short of where a log or a root would have no value. */
Node *expected_log(Graph *graph, Node *log, Variable *predictor, Node *variance, long points);
/* `log` with the predictor at so many sds from its mean, stopping short likewise. */
Node *log_at_points(Graph *graph, Node *log, Variable *predictor, Node *variance, Node *points);
/* One over the distance from the predictor to the nearest such edge; 0 if there is none. */
Node *predictor_nearness(Graph *graph, Node *log, Variable *predictor);

#endif
