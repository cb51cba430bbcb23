/* Moments of a sum of nonlinear terms that reads too many Gaussian values to take them jointly.
 *
 * Each term is integrated alone, which gives the exact mean. It is then its regression on its own values, and
 * a remainder. The regressions' sum is affine, so its variance is exact. Two remainders are taken to be
 * quadratic, so that their correlation is the square of the regressions', and they all get the mean of that
 * square. For random signs s, the square of the sum of s_i s_j c_ij over pairs that differ has twice the sum
 * of c_ij^2 as its mean.
 *
 * The result is exact for terms that are independent, and for terms that are all the same. */
#include "compiler/ir/routine.h"
#include "compiler/plan/eliminate/gaussian/integrate.h"
#include "runtime/support/random.h"

enum { SIGN_PROBES = 32 };

typedef struct {
    const Integrator *integrator;
    Axes over;
    Node *value, *sd; /* of each regression */
} Regressions;

/* The sum of a_i a_j over pairs that differ. */
static Node *across_pairs(Graph *graph, Node *a, Axes over) {
    return ir_sub(graph, ir_square(graph, ir_sum(graph, a, over)), ir_sum(graph, ir_square(graph, a), over));
}

static Node *ratio_or_zero(Graph *graph, Node *above, Node *below) {
    return ir_where(graph, ir_binary(graph, OP_LESS, ir_const(graph, 0), below), ir_div(graph, above, below));
}

/* The sum of their covariances over pairs that differ, once each has its sign. */
static Node *covariances(const Regressions *regressions, Node *sign, Axes probes) {
    Graph *graph = regressions->integrator->plan->graph;
    Node *sum = ir_sum(graph, ir_mul(graph, sign, regressions->value), regressions->over);
    return ir_sub(graph, linear_moments(regressions->integrator, sum, probes).variance,
                  ir_sum(graph, ir_square(graph, regressions->sd), regressions->over));
}

/* The probes measure only how far the correlations are from their mean. */
static Node *mean_square_correlation(const Regressions *regressions, Node *shared) {
    const Plan *plan = regressions->integrator->plan;
    Graph *graph = plan->graph;
    Axes over = regressions->over, probes = AXES(axis_new(graph, "probe", SIGN_PROBES, NULL));
    Axes layout = axes_union(graph, probes, over);
    double *signs = NEW(graph->context, double, axes_size(layout));
    Random random = {.seed = plan->seed};
    for (long i = 0, size = axes_size(layout); i < size; i++)
        signs[i] = random_below(&random, 2) ? 1 : -1;
    Node *sign = ir_array(graph, layout, signs), *sd = regressions->sd;
    Node *mean = ratio_or_zero(graph, shared, across_pairs(graph, sd, over));
    Node *excess = ir_sub(graph, covariances(regressions, sign, probes),
                          ir_mul(graph, mean, across_pairs(graph, ir_mul(graph, sign, sd), over)));
    Node *squares = ir_scale(graph, 0.5 / SIGN_PROBES, ir_sum(graph, ir_square(graph, excess), probes));
    Node *spread = ratio_or_zero(graph, squares, across_pairs(graph, ir_square(graph, sd), over));
    return ir_binary(graph, OP_MIN, ir_add(graph, ir_square(graph, mean), spread), ir_const(graph, 1));
}

static Moments sum_by_terms(const Integrator *integrator, const Integrator *each, Node *term, Axes over) {
    Graph *graph = integrator->plan->graph;
    Expansion expansion = expansion_of(each, term);
    Moments own = expansion_moments(graph, &expansion);
    Axes joint = AXES(expansion.joint), other = AXES(expansion.other);
    Node *centred = ir_sub(graph, expansion.at_points, own.mean);
    Node *white = expansion_mean(graph, &expansion, ir_mul(graph, centred, expansion.rule.point));
    Node *slope = ir_div(graph, white, expansion.root);
    if (expansion.joint->extent > 1) {
        Node *inverse = ir_lower_inverse(graph, expansion.root, expansion.joint, expansion.other);
        slope = ir_relabel(graph, ir_sum(graph, ir_mul(graph, inverse, white), joint), other, joint);
    }
    Node *explained = ir_sum(graph, ir_square(graph, white), joint);
    Regressions regressions = {integrator, over,
                               ir_sum(graph, ir_mul(graph, slope, expansion.stacked), joint),
                               ir_sqrt(graph, explained)};
    Node *remainder =
        ir_sqrt(graph, ir_binary(graph, OP_MAX, ir_sub(graph, own.variance, explained), ir_const(graph, 0)));
    Node *shared = covariances(&regressions, ir_const(graph, 1), NO_AXES);
    shared = ir_add(
        graph, shared,
        ir_mul(graph, mean_square_correlation(&regressions, shared), across_pairs(graph, remainder, over)));
    return (Moments){ir_sum(graph, own.mean, over), ir_add(graph, ir_sum(graph, own.variance, over), shared)};
}

Moments long_sum_moments(const Integrator *integrator, Node *node, long most) {
    Graph *graph = integrator->plan->graph;
    if (node->op == OP_ADD || node->op == OP_SUB || node->op == OP_MUL || node->op == OP_DIV) {
        int random = members_involve(integrator->members, node->operands[1]);
        if (random && (node->op == OP_DIV || members_involve(integrator->members, node->operands[0])))
            return (Moments){0};
        Moments inner = long_sum_moments(integrator, node->operands[random], most);
        return inner.mean ? moments_through(graph, node, random, inner) : inner;
    }
    if (node->op != OP_SUM)
        return (Moments){0};
    Integrator each = *integrator;
    Axes bound = axes_clone(graph, node->bound), over = NO_AXES;
    each.axes = axes_union(graph, integrator->axes, bound);
    Node *term = integrator_in_place(&each, ir_rename(graph, node->operands[0], node->bound, bound));
    Nodes parts = joint_parts(&each, term);
    for (long i = 0; i < parts.count; i++)
        over = axes_union(graph, over, axes_common(bound, parts.items[i]->axes));
    each.axes = axes_union(graph, integrator->axes, over);
    term = ir_sum(graph, term, axes_minus(bound, over));
    return joint_count(&each, joint_parts(&each, term)) < most ? sum_by_terms(integrator, &each, term, over)
                                                               : (Moments){0};
}
