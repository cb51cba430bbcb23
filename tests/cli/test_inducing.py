"""Inducing points, against dense algebra."""

from pathlib import Path

import numpy as np
import pytest
from dense import draw, log_density, matern32, posterior, rbf, same
from harness import MODELS, Array, error_of, fit, predict, score, write_arrays, write_model

X = np.sort(np.random.default_rng(0).uniform(0, 10, 40))
Y = draw(matern32(1, 2, X, X) + 0.09 * np.eye(40))
NEW = np.array([-1, 3.3, 12])

REGRESSION = """
dim N
data x[N]: real
data y[N]: real
param variance: positive
param length: positive
param noise: positive
latent f ~ gp({kernel}(variance, length))
output curve[i in N] = f(x[i])
output rate[i in N] = exp(f(x[i]))
observe y[i] ~ normal(f(x[i]), noise)
{infer}
"""


def regression(infer: str, kernel: str = "matern32") -> Path:
    return write_model(REGRESSION.format(kernel=kernel, infer=infer))


def nystrom(z: Array, a: Array, b: Array) -> Array:
    return np.asarray(matern32(1, 2, a, z) @ np.linalg.solve(matern32(1, 2, z, z), matern32(1, 2, z, b)))


def test_bound_outputs_and_predictions_are_titsias_s() -> None:
    got = fit(regression("infer f by inducing(6)"), write_arrays(x=X, y=Y), variance=1, length=2, noise=0.3)
    z = got["f.inducing"]
    covariance = nystrom(z, X, X) + 0.09 * np.eye(40)
    assert got.info["objective"]["kind"] == "elbo"
    assert got.objective == pytest.approx(
        log_density(covariance, Y) - (1 - np.diag(nystrom(z, X, X))).sum() / 0.18
    )
    assert got.objective < log_density(matern32(1, 2, X, X) + 0.09 * np.eye(40), Y)
    mean, sd = posterior(covariance, Y, nystrom(z, X, X), 1)
    np.testing.assert_allclose([got["curve"], got["curve.sd"]], [mean, sd], atol=1e-6)
    np.testing.assert_allclose(got["rate"], np.exp(mean + sd**2 / 2), rtol=1e-5)
    new = predict(got, write_arrays(x=NEW))
    mean, sd = posterior(covariance, Y, nystrom(z, NEW, X), 1.09)
    np.testing.assert_allclose([new["y"], new["y.sd"]], [mean, sd], atol=1e-6)


def test_points_at_every_input_are_exact() -> None:
    data = write_arrays(x=X, y=Y)
    exact, got = fit(regression(""), data), fit(regression("infer f by inducing(50)"), data)
    assert "40 inducing points" in got.info["plan"]
    assert exact.objective - 1e-4 < got.objective < exact.objective + 1e-5
    np.testing.assert_allclose(got["curve.sd"], exact["curve.sd"], rtol=1e-2)
    again = write_arrays(x=X[:5], y=Y[:5] + 0.1)
    assert score(got, again) == pytest.approx(score(exact, again), abs=0.02)


def test_a_mean_shared_by_exact_functions() -> None:
    time, replicate = np.tile(np.arange(8.0), 4), np.repeat(np.arange(4), 8)
    levels = matern32(1, 2, time, time) + matern32(0.3, 4, time, time) * same(replicate, replicate)
    data = write_arrays(time=time, replicate=replicate, expression=draw(levels + 0.05 * np.eye(32)))
    text, exact = (MODELS / "hierarchical_gp.tacit").read_text(), fit("hierarchical_gp", data)
    assert fit(write_model(text + "infer g by inducing(8)\n"), data).objective == pytest.approx(
        exact.objective, abs=1e-3
    )
    assert fit(write_model(text + "infer g by inducing(3)\n"), data).objective < exact.objective


def test_counts() -> None:
    text = "dim N\ndata x[N]: real\ndata k[N]: count\nlatent f ~ gp(matern32(1, 2))\n"
    text += "output curve[i in N] = f(x[i])\nobserve k[i] ~ poisson(exp(f(x[i])))\ninfer f by {}\n"
    data = write_arrays(x=X, k=np.random.default_rng(1).poisson(np.exp(1 + Y)))
    full = fit(write_model(text.replace("infer f by {}", "")), data)
    every, few = (fit(write_model(text.format(f"inducing({count})")), data) for count in (40, 5))
    assert every.objective == pytest.approx(full.objective, abs=1e-3)
    assert few.objective < full.objective
    # At the best posterior, the weights' precision is I + features' diag(rate) features.
    z, mean, variance = few["f.inducing"], few["curve"], few["curve.sd"] ** 2
    noise = np.diag(np.exp(-mean - variance / 2))
    np.testing.assert_allclose(
        few["curve.sd"], posterior(nystrom(z, X, X) + noise, Y, nystrom(z, X, X), 1)[1], rtol=1e-3
    )


def test_many_inputs_get_inducing_points_unless_they_repeat() -> None:
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 6000)
    y, model = np.sin(x) + rng.normal(0, 0.1, 6000), regression("", "rbf")
    got = fit(model, write_arrays(x=x, y=y), variance=1, length=2, noise=0.1)
    assert "inducing points" in got.info["plan"]
    assert "6000 distinct inputs" in got.info["warnings"][0]
    assert np.abs(got["curve"] - np.sin(x)).max() < 0.03
    np.testing.assert_allclose(predict(got, write_arrays(x=X))["y"], np.sin(X), atol=0.03)
    repeated = fit(model, write_arrays(x=x.round(), y=y), variance=1, length=2, noise=0.1)
    assert repeated.info["objective"]["kind"] == "log_likelihood"


def test_points_grow_until_a_rough_function_is_exact() -> None:
    x = np.random.default_rng(0).uniform(0, 70, 400)
    covariance = rbf(1, 0.6, x, x) + 0.04 * np.eye(400)
    y, new = draw(covariance), np.arange(5.0, 65, 7)
    data, held = write_arrays(x=x, y=y), {"variance": 1, "length": 0.6, "noise": 0.2}
    got = fit(regression("infer f by inducing", "rbf"), data, **held)
    assert 0 <= log_density(covariance, y) - got.objective < 2
    assert len(got["f.inducing"]) < 400
    mean, sd = posterior(covariance, y, rbf(1, 0.6, new, x), 1.04)
    guess = predict(got, write_arrays(x=new))
    np.testing.assert_allclose([guess["y"], guess["y.sd"]], [mean, sd], atol=0.01)
    assert f"through {len(got['f.inducing'])} inducing" in guess.info["plan"]
    few = fit(regression("infer f by inducing(64)", "rbf"), data, **held)
    assert len(few["f.inducing"]) == 64
    assert few.objective < got.objective - 100


def test_a_wiggle_is_not_taken_for_noise() -> None:
    """Few points fit a long length, at which they miss nothing of the prior. Only the residuals tell."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 60, 500)
    truth = np.sin(x / 9) + 0.5 * np.sin(5 * x)
    data = write_arrays(x=x, y=truth + rng.normal(0, 0.1, 500))
    exact = fit(regression("", "rbf"), data, "--init=length=0.4")
    got = fit(regression("infer f by inducing", "rbf"), data)
    assert got.objective == pytest.approx(exact.objective, abs=1)
    assert np.std(got["curve"] - truth) < 0.08


@pytest.mark.parametrize(("kernel", "rule"), [("matern32", "Kalman"), ("rbf", "f through")])
def test_a_function_whose_noise_is_another(kernel: str, rule: str) -> None:
    x = np.arange(160) / 8
    prior, sd = {"matern32": matern32, "rbf": rbf}[kernel](4, 0.9, x, x), 0.3 * np.exp(np.sin(x / 3))
    y = draw(prior + np.diag(sd**2))
    text = regression("latent h ~ gp(rbf(0.5, 5))", kernel).read_text()
    model = write_model(text.replace("f(x[i]), noise)", "f(x[i]), noise * exp(h(x[i])))"))
    got = fit(model, write_arrays(x=x, y=y), variance=4, length=0.9, noise=0.3)
    assert rule in got.info["plan"]
    mean, spread = posterior(prior + np.diag(sd**2), y, prior, 4)
    assert np.abs((got["curve"] - mean) / spread).max() < 0.5
    np.testing.assert_allclose(got["curve.sd"], spread, rtol=0.3)
    assert 0 < log_density(prior + np.diag(sd**2), y) - got.objective < 15


def test_vector_inputs_move() -> None:
    x = np.random.default_rng(0).normal(size=(60, 2))
    kernel = rbf(1, 1.5, x[:, 0], x[:, 0]) * rbf(1, 1.5, x[:, 1], x[:, 1]) + 0.04 * np.eye(60)
    model = write_model(
        regression("infer f by inducing(20)", "rbf").read_text().replace("x[N]:", "x[N, P]:") + "dim P"
    )
    got = fit(model, write_arrays(x=x, y=draw(kernel)), variance=1, length=1.5, noise=0.2)
    assert 0 < log_density(kernel, draw(kernel)) - got.objective < 1.5


@pytest.mark.parametrize(
    ("infer", "message"),
    [
        ("infer f by induction(5)", "`induction` is not a method"),
        ("infer f by inducing(2.5)", "whole number"),
    ],
)
def test_bad_methods(infer: str, message: str) -> None:
    error = error_of("fit", regression(infer), write_arrays(x=X, y=Y))
    assert message in error
    assert ":12:" in error


def test_a_multivariate_normal_with_gaps() -> None:
    model = write_model("""
        dim N, D
        data x[N]: real
        data y[N, D]: real
        param spread[D, D]: covariance
        latent f[D] ~ gp(matern32(1, 2))
        observe y[i] ~ multi_normal([f[d](x[i]) for d in D], spread)
        infer f by inducing(6)
    """)
    spread = np.array([[0.2, 0.1], [0.1, 0.3]])
    y = np.c_[Y, Y[::-1]]
    y[[3, 7, 7, 20], [0, 0, 1, 1]] = np.nan
    got = fit(model, write_arrays(x=X, y=y), spread=spread)
    seen = np.ix_(*[~np.isnan(y.ravel())] * 2)
    smooth = nystrom(got["f.inducing"], X, X)
    noise, kept, lost = (
        np.kron(a, b)[seen]
        for a, b in [(np.eye(40), spread), (smooth, np.eye(2)), (matern32(1, 2, X, X) - smooth, np.eye(2))]
    )
    bound = log_density(kept + noise, y[~np.isnan(y)]) - np.trace(np.linalg.solve(noise, lost)) / 2
    assert got.objective == pytest.approx(bound)
