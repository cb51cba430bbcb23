"""The 95% intervals of params, latents and outputs, against SciPy's quantiles."""

from typing import Any

import numpy as np
import pytest
from harness import Array, Fit, fit, parse_csv, predict, run, write_arrays, write_model, write_table
from numpy.testing import assert_allclose
from scipy import special, stats

LEVELS = np.array([0.025, 0.975])
Z = stats.norm.ppf(LEVELS)


def limits(fitted: Fit, name: str) -> Array:
    """As saved, with the ends last."""
    return np.stack([fitted[f"{name}.low"], fitted[f"{name}.high"]], -1)


def shown(fitted: Fit, name: str) -> Array:
    rows = parse_csv(run("show", fitted.path, name).stdout)
    return np.array([[float(row[end].replace("NA", "nan")) for end in ("low", "high")] for row in rows])


def assert_tails(distribution: Any, ends: Array, tolerance: float) -> None:
    assert_allclose(distribution.cdf(ends), np.broadcast_to(LEVELS, ends.shape), atol=tolerance)


def test_params_are_normal_in_their_free_coordinates() -> None:
    model = write_model("""
        dim N
        data y[N]: real
        data hit[N]: binary
        param level: real
        param scale: positive
        param chance: probability
        param idle: positive
        observe y[i] ~ normal(level + 0 * idle, scale)
        observe hit[i] ~ bernoulli(chance)
    """)
    y = np.array([1, 4, 2, 8, 3.0])
    fitted = fit(model, write_arrays(y=y, hit=[0, 0, 1, 0, 0]))
    assert_allclose(limits(fitted, "level"), y.mean() + Z * y.std() / 5**0.5, rtol=1e-3)
    assert_allclose(limits(fitted, "scale"), y.std() * np.exp(Z / 10**0.5), rtol=1e-3)
    assert_allclose(limits(fitted, "chance"), special.expit(np.log(0.25) + Z / 0.8**0.5), rtol=1e-3)
    assert_allclose(shown(fitted, "scale")[0], limits(fitted, "scale"))
    assert "idle.low" not in fitted.values
    row = next(line for line in run("show", fitted.path).stdout.splitlines() if line.startswith("scale"))
    assert_allclose([float(word) for word in row.split()[4:6]], limits(fitted, "scale"), rtol=1e-3)


def test_only_the_diagonal_of_a_covariance_is_positive() -> None:
    model = write_model("""
        dim N, D
        data y[N, D]: real
        param spread[D, D]: covariance
        observe y[n] ~ multi_normal([0 for d in D], spread)
    """)
    fitted = fit(model, write_arrays(y=np.random.default_rng(0).normal(size=(8, 2))))
    spread, error = fitted["spread"], fitted["spread.se"]
    assert_allclose(limits(fitted, "spread")[1, 1], spread[1, 1] * np.exp(Z * (2 / 8) ** 0.5), rtol=1e-3)
    assert_allclose(limits(fitted, "spread")[0, 1], spread[0, 1] + Z * error[0, 1])


def test_a_mixture_of_normals_has_students_tails() -> None:
    model = write_model("""
        dim N
        data y[N]: real
        latent variance ~ inverse_gamma(1, 1)
        latent level ~ normal(0, sqrt(variance))
        output growth = exp(level)
        observe y[i] ~ normal(level, sqrt(variance))
    """)
    y = np.array([0.3, -0.2, 0.5])
    fitted = fit(model, write_arrays(y=y))
    rate = 1 + (y @ y - y.sum() ** 2 / 4) / 2
    level = stats.t(5, y.sum() / 4, (rate / 2.5 / 4) ** 0.5)
    assert_tails(level, limits(fitted, "level"), 0.002)
    assert_tails(level, np.log(limits(fitted, "growth")), 0.006)
    assert_tails(stats.invgamma(2.5, scale=rate), limits(fitted, "variance"), 0.015)


def test_conjugate_latents_and_their_outputs() -> None:
    model = write_model("""
        dim N
        data y[N]: count
        latent rate[N] ~ gamma(0.5, 1)
        output total = sum(rate)
        observe y[i] ~ poisson(rate[i])
    """)
    y = np.resize([0, 1, 6], 15)
    fitted = fit(model, write_arrays(y=y))
    assert_tails(stats.gamma(0.5 + y[:, None], scale=0.5), limits(fitted, "rate"), 0.02)
    assert_tails(stats.gamma(7.5 + y.sum(), scale=0.5), limits(fitted, "total"), 0.012)


LINKS = """
    dim N
    data y[N]: real
    latent u[N] ~ normal(0, 1)
    output rate[i in N] = exp(u[i])
    output chance[i in N] = sigmoid(u[i])
    output square[i in N] = u[i]^2
    observe y[i] ~ normal(u[i], 1)
"""


def test_functions_of_a_normal_latent() -> None:
    y = np.array([-3, 0, 2.0])
    fitted = fit(write_model(LINKS), write_arrays(y=y))
    u = stats.norm(y[:, None] / 2, 0.5**0.5)
    assert_allclose(limits(fitted, "u"), u.ppf(LEVELS))
    assert_tails(u, np.log(limits(fitted, "rate")), 0.001)
    assert_tails(u, special.logit(limits(fitted, "chance")), 0.001)
    assert_tails(stats.ncx2(1, y[:, None] ** 2 / 2 + 1e-9), 2 * limits(fitted, "square"), 0.001)


def test_large_arrays_have_intervals_that_are_not_stored() -> None:
    y = np.linspace(-8, 8, 10001)
    fitted = fit(write_model(LINKS), write_arrays(y=y))
    assert not [name for name in fitted.values if name.endswith((".low", ".high"))]
    u = stats.norm(y[:, None] / 2, 0.5**0.5)
    assert_allclose(shown(fitted, "u"), u.ppf(LEVELS), atol=1e-9)
    assert_allclose(np.log(shown(fitted, "rate")), u.ppf(LEVELS), atol=1e-6)
    assert_tails(u, special.logit(shown(fitted, "chance")), 0.012)


@pytest.mark.parametrize("flags", [(), ("--by", "g")])
def test_predictions_and_separate_fits_keep_their_own_cells(flags: tuple[str, ...]) -> None:
    fitted = fit(write_model(LINKS), write_table(g=list("abab"), y=[0, 1, 2, 3]), *flags)
    assert_allclose(np.log(limits(fitted, "rate")), limits(fitted, "u"), atol=0.01)
    later = predict(fitted, write_table(g=list("bab"), y=[4, np.nan, np.nan]))
    assert_allclose(np.log(limits(later, "rate")), [2 + Z * 0.5**0.5, Z, Z], atol=0.01)
    assert_allclose(limits(later, "y"), [[4, 4], Z * 2**0.5, Z * 2**0.5])
