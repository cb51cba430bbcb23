"""A reworded model gets the same plan and the same answer."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from dense import draw, matern32, same
from harness import MODELS, Array, Fit, fit, write_arrays, write_model

TIME, REPLICATE = np.tile(np.arange(8.0), 6), np.repeat(np.arange(6), 8)
LEVELS = (
    matern32(1, 2, TIME, TIME) + matern32(0.3, 4, TIME, TIME) * same(REPLICATE, REPLICATE) + 0.05 * np.eye(48)
)
GENES = np.stack([draw(LEVELS, seed) for seed in range(10)])

OWN_PARTS = """
kernel bumpy(size, reach)(s, t) =
    size * (1 + sqrt(3) * abs(t - s) / reach) / exp(sqrt(3) * abs(t - s) / reach)
dist bell(centre, width): real {
    logpdf(v) = -(centre - v) * (centre - v) / (2 * width^2) - log(width * sqrt(2 * pi))
}
"""


def data_for(name: str) -> Path:
    rng = np.random.default_rng(0)
    subject, days = np.repeat(np.arange(12), 8), np.tile(np.arange(8.0), 12)
    return write_arrays(
        **{
            "gp_regression": {"x": TIME + 8 * REPLICATE, "y": GENES[0]},
            "hierarchical_gp": {"time": TIME, "replicate": REPLICATE, "expression": GENES[0]},
            "hierarchical_gp_deep": {
                "time": np.tile(TIME, 5),
                "replicate": np.tile(REPLICATE, 5),
                "gene": np.repeat(np.arange(5), 48),
                "expression": (GENES[:5] + GENES[5]).ravel(),
            },
            "hierarchical_gp_genome": {"time": TIME, "replicate": REPLICATE, "Y": GENES},
            "mixed_model": {
                "Subject": subject,
                "Days": days,
                "Reaction": rng.normal(250, 20, 12)[subject]
                + rng.normal(10, 5, 12)[subject] * days
                + rng.normal(0, 9, 96),
            },
        }[name]
    )


def with_own_parts(text: str) -> str:
    return re.sub(r"\bnormal\(", "bell(", text.replace("matern32(", "bumpy(")) + OWN_PARTS


def with_lines_reversed(text: str) -> str:
    return "\n".join(reversed(text.splitlines())) + "\n"


def with_axes_swapped(text: str) -> str:
    """Each two-axis function is declared and called the other way round, and a sum is turned about."""
    text = text.replace("f[n in Gene, Replicate]", "f[Replicate, n in Gene]").replace("f[n, r]", "f[r, n]")
    text = text.replace("f[n, replicate[i]]", "f[replicate[i], n]").replace(
        "f[gene[i], replicate[i]]", "f[replicate[i], gene[i]]"
    )
    return text.replace(
        "own[Subject[i], 0] + own[Subject[i], 1] * Days[i]",
        "Days[i] * own[Subject[i], 1] + own[Subject[i], 0]",
    )


def with_means_added(text: str) -> str:
    """The hierarchy as a sum in the likelihood."""
    if "mean=level" in text:
        return text.replace(", mean=level", "").replace("f(x[i])", "level + f(x[i])")
    if "mean=g)" in text:
        return text.replace(", mean=g)", ")").replace("normal(f[", "normal(g(time[i]) + f[")
    return text.replace(", mean=h)", ")").replace("normal(f[gene", "normal(h(time[i]) + f[gene")


def rules_of(fitted: Fit) -> list[str]:
    return sorted(re.findall(r"\w+", fitted.info["plan"]))


@pytest.mark.parametrize(
    "name",
    ["gp_regression", "hierarchical_gp", "hierarchical_gp_deep", "hierarchical_gp_genome", "mixed_model"],
)
def test_twins_agree(name: str) -> None:
    data, text = data_for(name), (MODELS / f"{name}.tacit").read_text()
    plain = fit(name, data)
    for reword in with_own_parts, with_lines_reversed, with_axes_swapped, with_means_added:
        if reword(text) != text:
            twin = fit(write_model(reword(text)), data)
            assert twin.objective == pytest.approx(plain.objective, abs=2e-3), reword.__name__
            assert rules_of(twin) == rules_of(plain), reword.__name__


FUNCTION = "latent f ~ gp(rbf(variance, length))\nobserve y[i] ~ normal(f(x[i]), noise)"
MATRIX = "let K[i in N, j in N] = variance * (exp(-((x[i] - x[j]) / length)^2 / 2) + 1e-8 * (i == j))\n"


@pytest.mark.parametrize(
    ("length", "rest"),
    [
        ("scale", FUNCTION),
        ("1 / sqrt(scale)", FUNCTION),
        ("scale + 1e-6", FUNCTION.replace("noise", "noise + 1e-6")),
        ("scale", "latent f ~ gp(rbf(variance, 1))\nobserve y[i] ~ normal(f(x[i] / length), noise)"),
        ("1 / scale", MATRIX + "observe y ~ multi_normal(0, K + noise^2 * identity(N))"),
        (
            "scale",
            MATRIX + "latent e[N] ~ normal(0, 1)\nobserve y[i] ~ normal(dot(cholesky(K), e)[i], noise)",
        ),
    ],
    ids=["length", "relevance", "jitter", "input", "matrix", "cholesky"],
)
def test_a_short_length_is_found_however_it_is_written(length: str, rest: str) -> None:
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 100, 300))
    model = write_model(f"""
        dim N
        data x[N]: real
        data y[N]: real
        param variance: positive
        param scale: positive
        param noise: positive
        output length = {length}
        {rest}
    """)
    got = fit(model, write_arrays(x=x, y=300 * (np.sin(3 * x) + np.sin(x / 15) + rng.normal(0, 0.3, 300))))
    assert got["length"] < 1
    assert got["noise"] == pytest.approx(90, abs=15)


@pytest.mark.parametrize(
    ("link", "inverse"),
    [
        ("exp(raw)", np.log),
        ("exp(-raw / 2)", lambda v: -2 * np.log(v)),
        ("softplus(raw)", lambda v: v + np.log(-np.expm1(-v))),
    ],
)
def test_scales_behind_a_link_start_from_the_data(link: str, inverse: Callable[[Array], Array]) -> None:
    plain = (MODELS / "hierarchical_gp.tacit").read_text()
    linked = re.sub(
        r"param (\w+): positive", rf"param \1_raw: real\nlet \1 = {link.replace('raw', '@')}", plain
    )
    linked = re.sub(r"let (\w+) = (.*)@", r"let \1 = \2\1_raw", linked)
    data = write_arrays(time=3600 * TIME, replicate=REPLICATE, expression=500 * GENES[0])
    got, want = fit(write_model(linked), data), fit("hierarchical_gp", data)
    assert got.objective == pytest.approx(want.objective, abs=1e-3)
    assert got["noise_raw"] == pytest.approx(inverse(want["noise"]), rel=1e-3)
    np.testing.assert_allclose(got["underlying"], want["underlying"], atol=1)
