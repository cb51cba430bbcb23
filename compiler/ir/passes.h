/* What can be done with a graph: print, verify, interpret, differentiate and optimise it. */
#ifndef TACIT_IR_PASSES_H
#define TACIT_IR_PASSES_H

#include "compiler/ir/ir.h"

const char *ir_print(Graph *graph, int count, Node *const *roots);
/* Fails as a bug if a node is malformed. */
void ir_verify(Graph *graph, int count, Node *const *roots);

/* A pure function from inputs to outputs. Each array is in its node's canonical order. */
typedef struct {
    int input_count;
    Node *const *inputs;
    int output_count;
    Node *const *outputs;
} Function;

/* The reference semantics: each node in turn, stored whole, in plain float64. */
void ir_interpret(Graph *graph, Function function, const double *const *inputs, double *const *outputs);

/* Sets gradients[i] to the derivative, with respect to inputs[i], of `seed` times `output` summed over
 * the output's axes, `seed` held constant. Any node may be an input. A gradient may lack axes of its input.
 */
void ir_gradient(Graph *graph, Node *output, Node *seed, int count, Node *const *inputs, Node **gradients);

/* Regroups sums and products so that each factor is computed over as few axes as it can be, and data
 * meet data first. Replaces each root. */
void ir_optimise(Graph *graph, int count, Node **roots);

/* `values`, row-major over `from`, as a new array that is row-major over `to`, which holds all of `from`. */
double *ir_arrange(Context *context, const double *values, Axes from, Axes to);
/* The same into `result`, for the positions of the longest axis from `begin` up to `end`. */
void ir_arrange_part(Context *context, const double *values, Axes from, Axes to, long begin, long end,
                     double *result);

#endif
