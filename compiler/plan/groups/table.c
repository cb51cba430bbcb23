/* Each group's log density at its nodes, in the IR. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/faults.h"
#include "compiler/plan/groups/groups.h"

#include <math.h>

/* Each response takes a product of its own, and few groups or columns would not repay them. */
enum { MOST_RESPONSES = 12, FEWEST_SHARING = 50, FEWEST_COLUMNS = 3 };
/* The log that stands for that of 0 in a product, where it may be multiplied by 0. */
static const double LEAST_LOG = -1e4;
static const double FOLLOWING =
    25; /* nodes follow a prior fully if its variance is within this factor of theirs */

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
        !plan_normal_prior(plan, variable, &prior) || prior.event || prior.flat ||
        (prior.mean->uses | prior.spread->uses) & USES_LATENT)
        return;
    for (GroupTerm *own = groups->terms.items; own < groups->terms.items + groups->terms.count; own++)
        if (own->term.prior_of != variable && !separate(plan, groups, own))
            return;
    Graph *graph = plan->graph;
    Moments pooled = local_weighted(graph, prior.mean, ir_const(graph, 1 / count), variable->axes);
    Node *within = ir_scale(graph, 1 / count, ir_sum(graph, ir_square(graph, prior.spread), variable->axes));
    groups->centre = pooled.mean;
    groups->width = ir_sqrt(graph, ir_add(graph, pooled.variance, within));
    groups->kind = NODES_EVEN;
    groups->one_mode = true; /* or the nodes see them all */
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

/* `own` at position `i` of an effect's inner axis, and elsewhere `others`, if there are any. */
static Node *at_inner(Graph *graph, const Effect *effect, int i, Node *own, Node *others) {
    if (!others)
        return own;
    return ir_select(graph, ir_binary(graph, OP_EQUAL, ir_iota(graph, effect->inner), ir_const(graph, i)),
                     own, others);
}

/* 0, with the gradient of `node`. */
static Node *motion_of(Graph *graph, Node *node) {
    return ir_sub(graph, node, ir_unary(graph, OP_STOP, node));
}

/* An effect's part of x, over its own axes and the nodes'; and the log of the factor by which following
 * stretches it. */
typedef struct {
    Node *x, *stretch;
} Coordinate;

static Coordinate coordinates_of(Graph *graph, const Groups *groups, const Layout *layout,
                                 const Effect *effect) {
    Node *x = NULL, *sd = NULL;
    for (int i = effect->inner ? (int)effect->inner->extent - 1 : 0; i >= 0; i--) {
        int c = effect->first + i;
        Node *own = layout->placement[c], *const *root =
                                              layout->placement + placement_root_row(groups->size, c, 0);
        for (int j = 0; j <= c; j++)
            own = ir_add(graph, own, ir_mul(graph, root[j], layout->points[j]));
        x = at_inner(graph, effect, i, own, x);
        sd = at_inner(graph, effect, i, root[c], sd);
    }
    x = ir_rename(graph, x, groups->plates, effect->outer);
    if (!layout->follows || !effect->centre)
        return (Coordinate){x, ir_const(graph, 0)};
    Node *ratio = ir_div(graph, ir_rename(graph, sd, groups->plates, effect->outer), effect->width);
    Node *share = ir_unary(
        graph, OP_STOP,
        ir_binary(graph, OP_MIN, ir_const(graph, 1), ir_scale(graph, FOLLOWING, ir_square(graph, ratio))));
    Node *stretch = ir_mul(graph, share, motion_of(graph, ir_log(graph, effect->width)));
    Node *away = ir_sub(graph, x, ir_unary(graph, OP_STOP, effect->centre));
    Node *motion =
        ir_add(graph, ir_mul(graph, share, motion_of(graph, effect->centre)), ir_mul(graph, stretch, away));
    return (Coordinate){ir_add(graph, x, motion), stretch};
}

static Transform transform_of(Plan *plan, const Effect *effect) {
    Transform transform = transform_of_type(plan->graph, effect->variable->type, effect->variable->axes);
    transform.offset = plan_expand(plan, transform.offset);
    transform.scale = plan_expand(plan, transform.scale);
    return transform;
}

Node *groups_value(Plan *plan, const Groups *groups, const Layout *layout, const Effect *effect) {
    Transform transform = transform_of(plan, effect);
    return transform_value(plan->graph, &transform, coordinates_of(plan->graph, groups, layout, effect).x);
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
        Coordinate coordinate = coordinates_of(graph, groups, layout, effect);
        Node *slope = ir_add(graph, transform_log_slope(graph, &transform, coordinate.x), coordinate.stretch);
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
