"""Exact Gaussian elimination against dense algebra, in each shape that the planner can give it."""

import numpy as np
import pytest
from dense import draw, log_density, matern32, posterior, rbf, same
from harness import (
    MODELS,
    Array,
    Fit,
    fit,
    given_params,
    predict,
    score,
    write_arrays,
    write_model,
    write_table,
)
from numpy.testing import assert_allclose
from scipy.optimize import minimize

LEVELS = {
    "gene_variance": 1.0,
    "gene_length": 3.0,
    "replicate_variance": 0.2,
    "replicate_length": 5.0,
    "noise": 0.3,
}


def check(got: Fit, name: str, want: tuple[Array, Array], shift: Array | float = 0.0) -> None:
    assert_allclose(got[name].ravel(), want[0] + shift, atol=1e-7)
    assert_allclose(got[name + ".sd"].ravel(), want[1], atol=1e-7)


def design(replicates: int, seed: int = 0) -> tuple[Array, Array]:
    """Replicates that each miss some of ten times."""
    kept = np.random.default_rng(seed).random((replicates, 10)) < 0.75
    kept[:, 3] = True
    replicate, slot = np.nonzero(kept)
    return 2.0 * slot, replicate


def two_levels(time: Array, replicate: Array) -> Array:
    return np.asarray(
        matern32(1, 3, time, time)
        + matern32(0.2, 5, time, time) * same(replicate, replicate)
        + 0.09 * np.eye(len(time))
    )


@pytest.mark.parametrize("replicates", [1, 2, 12])
def test_every_level_of_a_hierarchy(replicates: int) -> None:
    time, replicate = design(replicates)
    covariance = two_levels(time, replicate)
    y = draw(covariance)
    got = fit("hierarchical_gp", write_table(time=time, replicate=replicate, expression=y), Grid=7, **LEVELS)
    assert got.objective == pytest.approx(log_density(covariance, y), abs=1e-8)
    check(got, "underlying", posterior(covariance, y, matern32(1, 3, got["grid"], time), 1))
    at, which = np.tile(got["grid"], replicates), np.repeat(np.arange(replicates), 7)
    cross = matern32(1, 3, at, time) + matern32(0.2, 5, at, time) * same(which, replicate)
    check(got, "curve", posterior(covariance, y, cross, 1.2))


def test_new_rows_are_scored_and_predicted_given_the_old() -> None:
    time, replicate = design(9)
    covariance = two_levels(time, replicate)
    y, old = draw(covariance), len(time) - 11
    got = fit(
        "hierarchical_gp",
        write_table(time=time[:old], replicate=replicate[:old], expression=y[:old]),
        **LEVELS,
    )
    want = log_density(covariance, y) - log_density(covariance[:old, :old], y[:old])
    assert score(
        got, write_table(time=time[old:], replicate=replicate[old:], expression=y[old:])
    ) == pytest.approx(want)
    new = predict(got, write_table(time=time[old:], replicate=replicate[old:]))
    check(new, "expression", posterior(covariance[:old, :old], y[:old], covariance[old:, :old], 1.29))


@pytest.mark.parametrize("long_form", [False, True])
def test_each_gene_is_a_problem_with_its_own_gaps(long_form: bool) -> None:
    time, replicate = design(6)
    y = np.stack([(1 + n) * draw(two_levels(time, replicate), n) for n in range(11)])
    y[np.random.default_rng(1).random(y.shape) < 0.1] = np.nan
    text = """
        dim Gene, Obs, Replicate
        data time[Obs]: real
        data replicate[Obs]: Replicate
        param top[Gene]: positive
        param noise[Gene]: positive
        latent g[n in Gene] ~ gp(matern32(top[n], 3))
        latent f[n in Gene, Replicate] ~ gp(matern32(0.2, 5), mean=g[n])
        output early[n in Gene] = g[n](1)
    """
    if long_form:
        gene, row = np.nonzero(~np.isnan(y))
        text += "data gene[Obs]: Gene\ndata y[Obs]: real\n"
        text += "observe y[i] ~ normal(f[gene[i], replicate[i]](time[i]), noise[gene[i]])\n"
        data = write_table(time=time[row], replicate=replicate[row], gene=gene, y=y[gene, row])
    else:
        text += "data y[Gene, Obs]: real\nobserve y[n, i] ~ normal(f[n, replicate[i]](time[i]), noise[n])\n"
        data = write_arrays(time=time, replicate=replicate, y=y)
    got = fit(write_model(text), data)
    given = given_params(got)
    for n, values in enumerate(y):
        seen = ~np.isnan(values)
        t, r = time[seen], replicate[seen]

        def covariance(top: float, noise: float, t: Array = t, r: Array = r) -> Array:
            return np.asarray(
                matern32(top, 3, t, t) + matern32(0.2, 5, t, t) * same(r, r) + noise**2 * np.eye(len(t))
            )

        found = covariance(got["top"][n], got["noise"][n])
        assert got["objective"][n] == pytest.approx(log_density(found, values[seen]), abs=1e-7)
        best = minimize(
            lambda u, v=values[seen]: -log_density(covariance(*np.exp(u)), v),
            np.zeros(2),
            bounds=[(-5, 7)] * 2,
        )
        assert got["objective"][n] > -best.fun - 1e-4
        mean, sd = posterior(found, values[seen], matern32(got["top"][n], 3, [1.0], t), got["top"][n])
        assert_allclose([got["early"][n], given["early.sd"][n]], [mean[0], sd[0]], atol=1e-7)


def test_crossed_effects_and_a_contrast_between_groups() -> None:
    rng = np.random.default_rng(2)
    subject, item = (
        np.r_[np.arange(15), rng.integers(0, 15, 185)],
        np.r_[np.arange(9), rng.integers(0, 9, 191)],
    )
    covariance = 100 + 0.49 * same(subject, subject) + 1.44 * same(item, item) + 0.25 * np.eye(200)
    y = draw(covariance)
    model = write_model("""
        dim Obs, Subject, Item
        data subject[Obs]: Subject
        data item[Obs]: Item
        data y[Obs]: real
        latent level ~ normal(0, 10)
        latent a[Subject] ~ normal(level, 0.7)
        latent b[Item] ~ normal(0, 1.2)
        observe y[i] ~ normal(a[subject[i]] + b[item[i]], 0.5)
        output gap = a[0] - a[1] + mean(b)
    """)
    got = fit(model, write_table(subject=subject, item=item, y=y))
    assert got.objective == pytest.approx(log_density(covariance, y), abs=1e-7)
    check(got, "a", posterior(covariance, y, 100 + 0.49 * same(np.arange(15), subject), 100.49))
    cross = 0.49 * (same([0], subject) - same([1], subject)) + 1.44 / 9
    check(got, "gap", posterior(covariance, y, cross, 0.98 + 1.44 / 9))


@pytest.mark.parametrize(("rows", "columns", "space"), [(300, 4, "weight space"), (6, 40, "covariance")])
def test_regression_takes_the_cheaper_space(rows: int, columns: int, space: str) -> None:
    x = np.random.default_rng(3).normal(size=(rows, columns))
    covariance = 2 * x @ x.T + 0.25 * np.eye(rows)
    y = draw(covariance)
    head = "dim N, D\ndata x[N, D]: real\ndata y[N]: real\n"
    weights = "latent w[D] ~ normal(0, sqrt(2))\nlet m[i in N] = dot(x[i], w)\n"
    function = "latent f ~ gp(linear(2))\nlet m[i in N] = f(x[i])\n"
    for text in weights, function:
        model = write_model(head + text + "output fitted = m\nobserve y[i] ~ normal(m[i], 0.5)\n")
        got = fit(model, write_arrays(x=x, y=y))
        assert space in got.info["plan"]
        assert got.objective == pytest.approx(log_density(covariance, y), abs=1e-7)
        check(got, "fitted", posterior(covariance, y, 2 * x @ x.T, 2 * (x**2).sum(1)))


@pytest.mark.parametrize("repeats", [1, 30])
def test_a_singular_kernel_shared_by_two_observations(repeats: int) -> None:
    x, z = np.tile(np.linspace(0, 1, 12), repeats), np.tile(np.linspace(0.5, 2, 7), repeats)
    both, gain = np.r_[x, z], np.r_[np.ones(len(x)), np.full(len(z), -2.0)]
    covariance = rbf(1, 4, both, both) * np.outer(gain, gain) + np.diag(np.where(gain > 0, 0.01, 0.09))
    y = draw(covariance)
    model = write_model("""
        dim A, B
        data x[A]: real
        data z[B]: real
        data u[A]: real
        data v[B]: real
        latent f ~ gp(rbf(1, 4))
        observe u[i] ~ normal(f(x[i]), 0.1)
        observe v[j] ~ normal(3 - 2 * f(z[j]), 0.3)
        output far = f(3)
    """)
    got = fit(model, write_arrays(x=x, z=z, u=y[: len(x)], v=3 + y[len(x) :]))
    assert got.objective == pytest.approx(log_density(covariance, y), abs=1e-6)
    check(got, "far", posterior(covariance, y, rbf(1, 4, [3.0], both) * gain, 1))


def test_differences_of_a_function_leave_its_level_to_the_prior() -> None:
    rng = np.random.default_rng(4)
    a, b = rng.integers(0, 6, (2, 150)).astype(float)
    covariance = rbf(1, 2, a, a) - rbf(1, 2, a, b) - rbf(1, 2, b, a) + rbf(1, 2, b, b) + 0.04 * np.eye(150)
    y = draw(covariance)
    model = write_model("""
        dim N
        data a[N]: real
        data b[N]: real
        data y[N]: real
        latent f ~ gp(rbf(1, 2))
        observe y[i] ~ normal(f(a[i]) - f(b[i]), 0.2)
        output at = f(2.5)
    """)
    got = fit(model, write_table(a=a, b=b, y=y))
    assert got.objective == pytest.approx(log_density(covariance, y), abs=1e-7)
    check(got, "at", posterior(covariance, y, rbf(1, 2, [2.5], a) - rbf(1, 2, [2.5], b), 1))


@pytest.mark.parametrize(
    "walk",
    [
        "latent x[t in T] ~ normal(if t == 0 then 0 else x[t - 1], 0.5)",
        "latent step[T] ~ normal(0, 0.5)\nlet x = cumsum(step)",
        "latent x[T] ~ multi_normal(0, [[0.25 * (1 + (if s < t then s else t)) for s in T] for t in T])",
    ],
)
def test_a_random_walk_however_it_is_written(walk: str) -> None:
    t = np.arange(40)
    prior = 0.25 * (1 + np.minimum.outer(t, t))
    y, seen = draw(prior + 0.09 * np.eye(40)), t % 5 != 2
    model = write_model(
        f"dim T\ndata y[T]: real\n{walk}\noutput path = x\nobserve y[t] ~ normal(x[t], 0.3)\n"
    )
    got = fit(model, write_arrays(y=np.where(seen, y, np.nan)))
    covariance = (prior + 0.09 * np.eye(40))[seen][:, seen]
    assert got.objective == pytest.approx(log_density(covariance, y[seen]), abs=1e-7)
    check(got, "path", posterior(covariance, y[seen], prior[:, seen], np.diag(prior)))


@pytest.mark.parametrize("gaps", [0.0, 0.2])
def test_factor_analysis_with_missing_cells(gaps: float) -> None:
    rng = np.random.default_rng(5)
    loading, offset, noise = rng.normal(size=(5, 2)), rng.normal(size=5), rng.uniform(0.3, 1, 5)
    covariance = loading @ loading.T + np.diag(noise**2)
    y = rng.multivariate_normal(offset, covariance, 60)
    y[:, 1:][rng.random((60, 4)) < gaps] = np.nan
    got = fit("factor_analysis", write_arrays(Y=y), loading=loading, offset=offset, noise=noise)
    total = 0.0
    for n, row in enumerate(y - offset):
        seen = ~np.isnan(row)
        total += log_density(covariance[seen][:, seen], row[seen])
        mean, sd = posterior(covariance[seen][:, seen], row[seen], loading[seen].T, 1)
        assert_allclose([got["x"][n], got["x.sd"][n]], [mean, sd], atol=1e-8)
    assert got.objective == pytest.approx(total, abs=1e-7)


def test_a_multivariate_observation_fills_in_its_missing_coordinates() -> None:
    spread = np.array([[1.0, 0.6, 0.2], [0.6, 2.0, -0.5], [0.2, -0.5, 1.5]])
    covariance = np.kron(np.ones((8, 8)), 4 * np.eye(3)) + np.kron(np.eye(8), spread)
    y = draw(covariance)
    y[[1, 5, 22]] = np.nan
    model = write_model("""
        dim N, D
        data y[N, D]: real
        param spread[D, D]: covariance
        latent centre[D] ~ normal(0, 2)
        observe y[n] ~ multi_normal(centre, spread)
    """)
    got = fit(model, write_arrays(y=y[:21].reshape(7, 3)), spread=spread)
    seen = ~np.isnan(y)
    old = seen & (np.arange(24) < 21)
    assert got.objective == pytest.approx(log_density(covariance[old][:, old], y[old]), abs=1e-8)
    new = predict(got, write_arrays(y=y[21:].reshape(1, 3)))
    mean, sd = posterior(covariance[seen][:, seen], y[seen], covariance[[22]][:, seen], 6)
    assert_allclose([new["y"][0, 1], new["y.sd"][0, 1]], [mean[0], sd[0]], atol=1e-8)


def test_trials_of_unequal_length_behind_a_read_out() -> None:
    rng = np.random.default_rng(6)
    lengths, read_out, timescale = [6, 6, 3, 1], rng.normal(size=(9, 2)), [1.5, 4.0]
    time, trial = (
        np.concatenate([np.arange(n, dtype=float) for n in lengths]),
        np.repeat(np.arange(4), lengths),
    )
    kernels = [
        (rbf(0.999, scale, time, time) + 0.001 * same(time, time)) * same(trial, trial) for scale in timescale
    ]
    covariance = 0.25 * np.eye(9 * 16) + sum(
        np.kron(np.outer(c, c), k) for c, k in zip(read_out.T, kernels, strict=True)
    )
    counts = rng.poisson(3, (9, 16))
    got = fit(
        "gpfa",
        write_arrays(Y=counts, time=time, trial=trial),
        D=2,
        C=read_out,
        timescale=timescale,
        offset=1,
        noise=0.5,
    )
    y = np.sqrt(counts).ravel() - 1
    assert got.objective == pytest.approx(log_density(covariance, y), abs=1e-7)
    cross = np.vstack([np.kron(c, k) for c, k in zip(read_out.T, kernels, strict=True)])
    check(got, "trajectory", posterior(covariance, y, cross, 1))


def test_nonlinear_outputs_carry_the_latents_uncertainty() -> None:
    x = np.linspace(0, 5, 9)
    covariance = matern32(1, 2, x, x) + 0.25 * np.eye(9)
    y, at = draw(covariance), np.array([1.3, 2.1])
    model = write_model("""
        dim N
        data x[N]: real
        data y[N]: real
        latent f ~ gp(matern32(1, 2))
        observe y[i] ~ normal(f(x[i]), 0.5)
        output level = exp(f(1.3))
        output product = f(1.3) * f(2.1)
        output energy = sum(f(x[i])^2 for i in N)
    """)
    got = fit(model, write_table(x=x, y=y))
    weights = np.linalg.solve(covariance, matern32(1, 2, x, at)).T
    mean, joint = weights @ y, matern32(1, 2, at, at) - weights @ matern32(1, 2, x, at)
    level = np.exp(mean[0] + joint[0, 0] / 2)
    assert_allclose(
        [got["level"], got["level.sd"]], [level, level * np.sqrt(np.expm1(joint[0, 0]))], rtol=1e-7
    )
    assert got["product"] == pytest.approx(mean[0] * mean[1] + joint[0, 1], abs=1e-6)
    fitted, sd = posterior(covariance, y, matern32(1, 2, x, x), 1)
    assert got["energy"] == pytest.approx((fitted**2 + sd**2).sum(), rel=0.01)


def test_least_squares_and_its_standard_errors_far_from_the_origin() -> None:
    rng = np.random.default_rng(7)
    x = 1.7e9 + 3600 * rng.uniform(0, 24, 200)
    y = 5e5 + 2e-4 * (x - x.mean()) + rng.normal(0, 3, 200)
    model = write_model("""
        dim N
        data x[N]: real
        data y[N]: real
        param intercept: real
        param slope: real
        param noise: positive
        observe y[i] ~ normal(intercept + slope * x[i], noise)
    """)
    got = fit(model, write_table(x=x, y=y))
    slope, centre = np.polyfit(x - x.mean(), y, 1)
    noise = (y - centre - slope * (x - x.mean())).std()
    assert_allclose([got["slope"], got["noise"]], [slope, noise], rtol=1e-4)
    assert_allclose(
        [got["slope.se"], got["noise.se"]], [noise / x.std() / np.sqrt(200), noise / 20], rtol=1e-2
    )


def test_a_recurrence_is_differentiated_through() -> None:
    rng = np.random.default_rng(8)
    u = rng.normal(size=120)

    def response(first: float, second: float) -> Array:
        level = u.copy()
        for t in range(2, 120):
            level[t] += first * np.tanh(level[t - 1]) + second * level[t - 2]
        return level

    y = response(0.6, -0.3) + rng.normal(0, 0.2, 120)
    model = write_model("""
        dim T
        data u[T]: real
        data y[T]: real
        param first: real
        param second: interval(-1, 1)
        let level[t in T] = if t < 2 then u[t] else u[t] + first * tanh(level[t - 1]) + second * level[t - 2]
        observe y[t] ~ normal(level[t], 0.2)
    """)
    got = fit(model, write_table(u=u, y=y))
    best = minimize(lambda p: ((y - response(*p)) ** 2).sum(), np.zeros(2))
    assert_allclose([got["first"], got["second"]], best.x, atol=1e-4)


def test_many_rows_give_what_their_covariance_implies() -> None:
    """Probabilistic PCA has its maximum in closed form, here with the last rows held out."""
    rng = np.random.default_rng(9)
    y = 1e4 + rng.normal(size=(30_000, 2)) @ rng.normal(size=(2, 6)) + rng.normal(size=(30_000, 6))
    text = (
        (MODELS / "factor_analysis.tacit")
        .read_text()
        .replace("noise[D]", "noise")
        .replace("noise[d]", "noise")
    )
    got = fit(write_model(text), write_arrays(Y=y), "--holdout", "N=25000:30000")
    values = np.linalg.eigvalsh(np.cov(y[:25_000].T, bias=True))
    values[:4] = values[:4].mean()
    assert got.objective == pytest.approx(-12_500 * (np.log(2 * np.pi * values) + 1).sum(), abs=1e-3)


def test_two_chains_that_feed_each_other_in_turn() -> None:
    summing = np.tril(np.ones((30, 30)))
    ramp = summing @ np.eye(30, k=-1) @ summing
    prior = 0.01 * ramp @ ramp.T + 0.25 * summing @ summing.T
    y = draw(prior + np.eye(30))
    model = write_model("""
        dim T
        data y[T]: real
        latent slope[t in T] ~ normal(if t == 0 then 0 else slope[t - 1], 0.1)
        latent level[t in T] ~ normal(if t == 0 then 0 else level[t - 1] + slope[t - 1], 0.5)
        observe y[t] ~ normal(level[t], 1)
    """)
    got = fit(model, write_arrays(y=y))
    assert got.objective == pytest.approx(log_density(prior + np.eye(30), y), abs=1e-7)
    check(got, "level", posterior(prior + np.eye(30), y, prior, np.diag(prior)))
    assert len(fit(model, write_arrays(y=np.tile(y, 2000)))["level"]) == 60_000


def test_one_observed_row_whose_mean_is_picked_by_a_discrete_latent() -> None:
    model = write_model("""
        dim N, G
        dim K = 2
        data g[N]: G
        data y[N]: real
        param spread: positive
        param weight[K]: simplex
        latent own[N] ~ normal(0, spread)
        latent pick[G] ~ categorical(weight)
        latent level[K] ~ normal(0, 1)
        observe y[i] ~ normal(own[i] + level[pick[g[i]]], 0.5)
    """)
    data = write_arrays(g=np.array(["a", "a"]), y=np.array([0.3, np.nan]))
    got = fit(model, data, spread=0.7, weight=[0.7, 0.3])
    assert got.objective == pytest.approx(log_density(np.array([[1.74]]), np.array([0.3])), abs=1e-7)
