"""`simulate --posterior` under each rule, and for each way in which a Gaussian latent can enter a term."""

import numpy as np
import pytest
from harness import fit, given_params, run, simulate, write_arrays, write_model
from numpy.testing import assert_allclose
from rule_examples import EXAMPLES
from scipy import special

DRAWS = ("--posterior", "--draws", 4000)


@pytest.mark.parametrize("rule", [name for name, example in EXAMPLES.items() if "latent" in example.model])
def test_draws_have_the_fits_moments(rule: str) -> None:
    example = EXAMPLES[rule]
    model, data = write_model(example.model), write_arrays(**example.data(example.rows))
    free = fit(model, data)
    params = {entry["name"]: free[entry["name"]] for entry in free.info["values"] if entry["kind"] == "param"}
    fitted = fit(model, data, **params)  # so that its sds, like the draws, are given the params
    drawn = simulate(fitted.path, "--posterior", "--draws", 200)
    if fitted.info["param_uncertainty"] == "counted":  # which draws leave out
        fitted = given_params(fitted)
    for name in (entry["name"] for entry in fitted.info["values"] if entry["kind"] == "latent"):
        assert drawn[name].shape == (200, *fitted[name].shape)
        if f"{name}.sd" in fitted.values:
            scores = (drawn[name] - fitted[name]) / fitted[f"{name}.sd"]
            assert np.abs(scores.mean(0)).max() < 0.3 and np.abs(scores.std(0) - 1).max() < 0.3, name
        else:
            assert_allclose(drawn[name].mean(0), fitted[f"{name}.prob"][..., 1], atol=0.12)


def test_gaussians_in_factors_and_in_other_densities() -> None:
    model = write_model("""
        dim N
        data y[N]: positive
        latent u[N] ~ normal(1, 2)
        factor smooth[i in N] = -1.5 * (u[i] - u[i - 1] - 0.5)^2 where i > 0
        factor pull = 0.7 * u[0] - sum(u)^2 / 8
        observe y[i] ~ log_normal(u[i], 0.8)
    """)
    y = np.array([2, np.nan, 0.5, 9])
    fitted = fit(model, write_arrays(y=y))
    done = run("simulate", fitted.path, *DRAWS, "-o", "drawn.npz")
    assert done.stderr == ""
    step, seen = np.diff(np.eye(4), axis=0), ~np.isnan(y) / 0.64
    covariance = np.linalg.inv(np.eye(4) / 4 + 3 * step.T @ step + 0.25 + np.diag(seen))
    mean = covariance @ (0.25 + 1.5 * step.sum(0) + [0.7, 0, 0, 0] + seen * np.nan_to_num(np.log(y)))
    drawn = np.load("drawn.npz")["u"]
    assert_allclose(drawn.mean(0), mean, atol=0.03)
    assert_allclose(np.cov(drawn.T), covariance, atol=0.02)


@pytest.mark.parametrize("prior", ["log_normal", "own"])
def test_a_gaussian_in_the_prior_of_another_latent(prior: str) -> None:
    model = write_model(f"""
        dist own(m, s): positive {{ logpdf(v) = logpdf(normal(m, s), log(v)) - log(v) }}
        dim N
        data y[N]: count
        latent level ~ normal(0, 3)
        latent rate[N] ~ {prior}(level, 0.5)
        observe y[i] ~ poisson(rate[i])
    """)
    fitted = fit(model, write_arrays(y=[3, 9, 4]))
    assert "level integrated out" in fitted.info["plan"]
    drawn = simulate(fitted.path, *DRAWS)
    precision = 1 / 9 + 3 / 0.25
    residual = drawn["level"] - np.log(drawn["rate"]).sum(1) / 0.25 / precision
    assert_allclose([residual.mean(), residual.std()], [0, precision**-0.5], atol=0.015)


OCCUPANCY = """
    dim Site
    data y[Site]: count
    latent chance ~ uniform(0, 1)
    latent ease[Site] ~ normal(-1, 1)
    latent there[Site] ~ bernoulli(chance)
    output occupied = sum(there)
    observe y[i] ~ binomial(4, there[i] * sigmoid(ease[i]))
"""


def test_a_discrete_latent_is_drawn_given_the_gaussians() -> None:
    random = np.random.default_rng(0)
    y = random.binomial(4, (random.uniform(size=300) < 0.6) * special.expit(random.normal(-1, 1, 300)))
    fitted = fit(write_model(OCCUPANCY), write_arrays(y=y))
    drawn = simulate(fitted.path, "--posterior", "--draws", 1000)
    assert drawn["there"][:, y > 0].all() and (drawn["occupied"] == drawn["there"].sum(1)).all()
    unseen = drawn["chance"][:, None] * special.expit(-drawn["ease"][:, y == 0]) ** 4
    given = unseen / (unseen + 1 - drawn["chance"][:, None])
    assert_allclose(np.polyfit(given.ravel(), drawn["there"][:, y == 0].ravel(), 1), [1, 0], atol=0.02)
    assert fitted["occupied"] == pytest.approx(drawn["occupied"].mean(), abs=1.5)
    assert fitted["occupied.sd"] == pytest.approx(drawn["occupied"].std(), rel=0.08)


@pytest.mark.parametrize(("shared", "tolerance"), [(1e-6, 1e-4), (0.3, 0.01), (1, 0.03)])
def test_a_long_sum_of_nonlinear_terms(shared: float, tolerance: float) -> None:
    model = write_model(f"""
        dim N = 2500
        latent common ~ normal(0, {shared})
        latent own[N] ~ normal(0, 0.5)
        output total = 3 + sum(exp(common + own[i]) for i in N) / 2
        data y: real
        observe y ~ normal(0, 1)
    """)
    fitted = fit(model, write_arrays(y=0.0))
    each = np.exp((shared**2 + 0.25) / 2)
    variance = each**2 * 2500 * (np.expm1(shared**2 + 0.25) + 2499 * np.expm1(shared**2))
    assert fitted["total"] == pytest.approx(3 + 1250 * each, rel=1e-6)
    assert fitted["total.sd"] == pytest.approx(variance**0.5 / 2, rel=tolerance)


def test_a_long_sum_along_a_function() -> None:
    model = write_model("""
        dim N = 2100
        latent f ~ gp(matern12(1, 20))
        output area = mean(exp(f(i)) for i in N)
        data y: real
        observe y ~ normal(f(-1000), 1)
    """)
    lags = np.arange(-2099, 2100)
    variance = np.e * (2100 - np.abs(lags)) @ np.expm1(np.exp(-np.abs(lags) / 20)) / 2100**2
    assert fit(model, write_arrays(y=0.0))["area.sd"] == pytest.approx(variance**0.5, rel=0.06)


def test_only_what_is_simulated_needs_a_draw_entry() -> None:
    model = write_model("""
        dim N, K
        dist chained(centre[I]): real { logpdf(v[I]) = -sum((v[i] - centre[i])^4 for i in I) }
        data y[N, K]: real
        latent u[K] ~ chained([0 for k in K])
        output gap = u[1] - u[0]
        observe y[n] ~ chained(u)
    """)
    fitted = fit(model, write_arrays(y=[[0, 1], [0.5, 2]]))
    assert "leave out `y`" in run("simulate", fitted.path, *DRAWS, "-o", "drawn.npz").stderr
    drawn = np.load("drawn.npz")
    assert_allclose(drawn["gap"], np.diff(drawn["u"])[:, 0])
    assert_allclose(drawn["u"].mean(0), fitted["u"], atol=0.02)
    assert "`draw` entry" in run("simulate", fitted.path, "-o", "prior.npz", status=1).stderr
