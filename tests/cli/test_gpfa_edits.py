"""Smooth paths behind several tables, under other priors, and beside other latents."""

from functools import cache

import numpy as np
import pytest
from dense import draw, log_density, matern32, posterior, rbf, same
from harness import Array, fit, predict, run, run_json, score, simulate, write_arrays, write_model
from scipy import linalg, special, stats
from test_gpfa import BAYESIAN, DISGUISED, NOISE, STEP, error, fit_text, recording, reworded

TIME = np.arange(620.0)
GAIN = np.array([0.8, -1.2])
ONE_TABLE = """
dim Row, Bin
data Y[Row, Bin]: real
data gain[Row]: real
data time[Bin]: real
"""


@cache
def one_path() -> Array:
    noise = 0.7 * np.random.default_rng(1).normal(size=(2, 620))
    return np.asarray(np.outer(GAIN, draw(matern32(1, 8, TIME, TIME))) + noise)


def test_three_tables_at_their_own_times_match_dense_algebra() -> None:
    text = """
        dim Axis, Frame, Probe
        data B[Axis, Frame]: real
        data weight[Axis]: real
        data frame[Frame]: real
        data v[Probe]: real
        data probe[Probe]: real
        latent x ~ gp(matern32(1, 8))
        output path[t in Bin] = x(time[t])
        observe Y[n, t] ~ disguised(gain[n] * path[t], 0.7)
        observe B[a, f] ~ normal(1 + weight[a] * x(frame[f] - 2), 0.3)
        observe v[p] ~ normal(-2 * x(probe[p]), 0.5)
    """
    weight, frame, probe = np.array([1.0, 0.5]), np.arange(300.0, 700, 5), np.array([5.0, 5, 40, 660])
    times = np.r_[TIME, TIME, frame - 2, frame - 2, probe]
    gains = np.r_[GAIN.repeat(620), weight.repeat(80), [-2] * 4]
    noise = np.repeat([0.7, 0.3, 0.5], [1240, 160, 4])
    covariance = np.outer(gains, gains) * matern32(1, 8, times, times) + np.diag(noise**2)
    y = draw(covariance)
    tables = {"Y": y[:1240].reshape(2, -1), "B": 1 + y[1240:1400].reshape(2, -1), "v": y[1400:]}
    data = write_arrays(**tables, gain=GAIN, time=TIME, weight=weight, frame=frame, probe=probe)
    model = write_model(ONE_TABLE + text + DISGUISED)
    got = fit(model, data)
    assert "FFT" in got.info["plan"]
    assert got.objective == pytest.approx(log_density(covariance, y), abs=0.1)
    mean, sd = posterior(covariance, y, gains * matern32(1, 8, TIME, times), 1)
    assert got["path"] == pytest.approx(mean, abs=0.02)
    assert got["path.sd"] == pytest.approx(sd, rel=0.05)

    seen = np.ones(1404, dtype=bool)
    seen[1240:1400] = np.tile(np.arange(80) < 50, 2)
    held = fit(model, data, "--holdout=Frame=50:80").info["holdout"]["value"]
    assert held == pytest.approx(
        log_density(covariance, y) - log_density(covariance[np.ix_(seen, seen)], y[seen]), abs=0.2
    )


def evidence_of_one_path(length: float, noise: Array) -> Array:
    """For each noise, from the table's parts along the gains and across them."""
    powers, modes = linalg.eigh(GAIN @ GAIN * matern32(1, length, TIME, TIME))
    along, across = np.linalg.qr(GAIN[:, None], "complete")[0].T @ one_path()
    signal = stats.norm.logpdf(along @ modes, 0, np.sqrt(powers + noise[:, None] ** 2))
    return np.asarray((signal + stats.norm.logpdf(across, 0, noise[:, None])).sum(1))


def test_a_latent_length_and_noise_match_quadrature() -> None:
    text = """
        latent length ~ log_normal(2, 1)
        latent noise ~ half_normal(2)
        latent x ~ gp(matern32(1, length))
        observe Y[n, t] ~ disguised(gain[n] * x(time[t]), noise)
    """
    got = fit(write_model(ONE_TABLE + text + DISGUISED), write_arrays(Y=one_path(), gain=GAIN, time=TIME))
    lengths, noises = np.exp(np.arange(1.6, 2.6, 0.1)), np.arange(0.6, 0.8, 0.01)
    joint = np.array([evidence_of_one_path(length, noises) for length in lengths])
    joint += stats.norm.logpdf(np.log(lengths), 2)[:, None] + stats.halfnorm.logpdf(noises, 0, 2)
    assert "FFT" in got.info["plan"]
    assert got.objective == pytest.approx(special.logsumexp(joint, b=0.1 * 0.01), abs=0.3)
    for name, values, other in ("length", lengths, 1), ("noise", noises, 0):
        weights = special.softmax(joint).sum(other)
        sd = np.sqrt(weights @ (values - weights @ values) ** 2)
        assert got[name] == pytest.approx(weights @ values, abs=0.2 * sd)
        assert got[name + ".sd"] == pytest.approx(sd, rel=0.15)


def test_pooled_offsets_and_shared_slopes_match_dense_algebra() -> None:
    text = """
        dim J
        data u[Bin, J]: real
        latent x ~ gp(matern32(1, 2))
        latent typical ~ normal(0, 3)
        latent offset[Row] ~ normal(typical, 0.5)
        latent slope[J] ~ normal(0, 1)
        let level[n in Row, t in Bin] = offset[n] + sum(slope[j] * u[t, j] for j in J)
        observe Y[n, t] ~ disguised(level[n, t] + gain[n] * x(time[t]), 0.7)
    """
    gain, u = np.array([1.0, -1]), np.random.default_rng(2).normal([30, 0], 1, (620, 2))
    row, inputs = np.repeat([0, 1], 620), np.tile(u, (2, 1))
    covariance = np.kron(np.outer(gain, gain), matern32(1, 2, TIME, TIME)) + 0.49 * np.eye(1240)
    covariance += 9 + 0.25 * same(row, row) + inputs @ inputs.T
    y = draw(covariance)
    data = write_arrays(Y=y.reshape(2, -1), gain=gain, time=TIME, u=u)
    got = fit(write_model(ONE_TABLE + text + DISGUISED), data)
    assert "FFT" in got.info["plan"]
    assert log_density(covariance, y) - 3 < got.objective < log_density(covariance, y)
    wanted = {
        "slope": (inputs.T, 1),
        "typical": (np.full((1, 1240), 9), 9),
        "offset": (9 + 0.25 * same([0, 1], row), 9.25),
    }
    for name, (cross, variance) in wanted.items():
        mean, sd = posterior(covariance, y, cross, variance)
        assert got[name] == pytest.approx(mean.squeeze(), abs=0.2 * sd.max()), name
        assert got[name + ".sd"] == pytest.approx(sd.squeeze(), rel=0.1), name


PRIORS = {
    "latent C[Row] ~ laplace(0, 0.3)": lambda c: stats.laplace.logpdf(c, 0, 0.3).sum(1),
    "latent C[Row] ~ student_t(2, 0, 0.2)": lambda c: stats.t.logpdf(c, 2, 0, 0.2).sum(1),
    "latent precision ~ gamma(3, 0.5)\nlatent C[Row] ~ normal(0, 1 / sqrt(precision))": (
        stats.multivariate_t([0, 0], 0.5 / 3, df=6).logpdf
    ),
}


@pytest.mark.parametrize("prior", PRIORS)
def test_the_bound_under_other_priors_lies_just_below_the_evidence(prior: str) -> None:
    time = TIME[:25]
    table = np.outer([1.2, -0.7], 1.4 * np.sin(time / 3))
    table += 0.5 * np.random.default_rng(1).normal(size=(2, 25))
    text = "latent x ~ gp(rbf(1, 3))\nobserve Y[n, t] ~ normal(C[n] * x(time[t]), 0.5)\n"
    got = fit(write_model(ONE_TABLE + text + prior), write_arrays(Y=table, gain=GAIN, time=time))
    grid = np.stack(np.meshgrid(*[np.arange(-5, 5, 0.04) + 0.02] * 2), -1).reshape(-1, 2)
    powers, modes = np.linalg.eigh(rbf(1, 3, time, time))
    size = (grid**2).sum(1)[:, None]
    explained = (grid @ table @ modes) ** 2 * powers / (0.25 + size * powers) / 0.25
    joint = 0.5 * (explained - np.log1p(size * powers / 0.25)).sum(1) + PRIORS[prior](grid)
    one_mode = special.logsumexp(joint, b=0.04**2 / 2) + stats.norm.logpdf(table, 0, 0.5).sum()
    assert "FFT" in got.info["plan"]
    assert one_mode - 1.6 < got.objective < one_mode


SCALES, OFFSETS = "param scale[D]: positive", "param offset[Neuron]: real"
POOL = "latent typical ~ normal(0, 2)\nlatent spread ~ half_normal(1)\n"
CENTRED = OFFSETS, POOL + "latent offset[Neuron] ~ normal(typical, spread)"
EDITS = {
    "scales under a wide prior": [(SCALES, "latent scale[D] ~ log_normal(-3, 4)")],
    "a horseshoe": [
        (SCALES, SCALES + "\nlatent local[Neuron, D] ~ half_cauchy(1)"),
        ("C[Neuron, d in D] ~ normal(0, ", "C[n in Neuron, d in D] ~ normal(0, local[n, d] * "),
    ],
    "no params": [
        CENTRED,
        (SCALES, "latent scale[D] ~ half_normal(1)"),
        ("param timescale[D]: positive", "latent timescale[D] ~ log_normal(-2, 1)"),
        ("param dispersion[Neuron]: positive", "latent dispersion[Neuron] ~ gamma(2, 0.3)"),
    ],
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_keeps_the_rates_and_their_intervals(name: str) -> None:
    got = fit_text(reworded(*EDITS[name]))
    assert got.info["converged"]
    assert "FFT" in got.info["plan"]
    assert error(got["log_rate"]) < 0.16
    assert got["timescale"][:2] / STEP == pytest.approx([4, 12], rel=0.25)
    assert 0.85 < (np.abs(got["log_rate"] - recording()[1]) < 1.96 * got["log_rate.sd"]).mean() < 0.99


def test_pooled_offsets_in_either_wording() -> None:
    centred = fit_text(reworded(CENTRED))
    standard = OFFSETS, POOL + "latent offset[Neuron] ~ normal(0, 1)"
    twin = fit_text(reworded(standard, ("offset[n] +", "typical + spread * offset[n] +")))
    assert twin.objective == pytest.approx(centred.objective, abs=0.3)
    assert twin["log_rate"] == pytest.approx(centred["log_rate"], abs=0.03)
    levels = recording()[1].mean(1)
    for got in centred, twin:
        assert got["typical"] == pytest.approx(levels.mean(), abs=0.04)
        assert got["typical.sd"] == pytest.approx(levels.std() / 30**0.5, rel=0.15)
        assert got["spread"] == pytest.approx(levels.std(), rel=0.1)


def test_effects_that_all_rows_share_are_not_left_to_a_path() -> None:
    rng = np.random.default_rng(8)
    batch, effect = np.r_[:10, rng.integers(10, size=590)], 0.7 * rng.normal(size=10)
    counts = rng.poisson(rng.gamma(6, np.exp(recording()[1] + effect[batch]) / 6))
    text = reworded((NOISE, NOISE.replace("t])", "t] + effect[batch[t]])")))
    text += "dim Batch\ndata batch[Bin]: Batch\nparam size: positive\nlatent effect[Batch] ~ normal(0, size)"
    got = fit_text(text, Y=counts, batch=batch)
    assert got["effect"] == pytest.approx(effect - effect.mean(), abs=0.1)
    assert got["size"] == pytest.approx(effect.std(), rel=0.1)


BEHAVIOUR = """
dim Axis
data B[Axis, Bin]: real
latent W[Axis, D] ~ normal(0, 2)
latent rest[Axis] ~ normal(0, 5)
param noise: positive
observe B[a, t] ~ normal(rest[a] + sum(W[a, d] * trajectory[d, t] for d in D), noise)
"""


def test_behaviour_is_decoded_scored_and_drawn() -> None:
    counts, log_rate = recording()
    paths = np.linalg.svd(log_rate - log_rate.mean(1, keepdims=True), full_matrices=False)[2][:2] * 600**0.5
    signal = [[3], [-1]] + np.array([[1, 0.5], [-0.5, 1]]) @ paths
    seen = signal + 0.3 * np.random.default_rng(9).normal(size=(2, 600))
    text, time = reworded((SCALES, "latent scale[D] ~ half_normal(1)")) + BEHAVIOUR, STEP * np.arange(600)
    early = fit_text(text, "--threads=1", Y=counts[:, :400], B=seen[:, :400], time=time[:400])
    assert "FFT" in early.info["plan"]
    assert early["noise"] == pytest.approx(0.3, rel=0.1)
    again = fit_text(text, "--threads=3", Y=counts[:, :400], B=seen[:, :400], time=time[:400])
    assert (again["log_rate"] == early["log_rate"]).all()

    decoded = predict(early, write_arrays(Y=counts[:, 400:], time=time[400:]))
    errors = decoded["B"] - seen[:, 400:]
    assert errors.std() < 0.6 * seen[:, 400:].std(1).min()
    assert 0.88 < (np.abs(errors) < 1.96 * decoded["B.sd"]).mean() < 0.995

    later = score(early, write_arrays(Y=counts[:, 400:], B=seen[:, 400:], time=time[400:]))
    held = fit_text(text, "--holdout=Bin=400:600", B=seen).info["holdout"]["value"]
    assert later == pytest.approx(held, abs=1)
    truth = stats.nbinom.logpmf(counts, 6, 6 / (6 + np.exp(log_rate)))[:, 400:].sum()
    truth += stats.norm.logpdf(seen, signal, 0.3)[:, 400:].sum()
    assert truth - 200 < held < truth

    assert (simulate(early.path, "--posterior")["B"] - signal[:, :400]).std() == pytest.approx(0.33, rel=0.15)


APART = {
    "Kalman": "latent h ~ gp(matern32(4, 0.3))\nobserve v[t] ~ normal(h(time[t]), s)",
    "forward-backward": """dim K = 2
        param move[K, K]: simplex
        latent z[t in Bin] ~ categorical(move[if t == 0 then 0 else z[t - 1]])
        observe v[t] ~ normal(3 * z[t], s)""",
}


@pytest.mark.parametrize("rule", APART)
def test_latents_that_do_not_touch_the_paths_stay_exact(rule: str) -> None:
    v = 3 * (np.arange(600) % 70 < 30) + np.random.default_rng(10).normal(size=600)
    text = "data v[Bin]: real\nparam s: positive\n" + APART[rule]
    both = fit_text(BAYESIAN + text, v=v)
    alone = fit(
        write_model("dim Bin\ndata time[Bin]: real\n" + text), write_arrays(v=v, time=STEP * np.arange(600))
    )
    assert "FFT" in both.info["plan"]
    assert rule in both.info["plan"]
    assert both.objective == pytest.approx(fit_text(BAYESIAN).objective + alone.objective, abs=0.2)
    assert both["s"] == pytest.approx(alone["s"], rel=0.01)


def test_offsets_across_trials_are_eliminated_after_the_paths() -> None:
    """The other order would join all of the trials in one dense matrix."""
    text = """
        dim Row, Bin, Trial
        data Y[Row, Bin]: real
        data time[Bin]: real
        data trial[Bin]: Trial
        param C[Row]: real
        latent x[Trial] ~ gp(matern32(1, 3))
        latent offset[Row] ~ normal(0, 2)
        observe Y[n, t] ~ normal(offset[n] + C[n] * x[trial[t]](time[t]), 0.5)
    """
    trial, time = np.divmod(np.arange(120), 20)
    loadings = np.linspace(-1, 2, 8)
    covariance = np.kron(np.outer(loadings, loadings), matern32(1, 3, time, time) * same(trial, trial))
    covariance += np.kron(4 * np.eye(8), np.ones((120, 120))) + 0.25 * np.eye(960)
    y = draw(covariance)
    arguments = write_model(text), write_arrays(Y=y.reshape(8, -1), time=time, trial=trial)
    assert fit(*arguments, C=loadings).objective == pytest.approx(log_density(covariance, y))
    assert run_json("explain", *arguments)["flops"] < 120**3


REFUSALS = {
    "its kernel is not stationary": [("rbf(1, timescale[d])", "rbf(1, timescale[d]) * linear(1)")],
    "`h` is a second random function": [
        ("offset[n] +", "offset[n] + h(time[t]) +"),
        (SCALES, SCALES + "\nlatent h ~ gp(rbf())"),
    ],
    "`Y` is not a scalar likelihood of one sum of paths": [("~ normal(0, scale", "~ half_normal(scale")],
    "`timescale` is in both its kernel and a likelihood": [("dispersion[n])", "timescale[0])")],
    "`C` asks for another method": [(SCALES, SCALES + "\ninfer C by meanfield")],
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_explain_says_why_paths_are_refused(reason: str) -> None:
    data = write_arrays(Y=recording()[0][:5, :30], time=TIME[:30])
    said = run("explain", write_model(reworded(*REFUSALS[reason])), data, "--set=D=2").stdout
    assert f"paths by FFT: {reason}" in said
