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
} Transform;

Node *transform_value(Graph *graph, const Transform *transform, Node *coordinates);
Node *transform_coordinates(Graph *graph, const Transform *transform, Node *value);
/* 1 at the coordinates that are logarithms, and so need bounds. */
Node *transform_logarithmic(Graph *graph, const Transform *transform);

#endif
