"""The library's nets against NumPy, on the weights that a short fit saved."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from harness import MODELS, Array, Fit, error_of, fit, predict, run, write_arrays, write_model, write_table
from scipy.special import expit, softmax

STEPS = 24
RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(STEPS, 3)), RANDOM.normal(size=(STEPS, 2))
GROUP = np.arange(STEPS) % 3


def model_of(net: str, call: str = "f(x)") -> Path:
    return write_model(f"""import nets
        dim T, F, Out, Group
        data x[T, F]: real
        data y[T, Out]: real
        data group[T]: Group
        net f = {net}
        output h = {call}
        observe y ~ normal(h, 1)
        """)


def dense(got: Fit, name: str, x: Array) -> Array:
    return np.asarray(x @ got[f"{name}.w"].T + got.values.get(f"{name}.b", 0))


def leaky(x: Array) -> Array:
    return np.where(x > 0, x, 0.01 * x)


def lagged(x: Array, lag: int) -> Array:
    return np.concatenate([np.zeros((lag, *x.shape[1:])), x])[: len(x)]


def conv(got: Fit, name: str, x: Array, dilation: int) -> Array:
    w = got[f"{name}.w"]
    return np.asarray(sum(lagged(x, k * dilation) @ w[:, k].T for k in range(w.shape[1])) + got[f"{name}.b"])


def mlp(got: Fit) -> Array:
    return dense(got, "f.3", leaky(dense(got, "f.2", leaky(dense(got, "f.1", X)))))


def mlp_by(got: Fit) -> Array:
    def layer(name: str, x: Array) -> Array:
        return np.asarray(np.einsum("toi,ti->to", got[f"{name}.w"][GROUP], x) + got[f"{name}.b"][GROUP])

    return layer("f.layers.2", leaky(layer("f.layers.1", X)))


def waveform(got: Fit) -> Array:
    hidden = np.array([leaky(conv(got, "f.1", np.c_[x, x**2], 1)) for x in X])
    return np.asarray(np.einsum("osc,tsc->to", got["f.2.w"], hidden) + got["f.2.b"])


def wavenet(got: Fit) -> Array:
    h, skip = dense(got, "f.1", (X + lagged(X, 1)) / 2), np.zeros_like(Y)
    for name, dilation in ("f.3", 1), ("f.4", 3):
        active = np.tanh(conv(got, f"{name}.filter", h, dilation)) * expit(
            conv(got, f"{name}.gate", h, dilation)
        )
        skip, h = skip + dense(got, f"{name}.skip", active), h + dense(got, f"{name}.onward", active)
    return dense(got, "f.6", np.maximum(dense(got, "f.5", np.maximum(skip, 0)), 0))


def rnn(got: Fit) -> Array:
    states = [np.zeros(2)]
    for x in X:
        states.append(np.tanh(dense(got, "f.input", x) + dense(got, "f.state", states[-1])))
    return np.array(states[1:])


def gate(got: Fit, name: str, x: Array, h: Array) -> Array:
    return np.asarray(dense(got, f"f.{name}_input", x) + dense(got, f"f.{name}_state", h))


def gru(got: Fit) -> Array:
    states = [np.zeros(2)]
    for x in X:
        h = states[-1]
        reset, update = expit(gate(got, "reset", x, h)), expit(gate(got, "update", x, h))
        new = np.tanh(dense(got, "f.new_input", x) + reset * dense(got, "f.new_state", h))
        states.append((1 - update) * new + update * h)
    return np.array(states[1:])


def lstm(got: Fit) -> Array:
    states, cell = [np.zeros(2)], np.zeros(2)
    for x in X:
        admit, forget, new, emit = (
            gate(got, name, x, states[-1]) for name in ("admit", "forget", "new", "emit")
        )
        cell = expit(1 + forget) * cell + expit(admit) * np.tanh(new)
        states.append(expit(emit) * np.tanh(cell))
    return np.array(states[1:])


def transformer(got: Fit) -> Array:
    def norm(name: str, x: Array) -> Array:
        scaled = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return np.asarray(got[f"{name}.scale"] * scaled + got[f"{name}.shift"])

    h, attention = dense(got, "f.1", X), "f.2.branch.2"
    q, k, v = (
        np.einsum("hpi,ti->htp", got[f"{attention}.{part}"], norm("f.2.branch.1", h))
        for part in ("query", "key", "value")
    )
    lag = np.subtract.outer(np.arange(STEPS), np.arange(STEPS))
    scores = q @ k.transpose(0, 2, 1) / np.sqrt(2) + got[f"{attention}.bias"][:, lag.clip(0, 4)]
    mixed = softmax(np.where((lag >= 0) & (lag < 5), scores, -np.inf), axis=2) @ v
    h = h + np.einsum("ohp,htp->to", got[f"{attention}.merge.w"], mixed) + got[f"{attention}.merge.b"]
    h = h + dense(got, "f.3.branch.3", leaky(dense(got, "f.3.branch.2", norm("f.3.branch.1", h))))
    return dense(got, "f.5", norm("f.4", h))


def dense_pair(got: Fit) -> Array:
    return np.asarray(
        leaky(dense(got, "f.first", X) + dense(got, "f.second", X**2)) @ got["f.w"] + got["f.b"]
    )


NETS: list[tuple[str, str, Callable[[Fit], Array]]] = [
    ("mlp([5, 4], Out)", "f(x)", mlp),
    ("mlp([], Out)", "f(x)", lambda got: dense(got, "f.1", X)),
    ("mlp_by(Group, [4], Out)", "f(x, group)", mlp_by),
    ("embedding(Group, Out)", "f(group)", lambda got: got["f.table"][GROUP]),
    ("waveform([2], 4, Out)", "[f(transpose([x[t], x[t]^2])) for t in T]", waveform),
    ("bilinear()", "f(x, x^2)", lambda got: np.einsum("ta,ac,tc->t", X, got["f.w"], X**2) + got["f.b"]),
    ("dot_product()", "f(x, x^2)", lambda got: (X**3).sum(1) + got["f.b"]),
    ("dense_pair(4)", "f(x, x^2)", dense_pair),
    ("conv(3, 2, Out)", "f(x)", lambda got: conv(got, "f", X, 2)),
    ("wavenet([2, 3], [1, 3], 4, 2, Out)", "f(x)", wavenet),
    ("rnn(Out)", "f(x)", rnn),
    ("gru(Out)", "f(x)", gru),
    ("lstm(Out)", "f(x)", lstm),
    ("transformer(1, 2, 4, 5, Out)", "f(x)", transformer),
]


@pytest.mark.parametrize(("net", "call", "oracle"), NETS, ids=[net for net, _, _ in NETS])
def test_values_match_numpy(net: str, call: str, oracle: Callable[[Fit], Array]) -> None:
    got = fit(model_of(net, call), write_arrays(x=X, y=Y, group=GROUP), "--steps=3", "--restarts=1")
    np.testing.assert_allclose(got["h"], oracle(got), atol=1e-4)


def test_predict_holds_the_weights_and_continues_the_sequence() -> None:
    first, later = (
        write_arrays(x=X[part], y=Y[part], group=GROUP[part]) for part in (slice(15), slice(15, None))
    )
    got = fit(model_of("gru(Out)"), first, "--steps=3", "--restarts=1")
    np.testing.assert_allclose(predict(got, later)["h"], gru(got)[15:], atol=1e-4)


def test_a_weight_can_be_held_and_the_summary_counts_them() -> None:
    got = fit(
        model_of("mlp([5], Out)"), write_arrays(x=X, y=Y, group=GROUP), "--steps=3", "--set=f.2.b=[1,2]"
    )
    assert got["f.2.b"].tolist() == [1, 2]
    summary = run("show", got.path).stdout
    assert ["f", "32"] in [line.split() for line in summary.splitlines()]
    assert "f.1.w" not in summary


GAPS = """dim Event
data time[Event]: real
param rate: positive
output gap = intervals(time)
observe gap ~ exponential(rate)
"""


def test_a_time_that_goes_backwards_names_its_row() -> None:
    table = write_table(time=[0, 1, 1, 0.5, 2, 1])
    assert f"earlier than the one before it: {table}, row 5" in error_of("fit", write_model(GAPS), table)


def test_new_events_leave_the_fitted_gaps_alone() -> None:
    got = fit(write_model(GAPS), write_table(time=[0, 4, 4, 6, 14]))
    assert got["gap"].tolist() == [3, 4, 1, 2, 8]
    assert predict(got, write_table(time=[14, 14.5, 30]))["gap"].tolist() == [1, 0.5, 15.5]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("mlp(widths, Z)", "dense(Z) >> layer_norm()"),
        ("wavenet(kernels, dilations, channels, smoothing, C)", "lstm(C)"),
        ("wavenet(kernels, dilations, channels, smoothing, C)", "transformer(2, 4, channels, 64, C)"),
        ("bilinear()", "dot_product()"),
        ("bilinear()", "dense_pair()"),
        ("exponential(exp(log_rate(m, c)))", "active_or_silent(0.9, weibull(exp(log_rate(m, c)), 2))"),
    ],
)
def test_each_part_of_c3po_is_one_line(old: str, new: str) -> None:
    text = (MODELS / "c3po.tacit").read_text(encoding="utf-8")
    assert text.count(old) == 1
    run("check", write_model(text.replace(old, new)), write_arrays(time=np.arange(STEPS), mark=X))
