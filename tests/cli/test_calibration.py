"""On data drawn from the model, each rule's 95% intervals cover about 95%, and its probabilities come true.

`TACIT_FITS=10 pytest -s` pools that many fits of each case, and prints the figures in docs/inference.md.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from harness import Array, Fit, fit, predict, run, set_flags, write_arrays, write_model

FITS = int(os.environ.get("TACIT_FITS", "1"))
NEW_ROWS = 3


@dataclass(frozen=True)
class Case:
    """A model of y[R, N] at the times t[N], with known weights w[R, K]. R often counts replicates."""

    plan: str  # words from the plan that it must get
    shape: tuple[int, int, int]  # R, N and K
    model: str
    checked: str  # latents, outputs and params; `y` stands for predictions
    params: dict[str, object] = field(default_factory=dict)  # their true values
    kind: str = "real"
    guide: str = ""
    held: bool = False  # the fit is given the params
    least: float = 0.92  # of the coverage, where a rule is known to be too narrow
    infer: str = "auto"  # "approximate" shows what a model that is too large for NUTS gets

    def source(self, extra: str = "") -> Path:
        head = f"dim R, N, K\ndata t[N]: real\ndata w[R, K]: real\ndata y[R, N]: {self.kind}\n"
        return write_model(f"{head}{self.model}\n{extra}".replace("; ", "\n"))


def curves(kernel: str, law: str, mean: str = "0") -> str:
    return (
        f"latent f[R] ~ gp({kernel}); output m[r in R, n in N] = {mean} + f[r](t[n]); observe y[r, n] ~ {law}"
    )


def table(kernel: str, weight: str, offset: str) -> str:
    return f"""latent x[k in K] ~ gp({kernel}); output path[k in K, n in N] = x[k](t[n])
        output m[r in R, n in N] = {offset} + sum({weight} * path[k, n] for k in K)
        observe y[r, n] ~ poisson(exp(m[r, n]))"""


NORMAL = "normal(m[r, n], 0.5)"
LEVELS = "param level[R]: real; param size: positive; "
TRUE_LEVELS = {"level": np.linspace(0, 1, 50), "size": 0.4}
STATES = "output m[r in R, n in N] = 1.0 * z[r, n]; observe y[r, n] ~ " + NORMAL
LOADINGS = "latent C[R, K] ~ normal(0, 0.4); "
OFFSETS = LOADINGS + "latent b[R] ~ normal(0, 0.5); "
SMOOTH, PERIODIC = "rbf(1, 4 + 4 * k)", "periodic(1, 1, 23 + 14 * k)"
APART = "param a[R]: positive; "  # each position of R is then a problem of its own
BLEND = "output m[r in R, n in N] = sum({} * x[n, k] for k in K); observe y[r, n] ~ "

DECAYS = """latent c[R, K] ~ gamma(2, 1)
    output m[r in R, n in N] = sum(c[r, k] * exp(-k * t[n] / 6) for k in K)
    output total = sum(c)  # so that the replicates are not separate problems
    observe y[r, n] ~ poisson(3 * m[r, n])"""
CASES = {
    "Kalman": Case("Kalman", (100, 110, 1), curves("matern32(1, 8)", NORMAL), "m y"),
    "inducing": Case(
        "inducing", (200, 60, 1), curves("rbf(1, 8)", NORMAL) + "; infer f by inducing(10)", "m y"
    ),
    "elimination": Case("integrated out", (200, 20, 1), curves("rbf(1, 3)", NORMAL), "m y"),
    "elimination, params": Case(
        "integrated out",
        (50, 20, 1),
        LEVELS + curves("rbf(size, 2)", NORMAL, "level[r]"),
        "level m y",
        TRUE_LEVELS,
    ),
    "enumeration": Case(
        "summed out", (200, 20, 3), "latent z[R, N] ~ categorical([1 + k for k in K]); " + STATES, "z y"
    ),
    "chain": Case(
        "forward-backward",
        (200, 20, 3),
        "latent z[r in R, n in N] ~ categorical([if n > 0 and z[r, n - 1] == k then 9 else 1 for k in K]); "
        + STATES,
        "z y",
    ),
    "responsibilities": Case(
        "responsibilities",
        (100, 30, 2),
        """latent c[R, k in K] ~ normal(2 * k, 0.5); latent z[R, N] ~ categorical([1 for k in K])
        observe y[r, n] ~ normal(c[r, z[r, n]], 0.7)""",
        "c z y",
    ),
    "factorised": Case(
        "independent normals",
        (30, 100, 3),
        "latent x[N, K] ~ normal(0, 1); latent C[R, K] ~ normal(0, 1); " + BLEND.format("C[r, k]") + NORMAL,
        "m y",
    ),
    "tangents": Case(
        "tangents",
        (30, 100, 3),
        "latent x[N, K] ~ normal(0, 1); latent C[R, K] ~ normal(0, 1); "
        + BLEND.format("C[r, k]")
        + "student_t(4, m[r, n], 0.5)",
        "m",
    ),
    "tangents, Laplace": Case(
        "tangents",
        (30, 100, 3),
        "latent x[N, K] ~ normal(0, 1); latent C[R, K] ~ normal(0, 1); "
        + BLEND.format("C[r, k]")
        + "laplace(m[r, n], 0.5)",
        "m",
    ),
    "factorised, spikes": Case(
        "spikes and slabs",
        (12, 500, 3),
        "latent x[N, K] ~ spike_slab(0.4, 1); " + BLEND.format("w[r, k]") + NORMAL,
        "x x.prob m",
        least=0.86,
    ),
    "factorised, inputs": Case(
        "inducing",
        (12, 60, 1),
        """latent x[N] ~ normal(0, 1); latent f[R] ~ gp(rbf(1, 1.5)); infer f by inducing(10)
        output m[r in R, n in N] = f[r](x[n]); observe y[r, n] ~ """
        + NORMAL,
        "m",
    ),
    "paths": Case("FFT", (30, 600, 2), OFFSETS + table(SMOOTH, "C[r, k]", "b[r]"), "m y", kind="count"),
    "paths, periodic": Case(
        "FFT", (30, 600, 2), OFFSETS + table(PERIODIC, "C[r, k]", "b[r]"), "m", kind="count"
    ),
    "paths, known weights": Case("FFT", (30, 1500, 2), table(SMOOTH, "w[r, k]", "0"), "path m", kind="count"),
    "paths, param offsets": Case(
        "FFT",
        (30, 600, 2),
        LOADINGS + "param b[R]: real; " + table(SMOOTH, "C[r, k]", "b[r]"),
        "m b",
        {"b": np.linspace(-1, 1, 30)},
        "count",
        least=0.93,
    ),
    "paths, periodic, param offsets": Case(
        "FFT",
        (30, 600, 2),
        LOADINGS + "param b[R]: real; " + table(PERIODIC, "C[r, k]", "b[r]"),
        "m",
        {"b": np.linspace(-1, 1, 30)},
        "count",
        least=0.93,
    ),
    "sites, counts": Case(
        "sites", (150, 20, 1), curves("rbf(1, 3)", "poisson(exp(m[r, n]))"), "m y", kind="count"
    ),
    "sites, binary": Case(
        "sites", (150, 20, 1), curves("rbf(6, 3)", "bernoulli(sigmoid(m[r, n]))"), "m", kind="binary"
    ),
    "sites, heavy tails": Case("sites", (150, 20, 1), curves("rbf(1, 3)", "student_t(3, m[r, n], 0.4)"), "m"),
    "sites, params": Case(
        "sites",
        (50, 20, 1),
        LEVELS + curves("rbf(size, 2)", "poisson(exp(m[r, n]))", "level[r]"),
        "level m",
        TRUE_LEVELS,
        "count",
    ),
    "quadrature": Case(
        "by quadrature",
        (300, 8, 1),
        APART
        + "latent s[r in R] ~ half_normal(a[r]); latent m[r in R, N] ~ normal(0, s[r]); observe y[r, n] ~ "
        + NORMAL,
        "s m y",
        {"a": 1},
        held=True,
    ),
    "importance": Case(
        "by importance",
        (60, 8, 4),
        f"""{APART}latent c[r in R, K] ~ laplace(0, a[r])
        output m[r in R, n in N] = sum(c[r, k] * cos(k * t[n] / 3) for k in K)
        observe y[r, n] ~ {NORMAL}""",
        "c m",
        {"a": 1},
        held=True,
    ),
    "adaptive quadrature": Case("adaptive quadrature", (100, 8, 3), DECAYS, "c m y", kind="count"),
    "NUTS": Case("by NUTS", (60, 8, 4), DECAYS, "c m y", kind="count"),
    "sampling, few": Case("sampled", (100, 8, 4), DECAYS, "c m y", kind="count", infer="approximate"),
    "conjugate": Case(
        "conjugate",
        (20, 200, 1),
        """latent rate[N] ~ gamma(2, 1); param gain[R]: positive
        output m[r in R, n in N] = gain[r] * rate[n]; observe y[r, n] ~ poisson(m[r, n])""",
        "rate y",
        {"gain": 0.3},
        "count",
        held=True,
    ),
    "sampling, rows": Case(
        "sampled",
        (20, 400, 4),
        "latent x[N, K] ~ gamma(2, 1); param gain: positive; "
        + BLEND.format("exp(2 * w[r, k])")
        + "poisson(gain * m[r, n])",
        "x m",
        {"gain": 2},
        "count",
        infer="approximate",
    ),
    "sampling, product": Case(
        "sampled",
        (30, 300, 3),
        "latent x[N, K] ~ gamma(1, 1); latent C[R, K] ~ gamma(0.5, 0.2); "
        + BLEND.format("C[r, k]")
        + "poisson(m[r, n])",
        "m",
        kind="count",
    ),
    "sampling, chain": Case(
        "as a chain",
        (20, 100, 1),
        """latent h[r in R, n in N] ~ student_t(8, if n > 0 then 0.9 * h[r, n - 1] else 0, 0.4)
        observe y[r, n] ~ normal(0, exp(h[r, n] / 2))""",
        "h",
    ),
    "sampling, discrete": Case(
        "sampled",
        (12, 150, 3),
        "latent x[N, K] ~ bernoulli(0.4); infer x by meanfield; " + BLEND.format("w[r, k]") + NORMAL,
        "x.prob",
        least=0.9,
    ),
    "training": Case(
        "from its guide",
        (12, 600, 3),
        "latent x[N, K] ~ normal(0, 1); " + BLEND.format("w[r, k]") + NORMAL,
        "x m",
        guide="""import nets; net encode = dense(K); param width[K]: positive
        guide x[n, k] ~ normal(encode(y[:, n])[k], width[k])""",
        least=0.85,
    ),
}


def claims(got: Fit, name: str, truth: dict[str, Array]) -> tuple[Array, Array]:
    """The probability of each of a fit's claims about a quantity, and whether it came true."""
    if name.endswith(".prob"):  # of not being 0
        chance = got.values.get(name, got[name.removesuffix(".prob")])
        return np.maximum(chance, 1 - chance), (chance > 0.5) == (truth[name.removesuffix(".prob")] != 0)
    if f"{name}.prob" in got.values and f"{name}.sd" not in got.values:
        return got[f"{name}.prob"].max(-1), got[name] == truth[name]
    spread = got[f"{name}.se"] if f"{name}.se" in got.values else got[f"{name}.sd"]
    return np.full(spread.shape, 0.95), np.abs(got[name] - truth[name]) <= 1.96 * spread


def one_fit(case: Case, seed: int) -> dict[str, tuple[Array, Array]]:
    rows, columns, levels = case.shape
    random = np.random.default_rng(seed)
    t = np.arange(float(columns + NEW_ROWS))
    w = 0.35 * (random.normal(size=(rows, 1)) + random.normal(size=(rows, levels)))  # correlated by a half
    flags = [*set_flags(case.params), f"--seed={seed}", "--force"]
    run("simulate", case.source(), write_arrays(t=t, w=w), *flags, "-o", "drawn.npz")
    with np.load("drawn.npz") as archive:
        drawn = dict(archive) | {name: np.asarray(value) for name, value in case.params.items()}

    def part(span: slice) -> dict[str, Array]:
        return {
            name: array[tuple(span if size == len(t) else slice(None) for size in array.shape)]
            for name, array in drawn.items()
        }

    old, new = part(slice(columns)), part(slice(columns, None))
    got = fit(
        case.source(case.guide),
        write_arrays(t=t[:columns], w=w, y=old["y"]),
        "--threads=1",
        f"--infer={case.infer}",
        **(case.params if case.held else {}),
    )
    assert case.plan in got.info["plan"]
    found = {name: claims(got, name, old) for name in case.checked.split() if name != "y"}
    if "y" in case.checked.split():
        found["y"] = claims(predict(got, write_arrays(t=t[columns:]), "--along=N"), "y", new)
    return found


@pytest.mark.parametrize("title", CASES)
def test_claims_come_true(title: str) -> None:
    case = CASES[title]
    fits = [one_fit(case, seed) for seed in range(FITS)]
    misses = []
    for name in case.checked.split():
        stated, held = (np.concatenate([each[name][side].ravel() for each in fits]) for side in (0, 1))
        print(f"\n{title}, {name}: {held.mean():.3f} of {held.size}, against {stated.mean():.3f}", end="")
        luck = 2.5 * np.sqrt((stated * (1 - stated)).sum()) / held.size
        if not case.least - 0.95 - luck < held.mean() - stated.mean() < 0.03 + luck:
            misses.append(name)
    assert misses == []
