"""Every entry of every distribution, and its gradient, against 130 digits: interpreted and compiled."""

import math
import random
import re
import subprocess
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import mpmath as mp
import numpy as np
import pytest
from harness import PROGRAM, ROOT, Array, write_arrays, write_model
from high_precision import ENTRIES, TAILS, Formula, Number, lbeta
from scipy import special

SIZES = [1e-8, 1e-3, 0.7, 5, 40, 3e3, 9e5, 2e6, 1e10, 1e15]
SCALES = [1e-8, 0.6, 1e15]
FAR = [1e-9, 0.3, 2, 9, 34, 37, 99, 101, 1e4, 1e9]
BOTH_WAYS = [sign * z for z in FAR for sign in (-1, 1)]
STEPS = [-30, -1, 0.4, 8]  # in sds


def counts(mean: float, variance: float, most: float = 1e15) -> list[float]:
    return sorted({0, 1} | {min(max(round(mean + z * math.sqrt(variance)), 0), most) for z in STEPS})


def near(mean: float, share: float) -> list[float]:
    return [mean * math.exp(z * min(share, 0.5)) for z in STEPS]


def shares(*parts: float) -> list[float]:
    return [part / sum(parts) for part in parts]


def about(df: float, z: float) -> list[float]:
    step = z * min(df**-0.5, 0.01)
    return [2 * (1 + step), 0.5 * (1 - step), 0.5 * (1 - step), 1 + step / 2]


# The arguments, and then the value.
CASES: dict[str, Iterable[Sequence[Any]]] = {
    "flat": [(z,) for z in BOTH_WAYS],
    "normal": [(0.2 * s, s, z * s) for s in SCALES for z in BOTH_WAYS],
    "log_normal": [(0.2, s, math.exp(z * s)) for s in (1e-8, 0.01, 3) for z in BOTH_WAYS if abs(z * s) < 600],
    "half_normal": [(s, z * s) for s in SCALES for z in FAR],
    "cauchy": [(0.2 * s, s, z * s) for s in SCALES for z in [*BOTH_WAYS, -1e20, 1e20]],
    "half_cauchy": [(s, z * s) for s in SCALES for z in [*FAR, 1e20]],
    "student_t": [(df, 0.2, 1.5, z) for df in SIZES for z in (-1e9, -3, 0.3, 40)],
    "half_student_t": [(df, 1.5, z) for df in SIZES for z in (0.3, 40, 1e9)],
    "skew_normal": [(0.2, 1.5, a, z) for a in (-1e3, -2, 1e-8, 5) for z in (-1e4, -3, 0.3, 40)],
    "pareto": [(m, k, m * (1 + z)) for m in SCALES for k in (1e-8, 0.7, 1e6) for z in (1e-9, 2, 1e9)],
    "von_mises": [(0.2, k, v) for k in (*SIZES, 14, 15) for v in (-3, 0.2 + min(k**-0.5, 1))],
    "ordered_logistic": [
        (e, [-1, c, 2], v) for e in (-60, 0.3, 50) for c in (-1 + 1e-9, 0.5) for v in range(4)
    ],
    "truncated": [
        (0.2, 1.5, a, a + w, a + w / 3) for a in (-1e4, -50, -1, 0.5, 50, 1e4) for w in (1e-3, 3, 1e5)
    ],
    "censored": [(m, 1.5, -1, 2, v) for m in (-1e4, -50, 0.3, 50, 1e4) for v in (-1, 0.5, 2)],
    "zero_inflated": list(product((1e-12, 0.3, 1 - 1e-12), (1e-8, 3, 1e4), (0, 5))),
    "laplace": [(0.2 * s, s, z * s) for s in SCALES for z in BOTH_WAYS],
    "exponential": [(r, z / r) for r in SCALES for z in FAR],
    "gamma": [(k, r, v) for k in SIZES for r in SCALES for v in near(k / r, k**-0.5)],
    "inverse_gamma": [(k, s, v) for k in SIZES for s in SCALES for v in near(s / k, k**-0.5)],
    "weibull": [
        (r, k, v) for k in (0.02, 0.7, 5, 900, 1100, 1e6) for r in SCALES for v in near(1 / r, 1 / k)
    ],
    "log_logistic": [(r, k, z / r) for k in (1e-8, 0.7, 5, 1e6) for r in SCALES for z in (1e-9, 0.3, 2, 1e9)],
    "gompertz": [(0.3, g, v) for g in (-9, -1e-4, -1e-12, 1e-8, 2e-4, 0.5) for v in (1e-9, 0.7, 3, 900)],
    "competing": [(r, 2, v) for r in SCALES for v in FAR],
    "active_or_silent": [(p, 2, v) for p in (1e-12, 0.3, 1 - 1e-12) for v in FAR],
    "beta": [
        (a, b, v)
        for a, b in product(SIZES, SIZES[::3])
        for v in (1 / (1 + odds) for odds in near(b / a, (1 / a + 1 / b) ** 0.5))
        if v < 1 - 1e-9
    ],
    "uniform": [(-s, 2 * s, z * s) for s in SCALES for z in (-1 + 1e-9, 0.3, 2 - 1e-9)],
    "spike_slab": [(p, 2, v) for p in (1e-12, 0.3, 1 - 1e-12) for v in (0, -0.1, 1e4)],
    "poisson": [(m, v) for m in SIZES for v in counts(m, m)],
    "bernoulli": list(product((1e-300, 0.3, 1 - 1e-12), (0, 1))),
    "binomial": [
        (n, p, v)
        for n in (1, 30, 9e5, 1e10)
        for p in (1e-12, 0.3, 1 - 1e-9)
        for v in counts(n * p, n * p * (1 - p), n)
    ],
    "beta_binomial": [
        (n, a, b, v)
        for n, a in product((1, 30, 1e10), SIZES)
        for b in (2 * a, 0.7)
        for v in counts(n * a / (a + b), n * a * b * (a + b + n) / (a + b) ** 2 / (a + b + 1), n)
    ],
    "neg_binomial": [
        (m, k, v) for m in (1e-8, 3, 1e3, 1e10) for k in SIZES for v in counts(m, m + m * m / k)
    ],
    "categorical": [([a, b, 1], 1) for a, b in product(SCALES, SCALES)],
    "multinomial": [
        (n, [w, 1, 2], [n - k - round(2 * n / (w + 3)), k, round(2 * n / (w + 3))])
        for n, w in product((30, 9e5, 1e10), (4, 1e15))
        for k in counts(n / (w + 3), n / (w + 3), n // 5)
    ],
    "dirichlet": [
        ([a, b, 2 * b], shares(a, v, 2 * b))
        for a in SIZES
        for b in (a, 0.7)
        for v in near(b, b**-0.5)
        if a < 1e9 * b
    ],
    "multi_normal": [
        ([0.1 * s, s], [2 * s * s, s * s, s * s, s * s], [z * s, -s]) for s in SCALES for z in FAR
    ],
    "wishart": [
        (df, [x / df for x in about(df, 0)], about(df, z)) for df in (1.1, *SIZES[3:]) for z in STEPS
    ],
    "inverse_wishart": [
        (df, [x * df for x in about(df, 0)], about(df, z)) for df in (1.1, *SIZES[3:]) for z in STEPS
    ],
    "lkj": [(k, [1, r, r, 1]) for k in SIZES for r in (0, 0.6)],
}
CALLS = {
    "competing": "competing(exponential(x0[n]), half_normal(x1[n]))",
    "active_or_silent": "active_or_silent(x0[n], exponential(x1[n]))",
    "truncated": "truncated(normal(x0[n], x1[n]), x2[n], x3[n])",
    "censored": "censored(normal(x0[n], x1[n]), x2[n], x3[n])",
    "zero_inflated": "zero_inflated(x0[n], poisson(x1[n]))",
}
SHAPES = [1e-5, 0.02, 0.7, 5, 40, 900]
TAIL_CASES: dict[str, Iterable[Sequence[Any]]] = {
    "gamma": [(k, 0.5, v) for k in SHAPES for v in (1e-30, 2 * k + 2, *near(2 * k, k**-0.5), 1e9)],
    "inverse_gamma": [(3, 2, v) for v in (1e-4, 0.4, 1e9)],
    "beta": [
        (a, b, v)
        for a, b in product(SHAPES, SHAPES[::2])
        for v in (1e-30, (a + 0.9) / (a + b + 2), a / (a + b), 1 - 1e-9)
    ],
    "student_t": [(df, 0.25, 1.5, z) for df in SHAPES for z in (-1e9, -3, 0.25 + 1e-8, 0.3, 40)],
    "half_student_t": [(3, 1.5, z) for z in FAR[::3]],
    "poisson": [(m, v) for m in (1e-8, 3, 900) for v in counts(m, m)],
    "binomial": [(30, p, v) for p in (1e-12, 0.3, 1 - 1e-9) for v in (0, 9, 29)],
    "neg_binomial": [(m, k, v) for m in (1e-3, 30) for k in (0.02, 40) for v in (0, 30, 900)],
}
# The arguments that have no slope to test: whole numbers, shares and symmetric matrices.
FIXED = {
    "ordered_logistic": [2],
    "censored": [2, 3, 4],
    "zero_inflated": [2],
    "spike_slab": [2],
    "poisson": [1],
    "bernoulli": [1],
    "binomial": [0, 2],
    "beta_binomial": [0, 3],
    "neg_binomial": [2],
    "categorical": [1],
    "multinomial": [0, 2],
    "dirichlet": [1],
    "multi_normal": [1],
    "wishart": [1, 2],
    "inverse_wishart": [1, 2],
    "lkj": [1],
}


def computed(
    outputs: dict[str, str], cases: Sequence[Sequence[Any]], preamble: str = ""
) -> dict[tuple[str, ...], Array]:
    """By way, output, and "value" or a param: a row for each case. `x0` holds the cases' first items."""
    columns = [np.array(column, dtype=float) for column in zip(*cases, strict=True)]
    columns = [column.reshape(-1, 2, 2) if column.shape[1:] == (4,) else column for column in columns]
    axes = [", ".join(["N", "K", "K"][: column.ndim]) for column in columns]
    lines = [preamble, "dim N, K" if any(column.ndim > 1 for column in columns) else "dim N"]
    lines += [f"data given{i}[{own}]: real\nparam x{i}[{own}]: real" for i, own in enumerate(axes)]
    lines += [f"output {name}_[n in N] = {text}" for name, text in outputs.items()]
    data = write_arrays(**{f"given{i}": column for i, column in enumerate(columns)})
    command = [PROGRAM.parent / "tests" / "slopes", write_model("\n".join(lines)), data]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    rows = [line.split() for line in done.stdout.splitlines()]
    return {
        (way, name[:-1], what): np.array(cells, dtype=float).reshape(len(cases), -1)
        for way, name, what, *cells in rows
    }


def exact(
    formula: Formula, case: Sequence[Any], places: list[tuple[int, int]], jolt: random.Random | None = None
) -> list[Number]:
    """The value, and the slope in the log of each place. A jolt moves those by their rounding error."""
    point = [[mp.mpf(float(cell)) for cell in np.atleast_1d(item)] for item in case]
    for i, j in places:
        point[i][j] *= 1 + mp.mpf(jolt.uniform(-2e-16, 2e-16) if jolt else 0)

    def at(place: tuple[int, int] | None, step: Number) -> Number:
        moved = [
            [cell * (1 + step * ((i, j) == place)) for j, cell in enumerate(item)]
            for i, item in enumerate(point)
        ]
        return formula(*(item if len(item) > 1 else item[0] for item in moved))

    value, step = at(None, 0), mp.mpf(10) ** -50
    return [value, *((at(place, step) - value) / step for place in places)]


def faults(
    formula: Formula,
    cases: Sequence[Sequence[Any]],
    got: dict[tuple[str, ...], Array],
    name: str,
    fixed: Sequence[int],
) -> list[str]:
    """An error must be small beside the value, a nat (in a log), or the effect of rounding the arguments."""
    places = [(i, j) for i, item in enumerate(cases[0]) if i not in fixed for j in range(np.size(item))]
    jolts, found = random.Random(0), []
    for n, case in enumerate(cases):
        truth = exact(formula, case, places)
        floor = 1 if name.startswith("log") else abs(truth[0]) + 1e-300
        others: list[list[Number]] = []
        for way, (k, place) in product(("interpreted", "compiled"), enumerate([None, *places])):
            value = (
                got[way, name, "value"][n, 0]
                if place is None
                else got[way, name, f"x{place[0]}"][n, place[1]] * np.ravel(case[place[0]])[place[1]]
            )
            error = (
                abs(value - truth[k])
                - (1e-7 if place else 1e-8) * floor
                - (1e-9 if place else 1e-10) * abs(truth[k])
            )
            error -= 1e-15 * abs(truth[0])
            if not error <= 0:
                others = others or [exact(formula, case, places, jolts) for _ in range(4)]
                if not error <= 50 * max(abs(other[k] - truth[k]) for other in others):
                    found.append(
                        f"{way} {name} at {case}, slope in {place}: {value} for {mp.nstr(truth[k], 17)}"
                    )
    return found


def call_of(name: str, count: int) -> str:
    return CALLS.get(name, f"{name}({', '.join(f'x{i}[n]' for i in range(count))})")


def test_every_distribution_is_listed() -> None:
    text = "".join(path.read_text() for path in (ROOT / "stdlib").glob("*.tacit"))
    assert set(re.findall(r"^dist (\w+)", text, re.MULTILINE)) == set(ENTRIES) == set(CASES)


@pytest.mark.parametrize("name", ENTRIES)
def test_entries_and_slopes(name: str) -> None:
    assert_accurate(name, ENTRIES[name], list(CASES[name]))


@pytest.mark.parametrize("name", TAILS)
def test_tails_and_slopes(name: str) -> None:
    assert_accurate(name, TAILS[name], list(TAIL_CASES[name]))


def test_tails_at_huge_shapes() -> None:
    """There a gamma's cube root and a Student t are normal, to about one part in the shape."""
    cases = [(k, z, k * (1 - 1 / (9 * k) + z / (3 * k**0.5)) ** 3) for k in (1e12, 1e15) for z in STEPS]
    outputs = {
        "gamma": "log_survival(gamma(x0[n], 1), x2[n])",
        "student": "log_survival(student_t(x0[n], 0, 1), x1[n])",
        "beta": "log_survival(beta(x0[n], x0[n]), 0.5 + x1[n] / sqrt(8 * x0[n]))",
    }
    for (_, name, what), cells in computed(outputs, cases).items():
        if what == "value":
            truth = special.log_ndtr([-z for _, z, _ in cases])
            np.testing.assert_allclose(cells.ravel(), truth, rtol=1e-7, atol=1e-7, err_msg=name)


def assert_accurate(name: str, entries: dict[str, Formula], cases: Sequence[Sequence[Any]]) -> None:
    last = len(cases[0]) - 1
    call, value = call_of(name, last), "1" if name == "categorical" else f"x{last}[n]"
    first = "[0]" if np.size(cases[0][-1]) > 1 else ""
    outputs = {
        entry: f'entry({call}, "{entry}"){first}'
        if entry in ("mean", "variance")
        else f"{entry}({call}, {value})"
        for entry in entries
    }
    got = computed(outputs, cases)
    found = [
        fault
        for entry, formula in entries.items()
        for fault in faults(formula, cases, got, entry, FIXED.get(name, []))
    ]
    assert not found, f"{len(found)} faults\n" + "\n".join(found[:12])


WRITTEN_OUT: dict[str, tuple[str, Formula]] = {
    "log_rising": ("log_rising(x0[n], given1[n])", lambda a, k: mp.re(mp.loggamma(a + k) - mp.loggamma(a))),
    "log_apart": (
        "-lgamma(x0[n]) + x0[n]^0.1 + 2 * (lgamma(given1[n] + x0[n]) / 2 - 1)",
        lambda a, k: mp.re(mp.loggamma(a + k) - mp.loggamma(a)) + abs(a) ** 0.1 - 2,
    ),
    "log_halves": (
        "lgamma((x0[n] + 1) / 2) - lgamma(x0[n] / 2)",
        lambda a, k: mp.re(mp.loggamma((a + 1) / 2) - mp.loggamma(a / 2)),
    ),
    "log_beta": ("lbeta(given1[n] + 1, x0[n])", lambda a, k: mp.re(lbeta(k + 1, a))),
}


@pytest.mark.parametrize("name", WRITTEN_OUT)
def test_a_models_own_differences_of_lgamma(name: str) -> None:
    cases = [
        (a, k)
        for a in [*SIZES, -2.3]
        for k in (0, 1, 0.5, 17, 1e10, -0.999 * a)
        if k > -1 or name == "log_rising"
    ]
    text, formula = WRITTEN_OUT[name]
    assert not faults(
        formula, cases, computed({name: text.replace("x0[n]^", "abs(x0[n])^")}, cases), name, [1]
    )


OWN = """dist ramp(low, high): interval(low, high) {
    logpdf(v) = log(2 * (v - low) / (high - low)^2)
    cdf(v) = ((v - low) / (high - low))^2
    log_survival(v) = log1p(-((v - low) / (high - low))^2)
}"""
BELOW = {"logpdf": -math.inf, "log_hazard": -math.inf, "cdf": 0, "log_survival": 0}
ABOVE = {"logpdf": -math.inf, "cdf": 1, "log_survival": -math.inf}


@pytest.mark.parametrize("source", ["x2[n]", "given2[n]"])
@pytest.mark.parametrize(
    ("call", "values", "expected"),
    [
        *(
            (f"{name}(x0[n], x1[n])", [-1e9, -1e-9], BELOW)
            for name in ("log_normal", "weibull", "log_logistic", "gompertz")
        ),
        *((f"{name}(x0[n])", [-1e9, -1e-9], BELOW) for name in ("half_normal", "half_cauchy", "exponential")),
        *((f"{name}(x0[n], x1[n])", [-1, 1.999], BELOW) for name in ("uniform", "ramp")),
        *((f"{name}(x0[n], x1[n])", [3.001, 1e9], ABOVE) for name in ("uniform", "ramp")),
        *((f"{name}(x0[n], x1[n])", [-1, 0], BELOW) for name in ("log_normal", "log_logistic")),
        *(
            (call, values, {"logpdf": -math.inf})
            for call, values in {
                "gamma(x0[n], x1[n])": [-1, -1e-9],
                "inverse_gamma(x0[n], x1[n])": [-1, 0],
                "beta(x0[n], x1[n])": [-0.1, 1.1],
                "poisson(x0[n])": [-1, 0.5],
                "neg_binomial(x0[n], x1[n])": [-1, 0.5],
                "bernoulli(1 / x0[n])": [-1, 0.5, 2],
                "binomial(5, 1 / x0[n])": [-1, 0.5, 6],
                "beta_binomial(5, x0[n], x1[n])": [-1, 0.5, 6],
                "dirichlet([x0[n], x1[n]])": [[-0.5, 1.5], [0.5, 0.6]],
                "multinomial(3, [x0[n], x1[n]])": [[-1, 4], [1.5, 1.5], [1, 1]],
                "lkj(x0[n])": [[1, 2, 2, 1], [1, -3, -3, 1]],
            }.items()
        ),
    ],
)
def test_outside_the_support(call: str, values: list[Any], expected: dict[str, float], source: str) -> None:
    got = computed(
        {entry: f"{entry}({call}, {source})" for entry in expected}, [(2, 3, value) for value in values], OWN
    )
    for (way, entry, what), cells in got.items():
        if what == "value":
            assert (cells == expected[entry]).all(), (way, entry)
        elif math.isfinite(expected[entry]):
            assert (cells == 0).all(), (way, entry, what)
