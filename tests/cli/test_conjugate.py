"""Conjugate posteriors against the textbook's. For independent latents, the bound is the evidence."""

import numpy as np
import pytest
from harness import Array, error_of, fit, given_params, predict, run, run_json, write_arrays, write_model
from scipy import special, stats

RNG = np.random.default_rng(0)
GROUPS, EACH = 30, 8


def grouped(prior: str, kind: str, likelihood: str, *lines: str) -> str:
    """The param `tie` joins the groups into one problem."""
    head = f"dim G\ndim N\ndata y[G, N]: {kind}\nparam tie: positive\nlatent v[G] ~ {prior}\n"
    return head + f"observe y[g, n] ~ {likelihood}\n" + "".join(f"{line}\n" for line in lines)


def gamma_evidence(shape: float, rate: float, new_shape: Array | float, new_rate: Array | float) -> float:
    logs = special.gammaln(new_shape) - new_shape * np.log(new_rate)
    return float(np.sum(logs - special.gammaln(shape) + shape * np.log(rate)))


COUNTS = RNG.poisson(RNG.gamma(3, 2, (GROUPS, 1)), (GROUPS, EACH))
SPREAD = RNG.normal(size=(GROUPS, EACH)) * np.sqrt(1 / RNG.gamma(3, 2, (GROUPS, 1)))


@pytest.mark.parametrize(("prior", "shape"), [("gamma(3, tie)", 3), ("exponential(tie)", 1)])
def test_rates_behind_counts(prior: str, shape: float) -> None:
    model = write_model(grouped(prior, "count", "poisson(v[g])", "output logged[g in G] = log(v[g])"))
    got = fit(model, write_arrays(y=COUNTS))
    assert "conjugate" in got.info["plan"]
    shapes, rate = shape + COUNTS.sum(1), got["tie"] + EACH
    evidence = gamma_evidence(shape, float(got["tie"]), shapes, rate) - special.gammaln(COUNTS + 1).sum()
    assert got.objective == pytest.approx(evidence, abs=1e-3)
    assert got["tie"] == pytest.approx(shape / COUNTS.mean(), rel=1e-2)
    np.testing.assert_allclose(got["v"], shapes / rate, rtol=1e-3)
    got = given_params(got)
    np.testing.assert_allclose(got["v.sd"], np.sqrt(shapes) / rate, rtol=1e-3)
    np.testing.assert_allclose(got["logged"], special.digamma(shapes) - np.log(rate), atol=0.03)
    np.testing.assert_allclose(got["logged.sd"], np.sqrt(special.polygamma(1, shapes)), rtol=0.08)


@pytest.mark.parametrize(
    ("prior", "sd"),
    [
        ("gamma(3, tie)", "1 / sqrt(v[g])"),
        ("gamma(3, tie)", "v[g]^-0.5"),
        ("inverse_gamma(3, tie)", "sqrt(v[g])"),
    ],
)
def test_spreads_in_any_wording(prior: str, sd: str) -> None:
    got = fit(write_model(grouped(prior, "real", f"normal(0, {sd})")), write_arrays(y=SPREAD))
    shape, rates = 3 + EACH / 2, got["tie"] + (SPREAD**2).sum(1) / 2
    evidence = gamma_evidence(3, float(got["tie"]), shape, rates) - SPREAD.size * np.log(2 * np.pi) / 2
    assert got.objective == pytest.approx(evidence, abs=1e-3)
    mean = rates / (shape - 1) if prior.startswith("inverse") else shape / rates
    np.testing.assert_allclose(got["v"], mean, rtol=0.03)


def test_chances_and_new_groups() -> None:
    y = RNG.binomial(5, RNG.beta(2, 4, (GROUPS, 1)), (GROUPS, EACH))
    got = fit(write_model(grouped("beta(2, tie)", "count", "binomial(5, v[g])")), write_arrays(y=y))
    a, b = 2 + y.sum(1), got["tie"] + (5 - y).sum(1)
    evidence = (special.betaln(a, b) - special.betaln(2, got["tie"])).sum() + np.log(special.comb(5, y)).sum()
    assert got.objective == pytest.approx(evidence, abs=1e-3)
    np.testing.assert_allclose(given_params(got)["v.sd"], stats.beta(a, b).std(), rtol=1e-3)
    new = predict(got, write_arrays(y=y[:3, ::-1]))
    np.testing.assert_allclose(new["v"], (a / (a + b))[:3], rtol=1e-3)


def test_shares_of_words_and_their_draws() -> None:
    words = RNG.choice(6, 200, p=[0.4, 0.3, 0.2, 0.1, 0, 0])
    model = "dim N\ndim W = 6\ndata y[N]: W\nlatent p[W] ~ dirichlet(0.2)\nobserve y[i] ~ categorical(p)\n"
    got = fit(write_model(model), write_arrays(y=words))
    a = 0.2 + np.bincount(words, minlength=6)
    evidence = (
        (special.gammaln(a) - special.gammaln(0.2)).sum() - special.gammaln(a.sum()) + special.gammaln(1.2)
    )
    assert got.objective == pytest.approx(evidence, abs=1e-3)
    np.testing.assert_allclose(got["p"], a / a.sum(), rtol=1e-3)
    np.testing.assert_allclose(got["p.sd"], np.sqrt(stats.dirichlet(a).var()), rtol=1e-3)
    run("simulate", got.path, "--posterior", "-o", "drawn.npz")
    drawn = np.load("drawn.npz")["p"]
    assert drawn.sum() == pytest.approx(1)
    assert 0 < np.abs((drawn - got["p"]) / got["p.sd"])[:4].max() < 4


@pytest.mark.parametrize(("prior", "covariance"), [("inverse_wishart", "S"), ("wishart", "inverse(S)")])
def test_a_covariance(prior: str, covariance: str) -> None:
    y = RNG.normal(size=(60, 3)) @ RNG.normal(size=(3, 3))
    model = (
        f"dim N\ndim D\ndata y[N, D]: real\nlatent S[D, D] ~ {prior}(6, [i == j for i in D, j in D])\n"
        f"observe y[n] ~ multi_normal(0, {covariance})\n"
    )
    got = fit(write_model(model), write_arrays(y=y))
    scatter = np.eye(3) + y.T @ y
    evidence = special.multigammaln(33, 3) - special.multigammaln(3, 3) - 33 * np.linalg.slogdet(scatter)[1]
    assert got.objective == pytest.approx(evidence - 90 * np.log(np.pi), abs=1e-3)
    mean = scatter / (66 - 4) if prior == "inverse_wishart" else 66 * np.linalg.inv(scatter)
    np.testing.assert_allclose(got["S"], mean, atol=0.02 * np.abs(mean).max())


def test_a_family_of_the_users_own() -> None:
    """The square of a Nakagami value is gamma."""
    family = (
        "dist root_gamma(shape, rate): positive {\n"
        "    logpdf(v) = log(2) + (2 * shape - 1) * log(v) - rate * v^2 + shape * log(rate) - lgamma(shape)\n"
        "    draw = sqrt(exp(draw_log_gamma(shape)) / rate)\n"
        "    statistic(v) = 2 * log(v)\n"
        "    second_statistic(v) = -v^2\n"
        "    log_partition(a, b) = lgamma(a) - a * log(b)\n"
        "    conjugate(a, b) = root_gamma(a, b)\n"
        "}\n"
    )
    data = write_arrays(y=SPREAD)
    got = fit(write_model(family + grouped("root_gamma(3, tie)", "real", "normal(0, 1 / v[g])")), data)
    usual = fit(write_model(grouped("gamma(3, tie)", "real", "normal(0, 1 / sqrt(v[g]))")), data)
    assert "conjugate" in got.info["plan"]
    assert got.objective == pytest.approx(usual.objective, abs=1e-3)
    np.testing.assert_allclose(got["v"] ** 2 + got["v.sd"] ** 2, usual["v"], rtol=0.04)
    lacking = family.replace("    log_partition(a, b) = lgamma(a) - a * log(b)\n", "")
    assert "not complete" in error_of(
        "check", write_model(lacking + grouped("root_gamma(3, tie)", "real", "normal(0, 1 / v[g])"))
    )


def test_a_term_of_another_form_is_refused_with_its_reason() -> None:
    model = write_model(grouped("gamma(3, tie)", "count", "poisson(v[g] + 1)"))
    explained = run("explain", model, write_arrays(y=COUNTS)).stdout
    assert "not affine in its statistics" in explained
    assert "conjugate" not in run_json("explain", model, write_arrays(y=COUNTS))["plan"]


def test_sparse_topics_are_not_frozen_at_their_start() -> None:
    topics, shares = RNG.dirichlet(np.full(40, 0.1), 4), RNG.dirichlet(np.full(4, 0.2), 100)
    doc = np.repeat(np.arange(100), 60)
    word = (RNG.random((len(doc), 1)) > np.cumsum(shares[doc] @ topics, 1)).sum(1)
    model = write_model(
        "dim Token\ndim Doc\ndim Word = 40\ndim K = 4\ndata doc[Token]: Doc\ndata word[Token]: Word\n"
        "latent share[Doc, K] ~ dirichlet(0.1)\nlatent topic[K, Word] ~ dirichlet(0.01)\n"
        "latent z[i in Token] ~ categorical(share[doc[i]])\nobserve word[i] ~ categorical(topic[z[i]])\n"
    )
    got = fit(model, write_arrays(doc=doc, word=word))
    assert np.abs(got["topic"][:, None] - topics).sum(2).min(0).max() < 0.2
