"""A quick part of tests/sweep, and checks that the sweep sees a fit that is wrong."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
from harness import MODELS, PROGRAM, ROOT

# Most edits and rules.
QUICK = [
    "mixed_model.[!rl]*",
    "mixed_model.random_slope.seconds",
    "mixed_model.likelihood.student_t",
    "gp_regression.units.*",
    "gp_regression.offset.*",
    "poisson_mixed_model.large_counts",
    "poisson_mixed_model.likelihood.*",
    "eight_schools.gaps",
    "sparse_gp_regression.shuffled",
    "hierarchical_gp_clusters.gaps",
    "factor_analysis.unequal.*",
    "bayesian_pca.gaps",
    "gaussian_mixture.units.*",
    "kmeans.offset.*",
    "poisson_hmm.gaps",
    "bayesian_gpfa.shuffled",
    "lds.offset.Y",
    "poisson_gplvm.gaps",
    "mofa.second_observe",
    "nmf_plain.param_priors",
    "vae.shuffled",
]


def sweep(*arguments: object, program: Path = PROGRAM) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-B", "-m", "tests.sweep", *map(str, arguments)]
    environment = os.environ | {"TACIT": str(program)}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert done.stderr == ""
    return done


def results(*arguments: object, program: Path = PROGRAM) -> dict[str, Any]:
    path = Path("results.jsonl").resolve()
    status = sweep(*arguments, "--limit=300", "--results", path, program=program).returncode
    rows = {row["name"]: row for row in map(json.loads, path.read_text().splitlines())}
    assert status == any(row["flags"] for row in rows.values())
    return rows


def faults(row: dict[str, Any]) -> set[str]:
    return set(row["flags"]) - {"slow"}


def spoiled(flags: str) -> Path:
    """The program, with more flags for each fit that does not start from the truth."""
    path = Path("spoiled").resolve()
    path.write_text(
        f'#!/bin/sh\ncase "$*" in fit*" default "*) set -- "$@" {flags};; esac\nexec "{PROGRAM}" "$@"\n'
    )
    path.chmod(0o755)
    return path


def test_every_model_is_a_base_with_variants() -> None:
    names = sweep("--list").stdout.split()
    models = {
        path.stem for folder in (MODELS, ROOT / "tests/sweep/models") for path in folder.glob("*.tacit")
    }
    assert {name.partition(".")[0] for name in names if "." in name} == models
    assert len(set(names)) == len(names) >= 500 + len(models)


def test_defaults_do_as_well_as_the_truth() -> None:
    rows = results(*QUICK)
    assert len(rows) >= 40
    assert [name for name, row in rows.items() if row["default"]["objective"] is None] == []
    assert {name: row["flags"] for name, row in rows.items() if faults(row)} == {}
    assert rows["mixed_model.gaps"]["keeps_rule"]
    assert not rows["mixed_model.likelihood.student_t"]["keeps_rule"]


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        ("completion.gaps", 22),  # a weak factor of a sparse table
        ("two_views.gaps", 11),  # a component that one view barely shares
        ("bayesian_gplvm.gaps", 22),  # a stray row
        ("poisson_gplvm.prior.x", 11),  # inputs with heavy tails
        ("gaussian_mixture.unequal.weight", 12),  # a cluster of a few points
        ("hmm.to_param.state", 22),  # a best path
        ("poisson_hmm.group", 33),  # seeds without closed forms
        ("kmeans.group", 32),  # seeds for assignments beside latents
        ("two_views.tenfold", 35),  # a blend of a shared and a private component
        ("poisson_gplvm.tenfold", 7717),  # a fold, among rows that look like strays
        ("lda.tenfold", 47),  # cells that hold themselves on
    ],
)
def test_a_search_that_has_many_summits_finds_the_truth_s(name: str, seed: int) -> None:
    row = results(name, "--seed", seed)[name]
    assert row["default"]["objective"] > row["from_truth"]["objective"] - 1


def test_rounding_beside_a_singular_covariance_wins_no_search() -> None:
    row = results("lds.unequal.C", "--seed", 37)["lds.unequal.C"]
    assert row["default"]["objective"] == pytest.approx(row["from_truth"]["objective"], abs=0.1)


def test_a_few_distinct_signals_may_be_missed_by_chance() -> None:
    row = results("bayes_gmm.unequal.weight", "--seed", 33)["bayes_gmm.unequal.weight"]
    assert row["default"]["distinct"] == 4
    assert faults(row) == set()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [("--set=length=1e4", {"lower", "recovery", "coverage"}), ("--set=length=-1", {"fails"})],
)
def test_a_wrong_fit_is_flagged_and_kept(flags: str, expected: set[str]) -> None:
    kept = Path("kept").resolve()
    assert faults(results("pooled_gp", "--keep", kept, program=spoiled(flags))["pooled_gp"]) == expected
    again = subprocess.run(
        ["sh", "-e", "commands"],
        cwd=kept / "pooled_gp",
        env=os.environ | {"TACIT": str(PROGRAM)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert again.stdout.count("converged") == 2
