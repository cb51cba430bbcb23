"""Draws against SciPy's distributions and against the moments that a model implies."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from harness import (
    MODELS,
    Array,
    error_of,
    fit,
    given_params,
    parse_csv,
    run,
    set_flags,
    simulate,
    write_arrays,
    write_model,
    write_table,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats

DRAWS = 4000


def distance(sample: Array, oracle: Any) -> float:
    """Kolmogorov's statistic, which is above 2 about once in 1,500 times."""
    values, counts = np.unique(sample, return_counts=True)
    return float(np.sqrt(sample.size) * np.abs(np.cumsum(counts) / sample.size - oracle.cdf(values)).max())


def assert_laws(laws: dict[str, Any], definitions: str = "") -> None:
    lines = "".join(f"latent v{i} ~ {law}\n" for i, law in enumerate(laws))
    drawn = simulate(write_model(definitions + lines), "--draws", DRAWS)
    distances = {law: distance(drawn[f"v{i}"], oracle) for i, (law, oracle) in enumerate(laws.items())}
    assert {law: far for law, far in distances.items() if far > 2} == {}


def test_the_draw_entries_of_numbers() -> None:
    assert_laws(
        {
            "normal(1, 2)": stats.norm(1, 2),
            "log_normal(1, 2)": stats.lognorm(2, scale=np.e),
            "half_normal(2)": stats.halfnorm(0, 2),
            "cauchy(1, 2)": stats.cauchy(1, 2),
            "half_cauchy(2)": stats.halfcauchy(0, 2),
            "student_t(3, 1, 2)": stats.t(3, 1, 2),
            "laplace(1, 2)": stats.laplace(1, 2),
            "exponential(2)": stats.expon(0, 0.5),
            "gamma(0.1, 2)": stats.gamma(0.1, 0, 0.5),
            "inverse_gamma(3, 2)": stats.invgamma(3, 0, 2),
            "weibull(2, 3)": stats.weibull_min(3, 0, 0.5),
            "log_logistic(2, 3)": stats.fisk(3, 0, 0.5),
            "beta(0.5, 3)": stats.beta(0.5, 3),
            "uniform(1, 3)": stats.uniform(1, 2),
            "poisson(2)": stats.poisson(2),
            "poisson(40)": stats.poisson(40),
            "poisson(1e7)": stats.poisson(1e7),
            "bernoulli(0.2)": stats.bernoulli(0.2),
            "binomial(1000, 0.3)": stats.binom(1000, 0.3),
            "neg_binomial(6, 2)": stats.nbinom(2, 0.25),
        }
    )


def test_a_density_is_enough() -> None:
    definitions = """
dist far(m, s): real { logpdf(v) = logpdf(student_t(2, m, s), v) }
dist share(a, b): probability { logpdf(v) = logpdf(beta(a, b), v) }
dist tally(m): count { logpdf(v) = logpdf(neg_binomial(m, 20), v) }
"""
    laws = {
        "far(1e6, 0.01)": stats.t(2, 1e6, 0.01),
        "share(0.5, 3)": stats.beta(0.5, 3),
        "tally(60)": stats.nbinom(20, 0.25),
        "gompertz(2, 4)": stats.gompertz(0.5, 0, 0.25),
    }
    assert_laws(laws, definitions)
    half = write_model(
        "dist half(): real { logpdf(v) = logpdf(normal(0, 1), v) - log(2) }\nlatent v ~ half()\n"
    )
    assert "add up to 1" in error_of("simulate", half, "-o", "half.npz", status=3)


def test_vectors_matrices_and_cut_priors() -> None:
    model = write_model("""dim I = 3
param S[I, I]: covariance
param cut: positive ~ normal(1, 2)
param sorted[I]: ordered ~ normal(0, 1)
latent x[I] ~ multi_normal(1, S)
latent p[I] ~ dirichlet([1, 2, 3])
latent W[I, I] ~ wishart(5, S)
latent V[I, I] ~ inverse_wishart(7, S)
latent R[I, I] ~ lkj(2)
latent on[I] ~ spike_slab(0.3, 1)
""")
    scale = np.array([[2, 1, 0], [1, 2, -1], [0, -1, 3]])
    drawn = simulate(model, "--draws", DRAWS, S=scale)
    direction = np.array([1, -2, 1])
    spread = direction @ scale @ direction
    assert distance(drawn["cut"], stats.truncnorm(-0.5, np.inf, 1, 2)) < 2
    assert distance(stats.norm.cdf(drawn["sorted"][:, 2]), stats.beta(3, 1)) < 2
    assert distance(drawn["x"] @ direction, stats.norm(0, np.sqrt(spread))) < 2
    assert distance(drawn["p"][:, 1], stats.beta(2, 4)) < 2
    assert distance(drawn["W"] @ direction @ direction, stats.chi2(5, 0, spread)) < 2
    assert distance(drawn["V"][:, 2, 2], stats.invgamma(2.5, 0, 1.5)) < 2
    assert distance(drawn["R"][:, 0, 2], stats.beta(2.5, 2.5, -1, 2)) < 2
    assert distance((drawn["on"] != 0).sum(1), stats.binom(3, 0.3)) < 2


def test_chains() -> None:
    move = np.array([[0.9, 0.1], [0.3, 0.7]])
    sizes = {"Neuron": 2, "Bin": 20000, "K": 2}
    drawn = simulate(
        MODELS / "poisson_hmm.tacit", **sizes, start=[0.5, 0.5], move=move, rate=[[1, 5], [9, 2]]
    )
    state = drawn["state"]
    assert_allclose([state[1:][state[:-1] == k].mean() for k in (0, 1)], move[:, 1], atol=0.03)
    assert_allclose(drawn["Y"][:, state == 1].mean(1), [9, 2], rtol=0.03)
    walk = write_model(
        "dim T = 4\ndim D = 2\nlatent x[t in T, d in D] ~ normal(if t == 0 then 0 else x[t - 1, d], 1)\n"
    )
    steps = np.arange(1, 5)
    expected = np.kron(np.minimum.outer(steps, steps), np.eye(2))
    assert_allclose(np.cov(simulate(walk, "--draws", DRAWS)["x"].reshape(DRAWS, 8).T), expected, atol=0.3)


def test_a_hierarchy_of_functions() -> None:
    model = write_model("""dim Obs, Group
data time[Obs]: real
data group[Obs]: Group
data y[Obs]: real
latent g ~ gp(rbf(1, 2), mean=3)
latent f[Group] ~ gp(matern12(0.5, 1), mean=g)
output at_one = g(1)
observe y[i] ~ normal(f[group[i]](time[i]), 0.5)
""")
    time, group = np.array([0, 1, 1, 1, 3]), np.array(list("aaabb"))
    drawn = simulate(model, write_table(time=time, group=group), "--draws", DRAWS)
    gap = np.abs(time[:, None] - time)
    expected = np.exp(-(gap**2) / 8) + 0.5 * np.exp(-gap) * (group[:, None] == group) + 0.25 * np.eye(5)
    assert_allclose(np.cov(drawn["y"].T), expected, atol=0.12)
    assert_allclose(drawn["y"].mean(0), 3, atol=0.1)
    assert_array_equal(drawn["f"][:, 1], drawn["f"][:, 2])
    assert_array_equal(drawn["g"][:, 1], drawn["at_one"])
    assert_array_equal(drawn["group"], group)


def test_a_long_series_and_its_seed() -> None:
    model, inputs = MODELS / "gp_regression.tacit", write_arrays(x=np.arange(30000.0))
    truth = {"level": 0, "variance": 2, "length": 3, "noise": 0.5}
    y = simulate(model, inputs, **truth)["y"]
    covariances = [np.mean(y[lag:] * y[: len(y) - lag]) for lag in (0, 3, 20)]
    assert_allclose(covariances, [2.25, 2 * (1 + 3**0.5) * np.exp(-(3**0.5)), 0], atol=0.15)
    assert_array_equal(y, simulate(model, inputs, "--threads", 1, **truth)["y"])
    assert not np.any(y == simulate(model, inputs, "--seed", 1, **truth)["y"])


LINE = """dim N
data x[N]: real
data y[N]: real
param slope: real = mean(y)
latent shift ~ normal(0, 1)
let z = standardize(x)
observe y[i] ~ normal(shift + slope * z[i], 0.1)
"""


def test_a_fit_keeps_its_params_and_reductions() -> None:
    fitted = fit(write_model(LINE), write_table(x=[-1, 1, -1, 1], y=[3, 7, 3, np.nan]))
    assert "not from their posterior" in run("simulate", fitted.path, "-o", "again.npz").stdout
    assert_array_equal(np.isnan(np.load("again.npz")["y"]), [False, False, False, True])
    drawn = simulate(fitted.path, write_table(x=[10, 20]), "--draws", DRAWS)
    assert drawn["slope"] == fitted["slope"]
    assert distance(drawn["y"][:, 1], stats.norm(20 * fitted["slope"], np.hypot(1, 0.1))) < 2


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (LINE, "x=x.csv", "`slope`"),
        (LINE, "--set=N=3", "no data were given for x"),
        ("dim N\ndata y[N]: real\nobserve y[i] ~ normal(0, 1)\n", "--seed=1", "--set N="),
        ("dim N\ndata y[N]: real\nobserve y[i] ~ normal(y[i - 1], 1) where i > 0\n", "--set=N=3", "missing"),
        ("output z = draw_normal(0, 1)\n", "--seed=1", "`draw` entry"),
    ],
)
def test_refusals(text: str, flags: str, message: str) -> None:
    Path("x.csv").write_text("x\n1\n2\n")
    assert message in error_of("simulate", write_model(text), flags, "-o", "drawn.npz")
    assert "--force" in error_of("simulate", write_model(text), "-o", write_arrays(x=[1]), status=2)


def test_a_kernel_with_few_features_has_any_number_of_inputs() -> None:
    model = write_model("""
        dim N, P
        dim Copy = 2
        data x[N, P]: real
        latent f[c in Copy] ~ gp(linear([1, 4]) + constant(1 + c))
        output at[c in Copy, n in N] = f[c](x[n])
    """)
    x = np.random.default_rng(0).normal(size=(20000, 2))
    many = simulate(model, write_arrays(x=x))["at"].T
    design = np.c_[x, np.ones(len(x))]
    assert_allclose(design @ np.linalg.lstsq(design, many, rcond=None)[0], many, atol=1e-9)
    few = simulate(model, write_arrays(x=x[:3]), "--draws", DRAWS)["at"].reshape(DRAWS, 6)
    want = np.kron(np.eye(2), x[:3] * [1, 4] @ x[:3].T) + np.kron(np.diag([1, 2]), np.ones((3, 3)))
    assert_allclose(np.cov(few.T), want, atol=0.1 * want.max())


def test_posterior_functions_have_the_covariance_of_dense_algebra() -> None:
    x, y = np.array([0, 1, 1.5, 4, 6]), np.array([1, 2, 2.5, np.nan, 0])
    fitted = fit("gp_regression", write_table(x=x, y=y), level=1, variance=2, length=3, noise=0.4, Grid=2)
    drawn = simulate(fitted.path, write_table(x=[2, 3, 9]), "--posterior", "--draws", DRAWS)
    lag = np.sqrt(3) / 3 * np.abs(np.subtract.outer(*[[0, 1, 1.5, 6, 2, 3, 9]] * 2))
    prior = 2 * (1 + lag) * np.exp(-lag) + 0.16 * np.eye(7)
    gain = np.linalg.solve(prior[:4, :4], prior[:4, 4:]).T
    assert_allclose(drawn["y"].mean(0), 1 + gain @ (y[~np.isnan(y)] - 1), atol=0.06)
    assert_allclose(np.cov(drawn["y"].T), prior[4:, 4:] - gain @ prior[:4, 4:], atol=0.04, rtol=0.06)


@pytest.mark.parametrize("model", ["hierarchical_gp", "mixed_model", "factor_analysis", "gp_regression"])
def test_posterior_draws_have_the_moments_of_the_fit(model: str) -> None:
    random = np.random.default_rng(0)
    time, group = np.tile(np.arange(6.0), 4), np.repeat(list("abcd"), 6)
    y = np.sin(time) + np.repeat(random.normal(size=4), 6) * (1 + time / 3) + random.normal(0, 0.2, 24)
    long = random.uniform(0, 3000, 1200)
    data = {
        "hierarchical_gp": {"time": time, "replicate": group, "expression": y},
        "mixed_model": {"Days": time, "Subject": group, "Reaction": y},
        "factor_analysis": {
            "Y": random.normal(size=(30, 2)) @ random.normal(size=(2, 6)) + random.normal(size=(30, 6))
        },
        "gp_regression": {"x": long, "y": np.sin(long / 4) + random.normal(0, 0.5, 1200)},
    }
    fitted = fit(model, write_arrays(**data[model]))
    assert ("Kalman" in fitted.info["plan"]) == (model == "gp_regression")
    drawn = simulate(fitted.path, "--posterior", "--draws", 200)
    fitted = given_params(fitted)  # as draws are
    for name in (key.removesuffix(".sd") for key in fitted.values if key.endswith(".sd")):
        scores = (drawn[name] - fitted[name]) / fitted[f"{name}.sd"]
        assert np.abs(scores.mean(0)).max() < 0.3 and np.abs(scores.std(0) - 1).max() < 0.22, name


def test_the_posterior_of_a_mixture() -> None:
    x = np.random.default_rng(1).normal(size=(60, 1)) + np.resize([0, 3], (60, 1))
    fitted = fit("gaussian_mixture", write_arrays(x=x), K=2)
    drawn = simulate(fitted.path, "--posterior", "--draws", DRAWS)
    assert_allclose(drawn["cluster"].mean(0), fitted["cluster.prob"][:, 1], atol=0.03)
    assert_allclose(drawn["x"].mean(0), fitted["cluster.prob"] @ fitted["center"], atol=0.15)
    assert "needs a fit" in error_of("simulate", write_model(LINE), "--posterior", "-o", "a.npz", status=2)


def test_a_table_has_the_numbers_of_the_archive() -> None:
    dates = ["2024-01-01", "2024-01-03", "2024-01-04T12:00:00"]
    design = write_table(time=dates, replicate=["=a", "b", "b"])
    sizes = ["gene_variance", "gene_length", "replicate_variance", "replicate_length", "noise"]
    model, call = MODELS / "hierarchical_gp.tacit", [design, *set_flags(dict.fromkeys(sizes, 1))]
    assert "leaves out" in run("simulate", model, *call, "--draws", 2, "-o", "drawn.csv").stderr
    rows = parse_csv(Path("drawn.csv").read_text())
    assert [(row["draw"], row["time"], row["replicate"]) for row in rows[2:4]] == [
        ("0", dates[2], "b"),
        ("1", dates[0], "'=a"),
    ]
    expected = simulate(model, *call, "--draws", 2)["expression"].ravel()
    assert_allclose([float(row["expression"]) for row in rows], expected, rtol=1e-14)
    run("check", model, "drawn.csv")


def test_each_label_of_a_fit_is_drawn_at_its_own_params() -> None:
    model = write_model(
        "dim N\ndata x[N]: real\ndata y[N]: real\nparam b: real\nobserve y[i] ~ normal(b * x[i], 1)"
    )
    fitted = fit(model, write_table(g=list("abab"), x=[1, 1, 2, 2], y=[5, -3, 10, -6]), "--by", "g")
    drawn = simulate(fitted.path, "--draws", DRAWS)
    assert list(drawn["g"]) == list("abab") and list(drawn["x"]) == [1, 1, 2, 2]
    assert_allclose(drawn["y"].mean(0), [5, -3, 10, -6], atol=0.06)
    assert_allclose(np.cov(drawn["y"].T), np.eye(4), atol=0.08)
    later = simulate(fitted.path, write_table(g=["b"], x=[10]), "--draws", DRAWS)
    assert list(later["g"]) == ["b"] and later["y"].mean() == pytest.approx(-30, abs=0.06)


def test_a_kernel_with_a_state_is_drawn_however_far_it_reaches() -> None:
    model = write_model(
        "dim N\ndim K = 2\ndata x[N]: real\nconst span = [3000, 9000]\n"
        "latent f[k in K] ~ gp(matern32(2, span[k]) + matern12(1e-4, 5000))\n"
        "output path[k in K, i in N] = f[k](x[i])\n"
    )
    paths = simulate(model, write_arrays(x=np.arange(30_000.0)))["path"]
    for path, span in zip(paths, (3000, 9000), strict=True):
        lag = np.sqrt(3) / span * np.arange(0, 30_000, 100)
        covariance = linalg.toeplitz(2 * (1 + lag) * np.exp(-lag) + 1e-4 * np.exp(-np.arange(300) / 50))
        assert distance(np.linalg.solve(np.linalg.cholesky(covariance), path[::100]), stats.norm()) < 2
