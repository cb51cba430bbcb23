#include "compiler/plan/eliminate/kalman/routine.h"

#include "compiler/ir/routine.h"

/* The density's call gives one array: the log density, and then the gradient in each distinct input that is
 * not data. That is one cell for an input that is the same in every row. */
typedef struct {
    StateShape shape;
    bool posterior;
    long first_cell[MOST_STATE_INPUTS]; /* 0 if it has none */
    bool by_row[MOST_STATE_INPUTS];
} Smooth;

static void *kalman_workspace(Context *context, const Node *node, long batch_size) {
    (void)batch_size;
    return smoother_create(context, &((const Smooth *)node->payload)->shape, node->bound.at[0]->extent);
}

static void kalman_run(const Frame *frame) {
    const Smooth *smooth = frame->node->payload;
    const long *steps = frame->result.core;
    Series in[MOST_STATE_INPUTS], out[MOST_STATES * (MOST_STATES + 3)];
    for (long cell = 0; cell < frame_cells(frame); cell++) {
        double *result = frame_at(frame, &frame->result, cell);
        for (int i = 0; i < frame->node->count; i++) {
            in[i] = (Series){frame_at(frame, &frame->operands[i], cell), frame->operands[i].core[0]};
            out[i] = smooth->first_cell[i]
                         ? (Series){result + smooth->first_cell[i] * steps[0], smooth->by_row[i] * steps[0]}
                         : (Series){0};
        }
        for (int i = 0; smooth->posterior && i < state_series(smooth->shape.states).count; i++)
            out[i] = (Series){result + i * steps[0], steps[1]};
        if (smooth->posterior)
            smoother_run(frame->workspace, in, NULL, out, frame->threads);
        else
            *result = smoother_run(frame->workspace, in, out, NULL, frame->threads);
    }
}

static double kalman_flops(const Node *node) {
    const StateShape *shape = &((const Smooth *)node->payload)->shape;
    return (double)node->bound.at[0]->extent *
           (40 + shape->states * (24.0 * shape->entries + 20 * shape->states));
}

static const Routine kalman_routine = {"smooth", kalman_workspace, kalman_run, kalman_flops, NULL};

static int first_equal(Node *const *inputs, int which) {
    int first = 0;
    while (inputs[first] != inputs[which])
        first++;
    return first;
}

Node *kalman_density(Graph *graph, const StateShape *shape, Node *const *inputs, Axis *row) {
    Smooth *smooth = NEW(graph->context, Smooth, 1);
    smooth->shape = *shape;
    long cells = 1;
    for (int i = 0; i < state_inputs(shape); i++) {
        int first = first_equal(inputs, i);
        smooth->by_row[i] = axes_has(inputs[i]->axes, row);
        smooth->first_cell[i] = first < i ? smooth->first_cell[first] : inputs[i]->uses ? cells : 0;
        if (smooth->first_cell[i] == cells)
            cells += smooth->by_row[i] ? row->extent : 1;
    }
    Axes result = AXES(axis_new(graph, "slope", cells, NULL));
    Node *call = ir_call(graph, &kalman_routine, smooth, state_inputs(shape), inputs, AXES(row), result);
    Node *density = ir_gather(graph, call, result, (Node *[]){ir_const(graph, 0)});
    /* The routine has no adjoint, as it gives the gradients itself. Terms of value 0 pass them on. */
    for (int i = 0; i < state_inputs(shape); i++) {
        if (!smooth->first_cell[i] || first_equal(inputs, i) < i)
            continue;
        Node *cell = ir_shift(graph, (double)smooth->first_cell[i],
                              smooth->by_row[i] ? ir_iota(graph, row) : ir_const(graph, 0));
        Node *slope = ir_unary(graph, OP_STOP, ir_gather(graph, call, result, &cell));
        Node *change = ir_sub(graph, inputs[i], ir_unary(graph, OP_STOP, inputs[i]));
        density = ir_add(graph, density, ir_sum(graph, ir_mul(graph, slope, change), cell->axes));
    }
    return density;
}

Node *kalman_posterior(Graph *graph, const StateShape *shape, Node *const *inputs, Axis *row, Axis *series) {
    Smooth *smooth = NEW(graph->context, Smooth, 1);
    *smooth = (Smooth){*shape, .posterior = true};
    return ir_call(graph, &kalman_routine, smooth, state_inputs(shape), inputs, AXES(row), AXES(series, row));
}
