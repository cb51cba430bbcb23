"""Chains of discrete latents, against the enumeration of every path."""

import itertools
from collections.abc import Callable

import numpy as np
import pytest
from harness import Array, Fit, fit, predict, score, write_arrays, write_model
from scipy.special import logsumexp
from scipy.stats import norm, poisson
from scipy.stats import t as student

START = np.array([0.5, 0.3, 0.2])
MOVE = np.array([[0.7, 0.2, 0.1], [0.3, 0.6, 0.1], [0.25, 0.25, 0.5]])
LEVEL = np.array([-1.0, 0.5, 2.0])
Y = np.array([0.3, -1.2, 1.9, 2.4, 0.1, -0.4, 1.0])
HELD = {"start": START, "move": MOVE, "level": LEVEL}

PARAMS = "dim Bin\ndim K = 3\nparam start[K]: simplex\nparam move[K, K]: simplex\nparam level[K]: real\n"
HEAD = PARAMS + "data y[Bin]: real\n"
STATE = "latent state[t in Bin] ~ categorical(if t == 0 then start else move[state[t - 1]])\n"
EMIT = "observe y[t] ~ normal(level[state[t]], 1)\n"
PATHS = np.array(list(itertools.product(range(3), repeat=len(Y))))


def prior(paths: Array, move: Array = MOVE, start: Array = START) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(start[paths[:, 0]]) + np.log(move[paths[:, :-1], paths[:, 1:]]).sum(1))


def emitted(means: Array, y: Array = Y) -> Array:
    return np.asarray(np.nansum(norm.logpdf(y, means), axis=1))


def moments(logs: Array, values: Array) -> tuple[Array, Array]:
    weights = np.exp(logs - logsumexp(logs))
    mean = np.tensordot(weights, values, 1)
    return mean, np.sqrt(np.tensordot(weights, (values - mean) ** 2, 1))


def assert_posterior(fitted: Fit, logs: Array) -> None:
    assert "forward-backward" in fitted.info["plan"]
    assert fitted.objective == pytest.approx(logsumexp(logs), rel=1e-10)
    np.testing.assert_allclose(fitted["state.prob"], moments(logs, np.eye(3)[PATHS])[0], atol=1e-9)


def shifted(values: Array) -> Array:
    """What came one step earlier along the last axis, and 0 at first."""
    return np.concatenate([np.zeros_like(values[..., :1]), values[..., :-1]], axis=-1)


@pytest.mark.parametrize(
    "text",
    [
        STATE + EMIT,
        "let next[t in Bin] = if t > 0 then move[state[t - 1]] else start\n"
        "latent state[t in Bin] ~ categorical(next[t])\nlet m[t in Bin] = level[state[t]]\n"
        "observe y ~ normal(m, 1)",
        "latent state[Bin] ~ categorical([1 for k in K])\n"
        "factor first = log(start[state[0]]) + size(Bin) * log(3)\n"
        "factor link[t in Bin] = log(move[state[t], state[t + 1]]) where t + 1 < size(Bin)\n" + EMIT,
    ],
)
def test_every_wording_of_a_chain(text: str) -> None:
    fitted = fit(write_model(HEAD + text), write_arrays(y=Y), **HELD)
    assert_posterior(fitted, prior(PATHS) + emitted(LEVEL[PATHS]))


@pytest.mark.parametrize(
    ("mean", "want"),
    [
        ("level[state[t]] * (if t == 0 then 0 else y[t - 1])", lambda m: m * shifted(Y)),
        ("level[state[t]] - (if t == 0 then 0 else level[state[t - 1]])", lambda m: m - shifted(m)),
        ("if t == 0 then 0 else level[state[t - 1]]", shifted),
        (
            "level[state[t]] + (if t + 1 < size(Bin) then level[state[t + 1]] else 0)",
            lambda m: m + shifted(m[:, ::-1])[:, ::-1],
        ),
    ],
)
def test_emissions_that_read_neighbours(mean: str, want: Callable[[Array], Array]) -> None:
    fitted = fit(write_model(f"{HEAD}{STATE}observe y[t] ~ normal({mean}, 1)"), write_arrays(y=Y), **HELD)
    assert_posterior(fitted, prior(PATHS) + emitted(want(LEVEL[PATHS])))


def test_transitions_that_follow_a_covariate() -> None:
    pull = np.linspace(-1, 1, len(Y))
    text = "data pull[Bin]: real\n" + STATE.replace(
        "move[state[t - 1]]", "move[state[t - 1]] * exp(pull[t] * level)"
    )
    fitted = fit(write_model(HEAD + text + EMIT), write_arrays(y=Y, pull=pull), **HELD)
    moves = MOVE * np.exp(pull[:, None, None] * LEVEL)
    moves /= moves.sum(2, keepdims=True)
    steps = np.log(moves[np.arange(1, len(Y)), PATHS[:, :-1], PATHS[:, 1:]]).sum(1)
    assert_posterior(fitted, np.log(START[PATHS[:, 0]]) + steps + emitted(LEVEL[PATHS]))


def test_barred_transitions_and_emissions_beyond_the_range_of_doubles() -> None:
    move, start = np.array([[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]]), np.array([1.0, 0, 0])
    y = np.array([900, 900, 900, -900, -900, -900, -2000.0])
    text = (HEAD + STATE + EMIT).replace("param start[K]: simplex", "data start[K]: real")
    model = write_model(text.replace("param move[K, K]: simplex", "data move[K, K]: real"))
    fitted = fit(model, write_arrays(y=y, move=move, start=start), level=LEVEL)
    assert_posterior(fitted, prior(PATHS, move, start) + emitted(LEVEL[PATHS], y))


def test_outputs_have_their_posterior_moments() -> None:
    outputs = """output signal[t in Bin] = level[state[t]]
output jump[t in Bin] = if t == 0 then 0 else abs(level[state[t]] - level[state[t - 1]])
output travel = sum(jump)
output peak = max(signal)"""
    fitted = fit(write_model(HEAD + STATE + EMIT + outputs), write_arrays(y=Y), **HELD)
    signal = LEVEL[PATHS]
    jump = np.abs(np.diff(signal, prepend=signal[:, :1]))
    drawn = 0.06
    for name, values, errors in [
        ("signal", signal, (1e-9, 1e-9)),
        ("jump", jump, (1e-9, 1e-9)),
        ("travel", jump.sum(1), (1e-9, drawn)),
        ("peak", signal.max(1), (drawn, drawn)),
    ]:
        mean, sd = moments(prior(PATHS) + emitted(signal), values)
        np.testing.assert_allclose(fitted[name], mean, atol=errors[0])
        np.testing.assert_allclose(fitted[f"{name}.sd"], sd, atol=errors[1])


def test_missing_held_out_and_new_bins() -> None:
    model, y = write_model(HEAD + STATE + EMIT), np.where(np.arange(len(Y)) == 1, np.nan, Y)
    every = prior(PATHS) + emitted(LEVEL[PATHS], y)
    early = prior(PATHS) + emitted(LEVEL[PATHS[:, :4]], y[:4])
    held = fit(model, write_arrays(y=y), "--holdout", "Bin=4:7", **HELD)
    assert_posterior(held, early)
    assert held.info["holdout"]["value"] == pytest.approx(logsumexp(every) - logsumexp(early))

    fitted = fit(model, write_arrays(y=y[:4]), **HELD)
    assert score(fitted, write_arrays(y=y[4:])) == pytest.approx(logsumexp(every) - logsumexp(early))
    continued = predict(fitted, write_arrays(y=y[4:]))
    np.testing.assert_allclose(continued["state.prob"], moments(every, np.eye(3)[PATHS])[0][4:], atol=1e-9)
    forecast = predict(fitted, write_arrays(y=np.full(3, np.nan)))
    mean, sd = moments(early, LEVEL[PATHS[:, 4:]])
    np.testing.assert_allclose([forecast["y"], forecast["y.sd"]], [mean, np.hypot(sd, 1)])


def test_a_param_takes_the_best_path() -> None:
    text = "param state[Bin]: K\nfactor link[t in Bin] = log(move[state[t - 1], state[t]]) where t > 0\n"
    fitted = fit(write_model(HEAD + text + EMIT), write_arrays(y=Y), **HELD)
    logs = prior(PATHS, start=np.ones(3)) + emitted(LEVEL[PATHS])
    np.testing.assert_array_equal(fitted["state"], PATHS[logs.argmax()])
    assert fitted.objective == pytest.approx(logs.max())


def switching(lengths: list[int]) -> list[Array]:
    random = np.random.default_rng(0)
    sequences = []
    for length in lengths:
        path = [random.choice(3, p=START)]
        while len(path) < length:
            path.append(random.choice(3, p=MOVE[path[-1]]))
        sequences.append(4 * LEVEL[path] + random.normal(size=length))
    return sequences


def forward(start: Array, move: Array, emissions: Array) -> float:
    logs = np.log(start) + emissions[0]
    for row in emissions[1:]:
        logs = np.logaddexp.reduce(logs[:, None] + np.log(move), axis=0) + row
    return float(logsumexp(logs))


def assert_maximum(fitted: Fit, sequences: list[Array]) -> None:
    def likelihood(start: Array, move: Array, level: Array) -> float:
        return sum(forward(start, move, norm.logpdf(y[:, None], level)) for y in sequences)

    found = fitted["start"], fitted["move"], fitted["level"]
    assert fitted.objective == pytest.approx(likelihood(*found), rel=1e-10)
    assert fitted.objective > likelihood(START, MOVE, 4 * LEVEL)
    random = np.random.default_rng(0)
    tilts = [0.003 * random.normal(size=value.shape) for value in found]
    for sign in (-1, 1):
        start, move, level = (value * np.exp(sign * tilt) for value, tilt in zip(found, tilts, strict=True))
        assert likelihood(start / start.sum(), move / move.sum(1, keepdims=True), level) < fitted.objective


RAGGED = (
    HEAD
    + "dim Trial\ndata trial[Bin]: Trial\n"
    + STATE.replace("t == 0", "t == 0 or trial[t] != trial[t - 1]")
    + EMIT
)


def laid_end_to_end(sequences: list[Array]) -> Fit:
    trial = np.repeat(np.arange(len(sequences)), [len(y) for y in sequences])
    return fit(write_model(RAGGED), write_arrays(y=np.concatenate(sequences), trial=trial))


def test_sequences_of_unequal_length() -> None:
    sequences = switching([1, 40, 2, 17, 90, 5, 33, 1])
    assert_maximum(laid_end_to_end(sequences), sequences)


@pytest.mark.parametrize(
    ("axes", "here", "before"), [("Trial, Bin", "r, t", "r, t - 1"), ("Bin, Trial", "t, r", "t - 1, r")]
)
def test_a_plate_of_sequences_is_the_same_as_them_end_to_end(axes: str, here: str, before: str) -> None:
    sequences = switching([9] * 40)
    head = axes.replace("Trial", "r in Trial").replace("Bin", "t in Bin")
    model = write_model(
        f"{PARAMS}dim Trial\ndata y[Trial, Bin]: real\n"
        f"latent state[{head}] ~ categorical(if t == 0 then start else move[state[{before}]])\n"
        f"observe y[r, t] ~ normal(level[state[{here}]], 1)"
    )
    fitted = fit(model, write_arrays(y=np.array(sequences)))
    assert_maximum(fitted, sequences)
    assert fitted.objective == pytest.approx(laid_end_to_end(sequences).objective, abs=1e-3)


def test_starts_on_a_sample_of_a_long_chain_rule_nothing_out() -> None:
    random = np.random.default_rng(0)
    truth = np.repeat(random.integers(3, size=700), 100)
    fitted = laid_end_to_end(np.split(6 * LEVEL[truth] + random.normal(size=truth.size), 10))
    np.testing.assert_allclose(np.sort(fitted["level"]), 6 * LEVEL, atol=0.03)
    firsts = np.bincount(truth[::7000], minlength=3) / 10
    np.testing.assert_allclose(fitted["start"][np.argsort(fitted["level"])], firsts, atol=1e-3)


def test_a_chain_for_each_separate_problem() -> None:
    sequences = switching([150, 150])
    model = write_model(
        "dim Cell, Bin\ndim K = 3\ndata y[Cell, Bin]: real\nparam start[Cell, K]: simplex\n"
        "param move[Cell, K, K]: simplex\nparam level[Cell, K]: real\n"
        "latent state[c in Cell, t in Bin] ~ "
        "categorical(if t == 0 then start[c] else move[c, state[c, t - 1]])\n"
        "observe y[c, t] ~ normal(level[c, state[c, t]], 1)"
    )
    alone = [fit(write_model(HEAD + STATE + EMIT), write_arrays(y=y)).objective for y in sequences]
    np.testing.assert_allclose(fit(model, write_arrays(y=np.array(sequences)))["objective"], alone, atol=1e-3)


def test_a_binary_chain_with_gradient_steps() -> None:
    y = np.concatenate([np.zeros(30), np.full(20, 3.0), np.zeros(25), np.full(25, 3.0)])
    y += np.random.default_rng(0).normal(size=100)
    model = write_model(
        "dim Bin\ndata y[Bin]: real\nparam bias: real\nparam hold: real\nparam lift: real\n"
        "latent on[t in Bin] ~ bernoulli(if t == 0 then 0.5 else sigmoid(bias + hold * on[t - 1]))\n"
        "observe y[t] ~ normal(lift * on[t], 1)"
    )
    fitted = fit(model, write_arrays(y=y))
    on = 1 / (1 + np.exp(-fitted["bias"] - fitted["hold"] * np.arange(2)))
    emissions = norm.logpdf(y[:, None], [0, fitted["lift"]])
    assert fitted.objective == pytest.approx(forward(np.full(2, 0.5), np.stack([1 - on, on], 1), emissions))
    assert fitted["lift"] == pytest.approx(3, abs=0.4)


def test_counts_with_many_states() -> None:
    random = np.random.default_rng(0)
    truth = np.repeat(random.permutation(np.arange(44) % 11), 15)
    counts = random.poisson(random.gamma(1, 6, size=(11, 20))[truth])
    fitted = fit("poisson_hmm", write_arrays(Y=counts.T), K=11)
    emissions = poisson.logpmf(counts[:, None], fitted["rate"]).sum(2)
    assert fitted.objective == pytest.approx(forward(fitted["start"], fitted["move"], emissions), rel=1e-10)
    assert len(set(zip(fitted["state"], truth, strict=True))) == 11


def test_nodes_of_quadrature_share_the_drawn_paths() -> None:
    model = write_model(
        HEAD + STATE + "latent b ~ student_t(9, 0, 0.5)\nobserve y[t] ~ normal(level[state[t]] + b, 1)\n"
        "output spread = sqrt(sum(level[state[t]]^2 for t in Bin)) + b\n"
    )
    fitted = fit(model, write_arrays(y=Y), **HELD)
    grid = np.linspace(-4, 4, 41)
    logs = np.concatenate(
        [prior(PATHS) + emitted(LEVEL[PATHS] + b) + student.logpdf(b, 9, 0, 0.5) for b in grid]
    )
    mean, sd = moments(logs, (grid[:, None] + np.linalg.norm(LEVEL[PATHS], axis=1)).ravel())
    np.testing.assert_allclose([fitted["spread"], fitted["spread.sd"]], [mean, sd], atol=0.05)


@pytest.mark.parametrize(("stay", "gap"), [(0.9, 1), (1 - 1e-7, 0.01)], ids=["forgets", "remembers"])
def test_a_long_chain_runs_in_spans_or_else_whole(stay: float, gap: float) -> None:
    y = np.random.default_rng(0).normal(size=50_001)
    move, level = stay * np.eye(3) + (1 - stay) * MOVE, gap * LEVEL
    model, data = write_model(HEAD + STATE + EMIT), write_arrays(y=y)
    one, two = (fit(model, data, "--threads", n, start=START, move=move, level=level) for n in (1, 2))
    np.testing.assert_array_equal(one["state.prob"], two["state.prob"])
    emission = norm.pdf(y[:, None], level)
    filtered, later, scales = emission.copy(), np.ones_like(emission), np.zeros(len(y))
    for t in range(len(y)):
        filtered[t] *= filtered[t - 1] @ move if t else START
        scales[t] = filtered[t].sum()
        filtered[t] /= scales[t]
    for t in range(len(y) - 1, 0, -1):
        later[t - 1] = move @ (emission[t] * later[t]) / scales[t]
    assert one.objective == pytest.approx(np.log(scales).sum(), abs=1e-6)
    np.testing.assert_allclose(one["state.prob"], filtered * later, atol=1e-9)
