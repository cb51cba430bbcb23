"""Fits that earlier versions saved still open, and give the same answers. None is ever made again.

Running this file saves a fit for each example that has none yet.
"""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from harness import ROOT, fit, load_fit, parse_csv, predict, run, score, write_model
from numpy.testing import assert_allclose
from rule_examples import EXAMPLES

FITS = ROOT / "tests" / "fits"


def answers(path: Path) -> dict[str, Any]:
    saved = load_fit(path)
    return predict(saved, path / "new.npz").values | {"score": np.array(score(saved, path / "new.npz"))}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_old_fit_gives_the_same_answers(name: str) -> None:
    saved = load_fit(FITS / name)
    assert EXAMPLES[name].plan in run("show", saved.path).stdout
    param = next(entry["name"] for entry in saved.info["values"] if entry["kind"] == "param")
    shown = [float(row[param]) for row in parse_csv(run("show", saved.path, param).stdout)]
    assert_allclose(shown, saved[param].ravel())
    # A bound is searched for again on the new rows, and a sampled one is noisy too.
    tolerance = (
        0.1 if name in ("sampled", "lattice") else 1e-2 if saved.info["objective"]["kind"] == "elbo" else 1e-6
    )
    tolerance = 1e-4 if name == "training" else tolerance  # nets run in float32
    tolerance = 1e-3 if name == "groups" else tolerance  # its nodes follow a measured error
    got = answers(saved.path)
    with np.load(saved.path / "expected.npz") as expected:
        for key in expected.files:
            if name == "tangent" and key.endswith(".sd"):
                # Its file has the sds of the bound itself. Softening takes 2 / 7 of the data's precision.
                assert (np.abs(got[key] / expected[key] - 1.09) < 0.095).all(), key
                continue
            assert_allclose(got[key], expected[key], rtol=tolerance, atol=tolerance, err_msg=key)


def keep(name: str) -> None:
    example = EXAMPLES[name]
    np.savez("old.npz", **example.data(example.rows))
    model = write_model(example.model)
    run("fmt", model)
    made = fit(model, "old.npz")
    assert example.plan in made.info["plan"], made.info["plan"]
    trace = (made.path / "trace.csv").read_text().splitlines(keepends=True)
    (made.path / "trace.csv").write_text(trace[0] + trace[-1])
    np.savez(made.path / "new.npz", **example.data(3, seed=1))
    np.savez_compressed(made.path / "expected.npz", **answers(made.path))
    made.path.rename(FITS / name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=FITS) as folder:
        os.chdir(folder)
        for missing in (name for name in EXAMPLES if not (FITS / name).exists()):
            keep(missing)
