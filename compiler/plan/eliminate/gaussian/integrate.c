/* Moments of functions of Gaussian quantities. An affine one has them in closed form. Any other is a function
 * of its largest affine parts, whose joint normal follows from cov(a, b) = (var(a + b) - var a - var b) / 2.
 */
#include "compiler/plan/eliminate/gaussian/integrate.h"

#include "compiler/ir/routine.h"
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/posterior/draws.h"

enum { FEW_VALUES = 8, MOST_JOINT_VALUES = 2000, MOST_POINTS_AT_NODES = 1 << 18, FEWEST_PAIRS = 4 };
static const double MOST_COVARIANCES_AT_NODES = 4e5;
static const double SAME_QUANTITY = 1e-9; /* the mean square of a difference, relative to the variances */

static void find_affine_parts(Members *members, Node *node, Table *seen, Nodes *found) {
    Affine affine;
    if (!members_involve(members, node) || ir_noted(seen, node))
        return;
    *ir_note(members->graph, seen, node) = node;
    if (affine_of(members, node, &affine))
        PUSH(members->graph->context, *found, node);
    else
        for (int i = 0; i < node->count; i++)
            find_affine_parts(members, node->operands[i], seen, found);
}

Moments linear_moments(const Integrator *integrator, Node *node, Axes more) {
    Affine affine;
    INVARIANT(integrator->plan->context, affine_of(integrator->members, node, &affine));
    return integrator->linear(integrator->plan, integrator->record, affine,
                              axes_union(integrator->plan->graph, integrator->axes, more));
}

/* For each value, the first that is the same quantity. */
static Node *first_twin(Graph *graph, Moments each, Node *of_sum, Axis *joint, Axis *other) {
    Node *mean = ir_relabel(graph, each.mean, AXES(joint), AXES(other));
    Node *variance = ir_add(graph, each.variance, ir_relabel(graph, each.variance, AXES(joint), AXES(other)));
    Node *of_difference = ir_sub(graph, ir_scale(graph, 2, variance), of_sum);
    Node *distance = ir_add(graph, of_difference, ir_square(graph, ir_sub(graph, each.mean, mean)));
    Node *same = ir_binary(graph, OP_LESS_EQUAL, distance, ir_scale(graph, SAME_QUANTITY, variance));
    Node *twin = ir_select(graph, same, ir_iota(graph, other), ir_iota(graph, joint));
    return ir_neg(graph, ir_reduce(graph, OP_MAXIMUM, ir_neg(graph, twin), AXES(other)));
}

/* The values along `joint` at each point of the rule. With `ties`, a quantity that is there twice has the
 * same bits both times, as `u[i] == max(u)` needs. */
static Node *joint_values(const Integrator *integrator, Expansion *expansion, bool ties) {
    Graph *graph = integrator->plan->graph;
    Node *stacked = expansion->stacked;
    Axis *joint = expansion->joint, *other = expansion->other;
    const Quadrature *rule = &expansion->rule;
    Moments each = linear_moments(integrator, stacked, AXES(joint));
    Node *variance = ir_binary(graph, OP_MAX, each.variance, ir_const(graph, 1e-280));
    expansion->root = ir_sqrt(graph, variance);
    if (joint->extent == 1)
        return ir_add(graph, each.mean, ir_mul(graph, expansion->root, rule->point));
    Node *pair = ir_add(graph, stacked, ir_rename(graph, stacked, AXES(joint), AXES(other)));
    Node *apart = ir_add(graph, variance, ir_relabel(graph, variance, AXES(joint), AXES(other)));
    Node *of_sum = linear_moments(integrator, pair, AXES(joint, other)).variance;
    Node *covariance = ir_sub(graph, of_sum, apart);
    /* Close values make the matrix singular, and the subtraction leaves rounding of the largest variance. */
    Node *ridge = ir_add(graph, ir_scale(graph, 1 + 1e-6, variance),
                         ir_scale(graph, 1e-11, ir_reduce(graph, OP_MAXIMUM, variance, AXES(joint))));
    covariance = ir_select(graph, ir_binary(graph, OP_EQUAL, ir_iota(graph, joint), ir_iota(graph, other)),
                           ridge, ir_scale(graph, 0.5, covariance));
    Node *point = ir_relabel(graph, rule->point, AXES(joint), AXES(other));
    Node *root = expansion->root = ir_cholesky(graph, covariance, joint, other);
    Node *values = ir_add(graph, each.mean, ir_sum(graph, ir_mul(graph, root, point), AXES(other)));
    if (!ties)
        return values;
    Node *twin = first_twin(graph, each, of_sum, joint, other);
    return ir_gather(graph, ir_relabel(graph, values, AXES(joint), AXES(other)), AXES(other), &twin);
}

static bool compares_latents(const Integrator *integrator, Node *node) {
    Nodes all = ir_postorder(integrator->plan->graph, 1, &node);
    for (long n = 0; n < all.count; n++) {
        Node *part = all.items[n];
        if ((part->op == OP_EQUAL || part->op == OP_LESS || part->op == OP_LESS_EQUAL) &&
            members_involve(integrator->members, part))
            return true;
    }
    return false;
}

long joint_count(const Integrator *integrator, Nodes parts) {
    long total = 0;
    for (long i = 0; i < parts.count; i++)
        total += axes_size(axes_minus(parts.items[i]->axes, integrator->axes));
    return total;
}

Nodes joint_parts(const Integrator *integrator, Node *node) {
    Graph *graph = integrator->plan->graph;
    Nodes parts = {0}, all = variable_uses(graph, node), uses = {0};
    Table seen = {0};
    find_affine_parts(integrator->members, node, &seen, &parts);
    for (long u = 0; u < all.count; u++)
        if (variables_find(integrator->members->variables, node_variable(all.items[u])) >= 0)
            PUSH(graph->context, uses, all.items[u]);
    return joint_count(integrator, uses) < joint_count(integrator, parts) ? uses : parts;
}

static Node *read_in_place(Graph *graph, Node *node, void *state) {
    const Integrator *integrator = state;
    if (node->op != OP_GATHER || !members_involve(integrator->members, node->operands[0]))
        return node;
    Axes own = {0};
    Node *indices[MAX_AXES];
    for (int i = 0; i < node->bound.count; i++) {
        Node *index = node->operands[i + 1];
        if (index->uses || axes_minus(index->axes, integrator->axes).count ||
            axes_common(index->axes, node->bound).count)
            continue;
        indices[own.count] = index;
        own.at[own.count++] = node->bound.at[i];
    }
    return ir_gather(graph, ir_at(graph, node->operands[0], own, indices), node->bound, node->operands + 1);
}

/* Many nodes of quadrature share out a rule's many points, as draws of their own in mirrored pairs. */
static Quadrature choose_rule(const Integrator *integrator, Axis *joint) {
    Plan *plan = integrator->plan;
    Graph *graph = plan->graph;
    if (plan->marginal)
        return (Quadrature){axis_new(graph, "node", 1, NULL),
                            draws_noise(plan->marginal, AXES(joint), random_normal), ir_const(graph, 1)};
    Quadrature rule = integrator->rule(graph, joint);
    long pairs = plan->nodes ? MAX(FEWEST_PAIRS, MOST_POINTS_AT_NODES / 2 / plan->nodes->extent) : 0;
    if (!pairs || joint->extent == 1 || rule.axis->extent <= 2 * pairs)
        return rule;
    pairs = MAX(FEWEST_PAIRS, MIN(pairs, 8 * pairs / joint->extent));
    Axis *axis = axis_new(graph, "draw", 2 * pairs, NULL);
    Axes layout = AXES(plan->nodes, joint, axis);
    double *points = NEW(graph->context, double, axes_size(layout));
    Random random = {.seed = plan->seed};
    random_mirrored_normals(&random, axes_size(layout), points);
    return (Quadrature){axis, ir_array(graph, layout, points), ir_const(graph, 0.5 / (double)pairs)};
}

Node *integrator_in_place(const Integrator *integrator, Node *node) {
    return ir_rewrite(integrator->plan->graph, node, USES_LATENT, read_in_place, (void *)integrator);
}

Expansion expansion_of(const Integrator *integrator, Node *node) {
    Graph *graph = integrator->plan->graph;
    Nodes parts = joint_parts(integrator, node);
    long total = joint_count(integrator, parts);
    if (total > MOST_JOINT_VALUES)
        context_fail(graph->context, STATUS_INPUT, graph->here,
                     "each cell of this is a nonlinear function of %ld latent values, and the limit is %d",
                     total, MOST_JOINT_VALUES);

    Axis *joint = axis_new(graph, "joint", total, NULL);
    Node *stacked = ir_const(graph, 0), **places = NEW(graph->context, Node *, parts.count);
    for (long i = parts.count - 1; i >= 0; i--) {
        Classes flat =
            classes_each(graph, axes_minus(parts.items[i]->axes, integrator->axes), ir_const(graph, 1));
        Node *index = ir_shift(graph, -(double)(total -= flat.live), ir_iota(graph, joint));
        Node *own = ir_at1(graph, classes_compress(graph, &flat, parts.items[i]), flat.axis, index);
        Node *inside = ir_binary(graph, OP_LESS, index, ir_const(graph, (double)flat.live));
        stacked = i + 1 < parts.count ? ir_select(graph, inside, own, stacked) : own;
        places[i] = ir_shift(graph, (double)total, classes_node(graph, &flat));
    }
    Expansion expansion = {joint, axis_clone(graph, joint), stacked, .rule = choose_rule(integrator, joint)};
    Node *values =
        joint_values(integrator, &expansion, parts.count > 1 && compares_latents(integrator, node));
    for (long i = 0; i < parts.count; i++)
        places[i] = ir_gather(graph, values, AXES(joint), &places[i]);
    expansion.at_points = ir_replace(graph, node, (int)parts.count, parts.items, places);
    return expansion;
}

Node *expansion_mean(Graph *graph, const Expansion *expansion, Node *node) {
    return ir_sum(graph, ir_mul(graph, expansion->rule.weight, node), AXES(expansion->rule.axis));
}

Moments expansion_moments(Graph *graph, const Expansion *expansion) {
    Node *mean = expansion_mean(graph, expansion, expansion->at_points);
    if (expansion->rule.axis->extent == 1)
        return (Moments){mean, ir_const(graph, 0)};
    return (Moments){
        mean, expansion_mean(graph, expansion, ir_square(graph, ir_sub(graph, expansion->at_points, mean)))};
}

static bool is_costly(const Integrator *integrator, long values) {
    const Axis *nodes = integrator->plan->nodes;
    double covariances = (double)axes_size(integrator->axes) * (double)values * (double)values;
    return values > MOST_JOINT_VALUES ||
           (nodes && values > FEW_VALUES && (double)nodes->extent * covariances > MOST_COVARIANCES_AT_NODES);
}

static Moments moments_of(const Integrator *integrator, Node *node, bool mean_only) {
    Graph *graph = integrator->plan->graph;
    Affine affine;
    if (!members_involve(integrator->members, node))
        return (Moments){node, ir_const(graph, 0)};
    if (affine_of(integrator->members, node, &affine))
        return integrator->linear(integrator->plan, integrator->record, affine, integrator->axes);
    node = integrator_in_place(integrator, node);
    long values = joint_count(integrator, joint_parts(integrator, node));
    bool apart = !integrator->plan->marginal && (mean_only || is_costly(integrator, values));
    Moments moments = apart ? long_sum_moments(integrator, node, values / 2) : (Moments){0};
    if (moments.mean)
        return moments;
    Expansion expansion = expansion_of(integrator, node);
    return expansion_moments(graph, &expansion);
}

Moments integrate_gaussian(Plan *plan, const Record *record, Members *members, Moments given, Axes axes,
                           Moments (*linear)(Plan *, const Record *, Affine, Axes)) {
    return integrate_gaussian_by(plan, record, members, given, axes, linear, quadrature_vector);
}

Moments integrate_gaussian_by(Plan *plan, const Record *record, Members *members, Moments given, Axes axes,
                              Moments (*linear)(Plan *, const Record *, Affine, Axes),
                              Quadrature (*rule)(Graph *, Axis *)) {
    Integrator integrator = {plan, record, members, axes, linear, rule};
    Moments moments = moments_of(&integrator, given.mean, false);
    moments.variance =
        ir_add(plan->graph, moments.variance, moments_of(&integrator, given.variance, true).mean);
    return moments;
}
