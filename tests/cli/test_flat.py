"""Types and flat priors on latents, and quadratic factors, against dense algebra."""

import json
from typing import Any

import numpy as np
import pytest
from dense import matern32, rbf
from harness import Array, Fit, error_of, fit, predict, run, simulate, write_arrays, write_model
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from scipy.linalg import block_diag

LOG_2PI = np.log(2 * np.pi)
LINE = "dim N, P\ndata X[N, P]: real\ndata y[N]: real\n{}\nobserve y[i] ~ normal(dot(X[i], b), {})\n"


def integral(rows: Array, targets: Array) -> tuple[float, Array, Array]:
    """The log of the integral of exp(-|rows z - targets|^2 / 2), and the mean and covariance of z."""
    mean = np.linalg.lstsq(rows, targets, rcond=None)[0]
    precision, residual = rows.T @ rows, rows @ mean - targets
    log = (len(mean) * LOG_2PI - np.linalg.slogdet(precision)[1] - residual @ residual) / 2
    return log, mean, np.linalg.inv(precision)


def assert_posterior(fitted: Fit, names: list[str], mean: Array, covariance: Array) -> None:
    assert_allclose(np.concatenate([fitted[name].ravel() for name in names]), mean, rtol=1e-6, atol=1e-7)
    sds = np.concatenate([fitted[f"{name}.sd"].ravel() for name in names])
    assert_allclose(sds, np.sqrt(np.diag(covariance)), rtol=1e-6)


def assert_draws(fitted: Fit, names: list[str], mean: Array, covariance: Array) -> None:
    count = 2000
    drawn = simulate(fitted.path, "--posterior", "--draws", count)
    cells = np.hstack([drawn[name].reshape(count, -1) for name in names])
    white = np.linalg.solve(np.linalg.cholesky(covariance), (cells - mean).T)
    assert np.abs(white.mean(1)).max() < 4.5 / np.sqrt(count)
    assert np.abs(np.cov(white) - np.eye(len(mean))).max() < 6.5 / np.sqrt(count)


def regression(rows: int = 40) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    design = np.c_[np.ones(rows), rng.normal(size=(rows, 3)) * [1, 100, 0.01]]
    return design, design @ [5000, 3, 0.2, 70] + 2 * rng.normal(size=rows)


@pytest.mark.parametrize(
    "prior", ["latent b[P]: real", "dist level(): real { logpdf(v) = 0 }\nlatent b[P] ~ level()"]
)
def test_flat_weights_give_least_squares_and_restricted_likelihood(prior: str) -> None:
    design, y = regression()
    fitted = fit(write_model(LINE.format(f"{prior}\nparam s: positive", "s")), write_arrays(X=design, y=y))
    s = np.sqrt(np.linalg.lstsq(design, y, rcond=None)[1][0] / (40 - 4))
    assert_allclose(fitted["s"], s, rtol=1e-5)
    held = fit(write_model(LINE.format(prior, 2)), write_arrays(X=design, y=y))
    log, mean, covariance = integral(design / 2, y / 2)
    assert_allclose(held.objective, log - 40 * (np.log(2) + LOG_2PI / 2), atol=1e-7)
    assert_posterior(held, ["b"], mean, covariance)
    assert_draws(held, ["b"], mean, covariance)
    new = predict(held, write_arrays(X=3 * design[:2]))
    assert_allclose(new["y.sd"] ** 2, 4 + 9 * np.diag(design[:2] @ covariance @ design[:2].T), rtol=1e-6)


def test_a_flat_scale_gives_a_student_t() -> None:
    design, y = regression()
    text = LINE.format("latent b[P]: real\nlatent s: positive", "s")
    fitted = fit(write_model(text), write_arrays(X=design, y=y))
    squares = np.linalg.lstsq(design, y, rcond=None)[1][0]
    assert_allclose(fitted["b.sd"] ** 2, squares / 33 * np.diag(np.linalg.inv(design.T @ design)), rtol=0.01)


@pytest.mark.parametrize(("kernel", "count"), [("rbf", 30), ("matern32", 600)])
def test_a_flat_mean_beside_a_function(kernel: str, count: int) -> None:
    x = np.arange(count) / 3
    y = 1000 + np.sin(x) + 0.3 * np.random.default_rng(0).normal(size=count)
    model = write_model(
        f"dim N\ndata x[N]: real\ndata y[N]: real\nlatent m: real\nlatent f ~ gp({kernel}(1, 2))\n"
        "observe y[i] ~ normal(m + f(x[i]), 0.3)\n"
    )
    data = write_arrays(x=x, y=y)
    fitted = fit(model, data)
    root = np.linalg.cholesky({"rbf": rbf, "matern32": matern32}[kernel](1, 2, x, x) + 0.09 * np.eye(count))
    log, mean, covariance = integral(np.linalg.solve(root, np.ones((count, 1))), np.linalg.solve(root, y))
    assert_allclose(fitted.objective, log - np.log(np.diag(root)).sum() - count * LOG_2PI / 2, atol=0.01)
    assert_allclose([fitted["m"], fitted["m.sd"]], [mean[0], np.sqrt(covariance[0, 0])], atol=2e-3)
    assert ("Kalman smoothing" in fitted.info["plan"]) == (count > 500)
    drawn = simulate(fitted.path, "--posterior", "--draws", 400)["m"]
    assert stats.kstest((drawn - mean[0]) / np.sqrt(covariance[0, 0]), "norm").statistic < 0.2


def test_a_chain_with_a_diffuse_start() -> None:
    y = 500 + np.random.default_rng(0).normal(size=20).cumsum()
    model = write_model(
        "dim T\ndata y[T]: real\nlatent x[t in T] ~ if t == 0 then flat() else normal(x[t - 1], 1)\n"
        "observe y ~ normal(x, 1)\n"
    )
    fitted = fit(model, write_arrays(y=y))
    log, mean, covariance = integral(np.r_[np.eye(20), np.diff(np.eye(20), axis=0)], np.r_[y, np.zeros(19)])
    assert_allclose(fitted.objective, log - 39 * LOG_2PI / 2, atol=1e-8)
    assert_posterior(fitted, ["x"], mean, covariance)
    assert_draws(fitted, ["x"], mean, covariance)


def test_flat_weights_under_sites() -> None:
    rng = np.random.default_rng(0)
    design = np.c_[np.ones(400), rng.normal(size=(400, 14))]
    y = rng.poisson(np.exp(3 + design[:, 1] / 3))
    text = LINE.format("latent b[P]: real", 1).replace(
        "normal(dot(X[i], b), 1)", "poisson(exp(dot(X[i], b)))"
    )
    fitted = fit(write_model(text), write_arrays(X=design, y=y))
    rates = np.exp(design @ fitted["b"])
    covariance = np.linalg.inv(design.T @ (rates[:, None] * design))
    assert np.abs(covariance @ design.T @ (y - rates) / fitted["b.sd"]).max() < 0.1
    assert_allclose(fitted["b.sd"], np.sqrt(np.diag(covariance)), rtol=0.01)


AREAS = """dim Area = 81
dim Edge
data left[Edge]: Area
data right[Edge]: Area
data y[Area]: real
latent level: real
latent own[Area] ~ normal(0, 0.4)
latent phi[Area]: real
factor smooth[e in Edge] = -0.5 * (phi[left[e]] - phi[right[e]])^2
observe y[i] ~ normal(level + own[i] + 2 * phi[i], 0.5)
"""


def lattice(side: int) -> dict[str, Array]:
    rng = np.random.default_rng(0)
    cells = rng.permutation(side * side).reshape(side, side)
    return {
        "left": np.r_[cells[1:].ravel(), cells[:, 1:].ravel()],
        "right": np.r_[cells[:-1].ravel(), cells[:, :-1].ravel()],
        "y": 30 + rng.normal(size=side * side),
    }


@pytest.mark.parametrize("side", [4, 9])
@pytest.mark.parametrize("trend", [False, True])
def test_an_intrinsic_autoregression(side: int, trend: bool) -> None:
    data, n = lattice(side), side * side
    text = AREAS + "factor centred = -0.5 * ((sum(phi) - 1) / 0.01)^2\n"
    text += trend * "factor tilted = -0.5 * sum(i * phi[i] for i in Area)^2\n"
    fitted = fit(write_model(text), write_arrays(**data), Area=n)
    eye = np.eye(n)
    on_phi = np.r_[eye[data["left"]] - eye[data["right"]], [np.full(n, 100), trend * np.arange(n)]]
    priors = np.c_[np.zeros(n + len(on_phi)), block_diag(eye / 0.4, on_phi)]
    rows = np.r_[np.c_[np.ones(n), eye, 2 * eye] / 0.5, priors]
    log, mean, covariance = integral(rows, np.r_[data["y"] / 0.5, np.zeros(len(priors) - 2), 100, 0])
    assert_allclose(fitted.objective, log - n * (LOG_2PI + np.log(0.4 * 0.5)), atol=1e-6)
    assert_posterior(fitted, ["level", "own", "phi"], mean, covariance)
    assert_draws(fitted, ["level", "own", "phi"], mean, covariance)


def test_the_gradient_under_a_constraint() -> None:
    text = (
        AREAS.replace("2 * phi", "weight * phi")
        + "param weight: positive\nfactor centred = -50 * sum(phi)^2\n"
    )
    data = lattice(9)
    data["y"][data["left"][:36]] += 3
    model, path = write_model(text), write_arrays(**data)
    best = fit(model, path)
    below, above = (fit(model, path, weight=best["weight"] * share).objective for share in (0.999, 1.001))
    assert max(below, above) < best.objective
    assert abs(above - below) < 0.1 * (best.objective - above)


def test_a_constraint_leaves_the_factorisation_sparse() -> None:
    model = write_model(AREAS + "factor centred = -50 * sum(phi)^2\n")
    explained = run("explain", model, write_arrays(**lattice(50)), "--set=Area=2500", "--json").stdout
    assert json.loads(explained)["flops"] < 2500**3 / 100


def test_an_improper_posterior_names_its_latents() -> None:
    design, y = regression()
    design[:, 3] = 0.1 * design[:, 0] - design[:, 1] / 3
    text = LINE.format("latent b[P]: real\nlatent s ~ half_normal(5)", "s")
    message = error_of("fit", write_model(text), write_arrays(X=design, y=y), "-o", "out")
    assert "improper" in message
    assert "of b[0], b[1], b[3]\n" in message
    message = error_of("fit", write_model(AREAS), write_arrays(**lattice(9)), "-o", "out")
    assert "level" in message
    assert "phi[0]" in message
    groups = "dim N\ndim G = 3\ndata y[N, G]: real\nlatent m[G]: real\nobserve y[i, g] ~ normal(m[g], 1)\n"
    table = np.c_[y, np.full(40, np.nan), y]
    assert "determines m[1]\n" in error_of("fit", write_model(groups), write_arrays(y=table), "-o", "out")
    unused = write_model(LINE.format("latent b[P] ~ normal(0, 1)\nlatent spare: real", 1))
    assert "determines spare\n" in error_of("fit", unused, write_arrays(X=design, y=y), "-o", "out")


@pytest.mark.parametrize(
    ("declared", "prior", "low", "high"),
    [
        ("positive ~ cauchy(0, 5)", stats.halfcauchy(0, 5), 0, 60),
        ("positive ~ normal(-1, 2)", stats.truncnorm(0.5, np.inf, -1, 2), 0, 60),
        ("interval(1, 3) ~ gamma(2, 1)", None, 1, 3),
        ("interval(1, inf) ~ exponential(2)", stats.expon(1, 0.5), 1, 60),
        ("interval(-inf, 1) ~ normal(0, 2)", stats.truncnorm(-np.inf, 0.5, 0, 2), -60, 1),
        ("real ~ truncated(normal(0, 2), -1, 3)", stats.truncnorm(-0.5, 1.5, 0, 2), -1, 3),
        ("real ~ pareto(1, 3)", stats.pareto(3), 1, 60),
        ("interval(1, 3)", stats.uniform(1, 2), 1, 3),
    ],
)
def test_a_type_cuts_a_latents_prior(declared: str, prior: Any, low: float, high: float) -> None:
    y = np.array([0.5, 2.5, 1.2])
    model = write_model(f"dim N\ndata y[N]: real\nlatent m: {declared}\nobserve y ~ normal(m, 2)\n")
    fitted = fit(model, write_arrays(y=y))
    grid = np.linspace(low, high, 20001)
    density = prior.pdf(grid) if prior else stats.gamma(2).pdf(grid) / np.diff(stats.gamma(2).cdf([1, 3]))
    joint = density * stats.norm(grid[:, None], 2).pdf(y).prod(1)
    evidence = integrate.trapezoid(joint, grid)
    assert_allclose(fitted.objective, np.log(evidence), atol=0.01)
    assert_allclose(fitted["m"], integrate.trapezoid(grid * joint, grid) / evidence, atol=0.01)
    if prior:
        assert stats.kstest(simulate(model, "--draws", 500, N=1)["m"], prior.cdf).pvalue > 1e-3


def test_an_ordered_latent() -> None:
    rng = np.random.default_rng(0)
    y = rng.normal(size=(50, 3)) + np.array([-2, 0, 3])
    model = write_model(
        "dim N\ndim K = 3\ndata y[N, K]: real\nlatent m[K]: ordered ~ normal(0, 5)\n"
        "observe y[i, k] ~ normal(m[k], 1)\n"
    )
    fitted = fit(model, write_arrays(y=y))
    assert_allclose(fitted["m"], y.mean(0), atol=0.03)
    assert_allclose(fitted["m.sd"], 50**-0.5, rtol=0.15)
    apart = stats.multivariate_normal(np.zeros(50), np.eye(50) + 25).logpdf(y.T).sum()
    assert_allclose(fitted.objective, apart + special.gammaln(4), atol=0.3)
    assert (np.diff(simulate(model, "--draws", 50, N=1)["m"]) > 0).all()


def test_a_flat_latent_is_simulated_only_if_it_is_set() -> None:
    design, y = regression()
    model, data = write_model(LINE.format("latent b[P]: real", 1e-9)), write_arrays(X=design)
    assert "`b` has a flat prior" in error_of("simulate", model, data, "-o", "out.npz")
    assert_allclose(simulate(model, data, b=[1, 2, 3, 4])["y"], design @ [1, 2, 3, 4], atol=1e-7)
    assert "is a latent" in error_of(
        "fit", model, write_arrays(X=design, y=y), "--set=b=1", "-o", "out", status=2
    )
