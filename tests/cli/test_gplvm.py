"""Factorised posteriors and collapsed bounds, against quadrature, enumeration and dense algebra."""

import itertools
from collections.abc import Callable
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from dense import log_density
from harness import MODELS, Array, Fit, fit, predict, run, score, write_arrays, write_model
from scipy.special import logsumexp, xlogy

Kernel = Callable[[Array, Array], Array]

NOISE = 0.4
TINY = np.random.default_rng(0).normal(size=(7, 2)) @ np.array([[1, 0.5, -1], [0, 0.4, 0.3]])

GPLVM = """
dim N, D
dim Q = 2
data Y[N, D]: real
kernel bell(width)(s, t) = prod(exp(-(s - t) * (s - t) / (2 * width^2)))
latent x[N, Q] ~ {prior}
latent f[D] ~ gp({kernel})
output fitted[n in N, d in D] = f[d](x[n])
observe Y[n, d] ~ normal(f[d](x[n]), 0.4)
infer f by inducing(4)
"""


def distance(a: Array, b: Array) -> Array:
    return np.asarray(np.linalg.norm(a[..., :, None, :] - b[..., None, :, :], axis=-1) / 2)


def smooth(a: Array, b: Array) -> Array:
    return np.asarray(np.exp(-0.5 * distance(a, b) ** 2))


def summed(a: Array, b: Array) -> Array:
    return np.asarray(smooth(a, b) + 0.3 * a @ np.swapaxes(b, -1, -2) + 0.2)


def rough(a: Array, b: Array) -> Array:
    r = np.sqrt(5) * distance(a, b)
    return np.asarray((1 + r + r**2 / 3) * np.exp(-r))


def factors_of(got: Fit) -> tuple[Array, Array, Array]:
    if "x.prob" in got.values:
        return got["x.slab"], got["x.slab_sd"], got["x.prob"]
    return got["x"], got["x.sd"], np.ones_like(got["x"])


def collapsed_bound(got: Fit, kernel: Kernel, prior_on: float, white: float) -> tuple[float, Array, Array]:
    """The bound at the saved posterior, and the mean and sd of f, by a fine grid for each row."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    z, (mean, sd, on) = got["f.inducing"], factors_of(got)
    prior = kernel(z, z) + white * np.eye(len(z))
    whitener = np.linalg.inv(np.linalg.cholesky(prior + 1e-6 * np.diag(prior).mean() * np.eye(len(z))))
    psi0, psi1, psi2 = [], [], []
    for row in zip(mean, sd, on, strict=True):
        cells = list(zip(*row, strict=True))
        points = np.array(list(itertools.product(*([*(m + s * nodes), 0] for m, s, _ in cells))))
        mass = reduce(np.kron, [np.append(g * weights / weights.sum(), 1 - g) for _, _, g in cells])
        features = kernel(points, z) @ whitener.T
        psi0.append(mass @ np.diag(kernel(points, points)) + white)
        psi1.append(mass @ features)
        psi2.append(features.T * mass @ features)
    precision, pull = np.eye(len(z)) + sum(psi2) / NOISE**2, np.transpose(psi1) @ TINY / NOISE**2
    solved, residual = np.linalg.solve(precision, pull), psi0 - np.trace(psi2, axis1=1, axis2=2)
    bound = (pull * solved).sum() - (TINY**2).sum() / NOISE**2 - TINY.size * np.log(2 * np.pi * NOISE**2)
    bound -= TINY.shape[1] * (np.linalg.slogdet(precision)[1] + residual.sum() / NOISE**2)
    switch = xlogy(on, on / prior_on) + xlogy(1 - on, 1 - on) - xlogy(1 - on, 1 - prior_on)
    divergence = switch + on * (mean**2 + sd**2 - np.log(sd**2) - 1) / 2
    square = np.einsum("nab,ad,bd->nd", psi2, solved, solved)
    square += (np.einsum("nab,ab->n", psi2, np.linalg.inv(precision)) + residual)[:, None]
    return float(bound / 2 - divergence.sum()), psi1 @ solved, np.sqrt(square - (psi1 @ solved) ** 2)


def evidence(kernel: Kernel, prior_on: float, white: float) -> float:
    """By draws from the prior, which serve for so few rows."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 7, 2)) * (rng.random((20_000, 7, 2)) < prior_on)
    covariance = kernel(x, x) + white * (distance(x, x) == 0) + NOISE**2 * np.eye(7)
    # The factor of a bordered matrix holds the whitened data, and is far quicker than a solve for each draw.
    bordered = np.tile(np.block([[np.eye(7), TINY], [TINY.T, 1e6 * np.eye(3)]]), (len(x), 1, 1))
    bordered[:, :7, :7] = covariance
    lower = np.linalg.cholesky(bordered)
    pivots = np.diagonal(lower, axis1=1, axis2=2)[:, :7]
    fits = (lower[:, 7:, :7] ** 2).sum((1, 2)) + 3 * np.log(2 * np.pi * pivots**2).sum(1)
    return float(logsumexp(-fits / 2) - np.log(len(x)))


@pytest.mark.parametrize(
    ("text", "kernel", "prior_on", "white"),
    [
        ("rbf(1, 2)", smooth, 1, 0),
        ("bell(2)", smooth, 1, 0),
        ("rbf(1, 2) + linear(0.3) + constant(0.2) + white(0.01)", summed, 1, 0.01),
        ("rbf(1, 2) + linear(0.3) + constant(0.2)", summed, 0.6, 0),
        ("matern52(1, 2)", rough, 1, 0),
        ("matern52(1, 2)", rough, 0.6, 0),
    ],
)
def test_bound_and_outputs(text: str, kernel: Kernel, prior_on: float, white: float) -> None:
    prior = "normal(0, 1)" if prior_on == 1 else f"spike_slab({prior_on}, 1)"
    got = fit(write_model(GPLVM.format(prior=prior, kernel=text)), write_arrays(Y=TINY), "--steps=60")
    bound, mean, sd = collapsed_bound(got, kernel, prior_on, white)
    closed = kernel is not rough
    assert ("fixed points" not in got.info["plan"]) == closed
    assert got.objective == pytest.approx(bound, abs=1e-5 if closed else 0.1)
    assert got.objective < evidence(kernel, prior_on, white)
    np.testing.assert_allclose([got["fitted"], got["fitted.sd"]], [mean, sd], atol=2e-3)


def sparse_regression(design: Array, y: Array) -> tuple[Fit, float, Array]:
    """The fit, and by enumeration the evidence and the probability that each weight is on."""
    text = "dim N, P\ndata X[N, P]: real\ndata y[N]: real\nlatent x[P] ~ spike_slab(0.3, 2)\n"
    got = fit(write_model(text + "observe y[i] ~ normal(dot(X[i], x), 1)"), write_arrays(X=design, y=y))
    patterns = np.array(list(itertools.product([0, 1], repeat=design.shape[1])))
    logs = np.log(np.where(patterns, 0.3, 0.7)).sum(1)
    logs += [log_density(4 * (design * on) @ design.T + np.eye(len(y)), y) for on in patterns]
    return got, float(logsumexp(logs)), np.exp(logs - logsumexp(logs)) @ patterns


def test_spike_and_slab_is_exact_for_orthogonal_predictors() -> None:
    rng = np.random.default_rng(0)
    design = rng.normal(size=(12, 5))
    y = design @ [1.5, 0, 0, -0.7, 0] + rng.normal(size=12)
    got, exact, on = sparse_regression(3 * np.linalg.qr(design)[0], y)
    assert got.objective == pytest.approx(exact, abs=1e-7)
    np.testing.assert_allclose(got["x.prob"], on, atol=1e-7)
    got, exact, _ = sparse_regression(design, y)
    assert exact - 1 < got.objective < exact


def low_rank(rows: int, columns: int, rank: int = 3) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, columns)) + rng.normal(5, 1, columns)
    return signal, signal + rng.normal(0, 0.3, signal.shape)


def with_gaps(table: Array, share: float) -> Array:
    return np.where(np.random.default_rng(1).random(table.shape) < share, np.nan, table)


def test_bayesian_pca_finds_the_rank_and_fills_gaps() -> None:
    signal, table = low_rank(220, 20)
    table = with_gaps(table, 0.3)
    got = fit("bayesian_pca", write_arrays(Y=table[:200]), Q=6)
    assert "3 of the 6 dimensions of score" in run("show", got.path).stdout
    assert got["noise"] == pytest.approx(0.3, abs=0.02)
    rows = write_arrays(Y=table[200:])
    new, gaps = predict(got, rows), np.isnan(table[200:])
    assert (new["Y"] - signal[200:])[gaps].std() < 0.25
    assert np.median(new["Y.sd"][gaps]) == pytest.approx(0.33, abs=0.04)
    covariance = got["loading"] @ got["loading"].T + got["noise"] ** 2 * np.eye(20)
    plug_in = sum(
        log_density(covariance[np.ix_(~gap, ~gap)], (row - got["centre"])[~gap])
        for row, gap in zip(table[200:], gaps, strict=True)
    )
    assert plug_in - 10 < score(got, rows) < plug_in + 3


def reworded(name: str, *changes: tuple[str, str]) -> Path:
    text = (MODELS / f"{name}.tacit").read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return write_model(text)


def test_twins_and_units() -> None:
    table = low_rank(60, 10)[1]
    table -= table.mean(0)
    got = fit("bayesian_gplvm_linear", write_arrays(Y=table))
    twin = reworded(
        "bayesian_gplvm_linear",
        ("Y[N, D]", "Y[D, N]"),
        ("Y[n, d]", "Y[d, n]"),
        ("x[N, Q]", "x[Q, N]"),
        ("f[D] ~ gp(linear(relevance))", "w[q in Q, D] ~ normal(0, sqrt(relevance[q]))"),
        ("f[d](x[n])", "sum(w[q, d] * x[q, n] for q in Q)"),
    )
    other = fit(twin, write_arrays(Y=1000 * table.T))
    assert other.objective + table.size * np.log(1000) == pytest.approx(got.objective, abs=0.02)
    assert "closed-form updates" in other.info["plan"]


def test_two_views_tell_shared_factors_from_private_ones() -> None:
    rng = np.random.default_rng(0)
    z = rng.normal(size=(200, 4))
    views = [
        z[:, used] @ rng.normal(size=(3, 15)) + rng.normal(0, 0.5, (200, 15))
        for used in ([0, 1, 2], [0, 1, 3])
    ]
    got = fit("two_views", write_arrays(X=views[0], Y=50 * views[1]), Q=6)
    used = sorted(zip(got["x_scale"] > 0.1, got["y_scale"] > 5, strict=True))
    assert used == [(0, 0), (0, 0), (0, 1), (1, 0), (1, 1), (1, 1)]


def test_ratings_in_long_form() -> None:
    signal, table = low_rank(60, 40)
    user, item = np.nonzero(~np.isnan(with_gaps(table, 0.6)))
    text = """
dim I, User, Item
dim Q = 5
data user[I]: User
data item[I]: Item
data rating[I]: real
param level: real
param scale[Q]: positive
param noise: positive
latent bias[Item] ~ normal(level, 2)
latent taste[User, Q] ~ normal(0, 1)
latent trait[Item, q in Q] ~ normal(0, scale[q])
output expected[i in I] = bias[item[i]] + dot(taste[user[i]], trait[item[i]])
observe rating[i] ~ normal(expected[i], noise)
"""
    got = fit(write_model(text), write_arrays(user=user, item=item, rating=table[user, item]))
    assert (got["scale"] > 0.1).sum() == 3
    assert (got["expected"] - signal[user, item]).std() == pytest.approx(got["expected.sd"].mean(), rel=0.25)


def test_the_share_that_is_on_can_be_a_param() -> None:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3)) * (rng.random((300, 3)) < 0.25)
    model = reworded("spike_slab_gplvm", ("const on = 0.5", "param on: probability"))
    got = fit(model, write_arrays(Y=x @ rng.normal(size=(3, 30)) + rng.normal(0, 0.1, (300, 30))))
    assert got["on"] == pytest.approx((x != 0).mean(), abs=0.02)
    assert np.abs(np.corrcoef(x.T, got["x"].T)[:3, 3:]).max(1).min() > 0.999


def test_new_rows_of_a_curve_are_placed_and_completed() -> None:
    rng = np.random.default_rng(0)
    signal = np.sin(np.outer(rng.uniform(-2, 2, 90), rng.uniform(0.5, 1.5, 8)) + rng.uniform(0, 6, 8))
    table = signal + rng.normal(0, 0.05, signal.shape)
    got = fit("bayesian_gplvm", write_arrays(Y=table[:80]), "--steps=300", Q=2, points=12)
    assert got["noise"] == pytest.approx(0.05, abs=0.01)
    table[80:, :3] = np.nan
    new = predict(got, write_arrays(Y=table[80:]))
    assert np.abs((new["Y"] - signal[80:])[:, :3] / new["Y.sd"][:, :3]).max() < 3
    assert new["Y.sd"][:, :3].mean() < 0.1


def test_separate_problems_equal_separate_fits() -> None:
    tables = np.stack(np.split(low_rank(60, 8)[1] - 5, 2))
    model = reworded(
        "bayesian_gplvm_linear",
        ("dim N, D", "dim G, N, D"),
        ("Y[N, D]", "Y[G, N, D]"),
        ("relevance[Q]", "relevance[G, Q]"),
        ("noise:", "noise[G]:"),
        ("x[N, Q]", "x[G, N, Q]"),
        ("f[D] ~ gp(linear(relevance))", "f[g in G, D] ~ gp(linear(relevance[g]))"),
        ("Y[n, d] ~ normal(f[d](x[n]), noise)", "Y[g, n, d] ~ normal(f[g, d](x[g, n]), noise[g])"),
    )
    each = [fit("bayesian_gplvm_linear", write_arrays(Y=table)).objective for table in tables]
    np.testing.assert_allclose(fit(model, write_arrays(Y=tables))["objective"], each, atol=1e-2)


@pytest.mark.parametrize("seed", range(3))
def test_a_folded_curve_is_unfolded(seed: int) -> None:
    """No column is monotone in the input, so the principal component folds the curve on itself."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(60, 1))
    Y = np.cos(1.6 * x + rng.uniform(0, 2 * np.pi, 8)) + 0.1 * rng.normal(size=(60, 8))
    model = write_model("""
        dim N, D
        dim Q = 1
        data Y[N, D]: real
        param variance: positive
        param length: positive
        param noise: positive
        latent x[N, Q] ~ normal(0, 1)
        latent f[D] ~ gp(rbf(variance, length))
        observe Y[n, d] ~ normal(f[d](x[n]), noise)
    """)
    data = write_arrays(Y=Y)
    assert fit(model, data).objective > fit(model, data, f"--init=x={write_arrays(x=x)}:x").objective - 1
