#include "compiler/simulate/future.h"

#include "compiler/ir/routine.h"

#include <string.h>

static Node *step_of(const Future *future, Node *position) {
    return ir_shift(future->model->graph, -(double)future->model->first_drawn, position);
}

Node *future_ahead(const Future *future, Node *node, Axis *time) {
    Graph *graph = future->model->graph;
    return ir_at1(graph, node, time,
                  ir_shift(graph, (double)future->model->first_drawn, ir_iota(graph, future->horizon)));
}

Node *future_behind(const Future *future, Node *node, Axis *time) {
    Graph *graph = future->model->graph;
    return ir_gather(graph, node, AXES(future->horizon), (Node *[]){step_of(future, ir_iota(graph, time))});
}

static Node *add_chain(Future *future, const Forecast *forecast, const Factor *factor, Node *others) {
    Graph *graph = future->model->graph;
    Chain chain = {factor, NULL, NEW(graph->context, Variable, 1)};
    Axes axes = factor->axes;
    for (int i = 0; i < axes.count; i++)
        if (axes.at[i]->dim == future->along) {
            chain.time = axes.at[i];
            axes.at[i] = future->horizon;
        }
    if (axes_has(factor->law->event, chain.time)) /* it is drawn all at once, so it has no past */
        return others;
    *chain.variable = (Variable){.name = factor->name,
                                 .location = factor->location,
                                 .role = ROLE_FORMAL,
                                 .axes = axes,
                                 .time = future->horizon};
    PUSH(graph->context, future->chains, chain);
    Node *value = ir_at1(graph, variable_node(graph, chain.variable), future->horizon,
                         step_of(future, ir_iota(graph, chain.time)));
    Node *drawn =
        ir_and(graph, forecast->drawn, ir_rename(graph, factor->where, factor->axes, forecast->axes));
    return ir_select(graph, drawn, ir_rename(graph, value, factor->axes, forecast->axes), others);
}

Future *future_create(const Model *model) {
    Graph *graph = model->graph;
    Future *future = NEW(graph->context, Future, 1);
    *future = (Future){.model = model, .along = dataset_only_mask(model->dataset)};
    future->horizon = axis_new(graph, "horizon", future->along->size - model->first_drawn, NULL);
    for (long i = 0; i < model->forecasts.count; i++) {
        const Forecast *forecast = &model->forecasts.items[i];
        Node *value = forecast->array;
        for (long f = 0; f < model->factors.count; f++)
            if (model->factors.items[f]->law && strcmp(model->factors.items[f]->name, forecast->name) == 0)
                value = add_chain(future, forecast, model->factors.items[f], value);
        PUSH(graph->context, future->values, value);
    }
    return future;
}

static int place_along(const Future *future, Axes axes) {
    for (int i = 0; i < axes.count; i++)
        if (axes.at[i]->dim == future->along)
            return i;
    return -1;
}

static bool varies_along(const Future *future, Axes axes) {
    for (int i = 0; i < axes.count; i++)
        if (axes.at[i]->dim && (axes.at[i]->dim == future->along || axes.at[i]->dim->whole == future->along))
            return true;
    return false;
}

static bool has_weights(const Model *model) {
    for (long i = 0; i < model->variables.count; i++)
        if (model->variables.items[i]->weight)
            return true;
    return false;
}

static Node *past_or_future(Future *future, Node *position, Node *past, Node *ahead) {
    Graph *graph = future->model->graph;
    future->stored = true;
    return ir_select(graph,
                     ir_binary(graph, OP_LESS, position, ir_const(graph, (double)future->model->first_drawn)),
                     past, ahead);
}

/* Indices move inward, but not through the layers of a net, which would be copied exponentially often. */
static Node *rewrite_read(Future *future, const Node *read, Node **operands, int place) {
    Graph *graph = future->model->graph;
    Node *position = operands[place + 1];
    future->lagged |= position->op != OP_IOTA;
    if (!(operands[0]->uses & USES_PARAM) || !has_weights(future->model))
        return ir_at(graph, operands[0], read->bound, operands + 1);
    Node *past = ir_gather(graph, read->operands[0], read->bound, operands + 1);
    Axes axes = read->bound;
    axes.at[place] = axis_clone(graph, future->horizon);
    Node *layer = ir_at1(graph, operands[0], read->bound.at[place],
                         ir_shift(graph, (double)future->model->first_drawn, ir_iota(graph, axes.at[place])));
    operands[place + 1] = step_of(future, position);
    return past_or_future(future, position, past, ir_gather(graph, layer, axes, operands + 1));
}

/* A recurrence or a running total goes on from where the past left it. */
static Node *rewrite_carry(Future *future, Node *call, Node **operands, Axis *time) {
    Graph *graph = future->model->graph;
    long first = future->model->first_drawn;
    Axis *steps = axis_clone(graph, future->horizon), *made = call->made.at[0];
    for (int i = 0; i < call->count; i++)
        operands[i] = ir_at1(graph, operands[i], time, ir_shift(graph, (double)first, ir_iota(graph, steps)));
    Node *onward =
        ir_scan_time(call)
            ? ir_scan_onward(graph, call, operands, steps, first)
            : ir_add(graph,
                     ir_gather(graph, call, AXES(made), (Node *[]){ir_const(graph, (double)first - 1)}),
                     ir_cumsum(graph, operands[0], steps));
    Node *position = ir_iota(graph, made);
    return past_or_future(future, position, call,
                          ir_gather(graph, onward, AXES(steps), (Node *[]){step_of(future, position)}));
}

static Node *rewrite(Future *future, Node *node) {
    Graph *graph = future->model->graph;
    for (long i = 0; node->op == OP_ARRAY && i < future->values.count; i++) {
        const Node *array = future->model->forecasts.items[i].array;
        if (node->payload == array->payload)
            return ir_rename(graph, future->values.items[i], array->made, node->made);
    }
    if (!node->count || !varies_along(future, node->axes))
        return node; /* it keeps its fitted value */
    Node **operands = NEW(graph->context, Node *, node->count);
    bool same = true;
    for (int i = 0; i < node->count; i++)
        same &= (operands[i] = future_rewrite(future, node->operands[i])) == node->operands[i];
    int place = place_along(future, node->bound);
    if (same || place < 0)
        return same ? node : ir_rebuild(graph, node, operands);
    if (node->op == OP_GATHER)
        return operands[0] == node->operands[0] ? ir_rebuild(graph, node, operands)
                                                : rewrite_read(future, node, operands, place);
    future->lagged = future->stored = true;
    if (node->op == OP_CALL && place == 0 && (ir_scan_time(node) || node->routine == &cumsum_routine))
        return rewrite_carry(future, node, operands, node->bound.at[0]);
    return ir_rebuild(graph, node, operands);
}

Node *future_rewrite(Future *future, Node *node) {
    Node *result = ir_noted(&future->done, node);
    if (!result)
        result = rewrite(future, node);
    return *ir_note(future->model->graph, &future->done, node) = result;
}
