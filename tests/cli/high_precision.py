"""The library's distributions by their textbook formulas, in mpmath. Vectors and matrices are flat lists."""

from collections.abc import Callable
from typing import Any

import mpmath as mp
from mpmath import erfc, exp, expm1, log, loggamma, pi, sqrt

mp.mp.dps = 130
Number = Any
Formula = Callable[..., Number]


def xlogy(x: Number, y: Number) -> Number:
    return 0 if x == 0 else x * log(y)


def lbeta(a: Number, b: Number) -> Number:
    return loggamma(a) + loggamma(b) - loggamma(a + b)


def choose(n: Number, k: Number) -> Number:
    return loggamma(n + 1) - loggamma(k + 1) - loggamma(n - k + 1)


def tail(z: Number) -> Number:
    return erfc(z / sqrt(2)) / 2


def normal(mean: Number, sd: Number, v: Number) -> Number:
    return -(((v - mean) / sd) ** 2) / 2 - log(sd * sqrt(2 * pi))


def gamma(shape: Number, rate: Number, v: Number) -> Number:
    return shape * log(rate) + (shape - 1) * log(v) - rate * v - loggamma(shape)


def weibull(rate: Number, shape: Number, v: Number) -> Number:
    return log(shape * rate) + (shape - 1) * log(rate * v) - (rate * v) ** shape


def waiting(
    logpdf: Formula, log_survival: Formula, cdf: Formula | None = None, **others: Formula
) -> dict[str, Formula]:
    return {
        "logpdf": logpdf,
        "log_survival": log_survival,
        "log_hazard": lambda *x: logpdf(*x) - log_survival(*x),
        "cdf": cdf or (lambda *x: -expm1(log_survival(*x))),
    } | others


def without_cdf(entries: dict[str, Formula]) -> dict[str, Formula]:
    return {name: formula for name, formula in entries.items() if name != "cdf"}


def square(cells: list[Number]) -> Number:
    return mp.matrix([cells[:2], cells[2:]])


def wishart(df: Number, scale: Number, v: Number) -> Number:
    product = scale**-1 * v
    normaliser = (
        df * log(2) + df / 2 * log(mp.det(scale)) + log(pi) / 2 + loggamma(df / 2) + loggamma((df - 1) / 2)
    )
    return (df - 3) / 2 * log(mp.det(v)) - (product[0, 0] + product[1, 1]) / 2 - normaliser


def multi_normal(mean: list[Number], covariance: list[Number], v: list[Number]) -> Number:
    residual = mp.matrix(v) - mp.matrix(mean)
    return -(residual.T * square(covariance) ** -1 * residual)[0] / 2 - log(
        2 * pi * sqrt(mp.det(square(covariance)))
    )


def dirichlet(a: list[Number], v: list[Number]) -> Number:
    """`v` is taken as shares, since doubles sum to 1 only to rounding."""
    return loggamma(sum(a)) + sum((k - 1) * log(p / sum(v)) - loggamma(k) for k, p in zip(a, v, strict=True))


def multinomial(n: Number, weights: list[Number], v: list[Number]) -> Number:
    return loggamma(n + 1) + sum(
        xlogy(k, w / sum(weights)) - loggamma(k + 1) for k, w in zip(v, weights, strict=True)
    )


def student_t(df: Number, m: Number, s: Number, v: Number) -> Number:
    return -(df + 1) / 2 * log(1 + ((v - m) / s) ** 2 / df) - lbeta(df / 2, 0.5) - log(s * sqrt(df))


def ordered_logistic(predictor: Number, cuts: list[Number], v: Number) -> Number:
    above = [1, *(1 / (1 + exp(cut - predictor)) for cut in cuts), 0]
    return above[int(v)] - above[int(v) + 1]


def ordered_moment(predictor: Number, cuts: list[Number], power: int) -> Number:
    return sum(k**power * ordered_logistic(predictor, cuts, k) for k in range(len(cuts) + 1))


def between(m: Number, s: Number, low: Number, high: Number) -> Number:
    if low > m:
        return tail((low - m) / s) - tail((high - m) / s)
    return tail((m - high) / s) - tail((m - low) / s)


def beta_below(a: Number, b: Number, p: Number) -> Number:
    if p > (a + 1) / (a + b + 2):
        return 1 - beta_below(b, a, 1 - p)
    return exp(a * log(p) + b * log(1 - p) - lbeta(a, b)) / a * mp.hyp2f1(a + b, 1, a + 1, p, maxterms=10**6)


def student_above(df: Number, z: Number) -> Number:
    beyond = beta_below(df / 2, mp.mpf(0.5), df / (df + z**2)) / 2
    return beyond if z > 0 else 1 - beyond


def gamma_below(a: Number, x: Number) -> Number:
    return 1 - gamma_above(a, x) if x > a else mp.gammainc(a, 0, x, regularized=True)


def gamma_above(a: Number, x: Number) -> Number:
    return mp.gammainc(a, x, regularized=True) if x > a else 1 - gamma_below(a, x)


def tails(below: Formula, above: Formula) -> dict[str, Formula]:
    return {"cdf": below, "log_cdf": lambda *x: log(below(*x)), "log_survival": lambda *x: log(above(*x))}


# The tails that are integrals, whose series are too slow for the largest shapes.
TAILS: dict[str, dict[str, Formula]] = {
    "gamma": tails(lambda k, r, v: gamma_below(k, r * v), lambda k, r, v: gamma_above(k, r * v)),
    "inverse_gamma": tails(lambda k, s, v: gamma_above(k, s / v), lambda k, s, v: gamma_below(k, s / v)),
    "beta": tails(beta_below, lambda a, b, v: beta_below(b, a, 1 - v)),
    "student_t": tails(
        lambda df, m, s, v: student_above(df, (m - v) / s), lambda df, m, s, v: student_above(df, (v - m) / s)
    ),
    "half_student_t": tails(
        lambda df, s, v: 1 - 2 * student_above(df, v / s), lambda df, s, v: 2 * student_above(df, v / s)
    ),
    "poisson": tails(lambda m, v: gamma_above(v + 1, m), lambda m, v: gamma_below(v + 1, m)),
    "binomial": tails(
        lambda n, p, v: beta_below(n - v, v + 1, 1 - p), lambda n, p, v: beta_below(v + 1, n - v, p)
    ),
    "neg_binomial": tails(
        lambda m, k, v: beta_below(k, v + 1, k / (k + m)), lambda m, k, v: beta_below(v + 1, k, m / (k + m))
    ),
}

# Each formula takes the distribution's arguments and then the value, which a moment ignores. Of a vector's
# moments, the first is given.
ENTRIES: dict[str, dict[str, Formula]] = {
    "flat": {"logpdf": lambda v: mp.mpf(0)},
    "normal": waiting(
        normal,
        lambda m, s, v: log(tail((v - m) / s)),
        lambda m, s, v: tail((m - v) / s),
        log_cdf=lambda m, s, v: log(tail((m - v) / s)),
        mean=lambda m, s, v: m,
        variance=lambda m, s, v: s**2,
    ),
    "log_normal": waiting(
        lambda m, s, v: normal(m, s, log(v)) - log(v),
        lambda m, s, v: log(tail((log(v) - m) / s)),
        lambda m, s, v: tail((m - log(v)) / s),
        log_cdf=lambda m, s, v: log(tail((m - log(v)) / s)),
        mean=lambda m, s, v: exp(m + s**2 / 2),
        variance=lambda m, s, v: exp(2 * m + 2 * s**2) - exp(2 * m + s**2),
    ),
    "half_normal": waiting(
        lambda s, v: normal(0, s, v) + log(2),
        lambda s, v: log(2 * tail(v / s)),
        mean=lambda s, v: s * sqrt(2 / pi),
        variance=lambda s, v: s**2 * (1 - 2 / pi),
    ),
    "cauchy": waiting(
        lambda m, s, v: -log(pi * s * (1 + ((v - m) / s) ** 2)),
        lambda m, s, v: log(0.5 - mp.atan((v - m) / s) / pi),
    ),
    "half_cauchy": waiting(
        lambda s, v: log(2 / (pi * s * (1 + (v / s) ** 2))), lambda s, v: log(1 - 2 * mp.atan(v / s) / pi)
    ),
    "student_t": {"logpdf": student_t},
    "half_student_t": {"logpdf": lambda df, s, v: log(2) + student_t(df, 0, s, v)},
    "skew_normal": {
        "logpdf": lambda m, s, a, v: normal(m, s, v) + log(2 * tail(a * (m - v) / s)),
        "mean": lambda m, s, a, v: m + s * mp.sin(mp.atan(a)) * sqrt(2 / pi),
        "variance": lambda m, s, a, v: s**2 * (1 - 2 / pi * mp.sin(mp.atan(a)) ** 2),
    },
    "pareto": waiting(lambda m, k, v: log(k * m**k / v ** (k + 1)), lambda m, k, v: k * log(m / v)),
    "von_mises": {"logpdf": lambda m, k, v: k * mp.cos(v - m) - log(2 * pi * mp.besseli(0, k))},
    "ordered_logistic": {
        "logpdf": lambda e, c, v: log(ordered_logistic(e, c, v)),
        "mean": lambda e, c, v: ordered_moment(e, c, 1),
        "variance": lambda e, c, v: ordered_moment(e, c, 2) - ordered_moment(e, c, 1) ** 2,
    },
    "truncated": {
        "logpdf": lambda m, s, a, b, v: normal(m, s, v) - log(between(m, s, a, b)),
        "cdf": lambda m, s, a, b, v: between(m, s, a, v) / between(m, s, a, b),
        "log_survival": lambda m, s, a, b, v: log(between(m, s, v, b) / between(m, s, a, b)),
    },
    "censored": {
        "logpdf": lambda m, s, a, b, v: (
            log(tail((m - a) / s)) if v == a else log(tail((b - m) / s)) if v == b else normal(m, s, v)
        )
    },
    "zero_inflated": {
        "logpdf": lambda p, m, v: log(p * (v == 0) + (1 - p) * exp(xlogy(v, m) - m - loggamma(v + 1))),
        "mean": lambda p, m, v: (1 - p) * m,
        "variance": lambda p, m, v: (1 - p) * (m + m**2) - ((1 - p) * m) ** 2,
    },
    "laplace": waiting(
        lambda m, s, v: -abs(v - m) / s - log(2 * s),
        lambda m, s, v: mp.log1p(-exp((v - m) / s) / 2) if v < m else (m - v) / s - log(2),
        log_cdf=lambda m, s, v: mp.log1p(-exp((m - v) / s) / 2) if v > m else (v - m) / s - log(2),
        mean=lambda m, s, v: m,
        variance=lambda m, s, v: 2 * s**2,
    ),
    "exponential": waiting(
        lambda r, v: gamma(1, r, v), lambda r, v: -r * v, mean=lambda r, v: 1 / r, variance=lambda r, v: r**-2
    ),
    "gamma": {"logpdf": gamma, "mean": lambda k, r, v: k / r, "variance": lambda k, r, v: k / r**2},
    "inverse_gamma": {"logpdf": lambda k, s, v: gamma(k, s, 1 / v) - 2 * log(v)},
    "weibull": waiting(
        weibull,
        lambda r, k, v: -((r * v) ** k),
        mean=lambda r, k, v: mp.gamma(1 + 1 / k) / r,
        variance=lambda r, k, v: (mp.gamma(1 + 2 / k) - mp.gamma(1 + 1 / k) ** 2) / r**2,
    ),
    "log_logistic": waiting(
        lambda r, k, v: log(k / v) + k * log(r * v) - 2 * mp.log1p((r * v) ** k),
        lambda r, k, v: -mp.log1p((r * v) ** k),
    ),
    "gompertz": waiting(
        lambda r, g, v: log(r) + g * v - r * expm1(g * v) / g,
        lambda r, g, v: -r * expm1(g * v) / g,
        log_hazard=lambda r, g, v: log(r) + g * v,
    ),
    "competing": without_cdf(
        waiting(
            lambda r, s, v: log(exp(normal(0, s, v)) / tail(v / s) + r) - r * v + log(2 * tail(v / s)),
            lambda r, s, v: -r * v + log(2 * tail(v / s)),
        )
    ),
    "active_or_silent": without_cdf(
        waiting(lambda p, r, v: log(p * r) - r * v, lambda p, r, v: log(p * exp(-r * v) + (1 - p)))
    ),
    "beta": {
        "logpdf": lambda a, b, v: (a - 1) * log(v) + (b - 1) * log(1 - v) - lbeta(a, b),
        "mean": lambda a, b, v: a / (a + b),
        "variance": lambda a, b, v: a * b / (a + b) ** 2 / (a + b + 1),
    },
    "uniform": waiting(
        lambda a, b, v: -log(b - a),
        lambda a, b, v: log((b - v) / (b - a)),
        mean=lambda a, b, v: (a + b) / 2,
        variance=lambda a, b, v: (b - a) ** 2 / 12,
    ),
    "spike_slab": {
        "logpdf": lambda p, s, v: log(1 - p) if v == 0 else log(p) + normal(0, s, v),
        "variance": lambda p, s, v: p * s**2,
    },
    "poisson": {
        "logpdf": lambda m, v: xlogy(v, m) - m - loggamma(v + 1),
        "mean": lambda m, v: m,
        "variance": lambda m, v: m,
    },
    "bernoulli": {
        "logpdf": lambda p, v: log(p if v else 1 - p),
        "mean": lambda p, v: p,
        "variance": lambda p, v: p * (1 - p),
    },
    "binomial": {
        "logpdf": lambda n, p, v: choose(n, v) + v * log(p) + (n - v) * log(1 - p),
        "mean": lambda n, p, v: n * p,
        "variance": lambda n, p, v: n * p * (1 - p),
    },
    "beta_binomial": {
        "logpdf": lambda n, a, b, v: choose(n, v) + lbeta(v + a, n - v + b) - lbeta(a, b),
        "mean": lambda n, a, b, v: n * a / (a + b),
        "variance": lambda n, a, b, v: n * a * b * (a + b + n) / (a + b) ** 2 / (a + b + 1),
    },
    "neg_binomial": {
        "logpdf": lambda m, k, v: choose(v + k - 1, v) + k * log(k / (k + m)) + v * log(m / (k + m)),
        "mean": lambda m, k, v: m,
        "variance": lambda m, k, v: m + m**2 / k,
    },
    "categorical": {"logpdf": lambda w, v: log(w[1] / sum(w))},
    "multinomial": {
        "logpdf": multinomial,
        "mean": lambda n, w, v: n * w[0] / sum(w),
        "variance": lambda n, w, v: n * w[0] / sum(w) * (1 - w[0] / sum(w)),
    },
    "dirichlet": {
        "logpdf": dirichlet,
        "mean": lambda a, v: a[0] / sum(a),
        "variance": lambda a, v: a[0] * (sum(a) - a[0]) / sum(a) ** 2 / (sum(a) + 1),
    },
    "multi_normal": {"logpdf": multi_normal},
    "wishart": {"logpdf": lambda df, s, v: wishart(df, square(s), square(v))},
    "inverse_wishart": {
        "logpdf": lambda df, s, v: wishart(df, square(s) ** -1, square(v) ** -1) - 3 * log(mp.det(square(v)))
    },
    "lkj": {"logpdf": lambda k, v: (k - 1) * log(mp.det(square(v))) - (2 * k - 1) * log(2) - lbeta(k, k)},
}
