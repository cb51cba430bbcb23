"""No lag joins the two sides of a cut, a gap in numeric labels or a trial's border."""

import numpy as np
import pytest
from harness import error_of, fit, run, run_json, score, write_arrays, write_model, write_table
from scipy import stats

Y = np.cumsum(1 + np.random.default_rng(0).normal(size=40))
STEPS = np.r_[0, stats.norm.logpdf(np.diff(Y))]
SERIES = "dim T\ndata y[T]: real\n"
WALK = SERIES + "observe y[t] ~ normal(y[t - 1], 1) where t > 0\n"
CHAIN = "latent x[t in T] ~ normal(if {} then 0 else x[t - 1], {})\nobserve y[t] ~ normal(x[t], 1)\n"
TAKE = "--take=T=0:10,30:40"


@pytest.mark.parametrize(
    "text",
    [
        WALK,
        SERIES + "let step[t in T] = y[t] - y[max(t - 1, 0)]\nobserve step[t] ~ normal(0, 1) where t > 0\n",
        SERIES + "let step = y[1:] - y[:size(T) - 1]\nobserve step ~ normal(0, 1)\n",
        SERIES + "factor steps[t in T] = logpdf(normal(y[t - 1], 1), y[t]) where t > 0\n",
    ],
)
def test_a_term_that_would_cross_a_cut_is_left_out(text: str) -> None:
    fitted = fit(write_model(text), write_arrays(y=Y), TAKE)
    assert fitted.objective == pytest.approx(STEPS[1:10].sum() + STEPS[31:].sum())
    assert (
        "leaves out 1 term that would read across a cut that --take made in `T`" in fitted.info["warnings"][0]
    )
    assert run_json("verify", fitted.path)["exact"]


def test_folds_and_new_data_keep_the_cuts() -> None:
    model, data = write_model(WALK), write_arrays(y=Y)
    answer = run_json("select", model, data, TAKE, "--folds=4")
    assert answer["rows"][0]["test"] == pytest.approx(STEPS[1:10].sum() + STEPS[31:].sum())
    early = fit(model, data, "--take=T=0:10")
    got = run_json("score", early.path, data, "--take=T=10:15,20:25")["value"]
    assert got == pytest.approx(STEPS[10:15].sum() + STEPS[21:25].sum())


def test_a_cut_in_another_dimension_hides_nothing() -> None:
    text = "dim T, D\ndata Y[T, D]: real\nobserve Y[t, d] ~ normal(mean(Y[t - 1]), 1) where t > 0\n"
    data = write_arrays(Y=np.tile(Y[:, None], 5))
    fitted = fit(write_model(text), data, TAKE, "--take=D=0:2,4:5")
    assert fitted.objective == pytest.approx(3 * (STEPS[1:10].sum() + STEPS[31:].sum()))


def test_a_rating_that_nobody_gave_is_no_cut() -> None:
    text = "dim N, K\ndata y[N]: K\nobserve y ~ categorical(cumsum([1 for k in K]))\n"
    fitted = fit(write_model(text), write_table(y=[1, 2, 3, 5]))
    assert fitted.objective == pytest.approx(np.log(np.arange(1, 5) / 10).sum())


def test_every_other_row_is_one_series() -> None:
    fitted = fit(write_model(WALK), write_arrays(y=Y), "--take=T=0:1,2:3,4:5,6:7")
    assert fitted.objective == pytest.approx(stats.norm.logpdf(np.diff(Y[:7:2])).sum())


def test_a_gap_in_numeric_labels_is_a_cut() -> None:
    years = np.r_[0:10, 30:40]
    fitted = fit(write_model(WALK), write_arrays(y=Y[years], T=(1950 + years).astype(str)))
    assert fitted.objective == pytest.approx(STEPS[1:10].sum() + STEPS[31:].sum())
    assert "from 1959 to 1980" in fitted.info["warnings"][0]
    assert score(fitted, write_arrays(y=Y[:3], T=["1995", "1996", "1997"])) == pytest.approx(STEPS[1:3].sum())
    doses = fit(write_model(WALK), write_arrays(y=Y[:5], T=["1", "2", "5", "10", "20"]))
    assert doses.objective == pytest.approx(STEPS[:5].sum())


def test_a_chain_over_years_needs_every_year() -> None:
    text = "dim N\n{}\ndata y[N]: real\ndata year[N]: Year\n"
    text += "latent x[k in Year] ~ normal(if k == 0 then 0 else x[k - 1], 1)\n"
    text += "observe y[n] ~ normal(x[year[n]], 1)\n"
    years = np.array([1, 2, 3, 4, 7])
    data = write_table(year=years, y=Y[:5])
    assert "skip from 4 to 7" in error_of("fit", write_model(text.format("dim Year")), data)
    listed = fit(write_model(text.format("dim Year = [1, 2, 3, 4, 5, 6, 7]")), data)
    assert listed.objective == pytest.approx(
        stats.multivariate_normal.logpdf(Y[:5], cov=np.minimum.outer(years, years) + np.eye(5))
    )


@pytest.mark.parametrize(
    "text",
    [
        CHAIN.format("t == 0", 1),
        "param P[K, K]: simplex\nlatent z[t in T] ~ categorical(P[if t == 0 then 0 else z[t - 1]])\n"
        "dim K = 2\nobserve y[t] ~ normal(z[t], 1)\n",
        "param a: real\nlet h[t in T] = if t == 0 then 0 else a * h[t - 1] + 1\nobserve y ~ normal(h, 1)\n",
        "latent e[T] ~ normal(0, 1)\nobserve y ~ normal(cumsum(e), 1)\n",
    ],
)
def test_a_chain_or_a_recurrence_across_a_cut_is_refused(text: str) -> None:
    said = error_of("fit", write_model(SERIES + text), write_arrays(y=Y), TAKE)
    assert "would run across a cut that --take made in `T`, after its first 10 positions" in said


@pytest.mark.parametrize(
    "text",
    [
        "dim Trial\ndata trial[T]: Trial\n" + CHAIN.format("t == 0 or trial[t] != trial[t - 1]", 1),
        "data time[T]: real\n" + CHAIN.format("t == 0", "sqrt(intervals(time)[t])"),
        "import nets\ndim Trial\ndata trial[T]: Trial\nnet h = rnn(1, trial=trial)\noption steps = 2\n"
        "observe y[t] ~ normal(h([[1] for j in T])[t, 0], 1)\n",
    ],
)
def test_a_model_may_see_to_a_cut_itself(text: str) -> None:
    model, rows = write_model(SERIES + text), np.r_[0:10, 30:40]
    columns = {"y": Y, "trial": np.arange(40) // 10, "time": np.arange(40.0)}
    taken = fit(model, write_arrays(**columns), TAKE)
    alone = fit(model, write_arrays(**{name: column[rows] for name, column in columns.items()}))
    assert (taken.objective, taken.info["warnings"]) == (alone.objective, alone.info["warnings"])


def test_decode_stays_within_trials() -> None:
    random = np.random.default_rng(0)
    x, trial = random.normal(size=(30, 8)), np.repeat(np.arange(30), 8)
    text = "dim T, Trial\ndata x[T]: real\ndata trial[T]: Trial\noutput seen = x\nobserve x ~ normal(0, 1)\n"
    late = np.c_[50 * random.normal(size=(30, 2)), x[:, :-2]]
    data = write_arrays(x=x.ravel(), trial=trial, late=late.ravel())
    fitted = fit(write_model(text), data)
    for source in (fitted.path, "seen"), (data, "x", f"--trials={data}:trial"):
        best = run_json("decode", *source[:2], f"{data}:late", *source[2:], "--lags=0..2")["best"]
        assert (best["lag"], best["points"], best["r2"]) == (2, 180, pytest.approx(1))
    place = x.cumsum(1) + 100 * random.normal(size=(30, 1))
    moving = fit(write_model(text), write_arrays(x=np.gradient(place, axis=1).ravel(), trial=trial))
    said = run(
        "decode", moving.path, "seen", f"{write_arrays(place=place.ravel())}:place", "--derivative"
    ).stdout
    assert "R2 1.0000" in said


@pytest.mark.parametrize(
    ("weight", "warned"),
    [
        ("(j < t) * exp(j - t)", True),
        ("(j == t - 1)", True),
        ("(j < t) * exp(-abs(time[t] - time[j]))", False),
        ("0.01", False),
    ],
)
def test_a_sum_over_the_past_is_warned_of_unless_it_reads_the_time(weight: str, warned: bool) -> None:
    text = (
        SERIES + f"data time[T]: real\nobserve y[t] ~ normal(time[t] + sum({weight} * y[j] for j in T), 1)\n"
    )
    fitted = fit(write_model(text), write_arrays(y=Y, time=np.arange(40.0)), TAKE)
    assert any("reads across a cut" in warning for warning in fitted.info["warnings"]) == warned


@pytest.mark.parametrize("rate", [1, 2.5])
def test_a_derivative_at_its_own_times_stays_within_trials(rate: float) -> None:
    random = np.random.default_rng(0)
    speed, offset = random.normal(size=30), 100 * random.normal(size=30)
    times = np.arange(0, 240, 1 / rate)
    own = (times // 8).astype(int)
    trial = np.repeat(np.arange(30), 8)
    data = write_arrays(
        x=speed[trial],
        trial=trial,
        clock=np.arange(240.0),
        times=times,
        place=offset[own] + speed[own] * times,
    )
    flags = [
        f"--{name}={data}:{key}"
        for name, key in (("trials", "trial"), ("clock", "clock"), ("times", "times"))
    ]
    best = run_json("decode", data, "x", f"{data}:place", "--derivative", *flags)["best"]
    assert (best["points"], best["r2"]) == (240, pytest.approx(1))
