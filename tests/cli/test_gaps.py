"""Scattered gaps, which leave a Gaussian system its shared factorisation, against dense algebra."""

import numpy as np
import pytest
from dense import log_density, posterior, rbf, same
from harness import Array, fit, given_params, run, write_arrays, write_model
from numpy.testing import assert_allclose

READ_OUT = """dim Neuron, Bin, Trial
dim D = 2
data Y[Neuron, Bin]: real
data time[Bin]: real
data trial[Bin]: Trial
param C[Neuron, D]: real
param variance[D]: positive
param length: positive
param noise: positive
latent x[Trial, d in D] ~ gp(rbf(variance[d], length))
latent level[Neuron] ~ normal(0, 2)
output path[d in D, t in Bin] = x[trial[t], d](time[t])
observe Y[n, t] ~ normal(level[n] + sum(C[n, d] * path[d, t] for d in D), noise)
"""


def read_out(
    trial: Array, time: Array, C: Array, variance: Array, length: float, noise: float
) -> tuple[Array, Array]:
    """The covariance of the cells, and that of the paths with them."""
    kernel = rbf(1, length, time, time) * same(trial, trial)
    cells = np.kron(C * variance @ C.T, kernel) + np.kron(4 * np.eye(len(C)), np.ones_like(kernel))
    return cells + noise**2 * np.eye(len(cells)), np.kron((C * variance).T, kernel)


def trials() -> dict[str, Array]:
    random = np.random.default_rng(0)
    trial, time = np.repeat(np.arange(4), 22)[:-5], np.tile(np.arange(22.0), 4)[:-5]
    C = random.normal(size=(6, 2))
    cells, _ = read_out(trial, time, C, np.ones(2), 4, 0.5)
    Y = (np.linalg.cholesky(cells) @ random.normal(size=len(cells))).reshape(6, -1)
    Y[random.random(Y.shape) < 0.1] = np.nan
    Y[1:, 7] = np.nan  # fewer cells than paths
    return {"Y": Y, "time": time, "trial": trial}


@pytest.mark.parametrize(
    ("variance", "length", "noise"),
    [((1, 1), 4, 0.5), ((1, 1), 1e4, 0.5), ((1e-12, 1e4), 4, 0.5), ((1, 1), 2, 0.01), ((1, 1), 4, 1e5)],
)
def test_copies_of_a_singular_kernel(variance: tuple[float, float], length: float, noise: float) -> None:
    data, C, sizes = trials(), np.random.default_rng(1).normal(size=(6, 2)), np.array(variance)
    got = fit(write_model(READ_OUT), write_arrays(**data), C=C, variance=sizes, length=length, noise=noise)
    assert "x integrated out at up to 22 distinct inputs" in str(got.info)
    cells, cross = read_out(data["trial"], data["time"], C, sizes, length, noise)
    seen = np.isfinite(data["Y"]).ravel()
    cells, y = cells[np.ix_(seen, seen)], data["Y"].ravel()[seen]
    assert got.objective == pytest.approx(log_density(cells, y), rel=1e-9)
    mean, sd = posterior(cells, y, cross[:, seen], np.repeat(sizes, 83))
    assert_allclose(got["path"].ravel(), mean, atol=1e-6)
    assert_allclose(got["path.sd"].ravel(), sd, atol=1e-6)


def test_their_fit_is_a_summit_of_the_dense_likelihood() -> None:
    data = trials()
    got = fit(write_model(READ_OUT), write_arrays(**data), variance=[1, 1])
    seen = np.isfinite(data["Y"]).ravel()

    def dense(point: Array) -> float:
        cells, _ = read_out(data["trial"], data["time"], point[2:].reshape(6, 2), np.ones(2), *point[:2])
        return log_density(cells[np.ix_(seen, seen)], data["Y"].ravel()[seen])

    point = np.r_[got["length"], got["noise"], got["C"].ravel()]
    assert got.objective == pytest.approx(dense(point), abs=1e-7)
    assert (
        max(dense(point + sign * step) for step in 0.01 * np.eye(14) for sign in (1, -1))
        < dense(point) + 1e-3
    )


TABLE = """dim Gene, Obs, Replicate
data time[Obs]: real
data replicate[Obs]: Replicate
data Y[Gene, Obs]: real
param length: positive
param noise: positive
latent f[Gene, Replicate] ~ gp(rbf(0.3, length))
latent g[Gene] ~ gp(rbf(1, 3))
output curve[n in Gene] = g[n](2.5)
"""
TIME, REPLICATE = np.tile(np.arange(12.0), 3), np.repeat(np.arange(3), 12)


def gene(length: float, noise: float) -> Array:
    within = rbf(0.3, length, TIME, TIME) * same(REPLICATE, REPLICATE)
    return np.asarray(within + rbf(1, 3, TIME, TIME) + noise**2 * np.eye(36))


def with_gaps(covariance: Array, rows: int) -> Array:
    random = np.random.default_rng(0)
    Y = random.multivariate_normal(np.zeros(len(covariance)), covariance, rows)
    return np.where(random.random(Y.shape) < 0.05, np.nan, Y)


def by_rows(covariance: Array, Y: Array) -> float:
    return sum(
        log_density(covariance[np.ix_(seen, seen)], y[seen])
        for y, seen in zip(Y, np.isfinite(Y), strict=True)
    )


def shares_one_matrix(*arguments: object) -> bool:
    return "gap." in run("explain", *arguments, "--emit", "ir").stdout


@pytest.mark.parametrize("genes", [120, 300])  # few are solved for, and many stream past an inverse
def test_rows_with_gaps_correct_one_factorisation(genes: int) -> None:
    Y = with_gaps(gene(2, 0.3), genes)
    model = write_model(
        TABLE + "observe Y[n, i] ~ normal(g[n](time[i]) + f[n, replicate[i]](time[i]), noise)"
    )
    data = write_arrays(Y=Y, time=TIME, replicate=REPLICATE)
    assert shares_one_matrix(model, data)
    got = fit(model, data)
    point = np.array([got["length"], got["noise"]])
    assert got.objective == pytest.approx(by_rows(gene(*point), Y), abs=1e-7)
    for step in 0.01 * np.r_[np.eye(2), -np.eye(2)]:
        assert by_rows(gene(*point * (1 + step)), Y) < got.objective
    got = given_params(got)
    for n, seen in enumerate(np.isfinite(Y[:9])):
        mean, sd = posterior(gene(*point)[np.ix_(seen, seen)], Y[n, seen], rbf(1, 3, [2.5], TIME[seen]), 1)
        assert_allclose([got["curve"][n], got["curve.sd"][n]], np.r_[mean, sd], atol=1e-8)


def test_a_function_that_the_rows_share_is_integrated_through_the_correction() -> None:
    Y = with_gaps(gene(2, 0.3), 120)
    mean = "h[k[n]](time[i]) + g[n](time[i]) + f[n, replicate[i]](time[i])"
    model = write_model(
        TABLE + f"dim K = 1\nlatent k[Gene] ~ categorical([1 for c in K])\nlatent h[K] ~ gp(rbf(1, 1))\n"
        f"observe Y[n, i] ~ normal({mean}, noise)"
    )
    data = write_arrays(Y=Y, time=TIME, replicate=REPLICATE)
    assert shares_one_matrix(model, data)
    root = np.linalg.cholesky(rbf(1, 1, TIME[:12], TIME[:12]))[TIME.astype(int)]
    precision, pull = np.eye(12), np.zeros(12)
    for y, seen in zip(Y, np.isfinite(Y), strict=True):
        weighed = np.linalg.solve(gene(2, 0.3)[np.ix_(seen, seen)], root[seen]).T
        precision, pull = precision + weighed @ root[seen], pull + weighed @ y[seen]
    gain = (pull @ np.linalg.solve(precision, pull) - np.linalg.slogdet(precision)[1]) / 2
    assert fit(model, data, length=2, noise=0.3).objective == pytest.approx(
        by_rows(gene(2, 0.3), Y) + gain, abs=1e-6
    )


def test_two_views_with_full_covariances() -> None:
    noise, loading = rbf(1, 1, np.arange(16), np.arange(16)), np.random.default_rng(1).normal(size=(32, 2))
    joint = loading @ loading.T + np.kron(np.eye(2), noise)
    cells = with_gaps(joint, 400)
    model = write_model(
        """dim N, D
dim Q = 2
data X[N, D]: real
data Y[N, D]: real
param U[D, Q]: real
param V[D, Q]: real
param S[D, D]: covariance
param offset: real
latent z[N, Q] ~ normal(0, 1)
observe X[n] ~ multi_normal(offset + dot(U, z[n]), S)
observe Y[n] ~ multi_normal(offset + dot(V, z[n]), S)
"""
    )
    data = write_arrays(X=cells[:, :16] + 100, Y=cells[:, 16:] + 100)
    assert shares_one_matrix(model, data)
    got = fit(model, data, U=loading[:16], V=loading[16:], S=noise, offset=100)
    assert got.objective == pytest.approx(by_rows(joint, cells), abs=1e-6)


MIXTURE = """dim N, D
dim K = 2
data Y[N, D]: real
param centre[K, D]: real
param S[K, D, D]: covariance
latent z[N] ~ categorical([1 for k in K])
observe Y[n] ~ multi_normal(centre[z[n]], S[z[n]])
"""


@pytest.mark.parametrize("thinness", [1e-2, 1e-4, 3e-5, 1e-5])
def test_rounding_adds_nothing_where_gaps_hide_a_singular_covariance(thinness: float) -> None:
    random = np.random.default_rng(0)
    Y = random.normal(size=(60, 3))
    Y[:30, :2] = np.nan
    root = np.array([[11, 0, 0], [48, thinness, 0], [0.3, 0.2, 1.8]])
    centre, S = np.array([[0, 0, 0], [-11, -3, 0.2]]), np.array([np.eye(3), root @ root.T])
    exact = sum(
        np.log(
            np.mean(
                [np.exp(log_density(s[seen][:, seen], (y - c)[seen])) for c, s in zip(centre, S, strict=True)]
            )
        )
        for y, seen in zip(Y, np.isfinite(Y), strict=True)
    )
    got = fit(write_model(MIXTURE), write_arrays(Y=Y), centre=centre, S=S).objective
    assert got < exact + 1e-6
    assert got > exact - 0.01 or thinness < 1e-2
