"""The standard errors of `select`, and leave-one-out, against closed forms."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from harness import Array, error_of, load_fit, run, run_json, write_arrays, write_model
from scipy import special, stats

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=64)
Y = 0.5 + 0.4 * X + RANDOM.normal(size=64)
LINE = """
    dim N
    const gain = 1
    data x[N]: real
    data y[N]: real
    latent a ~ normal(0, 2)
    latent b ~ normal(0, 2)
    observe y[i] ~ normal(a + gain * b * x[i], 1)
"""


def error_of_total(differences: Array) -> float:
    return float(differences.std(ddof=1) * len(differences) ** 0.5)


def worse_row(answer: dict[str, Any]) -> dict[str, Any]:
    row: dict[str, Any] = min(answer["rows"], key=lambda row: row["test"])
    assert [other["se"] for other in answer["rows"] if other is not row] == [None]
    return row


def line_covariance(gain: float, x: Array = X) -> Array:
    return np.asarray(4 + 4 * gain**2 * np.outer(x, x) + np.eye(len(x)))


@pytest.mark.parametrize("method", ["--holdout=N=20:64", "--folds=3"])
def test_independent_rows_count_one_by_one(method: str) -> None:
    model = write_model("""
        dim N
        const gap = 1
        data y[N]: real
        latent far[N] ~ bernoulli(0.3)
        observe y[i] ~ normal(gap * far[i], 1)
    """)
    answer = run_json("select", model, write_arrays(y=Y), "--over=gap=1,3", method)
    near, far = (np.log(0.7 * stats.norm.pdf(Y) + 0.3 * stats.norm.pdf(Y - gap)) for gap in (1, 3))
    first = 20 if "holdout" in method else 0
    assert worse_row(answer)["se"] == pytest.approx(error_of_total((near - far)[first:]))


def test_dependent_rows_count_in_blocks() -> None:
    call = ["select", write_model(LINE), write_arrays(x=X, y=Y), "--over=gain=0,1", "--holdout=N=32:64"]
    differences = [
        np.subtract(*(stats.multivariate_normal(cov=line_covariance(g, X[:n])).logpdf(Y[:n]) for g in (0, 1)))
        for n in range(32, 65, 2)
    ]
    error = error_of_total(np.diff(differences))
    assert worse_row(run_json(*call))["se"] == pytest.approx(error)
    assert f"{error:.3f}" in run(*call).stdout


def test_leave_one_out_of_a_regression() -> None:
    call = ["select", write_model(LINE), write_arrays(x=X, y=Y), "--over=gain=0,1", "--loo"]
    answer = run_json(*call, "-o", "best")
    exact = []
    for gain, row in enumerate(answer["rows"]):
        precision = np.linalg.inv(line_covariance(gain))
        exact.append(stats.norm.logpdf(precision @ Y / np.diag(precision), 0, np.diag(precision) ** -0.5))
        assert row["test"] == pytest.approx(exact[-1].sum(), abs=0.15)
        assert row["pareto"]["unreliable"] == 0 and row["pareto"]["worst"] < 0.7
    assert worse_row(answer)["se"] == pytest.approx(error_of_total(exact[0] - exact[1]), rel=0.02)
    assert answer["points"] == load_fit(Path("best")).info["points"] == 64


def test_leave_one_out_integrates_a_rows_own_latents() -> None:
    model = write_model("""
        dim N, D
        data y[N, D]: real
        latent level ~ normal(0, 1)
        latent own[N] ~ normal(0, 2)
        latent odd[N] ~ bernoulli(0.3)
        observe y[i, d] ~ normal(level + own[i] + 8 * odd[i], 0.2)
    """)
    random = np.random.default_rng(1)
    y = random.normal(8 * (np.arange(20) < 5), 2)[:, None] + random.normal(0, 0.2, (20, 2))
    level, row = np.linspace(-4, 4, 401), stats.multivariate_normal(cov=4 + 0.04 * np.eye(2))
    each = np.log(0.7 * row.pdf(y - level[:, None, None]) + 0.3 * row.pdf(y - 8 - level[:, None, None]))
    whole = each.sum(1) + stats.norm.logpdf(level)
    exact = (special.logsumexp(whole) - special.logsumexp(whole[:, None] - each, axis=0)).sum()
    (only,) = run_json("select", model, write_arrays(y=y), "--loo")["rows"]
    assert only["test"] == pytest.approx(exact, abs=0.2) and only["pareto"]["unreliable"] == 0


def test_leave_one_out_names_what_it_cannot_do() -> None:
    data = write_arrays(x=np.r_[X[:63], 60], y=Y)
    warning = run("select", write_model(LINE), data, "--loo").stderr
    assert "1 of the 64 positions of N" in warning and "N[63]" in warning
    with_param = write_model(LINE.replace("latent a ~ normal(0, 2)", "param a: real"))
    assert "`a` would be fitted to the row" in error_of("select", with_param, data, "--loo")
    run("select", with_param, data, "--loo", "--set=a=0")
    assert "exactly one of" in error_of("select", with_param, data, "--loo", "--folds=2", status=2)
