"""Gaussian latents under other likelihoods, against quadrature and a dense variational fit."""

from collections.abc import Callable

import numpy as np
import pytest
from harness import (
    MODELS,
    Array,
    fit,
    given_params,
    predict,
    run,
    score,
    write_arrays,
    write_model,
    write_table,
)
from scipy import optimize, special, stats

LogDensity = Callable[[Array, Array], Array]

NODES, WEIGHTS = special.roots_hermitenorm(60)
WEIGHTS = WEIGHTS / WEIGHTS.sum()

CURVE = """
dim N
data x[N]: real
data y[N]: {kind}
latent f ~ gp(rbf(1.5, 0.8))
output value[i in N] = f(x[i])
dist logistic(location, scale): real {{
    logpdf(v) = -2 * log(2 * cosh((v - location) / (2 * scale))) - log(scale)
}}
observe y[i] ~ {law}
"""

LIKELIHOODS: dict[str, tuple[str, list[float], LogDensity]] = {
    "poisson(exp(value[i] + 1))": ("count", [0, 4, 9], lambda y, f: stats.poisson.logpmf(y, np.exp(f + 1))),
    "bernoulli(sigmoid(2 * value[i]))": (
        "binary",
        [0, 1, 1],
        lambda y, f: special.log_expit((4 * y - 2) * f),
    ),
    "neg_binomial(exp(value[i]), 3)": (
        "count",
        [0, 7, 2],
        lambda y, f: stats.nbinom.logpmf(y, 3, 3 / (3 + np.exp(f))),
    ),
    "student_t(4, value[i], 0.7)": ("real", [0.2, 1.1, 0.4], lambda y, f: stats.t.logpdf(y, 4, f, 0.7)),
    "logistic(value[i], 0.5)": ("real", [-1, 2, 0.3], lambda y, f: stats.logistic.logpdf(y, f, 0.5)),
}


def best_gaussian(prior: Array, y: Array, log_density: LogDensity) -> tuple[float, Array, Array]:
    """The highest bound over all normal posteriors, with its means and sds."""
    size, root = len(y), np.linalg.cholesky(prior)

    def unpack(point: Array) -> tuple[Array, Array]:
        lower = np.zeros((size, size))
        lower[np.tril_indices(size)] = point[size:]
        return point[:size], lower

    def moments(point: Array) -> tuple[Array, Array]:
        mean, lower = unpack(point)
        return root @ mean, np.linalg.norm(root @ lower, axis=1)

    def loss(point: Array) -> float:
        (white, lower), (mean, sd) = unpack(point), moments(point)
        divergence = (white @ white + (lower**2).sum() - size) / 2 - np.log(np.abs(np.diag(lower))).sum()
        return float(divergence - (WEIGHTS @ log_density(y, mean + np.outer(NODES, sd))).sum())

    best = optimize.minimize(loss, np.r_[np.zeros(size), 0.5 * np.eye(size)[np.tril_indices(size)]])
    return -best.fun, *moments(best.x)


@pytest.mark.parametrize("law", LIKELIHOODS)
def test_the_bound_is_the_best_normal_one_and_lies_below_the_evidence(law: str) -> None:
    kind, values, log_density = LIKELIHOODS[law]
    x, y = np.array([0, 0.7, 2]), np.array(values)
    got = fit(write_model(CURVE.format(kind=kind, law=law)), write_table(x=x, y=y))
    prior = 1.5 * np.exp(-0.5 * (np.subtract.outer(x, x) / 0.8) ** 2)
    bound, mean, sd = best_gaussian(prior, y, log_density)
    white = np.stack(np.meshgrid(NODES, NODES, NODES), -1).reshape(-1, 3)
    weights = np.einsum("i,j,k->ijk", WEIGHTS, WEIGHTS, WEIGHTS).ravel()
    evidence = special.logsumexp(log_density(y, white @ np.linalg.cholesky(prior).T).sum(1), b=weights)
    assert got.info["objective"]["kind"] == "elbo"
    assert evidence - 0.15 < got.objective < evidence
    assert got.objective == pytest.approx(bound, abs=1e-3)
    assert got["value"] == pytest.approx(mean, abs=5e-3)
    assert got["value.sd"] == pytest.approx(sd, abs=5e-3)


def test_a_likelihood_of_a_square_leaves_its_dip() -> None:
    model = write_model(  # `x` alone would get quadrature
        "data y: real\nlatent x ~ normal(0, 3)\nlatent other ~ normal(0, 1)\nobserve y ~ normal(x^2, 0.1)"
    )
    got = fit(model, write_arrays(y=4.0))
    assert "sites" in got.info["plan"]
    assert (abs(got["x"]), got["x.sd"]) == pytest.approx((2, 0.025), rel=0.01)


def test_the_bound_is_the_evidence_where_the_posterior_is_normal() -> None:
    x, y = np.array([0, 0.7, 2, 2.1]), np.array([0.3, -1, 2, 1.5])
    text = CURVE.format(kind="real", law="disguised(value[i])")
    text += "dist disguised(m): real {\n logpdf(v) = -2 * abs(v - m)^2 - 0.5 * log(pi / 2)\n}\n"
    got = fit(write_model(text), write_table(x=x, y=y))
    covariance = 1.5 * np.exp(-0.5 * (np.subtract.outer(x, x) / 0.8) ** 2) + 0.25 * np.eye(4)
    assert "sites" in got.info["plan"]
    assert got.objective == pytest.approx(stats.multivariate_normal.logpdf(y, cov=covariance), abs=1e-6)


def grouped_counts(rows: int, groups: int) -> dict[str, Array]:
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=rows), np.arange(rows) % groups
    return {"x": x, "group": group, "y": rng.poisson(np.exp(3 + 0.4 * x + rng.normal(0, 0.8, groups)[group]))}


def test_a_mixed_model_reaches_the_exact_maximum_likelihood() -> None:
    data = grouped_counts(300, 30)
    got = fit("poisson_mixed_model", write_table(**data))
    levels = np.linspace(-4, 4, 1601)

    def loss(point: Array) -> float:
        log_rate = point[0] + point[1] * data["x"] + levels[:, None]
        each = (data["y"] * log_rate - np.exp(log_rate) - special.gammaln(data["y"] + 1)).reshape(-1, 10, 30)
        joint = each.sum(1) + stats.norm.logpdf(levels, 0, point[2])[:, None]
        return -float(special.logsumexp(joint, 0, b=levels[1] - levels[0]).sum())

    found = np.array([got["intercept"], got["slope"], got["spread"]])
    best = optimize.minimize(loss, found, method="L-BFGS-B")
    assert found == pytest.approx(best.x, abs=5e-3)
    assert got.objective == pytest.approx(-best.fun, abs=1e-3)


def test_missing_and_held_out_cells_are_left_out_and_scored() -> None:
    data = grouped_counts(120, 8)
    first = write_table(**{name: column[:100] for name, column in data.items()})
    rest = write_table(**{name: column[100:] for name, column in data.items()})
    short = fit("poisson_mixed_model", first)
    held = fit("poisson_mixed_model", write_table(**data), "--holdout", "Obs=100:120")
    gaps = fit("poisson_mixed_model", write_table(**data | {"y": np.r_[data["y"][:100], [np.nan] * 20]}))
    assert [held.objective, gaps.objective] == pytest.approx([short.objective] * 2, abs=1e-3)
    assert score(short, rest) == pytest.approx(held.info["holdout"]["value"], abs=0.05)
    short = given_params(short)
    new = predict(short, write_table(x=data["x"][100:], group=data["group"][100:]))
    level, sd = short["level"][data["group"][100:]], short["level.sd"][data["group"][100:]]
    rate = np.exp(short["intercept"] + short["slope"] * data["x"][100:] + level + sd**2 / 2)
    assert new["y"] == pytest.approx(rate, rel=1e-3)
    assert new["y.sd"] ** 2 == pytest.approx(rate + rate**2 * np.expm1(sd**2), rel=1e-3)


def test_a_classifier_finds_the_feature_that_matters() -> None:
    rng = np.random.default_rng(1)
    x = rng.uniform(-3, 3, (150, 2))
    truth = special.expit(4 * np.sin(1.5 * x[:, 0]))
    got = fit("gp_classifier", write_arrays(x=x, label=(rng.random(150) < truth).astype(int)))
    assert got["length"][1] > 3 * got["length"][0]
    assert np.abs(got["probability"] - truth).mean() < 0.1


def test_heavy_tails_ignore_outliers_in_any_units() -> None:
    rng = np.random.default_rng(2)
    x = np.linspace(0, 10, 80)
    y = np.sin(x) + rng.normal(0, 0.1, 80) + 8 * (np.arange(80) % 10 == 3)
    text = (MODELS / "gp_regression.tacit").read_text().replace("Grid = 200", "Grid = 80")
    model = write_model(text.replace("~ normal(", "~ student_t(3, ").replace("matern32", "rbf"))
    plain, scaled = fit(model, write_table(x=x, y=y)), fit(model, write_table(x=x, y=1e4 * y))
    assert np.abs(plain["curve"] - np.sin(x)).max() < 0.2
    assert scaled["curve"] / 1e4 == pytest.approx(plain["curve"], abs=5e-3)


def test_separate_problems_match_separate_fits() -> None:
    rng = np.random.default_rng(3)
    counts = rng.poisson(np.exp(rng.normal([0, 2, 4], [1, 0.5, 0.3], (25, 3)).T))
    model = write_model("""
        dim Gene, Sample
        data Y[Gene, Sample]: count
        param centre[Gene]: real
        param spread[Gene]: positive
        latent level[g in Gene, Sample] ~ normal(centre[g], spread[g])
        observe Y[g, s] ~ poisson(exp(level[g, s]))
    """)
    data = write_arrays(Y=counts)
    together, alone = fit(model, data), fit(model, data, "--take", "Gene=1:2")
    assert "one problem for each Gene" in run("explain", model, data).stdout
    assert together["objective"][1] == pytest.approx(alone.objective, abs=1e-3)
    assert together["level.sd"][1] == pytest.approx(alone["level.sd"][0], rel=0.01)


@pytest.mark.parametrize("law", ["student_t(1e4, {}, noise)", "normal({}, noise)"])
def test_a_few_latent_loadings_leave_zero(law: str) -> None:
    """There the predictors have no variance, and the loadings' own sd gains by falling."""
    rng = np.random.default_rng(0)
    table = np.outer(rng.normal(size=200), [8, -6, 12]) + 2 * rng.normal(size=(200, 3))
    model = f"""
        dim N, D
        data Y[N, D]: real
        param noise: positive
        param spread: positive
        latent u[N] ~ normal(0, 1)
        latent v[D] ~ normal(0, spread)
        observe Y[n, d] ~ {law.format("u[n] * v[d]")}
    """
    got = fit(write_model(model), write_arrays(Y=table))
    assert got["noise"] == pytest.approx(
        np.sqrt(np.linalg.eigvalsh(table.T @ table / 200)[:2].mean()), rel=0.02
    )
