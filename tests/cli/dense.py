"""The plain, dense way to each Gaussian answer."""

import numpy as np
from harness import Array
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, solve_triangular


def lags(a: ArrayLike, b: ArrayLike) -> Array:
    return np.asarray(np.abs(np.subtract.outer(a, b)))


def rbf(variance: float, length: float, a: ArrayLike, b: ArrayLike) -> Array:
    return np.asarray(variance * np.exp(-0.5 * (lags(a, b) / length) ** 2))


def matern32(variance: float, length: float, a: ArrayLike, b: ArrayLike) -> Array:
    r = np.sqrt(3) * lags(a, b) / length
    return np.asarray(variance * (1 + r) * np.exp(-r))


def same(a: ArrayLike, b: ArrayLike) -> Array:
    return np.asarray(np.equal.outer(a, b), dtype=float)


def log_density(covariance: Array, y: Array) -> float:
    lower = cholesky(covariance, lower=True)
    white = solve_triangular(lower, y, lower=True)
    return float(-(white @ white + len(y) * np.log(2 * np.pi)) / 2 - np.log(np.diag(lower)).sum())


def posterior(covariance: Array, y: Array, cross: Array, prior_variance: ArrayLike) -> tuple[Array, Array]:
    """The mean and sd of quantities of mean zero, whose covariances with y are the rows of `cross`."""
    weights = np.linalg.solve(covariance, cross.T).T
    return weights @ y, np.sqrt(prior_variance - (weights * cross).sum(1))


def draw(covariance: Array, seed: int = 0) -> Array:
    return np.asarray(
        np.linalg.cholesky(covariance) @ np.random.default_rng(seed).normal(size=len(covariance))
    )
