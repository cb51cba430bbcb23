"""Tables in long form, and tables with empty rows, against dense algebra."""

import numpy as np
import pytest
from dense import log_density, posterior
from harness import ROOT, Array, fit, predict, run, score, write_arrays, write_model
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

RNG = np.random.default_rng(0)
LOADING, OFFSET, NOISE = RNG.normal(size=(5, 2)), RNG.normal(size=5), RNG.uniform(0.3, 1, 5)
COVARIANCE = LOADING @ LOADING.T + np.diag(NOISE**2)
TABLE = RNG.multivariate_normal(OFFSET, COVARIANCE, 40)
TWINS = ROOT / "tests/bench/survey/twins"

LONG = """
dim Cell, N, Family
dim D = 5
dim Q = 2
data y[Cell]: real
data row[Cell]: N
data column[Cell]: D
data family[Cell]: Family
data dose[Cell]: real
data age[Cell]: real
param loading[D, Q]: real
param offset[D]: real
param noise[D]: positive
param lift[Family]: real
latent x[N, Q] ~ normal(0, 1)
let known = lift[family] + dose + age
observe y[c] ~ normal(known[c] + offset[column[c]] + dot(loading[column[c]], x[row[c]]), noise[column[c]])
output signal[c in Cell] = dot(loading[column[c]], x[row[c]])
"""


def row_posterior(columns: Array, residuals: Array) -> tuple[float, Array, Array]:
    """The log density of one row's cells, in which a column may repeat, and the moments of its scores."""
    covariance = LOADING[columns] @ LOADING[columns].T + np.diag(NOISE[columns] ** 2)
    return log_density(covariance, residuals), *posterior(covariance, residuals, LOADING[columns].T, 1)


@pytest.mark.parametrize("cells", [200, 120, 260], ids=["whole", "gaps", "repeats"])
def test_long_form_in_any_order(cells: int) -> None:
    rng = np.random.default_rng(1)
    chosen = np.r_[np.arange(0, 200, 5), rng.permutation(np.flatnonzero(np.arange(200) % 5)), np.arange(60)][
        :cells
    ]
    row, column = np.divmod(chosen, 5)
    dose, age, lift = rng.normal(size=cells), rng.normal(size=40)[row], rng.normal(size=10)
    y = TABLE[row, column] + dose + age + lift[row // 4]
    y[50] = np.nan
    data = write_arrays(y=y, row=row, column=column, family=row // 4, dose=dose, age=age)
    got = fit(write_model(LONG), data, loading=LOADING, offset=OFFSET, noise=NOISE, lift=lift)
    total = 0.0
    for n in range(40):
        columns = column[(row == n) & ~np.isnan(y)]
        density, mean, sd = row_posterior(columns, (TABLE[n] - OFFSET)[columns])
        assert_allclose([got["x"][n], got["x.sd"][n]], [mean, sd], atol=1e-8)
        total += density
        cross = LOADING[column[row == n]] @ LOADING[columns].T
        covariance = LOADING[columns] @ LOADING[columns].T + np.diag(NOISE[columns] ** 2)
        prior = np.sum(LOADING[column[row == n]] ** 2, axis=1)
        want = posterior(covariance, (TABLE[n] - OFFSET)[columns], cross, prior)
        assert_allclose([got["signal"][row == n], got["signal.sd"][row == n]], want, atol=1e-8)
    assert got.objective == pytest.approx(total, abs=1e-7)


def test_a_long_table_fits_and_scores_as_the_wide_one() -> None:
    row, column = np.indices(TABLE.shape).reshape(2, -1)
    long = [
        write_arrays(Y=TABLE.ravel()[part], row=row[part], column=column[part]) for part in np.s_[:150, 150:]
    ]
    wide = [write_arrays(Y=TABLE[part]) for part in np.s_[:30, 30:]]
    got, want = fit(TWINS / "bayesian_pca.tacit", long[0], Q=2), fit("bayesian_pca", wide[0], Q=2)
    assert got.objective == pytest.approx(want.objective, abs=1e-3)
    assert score(got, long[1]) == pytest.approx(score(want, wide[1]), abs=1e-2)
    assert want["scale"].max() > 0.3


def test_shuffled_rows_of_shared_paths_fit_as_their_table() -> None:
    rng = np.random.default_rng(3)
    time = np.arange(200.0)
    counts = rng.poisson(np.exp(np.outer(rng.normal(size=8), np.sin(time / 9))))
    neuron, column = np.divmod(
        np.r_[np.arange(0, 1600, 200), rng.permutation(np.flatnonzero(np.arange(1600) % 200))], 200
    )
    text = (ROOT / "models/bayesian_gpfa.tacit").read_text().split("output")[0]
    model = write_model(
        text.replace("Y[Neuron, Bin]", "Y[Bin]")
        + """
        data neuron[Bin]: Neuron
        let log_rate[t in Bin] = offset[neuron[t]] + sum(C[neuron[t], d] * x[d](time[t]) for d in D)
        observe Y[t] ~ neg_binomial(exp(log_rate[t]), dispersion[neuron[t]])
        """
    )
    got = fit(model, write_arrays(Y=counts[neuron, column], time=time[column], neuron=neuron), D=2)
    want = fit("bayesian_gpfa", write_arrays(Y=counts, time=time), D=2)
    assert got.info["plan"] == want.info["plan"]
    assert got.objective == pytest.approx(want.objective, abs=0.05)


def test_the_gaps_of_many_new_rows_are_predicted() -> None:
    got = fit("factor_analysis", write_arrays(Y=TABLE), loading=LOADING, offset=OFFSET, noise=NOISE)
    y = np.random.default_rng(4).multivariate_normal(OFFSET, COVARIANCE, 30_000)
    y[:, 0] = np.nan
    new = predict(got, write_arrays(Y=y))
    weights = np.linalg.solve(COVARIANCE[1:, 1:], COVARIANCE[1:, 0])
    assert_allclose(new["Y"][:, 0], OFFSET[0] + (y - OFFSET)[:, 1:] @ weights, atol=1e-8)
    assert_allclose(new["Y.sd"][:, 0], np.sqrt(COVARIANCE[0, 0] - weights @ COVARIANCE[1:, 0]), atol=1e-8)


def test_empty_rows_keep_their_prior_and_share_one_matrix() -> None:
    y = TABLE.copy()
    y[[0, 7, 39]] = np.nan
    settings = {"loading": LOADING, "offset": OFFSET, "noise": NOISE}
    got = fit("factor_analysis", write_arrays(Y=y), "--holdout", "N=10:20", **settings)
    seen = ~np.isnan(y[:, 0]) & (np.arange(40) // 10 != 1)
    rows = [row_posterior(np.arange(5), cells - OFFSET) for cells in TABLE]
    assert got.objective == pytest.approx(sum(rows[n][0] for n in np.flatnonzero(seen)), abs=1e-7)
    assert_allclose(got["x"], np.where(seen[:, None], [row[1] for row in rows], 0), atol=1e-8)
    assert_allclose(got["x.sd"], np.where(seen[:, None], [row[2] for row in rows], 1), atol=1e-8)
    new = predict(got, write_arrays(Y=np.full((2, 5), np.nan)))
    assert_allclose([new["Y"][1], new["Y.sd"][1]], [OFFSET, np.sqrt(np.diag(COVARIANCE))], atol=1e-8)
    listing = run(
        "explain", ROOT / "models/factor_analysis.tacit", write_arrays(Y=y), "--emit", "loops"
    ).stdout
    assert "[storage, lane] = sparse_factor(" in listing


def test_a_discrete_latent_for_each_of_many_rows_beside_an_effect_for_each_group() -> None:
    rng = np.random.default_rng(2)
    site, x = np.arange(900) // 30, rng.normal(size=900)
    y = rng.poisson(np.exp(rng.normal(0.5, 0.5, 30)[site] + 0.3 * x)) * (rng.random(900) > 0.3)
    settings = {"zero": 0.3, "intercept": 0.5, "slope": 0.3, "spread": 0.5}
    got = fit(TWINS / "zero_inflated.tacit", write_arrays(y=y, x=x, site=site), **settings)
    levels = np.linspace(-4, 4, 401)[:, None]
    rate = np.exp(0.5 + 0.3 * x + levels)
    each = np.where(y > 0, y * np.log(rate) - rate, np.log(0.3 + 0.7 * np.exp(-rate)))
    weights = softmax(each.reshape(-1, 30, 30).sum(2) - 2 * levels**2, 0)[:, site]
    want = np.where(y > 0, 1, (weights * expit(np.log(0.7 / 0.3) - rate)).sum(0))
    assert_allclose(got["present"], want, atol=1e-6)


def test_a_constant_level_and_a_twin_are_named() -> None:
    model = write_model("""dim Cell, Probe
        data y[Cell]: real
        data probe[Cell]: Probe
        param level[Probe]: real
        observe y[c] ~ normal(level[probe[c]], 1)""")
    table = np.c_[TABLE[:, :2], np.full(len(TABLE), 5), TABLE[:, 0]]
    probe = np.r_[np.tile(["a", "b", "flat", "twin"], len(table)), ["short"] * 15]
    said = fit(model, write_arrays(y=np.r_[table.ravel(), np.ones(15)], probe=probe)).info["warnings"]
    assert len(said) == 2
    assert "`y` never varies at Probe = flat;" in said[0]
    assert "`y` is a copy at Probe = twin (as at a);" in said[1]
