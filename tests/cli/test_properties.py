"""What must hold for every legal model, on random ones. TACIT_SEEDS=A:B tries others."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import MODELS, PROGRAM, Array, Fit, fit, predict, run, run_json, write_arrays, write_model
from numpy.testing import assert_allclose
from random_models import RandomModel

SEEDS = range(*map(int, os.environ.get("TACIT_SEEDS", "0:8").split(":")))


def is_exact(got: Fit) -> bool:
    return bool(got.info["objective"]["kind"] != "elbo")


def tolerance(model: RandomModel) -> float:
    if model.density:  # the evidence is itself an estimate, from 1,000 draws
        return 0.2
    return 5e-3 if model.gridded else 1e-5


def check_answer(model: RandomModel, got: Fit, rows: Array) -> None:
    want = model.answer(got.values, rows)
    if not is_exact(got):
        assert got.objective < want.evidence + (0.5 if model.density else 0.05), got.info["plan"]
        return
    assert got.objective == pytest.approx(want.evidence, abs=tolerance(model)), got.info["plan"]
    if not model.density:
        assert_allclose(got["m"], model.laid_out(want.mean[: model.rows]), atol=10 * tolerance(model))
        assert_allclose(
            got.values.get("m.sd", 0), model.laid_out(want.sd[: model.rows]), atol=10 * tolerance(model)
        )


def check_new_rows(model: RandomModel, got: Fit, old: Array) -> None:
    scored = run_json("score", got.path, write_arrays(**model.arrays(~old)), "--along=N")
    forecast = predict(got, write_arrays(**model.arrays(~old, observed=not model.used)), "--along=N")
    if model.assigned or not is_exact(got) or scored["kind"] == "elbo":
        return
    before, after = model.answer(got.values, old), model.answer(got.values, old | ~old)
    assert scored["value"] == pytest.approx(
        after.evidence - before.evidence, abs=2 * tolerance(model), rel=1e-5
    )
    if not model.density:
        assert_allclose(
            forecast["m"],
            model.laid_out((before if model.used else after).mean[~old]),
            atol=10 * tolerance(model),
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_model(seed: int) -> None:
    model = RandomModel(seed)
    print(model.text())
    old = np.arange(len(model.counted)) < model.rows
    source, data = write_model(model.text()), write_arrays(**model.arrays(old))
    free = {name for name in model.params if model.rows > 2 and model.chance(0.5 * (seed % 2))}
    held = {name: value for name, value in model.params.items() if name not in free}
    holdout = model.rows > 2 and model.chance(0.3)
    flags = [
        "--steps=200" if not free else "--steps=4",
        "--restarts=1",
        *(["--holdout=N=2:3"] if holdout else []),
    ]
    got = fit(source, data, *flags, "--threads=1", **held)
    seen = old & ((np.arange(len(old)) != 2) | (not holdout))
    check_answer(model, got, seen)
    if holdout:
        if is_exact(got) and not model.assigned and got.info["holdout"]["kind"] != "elbo":
            want = model.answer(got.values, old).evidence - model.answer(got.values, seen).evidence
            assert got.info["holdout"]["value"] == pytest.approx(want, abs=2 * tolerance(model), rel=1e-5)
    else:
        check_new_rows(model, got, old)
    run("simulate", got.path, "-o", "drawn.npz")

    if seed % 4 == 1:
        threaded = fit(source, data, *flags, "--threads=2", **held)
        assert all(np.array_equal(threaded[name], value) for name, value in got.values.items())
    if is_exact(got) and not (free or holdout or model.assigned):
        rows = np.arange(model.rows) if model.ordered else model.random.permutation(model.rows)
        text, arrays = model.text(shuffled=True), model.arrays(rows)
        if model.columns and not model.correlation:
            text = re.sub(r"((?:data|observe) y2?)\[(\w), (\w)\]", r"\1[\3, \2]", text)
            arrays |= {name: arrays[name].T for name in model.observed}
        again = fit(write_model(text), write_arrays(**arrays), **held)
        assert again.objective == pytest.approx(got.objective, abs=tolerance(model))


def check_every_way(source: Path, data: Path) -> set[str]:
    """The ways in which tests/probe.c computed the objective and its gradient, all of which must agree."""
    done = subprocess.run([PROGRAM.parent / "tests" / "probe", source, data], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    ways = {name: np.array(rest, float) for name, *rest in map(str.split, done.stdout.splitlines())}
    for name, numbers in ways.items():
        plain, taken = ways["plain"], ~np.isnan(numbers) | (name != "differences")
        assert np.isfinite(plain).all()
        share = 1e-6 if name == "differences" else 1e-9
        assert_allclose(numbers[taken], plain[taken], rtol=share, atol=share * abs(plain).max(), err_msg=name)
    return set(ways)


def test_rewrites_compiled_code_and_gradients_on_random_models() -> None:
    checked = 0
    for seed in range(4 * SEEDS.start, 4 * SEEDS.stop):
        model = RandomModel(seed)
        print(seed, model.text())
        data = write_arrays(**model.arrays(np.arange(model.rows)))
        checked += bool(check_every_way(write_model(model.text()), data))
    print(checked, "were checked")
    assert checked >= len(SEEDS)


def test_a_long_sum_is_the_same_condensed() -> None:
    random = np.random.default_rng(0)
    y = random.normal(size=(20_000, 2)) @ random.normal(size=(2, 6)) + random.normal(3, 1, (20_000, 6))
    assert "condensed" in check_every_way(MODELS / "factor_analysis.tacit", write_arrays(Y=y))
