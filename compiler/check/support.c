#include "compiler/check/support.h"

#include "compiler/ir/monomial.h"
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"

#include <math.h>
#include <string.h>

enum { DEEPEST = 10 };
static const double SUM_TOLERANCE = 1e-6;
/* A barrier's curvature, in nats; and a factor that makes one cell's shortfall huge on average. */
static const double STEEPNESS = 1e9, MAGNIFIED = 1e24;

/* The entries that take a value, as they are below the support and above it. */
static const struct {
    const char *name;
    double below, above;
    bool density; /* it is also `below` in the gaps of the support, as between whole numbers */
} outside[] = {{"logpdf", -INFINITY, -INFINITY, true},
               {"log_hazard", -INFINITY, -INFINITY, true},
               {"cdf", 0, 1, false},
               {"log_cdf", -INFINITY, 0, false},
               {"log_survival", 0, -INFINITY, false}};

static Sign sign_of(const Node *node, int depth);

static Sign sign_of_variable(const Variable *variable, int depth) {
    Support support = variable->type.support;
    Sign inside =
        variable->role == ROLE_FORMAL ? SIGN_NOT_NEGATIVE : SIGN_POSITIVE; /* data may be at an end */
    if (support == SUPPORT_INTERVAL)
        return sign_of(variable->type.low, depth - 1) ? inside : SIGN_ANY;
    if (support == SUPPORT_POSITIVE || support == SUPPORT_SIMPLEX)
        return inside;
    return support == SUPPORT_COUNT || variable_is_choice(variable) ? SIGN_NOT_NEGATIVE : SIGN_ANY;
}

static bool is_at_most_one(const Node *node) {
    const Variable *variable = node_variable(node);
    if (variable && variable->type.support == SUPPORT_INTERVAL)
        return variable->type.high->op == OP_CONST && variable->type.high->number <= 1;
    return node->op == OP_SIGMOID || (node->op == OP_GATHER && is_at_most_one(node->operands[0]));
}

static Sign sign_of(const Node *node, int depth) {
    Op op = depth > 0 ? node->op : OP_INPUT;
    if (op == OP_SUB && ir_is(node->operands[0], 1) && is_at_most_one(node->operands[1]))
        return SIGN_NOT_NEGATIVE;
    if (op == OP_SELECT && node->operands[0]->op == OP_LESS && ir_is(node->operands[0]->operands[1], 0) &&
        node->operands[0]->operands[0] == node->operands[2]) /* as in softplus */
        return MIN(SIGN_NOT_NEGATIVE, sign_of(node->operands[1], depth - 1));
    if (op == OP_CONST)
        return node->number > 0 ? SIGN_POSITIVE : node->number == 0 ? SIGN_NOT_NEGATIVE : SIGN_ANY;
    if (op == OP_VARIABLE)
        return sign_of_variable(node_variable(node), depth);
    if (op == OP_EXP || op == OP_SIGMOID)
        return SIGN_POSITIVE;
    if (op == OP_IOTA || op_is_comparison(op))
        return SIGN_NOT_NEGATIVE;
    if (op == OP_ABS || op == OP_SQRT)
        return MAX(SIGN_NOT_NEGATIVE, sign_of(node->operands[0], depth - 1));
    if (op_is_reduction(op) || op == OP_GATHER || op == OP_STOP || op == OP_POW || op == OP_LOG1P)
        return sign_of(node->operands[0], depth - 1);
    if (op != OP_ADD && op != OP_MUL && op != OP_DIV && op != OP_MIN && op != OP_MAX && op != OP_SELECT)
        return SIGN_ANY;
    const Node *left = node->operands[node->count - 2], *right = node->operands[node->count - 1];
    Sign a = sign_of(left, depth - 1), b = sign_of(right, depth - 1);
    if (op == OP_MUL && left == right)
        return MAX(SIGN_NOT_NEGATIVE, a);
    return op == OP_MAX || (op == OP_ADD && a && b) ? MAX(a, b) : MIN(a, b);
}

Sign support_sign(const Node *node) { return sign_of(node, DEEPEST); }

static Node *less(Graph *graph, Node *a, Node *b) { return ir_binary(graph, OP_LESS, a, b); }

/* Whether a condition holds anywhere along the event, or the constant 0 if the data show that it never does.
 */
static Node *ever(Graph *graph, Node *condition, Axes event) {
    if (!condition->uses &&
        evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, condition, condition->axes)) == 0)
        return ir_const(graph, 0);
    return ir_reduce(graph, OP_MAXIMUM, condition, event);
}

Node *support_barrier(Graph *graph, Node *margin) {
    Node *zero = ir_const(graph, 0);
    if (support_sign(margin))
        return zero;
    Monomial rest = monomial_of(graph, margin);
    Node *data = monomial_node(graph, monomial_take_data(graph, &rest));
    if (support_sign(monomial_node(graph, rest)))
        return ir_where(graph, ever(graph, less(graph, data, zero), NO_AXES), ir_const(graph, -INFINITY));
    Node *shortfall = ir_where(graph, less(graph, margin, zero), ir_neg(graph, margin));
    return ir_where(graph, ir_unary(graph, OP_HUGE, ir_scale(graph, MAGNIFIED, shortfall)),
                    ir_scale(graph, -STEEPNESS, ir_square(graph, shortfall)));
}

bool support_is_barrier(const Node *huge) {
    return huge->operands[0]->op == OP_MUL && ir_is(huge->operands[0]->operands[0], MAGNIFIED);
}

static Node *low_end(Graph *graph, Type type) {
    bool natural = type.support == SUPPORT_POSITIVE || type.support == SUPPORT_COUNT ||
                   type.support == SUPPORT_BINARY || type.support == SUPPORT_SIMPLEX;
    return natural ? ir_const(graph, 0) : type.low;
}

static Node *high_end(Graph *graph, Type type) {
    return type.support == SUPPORT_BINARY ? ir_const(graph, 1) : type.high;
}

/* Whether the end `own` lies no further out than `end`; `side` is 1 for upper ends and -1 for lower. */
static bool ends_within(const Node *own, const Node *end, double side) {
    return own && own->op == OP_CONST && end->op == OP_CONST && side * own->number <= side * end->number;
}

static Node *beyond(Graph *graph, Type type, Node *point, double side) {
    Node *(*end_of)(Graph *, Type) = side > 0 ? high_end : low_end;
    Node *end = end_of(graph, type);
    const Variable *variable = node_variable(point);
    if (!end || ir_is(end, side * INFINITY) ||
        (variable && ends_within(end_of(graph, variable->type), end, side)) ||
        (point->op == OP_SIGMOID && ends_within(ir_const(graph, side > 0), end, side)) ||
        (side < 0 && support_sign(point) && ends_within(ir_const(graph, 0), end, side)))
        return ir_const(graph, 0);
    return side > 0 ? less(graph, end, point) : less(graph, point, end);
}

/* 1 where a point between the ends is still not a value of the type. */
static Node *in_gap(Graph *graph, Type type, Node *point, Axes event) {
    const Variable *variable = node_variable(point);
    Node *no = ir_const(graph, 0);
    if (variable && variable->type.support == type.support)
        return no;
    switch (type.support) {
    case SUPPORT_COUNT:
    case SUPPORT_BINARY:
        return variable && (variable_is_choice(variable) || variable->type.support == SUPPORT_COUNT)
                   ? no
                   : less(graph, ir_unary(graph, OP_FLOOR, point), point);
    case SUPPORT_SIMPLEX:
        return less(graph, ir_const(graph, SUM_TOLERANCE),
                    ir_unary(graph, OP_ABS, ir_shift(graph, -1, ir_sum(graph, point, event))));
    case SUPPORT_ORDERED:
        return less(
            graph, point,
            ir_gather(graph, point, event, (Node *[]){ir_shift(graph, -1, ir_iota(graph, event.at[0]))}));
    case SUPPORT_COVARIANCE:
    case SUPPORT_CORRELATION:
        if ((variable && support_rank(variable->type.support) == 2) ||
            event.at[0]->extent != event.at[1]->extent)
            return no;
        return ir_not(
            graph, less(graph, ir_unary(graph, OP_ABS, ir_cholesky(graph, point, event.at[0], event.at[1])),
                        ir_const(graph, INFINITY)));
    default:
        return no;
    }
}

static int row_of(const char *name) {
    int row = 0;
    while (row < COUNT_OF(outside) && strcmp(outside[row].name, name) != 0)
        row++;
    return row;
}

bool support_knows_entry(const char *name) { return row_of(name) < COUNT_OF(outside); }

Node *support_extend(Graph *graph, const char *name, Node *entry, Type type, Node *point, Axes event) {
    int row = row_of(name);
    if (row == COUNT_OF(outside) || event.count < support_rank(type.support))
        return entry;
    Node *below = ir_const(graph, outside[row].below), *above = ir_const(graph, outside[row].above);
    if (outside[row].density) {
        Axes own = {0};
        for (int i = event.count - support_rank(type.support); i < event.count; i++)
            own.at[own.count++] = event.at[i];
        entry = ir_select(graph, ever(graph, in_gap(graph, type, point, own), event), below, entry);
    } else if (event.count) {
        return entry; /* one coordinate above the support does not settle a joint cdf */
    }
    entry = ir_select(graph, ever(graph, beyond(graph, type, point, 1), event), above, entry);
    return ir_select(graph, ever(graph, beyond(graph, type, point, -1), event), below, entry);
}

Node *support_within_unknown_ends(Graph *graph, Node *logpdf, Type type, Node *point, Axes event) {
    for (int side = 0; side < 2 && type.support == SUPPORT_INTERVAL; side++) {
        Node *end = side ? type.high : type.low,
             *out = side ? less(graph, end, point) : less(graph, point, end);
        if (end->uses & USES_VARIABLE)
            logpdf = ir_select(graph, ir_reduce(graph, OP_MAXIMUM, out, event), ir_const(graph, -INFINITY),
                               logpdf);
    }
    return logpdf;
}
