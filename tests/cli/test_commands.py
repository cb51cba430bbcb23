"""The commands, their flags and the fit directory, on models whose answers have closed forms."""

import hashlib
import json
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import (
    MODELS,
    PROGRAM,
    Array,
    error_of,
    fit,
    interrupted_fit,
    load_fit,
    parse_csv,
    predict,
    run,
    run_json,
    score,
    write_arrays,
    write_model,
    write_table,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

LINE = """
dim Obs
data x[Obs]: real
data y[Obs]: real
param level: real
param slope: real
param noise: positive
observe y[i] ~ normal(level + slope * (x[i] - mean(x)), noise)
"""

COSINES = """
dim Obs
dim K = 2
data x[Obs]: real
data y[Obs]: real
param weight[K]: real
param noise: positive
observe y[i] ~ normal(sum(weight[k] * cos(k * x[i]) for k in K), noise)
"""

GROUPS = """
dim Obs, Group
data group[Obs]: Group
data y[Obs]: real
param spread: positive
param noise: positive
latent effect[Group] ~ normal(0, spread)
observe y[i] ~ normal(effect[group[i]], noise)
"""

GROUP_MEANS = """
dim Obs, Group
data group[Obs]: Group
data y[Obs]: real
param center[Group]: real
observe y[i] ~ normal(center[group[i]], 1)
"""

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(0, 3, 60)
Y = 1 + 2 * np.cos(X) - np.cos(2 * X) + 0.2 * RANDOM.normal(size=60)
COMMANDS = ["fit", "check", "explain", "show", "predict", "score", "select"]


def points(rows: slice = slice(None)) -> Path:
    return write_table(x=X[rows], y=Y[rows])


def least_squares(design: Array, train: Array) -> Array:
    """The log density of every point under the maximum-likelihood regression on the rows in `train`."""
    residual = Y - design @ np.linalg.lstsq(design[train], Y[train], rcond=None)[0]
    return np.asarray(stats.norm.logpdf(residual, scale=np.sqrt(np.mean(residual[train] ** 2))))


def line_density(train: Array) -> Array:
    return least_squares(np.c_[np.ones(60), X], train)


def cosine_density(terms: int, train: Array) -> Array:
    return least_squares(np.cos(np.outer(X, np.arange(terms))), train)


def listing() -> list[str]:
    return sorted(str(path) for path in Path().rglob("*"))


@pytest.mark.parametrize("command", COMMANDS)
def test_help(command: str) -> None:
    assert f"\n  {command} " in run("--help").stdout
    text = run(command, "--help").stdout
    assert text.startswith(f"Usage: tacit {command} ")
    assert text == run("help", command).stdout


def test_version() -> None:
    assert [line.split()[0] for line in run("--version").stdout.splitlines()] == ["tacit", "LLVM", "OpenBLAS"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("", "Usage: tacit COMMAND"),
        ("predcit", "did you mean `predict`?"),
        ("fit", "too few arguments"),
        ("show a b c", "too many arguments"),
        ("fit MODEL DATA --restrats=3", "did you mean --restarts?"),
        ("fit MODEL DATA -z", "no flag -z"),
        ("fit MODEL DATA --seed", "--seed needs a value"),
        ("fit MODEL DATA --json=1", "--json takes no value"),
        ("fit MODEL DATA --folds 3", "--folds does not apply"),
        ("fit MODEL DATA --threads 0", "from 1 to 1024"),
        ("fit MODEL DATA --steps 1.5", "whole number"),
        ("fit MODEL DATA --time nan", "positive number of seconds"),
        ("fit MODEL DATA --set noise", "NAME=VALUE"),
        ("fit MODEL DATA --set noise=inf", "not a finite number"),
        ("fit MODEL DATA --set weight=[1,2,3]", "a list of 2 (K)"),
        ("fit MODEL DATA --set weight=[1,two]", "`two` is not a finite number"),
        ("fit MODEL DATA --init nosie=1", "did you mean `noise`?"),
        ("fit MODEL DATA -o absent/fit", "cannot save a fit as absent/fit"),
        ("explain MODEL --emit c", "ir, loops, llvm or asm"),
        ("select MODEL DATA --over K=1..2", "exactly one of"),
        ("select MODEL DATA --over K=3..1 --folds 2", "rising range"),
        ("select MODEL DATA --over K=1..1000000000 --folds 2", "the limit is 10000"),
        ("select MODEL DATA --folds 2 --along Osb", "did you mean `Obs`?"),
    ],
)
def test_wrong_calls(call: str, message: str) -> None:
    files = {"MODEL": write_model(COSINES), "DATA": points()}
    before = listing()
    assert message in error_of(*(files.get(word, word) for word in call.split()), status=2)
    assert listing() == before


def test_fit_records_what_reproduces_it() -> None:
    model, data = write_model(LINE), points()
    printed = run_json("fit", model, data, "--seed", 7)
    fitted = load_fit(Path(f"{model.stem}.fit"))
    assert printed == fitted.info == run_json("show", fitted.path)
    assert_allclose(fitted.objective, line_density(np.arange(60)).sum(), atol=1e-5)
    assert_allclose([fitted.trace[-1], fitted["objective"]], fitted.objective)
    expected = {"format": 1, "seed": 7, "dims": {"Obs": 60}, "converged": True, "points": 60, "warnings": []}
    assert {key: printed[key] for key in expected} == expected
    assert printed["model"]["sha256"] == hashlib.sha256(model.read_bytes()).hexdigest()
    assert printed["files"] == [{"path": str(data), "sha256": hashlib.sha256(data.read_bytes()).hexdigest()}]


def test_show_repeats_the_summary() -> None:
    model = write_model(
        LINE.replace("noise: positive", "noise: positive ~ gamma(2, 1)") + "output twice = 2 * x"
    )
    data = write_table(x=X, y=np.where(np.arange(60) < 3, np.nan, Y))
    printed = run("fit", model, data, "-o", "saved").stdout
    summary = run("show", "saved").stdout
    assert printed.startswith(summary)
    for words in "Obs = 60", "57 cells observed, 3 missing", "(log_posterior)", "positive", "gamma(2, 1)":
        assert words in summary
    row = next(line for line in summary.splitlines() if line.startswith("twice[Obs]"))
    quartiles = np.quantile(2 * X, [0, 0.25, 0.5, 0.75, 1], method="nearest")
    assert_allclose([float(word) for word in row.split()[2:]], quartiles, rtol=1e-3)


def test_labels_stay_text() -> None:
    labels = ["=1+1", "-3", 'a,"b"', "naïve", "\x1b[2Jred", "@sum"]
    fitted = fit(write_model(GROUPS), write_table(group=np.tile(labels, 10), y=Y), spread=1, noise=1)
    rows = parse_csv(run("show", fitted.path, "effect").stdout)
    assert [row["Group"] for row in rows] == ["'=1+1", "-3", 'a,"b"', "naïve", "\\u001b[2Jred", "'@sum"]
    assert_allclose([float(row["effect"]) for row in rows], Y.reshape(10, 6).sum(0) / 11)
    assert_allclose([float(row["sd"]) for row in rows], 11**-0.5)
    assert "effect[\\u001b[2Jred]" in run("show", fitted.path).stdout
    assert json.loads((fitted.path / "labels.json").read_text(encoding="utf-8")) == {"Group": labels}
    assert "did you mean `effect`?" in error_of("show", fitted.path, "efect", status=2)


def test_set_holds_a_param() -> None:
    model, data, weights = write_model(COSINES), points(), write_arrays(w=[0.5, 0.5])
    expected = stats.norm.logpdf(Y, 0.5 + 0.5 * np.cos(X), 2).sum()
    for value in "0.5", "[0.5, 5e-1]", f"{weights}:w":
        fitted = fit(model, data, "--set", "noise=9", weight=value, noise=2)
        assert_allclose(fitted.objective, expected)
    weights.unlink()
    assert_allclose(score(fitted, data), expected)


def test_options_are_defaults_for_flags() -> None:
    model = write_model(LINE + "option seed = 5\noption restarts = 2\n")
    info = fit(model, points(), "--restarts", 3).info
    assert (info["seed"], info["starts"]) == (5, 3)
    assert "`option seed` needs a whole number" in error_of("check", write_model(LINE + "option seed = 0.5"))


def test_a_short_fit_warns_and_can_go_on() -> None:
    model, data = write_model(COSINES), points()
    short = fit(model, data, "--steps", 1, "--restarts", 1, "--init", "weight=[50,-50]")
    assert (short.info["converged"], short.info["stop"]) == (False, "steps")
    assert "ran out of steps" in short.info["warnings"][-1]
    whole = fit(model, data, "--init", short.path, "--restarts", 1)
    assert_allclose(whole.objective, cosine_density(2, np.arange(60)).sum(), atol=1e-5)
    assert "no `weight`" in fit(model, data, "--init", whole.path, K=3).info["warnings"][0]


def test_init_matches_labels() -> None:
    model, group = write_model(GROUP_MEANS), np.tile(["a", "b", "c"], 20)
    y = Y + np.tile([0, 100, -100], 20)
    first = fit(model, write_table(group=group, y=y))
    again = fit(model, write_table(group=group[::-1], y=y[::-1]), "--init", first.path, "--restarts", 1)
    assert_allclose(again.trace[0], first.objective, atol=1e-5)


def test_only_force_replaces_and_only_a_fit() -> None:
    model, data = write_model(LINE), points()
    old = fit(model, data)
    (old.path / "notes.txt").write_text("mine")
    assert "--force" in error_of("fit", model, "unread.csv", "-o", old.path, status=2)
    before = listing()
    run("fit", model, data, "--set", "noise=3", "-o", f"{old.path}/", "--force")
    assert load_fit(old.path)["noise"] == 3
    assert listing() == before
    Path("folder").mkdir()
    shutil.copy(data, "folder")
    for other in "folder", data:
        assert "is not a fit" in error_of("fit", model, data, "-o", other, "--force", status=2)
    assert "cannot replace" in error_of("predict", old.path, data, "-o", old.path, "--force", status=2)


def test_a_failed_save_keeps_the_old_fit() -> None:
    model, data = write_model(LINE), write_table(x=np.tile(X, 20), y=np.tile(Y, 20))
    old = fit(model, data)
    before = listing()
    done = subprocess.run(
        [PROGRAM, "fit", model, data, "--set", "noise=3", "-o", old.path, "--force"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192)),
        capture_output=True,
        check=False,
    )
    assert done.returncode == 1
    assert listing() == before
    assert load_fit(old.path).info == old.info


def test_a_value_that_is_not_finite_is_never_saved() -> None:
    model, data = write_model(LINE + "output broken = log(-noise)"), points()
    before = listing()
    assert "broken" in error_of("fit", model, data, status=3)
    assert listing() == before


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("fit.json", '{"format": 2}', "use a newer Tacit"),
        ("fit.json", '{"format": 1}', "fit.json is incomplete"),
        ("fit.json", '{"form', "fit.json cannot be read"),
        ("labels.json", '{"Obs": ["a"]}', "wrong number of labels"),
        ("values.npz", "", "values.npz"),
        ("data.npz", "", "data.npz"),
        ("model.tacit", COSINES, "no value of this shape for the param `weight`"),
    ],
)
def test_damage_is_reported(name: str, text: str, message: str) -> None:
    data = points()
    fitted = fit(write_model(LINE), data)
    (fitted.path / name).write_text(text)
    assert message in error_of("score", fitted.path, data)


def test_a_fit_moves_with_its_imports_and_only_its_variables() -> None:
    Path("source/parts").mkdir(parents=True)
    Path("source/parts/maths.tacit").write_text("fn centered(v, all) = v - mean(all)\n")
    model = Path("source/line.tacit")
    model.write_text('import "parts/maths.tacit"' + LINE.replace("(x[i] - mean(x))", "centered(x[i], x)"))
    fitted = fit(model, write_table(x=X[:40], y=Y[:40], patient=["private"] * 40))
    assert not any(b"patient" in path.read_bytes() for path in fitted.path.rglob("*.*"))
    shutil.rmtree("source")
    moved = load_fit(fitted.path.rename("moved élsewhere"))
    assert_allclose(score(moved, points(slice(40, 60))), line_density(np.arange(40))[40:].sum(), rtol=1e-4)


def test_holdout_and_score_agree() -> None:
    model = write_model(LINE)
    held = fit(model, points(), "--holdout", "Obs=40:60")
    expected = line_density(np.arange(40))
    assert_allclose(held.objective, expected[:40].sum(), atol=1e-5)
    assert held.info["holdout"] == {
        "kind": "log_likelihood",
        "value": pytest.approx(expected[40:].sum(), rel=1e-4),
        "points": 20,
    }
    assert_allclose(score(held, points(slice(40, 60))), held.info["holdout"]["value"])


def test_predict_gives_only_the_new_positions() -> None:
    group = np.tile(["a", "b", "c"], 20)
    fitted = fit(write_model(GROUPS), write_table(group=group, y=Y), spread=1, noise=1)
    new = predict(fitted, write_table(group=["c", "unseen"]))
    means = Y.reshape(20, 3).sum(0) / 21
    assert_allclose(new["y"], [means[2], 0], atol=1e-9)
    assert_allclose(new["y.sd"], np.sqrt([1 + 1 / 21, 2]))
    assert_allclose(new["effect"], [*means, 0], atol=1e-9)
    assert new.info["dims"] == {"Obs": 2, "Group": 4}
    assert "Group: 1 label reused, 1 new" in run("show", new.path).stdout
    assert "holds a prediction" in error_of("score", new.path, points(), status=2)


def test_new_positions_of_a_param_are_refused() -> None:
    fitted = fit(write_model(GROUP_MEANS), write_table(group=np.tile(["a", "b"], 30), y=Y))
    new = write_table(group=["unseen"], y=[1.0])
    assert "`center` has no fitted value" in error_of("score", fitted.path, new)
    assert "cannot extend Group" in error_of("score", fitted.path, new, "--along", "Group")


@pytest.mark.parametrize("method", ["holdout", "test", "folds"])
def test_select_ranks_by_unseen_data(method: str) -> None:
    rows = np.arange(60)
    arguments: list[object] = {
        "holdout": [points(), "--holdout", "Obs=40:60"],
        "test": [points(slice(40)), "--test", points(slice(40, 60))],
        "folds": [points(), "--folds", 3],
    }[method]
    parts = [rows // 20 == part for part in (range(3) if method == "folds" else [2])]
    expected = [sum(cosine_density(terms, ~part)[part].sum() for part in parts) for terms in range(1, 5)]
    call = ["select", write_model(COSINES), *arguments, "--over", "K=1..4"]
    answer = run_json(*call, "--threads", 3, "-o", "best")
    assert [row["set"] for row in answer["rows"]] == [{"K": terms} for terms in range(1, 5)]
    assert_allclose([row["test"] for row in answer["rows"]], expected, atol=0.01)
    best = int(np.argmax(expected)) + 1
    assert answer["best"] == {"K": best}
    assert answer == run_json(*call, "--threads", 1)
    train = rows if method == "folds" else rows[:40]
    assert_allclose(load_fit(Path("best")).objective, cosine_density(best, train)[train].sum(), atol=1e-4)
    assert run(*call).stdout.startswith(f"Best       K={best}\n")


def test_select_crosses_models_and_values() -> None:
    models = [write_model(LINE), write_model(COSINES)]
    answer = run_json("select", *models, points(), "--over", "noise=0.5,2", "--holdout", "Obs=40:60")
    assert [(row["model"], row["set"]["noise"]) for row in answer["rows"]] == [
        (str(model), noise) for model in models for noise in (0.5, 2)
    ]
    grid = run_json("select", models[1], points(), "--over", "K=1,3", "--over", "noise=1..2", "--folds", 2)
    assert [row["set"] for row in grid["rows"]] == [
        {"K": k, "noise": noise} for k in (1, 3) for noise in (1, 2)
    ]


def test_select_ranks_only_like_with_like() -> None:
    scaled = write_model(LINE.replace("observe y[i]", "let z = y / 10\nobserve z[i]"))
    assert "different expressions" in error_of("select", write_model(LINE), scaled, points(), "--folds", 2)
    kmeans = [MODELS / "kmeans.tacit", write_arrays(x=np.c_[X, Y])]
    assert "assignments are optimised" in error_of("select", *kmeans, "--over", "K=2..3", "--folds", 2)


def test_check_and_explain_save_nothing() -> None:
    model, data = write_model(GROUPS), write_table(group=np.tile(["a", "b"], 30), y=Y)
    before = listing()
    assert "No errors" in run("check", model).stdout
    assert "Obs = 60, Group = 2" in run("check", model, data).stdout
    assert "stand-in" in run("explain", model).stderr
    answer = run_json("explain", model, data)
    assert not answer["stand_in"]
    assert {"effect": True}.items() <= {entry["name"]: entry["exact"] for entry in answer["unknowns"]}.items()
    assert "define " in run("explain", model, data, "--emit", "llvm").stdout
    assert listing() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_best_so_far(number: signal.Signals) -> None:
    data = write_arrays(x=np.tile(X, 2000), y=np.tile(Y, 2000))
    # Normal rows would reduce to a few sums, and the fit would end before the signal.
    model = write_model(COSINES.replace("normal(", "student_t(4, "))
    cut = interrupted_fit(number, b"objective", model, data, "--restarts=100000")
    assert (cut.info["converged"], cut.info["stop"]) == (False, "signal")
    mean = cut["weight"][0] + cut["weight"][1] * np.cos(X)
    assert_allclose(cut.objective, 2000 * stats.t.logpdf(Y, 4, mean, cut["noise"]).sum())


def test_clusters_are_counted_and_new_points_assigned() -> None:
    x = np.r_[RANDOM.normal(0, 1, (70, 2)), RANDOM.normal(4, 1, (30, 2))]
    fitted = fit("gaussian_mixture", write_arrays(x=x), K=2)
    name = next(entry["name"] for entry in fitted.info["values"] if "levels" in entry)
    cluster, probability = fitted[name], fitted[f"{name}.prob"]
    assert cluster.dtype == np.int64
    printed = [line.split() for line in run("show", fitted.path).stdout.splitlines()[-2:]]
    assert [int(row[1]) for row in printed] == np.bincount(cluster).tolist()
    separation = [probability[cluster == k, k].mean() for k in range(2)]
    assert_allclose([float(row[3]) for row in printed], separation, atol=1e-3)
    rows = parse_csv(run("show", fitted.path, name).stdout)
    assert_allclose([float(row["prob.1"]) for row in rows], probability[:, 1])
    new = predict(fitted, write_arrays(x=x[60:80]))
    assert_array_equal(new[name], cluster[60:80])
    assert_allclose(new[f"{name}.prob"], probability[60:80], atol=1e-6)
