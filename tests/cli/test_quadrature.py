"""A few latents that are not Gaussian, against conjugate formulas and fine grids."""

import numpy as np
import pytest
from harness import Array, fit, predict, write_arrays, write_model, write_table
from numpy.testing import assert_allclose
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


KINKS = """
dim N
data x[N]: real
data y[N]: real
latent a ~ laplace(0, 1)
latent b ~ laplace(0, 1)
latent high ~ bernoulli(0.3)
observe y[n] ~ laplace(a + b * x[n] + 4 * high, 0.4)
"""


@pytest.mark.parametrize("seed", range(3))
def test_kinks_under_a_mixture(seed: int) -> None:
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=5), rng.normal(1.7, 0.5, 5)
    got = fit(write_model(KINKS), write_arrays(x=x, y=y))
    a, b, high = np.meshgrid(np.arange(-6, 6, 0.02), np.arange(-4, 4, 0.02), [0, 1], sparse=True)
    joint = -abs(a) - abs(b) + np.log(np.where(high, 0.3, 0.7) / 4 * 0.02**2)
    for each, seen in zip(x, y, strict=True):
        joint = joint - abs(a + b * each + 4 * high - seen) / 0.4 - np.log(0.8)
    weights = special.softmax(joint)
    assert got.objective == pytest.approx(special.logsumexp(joint), abs=0.01)
    assert got["a"] == pytest.approx((weights * a).sum(), abs=0.02)
    assert got["high"] == pytest.approx((weights * high).sum(), abs=0.01)
    assert got.info["iterations"] > 0


@pytest.mark.parametrize(
    ("curve", "centre"), [("x^2", 0), ("x^2", 0.5), ("abs(x - 1)", 0), ("5 * sin(x)", 0)]
)
def test_modes_far_apart(curve: str, centre: float) -> None:
    model = f"data y: real\nlatent x ~ normal({centre}, 3)\nobserve y ~ normal({curve}, 0.1)"
    model += "\ninfer x by quadrature"
    got = fit(write_model(model), write_arrays(y=4.0))
    x = np.arange(-20, 20, 0.002)
    mean = {"x^2": x**2, "abs(x - 1)": abs(x - 1), "5 * sin(x)": 5 * np.sin(x)}[curve]
    joint = stats.norm.logpdf(x, centre, 3) + stats.norm.logpdf(4, mean, 0.1) + np.log(0.002)
    weights = special.softmax(joint)
    assert got.objective == pytest.approx(special.logsumexp(joint), abs=0.02)
    assert got["x"] == pytest.approx(weights @ x, abs=0.1)
    assert got["x.sd"] == pytest.approx(np.sqrt(weights @ (x - weights @ x) ** 2), rel=0.05)


def test_relabelled_modes_count_toward_the_evidence_but_are_not_averaged() -> None:
    y = np.random.default_rng(0).normal(np.repeat([-6, 0, 7], 10), 0.5)
    model = write_model("""
        dim N
        dim K = 3
        data y[N]: real
        latent centre[K] ~ cauchy(0, 5)
        latent z[N] ~ categorical([1 for k in K])
        observe y[n] ~ normal(centre[z[n]], 0.5)
    """)
    got = fit(model, write_arrays(y=y))
    grid = np.arange(-9, 9, 0.01)
    each = stats.norm.logpdf(y.reshape(3, 10, 1), grid, 0.5).sum(1) + stats.cauchy.logpdf(grid, 0, 5)
    one_order = special.logsumexp(each, 1, b=0.01).sum() - 30 * np.log(3)
    assert got.objective == pytest.approx(one_order + np.log(6), abs=0.01)
    assert np.sort(got["centre"]) == pytest.approx(special.softmax(each, 1) @ grid, abs=0.01)
    assert "only in the order" in str(got.info["warnings"])


def test_replicates_with_no_params_are_separate_problems() -> None:
    text = "dim R, N\ndata c[R, N]: count\nlatent rate[R] ~ gamma(2, 1)\nobserve c[r, n] ~ poisson(rate[r])\n"
    counts = np.random.default_rng(0).poisson(2, (30, 4))
    data, shape = write_arrays(c=counts), 2 + counts.sum(1)
    fitted = fit(write_model(text), data)
    assert "one problem for each R; rate by quadrature" in fitted.info["plan"]
    assert_allclose(fitted["rate"], shape / 5, rtol=1e-3)
    assert_allclose(fitted["rate.sd"], np.sqrt(shape) / 5, rtol=5e-3)
    assert_allclose(predict(fitted, write_arrays(c=counts[:2]))["rate"], shape[:2] / 5, rtol=1e-3)
    pooled = fit(write_model(text + "output total = sum(rate)\n"), data)
    assert_allclose(pooled["total"], shape.sum() / 5, rtol=0.02)
