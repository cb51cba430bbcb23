"""Truncation, censoring and inflation, and the rarer distributions: fitted, simulated and predicted."""

from typing import Any

import numpy as np
import pytest
from harness import Array, error_of, fit, predict, simulate, write_arrays, write_model
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

INF = np.inf


class Changed:
    """A SciPy distribution, truncated or censored and then given more zeros."""

    def __init__(self, base: Any, low: float = -INF, high: float = INF, **how: float) -> None:
        self.counts = hasattr(base, "pmf")
        self.base, self.low, self.high, self.zeros = base, low, high, how.get("zeros", 0)
        self.mass = base.sf(low - self.counts) - base.sf(high) if not how.get("censored") else 1
        ends = {low: base.cdf(low), high: base.sf(high - self.counts)} if how.get("censored") else {}
        self.ends = {end: mass for end, mass in ends.items() if mass > 0}

    def density(self, v: float) -> float:
        inner = self.ends.get(v) or (self.base.pmf if self.counts else self.base.pdf)(v) / self.mass
        inner *= (1 - self.zeros) * (self.low <= v <= self.high)
        return float(self.zeros + self.counts * inner if v == 0 and self.zeros else inner)

    def mean_of(self, function: Any) -> float:
        if self.counts:
            v = np.arange(max(self.low, 0), min(self.high, 20000) + 1)
            masses = self.base.pmf(v) * ~np.isin(v, list(self.ends))
            inner = (function(v) * masses).sum()
        else:
            first, last = np.clip(self.base.support(), self.low, self.high)
            inner = integrate.quad(lambda v: function(v) * self.base.pdf(v), first, last, epsabs=0)[0]
        inner = inner / self.mass + sum(function(end) * mass for end, mass in self.ends.items())
        return float(self.zeros * function(0) + (1 - self.zeros) * inner)


CHANGED = {
    "truncated(normal(m, 2), -1, 2)": Changed(stats.norm(1, 2), -1, 2),
    "truncated(normal(m, 0.1), low=3)": Changed(stats.norm(1, 0.1), 3),
    "truncated(gamma(0.7, m), high=2)": Changed(stats.gamma(0.7), high=2),
    "truncated(student_t(3, m, 1), -4, 9)": Changed(stats.t(3, 1), -4, 9),
    "truncated(poisson(3 * m), 1)": Changed(stats.poisson(3), 1),
    "truncated(poisson(900 * m), 950, 960)": Changed(stats.poisson(900), 950, 960),
    "censored(normal(m, 1), high=1.5)": Changed(stats.norm(1), high=1.5, censored=1),
    "censored(weibull(m, 2), 0, 1.2)": Changed(stats.weibull_min(2), 0, 1.2, censored=1),
    "censored(neg_binomial(300 * m, 2), 100, 900)": Changed(stats.nbinom(2, 2 / 302), 100, 900, censored=1),
    "censored(truncated(normal(m, 1), 0), high=2)": Changed(stats.truncnorm(-1, INF, 1), high=2, censored=1),
    "zero_inflated(0.3, poisson(2 * m))": Changed(stats.poisson(2), zeros=0.3),
    "zero_inflated(0.3, truncated(poisson(2 * m), 1))": Changed(stats.poisson(2), 1, zeros=0.3),
    "zero_inflated(0.3, log_normal(m, 0.5))": Changed(stats.lognorm(0.5, scale=np.e), zeros=0.3),
    "zero_inflated(0.3, truncated(normal(m, 1), 0))": Changed(stats.norm(1), 0, zeros=0.3),
    "skew_normal(m, 2, -3)": Changed(stats.skewnorm(-3, 1, 2)),
    "ordered_logistic(m, [-1, 0.5, 2])": Changed(
        stats.rv_discrete(values=(range(4), np.diff(special.expit(np.array([-INF, -1, 0.5, 2, INF]) - 1))))
    ),
}


def observing(law: str) -> Any:
    return write_model(f"dim N\ndata y[N]: real\nparam m: real\nobserve y ~ {law}\n")


@pytest.mark.parametrize("law", CHANGED)
def test_density_draws_and_prediction(law: str) -> None:
    truth, model = CHANGED[law], observing(law)
    y = simulate(model, N=1500, m=1)["y"]
    mean = truth.mean_of(lambda v: v)
    sd = np.sqrt(truth.mean_of(lambda v: (v - mean) ** 2))
    assert abs(y.mean() - mean) < 4 * sd / np.sqrt(len(y))
    assert_allclose(y.std(), sd, rtol=0.12)
    for end, mass in [*truth.ends.items(), *([(0, truth.density(0))] if truth.zeros else [])]:
        assert_allclose((y == end).mean(), mass, atol=0.05)
    fitted = fit(model, write_arrays(y=y[:30]), m=1)
    assert_allclose(fitted.objective, np.log([truth.density(v) for v in y[:30]]).sum(), rtol=1e-8)
    new = predict(fitted, write_arrays(y=[np.nan]))
    assert_allclose([new["y"][0], new["y.sd"][0]], [mean, sd], atol=(5e-3 if sd > 100 else 1e-6) * sd)


@pytest.mark.parametrize(
    ("law", "truth"),
    [
        ("half_student_t(3, 2 * m)", lambda v: 2 * stats.t(3, 0, 2).cdf(v) - 1),
        ("truncated(cauchy(m, 1), 2)", lambda v: 1 - stats.cauchy(1).sf(v) * 4),
        ("pareto(2, 3 * m)", stats.pareto(3, scale=2).cdf),
    ],
)
def test_heavy_tails_are_predicted_by_their_median(law: str, truth: Any) -> None:
    y = simulate(observing(law), N=1000, m=1)["y"]
    assert stats.kstest(y, truth).pvalue > 1e-3
    new = predict(fit(observing(law), write_arrays(y=y[:5]), m=1), write_arrays(y=[np.nan]))
    assert_allclose(truth(new["y"]), 0.5, atol=2e-3)
    assert "y.sd" not in new.values


@pytest.mark.parametrize("concentration", [1e-3, 2, 1e4])
def test_angles(concentration: float) -> None:
    model = observing(f"von_mises(m, {concentration}, low=0)")
    y = simulate(model, N=3000, m=-0.001)["y"]
    assert y.min() >= 0
    assert (
        stats.kstest((y + 0.001 + np.pi) % (2 * np.pi) - np.pi, stats.vonmises(concentration).cdf).pvalue
        > 1e-3
    )
    fitted = fit(model, write_arrays(y=y))
    assert_allclose(
        predict(fitted, write_arrays(y=[np.nan]))["y"],
        np.angle(np.exp(1j * y).sum()) % (2 * np.pi),
        atol=1e-3,
    )


def maximum(log_likelihood: Any, start: list[float]) -> Any:
    return optimize.minimize(
        lambda p: -log_likelihood(*p), start, method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-9}
    )


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_tobit_regression_in_any_units(unit: float) -> None:
    rng = np.random.default_rng(0)
    x, limit = rng.normal(size=200), rng.uniform(100, 103, size=200)
    y = np.minimum(100 + 2 * x + rng.normal(size=200), limit)
    y[5] = np.nan
    model = write_model(
        "dim N\ndata x[N]: real\ndata limit[N]: real\ndata y[N]: real\nparam a: real\nparam b: real\n"
        "param s: positive\nobserve y ~ censored(normal(a + b * x, s), high=limit)\n"
    )
    fitted = fit(model, write_arrays(x=x, y=unit * y, limit=unit * limit))

    def log_likelihood(a: float, b: float, s: float) -> float:
        law = stats.norm(a + b * x, s)
        return float(np.nansum(np.where(y == limit, law.logsf(y), law.logpdf(y))))

    found = [fitted[name] / unit for name in "abs"]
    assert_allclose(found, maximum(log_likelihood, [100, 2, 1]).x, atol=1e-3)


def test_waits_that_are_censored_where_a_flag_says() -> None:
    rng = np.random.default_rng(0)
    wait, end = rng.gamma(3, 2, size=200), rng.uniform(2, 12, size=200)
    t, seen = np.minimum(wait, end), wait < end
    t[7] = np.nan
    model = write_model(
        "dim N\ndata t[N]: positive\ndata seen[N]: binary\ndata end[N]: positive\nparam k: positive\n"
        "param r: positive\nobserve t[i] ~ censored(gamma(k, r), high=if seen[i] then inf else end[i])\n"
    )
    fitted = fit(model, write_arrays(t=t, seen=seen, end=end))
    best = maximum(
        lambda k, r: np.nansum(
            np.where(seen, stats.gamma.logpdf(t, k, 0, 1 / r), stats.gamma.logsf(t, k, 0, 1 / r))
        ),
        [3, 0.5],
    )
    assert_allclose(np.r_[fitted["k"], fitted["r"], fitted.objective], [*best.x, -best.fun], rtol=1e-4)


def test_limits_that_are_unknown() -> None:
    y = np.array([0.4, 1.1, 2.5, 0.9])
    model = write_model(
        "dim N\ndata y[N]: real\nlatent top ~ uniform(2, 6)\nobserve y ~ truncated(normal(1, 2), 0, top)\n"
    )
    fitted = fit(model, write_arrays(y=y))
    top = np.linspace(2.5, 6, 2001)
    joint = stats.truncnorm(-0.5, (top[:, None] - 1) / 2, 1, 2).pdf(y).prod(1) / 4
    evidence = integrate.trapezoid(joint, top)
    assert_allclose(fitted.objective, np.log(evidence), atol=0.02)
    assert_allclose(fitted["top"], integrate.trapezoid(top * joint, top) / evidence, atol=0.02)


def test_a_param_on_a_half_line() -> None:
    y = np.array([-7.0, -3.0])
    for declared, best in [("interval(-inf, -1)", -5), ("real ~ truncated(laplace(0, 1), high=-1)", -4.5)]:
        model = write_model(f"dim N\ndata y[N]: real\nparam m: {declared}\nobserve y ~ normal(m, 1)\n")
        assert_allclose(fit(model, write_arrays(y=y))["m"], best, atol=1e-4)


def test_ordered_answers_with_an_effect_for_each_group() -> None:
    rng = np.random.default_rng(0)
    group, cuts = np.repeat(np.arange(30), 40), np.array([-1, 0.3, 2])
    effect = rng.normal(size=30)
    y: Array = ((effect[group] + rng.logistic(size=1200))[:, None] > cuts).sum(1)
    model = write_model(
        "dim N, G\ndim Cut = 3\ndata g[N]: G\ndata y[N]: count\nparam c[Cut]: ordered\n"
        "latent u[G] ~ normal(0, 1)\nobserve y[i] ~ ordered_logistic(u[g[i]], c)\n"
    )
    fitted = fit(model, write_arrays(g=group, y=y))
    assert_allclose(fitted["c"] + effect.mean(), cuts, atol=0.2)
    assert np.abs((fitted["u"] + effect.mean() - effect) / fitted["u.sd"]).max() < 3.5


def test_a_truncated_count_as_a_prior() -> None:
    model = write_model(
        "data y: count\nlatent n ~ truncated(poisson(6), 4, 9)\nobserve y ~ binomial(n, 0.5)\n"
    )
    fitted, n = fit(model, write_arrays(y=3)), np.arange(4, 10)
    joint = stats.poisson(6).pmf(n) / stats.poisson(6).pmf(n).sum() * stats.binom(n, 0.5).pmf(3)
    assert_allclose(fitted.objective, np.log(joint.sum()), rtol=1e-6)
    assert_allclose(fitted["n"], n @ joint / joint.sum(), rtol=1e-6)


def test_a_models_own_distribution_needs_only_one_tail() -> None:
    own = "dist logistic(c): real {\n logpdf(v) = c - v - 2 * softplus(c - v)\n cdf(v) = sigmoid(v - c)\n}\n"
    model = write_model(own + "data y: real\nobserve y ~ truncated(logistic(1), 0, 3)\n")
    law = stats.logistic(1)
    assert_allclose(fit(model, write_arrays(y=2.0)).objective, np.log(law.pdf(2) / (law.cdf(3) - law.cdf(0))))


def test_a_models_own_names_hide_the_librarys() -> None:
    model = write_model(
        "data censored: real\nconst inf = 2\nfn discrete(x) = x\nlet truncated = discrete(inf)\n"
        "dist pareto(c): real { logpdf(v) = -c * v }\nobserve censored ~ pareto(truncated)\n"
    )
    assert fit(model, write_arrays(censored=3.0)).objective == -6


@pytest.mark.parametrize("law", ["truncated(normal(m, 1), 0, 2)", "censored(poisson(exp(m)), high=2)"])
def test_a_value_beyond_a_limit_names_its_row(law: str) -> None:
    assert "y[1] is 3" in error_of("fit", observing(law), write_arrays(y=[1, 3]), "-o", "out")
