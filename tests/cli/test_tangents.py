"""Heavy tails under tangents, against the bound written out in dense algebra."""

import numpy as np
import pytest
from harness import Array, fit, run, simulate, write_arrays, write_model
from scipy import optimize, special, stats

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 14))
Y = 2 * X[:, 0] - X[:, 1] + RANDOM.normal(size=40)
REGRESSION = """
    dim N, P
    data X[N, P]: real
    data y[N]: real
    latent b[P] ~ {}
    observe y[i] ~ normal(dot(X[i], b), 1)
"""


def laplace_height(precision: Array) -> Array:
    return np.asarray(-0.5 / (0.3**2 * precision) - np.log(0.6))


def student_height(precision: Array) -> Array:
    weight = precision * 3 * 0.3**2 / 4
    return np.asarray(stats.t(3, scale=0.3).logpdf(0) - 2 * (weight - np.log(weight) - 1))


@pytest.mark.parametrize("prior", ["laplace(0, 0.3)", "student_t(3, 0, 0.3)"])
def test_a_sparse_prior_gets_the_best_of_its_normal_bounds(prior: str) -> None:
    height = laplace_height if "laplace" in prior else student_height

    def bound(logs: Array) -> float:
        evidence = stats.multivariate_normal(cov=X * np.exp(-logs) @ X.T + np.eye(40)).logpdf(Y)
        return float(evidence + (height(np.exp(logs)) + (np.log(2 * np.pi) - logs) / 2).sum())

    best = optimize.minimize(lambda logs: -bound(logs), np.full(14, 2.0))
    covariance = np.linalg.inv(X.T @ X + np.diag(np.exp(best.x)))
    got = fit(write_model(REGRESSION.format(prior)), write_arrays(X=X, y=Y), "--infer=approximate")
    assert "tangents" in got.info["plan"]
    assert got.objective == pytest.approx(-best.fun, abs=2e-3)
    np.testing.assert_allclose(got["b"], covariance @ X.T @ Y, atol=3e-3)
    np.testing.assert_allclose(got["b.sd"], np.sqrt(np.diag(covariance)), rtol=0.01)


def test_sds_take_the_information_of_the_likelihood() -> None:
    """Student's t has (df + 1) / (df + 3) of the mean precision of its tangents."""
    weights, priors = np.ones(40), np.ones(14)
    for _ in range(500):
        covariance = np.linalg.inv(X.T * weights @ X + np.diag(priors))
        mean = covariance @ X.T @ (weights * Y)
        weights = 4 / (3 + (Y - X @ mean) ** 2 + (X @ covariance * X).sum(1))
        priors = 1 / (0.3 * np.sqrt(mean**2 + np.diag(covariance)))
    model = REGRESSION.format("laplace(0, 0.3)").replace("normal(dot", "student_t(3, dot")
    got = fit(write_model(model), write_arrays(X=X, y=Y), "--infer=approximate")
    assert "tangents" in got.info["plan"]
    np.testing.assert_allclose(got["b"], mean, atol=3e-3)
    softer = np.linalg.inv(X.T * (4 / 6 * weights) @ X + np.diag(priors))
    np.testing.assert_allclose(got["b.sd"], np.sqrt(np.diag(softer)), rtol=0.01)


def test_the_bound_lies_a_little_below_the_evidence() -> None:
    y = np.r_[np.random.default_rng(1).normal(size=19), 9]
    model = "dim N\ndata y[N]: real\nlatent x[N] ~ student_t(4, 0, 1)\nobserve y ~ normal(x, 0.3)"
    got = fit(write_model(model), write_arrays(y=y))
    grid = np.linspace(-15, 15, 3001)
    joint = stats.t(4).logpdf(grid) + stats.norm(grid, 0.3).logpdf(y[:, None]) + np.log(0.01)
    assert 0 < special.logsumexp(joint, axis=1).sum() - got.objective < 0.5
    np.testing.assert_allclose(got["x"], special.softmax(joint, axis=1) @ grid, atol=0.02)


@pytest.mark.parametrize("wildest", [10, -9999, 1e7])
def test_a_factorisation_ignores_wild_cells(wildest: float) -> None:
    rng = np.random.default_rng(2)
    signal = rng.normal(size=(60, 2)) @ rng.normal(size=(2, 20))
    wild = rng.random(signal.shape) < 0.03
    table = signal + 0.2 * rng.normal(size=signal.shape) + 10 * wild * rng.normal(size=signal.shape)
    table[3, 4] = wildest
    model = """
        dim N, D
        dim K = 2
        data Y[N, D]: real
        param noise: positive
        latent u[N, K] ~ normal(0, 1)
        latent v[D, K] ~ normal(0, 1)
        output signal[n in N, d in D] = dot(u[n], v[d])
        observe Y ~ student_t(3, signal, noise)
    """
    got = fit(write_model(model), write_arrays(Y=table))
    assert "tangents" in got.info["plan"]
    assert np.sqrt(np.mean((got["signal"] - signal) ** 2)) < 0.12


def test_tangents_are_not_kept_beside_sampling() -> None:
    model = REGRESSION.format("laplace(0, 0.3)").replace(
        "b), 1)", "b), s[i])\nlatent s[N] ~ log_normal(0, 1)"
    )
    assert "tangents" not in run("explain", write_model(model), write_arrays(X=X, y=Y)).stdout


def test_a_robust_walk_is_drawn_from_its_posterior() -> None:
    y = np.r_[np.zeros(20), np.full(20, 5)] + 0.3 * np.random.default_rng(3).normal(size=40)
    model = """
        dim T
        data y[T]: real
        latent x[t in T] ~ student_t(2, if t == 0 then 0 else x[t - 1], 0.1)
        observe y ~ laplace(x, 0.3)
    """
    got = fit(write_model(model), write_arrays(y=y))
    assert "tangents" in got.info["plan"]
    assert got["x"][20] - got["x"][19] > 4
    drawn = simulate(got.path, "--posterior", "--draws", 2000)["x"]
    np.testing.assert_allclose((drawn.mean(0) - got["x"]) / got["x.sd"], 0, atol=0.1)
    np.testing.assert_allclose(drawn.std(0), got["x.sd"], rtol=0.07)
