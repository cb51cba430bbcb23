"""Scattered gaps, which Gaussian systems take without giving up a shared factorisation, against dense algebra."""

import numpy as np
import pytest
from dense import log_density, posterior, rbf, same
from harness import Array, fit, write_arrays, write_model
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
    assert max(dense(point + sign * step) for step in 0.01 * np.eye(14) for sign in (1, -1)) < dense(point) + 1e-3
