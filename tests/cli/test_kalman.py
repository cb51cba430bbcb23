"""Kalman smoothing with any output, several observations and other latents, against dense algebra."""

from collections.abc import Callable

import numpy as np
import pytest
from dense import draw, lags, log_density, matern32, posterior, same
from harness import Array, Fit, fit, given_params, predict, run, score, simulate, write_arrays, write_model
from numpy.testing import assert_allclose
from scipy.optimize import minimize

RANDOM = np.random.default_rng(0)
# Unsorted, with ties and with a pair that is all but tied.
X = RANDOM.permutation(np.r_[RANDOM.uniform(0, 40, 145), [7, 7, 7, 9, 9 + 1e-9]])
N = len(X)
W, GROUP = RANDOM.normal(size=N), np.arange(N) % 5
HEAD = "dim N\ndata x[N]: real\ndata y[N]: real\n"
GROUPS = HEAD + "dim G\ndata w[N]: real\ndata g[N]: G\n"

KERNELS: dict[str, Callable[[Array, Array], Array]] = {
    "matern32(1, 3)": lambda a, b: matern32(1, 3, a, b),
    "matern32(1, 9) * cosine(2, 5) + matern12(1, 1) + constant(3) + white(0.1)": lambda a, b: (
        matern32(2, 9, a, b) * np.cos(2 * np.pi * lags(a, b) / 5) + np.exp(-lags(a, b)) + 3 + 0.1 * same(a, b)
    ),
    "matern12(1, 2) + linear(0.01)": lambda a, b: np.exp(-lags(a, b) / 2) + 0.01 * np.outer(a, b),
}


def smoothed(got: Fit) -> Fit:
    assert "Kalman" in got.info["plan"]
    return got


def check(got: Fit, name: str, expected: tuple[Array, Array], atol: float = 1e-7) -> None:
    assert_allclose([got[name].ravel(), got[f"{name}.sd"].ravel()], expected, atol=atol, err_msg=name)


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("kernel", KERNELS)
def test_outputs_that_join_inputs(kernel: str, level: int) -> None:
    at = np.r_[X, X + 1, -2, 50, 50.5]
    prior = KERNELS[kernel](at, at)
    covariance = prior[:N, :N] + level**2 + 0.04 * np.eye(N)
    y = draw(covariance)
    model = write_model(f"""{HEAD}
        data other[N]: N
        latent f ~ gp({kernel})
        {"latent level ~ normal(0, 2)" if level else "let level = 0"}
        observe y[i] ~ normal(level + f(x[i]), 0.2)
        output change[i in N] = f(x[i] + 1) - f(x[i])
        output average = mean(f(x[i]) for i in N)
        output centred[i in N] = f(x[i] + 1) - mean(f(x[j] + 1) for j in N)
        output since[i in N] = f(x[i]) - f(-2)
        output apart[i in N] = f(x[i]) + 2 * f(x[other[i]] + 1)
        let values[i in N] = f(x[i])
        output running = cumsum(values)
        output past[i in N] = sum((j < i) * x[j] * f(x[j] + 1) for j in N) - f(x[i])
        output chosen[i in N] = sum(if i >= j then f(x[j]) else 0 for j in N)
        output beyond = f(50.5) - f(50)
        output squared[i in N] = (f(x[i] + 1) - f(x[i]))^2
        output product[i in N] = f(x[i]) * mean(f(x[j]) for j in N)
    """)
    other = RANDOM.permutation(N)
    got = smoothed(fit(model, write_arrays(x=X, y=y, other=other)))
    assert got.objective == pytest.approx(log_density(covariance, y), abs=1e-7)
    here, later, (before, first, second) = np.split(np.eye(len(at)), [N, 2 * N])

    def moments(rows: Array) -> tuple[Array, Array]:
        rows = np.atleast_2d(rows)
        return posterior(covariance, y, rows @ prior[:, :N], (rows @ prior * rows).sum(1))

    check(got, "change", moments(later - here))
    check(got, "average", moments(here.mean(0)))
    check(got, "centred", moments(later - later.mean(0)))
    check(got, "since", moments(here - before))
    check(got, "apart", moments(here + 2 * later[other]))
    check(got, "running", moments(here.cumsum(0)), 1e-6)
    check(got, "chosen", moments(here.cumsum(0)), 1e-6)
    check(got, "past", moments(np.tri(N, k=-1) * X @ later - here), 1e-4)
    check(got, "beyond", moments(second - first))
    mean, sd = moments(later - here)
    check(got, "squared", (mean**2 + sd**2, np.sqrt(2 * sd**4 + 4 * mean**2 * sd**2)), 1e-5)
    plus, minus = (np.square(moments(here + sign * here.mean(0))).sum(0) for sign in (1, -1))
    assert_allclose(got["product"], (plus - minus) / 4, atol=1e-3)


def test_an_output_changes_no_bit_of_the_params() -> None:
    text = f"""{HEAD}
        param length: positive
        param noise: positive
        latent f ~ gp(matern32(1, length))
        observe y[i] ~ normal(f(x[i]), noise)
    """
    covariance = matern32(1, 3, X, X) + 0.04 * np.eye(N)
    y = draw(covariance)
    data = write_arrays(x=X, y=y)
    plain, more = (fit(write_model(text + extra), data) for extra in ("", "output at = f(length) - f(0)"))
    assert smoothed(more).info["plan"] == plain.info["plan"]
    assert all(more[name] == plain[name] for name in ("length", "noise", "objective"))
    length, noise = float(more["length"]), float(more["noise"])
    cross = matern32(1, length, [length], X) - matern32(1, length, [0], X)
    covariance = matern32(1, length, X, X) + noise**2 * np.eye(N)
    check(
        smoothed(given_params(more)),
        "at",
        posterior(covariance, y, cross, 2 - 2 * matern32(1, length, length, 0)),
    )


def test_two_sensors_reach_their_maximum() -> None:
    """Every kind of value that the filter takes has a param in it."""
    later = np.r_[X[:30], RANDOM.uniform(20, 60, 70)]
    x, second = np.r_[X, later], np.arange(N + 100) >= N

    def covariance(u: Array) -> Array:
        variance, length, period, noise, other, gain, spread = np.exp(u[:7])
        weight = np.where(second, gain, 1)
        kernel = matern32(variance, length, x, x) * np.cos(2 * np.pi * lags(x, x) / period)
        noises = np.diag(np.where(second, other, noise) ** 2)
        shifts = np.pad(spread**2 * same(GROUP, GROUP), (0, 100))
        return np.asarray(np.outer(weight, weight) * kernel + shifts + noises)

    truth = np.r_[np.log([1, 6, 5, 0.2, 0.4, 2, 0.5]), 1]
    y = draw(covariance(truth)) + second
    model = write_model(f"""{GROUPS}
        dim M
        data t[M]: real
        data z[M]: real
        param variance: positive
        param length: positive
        param period: positive
        param noise: positive
        param other: positive
        param gain: positive
        param spread: positive
        param bias: real
        latent shift[G] ~ normal(0, spread)
        latent f ~ gp(matern32(variance, length) * cosine(1, period))
        observe y[i] ~ normal(shift[g[i]] + f(x[i]), noise)
        observe z[j] ~ normal(bias + gain * f(t[j]), other)
    """)
    got = smoothed(fit(model, write_arrays(x=X, y=y[:N], t=later, z=y[N:], g=GROUP, w=W)))
    names = ("variance", "length", "period", "noise", "other", "gain", "spread")
    found = np.r_[np.log([got[name] for name in names]), got["bias"]]

    def loss(u: Array) -> float:
        return -log_density(covariance(u), y - u[7] * second)

    assert got.objective == pytest.approx(-loss(found), abs=1e-7)
    assert got.objective == pytest.approx(-minimize(loss, found).fun, abs=1e-3)


@pytest.mark.parametrize("vague", [1, 300])
def test_weights_beside_a_function_with_gaps(vague: int) -> None:
    """The oracle takes the weights by their precision, so that a vague prior costs it no digits."""
    design, seen = np.c_[np.ones(N), W, np.eye(5)[GROUP]], np.arange(N) % 9 != 0
    kernel, spreads = matern32(1, 3, X, X), np.r_[vague, vague, np.full(5, 0.5)]
    y = draw(kernel + 0.04 * np.eye(N)) + design @ np.arange(7) / 5
    model = write_model(f"""{GROUPS}
        latent level ~ normal(0, {vague})
        latent slope ~ normal(0, {vague})
        latent shift[G] ~ normal(0, 0.5)
        latent f ~ gp(matern32(1, 3), mean=level)
        output fitted[i in N] = slope * w[i] + shift[g[i]] + f(x[i])
        observe y[i] ~ normal(fitted[i], 0.2)
    """)
    data = write_arrays(x=X, y=np.where(seen, y, np.nan), w=W, g=GROUP)
    got = smoothed(fit(model, data))
    rest = kernel[seen][:, seen] + 0.04 * np.eye(seen.sum())
    pulled = np.linalg.solve(rest, design[seen])
    spread = np.linalg.inv(design[seen].T @ pulled + np.diag(spreads**-2.0))
    mean = spread @ pulled.T @ y[seen]
    evidence = log_density(rest, y[seen]) + (mean @ pulled.T @ y[seen] + np.linalg.slogdet(spread)[1]) / 2
    assert got.objective == pytest.approx(evidence - np.log(spreads).sum(), abs=1e-7)
    for name, places in (("level", [0]), ("slope", [1]), ("shift", range(2, 7))):
        check(got, name, (mean[places], np.sqrt(np.diag(spread))[places]))
    own, sd = posterior(rest, y[seen], kernel[:, seen], 1)
    left = design - kernel[:, seen] @ pulled
    mean, sd = own + left @ mean, np.sqrt(sd**2 + (left @ spread * left).sum(1))
    check(got, "fitted", (mean, sd), 1e-6)

    check(
        predict(got, write_arrays(x=X[:9], w=W[:9], g=GROUP[:9])),
        "y",
        (mean[:9], np.hypot(sd[:9], 0.2)),
        1e-6,
    )
    new = write_arrays(x=X[:1], w=W[:1], g=GROUP[:1], y=y[:1])
    assert score(got, new) == pytest.approx(
        log_density(np.diag(sd[:1] ** 2 + 0.04), y[:1] - mean[:1]), abs=1e-6
    )
    drawn = simulate(got.path, "--posterior", "--draws", 400)["fitted"]
    assert_allclose((drawn.mean(0) - mean) / sd, 0, atol=0.25)
    assert_allclose(drawn.std(0), sd, rtol=0.2)


@pytest.mark.parametrize("in_turn", [False, True])
def test_a_hierarchy_of_functions(in_turn: bool) -> None:
    """Replicates that come in turn share their place in the state. The last has no observations."""
    group = (X // 8).astype(int) if in_turn else GROUP
    lengths, grid = np.arange(1.0, 7), np.linspace(-1, 41, 20)
    x, of = np.r_[X, np.tile(grid, 6)], np.r_[group, np.repeat(np.arange(6), 20)]
    prior = matern32(1, 5, x, x) + same(of, of) * matern32(0.3, 1, x / lengths[of], x / lengths[of])
    covariance = prior[:N, :N] + 0.04 * np.eye(N)
    y = draw(covariance)
    model = write_model(f"""{HEAD}
        dim G = 6
        dim Grid = 20
        data g[N]: G
        latent h ~ gp(matern32(1, 5))
        latent f[r in G] ~ gp(matern32(0.3, r + 1), mean=h)
        observe y[i] ~ normal(f[g[i]](x[i]), 0.2)
        let grid = linspace(-1, 41, Grid)
        output curve[r in G, j in Grid] = f[r](grid[j])
        output rise[r in G, j in Grid] = f[r](grid[j]) - f[r](-1)
        output overall[j in Grid] = mean(f[r](grid[j]) for r in G)
    """)
    got = smoothed(fit(model, write_arrays(x=X, y=y, g=group)))
    assert got.objective == pytest.approx(log_density(covariance, y), abs=1e-7)
    cells = np.eye(len(x))[N:].reshape(6, 20, -1)
    for name, sums in (("curve", cells), ("rise", cells - cells[:, :1]), ("overall", cells.mean(0))):
        rows = sums.reshape(-1, len(x))
        check(got, name, posterior(covariance, y, rows @ prior[:, :N], (rows @ prior * rows).sum(1)), 1e-6)


def test_a_large_state_reaches_its_maximum() -> None:
    """Its rows are taken a dozen at a time. Replicates overlap in time, and some take over others' places."""
    x = np.sort(np.random.default_rng(2).uniform(0, 40, 600))
    group = np.arange(600) % 25 + 25 * (x > 20)

    def covariance(u: Array) -> Array:
        length, variance, own, noise, spread = np.exp(u)
        within = same(group, group) * (matern32(variance, own, x, x) + spread**2 * np.outer(x % 1, x % 1))
        return np.asarray(matern32(1, length, x, x) + within + noise**2 * np.eye(600))

    y = draw(covariance(np.log([3, 0.3, 5, 0.2, 0.7])))
    model = write_model(f"""{GROUPS}
        param length: positive
        param variance: positive
        param own: positive
        param noise: positive
        param spread: positive
        latent slope[G] ~ normal(0, spread)
        latent h ~ gp(matern32(1, length))
        latent f[G] ~ gp(matern32(variance, own), mean=h)
        observe y[i] ~ normal(slope[g[i]] * w[i] + f[g[i]](x[i]), noise)
    """)
    got = smoothed(fit(model, write_arrays(x=x, y=y, g=group, w=x % 1), "--restarts", 1))
    found = np.log([got[name] for name in ("length", "variance", "own", "noise", "spread")])
    assert got.objective == pytest.approx(log_density(covariance(found), y), abs=1e-7)
    sides = [
        [log_density(covariance(found + sign * step), y) for step in 1e-4 * np.eye(5)] for sign in (1, -1)
    ]
    assert_allclose(np.subtract(*np.array(sides)) / 2e-4, 0, atol=0.02)


@pytest.mark.parametrize(
    ("mean", "reads"),
    [
        ("f(x[i]) - f(x[i] - 0.5)", [(1, X, 0), (-1, X - 0.5, 0)]),
        ("2 * f(20) - f(x[i])", [(2, 20 + 0 * X, 0), (-1, X, 0)]),
        ("mean(f(x[i] + k / 4) for k in K)", [(1 / 3, X + k / 4, 0) for k in range(3)]),
        ("h(10 * g[i]) + f(x[i])", [(1, 10.0 * GROUP, 1), (1, X, 0)]),
    ],
)
@pytest.mark.parametrize("unit", [1, 1e6])
def test_rows_that_read_several_inputs(mean: str, reads: list[tuple[float, Array, int]], unit: float) -> None:
    def kernels(length: float, others: list[tuple[float, Array, int]]) -> Array:
        pairs = [(a * b, s, t) for a, s, f in others for b, t, g in reads if f == g]
        return np.asarray(sum(weight * matern32(unit**2, length, s, t) for weight, s, t in pairs))

    def covariance(length: float) -> Array:
        return kernels(length, reads) + (0.1 * unit) ** 2 * np.eye(N)

    y = draw(covariance(3))
    model = write_model(f"""{HEAD}
        dim K = 3
        data g[N]: real
        param length: positive
        latent f ~ gp(matern32({unit**2}, length))
        latent h ~ gp(matern32({unit**2}, length))
        observe y[i] ~ normal({mean}, {0.1 * unit})
        output signal[i in N] = f(x[i] + 0.1) / {unit}
    """)
    got = smoothed(fit(model, write_arrays(x=X, y=y, g=GROUP)))
    length = float(got["length"])
    assert got.objective == pytest.approx(log_density(covariance(length), y), abs=1e-7)
    assert all(log_density(covariance(factor * length), y) < got.objective for factor in (0.995, 1.005))
    got = smoothed(given_params(got))
    check(got, "signal", posterior(covariance(length), y, kernels(length, [(1 / unit, X + 0.1, 0)]), 1))


@pytest.mark.parametrize("own_inputs", [False, True])
@pytest.mark.parametrize("level", ["latent", "kernel"])
def test_separate_problems_with_their_own_gaps(own_inputs: bool, level: str) -> None:
    shift = ", mean=level[s]" if level == "latent" else " + constant(4)"
    x = np.stack([X, X[::-1] * 2 if own_inputs else X])
    seen = RANDOM.random((2, N)) < 0.9

    def covariance(u: Array, s: int) -> Array:
        return np.asarray(matern32(1, np.exp(u[0]), x[s], x[s]) + 4 + np.exp(2 * u[1]) * np.eye(N))

    truth = np.array([1, -1.5])
    y = np.stack([draw(covariance(truth, s), s) for s in range(2)])
    place = "x[s, i]" if own_inputs else "x[i]"
    model = write_model(f"""
        dim S, N
        data x[{"S, N" if own_inputs else "N"}]: real
        data y[S, N]: real
        param length[S]: positive
        param noise[S]: positive
        latent level[S] ~ normal(0, 2)
        latent f[s in S] ~ gp(matern32(1, length[s]){shift})
        output third[s in S] = f[s](3)
        observe y[s, i] ~ normal(f[s]({place}), noise[s])
        output average[s in S] = mean(f[s]({place}) for i in N)
        output contrast = f[0](3) - f[1](3)
    """)
    data = write_arrays(x=x if own_inputs else X, y=np.where(seen, y, np.nan))
    got, again = (smoothed(fit(model, data, "--threads", threads)) for threads in (1, 2))
    assert all(np.array_equal(got[name], again[name]) for name in ("objective", "average", "average.sd"))
    got, at_three = smoothed(given_params(got)), []
    for s, kept in enumerate(seen):
        best = minimize(lambda u, s=s, k=kept: -log_density(covariance(u, s)[k][:, k], y[s, k]), truth)
        assert got["objective"][s] == pytest.approx(-best.fun, abs=1e-4)
        length, noise = got["length"][s], got["noise"][s]
        observed = covariance(np.log([length, noise]), s)[kept][:, kept]
        prior = matern32(1, length, x[s], x[s]) + 4
        expected = posterior(observed, y[s, kept], prior.mean(0)[None, kept], prior.mean())
        assert_allclose([got["average"][s], got["average.sd"][s]], np.ravel(expected), atol=1e-7)
        at_three.append(posterior(observed, y[s, kept], matern32(1, length, [3], x[s, kept]) + 4, 5))
    assert_allclose([got["third"], got["third.sd"]], np.hstack(at_three), atol=1e-7)
    check(got, "contrast", (at_three[0][0] - at_three[1][0], np.hypot(at_three[0][1], at_three[1][1])))


@pytest.mark.parametrize(
    ("likelihood", "length"),
    [
        ("poisson(exp(m[i]))", "param length: positive"),
        ("student_t(4, m[i], 0.7)", "param length: positive"),
        ("normal(m[i], 1)", "latent length ~ log_normal(1, 0.5)"),
    ],
)
def test_sites_and_quadrature_agree_with_a_factorisation(likelihood: str, length: str) -> None:
    """As a vector, the same input has no order, and so gets dense blocks."""
    y = np.random.default_rng(1).poisson(np.exp(np.sin(X / 2) + 0.3 * W))
    head = GROUPS.replace("y[N]: real", "y[N]: count") if "poisson" in likelihood else GROUPS
    fits = [
        fit(
            write_model(f"""{head}
                dim D
                data v[N, D]: real
                {length}
                latent slope ~ normal(0, 1)
                latent f ~ gp(matern32(1, length))
                output m[i in N] = slope * w[i] + f({place})
                output average = mean(m)
                observe y[i] ~ {likelihood}
            """),
            write_arrays(x=X, v=np.c_[X, 0 * X], y=y, w=W, g=GROUP),
        )
        for place in ("x[i]", "v[i]")
    ]
    assert ["Kalman" in one.info["plan"] for one in fits] == [True, False]
    for name in ("objective", "slope", "slope.sd", "m", "m.sd", "average", "average.sd"):
        assert_allclose(fits[0][name], fits[1][name], atol=2e-3, err_msg=name)


def test_an_unrelated_function_leaves_a_long_series_exact() -> None:
    x = np.arange(6000.0)
    model = write_model(f"""{HEAD}
        dim M
        data t[M]: real
        data z[M]: real
        latent other ~ gp(rbf(1, 3))
        latent f ~ gp(matern32(1, 3))
        observe y[i] ~ normal(f(x[i]), 0.2)
        observe z[j] ~ normal(other(t[j]), 0.2)
    """)
    said = run("explain", model, write_arrays(x=x, y=np.sin(x), t=X, z=np.sin(X))).stdout
    assert "by Kalman smoothing" in said
    assert "the covariance of `other` has no finite state" in said
    assert "inducing" not in said
