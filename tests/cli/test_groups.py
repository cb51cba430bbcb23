"""A few latent values for each group, by adaptive quadrature, against dense grids and SciPy's quadrature."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from harness import (
    Array,
    Fit,
    fit,
    given_params,
    predict,
    run,
    run_json,
    score,
    simulate,
    write_arrays,
    write_model,
)
from numpy.testing import assert_allclose
from scipy import integrate, sparse, special, stats

LONG = "dim N, G\ndata x[N]: real\ndata g[N]: G\nparam a: real\nparam b: real\n"
INTERCEPTS = LONG + "data y[N]: binary\nparam tau: positive\nlatent u[G] ~ normal(0, tau)\n"
INTERCEPTS += "observe y[i] ~ bernoulli(sigmoid(a + b * x[i] + u[g[i]]))\n"
COUNTS = LONG + "data y[N]: count\nparam tau: positive\n"
TABLE = "dim P, J\nparam a[J]: positive\n"
Z = np.linspace(-9, 9, 901)


def rows(groups: int, seed: int = 0) -> tuple[Array, Array, np.random.Generator]:
    """Groups of 1 to 200 rows, most of them small. Each has one row in turn, and the rest are in no order."""
    random = np.random.default_rng(seed)
    sizes = np.r_[200, 1, random.geometric(0.2, groups - 2)]
    g = np.r_[np.arange(groups), random.permutation(np.repeat(np.arange(groups), sizes - 1))]
    return g, random.normal(size=len(g)), random


def binary_data(groups: int = 60, tau: float = 2.5) -> dict[str, Array]:
    g, x, random = rows(groups)
    chance = special.expit(-1 + x + tau * random.normal(size=groups)[g])
    return {"g": g, "x": x, "y": 1 * (random.uniform(size=len(g)) < chance)}


@dataclass(frozen=True)
class Grid:
    """The groups' posteriors on a dense grid."""

    evidence: float
    weights: Array  # [groups, points]

    def moments(self, values: Array) -> tuple[Array, Array]:
        mean = (self.weights * values).sum(1)
        return mean, np.sqrt((self.weights * (values - mean[:, None]) ** 2).sum(1))


def on_grid(g: Array, cells: Array, prior: Array) -> Grid:
    """From the log likelihood of each row at each point, and the log of each point's prior mass."""
    table = sparse.csr_array((np.ones(len(g)), (g, np.arange(len(g))))) @ cells + prior
    return Grid(float(special.logsumexp(table, 1).sum()), special.softmax(table, 1))


def normal_masses(z: Array) -> Array:
    return np.asarray(special.log_softmax(-(z**2) / 2))


def bernoulli(y: Array, eta: Array) -> Array:
    return np.asarray(y[:, None] * eta - np.logaddexp(0, eta))


def intercept_grid(data: dict[str, Array], a: float, b: float, tau: float) -> Grid:
    eta = (a + b * data["x"])[:, None] + tau * Z
    return on_grid(data["g"], bernoulli(data["y"], eta), normal_masses(Z))


def grid_of(got: Fit, data: dict[str, Array]) -> Grid:
    return intercept_grid(data, float(got["a"]), float(got["b"]), float(got["tau"]))


def assert_summit(got: Fit, evidence: Callable[[Array], float], point: Array, nats: float = 0.02) -> Array:
    """The objective is the evidence, which a Newton step would hardly raise. Returns the standard errors."""
    assert got.info["objective"]["kind"] == "log_likelihood"
    assert got.objective == pytest.approx(evidence(point), abs=nats)
    steps = 1e-3 * np.eye(len(point))
    ahead, behind = (np.array([evidence(point + side * step) for step in steps]) for side in (1, -1))
    bend = np.diag(2 * evidence(point) - ahead - behind)
    for i, j in zip(*np.tril_indices(len(point), -1), strict=True):
        both = evidence(point + steps[i] + steps[j])
        bend[i, j] = bend[j, i] = ahead[i] + ahead[j] - both - evidence(point)
    slope = (ahead - behind) / 2
    assert 0 <= slope @ np.linalg.solve(bend, slope) / 2 < nats / 4
    return np.asarray(1e-3 * np.sqrt(np.diag(np.linalg.inv(bend))))


def test_binary_intercepts_get_the_true_maximum_likelihood() -> None:
    data = binary_data()
    got = fit(write_model(INTERCEPTS), write_arrays(**data))
    assert "u by adaptive quadrature" in got.info["plan"]
    point = np.array([got["a"], got["b"], got["tau"]])
    errors = assert_summit(got, lambda p: intercept_grid(data, *p).evidence, point)
    assert_allclose([got["a.se"], got["b.se"], got["tau.se"]], errors, rtol=0.02)

    def joint(u: float, group: int, power: int) -> float:
        own = data["g"] == group
        logs = bernoulli(data["y"][own], (point[0] + point[1] * data["x"][own] + u)[:, None])
        return float(u**power * np.exp(logs.sum() - (u / point[2]) ** 2 / 2))

    got = given_params(got)
    for group in range(5):
        mass, first, second = (
            integrate.quad(joint, -30, 30, (group, power), points=[got["u"][group]], epsabs=0)[0]
            for power in range(3)
        )
        assert got["u"][group] == pytest.approx(first / mass, abs=2e-3)
        assert got["u.sd"][group] == pytest.approx(np.sqrt(second / mass - (first / mass) ** 2), rel=3e-3)


@pytest.mark.parametrize("size", [2, 3])
def test_correlated_slopes(size: int) -> None:
    g, _, random = rows(25)
    design = np.c_[np.ones(len(g)), random.normal(size=(len(g), size - 1))]
    covariance = np.array([[2, 0.6, 0.2], [0.6, 1, -0.3], [0.2, -0.3, 0.5]])[:size, :size]
    effects = random.multivariate_normal(np.zeros(size), covariance, 25)
    y = 1 * (random.uniform(size=len(g)) < special.expit((design * effects[g]).sum(1)))
    kept = (g > 0) | (np.cumsum(g == 0) <= 20)  # a coarse grid cannot resolve more
    g, design, y = g[kept], design[kept], y[kept]
    model = "dim N, G, E\ndata y[N]: binary\ndata X[N, E]: real\ndata g[N]: G\nparam a: real\n"
    model += "param S[E, E]: covariance\nlatent u[G, E] ~ multi_normal(0, S)\n"
    model += "observe y[i] ~ bernoulli(sigmoid(a + dot(X[i], u[g[i]])))\noutput sum_of[k in G] = sum(u[k])\n"
    got = fit(write_model(model), write_arrays(g=g, X=design, y=y), a=0.3, S=covariance)
    z = np.stack(np.meshgrid(*[np.linspace(-5.5, 5.5, 33)] * size)).reshape(size, -1)
    u = np.linalg.cholesky(covariance) @ z
    grid = on_grid(g, bernoulli(y, 0.3 + design @ u), special.log_softmax(-(z**2).sum(0) / 2))
    assert got.objective == pytest.approx(grid.evidence, abs=5e-3)
    assert_allclose([got["u"][:, -1], got["u.sd"][:, -1]], grid.moments(u[-1]), atol=3e-3)
    assert_allclose([got["sum_of"], got["sum_of.sd"]], grid.moments(u.sum(0)), atol=3e-3)


WIDE = 3 * np.sinh(np.linspace(-5, 3, 1601))
# The prior, the rate, the points of a grid, the prior's law, and the factor by which an effect scales the rate.
PRIORS = {
    "student_t": ("student_t(4, 0, tau)", "exp(u[g[i]])", WIDE, lambda tau: stats.t(4, 0, tau), np.exp(WIDE)),
    "laplace": ("laplace(0, tau)", "exp(u[g[i]])", WIDE, lambda tau: stats.laplace(0, tau), np.exp(WIDE)),
    "weibull": ("weibull(1, tau)", "u[g[i]]", np.exp(2 * Z), stats.weibull_min, np.exp(2 * Z)),
    "beta": (
        "beta(tau, 2)",
        "u[g[i]]",
        special.expit(2 * Z),
        lambda tau: stats.beta(tau, 2),
        special.expit(2 * Z),
    ),
}


@pytest.mark.parametrize("name", PRIORS)
def test_priors_that_are_not_normal(name: str) -> None:
    prior, rate, points, law, factors = PRIORS[name]
    g, x, random = rows(40)
    effects = law(1).rvs(40, random_state=random)
    y = random.poisson(np.exp(0.5 * x) * np.interp(effects, points, factors)[g])
    model = COUNTS + f"latent u[G] ~ {prior}\nobserve y[i] ~ poisson({rate} * exp(a + b * x[i]))\n"
    got = fit(write_model(model), write_arrays(g=g, x=x, y=y), a=0)
    assert "u by adaptive quadrature" in got.info["plan"]

    def grid(p: Array) -> Grid:
        mean = np.exp(p[0] * x)[:, None] * factors
        cells = y[:, None] * np.log(mean) - mean - special.gammaln(y + 1)[:, None]
        return on_grid(g, cells, law(p[1]).logpdf(points) + np.log(np.gradient(points)))

    point = np.array([got["b"], got["tau"]])
    assert_summit(got, lambda p: grid(p).evidence, point)
    assert_allclose([got["u"], given_params(got)["u.sd"]], grid(point).moments(points), atol=0.01, rtol=0.05 * (name == "student_t"))


def test_a_nonlinear_model_whose_posteriors_are_far_narrower_than_its_prior() -> None:
    random = np.random.default_rng(1)
    t, size, rate = np.arange(1.0, 7), 5 * np.exp(0.5 * random.normal(size=12)), random.normal(-1, 0.4, 12)
    y = size[:, None] * np.exp(-np.exp(rate)[:, None] * t) + 0.01 * random.normal(size=(12, 6))
    model = "dim G, T\ndata t[T]: real\ndata y[G, T]: real\nparam m: real\nparam noise: positive\n"
    model += "latent size[G] ~ log_normal(log(5), 0.5)\nlatent rate[G] ~ normal(m, 0.4)\n"
    model += "observe y[g, j] ~ normal(size[g] * exp(-exp(rate[g]) * t[j]), noise)\n"
    got = fit(write_model(model), write_arrays(t=t, y=y))
    assert "size, rate by adaptive quadrature" in got.info["plan"]
    z = np.stack(np.meshgrid(*[np.linspace(-7, 7, 61)] * 2)).reshape(2, 1, -1)
    sizes = got["size"][:, None] + got["size.sd"][:, None] * z[0]
    rates = got["rate"][:, None] + got["rate.sd"][:, None] * z[1]
    curves = sizes[..., None] * np.exp(-np.exp(rates)[..., None] * t)
    volume = np.log(got["size.sd"] * got["rate.sd"] * (14 / 60) ** 2).sum()

    def evidence(p: Array) -> float:
        logs = stats.norm.logpdf(y[:, None], curves, np.exp(p[1])).sum(2) + stats.norm.logpdf(rates, p[0], 0.4)
        return float(special.logsumexp(logs + stats.lognorm.logpdf(sizes, 0.5, 0, 5), 1).sum() + volume)

    assert_summit(got, evidence, np.array([got["m"], np.log(got["noise"])]))


def test_a_spread_of_zero_gives_the_plain_regression() -> None:
    g, x = np.repeat(np.arange(30), 4), np.tile([0.0, 0, 1, 1], 30)
    y = np.tile([0, 1, 0, 1, 0, 1, 1, 1], 15)  # the groups differ less than chance would have them
    got = fit(write_model(INTERCEPTS), write_arrays(g=g, x=x, y=y))
    assert got.objective == pytest.approx(60 * np.log(0.5) + 45 * np.log(0.75) + 15 * np.log(0.25), abs=0.01)
    assert got["tau"] < 0.05
    assert "tau would fall to 0" in " ".join(got.info["warnings"])


def test_test_items_with_gaps_share_their_nodes_in_either_form() -> None:
    random = np.random.default_rng(2)
    eta = random.normal(size=(300, 1)) * random.uniform(1, 2, 5) + random.normal(size=5)
    y = np.where(random.uniform(size=eta.shape) < 0.2, np.nan, random.uniform(size=eta.shape) < special.expit(eta))
    model = TABLE + "param d[J]: real\nlatent theta[P] ~ normal(0, 1)\n"
    wide = "data Y[P, J]: binary\nobserve Y[p, j] ~ bernoulli(sigmoid(a[j] * theta[p] + d[j]))\n"
    got = fit(write_model(model + wide), write_arrays(Y=y))
    assert "theta by quadrature on shared nodes" in got.info["plan"]

    def grid(p: Array) -> Grid:
        eta = p[:5, None] * Z[::6] + p[5:, None]
        table = (y == 1) @ special.log_expit(eta) + (y == 0) @ special.log_expit(-eta)
        return on_grid(np.arange(300), table, normal_masses(Z[::6]))

    point = np.r_[got["a"], got["d"]]
    errors = assert_summit(got, lambda p: grid(p).evidence, point)
    assert_allclose(np.r_[got["a.se"], got["d.se"]], errors, rtol=0.02)
    assert_allclose([got["theta"], given_params(got)["theta.sd"]], grid(point).moments(Z[::6]), atol=1e-3)
    p, j = np.nonzero(~np.isnan(y))
    long = "dim N\ndata y[N]: binary\ndata p[N]: P\ndata j[N]: J\n"
    long += "observe y[i] ~ bernoulli(sigmoid(a[j[i]] * theta[p[i]] + d[j[i]]))\n"
    twin = fit(write_model(model + long), write_arrays(p=p, j=j, y=y[p, j]))
    assert twin.info["plan"] == got.info["plan"]
    assert twin.objective == pytest.approx(got.objective, abs=5e-3)


def test_items_with_several_responses() -> None:
    random = np.random.default_rng(3)
    a, d, y = random.uniform(0.5, 1.5, 5), random.normal(size=(5, 4)), random.integers(4, size=(80, 5))
    model = TABLE + "dim K = 4\ndata Y[P, J]: K\nparam d[J, K]: real\nlatent theta[P] ~ normal(0.5, 2)\n"
    model += "observe Y[p, j] ~ categorical([exp(k * a[j] * theta[p] + d[j, k]) for k in K])\n"
    got = fit(write_model(model), write_arrays(Y=y), a=a, d=d)
    assert "shared nodes" in got.info["plan"]
    logs = special.log_softmax(np.multiply.outer(np.outer(a, range(4)), 0.5 + 2 * Z) + d[..., None], 1)
    grid = on_grid(np.arange(80), logs[np.arange(5), y].sum(1), normal_masses(Z))
    assert got.objective == pytest.approx(grid.evidence, abs=2e-3)
    assert_allclose([got["theta"], got["theta.sd"]], grid.moments(0.5 + 2 * Z), atol=1e-3)


def test_outputs() -> None:
    data = binary_data(12)
    outputs = "output chance[k in G] = sigmoid(a + u[k])\noutput apart[j in G, k in G] = u[j] - u[k]\n"
    outputs += "output centred[k in G] = u[k] - mean(u)\noutput overall = mean(sigmoid(a + u))\n"
    outputs += "output above[k in G] = u[k] > 0\noutput ahead = u[1] > u[2]\n"
    got = fit(write_model(INTERCEPTS + outputs), write_arrays(**data), a=-1, b=1, tau=2.5)
    grid = grid_of(got, data)
    mean, sd = grid.moments(2.5 * Z)
    chance, spread = grid.moments(special.expit(2.5 * Z - 1))
    assert_allclose([got["chance"], got["chance.sd"]], [chance, spread], atol=1e-4)
    assert_allclose([got["overall"], got["overall.sd"]], [chance.mean(), np.hypot.reduce(spread) / 12], atol=1e-4)
    assert_allclose(got["apart"], mean[:, None] - mean, atol=2e-3)
    assert_allclose(got["apart.sd"], np.hypot(sd[:, None], sd) * (1 - np.eye(12)), atol=2e-3)
    assert_allclose(got["centred.sd"], np.sqrt((np.eye(12) - 1 / 12) ** 2 @ sd**2), atol=2e-3)
    assert_allclose(got["above"], grid.weights @ ((np.sign(Z) + 1) / 2), atol=0.04)
    assert got["ahead"] == pytest.approx(grid.weights[1] @ np.cumsum(grid.weights[2]), abs=0.03)


def test_predictions_and_scores_for_old_and_new_groups() -> None:
    data = binary_data(20)
    got = fit(write_model(INTERCEPTS), write_arrays(**data))
    new = {"g": np.array([0, 1, 5, 20, 20]), "x": np.array([0.5, -1, 2, 0, 1]), "y": np.array([1, 0, 1, 1, 1])}
    weights = np.r_[grid_of(got, data).weights, np.exp(normal_masses(Z))[None]][new["g"]]
    chance = (weights * special.expit((got["a"] + got["b"] * new["x"])[:, None] + got["tau"] * Z)).sum(1)
    assert_allclose(predict(got, write_arrays(g=new["g"], x=new["x"]))["y"], chance, atol=1e-3)
    both = {name: np.r_[data[name], new[name]] for name in data}
    gain = grid_of(got, both).evidence - grid_of(got, data).evidence
    assert score(got, write_arrays(**new)) == pytest.approx(gain, abs=2e-3)

    path = write_arrays(**both)
    held = run_json("fit", write_model(INTERCEPTS), path, "--holdout", f"N={len(data['g'])}:", "-o", "held")
    assert held["objective"]["value"] == pytest.approx(got.objective, abs=5e-3)
    assert held["holdout"]["value"] == pytest.approx(gain, abs=0.02)


def test_draws_are_continuous_and_keep_the_skew() -> None:
    data = binary_data(12)
    got = fit(write_model(INTERCEPTS), write_arrays(**data), a=-1, b=1, tau=2.5)
    draws = simulate(got.path, "--posterior", "--draws=4000")["u"]
    assert len(np.unique(draws)) == draws.size
    for own, weights in zip(draws.T, grid_of(got, data).weights, strict=True):
        levels = np.interp(own, 2.5 * Z, np.cumsum(weights) - weights / 2)
        assert stats.kstest(levels, "uniform").statistic < 0.03
    assert abs(np.corrcoef(draws.T) - np.eye(12)).max() < 0.07


@pytest.mark.parametrize(
    ("latents", "predictor", "reason"),
    [
        ("latent v ~ normal(0, 1)", "exp(u[g[i]] + v)", "the latents are not all over one set of groups"),
        ("", "exp(u[g[i]] + u[0])", "one term reads several groups"),
        ("dim E = 3\nlatent v[G, E] ~ normal(0, 1)", "exp(u[g[i]] + sum(v[g[i]]))", "a group has more than 3 values"),
        ("", "20 + u[g[i]]", "a term has no density beyond some value of it"),
        ("infer u by meanfield", "exp(u[g[i]])", "the model asks for another method"),
    ],
)
def test_explain_gives_the_reason_for_a_refusal(latents: str, predictor: str, reason: str) -> None:
    model = f"{COUNTS}latent u[G] ~ normal(a + b, tau)\n{latents}\nobserve y[i] ~ poisson({predictor})\n"
    said = run("explain", write_model(model), write_arrays(**binary_data(20))).stdout
    assert f"adaptive quadrature: {reason}" in " ".join(said.split())
