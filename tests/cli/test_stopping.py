"""A stop in each phase. The work would take many minutes, so a run that ends has been stopped."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import PROGRAM, error_of, fit, load_fit, run, run_json, write_arrays, write_model, write_table
from rule_examples import EXAMPLES
from test_ranks import launch
from test_ranks import pytestmark as needs_ranks

Y = np.random.default_rng(0).normal(3, 2, 40)
NORMAL = "dim N\ndata y[N]: real\nparam level: real\nparam noise: positive\n"
OBSERVE = "observe y[n] ~ normal(level, noise)\n"
WIDE = "dim A = 200000\ndim B = 8\n"


def endless(of: str) -> str:
    return f"sum(sin(a * {of} + a2 * b) for a in A, a2 in A, b in B)"


SLOW_OUTPUT = (
    f"{NORMAL}{WIDE}{OBSERVE}output before = 2 * level\noutput slow = {endless('level')}\n"
    "output after = 3 * level\n"
)
SLOW_PLAN = f"{NORMAL}{WIDE}observe y[n] ~ normal(level + {endless('1.5')}, noise)\n"
SLOW_EVALUATION = f"{NORMAL}{WIDE}{OBSERVE}factor t = 1e-20 * {endless('level')}\n"


def test_a_slow_output_is_left_out_and_all_else_is_saved() -> None:
    data = write_arrays(y=Y)
    said = run("fit", write_model(SLOW_OUTPUT), data, "--time=2", "-o", "cut").stderr
    cut = load_fit(Path("cut"))
    assert "no time for `slow`," in said
    assert (cut.info["stop"], cut.info["converged"], "slow" in cut.values) == ("time", False, False)
    assert [cut[name] for name in ("level", "before", "after")] == pytest.approx(
        Y.mean() * np.arange(1, 4), 1e-5
    )
    assert "level" in run("show", "cut").stdout
    again = fit(write_model(NORMAL + OBSERVE), data, "--init", "cut")
    assert again.trace[0] == pytest.approx(cut.objective)


@pytest.mark.parametrize("text", [SLOW_PLAN, SLOW_EVALUATION], ids=["planning", "first evaluation"])
def test_a_stop_before_any_point_leaves_the_old_fit(text: str) -> None:
    old = fit(write_model(NORMAL + OBSERVE), data := write_arrays(y=Y))
    said = error_of("fit", write_model(text), data, "--time=0.1", "-o", old.path, "--force")
    assert said == "error: ran out of time before there was a result, and nothing is saved; raise --time\n"
    assert load_fit(old.path).info == old.info


def test_a_signal_ends_a_wait_for_data() -> None:
    os.mkfifo("pipe")
    call = [str(PROGRAM), "fit", str(write_model(NORMAL + OBSERVE)), "pipe", "-o", "none"]
    with subprocess.Popen(call, stderr=subprocess.PIPE, text=True) as process, Path("pipe").open("w"):
        process.send_signal(signal.SIGTERM)
        assert "interrupted before there was a result" in process.communicate(timeout=300)[1]
    assert (process.returncode, Path("none").exists()) == (1, False)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_fit_with_no_time_still_saves_every_quick_result(name: str) -> None:
    example = EXAMPLES[name]
    arguments = write_model(example.model), write_arrays(**example.data(example.rows))
    whole, cut = fit(*arguments, "--steps=2", "--infer=approximate"), fit(*arguments, "--time=1e-9")
    assert cut.info["stop"] == "time"
    assert {key for key in whole.values if not key.endswith(".se")} <= cut.values.keys()


def test_other_commands_stop_and_save_nothing() -> None:
    run("fit", write_model(SLOW_OUTPUT), data := write_arrays(y=Y), "--time=1", "-o", "cut")
    for command in ("predict", "cut", data, "-o", "none"), ("simulate", "cut", "-o", "none.npz"):
        assert "ran out of time" in error_of(*command, "--time=0.3")
    whole = fit(write_model(NORMAL + OBSERVE), data)
    assert "ran out of time" in error_of("score", whole.path, data, "--time=1e-9")
    assert "ran out of time" in error_of("verify", whole.path, "--time=1e-9")
    assert [*Path().glob("none*"), *Path().glob(".tacit-*")] == []


def test_labels_that_were_not_reached_are_named_and_can_be_fitted_later() -> None:
    """The second label's fit takes for ever to plan, as its rows are many."""
    sizes = {"a": 3, "b": 200_000, "c": 3}
    y = np.random.default_rng(1).normal(size=sum(sizes.values()))
    table = write_table(unit=np.repeat(list(sizes), list(sizes.values())), y=y)
    total = "sum(sin(y[i] * y[j] + k) for i in N, j in N, k in B)"
    slow = write_model(f"{NORMAL}{WIDE}observe y[n] ~ normal(level + 1e-30 * {total}, noise)\n")
    said = run("fit", slow, table, "--by=unit", "--time=1", "--threads=1", "-o", "cut").stderr
    assert "never reached 2 of the 3 labels of unit" in said
    assert "'b', 'c'" in said
    cut = load_fit(Path("cut"))
    assert cut.info["stop"] == "time"
    assert cut["level"] == pytest.approx([y[:3].mean()], 1e-4)
    assert np.isfinite(run_json("score", "cut", write_table(unit=["a"], y=[0.5]))["value"])
    assert fit(write_model(NORMAL + OBSERVE), table, "--by=unit", "--init=cut")["level"].shape == (3,)


def test_select_ranks_what_had_finished() -> None:
    models = write_model(NORMAL + OBSERVE), write_model(SLOW_PLAN)
    done = run(
        "select", *models, write_arrays(y=Y), "--holdout=N=30:40", "--time=1", "--threads=1", "-o", "best"
    )
    assert "only the candidates that had finished are ranked" in done.stderr
    assert load_fit(Path("best"))["level"] == pytest.approx(Y[:30].mean(), 1e-5)


def test_select_gives_every_candidate_a_share_of_the_time() -> None:
    example = EXAMPLES["enumeration"]
    arguments = write_model(example.model), write_arrays(**example.data(2000)), "--restarts=100000"
    done = run("select", *arguments, "--over=K=2,3,4", "--holdout=N=0:100", "--time=3", "--threads=1")
    assert done.stderr.count("ran out of time before it converged") == 3
    assert "only the candidates" not in done.stderr


@needs_ranks
def test_ranks_save_the_params_without_a_slow_output() -> None:
    said = launch(2, "fit", write_model(SLOW_OUTPUT), write_arrays(y=Y), "--time=2", "-o", "cut").stderr
    assert "`slow`" in said
    assert load_fit(Path("cut"))["level"] == pytest.approx(Y.mean(), 1e-5)


@needs_ranks
def test_ranks_stop_in_planning() -> None:
    done = launch(2, "fit", write_model(SLOW_PLAN), write_arrays(y=Y), "--time=0.1", "-o", "none", status=1)
    assert done.stderr.count("ran out of time") == 1


def test_problems_that_were_never_evaluated_stay_at_their_starts() -> None:
    text = "dim G, N\ndim A = 3000\ndata y[G, N]: real\nparam level[G]: real = 0.1\n"
    text += "observe y[g, n] ~ normal(level[g], 1)\n"
    text += "factor t[g in G] = 1e-20 * sum(sin(a * level[g] + a * a2) for a in A, a2 in A)\n"
    data = write_arrays(y=np.random.default_rng(2).normal(size=(20_000, 3)))
    said = run("fit", write_model(text), data, "--time=2", "-o", "cut").stderr
    cut = load_fit(Path("cut"))
    lacking = int(np.sum(cut["objective"] == 0))
    assert 0 < lacking < 20_000
    assert f"no time to evaluate {lacking} of the 20000 problems" in said
    assert (cut.info["stop"], cut["level"].shape) == ("time", (20_000,))
