"""A few latents that are not Gaussian, against conjugate formulas and fine grids."""

import numpy as np
import pytest
from harness import Array, fit, write_arrays, write_model, write_table
from scipy import optimize, special, stats

EFFECTS = np.array([12.0, -4, 3, 25, 7, 1])
ERRORS = np.array([6.0, 5, 9, 8, 4, 7])


def pooled_density(taus: Array, centre: float, centre_sd: float) -> Array:
    """The log joint density of the effects and of each spread, under a half Cauchy prior."""
    covariances = [np.diag(ERRORS**2 + tau**2) + centre_sd**2 for tau in taus]
    given = [stats.multivariate_normal.logpdf(EFFECTS - centre, cov=each) for each in covariances]
    return np.asarray(stats.halfcauchy.logpdf(taus, 0, 5) + given)


def test_one_scale_gives_the_exact_evidence_and_posterior() -> None:
    got = fit("eight_schools", write_table(y=EFFECTS, sigma=ERRORS))
    taus = np.exp(np.arange(-14, 7, 0.1))
    joint = pooled_density(taus, 0, 5) + np.log(0.1 * taus)
    weights = special.softmax(joint)
    assert got.info["objective"]["kind"] == "log_likelihood"
    assert got.objective == pytest.approx(special.logsumexp(joint), abs=1e-4)
    assert got["tau"] == pytest.approx(weights @ taus, rel=1e-3)
    means = [
        (tau**2 * np.eye(6) + 25) @ np.linalg.solve(np.diag(ERRORS**2 + tau**2) + 25, EFFECTS) for tau in taus
    ]
    assert got["theta"] == pytest.approx(weights @ np.array(means), abs=1e-2)


def test_a_param_maximises_the_integral_and_not_the_mode() -> None:
    model = write_model("""
        dim School
        data y[School]: real
        data sigma[School]: positive
        param mu: real
        latent tau ~ half_cauchy(5)
        latent theta[School] ~ normal(mu, tau)
        observe y[j] ~ normal(theta[j], sigma[j])
    """)
    got = fit(model, write_table(y=EFFECTS, sigma=ERRORS))
    taus = np.exp(np.arange(-14, 7, 0.3))
    best = optimize.minimize_scalar(lambda mu: -special.logsumexp(pooled_density(taus, mu, 0), b=0.3 * taus))
    assert got.objective == pytest.approx(-best.fun, abs=1e-3)
    assert got["mu"] == pytest.approx(best.x, abs=0.06)


@pytest.mark.parametrize(("count", "tolerance"), [(2, 2e-3), (3, 5e-3), (6, 0.06)])
def test_conjugate_rates_and_shares(count: int, tolerance: float) -> None:
    events = np.array([0, 14, 3, 200, 1])[: count - 1]
    model = write_model("""
        dim K
        data events[K]: count
        data wins: count
        latent rate[K] ~ gamma(2, 0.5)
        latent share ~ beta(2, 3)
        output product = share * rate[0]
        observe events[k] ~ poisson(rate[k])
        observe wins ~ binomial(10, share)
    """)
    got = fit(model, write_arrays(events=events, wins=9))
    evidence = stats.nbinom.logpmf(events, 2, 1 / 3).sum() + stats.betabinom.logpmf(9, 10, 2, 3)
    assert got.objective == pytest.approx(evidence, abs=tolerance)
    assert got["rate"] == pytest.approx((2 + events) / 1.5, rel=tolerance)
    assert got["rate.sd"] == pytest.approx(np.sqrt(2 + events) / 1.5, rel=2 * tolerance)
    assert got["product"] == pytest.approx(11 / 15 * 2 / 1.5, rel=tolerance)


def test_a_scale_over_sites_bounds_the_evidence_closely() -> None:
    counts = np.array([3, 19, 8, 41, 12])
    model = write_model("""
        dim N
        data y[N]: count
        latent log_spread ~ normal(0, 0.7)
        latent level[N] ~ normal(2, exp(log_spread))
        observe y[i] ~ poisson(exp(level[i]))
    """)
    got = fit(model, write_table(y=counts))
    logs, levels = np.arange(-4, 4, 0.05), np.arange(-4, 7, 0.005)
    prior = stats.norm.pdf(levels, 2, np.exp(logs)[:, None]) * 0.005
    each = prior @ stats.poisson.pmf(counts, np.exp(levels)[:, None])
    joint = each.prod(1) * stats.norm.pdf(logs, 0, 0.7) * 0.05
    assert np.log(joint.sum()) - 0.05 < got.objective < np.log(joint.sum())
    assert got["log_spread"] == pytest.approx(joint @ logs / joint.sum(), abs=0.01)


def test_each_problem_has_a_grid_of_its_own() -> None:
    counts = np.array([[0, 1, 0], [30, 41, 35]])
    model = write_model("""
        dim Site, Day
        data Y[Site, Day]: count
        param shape[Site]: positive
        latent rate[s in Site] ~ gamma(shape[s], 1)
        observe Y[s, d] ~ poisson(rate[s])
    """)
    got = fit(model, write_arrays(Y=counts), shape=[1.5, 20])
    assert got["rate"] == pytest.approx((np.array([1.5, 20]) + counts.sum(1)) / 4, rel=1e-3)
