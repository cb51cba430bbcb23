"""A finished search checks itself: it mends what it can, and names what the data leave open."""

import numpy as np
import pytest
from harness import Array, Fit, fit, parse_csv, run, write_arrays, write_model
from scipy import optimize, stats

X = np.arange(100.0)
NOISE = np.random.default_rng(0).normal(size=100)


def regression(mean: str, *params: str, law: str = "normal({}, s)") -> str:
    declared = "".join(f"param {p if ':' in p else p + ': real'}\n" for p in params)
    spread = "param s: positive\n" if ", s)" in law else ""
    return f"dim N\ndata x[N]: real\ndata y[N]: real\n{declared}{spread}observe y[i] ~ {law.format(mean)}\n"


def normal_optimum(residual: Array) -> float:
    return float(stats.norm(0, np.sqrt(np.mean(residual**2))).logpdf(residual).sum())


def warnings(got: Fit) -> str:
    return " ".join(got.info["warnings"])


@pytest.mark.parametrize(
    ("mean", "kind", "origin", "unit"),
    [
        ("if x[i] < c then a else b", "real", 0, 1),
        ("if x[i] - c > 0 then b else a", "real", 1.7e9, 60),
        ("a + (b - a) * (x[i] >= c)", "positive", 0, 1e-6),
        ("a + (b - a) * (1 + sign(x[i] - c)) / 2", "real", -500, 1),
    ],
)
def test_a_threshold_is_the_best_of_all(mean: str, kind: str, origin: float, unit: float) -> None:
    y = np.where(X < 82.5, 1, 2.5) + NOISE
    got = fit(write_model(regression(mean, "a", "b", f"c: {kind}")), write_arrays(x=origin + unit * X, y=y))
    each = [normal_optimum(np.r_[y[:n] - y[:n].mean(), y[n:] - y[n:].mean()]) for n in range(1, 100)]
    assert got.objective == pytest.approx(max(each), abs=0.01)
    assert warnings(got) == ""


def test_a_jump_and_a_slope_at_one_change_point() -> None:
    y = np.where(X < 30.5, 0, 3 - 0.1 * (X - 30)) + NOISE
    model = write_model(regression("if x[i] < c then a else b + d * (x[i] - c)", *"abcd"))
    each = [
        normal_optimum(np.r_[y[:n] - y[:n].mean(), y[n:] - np.polyval(np.polyfit(X[n:], y[n:], 1), X[n:])])
        for n in range(1, 98)
    ]
    assert fit(model, write_arrays(x=X, y=y)).objective == pytest.approx(max(each), abs=0.01)


def test_a_support_that_slants_is_followed_to_its_corner() -> None:
    y = 2 + 0.05 * X + np.random.default_rng(1).uniform(-1, 1, 100)
    model = regression("a + b * x[i] - w, a + b * x[i] + w", "a", "b", "w: positive", law="uniform({})")
    design = np.c_[np.ones(100), X]
    bands = np.c_[np.r_[design, -design], -np.ones(200)]
    narrowest = optimize.linprog([0, 0, 1], bands, np.r_[y, -y], bounds=(None, None)).fun
    got = fit(write_model(model), write_arrays(x=X, y=y))
    assert got.objective == pytest.approx(-100 * np.log(2 * narrowest), abs=0.02)


def test_a_saddle_that_was_given_as_the_start_is_left() -> None:
    y = 0.05 * X + NOISE
    got = fit(write_model(regression("a * b * x[i]", "a: real = 0", "b: real = 0")), write_arrays(x=X, y=y))
    assert got.objective == pytest.approx(normal_optimum(y - X * (X @ y) / (X @ X)), abs=0.01)
    assert "a is not determined" in warnings(got)
    assert "b is not determined" in warnings(got)


def test_a_variance_that_starts_on_its_plateau_comes_back() -> None:
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(20), 5)
    data = write_arrays(g=group, y=rng.normal(size=20)[group] + rng.normal(size=100))
    model = write_model(
        "dim N, G\ndata g[N]: G\ndata y[N]: real\nparam tau: positive\nparam s: positive\n"
        "latent u[G] ~ normal(0, tau)\nobserve y[i] ~ normal(u[g[i]], s)"
    )
    stranded = fit(model, data, "--init=tau=1e-5", "--init=s=1")
    assert stranded.objective == pytest.approx(fit(model, data).objective, abs=0.01)


@pytest.mark.parametrize("inits", [["center=0"], ["center=[[0,0],[0,0],[50,50]]", "weight=[0.5,0.5,1e-9]"]])
def test_equal_and_empty_clusters_are_put_to_work(inits: list[str]) -> None:
    rng = np.random.default_rng(0)
    data = write_arrays(x=np.repeat([[0, 0], [8, 0], [0, 8]], 100, 0) + rng.normal(size=(300, 2)))
    wide = f"spread={[[[20, 0], [0, 20]]] * 3}".replace(" ", "")
    flags = [f"--init={init}" for init in ["weight=[0.34,0.33,0.33]", wide, *inits]]
    got = fit("gaussian_mixture", data, *flags, "--restarts=1", K=3)
    assert got.objective == pytest.approx(fit("gaussian_mixture", data, K=3).objective, abs=0.01)
    assert np.bincount(got["cluster"]).tolist() == [100, 100, 100]


def test_a_rare_cluster_is_found_beside_a_large_one() -> None:
    rng = np.random.default_rng(3)
    truth = np.repeat([0, 1, 2, 3], [3000, 150, 25, 25])
    centres = np.array([[0, 0, 0], [7, 0, 0], [0, 7, 4], [0, 7, -4]])
    data = write_arrays(x=centres[truth] + rng.normal(size=(len(truth), 3)))
    best = fit("gaussian_mixture", data, f"--init=center={centres.tolist()}".replace(" ", ""), K=4)
    assert fit("gaussian_mixture", data, K=4).objective > best.objective - 0.01


def test_a_dropped_component_is_regrown() -> None:
    rng = np.random.default_rng(0)
    loading = rng.normal(size=(20, 3)) * [10, 3, 0.5]
    data = write_arrays(Y=rng.normal(size=(300, 3)) @ loading.T + 0.3 * rng.normal(size=(300, 20)))
    noisy = fit("bayesian_pca", data, "--init=noise=30", Q=5)
    assert noisy["noise"] == pytest.approx(0.3, abs=0.02)
    assert noisy.objective > fit("bayesian_pca", data, "--init=noise=0.1", Q=5).objective - 3


def test_a_fit_is_never_below_the_model_nested_in_it() -> None:
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=300)
    answers = rng.random((300, 6)) < rng.uniform(0.1, 0.9, (3, 6))[truth]
    data = write_arrays(Y=answers.astype(int), x=1000 * rng.standard_t(2, 300))
    head = "dim N, J\ndim K = 3\ndata Y[N, J]: binary\ndata x[N]: real\nparam a[K]: real\nparam b[K]: real\n"
    model = write_model(
        head + "param p[K, J]: probability\nlatent z[n in N] ~ categorical(softmax(a + b * x[n]))\n"
        "observe Y[n, j] ~ bernoulli(p[z[n], j])"
    )
    assert fit(model, data).objective > fit(model, data, b=0).objective - 0.01


def test_separation_is_named_and_other_errors_stay() -> None:
    rng = np.random.default_rng(0)
    x, treated = rng.normal(size=200), np.arange(200) < 20
    y = np.where(treated, 1, rng.random(200) < 1 / (1 + np.exp(-x)))
    model = write_model(
        "dim N\ndata x[N]: real\ndata t[N]: real\ndata y[N]: binary\nparam b: real\nparam cure: real\n"
        "observe y[i] ~ bernoulli(sigmoid(b * x[i] + cure * t[i]))"
    )
    got = fit(model, write_arrays(x=x, t=1.0 * treated, y=y.astype(int)))
    assert got.info["warnings"] == ["cure would grow without limit, so its value is arbitrary"]
    p = 1 / (1 + np.exp(-got["b"] * x[~treated]))
    assert got["b.se"] == pytest.approx(np.sum(p * (1 - p) * x[~treated] ** 2) ** -0.5, rel=1e-3)
    assert "cure.se" not in got.values


@pytest.mark.parametrize("rows", [60, 20_000])
def test_collinear_predictors_are_named_and_other_errors_stay(rows: int) -> None:
    rng = np.random.default_rng(0)
    x, other = rng.normal(size=(2, rows))
    model = write_model(
        "dim N, P\ndata X[N, P]: real\ndata y[N]: real\nparam b[P]: real\nparam s: positive\n"
        "observe y[i] ~ normal(dot(X[i], b), s)"
    )
    got = fit(model, write_arrays(X=np.c_[x, other, 3 * x], y=x + other + rng.normal(size=rows)))
    assert warnings(got).startswith("b[0], b[2] are not determined")
    design = np.c_[x, other]
    error = got["s"] * np.sqrt(np.linalg.inv(design.T @ design)[1, 1])
    assert got["b.se"] == pytest.approx([-1, error, -1], rel=1e-3)
    assert [row["se"] == "NA" for row in parse_csv(run("show", got.path, "b").stdout)] == [True, False, True]


def test_a_variance_at_zero_and_a_state_never_left_are_named() -> None:
    group = np.tile(np.arange(10), 10)
    level = NOISE - np.bincount(group, NOISE)[group] / 10
    model = write_model(
        "dim N, G\ndata g[N]: G\ndata y[N]: real\nparam tau: positive\nparam s: positive\n"
        "latent u[G] ~ normal(0, tau)\nobserve y[i] ~ normal(u[g[i]], s)"
    )
    got = fit(model, write_arrays(g=group, y=level))
    assert warnings(got).startswith("tau would fall to 0")
    assert got["s.se"] == pytest.approx(got["s"] / np.sqrt(200), rel=1e-3)
    counts = np.random.default_rng(0).poisson(np.where(X < 60, 1, 9), (4, 100))
    assert "move[1, 1] is 1" in warnings(fit("poisson_hmm", write_arrays(Y=counts), K=2))


def test_a_faint_peak_is_found() -> None:
    x = np.linspace(6500, 6800, 500)
    lines = np.array([290, 60, 35]) @ np.exp(-0.5 * ((x - np.array([[6563], [6583], [6717]])) / 1.5) ** 2)
    y = np.random.default_rng(0).poisson(100 + lines)
    model = """
        dim N
        dim K = 3
        data x[N]: real
        data y[N]: count
        param floor: positive
        param height[K]: positive
        param place[K]: real
        param width: positive
        observe y[i] ~ poisson(floor + sum(height[k] * exp(-0.5 * ((x[i] - place[k]) / width)^2) for k in K))
    """
    got = fit(write_model(model), write_arrays(x=x, y=y))
    assert got.objective > stats.poisson(100 + lines).logpmf(y).sum()


@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_a_source_is_located_from_arrival_times(origin: float) -> None:
    x = 5e5 + 500 * X
    mean = origin + np.hypot(x - 5.2e5, 8000) / 5800
    model = regression("t + sqrt((x[i] - c)^2 + depth^2) / v", "t", "c", "depth: positive", "v: positive")
    got = fit(write_model(model), write_arrays(x=x, y=mean + 0.03 * NOISE))
    assert got.objective > normal_optimum(0.03 * NOISE)


def test_an_epidemic_whose_starts_mostly_overflow() -> None:
    well, ill, means = 1e6, 20.0, []
    for _ in range(120):
        new = well * -np.expm1(-0.39 * ill / 1e6)
        means.append(0.1 * new)
        well, ill = well - new, 0.81 * ill + new
    y = np.random.default_rng(0).poisson(means)
    model = write_model("""
        dim T
        data y[T]: count
        param spread: positive
        param cure: probability
        param first: positive
        param seen: probability
        let well[t in T] = if t == 0 then 1e6 else well[t - 1] * exp(-spread * ill[t - 1] / 1e6)
        let ill[t in T] =
            if t == 0 then first
            else (1 - cure) * ill[t - 1] + well[t - 1] * (1 - exp(-spread * ill[t - 1] / 1e6))
        observe y[t] ~ poisson(seen * well[t] * (1 - exp(-spread * ill[t] / 1e6)))
    """)
    for seed in range(3):
        assert fit(model, write_arrays(y=y), "--seed", seed).objective > stats.poisson(means).logpmf(y).sum()


@pytest.mark.parametrize("prior", ["normal(0, 1e6)", "student_t(3, 0, 1e5)"])
def test_a_latent_level_takes_the_mean(prior: str) -> None:
    model = write_model(f"""
        dim N
        data x[N]: real
        data y[N]: real
        param variance: positive
        param length: positive
        param s: positive
        latent level ~ {prior}
        latent f ~ gp(matern32(variance, length))
        observe y[i] ~ normal(level + f(x[i]), s)
    """)
    near, far = (
        fit(model, write_arrays(x=X, y=level + np.sin(X / 5) + 0.2 * NOISE)) for level in (0, 101325)
    )
    assert far["variance"] == pytest.approx(near["variance"], rel=0.02)
    assert far["level"] == pytest.approx(near["level"] + 101325, abs=0.01)
    assert warnings(far) == ""


@pytest.mark.parametrize(
    ("prior", "sd"), [("gamma(1, 1)", "1 / sqrt(q[z[n]])"), ("half_normal(2)", "q[z[n]]")]
)
def test_a_few_latent_scales_leave_a_mixture_its_clusters(prior: str, sd: str) -> None:
    rng = np.random.default_rng(2)
    centres = np.array([[0, 0], [4, 0], [0, 4], [6, 6]])
    points = centres[rng.choice(4, 1000, p=[0.7, 0.2, 0.08, 0.02])] + 0.7 * rng.normal(size=(1000, 2))
    model = f"""
        dim N, D
        dim K = 4
        data x[N, D]: real
        param w[K]: simplex
        param m[K, D]: real
        latent q[K] ~ {prior}
        latent z[N] ~ categorical(w)
        observe x[n, d] ~ normal(m[z[n], d], {sd})
    """
    found = fit(write_model(model), write_arrays(x=points))["m"]
    assert np.linalg.norm(centres[:, None] - found, axis=-1).min(1).max() < 0.6


def test_levels_mean_the_same_in_every_group_under_common_weights() -> None:
    random = np.random.default_rng(0)
    centre = np.array([random.permutation([-3.0, 0, 3]) + random.normal() for _ in range(8)])
    site, level = np.repeat(np.arange(8), 100), random.choice(3, 800, p=[0.6, 0.3, 0.1])
    model = write_model(
        "dim N, Site\ndim K = 3\ndata site[N]: Site\ndata y[N]: real\nparam weight[K]: simplex\n"
        "param centre[Site, K]: real\nparam sd: positive\nlatent z[N] ~ categorical(weight)\n"
        "observe y[n] ~ normal(centre[site[n], z[n]], sd)\n"
    )
    fitted = fit(model, write_arrays(site=site, y=random.normal(centre[site, level], 0.5)))
    assert np.abs(fitted["centre"] - centre).max() < 0.6
