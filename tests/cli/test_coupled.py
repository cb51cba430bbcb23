"""Latents that use each other's earlier positions, against dense algebra and enumeration."""

import itertools

import numpy as np
import pytest
from harness import Array, fit, predict, run, set_flags, write_arrays, write_model
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp, softmax

RANDOM = np.random.default_rng(0)
U, V = RANDOM.normal(size=(2, 5))
HEAD = "dim T\ndata u[T]: real\ndata v[T]: real\n"
PAIR = (
    HEAD
    + """latent x[t in T] ~ normal(z[t] + (if t > 0 then 0.5 * x[t - 1] else 0), 0.7)
latent z[t in T] ~ normal(if t > 0 then -0.6 * x[t - 1] else 0, 1)
observe u[t] ~ normal(x[t], 0.3)
observe v[t] ~ normal(z[t], 0.3)
"""
)


def pair_covariance(length: int) -> Array:
    """Of x and then z."""
    same, earlier = np.eye(length), np.eye(length, k=-1)
    means = np.block([[0.5 * earlier, same], [-0.6 * earlier, 0 * same]])
    root = np.linalg.inv(np.eye(2 * length) - means) * np.repeat([0.7, 1], length)
    return np.asarray(root @ root.T)


def test_normal_latents_are_integrated_out_together_and_forecast() -> None:
    fitted = fit(write_model(PAIR), write_arrays(u=U, v=V))
    prior, seen = pair_covariance(7), np.r_[0:5, 7:12]
    marginal = prior[np.ix_(seen, seen)] + 0.09 * np.eye(10)
    assert fitted.objective == pytest.approx(stats.multivariate_normal(cov=marginal).logpdf(np.r_[U, V]))
    mean = prior[:, seen] @ np.linalg.solve(marginal, np.r_[U, V])
    assert_allclose(np.r_[fitted["x"], fitted["z"]], mean[seen], atol=1e-9)
    ahead = predict(fitted, write_arrays(u=np.full(2, np.nan), v=np.full(2, np.nan)))
    assert_allclose(ahead["z"], mean[12:], atol=1e-9)


def test_sampling_bounds_the_same_evidence() -> None:
    data = write_arrays(u=U, v=V)
    exact = fit(write_model(PAIR), data)
    sampled = fit(write_model(PAIR + "infer x by fullrank\ninfer z by fullrank\n"), data)
    assert sampled.objective == pytest.approx(exact.objective, abs=0.05)
    assert_allclose(sampled["x"], exact["x"], atol=0.03)


def test_they_are_simulated_a_step_at_a_time() -> None:
    run("simulate", write_model(PAIR), *set_flags({"T": 4}), "--draws", 20_000, "-o", "drawn.npz")
    with np.load("drawn.npz") as drawn:
        assert_allclose(np.cov(np.c_[drawn["x"], drawn["z"]].T), pair_covariance(4), atol=0.06)


def test_discrete_latents_are_summed_out_as_one_chain() -> None:
    model = write_model(
        HEAD
        + """dim A = 2
dim B = 3
param to_a[B, A]: simplex
param to_b[A, B, B]: simplex
latent a[t in T] ~ categorical(if t > 0 then to_a[b[t - 1]] else to_a[0])
latent b[t in T] ~ categorical(if t > 0 then to_b[a[t], b[t - 1]] else to_b[a[t], 0])
observe u[t] ~ normal(a[t], 1)
observe v[t] ~ normal(b[t] - a[t], 1)
"""
    )
    to_a, to_b = RANDOM.dirichlet([2, 2], 3), RANDOM.dirichlet([2, 2, 2], (2, 3))
    fitted = fit(model, write_arrays(u=U, v=V), to_a=to_a, to_b=to_b)
    b, a = np.divmod(np.array(list(itertools.product(range(6), repeat=5))), 2)
    before = np.c_[0 * b[:, 0], b[:, :-1]]
    cells = (
        np.log(to_a[before, a] * to_b[a, before, b]) + stats.norm.logpdf(U, a) + stats.norm.logpdf(V, b - a)
    )
    assert fitted.objective == pytest.approx(logsumexp(cells.sum(1)))
    assert_allclose(fitted["b.prob"], np.tensordot(softmax(cells.sum(1)), np.eye(3)[b], 1), atol=1e-9)


def test_a_switch_that_separates_few_draws_does_not_stall_the_fit() -> None:
    """The data have no switches, so `b` is free to make a step that only the first draws agree with."""
    model = write_model("""
        dim T
        data u[T]: real
        param a: real
        param b: real
        param noise: positive
        latent s[t in T] ~ bernoulli(sigmoid(if t > 0 then b * x[t - 1] else 0))
        latent x[t in T] ~ normal(if t > 0 then a * x[t - 1] + 2 * s[t] - 1 else 0, 0.5)
        observe u[t] ~ normal(x[t], noise)
    """)
    u = np.random.default_rng(0).normal(0, 1.3, 400)
    got = fit(model, write_arrays(u=u), "--steps=2000", "--threads=1", "--infer=approximate")
    assert got.info["converged"]
    assert abs(got["b"]) < 100
