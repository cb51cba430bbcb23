/* Each support as a smooth image of all real numbers, centred and scaled for the data at hand. */
#ifndef TACIT_PLAN_TRANSFORM_H
#define TACIT_PLAN_TRANSFORM_H

#include "compiler/check/model.h"

/* All of its nodes are over `axes`. Coordinates of 0 give a typical value, and a change of 1 is a large one.
 */
typedef struct {
    Support support;
    Axes axes;
    Node *offset, *scale; /* an interval's are its lower end and its width */
    Node *basis;          /* a matrix that multiplies a covariance's root, before its scale does; or NULL */
} Transform;

/* A half-line has its one end for an offset, and an infinite width. This is that width's sign, or else 0. */
static inline int transform_side(const Transform *transform) {
    return transform->support == SUPPORT_INTERVAL
               ? ir_is(transform->scale, INFINITY) - ir_is(transform->scale, -INFINITY)
               : 0;
}

/* With no offset and a scale of 1, but for an interval's. */
Transform transform_of_type(Graph *graph, Type type, Axes axes);
Node *transform_value(Graph *graph, const Transform *transform, Node *u);
Node *transform_coordinates(Graph *graph, const Transform *transform, Node *value);
/* Each cell's share of the log Jacobian. A simplex's is to all its cells but one, from as many coordinates,
 * or to those and the coordinates' logsumexp; a matrix's is to its lower triangle. */
Node *transform_log_slope(Graph *graph, const Transform *transform, Node *u);
/* 1 at the coordinates that are logarithms, and so need bounds. */
Node *transform_logarithmic(Graph *graph, const Transform *transform);

#endif
