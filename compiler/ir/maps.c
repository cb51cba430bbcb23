/* The rows of operations.h as functions, and the formulas that are too long for a row. */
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

/* Stirling's series for lgamma(x), less its leading terms; or for order 1 that of digamma, negated. */
static double stirling_rest(int order, double x) {
    static const double bernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730};
    double sum = 0;
    for (int k = COUNT_OF(bernoulli); k > 0; k--)
        sum = (sum + bernoulli[k - 1] / (2 * k * (order ? 1 : 2 * k - 1))) / (x * x);
    return order ? sum : sum * x;
}

static bool both_in_series(double a, double n) { return fmin(a, a + n) >= SERIES_FROM && isfinite(a + n); }

/* log((a + n) / a) */
static double log_growth(double a, double n) { return copysign(log1p(fabs(n) / fmin(a, a + n)), n); }

static double log_rising(double a, double n) {
    if (!both_in_series(a, n))
        return n == 0 ? 0 : log_gamma(a + n) - log_gamma(a);
    return (a - 0.5) * log_growth(a, n) + n * (log(a + n) - 1) +
           (stirling_rest(0, a + n) - stirling_rest(0, a));
}

static double digamma_rise(double a, double n) {
    if (!both_in_series(a, n))
        return n == 0 ? 0 : digamma(a + n) - digamma(a);
    return log_growth(a, n) + 0.5 * n / a / (a + n) + (stirling_rest(1, a) - stirling_rest(1, a + n));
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

static Node *slope_in_base(Graph *g, Node *a, Node *b) {
    Node *slope = ir_binary(g, OP_GATE, b, ir_binary(g, OP_POW, a, ir_shift(g, -1, b)));
    return ir_select(g, ir_and(g, ir_not(g, a), ir_binary(g, OP_LESS, b, ir_const(g, 1))), ir_const(g, 0),
                     slope);
}

/* A central difference, as nothing needs the third derivative of lgamma to more than nine digits. */
static Node *tetragamma(Graph *g, Node *a) {
    const double step = 1e-5;
    Node *rise = ir_sub(g, ir_unary(g, OP_TRIGAMMA, ir_scale(g, 1 + step, a)),
                        ir_unary(g, OP_TRIGAMMA, ir_scale(g, 1 - step, a)));
    return ir_div(g, rise, ir_scale(g, 2 * step, a));
}

/* trigamma(a + n) - trigamma(a), to ten digits. */
static Node *trigamma_rise(Graph *g, Node *a, Node *n) {
    Node *end = ir_add(g, a, n), *first = reciprocal(g, a), *last = reciprocal(g, end);
    Node *series = ir_mul(g, ir_mul(g, ir_mul(g, n, first), last),
                          ir_shift(g, -1, ir_scale(g, -0.5, ir_add(g, first, last))));
    return ir_select(g, ir_binary(g, OP_LESS, ir_const(g, 1e5), ir_binary(g, OP_MIN, a, end)), series,
                     ir_sub(g, ir_unary(g, OP_TRIGAMMA, end), ir_unary(g, OP_TRIGAMMA, a)));
}

#define MAP(op, name, arity, model_name, code, value, slope)                                                 \
    static double name##_value(double a, double b, double c) {                                               \
        (void)b, (void)c;                                                                                    \
        return value;                                                                                        \
    }                                                                                                        \
    static void name##_strided(long count, const double *const *in, const long *steps, double *out) {        \
        for (long i = 0; i < count; i++)                                                                     \
            out[i] = name##_value(in[0][i * steps[0]], in[1][i * steps[1]], in[2][i * steps[2]]);            \
    }                                                                                                        \
    static Node *name##_slope(Graph *g, Node *y, int second) {                                               \
        Node *a = y->operands[0], *b = y->operands[y->count - 1];                                            \
        (void)g, (void)a, (void)b, (void)second;                                                             \
        return slope;                                                                                        \
    }
#include "compiler/ir/operations.h"
#undef MAP

#define CHEAP false, NULL
#define COSTLY true, NULL
#define SLEEF(accuracy) true, accuracy
#define MAP(op, name, arity, model_name, code, ...)                                                          \
    [op] = {#name, arity, model_name, code, name##_value, name##_strided, name##_slope},

const MapOp map_table[OP_COUNT] = {
#include "compiler/ir/operations.h"
};
