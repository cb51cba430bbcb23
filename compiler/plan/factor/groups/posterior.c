/* The posterior of groups.h. The nodes stay where the fit left them, and their shares follow the params. */
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/factor/groups/groups.h"
#include "compiler/plan/factor/paths/small.h"
#include "compiler/plan/faults.h"
#include "compiler/plan/posterior/draws.h"

#include <math.h>

/* Nodes times cells, within which nonlinear quantities and draws get a finer rule than the evidence needed.
 */
static const double MOST_WORK = 5e7;
static const long FINE_LINES[MOST_EFFECTS + 1] = {256, 144, 20, 10};
static const double JITTER = 0.5; /* the sd of a draw about its node, in spacings */

typedef struct {
    NodeRule rule;
    Layout layout;
    Node *share; /* over the plates and the nodes */
} Weighing;

typedef struct {
    const Groups *groups;
    Weighing usual, fine;
} Posterior;

static Weighing weigh(Plan *plan, NodeRule rule, const double *placements) {
    Graph *graph = plan->graph;
    Weighing weighing = {rule, groups_layout(graph, plan->groups, &rule, placements), NULL};
    Node *table = groups_weighted_table(plan, plan->groups, &rule, &weighing.layout);
    weighing.share =
        local_softmax(plan, finite_or(graph, table, ir_const(graph, -INFINITY)), weighing.layout.axis);
    return weighing;
}

static Node *average(Graph *graph, const Weighing *weighing, Node *node) {
    return ir_sum(graph, ir_binary(graph, OP_GATE, weighing->share, node), AXES(weighing->layout.axis));
}

/* An effect at the nodes, over the plates and a new axis in place of its inner one, and its mean. */
typedef struct {
    Node *value, *mean;
    Axes inner;
    Node *index; /* along that axis, of the use that it was made for */
} Column;

static Column column_of(Plan *plan, const Posterior *posterior, const Node *use) {
    Graph *graph = plan->graph;
    const Groups *groups = posterior->groups;
    const Effect *effect = groups_effect(groups, node_variable(use));
    Node *value = groups_value(plan, groups, &posterior->usual.layout, effect);
    Axes own = effect->inner ? AXES(effect->inner) : NO_AXES;
    Column column = {.inner = axes_clone(graph, own)};
    column.value = ir_rename(graph, value, axes_union(graph, effect->outer, own),
                             axes_union(graph, groups->plates, column.inner));
    column.mean = average(graph, &posterior->usual, column.value);
    column.index = own.count ? use->operands[axes_find(effect->variable->axes, effect->inner)] : NULL;
    return column;
}

static Node *at_group(Graph *graph, const Groups *groups, Node *node, const Node *use) {
    return ir_gather(graph, node, groups->plates, groups_group_of(graph, groups, use)->operands);
}

/* Two parts of an affine quantity covary only where they read the same group. */
static Node *covariance_of(Plan *plan, const Posterior *posterior, Part a, Part b) {
    Graph *graph = plan->graph;
    const Groups *groups = posterior->groups;
    for (int p = 0; p < groups->plates.count; p++) {
        Node *same = parts_coincide(graph, groups_group_of(graph, groups, a.use)->operands[p], &b,
                                    groups_group_of(graph, groups, b.use)->operands[p]);
        b.coefficient = ir_mul(graph, same, b.coefficient);
    }
    Column left = column_of(plan, posterior, a.use), right = column_of(plan, posterior, b.use);
    Node *entry =
        average(graph, &posterior->usual,
                ir_mul(graph, ir_sub(graph, left.value, left.mean), ir_sub(graph, right.value, right.mean)));
    entry = ir_gather(graph, at_group(graph, groups, entry, a.use), left.inner, &left.index);
    entry = ir_gather(graph, entry, right.inner, &right.index);
    return ir_sum(graph, ir_mul(graph, entry, ir_mul(graph, a.coefficient, b.coefficient)),
                  axes_union(graph, a.summed, b.summed));
}

static Moments affine_moments(Plan *plan, const Posterior *posterior, Affine affine) {
    Graph *graph = plan->graph;
    Moments moments = {affine.constant, ir_const(graph, 0)};
    for (const Part *part = affine.parts.items; part < affine.parts.items + affine.parts.count; part++) {
        Column column = column_of(plan, posterior, part->use);
        Node *mean = ir_gather(graph, at_group(graph, posterior->groups, column.mean, part->use),
                               column.inner, &column.index);
        moments.mean =
            ir_add(graph, moments.mean, ir_sum(graph, ir_mul(graph, part->coefficient, mean), part->summed));
        for (long i = 0; i < affine.parts.count; i++)
            moments.variance =
                ir_add(graph, moments.variance,
                       covariance_of(plan, posterior, *part, part_refreshed(graph, affine.parts.items[i])));
    }
    return moments;
}

/* The fine layout with each group's z drawn: a node by its share, and then normal noise about it. The node is
 * pulled toward the mean by as much as keeps the variance (Liu and West). */
static Layout drawn_layout(const Posterior *posterior, Draws *draws) {
    Graph *graph = draws->graph;
    const Weighing *fine = &posterior->fine;
    Axes plates = posterior->groups->plates;
    Layout layout = fine->layout;
    Node *node =
        level_at_quantile(graph, fine->share, layout.axis, draws_noise(draws, plates, random_uniform));
    double jitter = JITTER * fine->rule.spacing;
    for (int c = 0; c < fine->rule.size; c++) {
        Moments z = local_weighted(graph, layout.points[c], fine->share, AXES(layout.axis));
        Node *kept =
            ir_sub(graph, ir_const(graph, 1), ir_div(graph, ir_const(graph, jitter * jitter), z.variance));
        Node *away = ir_sub(graph, ir_gather(graph, layout.points[c], AXES(layout.axis), &node), z.mean);
        away = ir_mul(graph, away, ir_sqrt(graph, ir_binary(graph, OP_MAX, kept, ir_const(graph, 0))));
        layout.points[c] = ir_add(graph, ir_add(graph, z.mean, away),
                                  ir_scale(graph, jitter, draws_noise(draws, plates, random_normal)));
    }
    return layout;
}

static Node *at_layout(Plan *plan, const Groups *groups, const Layout *layout, Node *node) {
    for (const Effect *effect = groups->effects.items; effect < groups->effects.items + groups->effects.count;
         effect++)
        node = variable_read(plan->graph, node, effect->variable, groups_value(plan, groups, layout, effect));
    return node;
}

/* `node` in terms of each group's picked node on the fine rule. */
static Node *with_picker(Plan *plan, const Posterior *posterior, Node *node) {
    Graph *graph = plan->graph;
    const Groups *groups = posterior->groups;
    Layout layout = posterior->fine.layout;
    Node *pick = variable_node(graph, groups->picker);
    for (int c = 0; c < groups->size; c++)
        layout.points[c] = ir_gather(graph, layout.points[c], AXES(layout.axis), &pick);
    for (const Effect *effect = groups->effects.items; effect < groups->effects.items + groups->effects.count;
         effect++)
        node = definition_apply(graph, node,
                                (Definition){effect->variable, groups_value(plan, groups, &layout, effect)});
    return node;
}

static Moments moments_of(Plan *plan, const Posterior *posterior, Node *node, Axes axes) {
    Graph *graph = plan->graph;
    const Groups *groups = posterior->groups;
    Members members = members_of(graph, groups->variables);
    Affine affine;
    if (!members_involve(&members, node))
        return (Moments){node, ir_const(graph, 0)};
    if (affine_of(&members, node, &affine))
        return affine_moments(plan, posterior, affine);
    Moments moments = local_one_by_one(plan, groups->picker, posterior->fine.layout.axis,
                                       posterior->fine.share, with_picker(plan, posterior, node), axes);
    if (moments.mean)
        return moments;
    Draws draws = {graph, local_draws(plan, axes_size(groups->plates)), {.seed = plan->seed}, .nodes = {0}};
    Layout drawn = drawn_layout(posterior, &draws);
    return local_weighted(graph, at_layout(plan, groups, &drawn, node),
                          ir_const(graph, 1 / (double)draws.axis->extent), AXES(draws.axis));
}

static Moments integrate_groups(Plan *plan, const Record *record, Moments given, Axes axes) {
    Moments moments = moments_of(plan, record->state, given.mean, axes);
    Node *within = moments_of(plan, record->state, given.variance, axes).mean;
    return (Moments){moments.mean, ir_add(plan->graph, moments.variance, within)};
}

static void draw_groups(Plan *plan, const Record *record, Draws *draws) {
    const Posterior *posterior = record->state;
    Layout drawn = drawn_layout(posterior, draws);
    for (long i = 0; i < draws->nodes.count; i++)
        draws->nodes.items[i] = at_layout(plan, posterior->groups, &drawn, draws->nodes.items[i]);
}

void groups_record(Plan *plan, const NodeRule *rule, const double *placements) {
    const Groups *groups = plan->groups;
    bool shared = groups->centre != NULL;
    long each = FINE_LINES[shared ? 0 : groups->size];
    each = shared ? each : MIN(each, (long)pow(MOST_WORK / groups->cells, 1.0 / groups->size));
    Posterior posterior = {groups, .usual = weigh(plan, *rule, placements)};
    posterior.fine = each > rule->each
                         ? weigh(plan, nodes_rule(plan->graph, groups->size, shared, each), placements)
                         : posterior.usual;
    plan_record(plan, integrate_groups, COPY(plan->context, Posterior, &posterior, 1))->draw = draw_groups;
}
