"""`explain`'s memory against the peak that the system measures for the fit."""

import json
import resource
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from harness import PROGRAM, run_json, write_arrays, write_model
from rule_examples import EXAMPLES
from test_limits import SANITIZED

pytestmark = pytest.mark.skipif(SANITIZED, reason="the sanitizers take memory of their own")

ROWS = {
    "gaussian": 2000,
    "kalman": 1_500_000,
    "enumeration": 3_000_000,
    "chain": 1_500_000,
    "responsibilities": 400_000,
    "factorised": 200_000,
    "sites": 1500,
    "sampled": 2_000_000,
    "hard": 2_000_000,
    "training": 2_000_000,
    "contrast": 2_000_000,
}
# A child starts with its parent's peak, so the parent must be a small process.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
RUNNING_SUM = "output total = cumsum([f(t[n]) for n in N])\n"


@pytest.mark.parametrize(
    ("name", "rows", "output"), [*((*case, "") for case in ROWS.items()), ("kalman", 60_000, RUNNING_SUM)]
)
def test_the_figure_is_the_peak_of_the_fit(name: str, rows: int, output: str) -> None:
    data = EXAMPLES[name].data(rows)
    if "t" in data:  # without ties
        data["t"] = np.sort(np.random.default_rng(1).uniform(0, 6, rows))
    arguments = [write_model(EXAMPLES[name].model + output), write_arrays(**data), "--threads=2"]
    call = [sys.executable, "-c", MEASURE, PROGRAM, "fit", *arguments, "--steps=2", "--restarts=1"]
    peak = json.loads(subprocess.run(list(map(str, call)), capture_output=True, check=True).stdout)
    assert peak > 150e6
    assert run_json("explain", *arguments)["bytes"] == pytest.approx(peak, rel=0.25)


def test_a_search_that_cannot_fit_is_refused_before_it_begins() -> None:
    """The data, the plan and the results fit, but the optimiser's state does not."""
    example = EXAMPLES["training"]
    model = write_model(example.model.replace("[4]", "[4000, 4000]"))
    call = [str(PROGRAM), "fit", str(model), str(write_arrays(**example.data(50))), "--threads=1"]
    cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (1_500_000_000,) * 2)
    done = subprocess.run(call, capture_output=True, text=True, check=False, preexec_fn=cap)
    assert done.returncode == 1
    assert "search and results take about" in done.stderr
