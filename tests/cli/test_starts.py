"""In any units, the default start leads to the optimum that a start at the truth does."""

import numpy as np
import pytest
from harness import MODELS, Array, error_of, fit, set_flags, write_arrays, write_model
from numpy.typing import ArrayLike

RNG = np.random.default_rng(0)
YEAR, NOISE = np.sort(RNG.uniform(1900, 2000, 300)), RNG.normal(size=300)
GROUP = np.arange(300) % 30
EFFECT = RNG.normal(size=30)[GROUP]
LOG_RATE = 0.02 * YEAR + 0.5 * EFFECT

LEVELS = "latent v[Group] ~ normal(0, {})\n"
COUNTS = "param a: real\nparam b: real\nparam s: positive\n" + LEVELS.format("s")
RATE = "exp(a + b * year[i] + v[group[i]])"

CASES: dict[str, tuple[str, Array, dict[str, ArrayLike]]] = {
    "growth": (
        """param top: real
        param rate: real
        param onset: real
        param s: positive
        observe y[i] ~ normal(top / (1 + exp(-rate * (year[i] - onset))), s)""",
        3e5 / (1 + np.exp(-0.1 * (YEAR - 1960))) + 5e3 * NOISE,
        {"top": 3e5, "rate": 0.1, "onset": 1960, "s": 5e3},
    ),
    "peak": (
        """param height: real
        param centre: real
        param width: positive
        param s: positive
        observe y[i] ~ normal(height * exp(-((year[i] - centre) / width)^2), s)""",
        900 * np.exp(-(((YEAR - 1970) / 4) ** 2)) + 30 * NOISE,
        {"height": 900, "centre": 1970, "width": 4, "s": 30},
    ),
    "unsigned": (
        "param p: real\nparam q: real\n"
        + LEVELS.format("p^2")
        + "observe y[i] ~ normal(v[group[i]], abs(q))",
        900 * EFFECT + 300 * NOISE,
        {"p": 30, "q": 300},
    ),
    "bounded": (
        """param v: interval(0, 1e7)
        param length: positive ~ uniform(0.1, 1e4)
        param s: interval(0, 1e4)
        latent f ~ gp(rbf(v, length))
        observe y[i] ~ normal(f(year[i]), s)""",
        300 * (np.sin(YEAR) + np.sin(YEAR / 16) + 0.3 * NOISE),
        {"v": 9e4, "length": 2, "s": 90},
    ),
    "floored": (
        "param m: real\nparam s: positive\nobserve y[i] ~ normal(m, 1 + s)",
        1e7 * (3 + NOISE),
        {"m": 3e7, "s": 1e7},
    ),
    "periodic": (
        """param v: positive
        param period: positive
        param s: positive
        latent f ~ gp(periodic(v, 1, period))
        observe y[i] ~ normal(f(year[i]), s)""",
        300 * (np.exp(np.sin(2 * np.pi * YEAR / 7.3)) + 0.3 * NOISE),
        {"v": 1e5, "period": 7.3, "s": 90},
    ),
    "wave": (
        """param height: real
        param rate: real
        param phase: real
        param s: positive
        observe y[i] ~ normal(height * sin(rate * (year[i] - 1950) + phase), s)""",
        5 * np.sin(1.7 * (YEAR - 1950) + 1) + NOISE,
        {"height": 5, "rate": 1.7, "s": 1},
    ),
    "two_waves": (
        """dim W = 2
        param a[W]: real
        param b[W]: real
        param period[W]: positive
        param level: real
        param slope: real
        param s: positive
        let angle[i in N, w in W] = 2 * pi * year[i] / period[w]
        observe y[i] ~ normal(level + slope * year[i] + dot(a, sin(angle[i])) + dot(b, cos(angle[i])), s)""",
        YEAR + 5 * np.sin(2 * np.pi * YEAR / 3.1) + 3 * np.cos(2 * np.pi * YEAR / 1.4) + NOISE,
        {"period": [3.1, 1.4], "slope": 1, "s": 1},
    ),
    "millions": (
        f"{COUNTS}observe y[i] ~ poisson({RATE})",
        RNG.poisson(np.exp(LOG_RATE - 25)),
        {"a": -25, "b": 0.02, "s": 0.5},
    ),
    "overdispersed": (
        f"{COUNTS}param d: positive\nobserve y[i] ~ neg_binomial({RATE}, d)",
        RNG.poisson(RNG.gamma(2, np.exp(LOG_RATE - 27) / 2)),
        {"a": -27, "b": 0.02, "s": 0.5, "d": 2},
    ),
}


def header(y: Array) -> str:
    kind = "count" if y.dtype.kind == "i" else "real"
    return f"dim N, Group\ndata year[N]: real\ndata group[N]: Group\ndata y[N]: {kind}\n"


@pytest.mark.parametrize("name", CASES)
def test_the_default_start_is_as_good_as_the_truth(name: str) -> None:
    text, y, truth = CASES[name]
    model, data = write_model(header(y) + text), write_arrays(year=YEAR, group=GROUP, y=y)
    starts = [flag.replace("--set", "--init") for flag in set_flags(truth)]
    got = fit(model, data)
    assert got.objective == pytest.approx(fit(model, data, *starts).objective, abs=0.02)
    for key, value in truth.items():
        assert np.abs(got[key]) == pytest.approx(np.abs(value), rel=0.7)


def test_each_separate_problem_finds_its_own_period() -> None:
    model = write_model(
        """dim N, Star
        data year[N]: real
        data star[N]: Star
        data y[N]: real
        param period[Star]: positive
        param v[Star]: positive
        latent f[k in Star] ~ gp(cosine(v[k], period[k]))
        observe y[i] ~ normal(f[star[i]](year[i]), 0.3)"""
    )
    star, periods = GROUP % 3, np.array([2.9, 7.7, 13])
    y = np.sin(2 * np.pi * YEAR / periods[star]) + 0.3 * NOISE
    assert fit(model, write_arrays(year=YEAR, star=star, y=y))["period"] == pytest.approx(periods, rel=0.02)


def test_a_discrete_param_may_enter_a_wave() -> None:
    model = write_model(
        """dim N
        data year[N]: real
        data y[N]: real
        param late: binary
        param rate: positive = 0.01
        observe y[i] ~ normal(sin(rate * (year[i] - 1900) + 2 * late), 0.1)"""
    )
    y = np.sin(0.01 * (YEAR - 1900) + 2) + 0.1 * NOISE
    free = write_model(model.read_text().replace(" = 0.01", ""))
    data = write_arrays(year=YEAR, y=y)
    assert fit(free, data).objective == pytest.approx(fit(model, data).objective, abs=0.02)


def test_a_net_trains_alike_in_any_large_units() -> None:
    table = np.column_stack([np.sin(k * NOISE) for k in (0.5, 1, 1.5)]) + 0.1 * EFFECT[:, None]
    near, far = (
        fit("vae", write_arrays(Y=size * (table + shift)), "--steps=100")
        for size, shift in [(1e2, 0), (1e4, 10)]
    )
    assert far["noise"] == pytest.approx(100 * near["noise"], rel=0.02)
    assert far["noise"] < 1e4 * table.std(0).mean()
    resumed = fit("vae", write_arrays(Y=1e4 * (table + 10)), "--steps=1", "--init", far.path)
    assert resumed.objective == pytest.approx(far.objective, abs=60)


def test_a_loosely_bounded_param_stops_at_its_bound() -> None:
    model = write_model("dim N\ndata y[N]: real\nparam s: interval(1, 100)\nobserve y[i] ~ normal(0, s)")
    for size, bound in [(1e-3, 1), (1e9, 100)]:
        got = fit(model, write_arrays(y=size * NOISE))
        assert 1 <= got["s"] <= 100
        assert got["s"] == pytest.approx(bound)
        assert got.info["warnings"] == ["s is at an end of its range"]


def test_data_that_overflow_their_principal_components_are_refused() -> None:
    y = NOISE.reshape(30, 10).copy()
    y[:2, 0] = 1.7e308
    assert "too large" in error_of("fit", MODELS / "bayesian_pca.tacit", write_arrays(Y=y), status=3)
