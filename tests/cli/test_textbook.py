"""Models from textbooks, as they are first written, on tables as they are usually saved."""

from pathlib import Path

import numpy as np
import pytest
from harness import Array, error_of, fit, predict, run, score, write_arrays, write_model, write_table
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

ORDINAL = """dim N
dim Cut = 3
data x[N]: real
data y[N]: Level
param b: real
param c[Cut]: ordered
let below[i in N] = sigmoid(c - b * x[i])
observe y[i] ~ categorical(concat(below[i], 1) - concat(0, below[i]))
"""


def ratings() -> tuple[Array, Array]:
    random = np.random.default_rng(0)
    x = random.normal(size=200)
    return x, 1 + np.searchsorted([-1, 0, 1.5], x + random.logistic(size=200))


@pytest.mark.parametrize("levels", ["4", "[1, 2, 3, 4]"])
def test_ratings_from_one_keep_their_order(levels: str) -> None:
    x, y = ratings()
    table = write_table(x=x, y=y)
    fitted = fit(write_model(f"dim Level = {levels}\n{ORDINAL}"), table)

    def loss(point: Array) -> float:
        cuts, shift = np.r_[-np.inf, point[1:], np.inf], point[0] * x
        return float(-np.log(special.expit(cuts[y] - shift) - special.expit(cuts[y - 1] - shift)).sum())

    best = optimize.minimize(loss, [1, -1, 0.2, 1.5], method="Nelder-Mead")
    assert fitted.objective == pytest.approx(-best.fun, abs=1e-3)
    assert score(fitted, table) == pytest.approx(fitted.objective)


def test_an_accidental_order_is_named_where_it_matters() -> None:
    x, y = ratings()
    words = write_table(x=x, y=np.array(["never", "rarely", "often", "always"])[y - 1])
    assert "the order of `Level`" in run("check", write_model(f"dim Level = 4\n{ORDINAL}"), words).stderr

    head = "dim N, Year\ndata year[N]: Year\ndata x[N]: real\nobserve x[i] ~ normal(u[year[i]], 1)\n"
    walk = write_model(head + "latent u[t in Year] ~ normal(if t == 0 then 0 else u[t - 1], 1)")
    shuffled = write_table(x=x, year=2000 + y)
    assert run("check", walk, shuffled).stderr.count("the order of `Year`") == 1
    assert run("check", walk, write_table(x=x, year=2000 + np.sort(y))).stderr == ""
    assert run("check", write_model(head + "latent u[Year] ~ normal(0, 1)"), shuffled).stderr == ""


def test_a_table_of_answers_keeps_its_first_column_and_may_have_gaps() -> None:
    answers = np.random.default_rng(0).choice(["yes", "no", "maybe", "NA"], (40, 3))
    model = write_model(
        "dim N, Item, Answer\ndata y[N, Item]: Answer\nparam p[Item, Answer]: simplex\n"
        "observe y[i, j] ~ categorical(p[j])"
    )
    counts = np.array([(answers == word).sum(0) for word in ("yes", "no", "maybe")])
    expected = (counts * np.log(counts / counts.sum(0))).sum()
    columns = {f"q{j}": answers[:, j] for j in range(3)}
    for table in write_table(**columns), write_table(name=[f"p{i}" for i in range(40)], **columns):
        fitted = fit(model, f"y={table}")
        assert fitted.objective == pytest.approx(expected, abs=1e-4)
        assert score(fitted, f"y={table}") == pytest.approx(expected, abs=1e-4)
    run("report", fitted.path, "-o", "answers.html")
    run("simulate", fitted.path, "-o", "answers.csv")


def test_a_latent_equals_itself_in_a_ranking() -> None:
    y = np.array([0.0, 1, 2, 2.5])
    model = write_model(
        "dim N\ndata y[N]: real\nlatent u[N] ~ normal(0, 1)\nobserve y[i] ~ normal(u[i], 1)\n"
        "output best[i in N] = u[i] == max(u)\noutput rank[i in N] = sum(u[j] >= u[i] for j in N)"
    )
    fitted = fit(model, write_table(y=y))
    draws = np.random.default_rng(0).normal(y / 2, np.sqrt(0.5), (100_000, 4))
    assert_allclose(fitted["best"], np.bincount(draws.argmax(1)) / len(draws), atol=0.015)
    assert_allclose(fitted["rank"], (1 + (-draws).argsort(1).argsort(1)).mean(0), atol=0.03)


SUSCEPTIBLE = "let S[t in T] = if t == 0 then 762 else S[t - 1] - new[t - 1]\n"
INFECTED = "let I[t in T] = if t == 0 then 1 else I[t - 1] + new[t - 1] - g * I[t - 1]\n"
NEW = "output new[t in T] = b * S[t] * I[t] / 763\n"
EPIDEMIC = "dim T\ndata y[T]: count\nparam b: positive\nparam g: positive\n"


def epidemic(days: int, b: float = 0.8, g: float = 0.25) -> dict[str, Array]:
    rows, susceptible, infected = [], 762.0, 1.0
    for _ in range(days):
        rows.append((susceptible, infected, new := b * susceptible * infected / 763))
        susceptible, infected = susceptible - new, infected + new - g * infected
    return dict(zip(("S", "I", "new"), np.array(rows).T, strict=True))


@pytest.mark.parametrize("seen", ["I", "new"])
def test_lets_may_use_each_others_past(seen: str) -> None:
    y = np.random.default_rng(0).poisson(epidemic(24)[seen])
    model = write_model(EPIDEMIC + SUSCEPTIBLE + INFECTED + NEW + f"observe y[t] ~ poisson({seen}[t])")
    fitted = fit(model, write_table(y=y))
    paths = epidemic(27, float(fitted["b"]), float(fitted["g"]))
    assert fitted.objective == pytest.approx(stats.poisson.logpmf(y, paths[seen][:24]).sum())
    assert fitted.objective > stats.poisson.logpmf(y, epidemic(24)[seen]).sum()
    assert_allclose(fitted["new"], paths["new"][:24])
    assert_allclose(predict(fitted, write_arrays(y=np.full(3, np.nan)))["y"], paths[seen][24:])


@pytest.mark.parametrize(
    ("lets", "fault"),
    [
        ("let u[t in T] = v[t] + 1\nlet v[t in T] = 2 * u[t]", "may use itself only at"),
        (
            "let u[t in T] = if t == 0 then 0 else v[t - 1, 0]\n"
            "let v[t in T, s in T] = if t == 0 then 0 else v[t - 1, s] + u[t]",
            "have different axes",
        ),
    ],
)
def test_other_cycles_of_lets_are_refused(lets: str, fault: str) -> None:
    assert fault in error_of("check", write_model("dim T = 5\n" + lets))


def test_a_recurrence_over_labelled_compartments() -> None:
    y = np.random.default_rng(0).poisson(epidemic(24)["I"])
    model = write_model(
        EPIDEMIC
        + 'dim C = ["S", "I"]\nlet x[t in T, c in C] = if t == 0 then (if c == "S" then 762 else 1)\n'
        'else x[t - 1, c] + (2 * c - 1) * b * x[t - 1, "S"] * x[t - 1, "I"] / 763 - c * g * x[t - 1, "I"]\n'
        'observe y[t] ~ poisson(x[t, "I"])'
    )
    assert fit(model, write_table(y=y)).objective > stats.poisson.logpmf(y, epidemic(24)["I"]).sum()


def own_density(logpdf: str) -> Path:
    return write_model(
        "dim N\ndata y[N]: real\nparam m: real\nparam s: positive\nparam k: real\n"
        f"dist own(m, s, k): real {{\nlogpdf(v) = {logpdf}\n}}\nobserve y[i] ~ own(m, s, k)"
    )


def test_params_may_bound_the_support() -> None:
    y = stats.genextreme.rvs(-0.15, 3000, 400, size=100, random_state=1)
    model = own_density("-log(s) - (1 + 1 / k) * log(1 + k * (v - m) / s) - (1 + k * (v - m) / s)^(-1 / k)")
    best = stats.genextreme.logpdf(y, *stats.genextreme.fit(y, -0.1, loc=3000, scale=400)).sum()
    assert fit(model, write_table(y=y)).objective == pytest.approx(best, abs=1e-3)


def test_the_log_of_a_normal_cdf_is_finite_far_out() -> None:
    y = np.array([-300, -40, -35.4, -35.3, -3, 0, 50])
    fitted = fit(own_density("log(cdf(normal(m, s), v)) + k"), write_table(y=y), m=0, s=1, k=0)
    assert fitted.objective == pytest.approx(stats.norm.logcdf(y).sum(), rel=1e-13)


def test_an_unmixing_matrix_does_not_start_singular() -> None:
    random = np.random.default_rng(0)
    mixing = 100 * random.normal(size=(2, 2))
    model = write_model(
        "dim N, D\ndata x[N, D]: real\nparam W[D, D]: real\nfactor volume = size(N) * logdet(W)\n"
        "factor sources[n in N, k in D] = logpdf(laplace(0, 1), dot(W[k], x[n]))"
    )
    unmixed = fit(model, write_arrays(x=random.laplace(size=(1000, 2)) @ mixing.T))["W"] @ mixing
    assert_allclose(np.sort(np.abs(unmixed).ravel()), [0, 0, 1, 1], atol=0.15)


def test_the_priors_of_positive_latents_start_from_the_data() -> None:
    random = np.random.default_rng(0)
    y = random.normal(400, 40, 100) + random.exponential(150, 100)
    model = write_model(
        "dim N\ndata y[N]: real\nparam m: real\nparam s: positive\nparam t: positive\n"
        "latent e[N] ~ exponential(1 / t)\nobserve y[i] ~ normal(m + e[i], s)"
    )
    assert float(fit(model, write_table(y=y))["t"]) == pytest.approx(150, rel=0.35)


def test_a_number_beside_a_factor_is_not_taken_for_its_label_in_silence() -> None:
    head = "dim N, Sex\ndata sex[N]: Sex\noutput men = "
    flipped, plain = write_table(sex=[1, 0, 0, 0]), write_table(sex=[0, 1, 0, 0])
    assert 'not its label "1"' in run("check", write_model(head + "sum(sex == 1)"), flipped).stderr
    assert "the order of `Sex`" in run("check", write_model(head + "sum(2 * sex)"), flipped).stderr
    assert run("check", write_model(head + 'sum(sex == "1")'), flipped).stderr == ""
    assert run("check", write_model(head + "sum(sex == 1)"), plain).stderr == ""


def test_a_recurrence_may_sum_over_its_lags() -> None:
    w, x = np.array([0.2, 0.5, 0.4]), np.ones(20)
    for t in range(3, 20):
        x[t] = np.sqrt(1 + w @ x[t - 3 : t][::-1])
    model = write_model(
        "dim T\ndim Lag = 3\ndata y[T]: real\nparam w[Lag]: real\nobserve y[t] ~ normal(x[t], 1)\n"
        "output x[t in T] = if t < 3 then 1 else sqrt(1 + sum(w[j] * x[t - 1 - j] for j in Lag))"
    )
    assert_allclose(fit(model, write_table(y=x), w=w)["x"], x)


def test_a_probit_is_finite_in_both_tails() -> None:
    x = np.array([-50, -10, 0, 10, 50])
    model = write_model(
        "dim N\ndata x[N]: real\ndata y[N]: binary\nobserve y[i] ~ bernoulli(cdf(normal(0, 1), x[i]))"
    )
    assert fit(model, write_table(x=x, y=[1, 1, 0, 0, 0])).objective == pytest.approx(
        stats.norm.logcdf(-np.abs(x)).sum()
    )


def test_a_divisor_starts_away_from_zero() -> None:
    random = np.random.default_rng(0)
    x = random.uniform(20, 80, 100)
    y = random.normal(200 * x / (30 + x))
    model = write_model(
        "dim N\ndata x[N]: real\ndata y[N]: real\nparam a: real\nparam b: real\nparam s: positive\n"
        "observe y[i] ~ normal(a * x[i] / (b + x[i]), s)"
    )
    best = optimize.least_squares(lambda p: p[0] * x / (p[1] + x) - y, [200, 30]).x
    fitted = fit(model, write_table(x=x, y=y))
    assert_allclose([fitted["a"], fitted["b"]], best, rtol=1e-4)


def test_fitted_points_start_apart() -> None:
    random = np.random.default_rng(0)
    points = random.normal(size=(15, 2))
    model = write_model(
        "dim N\ndim Q = 2\ndata d[N, N]: real\nparam z[N, Q]: real\nparam s: positive\n"
        "observe d[i, j] ~ normal(sqrt(sum((z[i] - z[j])^2)), s) where i < j"
    )
    distances = random.normal(np.linalg.norm(points[:, None] - points, axis=2), 0.1)
    assert float(fit(model, write_arrays(d=distances))["s"]) < 0.11


def test_counts_of_several_kinds_and_overdispersed_shares() -> None:
    y = np.random.default_rng(0).multinomial(12, [0.2, 0.3, 0.5], 30)
    head, data = "dim N, K\ndata y[N, K]: count\n", write_arrays(y=y)
    fitted = fit(write_model(head + "param p[K]: simplex\nobserve y[i] ~ multinomial(sum(y[i]), p)"), data)
    assert fitted.objective == pytest.approx(stats.multinomial.logpmf(y, 12, y.mean(0) / 12).sum())
    fitted = fit(write_model(head + "observe y[i, k] ~ beta_binomial(12, 2, 3)"), data)
    assert fitted.objective == pytest.approx(stats.betabinom.logpmf(y, 12, 2, 3).sum())


@pytest.mark.parametrize("period", [2.1, 7.3])
def test_the_period_of_a_sine_is_found(period: float) -> None:
    random = np.random.default_rng(0)
    t = random.uniform(0, 100, 200)
    model = write_model(
        "dim N\ndata t[N]: real\ndata y[N]: real\nparam a: positive\nparam period: positive\n"
        "param phase: real\nparam s: positive\n"
        "observe y[i] ~ normal(a * sin(2 * pi * t[i] / period + phase), s)"
    )
    fitted = fit(model, write_table(t=t, y=random.normal(3 * np.sin(2 * np.pi * t / period + 1))))
    assert float(fitted["period"]) == pytest.approx(period, rel=0.01)
