"""Likelihoods at their edges: unknown ends, extreme settings, rows that say nothing, impossible data."""

import re
from pathlib import Path
from typing import Any

import mpmath as mp
import numpy as np
import pytest
from harness import Array, error_of, fit, predict, run, score, write_arrays, write_model, write_table
from high_precision import ENTRIES, Number
from scipy import integrate, optimize, stats


def exact_total(name: str, rows: list[tuple[Number, ...]]) -> float:
    return float(mp.fsum(ENTRIES[name]["logpdf"](*map(mp.mpf, map(float, row))) for row in rows))


RAMP = "dist ramp(top): interval(0, top) {\n logpdf(v) = log(2 * v / top^2)\n}\n"


@pytest.mark.parametrize("law", ["uniform(0, top)", "ramp(top)"])
def test_data_hold_up_an_unknown_end(law: str) -> None:
    model = f"{RAMP}dim N\ndata y[N]: real\nparam top: positive\nobserve y ~ {law}"
    data = write_table(y=[1, 2, 4, 3])
    got = fit(write_model(model), data)
    assert got["top"] == pytest.approx(4, abs=1e-3)
    assert got.objective == pytest.approx(np.log(24 / 8**4 if "ramp" in law else 4.0**-4), abs=1e-2)
    assert "y[2] is 4 (row 4), but must be at most 3.5" in said(model, data, "--set=top=3.5")


PARETO = """dist pareto(least, shape): positive {
    logpdf(v) = if v >= least then log(shape / v) + shape * log(least / v) else log(0)
}"""


@pytest.mark.parametrize("offset", [0.01, 1000])
@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("param a: real\nparam b: real\nobserve y ~ uniform(a, b)", 0),
        ("param a: positive\nparam b: positive\nobserve y ~ uniform(a, b)", 0),
        ("param a: real\nparam b: positive\nobserve y ~ uniform(a - b, a + b)", 2.5),
        ("param a: real\nparam b: positive\nfactor f[i in N] = logpdf(exponential(b), y[i] - a)", 0),
        (f"{PARETO}\nparam a: positive\nparam b: positive\nobserve y ~ pareto(a, b)", 0),
    ],
)
def test_a_search_starts_between_unknown_ends(rest: str, expected: float, offset: float) -> None:
    got = fit(write_model(f"dim N\ndata y[N]: real\n{rest}"), write_table(y=np.array([1, 0, 5, 3]) + offset))
    assert got["a"] == pytest.approx(expected + offset, abs=2e-3)


def test_an_entry_that_ignores_its_value_has_one_for_each() -> None:
    model = """dim N
        data y[N]: real
        output flat = logpdf(uniform(0, 5), y)
        output total = sum(log_hazard(exponential(2), y))"""
    got = fit(write_model(model), write_table(y=[1, 2, 4]))
    assert got["flat"] == pytest.approx(np.log([0.2] * 3))
    assert got["total"] == pytest.approx(3 * np.log(2))


def test_a_held_value_holds_up_its_priors_end() -> None:
    model = write_model("param top: positive\nparam x: real ~ uniform(0, top)")
    assert fit(model, x=3)["top"] == pytest.approx(3, abs=1e-3)


def test_an_end_that_is_a_discrete_latent() -> None:
    model = write_model(
        "dim N\ndata y[N]: real\nlatent k ~ categorical([1, 1, 1, 1, 1, 1])\nobserve y ~ uniform(0, k + 1)"
    )
    assert fit(model, write_table(y=[1, 3.5])).objective == pytest.approx(
        np.log((1 / 16 + 1 / 25 + 1 / 36) / 6)
    )


@pytest.mark.parametrize(
    "law",
    [
        "neg_binomial(mu, k)",
        "own(mu, k)\ndist own(m, r): count {\n"
        "logpdf(v) = lgamma(v + r) - lgamma(v + 1) - r * log1p(m / r) + v * log(m / (m + r)) - lgamma(r)\n}",
    ],
)
def test_a_dispersion_gains_nothing_from_rounding(law: str) -> None:
    y = np.random.default_rng(1).binomial(5000, 0.2, 2000)
    model = write_model(f"dim N\ndata y[N]: count\nparam mu: positive\nparam k: positive\nobserve y ~ {law}")
    assert (
        -0.05
        < fit(model, write_arrays(y=y), "--init=k=1e9").objective - stats.poisson(y.mean()).logpmf(y).sum()
        < 1e-4
    )


def test_one_latent_number_is_integrated_exactly() -> None:
    y = [9, 10, 11, 10, 10, 9, 11, 10, 12, 8]
    model = (
        "dim N\ndata y[N]: count\nlatent c ~ normal(0, 20)\n"
        "observe y ~ beta_binomial(30, exp(c) / 3, 2 * exp(c) / 3)"
    )
    grid = np.linspace(-10, 110, 121)
    logs = [
        exact_total("beta_binomial", [(30, np.exp(c) / 3, 2 * np.exp(c) / 3, v) for v in y]) for c in grid
    ]
    evidence = np.log(integrate.trapezoid(np.exp(logs) * stats.norm(0, 20).pdf(grid), grid))
    assert fit(write_model(model), write_arrays(y=y)).objective == pytest.approx(evidence, abs=0.02)


def test_counts_near_ten_billion() -> None:
    y = np.random.default_rng(0).poisson(1e10, 500)
    got = fit(
        write_model("dim N\ndata y[N]: count\nparam a: real\nobserve y ~ poisson(exp(a))"), write_arrays(y=y)
    )
    assert got.objective == pytest.approx(exact_total("poisson", [(y.mean(), v) for v in y]), abs=1e-4)


def test_a_shape_that_turns_out_huge() -> None:
    y = np.random.default_rng(0).gamma(1e10, 3e-10, 300)
    model = write_model(
        "dim N\ndata y[N]: positive\nparam mu: positive\nparam k: positive\nobserve y ~ gamma(k, k / mu)"
    )
    got = fit(model, data := write_arrays(y=y), "--init=k=1e13")
    assert got["k"] == pytest.approx(y.mean() ** 2 / y.var(), rel=0.01)
    rows = [(got["k"], got["k"] / got["mu"], v) for v in y]
    assert got.objective == pytest.approx(exact_total("gamma", rows), abs=1e-6)
    assert score(got, data) == pytest.approx(got.objective, abs=1e-6)


ROWS = "dim N, G\ndata y[N]: count\ndata e[N]: real\ndata x[N]: real\ndata g[N]: G\nparam a: real\n"
GROUPS = "param tau: positive\nlatent u[G] ~ normal(0, tau)\n"
CLASSES = "dim K = 2\nparam w[K]: simplex\nparam rate[K]: positive\n"
INFLATED = """param p: probability
dist inflated(p, m): count {
    logpdf(v) = if v == 0 then logaddexp(log(p), log(1 - p) + logpdf(poisson(m), v))
        else log(1 - p) + logpdf(poisson(m), v)
    mean = (1 - p) * m
}
"""
# The rest of a model, and the law of `y[i]`.
EXPOSED = {
    "offset": ("param b: real", "poisson(exp(log(e[i]) + a + b * x[i]))"),
    "product": ("param b: positive", "poisson(e[i] * (b + exp(a * x[i])))"),
    "dispersed": ("param k: positive", "neg_binomial(exp(log(e[i]) + a), k)"),
    "sites": (GROUPS, "poisson(exp(log(e[i]) + a + u[g[i]]))"),
    "sites_product": (GROUPS + "param k: positive", "neg_binomial(e[i] * exp(a + u[g[i]]), k)"),
    "trials": (GROUPS, "binomial(40 * e[i], sigmoid(a + u[g[i]]))"),
    "dispersed_trials": ("param k: positive", "beta_binomial(40 * e[i], exp(a), k)"),
    "inflated": (GROUPS + INFLATED, "inflated(p, exp(log(e[i]) + a + u[g[i]]))"),
    "quadrature": ("latent r ~ gamma(2, 1)", "poisson(exp(log(e[i]) + a * x[i]) * r)"),
    "mixture": (CLASSES + "latent z[N] ~ categorical(w)", "poisson(e[i] * rate[z[i]] * exp(a * x[i]))"),
    "chain": (
        CLASSES + "param P[K, K]: simplex\nlatent z[t in N] ~ categorical(if t == 0 then w else P[z[t - 1]])",
        "poisson(exp(log(e[i]) + log(rate[z[i]]) + a * x[i]))",
    ),
    "process": ("latent f ~ gp(matern32(1, 1))", "poisson(exp(log(e[i]) + a + f(x[i])))"),
    "factors": (
        "latent u[G] ~ normal(0, 1)\nlatent s[N] ~ normal(0, 0.3)",
        "poisson(exp(log(e[i]) + a + u[g[i]] * s[i]))",
    ),
    "sampled": (GROUPS + "infer u by meanfield", "poisson(exp(log(e[i]) + a + u[g[i]]))"),
    "net": ("import nets\nnet f = mlp([4], 1)", "poisson(exp(log(e[i]) + a + f([x[i]])[0]))"),
}


@pytest.mark.parametrize("name", EXPOSED)
def test_rows_of_no_exposure_are_as_if_missing(name: str) -> None:
    random = np.random.default_rng(0)
    g, e = np.arange(60) // 10, random.integers(0, 4, 60).astype(float)
    y = random.poisson(e * np.where(g % 2, 6, 1)).astype(float)
    rest, law = EXPOSED[name]
    model = write_model(f"{ROWS}{rest}\nobserve y[i] ~ {law}")
    shared = {"x": random.normal(size=60), "g": g}
    flags = ["--steps", 200] if name in ("sampled", "net") else []
    got = fit(model, write_arrays(y=y, e=e, **shared), *flags)
    missing = fit(model, write_arrays(y=np.where(e > 0, y, np.nan), e=np.maximum(e, 1), **shared), *flags)
    assert got.info["plan"] == missing.info["plan"]
    assert name == "inflated" or got.info["points"] == np.sum(e > 0)  # p + (1 - p) is not seen to be 1
    assert got.objective == pytest.approx(missing.objective, abs=1e-3)
    assert got["a"] == pytest.approx(missing["a"], abs=1e-3)

    new = {"x": [0.3, 0.5], "g": [1, 2]}
    assert score(got, write_arrays(y=[2, 0], e=[1, 0], **new)) == pytest.approx(
        score(got, write_arrays(y=[2, np.nan], e=[1, 1], **new)), abs=1e-4
    )
    forecast = predict(got, write_arrays(y=[np.nan, np.nan], e=[1, 0], **new))["y"]
    assert forecast[-1] == 0 < forecast[-2]


def test_bins_of_no_exposure_under_smooth_paths() -> None:
    random = np.random.default_rng(0)
    e = (random.random((4, 40)) > 0.2).astype(float)
    path = np.sin(np.arange(40) / 4 + random.uniform(0, 6, (4, 1)))
    y = random.poisson(e[..., None] * np.exp(1 + path[..., None] * random.normal(size=6))).astype(float)
    model = write_model("""dim Trial, Bin, Unit
        data y[Trial, Bin, Unit]: count
        data e[Trial, Bin]: real
        dim Q = 1
        param level[Unit]: real
        param length[Q]: positive
        latent f[r in Trial, q in Q] ~ gp(rbf(1, length[q]))
        latent C[Unit, Q] ~ normal(0, 1)
        observe y[r, t, n] ~ poisson(exp(log(e[r, t]) + level[n] + sum(C[n, q] * f[r, q](t) for q in Q)))""")
    got = fit(model, write_arrays(y=y, e=e))
    missing = fit(model, write_arrays(y=np.where(e[..., None] > 0, y, np.nan), e=np.ones_like(e)))
    assert got.info["plan"] == missing.info["plan"]
    assert got.objective == pytest.approx(missing.objective, abs=0.05)


def said(model: str, data: Path, *arguments: object) -> str:
    """The error of `fit`, which `check` must give too, less its file and column."""
    source = write_model(model)
    error = error_of("fit", source, data, *arguments)
    assert error_of("check", source, data, *arguments) == error
    return re.sub(r"table1.csv, (row \d+), column 1 \('y'\)", r"\1", error)


COUNTS = "dim N\ndata y[N]: count\ndata n[N]: real\nparam p: probability\n"


@pytest.mark.parametrize(
    ("law", "message"),
    [
        (
            "binomial(n[i], p)",
            "y[2] is 7 (row 4), but must be at most 5 under `binomial(n[i], p)`, where `n` is 5",
        ),
        ("beta_binomial(6, p, 1)", "y[2] is 7 (row 4), but must be at most 6 under"),
        ("poisson((n[i] - 5) * p)", "y[2] is 7 (row 4), but has probability 0 under"),
        ("poisson(exp(log(n[i] - 5) + p))", "y[2] is 7 (row 4), but has probability 0 under"),
        ("uniform(-p, n[i])", "y[2] is 7 (row 4), but must be at most 5"),
        ("uniform(0, n[i])", "y[2] is 7 (row 4), but must be between 0 and 5"),
        ("log_normal(p, 1)", "y[1] is 0 (row 3), but has probability 0 under `log_normal(p, 1)`"),
        ("gamma(p, 1)", "y[1] is 0 (row 3), where the density of `gamma(p, 1)` is 0 or infinite"),
        ("gamma(exp(p + n[i]), 1)", "y[1] is 0 (row 3), where the density"),
        ("gamma(p / 2, 1)", "y[1] is 0 (row 3), where the density"),
        ("weibull(1, p)", "y[1] is 0 (row 3), where the density"),
    ],
)
def test_an_impossible_row_is_named(law: str, message: str) -> None:
    assert message in said(f"{COUNTS}observe y[i] ~ {law}", write_table(y=[1, 0, 7, 9], n=[6, 6, 5, 5]))


def test_an_observed_let_names_the_row_that_it_reads() -> None:
    error = said(f"{COUNTS}let z = y + 1\nobserve z[i] ~ binomial(n[i], p)", write_table(y=[1, 5], n=[6, 5]))
    assert "z[1] is 6 (from row 3), but must be at most 5" in error


def test_only_rows_that_count_are_impossible() -> None:
    data = write_table(y=[9, 1, np.nan, 7, 2], n=[0, 3, 0, 0, 3])
    model = f"{COUNTS}observe y[i] ~ poisson(exp(log(n[i]) + log(p)))"
    error = said(model, data, "--take", "N=1:")
    assert "is 7 (row 5), but has probability 0" in error
    assert "where `n` is 0" in error
    run("check", source := write_model(f"{model} where n[i] > 0"), data)
    assert fit(source, data)["p"] == pytest.approx(0.5, abs=1e-4)


def test_a_multinomial_total() -> None:
    model = (
        "dim N, K\ndata y[N, K]: count\ndata n[N]: count\nparam w[K]: simplex\n"
        "observe y[i] ~ multinomial(n[i], w)"
    )
    error = said(model, write_arrays(y=[[1, 2, 0], [0, 0, 0], [4, 1, 2]], n=[3, 0, 5]))
    assert "y[2] (" in error
    assert "sums to 7, but must sum to 5 under `multinomial(n[i], w)`, where `n` is 5" in error


def test_a_category_of_no_weight() -> None:
    model = 'dim N\ndim K = ["a", "b", "c"]\ndata y[N]: K\nparam w[K]: simplex\nobserve y ~ categorical(w)'
    error = said(model, write_table(y=["a", "c", "b"]), "--set=w=[0.5, 0, 0.5]")
    assert 'y[2] is "b" (row 4), but has probability 0' in error


def test_a_value_that_no_component_gives() -> None:
    model = (
        "dim N\ndim K = 2\ndata y[N]: count\nparam w[K]: simplex\nconst most = [3, 5]\n"
        "latent z[N] ~ categorical(w)\n"
    )
    error = said(model + "observe y[i] ~ binomial(most[z[i]], 0.5)", write_table(y=[1, 5, 6]))
    assert "y[2] is 6 (row 4), but has probability 0 under" in error


def test_a_sequence_that_a_chain_cannot_emit() -> None:
    model = """dim Trial, T
        dim K = 2
        data y[Trial, T]: count
        param stay: probability
        let P[j in K] = if j == 0 then [stay, 1 - stay] else [0, 1]
        latent state[r in Trial, t in T] ~ categorical(if t == 0 then [1, 0] else P[state[r, t - 1]])
        observe y[r, t] ~ binomial(1, state[r, t])"""
    y: Array = np.array([[0, 0, 1, 1, 1], [0, 1, 1, 0, 1]])
    error = said(model, write_arrays(y=y))
    assert "y[1, 3] is 0 (" in error
    assert "at every value of state[1, 3] that the chain can reach" in error
    assert fit(write_model(model), write_arrays(y=y[:1]))["stay"] == pytest.approx(0.5, abs=1e-3)


def test_a_held_out_value_beyond_a_fitted_end_does_not_cost_the_fit() -> None:
    model = write_model("dim N\ndata y[N]: real\nparam top: positive\nobserve y[i] ~ uniform(0, top)\n")
    got = fit(model, write_arrays(y=[1, 2, 3, 4, 5]), "--holdout", "N=4:")
    assert got["top"] == pytest.approx(4)
    assert "holdout" not in got.info
    assert "no held-out score, as y[4] is 5" in " ".join(got.info["warnings"])


@pytest.mark.parametrize(
    ("law", "oracle", "top"),
    [
        ("poisson({})", stats.poisson, np.inf),
        ("neg_binomial({}, 20)", lambda m: stats.nbinom(20, 20 / (20 + m)), np.inf),
        ("binomial(1, {})", stats.bernoulli, 1),
        ("bernoulli({})", stats.bernoulli, 1),
    ],
)
def test_a_line_gains_nothing_from_arguments_out_of_range(law: str, oracle: Any, top: float) -> None:
    x = np.linspace(0, 1, 100)
    y = oracle(np.clip(2.5 * x - 1, 0, top)).rvs(random_state=0)
    kind = "binary" if "bernoulli" in law else "count"
    model = f"dim N\ndata x[N]: real\ndata y[N]: {kind}\nparam a: real\nparam b: real\n"
    got = fit(write_model(f"{model}observe y ~ {law.format('a + b * x')}"), write_arrays(x=x, y=y))
    best = optimize.minimize(
        lambda ends: -oracle(ends[0] + (ends[1] - ends[0]) * x).logpmf(y).sum(),
        [0.3, 0.7],
        bounds=[(1e-9, top - 1e-9)] * 2,
    )
    assert got.objective == pytest.approx(-best.fun, abs=1e-3)
    assert "end of its range" in got.info["warnings"][0]
    assert score(got, write_arrays(x=[-1.0], y=[0])) < -1e6
    assert "outside its range" in predict(got, write_arrays(x=[-1.0], y=[np.nan])).info["warnings"][0]
    assert predict(got, write_arrays(x=[0.5], y=[np.nan])).info["warnings"] == []


def test_a_negative_exposure_is_impossible() -> None:
    model = "dim N\ndata y[N]: count\ndata e[N]: real\nparam rate: positive\nobserve y ~ poisson(rate * e)"
    assert "y[1] is 0 (row 3), but has probability 0" in said(model, write_table(y=[2, 0], e=[1, -1]))


def test_an_observation_that_no_start_explains_is_named() -> None:
    model = "dim N\ndata y[N]: real\nparam top: interval(0, 5)\nobserve y ~ uniform(0, top)"
    error = error_of("fit", write_model(model), write_table(y=[1, 7, 2]), "-o", "out", status=3)
    assert re.search(r"y\[1\] is 7 \(\S+ row 3", error)


def test_unknown_ends_leave_the_other_params_their_errors() -> None:
    rng = np.random.default_rng(0)
    y = np.r_[rng.normal(size=200), rng.uniform(-100, 100, 100)]
    model = """
        dim N
        data y[N]: real
        param m: real
        param p: probability
        param low: real
        param high: real
        latent stray[N] ~ bernoulli(p)
        observe y[i] ~ if stray[i] == 1 then uniform(low, high) else normal(m, 1)
    """
    got = fit(write_model(model), write_arrays(y=y))
    assert got.info["warnings"] == []
    assert got["m.se"] == pytest.approx(200**-0.5, rel=0.1)


@pytest.mark.parametrize("infer", ["auto", "nuts"])
def test_a_latent_end_of_a_uniform_has_its_pareto_posterior(infer: str) -> None:
    model = write_model("dim N\ndata y[N]: real\nlatent top ~ pareto(1, 1)\nobserve y ~ uniform(0, top)\n")
    got = fit(model, write_arrays(y=np.linspace(300, 7000, 19)), "--infer", infer)
    exact = stats.pareto(20, scale=7000)
    assert got.objective == pytest.approx(-np.log(20) - 20 * np.log(7000), abs=0.01)
    assert got["top"] == pytest.approx(exact.mean(), abs=0.1 * exact.std())
    assert got["top.sd"] == pytest.approx(exact.std(), rel=0.1)
