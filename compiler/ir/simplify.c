/* The element-wise builder. It folds constants, drops identities, and makes logs of exponentials stable,
 * which must happen before differentiation. A constant factor or term is always the first operand. */
#include "compiler/ir/node.h"

#include <math.h>

enum { LARGEST_UNROLLED_POWER = 8 };

static Node *plain(Graph *graph, Op op, Node *a, Node *b, Node *c) {
    Node *operands[] = {a, b, c};
    return node_intern(graph, (Node){.op = op, .count = map_table[op].arity, .operands = operands});
}

static bool is_const(const Node *node) { return node->op == OP_CONST; }

static bool has_constant(const Node *node, Op op) { return node->op == op && is_const(node->operands[0]); }

/* Both look only a few levels down, so that they stay cheap on shared graphs. */
static bool never_negative(const Node *node, int depth) {
    Node *const *operands = node->operands;
    switch (depth ? node->op : OP_INPUT) {
    case OP_CONST:
        return node->number >= 0;
    case OP_IOTA:
    case OP_ABS:
    case OP_SQRT:
    case OP_EXP:
    case OP_SIGMOID:
    case OP_LESS:
    case OP_LESS_EQUAL:
    case OP_EQUAL:
        return true;
    case OP_SUM:
    case OP_GATHER:
        return never_negative(operands[0], depth - 1);
    case OP_MUL:
    case OP_DIV:
    case OP_ADD:
        return (node->op == OP_MUL && operands[0] == operands[1]) ||
               (never_negative(operands[0], depth - 1) && never_negative(operands[1], depth - 1));
    default:
        return false;
    }
}

static bool has_exponential_factor(const Node *node, int depth) {
    if (node->op == OP_EXP || node->op == OP_SIGMOID)
        return true;
    return depth && (node->op == OP_MUL || node->op == OP_DIV) &&
           (has_exponential_factor(node->operands[0], depth - 1) ||
            has_exponential_factor(node->operands[1], depth - 1));
}

Node *ir_softplus(Graph *graph, Node *a) {
    Node *zero = ir_const(graph, 0), *negative = ir_binary(graph, OP_LESS, a, zero);
    Node *tail = ir_exp(graph, ir_select(graph, negative, a, ir_neg(graph, a)));
    return ir_add(graph, ir_select(graph, negative, zero, a), ir_unary(graph, OP_LOG1P, tail));
}

/* The `a` of a node that is sigmoid(a), else NULL. */
static Node *sigmoid_argument(const Node *node) { return node->op == OP_SIGMOID ? node->operands[0] : NULL; }

/* The `a` of a node that is 1 + exp(a), else NULL. */
static Node *one_plus_exponential(const Node *node) {
    bool matches = node->op == OP_ADD && ir_is(node->operands[0], 1) && node->operands[1]->op == OP_EXP;
    return matches ? node->operands[1]->operands[0] : NULL;
}

/* The log of erfc(x) for large x, but for a constant. */
static Node *log_erfc_tail(Graph *graph, Node *x) {
    Node *square = ir_square(graph, x), *small = ir_div(graph, ir_const(graph, 1), square);
    Node *series = ir_mul(graph, small, ir_shift(graph, 5.0 / 8, ir_scale(graph, -37.0 / 24, small)));
    series = ir_mul(graph, small, ir_shift(graph, -0.5, series));
    return ir_sub(graph, ir_sub(graph, series, square), ir_log(graph, x));
}

/* erfc itself underflows soon after the limit. */
static Node *log_erfc(Graph *graph, Node *x) {
    Node *limit = ir_const(graph, 25), *far = ir_binary(graph, OP_LESS, limit, x);
    Node *near = plain(graph, OP_LOG, ir_unary(graph, OP_ERFC, ir_select(graph, far, limit, x)), NULL, NULL);
    Node *beyond = log_erfc_tail(graph, ir_select(graph, far, x, limit));
    return ir_add(graph, near, ir_where(graph, far, ir_sub(graph, beyond, log_erfc_tail(graph, limit))));
}

static Node *simplify_log(Graph *graph, Node *a) {
    if (has_constant(a, OP_MUL) && a->operands[0]->number > 0 && a->operands[1]->op == OP_ERFC)
        return ir_shift(graph, log(a->operands[0]->number), log_erfc(graph, a->operands[1]->operands[0]));
    if (a->op == OP_EXP)
        return a->operands[0];
    if (sigmoid_argument(a))
        return ir_neg(graph, ir_softplus(graph, ir_neg(graph, sigmoid_argument(a))));
    if (one_plus_exponential(a))
        return ir_softplus(graph, one_plus_exponential(a));
    if (a->op != OP_MUL && a->op != OP_DIV)
        return NULL;
    if (!has_exponential_factor(a, 3) ||
        !(never_negative(a->operands[0], 4) || never_negative(a->operands[1], 4)))
        return NULL;
    return ir_binary(graph, a->op == OP_MUL ? OP_ADD : OP_SUB, ir_log(graph, a->operands[0]),
                     ir_log(graph, a->operands[1]));
}

static Node *simplify_log1p(Graph *graph, Node *a) {
    if (a->op == OP_EXP && a->operands[0]->op != OP_SELECT) /* a select is softplus's own */
        return ir_softplus(graph, a->operands[0]);
    Node *logit = has_constant(a, OP_MUL) ? sigmoid_argument(ir_neg(graph, a)) : NULL;
    return logit ? ir_neg(graph, ir_softplus(graph, logit)) : NULL;
}

static Node *simplify_abs(Graph *graph, Node *a) {
    if (never_negative(a, 5))
        return a;
    if (a->op == OP_MUL || a->op == OP_DIV) /* so that the part that is data stands alone */
        return ir_binary(graph, a->op, ir_unary(graph, OP_ABS, a->operands[0]),
                         ir_unary(graph, OP_ABS, a->operands[1]));
    return NULL;
}

static Node *simplify_sqrt(Graph *graph, Node *a) {
    if (a->op == OP_MUL && a->operands[0] == a->operands[1])
        return ir_unary(graph, OP_ABS, a->operands[0]);
    if (has_constant(a, OP_MUL) && a->operands[0]->number > 0)
        return ir_scale(graph, sqrt(a->operands[0]->number), ir_sqrt(graph, a->operands[1]));
    return NULL;
}

static Node *simplify_add(Graph *graph, Node *a, Node *b) {
    if (ir_is(a, 0))
        return b;
    if (a == b)
        return ir_scale(graph, 2, a);
    if (is_const(a) && has_constant(b, OP_ADD))
        return ir_shift(graph, a->number + b->operands[0]->number, b->operands[1]);
    return rising_in_sum(graph, OP_ADD, a, b);
}

static Node *simplify_sub(Graph *graph, Node *a, Node *b) {
    if (is_const(b))
        return ir_shift(graph, -b->number, a);
    if (ir_is(a, 0))
        return ir_neg(graph, b);
    if (a == b)
        return ir_const(graph, 0);
    if (ir_is(a, 1) && has_constant(b, OP_MUL) && ir_is(b->operands[0], 0.5) && b->operands[1]->op == OP_ERFC)
        return ir_scale(graph, 0.5, ir_unary(graph, OP_ERFC, ir_neg(graph, b->operands[1]->operands[0])));
    Node *logit = ir_is(a, 1) ? sigmoid_argument(b) : NULL;
    return logit ? ir_sigmoid(graph, ir_neg(graph, logit)) : rising_in_sum(graph, OP_SUB, a, b);
}

static Node *simplify_mul(Graph *graph, Node *a, Node *b) {
    if (ir_is(a, 0))
        return a;
    if (ir_is(a, 1))
        return b;
    if (is_const(a) && has_constant(b, OP_MUL))
        return ir_scale(graph, a->number * b->operands[0]->number, b->operands[1]);
    return NULL;
}

static Node *simplify_div(Graph *graph, Node *a, Node *b) {
    if (ir_is(a, 0))
        return a;
    if (ir_is(b, 1) || ir_is(b, -1))
        return ir_mul(graph, b, a);
    Node *exponent = one_plus_exponential(b);
    if (exponent && a == b->operands[1])
        return ir_sigmoid(graph, exponent);
    return exponent && is_const(a) ? ir_mul(graph, a, ir_sigmoid(graph, ir_neg(graph, exponent))) : NULL;
}

static Node *simplify_pow(Graph *graph, Node *a, const Node *b) {
    double power = b->number;
    if (!is_const(b) || fabs(power) > LARGEST_UNROLLED_POWER || (power != floor(power) && fabs(power) != 0.5))
        return NULL;
    if (power < 0)
        return plain(graph, OP_DIV, ir_const(graph, 1), ir_binary(graph, OP_POW, a, ir_const(graph, -power)),
                     NULL);
    if (power == 0.5)
        return ir_sqrt(graph, a);
    if (power == 0)
        return ir_const(graph, 1);
    Node *even = ir_square(graph, ir_binary(graph, OP_POW, a, ir_const(graph, floor(power / 2))));
    return (long)power % 2 ? ir_mul(graph, even, a) : even;
}

static Node *simplify_select(Graph *graph, Node *a, Node *b, Node *c) {
    if (is_const(a))
        return a->number != 0 ? b : c;
    if (b == c)
        return b;
    if (a->op == OP_EQUAL && ir_is(a->operands[0], 0) && a->operands[1]->op != OP_IOTA)
        return ir_select(graph, a->operands[1], c, b);
    if (b->op == OP_SELECT && b->operands[0] == a)
        return ir_select(graph, a, b->operands[1], c);
    return NULL;
}

static Node *simplified(Graph *graph, Op op, Node *a, Node *b, Node *c) {
    switch (op) {
    case OP_STOP:
        return !a->uses || a->op == OP_STOP ? a : NULL;
    case OP_NEG:
        return ir_scale(graph, -1, a);
    case OP_ABS:
        return simplify_abs(graph, a);
    case OP_SQRT:
        return simplify_sqrt(graph, a);
    case OP_LOG:
        return simplify_log(graph, a);
    case OP_LOG1P:
        return simplify_log1p(graph, a);
    case OP_ADD:
        return simplify_add(graph, a, b);
    case OP_SUB:
        return simplify_sub(graph, a, b);
    case OP_MUL:
        return simplify_mul(graph, a, b);
    case OP_DIV:
        return simplify_div(graph, a, b);
    case OP_POW:
        return simplify_pow(graph, a, b);
    case OP_LOG_RISING:
    case OP_DIGAMMA_RISE:
        return ir_is(b, 0) ? b : NULL;
    case OP_GATE:
        return is_const(a) || (is_const(b) && isfinite(b->number)) ? ir_mul(graph, a, b) : NULL;
    case OP_MIN:
    case OP_MAX:
        return a == b ? a : NULL;
    case OP_EQUAL:
        return a == b && a->op == OP_IOTA ? ir_const(graph, 1) : NULL;
    case OP_SELECT:
        return simplify_select(graph, a, b, c);
    default:
        return NULL;
    }
}

Node *ir_map(Graph *graph, Op op, Node *a, Node *b, Node *c) {
    if (is_const(a) && (!b || is_const(b)) && (!c || is_const(c)))
        return ir_const(graph, map_table[op].scalar(a->number, b ? b->number : 0, c ? c->number : 0));
    bool commutes = b && (op == OP_ADD || op == OP_MUL || op == OP_EQUAL);
    if (commutes && !is_const(a) && (is_const(b) || b->id < a->id)) {
        Node *first = b;
        b = a;
        a = first;
    }
    Node *simpler = simplified(graph, op, a, b, c);
    return simpler ? simpler : plain(graph, op, a, b, c);
}
