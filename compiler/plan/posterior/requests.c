#include "compiler/plan/posterior/requests.h"

#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/posterior/domain.h"

Value value_over(const char *name, ValueKind kind, Axes axes) {
    Value value = {.name = name, .kind = kind, .estimate.rank = axes.count};
    for (int i = 0; i < axes.count; i++) {
        value.dims[i] = axes.at[i]->dim;
        value.estimate.shape[i] = axes.at[i]->extent;
    }
    return value;
}

Request *request_moments(Requests *requests, Value value, Axes axes, Moments moments) {
    Graph *graph = requests->graph;
    Node *sd = moments.variance
                   ? ir_sqrt(graph, ir_binary(graph, OP_MAX, ir_const(graph, 0), moments.variance))
                   : NULL;
    PUSH(graph->context, requests->list,
         (Request){value, axes, NULL, moments.mean, sd, .location = graph->here});
    return &requests->list.items[requests->list.count - 1];
}

/* Where the mean only gives new names to an array's axes, takes the array as it is, which saves a copy. */
static bool adopt_axes(Request *request) {
    const Node *mean = request->mean;
    Axes axes = request->axes;
    for (int i = 0; mean->op == OP_GATHER && i < mean->bound.count; i++) {
        const Node *index = mean->operands[i + 1];
        int place = index->op == OP_IOTA ? axes_find(axes, index->made.at[0]) : -1;
        if (place < 0 || axes.at[place]->extent != mean->bound.at[i]->extent ||
            axes_has(axes, mean->bound.at[i]) || axes_has(mean->operands[0]->axes, axes.at[place]))
            return false;
        axes.at[place] = mean->bound.at[i];
    }
    if (mean->op != OP_GATHER)
        return false;
    request->axes = axes;
    request->mean = mean->operands[0];
    return true;
}

static void request_variable(Requests *requests, const Variable *variable) {
    Graph *graph = requests->graph;
    Value value =
        value_over(variable->name, variable->role == ROLE_PARAM ? VALUE_PARAM : VALUE_LATENT, variable->axes);
    value.held = variable->held != NULL;
    value.domain = domain_of_variable(requests->plan, variable);
    value.type_text = variable->type_text;
    value.prior_text = variable->law ? variable->law->text : NULL;
    value.levels = variable->type.support == SUPPORT_POSITION ? variable->type.levels : NULL;
    Node *node = variable_node(graph, variable);
    Axis *level = value.levels && variable->role == ROLE_LATENT
                      ? axis_new(graph, "level", value.levels->size, value.levels)
                      : NULL;
    Axes axes = axes_union(graph, variable->axes, level ? AXES(level) : NO_AXES);
    Moments moments = plan_moments(
        requests->plan, level ? ir_binary(graph, OP_EQUAL, node, ir_iota(graph, level)) : node, axes);
    Request *made = request_moments(requests, value, axes, moments);
    made->quantity = node;
    made->level = level;
    while (level && adopt_axes(made))
        continue;
    if (variable->role == ROLE_PARAM && !ir_is(moments.variance, 0))
        made->variance = moments.variance;
    if (level || variable->role == ROLE_PARAM)
        made->sd = NULL;
    else if (law_entry(variable->law, "slab"))
        made->nonzero = plan_moments(requests->plan, ir_where(graph, node, ir_const(graph, 1)), axes).mean;
}

static void request_output(Requests *requests, const Output *output) {
    Graph *graph = requests->graph;
    if (!ir_is(evaluate_node(graph, output->present), 1))
        return;
    Moments moments = plan_moments(requests->plan, output->value, output->axes);
    Request *made = request_moments(requests, value_over(output->name, VALUE_OUTPUT, output->axes),
                                    output->axes, moments);
    if (!(output->value->uses & USES_LATENT) && ir_is(moments.variance, 0))
        made->sd = NULL;
    made->quantity = output->value;
    made->value.domain = domain_of_expression(requests->plan, output->value);
}

/* The variables, the outputs, the factors and then what rules keep. Returns false past the last. */
static bool request_item(Requests *requests, long item, bool cheap) {
    const Plan *plan = requests->plan;
    const Model *model = plan->model;
    if (item < model->variables.count) {
        const Variable *variable = model->variables.items[item];
        plan->graph->here = variable->location;
        if (variable->role == ROLE_PARAM || (variable->law && !cheap))
            request_variable(requests, variable);
    } else if ((item -= model->variables.count) < model->outputs.count) {
        plan->graph->here = model->outputs.items[item]->location;
        if (!cheap)
            request_output(requests, model->outputs.items[item]);
    } else if ((item -= model->outputs.count) < model->factors.count) {
        plan->graph->here = model->factors.items[item]->location;
        if (plan->goal == GOAL_PREDICT && !cheap)
            request_prediction(requests, model->factors.items[item]);
    } else if ((item -= model->factors.count) < plan->saved.count) {
        const SavedState *state = &plan->saved.items[item];
        request_moments(requests, value_over(state->name, VALUE_STATE, state->axes), state->axes,
                        (Moments){state->value, NULL});
    } else {
        return false;
    }
    return true;
}

void requests_list(Requests *requests, bool cheap) {
    requests->list.count = requests->whole;
    for (; request_item(requests, requests->next, cheap); requests->next++)
        requests->whole = requests->list.count;
}

double requests_work(Graph *graph, int count, Node *const *roots) {
    Nodes order = ir_postorder(graph, count, roots);
    double work = 0;
    for (long n = 0; n < order.count; n++) {
        const Node *node = order.items[n];
        work += node->op == OP_CALL ? node->routine->flops(node) * (double)axes_size(call_batch_axes(node))
                                    : (double)axes_size(node->axes);
    }
    return work;
}
