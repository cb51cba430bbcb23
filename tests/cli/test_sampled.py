"""The sampled rule: its bound lies below the exact evidence, and reaches it where it can."""

import itertools

import numpy as np
import pytest
from harness import Array, Fit, error_of, fit, predict, run_json, score, write_arrays, write_model
from scipy import integrate, special, stats

REGRESSION = """
dim N, P
data X[N, P]: real
data y[N]: real
latent b[P] ~ normal(0, 20)
observe y[n] ~ normal(dot(X[n], b), 0.5)
output total = sum(b)
"""


def sampled(text: str, *arguments: object, **arrays: object) -> Fit:
    fitted = fit(write_model(text), write_arrays(**arrays), "--infer=approximate", *arguments)
    assert "sampled" in fitted.info["plan"]
    assert fitted.info["converged"]
    return fitted


def assert_bound(fitted: Fit, evidence: float, slack: float, noise: float = 0.04) -> None:
    assert fitted.info["objective"]["kind"] == "elbo"
    assert evidence - slack < fitted.objective < evidence + noise


def regression_data(rows: int = 30) -> tuple[Array, Array]:
    """Predictors that are correlated, and in very different units."""
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(rows), rng.normal(3, 1, rows), 1e4 * rng.normal(size=rows)]
    return x, x @ [1, -2, 3e-4] + 0.5 * rng.normal(size=rows)


def regression_posterior(x: Array, y: Array) -> tuple[Array, Array, float]:
    """The mean, the precision and the log evidence."""
    precision = x.T @ x / 0.25 + np.eye(x.shape[1]) / 400
    mean = np.linalg.solve(precision, x.T @ y / 0.25)
    joint = stats.norm.logpdf(y, x @ mean, 0.5).sum() + stats.norm.logpdf(mean, 0, 20).sum()
    return mean, precision, joint - np.linalg.slogdet(precision / (2 * np.pi))[1] / 2


def test_full_rank_reaches_a_gaussian_posterior() -> None:
    x, y = regression_data()
    mean, precision, evidence = regression_posterior(x[:20], y[:20])
    fitted = sampled(REGRESSION + "infer b by fullrank", X=x[:20], y=y[:20])
    covariance = np.linalg.inv(precision)
    assert_bound(fitted, evidence, 1e-3, 1e-3)
    np.testing.assert_allclose(fitted["b"], mean, rtol=1e-3)
    np.testing.assert_allclose(fitted["b.sd"], np.sqrt(np.diag(covariance)), rtol=1e-2)
    np.testing.assert_allclose(fitted["total.sd"], np.sqrt(covariance.sum()), rtol=1e-2)

    later = regression_posterior(x, y)[2] - evidence
    assert score(fitted, write_arrays(X=x[20:], y=y[20:])) == pytest.approx(later, abs=0.01)
    guess = predict(fitted, write_arrays(X=x[20:]))
    np.testing.assert_allclose(guess["y"], x[20:] @ mean, atol=1e-3)
    spread = np.sqrt(0.25 + ((x[20:] @ covariance) * x[20:]).sum(1))
    np.testing.assert_allclose(guess["y.sd"], spread, rtol=1e-2)


@pytest.mark.parametrize("flags", [(), ("--rate", 0.003), ("--batch", 10)])
def test_mean_field_loses_just_the_correlations(flags: tuple[object, ...]) -> None:
    x, y = regression_data()
    mean, precision, evidence = regression_posterior(x, y)
    loss = (np.log(np.diag(precision)).sum() - np.linalg.slogdet(precision)[1]) / 2
    fitted = sampled(REGRESSION + "infer b by meanfield", *flags, X=x, y=y)
    assert ("Adam" in fitted.info["plan"]) == bool(flags)
    assert_bound(fitted, evidence - loss, 0.4, 0.2)
    assert np.abs((fitted["b"] - mean) / np.sqrt(np.diag(np.linalg.inv(precision)))).max() < 0.5
    np.testing.assert_allclose(fitted["b.sd"], np.diag(precision) ** -0.5, rtol=0.2)


@pytest.mark.parametrize(
    ("declaration", "mean"),
    [
        ("x ~ gamma(20, 4e-6)", 5e6),
        ("x ~ beta(12, 18)", 0.4),
        ("x ~ uniform(2, 6)", 4),
        ("x[K] ~ dirichlet([20, 30, 50])", [0.2, 0.3, 0.5]),
        ("x[K, K] ~ wishart(40, 3 * identity(K))", 120 * np.eye(3)),
        ("x[K, K] ~ lkj(15)", np.eye(3)),
        ("x[K] ~ rising(0)", [0, 3, 6]),
    ],
)
def test_a_prior_alone_has_evidence_one(declaration: str, mean: Array) -> None:
    """Any fault in a support's Jacobian would show in the bound."""
    text = f"""
dim K = 3
dist rising(first): ordered {{
    logpdf(v[I]) = sum(if i == 0 then logpdf(normal(first, 1), v[i])
                       else logpdf(gamma(30, 10), v[i] - v[i - 1]) for i in I)
}}
latent {declaration}
infer x by fullrank
"""
    fitted = fit(write_model(text))
    assert_bound(fitted, 0, 0.1)
    np.testing.assert_allclose(fitted["x"], mean, atol=0.02 * np.max(mean))


def test_mean_field_on_simplexes_in_separate_problems() -> None:
    counts = np.array([[30, 5, 65], [10, 45, 45]])
    text = """
dim G, K
data n[G, K]: count
param level[G]: real
latent p[G, K] ~ dirichlet(2)
factor seen[g in G] = sum(n[g] * log(p[g])) - (level[g] - g)^2
infer p by meanfield
"""
    fitted = sampled(text, n=counts)
    evidence = special.gammaln(counts + 2).sum(1) - special.gammaln(106) + special.gammaln(6)
    np.testing.assert_allclose(fitted["objective"], evidence, atol=0.08)
    np.testing.assert_allclose(fitted["p"], (counts + 2) / 106, atol=0.005)
    np.testing.assert_allclose(fitted["level"], [0, 1], atol=0.01)


def test_a_funnel_is_straightened() -> None:
    text = """
dim J = 80
latent scale ~ log_normal(0, 1)
latent x[J] ~ normal(0, scale)
infer x by meanfield
"""
    fitted = fit(write_model(text))
    assert_bound(fitted, 0, 0.1)
    assert fitted["scale"] == pytest.approx(np.exp(0.5), rel=0.05)


NEARLY_NORMAL = """
dist nearly_normal(centre): real {
    logpdf(v) = logpdf(normal(centre, 1), v) - 1e-9 * (v - centre)^4
    mean = centre
}
"""


@pytest.mark.parametrize("rows", [30, 500])
def test_values_that_trade_off_keep_their_correlation(rows: int) -> None:
    """On fixed draws, and by Adam after an approach."""
    rng = np.random.default_rng(6)
    w = rng.normal(size=(8, 1)) + 0.4 * rng.normal(size=(8, 3))
    y = w @ rng.normal(size=(3, rows)) + 0.5 * rng.normal(size=(8, rows))
    text = """
dim N, D, K
data w[D, K]: real
data y[D, N]: real
latent x[K, N] ~ nearly_normal(0)
observe y[d, n] ~ normal(sum(w[d, k] * x[k, n] for k in K), 0.5)
output total = sum(x)  # so that the columns are not separate problems
latent spare ~ nearly_normal(0)  # nor the groups of quadrature
"""
    fitted = sampled(NEARLY_NORMAL + text, w=w, y=y)
    assert "full-rank along K" in fitted.info["plan"]
    evidence = stats.multivariate_normal.logpdf(y.T, cov=w @ w.T + 0.25 * np.eye(8)).sum()
    assert_bound(fitted, evidence, 0.03 * rows, 0.5)
    covariance = np.linalg.inv(w.T @ w / 0.25 + np.eye(3))
    np.testing.assert_allclose(fitted["x"], covariance @ w.T @ y / 0.25, atol=0.1)
    np.testing.assert_allclose(fitted["x.sd"].mean(1), np.sqrt(np.diag(covariance)), rtol=0.08)


def test_a_chain_keeps_the_correlation_of_neighbours() -> None:
    text = """
dim T = 100
latent h[t in T] ~ nearly_normal(if t > 0 then 0.9 * h[t - 1] else 0)
"""
    fitted = fit(write_model(NEARLY_NORMAL + text))
    assert "sampled" in fitted.info["plan"]
    assert "as a chain" in fitted.info["plan"]
    assert_bound(fitted, 0, 0.5)
    assert fitted["h.sd"][50:].mean() == pytest.approx(1 / np.sqrt(1 - 0.81), rel=0.05)


def test_a_function_with_a_random_mean_at_its_distinct_inputs() -> None:
    rng = np.random.default_rng(1)
    t = np.repeat(np.linspace(0, 4, 6), 2)
    y = np.sin(t) + 0.3 * rng.normal(size=12)
    text = """
dim N
data t[N]: real
data y[N]: real
latent g ~ gp(rbf(1, 3))
latent f ~ gp(matern32(0.5, 1), mean=g)
observe y[n] ~ normal(f(t[n]), 0.3)
output between = f(1.9)
"""
    exact = fit(write_model(text), write_arrays(t=t, y=y))
    fitted = sampled(text + "infer f, g by fullrank", t=t, y=y)
    assert "6 distinct inputs" in fitted.info["plan"]
    assert_bound(fitted, exact.objective, 0.02)
    assert fitted["between"] == pytest.approx(exact["between"], abs=0.01)
    assert fitted["between.sd"] == pytest.approx(exact["between.sd"], rel=0.05)


def test_discrete_latents_that_share_a_term() -> None:
    sizes, y = np.array([[1.0, 2, 4], [4, -3, 1]]), np.array([[5.1, 4.9], [0.2, -0.1], [6.9, 2.2]])
    text = """
dim N, D, K
data w[D, K]: real
data y[N, D]: real
latent on[N, K] ~ bernoulli(0.3)
observe y[n, d] ~ normal(dot(w[d], on[n]), 1)
infer on by meanfield
"""
    states = np.array(list(itertools.product([0, 1], repeat=3)))
    joint = stats.norm.logpdf(y[:, None], states @ sizes.T).sum(2) + stats.bernoulli.logpmf(states, 0.3).sum(
        1
    )
    fitted = sampled(text, w=sizes, y=y)
    assert_bound(fitted, special.logsumexp(joint, 1).sum(), 0.5)
    np.testing.assert_allclose(fitted["on"], special.softmax(joint, 1) @ states, atol=0.12)


@pytest.mark.parametrize("method", ["", "infer total by meanfield"])
def test_counts_without_an_upper_end(method: str) -> None:
    seen = np.array([3, 11, 0])
    text = """
dim N
data seen[N]: count
latent total[N] ~ poisson(12)
observe seen[n] ~ binomial(total[n], 0.4)
"""
    fitted = fit(write_model(text + method), write_arrays(seen=seen))
    assert fitted.objective == pytest.approx(stats.poisson.logpmf(seen, 4.8).sum(), abs=0.05)
    np.testing.assert_allclose(fitted["total"], seen + 7.2, atol=0.15)


def test_a_prior_with_an_atom() -> None:
    y = np.array([0.1, 4.0, -1.8])
    text = """
dim N
data y[N]: real
latent x[N] ~ spike_slab(0.3, 2)
observe y[n] ~ student_t(30, x[n], 0.7)
infer x by meanfield
"""
    grid = np.linspace(-12, 12, 4001)
    slab = 0.3 * stats.norm.pdf(grid, 0, 2) * stats.t.pdf(y[:, None], 30, grid, 0.7)
    evidence = integrate.simpson(slab, x=grid) + 0.7 * stats.t.pdf(y, 30, 0, 0.7)
    fitted = sampled(text, y=y)
    assert_bound(fitted, np.log(evidence).sum(), 0.15)
    np.testing.assert_allclose(fitted["x"], integrate.simpson(slab * grid, x=grid) / evidence, atol=0.12)


def test_a_guide_that_holds_the_posterior() -> None:
    y = np.random.default_rng(2).normal(0, np.sqrt(2), 60)
    text = """
dim N
data y[N]: real
param slope: real = 0.1
param width: positive = 1
latent z[N] ~ normal(0, 1)
observe y[n] ~ normal(z[n], 1)
guide z[n] ~ normal(slope * y[n], width)
"""
    fitted = sampled(text, "--holdout", "N=40:60", y=y)
    each = stats.norm.logpdf(y, 0, np.sqrt(2))
    assert_bound(fitted, each[:40].sum(), 0.15, 0.1)
    assert fitted.info["holdout"]["value"] == pytest.approx(each[40:].sum(), abs=0.2)
    assert fitted["slope"] == pytest.approx(0.5, abs=0.02)
    assert fitted["width"] == pytest.approx(np.sqrt(0.5), abs=0.03)


@pytest.mark.parametrize(
    ("declarations", "mean"),
    [
        (
            "latent x[K, K] ~ wishart(60, 2 * identity(K)); param S[K, K]: covariance; "
            "guide x ~ wishart(50, S)",
            120 * np.eye(2),
        ),
        ("latent x[K, K] ~ lkj(15); guide x ~ lkj(2)", np.eye(2)),
        ("latent x[K] ~ rising(1); param first: real; guide x ~ centred(first)", [1, 4]),
        ("latent x[K] ~ rising(1); guide x ~ rising(5)", [1, 4]),
    ],
)
def test_guides_on_ordered_values_and_matrices(declarations: str, mean: Array) -> None:
    """With no data the evidence is 1, and the posterior is the prior."""
    text = """
dim K = 2
dist rising(first): ordered {
    logpdf(v[I]) = logpdf(normal(first, 1), v[0]) + logpdf(gamma(30, 10), v[1] - v[0])
}
dist centred(first): ordered {
    logpdf(v[I]) = logpdf(rising(first), v)
    mean = [first + 3 * k for k in K]
}
"""
    fitted = fit(write_model(text + declarations.replace("; ", "\n")))
    assert_bound(fitted, 0, 0.1)
    np.testing.assert_allclose(fitted["x"], mean, atol=0.04 * np.max(mean))


def test_factorisation_recovers_its_rates_on_any_threads() -> None:
    rng = np.random.default_rng(3)
    rate = rng.gamma(1, 1, (120, 2)) @ rng.gamma(0.5, 20, (2, 30))
    data = write_arrays(Y=rng.poisson(rate))
    one, two = (fit("nmf", data, "--threads", threads, K=2) for threads in (1, 2))
    assert np.mean((one["rate"] - rate) ** 2 / rate) < 0.15  # the counts themselves give 1
    assert one.objective == two.objective
    np.testing.assert_array_equal(one["rate"], two["rate"])
    again = fit("nmf", data, "--init", one.path, "--steps", 1, K=2)
    assert again.objective == pytest.approx(one.objective, abs=3)


def test_horseshoe_ignores_units_and_outliers() -> None:
    rng = np.random.default_rng(4)
    x, slopes = rng.normal(size=(80, 12)), np.r_[2, -1, np.zeros(10)]
    y = 3 + x @ slopes + 0.3 * rng.normal(size=80)
    y[:3] += 20
    plain, scaled = (fit("horseshoe", write_arrays(X=x * a, y=y * b)) for a, b in ((1, 1), (1e-3, 1e4)))
    np.testing.assert_allclose(plain["slope"], slopes, atol=0.12)
    np.testing.assert_allclose(scaled["slope"] / 1e7, plain["slope"], atol=0.02)
    assert scaled.objective + 80 * np.log(1e4) == pytest.approx(plain.objective, abs=0.3)


def test_poisson_gplvm_finds_a_hidden_line() -> None:
    rng = np.random.default_rng(5)
    hidden = rng.normal(size=80)
    rate = np.exp(0.5 + 2.5 * np.exp(-0.5 * (hidden[:, None] - np.linspace(-2, 2, 12)) ** 2))
    fitted = fit("poisson_gplvm", write_arrays(Y=rng.poisson(rate)), "--steps", 600, Q=1)
    assert abs(stats.spearmanr(hidden, fitted["x"][:, 0])[0]) > 0.97
    assert np.mean((fitted["rate"] - rate) ** 2 / rate) < 0.3


def test_explain_and_a_method_that_cannot_serve() -> None:
    (unknown,) = run_json("explain", write_model(REGRESSION + "infer b by meanfield"))["unknowns"]
    assert (unknown["rule"], unknown["exact"]) == ("sampled, mean-field", False)
    heavy = write_model(REGRESSION.replace("normal(0, 20)", "laplace(0, 20)") + "infer b by exact")
    assert "the model asks for `exact`" in error_of("explain", heavy)
