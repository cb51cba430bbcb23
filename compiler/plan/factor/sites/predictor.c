#include "compiler/plan/factor/sites/predictor.h"

#include "compiler/ir/monomial.h"
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/quadrature.h"

#include <math.h>

enum { MOST_UNROLLED = 4 };          /* so few points are computed side by side, in one loop over the cells */
static const double FURTHEST = 0.95; /* that a point goes, as a share of the way from the mean to an edge */

bool term_is_gaussian(Members *members, const Term *term) {
    Affine affine;
    Quadratic quadratic;
    if (term->covariance)
        return !members_involve(members, term->covariance) && affine_of(members, term->mean, &affine);
    return quadratic_of(members, term->log, &quadratic);
}

/* Going down from the term, a node is a gateway if no other path to a member is open when it is reached.
 * None lies behind a recurrence, which can explode in a normal's tails. */
Nodes term_gateways(Members *members, const Term *term) {
    Graph *graph = members->graph;
    Nodes order = ir_postorder(graph, 1, &term->log), gateways = {0};
    Table reached = {0};
    Axes cells = term->plates;
    long open = 1;
    for (long n = order.count - 1; n >= 0; n--) {
        Node *node = order.items[n];
        if (!members_involve(members, node))
            continue;
        if (open-- == 1 && !axes_minus(node->axes, cells).count)
            PUSH(graph->context, gateways, node);
        if (variables_find(members->variables, node_variable(node)) >= 0 || ir_scan_time(node))
            break;
        cells = axes_minus(cells, node->bound);
        for (int i = 0; i < node->count; i++)
            if (members_involve(members, node->operands[i]) && !ir_noted(&reached, node->operands[i])) {
                *ir_note(graph, &reached, node->operands[i]) = node;
                open++;
            }
    }
    return gateways;
}

typedef struct {
    Graph *graph;
    Members members;
    Node *mean, *variance;
    Quadrature rule;
    Nodes edges; /* of the predictor's range: each as one over the signed distance to it */
} Averager;

/* The slope in the predictor of an expression that is affine in it; else NULL. */
static Node *slope_of(Averager *averager, Node *node) {
    Affine affine;
    if (!affine_of(&averager->members, node, &affine))
        return NULL;
    return affine.parts.count ? affine.parts.items[0].coefficient : ir_const(averager->graph, 0);
}

static bool is_linear_in_operands(Averager *averager, const Node *node) {
    Members *members = &averager->members;
    switch (node->op) {
    case OP_ADD:
    case OP_SUB:
        return true;
    case OP_SELECT:
        return !members_involve(members, node->operands[0]);
    case OP_MUL:
        return !members_involve(members, node->operands[0]) || !members_involve(members, node->operands[1]);
    case OP_DIV:
        return !members_involve(members, node->operands[1]);
    default:
        return false;
    }
}

/* The expectation in closed form, or NULL. */
static Node *closed_form(Averager *averager, Node *node) {
    Graph *graph = averager->graph;
    if (slope_of(averager, node))
        return node;
    if (node->op != OP_EXP && node->op != OP_MUL)
        return NULL;
    Node *first = slope_of(averager, node->operands[0]),
         *last = slope_of(averager, node->operands[node->count - 1]);
    if (!first || !last)
        return NULL;
    Node *spread = ir_mul(graph, ir_mul(graph, first, last), averager->variance);
    return node->op == OP_MUL ? ir_add(graph, node, spread)
                              : ir_exp(graph, ir_add(graph, node->operands[0], ir_scale(graph, 0.5, spread)));
}

/* An affine factor of what must be positive cannot change its sign. */
static void add_edges(Averager *averager, Node *positive) {
    Graph *graph = averager->graph;
    Monomial product = monomial_of(graph, positive);
    for (const Power *factor = product.factors.items; factor < product.factors.items + product.factors.count;
         factor++) {
        Node *slope = factor->power % 2 ? slope_of(averager, factor->node) : NULL;
        Node *edge = slope ? ir_div(graph, ir_neg(graph, slope), factor->node) : NULL;
        bool known = !edge || ir_is(edge, 0);
        for (long i = 0; i < averager->edges.count; i++)
            known |= averager->edges.items[i] == edge;
        if (!known)
            PUSH(graph->context, averager->edges, edge);
    }
}

/* Only edges with one value for each cell count, and none in a branch that the predictor chooses. */
static void find_edges(Averager *averager, Node *node, Table *seen) {
    if (!members_involve(&averager->members, node) || ir_noted(seen, node) || node->bound.count)
        return;
    *ir_note(averager->graph, seen, node) = node;
    Node *first = node->count ? node->operands[0] : NULL;
    if (!first || (node->op == OP_SELECT && members_involve(&averager->members, first)))
        return;
    bool root = node->op == OP_POW && !ir_is(node->operands[1], floor(node->operands[1]->number));
    if (node->op == OP_LOG || node->op == OP_SQRT || root)
        add_edges(averager, first);
    else if (node->op == OP_LOG1P)
        add_edges(averager, ir_shift(averager->graph, 1, first));
    for (int i = 0; i < node->count; i++)
        find_edges(averager, node->operands[i], seen);
}

static Averager averager_of(Graph *graph, Node *log, Variable *predictor) {
    Variables alone = {0};
    PUSH(graph->context, alone, predictor);
    Averager averager = {graph, members_of(graph, alone), .mean = variable_node(graph, predictor)};
    find_edges(&averager, log, &(Table){0});
    return averager;
}

static Node *at_point(const Averager *averager, Node *node, Node *point) {
    Graph *graph = averager->graph;
    Node *step = ir_mul(graph, ir_sqrt(graph, averager->variance), point), *excess = ir_const(graph, 1);
    for (long i = 0; i < averager->edges.count; i++)
        excess = ir_binary(graph, OP_MAX, excess,
                           ir_mul(graph, ir_scale(graph, 1 / FURTHEST, averager->edges.items[i]), step));
    point = ir_add(graph, averager->mean, ir_div(graph, step, excess));
    return ir_replace(graph, node, 1, &averager->mean, &point);
}

static Node *averaged(Averager *averager, Node *node) {
    Graph *graph = averager->graph;
    Node *exact = closed_form(averager, node), *operands[3];
    if (exact)
        return exact;
    if (is_linear_in_operands(averager, node)) {
        for (int i = 0; i < node->count; i++)
            operands[i] = averaged(averager, node->operands[i]);
        return ir_rebuild(graph, node, operands);
    }
    const Quadrature *rule = &averager->rule;
    if (rule->axis->extent > MOST_UNROLLED)
        return ir_sum(graph, ir_mul(graph, rule->weight, at_point(averager, node, rule->point)),
                      AXES(rule->axis));
    const double *points = evaluate_array(graph, rule->point, AXES(rule->axis));
    const double *weights = evaluate_array(graph, rule->weight, AXES(rule->axis));
    Node *sum = ir_const(graph, 0);
    for (long i = 0; i < rule->axis->extent; i++) {
        Node *point = ir_const(graph, 2 * i + 1 == rule->axis->extent ? 0 : points[i]);
        sum = ir_add(graph, sum, ir_scale(graph, weights[i], at_point(averager, node, point)));
    }
    return sum;
}

Node *expected_log(Graph *graph, Node *log, Variable *predictor, Node *variance, long points) {
    Averager averager = averager_of(graph, log, predictor);
    averager.variance = variance;
    averager.rule = quadrature_hermite(graph, points);
    return averaged(&averager, log);
}

Node *log_at_points(Graph *graph, Node *log, Variable *predictor, Node *variance, Node *points) {
    Averager averager = averager_of(graph, log, predictor);
    averager.variance = variance;
    return at_point(&averager, log, points);
}

Node *predictor_nearness(Graph *graph, Node *log, Variable *predictor) {
    Averager averager = averager_of(graph, log, predictor);
    Node *nearness = ir_const(graph, 0);
    for (long i = 0; i < averager.edges.count; i++)
        nearness = ir_binary(graph, OP_MAX, nearness, ir_unary(graph, OP_ABS, averager.edges.items[i]));
    return nearness;
}
