"""Kalman smoothing against dense algebra."""

from collections.abc import Callable

import numpy as np
import pytest
from dense import draw, lags, log_density, matern32, posterior, same
from harness import Array, fit, given_params, predict, write_arrays, write_model
from numpy.testing import assert_allclose
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.optimize import minimize
from scipy.signal import lfilter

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


@pytest.mark.parametrize("kernel", ["matern12(2, 3)", "matern52(1, 2) + constant(3) + white(0.1)"])
def test_long_copies_are_joined_exactly_on_any_threads(kernel: str) -> None:
    """The copies share their inputs, so that one dense matrix serves them all. A constant never forgets."""
    x, of = np.sort(np.random.default_rng(2).uniform(0, 100, 1100)), KERNELS[kernel]
    prior = of(lags(x, x))
    covariance = prior + 0.04 * np.eye(len(x))
    y = np.random.default_rng(3).normal(size=(9, len(x))) @ np.linalg.cholesky(covariance).T
    model = write_model(f"""
        dim S, N
        data x[N]: real
        data y[S, N]: real
        param noise: positive
        latent f[S] ~ gp({kernel})
        observe y[s, i] ~ normal(f[s](x[i]), noise)
        output trend[s in S, i in N] = f[s](x[i])
    """)
    data = write_arrays(x=x, y=y)
    one, two = (fit(model, data, "--threads", threads, "--restarts", 1) for threads in (1, 2))
    assert "Kalman" in one.info["plan"]
    assert all(np.array_equal(one[name], two[name]) for name in ("objective", "trend", "trend.sd"))

    values, vectors = np.linalg.eigh(prior)
    turned, total = y @ vectors, values + one["noise"] ** 2
    assert one.objective == pytest.approx(
        -(turned**2 / total + np.log(2 * np.pi * total)).sum() / 2, abs=1e-6
    )
    assert (turned**2 / total**2).sum() == pytest.approx(len(y) * (1 / total).sum(), rel=1e-4)
    assert_allclose(one["trend"], turned * values / total @ vectors.T, atol=1e-7)
    assert_allclose(
        given_params(one)["trend.sd"][-1] ** 2, vectors**2 @ (values - values**2 / total), atol=1e-8
    )


def test_a_tightly_pinned_state_still_reaches_its_maximum() -> None:
    """Thousands of precise rows to a length scale are too much for chunks that are filtered apart."""
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 5, 10_000))
    model = write_model(f"""{HEAD}
        param variance: positive
        param length: positive
        latent f ~ gp(matern52(variance, length))
        observe y[i] ~ normal(f(x[i]), 0.001)
    """)
    data = write_arrays(x=x, y=np.sin(x) + rng.normal(0, 0.001, len(x)))
    got = fit(model, data, "--restarts", 1)
    for factor in (0.9, 1.1):
        beside = fit(model, data, variance=float(got["variance"]), length=factor * float(got["length"]))
        assert beside.objective < got.objective


def test_a_long_normal_chain_matches_its_banded_precision() -> None:
    steps, keep, drift, noise = 200_000, 0.95, 0.3, 0.5
    shocks, errors = np.random.default_rng(0).normal(size=(2, steps))
    y = lfilter([drift], [1, -keep], shocks) + noise * errors
    model = write_model(f"""
        dim N
        data y[N]: real
        latent level[t in N] ~ normal(if t > 0 then {keep} * level[t - 1] else 0, {drift})
        observe y[t] ~ normal(level[t], {noise})
    """)
    got = fit(model, write_arrays(y=y))
    diagonal = np.r_[np.full(steps - 1, 1 + keep**2), 1] / drift**2 + 1 / noise**2
    factor = cholesky_banded(np.stack([diagonal, np.full(steps, -keep / drift**2)]), lower=True)
    mean = cho_solve_banded((factor, True), y / noise**2)
    scale = np.log(factor[0] * drift * noise * np.sqrt(2 * np.pi)).sum()
    assert got.objective == pytest.approx(-y @ (y - mean) / (2 * noise**2) - scale, rel=1e-11)
    assert_allclose(got["level"], mean, atol=1e-9)
