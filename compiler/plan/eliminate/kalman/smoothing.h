/* Functions of one input as a state that is carried along the sorted rows: what the rule and its queries
 * share. */
#ifndef TACIT_PLAN_KALMAN_SMOOTHING_H
#define TACIT_PLAN_KALMAN_SMOOTHING_H

#include "compiler/plan/analysis/modes.h"
#include "compiler/plan/state.h"

typedef struct {
    double copy, input;
    long cell;
} Stop;

typedef struct {
    Plan *plan;
    Graph *graph;
    Variables functions;
    long term;
    Quadratic quadratic;
    StateShape shape;
    Stop *stops;
    Axis *row, *series;
    Node *copy, *input; /* of each row */
    Node *smoothed;     /* over both axes, and the problems */
} Smoothing;

/* From a place to a row. Both numbers are 0 unless the row exists and is of the same copy. */
typedef struct {
    Node *row, *distance, *linked;
} Link;

/* The state's vectors for a sum of calls, and its transition over a distance. */
typedef struct {
    Node *left[MOST_STATES], *right[MOST_STATES];
    Node *variance;
    Mode modes[MOST_STATES];
    int mode_count;
} Reading;

Node *call_input(const Node *call);
Node *call_copy(Plan *plan, const Node *call);
Node *call_problem(Plan *plan, const Node *call);
bool smoothing_read(const Smoothing *smoothing, const Affine *affine, Reading *reading);
/* T's entries over `distance`, or 0 where not `linked`. It also sets the shape that says where they are. */
Nodes smoothing_transition(Graph *graph, const Reading *reading, Node *distance, Node *linked,
                           StateShape *shape);
Link smoothing_link(const Smoothing *smoothing, Node *copy, Node *input, Node *row);
int stops_compare(const void *left, const void *right);
Moments smoothing_integrate(Plan *plan, const Record *record, Moments given, Axes axes);

#endif
