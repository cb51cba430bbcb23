#include "compiler/plan/posterior/draws.h"

#include "compiler/ir/routine.h"

Node *draws_noise(Draws *draws, Axes axes, double (*next)(Random *)) {
    axes = axes_union(draws->graph, AXES(draws->axis), axes);
    double *values = NEW(draws->graph->context, double, axes_size(axes));
    for (long i = 0, size = axes_size(axes); i < size; i++)
        values[i] = next(&draws->random);
    return ir_array(draws->graph, axes, values);
}

void draws_define(Draws *draws, const Variable *variable, Node *value) {
    for (long i = 0; i < draws->nodes.count; i++)
        draws->nodes.items[i] =
            definition_apply(draws->graph, draws->nodes.items[i], (Definition){variable, value});
}

Node *level_at_quantile(Graph *graph, Node *probability, Axis *level, Node *uniform) {
    Node *below = ir_binary(graph, OP_LESS, ir_cumsum(graph, probability, level), uniform);
    return ir_binary(graph, OP_MIN, ir_sum(graph, below, AXES(level)),
                     ir_const(graph, (double)level->extent - 1));
}
