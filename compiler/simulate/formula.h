/* What the parts of the simulator share: its random streams, and expressions that are computed many times. */
#ifndef TACIT_SIMULATE_FORMULA_H
#define TACIT_SIMULATE_FORMULA_H

#include "compiler/lower/program.h"
#include "runtime/support/random.h"

enum { PARALLEL_CELLS = 1 << 15 };

typedef struct {
    Graph *graph;
    Axis *draw; /* over the independent draws of the whole model */
    uint64_t seed, streams;
    long impulses; /* if not 0, the draws are the impulses of paths.h, for that many normal numbers */
} Sampler;

/* A stream that nothing else uses. */
static inline Random sampler_stream(Sampler *sampler) {
    return (Random){sampler->seed, ++sampler->streams, 0};
}

/* One cell's own stretch of a stream, so that threads do not change the draws. */
static inline Random random_of_cell(Random stream, long cell) {
    stream.position = (uint64_t)cell << 16;
    return stream;
}

/* Inputs, each with the array that holds its current value. */
typedef struct {
    Nodes nodes;
    LIST(double *) arrays;
} Inputs;

/* A new input, whose array is in canonical order. */
Node *inputs_add(Graph *graph, Inputs *inputs, Axes axes, double **array);

typedef struct Formula Formula;

/* `order` holds all of the node's axes. It is compiled if that many runs repay it. */
Formula *formula_create(Graph *graph, Node *node, Axes order, const Inputs *inputs, double runs);
/* The values at the inputs as they stand, row-major over `order`; valid until the next run. */
const double *formula_run(Formula *formula);

/* Copies each cell of `over`, between arrays that are row-major over their layouts. */
void copy_cells(Axes over, double *to, const Axes *to_layout, const double *from, const Axes *from_layout);

#endif
