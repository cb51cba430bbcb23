"""Fits that earlier versions saved still open, and give the same answers. None is ever made again.

Running this file saves a fit for each example that has none yet.
"""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from harness import ROOT, Fit, fit, load_fit, parse_csv, predict, run, score, write_model
from numpy.testing import assert_allclose
from rule_examples import EXAMPLES

FITS = ROOT / "tests" / "fits"


def answers(path: Path) -> dict[str, Any]:
    saved = load_fit(path)
    return predict(saved, path / "new.npz").values | {"score": np.array(score(saved, path / "new.npz"))}


def softened_sds(saved: Fit) -> dict[str, Any]:
    """The tangents' file has the sds of the bound itself. Softening leaves 5 / 7 of the data's precision."""
    with np.load(saved.path / "data.npz") as old, np.load(saved.path / "new.npz") as new:
        table = np.r_[old["Y"], new["Y"]]
    (rows, columns), y, noise = table.shape, table.ravel(), saved["noise"]
    design = np.c_[np.repeat(np.eye(rows), columns, 0), np.tile(np.eye(columns), (rows, 1))]
    weights, priors = np.ones(y.size), np.ones(rows + columns)
    for _ in range(300):
        covariance = np.linalg.inv(design.T * weights @ design + np.diag(priors))
        mean = covariance @ design.T @ (weights * y)
        weights = 5 / (4 * noise**2 + (y - design @ mean) ** 2 + (design @ covariance * design).sum(1))
        priors[:rows] = (mean**2 + np.diag(covariance))[:rows] ** -0.5
    sds = np.sqrt(np.diag(np.linalg.inv(design.T * (5 / 7 * weights) @ design + np.diag(priors))))
    return {"u.sd": sds[rows - 3 : rows], "v.sd": sds[rows:]}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_old_fit_gives_the_same_answers(name: str) -> None:
    saved = load_fit(FITS / name)
    assert EXAMPLES[name].plan in run("show", saved.path).stdout
    param = next(entry["name"] for entry in saved.info["values"] if entry["kind"] == "param")
    shown = [float(row[param]) for row in parse_csv(run("show", saved.path, param).stdout)]
    assert_allclose(shown, saved[param].ravel())
    # A bound is searched for again on the new rows, and a sampled one is noisy too.
    tolerance = (
        0.1
        if name in ("sampled", "lattice", "nuts")
        else 1e-2
        if saved.info["objective"]["kind"] == "elbo"
        else 1e-6
    )
    tolerance = 1e-4 if name == "training" else tolerance  # nets run in float32
    tolerance = 1e-3 if name == "groups" else tolerance  # its nodes follow a measured error
    got = answers(saved.path)
    with np.load(saved.path / "expected.npz") as archive:
        expected = dict(archive) | (softened_sds(saved) if name == "tangent" else {})
    for key, value in expected.items():
        if key.endswith(".draws"):  # new observations call for new chains
            continue
        slack = 0 if name == "tangent" and key.endswith(".sd") else tolerance
        assert_allclose(got[key], value, rtol=tolerance, atol=slack, err_msg=key)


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
