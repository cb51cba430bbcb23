"""New rows: what was computed from the fitted ones stays, and a series that reads its own past goes on."""

from typing import Any

import numpy as np
import pytest
from harness import Array, Fit, error_of, fit, predict, score, write_arrays, write_model, write_table
from numpy.testing import assert_allclose
from scipy import stats

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(2, 30)) + 2
SERIES = "dim T\ndata y[T]: real\nparam a: real\nparam s: positive\n"
LAGGED = SERIES + "observe y[t] ~ normal(a * y[t - 1], s) where t > 0\n"


def forecast(fitted: Fit, steps: int) -> Fit:
    return predict(fitted, write_arrays(y=np.full(steps, np.nan)))


@pytest.mark.parametrize(
    ("expression", "want"),
    [
        ("t / size(T)", np.arange(20, 30) / 20),
        ("linspace(0, 1, T)[t]", np.arange(20, 30) / 19),
        ("linspace(0, 1, size(T))[t]", np.arange(20, 30) / 19),
        ("sum(x) / size(x)", X[:20].mean()),
        ("x[t] / dot(x, x)", X[20:] / (X[:20] @ X[:20])),
        ("sort(x)[3] + sort(x)[size(T) - 1] + median(x)", np.sort(X[:20])[[3, 19]].sum() + np.median(X[:20])),
        ("mean(x[1:] - x[:size(T) - 1])", np.diff(X[:20]).mean()),
        ("softmax(a * x)[t]", np.exp(X[20:]) / np.exp(X[:20]).sum()),
        ("mean(x[j] < x[t] for j in T)", (X[:20] < X[20:, None]).mean(1)),
        ("sum((j < t) * x[j] for j in T)", np.cumsum(X)[19:29]),
        ("if t + 1 < size(T) then x[t + 1] else 0", np.r_[X[21:], 0]),
        ("t < 1.075 * size(T)", np.arange(20, 30) < 22),
    ],
)
def test_what_was_computed_from_the_fitted_rows_keeps_its_value(expression: str, want: Any) -> None:
    model = write_model(SERIES + f"data x[T]: real\nobserve y[t] ~ normal(a * ({expression}), s)\n")
    fitted = fit(model, write_arrays(x=X[:20], y=Y[:20]), a=1, s=1)
    new = predict(fitted, write_arrays(x=X[20:]))
    assert_allclose(new["y"], np.broadcast_to(want, 10))
    assert new.objective == pytest.approx(fitted.objective)


def test_new_labels_do_not_rescale_the_old() -> None:
    text = SERIES + "dim G\ndata g[T]: G\ndata age[G]: real\n"
    model = write_model(text + "observe y[t] ~ normal(a * standardize(age)[g[t]] / size(G), s)\n")
    fitted = fit(model, write_table(g=["p", "q"], age=[10, 20], y=[0, 1]), a=1, s=1)
    assert_allclose(predict(fitted, write_table(g=["r", "p"], age=[40, 10]))["y"], [2.5, -0.5])


def linear_path(step: Any, past: Array, steps: int, width: int = 1) -> tuple[Array, Array]:
    """The mean and covariance of a series that gains `step(history, noise)` each time."""

    def run(noise: Array) -> Array:
        history = past
        for shock in noise.reshape(steps, width):
            history = np.concatenate([history, np.reshape(step(history, shock), (1, *past.shape[1:]))])
        return np.ravel(history[len(past) :])

    mean = run(np.zeros(steps * width))
    responses = np.array([run(unit) - mean for unit in np.eye(steps * width)])
    return mean, responses.T @ responses


def smoothed(history: Array) -> float:
    level = history[0]
    for value in history[1:]:
        level = 0.7 * level + 0.3 * value
    return float(level)


LINEAR: dict[str, tuple[str, Any]] = {
    "orders": (
        "observe y[t] ~ normal(1 + sum(a^(k + 1) * y[t - k - 1] for k in 3), s) where t > 2",
        lambda y: 1 + 0.7 ** np.arange(3, 0, -1) @ y[-3:],
    ),
    "let": (
        "let centred = y - mean(y)\nobserve y[t] ~ normal(a * centred[t - 2], s) where t > 1",
        lambda y: 0.7 * (y[-2] - Y.mean()),
    ),
    "window": ("observe y[t] ~ normal(mean([y[t - 1], y[t - 2]]), s) where t > 1", lambda y: y[-2:].mean()),
    "recurrence": (
        "let level[t in T] = if t == 0 then y[0] else a * level[t - 1] + (1 - a) * y[t]\n"
        "observe y[t] ~ normal(level[t - 1], s) where t > 0",
        smoothed,
    ),
    "cumsum": ("observe y[t] ~ normal(cumsum(y)[t - 1] / t, s) where t > 0", np.mean),
    "total": ("observe y[t] ~ normal(sum((j < t) * y[j] for j in T) / t, s) where t > 0", np.mean),
    "past": (
        "observe y[t] ~ normal(sum((j < t) * a^abs(t - j) * y[j] for j in T), s)",
        lambda y: 0.7 ** np.arange(len(y), 0, -1) @ y,
    ),
}


@pytest.mark.parametrize("name", LINEAR)
def test_a_linear_series_is_forecast_exactly(name: str) -> None:
    text, expected = LINEAR[name]
    new = forecast(fit(write_model(SERIES + text), write_arrays(y=Y), a=0.7, s=0.5), 6)
    mean, covariance = linear_path(lambda y, noise: expected(y) + 0.5 * noise, Y, 6)
    assert_allclose(new["y"], mean)
    assert_allclose(new["y.sd"], np.sqrt(np.diag(covariance)))
    assert new.info["plan"].endswith("forecast exactly")


def test_a_vector_series_is_forecast_given_the_cells_that_are_known() -> None:
    text = "dim T, D\ndata Y[T, D]: real\nparam A[D, D]: real\nparam S[D, D]: covariance\n"
    text += "output total[t in T] = sum(Y[t])\nobserve Y[t] ~ multi_normal(dot(A, Y[t - 1]), S) where t > 0\n"
    move, spread, past = np.array([[0.5, 0.3], [-0.2, 0.8]]), np.array([[1, 0.6], [0.6, 2]]), np.c_[X, Y]
    fitted = fit(write_model(text), write_arrays(Y=past), A=move, S=spread)
    mean, covariance = linear_path(
        lambda y, noise: move @ y[-1] + np.linalg.cholesky(spread) @ noise, past, 4, 2
    )
    for given in [], [5], [1, 2, 3, 6]:
        later = np.full(8, np.nan)
        later[given] = 1.5
        new = predict(fitted, write_arrays(Y=later.reshape(4, 2)))
        gain = covariance[:, given] @ np.linalg.inv(covariance[np.ix_(given, given)])
        want = mean + gain @ (later - mean)[given]
        assert_allclose(new["Y"].ravel(), want)
        assert_allclose(new["Y.sd"].ravel() ** 2, np.diag(covariance - gain @ covariance[given]), atol=1e-12)
        assert_allclose(new["total"], want.reshape(4, 2).sum(1))


def test_series_that_read_each_other_are_forecast_together() -> None:
    text = SERIES + "data x[T]: real\nobserve y[t] ~ normal(2 * x[t], s)\n"
    fitted = fit(
        write_model(text + "observe x[t] ~ normal(a * y[t - 1], s) where t > 0\n"),
        write_arrays(x=X, y=Y),
        a=0.4,
        s=0.5,
    )
    mean, covariance = linear_path(lambda y, noise: 0.8 * y[-1] + noise @ [1, 0.5], Y, 4, 2)
    new = forecast(fitted, 4)
    assert_allclose([new["y"], new["x"], new["y.sd"] ** 2], [mean, mean / 2, np.diag(covariance)])


def test_a_forecast_runs_through_an_end_that_was_held_out() -> None:
    new = forecast(fit(write_model(LAGGED), write_arrays(y=Y), "--holdout=T=27:", a=0.7, s=0.5), 3)
    mean, covariance = linear_path(lambda y, noise: 0.7 * y[-1] + 0.5 * noise, Y[:27], 6)
    assert_allclose([new["y"], new["y.sd"] ** 2], [mean[3:], np.diag(covariance)[3:]])


def test_a_score_leaves_out_the_terms_that_need_a_missing_value() -> None:
    fitted = fit(write_model(LAGGED), write_arrays(y=Y), a=0.7, s=0.5)
    want = stats.norm.logpdf([1, 3], [0.7 * Y[-1], 1.4], 0.5).sum()
    assert score(fitted, write_arrays(y=[1, np.nan, 2, 3])) == pytest.approx(want)


def test_counts_are_forecast_from_paths() -> None:
    model = write_model("dim T\ndata y[T]: count\nobserve y[t] ~ poisson(2 + 0.6 * y[t - 1]) where t > 0\n")
    fitted = fit(model, write_arrays(y=[3, 5, 12]))
    counts = np.arange(80)
    move = stats.poisson.pmf(counts, 2 + 0.6 * counts[:, None])
    laws = np.array([np.linalg.matrix_power(move, steps)[12] for steps in range(1, 5)])
    new = forecast(fitted, 4)
    assert_allclose(new["y"], laws @ counts, rtol=0.01)
    assert_allclose(new["y.sd"] ** 2, laws @ counts**2 - (laws @ counts) ** 2, rtol=0.03)
    between = move[12] * move[:, 3] / (move[12] @ move[:, 3])
    assert_allclose(predict(fitted, write_arrays(y=[np.nan, 3]))["y"], [between @ counts, 3], rtol=0.01)


def test_a_volatility_is_forecast_from_paths() -> None:
    text = "dim T\ndata y[T]: real\n"
    text += "output h[t in T] = if t == 0 then var(y) else 0.1 + 0.2 * y[t - 1]^2 + 0.6 * h[t - 1]\n"
    new = forecast(fit(write_model(text + "observe y[t] ~ normal(0, sqrt(h[t]))\n"), write_arrays(y=Y)), 8)
    variance = Y.var()
    for value in Y:
        variance = 0.1 + 0.2 * value**2 + 0.6 * variance
    want = 0.5 + (variance - 0.5) * 0.8 ** np.arange(8)
    assert_allclose([new["h"], new["y.sd"] ** 2], [want, want], rtol=0.03)
    assert_allclose(new["y"], 0, atol=0.03)


def test_labels_are_forecast_from_paths() -> None:
    text = "dim T\ndim K = 2\ndata y[T]: K\nparam P[K, K]: simplex\n"
    move = np.array([[0.9, 0.1], [0.3, 0.7]])
    fitted = fit(
        write_model(text + "observe y[t] ~ categorical(P[y[t - 1]]) where t > 0\n"),
        write_arrays(y=[0, 0, 1]),
        P=move,
    )
    new = forecast(fitted, 4)
    assert_allclose(
        new["y.prob"], [np.linalg.matrix_power(move, steps)[1] for steps in range(1, 5)], atol=0.01
    )
    assert new["y"].tolist() == [1, 1, 0, 0]


def test_a_forecast_carries_the_doubt_about_a_latent() -> None:
    model = write_model(
        SERIES + "latent c ~ normal(0, 1)\nobserve y[t] ~ normal(c + a * y[t - 1], s) where t > 0\n"
    )
    new = predict(
        fit(model, write_arrays(y=Y[:3]), a=0.7, s=1), write_arrays(y=[Y[3], np.nan, np.nan, np.nan])
    )
    centre, powers = (Y[1:4] - 0.7 * Y[:3]).sum() / 4, 0.7 ** np.arange(3)
    assert_allclose(new["y"][1:], 0.7 * powers * Y[3] + centre * powers.cumsum(), atol=0.03)
    assert_allclose(new["y.sd"][1:] ** 2, (powers**2).cumsum() + powers.cumsum() ** 2 / 4, rtol=0.03)


def test_a_sequence_net_forecasts() -> None:
    text = "import nets\ndim T, D\ndata Y[T, D]: real\nnet past = conv(2, 1, D) >> conv(2, 2, D)\n"
    text += "observe Y[t] ~ normal(past(Y)[t - 1], 0.5) where t > 0\n"
    fitted = fit(write_model(text), write_arrays(Y=Y[:, None]), "--steps=1")
    first, second = (fitted[f"past.{layer}.w"].ravel() for layer in (1, 2))
    taps, bias = np.outer(second, first).ravel(), fitted["past.2.b"] + second.sum() * fitted["past.1.b"]
    mean, covariance = linear_path(lambda y, noise: bias + taps @ y[:-5:-1] + 0.5 * noise, Y, 5)
    new = predict(fitted, write_arrays(Y=np.full((5, 1), np.nan)))
    assert_allclose([new["Y"].ravel(), new["Y.sd"].ravel() ** 2], [mean, np.diag(covariance)], atol=0.02)


def test_what_cannot_be_drawn_forward_is_refused() -> None:
    logged = SERIES + "let z = y^2\nobserve z[t] ~ normal(a * y[t - 1], s) where t > 0\n"
    circular = SERIES + "observe y[t] ~ normal(a * y[t] + 1, s)\n"
    for text, cause in (logged, "write the right side in terms of that"), (circular, "needs itself"):
        fitted = fit(write_model(text), write_arrays(y=Y), a=0.9, s=1)
        assert cause in error_of("predict", fitted.path, write_arrays(y=[np.nan] * 3), "-o", "new")
