/* A Gaussian process's mean, covariance and features, at the inputs that it is called with. */
#ifndef TACIT_PLAN_PROCESS_H
#define TACIT_PLAN_PROCESS_H

#include "compiler/check/model.h"

/* An expression of the process's `left` and its variable's axes, at one call of it. */
Node *process_at(Graph *graph, Node *expression, const Node *call);
/* The kernel of the function that `left` calls, between the two calls' inputs. */
Node *process_kernel(Graph *graph, const Node *left, const Node *right);
/* A call's input, a vector being over the process's `input`. */
Node *process_input(Graph *graph, const Node *call);

/* A call of a function at each position of its own axes. */
Node *process_call(Graph *graph, const Variable *function, Node *input);
/* A covariance matrix, as the kernel of a function of the position along `row`. */
Process process_of_matrix(Graph *graph, Node *covariance, Axis *row, Axis *column);

/* One term of a kernel that is a sum, over `axes`, of value(left) * value(right). */
typedef struct {
    Axes axes;
    Node *value;
} Feature;

typedef LIST(Feature) Features;

/* Whether the kernel has finitely many features, whatever its wording. */
bool process_features(Graph *graph, const Process *process, Features *features);
/* Whether the kernel is a sum of one with a finite state (modes.h), which is left in `process`, and of any
 * features that such a state cannot carry. If not, nothing is changed. */
bool process_state(Graph *graph, const Variable *function, Process *process, Features *features);

#endif
