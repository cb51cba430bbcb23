"""A scalar that multiplies a chain is integrated around the chain's exact elimination."""

from collections.abc import Callable

import numpy as np
import pytest
from dense import draw, log_density
from harness import Array, fit, write_arrays, write_model
from scipy import stats
from scipy.special import logsumexp, softmax

STEPS = np.subtract.outer(np.arange(60), np.arange(60))


def series(rho: float = 0.7, scale: float = 1.0) -> Array:
    root = scale * np.tril(rho ** np.abs(STEPS))
    return np.asarray(root @ root.T + 0.25 * np.eye(60))


def shifted(rho: float) -> Array:
    """With a level of sd 2 that the series starts from and returns to."""
    return series(rho) + 4


CHAIN = "latent x[t in T] ~ normal(if t == 0 then 0 else {}, 1)\nobserve y[t] ~ normal({}, 0.5)"
CASES: dict[str, tuple[str, Callable[[float], Array]]] = {
    "coefficient": (CHAIN.format("c * x[t - 1]", "x[t]"), series),
    "on the right": (CHAIN.format("x[t - 1] * c", "x[t]"), series),
    "loading": (CHAIN.format("0.7 * x[t - 1]", "c * x[t]"), lambda c: series(scale=c)),
    "about a level": (
        """latent level ~ normal(0, 2)
latent x[t in T] ~ if t == 0 then normal(level, 1) else normal(level + c * (x[t - 1] - level), 1)
observe y[t] ~ normal(x[t], 0.5)""",
        shifted,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_evidence_and_the_scalar_are_those_of_a_dense_grid(name: str) -> None:
    text, covariance = CASES[name]
    y, grid = draw(series()), np.linspace(0, 1.1 if name != "loading" else 2, 400)
    model = write_model(f"dim T\ndata y[T]: real\nlatent c ~ normal(1, 0.4)\n{text}\n")
    got = fit(model, write_arrays(y=y))
    log = np.array([log_density(covariance(c), y) for c in grid]) + stats.norm(1, 0.4).logpdf(grid)
    assert got.objective == pytest.approx(logsumexp(log) + np.log(grid[1]), abs=0.02)
    mean = softmax(log) @ grid
    assert got["c"] == pytest.approx(mean, abs=0.01)
    assert got["c.sd"] == pytest.approx(np.sqrt(softmax(log) @ (grid - mean) ** 2), rel=0.05)
