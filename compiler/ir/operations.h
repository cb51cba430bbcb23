/* The element-wise operations, one row each. Whoever includes this file defines MAP first.
 *
 *     MAP(constant, name, operands, name in a model, code, value, slope)
 *
 * The value is C, of the numbers `a`, `b` and `c`. The slope is IR in the graph `g`, of the operands `a` and
 * `b` and the result `y`; it is with respect to `b` if `second`, and NULL where there is none. The code is
 * one of:
 *
 *     CHEAP       a few instructions, from `emit_map`
 *     COSTLY      a transcendental function, also from `emit_map`
 *     SLEEF(ulp)  the SLEEF function of that name and accuracy
 *
 * Roots and powers have slope 0 where it would be infinite, so a distance of 0 passes on no NaN. */
MAP(OP_STOP, stop, 1, "stop_gradient", CHEAP, a, NULL)
/* The builders turn this one into a product with -1, so only the loop IR holds it. */
MAP(OP_NEG, neg, 1, NULL, CHEAP, -a, NULL)
MAP(OP_ABS, abs, 1, "abs", CHEAP, fabs(a), ir_unary(g, OP_SIGN, a))
MAP(OP_SIGN, sign, 1, "sign", CHEAP, (a > 0) - (a < 0), NULL)
MAP(OP_FLOOR, floor, 1, "floor", CHEAP, floor(a), NULL)
MAP(OP_SQRT, sqrt, 1, "sqrt", CHEAP, sqrt(a), ir_where(g, is_positive(g, y), ir_div(g, ir_const(g, 0.5), y)))
MAP(OP_EXP, exp, 1, "exp", SLEEF("u10"), exp(a), y)
MAP(OP_EXPM1, expm1, 1, "expm1", SLEEF("u10"), expm1(a), ir_exp(g, a))
MAP(OP_LOG, log, 1, "log", SLEEF("u35"), log(a), reciprocal(g, a))
MAP(OP_LOG1P, log1p, 1, "log1p", SLEEF("u10"), log1p(a),
    ir_binary(g, OP_POW, ir_shift(g, 1, a), ir_const(g, -1)))
MAP(OP_SIN, sin, 1, "sin", SLEEF("u35"), sin(a), ir_unary(g, OP_COS, a))
MAP(OP_COS, cos, 1, "cos", SLEEF("u35"), cos(a), ir_neg(g, ir_unary(g, OP_SIN, a)))
MAP(OP_TAN, tan, 1, "tan", SLEEF("u35"), tan(a), ir_shift(g, 1, ir_square(g, y)))
MAP(OP_ASIN, asin, 1, "asin", SLEEF("u10"), asin(a), reciprocal(g, ir_sqrt(g, one_minus_square(g, a))))
MAP(OP_ACOS, acos, 1, "acos", SLEEF("u10"), acos(a),
    ir_neg(g, reciprocal(g, ir_sqrt(g, one_minus_square(g, a)))))
MAP(OP_ATAN, atan, 1, "atan", SLEEF("u10"), atan(a), reciprocal(g, ir_shift(g, 1, ir_square(g, a))))
MAP(OP_SINH, sinh, 1, "sinh", SLEEF("u10"), sinh(a), ir_unary(g, OP_COSH, a))
MAP(OP_COSH, cosh, 1, "cosh", SLEEF("u10"), cosh(a), ir_unary(g, OP_SINH, a))
MAP(OP_TANH, tanh, 1, "tanh", SLEEF("u35"), tanh(a), one_minus_square(g, y))
MAP(OP_SIGMOID, sigmoid, 1, "sigmoid", COSTLY, 1 / (1 + exp(-a)), ir_sub(g, y, ir_square(g, y)))
MAP(OP_ERF, erf, 1, "erf", SLEEF("u10"), erf(a), bell(g, a))
MAP(OP_ERFC, erfc, 1, "erfc", SLEEF("u15"), erfc(a), ir_neg(g, bell(g, a)))
MAP(OP_LGAMMA, lgamma, 1, "lgamma", SLEEF("u10"), log_gamma(a), ir_unary(g, OP_DIGAMMA, a))
MAP(OP_DIGAMMA, digamma, 1, "digamma", COSTLY, digamma(a), ir_unary(g, OP_TRIGAMMA, a))
MAP(OP_TRIGAMMA, trigamma, 1, NULL, COSTLY, trigamma(a), tetragamma(g, a))
/* The planner may settle this one either way (plan/prepare/rounding.h). */
MAP(OP_HUGE, huge, 1, "huge", CHEAP, a > HUGE_SIZE, NULL)
/* lgamma(a + b) - lgamma(a) and digamma(a + b) - digamma(a), which keep their digits as `a` grows. */
MAP(OP_LOG_RISING, log_rising, 2, "log_rising", COSTLY, log_rising(a, b),
    second ? ir_unary(g, OP_DIGAMMA, ir_add(g, a, b)) : ir_binary(g, OP_DIGAMMA_RISE, a, b))
MAP(OP_DIGAMMA_RISE, digamma_rise, 2, NULL, COSTLY, digamma_rise(a, b),
    second ? ir_unary(g, OP_TRIGAMMA, ir_add(g, a, b)) : trigamma_rise(g, a, b))
MAP(OP_ADD, add, 2, NULL, CHEAP, a + b, ir_const(g, 1))
MAP(OP_SUB, sub, 2, NULL, CHEAP, a - b, ir_const(g, second ? -1 : 1))
MAP(OP_MUL, mul, 2, NULL, CHEAP, (a * b), second ? a : b)
MAP(OP_DIV, div, 2, NULL, CHEAP, a / b, second ? ir_neg(g, ir_div(g, y, b)) : reciprocal(g, b))
MAP(OP_POW, pow, 2, NULL, SLEEF("u10"), pow(a, b),
    second ? ir_binary(g, OP_GATE, y, ir_log(g, a)) : slope_in_base(g, a, b))
MAP(OP_GATE, gate, 2, NULL, CHEAP, a == 0 ? 0 : a * b, second ? a : b)
MAP(OP_MIN, min, 2, NULL, CHEAP, a < b ? a : b, either(g, ir_binary(g, OP_LESS, a, b), second))
MAP(OP_MAX, max, 2, NULL, CHEAP, a > b ? a : b, either(g, ir_binary(g, OP_LESS, b, a), second))
MAP(OP_LESS, less, 2, NULL, CHEAP, a < b, NULL)
MAP(OP_LESS_EQUAL, less_equal, 2, NULL, CHEAP, a <= b, NULL)
MAP(OP_EQUAL, equal, 2, NULL, CHEAP, a == b, NULL)
/* gradient.c passes its adjoint on by a choice, as a product with 0 could be NaN. */
MAP(OP_SELECT, select, 3, NULL, CHEAP, a != 0 ? b : c, NULL)
