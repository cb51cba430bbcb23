/* The element-wise operations: one row each, with its value and its slope. */
#include "compiler/ir/ir.h"

#include <math.h>

/* Both climb by their recurrence to where the asymptotic series is exact to rounding. */
enum { SERIES_FROM = 12 };

static double digamma(double x) {
    if (x <= 0)
        return digamma(1 - x) - M_PI / tan(M_PI * x);
    double sum = 0;
    while (x < SERIES_FROM) {
        sum -= 1 / x;
        x += 1;
    }
    double r = 1 / (x * x);
    return sum + log(x) - 0.5 / x -
           r * (1. / 12 -
                r * (1. / 120 - r * (1. / 252 - r * (1. / 240 - r * (1. / 132 - r * 691 / 32760)))));
}

static double trigamma(double x) {
    if (x <= 0)
        return pow(M_PI / sin(M_PI * x), 2) - trigamma(1 - x);
    double sum = 0;
    while (x < SERIES_FROM) {
        sum += 1 / (x * x);
        x += 1;
    }
    double r = 1 / (x * x);
    return sum + 1 / x + r / 2 +
           r / x * (1. / 6 - r * (1. / 30 - r * (1. / 42 - r * (1. / 30 - r * (5. / 66 - r * 691 / 2730)))));
}

static double log_gamma(double x) {
    int sign;
    return lgamma_r(x, &sign);
}

#define VALUE(name, expression)                                                                              \
    static double name##_value(double a, double b, double c) {                                               \
        (void)b, (void)c;                                                                                    \
        return expression;                                                                                   \
    }

/* `a` and `b` are the operands, `y` is the result and `second` says which operand is meant. */
#define SMOOTH(name, expression, derivative)                                                                 \
    VALUE(name, expression)                                                                                  \
    static Node *name##_slope(Graph *g, Node *y, int second) {                                               \
        Node *a = y->operands[0], *b = y->operands[y->count - 1];                                            \
        (void)g, (void)a, (void)b, (void)second;                                                             \
        return derivative;                                                                                   \
    }

static Node *reciprocal(Graph *g, Node *a) { return ir_div(g, ir_const(g, 1), a); }
static Node *one_minus_square(Graph *g, Node *a) { return ir_sub(g, ir_const(g, 1), ir_square(g, a)); }
static Node *bell(Graph *g, Node *a) {
    return ir_scale(g, M_2_SQRTPI, ir_exp(g, ir_neg(g, ir_square(g, a))));
}
static Node *is_positive(Graph *g, Node *a) { return ir_binary(g, OP_LESS, ir_const(g, 0), a); }
static Node *either(Graph *g, Node *first_wins, int second) {
    return second ? ir_not(g, first_wins) : first_wins;
}

static Node *power_slope(Graph *g, Node *y, int second) {
    Node *a = y->operands[0], *b = y->operands[1];
    if (second)
        return ir_binary(g, OP_GATE, y, ir_log(g, a));
    Node *slope = ir_binary(g, OP_GATE, b, ir_binary(g, OP_POW, a, ir_shift(g, -1, b)));
    return ir_select(g, ir_and(g, ir_not(g, a), ir_binary(g, OP_LESS, b, ir_const(g, 1))), ir_const(g, 0),
                     slope);
}

/* Roots and powers have slope 0 where it would be infinite, so a distance of 0 passes on no NaN. */
SMOOTH(sqrt, sqrt(a), ir_where(g, is_positive(g, y), ir_div(g, ir_const(g, 0.5), y)))
SMOOTH(neg, -a, ir_const(g, -1))
SMOOTH(abs, fabs(a), ir_unary(g, OP_SIGN, a))
SMOOTH(exp, exp(a), y)
SMOOTH(expm1, expm1(a), ir_exp(g, a))
SMOOTH(log, log(a), reciprocal(g, a))
SMOOTH(log1p, log1p(a), ir_binary(g, OP_POW, ir_shift(g, 1, a), ir_const(g, -1)))
SMOOTH(sin, sin(a), ir_unary(g, OP_COS, a))
SMOOTH(cos, cos(a), ir_neg(g, ir_unary(g, OP_SIN, a)))
SMOOTH(tan, tan(a), ir_shift(g, 1, ir_square(g, y)))
SMOOTH(asin, asin(a), reciprocal(g, ir_sqrt(g, one_minus_square(g, a))))
SMOOTH(acos, acos(a), ir_neg(g, reciprocal(g, ir_sqrt(g, one_minus_square(g, a)))))
SMOOTH(atan, atan(a), reciprocal(g, ir_shift(g, 1, ir_square(g, a))))
SMOOTH(sinh, sinh(a), ir_unary(g, OP_COSH, a))
SMOOTH(cosh, cosh(a), ir_unary(g, OP_SINH, a))
SMOOTH(tanh, tanh(a), one_minus_square(g, y))
SMOOTH(sigmoid, 1 / (1 + exp(-a)), ir_sub(g, y, ir_square(g, y)))
SMOOTH(erf, erf(a), bell(g, a))
SMOOTH(erfc, erfc(a), ir_neg(g, bell(g, a)))
SMOOTH(lgamma, log_gamma(a), ir_unary(g, OP_DIGAMMA, a))
SMOOTH(digamma, digamma(a), ir_unary(g, OP_TRIGAMMA, a))
SMOOTH(add, a + b, ir_const(g, 1))
SMOOTH(sub, a - b, ir_const(g, second ? -1 : 1))
SMOOTH(mul, (a * b), second ? a : b)
SMOOTH(div, a / b, second ? ir_neg(g, ir_div(g, y, b)) : reciprocal(g, b))
SMOOTH(gate, a == 0 ? 0 : a * b, second ? a : b)
SMOOTH(min, a < b ? a : b, either(g, ir_binary(g, OP_LESS, a, b), second))
SMOOTH(max, a > b ? a : b, either(g, ir_binary(g, OP_LESS, b, a), second))
VALUE(stop, a)
VALUE(sign, (a > 0) - (a < 0))
VALUE(floor, floor(a))
VALUE(trigamma, trigamma(a))
VALUE(pow, pow(a, b))
VALUE(less, a < b)
VALUE(less_equal, a <= b)
VALUE(equal, a == b)
VALUE(select, a != 0 ? b : c)

/* A central difference, as nothing needs the third derivative of lgamma to more than nine digits. */
static Node *trigamma_slope(Graph *g, Node *y, int second) {
    (void)second;
    const double step = 1e-5;
    Node *a = y->operands[0];
    Node *rise = ir_sub(g, ir_unary(g, OP_TRIGAMMA, ir_scale(g, 1 + step, a)),
                        ir_unary(g, OP_TRIGAMMA, ir_scale(g, 1 - step, a)));
    return ir_div(g, rise, ir_scale(g, 2 * step, a));
}

static Node *select_slope(Graph *g, Node *y, int operand) {
    Node *not_taken = ir_not(g, y->operands[0]);
    return operand == 0 ? ir_const(g, 0) : operand == 2 ? not_taken : ir_not(g, not_taken);
}

#define INSTRUCTION(name, arity) {#name, arity, name##_value, NULL, NULL, name##_slope}
#define FLAT(name, arity) {#name, arity, name##_value, NULL, NULL, NULL}
#define SLEEF(name, accuracy) {#name, 1, name##_value, #name, accuracy, name##_slope}

const MapOp map_table[OP_COUNT] = {
    [OP_STOP] = FLAT(stop, 1),
    [OP_NEG] = INSTRUCTION(neg, 1),
    [OP_ABS] = INSTRUCTION(abs, 1),
    [OP_SIGN] = FLAT(sign, 1),
    [OP_FLOOR] = FLAT(floor, 1),
    [OP_SQRT] = INSTRUCTION(sqrt, 1),
    [OP_EXP] = SLEEF(exp, "u10"),
    [OP_EXPM1] = SLEEF(expm1, "u10"),
    [OP_LOG] = SLEEF(log, "u35"),
    [OP_LOG1P] = SLEEF(log1p, "u10"),
    [OP_SIN] = SLEEF(sin, "u35"),
    [OP_COS] = SLEEF(cos, "u35"),
    [OP_TAN] = SLEEF(tan, "u35"),
    [OP_ASIN] = SLEEF(asin, "u10"),
    [OP_ACOS] = SLEEF(acos, "u10"),
    [OP_ATAN] = SLEEF(atan, "u10"),
    [OP_SINH] = SLEEF(sinh, "u10"),
    [OP_COSH] = SLEEF(cosh, "u10"),
    [OP_TANH] = SLEEF(tanh, "u35"),
    [OP_SIGMOID] = INSTRUCTION(sigmoid, 1),
    [OP_ERF] = SLEEF(erf, "u10"),
    [OP_ERFC] = SLEEF(erfc, "u15"),
    [OP_LGAMMA] = SLEEF(lgamma, "u10"),
    [OP_DIGAMMA] = INSTRUCTION(digamma, 1),
    [OP_TRIGAMMA] = INSTRUCTION(trigamma, 1),
    [OP_ADD] = INSTRUCTION(add, 2),
    [OP_SUB] = INSTRUCTION(sub, 2),
    [OP_MUL] = INSTRUCTION(mul, 2),
    [OP_DIV] = INSTRUCTION(div, 2),
    [OP_POW] = {"pow", 2, pow_value, "pow", "u10", power_slope},
    [OP_GATE] = INSTRUCTION(gate, 2),
    [OP_MIN] = INSTRUCTION(min, 2),
    [OP_MAX] = INSTRUCTION(max, 2),
    [OP_LESS] = FLAT(less, 2),
    [OP_LESS_EQUAL] = FLAT(less_equal, 2),
    [OP_EQUAL] = FLAT(equal, 2),
    [OP_SELECT] = INSTRUCTION(select, 3),
};
