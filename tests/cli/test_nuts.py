"""NUTS: its calibration, each support's coordinates, when it follows a fit, and what follows it."""

from pathlib import Path

import numpy as np
import pytest
from harness import Array, Fit, error_of, fit, fresh_path, load_fit, run, run_json, write_arrays, write_model
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

GROUPS = """dim Row, Group
data group[Row]: Group
data y[Row]: real
latent mu ~ normal(0, 100)
latent tau ~ half_normal(5)
latent u[Group] ~ student_t(30, 0, tau)
latent w ~ normal(0, 1)
observe y[i] ~ normal(mu + u[group[i]], exp(w * w / 100))
"""


def sampled(text: str, *arguments: object, **data: object) -> Fit:
    fitted = fit(write_model(text), write_arrays(**data), "--infer", "nuts", *arguments)
    assert fitted.info["diagnostics"]["method"] == "nuts"
    assert fitted.info["diagnostics"]["effective_draws"] >= 1000
    return fitted


def drawn(source: Path, *arguments: object) -> dict[str, Array]:
    path = fresh_path("draws", ".npz")
    run("simulate", source, *arguments, "-o", path)
    with np.load(path) as archive:
        return dict(archive)


def assert_moments(fitted: Fit, name: str, mean: Array, sd: Array) -> None:
    """Within four times the error of 1,000 draws."""
    assert_allclose((fitted[name] - mean) / sd, 0, atol=0.13)
    assert_allclose(fitted[f"{name}.sd"], sd, rtol=0.13)


CALIBRATED = {
    "scales": """latent tau[R] ~ half_normal(1)
latent mu[R] ~ normal(0, 1)
latent u[r in R, J] ~ normal(mu[r], tau[r])
observe y[r, j] ~ poisson(exp(u[r, j]))""",
    "positive": """latent s[R] ~ gamma(3, 3)
latent top[R] ~ uniform(1, 3)
latent part[r in R] ~ uniform(0, top[r])
latent u[r in R, J] ~ log_normal(part[r], s[r] / 2)
observe y[r, j] ~ poisson(u[r, j])""",
    "chain": """latent s[R] ~ half_normal(0.7)
latent rho[R] ~ beta(4, 2)
latent u[r in R, j in J] ~ normal(if j == 0 then 0 else rho[r] * u[r, j - 1], s[r])
observe y[r, j] ~ poisson(3 * exp(u[r, j]))""",
    "vectors": """dim P = 2
latent s[R, P] ~ gamma(4, 6)
latent c[R] ~ uniform(-0.9, 0.9)
let S[r in R, p in P, q in P] = s[r, p] * s[r, q] * (if p == q then 1 else c[r])
latent u[r in R, J, P] ~ multi_normal(0, S[r])
observe y[r, j] ~ poisson(2 * exp(u[r, j, 0] / 2 + (j - 2) * u[r, j, 1] / 4))""",
    "function": """latent s[R] ~ gamma(4, 5)
latent f[r in R] ~ gp(matern32(s[r]^2, 2))
output u[r in R, j in J] = f[r](j)
observe y[r, j] ~ poisson(2 * exp(f[r](j)))""",
}


@pytest.mark.parametrize("name", CALIBRATED)
def test_ranks_of_the_truth_are_uniform(name: str) -> None:
    """Simulation-based calibration, with the replicates side by side in one model."""
    text = f"dim R = 120\ndim J = 5\ndata y[R, J]: count\n{CALIBRATED[name]}\n"
    truth = drawn(write_model(text), "--seed", 5)
    fitted = sampled(text, y=truth["y"])
    draws = drawn(fitted.path, "--posterior", "--draws", 400)
    for latent in sorted(set(truth) & set(draws) - {"y"}):
        ranks = (draws[latent] < truth[latent]).mean(axis=0).reshape(120, -1)
        for cell in (0, -1):
            assert stats.kstest(ranks[:, cell], "uniform").pvalue > 0.002, (latent, cell)
        assert abs(ranks.var() - 1 / 12) < 0.022, latent


def test_a_simplex_has_its_dirichlet_posterior() -> None:
    fitted = sampled(
        "dim N\ndim K = 4\ndata y[N]: K\nlatent p[K] ~ dirichlet(0.7)\nobserve y ~ categorical(p)\n",
        y=np.repeat([0, 1, 2], [40, 5, 1]),
    )
    exact = stats.dirichlet(np.array([40, 5, 1, 0]) + 0.7)
    assert_moments(fitted, "p", exact.mean(), np.sqrt(exact.var()))


def test_matrices_have_their_closed_forms() -> None:
    y = np.random.default_rng(0).normal(size=(20, 3)) * [1, 10, 0.5] + np.arange(20)[:, None] / 10
    fitted = sampled(
        "dim N, P\ndata y[N, P]: real\nlatent S[P, P] ~ inverse_wishart(6, identity(P))\n"
        "latent C[P, P] ~ lkj(2)\nobserve y[i] ~ multi_normal(0, S)\n",
        y=y,
    )
    exact = stats.invwishart(26, np.eye(3) + y.T @ y)
    assert_moments(fitted, "S", exact.mean(), np.sqrt(exact.var()))
    assert_allclose(fitted["C.sd"][np.tril_indices(3, -1)], np.sqrt(1 / 6), rtol=0.1)


def test_ordered_values_are_order_statistics() -> None:
    fitted = sampled(
        "dim K = 3\ndata y: real\nlatent v[K]: ordered ~ normal(0, 1)\nobserve y ~ normal(0, 1)\n", y=0.0
    )
    assert_moments(fitted, "v", np.array([-0.8463, 0, 0.8463]), np.array([0.748, 0.6698, 0.748]))


def test_both_modes_count_by_their_mass() -> None:
    fitted = sampled(
        "dim N\ndata y[N]: real\nlatent a ~ normal(0.2, 1)\nobserve y ~ normal(a^2, 0.3)\n", y=[4.0, 4.0]
    )
    assert (fitted["a.draws"] > 0).mean() == pytest.approx(special.expit(0.8), abs=0.04)


def test_clusters_that_trade_labels_are_kept_apart() -> None:
    y = np.r_[np.random.default_rng(0).normal(size=14) - 1.6, np.random.default_rng(1).normal(size=14) + 1.6]
    fitted = sampled(
        "dim N\ndim K = 2\ndata y[N]: real\nlatent m[K] ~ normal(0, 3)\n"
        "latent z[N] ~ categorical([1 for k in K])\nobserve y[i] ~ normal(m[z[i]], 1.8)\n",
        y=y,
    )
    low, high = np.meshgrid(*[np.linspace(-7, 7, 281)] * 2, indexing="ij")
    each = stats.norm.pdf(y, low[..., None], 1.8) + stats.norm.pdf(y, high[..., None], 1.8)
    weight = each.prod(axis=-1) * np.exp(-(low**2 + high**2) / 18) * (low <= high)
    exact = [np.average(side, weights=weight) for side in (low, high)]
    assert_allclose(np.sort(fitted["m"]), exact, atol=0.1)


def group_data(groups: int = 30) -> dict[str, Array]:
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(groups), 10)
    return {"group": group, "y": 5 + 2 * rng.normal(size=groups)[group] + rng.normal(size=len(group))}


def test_it_follows_a_doubtful_fit_by_default_and_can_be_declined() -> None:
    model, data = write_model(GROUPS), write_arrays(**group_data())
    default, approximate = fit(model, data), fit(model, data, "--infer", "approximate")
    assert default["mu.sd"] == pytest.approx(default["tau"] / np.sqrt(30), rel=0.12)
    assert "by NUTS" in default.info["plan"]
    assert "NUTS" not in approximate.info["plan"]
    assert default.objective == approximate.objective
    assert "R-hat" in run("show", default.path).stdout
    assert "NUTS follows" in run_json("explain", model, data)["then"]
    assert "auto, nuts or approximate" in error_of("fit", model, data, "--infer", "gibbs", status=2)
    for each in (default, approximate):
        assert run_json("verify", each.path)["exact"]


def test_threads_change_no_bit() -> None:
    rng = np.random.default_rng(0)
    text = "dim N\ndata y[N]: real\nlatent m ~ cauchy(0, 1)\nobserve y ~ logistic(m)\n"
    text += "dist logistic(m): real {\n    logpdf(v) = m - v - 2 * softplus(m - v)\n}\n"
    y = rng.logistic(size=6500)
    one, two = (sampled(text, "--threads", threads, y=y) for threads in (1, 2))
    assert_array_equal(one["m.draws"], two["m.draws"])


def test_predictions_follow_the_chains() -> None:
    fitted = fit(write_model(GROUPS), write_arrays(**group_data()))

    def predicted(**data: object) -> Fit:
        path = fresh_path("prediction")
        run("predict", fitted.path, write_arrays(**data), "-o", path)
        return load_fit(path)

    old = predicted(group=[3])
    assert old["y"][0] == pytest.approx(fitted["mu"] + fitted["u"][3], rel=1e-9)
    new = predicted(group=[99])
    spread = (fitted["tau"] ** 2 + fitted["tau.sd"] ** 2) * 30 / 28 + fitted["mu.sd"] ** 2 + 1
    assert new["y.sd"][0] == pytest.approx(np.sqrt(spread), rel=0.08)
    told = predicted(group=[3] * 11, y=[old["y"][0] + 2] * 10 + [np.nan])
    assert told["y"][-1] == pytest.approx(old["y"][0] + 1, abs=0.08)


def test_more_draws_than_the_fit_has_are_all_new() -> None:
    fitted = fit(write_model(GROUPS), write_arrays(**group_data(15)))
    assert np.isin(drawn(fitted.path, "--posterior", "--draws", 50)["tau"], fitted["tau.draws"]).all()
    assert len(np.unique(drawn(fitted.path, "--posterior", "--draws", 9000)["tau"])) > 8000


def test_each_label_is_sampled_on_its_own() -> None:
    data = group_data()
    fitted = fit(write_model(GROUPS), write_arrays(**data, half=data["group"] % 2), "--by", "half")
    assert_allclose(fitted["mu.sd"], fitted["tau"] / np.sqrt(15), rtol=0.15)
    assert fitted.info["diagnostics"]["r_hat"] < 1.02
    assert len(np.unique(drawn(fitted.path, "--posterior", "--draws", 20)["mu"])) > 30


def test_a_latent_can_ask_for_it() -> None:
    text = "dim N\ndata y[N]: real\nlatent m ~ normal(0, 2)\ninfer m by nuts\nobserve y ~ normal(m, 1)\n"
    fitted = fit(write_model(text), write_arrays(y=[1.0, 2.0]))
    assert_moments(fitted, "m", np.array(3 / 2.25), np.array(1 / 1.5))
    assert fitted["m.draws"].std() == pytest.approx(fitted["m.sd"])


def test_the_params_share_of_an_sd_is_kept() -> None:
    text = GROUPS.replace("latent mu ~ normal(0, 100)", "param mu: real\noutput twice = 2 * mu")
    fitted = sampled(text, **group_data())
    assert fitted["twice.sd"] == pytest.approx(2 * fitted["mu.se"], rel=1e-3)
    assert_allclose(fitted["u.sd"], np.sqrt(0.1 + fitted["mu.se"] ** 2), rtol=0.15)


def test_what_cannot_be_sampled_says_why() -> None:
    rng = np.random.default_rng(0)
    factors = """dim N, D
dim K = 2
data y[N, D]: real
latent a[N, K] ~ normal(0, 1)
latent b[D, K] ~ normal(0, 1)
observe y[n, d] ~ normal(dot(a[n], b[d]), 0.3)
"""
    data = write_arrays(y=rng.normal(size=(12, 2)) @ rng.normal(size=(2, 6)))
    assert "rotated" in fit(write_model(factors), data).info["unsampled"]
    spikes = write_model(factors.replace("b[D, K] ~ normal(0, 1)", "b[D, K] ~ spike_slab(0.5, 1)"))
    assert "its prior has a spike" in fit(spikes, data, "--infer", "nuts").info["warnings"][-1]


def test_sites_reweigh_the_nodes_of_a_scale() -> None:
    """With one count for each effect, the corrected weights are exact."""
    y = np.random.default_rng(0).poisson(np.exp(np.random.default_rng(1).normal(size=400) - 0.5))
    fitted = fit(
        write_model(
            "dim N\ndata y[N]: count\nlatent s ~ half_normal(2)\nlatent u[N] ~ normal(0, s)\n"
            "observe y[i] ~ poisson(exp(u[i] - 0.5))\n"
        ),
        write_arrays(y=y),
        "--infer",
        "approximate",
    )
    s, z = np.linspace(0.5, 1.6, 111), np.linspace(-7, 7, 281)
    counts, times = np.unique(y, return_counts=True)
    each = stats.poisson.pmf(counts[:, None, None], np.exp(s[:, None] * z - 0.5)) @ stats.norm.pdf(z)
    weight = special.softmax(times @ np.log(each) - s**2 / 8)
    sd = np.sqrt(weight @ (s - weight @ s) ** 2)
    assert (fitted["s"] - weight @ s) / sd == pytest.approx(0, abs=0.05)
    assert fitted["s.sd"] == pytest.approx(sd, rel=0.02)
    spread = drawn(fitted.path, "--posterior", "--draws", 4000)["s"]
    assert len(np.unique(spread)) == 4000
    assert spread.std() == pytest.approx(sd, rel=0.05)


def test_random_slopes_with_a_correlation_are_no_factorisation() -> None:
    text = """dim N, G
dim P = 2
data g[N]: G
data x[N, P]: real
data y[N]: count
latent s[P] ~ half_normal(1)
latent C[P, P] ~ lkj(2)
latent u[G, P] ~ multi_normal(0, [s[p] * C[p, q] * s[q] for p in P, q in P])
observe y[i] ~ poisson(exp(dot(x[i], u[g[i]])))
"""
    rng = np.random.default_rng(0)
    data = write_arrays(g=np.arange(64) % 8, x=np.c_[np.ones(64), rng.normal(size=64)], y=rng.poisson(2, 64))
    assert "by NUTS" in fit(write_model(text), data).info["plan"]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("latent a: real\nlatent b: real\nobserve y[n] ~ bernoulli(sigmoid(a + b * n))", "did not agree"),
        ("latent m: real\nlatent s: positive\nobserve y ~ normal(m, s)", "may be improper"),
    ],
)
def test_an_improper_posterior_is_warned_of(text: str, warning: str) -> None:
    fitted = fit(write_model(f"dim N\ndata y[N]: binary\n{text}\n"), write_arrays(y=[0, 1]))
    assert warning in " ".join(fitted.info["warnings"])


def test_draws_at_other_params_are_not_the_saved_ones() -> None:
    text = "dim N\ndata y[N]: real\nparam s: positive\nlatent m ~ normal(0, 9)\ninfer m by nuts\n"
    fitted = fit(write_model(text + "observe y ~ normal(m, s)\n"), write_arrays(y=[0.0, 1, 2, 3]))
    narrow = drawn(fitted.path, "--posterior", "--draws", 1000, "--set", "s=0.1")["m"]
    assert narrow.std() == pytest.approx(0.05, rel=0.12)
