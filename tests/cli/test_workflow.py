"""Separate fits by label, fitting again, and starting from an example."""

import json
import shutil
from pathlib import Path

import numpy as np
from harness import (
    MODELS,
    error_of,
    fit,
    predict,
    run,
    run_json,
    score,
    write_arrays,
    write_model,
    write_table,
)
from numpy.testing import assert_allclose, assert_array_equal

GROUPS = """dim Obs, Group
data group[Obs]: Group
data y[Obs]: real
param level: real
param offset[Group]: real ~ normal(0, 2)
latent shared ~ normal(0, 1)
output expected[i in Obs] = level + shared + offset[group[i]]
observe y[i] ~ normal(expected[i], 1)
"""
SITE = np.array(list("abbabaab"))
GROUP = np.array(list("uvwvuuvw"))
Y = np.random.default_rng(0).normal(size=8)


def rows_of(sites: str) -> Path:
    keep = np.isin(SITE, list(sites))
    return write_table(site=SITE[keep], group=GROUP[keep], y=Y[keep])


def test_each_label_gets_the_fit_that_it_would_get_alone() -> None:
    model = write_model(GROUPS)
    together = fit(model, rows_of("ab"), "--by", "site")
    alone = [fit(model, rows_of(site)) for site in "ab"]
    for name in "objective", "level", "shared.sd":
        assert_array_equal(together[name], [one[name] for one in alone])
    assert_array_equal(together["offset"], np.hstack([one["offset"] for one in alone]))
    assert_array_equal(together["expected"][SITE == "b"], alone[1]["expected"])
    assert '"b/w"' in run("show", together.path, "offset").stdout
    assert run_json("verify", together.path, "--threads", 1)["exact"]

    new = [write_table(group=["v"], y=[1.0]), write_table(group=["w", "u"], y=[2.0, 3.0])]
    both = write_table(site=list("bab"), group=list("wvu"), y=[2.0, 1.0, 3.0])
    assert_allclose(score(together, both), score(alone[0], new[0]) + score(alone[1], new[1]))
    predicted = predict(together, write_table(site=list("bab"), group=list("wvu")))
    assert_allclose(predicted["y"][::2], predict(alone[1], write_table(group=["w", "u"]))["y"])
    assert "no fit for site 'c'" in error_of(
        "score", together.path, write_table(site=["c"], group=["u"], y=[0])
    )
    again = fit(model, rows_of("b"), "--by", "site", "--init", together.path, "--steps", 1)
    assert_allclose(again["level"], [alone[1]["level"]], rtol=1e-4)


def test_a_failure_names_its_label() -> None:
    model = write_model("dim N\ndata y[N]: real\nparam m: real\nobserve y[i] ~ normal(m, min(y))\n")
    data = write_table(site=list("aabb"), y=[1, 2, -1, 2])
    assert "site 'b': " in error_of("fit", model, data, "--by", "site")


def test_verify_needs_only_the_directory() -> None:
    model, data = write_model(GROUPS), rows_of("ab")
    first = fit(model, data, "--steps", 1)
    second = fit(
        model, data, "--init", first.path, "--steps", 2, "--holdout", "Obs=6:", "--seed", 3, level=0.5
    )
    shutil.rmtree(first.path)
    data.unlink()
    moved = second.path.rename("moved")
    assert "bit for bit." in run("verify", moved).stdout
    for factor, status, words in (1 + 1e-9, 0, "within tolerance"), (1.1, 1, "`offset` differs"):
        write_arrays(**(second.values | {"offset": factor * second["offset"]})).replace(moved / "values.npz")
        done = run("verify", moved, status=status)
        assert words in done.stdout + done.stderr
    (moved / "model.tacit").write_text(GROUPS + "# edited\n")
    assert "has changed" in error_of("verify", moved)
    (moved / "fit.json").write_text(json.dumps(second.info | {"stop": "time"}))
    assert "--steps" in error_of("verify", moved)


def test_new_copies_an_example_and_replaces_nothing() -> None:
    assert "kmeans" in run("new").stdout
    run("new", "mine", "gpfa")
    assert Path("mine.tacit").read_text() == (MODELS / "gpfa.tacit").read_text()
    assert "exists" in error_of("new", "mine.tacit", status=2)
    assert "did you mean `kmeans`" in error_of("new", "other", "kmean", status=2)
