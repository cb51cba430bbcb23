"""Offsets and units change only the units of a fit, and first starts lie in the right basin."""

from collections.abc import Callable

import numpy as np
import pytest
from harness import MODELS, Array, Fit, fit, predict, write_arrays, write_model
from scipy import optimize, special, stats

ROWS = 300
UNIT = np.linspace(-1, 1, ROWS)
YEARS, SECONDS = 1980 + 20 * UNIT, 1.7e9 + 150 * UNIT
GROUP = np.arange(ROWS) % 15
GROUPS = "dim G\ndata g[N]: G\n"
INTERCEPTS = GROUPS + "param tau: positive\nlatent w[G] ~ normal(0, tau)\n"
SLOPES = (
    GROUPS + "dim E = 2\nparam f[E]: real\nparam S[E, E]: covariance\nlatent w[G, E] ~ multi_normal(f, S)\n"
)
LEVELS = "dim K = 2\nparam p[K]: simplex\nlatent k[N] ~ categorical(p)\n"


def noise(seed: int = 0, size: int = ROWS) -> Array:
    return np.random.default_rng(seed).normal(size=size)


def curve(law: str, params: str, x: Array, y: Array, kind: str = "real", more: str = "") -> Fit:
    """`X` is the predictor. A param is real unless it ends in +."""
    declared = "".join(
        f"param {p[:-1]}: positive\n" if p[-1] == "+" else f"param {p if ':' in p else p + ': real'}\n"
        for p in params.split()
    )
    head = f"dim N\ndata x[N]: real\ndata y[N]: {kind}\n{more}{declared}"
    model = write_model(f"{head}observe y[i] ~ {law.replace('X', 'x[i]')}\n")
    return fit(model, write_arrays(x=x, y=y, **({"g": GROUP} if GROUPS in more else {})))


def normal_optimum(residual: Array) -> float:
    return float(stats.norm(0, np.sqrt((residual**2).mean())).logpdf(residual).sum())


def least_squares(design: Array, y: Array) -> float:
    return normal_optimum(y - design @ np.linalg.lstsq(design, y, rcond=None)[0])


def maximum(log_density: Callable[[Array], Array], start: list[float]) -> float:
    options = {"xatol": 1e-9, "fatol": 1e-9, "maxfev": 10_000}
    found = optimize.minimize(lambda p: -log_density(p).sum(), start, method="Nelder-Mead", options=options)
    return -float(found.fun)


@pytest.mark.parametrize(("x", "degree"), [(SECONDS, 1), (1.7e12 + 150 * UNIT, 1), (YEARS, 3), (YEARS, 4)])
def test_a_polynomial_far_from_zero(x: Array, degree: int) -> None:
    y = UNIT + UNIT**degree + 0.1 * noise()
    mean = " + ".join(f"b{k} * X^{k}" for k in range(degree + 1))
    got = curve(f"normal({mean}, s)", " ".join(f"b{k}" for k in range(degree + 1)) + " s+", x, y)
    assert got.objective == pytest.approx(least_squares(np.vander(UNIT, degree + 1), y), abs=2e-3)


@pytest.mark.parametrize("params", ["a b", "a:real=0 b:real=0", "a b+"])
def test_a_logistic_slope_on_timestamps(params: str) -> None:
    y = 1 * (1.7 * noise() < 2 * UNIT)
    best = maximum(lambda p: stats.bernoulli(special.expit(p[0] + p[1] * UNIT)).logpmf(y), [0.1, 1])
    got = curve("bernoulli(sigmoid(a + b * X))", params, SECONDS, y, "binary")
    assert got.objective == pytest.approx(best, abs=1e-3)


def test_a_prior_holds_an_intercept_that_timestamps_would_carry_off() -> None:
    y = UNIT + noise()
    got = curve("normal(a + b * X, 1)", "a:real~normal(0,10) b", SECONDS, y)
    design = np.r_[np.c_[np.ones(ROWS), SECONDS / 1.7e9], [[0.1, 0]]]
    a, b = np.linalg.lstsq(design, np.r_[y, 0], rcond=None)[0]
    best = stats.norm(a + b * SECONDS / 1.7e9).logpdf(y).sum() + stats.norm(0, 10).logpdf(a)
    assert got.objective == pytest.approx(best, abs=1e-3)


def test_a_line_for_each_of_many_groups() -> None:
    group, u = np.arange(2000) % 250, noise(1, 2000)
    y = u * noise(2, 250)[group] + 0.1 * noise(3, 2000)
    model = write_model(
        "dim N, G\ndata x[N]: real\ndata y[N]: real\ndata g[N]: G\nparam a[G]: real\nparam b[G]: real\n"
        "param s: positive\nobserve y[i] ~ normal(a[g[i]] + b[g[i]] * x[i], s)\n"
    )
    members = np.eye(250)[group]
    best = least_squares(np.c_[members, members * u[:, None]], y)
    assert fit(model, write_arrays(x=1e6 + u, y=y, g=group)).objective == pytest.approx(best, abs=1e-2)


OWN = (1 + noise(1, 15))[GROUP] + (1 + noise(2, 15))[GROUP] * UNIT
COUNTS = np.random.default_rng(0).poisson(np.exp(0.7 * OWN))
CROSSING = np.where(noise(3) > 0, 3 + 2 * UNIT**3, -UNIT) + 0.2 * noise()
MOVED = {
    "slopes": ("normal(w[g[i], 0] + w[g[i], 1] * X, s)", "s+", 2000 + UNIT, OWN + 0.3 * noise(), SLOPES),
    "sites": ("poisson(exp(w[g[i], 0] + w[g[i], 1] * X))", "", 2000 + UNIT, COUNTS, SLOPES),
    "trend": ("poisson(exp(a + b * X + w[g[i]]))", "a b", SECONDS, COUNTS, INTERCEPTS),
    "spread": ("normal(a + b * X, exp(c + d * X))", "a b c d", SECONDS, np.exp(UNIT) * noise(), ""),
    "mixture": (
        "normal(a[k[i]] + b[k[i]] * X + c[k[i]] * X^2 + d[k[i]] * X^3, s)",
        "a[K] b[K] c[K] d[K] s+",
        YEARS,
        CROSSING,
        LEVELS,
    ),
    "dot": ("normal(dot(b[k[i]], [1, X]), s)", "b[K,P] s+", SECONDS, CROSSING, LEVELS + "dim P = 2\n"),
}


@pytest.mark.parametrize("name", MOVED)
def test_an_offset_changes_no_objective(name: str) -> None:
    law, params, x, y, more = MOVED[name]
    kind = "count" if y is COUNTS else "real"
    far, near = (curve(law, params, each, y, kind, more).objective for each in (x, UNIT))
    assert far == pytest.approx(near, abs=5e-3)


def test_the_levels_of_a_mixture_far_from_zero() -> None:
    y = 5 * (noise(1) > 0) + noise()
    far, near = (curve("student_t(5, m[k[i]], s)", "m[K] s+", UNIT, y + c, more=LEVELS) for c in (1e9, 0))
    assert far.objective == pytest.approx(near.objective, abs=1e-3)


KELVIN, SIZES = 320 + 40 * UNIT, 10 ** (7 + UNIT)
LAWS = {
    "A * exp(-E / (8.314 * X))": ("A+ E+", KELVIN, 1e15 * np.exp(-1.5e5 / 8.314 / KELVIN)),
    "A * exp(b * X)": ("A b", YEARS, -50 * np.exp(2 * UNIT)),
    "A * exp(r * X)": ("A:positive=10 r", YEARS, 50 * np.exp(2 * UNIT)),
    "A * r^X": ("A+ r+", YEARS, 50 * np.exp(2 * UNIT)),
    "A * X^b": ("A+ b", SIZES, 1e-20 * SIZES**3),
    "10^(a + b * X)": ("a b", YEARS, 5e9 * np.exp(2 * UNIT)),
    "c + A * exp(-X / tau)": ("c A+ tau+", YEARS, 10 + 5 * np.exp(-2 * UNIT)),
    "V * X^h / (K^h + X^h)": ("V+ K+ h+", 1e-14 * SIZES, 3e5 / (1 + (5e6 / SIZES) ** 3)),
    "sqrt(a * X)": ("a", -KELVIN, 2e4 * np.sqrt(KELVIN)),
    "log(a + b * X)": ("a b", UNIT, np.log(3e6 + 2.9e6 * UNIT)),
}


@pytest.mark.parametrize("mean", LAWS)
def test_a_law_whose_params_are_far_from_one(mean: str) -> None:
    params, x, truth = LAWS[mean]
    error = 0.03 * truth.std() * noise()
    got = curve(f"normal({mean}, s)", params + " s+", x, truth + error)
    assert 0 <= got.objective - normal_optimum(error) < 8


def test_a_mean_of_counts_that_least_squares_would_make_negative() -> None:
    y = np.random.default_rng(0).poisson(1 + 100 * (1 + UNIT) ** 2)
    best = maximum(lambda p: stats.poisson(np.exp(p) @ [1 - UNIT, 1 + UNIT]).logpmf(y), [0, 5])
    assert curve("poisson(a + b * X)", "a b", YEARS, y, "count").objective == pytest.approx(best, abs=1e-2)


@pytest.mark.parametrize("unit", [1e-4, 1e5])
def test_an_identity_link_under_sites(unit: float) -> None:
    """The bound lies just below the evidence, which is summed over a grid of each group's effect."""
    y = unit * (50 + 8 * noise(1, 15)[GROUP]) * np.random.default_rng(0).gamma(20, 0.05, ROWS)
    got = curve("gamma(k, k / (a + w[g[i]]))", "a k+", UNIT, y, "positive", INTERCEPTS)
    means = unit * np.linspace(5, 120, 2000)

    def evidence(a: float, k: float, tau: float) -> float:
        cells = stats.gamma(k, scale=means / k).logpdf(y[:, None])
        groups = np.eye(15)[GROUP].T @ cells + stats.norm(a, tau).logpdf(means)
        return float((special.logsumexp(groups, axis=1) + np.log(means[1] - means[0])).sum())

    assert 0 < evidence(float(got["a"]), float(got["k"]), float(got["tau"])) - got.objective < 0.1
    assert got.objective > evidence(50 * unit, 20, 8 * unit)


def test_counts_of_ten_billion_under_sites() -> None:
    effects = noise(1, 15)
    y = np.random.default_rng(0).poisson(1e10 * np.exp(UNIT + effects[GROUP]))
    got = curve("poisson(exp(a + b * X + w[g[i]]))", "a b", UNIT, y, "count", INTERCEPTS)
    assert got["b"] == pytest.approx(1, abs=1e-5)
    assert got["a"] + got["w"] == pytest.approx(np.log(1e10) + effects, abs=1e-4)


def test_an_intercept_beside_spikes_and_slabs() -> None:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 20))
    model = write_model(
        "dim N, P\ndata X[N, P]: real\ndata y[N]: real\nparam a: real\nparam scale: positive\n"
        "param s: positive\nlatent b[P] ~ spike_slab(0.1, scale)\n"
        "observe y[n] ~ normal(a + dot(X[n], b), s)\n"
    )
    got = fit(model, write_arrays(X=x, y=1e6 + 2 * x[:, 0] - x[:, 1] + 0.5 * noise(1, 200)))
    assert got["b"] == pytest.approx(np.r_[2, -1, np.zeros(18)], abs=0.15)


@pytest.mark.parametrize("missing", [0, 0.2])
def test_small_components_are_not_taken_for_noise(missing: float) -> None:
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(20, 5)) * np.geomspace(30, 0.3, 5)
    y = rng.normal(size=(200, 5)) @ loadings.T + 0.3 * rng.normal(size=(200, 20))
    got = fit("bayesian_pca", write_arrays(Y=np.where(rng.random(y.shape) < missing, np.nan, y)), Q=6)
    assert got["noise"] == pytest.approx(0.3, abs=0.02)


def test_positive_parts_start_apart() -> None:
    rng = np.random.default_rng(0)
    rate = 5 * rng.dirichlet(np.full(3, 0.3), 150) @ rng.gamma(0.5, 2, (3, 30))
    y = rng.poisson(rate)
    model = write_model(
        "dim N, D\ndim K = 3\ndata Y[N, D]: count\nparam w[N, K]: positive\nparam h[K, D]: positive\n"
        "observe Y[n, d] ~ poisson(dot(w[n], h[:, d]))\n"
    )
    assert fit(model, write_arrays(Y=y), "--restarts", 1).objective > stats.poisson(rate).logpmf(y).sum()


def test_full_covariances_in_hundreds_of_columns() -> None:
    rng = np.random.default_rng(0)
    clusters = [4 * rng.normal(size=260) + rng.normal(size=(400, 260)) for _ in range(2)]
    got = fit(MODELS / "gaussian_mixture.tacit", write_arrays(x=np.vstack(clusters)), "--restarts", 1, K=2)
    fitted = [stats.multivariate_normal(x.mean(0), np.cov(x.T, bias=True)).logpdf(x) for x in clusters]
    assert got.objective == pytest.approx(np.sum(fitted) + 800 * np.log(0.5), abs=1e-2)


def test_loadings_of_correlated_traits_take_the_units_of_the_data() -> None:
    rng = np.random.default_rng(0)
    trait = np.arange(9) // 3
    y = (rng.normal(size=(200, 3)) + 0.6 * rng.normal(size=(200, 1)))[:, trait] + rng.normal(size=(200, 9))
    model = write_model(
        "dim N, J, T\ndata Y[N, J]: real\ndata trait[J]: T\nparam loading[J]: real\nparam s[J]: positive\n"
        "param R[T, T]: correlation\nlatent f[N, T] ~ multi_normal([0, 0, 0], R)\n"
        "observe Y[n, j] ~ normal(loading[j] * f[n, trait[j]], s[j])\n"
    )
    small, large = (fit(model, write_arrays(Y=unit * y, trait=trait), "--restarts", 1) for unit in (1, 1e9))
    assert large["loading"] == pytest.approx(1e9 * small["loading"], rel=1e-3)


def test_standard_errors_of_a_quintic_in_years() -> None:
    law = "normal(a + b * X + c * X^2 + d * X^3 + e * X^4 + f * X^5, s)"
    got = curve(law, "a b c d e f s+", YEARS, UNIT**5 - UNIT + 0.1 * noise())
    powers = np.vander(UNIT, 6)
    assert got.info["warnings"] == []
    assert got["f.se"] == pytest.approx(
        got["s"] * np.sqrt(np.linalg.inv(powers.T @ powers)[0, 0]) / 20**5, rel=0.02
    )


@pytest.mark.parametrize("origin", [2, 1e6])
def test_sparse_slopes_do_not_depend_on_the_origin_of_their_predictors(origin: float) -> None:
    x = np.random.default_rng(0).normal(size=(220, 20))
    x[:200] -= x[:200].mean(0)
    y = 3 + 2 * x[:200, 0] - 0.2 * x[:200, 1] + 0.5 * noise(1, 200)
    model = write_model(
        "dim N, P\ndata X[N, P]: real\ndata y[N]: real\nparam a: real\nparam scale: positive\n"
        "param s: positive\nlatent b[P] ~ spike_slab(0.1, scale)\n"
        "observe y[n] ~ normal(a + dot(X[n], b), s)\n"
    )
    near, far = (fit(model, write_arrays(X=x[:200] + shift, y=y)) for shift in (0, origin))
    assert far.objective == pytest.approx(near.objective, abs=1e-3)
    assert far["b"] == pytest.approx(near["b"], abs=1e-4)
    assert far["a"] == pytest.approx(y.mean() - origin * far["b"].sum(), rel=1e-4)
    expected, got = predict(near, write_arrays(X=x[200:])), predict(far, write_arrays(X=x[200:] + origin))
    assert got["y"] == pytest.approx(expected["y"], abs=1e-3)
    assert got["y.sd"] == pytest.approx(expected["y.sd"], rel=1e-2)
    again = fit(model, write_arrays(X=x[:200] + origin, y=y), "--init", far.path)
    assert again.objective == pytest.approx(far.objective, abs=1e-3)
