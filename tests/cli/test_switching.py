"""Discrete chains beside Gaussian latents, against every path in turn and a simulated truth."""

import itertools

import numpy as np
import pytest
from dense import log_density
from harness import fit, predict, write_arrays, write_model
from scipy import special

MOVE = np.array([[0.9, 0.1], [0.2, 0.8]])
HEAD = """
    dim T
    dim K = 2
    data y[T]: real
    data move[K, K]: real
    data shift[K]: real
    latent state[t in T] ~ categorical(move[if t == 0 then 0 else state[t - 1]])
"""
DRIFT = """
    latent x[t in T] ~ normal(shift[state[t]] + (if t == 0 then 0 else x[t - 1]), 0.5)
    observe y ~ normal(x, 0.2)
"""
LEVEL = """
    latent x ~ normal(0, 0.1)
    observe y[t] ~ normal(x + shift[state[t]], 0.6)
"""


@pytest.mark.parametrize("rest", [DRIFT, LEVEL])
def test_the_bound_and_the_states_against_every_path(rest: str) -> None:
    shift, drifts = np.array([-1.0, 1.0]), rest == DRIFT
    steps = np.array([-1.2, -0.8, 0.3, 1.1, 0.9, -0.4, -1.0, 1.3])
    sums = np.tri(8) if drifts else np.eye(8)
    covariance = 0.25 * sums @ sums.T + 0.04 * np.eye(8) if drifts else 0.01 + 0.36 * np.eye(8)
    paths = np.array(list(itertools.product([0, 1], repeat=8)))
    logs = [
        np.log(MOVE[np.r_[0, path[:-1]], path]).sum() + log_density(covariance, sums @ (steps - shift[path]))
        for path in paths
    ]
    got = fit(write_model(HEAD + rest), write_arrays(y=sums @ steps, move=MOVE, shift=shift))
    assert "along its chain" in got.info["plan"]
    assert 0 < special.logsumexp(logs) - got.objective < 0.3
    np.testing.assert_allclose(got["state.prob"][:, 1], special.softmax(logs) @ paths, atol=0.1)


def test_a_switching_linear_system_finds_its_regimes() -> None:
    rng = np.random.default_rng(0)
    turns = [0.97 * np.array([[np.cos(a), -np.sin(a)], [np.sin(a), np.cos(a)]]) for a in (0.3, -0.4)]
    state, x = np.cumsum(rng.random(1500) < 0.02) % 2, np.zeros((1500, 2))
    for t in range(1, 1500):
        x[t] = turns[state[t]] @ x[t - 1] + 0.2 * rng.normal(size=2)
    model = """
        dim T, N
        dim K = 2
        dim D = 2
        data Y[T, N]: real
        param move[K, K]: simplex
        param A[K, D, D]: real
        param C[N, D]: real
        param noise: positive
        latent state[t in T] ~ categorical(move[if t == 0 then 0 else state[t - 1]])
        latent x[t in T, D] ~ normal(if t == 0 then 0 else dot(A[state[t]], x[t - 1]), 1)
        observe Y[t, n] ~ normal(dot(C[n], x[t]), noise)
    """
    got = fit(
        write_model(model), write_arrays(Y=x @ rng.normal(size=(2, 10)) + 0.3 * rng.normal(size=(1500, 10)))
    )
    assert abs(np.mean(got["state"] == state) - 0.5) > 0.45
    np.testing.assert_allclose(np.sort(np.angle(np.linalg.eigvals(got["A"])).max(1)), [0.3, 0.4], atol=0.03)


def test_a_forecast_spreads_over_the_regimes_to_come() -> None:
    shift = np.array([-1.0, 1.0])
    got = fit(write_model(HEAD + DRIFT), write_arrays(y=1.5 * np.arange(1.0, 21), move=MOVE, shift=shift))
    rng = np.random.default_rng(0)
    state, x = np.ones(20000, int), rng.normal(got["x"][-1], got["x.sd"][-1], 20000)
    for _ in range(10):
        state = (rng.random(20000) < MOVE[state, 1]).astype(int)
        x += shift[state] + 0.5 * rng.normal(size=20000)
    ahead = predict(got, write_arrays(y=np.full(10, np.nan)))
    assert ahead["x"][-1] == pytest.approx(x.mean(), abs=0.4)
    assert ahead["x.sd"][-1] == pytest.approx(x.std(), rel=0.05)
    assert ahead["state.prob"][-1, 1] == pytest.approx(state.mean(), abs=0.02)


def test_jumps_that_are_independent() -> None:
    rng = np.random.default_rng(0)
    jumps = rng.random(300) < 0.05
    y = np.cumsum(np.where(jumps, 5, 0) + 0.2 * rng.normal(size=300)) + 0.2 * rng.normal(size=300)
    model = """
        dim T
        data y[T]: real
        param chance: probability
        param size: real
        latent jump[T] ~ bernoulli(chance)
        latent x[t in T] ~ normal(size * jump[t] + (if t == 0 then 0 else x[t - 1]), 0.2)
        observe y ~ normal(x, 0.2)
    """
    got = fit(write_model(model), write_arrays(y=y))
    assert (got["jump"] > 0.5).tolist() == jumps.tolist()
    assert got["size"] == pytest.approx(5, abs=0.2)


@pytest.mark.parametrize("seed", range(4))
def test_random_effects_larger_than_the_gap_between_states(seed: int) -> None:
    rng = np.random.default_rng(seed)
    state, group = np.cumsum(rng.random(1200) < 0.07) % 2, np.repeat(np.arange(12), 100)
    y = 2 * state + 2 * rng.normal(size=12)[group] + 0.5 * rng.normal(size=1200)
    model = """
        dim T, G
        dim K = 2
        data group[T]: G
        data y[T]: real
        param move[K, K]: simplex
        param level[K]: real
        param spread: positive
        param noise: positive
        latent effect[G] ~ normal(0, spread)
        latent state[t in T] ~ categorical(move[if t == 0 then 0 else state[t - 1]])
        observe y[t] ~ normal(level[state[t]] + effect[group[t]], noise)
    """
    got = fit(write_model(model), write_arrays(y=y, group=group))
    assert abs(np.mean(got["state"] == state) - 0.5) > 0.48
