/* The rule that bounds a heavy-tailed term by a tangent, where no other rule but sampling is left.
 *
 * A log or a root is concave, so for every weight w > 0
 *
 *     log(1 + Q) <= w (1 + Q) - log w - 1,   and   sqrt(Q) <= (w Q + 1 / w) / 2.
 *
 * Where a log density subtracts one of them, as Student's t and Laplace's do with Q a squared residual, the
 * right side leaves a term that is affine in Q, which the other rules take as they would a normal's. Each
 * cell has its own w. The bound is highest where the two sides touch at the mean of Q, which a probe gives.
 * Sds come from softer weights on the observations, which give the curvature of their Fisher information. */
#ifndef TACIT_PLAN_PREPARE_TANGENT_H
#define TACIT_PLAN_PREPARE_TANGENT_H

#include "compiler/plan/state.h"

typedef struct {
    Node *inside, *residual; /* Q, and the value less the law's centre */
} Touch;

/* Of a law at `value`; both are NULL if it has no tangent. */
Touch tangent_touch(Graph *graph, const Law *law, Node *value);
/* The normal whose log density is parallel to the law's tangent, given the posterior means of both; NULL if
 * that is no normal's. That of an observation is softened, and keeps its slope at the mean residual. */
Law *tangent_law(Graph *graph, const Law *law, Touch mean, bool observed);

#endif
