#include "compiler/plan/posterior/mixture.h"

#include "compiler/lower/evaluate.h"

static Node *at_nodes(Graph *graph, const Mixture *mixture, Node *node) {
    for (long i = 0; i < mixture->values.count; i++)
        node = definition_apply(graph, node, mixture->values.items[i]);
    return node;
}

/* The weights of the one problem whose nodes `node` reads. */
static Node *weights_for(Plan *plan, const Mixture *mixture, Node *node, Axes axes) {
    Nodes uses = variable_uses(plan->graph, node);
    Node *position = NULL;
    for (long u = 0; plan->problem && u < uses.count; u++)
        for (long i = 0; i < mixture->values.count; i++) {
            const Variable *variable = mixture->values.items[i].variable;
            if (node_variable(uses.items[u]) != variable)
                continue;
            Node *own = uses.items[u]->operands[plan_problem_slot(plan, variable)];
            position = !position && !axes_minus(own->axes, axes).count ? own : position;
        }
    for (int i = 0; plan->problem && !position && i < axes.count; i++)
        position = axes.at[i]->dim == plan->problem->dim ? ir_iota(plan->graph, axes.at[i]) : NULL;
    if (plan->problem && !position)
        context_fail(
            plan->context, STATUS_INPUT, plan->graph->here,
            "this mixes positions of %s, which are separate problems under quadrature; save its parts "
            "as outputs over %s",
            plan->problem->dim->name, plan->problem->dim->name);
    return ir_at(plan->graph, mixture->weight, plan_problems(plan), &position);
}

static Moments integrate_mixture(Plan *plan, const Record *record, Moments given, Axes axes) {
    Graph *graph = plan->graph;
    const Mixture *mixture = record->state;
    Moments each = {at_nodes(graph, mixture, given.mean), at_nodes(graph, mixture, given.variance)};
    if (!mixture->axis || !axes_has(axes_union(graph, each.mean->axes, each.variance->axes), mixture->axis))
        return each;
    Node *weight = weights_for(plan, mixture, ir_add(graph, given.mean, given.variance), axes);
    Node *mean = ir_sum(graph, ir_mul(graph, weight, each.mean), AXES(mixture->axis));
    Node *spread = ir_add(graph, each.variance, ir_square(graph, ir_sub(graph, each.mean, mean)));
    return (Moments){mean, ir_sum(graph, ir_mul(graph, weight, spread), AXES(mixture->axis))};
}

/* Nodes of equal weight are dealt from a shuffled pack, so that none repeats before it must. */
static Node *dealt_nodes(Draws *draws, long nodes) {
    double *pack = NEW(draws->graph->context, double, nodes);
    double *dealt = NEW(draws->graph->context, double, draws->axis->extent);
    for (long n = 0; n < nodes; n++)
        pack[n] = (double)n;
    for (long d = 0; d < draws->axis->extent; d++) {
        long top = d % nodes, other = top + random_below(&draws->random, nodes - top);
        dealt[d] = pack[other];
        pack[other] = pack[top];
        pack[top] = dealt[d];
    }
    return ir_array(draws->graph, AXES(draws->axis), dealt);
}

static Node *chosen_nodes(Plan *plan, const Mixture *mixture, Draws *draws) {
    if (mixture->weight->op == OP_CONST)
        return dealt_nodes(draws, mixture->axis->extent);
    Node *uniform = draws_noise(draws, plan_problems(plan), random_uniform);
    return evaluate_node(plan->graph,
                         level_at_quantile(plan->graph, mixture->weight, mixture->axis, uniform));
}

static void draw_node(Plan *plan, const Record *record, Draws *draws) {
    Graph *graph = plan->graph;
    const Mixture *mixture = record->state;
    Node *chosen = mixture->axis ? chosen_nodes(plan, mixture, draws) : NULL;
    if (chosen && mixture->blur)
        mixture->blur(plan, mixture, chosen, draws);
    for (long i = 0; i < mixture->values.count; i++) {
        Definition each = mixture->values.items[i];
        int slot = plan_problem_slot(plan, each.variable);
        Node *own = chosen && slot >= 0
                        ? ir_relabel(graph, chosen, plan_problems(plan), AXES(each.variable->axes.at[slot]))
                        : chosen;
        draws_define(draws, each.variable,
                     own ? ir_gather(graph, each.value, AXES(mixture->axis), &own) : each.value);
    }
}

void mixture_record(Plan *plan, Mixture *mixture) {
    plan->nodes = mixture->axis;
    plan_record(plan, integrate_mixture, mixture)->draw = draw_node;
}

Node *mixture_at_first(Graph *graph, const Mixture *mixture, Node *node) {
    node = at_nodes(graph, mixture, node);
    return mixture->axis ? ir_at1(graph, node, mixture->axis, ir_const(graph, 0)) : node;
}
