"""Kalman smoothing against dense algebra."""

from collections.abc import Callable

import numpy as np
import pytest
from dense import draw, lags, log_density, matern32, posterior, same
from harness import Array, fit, predict, write_arrays, write_model
from numpy.testing import assert_allclose
from scipy.optimize import minimize

# Unsorted, with ties and with pairs that are all but tied.
X = np.random.default_rng(0).permutation(
    np.r_[np.random.default_rng(1).uniform(0, 40, 130), [7, 7, 7, 9, 9 + 1e-9]]
)
HEAD = "dim N\ndata x[N]: real\ndata y[N]: real\n"
ROOT5 = np.sqrt(5)

KERNELS: dict[str, Callable[[Array], Array]] = {
    "matern12(2, 3)": lambda t: 2 * np.exp(-t / 3),
    "matern52(1, 2) + constant(3) + white(0.1)": lambda t: (
        (1 + ROOT5 * t / 2 + 5 * t**2 / 12) * np.exp(-ROOT5 * t / 2) + 3 + 0.1 * (t == 0)
    ),
    "matern32(1, 9) * cosine(2, 5) + matern12(1, 1)": lambda t: (
        2 * matern32(1, 9, t, 0) * np.cos(2 * np.pi * t / 5) + np.exp(-t)
    ),
    "ringing(0.3)": lambda t: (np.cos(2 * t) + 0.15 * np.sin(2 * t)) / np.exp(0.3 * t),
}
RINGING = "kernel ringing(c)(s, t) = (cos(2 * (t - s)) + c / 2 * sin(2 * abs(s - t))) / exp(c * abs(t - s))\n"


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernels_with_a_state(kernel: str) -> None:
    of = KERNELS[kernel]
    covariance = of(lags(X, X)) + 0.04 * np.eye(len(X))
    y, at = draw(covariance), np.array([-3, 7, 8.5, 20.1, 55])
    text = f"{HEAD}{RINGING}latent f ~ gp({kernel}, mean=4)\nobserve y[i] ~ normal(f(x[i]), 0.2)\n"
    got = fit(write_model(text), write_arrays(x=X, y=4 + y))
    assert "Kalman" in got.info["plan"]
    assert got.objective == pytest.approx(log_density(covariance, y), abs=1e-7)
    new = predict(got, write_arrays(x=at))
    mean, sd = posterior(covariance, y, of(lags(at, X)), of(np.zeros(1)) + 0.04)
    assert_allclose([new["y"], new["y.sd"]], [4 + mean, sd], atol=1e-7)


def test_copies_gains_gaps_and_one_function_of_two() -> None:
    x, group = np.r_[X, X[:60]], np.repeat([0, 1], [len(X), 60])
    gain, length = np.cos(x), np.array([2.0, 5.0])[group]
    slow = matern32(1, 1, x / length, x / length) * same(group, group)
    covariance = (
        slow + np.outer(gain, gain) * np.exp(-lags(x, x)) * same(group, group) + np.diag(0.01 + gain**2)
    )
    y, seen = draw(covariance), np.arange(len(x)) % 9 != 0
    model = write_model(f"""{HEAD}
        dim G
        data group[N]: G
        param length[G]: positive
        param shared: real
        latent slow[g in G] ~ gp(matern32(1, length[g]))
        latent fast[G] ~ gp(matern12(1, 1))
        let gain = cos(x)
        observe y[i] ~ normal(slow[group[i]](x[i]) + gain[i] * fast[group[i]](x[i]), sqrt(0.01 + gain[i]^2))
        output trend[i in N] = slow[group[i]](x[i])
    """)
    got = fit(model, write_arrays(x=x, group=group, y=np.where(seen, y, np.nan)), length=[2, 5], shared=0)
    assert "Kalman" in got.info["plan"]
    assert got.objective == pytest.approx(log_density(covariance[seen][:, seen], y[seen]), abs=1e-7)
    assert_allclose(
        [got["trend"], got["trend.sd"]],
        posterior(covariance[seen][:, seen], y[seen], slow[:, seen], 1),
        atol=1e-7,
    )


def test_separate_series_each_reach_their_maximum() -> None:
    def covariance(u: Array) -> Array:
        return np.asarray(matern32(np.exp(u[0]), np.exp(u[1]), X, X) + np.exp(2 * u[2]) * np.eye(len(X)))

    truth = np.array([0, 1, -1.5])
    y = np.stack([draw(covariance(truth), seed) for seed in range(2)])
    model = write_model("""
        dim S, N
        data x[N]: real
        data y[S, N]: real
        param variance[S]: positive
        param length[S]: positive
        param noise[S]: positive
        latent f[s in S] ~ gp(matern32(variance[s], length[s]))
        observe y[s, i] ~ normal(f[s](x[i]), noise[s])
    """)
    got = fit(model, write_arrays(x=X, y=y))
    assert "Kalman" in got.info["plan"]
    for s in range(2):
        best = minimize(lambda u, s=s: -log_density(covariance(u), y[s]), truth, bounds=[(-4, 4)] * 3)
        assert got["objective"][s] == pytest.approx(-best.fun, abs=1e-4)
