"""The benchmark of effective draws, with made-up results in its cache and a stand-in for the program."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from harness import ROOT

# Its default takes no draws. Its mean is the number in the data, and its NUTS has 1,000 effective draws.
STAND_IN = f"""#!{sys.executable}
import json, pathlib, sys, numpy
fit = pathlib.Path(sys.argv[sys.argv.index("-o") + 1])
fit.mkdir()
record = dict(diagnostics=dict(method="nuts", effective_draws=1000)) if "nuts" in sys.argv else dict()
(fit / "fit.json").write_text(json.dumps(record))
numpy.savez(fit / "values.npz", **{{"move": [9, json.load(open(sys.argv[3]))], "move.sd": [9, 2]}})
"""


def bench(*arguments: str) -> tuple[int, list[list[str]], str]:
    """Its status, the cells of its rows, and what follows them."""
    here = Path.cwd()
    command = [sys.executable, "-B", "-m", "tests.bench.posteriors", "--runs=1", f"--tacit={here}/tacit"]
    command += [f"--posteriors={here}", f"--posteriordb={here}", f"--cache={here}/cache", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    table, _, conclusion = done.stdout.partition("\n\n")
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]
    return done.returncode, rows, conclusion


def keep(folder: Path, sampler: str, *runs: tuple[float, float]) -> None:
    """Each run is its CPU seconds and effective draws."""
    same = {"method": sampler, "r_hat": 1, "divergences": 0}
    moments = {"means": {"theta": [9, 5.2]}, "sds": {"theta": [9, 1]}}
    kept = [same | moments | {"cpu_seconds": seconds, "effective_draws": draws} for seconds, draws in runs]
    (folder / f"{sampler}.json").write_text(json.dumps({"runs": kept, "limit": 7}))


@pytest.fixture(autouse=True)
def one_posterior(working_folder: None) -> None:
    files = {
        "tacit": STAND_IN,
        "a.json": "5",
        "a.reference.csv": "name,index,mean,sd\nmove,1,5,2\n",
        "posterior_database/posteriors/a.json": '{"model_name": "m", "data_name": "d"}',
        "posterior_database/models/stan/m.stan": "not a program",
        "posterior_database/data/data/d.json.zip": "",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    Path("tacit").chmod(0o755)
    with zipfile.ZipFile("posterior_database/data/data/d.json.zip", "w") as archive:
        archive.writestr("d.json", "{}")
    status, rows, _ = bench("--peers-only")
    assert (status, rows[0][1]) == (1, "**failed to run**")
    (folder,) = Path("cache").iterdir()
    keep(folder, "cmdstan", (2, 100))
    keep(folder, "diag", (0.5, 900), (0.5, 10), (0.5, 50))
    keep(folder, "low_rank")


def test_the_ratio_is_of_nuts_to_the_better_peers_median_run() -> None:
    status, (cmdstan, diag, low_rank, default, nuts), conclusion = bench()
    assert status == 0
    assert cmdstan[1:9] == ["cmdstan, **off**", "2", "100", "50", "1.000", "0", "0.10", "2.00"]
    assert (diag[4], low_rank[1], default[9]) == ("100", "nutpie, low_rank, stopped after 7 s", "")
    ratio, mark = nuts[9].split()
    assert float(ratio) == pytest.approx(1000 / float(nuts[2]) / 100, rel=0.02)
    assert mark == "(quick)"
    assert f"geometric mean {ratio}, least {ratio} (`a`)" in conclusion


@pytest.mark.parametrize("mean", ["5.5", "NaN"])
def test_a_wrong_mean_fails(mean: str) -> None:
    Path("a.json").write_text(mean)
    status, rows, _ = bench()
    assert (status, rows[-1][1]) == (1, "Tacit, nuts, **off**")


def test_a_changed_program_is_not_given_the_old_results() -> None:
    Path("posterior_database/models/stan/m.stan").write_text("nor is this")
    assert bench("--peers-only")[1][0][1] == "**failed to run**"
