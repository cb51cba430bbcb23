"""In any units, the default start leads to the optimum that a start at the truth does."""

import numpy as np
import pytest
from harness import Array, fit, set_flags, write_arrays, write_model

RNG = np.random.default_rng(0)
YEAR, NOISE = np.sort(RNG.uniform(1900, 2000, 300)), RNG.normal(size=300)
GROUP = np.arange(300) % 30
EFFECT = RNG.normal(size=30)[GROUP]
LOG_RATE = 0.02 * YEAR + 0.5 * EFFECT

LEVELS = "latent v[Group] ~ normal(0, {})\n"
COUNTS = "param a: real\nparam b: real\nparam s: positive\n" + LEVELS.format("s")
RATE = "exp(a + b * year[i] + v[group[i]])"

CASES: dict[str, tuple[str, Array, dict[str, float]]] = {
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
    assert {key: abs(got[key]) for key in truth} == pytest.approx(
        {key: abs(value) for key, value in truth.items()}, rel=0.7
    )


def test_a_loosely_bounded_param_stops_at_its_bound() -> None:
    model = write_model("dim N\ndata y[N]: real\nparam s: interval(1, 100)\nobserve y[i] ~ normal(0, s)")
    for size, bound in [(1e-3, 1), (1e9, 100)]:
        got = fit(model, write_arrays(y=size * NOISE))
        assert 1 <= got["s"] <= 100
        assert got["s"] == pytest.approx(bound)
        assert got.info["warnings"] == []
