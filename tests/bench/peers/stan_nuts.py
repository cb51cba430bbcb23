"""SAMPLER FOLDER RUNS SECONDS NAME...: samples FOLDER's model.stan given its data.json, on one core.

SAMPLER is cmdstan, or one of nutpie's adaptations: diag or low_rank. It runs with up to RUNS seeds, as many
as start within SECONDS, and prints a line of JSON: for each, the diagnostics and moments of the variables
that are named, and the CPU seconds without compiling and reading. What it compiles stays in FOLDER, or
beside it if all models share it."""

import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import nutpie
from arviz_stats.base import array_stats
from numpy.typing import NDArray

CHAINS = 4
# Without range checks CmdStan's precompiled header has a name of its own, so other builds keep theirs.
FASTEST = ["STAN_NO_RANGE_CHECKS=true", "CXXFLAGS_OPTIM=-march=native -mtune=native"]


@dataclass(frozen=True)
class Chains:
    method: str
    cpu_seconds: float
    divergences: int
    draws: dict[str, NDArray[np.float64]]  # by chain, draw and cell; the last index varies fastest


def cpu_seconds_of(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, stdout=subprocess.DEVNULL)
    if done.returncode == -signal.SIGXCPU:
        signal.raise_signal(signal.SIGXCPU)
    done.check_returncode()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def read_columns(path: Path, name: str) -> NDArray[np.float64]:
    header, *rows = (line for line in path.read_text().splitlines() if not line.startswith("#"))
    columns = [column.split(".") for column in header.split(",")]
    cells = sorted(([*map(int, index)], at) for at, (base, *index) in enumerate(columns) if base == name)
    return np.loadtxt(rows, delimiter=",", usecols=[at for _, at in cells], ndmin=2)


def cmdstan(folder: Path, seed: int, names: list[str]) -> Chains:
    make = [
        "make",
        "-s",
        "-C",
        os.environ["CMDSTAN"],
        "PRECOMPILED_HEADERS=true",
        "STANCFLAGS=--O1",
        *FASTEST,
    ]
    header, version = (
        subprocess.check_output([*make, f"print-{name}"], text=True).split()[-1]
        for name in ("PRECOMPILED_MODEL_HEADER", "CMDSTAN_VERSION")
    )
    if not (folder / "model").exists():
        for target in (header, folder / "model"):
            subprocess.run([*make, target], stdout=sys.stderr, check=True)
    with tempfile.TemporaryDirectory() as scratch:
        sample = [f"{folder}/model", "data", f"file={folder}/data.json", "random", f"seed={seed}"]
        sample += ["output", f"file={scratch}/chain.csv", "refresh=0", "sample"]
        reading = cpu_seconds_of([*sample, "num_samples=1", "num_warmup=0", "algorithm=fixed_param"])
        seconds = cpu_seconds_of([*sample, f"num_chains={CHAINS}"]) - reading
        files = sorted(Path(scratch).glob("chain_*.csv"))
        draws = {name: np.stack([read_columns(path, name) for path in files]) for name in names}
        divergences = sum(read_columns(path, "divergent__").sum() for path in files)
    return Chains(f"CmdStan {version}", seconds, int(divergences), draws)


def nutpie_with(adaptation: str, folder: Path, seed: int, names: list[str]) -> Chains:
    os.environ["XDG_CACHE_HOME"] = str(folder)
    # Eigen aligns to the vectors' width, so BridgeStan's own object must be built with the model's flags.
    flags = [*FASTEST, f"BRIDGE_O={folder.parent}/bridgestan.o"]
    model = nutpie.compile_stan_model(
        filename=folder / "model.stan", extra_compile_args=flags, extra_stanc_args=["--O1"], cache=True
    ).with_data(seed=seed, **json.loads((folder / "data.json").read_text()))
    began = time.process_time()
    trace = nutpie.sample(
        model,
        chains=CHAINS,
        cores=1,
        seed=seed,
        adaptation=adaptation,
        progress_bar=False,
        return_raw_trace=True,
    )
    seconds = time.process_time() - began
    values, statistics = trace.get_arrow_trace()
    kept = ~np.array(statistics[0].column("tuning").to_pylist())

    def after_tuning(batches: list[Any], name: str) -> NDArray[np.float64]:
        cells = np.array([batch.column(name).to_pylist() for batch in batches], dtype=np.float64)
        return cells.reshape(CHAINS, len(kept), -1)[:, kept]

    draws = {name: after_tuning(values, name) for name in names}
    divergences = after_tuning(statistics, "diverging").sum()
    return Chains(f"nutpie {nutpie.__version__}, {adaptation}", seconds, int(divergences), draws)


def summary(chains: Chains) -> dict[str, Any]:
    cells = np.concatenate(list(chains.draws.values()), axis=2)
    return {
        "method": chains.method,
        "cpu_seconds": chains.cpu_seconds,
        "effective_draws": float(array_stats.ess(cells, chain_axis=0, draw_axis=1, method="bulk").min()),
        "r_hat": float(array_stats.rhat(cells, chain_axis=0, draw_axis=1).max()),
        "divergences": chains.divergences,
        "means": {name: draws.mean(axis=(0, 1)).tolist() for name, draws in chains.draws.items()},
        "sds": {name: draws.std(axis=(0, 1), ddof=1).tolist() for name, draws in chains.draws.items()},
    }


def main() -> None:
    sampler, folder, most_runs, enough_seconds, *names = sys.argv[1:]
    sample = cmdstan if sampler == "cmdstan" else partial(nutpie_with, sampler)
    runs: list[dict[str, Any]] = []
    while len(runs) < int(most_runs) and sum(run["cpu_seconds"] for run in runs) < float(enough_seconds):
        runs.append(summary(sample(Path(folder).resolve(), len(runs) + 1, names)))
    print(json.dumps(runs))


if __name__ == "__main__":
    main()
