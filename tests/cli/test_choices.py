"""`if` between distributions, against the wording with `if` in the arguments, SciPy and enumeration."""

import numpy as np
import pytest
from harness import fit, predict, run, simulate, write_arrays, write_model
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from scipy.special import logsumexp

RANDOM = np.random.default_rng(0)
Y = np.cumsum(RANDOM.normal(size=40)) / 2 + RANDOM.normal(size=40) / 2
FLAG = (RANDOM.random(40) < 0.4).astype(float)
HEAD = "dim T\ndata y[T]: real\n"
FLAGGED = HEAD + "data flag[T]: binary\n"
SERIES = HEAD + "param a: real\nparam s: positive\nobserve y[t] ~ normal(x[t], 0.5)\n"
HIDDEN = (
    HEAD
    + """dim K = 2
param start[K]: simplex
param move[K, K]: simplex
param level[K]: real
observe y[t] ~ normal(level[z[t]], 1)
"""
)
INSIDE = "latent x[t in T] ~ normal(if t == 0 then 0 else a * x[t - 1], if t == 0 then 1 else s)"
TWINS = {
    "series": (SERIES, "latent x[t in T] ~ if t == 0 then normal(0, 1) else normal(a * x[t - 1], s)", INSIDE),
    "function": (
        SERIES,
        "fn step(t) = if t == 0 then normal(0, 1) else normal(a * x[t - 1], s)\nlatent x[t in T] ~ step(t)",
        INSIDE,
    ),
    "let": (
        HEAD + "param m: real\nparam s: positive\n",
        "let d[t in T] = if t == 0 then normal(m, 1) else normal(y[t - 1], s)\nobserve y[t] ~ d[t]",
        "observe y[t] ~ normal(if t == 0 then m else y[t - 1], if t == 0 then 1 else s)",
    ),
    "nested": (
        SERIES,
        "latent x[t in T] ~ if t == 0 then normal(0, s) else if t == 1 then normal(x[t - 1], s)\n"
        "    else normal(a * x[t - 2], s)",
        "latent x[t in T] ~ normal(if t == 0 then 0 else if t == 1 then x[t - 1] else a * x[t - 2], s)",
    ),
    "chain": (
        HIDDEN,
        "latent z[t in T] ~ if t == 0 then categorical(start) else categorical(move[z[t - 1]])",
        "latent z[t in T] ~ categorical(if t == 0 then start else move[z[t - 1]])",
    ),
    "list": (
        HIDDEN.replace("param start[K]: simplex\n", ""),
        "latent z[t in T] ~ if t == 0 then categorical([1, 2]) else categorical(move[z[t - 1]])",
        "latent z[t in T] ~ categorical(if t == 0 then [1, 2] else move[z[t - 1]])",
    ),
    "guide": (
        HEAD + "latent x[T] ~ normal(0, 2)\nobserve y[t] ~ normal(x[t], 1)\nparam w: real\n",
        "guide x[t] ~ if t == 0 then normal(0, 1) else normal(w * y[t - 1], 0.5)",
        "guide x[t] ~ normal(if t == 0 then 0 else w * y[t - 1], if t == 0 then 1 else 0.5)",
    ),
}


@pytest.mark.parametrize("name", TWINS)
def test_one_dist_on_both_sides_is_the_wording_with_if_in_the_arguments(name: str) -> None:
    head, *wordings = TWINS[name]
    outside, inside = (fit(write_model(f"{head}{line}\n"), write_arrays(y=Y)) for line in wordings)
    assert_array_equal(outside.trace, inside.trace)
    for key, value in inside.values.items():
        assert_array_equal(outside[key], value)


def test_a_side_not_taken_gives_neither_value_nor_gradient() -> None:
    y = np.where(FLAG, np.exp(Y / 2), Y - 10)
    model = write_model(
        FLAGGED
        + """param m: real
param rate: positive
observe y[t] ~ if flag[t] then exponential(rate * sqrt(y[t]) / sqrt(y[t])) else normal(m, 2)
"""
    )
    fitted = fit(model, write_arrays(y=y, flag=FLAG))
    waits, others = y[FLAG == 1], y[FLAG == 0]
    assert_allclose([fitted["rate"], fitted["m"]], [1 / waits.mean(), others.mean()], rtol=1e-3)
    best = (
        stats.expon(scale=waits.mean()).logpdf(waits).sum()
        + stats.norm(others.mean(), 2).logpdf(others).sum()
    )
    assert fitted.objective == pytest.approx(best, abs=1e-4)


def test_a_discrete_latent_chooses_between_supports() -> None:
    y = np.r_[RANDOM.normal(1, 0.5, 60), RANDOM.uniform(-6, 0, 15)]
    model = write_model(
        HEAD
        + """param p: probability
param m: real
latent stray[T] ~ bernoulli(p)
observe y[t] ~ if stray[t] then uniform(-6, 0) else normal(m, 0.5)
"""
    )

    def sides(p: float, m: float) -> list[np.ndarray[tuple[int], np.dtype[np.float64]]]:
        return [np.log(p) + stats.uniform(-6, 6).logpdf(y), np.log1p(-p) + stats.norm(m, 0.5).logpdf(y)]

    fitted = fit(model, write_arrays(y=y))
    best = optimize.minimize(lambda x: -logsumexp(sides(*x), axis=0).sum(), [0.2, 1], method="Nelder-Mead")
    assert fitted.objective == pytest.approx(-best.fun, abs=1e-3)
    assert_allclose([fitted["p"], fitted["m"]], best.x, atol=3e-3)


def test_entries_are_chosen_and_predicted() -> None:
    model = write_model(
        FLAGGED
        + """param m: real
let d[t in T] = if flag[t] then student_t(4, m, 2) else if t < 9 then laplace(0, 1) else normal(m + 1, 1)
observe y[t] ~ d[t]
output density[t in T] = logpdf(d[t], 0.5)
"""
    )
    fitted = fit(model, write_arrays(y=Y, flag=FLAG))
    m = fitted["m"]
    light = np.where(np.arange(40) < 9, stats.laplace.logpdf(0.5), stats.norm(m + 1).logpdf(0.5))
    assert_allclose(fitted["density"], np.where(FLAG, stats.t(4, m, 2).logpdf(0.5), light))
    assert_allclose(predict(fitted, write_arrays(flag=[1, 0]))["y"], [m, m + 1])


def test_a_prior_of_params_and_a_condition_over_a_whole_axis() -> None:
    model = write_model(
        FLAGGED + "param m[T]: real ~ if flag then cauchy(0, 3) else normal(0, 1)\nobserve y ~ normal(m, 1)\n"
    )
    fitted = fit(model, write_arrays(y=Y, flag=FLAG))
    m = fitted["m"]
    prior = np.where(FLAG, stats.cauchy(0, 3).logpdf(m), stats.norm.logpdf(m))
    assert fitted.objective == pytest.approx((prior + stats.norm(m).logpdf(Y)).sum())
    assert_allclose(m[FLAG == 0], Y[FLAG == 0] / 2, atol=1e-2)


VECTOR = """dim T
dim D = 2
data y[T, D]: real
let A[i in D, j in D] = [[0.8, 0.3], [-0.2, 0.7]][i, j]
let Q[i in D, j in D] = if i == j then 0.5 else 0.2
latent x[t in T, D] ~ if t == 0 then normal([1, -1], 2) else multi_normal(dot(A, x[t - 1]), Q)
observe y[t, d] ~ normal(x[t, d], 0.3)
"""


def test_normals_beside_a_multivariate_normal_stay_exact_and_independent() -> None:
    step = np.kron(np.eye(4, k=-1), [[0.8, 0.3], [-0.2, 0.7]])
    noise = np.kron(np.eye(4), [[0.5, 0.2], [0.2, 0.5]])
    noise[:2, :2] = 4 * np.eye(2)
    spread = np.linalg.inv(np.eye(8) - step)
    mean, covariance = spread[:, :2] @ [1, -1], spread @ noise @ spread.T
    fitted = fit(write_model(VECTOR), write_arrays(y=Y[:8].reshape(4, 2)))
    marginal = stats.multivariate_normal(mean, covariance + 0.09 * np.eye(8))
    assert fitted.objective == pytest.approx(marginal.logpdf(Y[:8]))
    drawn = simulate(write_model(VECTOR), "--draws", 20_000, T=4)["x"].reshape(-1, 8)
    assert_allclose(drawn.mean(axis=0), mean, atol=0.06)
    assert_allclose(np.cov(drawn.T), covariance, atol=0.15)


@pytest.mark.parametrize("wait", ["exponential(2)", "gompertz(2, 0)"])  # the second has no `draw`
def test_each_cell_is_simulated_from_its_own_side(wait: str) -> None:
    model = write_model(HEAD + f"observe y[t] ~ if t == 0 then laplace(-3, 1) else {wait}\n")
    drawn = simulate(model, "--draws", 4000, T=2)["y"]
    assert stats.kstest(drawn[:, 0], stats.laplace(-3).cdf).pvalue > 1e-3
    assert stats.kstest(drawn[:, 1], stats.expon(scale=0.5).cdf).pvalue > 1e-3


def test_a_guide_of_two_dists_reaches_the_evidence() -> None:
    model = write_model(
        FLAGGED
        + """latent x[T] ~ normal(0, 1)
observe y[t] ~ normal(x[t], 1)
guide x[t] ~ if flag[t] then student_t(1e4, y[t] / 2, sqrt(0.5)) else normal(y[t] / 2, sqrt(0.5))
"""
    )
    evidence = stats.norm(0, np.sqrt(2)).logpdf(Y).sum()
    assert fit(model, write_arrays(y=Y, flag=FLAG)).objective == pytest.approx(evidence, abs=0.2)


def test_it_is_typeset_as_cases() -> None:
    cases = run("tex", write_model(SERIES + TWINS["series"][1])).stdout.split(r"\begin{cases}")[1]
    assert cases.split(r"\end{cases}")[0].count("normal") == 2
