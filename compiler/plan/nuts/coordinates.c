/* Coordinates in which a latent's posterior is about standard normal, whatever its prior's arguments are.
 *
 * In the unconstrained value u, take the prior as normal, with centre c and variance C, and what the rest of
 * the model says as a normal observation z of precision t. Then
 *
 *     u = c + S t (z - c) + root(S) y,   S = inv(inv(C) + t),
 *
 * makes y standard given c and C, which may rest on other latents. This is the non-centred form where the
 * data say nothing (t = 0), and the centred one where they decide. The first fit gives t and z for each cell.
 */
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/nuts/nuts.h"
#include "compiler/plan/rest/latent.h"
#include "compiler/plan/saved.h"

#include <math.h>

/* Of a log or a logit: the widest unit, and a prior's usual sd. */
static const double LOG_WIDTH = 1.5;
static const double MATRIX_UNIT = 0.1;
/* In sds: how far from the estimate z may lie. */
static const double FURTHEST = 3;

typedef struct {
    Plan *plan;
    Graph *graph;
    Variable *variable;
    Transform transform;
    Node *middle, *unit; /* data: the first fit's mean and sd in u */
    Node *y;
    Node *log_slope; /* of u in y, for each cell */
} Builder;

const Sampled *nuts_find(const Nuts *nuts, const Variable *variable) {
    for (long i = 0; i < nuts->sampled.count; i++)
        if (nuts->sampled.items[i].variable == variable)
            return &nuts->sampled.items[i];
    return NULL;
}

static Node *read_value(Graph *graph, Node *node, void *state) {
    const Sampled *sampled = nuts_find(state, node_variable(node));
    return sampled ? ir_gather(graph, sampled->value, sampled->variable->axes, node->operands) : node;
}

Node *nuts_resolve(Plan *plan, Node *node) {
    return ir_rewrite(plan->graph, node, USES_LATENT, read_value, plan->nuts);
}

static Node *read_estimate(Graph *graph, Node *node, void *state) {
    const Sampled *sampled = nuts_find(state, node_variable(node));
    return sampled ? ir_gather(graph, sampled->estimate, sampled->variable->axes, node->operands) : node;
}

/* `node` at the first fit; NULL if it uses a latent that is not sampled before this one. */
static Node *at_estimates(Plan *plan, Node *node) {
    node = ir_rewrite(plan->graph, node, USES_LATENT, read_estimate, plan->nuts);
    return node->uses ? NULL : evaluate_node(plan->graph, node);
}

static Node *compare_places(Graph *graph, Op op, Axis *column, Axis *row) {
    return ir_binary(graph, op, ir_iota(graph, column), ir_iota(graph, row));
}

static void place_middle(Builder *builder, const Sampled *sampled) {
    Graph *graph = builder->graph;
    Transform fitted = builder->transform;
    Node *zero = ir_const(graph, 0), *one = ir_const(graph, 1);
    fitted.offset = at_estimates(builder->plan, fitted.offset);
    fitted.scale = at_estimates(builder->plan, fitted.scale);
    if (!fitted.offset || !fitted.scale) {
        builder->middle = zero;
        builder->unit = one;
        return;
    }
    builder->middle = evaluate_node(
        graph, finite_or(graph, transform_coordinates(graph, &fitted, sampled->estimate), zero));
    Node *unit =
        ir_div(graph, sampled->sd, ir_exp(graph, transform_log_slope(graph, &fitted, builder->middle)));
    unit = ir_select(graph, transform_logarithmic(graph, &fitted),
                     ir_binary(graph, OP_MIN, unit, ir_const(graph, LOG_WIDTH)), unit);
    unit = support_rank(fitted.support) == 2 ? ir_const(graph, MATRIX_UNIT) : finite_or(graph, unit, one);
    builder->unit = evaluate_node(graph, ir_select(graph, ir_binary(graph, OP_LESS, zero, unit), unit, one));
}

/* The precision t, and t (z - middle), that take a prior at the first fit to its posterior. */
typedef struct {
    Node *precision, *pull;
} Observation;

static Observation observation_of(const Builder *builder, Node *centre, Node *variance) {
    Graph *graph = builder->graph;
    Node *zero = ir_const(graph, 0), *one = ir_const(graph, 1);
    Node *precision =
        ir_sub(graph, ir_div(graph, one, ir_square(graph, builder->unit)), ir_div(graph, one, variance));
    precision = ir_binary(graph, OP_MAX, finite_or(graph, precision, zero), zero);
    Node *pull = ir_div(graph, ir_sub(graph, builder->middle, centre), variance);
    Node *most = ir_mul(graph, precision, ir_shift(graph, 1, ir_mul(graph, precision, variance)));
    most = ir_scale(graph, FURTHEST, ir_sqrt(graph, most));
    pull = ir_binary(graph, OP_MAX, ir_neg(graph, most), ir_binary(graph, OP_MIN, pull, most));
    return (Observation){evaluate_node(graph, precision), evaluate_node(graph, finite_or(graph, pull, zero))};
}

/* A scalar prior's centre and sd in u. */
static void prior_in_coordinate(const Builder *builder, Node **centre, Node **width) {
    Plan *plan = builder->plan;
    Graph *graph = builder->graph;
    const Law *law = plan_prior(plan, builder->variable);
    law_centre(plan, builder->variable, law, centre, width);
    const Entry *median = law_entry(law, "median");
    *centre = median ? plan_expand(plan, median->node) : *centre;
    if (law->type.support == SUPPORT_REAL && builder->transform.support == SUPPORT_REAL)
        return;
    *centre = transform_coordinates(graph, &builder->transform, *centre);
    *width = plan_expand(plan, curvature_width(plan, builder->variable, law, *centre));
}

static Node *is_usable(Graph *graph, Node *centre, Node *width) {
    Node *size =
        ir_add(graph, ir_unary(graph, OP_ABS, centre), ir_unary(graph, OP_ABS, ir_log(graph, width)));
    return ir_reduce(graph, OP_PRODUCT, ir_binary(graph, OP_LESS, size, ir_const(graph, INFINITY)),
                     size->axes);
}

static Node *read_earlier(Graph *graph, Node *node, void *state) {
    const Builder *builder = state;
    return node_variable(node) == builder->variable
               ? ir_variable(graph, builder, USES_FORMAL, node->count, node->operands, NO_AXES)
               : node;
}

/* Returns u; or NULL if the prior rests on no latent, or on one that cannot be followed. */
static Node *follow_scalars(Builder *builder, Sampled *sampled) {
    Plan *plan = builder->plan;
    Graph *graph = builder->graph;
    const Variable *variable = builder->variable;
    Node *centre, *width;
    prior_in_coordinate(builder, &centre, &width);
    Node *fitted_centre = at_estimates(plan, centre), *fitted_width = at_estimates(plan, width);
    if (!fitted_centre || !fitted_width ||
        !evaluate_number(graph, is_usable(graph, fitted_centre, fitted_width)))
        return NULL;
    sampled->reach = ir_binary(graph, OP_MAX, sampled->reach, ir_div(graph, fitted_width, builder->unit));
    bool chain = node_involves(graph, ir_add(graph, centre, width), variable);
    if (!(centre->uses | width->uses) ||
        (chain && (!variable->time || variable->type.support != SUPPORT_REAL)))
        return NULL;
    Observation seen = observation_of(builder, fitted_centre, ir_square(graph, fitted_width));
    Node *variance = ir_square(graph, width), *gain = ir_mul(graph, seen.precision, variance);
    Node *share = ir_div(graph, ir_const(graph, 1), ir_shift(graph, 1, gain));
    Node *shift = ir_add(graph, ir_sub(graph, centre, builder->middle), ir_mul(graph, seen.pull, variance));
    Node *spread = ir_mul(graph, width, ir_sqrt(graph, share));
    Node *u = ir_add(graph, ir_add(graph, builder->middle, ir_mul(graph, share, shift)),
                     ir_mul(graph, spread, builder->y));
    builder->log_slope = ir_log(graph, spread);
    if (!chain)
        return u;
    u = nuts_resolve(plan, ir_rewrite(graph, u, USES_LATENT, read_earlier, builder));
    return ir_scan(graph, u, builder, variable->axes, variable->time);
}

/* The same for a multivariate normal. With C = L L' and K K' = I + L' t L, the root of S is L inv(K').
 * Vectors that share C share t too, so that there is one factorisation. */
static Node *follow_vectors(Builder *builder, NormalPrior prior) {
    Graph *graph = builder->graph;
    Axis *row = prior.event, *column = prior.second, *inner = axis_clone(graph, column);
    Node *fitted_mean = at_estimates(builder->plan, prior.mean),
         *fitted = at_estimates(builder->plan, prior.spread);
    if (!fitted_mean || !fitted ||
        node_involves(graph, ir_add(graph, prior.mean, prior.spread), builder->variable))
        return NULL;
    Observation seen =
        observation_of(builder, fitted_mean, ir_at1(graph, fitted, column, ir_iota(graph, row)));
    Axes sharing = axes_minus(builder->variable->axes, axes_union(graph, prior.spread->axes, AXES(row)));
    Node *precision = ir_scale(graph, 1 / (double)axes_size(sharing), ir_sum(graph, seen.precision, sharing));

    Node *lower = ir_cholesky(graph, prior.spread, row, column);
    Node *other = ir_relabel(graph, lower, AXES(column), AXES(inner));
    Node *whole = ir_add(graph, compare_places(graph, OP_EQUAL, column, inner),
                         ir_sum(graph, ir_mul(graph, ir_mul(graph, precision, lower), other), AXES(row)));
    Node *inverse = ir_lower_inverse(graph, ir_cholesky(graph, whole, column, inner), column, inner);
    Node *root = ir_sum(graph, ir_mul(graph, other, inverse), AXES(inner));

    Node *pull =
        ir_add(graph, seen.pull, ir_mul(graph, precision, ir_sub(graph, builder->middle, prior.mean)));
    Node *steps = ir_add(graph, ir_sum(graph, ir_mul(graph, root, pull), AXES(row)),
                         ir_relabel(graph, builder->y, AXES(row), AXES(column)));
    Node *place = ir_iota(graph, row);
    builder->log_slope =
        ir_log(graph, ir_mul(graph, ir_gather(graph, lower, AXES(column), &place),
                             ir_gather(graph, inverse, AXES(column, inner), (Node *[]){place, place})));
    return ir_add(graph, prior.mean, ir_sum(graph, ir_mul(graph, root, steps), AXES(column)));
}

/* A simplex or a matrix has coordinates to spare, which get a normal density of their own. A simplex's is
 * their logsumexp, and it is as wide as leaves them nearly independent. */
static Node *spare_density(const Builder *builder, const Sampled *sampled, Node *u) {
    Graph *graph = builder->graph;
    Axes axes = builder->variable->axes;
    Support support = builder->transform.support;
    if (support == SUPPORT_SIMPLEX) {
        Axes last = AXES(axes.at[axes.count - 1]);
        Node *each = ir_square(graph, ir_mul(graph, sampled->estimate, builder->unit));
        Node *miss = ir_sub(graph, ir_logsumexp(graph, u, last), ir_logsumexp(graph, builder->middle, last));
        return ir_scale(graph, -0.5,
                        ir_sum(graph, ir_div(graph, ir_square(graph, miss), ir_sum(graph, each, last)),
                               axes_minus(axes, last)));
    }
    if (support_rank(support) < 2)
        return ir_const(graph, 0);
    Node *spare = compare_places(graph, support == SUPPORT_COVARIANCE ? OP_LESS : OP_LESS_EQUAL,
                                 axes.at[axes.count - 2], axes.at[axes.count - 1]);
    return ir_scale(graph, -0.5, ir_sum(graph, ir_where(graph, spare, ir_square(graph, builder->y)), axes));
}

void nuts_add_coordinates(Plan *plan, Variable *variable) {
    Graph *graph = plan->graph;
    Nuts *nuts = plan->nuts;
    Axes axes = variable->axes;
    graph->here = variable->location;
    Node *estimate = plan_saved(plan, variable, NULL, axes), *sd = plan_saved(plan, variable, "sd", axes);
    Variable *coordinates = plan_new_latent(plan, variable, axes);
    PUSH(plan->context, nuts->sampled,
         (Sampled){variable, variable_node(graph, variable), estimate ? estimate : ir_const(graph, 0),
                   sd ? sd : ir_const(graph, 1),
                   coordinates_add(plan, coordinates, transform_of_type(graph, (Type){0}, axes), NULL),
                   ir_const(graph, 1)});
    Sampled *sampled = &nuts->sampled.items[nuts->sampled.count - 1];

    Builder builder = {plan, graph, variable, transform_of_type(graph, plan_type(plan, variable), axes),
                       .y = variable_node(graph, coordinates)};
    Transform *transform = &builder.transform;
    transform->scale = transform->support == SUPPORT_COVARIANCE ? sampled->estimate : transform->scale;
    place_middle(&builder, sampled);
    Node *logarithmic = transform_logarithmic(graph, transform);
    sampled->reach = ir_select(graph, logarithmic, ir_div(graph, ir_const(graph, LOG_WIDTH), builder.unit),
                               sampled->reach);

    NormalPrior prior;
    Node *u = !variable->law->event.count                                ? follow_scalars(&builder, sampled)
              : plan_normal_prior(plan, variable, &prior) && prior.event ? follow_vectors(&builder, prior)
                                                                         : NULL;
    if (!u) {
        u = ir_add(graph, builder.middle, ir_mul(graph, builder.unit, builder.y));
        builder.log_slope = ir_const(graph, 0);
    }
    sampled->value = nuts_resolve(plan, transform_value(graph, transform, u));
    Node *log_slope =
        ir_sum(graph, ir_add(graph, builder.log_slope, transform_log_slope(graph, transform, u)), axes);
    nuts->log_slope =
        ir_add(graph, nuts->log_slope,
               nuts_resolve(plan, ir_add(graph, log_slope, spare_density(&builder, sampled, u))));
}
