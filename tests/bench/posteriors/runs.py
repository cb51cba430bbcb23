"""Runs Tacit and the peers on a posterior, with several seeds if they are quick. The peers' runs are kept."""

import argparse
import hashlib
import itertools
import json
import os
import resource
import shlex
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..measure import PEERS, REPEAT_SECONDS, JobError, environment_for_peers
from .cases import Case

SAMPLERS = {"cmdstan": "CmdStan", "diag": "nutpie, diag", "low_rank": "nutpie, low_rank"}


@dataclass(frozen=True)
class Run:
    method: str
    cpu_seconds: float
    effective_draws: float | None  # the least of any cell; None if the method has no such count
    r_hat: float | None
    divergences: int | None
    means: dict[str, list[float]]
    sds: dict[str, list[float]]

    @property
    def rate(self) -> float:
        """A chain that never moved has no effective draws, though its count is NaN."""
        return float(np.nan_to_num(self.effective_draws or 0)) / self.cpu_seconds


def cpu_seconds_of_children() -> float:
    return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))


def run_limited(command: list[object], environment: dict[str, str], cpu_seconds: int) -> str | None:
    """What it printed, or None if it was stopped at the limit."""
    words = ["prlimit", f"--cpu={cpu_seconds}:", "--core=0", *map(str, command)]
    done = subprocess.run(words, env=environment, capture_output=True, text=True)
    if done.returncode not in (0, -signal.SIGXCPU):
        raise JobError(f"{shlex.join(words)} exited with {done.returncode}:\n{done.stderr}")
    return None if done.returncode else done.stdout


def fit_once(case: Case, flags: list[object], options: argparse.Namespace) -> Run | None:
    with tempfile.TemporaryDirectory(prefix="tacit-bench-") as scratch:
        fit = Path(scratch) / "fit"
        command = [options.tacit, "fit", case.file(".tacit"), case.file(".json"), "-o", fit, *flags]
        began = cpu_seconds_of_children()
        if run_limited(command, os.environ | {"XDG_CACHE_HOME": scratch}, options.limit) is None:
            return None
        seconds = cpu_seconds_of_children() - began
        diagnostics = json.loads((fit / "fit.json").read_text()).get("diagnostics") or {}
        with np.load(fit / "values.npz") as values:
            means = {name: values[name].ravel().tolist() for name in case.variables()}
            sds = {name: values[f"{name}.sd"].ravel().tolist() for name in case.variables()}
    effective_draws, r_hat, divergences = map(diagnostics.get, ("effective_draws", "r_hat", "divergences"))
    method = f"Tacit, {diagnostics.get('method', 'no draws')}"
    return Run(method, seconds, effective_draws, r_hat, divergences, means, sds)


def tacit_runs(case: Case, flags: list[object], options: argparse.Namespace) -> list[Run]:
    """There are none if any was stopped at the limit."""
    runs: list[Run] = []
    while len(runs) < options.runs and sum(run.cpu_seconds for run in runs) < REPEAT_SECONDS:
        if not (run := fit_once(case, ["--threads", 1, "--seed", len(runs) + 1, *flags], options)):
            return []
        runs.append(run)
    return runs


def peer_folder(case: Case, options: argparse.Namespace) -> Path:
    """Holds the program and its data. It is named for them, so that no run is reused after they change."""
    files = case.stan_files(options.posteriordb)
    digest = hashlib.sha256(repr((files, case.variables())).encode()).hexdigest()
    folder = Path(options.cache) / f"{case.name}-{digest[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def peer_runs(case: Case, sampler: str, options: argparse.Namespace) -> tuple[list[Run], int]:
    """Returns the limit that they ran under too. There are no runs if it was reached."""
    folder, names = peer_folder(case, options), case.variables()
    path = folder / f"{sampler}.json"
    if not path.exists():
        command = [sys.executable, PEERS / "stan_nuts.py", sampler, folder, options.runs, REPEAT_SECONDS]
        output = run_limited([*command, *names.values()], environment_for_peers(), options.limit)
        runs = [] if output is None else json.loads(output.splitlines()[-1])
        path.write_text(json.dumps({"runs": runs, "limit": options.limit}))
    kept = json.loads(path.read_text())
    for run, part in itertools.product(kept["runs"], ("means", "sds")):
        run[part] = {ours: run[part][stan] for ours, stan in names.items()}
    return [Run(**run) for run in kept["runs"]], kept["limit"]
