"""The params' uncertainty: standard errors under each rule, and its share in the sds of everything else."""

from collections.abc import Callable

import numpy as np
import pytest
from harness import Array, Fit, fit, given_params, predict, run, write_arrays, write_model, write_table
from numpy.testing import assert_allclose

LINE = """dim N\ndata x[N]: real\ndata y[N]: real\nparam a: real\nparam b: real\nparam s: positive
output far = a + 100 * b\noutput variance = s^2\noutput middle = mean(x)
observe y[i] ~ normal(a + b * x[i], s)\n"""


def slopes(function: Callable[[Array], Array], point: Array, step: float = 1e-4) -> Array:
    """By central differences, along the last axis."""
    steps = step * np.eye(len(point))
    return np.stack([(function(point + h) - function(point - h)) / (2 * step) for h in steps], axis=-1)


def covariance_at(objective: Callable[[Array], Array], point: Array) -> Array:
    return np.linalg.pinv(-slopes(lambda at: slopes(objective, at), point), rcond=1e-5)


def share(function: Callable[[Array], Array], point: Array, covariance: Array) -> Array:
    jacobian = slopes(function, point)
    return np.asarray(np.einsum("...i,ij,...j", jacobian, covariance, jacobian))


def normal_log(covariance: Array, rows: Array) -> Array:
    """Up to a constant, over all the rows."""
    squares = np.sum(rows.T * np.linalg.solve(covariance, rows.T))
    return np.asarray(-(squares + rows.size / len(covariance) * np.linalg.slogdet(covariance)[1]) / 2)


def line(**held: float) -> Fit:
    x = np.arange(10.0)
    return fit(write_model(LINE), write_arrays(x=x, y=x + np.random.default_rng(0).normal(size=10)), **held)


def test_a_line_is_unsure_far_from_its_data() -> None:
    got = line()
    spread = got["s"] ** 2 * (1 / 10 + (100 - 4.5) ** 2 / 82.5)
    assert got["far.sd"] == pytest.approx(np.sqrt(spread), rel=1e-4)
    assert got["variance.sd"] == pytest.approx(got["s"] ** 2 * np.sqrt(2 / 10), rel=1e-3)
    assert "middle.sd" not in got.values
    new = predict(got, write_arrays(x=[100.0, 3], y=[np.nan, 2]))
    assert_allclose(new["y.sd"], [np.sqrt(spread + got["s"] ** 2), 0], rtol=1e-4)
    assert new["far.sd"] == pytest.approx(got["far.sd"], rel=1e-4)
    assert (got.info["param_uncertainty"], new.info["param_uncertainty"]) == ("counted", "counted")
    assert "bit for bit" in run("verify", got.path).stdout


def test_long_outputs_of_several_problems() -> None:
    x = np.arange(10.0)
    y = x + np.random.default_rng(0).normal(size=(3, 10))
    got = fit(
        write_model("""dim G, N\ndim K = 2\ndim M = 200000\ndata x[N]: real\ndata y[G, N]: real
        param w[G, K]: real\nparam s[G]: positive\noutput far[m in M, g in G] = w[g, 0] + w[g, 1] * m
        observe y[g, i] ~ normal(w[g, 0] + w[g, 1] * x[i], s[g])\n"""),
        write_arrays(x=x, y=y),
    )
    assert_allclose(
        got["far.sd"], np.outer(np.sqrt(0.1 + (np.arange(200000) - 4.5) ** 2 / 82.5), got["s"]), 1e-4
    )


def test_a_held_param_adds_nothing() -> None:
    got = line(b=1.0)
    assert got["far.sd"] == pytest.approx(got["s"] / np.sqrt(10), rel=1e-4)
    got = line(a=0.0, b=1.0, s=2.0)
    assert "far.sd" not in got.values
    assert predict(got, write_arrays(x=[100.0]))["y.sd"] == pytest.approx([2])
    assert "Params" not in run("show", got.path).stdout


def test_each_label_of_a_fit_by_a_column_has_its_own() -> None:
    x, y = np.tile(np.arange(10.0), 2), np.random.default_rng(0).normal(size=20) * np.repeat([1, 5], 10)
    got = fit(write_model(LINE), write_table(x=x, y=y, kind=np.repeat(["a", "b"], 10)), "--by=kind")
    new = predict(got, write_table(x=[100.0, 100.0], kind=["a", "b"]))
    assert_allclose(new["y.sd"], got["s"] * np.sqrt(1.1 + 95.5**2 / 82.5), rtol=1e-4)


def test_probabilities_are_unsure_and_what_they_draw_is_no_more_so() -> None:
    model = "dim N\ndata y[N]: binary\nparam p: interval(0, 1)\n"
    model += "output odds = p / (1 - p)\nobserve y ~ bernoulli(p)\n"
    got = fit(write_model(model), write_arrays(y=np.arange(10) < 4))
    assert got["odds.sd"] == pytest.approx(np.sqrt(0.24 / 10) / 0.36, rel=1e-2)
    assert predict(got, write_arrays(y=[np.nan]))["y.sd"] == pytest.approx([0.24**0.5], rel=1e-3)


def test_a_forecast_is_unsure_of_its_drift() -> None:
    y = np.cumsum(np.random.default_rng(0).normal(0.3, 1, 21))
    model = "dim T\ndata y[T]: real\nparam d: real\nparam s: positive\n"
    got = fit(write_model(model + "observe y[t] ~ normal(y[t - 1] + d, s) where t > 0\n"), write_arrays(y=y))
    ahead = np.arange(1, 31)
    new = predict(got, write_arrays(y=np.full(30, np.nan)))
    assert_allclose(new["y.sd"], got["s"] * np.sqrt(ahead + ahead**2 / 20), rtol=1e-3)


def test_a_gaussian_process_follows_its_kernel_and_mean() -> None:
    random = np.random.default_rng(1)
    t, new = np.sort(random.uniform(0, 12, 30)), np.array([5.5, 13.0, 40.0])
    y = 3 + np.sin(t) + 0.3 * random.normal(size=30)
    got = fit(
        write_model("""dim N\ndata t[N]: real\ndata y[N]: real\nparam level: real
        param size: positive\nparam length: positive\nparam noise: positive\nlatent f ~ gp(rbf(size, length))
        output curve[n in N] = level + f(t[n])\nobserve y[n] ~ normal(curve[n], noise)\n"""),
        write_arrays(t=t, y=y),
    )

    def kernel(p: Array, at: Array) -> Array:
        return np.asarray(p[1] * np.exp(-0.5 * np.subtract.outer(at, t) ** 2 / p[2] ** 2))

    def gains(p: Array, at: Array) -> Array:
        return np.linalg.solve(kernel(p, t) + p[3] ** 2 * np.eye(30), kernel(p, at).T).T

    def sd(at: Array, noise: float) -> Array:
        given = point[1] - (gains(point, at) * kernel(point, at)).sum(1) + noise**2
        added = share(lambda p: p[0] + gains(p, at) @ (y - p[0]), point, covariance)
        return np.asarray(np.sqrt(given + added))

    point = np.array([got[name] for name in ("level", "size", "length", "noise")])
    covariance = covariance_at(lambda p: normal_log(kernel(p, t) + p[3] ** 2 * np.eye(30), y - p[0]), point)
    assert_allclose(got["curve.sd"], sd(t, 0), rtol=1e-3)
    assert_allclose(predict(got, write_arrays(t=new))["y.sd"], sd(new, point[3]), rtol=1e-3)


def test_rotations_add_nothing_to_what_they_leave_alone() -> None:
    random = np.random.default_rng(0)
    y = random.normal(size=(80, 2)) @ random.normal(size=(2, 5)) + 0.5 * random.normal(size=(80, 5))
    got = fit(
        write_model("""dim N, D\ndim K = 2\ndata y[N, D]: real\nparam w[D, K]: real\nparam s: positive
        latent x[N, K] ~ normal(0, 1)\noutput m[n in N, d in D] = dot(w[d], x[n])
        output common[d in D] = dot(w[d], w[d])\nobserve y[n, d] ~ normal(m[n, d], s)\n"""),
        write_arrays(y=y),
    )

    def common(p: Array) -> Array:
        return np.asarray(p[:10].reshape(5, 2) @ p[:10].reshape(5, 2).T)

    def gain(p: Array) -> Array:
        return np.linalg.solve(common(p) + p[10] ** 2 * np.eye(5), common(p))

    point = np.r_[got["w"].ravel(), got["s"]]
    covariance = covariance_at(lambda p: normal_log(common(p) + p[10] ** 2 * np.eye(5), y), point)
    assert_allclose(got["common.sd"] ** 2, share(lambda p: np.diag(common(p)), point, covariance), rtol=0.01)
    given = np.diag(gain(point)) * point[10] ** 2
    assert_allclose(got["m.sd"] ** 2, given + share(lambda p: y @ gain(p), point, covariance), rtol=0.01)
    assert got["x.sd"].max() < 1


def test_separate_problems_vary_apart() -> None:
    y = np.random.default_rng(0).normal(size=(7, 12)) * np.arange(1, 8)[:, None]
    model = "dim G, N\ndata y[G, N]: real\nparam m[G]: real\nparam s[G]: positive\n"
    model += "observe y[g, n] ~ normal(m[g], s[g])\noutput twice[g in G] = 2 * m[g]\n"
    errors = y.std(1) / np.sqrt(12)
    for extra in "", "output total = sum(m)\n":
        got = fit(write_model(model + extra), write_arrays(y=y))
        assert "one problem for each" in got.info["plan"]
        assert_allclose([got["m.se"], got["s.se"], got["twice.sd"]], np.outer([1, 0.5**0.5, 2], errors), 1e-3)
        new = predict(got, write_arrays(y=np.full((7, 1), np.nan)))
        assert_allclose(new["y.sd"][:, 0], np.hypot(y.std(1), errors), rtol=1e-3)
    assert_allclose([got["total.sd"], new["total.sd"]], np.linalg.norm(errors), rtol=1e-3)


@pytest.mark.parametrize("groups", [250, 5000])
def test_many_params_that_share_a_few(groups: int) -> None:
    random = np.random.default_rng(0)
    x = random.normal(size=(groups, 4)) + random.normal(size=(groups, 1))
    y = random.normal(size=(groups, 1)) + 0.5 * x + random.normal(size=(groups, 4))
    got = fit(
        write_model("""dim G, N\ndata x[G, N]: real\ndata y[G, N]: real\nparam a[G]: real\nparam b: real
        param s: positive\nobserve y[g, n] ~ normal(a[g] + b * x[g, n], s)\n"""),
        write_arrays(x=x, y=y),
    )
    slope = got["s"] / np.sqrt(4 * x.var(1).sum())
    assert got["b.se"] == pytest.approx(slope, rel=1e-2)
    assert_allclose(got["a.se"], np.hypot(got["s"] / 2, slope * x.mean(1)), rtol=1e-2)
    new = predict(got, write_arrays(x=np.full((groups, 1), 50.0)))
    assert_allclose(new["y.sd"][:, 0], np.hypot(got["s"] * 1.25**0.5, slope * (50 - x.mean(1))), rtol=1e-2)


def test_groups_in_long_form_and_one_that_is_not_determined() -> None:
    random = np.random.default_rng(0)
    group, x = np.repeat(np.arange(900), 5), 100 + random.normal(size=4500)
    y = 1 + random.poisson(np.exp(1 + 0.3 * (x - 100)))
    y[group == 7] = 0
    got = fit(
        write_model("""dim N, G\ndata group[N]: G\ndata x[N]: real\ndata y[N]: count\nparam a[G]: real
        param b: real\nobserve y[n] ~ poisson(exp(a[group[n]] + b * x[n]))\n"""),
        write_arrays(group=group, x=x, y=y),
    )
    rates, x = np.exp(got["a"][group] + got["b"] * x).reshape(900, 5), x.reshape(900, 5)
    centres = (rates * x).sum(1) / rates.sum(1)
    slope = (rates * (x - centres[:, None]) ** 2).sum() ** -0.5
    assert got["b.se"] == pytest.approx(slope, rel=1e-2)
    errors = np.hypot(rates.sum(1) ** -0.5, slope * centres)
    assert_allclose(got["a.se"], np.where(np.arange(900) == 7, -1, errors), rtol=1e-2)


GROUPS = "dim N, G\ndata y[G, N]: {}\nparam level: real\n"
EFFECTS = "latent u[G] ~ normal(0, 1)\n"
COUNTS = "observe y[g, n] ~ poisson(exp(level + u[g]))\n"
BOUNDS = {
    "adaptive quadrature": GROUPS.format("count") + EFFECTS + COUNTS,
    "Gaussian sites": GROUPS.format("count")
    + EFFECTS
    + "latent v[N] ~ normal(0, 0.2)\nobserve y[g, n] ~ poisson(exp(level + u[g] + v[n]))\n",
    "sampled": GROUPS.format("count") + EFFECTS + COUNTS + "infer u by meanfield\n",
    "NUTS": GROUPS.format("count") + EFFECTS + COUNTS + "infer u by nuts\n",
    "quadrature": GROUPS.format("real")
    + "latent size ~ half_normal(1)\nlatent u[G] ~ normal(0, size)\n"
    + "observe y[g, n] ~ normal(level + u[g], 2)\n",
    "conjugate": GROUPS.format("count")
    + "latent u[G] ~ gamma(2, 1)\nobserve y[g, n] ~ poisson(exp(level) * u[g])\n",
    "independent normals": GROUPS.format("real")
    + EFFECTS
    + "latent v[N] ~ normal(1, 0.3)\nobserve y[g, n] ~ normal(level + u[g] * v[n], 2)\n",
    "responsibilities": GROUPS.format("real")
    + "dim K = 2\nlatent u[k in K] ~ normal(5 * k, 1)\nlatent z[G] ~ categorical([1 for k in K])\n"
    + "observe y[g, n] ~ normal(level + u[z[g]], 2)\n",
    "tangents": GROUPS.format("real")
    + "latent u[G] ~ laplace(0, 1)\nlatent v[N] ~ normal(0, 1)\n"
    + "observe y[g, n] ~ student_t(4, level + u[g] + v[n], 2)\n",
}


@pytest.mark.parametrize("rule", BOUNDS)
def test_approximate_posteriors_follow_the_params(rule: str) -> None:
    """The oracle is three fits with the param held."""
    random = np.random.default_rng(0)
    data = write_arrays(y=random.poisson(np.exp(1 + 0.7 * random.normal(size=(16, 1))), size=(16, 13)))
    model = write_model(BOUNDS[rule])
    flags = [] if rule == "NUTS" else ["--infer=approximate"]
    got = fit(model, data, *flags)
    assert rule in got.info["plan"]
    noisy = rule in ("sampled", "NUTS")
    step = 0.5 * got["level.se"]
    low, held, high = (
        fit(model, data, *flags, "--init", got.path, level=got["level"] + k * step) for k in (-1, 0, 1)
    )
    error = step / np.sqrt(2 * held.objective - low.objective - high.objective)
    assert got["level.se"] == pytest.approx(error, rel=0.1 if noisy else 0.02)
    moved = (high["u"] - low["u"]) / (2 * step) * error
    assert np.abs(moved / held["u.sd"]).max() > 0.3
    assert_allclose(got["u.sd"], np.hypot(held["u.sd"], moved), rtol=0.1 if noisy else 0.03)
    new = write_arrays(y=np.full((1, 13), np.nan))
    widened, low, held, high = (predict(each, new, "--along=G") for each in (got, low, held, high))
    assert_allclose(widened["y"], held["y"], rtol=0.1 if noisy else 0.01)
    name = "v" if rule == "tangents" else "y"  # heavy tails predict no sd
    moved = (high[name] - low[name]) / (2 * step) * error
    expected = np.hypot(held[f"{name}.sd"], moved)
    assert_allclose(widened[f"{name}.sd"], expected, rtol=0.1 if noisy else 0.01)


def test_offsets_of_smooth_paths_are_as_unsure_as_latents_with_a_wide_prior() -> None:
    random = np.random.default_rng(0)
    t = np.arange(300.0)
    root = np.linalg.cholesky(np.exp(-0.5 * np.subtract.outer(t, t) ** 2 / 25) + 1e-8 * np.eye(300))
    y = np.outer(random.normal(size=12), root @ random.normal(size=300)) + random.normal(2, 1, (12, 300))
    model = """dim R, N\ndim K = 1\ndata t[N]: real\ndata y[R, N]: real\n{}\nparam s[R]: positive
        latent x[K] ~ gp(rbf(1, 5))\nlatent C[R, K] ~ normal(0, 1)
        output m[r in R, n in N] = b[r] + sum(C[r, k] * x[k](t[n]) for k in K)
        output grown[r in R, n in N] = exp(m[r, n])\nobserve y[r, n] ~ normal(m[r, n], s[r])\n"""
    data = write_arrays(t=t, y=y)
    got, wide = (
        fit(write_model(model.format(b)), data) for b in ("param b[R]: real", "latent b[R] ~ normal(0, 100)")
    )
    assert "FFT" in got.info["plan"] and got.info["param_uncertainty"] == "weights"
    assert_allclose(got["m.sd"], wide["m.sd"], rtol=0.02)
    assert_allclose(got["grown.sd"], wide["grown.sd"], rtol=0.03)
    assert np.max(got["m.sd"] / given_params(got)["m.sd"]) > 1.5
    assert_allclose(got["s.se"], got["s"] / np.sqrt(600), rtol=0.05)
    # Given the loadings, each row's mean is its offset, plus its share of the path's mean, plus noise.
    path = 1 / np.linalg.solve(root @ root.T + np.eye(300) / np.sum((got["C"].T / got["s"]) ** 2), t**0).sum()
    assert_allclose(got["b.se"], np.sqrt(got["s"] ** 2 / 300 + got["C"][:, 0] ** 2 * path), rtol=0.1)


def test_the_summary_says_what_is_left_out() -> None:
    model = "import nets\ndim N\ndata x[N]: real\ndata y[N]: real\nnet line = dense(1)\noption steps = 20\n"
    got = fit(
        write_model(model + "observe y[n] ~ normal(line([x[n]])[0], 1)\n"),
        write_arrays(x=[0.0, 1, 2], y=[0.0, 1, 3]),
    )
    assert "no standard errors, so sds leave out their uncertainty" in run("show", got.path).stdout
    assert "sds leave out their uncertainty" in run("show", predict(got, write_arrays(x=[3.0])).path).stdout
