"""Discrete latents that pick among Gaussian ones, against the sum over every assignment."""

from itertools import product

import numpy as np
import pytest
from dense import draw, log_density, matern32, same
from harness import ROOT, Array, fit, predict, score, write_arrays, write_model
from scipy.special import logsumexp

TIME, REPLICATE = np.tile(np.arange(6.0), 3), np.repeat(np.arange(3), 6)
SCATTER = (
    matern32(0.05, 2, TIME, TIME)
    + matern32(0.05, 3, TIME, TIME) * same(REPLICATE, REPLICATE)
    + 0.04 * np.eye(18)
)
HELD = {
    "gene_variance": 0.05,
    "gene_length": 2,
    "replicate_variance": 0.05,
    "replicate_length": 3,
    "noise": 0.2,
    "cluster_length": 1.5,
    "weight": [0.7, 0.3],
}


@pytest.mark.parametrize(("variance", "slack"), [(9.0, 1e-4), (0.02, 3.0)])
def test_the_bound_is_below_the_evidence_and_meets_it_at_a_certain_grouping(
    variance: float, slack: float
) -> None:
    def covariance(cluster: tuple[int, ...]) -> Array:
        return np.kron(same(cluster, cluster), matern32(variance, 1.5, TIME, TIME)) + np.kron(
            np.eye(5), SCATTER
        )

    y = draw(covariance((0, 0, 1, 0, 1)))
    joint = [
        log_density(covariance(cluster), y) + np.log([0.7, 0.3])[list(cluster)].sum()
        for cluster in product(range(2), repeat=5)
    ]
    data = write_arrays(Y=y.reshape(5, 18), time=TIME, replicate=REPLICATE)
    got = fit("hierarchical_gp_clusters", data, K=2, cluster_variance=variance, **HELD)
    assert got.info["objective"]["kind"] == "elbo"
    assert sorted(joint)[-2] - slack <= got.objective <= logsumexp(joint) + 1e-8


def test_an_output_is_mixed_over_its_position_s_levels() -> None:
    model = write_model("""
        dim N
        dim K = 2
        data x[N]: real
        latent centre[K] ~ normal(0, 3)
        latent cluster[N] ~ categorical([1 for k in K])
        latent own[n in N] ~ normal(centre[cluster[n]], 1)
        observe x[n] ~ normal(own[n], 1)
    """)
    x = np.random.default_rng(0).normal(np.repeat([-2, 2], 15), 1.4)
    got = fit(model, write_arrays(x=x), "--infer=approximate")
    shares, means = got["cluster.prob"], (x[:, None] + got["centre"]) / 2
    mean = np.sum(shares * means, axis=1)
    variance = np.sum(shares * (0.5 + got["centre.sd"] ** 2 / 4 + (means - mean[:, None]) ** 2), axis=1)
    assert np.allclose([got["own"], got["own.sd"]], [mean, np.sqrt(variance)], atol=1e-8)


def test_spare_clusters_are_emptied_and_new_points_are_placed() -> None:
    rng = np.random.default_rng(0)
    centres, truth = np.array([[-6.0, 0.0], [0.0, 6.0], [6.0, 0.0]]), np.repeat([0, 1, 2], [150, 90, 60])
    model = write_model("""
        dim N, D
        dim K = 8
        data x[N, D]: real
        param weight[K]: simplex
        param noise: positive
        latent centre[K, D] ~ normal(0, 10)
        latent cluster[N] ~ categorical(weight)
        observe x[n] ~ normal(centre[cluster[n]], noise)
    """)
    got = fit(model, write_arrays(x=centres[truth] + rng.normal(size=(300, 2))))
    assert (got["cluster"] == truth).all()
    assert np.diff(got.trace).min() > -1e-8
    assert predict(got, write_arrays(x=centres))["cluster"].tolist() == [0, 1, 2]
    at_centres = np.log([0.5, 0.3, 0.2]).sum() - 3 * np.log(2 * np.pi * got["noise"] ** 2)
    assert score(got, write_arrays(x=centres)) == pytest.approx(at_centres, abs=0.15)


def test_a_network_falls_into_its_blocks() -> None:
    rng = np.random.default_rng(1)
    block = np.repeat([0, 1, 2], [30, 20, 10])
    chance = np.where(same(block, block), 0.7, 0.05)
    links = rng.random((60, 60)) < chance
    model = write_model("""
        dim N
        dim K = 3
        data links[N, N]: binary
        param weight[K]: simplex
        param chance[K, K]: probability
        latent block[N] ~ categorical(weight)
        observe links[i, j] ~ bernoulli(chance[block[i], block[j]])
    """)
    got = fit(model, write_arrays(links=links))
    assert (got["block"] == block).all()
    found = got["chance"][block][:, block]
    joint = np.log(np.where(links, found, 1 - found)).sum() + np.log(got["weight"][block]).sum()
    assert got.objective == pytest.approx(joint, abs=1e-2)


@pytest.mark.parametrize("seed", [2, 3])
def test_faint_blocks_of_equal_size_are_found(seed: int) -> None:
    rng = np.random.default_rng(0)
    block = rng.integers(3, size=300)
    link = rng.random((300, 300)) < np.where(same(block, block), 0.1, 0.03)
    got = fit(ROOT / "tests/bench/survey/models/block_model.tacit", write_arrays(link=link), "--seed", seed)
    assert np.mean(same(got["block"], got["block"]) == same(block, block)) > 0.85


def test_a_subset_of_predictors_is_searched() -> None:
    rng = np.random.default_rng(2)
    x = rng.normal(size=(40, 6))
    y = 2 * x[:, 1] - 3 * x[:, 4] + rng.normal(0, 0.5, 40)
    model = write_model("""
        dim N, D
        data x[N, D]: real
        data y[N]: real
        param used[D]: binary
        latent w[D] ~ normal(0, 3)
        observe y[i] ~ normal(sum(used * w * x[i]), 0.5)
    """)
    got = fit(model, write_arrays(x=x, y=y))
    evidence = {
        used: log_density(9 * (x * used) @ x.T + 0.25 * np.eye(40), y) for used in product((0, 1), repeat=6)
    }
    assert evidence[tuple(got["used"])] == max(evidence.values())
    assert got.objective == pytest.approx(max(evidence.values()), abs=1e-7)
