"""Latent inputs of sampled functions, summed on a lattice, against quadrature and a simulated truth."""

from typing import Any

import numpy as np
import pytest
from dense import rbf
from harness import Array, fit, predict, run, score, write_arrays, write_model
from numpy.testing import assert_allclose
from scipy import special, stats

# The kernel has one feature, so the evidence is an integral over its weight, of one over each row.
LINE = """dim N
data y[N]: count
latent x[N] ~ {}
latent f ~ gp(linear(1))
observe y[n] ~ poisson(exp(2 + f(x[n])))
"""
TUNING = """dim N, D
data Y[N, D]: count
param baseline[D]: real
param variance: positive
param length: positive
latent x[N] ~ normal(0, 1)
latent tuning[D] ~ gp(rbf(variance, length))
output log_rate[n in N, d in D] = baseline[d] + tuning[d](x[n])
"""
POISSON = TUNING + "observe Y[n, d] ~ poisson(exp(log_rate[n, d]))\n"
DISPERSED = TUNING + "param size: positive\nobserve Y[n, d] ~ neg_binomial(exp(log_rate[n, d]), size)\n"


def line_posterior(y: Array, prior: Any) -> tuple[Array, Array, Array]:
    """Each weight's log joint density times the step; and at each weight, each row's first two moments."""
    weights = np.linspace(-2.5, 2.5, 501)
    x = prior.ppf((np.arange(800) + 0.5) / 800)
    logs = stats.poisson.logpmf(y[:, None], np.exp(2 + weights[:, None, None] * x))
    joint = (
        (special.logsumexp(logs, axis=2) - np.log(len(x))).sum(1) + stats.norm.logpdf(weights) + np.log(0.01)
    )
    shares = special.softmax(logs, axis=2)
    return joint, shares @ x, shares @ x**2


@pytest.mark.parametrize(
    ("law", "prior"),
    [("uniform(0, 1)", stats.uniform()), ("gamma(4, 8)", stats.gamma(4, scale=1 / 8))],
)
def test_the_bound_and_the_rows_are_those_of_quadrature(law: str, prior: Any) -> None:
    random = np.random.default_rng(0)
    y = random.poisson(np.exp(2 + 1.5 * prior.rvs(40, random_state=random)))
    fitted = fit(write_model(LINE.format(law)), write_arrays(y=y[:30]))
    assert "lattice" in fitted.info["plan"]
    joint, first, second = line_posterior(y[:30], prior)
    evidence, shares = special.logsumexp(joint), special.softmax(joint)
    assert evidence - 0.3 < fitted.objective < evidence + 0.03
    assert_allclose(fitted["x"], shares @ first, atol=0.01)
    assert_allclose(fitted["x.sd"], np.sqrt(shares @ second - (shares @ first) ** 2), rtol=0.05)

    new = write_arrays(y=y[30:])
    joint, first, _ = line_posterior(y, prior)
    assert score(fitted, new) == pytest.approx(special.logsumexp(joint) - evidence, abs=0.15)
    assert_allclose(predict(fitted, new)["x"][-10:], (special.softmax(joint) @ first)[30:], atol=0.02)


def tuning_curves(rows: int, baseline: float, seed: int) -> Array:
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    root = np.linalg.cholesky(rbf(0.7, 1.2, x, x) + 1e-8 * np.eye(rows))
    return np.asarray(baseline + root @ random.normal(size=(rows, 8)))


def test_a_weak_signal_is_kept_apart_from_dispersion() -> None:
    log_rate = tuning_curves(50, 2.5, seed=0)
    Y = np.random.default_rng(2).negative_binomial(5, 5 / (5 + np.exp(log_rate)))
    fitted = fit(write_model(DISPERSED), write_arrays(Y=Y))
    assert fitted["size"] == pytest.approx(5, rel=0.3)
    assert np.mean(np.abs(fitted["log_rate"] - log_rate) < 1.96 * fitted["log_rate.sd"]) > 0.88


def test_narrow_posteriors_get_more_nodes() -> None:
    log_rate = tuning_curves(30, 5, seed=3)
    fitted = fit(write_model(POISSON), write_arrays(Y=np.random.default_rng(4).poisson(np.exp(log_rate))))
    assert np.diff(fitted["x.nodes"])[0] < np.median(fitted["x.sd"]) / 0.5
    assert np.sqrt(np.mean((fitted["log_rate"] - log_rate) ** 2)) < np.exp(-2.5)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_skewed_prior_is_met_the_right_way_round(sign: int) -> None:
    random = np.random.default_rng(5)
    x = random.exponential(size=60)
    Y = random.poisson(np.exp(2.5 + np.outer(np.minimum(x, 3) - 1, random.uniform(0.2, 0.5, 6))))
    model = write_model(POISSON.replace("normal(0, 1)", "exponential(1)"))
    start = write_arrays(x=np.sort(x)[stats.rankdata(sign * x).astype(int) - 1])
    fitted = fit(model, write_arrays(Y=Y), f"--init=x={start}:x")
    assert stats.spearmanr(fitted["x"], x)[0] > 0.8


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("x[N] ~ normal(0, 1)", "x[N] ~ normal(0, length)", "its prior rests on unknowns"),
        ("(x[n])", "(x[n] + x[0])", "one term reads several of its positions"),
        ("output", "infer x by meanfield\noutput", "the model asks for another method"),
    ],
)
def test_explain_says_why_there_is_no_lattice(old: str, new: str, reason: str) -> None:
    data = write_arrays(Y=np.random.default_rng(0).poisson(5, (20, 3)))
    assert f"a lattice: {reason}" in run("explain", write_model(POISSON.replace(old, new)), data).stdout
