/* Dimensions that new data have extended: which positions are new, what `size` means there, and the observed
 * variables whose future is to be drawn. */
#include "compiler/check/checker.h"
#include "compiler/lower/evaluate.h"
#include "runtime/io/holdout.h"

#include <string.h>

Dim *dim_slice(Checker *checker, const Dim *dim, long first, long size, bool guessed) {
    Dim *slice = dim_nameless(checker, size, guessed);
    slice->whole = dim_whole(dim);
    slice->offset = dim->offset + first;
    slice->held_out = dim->held_out ? dim->held_out + first : NULL;
    slice->runs = dim->runs ? dim->runs + first : NULL;
    slice->first_new = dim->first_new > first && dim->first_new < first + size ? dim->first_new - first : 0;
    return slice;
}

void dim_follow_end(Dim *dim, const Value *end) {
    dim->first_new = dim->size;
    dim->size += end->end->size - end->end->first_new;
}

bool within_entry(const Checker *checker) {
    for (const Expansion *outer = checker->now.expansion; outer; outer = outer->outer)
        if (outer->definition->kind == STATEMENT_ENTRY)
            return true;
    return false;
}

const Value *fitted_size(Checker *checker, Axes axes) {
    Axes grown = NO_AXES;
    double size = 1;
    for (int i = 0; i < axes.count && !within_entry(checker); i++)
        if (axes.at[i]->dim->first_new) {
            grown.at[grown.count++] = axes.at[i];
            size *= (double)axes.at[i]->dim->first_new;
        }
    size *= (double)axes_size(axes_minus(axes, grown));
    Value *value = value_array(checker, ir_const(checker->graph, size), NO_AXES);
    value->end = axes.count == 1 && grown.count ? axes.at[0]->dim : NULL;
    return value;
}

static Node *from_position(Graph *graph, long first, Axis *axis) {
    return ir_binary(graph, OP_LESS_EQUAL, ir_const(graph, (double)first), ir_iota(graph, axis));
}

Node *new_cells(Checker *checker, Axes axes) {
    Node *cells = ir_const(checker->graph, 0);
    for (int i = 0; i < axes.count; i++)
        if (axes.at[i]->dim && axes.at[i]->dim->first_new)
            cells = gap_either(checker, cells,
                               from_position(checker->graph, axes.at[i]->dim->first_new, axes.at[i]));
    return cells;
}

Node *bound_on(Checker *checker, const Value *bound, const Value *position) {
    Graph *graph = checker->graph;
    const Dim *dim = bound->end;
    for (int i = 0; dim && i < position->node->axes.count; i++) {
        Axis *axis = position->node->axes.at[i];
        if (axis->dim == dim && node_is_constant(checker, position->node))
            return ir_add(
                graph, bound->node,
                ir_scale(graph, (double)(dim->size - dim->first_new), new_cells(checker, AXES(axis))));
    }
    return bound->node;
}

static bool is_observed(const Checker *checker, const Binding *binding) {
    for (long i = 0; i < checker->statements.count; i++) {
        const Binding *other = checker->statements.items[i];
        if (other->statement->kind == STATEMENT_OBSERVE && scope_find(other->scope, other->name) == binding)
            return true;
    }
    return false;
}

static bool withholds_at(const DataVariable *variable, const Dim *dim, long position) {
    long inner = 1, size = array_size(&variable->values);
    int axis = variable->rank - 1;
    for (; axis >= 0 && variable->dims[axis] != dim; axis--)
        inner *= variable->values.shape[axis];
    for (long first = position * inner; axis >= 0 && first < size; first += dim->size * inner)
        for (long i = 0; i < inner; i++)
            if (cell_is_withheld(variable->values.data[first + i]))
                return true;
    return false;
}

/* A forecast starts where the fit last saw everything, so it runs through an end that was held out. */
static long first_drawn(const Dataset *dataset, const Dim *dim) {
    for (long first = dim->first_new; first > 0; first--) {
        bool withheld = false;
        for (long i = 0; i < dataset->variables.count; i++)
            withheld |= withholds_at(dataset->variables.items[i], dim, first - 1);
        if (!withheld)
            return first;
    }
    return dim->first_new;
}

void forecast_define(Checker *checker, Binding *binding) {
    Graph *graph = checker->graph;
    Model *model = checker->model;
    const Dim *along = dataset_only_mask(&checker->declarations->dataset);
    const Value *given = binding->value;
    if (!given || given->kind != VALUE_ARRAY || given->node->uses || binding->scope->local ||
        shape_count(given->axes, along) != 1 || !is_observed(checker, binding))
        return;
    Axis *time = NULL;
    for (int i = 0; i < given->axes.count; i++)
        time = given->axes.at[i]->dim == along ? given->axes.at[i] : time;
    model->first_drawn = first_drawn(&checker->declarations->dataset, along);
    Node *drawn = ir_and(graph, from_position(graph, model->first_drawn, time),
                         node_truth(checker, gap_up_to(checker, given->gap, GAP_LEFT_OUT)));
    if (!count_marked(checker, drawn, NO_AXES))
        return;
    Axes order = axes_canonical(given->axes);
    const double *cells =
        COPY(checker->context, double, evaluate_array(graph, given->node, order), axes_size(order));
    Value *value = value_new(checker, *given);
    value->node = ir_array(graph, order, cells);
    value->gap = evaluate_node(graph, ir_select(graph, drawn, ir_const(graph, 0), given->gap));
    table_add(checker->context, &checker->scored, (const void *)&cells, sizeof cells);
    if (given->levels)
        *table_value(checker->context, &checker->factors, (const void *)&cells, sizeof cells) = given->levels;
    PUSH(checker->context, model->forecasts,
         (Forecast){binding->name, given->axes, value->node, evaluate_node(graph, drawn)});
    binding->given = given;
    binding->value = value;
}
