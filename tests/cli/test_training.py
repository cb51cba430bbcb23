"""Training on minibatches and windows. Objectives and outputs are checked against NumPy, on all rows."""

from pathlib import Path

import numpy as np
import pytest
from harness import MODELS, Array, error_of, fit, predict, run_json, score, write_arrays, write_model
from numpy.testing import assert_allclose
from scipy import signal, special, stats

PAIRS = """
dim N, D
data a[N, D]: real
data b[N, D]: real
param w[D]: real
"""
MATCH = PAIRS + "contrast match[i in N, j in N] = sum(w * (a[i] * b[j] - b[j]^2 / 2 * 0.8))"
TINY = {"Z": 4, "C": 4, "widths": [16], "kernels": [3, 3], "dilations": [1, 3], "channels": 8, "smoothing": 2}


def pairs(rows: int) -> tuple[Array, Array]:
    """Each `b` is standard normal, and has a correlation of 0.8 with `a` in the first column alone."""
    a, noise = np.random.default_rng(0).normal(size=(2, rows, 2))
    return a, np.c_[0.8 * a[:, 0] + 0.6 * noise[:, 0], noise[:, 1]]


def info_nce(a: Array, b: Array, w: Array, negatives: Array) -> float:
    partners = b[np.c_[np.arange(len(a)), negatives]]
    scores = (w * (a[:, None] * partners - 0.4 * partners**2)).sum(2)
    return float(special.log_softmax(scores, 1)[:, 0].mean())


def spikes(events: int) -> tuple[Array, Array]:
    """Four units that mostly fire in turn. Some times are tied, and the marks are not scaled."""
    rng = np.random.default_rng(1)
    unit = np.cumsum(rng.choice(4, events, p=[0.02, 0.94, 0.02, 0.02])) % 4
    marks = 300 * np.eye(4)[unit] + 20 * rng.normal(size=(events, 4))
    return np.round(np.cumsum(rng.exponential(0.01, events)), 3), marks


def test_a_contrast_learns_the_density_ratio_and_scores_new_rows_alone() -> None:
    a, b = pairs(12000)
    a[10000:] *= 0.5
    fitted = fit(
        write_model(MATCH),
        write_arrays(a=a[:10000], b=b[:10000]),
        "--negatives",
        8,
        "--ramp",
        2,
        "--holdout=N=0:2000",
    )
    rng, w = np.random.default_rng(2), fitted["w"]
    assert fitted.info["objective"]["kind"] == "contrastive"
    assert fitted.info["objective"]["chance"] == pytest.approx(-np.log(9))
    assert_allclose(w, [0.8 / 0.36, 0], atol=0.15)
    new = score(fitted, write_arrays(a=a[10000:], b=b[10000:]))
    for value, first, end in (
        (fitted.objective, 2000, 10000),
        (fitted.info["holdout"]["value"], 0, 2000),
        (new, 10000, 12000),
    ):
        negatives = rng.integers(end - first, size=(end - first, 8))
        assert value == pytest.approx(info_nce(a[first:end], b[first:end], w, negatives), abs=0.04)


def test_a_condition_on_the_partner_limits_the_negatives() -> None:
    a, b = pairs(4000)
    side = (b[:, 0] > 0).astype(int)
    text = MATCH + " where i > 0 and side[j] == side[i] and j != i\ndata side[N]: binary"
    fitted = fit(write_model(text), write_arrays(a=a, b=b, side=side), "--negatives", 32, w=[2, 0])
    rng = np.random.default_rng(3)
    negatives = np.where(side[:, None], *(rng.choice(np.flatnonzero(side == s), (4000, 32)) for s in (1, 0)))
    assert fitted.info["points"] == 3999
    assert fitted.objective == pytest.approx(info_nce(a, b, np.array([2, 0]), negatives), abs=0.03)


def test_a_sampled_mean_has_the_optimum_of_the_whole_mean() -> None:
    a, b = pairs(1500)
    text = PAIRS + "factor f[i in N] = sum(w * a[i] * b[i]) - mean(sum(w * a[i] * b[j])^2 for j in sample(N))"
    data = write_arrays(a=a, b=b)
    whole, estimated = fit(write_model(text.replace("sample(N)", "N")), data), fit(write_model(text), data)
    assert "64 negatives" in estimated.info["plan"]
    assert_allclose(estimated["w"], whole["w"], atol=0.02)
    assert estimated.objective == pytest.approx(whole.objective, rel=0.06)


@pytest.mark.parametrize("keep", [0.5, 0.999])
def test_a_long_stream_has_no_seams(keep: float) -> None:
    """The second recurrence remembers far more than the first burn-in that is tried."""
    text = f"""
import nets
dim N, D
data x[N, D]: real
data y[N]: real
net filter = conv(3, 5, 2)
let drive = filter(x)
let h[t in N] = drive[t, 0] + (if t > 0 then {keep} * h[t - 1] else 0)
output guess[t in N] = h[t] + (if t + 2 < size(N) then drive[t + 2, 1] else 0)
observe y[t] ~ normal(guess[t], 10)
"""
    rng = np.random.default_rng(4)
    x, y = rng.normal(size=(300_000, 2)), rng.normal(size=300_000)
    fitted = fit(write_model(text), write_arrays(x=x, y=y), "--steps", 3)
    padded = np.r_[np.zeros((10, 2)), x]
    drive = fitted["filter.b"] + sum(
        padded[10 - 5 * k :][: len(x)] @ fitted["filter.w"][:, k].T for k in range(3)
    )
    guess = signal.lfilter([1], [1, -keep], drive[:, 0]) + np.r_[drive[2:, 1], 0, 0]
    assert_allclose(fitted["guess"], guess, atol=1e-3 * guess.std())
    assert fitted.objective == pytest.approx(stats.norm.logpdf(y, guess, 10).sum(), rel=1e-4)


@pytest.mark.parametrize("taps", [3, 12])
def test_windows_that_overhang_the_ends_give_the_whole_objective(taps: int) -> None:
    """With too few rows to validate, the trace sums windows that cover them all."""
    text = f"""
import nets
dim N, D
data x[N, D]: real
data y[N]: real
net filter = conv({taps}, 2, 16) >> tanh >> conv({taps}, 1, 2)
let drive = filter([x[t] + log(t + 1) for t in N])
output guess[t in N] = drive[t, 0] + (if t + 5 < size(N) then drive[t + 5, 1] else 0)
observe y[t] ~ normal(guess[t], 1)
"""
    rng = np.random.default_rng(5)
    x, y = rng.normal(size=(95, 16)), rng.normal(size=95)
    fitted = fit(write_model(text), write_arrays(x=x, y=y), "--steps", 30, "--window", 20)
    assert "windows of 20" in fitted.info["plan"]
    assert fitted.trace[-1] > fitted.trace[0]
    assert fitted.trace[-1] == pytest.approx(stats.norm.logpdf(y, fitted["guess"]).sum(), rel=1e-5)


def test_c3po_learns_an_order_continues_and_is_causal() -> None:
    times, marks = spikes(5000)
    data = write_arrays(time=times[:4000], mark=marks[:4000])
    fitted = fit("c3po", data, "--negatives", 8, "--steps", 300, "--batch", 4, "--window", 64, **TINY)
    assert "4 windows of 64" in fitted.info["plan"]
    assert score(fitted, write_arrays(time=times[4000:], mark=marks[4000:])) > -1.5  # chance is -2.2
    changed = np.r_[marks[4000:4500], marks[:500]]
    plain, other = (
        predict(fitted, write_arrays(time=times[4000:], mark=m))["context"] for m in (marks[4000:], changed)
    )
    assert_allclose(plain[:500], other[:500], atol=1e-5)
    assert np.abs(plain[500:] - other[500:]).max() > 0.1
    again = fit("c3po", data, "--negatives", 8, "--steps", 1, "--init", fitted.path, **TINY)
    assert again.objective == pytest.approx(fitted.objective, abs=0.01)


def test_threads_do_not_change_a_recurrent_fit() -> None:
    times, marks = spikes(3000)
    data = write_arrays(time=times, mark=marks)
    one, two = (fit("c3po_likelihood", data, "--steps", 4, "--threads", threads) for threads in (1, 2))
    assert one.objective == two.objective
    np.testing.assert_array_equal(one["context"], two["context"])


def test_a_time_that_goes_backwards_is_named() -> None:
    times, marks = spikes(200)
    times[120] = 0
    message = error_of("explain", MODELS / "c3po.tacit", write_arrays(time=times, mark=marks))
    assert "earlier" in message
    assert "120" in message


def test_one_event_is_too_few() -> None:
    data = write_arrays(time=[0.0], mark=[[1.0, 2.0]])
    assert "no pair of positions" in error_of("explain", MODELS / "c3po.tacit", data)


def curve(rows: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(5)
    hidden = np.sin(np.linspace(0, 9, rows))
    bent = np.c_[hidden, hidden**2, np.sin(3 * hidden), np.abs(hidden)]
    return bent, bent + 0.05 * rng.normal(size=bent.shape)


def test_an_autoencoder_beats_any_linear_model() -> None:
    _, y = curve(600)
    fitted = fit("vae", write_arrays(Y=y[::2]), "--steps", 600, Z=1)
    linear = stats.multivariate_normal(y.mean(0), np.cov(y.T)).logpdf(y[1::2]).sum()
    assert score(fitted, write_arrays(Y=y[1::2])) > linear + 200


def test_a_gaussian_process_behind_a_decoder() -> None:
    text = """
import nets
dim N, D
dim Z = 1
data t[N]: real
data Y[N, D]: real
net decoder = mlp([32], D)
param length: positive
param noise: positive
latent path[Z] ~ gp(rbf(1, length))
output clean[n in N] = decoder([path[z](t[n]) for z in Z])
observe Y[n] ~ normal(clean[n], noise)
infer path by inducing(20)
"""
    clean, y = curve(200)
    fitted = fit(write_model(text), write_arrays(t=np.arange(200), Y=y), "--steps", 3000)
    assert np.sqrt(np.mean((fitted["clean"] - clean) ** 2)) < 0.05
    assert fitted["noise"] < 0.08


OVERFLOWING = """
import nets
dim N, D
data x[N, D]: real
data y[N]: count
net rate = mlp([16, 16], 1)
observe y[n] ~ poisson(exp(rate(x[n])[0]))
"""


def counts() -> Path:
    rng = np.random.default_rng(6)
    x = rng.normal(size=(500, 2))
    return write_arrays(x=x, y=rng.poisson(np.exp(x[:, 0])))


def test_an_objective_that_overflows_rolls_back() -> None:
    model, data = write_model(OVERFLOWING), counts()
    fitted = fit(model, data, "--rate", 300, "--steps", 100)
    assert any("went back" in warning for warning in fitted.info["warnings"])
    assert fitted.objective >= fit(model, data, "--rate", 1e-12, "--steps", 1).objective - 0.01


def test_a_fit_that_is_cut_short_keeps_its_best_weights() -> None:
    fitted = fit(write_model(OVERFLOWING), counts(), "--time", 1e-9)
    assert (fitted.info["stop"], fitted.info["iterations"]) == ("time", 0)
    assert not any(value.any() for name, value in fitted.values.items() if name.endswith(".b"))


def test_explain_gives_the_reach() -> None:
    times, marks = spikes(20000)
    plan = run_json("explain", MODELS / "c3po.tacit", write_arrays(time=times, mark=marks))["plan"]
    assert "burn-in of 5680, against 128 negatives" in plan
