"""The read-out, against nested cross-validation that fits every ridge from the samples."""

from typing import Any

import numpy as np
import pytest
from harness import Array, Fit, error_of, fit, run, run_json, write_arrays, write_model
from numpy.testing import assert_allclose
from scipy.linalg import cho_factor, cho_solve

RANDOM = np.random.default_rng(0)
TIME = np.cumsum(RANDOM.uniform(0.5, 1.5, 150))
FEATURES = 1e3 + RANDOM.normal(size=(150, 12))
TARGET = np.roll(FEATURES[:, :3] @ RANDOM.normal(size=(3, 2)), 2, axis=0) + RANDOM.normal(size=(150, 2))
PENALTIES = 10 ** np.arange(-8, 3.1, 0.5)


@pytest.fixture
def fitted() -> Fit:
    model = write_model("dim D, T\ndata x[D, T]: real\ndata time[T]: real\noutput state = x\n")
    return fit(model, write_arrays(x=FEATURES.T, time=TIME))


def squared_error(x: Array, y: Array, train: Array, test: Array, penalty: float) -> float:
    centred = x - x[train].mean(0)
    gram = np.einsum("ni,nj->ij", centred[train], centred[train])
    gram += penalty * np.mean(np.diag(gram)) * np.eye(len(gram))
    weights = cho_solve(cho_factor(gram), centred[train].T @ y[train])
    return float(np.sum((y[test] - y[train].mean(0) - centred[test] @ weights) ** 2))


def nested_r2(x: Array, y: Array) -> float:
    fold = np.searchsorted(np.arange(1, 6) * len(x) // 5, np.arange(len(x)), side="right")
    error = 0.0
    for held in range(5):
        others = [j for j in range(5) if j != held]
        inner = [
            sum(squared_error(x, y, (fold != held) & (fold != j), fold == j, penalty) for j in others)
            for penalty in PENALTIES
        ]
        error += squared_error(x, y, fold != held, fold == held, PENALTIES[np.argmin(inner)])
    return 1 - error / float(np.sum((y - y.mean(0)) ** 2))


def decode(fitted: Fit, target: Array, *flags: object) -> dict[str, Any]:
    return run_json("decode", fitted.path, "state", write_arrays(target=target), *flags)


@pytest.mark.parametrize("missing", [[], [7, 60, 61]])
def test_each_lag_matches_nested_cross_validation(fitted: Fit, missing: list[int]) -> None:
    target = TARGET.copy()
    target[missing, 0] = np.nan
    answer = decode(fitted, target, "--lags", "-1..3")
    assert answer["best"]["lag"] == 2
    assert answer == decode(fitted, target, "--lags", "-1..3", "--threads", 1)
    for row in answer["rows"]:
        rows = np.array([t for t in range(1, 147) if t + row["lag"] not in missing])
        assert_allclose(row["r2"], nested_r2(FEATURES[rows], target[rows + row["lag"]]), atol=1e-9)


def test_velocity_on_a_clock_of_its_own(fitted: Fit) -> None:
    times = np.linspace(20, 300, 500)
    position = np.sin(times / 3)
    inside = times[0] <= TIME
    velocity = np.interp(TIME[inside], times, np.gradient(position, times))
    answer = decode(fitted, position, "--derivative", "--times", write_arrays(time=times))
    assert_allclose(answer["best"]["r2"], nested_r2(FEATURES[inside], velocity[:, None]), atol=1e-9)


def test_a_data_file_decodes_like_a_fit(fitted: Fit) -> None:
    path = write_arrays(x=FEATURES, y=TARGET)
    assert run_json("decode", path, "x", f"{path}:y") == decode(fitted, TARGET)
    assert "at lag 2" in run("decode", path, "x", f"{path}:y", "--lags", "0..4").stdout


def test_refusals(fitted: Fit) -> None:
    call = "decode", fitted.path, "state"
    assert "150 (T)" in error_of(*call, write_arrays(y=TARGET[:99]))
    assert "is constant" in error_of(*call, write_arrays(y=np.full(150, 0.1)))
    assert "too few" in error_of(*call, write_arrays(y=TARGET), "--lags", "-80..80")
    assert "--lags" in error_of(*call, write_arrays(y=TARGET), "--lags", "3..1", status=2)
    assert "same units" in error_of(*call, write_arrays(y=TARGET), "--times", write_arrays(t=1e6 + TIME))
