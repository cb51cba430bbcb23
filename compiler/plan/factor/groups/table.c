/* Each group's log density at its nodes, in the IR. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/factor/groups/groups.h"
#include "compiler/plan/faults.h"

#include <math.h>

/* Each response takes a product of its own, and few groups or columns would not repay them. */
enum { MOST_RESPONSES = 12, FEWEST_SHARING = 50, FEWEST_COLUMNS = 3 };
/* The log that stands for that of 0 in a product, where it may be multiplied by 0. */
static const double LEAST_LOG = -1e4;

/* How many responses 0, 1, ... a term's counted cells may have; 0 if it has any others. */
static int count_responses(Graph *graph, const Term *term) {
    Support support = term->law ? term->law->type.support : SUPPORT_REAL;
    if ((support != SUPPORT_BINARY && support != SUPPORT_POSITION && support != SUPPORT_COUNT) ||
        term->law->event.count || term->value->uses || term->value->op == OP_CONST)
        return 0;
    if (support == SUPPORT_BINARY)
        return 2;
    Node *counted = ir_where(graph, term->mask, term->value);
    double most = evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, counted, counted->axes));
    return most < MOST_RESPONSES ? (int)most + 1 : 0;
}

/* Whether a term's log is the same in every group, given the effect and the response. */
static bool separate(Plan *plan, const Groups *groups, GroupTerm *own) {
    Graph *graph = plan->graph;
    const Term *term = &own->term;
    Definition anywhere = {groups->variables.items[0], ir_input(graph, "effect", NO_AXES)};
    if (own->group->operands[0]->op != OP_IOTA)
        return false;
    for (int response = 0, count = count_responses(graph, term); response < count; response++) {
        Node *value = ir_const(graph, response), *log = ir_replace(graph, term->log, 1, &term->value, &value);
        if (axes_common(definition_apply(graph, log, anywhere)->axes, own->group->axes).count)
            return false;
        PUSH(plan->context, own->logs, log);
        PUSH(plan->context, own->cells,
             response ? ir_and(graph, term->mask, ir_binary(graph, OP_EQUAL, term->value, value))
                      : term->mask);
    }
    return own->logs.count > 0;
}

void groups_share_nodes(Plan *plan, Groups *groups) {
    const Variable *variable = groups->variables.items[0];
    double count = (double)axes_size(groups->plates);
    NormalPrior prior;
    if (groups->size > 1 || groups->plates.count > 1 || count < FEWEST_SHARING ||
        groups->cells < (1 + FEWEST_COLUMNS) * count || variable->type.support != SUPPORT_REAL ||
        !plan_normal_prior(plan, variable, &prior) || prior.mean->axes.count || prior.spread->axes.count ||
        prior.event)
        return;
    for (GroupTerm *own = groups->terms.items; own < groups->terms.items + groups->terms.count; own++)
        if (own->term.prior_of != variable && !separate(plan, groups, own))
            return;
    groups->centre = prior.mean;
    groups->width = ir_unary(plan->graph, OP_ABS, prior.spread);
}

Layout groups_layout(Graph *graph, const Groups *groups, const NodeRule *rule, const double *placements) {
    Layout layout = {axis_new(graph, "node", rule->count, NULL),
                     .placement = {groups->centre, groups->width}};
    for (int c = 0; c < groups->size; c++)
        layout.points[c] = ir_array(graph, AXES(layout.axis), rule->points[c]);
    long count = axes_size(groups->plates);
    for (int row = 0; !groups->centre && row < placement_numbers(groups->size); row++)
        layout.placement[row] =
            ir_array(graph, groups->plates, COPY(graph->context, double, placements + row * count, count));
    return layout;
}

/* An effect's part of x, over its own axes and the nodes'. */
static Node *coordinates_of(Graph *graph, const Groups *groups, const Layout *layout, const Effect *effect) {
    Node *all = NULL;
    for (int i = effect->inner ? (int)effect->inner->extent - 1 : 0; i >= 0; i--) {
        int c = effect->first + i;
        Node *own = layout->placement[c];
        for (int j = 0; j <= c; j++)
            own = ir_add(
                graph, own,
                ir_mul(graph, layout->placement[placement_root_row(groups->size, c, j)], layout->points[j]));
        all = all ? ir_select(graph,
                              ir_binary(graph, OP_EQUAL, ir_iota(graph, effect->inner), ir_const(graph, i)),
                              own, all)
                  : own;
    }
    return ir_rename(graph, all, groups->plates, effect->outer);
}

static Transform transform_of(Plan *plan, const Effect *effect) {
    Transform transform = transform_of_type(plan->graph, effect->variable->type, effect->variable->axes);
    transform.offset = plan_expand(plan, transform.offset);
    transform.scale = plan_expand(plan, transform.scale);
    return transform;
}

Node *groups_value(Plan *plan, const Groups *groups, const Layout *layout, const Effect *effect) {
    Transform transform = transform_of(plan, effect);
    return transform_value(plan->graph, &transform, coordinates_of(plan->graph, groups, layout, effect));
}

/* The sum over responses of the cells that have each times its log, taken as an excess over the first's. */
static Node *separated_table(Plan *plan, const Groups *groups, const GroupTerm *own, Definition nodes) {
    Graph *graph = plan->graph;
    Node *table = ir_const(graph, 0), *first = table;
    for (long r = 0; r < own->logs.count; r++) {
        Node *log = definition_apply(graph, plan_expand(plan, own->logs.items[r]), nodes);
        log = ir_select(graph, ir_binary(graph, OP_LESS, ir_const(graph, LEAST_LOG), log), log,
                        ir_const(graph, LEAST_LOG));
        Term product = {own->term.plates, ir_mul(graph, own->cells.items[r], ir_sub(graph, log, first)),
                        .mask = ir_const(graph, 1)};
        table = ir_add(graph, table, local_table(plan, &product, &own->group, NO_AXES, groups->plates));
        first = r ? first : log;
    }
    return table;
}

Node *groups_table(Plan *plan, const Groups *groups, const Layout *layout) {
    Graph *graph = plan->graph;
    Node *table = ir_const(graph, 0);
    Definition nodes[MOST_EFFECTS] = {0};
    for (long e = 0; e < groups->effects.count; e++) {
        const Effect *effect = &groups->effects.items[e];
        Transform transform = transform_of(plan, effect);
        Node *slope = transform_log_slope(graph, &transform, coordinates_of(graph, groups, layout, effect));
        slope = ir_sum(graph, slope, axes_minus(transform.axes, effect->outer));
        table = ir_add(graph, table, ir_rename(graph, slope, effect->outer, groups->plates));
        nodes[e] = (Definition){effect->variable, groups_value(plan, groups, layout, effect)};
    }
    for (const GroupTerm *own = groups->terms.items; own < groups->terms.items + groups->terms.count; own++) {
        Term term = own->term;
        graph->here = term.location;
        term.log = plan_expand(plan, term.log);
        for (long e = 0; e < groups->effects.count; e++)
            term.log = definition_apply(graph, term.log, nodes[e]);
        table = ir_add(graph, table,
                       groups->centre && own->logs.count
                           ? separated_table(plan, groups, own, nodes[0])
                           : local_table(plan, &term, &own->group, NO_AXES, groups->plates));
    }
    return table;
}

Node *groups_weighted_table(Plan *plan, const Groups *groups, const NodeRule *rule, const Layout *layout) {
    Graph *graph = plan->graph;
    Node *weight = ir_array(graph, AXES(layout->axis), rule->log_weights);
    for (int c = 0; c < groups->size; c++)
        weight =
            ir_add(graph, weight, ir_log(graph, layout->placement[placement_root_row(groups->size, c, c)]));
    return ir_add(graph, weight, groups_table(plan, groups, layout));
}
