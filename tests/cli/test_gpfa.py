"""Smooth paths behind a table, against dense algebra and simulated recordings."""

from functools import cache

import numpy as np
import pytest
from dense import draw, matern32
from harness import MODELS, Array, Fit, error_of, fit, predict, run, score, write_arrays, write_model
from rule_examples import EXAMPLES
from scipy import linalg, special, stats

BAYESIAN = (MODELS / "bayesian_gpfa.tacit").read_text()
STEP = 0.02

# A normal density that the planner cannot see through, so that sites stand in for it.
DISGUISED = """
dist disguised(m, s): real {
    logpdf(v) = -0.5 * abs((v - m) / s)^2 - log(s) - 0.5 * log(2 * pi)
}
"""

ONE_PATH = """
dim Row, Bin, Trial, New
data Y[Row, Bin]: real
data gain[Row]: real
data time[Bin]: real
data trial[Bin]: Trial
data when[New]: real
latent x[Trial] ~ gp({kernel})
output path[t in Bin] = x[trial[t]](time[t])
output later[i in New] = x[0](when[i])
output rise[i in New] = x[0](when[i] + 3) - x[0](when[i])
observe Y[n, t] ~ disguised(gain[n] * path[t], 1.5)
"""


def kernel_matrix(name: str, lag: Array) -> Array:
    r = np.abs(lag) / 6
    return np.asarray(
        2 * (np.exp(-0.5 * r**2) if name == "rbf" else (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r))
    )


@pytest.mark.parametrize(("name", "jitter"), [("rbf", 0), ("matern32", 0), ("rbf", 0.4)])
def test_one_path_with_gaps_and_trials_matches_dense_algebra(name: str, jitter: float) -> None:
    rng = np.random.default_rng(0)
    trial, gain = np.repeat([0, 1, 2], [620, 30, 1]), np.array([0.5, -1.0])
    time = np.r_[np.arange(620), np.arange(30), 0] + rng.uniform(-jitter, jitter, 651)
    prior = kernel_matrix(name, np.subtract.outer(time, time)) * np.equal.outer(trial, trial)
    path = np.linalg.cholesky(prior + 1e-8 * np.eye(651)) @ rng.normal(size=651)
    table = np.outer(gain, path) + 1.5 * rng.normal(size=(2, 651))
    table[:, 100:140], table[1, 300:400] = np.nan, np.nan
    when = np.array([50.0, 120, 622, 900])
    data = write_arrays(Y=table, gain=gain, time=time, trial=trial, when=when)
    got = fit(write_model(ONE_PATH.format(kernel=f"{name}(2, 6)") + DISGUISED), data)

    rows, columns = np.nonzero(~np.isnan(table))
    covariance = np.outer(gain[rows], gain[rows]) * prior[np.ix_(columns, columns)] + 2.25 * np.eye(len(rows))
    inverse, seen = np.linalg.inv(covariance), table[rows, columns]
    evidence = -0.5 * (seen @ inverse @ seen + np.linalg.slogdet(2 * np.pi * covariance)[1])
    assert "FFT" in got.info["plan"]
    assert evidence - 0.3 < got.objective < evidence + jitter / 10

    def later(at: Array) -> Array:
        return np.asarray(kernel_matrix(name, np.subtract.outer(at, time)) * (trial == 0))

    rise_variance = 4 - 2 * kernel_matrix(name, np.array(3.0))
    wanted = {
        "path": (prior, 2),
        "later": (later(when), 2),
        "rise": (later(when + 3) - later(when), rise_variance),
    }
    for key, (across, variance) in wanted.items():
        weights = across[:, columns] * gain[rows]
        assert got[key] == pytest.approx(weights @ inverse @ seen, abs=0.02)
        assert got[key + ".sd"] == pytest.approx(
            np.sqrt(variance - ((weights @ inverse) * weights).sum(1)), rel=0.1
        )


def test_the_bound_on_a_product_lies_just_below_the_evidence() -> None:
    rng = np.random.default_rng(1)
    time = np.arange(25.0)
    prior = np.exp(-0.5 * (np.subtract.outer(time, time) / 3) ** 2)
    table = np.outer([1.2, -0.7], 1.4 * np.sin(time / 3)) + 0.5 * rng.normal(size=(2, 25))
    model = write_model("""
        dim Row, Bin
        data Y[Row, Bin]: real
        data time[Bin]: real
        latent x ~ gp(rbf(1, 3))
        latent C[Row] ~ normal(0, 1)
        observe Y[n, t] ~ normal(C[n] * x(time[t]), 0.5)
    """)
    got = fit(model, write_arrays(Y=table, time=time))
    grid = np.stack(np.meshgrid(*[np.arange(-5, 5, 0.04) + 0.02] * 2), -1).reshape(-1, 2)
    powers, modes = np.linalg.eigh(prior)
    size = (grid**2).sum(1)[:, None]
    explained = (grid @ table @ modes) ** 2 * powers / (0.25 + size * powers) / 0.25
    joint = 0.5 * (explained - np.log1p(size * powers / 0.25)).sum(1) + stats.norm.logpdf(grid).sum(1)
    evidence = special.logsumexp(joint, b=0.04**2) + stats.norm.logpdf(table, 0, 0.5).sum()
    one_mode = evidence - np.log(2)  # the posterior has two mirror images
    assert one_mode - 1.6 < got.objective < one_mode


def test_paths_that_the_rows_weigh_alike_get_their_joint_sds() -> None:
    rng = np.random.default_rng(6)
    time, gain = np.arange(320.0), rng.normal(size=(6, 1)) + 0.4 * rng.normal(size=(6, 2))
    prior = linalg.block_diag(matern32(1, 5, time, time), matern32(1, 10, time, time))
    table = gain @ draw(prior).reshape(2, -1) + 0.5 * rng.normal(size=(6, 320))
    table[:, 100:140] = np.nan
    text = """
        dim Row, Bin, K
        data Y[Row, Bin]: real
        data gain[Row, K]: real
        data time[Bin]: real
        latent x[k in K] ~ gp(matern32(1, 5 + 5 * k))
        output path[k in K, t in Bin] = x[k](time[t])
        output total[t in Bin] = sum(path[k, t] for k in K)
        observe Y[n, t] ~ disguised(sum(gain[n, k] * path[k, t] for k in K), 0.5)
    """
    got = fit(write_model(text + DISGUISED), write_arrays(Y=table, gain=gain, time=time))
    sites = np.kron(gain.T @ gain / 0.25, np.diag(np.isfinite(table[0])))
    covariance = np.linalg.solve(np.eye(640) + prior @ sites, prior).reshape(2, 320, 2, 320)
    assert "FFT" in got.info["plan"]
    for name, diagonal in {"path": "ktkt->kt", "total": "jtkt->t"}.items():
        errors = np.abs(got[f"{name}.sd"] / np.sqrt(np.einsum(diagonal, covariance)) - 1)
        assert np.quantile(errors, 0.8) < 0.05
        assert errors.max() < 0.3  # at the edges of the data


def test_the_bound_on_counts_matches_one_from_draws() -> None:
    """About the fit's means, dense posteriors take their curvatures from draws, as does the bound."""
    rng = np.random.default_rng(7)
    time, lengths, scales = np.arange(80.0), [4, 9], np.array([0.8, 0.5])
    priors = np.array([matern32(1, length, time, time) for length in lengths])
    truth = rng.normal(0, scales, (8, 2)) @ [draw(prior, seed) for seed, prior in enumerate(priors)]
    counts = rng.negative_binomial(3, 3 / (3 + np.exp(1 + truth)))
    model, data = write_model(reworded(("rbf", "matern32"))), write_arrays(Y=counts, time=time)
    got = fit(model, data, D=2, timescale=lengths, scale=scales, offset=1, dispersion=3)
    means, wide = (got["trajectory"], got["C"]), (priors, np.diag(scales**2)[None])
    covariances = [0.01 * priors, np.tile(0.01 * np.eye(2), (8, 1, 1))]
    for draws in (100, 100, 200, 3000):
        x, c = (
            mean + np.einsum("aij,saj->sai", np.linalg.cholesky(spread), np.concatenate([noise, -noise]))
            for mean, spread in zip(means, covariances, strict=True)
            for noise in [rng.normal(size=(draws // 2, *mean.shape))]
        )
        odds = special.expit(1 + c @ x - np.log(3))
        bound = stats.nbinom.logpmf(counts, 3, 1 - odds).sum() / draws
        for mean, spread, prior in zip(means, covariances, wide, strict=True):
            ratio = np.linalg.solve(prior, spread + mean[:, :, None] * mean[:, None])
            shrunk = np.linalg.slogdet(np.linalg.solve(prior, spread))[1]
            bound -= (np.einsum("aii", ratio).sum() - mean.size - shrunk.sum()) / 2
        bend = (counts + 3) * odds * (1 - odds) / draws
        sites = (
            np.einsum("snt,snk->kt", bend, c**2)[:, None] * np.eye(80),
            np.einsum("snt,sjt,skt->njk", bend, x, x),
        )
        covariances = [
            np.linalg.inv(np.linalg.inv(prior) + site) for prior, site in zip(wide, sites, strict=True)
        ]
    assert got.objective == pytest.approx(bound, abs=0.4)


@cache
def recording() -> tuple[Array, Array]:
    """Counts of 30 neurons in 600 bins, and their log rates. Two latents have timescales of 4 and 12 bins."""
    rng = np.random.default_rng(2)
    frequency = 2 * np.pi * np.fft.rfftfreq(1000)
    lengths = np.array([[4], [12]])
    root = np.sqrt(np.sqrt(2 * np.pi) * lengths) * np.exp(-0.25 * (frequency * lengths) ** 2)
    paths = np.fft.irfft(np.fft.rfft(rng.normal(size=(2, 1000))) * root)[:, :600]
    log_rate = rng.normal(0.3, 0.5, (30, 1)) + (rng.normal(size=(30, 2)) * [0.5, 0.25]) @ paths
    return rng.poisson(rng.gamma(6, np.exp(log_rate) / 6)), log_rate


def fit_text(text: str, *arguments: object, **arrays: Array) -> Fit:
    data = {"Y": recording()[0], "time": STEP * np.arange(600)} | arrays
    return fit(write_model(text), write_arrays(**data), *arguments, D=4)


def reworded(*changes: tuple[str, str]) -> str:
    text = BAYESIAN
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return text


def error(log_rate: Array) -> float:
    return float((log_rate - recording()[1]).std())


def test_it_finds_the_dimensions_in_any_wording_and_on_any_threads() -> None:
    got = fit_text(BAYESIAN, "--threads", 1)
    assert got["timescale"][:2] / STEP == pytest.approx([4, 12], rel=0.25)
    assert got["scale"][0] > got["scale"][1] > 0.1
    assert got["scale"][2:].max() < 1e-3
    inside = np.abs(got["log_rate"] - recording()[1]) < 1.96 * got["log_rate.sd"]
    assert 0.85 < inside.mean() < 0.99
    assert (fit_text(BAYESIAN, "--threads", 3)["log_rate"] == got["log_rate"]).all()

    unit_weights = ("normal(0, scale[d])", "normal(0, 1)")
    twins = [
        fit_text(reworded(unit_weights, ("rbf(1,", "rbf(scale[d]^2,"))),
        fit_text(reworded(unit_weights, ("C[n, d] *", "scale[d] * C[n, d] *"))),
        fit_text(reworded(("Y[Neuron, Bin]", "Y[Bin, Neuron]"), ("Y[n, t]", "Y[t, n]")), Y=recording()[0].T),
        fit_text(BAYESIAN, time=1e5 + 1e3 * STEP * np.arange(600)),
    ]
    for twin in twins:
        assert twin.objective == pytest.approx(got.objective, abs=0.3)
        assert twin["log_rate"] == pytest.approx(got["log_rate"], abs=0.03)


NO_DISPERSION = ("param dispersion[Neuron]: positive", "")
NOISE = "neg_binomial(exp(log_rate[n, t]), dispersion[n])"
VARIANTS = {
    "Poisson, Matérn": [NO_DISPERSION, (NOISE, "poisson(exp(log_rate[n, t]))"), ("rbf", "matern52")],
    "a param read-out": [
        ("param scale[D]: positive", ""),
        ("latent C[Neuron, d in D] ~ normal(0, scale[d])", "param C[Neuron, D]: real"),
    ],
    "latent offsets, one dispersion": [
        (
            "param offset[Neuron]: real",
            "param mu: real\nparam tau: positive\nlatent offset[Neuron] ~ normal(mu, tau)",
        ),
        ("dispersion[Neuron]: positive", "dispersion: positive ~ gamma(2, 0.2)"),
        ("dispersion[n]", "dispersion"),
    ],
}


@pytest.mark.parametrize("name", VARIANTS)
def test_other_parts(name: str) -> None:
    got = fit_text(reworded(*VARIANTS[name]))
    assert got.info["converged"]
    assert "FFT" in got.info["plan"]
    assert error(got["log_rate"]) < 0.16


@pytest.mark.parametrize("law", ["normal(", "student_t(4, "])
def test_real_values_in_any_units(law: str) -> None:
    noisy = recording()[1] + 0.4 * np.random.default_rng(3).standard_t(8, (30, 600))
    text = reworded(("count", "real"), (NOISE, f"{law}log_rate[n, t], dispersion[n])"))
    assert error(fit_text(text, Y=1e3 * noisy + 5e4)["log_rate"] / 1e3 - 50) < 0.08


def test_trials_as_an_axis_or_end_to_end() -> None:
    per_trial = ("x[d in D]", "x[Trial, d in D]"), ("dim Neuron,", "dim Trial, Neuron,")
    long = reworded(
        *per_trial, ("x[d](", "x[trial[t], d]("), ("data time", "data trial[Bin]: Trial\ndata time")
    )
    cube = reworded(
        *per_trial,
        ("Y[Neuron", "Y[Trial, Neuron"),
        ("trajectory[d in", "trajectory[r in Trial, d in"),
        ("x[d](", "x[r, d]("),
        ("log_rate[n in", "log_rate[r in Trial, n in"),
        ("trajectory[d, t]", "trajectory[r, d, t]"),
        ("Y[n, t]", "Y[r, n, t]"),
        ("log_rate[n, t]", "log_rate[r, n, t]"),
    )
    time, trial = STEP * (np.arange(600) % 25), np.arange(600) // 25
    first = fit_text(long, time=time, trial=trial)
    second = fit_text(cube, time=time[:25], Y=recording()[0].reshape(30, 24, 25).transpose(1, 0, 2))
    assert first.objective == pytest.approx(second.objective, abs=0.3)
    assert first["timescale"][:2] / STEP == pytest.approx([4, 12], rel=0.3)

    counts = recording()[0][:, :25].astype(float)
    counts[:5] = np.nan
    new = predict(first, write_arrays(Y=counts, time=time[:25], trial=np.full(25, 99)))
    assert np.abs(new["log_rate"] - first["log_rate"][:, :25]).mean() < 0.06
    unseen = predict(first, write_arrays(time=time[:25], trial=np.full(25, 99)))
    assert unseen["trajectory.sd"] == pytest.approx(1)
    assert unseen["Y"] == pytest.approx(np.exp(unseen["log_rate"] + unseen["log_rate.sd"] ** 2 / 2))


def test_held_out_cells_are_scored_without_being_seen() -> None:
    counts, log_rate = recording()
    flags = "--holdout", "Neuron=0:8", "--holdout", "Bin=400:600"
    changed = counts.copy()
    changed[:8, 400:] = 0
    got = fit_text(BAYESIAN, *flags)
    assert fit_text(BAYESIAN, *flags, Y=changed)["log_rate"] == pytest.approx(got["log_rate"], abs=1e-9)
    truth = stats.nbinom.logpmf(counts, 6, 6 / (6 + np.exp(log_rate)))[:8, 400:].sum()
    assert truth - 60 < got.info["holdout"]["value"] < truth

    time = STEP * np.arange(600)
    early = fit_text(BAYESIAN, Y=counts[:, :400], time=time[:400])
    held = fit_text(BAYESIAN, "--holdout", "Bin=400:600").info["holdout"]["value"]
    assert score(early, write_arrays(Y=counts[:, 400:], time=time[400:])) == pytest.approx(held, abs=1)


def test_very_precise_data_and_sessions_far_apart() -> None:
    exact = recording()[1] + 0.003 * np.random.default_rng(5).normal(size=(30, 600))
    text = reworded(("count", "real"), (NOISE, "normal(log_rate[n, t], dispersion[n])"))
    got = fit_text(text, Y=exact)
    assert got["dispersion"] == pytest.approx(0.003, rel=0.15)
    assert error(got["log_rate"]) < 0.001
    apart = fit_text(BAYESIAN, time=STEP * np.arange(600) + 1e7 * (np.arange(600) >= 300))
    assert apart["timescale"][:2] / STEP == pytest.approx([4, 12], rel=0.25)
    assert "2 of the 4 fell to zero" in run("show", apart.path).stdout


def test_silence_noise_and_a_few_bins() -> None:
    counts = np.random.default_rng(4).poisson(1.0, (30, 600))
    counts[0] = 0
    got = fit_text(BAYESIAN, Y=counts)
    assert got["scale"].max() < 0.02
    assert np.exp(got["log_rate"][0]).max() < 1e-3
    assert fit_text(BAYESIAN, Y=counts[:, :3], time=np.arange(3.0)).info["converged"]


def test_a_value_that_is_not_finite_is_traced_to_its_line() -> None:
    text = reworded(("offset[n] + sum", "offset[n] + log(time[t]) + sum"))
    data = write_arrays(Y=recording()[0], time=np.arange(600.0) - 1)
    assert ":20:" in error_of("fit", write_model(text), data, "-o", "out")


def test_a_param_that_all_rows_share_reaches_its_optimum() -> None:
    example = EXAMPLES["product"]
    source, data = write_model(example.model), write_arrays(**example.data(example.rows))
    free = fit(source, data)
    held = [fit(source, data, noise=factor * free["noise"]) for factor in (0.9, 1, 1.1)]
    assert max(other.objective for other in held) < free.objective + 0.05
    np.testing.assert_allclose(free["w.sd"], held[1]["w.sd"], rtol=0.03)


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_a_start_in_other_units_of_time_reaches_the_same_bound(unit: float) -> None:
    first = fit_text(BAYESIAN)
    for start in first.path, f"timescale={6 * STEP}":
        again = fit_text(BAYESIAN, "--init", start, time=unit * STEP * np.arange(600))
        assert again.objective == pytest.approx(first.objective, abs=0.5)
