"""Each pitfall, under each rule of inference. Every model takes the same data, in any units."""

import re
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from harness import Array, Fit, error_of, fit, interrupted_fit, run, write_arrays, write_model

HEAD = "dim N, D\ndim K = 2\ndata t[N]: real\ndata Y[N, D]: real\n"
NOISE = "param noise: positive\n"
SCALES = NOISE + "param level: real\nparam variance: positive\nparam length: positive\n"
CURVES = SCALES + "latent f[D] ~ gp(matern32(variance, length))\n"
NORMAL, HEAVY = "observe Y[n, d] ~ normal({}, noise)\n", "observe Y[n, d] ~ student_t(9, {}, noise)\n"
CURVE = "level + f[d](t[n])"
CLUSTERS = "param centre[K, D]: real\nparam noise[K]: positive\n"
CLUSTERS += "observe Y[n, d] ~ normal(centre[z[n], d], noise[z[n]])\n"
LINE = NOISE + "param level[D]: real\nparam slope: real\nlatent df ~ gamma(4, 0.5)\n"
LINE += "observe Y[n, d] ~ student_t(df, level[d] + slope * (t[n] - mean(t)), noise)\n"


@dataclass(frozen=True)
class Rule:
    model: str
    plan: str  # words from the plan that it gets
    nats: float = 1e-3  # how closely two searches agree
    rows: int = 24
    ordered: bool = False  # the order of the rows is part of the data
    flags: tuple[str, ...] = ()

    def data(self, rows: int = 0) -> dict[str, Array]:
        """Two regimes in turn. Every number is exact in float32, even a million from 0."""
        random = np.random.default_rng(0)
        t = np.cumsum(random.integers(1, 4, rows or self.rows)) * 1.0
        y = np.outer(np.tanh(3 * np.sin(9 * t / t[-1])), [8, -6, 12]) + 2 * random.normal(size=(len(t), 3))
        return {"t": t, "Y": np.round(8 * y) / 8}

    def arguments(self, **data: Array) -> tuple[Path, Path]:
        return write_model(HEAD + self.model), write_arrays(**(self.data() | data))

    def fit(self, *flags: object, held: dict[str, Any] | None = None, **data: Array) -> Fit:
        return fit(*self.arguments(**data), "--threads=1", *self.flags, *flags, **(held or {}))


RULES = {
    "gaussian": Rule(CURVES + NORMAL.format(CURVE), "integrated out"),
    "separate": Rule(
        "param noise[D]: positive\nparam level[D]: real\n"
        "param variance[D]: positive\nparam length[D]: positive\n"
        "latent f[d in D] ~ gp(matern32(variance[d], length[d]))\n"
        "observe Y[n, d] ~ normal(level[d] + f[d](t[n]), noise[d])\n",
        "one problem for each",
    ),
    "kalman": Rule(CURVES + NORMAL.format(CURVE), "Kalman", rows=104),
    "inducing": Rule(CURVES + "infer f by inducing(8)\n" + NORMAL.format(CURVE), "inducing", 0.05),
    "enumeration": Rule(
        CLUSTERS + "param weight[K]: simplex\nlatent z[N] ~ categorical(weight)\n", "summed out", 0.01
    ),
    "chain": Rule(
        CLUSTERS + "param move[K, K]: simplex\n"
        "latent z[n in N] ~ categorical(if n == 0 then [1 for k in K] else move[z[n - 1]])\n",
        "forward-backward",
        0.01,
        ordered=True,
    ),
    "assignment": Rule(CLUSTERS + "param z[N]: K\n", "assign"),
    "kmeans": Rule(
        NOISE + "param z[N]: K\nparam centre[K, D]: real\n" + NORMAL.format("centre[z[n], d]"), "Lloyd"
    ),
    "search": Rule(
        NOISE
        + "param level: real\nparam on[D]: binary\nparam slope: real\n"
        + NORMAL.format("level + slope * sum(on[e] * cos((e + 1) * d) for e in D)"),
        "one position at a time",
    ),
    "responsibilities": Rule(
        NOISE + "param level: real\nparam spread: positive\nlatent centre[K, D] ~ normal(level, spread)\n"
        "latent z[N] ~ categorical([1 for k in K])\n" + NORMAL.format("centre[z[n], d]"),
        "responsibilities",
        0.01,
    ),
    "factorised": Rule(
        NOISE + "param level[D]: real\nparam variance: positive\nlatent x[N] ~ normal(0, 1)\n"
        "latent f[D] ~ gp(rbf(variance, 2))\ninfer f by inducing(5)\n"
        + NORMAL.format("level[d] + f[d](x[n])"),
        "independent normals",
        0.05,
    ),
    "product": Rule(
        NOISE + "param level[D]: real\nparam spread: positive\nparam length: positive\n"
        "latent x[K] ~ gp(rbf(1, length))\nlatent w[D, K] ~ normal(0, spread)\n"
        + NORMAL.format("level[d] + sum(w[d, k] * x[k](t[n]) for k in K)"),
        "row by row",
        0.3,
    ),
    "sites": Rule(CURVES + HEAVY.format(CURVE), "sites", 0.01),
    "quadrature": Rule(LINE, "quadrature", 0.01),
    "groups": Rule(
        NOISE
        + "param level: real\nparam spread: positive\nlatent u[N] ~ student_t(5, level, spread)\n"
        + NORMAL.format("u[n]"),
        "adaptive quadrature",
        0.01,
    ),
    "conjugate": Rule(
        NOISE + "param level[D]: real\nlatent weight[N] ~ gamma(3, 3)\n"
        "observe Y[n, d] ~ normal(level[d], noise / sqrt(weight[n]))\n",
        "conjugate",
        0.01,
    ),
    "tangent": Rule(
        NOISE + "param level[D]: real\nlatent weight[N] ~ gamma(3, 3)\n"
        "latent common ~ normal(0, noise)\n"
        "observe Y[n, d] ~ student_t(9, level[d] + common, noise / sqrt(weight[n]))\n",
        "tangents",
        0.01,
    ),
    "switching": Rule(
        NOISE + "param level: real\nparam spread: positive\nlatent centre[K, D] ~ normal(level, spread)\n"
        "param move[K, K]: simplex\n"
        "latent z[n in N] ~ categorical(if n == 0 then [1 for k in K] else move[z[n - 1]])\n"
        + NORMAL.format("centre[z[n], d]"),
        "along its chain",
        0.01,
        ordered=True,
    ),
    "sampled": Rule(LINE + "infer df by meanfield\n", "sampled", 0.1),
    "training": Rule(
        "import nets\n"
        + NOISE
        + "net curve = mlp([4], D)\n"
        + NORMAL.format("mean(Y) + std(Y) * curve([standardize(t)[n]])[d]"),
        "Adam",
        1,
        flags=("--steps=300",),
    ),
}
each_rule = pytest.mark.parametrize("rule", RULES.values(), ids=RULES)


def params_of(got: Fit) -> dict[str, Array]:
    return {entry["name"]: got[entry["name"]] for entry in got.info["values"] if entry["kind"] == "param"}


@each_rule
def test_units_origin_and_order_do_not_matter(rule: Rule) -> None:
    t, y = rule.data().values()
    plain = rule.fit()
    assert rule.plan in plain.info["plan"]
    order = slice(None) if rule.ordered else np.random.default_rng(1).permutation(len(t))
    other = rule.fit(t=1.7e12 + 1e3 * t[order], Y=1e-6 * y[order])
    assert other.objective + y.size * np.log(1e-6) == pytest.approx(plain.objective, abs=rule.nats)
    far = rule.fit(t=(t + 4e6).astype("f4"), Y=(y + 1e6).astype("f4"))
    assert far.objective == pytest.approx(plain.objective, abs=rule.nats)


@each_rule
def test_starts_threads_and_saved_values(rule: Rule) -> None:
    one, several = rule.fit("--restarts=1"), rule.fit("--restarts=5")
    assert several.objective >= one.objective - 1e-5
    assert several.info["stop"] == ("steps" if rule.flags else "converged")
    threaded = rule.fit("--restarts=5", "--threads=3")
    assert [name for name, value in several.values.items() if (value != threaded[name]).any()] == []
    again = rule.fit("--init", several.path, held=params_of(several))
    assert again.objective == pytest.approx(several.objective, abs=rule.nats)


@each_rule
def test_missing_cells_are_deleted_and_counted(rule: Rule) -> None:
    t, y = rule.data().values()
    y[3, 1] = np.nan
    short = rule.fit(t=t[:-1], Y=y[:-1])
    y[-1] = np.nan
    gappy = rule.fit(Y=y)
    assert gappy.objective == pytest.approx(short.objective, abs=rule.nats)
    assert "4 missing" in run("show", gappy.path).stdout


@each_rule
def test_a_constant_column_and_a_twin_are_kept_and_named(rule: Rule) -> None:
    y = rule.data()["Y"]
    got = rule.fit(Y=np.c_[y, np.full(len(y), 5), y[:, 0]], D=np.array(["a", "b", "c", "flat", "twin"]))
    assert got.info["dims"]["D"] == 5
    said = " ".join(got.info["warnings"])
    assert "never varies at D = flat;" in said
    assert "a copy at D = twin (as at a);" in said


@each_rule
def test_few_and_repeated_points_stay_finite(rule: Rule) -> None:
    t, y = rule.data().values()
    rows = [0, 0, 0, 0, 8, 8, 9] if rule.rows < 100 else np.r_[np.zeros(20, int), np.arange(rule.rows)]
    for few in ([0, 8], rows):
        got = rule.fit("--restarts=3", t=t[few], Y=y[few])
        assert got.info["failed_starts"] < got.info["starts"]
        assert got["noise"].min() > 1e-9


@pytest.mark.parametrize("name", ["gaussian", "kalman", "inducing", "product", "sites"])
def test_pure_noise_is_called_so(name: str) -> None:
    t, y = RULES[name].data().values()
    noise = np.random.default_rng(2).normal(size=y.shape)
    got = RULES[name].fit(t=np.r_[t, t], Y=np.r_[noise, -noise])
    assert "noise explains" in " ".join(got.info["warnings"])


@pytest.mark.parametrize("name", ["enumeration", "chain", "assignment"])
def test_a_collapsed_cluster_never_wins(name: str) -> None:
    y = RULES[name].data()["Y"]
    y[:2] = 14
    assert RULES[name].fit("--restarts=30", Y=y)["noise"].min() > 0.5


@each_rule
def test_a_column_never_broadcasts_against_a_vector(rule: Rule) -> None:
    t = rule.data()["t"]
    said = error_of("fit", *rule.arguments(t=t[:-1, None]))
    assert [word for word in (f"{len(t)}", f"{len(t) - 1}", "npz:t", "npz:Y") if word not in said] == []


@each_rule
def test_a_value_out_of_range_names_its_line(rule: Rule) -> None:
    model, data = rule.arguments()
    faults = [("--set", "noise", 0, "above 0"), ("--init", "noise", -1, "above 0")]
    faults += [("--init", "df", -1, "above 0"), ("--init", "z", 2, "0 to 1"), ("--init", "on", 2, "0 to 1")]
    for line, text in enumerate(model.read_text().splitlines(), 1):
        for flag, name, value, allowed in faults:
            if re.match(rf"(param|latent) {name}\b", text):
                said = error_of("fit", model, data, f"{flag}={name}={value}")
                assert [word for word in (f":{line}:", f"is {value}", allowed) if word not in said] == []
    model.write_text(model.read_text().replace("Y[N, D]: real", "Y[N, D]: count"))
    counts = np.ones((rule.rows, 3))
    counts[5, 2] = -1
    said = error_of("fit", model, write_arrays(t=rule.data()["t"], Y=counts))
    assert [word for word in (":4:", "[5, 2]", "-1", "count") if word not in said] == []


@each_rule
def test_a_signal_saves_a_fit_to_go_on_from(rule: Rule) -> None:
    arguments = rule.arguments(**rule.data(300))
    endless = ["--steps=100000000", "--rate=1e-7"] if rule.plan == "Adam" else ["--restarts=100000"]
    number = [signal.SIGINT, signal.SIGTERM][len(rule.model) % 2]
    cut = interrupted_fit(number, b"%", *arguments, "--threads=1", *endless)
    assert (cut.info["converged"], cut.info["stop"]) == (False, "signal")
    assert fit(*arguments, "--init=cut", "--steps=3").objective > cut.objective - max(rule.nats, 0.5)


def test_a_contrastive_score_is_printed_beside_its_chance_level() -> None:
    model = write_model(HEAD + "param gain: real\ncontrast match[i in N, j in N] = gain * Y[i, 0] * Y[j, 1]")
    for negatives in 3, 7:
        done = run(
            "fit",
            model,
            write_arrays(**RULES["training"].data()),
            "--steps=5",
            "--negatives",
            negatives,
            "--force",
        )
        assert re.search(rf"Objective.*chance.*{-np.log(negatives + 1):.2f}"[:-1], done.stdout), done.stdout
