"""Held-out values change nothing in a fit but its score."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from harness import Fit, error_of, fit, predict, run, run_json, score, write_arrays, write_model
from numpy.testing import assert_allclose, assert_array_equal
from rule_examples import EXAMPLES, Example
from scipy import stats

SERIES = "dim N\ndata y[N]: real\nparam a: probability\nparam s: positive\n"
TABLE = "dim N, D\ndata Y[N, D]: real\nparam a: probability\nparam s: positive\n"
LAGGED = SERIES + "observe y[n] ~ normal(a * y[n - 1], s) where n > 0\n"
SMOOTHED = SERIES + "output level[n in N] = if n == 0 then y[0] else a * level[n - 1] + (1 - a) * y[n]\n"
SMOOTHED += "observe y[n] ~ normal(level[n - 1], s) where n > 0\n"
NETS = "import nets\noption steps = 20\n"
ENCODED = NETS + TABLE + "dim Z = 1\nnet code = dense(Z)\nnet back = dense(D)\n"
GUIDED = ENCODED + "latent z[N, Z] ~ normal(0, 1)\nguide z[n] ~ normal(code(Y[n]), a)\n"
GUIDED += "observe Y[n] ~ normal(back(z[n]), s)\n"

READERS = {
    "lag": LAGGED,
    "recurrence": SMOOTHED,
    "window": SERIES + "observe y[n] ~ normal(a * mean(y[n - k - 1] for k in 3), s) where n > 2\n",
    "cumsum": SERIES + "let total = cumsum(y)\nobserve y[n] ~ normal(a * total[n - 1], s) where n > 0\n",
    "sort": SERIES + "observe y[n] ~ normal(a * sort(y)[size(N) - 1] + median(y), s)\n",
    "dot": SERIES + "observe y[n] ~ normal(a, s * sqrt(dot(y, y)))\n",
    "past": SERIES + "observe y[n] ~ normal(sum((j < n) * a^abs(n - j) * y[j] for j in N), s)\n",
    "slices": SERIES + "let step = y[1:] - y[:size(N) - 1]\nobserve step ~ normal(a, s)\n",
    "where": SERIES + "observe y[n] ~ normal(a, s) where n > 0 and y[n - 1] > 0\n",
    "start": SERIES + "param m: real = y[6]\noutput rest = y - m\nobserve y ~ normal(m + a, s)\n",
    "prior": SERIES + "latent x[n in N] ~ normal(if n == 0 then 0 else a * y[n - 1], 1)\n"
    "observe y[n] ~ normal(x[n], s)\n",
    "factor": SERIES + "factor fits[n in N] = logpdf(normal(a * y[n - 1], s), y[n]) where n > 0\n",
    "vector": TABLE + "param B[D, D]: real\nobserve Y[n] ~ normal(a * dot(B, Y[n - 1]), s) where n > 0\n",
    "channels": TABLE + "let h[n in N, d in D] = if n == 0 then 0 else a * h[n - 1, d] + Y[n - 1, d]\n"
    "observe Y[n, d] ~ normal(h[n, d], s)\n",
    "guide": GUIDED,
    "autoencoder": ENCODED + "output z[n in N] = code(Y[n])\nobserve Y[n] ~ normal(a * back(z[n]), s)\n",
    "context": NETS + "dim N, D\ndata Y[N, D]: real\nnet past = conv(3, 1, D)\noutput c = past(Y)\n"
    "option negatives = 2\ncontrast next[i in N, j in N] = dot(c[i - 1], Y[j]) where i > 0\n",
}
ALL = EXAMPLES | {name: Example(model, "") for name, model in READERS.items()}
CASES = [(name, False) for name in ALL]
CASES += [(name, True) for name, example in ALL.items() if "observe Y[" in example.model]


def apart_from_score(fitted: Fit) -> dict[str, Any]:
    return {
        key: part for key, part in fitted.info.items() if key not in ("holdout", "seconds", "data", "files")
    }


@pytest.mark.parametrize(("name", "some_columns"), CASES)
def test_held_out_values_change_only_the_score(name: str, some_columns: bool) -> None:
    example = ALL[name]
    model, data = write_model(example.model), example.data(example.rows)
    flags = ["--holdout=N=5:9", "--steps=20", "--restarts=2", *["--holdout=D=0:1"] * some_columns]
    changed = {key: array.copy() for key, array in data.items()}
    for key in ["Y"] if some_columns else changed.keys() - {"t"}:
        cells = changed[key][5:9, :1] if some_columns else changed[key][5:9]
        cells[...] = 3 * cells[::-1] + 2
    one, other = (fit(model, write_arrays(**arrays), *flags) for arrays in (data, changed))
    assert one.values.keys() == other.values.keys()
    for key, array in one.values.items():
        assert_array_equal(other[key], array, key)
    assert apart_from_score(one) == apart_from_score(other)
    assert one.info["holdout"]["value"] != other.info["holdout"]["value"]


def walk(size: int) -> Any:
    return np.cumsum(np.random.default_rng(0).normal(size=size)) + 3


def test_terms_that_need_held_out_values_are_left_out_and_scored_with_them() -> None:
    y = walk(60)
    fitted = fit(write_model(LAGGED), write_arrays(y=y), "--holdout=N=20:30", a=0.9, s=1.1)
    each = np.r_[0, stats.norm.logpdf(y[1:], 0.9 * y[:-1], 1.1)]
    assert fitted.objective == pytest.approx(each[:20].sum() + each[31:].sum())
    assert fitted.info["points"] == 48
    assert fitted.info["holdout"] == {
        "kind": "log_likelihood",
        "value": pytest.approx(each[20:30].sum()),
        "points": 10,
    }
    assert run_json("verify", fitted.path)["exact"]


def test_a_recurrence_resumes_after_held_out_values() -> None:
    y = walk(60)
    fitted = fit(write_model(SMOOTHED), write_arrays(y=y), "--holdout=N=20:30", a=0.4, s=1.1)
    seen, whole = y.copy(), y.copy()
    for n in range(1, 60):
        seen[n] = seen[n - 1] if 20 <= n < 30 else 0.4 * seen[n - 1] + 0.6 * y[n]
        whole[n] = 0.4 * whole[n - 1] + 0.6 * y[n]
    rows = np.r_[1:20, 31:60]
    assert fitted.objective == pytest.approx(stats.norm.logpdf(y[rows], seen[rows - 1], 1.1).sum())
    assert fitted.info["holdout"]["value"] == pytest.approx(
        stats.norm.logpdf(y[20:30], whole[19:29], 1.1).sum()
    )
    seen[20:30] = 0
    assert_allclose(fitted["level"], seen)
    assert "`level` needs held-out values at 10 cells" in fitted.info["warnings"][0]


def test_a_held_out_channel_leaves_the_recurrences_of_the_others() -> None:
    y = walk(90).reshape(30, 3)
    flags = "--holdout=N=10:20", "--holdout=D=0:1"
    assert fit(write_model(READERS["channels"]), write_arrays(Y=y), *flags).info["points"] == 90 - 11


def test_a_sum_over_the_past_scores_each_row_given_all_before_it() -> None:
    y = walk(30)
    model = write_model(READERS["past"])
    lag = np.subtract.outer(np.arange(30), np.arange(30))
    want = stats.norm.logpdf(y, ((lag > 0) * 0.5 ** abs(lag)) @ y, 2)[20:].sum()
    held = fit(model, write_arrays(y=y), "--holdout=N=20:", a=0.5, s=2)
    assert held.info["holdout"]["value"] == pytest.approx(want)
    assert score(fit(model, write_arrays(y=y[:20]), a=0.5, s=2), write_arrays(y=y[20:])) == pytest.approx(
        want
    )


def test_a_fit_with_no_term_left_is_refused() -> None:
    said = error_of("fit", write_model(READERS["cumsum"]), write_arrays(y=walk(20)), "--holdout=N=0:5")
    assert "every term of `y` needs a value that is held out" in said


def test_held_out_times_leave_the_waits_between_the_others_finite() -> None:
    random = np.random.default_rng(0)
    time, mark = random.exponential(size=200).cumsum(), random.normal(size=(200, 2))
    one, other = (
        fit("c3po_likelihood", write_arrays(time=times, mark=mark), "--holdout=Event=20:50", "--steps=3")
        for times in (time, np.r_[time[:20], np.linspace(time[20], time[21], 30), time[50:]])
    )
    assert one.objective == other.objective


def test_an_encoder_takes_a_missing_cell_as_its_channels_mean() -> None:
    y = np.random.default_rng(0).normal([0, 5, 9], size=(40, 3))
    y[3, 1] = np.nan
    fitted = fit(write_model(GUIDED + "output seen[n in N] = code(Y[n])\n"), write_arrays(Y=y))
    later = np.array([[1, np.nan, 2.0]])
    for got, rows in (fitted, y), (predict(fitted, write_arrays(Y=later)), later):
        filled = np.where(np.isnan(rows), np.nanmean(y, 0), rows)
        assert_allclose(got["seen"], filled @ fitted["code.w"].T + fitted["code.b"], atol=1e-5)


@pytest.mark.parametrize("name", ["assignment", "enumeration"])
def test_held_out_rows_are_members_of_no_cluster(name: str) -> None:
    y = np.random.default_rng(0).normal(size=(50, 4)) + 9 * (np.arange(50) < 12)[:, None]
    fitted = fit(write_model(EXAMPLES[name].model), write_arrays(Y=y), "--holdout=N=30:50")
    assert fitted.info["unseen"] == {"N": [[30, 50]]}
    lines = run("show", fitted.path).stdout.splitlines()
    rows = [line.split()[1:3] for line in lines if "%" in line and "97.5%" not in line]
    assert sorted(rows) == [["12", "40.0%"], ["18", "60.0%"]]
    run("plot", fitted.path, "z", "-o", "held.svg")
    assert run("report", fitted.path, "-o", "held.html").stderr == ""
    alone = fit(write_model(EXAMPLES[name].model), write_arrays(Y=y[:30]))
    run("plot", alone.path, "z", "-o", "alone.svg")
    assert Path("held.svg").read_text() == Path("alone.svg").read_text()


def test_select_scores_lags_of_different_lengths_on_the_same_cells() -> None:
    y = walk(40)
    short = write_model(LAGGED.replace("n > 0", "n > 1"))
    long = write_model(SERIES + "observe y[n] ~ normal(a * y[n - 2], s) where n > 1\n")
    answer = run_json("select", short, long, write_arrays(y=y), "--folds=4", "--set=a=0.9", "--set=s=1")
    want = [stats.norm.logpdf(y[2:], 0.9 * before).sum() for before in (y[1:-1], y[:-2])]
    assert_allclose([row["test"] for row in answer["rows"]], want)


def test_select_ranks_like_with_like() -> None:
    head, data = "dim N\ndata y[N]: count\nparam m: positive\n", write_arrays(y=np.arange(20) % 4)
    plain = write_model(head + "observe y ~ poisson(m)\n")
    density = write_model(head + "observe y ~ normal(m, 1)\n")
    assert "a probability and the other a density" in error_of("select", plain, density, data, "--folds=2")
    bound = write_model(
        head + "latent f ~ gp(rbf())\nobserve y[n] ~ poisson(m * exp(f(n)))\n",
    )
    assert f"{bound} is scored by a bound" in run("select", plain, bound, data, "--folds=2").stderr
    assert run("select", plain, data, "--over=m=1,2", "--folds=2").stderr == ""
