/* The posterior under sites and quadrature: a mixture over the nodes, which lie along one more axis. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/factor/sites/sites.h"
#include "compiler/plan/posterior/draws.h"

#include <math.h>
#include <string.h>

/* Of the heaviest node's weight. */
static const double NEGLIGIBLE = 1e-5;

typedef struct {
    Axis *axis;
    Node *weight; /* over the problems too */
    LIST(Definition) values;
} Mixture;

/* The nodes that count, `widest` for each problem. Those that only fill a problem's share have no weight. */
static GridNode *weighty_nodes(const Plan *plan, const Grid *grids, long *widest) {
    long problems = plan->coordinates->problems;
    Grid *kept = NEW(plan->context, Grid, problems);
    *widest = 1;
    for (long p = 0; p < problems; p++) {
        double highest = -INFINITY;
        for (long n = 0; n < grids[p].count; n++)
            if (!grids[p].items[n].relabelled)
                highest = MAX(highest, grids[p].items[n].value + grids[p].items[n].log_volume);
        for (long n = 0; n < grids[p].count; n++)
            if (!grids[p].items[n].relabelled &&
                grids[p].items[n].value + grids[p].items[n].log_volume >= highest + log(NEGLIGIBLE))
                PUSH(plan->context, kept[p], grids[p].items[n]);
        *widest = MAX(*widest, kept[p].count);
    }
    GridNode *nodes = NEW(plan->context, GridNode, problems * *widest);
    for (long p = 0; p < problems; p++) {
        double total = grid_total(kept[p]);
        for (long n = 0; n < *widest; n++) {
            GridNode *node = &nodes[p * *widest + n];
            *node = kept[p].items[n < kept[p].count ? n : 0];
            node->value = n < kept[p].count ? exp(node->value + node->log_volume - total) : 0;
        }
    }
    return nodes;
}

/* A stretch of each node's sites or point, as an array over `outer`, the problems and nodes, and `own`. */
static Node *collected(Graph *graph, const GridNode *nodes, bool of_sites, long first, Axes outer, Axes own) {
    long size = axes_size(own);
    double *values = NEW(graph->context, double, axes_size(outer) * size);
    for (long n = 0; n < axes_size(outer); n++)
        memcpy(values + n * size, (of_sites ? nodes[n].sites : nodes[n].point) + first,
               (size_t)size * sizeof *values);
    return ir_array(graph, axes_union(graph, outer, own), values);
}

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

static void draw_node(Plan *plan, const Record *record, Draws *draws) {
    Graph *graph = plan->graph;
    const Mixture *mixture = record->state;
    Node *chosen =
        mixture->axis
            ? evaluate_node(graph, level_at_quantile(graph, mixture->weight, mixture->axis,
                                                     draws_noise(draws, plan_problems(plan), random_uniform)))
            : NULL;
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

void sites_record(Plan *plan, const Grid *grids) {
    Graph *graph = plan->graph;
    const Sites *sites = plan->sites;
    long widest;
    const GridNode *nodes = weighty_nodes(plan, grids, &widest);
    Mixture *mixture = NEW(plan->context, Mixture, 1);
    plan->nodes = mixture->axis = widest > 1 ? axis_new(graph, "node", widest, NULL) : NULL;
    Axes along = mixture->axis ? AXES(mixture->axis) : NO_AXES;
    Axes outer = axes_union(graph, plan_problems(plan), along);
    double *weights = NEW(plan->context, double, axes_size(outer));
    for (long n = 0; n < axes_size(outer); n++)
        weights[n] = nodes[n].value;
    mixture->weight = ir_array(graph, outer, weights);
    for (long i = 0; i < 2 * sites->terms.count; i++) {
        const Site *site = &sites->terms.items[i / 2];
        Node *value = collected(graph, nodes, true, i % 2 * sites->cells + site->first, outer, site->own);
        PUSH(plan->context, mixture->values, (Definition){i % 2 ? site->centre : site->precision, value});
    }
    for (long i = 0; i < sites->scales.count; i++) {
        const Block *block = coordinates_block(plan->coordinates, sites->scales.items[i]);
        Axes its_outer = axes_union(graph, block->problem ? AXES(block->problem) : NO_AXES, along);
        Node *value = collected(graph, nodes, false, block->first, its_outer, block->own);
        value = evaluate_node(graph, transform_value(graph, &block->transform, value));
        PUSH(plan->context, mixture->values, (Definition){block->variable, value});
    }
    plan_record(plan, integrate_mixture, mixture)->draw = draw_node;

    Node *total = ir_add(graph, plan->total, sites->expected), *zero = ir_const(graph, 0);
    for (long i = 0; i < sites->terms.count; i++) {
        total = variable_bind(graph, total, sites->terms.items[i].mean, zero);
        total = variable_bind(graph, total, sites->terms.items[i].variance, ir_const(graph, 1));
    }
    plan->total = ir_at(graph, at_nodes(graph, mixture, total), along, &zero);
}
