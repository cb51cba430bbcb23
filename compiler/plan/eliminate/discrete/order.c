/* Levels in a fixed order. Every free unknown is permuted along the levels' dimension, and the driver keeps
 * the result only if the total is the same, which is the test of symmetry. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/eliminate/discrete/local.h"

/* The prior's own weights where all positions share them, else the expected counts. */
static Node *level_weights(Plan *plan, const Variable *variable, Axis *level) {
    Graph *graph = plan->graph;
    int slot = plan_problem_slot(plan, variable);
    Axes problem = slot < 0 ? NO_AXES : AXES(variable->axes.at[slot]);
    const Entry *entry = variable->law ? law_entry(variable->law, "probabilities") : NULL;
    Node *weights = entry && entry->axes.count == 1 ? plan_expand(plan, entry->node) : NULL;
    if (weights && weights->uses == USES_PARAM &&
        !axes_common(weights->axes, axes_minus(variable->axes, problem)).count) {
        weights = ir_rename(graph, weights, entry->axes, AXES(level));
    } else {
        Node *chosen = ir_binary(graph, OP_EQUAL, variable_node(graph, variable), ir_iota(graph, level));
        weights = plan_moments(plan, chosen, axes_union(graph, variable->axes, AXES(level))).mean;
        weights = ir_sum(graph, weights, axes_minus(variable->axes, problem));
    }
    return ir_relabel(graph, weights, problem, plan_problems(plan));
}

/* For each problem, the old level at each new one. */
static Node *by_falling_weight(Plan *plan, Node *weights, Axis *level) {
    Axes layout = axes_union(plan->graph, plan_problems(plan), AXES(level));
    const double *weight = evaluate_array(plan->graph, weights, layout);
    double *order = NEW(plan->context, double, axes_size(layout));
    for (long first = 0; first < axes_size(layout); first += level->extent)
        for (long k = 0; k < level->extent; k++) {
            long rank = 0;
            for (long j = 0; j < level->extent; j++)
                rank += weight[first + j] > weight[first + k] ||
                        (weight[first + j] == weight[first + k] && j < k);
            order[first + rank] = (double)k;
        }
    return ir_array(plan->graph, layout, order);
}

static void permute_block(Plan *plan, const Block *block, Node *order, Axis *level, const double *mixed,
                          double *points) {
    Graph *graph = plan->graph;
    Axes problem = block->problem ? AXES(block->problem) : NO_AXES, along = {0};
    Node *indices[MAX_AXES];
    order = ir_relabel(graph, order, plan_problems(plan), problem);
    for (int i = 0; i < block->own.count; i++)
        if (block->own.at[i]->dim == level->dim) {
            indices[along.count] = ir_relabel(graph, order, AXES(level), AXES(block->own.at[i]));
            along.at[along.count++] = block->own.at[i];
        }
    const Transform *transform = &block->transform;
    long size = plan->coordinates->size;
    double *own = NEW(plan->context, double, plan->coordinates->problems * block->size);
    for (long i = 0; i < plan->coordinates->problems * block->size; i++)
        own[i] = mixed[i / block->size * size + block->first + i % block->size];
    Axes layout = axes_union(graph, problem, block->own);
    Node *moved = ir_array(graph, layout, own);
    /* Coordinates are moved as they are where they can be, so that one on its bound stays there. */
    bool uniform =
        !axes_common(axes_union(graph, transform->offset->axes, transform->scale->axes), along).count;
    if (uniform || transform->scale->uses || transform->offset->uses)
        moved = ir_gather(graph, moved, along, indices);
    else
        moved = transform_coordinates(
            graph, transform, ir_gather(graph, transform_value(graph, transform, moved), along, indices));
    const double *values = evaluate_array(graph, moved, layout);
    for (long i = 0; i < plan->coordinates->problems * block->size; i++)
        points[i / block->size * size + block->first + i % block->size] = values[i];
}

static void sort_levels(Plan *plan, void *state, double *points) {
    const Variable *variable = state;
    const Coordinates *coordinates = plan->coordinates;
    Axis *level = local_levels(plan, variable);
    const double *mixed = coordinates_mixed(plan, points);
    Node *weights = coordinates_bind(plan, level_weights(plan, variable, level), mixed, NULL);
    if (weights->uses)
        return;
    Node *order = by_falling_weight(plan, weights, level);
    for (long b = 0; b < coordinates->blocks.count; b++)
        permute_block(plan, coordinates->blocks.items[b], order, level, mixed, points);
    for (long problem = 0; problem < coordinates->problems; problem++)
        coordinates_unmix(coordinates, problem, points + problem * coordinates->size);
}

void order_levels(Plan *plan, const Variable *variable) {
    if (variable->type.support == SUPPORT_POSITION && !variable->type.levels->labels)
        sweep_hook(plan, (SweepHooks){.tidy = sort_levels, .state = (void *)variable});
}
