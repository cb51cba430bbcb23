"""Discrete latents that are summed out, and their M-steps, against brute-force enumeration."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from harness import Array, Fit, fit, given_params, predict, run, run_json, score, write_arrays, write_model
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, logsumexp, softmax

RANDOM = np.random.default_rng(0)
LABEL = RANDOM.choice(3, 240, p=[0.5, 0.3, 0.2])
POINTS = (
    RANDOM.normal(size=(240, 3)) @ np.array([[1, 0.5, 0], [0, 1, 0.3], [0, 0, 0.6]]) + 4 * np.eye(3)[LABEL]
)
COVARIATE = np.c_[np.ones(240), RANDOM.normal(2, 1, 240)]
RESPONSE = (COVARIATE * np.array([[0, 2], [5, -1], [-6, 0]])[LABEL]).sum(1) + RANDOM.normal(0, 0.5, 240)
EXPOSURE = RANDOM.uniform(0.5, 2, 240)
COUNTS = RANDOM.poisson(EXPOSURE[:, None] * (1 + 9 * np.eye(3)[LABEL]))
ANSWERS = RANDOM.binomial(1, 0.15 + 0.7 * np.repeat(np.eye(3), 3, 1)[LABEL])
GROUP = RANDOM.permutation(np.arange(240) % 40)
GROUPED = RANDOM.normal(2 * LABEL[GROUP], 1)
CHOICES = np.where(RANDOM.random((240, 6)) < 0.6, LABEL[:, None], RANDOM.integers(3, size=(240, 6)))
CHOICES[0] = [0, 1, 2, 0, 1, 2]
RAGGED = np.sort(np.r_[np.arange(120) % 40, RANDOM.integers(40, size=120)])
SLOPED = RANDOM.normal(RANDOM.normal(size=40)[RAGGED] + 2 * LABEL[RAGGED] * COVARIATE[:, 1], 0.3)
GAPS = np.where(RANDOM.random((240, 3)) < 0.08, np.nan, POINTS)

HEAD = "dim N, D\ndim K = 3\nparam weight[K]: simplex\nlatent z[N] ~ categorical(weight)\n"
CENTRED = HEAD + "data x[N, D]: real\nparam center[K, D]: real\n"
FULL = (
    CENTRED + "param spread[K, D, D]: covariance\nobserve x[n] ~ multi_normal(center[z[n]], spread[z[n]])\n"
)

Values = Mapping[str, Array]


def plan_of(fitted: Fit) -> str:
    return next(line for line in run("show", fitted.path).stdout.splitlines() if line.startswith("Plan"))


def agreement(fitted: Fit) -> float:
    """The share of true labels that the best matching of levels gets right."""
    found = fitted["z"]
    return max(
        float((np.array(match)[found] == LABEL[: len(found)]).mean())
        for match in itertools.permutations(range(3))
    )


def normal_logs(x: Array, centers: Array, spreads: Any) -> Array:
    """The log density of each row, less its missing coordinates, under each normal."""
    logs = np.zeros((len(x), len(centers)))
    for seen in np.unique(~np.isnan(x), axis=0):
        rows = (np.isnan(x) != seen).all(1)
        for k, (center, spread) in enumerate(zip(centers, spreads, strict=True)):
            if seen.any():
                law = stats.multivariate_normal(center[seen], spread[np.ix_(seen, seen)])
                logs[rows, k] = law.logpdf(x[np.ix_(rows, seen)])
    return logs


def mixed_model_logs(p: Values) -> Array:
    logs = []
    for rows in np.eye(40, dtype=bool)[RAGGED].T:
        spread = p["sd"] ** 2 + p["noise"] ** 2 * np.eye(rows.sum())
        logs.append(
            stats.multivariate_normal(cov=spread).logpdf(
                SLOPED[rows] - np.outer(p["slope"], COVARIATE[rows, 1])
            )
        )
    return np.array(logs)


@dataclass(frozen=True)
class Mixture:
    text: str
    data: Mapping[str, Array]
    logs: Callable[[Values], Array]  # of each position at each level
    search: str = "params by EM"
    prior: Callable[[Values], float] = lambda _: 0.0

    def table(self, values: Values) -> Array:
        return np.asarray(np.log(values["weight"] / values["weight"].sum()) + self.logs(values))

    def objective(self, values: Values) -> float:
        return float(logsumexp(self.table(values), axis=1).sum() + self.prior(values))


MIXTURES = {
    "full": Mixture(FULL, {"x": POINTS}, lambda p: normal_logs(POINTS, p["center"], p["spread"])),
    "tied, with priors": Mixture(
        CENTRED.replace("simplex", "simplex ~ dirichlet(5)").replace(
            "[K, D]: real", "[K, D]: real ~ normal(1, 2)"
        )
        + "param spread[D, D]: covariance ~ inverse_wishart(9, 20 * identity(D))\n"
        + "observe x[n] ~ multi_normal(center[z[n]], spread)\n",
        {"x": POINTS},
        lambda p: normal_logs(POINTS, p["center"], [p["spread"]] * 3),
        prior=lambda p: (
            stats.dirichlet.logpdf(p["weight"] / p["weight"].sum(), [5] * 3)
            + stats.norm.logpdf(p["center"], 1, 2).sum()
            + stats.invwishart.logpdf(p["spread"], 9, 20 * np.eye(3))
        ),
    ),
    "diagonal, with gaps": Mixture(
        CENTRED + "param sd[K, D]: positive\nobserve x[n, d] ~ normal(center[z[n], d], sd[z[n], d])\n",
        {"x": GAPS},
        lambda p: np.nansum(stats.norm.logpdf(GAPS[:, None], p["center"], p["sd"]), axis=2),
    ),
    "spherical": Mixture(
        CENTRED
        + "param precision[K]: positive\nobserve x[n] ~ normal(center[z[n]], 1 / sqrt(precision[z[n]]))\n",
        {"x": POINTS},
        lambda p: stats.norm.logpdf(POINTS[:, None], p["center"], p["precision"][:, None] ** -0.5).sum(2),
    ),
    "full, with gaps": Mixture(FULL, {"x": GAPS}, lambda p: normal_logs(GAPS, p["center"], p["spread"])),
    "regressions": Mixture(
        HEAD + "data x[N, D]: real\ndata y[N]: real\nparam slope[K, D]: real\nparam noise: positive\n"
        "observe y[n] ~ normal(dot(slope[z[n]], x[n]), noise)\n",
        {"x": COVARIATE, "y": RESPONSE},
        lambda p: stats.norm.logpdf(RESPONSE[:, None], COVARIATE @ p["slope"].T, p["noise"]),
    ),
    "rates": Mixture(
        HEAD + "data y[N, D]: count\ndata time[N]: positive\nparam rate[K, D]: positive ~ gamma(3, 2)\n"
        "observe y[n, d] ~ poisson(time[n] * rate[z[n], d])\n",
        {"y": COUNTS, "time": EXPOSURE},
        lambda p: stats.poisson.logpmf(COUNTS[:, None], EXPOSURE[:, None, None] * p["rate"]).sum(2),
        prior=lambda p: stats.gamma.logpdf(p["rate"], 3, scale=0.5).sum(),
    ),
    "latent classes": Mixture(
        HEAD + "data y[N, D]: binary\nparam p[K, D]: probability ~ beta(2, 2)\n"
        "observe y[n] ~ bernoulli(p[z[n]])\n",
        {"y": ANSWERS},
        lambda p: stats.bernoulli.logpmf(ANSWERS[:, None], p["p"]).sum(2),
        prior=lambda p: stats.beta.logpdf(p["p"], 2, 2).sum(),
    ),
    "shapes": Mixture(
        HEAD + "data y[N, D]: positive\nparam shape[K]: positive\nparam rate[K, D]: positive\n"
        "observe y[n, d] ~ gamma(shape[z[n]], rate[z[n], d])\n",
        {"y": np.exp(POINTS / 2)},
        lambda p: stats.gamma.logpdf(
            np.exp(POINTS / 2)[:, None], p["shape"][:, None], scale=1 / p["rate"]
        ).sum(2),
        "some with L-BFGS steps",
    ),
    "heavy tails": Mixture(
        CENTRED + "param scale: positive\nobserve x[n] ~ student_t(4, center[z[n]], scale)\n",
        {"x": POINTS},
        lambda p: stats.t.logpdf(POINTS[:, None], 4, p["center"], p["scale"]).sum(2),
        "params by L-BFGS",
    ),
    "groups": Mixture(
        HEAD.replace("dim N, D", "dim N, Row") + "data group[Row]: N\ndata y[Row]: real\n"
        "param level[K]: real\nparam noise: positive\nobserve y[i] ~ normal(level[z[group[i]]], noise)\n",
        {"group": np.sort(GROUP), "y": GROUPED[np.argsort(GROUP)]},
        lambda p: np.eye(40)[GROUP].T @ stats.norm.logpdf(GROUPED[:, None], p["level"], p["noise"]),
    ),
    "answers": Mixture(
        HEAD + "dim Answer = 3\ndata y[N, D]: Answer\nparam p[K, D, Answer]: simplex ~ dirichlet(2)\n"
        "observe y[n, d] ~ categorical(p[z[n], d])\n",
        {"y": CHOICES},
        lambda p: np.log(p["p"] / p["p"].sum(2, keepdims=True))[:, np.arange(6), CHOICES].sum(2).T,
        prior=lambda p: np.log(p["p"] / p["p"].sum(2, keepdims=True)).sum() + 18 * np.log(120),
    ),
    "mixed models": Mixture(
        HEAD.replace("dim N, D", "dim N, Row") + "data group[Row]: N\ndata x[Row]: real\ndata y[Row]: real\n"
        "param slope[K]: real\nparam sd: positive\nparam noise: positive\nlatent u[N] ~ normal(0, sd)\n"
        "observe y[i] ~ normal(u[group[i]] + slope[z[group[i]]] * x[i], noise)\n",
        {"group": RAGGED, "x": COVARIATE[:, 1], "y": SLOPED},
        mixed_model_logs,
        "",
    ),
    "factor analysers": Mixture(
        CENTRED + "param loading[K, D]: real\nparam noise: positive\nlatent u[N] ~ normal(0, 1)\n"
        "observe x[n, d] ~ normal(center[z[n], d] + loading[z[n], d] * u[n], noise)\n",
        {"x": POINTS},
        lambda p: normal_logs(
            POINTS, p["center"], [np.outer(w, w) + p["noise"] ** 2 * np.eye(3) for w in p["loading"]]
        ),
        "",
    ),
}


@pytest.mark.parametrize("name", MIXTURES)
def test_a_mixture_is_at_a_maximum_of_the_enumerated_objective(name: str) -> None:
    mixture = MIXTURES[name]
    fitted = fit(write_model(mixture.text), write_arrays(**mixture.data))
    assert plan_of(fitted).endswith(mixture.search)
    best = mixture.objective(fitted.values)
    assert fitted.objective == pytest.approx(best, abs=1e-6)
    assert_allclose(fitted["z.prob"], softmax(mixture.table(fitted.values), axis=1), atol=1e-6)
    assert (np.diff(fitted.trace) >= 0).all()
    assert (np.diff(fitted["weight"]) <= 0).all()
    assert agreement(fitted) > 0.75
    random = np.random.default_rng(1)
    for param in (entry["name"] for entry in fitted.info["values"] if entry["kind"] == "param"):
        for _ in range(3):
            change = random.normal(0, 2e-3, fitted[param].shape)
            change = change + np.swapaxes(change, -1, -2) if param == "spread" else change
            for sign in (1, -1):
                assert (
                    mixture.objective({**fitted.values, param: fitted[param] * (1 + sign * change)})
                    < best + 1e-4
                )


def test_rewordings_get_the_same_plan_and_objective() -> None:
    plain = MIXTURES["diagonal, with gaps"].text
    own = plain.replace("normal(", "bell(") + (
        "dist bell(m, s): real {\n"
        "logpdf(v) = (2 * v * m - m^2 - v * v) / (2 * s * s) - log(s * sqrt(2 * pi))\n}\n"
    )
    turned = plain.replace("x[N, D]", "x[D, N]").replace("x[n, d]", "x[d, n]")
    long = plain.replace(
        "data x[N, D]", "dim Row\ndata point[Row]: N\ndata feature[Row]: D\ndata x[Row]"
    ).replace(
        "x[n, d] ~ normal(center[z[n], d], sd[z[n], d])",
        "x[i] ~ normal(center[z[point[i]], feature[i]], sd[z[point[i]], feature[i]])",
    )
    point, feature = np.nonzero(~np.isnan(GAPS))
    expected = fit(write_model(plain), write_arrays(x=GAPS))
    for text, data in [
        (own, {"x": GAPS}),
        (turned, {"x": GAPS.T}),
        (long, {"x": GAPS[point, feature], "point": point, "feature": feature}),
    ]:
        twin = fit(write_model(text), write_arrays(**data))
        assert plan_of(twin) == plan_of(expected)
        assert twin.objective == pytest.approx(expected.objective, abs=1e-3)


def test_rows_that_repeat_a_cell_are_seeded_by_feature() -> None:
    """The clusters' means over the features are equal, so a point's mean row says nothing."""
    random = np.random.default_rng(2)
    centers = 3 * np.eye(6)
    x = centers[np.arange(300) % 6, :, None] + random.normal(0, 0.5, (300, 6, 2))
    point, feature, _ = np.indices(x.shape).reshape(3, -1)
    model = write_model(
        HEAD
        + "dim Row\ndata point[Row]: N\ndata feature[Row]: D\ndata x[Row]: real\nparam center[K, D]: real\n"
        "observe x[i] ~ normal(center[z[point[i]], feature[i]], 0.5)\n"
    )
    data = write_arrays(x=x.ravel(), point=point, feature=feature)
    fitted = fit(model, data, "--restarts", 1, "--steps", 1, K=6)
    assert_allclose(fitted["center"][fitted["z"][:6]], centers, atol=0.2)


def test_standard_errors_come_from_the_hessian_of_the_enumerated_objective() -> None:
    mixture = MIXTURES["rates"]
    fitted = fit(write_model(mixture.text), write_arrays(**mixture.data))

    def objective(free: Array) -> float:
        weight = np.r_[free[:2], 1 - free[:2].sum()]
        return mixture.objective({"weight": weight, "rate": free[2:].reshape(3, 3)})

    best, steps = np.r_[fitted["weight"][:2], fitted["rate"].ravel()], 1e-4 * np.eye(11)
    hessian = [
        [sum(i * j * objective(best + i * a + j * b) for i in (1, -1) for j in (1, -1)) / 4e-8 for a in steps]
        for b in steps
    ]
    errors = np.sqrt(np.diag(-np.linalg.inv(hessian)))
    assert_allclose(np.r_[fitted["weight.se"][:2], fitted["rate.se"].ravel()], errors, rtol=0.01)


def test_an_intercept_and_a_slope_are_solved_together() -> None:
    model = write_model(
        HEAD.replace("N, D", "N")
        + "data year[N]: real\ndata y[N]: real\nparam intercept[K]: real\nparam slope[K]: real\n"
        "param noise: positive\nobserve y[n] ~ normal(intercept[z[n]] + slope[z[n]] * year[n], noise)\n"
    )
    near = fit(write_model(MIXTURES["regressions"].text), write_arrays(x=COVARIATE, y=RESPONSE))
    far = fit(model, write_arrays(year=COVARIATE[:, 1] + 2000, y=RESPONSE))
    assert far.objective == pytest.approx(near.objective, abs=1e-3)
    assert_allclose(far["slope"], near["slope"][:, 1], atol=1e-3)


def test_nested_binary_count_and_global_latents_match_their_joint_enumeration() -> None:
    model = write_model("""
        dim Row, Group
        dim K = 3
        data group[Row]: Group
        data y[Row]: real
        param step: real
        latent regime ~ categorical([k + 1 for k in K])
        latent open[Group] ~ bernoulli(0.2 + 0.25 * regime)
        latent hits[i in Row] ~ binomial(2, if open[group[i]] == 1 then 0.7 else 0.2)
        observe y[i] ~ normal(step * hits[i], 0.7)
        output total = 2 * sum(hits)
        output either[i in Row] = exp(hits[i] * open[group[i]])
    """)
    group, y = np.array([0, 0, 1, 0, 1]), np.array([2.9, 1.2, 0.1, 3.2, -0.4])
    fitted = fit(model, write_arrays(group=group, y=y))
    states = np.array(list(itertools.product(range(3), *[range(2)] * 2, *[range(3)] * 5)))
    regime, opened, hits = states[:, 0], states[:, 1:3], states[:, 3:]

    def joint(step: float) -> Array:
        logs = np.log((regime + 1) / 6) + stats.bernoulli.logpmf(opened, 0.2 + 0.25 * regime[:, None]).sum(1)
        rows = stats.binom.logpmf(hits, 2, 0.2 + 0.5 * opened[:, group]) + stats.norm.logpdf(
            y, step * hits, 0.7
        )
        return np.asarray(logs + rows.sum(1))

    step = float(fitted["step"])
    assert fitted.objective == pytest.approx(logsumexp(joint(step)), abs=1e-9)
    assert max(logsumexp(joint(step + change)) for change in (-0.01, 0.01)) < fitted.objective
    weight, given = softmax(joint(step)), given_params(fitted)
    assert_allclose(fitted["regime.prob"], np.bincount(regime, weight), atol=1e-9)
    for name, values in [
        ("open", opened),
        ("hits", hits),
        ("total", 2 * hits.sum(1)),
        ("either", np.exp(hits * opened[:, group])),
    ]:
        mean = weight @ values
        assert_allclose(fitted[name], mean, atol=1e-9)
        assert_allclose(given[f"{name}.sd"], np.sqrt(weight @ (values - mean) ** 2), atol=1e-7)


def test_covariates_may_set_the_weights() -> None:
    model = write_model("""
        dim N
        data x[N]: real
        data y[N]: count
        param bias: real
        param slope: real
        param rate: positive
        latent active[n in N] ~ bernoulli(sigmoid(bias + slope * x[n]))
        observe y[n] ~ poisson(active[n] * rate)
    """)
    x = COVARIATE[:, 1]
    y = np.random.default_rng(2).poisson(4 * (np.random.default_rng(3).random(240) < expit(x - 2)))
    fitted = fit(model, write_arrays(x=x, y=y))
    prior = expit(fitted["bias"] + fitted["slope"] * x)
    active = prior * stats.poisson.pmf(y, fitted["rate"])
    either = active + (1 - prior) * (y == 0)
    assert fitted.objective == pytest.approx(np.log(either).sum(), abs=1e-8)
    assert_allclose(fitted["active"], active / either, atol=1e-9)
    assert fitted["rate"] == pytest.approx(y.sum() / (active / either).sum(), rel=1e-3)


def test_separate_problems_match_fits_one_at_a_time() -> None:
    text = """
        dim Gene, N
        dim K = 2
        data y[Gene, N]: real
        param weight[Gene, K]: simplex
        param level[Gene, K]: real
        param noise[Gene]: positive
        latent z[g in Gene, N] ~ categorical(weight[g])
        observe y[g, n] ~ normal(level[g, z[g, n]], noise[g])
    """
    y = POINTS.T * [[1], [100], [0.01]]
    together = fit(write_model(text), write_arrays(y=y))
    assert "one problem for each Gene" in plan_of(together)
    assert plan_of(together).endswith("params by EM")
    assert (together["weight"][:, 0] >= 0.5).all()
    alone = fit(write_model(text), write_arrays(y=y[1:2]))
    assert together["objective"][1] == pytest.approx(alone.objective, abs=1e-3)
    assert_allclose(together["level"][1], alone["level"][0], atol=0.2)


def test_threads_units_offsets_and_starts_do_no_harm() -> None:
    model, data = write_model(FULL), write_arrays(x=POINTS)
    one, two = (fit(model, data, "--threads", threads, K=6) for threads in (1, 2))
    assert_array_equal(one["center"], two["center"])
    objectives = [fit(model, data, "--restarts", starts, K=6).objective for starts in (1, 2, 3, 7)]
    assert objectives == sorted(objectives)
    far = (POINTS * [1e-3, 1, 1e3] + [10, 1e4, 1e7]).astype(np.float32)
    near = (far.astype(float) - [10, 1e4, 1e7]) / [1e-3, 1, 1e3]
    assert fit(model, write_arrays(x=far)).objective == pytest.approx(
        fit(model, write_arrays(x=near)).objective, abs=1e-3
    )


@pytest.mark.parametrize("column", [np.full(240, 7.0), POINTS[:, 0]], ids=["dead", "twice"])
def test_a_useless_channel_is_named_and_leaves_the_clusters(column: Array) -> None:
    fitted = fit(write_model(FULL), write_arrays(x=np.c_[POINTS, column]))
    assert "spread[0, 3, 3]" in str(fitted.info["warnings"])
    assert agreement(fitted) > 0.97
    assert (np.diff(fitted["weight"]) <= 0).all()


def test_a_collapsed_fit_loses_to_a_sound_one_and_is_floored_if_there_is_none() -> None:
    x = np.r_[POINTS, np.tile([6.0, 6, 6], (2, 1))]
    assert not fit(write_model(FULL), write_arrays(x=x), "--restarts", 30, K=4).info["warnings"]
    few = fit(write_model(FULL), write_arrays(x=np.tile(POINTS[:2], (5, 1))), K=4)
    assert "floor" in str(few.info["warnings"])
    assert few["z"][0] != few["z"][1]


def test_many_rows_start_on_a_sample_and_hold_no_table() -> None:
    random = np.random.default_rng(4)
    label = random.choice(3, 80_000, p=[0.5, 0.3, 0.2])
    x = random.normal(size=(80_000, 2)) + 4 * np.eye(3, 2)[label]
    model, data = write_model(FULL), write_arrays(x=x)
    fitted = fit(model, data)
    table = np.log(fitted["weight"]) + normal_logs(x, fitted["center"], fitted["spread"])
    assert fitted.objective == pytest.approx(logsumexp(table, axis=1).sum(), abs=1e-4)
    assert_allclose(fitted["center"], 4 * np.eye(3, 2), atol=0.03)
    schedule = run("explain", model, data, "--emit", "loops").stdout.split("\nkernel 0")[0]
    assert not [line for line in schedule.splitlines() if line.startswith("  whole") and "N]" in line]


@pytest.mark.parametrize("name", ["full", "diagonal, with gaps"])
def test_huge_data_are_read_as_they_lie_and_give_the_same_bits_on_two_threads(name: str) -> None:
    random = np.random.default_rng(5)
    label = random.choice(4, 530_003, p=[0.4, 0.3, 0.2, 0.1])
    x = random.normal(size=(len(label), 4)) + 5 * np.eye(4)[label] + 1e6
    model, data = write_model(MIXTURES[name].text), write_arrays(x=x)
    one, two = (fit(model, data, "--threads", threads, K=4) for threads in (1, 2))
    assert_array_equal(one["z.prob"], two["z.prob"])
    spreads = one["spread"] if name == "full" else [np.diag(sd**2) for sd in one["sd"]]
    laws = map(stats.multivariate_normal, one["center"], spreads)
    table = np.log(one["weight"]) + np.transpose([law.logpdf(x) for law in laws])
    assert one.objective == pytest.approx(logsumexp(table, axis=1).sum(), abs=1e-3)
    assert np.abs(one["z.prob"] - softmax(table, axis=1)).max() < 1e-7
    assert_array_equal(one["z"], one["z.prob"].argmax(1))
    assert_allclose(one["center"] - 1e6, 5 * np.eye(4), atol=0.02)
    schedule = run("explain", model, data, "--emit", "loops").stdout.lower().splitlines()
    assert {line.split()[0] for line in schedule if "[d, n] =" in line} == {"tile"}


def test_held_out_rows_are_scored_predicted_and_choose_the_size() -> None:
    model, data = write_model(FULL), write_arrays(x=POINTS)
    fitted = fit(model, data, "--holdout", "N=200:240")
    table = MIXTURES["full"].table(fitted.values)
    each = logsumexp(table, axis=1)
    assert fitted.objective == pytest.approx(each[:200].sum(), abs=1e-6)
    assert score(fitted, write_arrays(x=POINTS[200:])) == pytest.approx(each[200:].sum(), abs=1e-6)
    new = predict(fitted, write_arrays(x=GAPS[:60]))
    gapped = MIXTURES["full, with gaps"].table(fitted.values)[:60]
    assert_allclose(new["z.prob"], softmax(gapped, axis=1), atol=1e-6)
    row = int(np.argmax(np.isnan(GAPS).sum(1) == 1))
    seen = ~np.isnan(GAPS[row])
    means = [
        center[~seen]
        + spread[~seen][:, seen] @ np.linalg.solve(spread[seen][:, seen], GAPS[row, seen] - center[seen])
        for center, spread in zip(fitted["center"], fitted["spread"], strict=True)
    ]
    assert_allclose(new["x"][row, ~seen], softmax(gapped[row]) @ np.array(means), atol=1e-6)
    assert run_json("select", model, data, "--over", "K=2..4", "--folds", 3)["best"] == {"K": 3}


@pytest.mark.parametrize("rows", [5, 30])
def test_an_output_may_combine_all_positions(rows: int) -> None:
    y = np.random.default_rng(0).normal(size=rows) - 1
    model = write_model(
        "dim N\ndata y[N]: real\nlatent on[N] ~ bernoulli(0.1)\nobserve y[n] ~ normal(on[n], 1)\n"
        "output any = max(on)"
    )
    want = 1 - np.prod(0.9 / (0.9 + 0.1 * np.exp(y - 0.5)))
    assert fit(model, write_arrays(y=y))["any"] == pytest.approx(want, abs=1e-9 if rows == 5 else 0.03)


def test_one_of_two_crossing_latents_is_summed_out_and_the_other_bounded() -> None:
    model = write_model(
        "dim R, C\ndata y[R, C]: real\nparam size: real\nlatent row[R] ~ bernoulli(0.5)\n"
        "latent column[C] ~ bernoulli(0.5)\nobserve y[r, c] ~ normal(size * (row[r] - 2 * column[c]), 0.3)"
    )
    row, column = np.array([0, 1, 1, 0, 1]), np.array([1, 0, 0])
    got = fit(model, write_arrays(y=np.subtract.outer(row, 2.0 * column)), "--init=size=0.8")
    assert_allclose(got["row"], row, atol=0.05)
    assert_allclose(got["column"], column, atol=0.05)


def test_a_level_may_be_impossible() -> None:
    """Under zero inflation, a count above 0 rules out being off."""
    random = np.random.default_rng(0)
    c = random.poisson(3 * (random.random(200) < 0.6))
    head = "dim N\ndata c[N]: count\nparam p: probability\nlatent on[N] ~ bernoulli(p)\n"
    got = fit(
        write_model(head + "param rate: positive\nobserve c[n] ~ poisson(on[n] * rate)"), write_arrays(c=c)
    )
    assert_allclose(got["p"] * got["rate"], c.mean(), rtol=1e-4)
    assert_allclose(got["p"] * -np.expm1(-got["rate"]), np.mean(c > 0), rtol=1e-4)

    text = (
        "dim G\ndata g[N]: G\nlatent u[G] ~ normal(1, 1)\nobserve c[n] ~ poisson(1e-9 + on[n] * exp(u[g[n]]))"
    )
    mixed = fit(write_model(head + text), write_arrays(c=c, g=np.arange(200) % 5))
    assert_allclose(mixed["p"], got["p"], atol=0.02)


def test_a_new_label_is_predicted_by_its_probabilities() -> None:
    model = write_model(
        'dim N\ndim K = ["a", "b", "c"]\ndata x[N]: real\ndata kind[N]: K\nparam w[K]: real\n'
        "observe kind[n] ~ categorical(softmax(w * x[n]))"
    )
    new = predict(fit(model, write_arrays(x=[0, 1], kind=["a", "c"]), w=[-1, 0, 2]), write_arrays(x=[1, -2]))
    assert_allclose(new["kind.prob"], softmax(np.outer([1, -2], [-1, 0, 2]), axis=1))
    assert new["kind"].tolist() == [2, 0]


@pytest.mark.parametrize("choice", ["latent z[G] ~ categorical([1 for k in K])", "param z[G]: K"])
def test_random_effects_come_from_clusters(choice: str) -> None:
    group = np.repeat(np.arange(6), [1, 2, 3, 4, 2, 3])
    y = np.random.default_rng(0).normal(size=15) + group % 2
    model = write_model(
        f"dim N, G\ndim K = 2\ndata g[N]: G\ndata y[N]: real\nparam m[K]: real\n{choice}\n"
        "latent u[j in G] ~ normal(m[z[j]], 0.5)\nobserve y[n] ~ normal(u[g[n]], 1)"
    )
    rows = [y[group == j] for j in range(6)]
    table = [
        [stats.multivariate_normal.logpdf(v - m, cov=0.25 + np.eye(len(v))) for m in (0, 1)] for v in rows
    ]
    want = np.max(table, axis=1) if "param" in choice else logsumexp(table, axis=1) - np.log(2)
    assert_allclose(fit(model, write_arrays(g=group, y=y), m=[0, 1]).objective, want.sum())


def test_params_that_a_factor_indexes_reach_a_fixed_point_of_em() -> None:
    random = np.random.default_rng(0)
    share, topic = random.dirichlet([1, 1], 100), random.dirichlet([0.5] * 80, 2)
    doc = np.repeat(np.arange(100), 60)
    word = (np.cumsum(share[doc] @ topic, 1) < random.random((len(doc), 1))).sum(1)
    model = write_model(
        "dim Token, Doc\ndim Word = 80\ndim K = 2\ndata doc[Token]: Doc\ndata word[Token]: Word\n"
        "param share[Doc, K]: simplex\nparam topic[K, Word]: simplex\n"
        "latent z[i in Token] ~ categorical(share[doc[i]])\nobserve word[i] ~ categorical(topic[z[i]])\n"
    )
    fitted = fit(model, write_arrays(doc=doc, word=word))
    assert fitted.info["plan"].endswith("params by EM")
    joint = fitted["share"][doc] * fitted["topic"].T[word]
    assert fitted.objective == pytest.approx(np.log(joint.sum(1)).sum())
    assert fitted.objective > np.log((share[doc] * topic.T[word]).sum(1)).sum()
    expected = (joint / joint.sum(1, keepdims=True)).reshape(100, 60, 2).mean(1)
    assert_allclose(fitted["share"], expected, atol=1e-3)
